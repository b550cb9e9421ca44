"""Turns what a caller passes for an unknown function, such as f="tanh" or a SymPy expression, into algebra."""

from __future__ import annotations

import functools
import sys
from fractions import Fraction
from typing import Any

from .. import ops
from ..algebra.nodes import Expr
from ..errors import TensorCalcError, nearest
from ..syntax import tree as s
from ..syntax.advice import formula_for, known_function_fix
from ..syntax.arithmetic import number
from ..syntax.program import Program
from .notation.reader import read

_ELEMENTWISE = {name: op for name, op in ops.BUILTINS.items() if op.is_elementwise}
_OF_ONE_ARGUMENT = [name for name, op in _ELEMENTWISE.items() if op.arity == 1 and not op.family]


def binding(name: str, value: Any) -> Expr:
    """The formula that the function `name` stands for, given as text or in SymPy."""
    sympy = sys.modules.get("sympy")
    if isinstance(value, str):
        return _from_text(name, value.strip())
    if sympy and isinstance(value, sympy.FunctionClass):
        value = value(sympy.Symbol("x"))
    if sympy and isinstance(value, sympy.Expr):
        return _formula(name, _from_sympy(name, value.expr if isinstance(value, sympy.Lambda) else value))
    raise TensorCalcError(f"function {name} cannot be bound to a {type(value).__name__}", fix=_choices(name))


def _choices(name: str) -> str:
    return (
        f"Pass a built-in's name, as in {name}='tanh', a formula in one variable, as in {name}='u * sigmoid(u)', "
        "a SymPy expression, or a sequence of callables for the function and its derivatives."
    )


def _from_text(name: str, text: str) -> Expr:
    match read(f"{name} = {text}"):
        case [s.Define(_, s.Read(called, ()))] if len(called) > 1:
            if ops.ALIASES.get(called, called) in _OF_ONE_ARGUMENT:
                return _formula(name, s.Call(called, (s.Read("u"),)))
            guess = nearest(called, _OF_ONE_ARGUMENT)
            cause = f"function {name} is bound to {called}, which is no built-in function of one argument"
            if formula := formula_for(called):
                raise TensorCalcError(cause, fix=f"Pass its formula, {name}='{formula}'.")
            is_typo = guess and (ops.builtin(called.lower()) or not known_function_fix(called))
            raise TensorCalcError(cause, fix=f"Did you mean {guess}?" if is_typo else _choices(name))
        case [s.Define(_, body)]:
            return _formula(name, body)
    raise TensorCalcError(f"function {name} is bound to more than one line", fix=_choices(name))


def _formula(name: str, body: s.Node) -> Expr:
    reads = [node for node in body.walk() if isinstance(node, s.Read) and node.name != "pi"]
    variables = list(dict.fromkeys(node.name for node in reads))
    if variables and variables[0] in _ELEMENTWISE:
        raise TensorCalcError(f"{variables[0]} needs an argument", body.span, f"Write {variables[0]}(u).")
    if len(variables) > 1 or any(isinstance(node, s.Index) for node in body.walk()):
        cause = f"the formula for {name} must be in one variable, without indices, and it has {', '.join(variables)}"
        raise TensorCalcError(
            cause, body.span, f"Put numbers in place of the others, or write 'function {name}(u) = …' in the spec."
        )
    formula = s.Formula("bound function", variables[0] if variables else "u", body)
    return Program([formula]).algebra.formula(formula.name)


def _from_sympy(name: str, value: Any) -> s.Node:
    import sympy

    if value.is_Rational or (value.is_Float and value.is_finite):
        return number(Fraction(value.p, value.q) if value.is_Rational else Fraction(repr(float(value))))
    if value.is_Symbol:
        return s.Read(f"{value.name}_" if value.name in ("pi", "last") else value.name)
    if value in (sympy.pi, sympy.E):
        return s.Pi() if value == sympy.pi else s.Call(ops.exp.name, (s.Number(1),))
    function = type(value).__name__
    op = _by_sympy_class().get(type(value))
    if not (value.is_Add or value.is_Mul or value.is_Pow or op):
        fix = f"Write it with arithmetic and {', '.join(_ELEMENTWISE)}; or pass callables for it and its derivatives."
        raise TensorCalcError(f"the SymPy expression for {name} uses {function}, which is not built in", fix=fix)
    args = tuple(_from_sympy(name, arg) for arg in value.args)
    if value.is_Add or value.is_Mul or value.is_Pow:
        return s.Add(args) if value.is_Add else s.Mul(args) if value.is_Mul else s.Pow(args[0], args[1])
    assert op
    if isinstance(value, sympy.Heaviside):  # it has a second argument: its value at 0
        at_zero = s.Add((s.Number(1), s.Neg(s.Call(ops.absolute.name, (s.Call(ops.sign.name, args[:1]),)))))
        return s.Add((s.Call(op.name, args[:1]), s.Mul((args[1], at_zero))))
    if op.arity == 2:  # SymPy's Max and Min take any number
        return functools.reduce(lambda a, b: s.Call(op.name, (a, b)), args)
    return s.Call(op.name, args)


@functools.cache
def _by_sympy_class() -> dict[type, ops.Op]:
    """The built-ins that are one call of a SymPy function, by that function."""
    import sympy

    found: dict[type, ops.Op] = {}
    for op in _ELEMENTWISE.values():
        args = sympy.symbols(f"x:{op.arity}")
        value = op.sympy(sympy, *args) if op.sympy else None
        if value is not None and isinstance(value, sympy.Function | sympy.Max | sympy.Min):
            is_plain_call = {arg for arg in value.args if not arg.is_Number} == set(args)
            if is_plain_call and (op.family or type(value) not in found):
                found[type(value)] = op
    return found
