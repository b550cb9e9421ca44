"""The inputs at which some definitions can be checked, found from the spec alone.

No rule says which values suit which function. The spec is evaluated at trial inputs, and the kind of each input is
changed until nothing is undefined, saturated or ill-conditioned.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..errors import TensorCalcError
from ..notation import Program
from ..notation import syntax as s
from ..numeric import Compiled
from . import kinds
from .fields import Array, TooLarge
from .hazards import Hazards
from .kinds import Kind, Shape
from .literal import Evaluation, Point, downstream
from .narrowing import Bound, Narrowing
from .sizes import Sizes, Sizing

Domain: TypeAlias = dict[str, Kind]

_LAYOUTS = 5
_TRIES = 8
_MOST_TRIALS = 120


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
            n: dim for n, dim in program.sizes.items() if dim in program.free_dims and dim not in carried
        }
        self.open = [n for n in (*self.inputs, *self.functions) if n not in narrowing.kinds.keys() | program.integers]
        numbers = {float(min(node.value, 10**100)) for node in nodes if isinstance(node, s.Number)}
        self._ranges: dict[tuple[int, ...], Domain] = {}
        self._scales = sorted(number for number in numbers if number > 3 or 1e-100 < number < 0.1)[:12]

    def _differentiates(self, node: s.Node) -> bool:
        return isinstance(node, s.Diff) or bool(
            isinstance(node, s.Call) and node.primes and self.program.functions.get(node.name)
        )

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    # Points

    def point(self, sizes: Sizes, domain: Domain, draw: Callable[[str, Kind, Shape], Any]) -> Point:
        """The point where each input is what `draw` makes of its name, kind and shape."""
        domain = {**self._lookups(sizes), **domain, **self.narrowing.kinds}
        values = {}
        for name in (*self.inputs, *self.functions):
            value = draw(name, domain[name], tuple(sizes[dim] for dim in self.program.dims.get(name, ())))
            symmetric = name in self.program.symmetric and name not in self.narrowing.constant
            values[name] = kinds.mirrored(value) if symmetric else value
        return Point(sizes, values)

    def _lookups(self, sizes: Sizes) -> Domain:
        """The widest range for each integer input, short of leaving an axis that it reads."""
        if not (names := [name for name in self.inputs if name in self.program.integers]):
            return {}
        key = tuple(sizes.values())
        if key not in self._ranges:
            top = max((sizes[dim] for dim in self.sizing.used), default=2)
            checks = self.program.lookup_checks(self.sizing.names, sizes)
            high = {n: min([top, *(c.high for c in checks if c.name == n and c.high is not None)]) for n in names}
            low = {n: max([0, *(c.low for c in checks if c.name == n and c.low is not None)]) for n in names}
            for name in names:
                fitting = [
                    value for value in range(low[name], high[name] + 1)
                    if high[name] < top or self._in_range(name, value, low, sizes)
                ] or [low[name]]  # fmt: skip
                low[name], high[name] = fitting[0], fitting[-1]
            self._ranges[key] = {name: kinds.whole(low[name], high[name]) for name in names}
        return self._ranges[key]

    def _in_range(self, name: str, value: int, others: Mapping[str, int], sizes: Sizes) -> bool:
        filled = {**others, name: value}
        arrays = {n: np.full([sizes[dim] for dim in self.program.dims[n]], filled[n]) for n in filled}
        try:
            self.program.check_lookups(self.sizing.names, sizes, arrays)
        except TensorCalcError:
            return False
        return True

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

    # The domain

    @functools.cached_property
    def domain(self) -> Domain:
        """The widest kind of each input that keeps trouble at its least."""
        rng = self.rng(0)
        rising, _, falling = itertools.islice(self.sizing.layouts(rng), 3)
        layouts = [sizes for wanted in (rising, falling) if (sizes := self.sizing.fitted(wanted, rng)) is not None]
        widest = {name: kinds.FUNCTIONS[0] if name in self.functions else kinds.real for name in self.open}

        def score(domain: Domain) -> tuple[float, ...]:
            rng = self.rng(1)
            troubles = [self.random(sizes, domain, rng).trouble for sizes in layouts * 2]
            undefined, outside, strain, _ = np.reshape(troubles, (-1, 4)).T
            return np.minimum(undefined, 1e6).sum().round(9), outside.sum().round(9), max(strain.sum() - 2, 0)

        best, least = widest, score(widest)
        for trials, change in enumerate(itertools.islice(self._changes(), _MOST_TRIALS)):
            if not any(least) or (trials > 30 and not least[0]):
                break
            if (trouble := score(best | change)) < least:
                best, least = best | change, trouble
        for name in [name for name in self.open if best[name] is not widest[name]][:20]:
            if (trouble := score(best | {name: widest[name]})) <= least:
                best, least = best | {name: widest[name]}, trouble
        return best

    def restrictions(self) -> list[str]:
        """A note on the inputs that could not be drawn freely."""
        widest = (kinds.real, kinds.FUNCTIONS[0])
        narrow = [f"{name} {kind.description}" for name, kind in self.domain.items() if kind not in widest]
        return [f"to keep it defined and well-conditioned, most draws had {'; '.join(narrow)}"] if narrow else []

    def _changes(self) -> Iterator[Domain]:
        """Each narrower kind for every input at once, then for one input at a time."""
        scales = [scale for number in self._scales for scale in (1 / number, 3 * number)]
        options = [*kinds.NARROWER, *(kind.scaled(x) for x in scales for kind in (kinds.real, kinds.between(1, 2)))]
        tensors = [name for name in self.open if name not in self.functions]
        squares = [name for name in tensors if kinds.is_square(self.program.dims[name])]
        for kind in options:
            if names := squares if kind in (kinds.dominant, kinds.positive_definite) else tensors:
                yield dict.fromkeys(names, kind)
        yield from ({name: kind} for kind in kinds.FUNCTIONS[1:] for name in self.open if name in self.functions)
        for kind in [*options, kinds.real]:
            names = squares if kind in (kinds.dominant, kinds.positive_definite) else tensors
            yield from ({name: kind} for name in names)

    def _widened(self, share: float, rng: np.random.Generator) -> Domain:
        """The domain with some inputs set free, and scaled to reach both sides of the spec's thresholds."""
        scales = [1, 1, 0.25, 3, *(scale for number in self._scales for scale in (1 / number, 2 * number))]
        common = rng.choice(scales)
        return self.domain | {
            name: kinds.real.scaled(rng.choice([1, common, rng.choice(scales)]))
            for name in self.open
            if name not in self.functions and rng.random() < share
        }

    # Sweeps

    def samples(self, count: int, cap: int | None = None) -> Iterator[Sample]:
        """Samples at one layout of sizes after another: `count` over the first five layouts, then more in reserve."""
        rng = self.rng(2)
        for number, wanted in enumerate(itertools.islice(self.sizing.layouts(rng), 3 * _LAYOUTS)):
            if cap:
                wanted = {dim: min(size, 2 + size % 2, cap) for dim, size in wanted.items()}
            if (sizes := self.sizing.fitted(wanted, rng)) is not None:
                share = len(range(number % _LAYOUTS, max(count, _LAYOUTS), _LAYOUTS))
                yield from itertools.islice(self.at(sizes, rng), share)

    def at(self, sizes: Sizes, rng: np.random.Generator) -> Iterator[Sample]:
        """Samples at these sizes, each the first of a few tries to have no more trouble than those before it."""
        bar = Trouble()
        for number in itertools.count():
            domains = [self._widened(share, rng) for share in (1, 0.5, 0.25) if number % 2]
            tried = []
            for domain in [*domains, *[self.domain] * _TRIES]:
                tried.append(self.random(sizes, domain, rng))
                if tried[-1].trouble <= bar:
                    break
            best = min(tried, key=lambda sample: sample.trouble)
            bar = best.trouble
            yield best


def statements(program: Program, name: str) -> list[s.Define]:
    return [program.definitions[name], *program.starts.get(name, {}).values()]


def upstream(program: Program, names: Sequence[str]) -> dict[str, None]:
    """These tensors, and all that they read."""
    found, stack = dict.fromkeys(names), list(names)
    while stack:
        for used in program.uses.get(stack.pop(), ()):
            if used not in found:
                found[used] = None
                stack.append(used)
    return found
