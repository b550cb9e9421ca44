"""From syntax to text that reads back the same, with no more brackets than that takes."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Context, Decimal
from fractions import Fraction

from . import tree as s

_SUM, _TERM, _PRODUCT, _POWER, _ATOM = range(5)  # how tightly a piece of text binds


def unparse(item: s.Node | Iterable[s.Node]) -> str:
    """The text of a node, or of statements, one a line."""
    return _text(item) if isinstance(item, s.Node) else "\n".join(map(_text, item))


def _text(node: s.Node, least: int = _SUM, gap: str = " ") -> str:
    """The node in brackets if it binds less tightly than `least`, with `gap` around its operators."""
    binding = _ATOM
    match node:
        case s.Index(name) | s.Size(name) | s.Read(name, ()):
            text = name
        case s.Read(name, subs):
            text = f"{name}[{_subscripts(subs)}]"
        case s.Number(value):
            text = _number(value)
            binding = _TERM if value < 0 else _PRODUCT if "/" in text else _ATOM
        case s.Mul((s.Number(1), _, *_), (divisor, *_)):
            rest = s.Mul(node.factors[1:], node.divisors[1:])
            text, binding = f"1/{_text(divisor, _POWER, gap)}{gap}*{gap}{_text(rest, gap=gap)}", _PRODUCT
        case s.Mul(factors, divisors):
            above = f"{gap}*{gap}".join([_text(factor, _POWER, gap) for factor in factors])
            text, binding = f"{gap}/{gap}".join([above, *[_text(part, _POWER, gap) for part in divisors]]), _PRODUCT
        case s.Add(terms):
            text, binding = _text(terms[0], _TERM, gap), _SUM
            for term in terms[1:]:
                sign, body = ("-", term.body) if isinstance(term, s.Neg) else ("+", term)
                text += gap + sign + gap + _text(body, _PRODUCT, gap)
        case s.Neg(body):
            text, binding = "-" + _text(body, _PRODUCT, gap), _TERM
        case s.Pow(base, exponent):
            below = f"({_text(base)})" if isinstance(base, s.Reduce) else _text(base, _ATOM)
            text, binding = f"{below}**{_text(exponent, _POWER, '' if _is_ratio(exponent) else gap)}", _POWER
        case s.Call(name, args, primes, subs):
            text = name + "'" * primes + f"({_list(map(_argument, args))})" + (f"[{_subscripts(subs)}]" if subs else "")
        case s.Reduce(op, indices, body, conds) | s.Softmax(op, indices, body, conds):
            text = f"{op}[{_subscripts(indices)}{': ' if conds else ''}{_list(conds)}]({_text(body)})"
        case s.Where(conds, body):
            text = f"where[{_list(conds)}]({_text(body)})"
        case s.Compare(op, left, right):
            text = _text(left, gap="") + op + _text(right, gap="")
        case s.Delta(subs):
            text = f"delta[{_subscripts(subs)}]"
        case s.LeviCivita(subs):
            text = f"levi_civita[{_subscripts(subs)}]"
        case s.Pad(body):
            text = f"pad({_text(body)})"
        case s.Diff(body, variables):
            text = f"diff({_list((body, *variables))})"
        case s.Define(target, body):
            text = f"{_text(target)} = {_text(body)}"
        case s.Claim(left, right):
            text = f"claim {_text(left)} == {_text(right)}"
        case s.Declare(keyword, names):
            text = f"{keyword} {_list(names)}"
        case s.Formula(name, parameter, body):
            text = f"function {name}({parameter}) = {_text(body)}"
        case _:
            text = {s.Last: "last", s.Colon: ":", s.Pi: "pi"}[type(node)]
    return f"({text})" if binding < least else text


def _argument(node: s.Node) -> s.Node:
    """A whole array is passed by its name alone: inv(A), and not inv(A[:,:])."""
    is_whole = isinstance(node, s.Read) and all(isinstance(sub, s.Colon) for sub in node.subs)
    return node.replace(subs=()) if is_whole else node


def _list(nodes: Iterable[s.Node]) -> str:
    return ", ".join([_text(node) for node in nodes])


def _subscripts(subs: Iterable[s.Node]) -> str:
    return ",".join([_text(sub, gap="") for sub in subs])


def _is_ratio(node: s.Node) -> bool:
    node = node.body if isinstance(node, s.Neg) else node
    return isinstance(node, s.Mul) and all(isinstance(part, s.Number) for part in node.children())


def _number(value: int | Fraction) -> str:
    """A decimal if the number has a finite one, else a ratio."""
    bits = value.numerator.bit_length() + value.denominator.bit_length()
    if pow(10, bits, value.denominator):
        return f"{Decimal(value.numerator)}/{Decimal(value.denominator)}"
    exact = Context(prec=bits)
    decimal = exact.divide(value.numerator, value.denominator).normalize(exact)
    return f"{decimal:f}" if -5 < decimal.adjusted() < 16 else f"{decimal:e}".replace("+", "")
