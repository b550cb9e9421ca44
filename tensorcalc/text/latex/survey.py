"""The part that each letter plays in a document: what a script or a bracket means depends on the other equations."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...syntax import tree as s
from .tree import Tex, labelled
from .vocabulary import GREEK, INCREMENTS


class Head(NamedTuple):
    r"""The left side of a definition: `symbol(arguments)`, perhaps after a `\ln`, a `\Delta` or a `d`."""

    symbol: Tex
    arguments: Tex | None
    prefix: str


def head(left: Tex) -> Head | None:
    factors = list(left.factors)
    prefix = factors.pop(0).text if len(factors) > 1 and _is_prefix(*factors[:2]) else ""
    if prefix and factors[0].is_bracket() and len(factors) == 1:
        factors = list(factors[0].body.factors)
    arguments = factors.pop() if len(factors) == 2 and factors[1].is_bracket("(", "[") else None
    is_name = len(factors) == 1 and factors[0].kind == "symbol" and factors[0].style not in ("mark", "command")
    return Head(factors[0], arguments, prefix) if is_name else None


def _is_prefix(first: Tex, second: Tex) -> bool:
    return not first.scripts and (
        first.is_symbol("log", "ln") or (first.is_symbol(*INCREMENTS) and second.kind == "symbol")
    )


@dataclass
class Equation:
    """An equation with its conditions, and the letters that it has on the `left`, `summed`, or as any subscript."""

    tree: Tex
    conditions: list[Tex] = field(default_factory=list)
    left: set[str] = field(default_factory=set)
    summed: set[str] = field(default_factory=set)
    lower: set[str] = field(default_factory=set)

    @property
    def head(self) -> Head | None:
        return None if self.tree.parts[1].style == "doubted" else head(self.tree.body)


def symbols(node: Tex) -> Iterator[tuple[Tex, Tex | None]]:
    """Each symbol that stands for a value, with the factor after it. A script that may be an index is passed over."""
    for at, factor in enumerate(node.factors):
        if factor.kind == "symbol":
            yield factor, next(iter(node.factors[at + 1 : at + 2]), None)
        inner = list(factor.parts)
        if at and node.factors[at - 1].kind == "symbol" and factor.is_bracket("(") and factor.body.step:
            inner = []
        for script in factor.scripts:
            if script.kind == "^" and script.body.letter == "T" and not factor.is_symbol("e"):
                continue  # it is a transpose, unless T is a number somewhere else
            if script.kind == "^" and factor.kind != "operator" and not _may_be_indices(factor, script.body):
                inner.append(script.body)
            elif script.kind == "_" and factor.kind != "operator":
                inner += [entry for entry in script.body.entries if entry.kind == "symbol" and not entry.letter]
        for part in inner:
            yield from symbols(part)


def _may_be_indices(base: Tex, script: Tex) -> bool:
    if script.is_bracket("(", "[", "⟨"):
        return base.kind == "symbol" and all(entry.step for entry in script.body.entries)
    is_name = base.kind == "symbol" and not (base.text == "e" and base.script("_") is None)
    return is_name and all(entry.step for entry in script.entries)


class Survey:
    """What all the equations and declarations show.

    Of letters: `scalars` stand alone somewhere, `indices` may be indices as superscripts, and `times` in a bracket.
    Of symbols: `stepped` ones have such an axis, and `started` ones several definitions. `sizes` end a range.
    """

    def __init__(self, equations: list[Equation], declarations: list[s.Statement]) -> None:
        declared = [(d.keyword, name) for d in declarations if isinstance(d, s.Declare) for name in d.names]
        self.declared = {(keyword, name.name) for keyword, name in declared}
        self.declared |= {("function", d.name) for d in declarations if isinstance(d, s.Formula)}
        self.uses = [(*use, equation) for equation in equations for use in symbols(equation.tree)]
        self.heads = [found for equation in equations if (found := equation.head)]
        self.started = {text for text, count in Counter(found.symbol.text for found in self.heads).items() if count > 1}
        self.subscripted = {symbol.text for symbol, *_ in self.uses if symbol.script("_")}
        self.scalars = {symbol.text for symbol, after, _ in self.uses if _is_scalar(symbol, after)}
        self.sizes = {
            Tex("symbol", size.span, size.name): size.name
            for _, name in declared
            for size in name.subs
            if isinstance(size, s.Size) and size.span
        }
        for equation in equations:
            self._read_letters(equation)
        self.indices = {letter for equation in equations for letter in equation.summed}
        for equation in equations:
            self._read_sizes(equation)
        self._read_upper_indices(equations)
        self._read_labels(equations)
        self._read_places()

    def is_size(self, node: Tex, equation: Equation) -> bool:
        """Whether a letter in a script or a bound is the size of an axis."""
        if node not in self.sizes or node.letter in equation.summed:
            return False
        is_start = equation.head is not None and equation.head.symbol.text in self.started
        return is_start or node.letter not in equation.left

    def family(self, symbol: Tex) -> str:
        """The same text for all the symbols that may be one tensor."""
        above = symbol.script("^")
        is_numbered = above and above.kind == "bracket" and symbol.text not in self.stepped
        return labelled(symbol.text, above.body.text) if above and is_numbered and above.body.text else symbol.text

    def is_upper_index(self, letter: str | None, equation: Equation) -> bool:
        if letter in equation.summed or letter in equation.lower:
            return True
        return letter is not None and letter not in self.scalars and (letter in GREEK or letter in self.indices)

    def _read_letters(self, equation: Equation) -> None:
        for node in equation.tree.walk():
            below = node.script("_")
            if below and (node.kind == "operator" or node.text.lower().endswith(("softmax", "logsumexp"))):
                equation.summed.update(binders(below))
            elif below and node.kind != "diff":
                equation.lower.update(
                    letter for entry in below.entries if entry.style != "word" for letter in entry.letters()
                )
        for node in equation.tree.body.walk():
            if node.kind in ("_", "bracket") or (node.kind == "^" and node.body.entries[0].step):
                equation.left.update(entry.letter for entry in node.body.entries if entry.letter)

    def _read_sizes(self, equation: Equation) -> None:
        for node in (node for tree in (equation.tree, *equation.conditions) for node in tree.walk()):
            above = node.script("^") if node.kind == "operator" else None
            ends = list(above.cells) if above else []
            if node.kind == "range" or (node.kind == "relation" and node.parts[-2].text in ("<", "<=")):
                ends += [end for end in node.parts[-1:] if node.kind == "range" or _is_bound(node, equation)]
            for end in ends:
                for term in end.parts if end.kind == "sum" else [end]:
                    size = term.body if term.kind == "minus" else term
                    below = set(size.letters()) & (equation.left | equation.summed)
                    if size.kind == "symbol" and not below and ("integer", size.text) not in self.declared:
                        self.sizes.setdefault(
                            size, size.letter or "_".join(n.text for n in size.walk() if n.text.isalnum())
                        )

    def _read_upper_indices(self, equations: list[Equation]) -> None:
        """Finds the letters of `h^{t-1}`, `h(t)` and `y^i = …`, and the symbols that have such an axis."""
        uppers = [(symbol, script.body) for symbol, *_ in self.uses for script in symbol.scripts if script.kind == "^"]
        sums = [above for symbol, above in uppers if above.kind == "sum" and _may_be_indices(symbol, above)]
        self.shifted = {above.step for above in sums if above.step and above.step not in GREEK}
        is_transpose = "T" not in self.indices
        self.indices |= self.shifted
        self.times = self._find_times({letter for equation in equations for letter in equation.lower})
        on_left = [entry for found in self.heads if (above := found.symbol.script("^")) for entry in above.entries]
        self.indices |= self.times | {entry.letter for entry in on_left if entry.letter and entry.style != "word"}
        if is_transpose:
            self.indices.discard("T")
        self.stepped = {symbol.text for symbol, after, equation in self.uses if self._has_axis(symbol, after, equation)}

    def _find_times(self, lower: set[str]) -> set[str]:
        """The letters that stand in a bracket after a symbol as an index, and not as an argument or a factor."""
        with_arguments = {found.symbol.text for found in self.heads if found.arguments}
        times = set()
        for symbol, after, _ in self.uses:
            if not (after and after.is_bracket("(") and (time := after.body.step)) or time in self.scalars:
                continue
            below = symbol.script("_")
            is_indexed = below is not None and any(below.letters())
            is_shifted = after.body.kind == "sum" and (is_indexed or symbol.text in with_arguments)
            is_plain = is_indexed and time not in GREEK and after.body.style != "bold"
            is_likely = time not in self.subscripted and (time in lower or (is_plain and len(time) == 1))
            if time in self.indices or is_likely or (is_shifted and not time[-1].isdigit()):
                times.add(time)
        return times

    def _has_axis(self, symbol: Tex, after: Tex | None, equation: Equation) -> bool:
        if after and after.is_bracket("(") and after.body.step in self.times and symbol.style != "command":
            return True
        for above in (script.body for script in symbol.scripts if script.kind == "^"):
            steps = [entry.step for entry in (above.body if above.kind == "bracket" else above).entries]
            if _may_be_indices(symbol, above) and all(self.is_upper_index(step, equation) for step in steps):
                return True
            if above.kind == "bracket" and len(steps) == 1 and steps[0] and steps[0] not in self.scalars:
                return above.body.style != "word" and (symbol.text != "e" or symbol.script("_") is not None)
        return False

    def _read_labels(self, equations: list[Equation]) -> None:
        """Finds the subscripts that are only labels, as in `L_{CE}`: as indices, nothing would give them a size."""
        defined = {(found.symbol.text, found.symbol.script("_")) for found in self.heads}
        nodes = [
            node for equation in equations for tree in (equation.tree, *equation.conditions) for node in tree.walk()
        ]
        real = {n.text for n in nodes if n.script("_") and (n.text, n.script("_")) not in defined}
        real |= {name for keyword, name in self.declared if keyword == "shape"}
        places = [script for node in nodes for script in node.scripts if node.text in real or script.kind == "^"]
        places += [
            case for node in nodes if node.kind in ("case", "bracket") for case in node.parts if case.kind == "relation"
        ]
        letters = self.indices | {letter for place in places for letter in place.letters()}
        self.labels = {
            (text, below)
            for text, below in defined
            if below and text not in real and all(entry.letter == entry.text for entry in below.entries)
            if not letters >= {*below.letters()} and (len(below.entries) > 1 or below.text.isupper())
        }

    def _read_places(self) -> None:
        """Finds which letters stand in each place of each symbol's subscripts."""
        subscripted = ((symbol, below) for symbol, *_ in self.uses if (below := symbol.script("_")))
        carried = [
            (self.family(symbol), below) for symbol, below in subscripted if (symbol.text, below) not in self.labels
        ]
        self.counts: dict[str, set[int]] = defaultdict(set)
        self.places: dict[tuple[str, int, int], set[str]] = defaultdict(set)
        for text, below in carried:
            if not any(map(_is_multiple, below.cells)):
                self.counts[text].add(len(below.entries))
        for text, below in carried:
            entries = self.entries(text, below)
            for place, entry in enumerate(entries):
                if entry.integer is None and (entry.style != "word" or entry.scripts or entry.text in self.indices):
                    self.places[text, len(entries), place].add(entry.letter or "")

    def entries(self, text: str, below: Tex) -> list[Tex]:
        """The places of a symbol's subscript. `2i` is one, and `12` is one, unless the symbol has two elsewhere."""
        split, counts = below.entries, self.counts.get(text, set())
        if len(split) not in counts:
            split = [entry for cell in below.cells for entry in ([cell] if _is_multiple(cell) else cell.entries)]
        digits = [
            replace(entry, text=digit)
            for entry in split
            for digit in (entry.text if entry.kind == "number" and entry.integer is not None else [entry.text])
        ]
        return (
            digits
            if any((text, len(digits), place) in self.places for place in range(2)) and below.kind != "list"
            else split
        )


def _is_scalar(symbol: Tex, after: Tex | None) -> bool:
    above = symbol.script("^")
    is_called = after is not None and after.is_bracket("(") and after.body.step is not None
    return not is_called and not symbol.script("_") and (above is None or above.integer is not None)


def _is_multiple(cell: Tex) -> bool:
    return len(cell.factors) == 2 and (cell.body.integer or 0) > 1 and cell.parts[1].integer is None


def binders(below: Tex) -> Iterator[str]:
    """The letters under a sum that may be its own."""
    for cell in (below.body if below.kind == "given" else below).cells:
        if cell.kind != "relation":
            yield from cell.letters()
        elif len(cell.parts) > 3:
            yield from (letter for side in cell.parts[:-1] for letter in side.letters())
        else:
            yield from cell.body.letters()


def _is_bound(relation: Tex, equation: Equation) -> bool:
    r"""Whether the last side of `i \le N` is a size, and not a second index."""
    return not {*relation.parts[-1].letters()} & equation.lower or relation.body.integer is not None
