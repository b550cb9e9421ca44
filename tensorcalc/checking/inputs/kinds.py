"""Kinds of values that an input can be drawn from at any shape, and stand-ins for unknown functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..reference.arrays import Array

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Shape: TypeAlias = tuple[int, ...]
Choose: TypeAlias = Callable[[Sequence[Any]], Any]
"""Picks one of some options, which come simplest first."""
Wave: TypeAlias = tuple[float, float, float]
"""The height, rate and phase of height * sin(rate * u + phase)."""

_HIGHEST_ORDER = 16


@dataclass(frozen=True, repr=False)
class Kind:
    """A kind of values, such as positive numbers or symmetric matrices, that fits an input of any shape.

    Give one for an input to `Spec.check`, `strategies.inputs` or `testing.assert_matches`. Called with a shape, it is a
    Hypothesis strategy of arrays. `tensorcalc.strategies` has the usual kinds.

    Args:
        description: How a report names it.
        entries: Draws random entries, given a NumPy generator and a shape.
        simple: A few plain numbers, the simplest first, to make counterexamples from.
        finish: Turns an array of such entries into the value, as by scaling its rows to sum to 1.

    >>> import tensorcalc as tc
    >>> signs = tc.strategies.Kind("1 or -1", lambda rng, shape: rng.choice([1.0, -1.0], shape))
    >>> tc.parse("claim s[i] == s[i]**3").check(s=signs).ok
    True
    """

    description: str
    entries: Callable[[np.random.Generator, Shape], Any]
    simple: Sequence[Any] = ()
    finish: Callable[[Any], Any] = np.asarray

    def random(self, rng: np.random.Generator, shape: Shape) -> Any:
        """A random value of this shape."""
        return self.finish(self.entries(rng, shape))

    def chosen(self, choose: Choose, shape: Shape) -> Any:
        """A value of this shape, whose entries `choose` picks among the simple numbers."""
        picks = [choose(self.simple) for _ in range(math.prod(shape))]
        return self.finish(np.reshape(picks, shape) if shape else picks[0])

    def then(self, description: str, change: Callable[[Any], Any]) -> Kind:
        """The kind whose values are those of this one after a change."""
        return replace(self, description=description, finish=lambda entries: change(self.finish(entries)))

    def scaled(self, factor: float) -> Kind:
        """The kind whose values are those of this one times a number."""
        return self.then(f"{self.description} of magnitude {factor:.3g}", lambda array: np.asarray(factor * array))

    def __call__(self, shape: int | Sequence[int] = ()) -> SearchStrategy[Any]:
        """A Hypothesis strategy for arrays of this kind and shape."""
        from hypothesis import strategies as st

        sizes = (shape,) if isinstance(shape, int) else tuple(shape)
        return st.integers(0, 2**32).map(lambda seed: self.random(np.random.default_rng(seed), sizes))

    def __repr__(self) -> str:
        return f"<{self.description}>"


def between(low: float, high: float) -> Kind:
    """The kind of values whose entries lie strictly between two numbers.

    Args:
        low, high: The bounds. Entries are uniform, but keep 2% of the width away from each end.

    Returns:
        A `Kind`, to give for an input.

    >>> import tensorcalc as tc
    >>> tc.parse("y = abs(x - 1); claim y == 1 - x").check(x=tc.strategies.between(-3, 1)).ok
    True
    """
    simple = [low + (high - low) * share for share in (0.5, 0.25, 0.75)]
    return Kind(
        f"between {low:g} and {high:g}", lambda rng, shape: low + (high - low) * rng.uniform(0.02, 0.98, shape), simple
    )


def integers(low: int, high: int, unusual: Sequence[int] = ()) -> Kind:
    """Whole numbers from low to high, both included. In every other array, about half are `unusual` ones."""

    def draw(rng: np.random.Generator, shape: Shape) -> Any:
        usual = rng.integers(low, high + 1, shape)
        if not unusual or rng.random() < 0.5:
            return usual
        return np.where(rng.random(shape) < 0.5, rng.choice(unusual, shape), usual)

    simple = range(low, min(high, low + 9) + 1)
    return Kind(f"whole, from {low} to {high}", draw, [*simple[:2], *unusual[:4], *simple[2:]])


def summing_to_one(axis: int) -> Kind:
    return positive.then("summing to 1", lambda array: array / array.sum(axis if array.ndim else None, keepdims=True))


def is_square(shape: Sequence[Any]) -> bool:
    return len(shape) > 1 and shape[-1] == shape[-2]


def mirrored(array: Array) -> Array:
    """The symmetric matrix with the same upper triangle."""
    return np.triu(array) + np.triu(array, 1).swapaxes(-1, -2) if is_square(array.shape) else array


def _away_from_zero(rng: np.random.Generator, shape: Shape) -> Any:
    normal = rng.standard_normal(shape)
    return 0.8 * normal + np.copysign(0.1, normal)


def _with_large_diagonal(array: Array) -> Array:
    if not is_square(array.shape):
        return array
    return np.asarray(array + math.ceil(2 * math.sqrt(array.shape[-1])) * np.eye(array.shape[-1]))


def _one_hot(array: Array) -> Array:
    if not array.ndim or not array.size:
        return np.ones_like(array)
    return np.asarray(np.eye(array.shape[-1])[array.argmax(-1)])


real = Kind("real", _away_from_zero, (1.0, 2.0, -1.0, 3.0, -2.0, 0.5))
positive = Kind("positive", lambda rng, shape: rng.lognormal(0, 0.5, shape), (1.0, 2.0, 3.0, 0.5))
negative = positive.then("negative", lambda array: np.asarray(-array))
probability = between(0, 1)
simplex = summing_to_one(-1)
one_hot = real.then("one-hot", _one_hot)
increasing = positive.then("increasing", lambda array: array.cumsum(-1) if array.ndim else array)
symmetric = real.then("symmetric", mirrored)
large_diagonal = real.then("with a large positive diagonal", _with_large_diagonal)
positive_definite = large_diagonal.then("positive definite", mirrored)

RESTRICTED = (
    large_diagonal, positive, probability, between(-1, 1), between(1, 5), between(-0.2, 0.2), between(0, 0.1), negative,
    between(5, 20), increasing, positive_definite,
)  # fmt: skip
"""What to try in turn for an input that cannot be any real number."""


class Smooth(tuple[Callable[[Any], Any], ...]):
    """A stand-in for an unknown function: a polynomial plus sine waves, as the sequence f, f′, f″, …

    Its derivatives are written out here, so they owe nothing to the rules that are being checked.
    """

    polynomial: Sequence[float]  # the coefficients, from the constant up
    waves: Sequence[Wave]

    def __new__(cls, polynomial: Sequence[float], waves: Sequence[Wave] = ()) -> Smooth:
        derivatives = (functools.partial(_derivative, polynomial, waves, order) for order in range(_HIGHEST_ORDER))
        self = super().__new__(cls, derivatives)
        self.polynomial, self.waves = polynomial, waves
        return self

    def __call__(self, u: Any) -> Any:
        return self[0](u)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.polynomial, self.waves

    def __repr__(self) -> str:
        """The function as a formula in u."""
        terms = [(c, ["", "u", f"u**{n}"][min(n, 2)]) for n, c in enumerate(self.polynomial)]
        terms += [(c, f"sin({_sum_as_text([(rate, 'u'), (phase, '')])})") for c, rate, phase in self.waves]
        return _sum_as_text(terms)


def _sum_as_text(terms: list[tuple[float, str]]) -> str:
    """[(2, ""), (1, "u"), (-3, "u**2")] as 2 + u - 3 * u**2."""

    def term(coefficient: float, text: str) -> str:
        if not text:
            return f"{coefficient:g}"
        return text if coefficient == 1 else f"{coefficient:g} * {text}"

    return " + ".join(term(coefficient, text) for coefficient, text in terms if coefficient).replace("+ -", "- ")


def _derivative(polynomial: Sequence[float], waves: Sequence[Wave], order: int, u: Any) -> Any:
    total = np.zeros(np.shape(u))
    for n, c in enumerate(polynomial):
        if c and n >= order:
            total = total + c * math.perm(n, order) * u ** (n - order)
    for height, rate, phase in waves:
        wave = (np.cos if order % 2 else np.sin)(rate * u + phase)
        total = total + (-1) ** (order // 2) * height * rate**order * wave
    return total


def _functions(description: str, constant: float, slope: float, simple: Sequence[Smooth]) -> Kind:
    """Functions that are a line of about this slope, plus two random waves."""

    def draw(rng: np.random.Generator, shape: Shape) -> Smooth:
        waves = rng.uniform([0.3, 0.5, -3], [0.8, 1.3, 3], (2, 3)).round(2).tolist()
        return Smooth([constant, round(slope * rng.uniform(1, 1.5), 2)], waves)

    return Kind(description, draw, simple, lambda function: function)


any_function = _functions("smooth", 0.2, 0.4, [Smooth([0, 0, 1]), Smooth([0, 0, 0, 1]), Smooth([0], [(1, 1, 0)])])

RESTRICTED_FUNCTIONS = (
    _functions("positive", 2, 0, [Smooth([1, 0, 1]), Smooth([2], [(1, 1, 0)])]),
    _functions("increasing", 0.2, 2.2, [Smooth([0, 1, 0, 1]), Smooth([0, 2], [(1, 1, 0)])]),
    _functions("between 0 and 1", 2, 0, [Smooth([2], [(1, 1, 0)])]).then(
        "between 0 and 1", lambda f: Smooth([0.5], [(height / 4, rate, phase) for height, rate, phase in f.waves])
    ),
)
"""What to try in turn for an unknown function that cannot be any smooth one, as in log(f(x))."""
