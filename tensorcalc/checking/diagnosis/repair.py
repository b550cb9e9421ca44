"""The search for one edit that makes a refuted claim true. Each candidate is tried by evaluating it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ...errors import TensorCalcError
from ...ops import BUILTINS
from ...syntax import tree as s
from ...syntax import unparse
from ...syntax.arithmetic import free_index_nodes, multiplied, negated, plus, renamed
from ..comparison import is_close
from ..inputs.sampler import Sample, Sampler
from ..reference import Evaluation
from ..reference.arrays import Array, TooLarge
from .edits import LIKELY, UNLIKELY, Edit, Subexpression, edits, subexpressions, without
from .factors import MissingFactor, ratio, recognised_factor

_MOST_EVALUATIONS = 8000
_MOST_TENSORS = 30


class RepairSearch:
    """Tries edits of the `body` of the sampler's second tensor until it equals the first at every sample."""

    def __init__(self, sampler: Sampler, body: s.Node, samples: Sequence[Sample]) -> None:
        program, (left, right) = sampler.program, sampler.names
        self.sampler, self.samples = sampler, samples
        statement = program.definitions[right]
        self.indices = tuple(sub for sub in statement.target.subs if isinstance(sub, s.Index))
        self.parts = list(subexpressions(body, self.indices))
        self.evaluations = [Evaluation(program, sample.point, sample.derived) for sample in samples]
        self.expected = [evaluation.array(left) for evaluation in self.evaluations]
        claimed = program.definitions[left].body
        answers = (left, right, claimed.name if isinstance(claimed, s.Read) else None)  # `g == g` is no repair
        reached = program.dependencies.reached([left, right])
        self.tensors = [name for name in reached if name in program.dims and name not in answers]
        self.evaluations_left = _MOST_EVALUATIONS

    def first_repair(self, correct: Sequence[s.Statement]) -> Edit | None:
        """The first edit that works, or else one that works with an overall factor.

        Missing terms and factors are sought in the `correct` formula, among other places.
        """
        candidates = itertools.chain(
            edits(LIKELY, self.parts),
            self._scalings(),
            edits(UNLIKELY, self.parts),
            self._other_tensors(),
            self._missing_pieces(correct),
        )
        right_but_for_a_factor: list[Edit] = []
        for edit in candidates:
            body = edit.applied()
            first = self._value(body, 0)
            if is_close(self.expected[0], first):
                values = (self._value(body, n) for n in range(len(self.samples)))
                if all(map(is_close, self.expected, values)) and _is_valid(body):
                    return edit
            elif len(right_but_for_a_factor) < 20:
                is_proportional = first.size > 1 and ratio(self.expected[0], first)  # any two scalars have a ratio
                if is_proportional and _is_valid(body):
                    right_but_for_a_factor.append(edit)
            if self.evaluations_left < 0:
                break
        whole = self.parts[0]
        for edit in right_but_for_a_factor:
            body = edit.applied()
            if factor := self._fitted_factor(whole, s.Number(0), body):
                return Edit(f"{edit.mistake}, and {factor.mistake}", whole, factor.times(body))
        return None

    def _value(self, body: s.Node, sample_number: int) -> Array:
        """The value of a candidate for the right side at one sample; NaN if it has none."""
        self.evaluations_left -= 1
        evaluation = self.evaluations[sample_number]
        try:
            if not any(_is_primed_builtin(node) for node in body.walk()):
                return np.asarray(evaluation.value(body).broadcast(evaluation.extents(self.indices)).array)
        except (TooLarge, ValueError):  # the edit made two axes of different sizes meet
            pass
        return np.full_like(self.expected[sample_number], np.nan)

    def _fitted_factor(self, part: Subexpression, base: s.Node, extended: s.Node) -> MissingFactor | None:
        """The c for which the formula is right with base + c * (extended - base) in place of the part."""
        ratios = []
        for n, expected in enumerate(self.expected):
            at_base = self._value(part.replaced_by(base), n)
            c = ratio(expected - at_base, self._value(part.replaced_by(extended), n) - at_base)
            if c is None:
                return None
            ratios.append(c)
        return recognised_factor(self.sampler, self.samples, ratios)

    def _scalings(self) -> Iterator[Edit]:
        """A fitted factor on each term. Inside a function no fit is linear, so 2 and 1/2 are simply tried."""
        terms, two = [part for part in self.parts if part.is_term], [s.Number(2)]
        for term in terms:
            if factor := self._fitted_factor(term, s.Number(0), term.node):
                yield Edit(factor.mistake, term, factor.times(term.node))
        for term in (term for term in terms if term.parent is not None):
            yield Edit("a missing factor of 2", term, multiplied(term.node, two))
            yield Edit("a missing factor of 1 / 2", term, multiplied(term.node, divisors=two))

    def _other_tensors(self) -> Iterator[Edit]:
        """Each tensor in place of another of the same shape."""
        dims = self.sampler.program.dims
        for part, name in itertools.product(self.parts, self.tensors[:_MOST_TENSORS]):
            node = part.node
            if isinstance(node, s.Read) and name != node.name and dims[name] == dims[node.name]:
                yield Edit(f"{node.name} for {name}", part, node.replace(name=name))

    def _missing_pieces(self, correct: Sequence[s.Statement]) -> Iterator[Edit]:
        """Edits that bring in a factor or a term of the correct formula, or a tensor that the claim depends on."""
        body = self._adopt(correct)
        terms, factors = _terms_and_factors(body) if body else ([], [])
        factors += self._reads()
        parts = [part for part in self.parts if not part.in_subscript and not isinstance(part.parent, s.Neg | s.Pad)]
        for part, factor in self._placements(factors, [part for part in parts if part.is_term]):
            yield Edit(f"a missing factor of {unparse(factor)}", part, multiplied(part.node, [factor]))
            yield Edit(f"a missing division by {unparse(factor)}", part, multiplied(part.node, divisors=[factor]))
        for part, factor in self._placements(factors, [part for part in parts if isinstance(part.parent, s.Mul)]):
            yield Edit(f"{unparse(part.node)} for {unparse(factor)}", part, factor)
        whole_sums = [part for part in parts if not isinstance(part.parent, s.Add)]
        for part, term in itertools.chain(
            self._placements([*terms, s.Number(1)], whole_sums),
            self._placements(_multiplied_out(body) if body else [], self.parts[:1]),
            self._placements(factors, whole_sums),
        ):
            yield from self._missing_term(part, term)

    def _missing_term(self, part: Subexpression, term: s.Node) -> Iterator[Edit]:
        """Edits that add a multiple of the term to the part."""
        if factor := self._fitted_factor(part, part.node, plus([part.node, term])):
            term = term if factor == MissingFactor(Fraction(1)) else factor.times(term)
            what = "missing terms" if isinstance(term, s.Add) else "a missing term"
            yield Edit(f"{what} {unparse(term)}{factor.explanation}", part, plus([part.node, term]))
        elif part.parent is not None:  # inside a function or a power, where no fit is linear
            for signed in (term, negated(term)):
                yield Edit(f"a missing term {unparse(signed)}", part, plus([part.node, signed]))

    def _reads(self) -> list[s.Node]:
        """Each tensor that the claim depends on, and each delta, at indices of its own."""
        program = self.sampler.program
        names = [name for name in self.tensors if name not in program.integers][:_MOST_TENSORS]
        reads = [
            s.Read(name, tuple(s.Index(f"{axis}", dim) for axis, dim in enumerate(program.dims[name])))
            for name in names
        ]
        return [*reads, *map(s.Delta, itertools.combinations(self.indices, 2))]

    def _placements(
        self, pieces: Sequence[s.Node], parts: Sequence[Subexpression]
    ) -> Iterator[tuple[Subexpression, s.Node]]:
        """Each piece at each part, with its indices replaced in every way by those of the same size that are there."""

        def sizes(index: s.Index) -> list[Any]:
            return [evaluation.extents([index])[index.name] for evaluation in self.evaluations]

        for piece, part in itertools.product(filter(self._has_only_users_names, dict.fromkeys(pieces)), parts):
            free = free_index_nodes(piece)
            options = [[index for index in part.indices if sizes(index) == sizes(own)] for own in free]
            outer = {index: index for index in part.indices}  # renaming these keeps the piece's sums off their letters
            for choice in itertools.islice(itertools.product(*options), 16):
                yield part, renamed(piece, outer | dict(zip(free, choice)))

    def _has_only_users_names(self, piece: s.Node) -> bool:
        """Whether a piece of the correct formula reads none of that formula's helpers."""
        return all(node.name in self.sampler.program.dims for node in piece.walk() if isinstance(node, s.Read))

    def _adopt(self, correct: Sequence[s.Statement]) -> s.Node | None:
        """Add the correct formula to the program that is evaluated, so that its pieces can be; and return its body."""
        if not correct or not isinstance(last := correct[-1], s.Define):
            return None
        sampler, new_name = self.sampler, self.sampler.program.names.fresh("formula")

        def with_new_name(node: Any) -> Any:
            is_result = isinstance(node, s.Read) and node.name == last.target.name
            return (node.replace(name=new_name) if is_result else node).map(with_new_name)

        try:
            program = sampler.program.extended(list(map(with_new_name, correct)))
            if not set(program.needs([new_name])) <= set(sampler.inputs):
                return None
            evaluations = []
            for sample in self.samples:
                shapes = {name: np.shape(sample.point.values[name]) for name in sampler.inputs}
                given = {name: sample.point.sizes[dim] for name, dim in sampler.size_keywords.items()}
                sizes = {**sample.point.sizes, **program.shapes.resolve(shapes, given, program.dims[new_name])}
                evaluations.append(Evaluation(program, sample.point._replace(sizes=sizes), sample.derived))
                evaluations[-1].tensor(new_name)
        except (TensorCalcError, TooLarge):
            return None
        self.evaluations = evaluations
        return program.definitions[new_name].body


def _terms_and_factors(formula: s.Node) -> tuple[list[s.Node], list[s.Node]]:
    """The terms of every sum in a formula, singly and then all but one; and each product's factors and divisors."""
    nodes = [part.node for part in subexpressions(formula, ()) if not part.in_subscript]
    sums = [node.terms for node in nodes if isinstance(node, s.Add)]
    single = [term for terms in sums for term in terms]
    all_but_one = [s.Add(without(terms, n)) for terms in sums if len(terms) > 2 for n in range(len(terms))]
    factors = [factor for node in nodes if isinstance(node, s.Mul) for factor in (*node.factors, *node.divisors)]
    return [*single, *all_but_one], factors


def _multiplied_out(node: s.Node) -> list[s.Node]:
    """The terms of a formula with its brackets multiplied out; at most 12 for each product."""
    match node:
        case s.Add(terms):
            return [each for term in terms for each in _multiplied_out(term)]
        case s.Neg(body):
            return [negated(term) for term in _multiplied_out(body)]
        case s.Reduce("sum"):
            return [node.replace(body=term) for term in _multiplied_out(node.body)]
        case s.Mul(factors):
            choices = itertools.islice(itertools.product(*map(_multiplied_out, factors)), 12)
            return [node.replace(factors=tuple(itertools.chain(*map(_factors, choice)))) for choice in choices]
    return [node]


def _factors(node: s.Node) -> tuple[s.Node, ...]:
    return node.factors if isinstance(node, s.Mul) and not node.divisors else (node,)


def _is_valid(body: s.Node) -> bool:
    """Whether the notation allows it: every reduction still uses its indices, and every delta has two."""
    if any(isinstance(node, s.Delta) and node.subs[0] == node.subs[1] for node in body.walk()):
        return False
    reductions = [node for node in body.walk() if isinstance(node, s.Reduce)]
    return all(set(node.indices) <= set(free_index_nodes(*node.conds, node.body)) for node in reductions)


def _is_primed_builtin(node: s.Node) -> bool:
    return isinstance(node, s.Call) and bool(node.primes) and node.name in BUILTINS
