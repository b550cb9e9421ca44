"""Stand-ins for unknown functions. No rule of the calculus is used here."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

HIGHEST_ORDER = 16


class Smooth(tuple[Callable[[Any], Any], ...]):
    """A polynomial plus sine waves, as the sequence f, f′, f″, … that an unknown function is bound to."""

    polynomial: Sequence[float]
    waves: Sequence[tuple[float, float, float]]

    def __new__(cls, polynomial: Sequence[float], waves: Sequence[tuple[float, float, float]] = ()) -> Smooth:
        """The coefficients run from the constant up; a wave is (height, rate, phase)."""
        self = super().__new__(cls, (functools.partial(_smooth, polynomial, waves, n) for n in range(HIGHEST_ORDER)))
        self.polynomial, self.waves = polynomial, waves
        return self

    def __call__(self, u: Any) -> Any:
        return self[0](u)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.polynomial, self.waves

    def __repr__(self) -> str:
        """The function as a formula in u."""
        terms = [(c, ["", "u", f"u**{n}"][min(n, 2)]) for n, c in enumerate(self.polynomial)]
        terms += [(c, f"sin({_added([(rate, 'u'), (phase, '')])})") for c, rate, phase in self.waves]
        return _added(terms)


def _added(terms: list[tuple[float, str]]) -> str:
    parts = [text if c == 1 and text else f"{c:g} * {text}" if text else f"{c:g}" for c, text in terms if c]
    return " + ".join(parts).replace("+ -", "- ")


def _smooth(polynomial: Sequence[float], waves: Sequence[tuple[float, float, float]], order: int, u: Any) -> Any:
    total = np.zeros(np.shape(u))
    for n, c in enumerate(polynomial):
        if c and n >= order:
            total = total + c * math.perm(n, order) * u ** (n - order)
    for height, rate, phase in waves:
        wave = (np.cos if order % 2 else np.sin)(rate * u + phase)
        total = total + (-1) ** (order // 2) * height * rate**order * wave
    return total
