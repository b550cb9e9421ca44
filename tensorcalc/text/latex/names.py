"""Reads a symbol with its scripts as a name, its subscripts and its powers."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from ... import ops
from ...errors import TensorCalcError
from .survey import Equation, Survey, symbols
from .tree import Tex, labelled, product, suffix
from .vocabulary import GREEK, INCREMENTS

_SYMBOL_RANKS = {"delta": 2, "δ": 2, "epsilon": 3, "varepsilon": 3}


@dataclass
class Reference:
    """What a symbol refers to. Its `name` holds no `marks`, since a prime on a function is a derivative."""

    name: str
    subs: list[Tex] = field(default_factory=list)
    powers: list[Tex] = field(default_factory=list)
    marks: str = ""
    transposed: bool = False
    inverted: bool = False

    @property
    def tensor(self) -> str:
        return self.name + suffix(self.marks)


class Names:
    """The names of a document: the rank of each tensor, and which are functions. Attaches brackets to `equations`.

    The prose calls `arrays` matrices or vectors, and `differentiated` names stand above the bar of a derivative.
    """

    def __init__(self, equations: list[Equation], survey: Survey, arrays: list[Tex]) -> None:
        self.survey = survey
        first = [symbol for symbol, *_ in survey.uses if (above := symbol.script("^")) and above.integer == 1]
        are_layers = not {found.symbol for found in survey.heads}.isdisjoint(first)  # as in z^1_i = W^1_{ij} x_j
        self._numbered = {symbol.text for symbol in first if are_layers}
        self._increments = {(found.prefix, found.symbol.text) for found in survey.heads if found.prefix in INCREMENTS}
        self._read_arguments(equations)
        for equation in equations:
            equation.tree = self._attach(equation.tree)
        heads = [self.reference(found.symbol, eq) for eq in equations if (found := eq.head) and not found.arguments]
        variables = [self.reference(variable, eq) for eq in equations for variable in _variables(eq.tree)]
        self.powers = {(r.tensor, r.powers[0].integer or 0): len(r.subs) for r in heads + variables if _is_squared(r)}
        self.defined = {(self._named(r).tensor, len(r.subs)) for r in heads}
        self.defined_names = {name for name, _ in self.defined}
        self.differentiated = {self.reference(body, eq).tensor for eq in equations for body in _differentiated(eq.tree)}
        called_arrays = (self.reference(symbol, Equation(symbol)) for symbol in arrays)
        self.arrays = {r.tensor for r in called_arrays if not r.subs and ("shape", r.tensor) not in survey.declared}
        self.ranks: dict[str, Counter[int]] = defaultdict(Counter)
        self.tensors = set(self.defined_names) | set(survey.sizes.values()) | {"pi", "π"}
        self.called: set[str] = set()
        self.spelling: dict[str, str] = {}
        for equation in equations:
            for symbol, after in symbols(equation.tree):
                self._count(self._named(self.reference(symbol, equation)), after)

    def _count(self, reference: Reference, after: Tex | None) -> None:
        self.ranks[reference.tensor][len(reference.subs)] += 1
        if reference.subs:
            self.spelling.setdefault(reference.tensor, "".join(sub.letter or "" for sub in reference.subs))
        if after is None or not after.is_bracket("("):
            self.tensors.add(reference.tensor)
        elif not reference.subs and not reference.powers:
            self.called.add(reference.name)

    def rank(self, name: str) -> int:
        return max(self.ranks.get(name) or [0])

    def is_function(self, name: str) -> bool:
        if name in self.formulas or ("function", name) in self.survey.declared:
            return True
        return name in self.called and name not in self.tensors and not self.rank(name)

    def _read_arguments(self, equations: list[Equation]) -> None:
        """`L(w) = …` defines the tensor L, but `f(u) = …` a function if f is applied to anything else."""
        self.formulas: set[str] = set()
        self._arguments: dict[str, set[str]] = defaultdict(set)
        for equation in equations:
            found = equation.head
            if found and equation.tree.parts[1].text == "mapsto":
                self.formulas.add(self.reference(found.symbol, equation).name)
            elif found and found.arguments and not self._is_time(found.symbol, found.arguments):
                self._arguments[found.symbol.text].update(_texts(found.arguments))
        scalars = {found.symbol.text for found in self.survey.heads if found.arguments and found.arguments.body.letter}
        for symbol, after, equation in self.survey.uses:
            if after and symbol.text in scalars and symbol.text in self._arguments and after.is_bracket("("):
                reference = self.reference(symbol, equation)
                if not reference.subs and not self._repeats_arguments(symbol, after):
                    self.formulas.add(reference.name)

    def _repeats_arguments(self, symbol: Tex, bracket: Tex) -> bool:
        known = self._arguments.get(symbol.text)
        return known is not None and known >= _texts(bracket)

    def _is_time(self, symbol: Tex, bracket: Tex) -> bool:
        if not bracket.is_bracket("(") or symbol.text not in self.survey.stepped or symbol.style == "command":
            return False
        time = bracket.body
        is_last = (time.body if time.kind == "sum" else time) in self.survey.sizes
        has_axis = (above := symbol.script("^")) is not None and above.integer is None
        return not has_axis and (time.step in self.survey.times or time.integer is not None or is_last)

    def _attach(self, node: Tex) -> Tex:
        """The tree with each bracket that belongs to a symbol made part of it."""
        if not node.parts and not node.scripts:
            return node
        follows = [None, *node.parts] if node.kind == "product" else [None] * len(node.parts)
        parts = [part if _gives_an_array(before) else self._attach(part) for before, part in zip(follows, node.parts)]
        node = replace(node, parts=tuple(parts), scripts=tuple(map(self._attach, node.scripts)))
        if node.kind != "product":
            return _opened(node)
        factors: list[Tex] = []
        for factor in node.parts:
            last = factors[-1] if factors and factors[-1].kind == "symbol" else None
            if last and not last.scripts and factor.kind == "symbol" and (last.text, factor.text) in self._increments:
                factors[-1] = replace(factor, text=INCREMENTS[last.text] + factor.text, span=last.span.to(factor.span))
            elif last and factor.kind == "bracket" and not last.script("(") and self._is_time(last, factor):
                time = replace(factor.bare, kind="(", text="")
                factors[-1] = last.with_scripts((time, *factor.scripts), factor.span)
            elif (
                last
                and factor.is_bracket("(", "[")
                and last.text not in self.formulas
                and self._repeats_arguments(last, factor)
            ):
                factors[-1] = _without_arguments(last, factor)
            else:
                factors.append(factor)
        return (
            replace(node, parts=tuple(factors))
            if len(factors) > 1
            else product(factors).with_scripts(node.scripts, node.span)
        )

    def reference(self, symbol: Tex, equation: Equation) -> Reference:
        """The symbol's scripts, sorted by what they mean. A power that is part of a name is left to `resolve`."""
        reference, first, upper = Reference(symbol.text), list[Tex](), list[str]()
        for script in symbol.scripts:
            if script.kind == "'":
                reference.marks += script.text
            elif script.kind == "(":
                first.append(script.body)
            elif script.kind == "_":
                self._read_subscript(symbol, script.body, reference)
            elif (role := self._role(symbol, script.body, equation)) == "power":
                reference.powers.append(script.body)
            elif role == "matrix":
                reference.inverted ^= script.body.kind == "minus"
                reference.transposed ^= script.body.integer is None
            else:
                entries = (script.body.body if script.body.kind == "bracket" else script.body).entries
                if role == "label":
                    upper.append("".join(entry.letter or entry.text for entry in entries))
                elif script.body.kind != "bracket" and any(entry.text in GREEK for entry in entries):
                    reference.subs += entries
                else:
                    first += entries
        for label in upper:
            reference.name = labelled(reference.name, label)
        reference.subs[:0] = first
        if reference.inverted and len(reference.subs) < 2 and not reference.transposed:
            reference.inverted = False
            reference.powers += [script.body for script in symbol.scripts if script.parts and script.body.integer == -1]
        return reference

    def _read_subscript(self, symbol: Tex, below: Tex, reference: Reference) -> None:
        if (symbol.text, below) in self.survey.labels:
            reference.name = labelled(reference.name, "".join(below.letters()))
            return
        entries = self.survey.entries(family := self.survey.family(symbol), below)
        for place, entry in enumerate(entries):
            is_number = entry.kind == "number" and entry.integer is not None
            is_word = entry.kind == "symbol" and entry.style in ("word", "command") and not entry.scripts
            if (
                is_number
                and (family, len(entries), place) not in self.survey.places
                and not self._has_axes(family, entries)
            ) or (
                is_word
                and entry.text not in {"last", *self.survey.indices}
                and ("integer", entry.text) not in self.survey.declared
            ):
                reference.name = labelled(reference.name, entry.text)
            else:
                reference.subs.append(entry)

    def _has_axes(self, name: str, entries: list[Tex]) -> bool:
        """Whether a number is a position here, though no letter ever stands in its place."""
        is_symbol = _SYMBOL_RANKS.get(name) == len(entries) and any(entry.letter for entry in entries)
        return is_symbol or ("shape", name) in self.survey.declared or any(entry.kind == "colon" for entry in entries)

    def _role(self, symbol: Tex, above: Tex, equation: Equation) -> str:
        """Whether a superscript is a "power", an "index", a "label", or a "matrix" operation."""
        survey, stepped = self.survey, symbol.text in self.survey.stepped
        inner = above.body if above.is_bracket("(", "[", "⟨") and not above.scripts else above
        is_last = stepped and survey.is_size(inner.body if inner.kind == "sum" else inner, equation)
        if symbol.text == "e" and not stepped and not symbol.script("_"):
            return "power"
        is_last = is_last or (stepped and inner.text.isupper() and inner.text.lower() in survey.indices)
        if is_last and inner.step and not symbol.script("("):
            return "index"
        if inner is not above:
            return self._bracketed_role(inner, stepped, equation)
        if above.integer == -1 or self.transposes(symbol, above.body if above.kind == "minus" else above, equation):
            return "matrix"
        if above.integer is not None:
            has_axis = symbol.script("(") or any(s.kind == "^" and s.body.integer is None for s in symbol.scripts)
            if stepped and not has_axis and above is symbol.script("^"):
                return "index"
            return (
                "label"
                if symbol.text in self._numbered and above is symbol.script("^") and above.integer >= 0
                else "power"
            )
        entries = above.entries
        if all(survey.is_upper_index(entry.step, equation) for entry in entries):
            return "index"
        letters = [entry.letter or "" for entry in entries]
        if not all(letters) or survey.scalars.intersection(letters) or any(entry in survey.sizes for entry in entries):
            return "power"
        return (
            "label"
            if len(letters) > 1 or above.style in ("word", "command") or above.text in survey.subscripted
            else "power"
        )

    def _bracketed_role(self, inner: Tex, stepped: bool, equation: Equation) -> str:
        entries = inner.entries
        if all(entry.kind == "number" for entry in entries) or inner.integer is not None:
            return "index" if stepped else "power" if inner.kind == "minus" else "label"
        if inner.step and inner.style != "word":
            is_scalar = inner.step in self.survey.scalars and not self.survey.is_upper_index(inner.step, equation)
            return "power" if is_scalar else "index"
        if all(self.survey.is_upper_index(entry.step, equation) for entry in entries):
            return "index"
        if all(entry.letter for entry in entries):
            return "label"
        return "index" if stepped else "power"

    def transposes(self, symbol: Tex, above: Tex, equation: Equation) -> bool:
        if not above.is_symbol("T") or above.scripts:
            return above.is_mark("top")
        below = symbol.script("_")
        if "T" in equation.summed or "T" in equation.lower and above not in self.survey.sizes:
            return False
        is_number = "T" in self.survey.scalars or above in self.survey.sizes
        return not is_number or above.style == "word" or (below is not None and len(below.entries) >= 2)

    def _named(self, reference: Reference) -> Reference:
        """The reference with a power made part of its name, where `\\sigma^2` is defined or is a variable."""
        if reference.powers and (reference.tensor, power := reference.powers[0].integer or 0) in self.powers:
            return replace(reference, name=labelled(reference.name, str(power)), powers=reference.powers[1:])
        return reference

    def resolve(self, symbol: Tex, equation: Equation) -> Reference:
        """The tensor that a symbol refers to."""
        reference = self._named(self.reference(symbol, equation))
        name, count = reference.tensor, len(reference.subs)
        if self.powers.get((name, 2)) == count and (name, count) not in self.defined:
            power = reference.powers[0] if reference.powers else None
            if power is None or (power.integer or 1) % 2:
                fix = r"Write it by way of its square: \sqrt{\sigma^2} for \sigma."
                raise TensorCalcError(f"only the square of {name} has a name here", symbol.span, fix)
            half = Tex("number", power.span, str(abs(power.integer or 0) // 2))
            reference.name = labelled(reference.name, "2")
            reference.powers[0] = replace(power, parts=(half,)) if power.kind == "minus" else half
        elif count and (name, 0) in self.defined:  # as in L = \sum_i L_i
            reference.name, reference.marks = f"{name}_{self.spelling.get(name) or 'i'}", ""
        return reference


def _without_arguments(symbol: Tex, bracket: Tex) -> Tex:
    """`L(w)` is the tensor L, and `L'(w)` its derivative."""
    marks = [script for script in symbol.scripts if script.kind == "'" and "*" not in script.text]
    if marks and bracket.body.letter:
        tensor = replace(symbol, scripts=tuple(script for script in symbol.scripts if script not in marks))
        symbol = Tex("diff", symbol.span, "", (tensor, *[bracket.body] * len(marks[0].text)))
    return symbol.with_scripts(bracket.scripts, bracket.span)


def _gives_an_array(symbol: Tex | None) -> bool:
    r"""Whether it is a function such as \operatorname{chol}, after which (K)_{ij} is not K_{ij}."""
    op = ops.builtin(symbol.text) if symbol and symbol.kind == "symbol" and symbol.style == "word" else None
    return bool(op and op.result_axes)


def _opened(node: Tex) -> Tex:
    """`(A^{-1})_{ij}` as one symbol."""
    inner, scripts = node, tuple[Tex, ...]()
    while inner.is_bracket():
        inner, scripts = inner.body, inner.scripts + scripts
    inside = (inner.scripts + scripts)[: -len(node.scripts)]
    if not (node.is_bracket() and node.script("_") and inner.kind == "symbol" and inside):
        return node
    if any(script.kind == "^" and (script.body.integer or 0) not in (-1, 0) for script in inside):
        fix = r"Write a product of matrices with a sum: \sum_k A_{ik} A_{kj}."
        raise TensorCalcError("a power of a whole matrix is not index notation", node.span, fix)
    return replace(inner, scripts=inner.scripts + scripts, span=node.span)


def _texts(bracket: Tex) -> set[str]:
    """What stands in a list of arguments."""
    return {node.text or node.kind for node in bracket.body.walk() if node.kind not in ("list", "given")}


def _variables(tree: Tex) -> list[Tex]:
    derivatives = (node for node in tree.walk() if node.kind in ("diff", "d"))
    return [part for node in derivatives for part in node.parts[node.kind == "diff" :] if part.kind == "symbol"]


def _differentiated(tree: Tex) -> list[Tex]:
    """The f of df/dx, and of d/dx f; but not the x of dx_i/dx_j."""
    fractions = (node.parts for node in tree.walk() if node.kind == "diff")
    bodies = [body for body, *variables in fractions if all(body.text != variable.text for variable in variables)]
    bodies += [
        node.parts[-1]
        for node in tree.walk()
        if node.kind == "product" and "d" in (part.kind for part in node.parts[-2:-1])
    ]
    return [body for body in bodies if body.kind == "symbol"]


def _is_squared(reference: Reference) -> bool:
    return bool(reference.powers) and (reference.powers[0].integer or 0) > 1
