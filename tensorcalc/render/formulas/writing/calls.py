"""Calls of elementwise functions, spelt so that none is taken for a function or tensor of the user's."""

from __future__ import annotations

from fractions import Fraction

from ....algebra.nodes import Function, Rational
from ....errors import TensorCalcError
from ....notation import Program
from ....notation import syntax as s
from .arithmetic import multiplied

OTHER_SPELLINGS = {
    "atan": ("arctan", 0),
    "cos": ("sin", 1),
    "cosh": ("sinh", 1),
    "digamma": ("lgamma", 1),
    "exp": ("expm1", 1),
    "log": ("ln", 0),
    "sigmoid": ("expit", 0),
    "sign": ("sgn", 0),
    "sin": ("cos", 3),
    "sinh": ("cosh", 1),
    "step": ("relu", 1),
}
"""Another name, and its number of primes, for each built-in that differentiating may bring in."""


def call(program: Program, function: Function, *args: s.Node) -> s.Node:
    name, primes = function.name, sum(function.orders)
    if function.user:
        return s.Call(name, args, primes)
    if name == "pow":
        return s.Pow(*args)
    if name == "logaddexp":
        return call(program, Function("log"), s.Add(tuple(call(program, Function("exp"), arg) for arg in args)))
    if name == "pi":
        shaped = [read.name for line in program.source if isinstance(line, s.Declare) for read in line.names]
        is_taken = "pi" in program.sizes or "pi" in program.definitions or "pi" in shaped
        return s.Mul((s.Number(4), call(program, Function("atan"), s.Number(1)))) if is_taken else s.Pi()
    if name not in program.functions:
        return s.Call(name, (s.Number(primes), *args) if primes else args)
    if name == "softplus":
        return call(program, Function("log1p"), call(program, Function("exp"), *args))
    other, primes = ("lgamma", primes + 1) if primes else OTHER_SPELLINGS.get(name, (name, 0))
    if other in program.functions:
        cause = f"this formula needs the built-in {name}, but the spec has a function of that name"
        raise TensorCalcError(cause, fix="Give your function another name.")
    return s.Call(other, args, primes)


def power(program: Program, base: s.Node, exponent: Rational) -> s.Node:
    if exponent == Fraction(1, 2) and "sqrt" not in program.functions:
        return s.Call("sqrt", (base,))
    return base if exponent == 1 else s.Pow(base, multiplied(exponent))
