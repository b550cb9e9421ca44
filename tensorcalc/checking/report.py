"""What a check found, as text, as HTML for a notebook, and as JSON."""

from __future__ import annotations

import html
import json
import math
import textwrap
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

Verdict: TypeAlias = Literal["proved", "holds", "refuted", "undecided"]

_COLOURS = {"proved": "#1a7f37", "holds": "#1a7f37", "refuted": "#cf222e", "undecided": "#9a6700"}
_MOST_SHOWN = 64


@dataclass(frozen=True, repr=False, eq=False)
class Counterexample:
    """Inputs at which two things differ: `left` and `right` are their values at `entry`.

    The inputs can be passed to any tensor that they suffice for. `entry` is None where the two differ in shape, or
    were compared only along a random direction. The `irrelevant` inputs affect neither side, and are not printed.
    """

    inputs: dict[str, Any]
    sizes: dict[str, int]
    entry: tuple[int, ...] | None
    left: Any
    right: Any
    indices: tuple[str, ...] = ()
    sides: tuple[str, str] = ("the left side", "the right side")
    irrelevant: tuple[str, ...] = ()

    def __str__(self) -> str:
        place = ", ".join(f"{index}={position}" for index, position in zip(self.indices, self.entry or ()))
        left, right = _with_enough_digits(self.left, self.right)
        lines = [f"{f'at {place}, ' if place else ''}{self.sides[0]} is {left} but {self.sides[1]} is {right}"]
        for name, value in self.inputs.items():
            if name not in self.irrelevant:
                lines.append(f"  {name}{'(u)' if isinstance(value, tuple) else ''} = {_as_text(value)}")
        return "\n".join(lines)

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        return {name: _as_json(getattr(self, name)) for name in ("inputs", "sizes", "entry", "left", "right")}


@dataclass(frozen=True, repr=False)
class Result:
    """The verdict on one derivative or claim, and the `reason` for it. It is true if it `holds`.

    `examples` counts the inputs that were compared. A refuted result has a `counterexample`, and may have a `diagnosis`
    of the mistake and the correct `formula`.
    """

    label: str
    verdict: Verdict
    reason: str
    examples: int = 0
    counterexample: Counterexample | None = None
    diagnosis: list[str] = field(default_factory=list)
    formula: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def holds(self) -> bool:
        """Whether the verdict is "proved" or "holds"."""
        return self.verdict in ("proved", "holds")

    def __bool__(self) -> bool:
        return self.holds

    def with_notes(self, *notes: str) -> Result:
        return replace(self, notes=[*self.notes, *notes])

    @property
    def summary(self) -> str:
        return f"{self.verdict}: {self.reason}"

    @property
    def details(self) -> str:
        """Everything but the summary, one labelled item after another."""
        items = [("diagnosis", text) for text in self.diagnosis]
        items += [("right formula", self.formula)] if self.formula else []
        items += [("counterexample", str(self.counterexample))] if self.counterexample else []
        items += [("note", text) for text in self.notes]
        return "\n".join(f"{title}: " + text.replace("\n", "\n  ") for title, text in items)

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.label, textwrap.indent(f"{self.summary}\n{self.details}".strip(), "  ")]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return _html_table([self])

    def to_dict(self) -> dict[str, Any]:
        counterexample = self.counterexample.to_dict() if self.counterexample else None
        return {**vars(self), "holds": self.holds, "counterexample": counterexample}


@dataclass(frozen=True, repr=False)
class Report:
    """The results for a spec's derivatives, by name, and for its claims, in order."""

    derivatives: dict[str, Result]
    claims: list[Result]
    seed: int = 0

    @property
    def results(self) -> list[Result]:
        return [*self.derivatives.values(), *self.claims]

    @property
    def ok(self) -> bool:
        """Whether every result holds. It is also the truth value of the report."""
        return all(self.results)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def summary(self) -> str:
        if not self.results:
            return "nothing to check: there is no derivative and no claim"
        counts = Counter(result.verdict for result in self.results)
        words = {"holds": "holds" if counts["holds"] == 1 else "hold"}
        tally = ", ".join(f"{counts[v]} {words.get(v, v)}" for v in _COLOURS if v in counts)  # type: ignore[index]
        return f"{'ok' if self.ok else 'FAILED'}: {tally}"

    def __str__(self) -> str:
        return "\n".join([*map(str, self.results), self.summary])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"{_html_table(self.results)}<p><b>{html.escape(self.summary)}</b></p>"

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "seed": self.seed,
            "derivatives": [result.to_dict() for result in self.derivatives.values()],
            "claims": [result.to_dict() for result in self.claims],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False, allow_nan=False)


def _html_table(results: list[Result]) -> str:
    cell = '<td style="text-align:left;vertical-align:top">'
    rows = [
        f'<tr>{cell}<b style="color:{_COLOURS[result.verdict]}">{result.verdict}</b></td>'
        f"{cell}<code>{html.escape(result.label)}</code><br>{html.escape(result.reason)}"
        + (f'<pre style="white-space:pre-wrap">{html.escape(result.details)}</pre>' if result.details else "")
        + "</td></tr>"
        for result in results
    ]
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def _with_enough_digits(left: Any, right: Any) -> tuple[str, str]:
    """Both values, to enough digits to show how they differ."""
    if not isinstance(left, float) or not isinstance(right, float):
        return str(left), str(right)
    digits = next((n for n in range(1, 15) if f"{left:.{n}g}" != f"{right:.{n}g}"), 15) + 2
    first, second = (f"{x + 0:.{max(digits, 6)}g}".replace("nan", "undefined (NaN)") for x in (left, right))
    return first, second


def _as_text(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return str(value)
    if value.size > _MOST_SHOWN:
        return f"an array of shape {value.shape}"
    return f"[{', '.join(_as_text(np.asarray(row)) for row in value)}]" if value.ndim else f"{value.item() + 0:.6g}"


def _as_json(value: Any) -> Any:
    """The value in JSON's terms, where a function, and a number that is not finite, are text."""
    if isinstance(value, dict):
        return {name: _as_json(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return _as_json(value.tolist())
    if type(value) in (list, tuple):
        return [_as_json(item) for item in value]
    is_json = value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)
