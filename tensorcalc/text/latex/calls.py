"""Reads a symbol that stands for a function, with its argument."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from ... import ops
from ...errors import TensorCalcError
from ...syntax import limits
from ...syntax import tree as s
from ..advice import two_readings
from . import sums, tensors
from .context import EquationReader
from .names import Names, Reference
from .tree import Tex
from .vocabulary import COMMANDS, FUNCTIONS


def call(reader: EquationReader, symbol: Tex, pending: deque[Tex]) -> s.Node | None:
    """The symbol applied to what it takes from the pending factors, or None if it is no function."""
    if not pending or pending[0].kind in ("times", "slash"):
        return None
    names, after = reader.names, pending[0]
    reference = names.reference(symbol, reader.equation)
    if builtin := _builtin(names, symbol, reference, after):
        return _call_builtin(reader, builtin, symbol, pending)
    if not after.is_bracket("("):
        return None
    if not reference.subs and names.is_function(reference.name):
        if len(after.body.cells) > 1:
            fix = "Write it out, or name each function of one argument that it is made of."
            raise TensorCalcError(f"the unknown function {reference.name} takes only one argument", after.span, fix)
        reader.functions.setdefault(reference.name, symbol.span)
        value = s.Call(reference.name, (reader.expression(after.body),), len(reference.marks))
        return _finished(reader, value, symbol, reference.powers, pending.popleft())
    is_defined = reference.tensor in names.defined_names
    looks_like_a_call = _holds_only_arguments(reader, after) and not reference.powers
    is_differentiated_input = reference.tensor in names.differentiated and not is_defined
    if looks_like_a_call or is_differentiated_input:
        fix = rf"For a product, write {symbol.written} \cdot {after.written}; "
        if is_defined:
            fix += f"for the value that is defined, {symbol.written} alone."
        elif reference.subs:
            fix += "for a function, a tensor of its values."
        else:
            fix += (
                f"for a function, give {symbol.written} its argument everywhere, and write its derivative with a prime."
            )
        raise two_readings(symbol.written + after.written, symbol.span.to(after.span), fix)
    return None


def _holds_only_arguments(reader: EquationReader, bracket: Tex) -> bool:
    """Whether it is like (x), (x, y) or (g(x)), where a product would need no bracket."""
    if bracket.scripts:
        return False
    kinds = [factor.kind for factor in bracket.body.factors]
    if kinds == ["symbol", "bracket"]:
        inner = bracket.body.factors[0]
        return not inner.style and reader.names.is_function(reader.names.reference(inner, reader.equation).name)
    return kinds in (["symbol"], ["list"])


def _builtin(names: Names, symbol: Tex, reference: Reference, after: Tex) -> str | None:
    """The function of the notation that this symbol names here."""
    text, below = symbol.text, symbol.script("_")
    if text in names.formulas or ("function", text) in names.survey.declared:
        return None
    if reference.name == "sigma" and symbol.style != "word" and not reference.subs and after.is_bracket("("):
        return "sigmoid" if not reference.powers or names.is_function("sigma") else None
    name = FUNCTIONS.get(text.lower()) if symbol.style in ("word", "command") else None
    if symbol.style == "command" or name is None:
        return name
    if text in names.defined_names or (below and name not in (*s.REDUCTIONS, *s.NORMALISATIONS, "log")):
        return None
    if symbol.font == r"\operatorname" or ("\\" + text in COMMANDS and not below):
        return name
    return name if after.is_bracket() and not (below and text in names.tensors) else None


def _call_builtin(reader: EquationReader, name: str, symbol: Tex, pending: deque[Tex]) -> s.Node:
    below = symbol.script("_")
    powers = [script.body for script in symbol.scripts if script.kind == "^"]
    primes = sum(len(script.text) for script in symbol.scripts if script.kind == "'")
    if name in s.NORMALISATIONS or (name in s.REDUCTIONS and below):
        if powers or primes:
            raise two_readings(
                symbol.written, symbol.span, "Put a power after the bracket, and a derivative as a fraction."
            )
        return sums.reduction(reader, name, symbol, pending)
    if name == "trace" or (below and name != "log"):
        raise reader.index_free(symbol, symbol)
    if name == "tan" and [power.integer for power in powers] == [-1]:
        name, powers = "atan", []
    if name == "log" and len(pending) > 1 and pending[0].letter == "Gamma" and pending[1].is_bracket("("):
        name = "lgamma"
        pending.popleft()
    bracket = pending.popleft() if pending[0].is_bracket() else None
    if (op := ops.builtin(name)) and not op.is_elementwise:
        matrix = tensors.matrix(reader, bracket.body if bracket else pending.popleft())
        subs: tuple[s.Node, ...] = ()
        if op.result_axes and bracket and (entry := bracket.script("_")):  # as in \operatorname{inv}(A)_{ij}
            subs = reader.subscripts(symbol, reader.names.survey.entries(name, entry))
            bracket = replace(bracket, scripts=tuple(script for script in bracket.scripts if script.kind != "_"))
        return _finished(reader, s.Call(name, (matrix,), subs=subs), symbol, powers, bracket)
    if bracket and bracket.scripts and name == "log":
        raise two_readings("a power after a logarithm's bracket", bracket.span, r"Write (\log x)^2, or \log(x^2).")
    if not bracket and len(pending) > 1 and _may_be_one_argument(name, pending[0], pending[1]):
        function, first, second = symbol.written, pending[0].written, pending[1].written
        fix = f"Write {function}({first} {second}), or {function}({first}) {second}."
        raise two_readings(f"{function} of a product without brackets", symbol.span.to(pending[1].span), fix)
    args = tuple(map(reader.expression, bracket.body.cells)) if bracket else (reader.factor(pending),)
    value = _applied(name, args, primes, symbol)
    if below:
        value = s.Mul(
            (value.replace(span=symbol.span),), (s.Call("log", (reader.expression(below),), span=below.span),)
        )
    return _finished(reader, value, symbol, powers, bracket)


def _may_be_one_argument(function: str, first: Tex, second: Tex) -> bool:
    r"""Whether a reader could take both factors for the argument, as in \log 2\pi, \ln 2\cosh x and \sin \omega t.

    After a logarithm, a letter is taken alone: \log p_k t_k. So is any that a space such as \, sets apart.
    """
    if second.kind != "symbol":
        return False
    is_apart = bool(first.span.text[first.span.end : second.span.start].strip())
    if first.kind == "number":
        return second.style != "command" or (function == "log" and not is_apart)
    are_letters = first.kind == "symbol" and not {first.style, second.style} & {"command", "word", "mark"}
    return are_letters and function != "log" and ops.builtin(function) is not None and not is_apart


def _applied(name: str, args: tuple[s.Node, ...], primes: int, symbol: Tex) -> s.Node:
    match name, args, primes:
        case "log", (s.Call("abs", (s.Call("det") as det,)),), 0:
            return det.replace(name="logdet")
        case "pad", (body,), 0:
            return s.Pad(body)
        case "max" | "min", (first, *others), 0 if 0 < len(others) < limits.BRACKETS:
            for other in others:
                first = s.Call(f"{name}imum", (first, other), span=symbol.span)
            return first
    if name in s.REDUCTIONS:
        fix = rf"Name its index, as in \operatorname{{{name}}}_k(x_k)."
        raise TensorCalcError(f"it is unclear which index this {name} runs over", symbol.span, fix)
    return s.Call(name, args, primes)


def _finished(reader: EquationReader, value: s.Node, symbol: Tex, powers: list[Tex], bracket: Tex | None) -> s.Node:
    """The call with its span, and the powers that stand on its name and on its bracket."""
    if any(power.kind == "minus" for power in powers):
        inverse = ops.builtin("arc" + symbol.text)
        other = rf"\operatorname{{{inverse.name}}}(x) for" if inverse else "give a name to"
        raise two_readings(symbol.written, symbol.span, rf"Write \frac{{1}}{{f(x)}}, or {other} the inverse function.")
    span = symbol.span.to(bracket.span) if bracket else symbol.span
    value = reader.powers(value.replace(span=span), powers, span)
    return reader.raised(value, bracket) if bracket else value
