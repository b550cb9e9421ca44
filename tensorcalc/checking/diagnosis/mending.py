"""The search for one edit that makes a refuted claim true."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ...errors import TensorCalcError
from ...ops import BUILTINS
from ...syntax import tree as s
from ...syntax import unparse
from ..dependence import upstream
from ..inputs.space import Sample, Space
from ..reference import Evaluation
from ..reference.fields import Array, TooLarge
from . import edits
from .edits import Edit, Site, free_indices, plus, renamed, times
from .factors import Factor, close, factor, ratio

_MOST_EVALUATIONS = 8000


class Mender:
    """Tries edits of the definition `right` until it equals `left` at every sample."""

    def __init__(self, space: Space, left: str, right: str, samples: Sequence[Sample]) -> None:
        self.space, self.left, self.samples = space, left, samples
        self.statement = space.program.definitions[right]
        self.indices = tuple(sub for sub in self.statement.target.subs if isinstance(sub, s.Index))
        self.sites = list(edits.sites(self.statement.body, self.indices))
        self.evaluations = [Evaluation(space.program, sample.point, sample.derived) for sample in samples]
        self.wanted = [evaluation.array(left) for evaluation in self.evaluations]
        claimed = space.program.definitions[left].body
        answers = (left, right, claimed.name if isinstance(claimed, s.Read) else None)
        self.tensors = [name for name in upstream(space.program, [left, right]) if name not in answers]
        self.budget = _MOST_EVALUATIONS

    def mend(self, formula: Sequence[s.Statement]) -> Edit | None:
        """The first edit that works. Missing parts are sought in the right `formula`."""
        candidates = itertools.chain(
            edits.edits(edits.LIKELY, self.sites),
            self._scalings(),
            edits.edits(edits.UNLIKELY, self.sites),
            self._other_tensors(),
            self._missing_parts(formula),
        )
        near: list[Edit] = []
        for edit in candidates:
            body = edit.site.put(edit.new)
            first = self._value(body, 0)
            if close(self.wanted[0], first):
                if all(close(wanted, self._value(body, n)) for n, wanted in enumerate(self.wanted)) and _valid(body):
                    return edit
            elif len(near) < 20 and first.size > 1 and ratio(self.wanted[0], first) and _valid(body):
                near.append(edit)
            if self.budget < 0:
                break
        for edit in near:  # right but for a factor
            body = edit.site.put(edit.new)
            if c := self._fitted(self.sites[0], s.Number(0), body):
                return Edit(f"{edit.mistake}, and {c.mistake}", self.sites[0], c.of(body))
        return None

    def _value(self, body: s.Node, n: int) -> Array:
        self.budget -= 1
        evaluation = self.evaluations[n]
        try:
            if not any(_is_builtin_prime(node) for node in body.walk()):
                value = evaluation.value(body).filled(evaluation.extents(self.indices))
                return np.asarray(value.array)
        except (TooLarge, ValueError):  # the edit made two axes of different sizes meet
            pass
        return np.full_like(self.wanted[n], np.nan)

    def _fitted(self, site: Site, base: s.Node, grown: s.Node) -> Factor | None:
        """The c for which the formula is right with base + c * (grown - base) at the site."""
        ratios = []
        for n, wanted in enumerate(self.wanted):
            without = self._value(site.put(base), n)
            c = ratio(wanted - without, self._value(site.put(grown), n) - without)
            if c is None:
                return None
            ratios.append(c)
        return factor(self.space, self.samples, ratios)

    def _scalings(self) -> Iterator[Edit]:
        for site in self.sites:
            if site.is_term and (c := self._fitted(site, s.Number(0), site.node)):
                yield Edit(c.mistake, site, c.of(site.node))
        for site, c in itertools.product(self.sites, (2, -2)):
            if site.is_term and site.parent is not None:
                new = times(site.node, [s.Number(2)]) if c > 0 else times(site.node, divisors=[s.Number(2)])
                yield Edit(f"a missing factor of {'2' if c > 0 else '1 / 2'}", site, new)

    def _reads(self) -> list[s.Node]:
        """Each tensor that the claim depends on, and each delta, at indices of its own."""
        dims = self.space.program.dims
        names = [name for name in self.tensors if name not in self.space.program.integers][:30]
        reads = [s.Read(name, tuple(s.Index(f"{n}", dim) for n, dim in enumerate(dims[name]))) for name in names]
        return [*reads, *map(s.Delta, itertools.combinations(self.indices, 2))]

    def _placed(self, part: s.Node, site: Site) -> Iterator[s.Node]:
        """The part with its indices replaced, in every way, by those of the same size that the site has."""

        def sizes(index: s.Index) -> list[Any]:
            return [evaluation.extents([index])[index.name] for evaluation in self.evaluations]

        free = free_indices(part)
        options = [[index for index in site.scope if sizes(index) == sizes(own)] for own in free]
        for choice in itertools.islice(itertools.product(*options), 16):
            yield renamed(part, {index: index for index in site.scope} | dict(zip(free, choice)))

    def _other_tensors(self) -> Iterator[Edit]:
        dims = self.space.program.dims
        for site, name in itertools.product(self.sites, self.tensors[:30]):
            node = site.node
            if isinstance(node, s.Read) and name != node.name and dims[name] == dims[node.name]:
                yield Edit(f"{node.name} for {name}", site, node.replace(name=name))

    def _missing_parts(self, formula: Sequence[s.Statement]) -> Iterator[Edit]:
        body = self._adopt(formula)
        nodes = [site.node for site in edits.sites(body, ()) if not site.in_subscript] if body else []
        sums = [node.terms for node in nodes if isinstance(node, s.Add)]
        terms = [term for terms in sums for term in terms]
        terms += [s.Add(terms[:n] + terms[n + 1 :]) for terms in sums if len(terms) > 2 for n in range(len(terms))]
        factors = [part for node in nodes if isinstance(node, s.Mul) for part in (*node.factors, *node.divisors)]
        hosts = [site for site in self.sites if not site.in_subscript and not isinstance(site.parent, s.Neg | s.Pad)]

        def placed(parts: list[s.Node], where: Callable[[Site], bool]) -> Iterator[tuple[Site, s.Node]]:
            for part, site in itertools.product(
                filter(self._in_users_names, dict.fromkeys(parts)), filter(where, hosts)
            ):
                yield from ((site, new) for new in self._placed(part, site))

        for site, part in placed([*factors, *self._reads()], lambda site: site.is_term):
            yield Edit(f"a missing factor of {unparse(part)}", site, times(site.node, [part]))
            yield Edit(f"a missing division by {unparse(part)}", site, times(site.node, divisors=[part]))
        for site, part in placed([*factors, *self._reads()], lambda site: isinstance(site.parent, s.Mul)):
            yield Edit(f"{unparse(site.node)} for {unparse(part)}", site, part)
        outer = [*self._monomials(body)] if body else []
        for site, part in itertools.chain(
            placed([*terms, s.Number(1)], lambda site: not isinstance(site.parent, s.Add)),
            placed(outer, lambda site: site.parent is None),
            placed([*factors, *self._reads()], lambda site: not isinstance(site.parent, s.Add)),
        ):
            if c := self._fitted(site, site.node, plus(site.node, part)):
                term = part if c == Factor(Fraction(1)) else c.of(part)
                what = "missing terms" if isinstance(term, s.Add) else "a missing term"
                yield Edit(f"{what} {unparse(term)}{c.legend}", site, plus(site.node, term))
            elif site.parent is not None:  # inside a function or a power, where no fit is linear
                for term in (part, edits.negated(part)):
                    yield Edit(f"a missing term {unparse(term)}", site, plus(site.node, term))

    def _in_users_names(self, part: s.Node) -> bool:
        return all(node.name in self.space.program.dims for node in part.walk() if isinstance(node, s.Read))

    def _monomials(self, node: s.Node) -> list[s.Node]:
        """The terms of a formula with its brackets multiplied out."""
        match node:
            case s.Add(terms):
                return [part for term in terms for part in self._monomials(term)]
            case s.Neg(body):
                return [edits.negated(part) for part in self._monomials(body)]
            case s.Reduce("sum"):
                return [node.replace(body=part) for part in self._monomials(node.body)]
            case s.Mul(factors):
                choices = itertools.islice(itertools.product(*map(self._monomials, factors)), 12)
                return [
                    node.replace(factors=tuple(part for each in choice for part in _factors(each)))
                    for choice in choices
                ]
        return [node]

    def _adopt(self, formula: Sequence[s.Statement]) -> s.Node | None:
        """The body of the right formula, with its sizes and helpers made known to the evaluations."""
        if not formula or not isinstance(last := formula[-1], s.Define):
            return None
        space, name = self.space, self.space.program.names.fresh("formula")

        def apart(node: Any) -> Any:
            own = isinstance(node, s.Read) and node.name == last.target.name
            return (node.replace(name=name) if own else node).map(apart)

        try:
            program = space.program.extended(list(map(apart, formula)))
            if not set(program.needs([name])) <= set(space.inputs):
                return None
            evaluations = []
            for sample in self.samples:
                shapes = {name: np.shape(sample.point.values[name]) for name in space.inputs}
                given = {name: sample.point.sizes[dim] for name, dim in space.loose_sizes.items()}
                sizes = {**sample.point.sizes, **program.shapes.resolve(shapes, given, program.dims[name])}
                evaluations.append(Evaluation(program, sample.point._replace(sizes=sizes), sample.derived))
                evaluations[-1].tensor(name)
        except (TensorCalcError, TooLarge):
            return None
        self.evaluations = evaluations
        return program.definitions[name].body


def _factors(node: s.Node) -> tuple[s.Node, ...]:
    return node.factors if isinstance(node, s.Mul) and not node.divisors else (node,)


def _valid(body: s.Node) -> bool:
    """Whether every reduction still uses its indices, and every delta has two."""
    if any(isinstance(node, s.Delta) and node.subs[0] == node.subs[1] for node in body.walk()):
        return False
    reductions = [node for node in body.walk() if isinstance(node, s.Reduce)]
    return all(set(node.indices) <= set(free_indices(s.Where(node.conds, node.body))) for node in reductions)


def _is_builtin_prime(node: s.Node) -> bool:
    return isinstance(node, s.Call) and bool(node.primes) and node.name in BUILTINS
