"""The inputs at which some definitions can be checked, and samples of them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...errors import TensorCalcError
from ...execution import Compiled
from ...syntax import Program
from ...syntax import tree as s
from ..dependence import downstream, statements, upstream
from ..reference import Evaluation, Point
from ..reference.fields import Array, TooLarge
from ..reference.hazards import Hazards
from . import kinds
from .domains import Domain, OpenInputs
from .kinds import Kind, Shape
from .lookups import lookup_kinds
from .narrowing import Bound, Narrowing
from .sizes import Sizes, Sizing

_LAYOUTS = 5
_TRIES = 8
_CORNER_TRIES = 300


class Trouble(NamedTuple):
    """How poor a point is to check at; all zero at best. Some is unavoidable: 1/r[a,a] is never defined."""

    undefined: float = 0
    outside: float = 0
    strain: float = 0
    kinks: int = 0


_REFUSED = Trouble(np.inf)


@dataclass(frozen=True)
class Sample:
    """A point, with the values there of tensorcalc's own formulas, and of `plain` tensors, which need none of them."""

    point: Point
    derived: Mapping[str, Array]
    trouble: Trouble
    hazards: Hazards
    problem: str | None = None
    plain: Mapping[str, Array] = field(default_factory=dict)


class Space:
    """Where the tensors `names` are checked. Unless it is to `derive`, nothing that needs a derivative is evaluated."""

    def __init__(
        self, program: Program, names: Sequence[str], narrowing: Narrowing, seed: int, derive: bool = True
    ) -> None:
        self.program, self.names, self.narrowing, self.seed = program, names, narrowing, seed
        cone = upstream(program, names)
        defined = {name: statements(program, name) for name in cone if name in program.definitions}
        parts = {name: [node for each in group for node in each.walk()] for name, group in defined.items()}
        formulas = [node for formula in program.functions.values() if formula for node in formula.walk()]
        nodes = [*itertools.chain(*parts.values()), *formulas, *(s.Read(name) for name in names)]
        self.sizing = Sizing(program, [name for name in names if name in defined], nodes, narrowing)
        self.derivatives = [name for name in parts if any(self._differentiates(node) for node in parts[name])]
        self._compiled = Compiled(program, self.derivatives) if self.derivatives and derive else None
        self._dependents = downstream(program, self.derivatives)
        skipped = set() if derive else self._dependents
        self._results = [name for name in names if name not in skipped]
        self._bodies = [
            node.body
            for node in nodes
            if isinstance(node, s.Diff)
            and not any(isinstance(part, s.Read) and part.name in skipped for part in node.body.walk())
        ]
        called = {node.name for node in nodes if isinstance(node, s.Call)}
        self.functions = [name for name, formula in program.functions.items() if not formula and name in called]
        self.inputs = [name for name in program.inputs if name in cone]
        carried = {dim for name in self.inputs for dim in program.dims[name]}
        if any(dim not in carried and dim.fixed is None for dim in self.sizing.used):
            self.inputs = list(program.inputs)
            carried = {dim for name in self.inputs for dim in program.dims[name]}
        self.loose_sizes = {
            n: dim for n, dim in program.sizes.items() if dim in program.shapes.free and dim not in carried
        }
        fixed = narrowing.kinds.keys() | program.integers
        numbers = (node.value for node in nodes if isinstance(node, s.Number))
        self.open = OpenInputs(program, [n for n in (*self.inputs, *self.functions) if n not in fixed], numbers)
        self._lookups: dict[tuple[int, ...], Domain] = {}

    def _differentiates(self, node: s.Node) -> bool:
        return isinstance(node, s.Diff) or bool(
            isinstance(node, s.Call) and node.primes and self.program.functions.get(node.name)
        )

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that none depends on what ran before it."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def point(self, sizes: Sizes, domain: Domain, draw: Callable[[str, Kind, Shape], Any]) -> Point:
        """The point where each input is what `draw` makes of its name, kind and shape."""
        key, lookups = tuple(sizes.values()), [name for name in self.inputs if name in self.program.integers]
        if key not in self._lookups:
            self._lookups[key] = lookup_kinds(self.sizing, lookups, sizes) if lookups else {}
        domain = self._lookups[key] | domain | self.narrowing.kinds
        values = {}
        for name in (*self.inputs, *self.functions):
            value = draw(name, domain[name], tuple(sizes[dim] for dim in self.program.dims.get(name, ())))
            symmetric = name in self.program.symmetric and name not in self.narrowing.constant
            values[name] = kinds.mirrored(value) if symmetric else value
        return Point(sizes, values)

    def arguments(self, point: Point) -> dict[str, Any]:
        """The keywords that evaluate a tensor at the point."""
        values = {name: value.given if isinstance(value, Bound) else value for name, value in point.values.items()}
        return values | {name: point.sizes[dim] for name, dim in self.loose_sizes.items()}

    def derive(self, point: Point) -> dict[str, Array]:
        if self._compiled is None:
            return {}
        results = self._compiled(**self.arguments(point))
        return dict(zip(self.derivatives, map(np.asarray, results if len(self.derivatives) > 1 else [results])))

    def sample(self, point: Point) -> Sample:
        try:
            derived = self.derive(point)
            evaluation = Evaluation(self.program, point, derived)
            bodies = [evaluation.value(body).array for body in self._bodies]
            results = [evaluation.array(name) for name in self._results]
        except TensorCalcError as error:
            return Sample(point, {}, _REFUSED, Hazards(), error.cause)
        except TooLarge:
            return Sample(point, {}, _REFUSED, Hazards(), TooLarge.reason)
        shares = [np.count_nonzero(~np.isfinite(array)) / max(np.size(array), 1) for array in (*bodies, *results)]
        hazards, undefined = evaluation.hazards, sum(shares)
        trouble = Trouble(undefined, hazards.outside if undefined else 0, hazards.strain, hazards.kinks + hazards.cusps)
        problem = "what is differentiated is undefined or overflows there" if 1 in shares[: len(bodies)] else None
        plain = {name: evaluation.array(name) for name in evaluation.tensors if name not in self._dependents}
        return Sample(point, derived, trouble, hazards, problem, plain)

    def random(self, sizes: Sizes, domain: Domain, rng: np.random.Generator) -> Sample:
        return self.sample(self.point(sizes, domain, lambda name, kind, shape: kind.random(rng, shape)))

    def jittered(self, point: Point, rng: np.random.Generator) -> Point:
        """The point with its last few digits changed, which changes every rounding error and breaks every tie."""
        values = dict(point.values)
        for name in self.inputs:
            if name not in self.program.integers:
                change = rng.uniform(-2e-15, 2e-15, np.shape(values[name]))
                change = kinds.mirrored(change) * (values[name] % 1 != 0 if name in self.narrowing.kinds else 1)
                values[name] = values[name] * (1 + change)
        return point._replace(values=values)

    @functools.cached_property
    def domain(self) -> Domain:
        """The widest kind of each input that keeps trouble at its least."""
        rng = self.rng("layouts")
        rising, _, falling = itertools.islice(self.sizing.layouts(rng), 3)
        layouts = [sizes for wanted in (rising, falling) if (sizes := self.sizing.fitted(wanted, rng)) is not None]

        def score(domain: Domain) -> tuple[float, ...]:
            rng = self.rng("trials")
            troubles = [self.random(sizes, domain, rng).trouble for sizes in layouts * 2]
            undefined, outside, strain, _ = np.reshape(troubles, (-1, 4)).T
            return np.minimum(undefined, 1e6).sum().round(9), outside.sum().round(9), max(strain.sum() - 2, 0)

        return self.open.best(score)

    def samples(self, count: int, cap: int | None = None) -> Iterator[Sample]:
        """Samples at one layout of sizes after another: `count` over the first five layouts, then more in reserve."""
        rng = self.rng("sweep")
        for number, wanted in enumerate(itertools.islice(self.sizing.layouts(rng), 3 * _LAYOUTS)):
            if cap:
                wanted = {dim: min(size, 2 + size % 2, cap) for dim, size in wanted.items()}
            if (sizes := self.sizing.fitted(wanted, rng)) is not None:
                share = len(range(number % _LAYOUTS, max(count, _LAYOUTS), _LAYOUTS))
                yield from itertools.islice(self.at(sizes, rng), share)

    def corners(self, seen: Sequence[Sample]) -> Iterator[Sample]:
        """Samples on a side of a kink that none has reached yet, as where a clamp takes hold."""
        rng, pieces = self.rng("corners"), {piece for sample in seen for piece in sample.hazards.pieces}
        for like in itertools.islice(itertools.cycle(seen[: len(seen) // 2 + 1]), _CORNER_TRIES):
            if all((call, -side) in pieces for call, side in pieces):
                return
            sample = self.random(dict(like.point.sizes), self.domain | self.open.freed(0.7, rng, far=True), rng)
            if not sample.hazards.overflow and sample.trouble.undefined <= like.trouble.undefined:
                if not sample.hazards.pieces <= pieces:
                    yield sample
                pieces |= sample.hazards.pieces

    def at(self, sizes: Sizes, rng: np.random.Generator) -> Iterator[Sample]:
        """Samples at these sizes, each the first of a few tries to have no more trouble than those before it."""
        bar = Trouble()
        for number in itertools.count():
            domains = [self.domain | self.open.freed(share, rng) for share in (1, 0.5, 0.25) if number % 2]
            tried = []
            for domain in [*domains, *[self.domain] * _TRIES]:
                tried.append(self.random(sizes, domain, rng))
                if tried[-1].trouble <= bar:
                    break
            best = min(tried, key=lambda sample: sample.trouble)
            bar = best.trouble
            yield best
