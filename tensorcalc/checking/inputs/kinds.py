"""Kinds of values that an input can be drawn from, at any shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..reference.fields import Array
from ..reference.functions import Smooth

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Shape: TypeAlias = tuple[int, ...]
Choose: TypeAlias = Callable[[Sequence[Any]], Any]
"""Picks one of some options, which come simplest first."""


@dataclass(frozen=True, repr=False)
class Kind:
    """Arrays made by `finish` from entries that are random, or else picked among a few `simple` numbers."""

    description: str
    entries: Callable[[np.random.Generator, Shape], Any]
    simple: Sequence[Any] = ()
    finish: Callable[[Any], Any] = np.asarray

    def random(self, rng: np.random.Generator, shape: Shape) -> Any:
        return self.finish(self.entries(rng, shape))

    def chosen(self, choose: Choose, shape: Shape) -> Any:
        picks = [choose(self.simple) for _ in range(math.prod(shape))]
        return self.finish(np.reshape(picks, shape) if shape else picks[0])

    def then(self, description: str, change: Callable[[Any], Any]) -> Kind:
        return replace(self, description=description, finish=lambda entries: change(self.finish(entries)))

    def scaled(self, factor: float) -> Kind:
        return self.then(f"{self.description} of magnitude {factor:.3g}", lambda array: np.asarray(factor * array))

    def __call__(self, shape: int | Sequence[int] = ()) -> SearchStrategy[Any]:
        """A Hypothesis strategy for arrays of this kind and shape."""
        from hypothesis import strategies as st

        sizes = (shape,) if isinstance(shape, int) else tuple(shape)
        return st.integers(0, 2**32).map(lambda seed: self.random(np.random.default_rng(seed), sizes))

    def __repr__(self) -> str:
        return f"<{self.description}>"


def between(low: float, high: float) -> Kind:
    """Numbers strictly between two bounds."""
    simple = [low + (high - low) * share for share in (0.5, 0.25, 0.75)]
    return Kind(
        f"between {low:g} and {high:g}", lambda rng, shape: low + (high - low) * rng.uniform(0.02, 0.98, shape), simple
    )


def whole(low: int, high: int) -> Kind:
    """Whole numbers from low to high, both included."""
    simple = range(low, min(high, low + 9) + 1)
    return Kind(f"whole, from {low} to {high}", lambda rng, shape: rng.integers(low, high + 1, shape), simple)


def summing_to_one(axis: int) -> Kind:
    return positive.then("summing to 1", lambda array: array / array.sum(axis if array.ndim else None, keepdims=True))


def is_square(shape: Sequence[Any]) -> bool:
    return len(shape) > 1 and shape[-1] == shape[-2]


def mirrored(array: Array) -> Array:
    """The symmetric matrix with the same upper triangle."""
    return np.triu(array) + np.triu(array, 1).swapaxes(-1, -2) if is_square(array.shape) else array


def _off_zero(rng: np.random.Generator, shape: Shape) -> Any:
    normal = rng.standard_normal(shape)
    return 0.8 * normal + np.copysign(0.1, normal)


def _dominant(array: Array) -> Array:
    if not is_square(array.shape):
        return array
    return np.asarray(array + math.ceil(2 * math.sqrt(array.shape[-1])) * np.eye(array.shape[-1]))


def _one_hot(array: Array) -> Array:
    if not array.ndim or not array.size:
        return np.ones_like(array)
    return np.asarray(np.eye(array.shape[-1])[array.argmax(-1)])


def _function(description: str, constant: float, slope: float, simple: Sequence[Smooth]) -> Kind:
    def draw(rng: np.random.Generator, shape: Shape) -> Smooth:
        waves = rng.uniform([0.3, 0.5, -3], [0.8, 1.3, 3], (2, 3)).round(2).tolist()
        return Smooth([constant, round(slope * rng.uniform(1, 1.5), 2)], waves)

    return Kind(description, draw, simple, lambda function: function)


real = Kind("real", _off_zero, (1.0, 2.0, -1.0, 3.0, -2.0, 0.5))
positive = Kind("positive", lambda rng, shape: rng.lognormal(0, 0.5, shape), (1.0, 2.0, 3.0, 0.5))
negative = positive.then("negative", lambda array: np.asarray(-array))
probability = between(0, 1)
simplex = summing_to_one(-1)
one_hot = real.then("one-hot", _one_hot)
increasing = positive.then("increasing", lambda array: array.cumsum(-1) if array.ndim else array)
symmetric = real.then("symmetric", mirrored)
dominant = real.then("with a large positive diagonal", _dominant)
positive_definite = dominant.then("positive definite", mirrored)

NARROWER = (
    dominant, positive, probability, between(-1, 1), between(1, 5), between(-0.2, 0.2), between(0, 0.1), negative,
    between(5, 20), increasing, positive_definite,
)  # fmt: skip
"""What to try in turn for an input that cannot be any real number."""

FUNCTIONS = (
    _function("smooth", 0.2, 0.4, [Smooth([0, 0, 1]), Smooth([0, 0, 0, 1]), Smooth([0], [(1, 1, 0)])]),
    _function("positive", 2, 0, [Smooth([1, 0, 1]), Smooth([2], [(1, 1, 0)])]),
    _function("increasing", 0.2, 2.2, [Smooth([0, 1, 0, 1]), Smooth([0, 2], [(1, 1, 0)])]),
    _function("between 0 and 1", 2, 0, [Smooth([2], [(1, 1, 0)])]).then(
        "between 0 and 1", lambda f: Smooth([0.5], [(height / 4, rate, phase) for height, rate, phase in f.waves])
    ),
)
