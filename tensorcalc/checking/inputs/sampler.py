"""Draws the points at which some tensors are checked.

No rule says which values suit which function. The spec is evaluated at trial inputs, and the kind of each input is
changed until nothing is undefined, saturated or ill-conditioned. So `log(x)` gets a positive x, and `logdet(A)` an A
with a large diagonal.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...algebra.indices import Dim
from ...errors import TensorCalcError
from ...execution import Compiled
from ...syntax import Program
from ...syntax import tree as s
from ..reference import Evaluation, Point
from ..reference.arrays import Array, TooLarge
from ..reference.observations import Observations
from ..reference.tensors import dependents
from . import kinds
from .constraints import Constraints, GivenFunction
from .integers import IntegerInputs
from .kinds import Kind, Shape
from .sizes import DimSizes, SizeChooser

Domain: TypeAlias = dict[str, Kind]
"""The kind of values to draw for each input and unknown function."""

_PROPOSALS = 5  # how many choices of sizes the samples of a check are spread over
_TRIES = 8  # draws for one sample
_BRANCH_TRIES = 300  # draws in search of the other sides of kinks
_FAR_DRAWS = 48  # draws of other signs and scales than the domain has
_DOMAIN_TRIES = 120  # changes of kind in search of a domain


class Penalty(NamedTuple):
    """How poor a point is to check at, the gravest part first; all zero at best.

    It cannot always be zero: the diagonal of `1 / (x[a] - x[b])` is never defined.
    """

    undefined: float = 0  # the share of each result's entries that are not finite, added up
    outside_domain: float = 0
    ill_conditioning: float = 0
    kinks: int = 0


@dataclass(frozen=True)
class Sample:
    """A point, and what was found on evaluating the spec there."""

    point: Point
    derived: Mapping[str, Array]  # each derivative, as tensorcalc's own formula computes it
    penalty: Penalty
    observations: Observations
    problem: str | None = None  # why nothing can be compared here
    underived: Mapping[str, Array] = field(default_factory=dict)  # the tensors that depend on no derivative
    far_domain: Domain | None = None  # what it was drawn from, if it is one of the `far_samples`


def defining_statements(program: Program, names: Iterable[str]) -> list[s.Define]:
    """The statements that define those of the names that are definitions, with their starts."""
    defined = [name for name in names if name in program.definitions]
    return [statement for name in defined for statement in (program.definitions[name], *program.start_statements(name))]


class Sampler:
    """Draws samples for the tensors `names`. Unless it is to `derive`, nothing that needs a derivative is evaluated.

    The samples must range over all the inputs at which the tensors in `scope` are defined. By default those are all
    the `names`. For a claim it is the left side alone, so that the right side cannot rule out what would refute it.
    """

    def __init__(
        self,
        program: Program,
        names: Sequence[str],
        constraints: Constraints,
        seed: int,
        derive: bool = True,
        scope: Sequence[str] | None = None,
    ) -> None:
        self.program, self.names, self.constraints, self.seed = program, names, constraints, seed
        self.scope = scope or names
        self._in_scope = set(program.dependencies.reached(self.scope))
        reached = program.dependencies.reached(names)
        nodes_of = {
            name: [node for statement in defining_statements(program, [name]) for node in statement.walk()]
            for name in reached
        }
        in_formulas = [node for formula in program.functions.values() if formula for node in formula.walk()]
        nodes = [*itertools.chain(*nodes_of.values()), *in_formulas, *(s.Read(name) for name in names)]
        self.sizes = SizeChooser(program, [name for name in names if name in program.definitions], nodes, constraints)

        self.derivatives = [name for name in reached if any(map(self._differentiates, nodes_of[name]))]
        self._compiled = functools.cache(lambda names: Compiled(program, list(names))) if derive else None
        self._need_derivatives = dependents(program, self.derivatives)
        skipped = set() if derive else self._need_derivatives
        self._results = [name for name in names if name not in skipped]
        bodies = [(name, node.body) for name in reached for node in nodes_of[name] if isinstance(node, s.Diff)]
        self._differentiated = [
            (body, name in self._in_scope)
            for name, body in bodies
            if not any(isinstance(n, s.Read) and n.name in skipped for n in body.walk())
        ]

        called = {node.name for node in nodes if isinstance(node, s.Call)}
        self.functions = [name for name, formula in program.functions.items() if not formula and name in called]
        self.inputs = [name for name in program.inputs if name in reached]
        shown = {dim for name in self.inputs for dim in program.dims[name]}
        if any(dim not in shown and dim.fixed is None for dim in self.sizes.used):  # another input may show that size
            self.inputs = list(program.inputs)
            shown = {dim for name in self.inputs for dim in program.dims[name]}
        self.size_keywords = {  # the named sizes that no input shows, which a call must give as N=3
            name: dim for name, dim in program.sizes.items() if dim in program.shapes.free and dim not in shown
        }
        settled = constraints.kinds.keys() | program.integers
        numbers = (node.value for node in nodes if isinstance(node, s.Number))
        self.free = FreeInputs(program, [n for n in (*self.inputs, *self.functions) if n not in settled], numbers)
        self.lookups = [name for name in self.inputs if name in program.integers]
        self._nodes = nodes
        self._integers: dict[tuple[int, ...], tuple[IntegerInputs, Domain]] = {}

    def _differentiates(self, node: s.Node) -> bool:
        """Whether the node is a `diff`, or the f'(u) of a function that has a formula."""
        if isinstance(node, s.Call):
            return bool(node.primes and self.program.functions.get(node.name))
        return isinstance(node, s.Diff)

    def rng(self, stream: str) -> np.random.Generator:
        """A generator for one purpose, so that none depends on what ran before it. The name is part of its seed."""
        return np.random.default_rng([self.seed, *stream.encode()])

    # One point

    def point(self, sizes: DimSizes, domain: Domain, draw: Callable[[str, Kind, Shape], Any]) -> Point:
        """The point where each input is what `draw` makes of its name, kind and shape."""
        domain = self._integers_at(sizes)[1] | domain | self.constraints.kinds
        values = {}
        for name in (*self.inputs, *self.functions):
            value = draw(name, domain[name], tuple(sizes[dim] for dim in self.program.dims.get(name, ())))
            symmetric = name in self.program.symmetric and name not in self.constraints.fixed
            values[name] = kinds.mirrored(value) if symmetric else value
        return Point(sizes, values)

    def _integers_at(self, sizes: Mapping[Dim, int]) -> tuple[IntegerInputs, Domain]:
        """The integer inputs at these sizes, and the kind of each."""
        if (key := tuple(sizes.values())) not in self._integers:
            longest = max((sizes[dim] for dim in self.sizes.used), default=9)
            integers = IntegerInputs(self.program, self.lookups, dict(sizes), longest)
            in_scope = [name for name in self.sizes.names if name in self.scope]
            readers = {name: in_scope if name in self._in_scope else self.sizes.names for name in self.lookups}
            self._integers[key] = integers, {name: integers.kind(name, readers[name], self._nodes) for name in readers}
        return self._integers[key]

    def reads_out_of_range(self, point: Point) -> bool:
        """Whether a lookup leaves its axis, as that of a tensor outside the scope may."""
        return not self._integers_at(point.sizes)[0].are_in_range(point.values, self.sizes.names)

    def arguments(self, point: Point) -> dict[str, Any]:
        """The keywords that evaluate a tensor at the point."""
        values = {name: x.given if isinstance(x, GivenFunction) else x for name, x in point.values.items()}
        return values | {name: point.sizes[dim] for name, dim in self.size_keywords.items()}

    def derive(self, point: Point) -> dict[str, Array]:
        """Each derivative at the point, as tensorcalc's own formula computes it."""
        try:
            return self._computed(self.derivatives, point)
        except TensorCalcError:
            if self._in_scope.issuperset(self.derivatives) or not self.reads_out_of_range(point):
                raise
        shapes = {name: [point.sizes[dim] for dim in self.program.dims[name]] for name in self.derivatives}
        undefined = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
        return undefined | self._computed([name for name in self.derivatives if name in self._in_scope], point)

    def _computed(self, names: Sequence[str], point: Point) -> dict[str, Array]:
        if self._compiled is None or not names:
            return {}
        results = self._compiled(tuple(names))(**self.arguments(point))
        return dict(zip(names, map(np.asarray, results if len(names) > 1 else [results])))

    def sample_at(self, point: Point, far_domain: Domain | None = None) -> Sample:
        try:
            derived = self.derive(point)
            evaluation = Evaluation(self.program, point, derived)
            bodies = [_undefined_share(evaluation.value(body).array) for body, _ in self._differentiated]
            results = [_undefined_share(evaluation.array(name)) for name in self._results]
        except TensorCalcError as error:
            return Sample(point, {}, Penalty(np.inf), Observations(), error.cause)
        except TooLarge:
            return Sample(point, {}, Penalty(np.inf), Observations(), TooLarge.reason)
        seen, undefined = evaluation.observations, sum([*bodies, *results])
        outside_domain = seen.outside_domain if undefined else 0  # no harm is done where a condition excludes it
        penalty = Penalty(undefined, outside_domain, seen.ill_conditioning, seen.near_kinks + seen.on_domain_edge)
        worst = max((share for share, (_, in_scope) in zip(bodies, self._differentiated) if in_scope), default=0)
        is_undefined = worst == 1 if far_domain is None else worst > 0  # 1 / x is no slope of log(x) where x < 0
        problem = "what is differentiated is undefined or overflows there" if is_undefined else None
        underived = {name: evaluation.array(name) for name in evaluation.tensors if name not in self._need_derivatives}
        return Sample(point, derived, penalty, seen, problem, underived, far_domain)

    def random_sample(self, sizes: DimSizes, domain: Domain, rng: np.random.Generator, far: bool = False) -> Sample:
        point = self.point(sizes, domain, lambda name, kind, shape: kind.random(rng, shape))
        return self.sample_at(point, domain if far else None)

    def approaching(self, sample: Sample) -> Iterator[Sample]:
        """If an input has entries of -inf, samples with the same derivatives where those are merely far below the rest.

        As written, the entropy of a softmax is NaN at a logit of -inf. Its limit is not.
        """
        values = sample.point.values
        masked = [name for name in self.inputs if name in self.constraints.kinds and np.isneginf(values[name]).any()]
        for depth in (40, 600) if masked and sample.derived else ():
            floors = {name: np.min(values[name], initial=0, where=np.isfinite(values[name])) for name in masked}
            finite = {name: np.maximum(values[name], floors[name] - depth) for name in masked}
            yield replace(self.sample_at(sample.point._replace(values={**values, **finite})), derived=sample.derived)

    def jittered(self, point: Point, rng: np.random.Generator) -> Point:
        """The point with its last few digits changed, which changes every rounding error and breaks every tie."""
        values = dict(point.values)
        for name in (name for name in self.inputs if name not in self.program.integers):
            change = kinds.mirrored(rng.uniform(-2e-15, 2e-15, np.shape(values[name])))
            if name in self.constraints.kinds:  # the user's whole numbers are exact
                change = change * (values[name] % 1 != 0)
            values[name] = values[name] * (1 + change)
        return point._replace(values=values)

    # Many points

    @functools.cached_property
    def domain(self) -> Domain:
        """The widest kind of each input that keeps the penalty at its least."""
        rng = self.rng("layouts")
        rising, _, falling = itertools.islice(self.sizes.proposals(rng), 3)
        trial_sizes = list(self.sizes.fitted([rising, falling], rng))

        def score(domain: Domain) -> tuple[float, ...]:
            rng = self.rng("trials")
            penalties = [self.random_sample(sizes, domain, rng).penalty for sizes in trial_sizes * 2]
            undefined, outside_domain, ill_conditioning, _ = np.reshape(penalties, (-1, 4)).T
            beyond_chance = max(ill_conditioning.sum() - 2, 0)
            return np.minimum(undefined, 1e6).sum().round(9), outside_domain.sum().round(9), beyond_chance

        return self.free.best_domain(score)

    def samples(self, count: int, cap: int | None = None) -> Iterator[Sample]:
        """`count` samples spread over five choices of sizes, and then more, in case some are of no use.

        With a `cap`, every size that is proposed is 3 at most, and no more than the cap.
        """
        rng = self.rng("sweep")
        for number, proposal in enumerate(itertools.islice(self.sizes.proposals(rng), 3 * _PROPOSALS)):
            if cap:
                proposal = {dim: min(size, 2 + size % 2, cap) for dim, size in proposal.items()}
            share = len(range(number % _PROPOSALS, max(count, _PROPOSALS), _PROPOSALS))
            for sizes in self.sizes.fitted([proposal], rng):
                yield from itertools.islice(self.samples_of_size(sizes, rng), share)

    def samples_of_size(self, sizes: DimSizes, rng: np.random.Generator) -> Iterator[Sample]:
        """Samples without end, each the first of a few draws whose penalty is no worse than the last sample's.

        Every other one first tries values from outside the domain, since a mistake may show only there.
        """
        acceptable = Penalty()
        for number in itertools.count():
            wider = [self.domain | self.free.any_reals(share, rng) for share in (1, 0.5, 0.25)] if number % 2 else []
            tried = []
            for domain in [*wider, *[self.domain] * _TRIES]:
                tried.append(self.random_sample(sizes, domain, rng))
                if tried[-1].penalty <= acceptable:
                    break
            best = min(tried, key=lambda sample: sample.penalty)
            acceptable = best.penalty
            yield best

    def one_sample_each(self, proposals: Iterable[DimSizes], rng: np.random.Generator) -> list[Sample]:
        """A sample for each of the proposals of sizes that can be made to fit."""
        fitted = list(self.sizes.fitted(proposals, rng))
        return [next(self.samples_of_size(sizes, rng)) for sizes in fitted]

    def samples_on_new_branches(self, seen: Sequence[Sample]) -> Iterator[Sample]:
        """Samples on a side of a kink that none has reached yet, such as x > 100 for `minimum(x, 100)`."""
        rng, reached = self.rng("corners"), {branch for sample in seen for branch in sample.observations.branches}
        for model in itertools.islice(itertools.cycle(seen[: len(seen) // 2 + 1]), _BRANCH_TRIES):
            if all((call, -side) in reached for call, side in reached):
                return
            domain = self.domain | self.free.any_reals(0.7, rng, extreme=True)
            sample = self.random_sample(dict(model.point.sizes), domain, rng)
            if not sample.observations.near_overflow and sample.penalty.undefined <= model.penalty.undefined:
                if not sample.observations.branches <= reached:
                    yield sample
                reached |= sample.observations.branches

    def far_samples(self, seen: Sequence[Sample]) -> Iterator[Sample]:
        """Samples of other signs and scales than the domain has, at the sizes of those `seen`.

        They show what the spec gives no hint of: that a function clips at 6, or a claim needs x to be positive.
        """
        rng, names = self.rng("far"), [name for name in self.domain if name in self._in_scope]
        sizes = list({tuple(sample.point.sizes.values()): dict(sample.point.sizes) for sample in seen}.values())
        domains = self.free.far_domains(self.domain, names, rng)
        count = _FAR_DRAWS * (3 if self.free.restricted(self.domain) else 1) if names or self.lookups else 0
        for at, domain in itertools.islice(zip(itertools.cycle(sizes), domains), count):
            yield self.random_sample(at, domain, rng, far=True)


def _undefined_share(array: Any) -> float:
    return float(np.count_nonzero(~np.isfinite(array)) / max(np.size(array), 1))


class FreeInputs:
    """The inputs and unknown functions whose kind of values the checker chooses.

    The spec's `numbers` suggest scales: `log(x - 50)` needs an x above 50, and `tanh(1000 x)` a small one.
    """

    def __init__(self, program: Program, names: Sequence[str], numbers: Iterable[int | Fraction]) -> None:
        self.functions = [name for name in names if name in program.functions]
        self.tensors = [name for name in names if name not in program.functions]
        self.squares = [name for name in self.tensors if kinds.is_square(program.dims[name])]
        self._widest = dict.fromkeys(self.tensors, kinds.real) | dict.fromkeys(self.functions, kinds.any_function)
        floats = {float(min(number, 10**100)) for number in numbers}
        self._far_from_one = sorted(number for number in floats if number > 3 or 1e-100 < number < 0.1)[:12]

    def best_domain(self, score: Callable[[Domain], tuple[float, ...]]) -> Domain:
        """A greedy search for the widest domain with the least score, whose first part counts what is undefined."""
        best, least = self._widest, score(self._widest)
        for tries, change in enumerate(itertools.islice(self._restrictions(), _DOMAIN_TRIES)):
            is_perfect, is_defined = not any(least), not least[0]
            if is_perfect or (is_defined and tries > 30):
                break
            if (found := score(best | change)) < least:
                best, least = best | change, found
        for name in self.restricted(best)[:20]:  # undo what turns out not to be needed
            wider = best | {name: self._widest[name]}
            if (found := score(wider)) <= least:
                best, least = wider, found
        return best

    def any_reals(self, share: float, rng: np.random.Generator, extreme: bool = False) -> Domain:
        """Any real values for a share of the tensors, scaled to reach both sides of the spec's numbers."""
        scales = [0.01, 10, 30, 100] if extreme else [1, 1, 0.25, 3]
        scales += [scale for number in self._far_from_one for scale in (1 / number, 2 * number)]
        common = rng.choice(scales)
        return {
            name: kinds.real.scaled(rng.choice([1, common, rng.choice(scales)]))
            for name in self.tensors
            if rng.random() < share
        }

    def far_domains(self, domain: Domain, names: Sequence[str], rng: np.random.Generator) -> Iterator[Domain]:
        """Without end: the domain with some of these inputs, or all, at another sign or scale."""
        scales = [1, 10, 1, 100, 3, 1e4, 1, 0.01, 30, 1e3, *(x for n in self._far_from_one for x in (1 / n, 2 * n))]

        def other_kind(name: str, scale: float, common: Kind | None) -> Kind:
            if name in self.functions:
                return kinds.any_function
            return (common or (domain[name], kinds.real, kinds.negative)[rng.integers(3)]).scaled(scale)

        for scale in itertools.cycle(scales):
            if scale != 1:
                yield domain | {name: domain[name].scaled(scale) for name in names if name in self.tensors}
            common = (None, kinds.real, kinds.negative)[rng.integers(3)]
            yield domain | {name: other_kind(name, scale, common) for name in names if rng.random() < 0.7}
            yield domain | {name: other_kind(name, scale, None) for name in rng.permutation(names)[:1].tolist()}

    def described(self, domain: Domain) -> str:
        """The inputs that the domain restricts, as in "x positive; p between 0 and 1"."""
        return "; ".join(f"{name} {domain[name].description}" for name in self.restricted(domain))

    def notes_on(self, domain: Domain) -> list[str]:
        """A note for the report on the inputs that the domain restricts, if any."""
        listed = self.described(domain)
        return [f"to keep it defined and well-conditioned, most draws had {listed}"] if listed else []

    def restricted(self, domain: Domain) -> list[str]:
        return [name for name, kind in domain.items() if kind is not self._widest[name]]

    def _restrictions(self) -> Iterator[Domain]:
        """Each restricted kind for every input at once, then for one input at a time."""
        scales = [scale for number in self._far_from_one for scale in (1 / number, 3 * number)]
        options = [*kinds.RESTRICTED, *(kind.scaled(x) for x in scales for kind in (kinds.real, kinds.between(1, 2)))]

        def suited(kind: Kind) -> list[str]:
            return self.squares if kind in (kinds.large_diagonal, kinds.positive_definite) else self.tensors

        yield from (dict.fromkeys(suited(kind), kind) for kind in options if suited(kind))
        yield from ({name: kind} for kind in kinds.RESTRICTED_FUNCTIONS for name in self.functions)
        yield from ({name: kind} for kind in [*options, kinds.real] for name in suited(kind))
