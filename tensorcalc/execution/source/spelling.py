"""The words of generated code: names, sizes, subscripts, and operands turned to face each other."""

from __future__ import annotations

import keyword
import math
import re
import string
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from ...algebra.indices import Dim, Index, Sub, as_affine, indices_in
from ...ops import ROUTINES, Op
from ...planning.extents import linear
from ...planning.plan import Operand, Plan, Value

_RESERVED = frozenset(["_", "device", "dtype", "evaluate", "float", "int", "len", "max", "min", "range", "reversed"])


@dataclass(frozen=True)
class Library:
    """How an array library spells a plan. `templates` has the steps that are not calls, whose records have their own.

    `imports` maps a name that the templates use to the line that imports it, and `xp` is the library's own name there.
    They may also call the public functions of `runtime` by name, and read `dtype`.
    Code that is `exported` writes over no array, and has its own copies of those functions, which know their `xp`.
    """

    name: str
    xp: str
    imports: Mapping[str, str]
    templates: Mapping[str, str]
    runtime: ModuleType
    exported: bool = False
    overrides: Mapping[Op, str] = field(default_factory=dict)

    @property
    def namespace(self) -> dict[str, Any]:
        """What generated code may call."""
        return vars(self.runtime) | ROUTINES

    def template(self, op: str | Op) -> str:
        if isinstance(op, str):
            return self._own(self.templates[op])
        assert op.arrays, f"no array library has {op}"
        return self._own(self.overrides.get(op) or getattr(op.arrays, self.name) or op.arrays.default)

    def in_place(self, op: Op) -> str:
        """The template that writes over the array {out}, or "" if there is none."""
        return "" if self.exported else self._own(getattr(op.arrays, f"{self.name}_in_place", ""))

    def _own(self, template: str) -> str:
        if "xp" not in template and "special" not in template:
            return template
        if self.exported:
            template = template.replace("(xp, ", "(")
        if "special" not in self.imports:
            template = template.replace("special.", "xp.special.")
        return re.sub(r"\bxp\b", self.xp, template)


def parenthesised(items: Iterable[object]) -> str:
    texts = [str(item) for item in items]
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def atom(text: str) -> str:
    """The expression, in brackets if an operator beside it could split it."""
    bare = text
    while (shorter := re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", bare)) != bare:
        bare = shorter
    return f"({text})" if " " in bare or bare.startswith("-") else text


class Speller:
    """Spells the parts of one plan in one library."""

    def __init__(self, plan: Plan, library: Library) -> None:
        self.plan, self.library = plan, library
        self.names: dict[Value | Dim | str, str] = {}
        self._taken = {*_RESERVED, *library.imports, *library.namespace}
        self._counts: dict[str, int] = {}
        for value in plan.inputs.values():
            self.name(value)

    def name(self, item: Value | Dim | str) -> str:
        """The variable for a value, a size or an unknown function: the user's name, if that is safe to use."""
        if item not in self.names:
            self.names[item] = self.fresh(item if isinstance(item, str) else item.name)
        return self.names[item]

    def fresh(self, wish: str = "") -> str:
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", wish).strip("_") if not _safe(wish) else wish
        stem = name = stem if stem.isidentifier() else ""
        while not name or name in self._taken or keyword.iskeyword(name):
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}" if stem else f"t{self._counts[stem]}"
        self._taken.add(name)
        return name

    def spell(self, op: str | Op, *args: object, **details: object) -> str:
        return self.library.template(op).format(*args, **details)

    def size(self, dim: Dim) -> str:
        if dim.fixed is not None:
            return str(dim.fixed)
        return self.name(dim) if self.plan.general else str(self.plan.sizes[dim])

    def shape(self, labels: Iterable[Index]) -> str:
        return parenthesised(self.size(label.dim) for label in labels)

    def volume(self, labels: Iterable[Index]) -> int:
        return math.prod([self.plan.sizes[label.dim] for label in labels])

    def product(self, labels: Sequence[Index]) -> str:
        sizes = [self.size(label.dim) for label in labels]
        return str(math.prod(map(int, sizes))) if all(map(str.isdigit, sizes)) else " * ".join(sizes)

    def form(self, sub: Sub) -> str:
        """The part of a subscript that holds no index."""
        const, terms = as_affine(sub)
        for dim, a in terms:  # a size of the plan's own that is a plain sum is written out, so that terms cancel
            match isinstance(dim, Dim) and self.plan.bounds.get(dim):
                case (_, [(size, 1)]):
                    return self.form(linear((sub, 1), (dim, -a), (size, a)))
        parts = [(self.size(dim), a) for dim, a in terms if isinstance(dim, Dim)]
        const += sum(int(text) * a for text, a in parts if text.isdigit())
        parts = sorted((part for part in parts if not part[0].isdigit()), key=lambda part: part[1] < 0)
        words = [("- " if a < 0 else "+ ") + (text if abs(a) == 1 else f"{abs(a)} * {text}") for text, a in parts]
        if const or not words:
            words.append(f"{'-' if const < 0 else '+'} {abs(const)}")
        text = " ".join(words)
        return text[2:] if text[0] == "+" else "-" + text[2:]

    def transposed(self, text: str, labels: Sequence[Index], order: Sequence[Index]) -> str:
        permutation, same = [labels.index(label) for label in order], list(range(len(labels)))
        if permutation == same:
            return text
        if permutation == same[:-2] + same[:-3:-1]:
            return self.spell("T" if len(same) == 2 else "mT", atom(text))
        return self.spell("transpose", atom(text), parenthesised(permutation))

    def aligned(self, operand: Operand, labels: Sequence[Index]) -> str:
        """The operand, made to broadcast against an array with these labels."""
        order = [label for label in labels if label in operand.labels]
        text = self.transposed(self.name(operand.value), operand.labels, order)
        axes = [":" if label in order else "None" for label in labels[labels.index(order[0]) :]] if order else []
        while axes and axes[-1] == ":":
            axes.pop()
        return f"{text}[{', '.join(axes)}]" if axes else text

    def equation(self, args: Sequence[Sequence[Index]], out: Sequence[Index]) -> str:
        """The subscripts of an einsum, in quotes."""
        letters: dict[Index, str] = {}
        for label in dict.fromkeys(label for labels in args for label in labels):
            wishes = self.names.get(label.dim, "")[-1:].lower() + string.ascii_letters
            letters[label] = next(c for c in wishes if c in string.ascii_letters and c not in letters.values())
        *terms, result = ("".join(letters[label] for label in labels) for labels in (*args, out))
        return f'"{",".join(terms)}->{result}"'

    def grouped(self, operand: Operand, stack: Sequence[Index], groups: Sequence[Sequence[Index]]) -> str:
        """The operand with an axis for each label of the stack, then one for each group of labels."""
        if all(len(group) == 1 for group in groups):
            return self.aligned(operand, [*stack, *(group[0] for group in groups)])
        flip = len(groups) == 2 and operand.labels[-1] in groups[0] and bool(groups[1])
        groups = groups[::-1] if flip else groups
        outer = [label for label in stack if label in operand.labels]
        order = [*outer, *(label for group in groups for label in group)]
        sizes = [self.size(i.dim) if i in outer else "1" for i in stack[stack.index(outer[0]) :]] if outer else []
        sizes += [self.product(group) for group in groups]
        text = self.transposed(self.name(operand.value), operand.labels, order)
        text = self.spell("reshape", text, parenthesised(sizes))
        return self.spell("mT" if outer else "T", text) if flip else text

    def slices(self, subs: Sequence[Sub], dims: Sequence[Dim]) -> list[str] | None:
        """The subscripts as Python's, if each has at most one index, of its own, and does not run backwards."""
        used = indices_in(subs)
        if len(set(used)) < len(used):
            return None
        texts = []
        for sub, dim in zip(subs, dims):
            moving = [(index, a) for index, a in as_affine(sub).terms if isinstance(index, Index)]
            if len(moving) > 1 or any(a < 0 for _, a in moving):
                return None
            start = self.form(sub)
            if not moving:
                texts.append(start)
                continue
            ((index, a),) = moving
            stop = self.form(linear((sub, 1), (index.dim, a)))
            ends = ["" if start == "0" else start, "" if stop == self.form(as_affine(dim)) else stop]
            texts.append(":".join(ends + [str(a)] * (a > 1)))
        while texts and texts[-1] == ":":
            texts.pop()
        return texts

    def sliced(self, value: Value, subs: Sequence[Sub]) -> str | None:
        """value[subs], if slices can spell that once the axes that are read backwards are flipped."""
        subs, text = list(subs), self.name(value)
        axes = [k for k, sub in enumerate(subs) if any(a < 0 and isinstance(i, Index) for i, a in as_affine(sub).terms)]
        for axis in axes:
            subs[axis] = linear((value.dims[axis], 1), (subs[axis], -1), const=-1)
        if (slices := self.slices(subs, value.dims)) is None:
            return None
        text = self.spell("flip", text, parenthesised(axes)) if axes else text
        return f"{text}[{', '.join(slices)}]" if slices else text

    def layout(self, subs: Sequence[Sub], labels: Sequence[Index]) -> tuple[str, str, str]:
        """For a strided view: where it starts on each axis, how far each label moves along each axis, and its shape."""
        moves = (parenthesised(dict(as_affine(sub).terms).get(label, 0) for sub in subs) for label in labels)
        return parenthesised(map(self.form, subs)), parenthesised(moves), self.shape(labels)

    def looked_up(
        self, source: Operand, axes: Sequence[Index], places: Sequence[Operand]
    ) -> tuple[str, str, list[Index]]:
        """The source with the looked-up axes first, the positions, and the labels of source[positions]."""
        moving = list(dict.fromkeys(label for operand in places for label in operand.labels))
        rest = [label for label in source.labels if label not in axes]
        text = self.transposed(self.name(source.value), source.labels, [*axes, *rest])
        return text, ", ".join(self.aligned(operand, moving) for operand in places), moving + rest

    def signed(self, sign: int, text: str) -> str:
        return text if sign > 0 else f"-{text}"


def _safe(name: str) -> bool:
    """Whether Python reads the name as an ordinary identifier, and as no other one."""
    return name.isidentifier() and not name.startswith("__") and unicodedata.normalize("NFKC", name) == name
