"""exp, log and their relatives as plain arithmetic, which vectorises where a call to the C library does not.

Each is within a few units in the last place over its whole range, and treats infinities and NaN as NumPy does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .tracing import Traced, fma, select

_LN2_HIGH = 355 / 512  # so short that its product with any exponent is exact
_LN2_LOW = -2.121944400546905827679e-4


class _Format(NamedTuple):
    digits: int
    bias: int
    exp_terms: int
    log_terms: int
    erf_terms: int


_FORMATS = {64: _Format(52, 1023, 12, 10, 18), 32: _Format(23, 127, 6, 4, 10)}


def _polynomial(x: Traced, coefficients: Sequence[float]) -> Traced:
    """Σ c[k] x**k for an even number of terms, as two interleaved Horner chains, which can run side by side."""
    square, even, odd = x * x, x.like(coefficients[-2]), x.like(coefficients[-1])
    for a, b in zip(coefficients[-4::-2], coefficients[-3::-2]):
        even, odd = fma(even, square, a), fma(odd, square, b)
    return fma(odd, x, even)


def _power_of_two(k: Traced) -> Traced:
    form = _FORMATS[k.width]
    return ((k + form.bias) << form.digits).reinterpreted()


def _reduced(x: Traced, least: float) -> tuple[Traced, Traced]:
    """k and q such that exp(x) = 2**k * (1 + q), with x held to the range that matters."""
    form = _FORMATS[x.width]
    most, rounder = (form.bias + 1.25) * math.log(2), x.like(1.5 * 2**form.digits)
    x = select(x < least, least, x)
    x = select(x > most, most, x)
    shifted = fma(x, 1 / math.log(2), rounder)
    r = fma(rounder - shifted, _LN2_LOW, fma(rounder - shifted, _LN2_HIGH, x))
    tail = _polynomial(r, [1 / math.factorial(k + 2) for k in range(form.exp_terms)])
    return shifted.reinterpreted() - rounder.reinterpreted(), fma(r * r, tail, r)


def exp(x: Traced) -> Traced:
    form = _FORMATS[x.width]
    least = -(form.bias + form.digits + 1) * math.log(2)
    vanishes = x < least  # masked entries are common, and some processors underflow slowly
    k, q = _reduced(select(vanishes, 0, x), least)
    return select(vanishes, 0, (1 + q) * _power_of_two(k >> 1) * _power_of_two(k - (k >> 1)))


def expm1(x: Traced) -> Traced:
    k, q = _reduced(x, -_FORMATS[x.width].digits)
    half = _power_of_two(k - 1)
    return select(k == 0, q, 2 * fma(half, q, half - 0.5))


def tanh(x: Traced) -> Traced:
    saturated = _FORMATS[x.width].digits / 2
    grown = expm1(2 * select(abs(x) > saturated, saturated, abs(x)))
    return (grown / (grown + 2)).call("llvm.copysign", x)


def sigmoid(x: Traced) -> Traced:
    small = exp(-abs(x))
    return select(x >= 0, 1, small) / (1 + small)


def log(x: Traced) -> Traced:
    form = _FORMATS[x.width]
    subnormal = x < 2.0 ** (1 - form.bias)
    bits = select(subnormal, x * 2.0**form.digits, x).reinterpreted()
    k = (bits - x.like(math.sqrt(0.5)).reinterpreted()) >> form.digits
    f = (bits - (k << form.digits)).reinterpreted() - 1
    s = f / (2 + f)
    exponent = select(subnormal, k - form.digits, k).apply("sitofp", x.value.type)
    tail = s * s * _polynomial(s * s, [2 / (2 * n + 3) for n in range(form.log_terms)])
    value = fma(exponent, _LN2_HIGH, fma(exponent, _LN2_LOW, fma(s, tail - f, f)))
    return select((x > 0) & (x < math.inf), value, select(x == 0, -math.inf, select(x < 0, math.nan, x)))


def log1p(x: Traced) -> Traced:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + select(abs(lost) < 1, lost, 0)


def softplus(x: Traced) -> Traced:
    return select(x > 0, x, 0) + log1p(exp(-abs(x)))


def erf(x: Traced) -> Traced:
    """Its series up to 1. Beyond, 1 - exp(-x²) Q((x - 3) / (x + 3)), where Q interpolates at Chebyshev points."""
    terms = _FORMATS[x.width].erf_terms
    series = [(-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(terms)]
    places = np.polynomial.chebyshev.chebpts1(terms) * 5 / 12 - 1 / 12  # from 1 to 6, where erf is 1 when rounded
    scaled = [math.erfc(u) * math.exp(u * u) for u in 3 * (1 + places) / (1 - places)]
    fit = np.polynomial.Chebyshev.fit(places, scaled, terms - 1).convert(kind=np.polynomial.Polynomial)
    size = select(abs(x) > 6, 6, abs(x))
    far = 1 - exp(-size * size) * _polynomial((size - 3) / (size + 3), list(fit.coef.real))
    return select(size < 1, size * _polynomial(size * size, series), far).call("llvm.copysign", x)


def sign(x: Traced) -> Traced:
    return select(x > 0, 1, select(x < 0, -1, x))
