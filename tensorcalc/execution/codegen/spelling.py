"""The parts of a line of generated code: names, sizes, subscripts, and operands transposed to broadcast."""

from __future__ import annotations

import itertools
import keyword
import math
import re
import string
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from ...algebra.indices import Affine, Dim, Index, Sub, affine_sum, as_affine, indices_in, rename
from ...ops import Op
from ...planning.plan import Operand, Plan, Value
from .library import Library

_RESERVED = frozenset(["_", "device", "dtype", "evaluate", "float", "int", "len", "max", "min", "range", "reversed"])

MOST_TAPS = 32  # slices that are quicker than reading or writing a window by positions

Point = Mapping[Index, Sub]
"""A position for each of some labels."""


def parenthesised(items: Iterable[object]) -> str:
    """The text of a tuple."""
    texts = [str(item) for item in items]
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def atom(text: str) -> str:
    """The expression, in brackets if an operator beside it could split it."""
    bare = text
    while (shorter := re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", bare)) != bare:
        bare = shorter
    return f"({text})" if " " in bare or bare.startswith("-") else text


class Speller:
    """Spells the parts of one plan in one library, and keeps the name of each variable. It writes no lines."""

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

    def fresh(self, suggestion: str = "") -> str:
        """An unused variable: the suggestion, made safe and numbered if need be, or else t1, t2, …"""
        stem = re.sub(r"[^A-Za-z0-9_]+", "_", suggestion).strip("_") if not _safe(suggestion) else suggestion
        stem = name = stem if stem.isidentifier() else ""
        while not name or name in self._taken or keyword.iskeyword(name):
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}" if stem else f"t{self._counts[stem]}"
        self._taken.add(name)
        return name

    def spell(self, op: str | Op, *args: object, **details: object) -> str:
        """Fill in the library's template for a step or an operation."""
        return self.library.template(op).format(*args, **details)

    def size(self, dim: Dim) -> str:
        """A number; or in a plan for any sizes, the variable that holds the size."""
        if dim.fixed is not None:
            return str(dim.fixed)
        return self.name(dim) if self.plan.general else str(self.plan.sizes[dim])

    def shape(self, labels: Iterable[Index]) -> str:
        return parenthesised(self.size(label.dim) for label in labels)

    def volume(self, labels: Iterable[Index]) -> int:
        """The number of entries, at the sizes that were planned for."""
        return math.prod([self.plan.sizes[label.dim] for label in labels])

    def product(self, labels: Sequence[Index]) -> str:
        """The code for the number of entries."""
        sizes = [self.size(label.dim) for label in labels]
        return str(math.prod(map(int, sizes))) if all(map(str.isdigit, sizes)) else " * ".join(sizes)

    def form(self, sub: Sub) -> str:
        """The part of a subscript that holds no index: `N - 1` for N - 1 - i."""
        const, terms = as_affine(sub)
        for dim, a in terms:  # a size that the plan defines as a plain sum is written out, so that terms cancel
            match isinstance(dim, Dim) and self.plan.bounds.get(dim):
                case (_, [(size, 1)]):
                    return self.form(affine_sum((sub, 1), (dim, -a), (size, a)))
        parts = [(self.size(dim), a) for dim, a in terms if isinstance(dim, Dim)]
        const += sum(int(text) * a for text, a in parts if text.isdigit())
        parts = sorted((part for part in parts if not part[0].isdigit()), key=lambda part: part[1] < 0)
        words = [("- " if a < 0 else "+ ") + (text if abs(a) == 1 else f"{abs(a)} * {text}") for text, a in parts]
        if const or not words:
            words.append(f"{'-' if const < 0 else '+'} {abs(const)}")
        text = " ".join(words)
        return text[2:] if text[0] == "+" else "-" + text[2:]

    def transposed(self, text: str, labels: Sequence[Index], order: Sequence[Index]) -> str:
        """The array `text`, whose axes have these labels, with its axes in another order."""
        permutation, same = [labels.index(label) for label in order], list(range(len(labels)))
        if permutation == same:
            return text
        if permutation == same[:-2] + same[:-3:-1]:
            return self.spell("T" if len(same) == 2 else "mT", atom(text))
        return self.spell("transpose", atom(text), parenthesised(permutation))

    def aligned(self, operand: Operand, labels: Sequence[Index]) -> str:
        """The operand, made to broadcast against an array with these labels: `x[:, None]` for x[i] against [i,j]."""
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
            preferred = self.names.get(label.dim, "")[-1:].lower() + string.ascii_letters
            letters[label] = next(c for c in preferred if c in string.ascii_letters and c not in letters.values())
        *terms, result = ("".join(letters[label] for label in labels) for labels in (*args, out))
        return f'"{",".join(terms)}->{result}"'

    def grouped(self, operand: Operand, stack: Sequence[Index], groups: Sequence[Sequence[Index]]) -> str:
        """The operand reshaped for matmul: an axis for each label of the stack, then one for each group of labels."""
        if all(len(group) == 1 for group in groups):
            return self.aligned(operand, [*stack, *(group[0] for group in groups)])
        # If the last axis is in the first group, reshape in that order and transpose afterwards, which copies nothing.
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
        """The subscripts as Python's slices: `1:` for x[i+1].

        None unless each has at most one index, which no other has, and runs forwards.
        """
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
            stop = self.form(affine_sum((sub, 1), (index.dim, a)))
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
            subs[axis] = affine_sum((value.dims[axis], 1), (subs[axis], -1), const=-1)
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
        """For a gather such as E[token[n],d]: the code of the source and the positions, and the result's labels.

        The source is transposed so that the axes that are looked up come first.
        """
        moving = list(dict.fromkeys(label for operand in places for label in operand.labels))
        rest = [label for label in source.labels if label not in axes]
        text = self.transposed(self.name(source.value), source.labels, [*axes, *rest])
        return text, ", ".join(self.aligned(operand, moving) for operand in places), moving + rest

    def indexed(
        self, text: str, subs: Sequence[Sub], dims: Sequence[Dim]
    ) -> tuple[str, list[str], list[Index], list[int]]:
        """A read that slices cannot spell, such as the diagonal A[i,i], as indexing by arrays of positions.

        Returns the array, with the axes that need positions first; the code of those positions; the labels of what is
        read; and the order that the axes were put in.
        """
        used = indices_in(subs)
        whole = [a for a, i in enumerate(subs) if isinstance(i, Index) and used.count(i) == 1 and i.dim is dims[a]]
        order = [axis for axis in range(len(subs)) if axis not in whole] + whole
        moving = list(dict.fromkeys(indices_in([subs[axis] for axis in order if axis not in whole])))
        places = [self.positions(subs[axis], moving) for axis in order if axis not in whole]
        return self.permuted(text, order), places, moving + indices_in([subs[axis] for axis in whole]), order

    def permuted(self, text: str, order: Sequence[int]) -> str:
        labels = [Index(Dim("")) for _ in order]
        return self.transposed(text, labels, [labels[axis] for axis in order])

    def positions(self, sub: Sub, labels: Sequence[Index]) -> str:
        """A subscript's values, with an axis for each label: `arange(N)[:, None] + arange(K)` for i+k."""
        terms = []
        for index, a in as_affine(sub).terms:
            if isinstance(index, Index):
                later = len(labels) - 1 - labels.index(index)
                steps = self.spell("range", self.size(index.dim)) + (f"[:{', None' * later}]" if later else "")
                terms.append(steps if a == 1 else f"{a} * {steps}")
        terms = terms or [self.spell("range", 1)]
        return " + ".join(terms if self.form(sub) == "0" else [*terms, atom(self.form(sub))])

    def points(self, labels: Sequence[Index]) -> list[Point]:
        """Every position along some short labels, to unroll a loop over them."""
        shape = [self.plan.sizes[label.dim] for label in labels]
        return [dict(zip(labels, map(Affine, position))) for position in itertools.product(*map(range, shape))]

    def at(self, operand: Operand, point: Point) -> Operand:
        """The operand's slice at which some labels are fixed."""
        labels = tuple(label for label in operand.labels if label not in point)
        if labels == operand.labels:
            return operand
        part = Value(tuple(label.dim for label in labels))
        self.names[part] = str(self.sliced(operand.value, [rename(label, point) for label in operand.labels]))
        return Operand(part, labels)

    def taps(self, subs: Sequence[Sub], dims: Sequence[Dim]) -> list[tuple[Point, list[Sub]]]:
        """A window as a few slices: x[i+k], with k of size 3, is x[i], x[i+1] and x[i+2].

        Returns each position of the short labels with the subscripts there, or nothing if slices cannot spell them.
        """
        ranked = (sorted(indices_in([sub]), key=lambda label: self.volume([label])) for sub in subs)
        short = list(dict.fromkeys(label for labels in ranked for label in labels[:-1]))
        if short and (self.plan.general or self.volume(short) > MOST_TAPS):
            return []
        taps = [(point, [rename(sub, point) for sub in subs]) for point in self.points(short)]
        return taps if taps and self.slices(taps[0][1], dims) is not None else []

    def array(self, operand: Operand, labels: Sequence[Index]) -> str:
        """Like `aligned`, but never a Python number."""
        text = self.aligned(operand, labels)
        return self.spell("full", "()", text) if operand.value.kind == "number" else text

    def signed(self, sign: int, text: str) -> str:
        return text if sign > 0 else f"-{text}"


def _safe(name: str) -> bool:
    """Whether Python reads the name as an ordinary identifier, and as no other one."""
    return name.isidentifier() and not name.startswith("__") and unicodedata.normalize("NFKC", name) == name
