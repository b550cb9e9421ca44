"""Calls of operations, spelt so that none is taken for a function or tensor of the user's."""

from __future__ import annotations

from fractions import Fraction

from ... import ops
from ...algebra.nodes import Rational
from ...errors import TensorCalcError
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.arithmetic import quotient


def call(program: Program, op: ops.Op, *args: s.Node) -> s.Node:
    if isinstance(op, ops.UserFunction):
        return s.Call(op.name, args, op.primes)
    # The notation has no call for the next four, so each is written as what the algebra made it from.
    if op is ops.power:
        return s.Pow(*args)
    if op is ops.logaddexp:
        return call(program, ops.log, s.Add(tuple(call(program, ops.exp, arg) for arg in args)))
    if op is ops.log_of_det:
        return call(program, ops.log, call(program, ops.det, *args))
    if op is ops.pi:
        shaped = [read.name for line in program.source if isinstance(line, s.Declare) for read in line.names]
        is_taken = "pi" in program.sizes or "pi" in program.definitions or "pi" in shaped
        return s.Mul((s.Number(4), call(program, ops.atan, s.Number(1)))) if is_taken else s.Pi()
    assert op.public, f"a spec cannot call {op}"
    if op.name not in program.functions:
        return s.Call(op.name, (*map(s.Number, op.orders), *args))
    if op is ops.softplus:
        return call(program, ops.log1p, call(program, ops.exp, *args))
    spellings = [*((alias, 0) for alias in op.aliases), *filter(None, [op.derivative_of])]
    for name, primes in spellings:
        if name not in program.functions:
            return s.Call(name, args, primes)
    cause = f"this formula needs the built-in {op.name}, but the spec has a function of that name"
    raise TensorCalcError(cause, fix="Give your function another name.")


def power(program: Program, base: s.Node, exponent: Rational) -> s.Node:
    if exponent == Fraction(1, 2) and ops.sqrt.name not in program.functions:
        return s.Call(ops.sqrt.name, (base,))
    return base if exponent == 1 else s.Pow(base, quotient(exponent))
