"""The shape of a formula on the page, and the questions that can be asked of a shape alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...errors import Span


@dataclass(frozen=True)
class Tex:
    """A part of a formula. Equal parts are written alike, fonts and layout aside.

    The kinds are symbol, number, colon; sum, minus, product, fraction, root, bracket, cases, case; list, given, range,
    relation (sides with an op between each two); diff (the body, then each variable) and d (variables alone, whose body
    follows). A product may also hold operator, times, slash and negate. A script is of kind _ ^ ' or, for `h(t)`, (.
    """

    kind: str
    span: Span = field(compare=False, repr=False)
    text: str = ""
    parts: tuple[Tex, ...] = ()
    scripts: tuple[Tex, ...] = ()
    style: str = field(default="", compare=False)
    font: str = field(default="", compare=False)

    @property
    def body(self) -> Tex:
        return self.parts[0]

    @property
    def factors(self) -> tuple[Tex, ...]:
        return self.parts if self.kind == "product" and not self.scripts else (self,)

    @property
    def cells(self) -> tuple[Tex, ...]:
        return self.parts if self.kind == "list" and not self.scripts else (self,)

    @property
    def bare(self) -> Tex:
        return replace(self, scripts=())

    @property
    def written(self) -> str:
        return " ".join(self.span.written.split())

    def is_symbol(self, *texts: str) -> bool:
        return self.kind == "symbol" and self.text in texts

    def is_mark(self, text: str) -> bool:
        return self.is_symbol(text) and self.style == "mark"

    def is_bracket(self, *openers: str) -> bool:
        return self.kind == "bracket" and self.text in (openers or "([{")

    def script(self, kind: str) -> Tex | None:
        """What the first script of this kind holds."""
        return next((script.body for script in self.scripts if script.kind == kind), None)

    def with_scripts(self, scripts: tuple[Tex, ...], end: Span) -> Tex:
        return replace(self, scripts=self.scripts + scripts, span=self.span.to(end))

    @property
    def letter(self) -> str | None:
        """The name of an index such as `k`, `k'` or `i_1`, if this could be one."""
        if self.kind != "symbol" or self.style in ("mark", "command"):
            return None
        name = self.text
        for script in self.scripts:
            if script.kind == "'":
                name += suffix(script.text)
            elif script.kind == "_" and script.body.text.isdigit() and not script.body.scripts and self.style != "word":
                name += script.body.text
            else:
                return None
        return name

    @property
    def integer(self) -> int | None:
        if self.kind == "minus" and not self.scripts:
            return None if self.body.integer is None else -self.body.integer
        return int(self.text) if self.kind == "number" and self.text.isdigit() and not self.scripts else None

    @property
    def step(self) -> str | None:
        """The letter of `t`, `t-1` or `t+k`."""
        if self.kind != "sum" or self.scripts:
            return self.letter
        rest = (term.body if term.kind == "minus" else term for term in self.parts[1:])
        return self.body.letter if all(term.letter or term.integer is not None for term in rest) else None

    @property
    def entries(self) -> list[Tex]:
        """The places of a script: `ij,k` has three."""
        split = (cell.factors if all(f.kind != "times" for f in cell.factors) else [cell] for cell in self.cells)
        return [entry for entries in split for entry in entries]

    def letters(self) -> Iterator[str]:
        """The letters in a script or a condition, without the names of the tensors that it looks up."""
        if self.letter:
            yield self.letter
        else:
            for part in (*self.parts, *self.scripts):
                yield from part.letters()

    def walk(self) -> Iterator[Tex]:
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += (*node.parts, *node.scripts)[::-1]


def suffix(marks: str) -> str:
    """What primes and stars add to a name."""
    return marks.replace("'", "_prime").replace("*", "_star")


def labelled(name: str, label: str) -> str:
    """W with the label 1 is W1, and with the label out it is W_out."""
    label = label.replace(".", "_")
    return name + label if label[:1].isdigit() and not name[-1].isdigit() else f"{name}_{label}"


def product(factors: Sequence[Tex]) -> Tex:
    """The factors side by side; there must be one at least."""
    return factors[0] if len(factors) == 1 else Tex("product", factors[0].span.to(factors[-1].span), "", tuple(factors))
