"""exp, log and their relatives as plain arithmetic, which vectorises where a call to the C library does not.

Each is within a few units in the last place over its whole range, and treats infinities and NaN as NumPy does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .tracing import Traced, fma, select

_LN2_HIGH = 355 / 512  # so short that its product with any exponent is exact
_LN2_LOW = -2.121944400546905827679e-4

# The coefficients of Q, constant first, where Q((x - 3) / (x + 3)) is erfc(x) exp(x²) for x from 1 to 6. Q interpolates
# at the Chebyshev points of the first kind on [-1/2, 1/3]. Its Vandermonde system was solved by mpmath to 50 digits.
_ERFC_64 = (
    0.17900115118138996, -0.3262335600430372, 0.2456038017123309, -0.15011593650077742, 0.07166583719797347,
    -0.024392499318655416, 0.004269136333148302, 0.0007077464385177353, -0.0005970619586158305,
    4.5255298034073955e-05, 6.405673342206844e-05, -1.2860318447907675e-05, -7.979817704348727e-06,
    2.1169509641489688e-06, 1.2598817267482604e-06, -2.7269500546476834e-07, -2.389387463474792e-07,
    -2.5925894581233316e-08,
)  # fmt: skip
_ERFC_32 = (
    0.17900115117246768, -0.326233560503242, 0.24560380431067794, -0.1501158897310882, 0.07166573959356473,
    -0.024393844202957014, 0.00426981682753241, 0.0007227404865514957, -0.0005900928506757564, -1.363614111119141e-05,
)  # fmt: skip


class _Format(NamedTuple):
    digits: int
    bias: int
    exp_terms: int
    log_terms: int
    scaled_erfc: Sequence[float]


_FORMATS = {64: _Format(52, 1023, 12, 10, _ERFC_64), 32: _Format(23, 127, 6, 4, _ERFC_32)}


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
    """Its series up to 1. Beyond, 1 - exp(-x²) Q((x - 3) / (x + 3)); and from 6 on, it is 1 when rounded."""
    q = _FORMATS[x.width].scaled_erfc
    series = [(-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(len(q))]
    size = select(abs(x) > 6, 6, abs(x))
    far = 1 - exp(-size * size) * _polynomial((size - 3) / (size + 3), q)
    return select(size < 1, size * _polynomial(size * size, series), far).call("llvm.copysign", x)


def sign(x: Traced) -> Traced:
    return select(x > 0, 1, select(x < 0, -1, x))
