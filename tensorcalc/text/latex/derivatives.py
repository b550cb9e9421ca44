"""Recognises the ways to write a derivative, which need no knowledge of other equations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...errors import TensorCalcError
from ...syntax import limits
from .tree import Tex, product


def of_fraction(fraction: Tex) -> Tex | None:
    """The derivative that a fraction spells, if it spells one."""
    (sign, *body), below = fraction.parts[0].factors, _spliced(fraction.parts[1].factors)
    if not (_is_sign(sign) and _is_sign(below[0]) and sign.text == below[0].text and len(below) > 1):
        return None
    if len(below) % 2 or not all(map(_is_sign, below[::2])):
        if not sign.is_mark("partial"):
            return None
        fix = r"Write one tensor after each \partial, as in \frac{\partial^2 L}{\partial w_i \partial w_j}."
        raise TensorCalcError("this is not a list of variables", fraction.parts[1].span, fix)
    order, variables = _order(sign), [_unbracketed(variable) for variable in below[1::2]]
    if order != len(variables):  # then a power on a variable repeats it
        repeats = [_repeated(variable, _order(mark)) for mark, variable in zip(below[::2], below[1::2])]
        variables = [variable for variable, times in repeats for _ in range(min(times, limits.ORDER + 1))]
    if order != len(variables):
        fix = r"Write \partial^2 above for two variables below, and so on."
        raise TensorCalcError(f"the order is {order} above the line, and {len(variables)} below", fraction.span, fix)
    return Tex("diff" if body else "d", fraction.span, "", (*([product(body)] if body else []), *variables))


def among(factors: Sequence[Tex]) -> list[Tex]:
    r"""The factors, with `\partial L / \partial x`, `\nabla_{x} L` and `\partial_{x} L` made derivatives."""
    found: list[Tex] = []
    start, at = None, 0
    while at < len(factors):
        factor, end = factors[at], at + 1
        if (factor.is_mark("nabla") or factor.is_mark("partial")) and (variable := factor.script("_")):
            if len(factor.scripts) == 1:
                factor = Tex("d", factor.span, "", (variable,))
        elif _is_sign(factor):
            start = len(found)
        elif factor.kind == "slash" and start is not None:
            while end + 1 < len(factors) and _is_sign(factors[end]):
                end += 2
            parts = (product(found[start:]), product(factors[at + 1 : end] or [factor]))
            if derivative := of_fraction(Tex("fraction", parts[0].span.to(parts[1].span), "", parts)):
                factor, found = derivative, found[:start]
            else:
                end = at + 1
            start = None
        found.append(factor)
        at = end
    return found


def _is_sign(factor: Tex) -> bool:
    is_letter = factor.is_mark("partial") or factor.is_symbol("d", "delta")
    return is_letter and _order(factor) > 0


def _order(sign: Tex) -> int:
    """The power on a symbol that has no other script, and 0 if it has others."""
    if not sign.scripts:
        return 1
    return (sign.scripts[0].body.integer or 0) if [script.kind for script in sign.scripts] == ["^"] else 0


def _spliced(factors: Sequence[Tex]) -> list[Tex]:
    """The factors without inner braces, each variable joined to the bracket that follows it, as in `h_i(t)`."""
    spliced: list[Tex] = []
    for factor in (inner for outer in factors for inner in outer.factors):
        if factor.is_bracket("(", "[") and len(spliced) > 1 and len(spliced) % 2 == 0:
            spliced[-1] = product([spliced[-1], factor])
        else:
            spliced.append(factor)
    return spliced


def _unbracketed(variable: Tex) -> Tex:
    return variable.body if variable.is_bracket() and not variable.scripts else variable


def _repeated(variable: Tex, times: int) -> tuple[Tex, int]:
    for script in reversed(variable.scripts):
        if script.kind == "^" and (script.body.integer or 0) > 1:
            others = tuple(other for other in variable.scripts if other is not script)
            return _unbracketed(replace(variable, scripts=others)), script.body.integer or 0
    return _unbracketed(variable), times
