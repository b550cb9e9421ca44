"""Subscripts and conditions as the integer arithmetic that they stand for."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from typing import TypeAlias

from ..algebra.conditions import Cond, compare
from ..algebra.indices import Atom, Dim, Index, Lookup, Sub, combine, last
from ..errors import TensorCalcError
from . import limits
from . import tree as s

Scope: TypeAlias = Mapping[str, Index]
"""The algebra's index for each letter that is in force."""
Within: TypeAlias = Mapping[str, tuple[Dim, ...]]
"""For each integer input, the dims whose range all of it is checked to lie in."""


def extended(scope: Scope, indices: dict[str, Index]) -> Scope:
    """A scope with more indices, which hide any of the same names. A large one is shared and not copied."""
    return {**scope, **indices} if len(scope) <= limits.RANK else ChainMap(indices, scope)  # type: ignore[arg-type]


def linear(node: s.Node) -> tuple[int, dict[s.Node, int]]:
    """The constant of a subscript, and the coefficient of each index, `last`, size and lookup in it."""
    terms: dict[s.Node, int]
    match node:
        case s.Index() | s.Last() | s.Size() | s.Read():
            return 0, {node: 1}
        case s.Number(value) if value.denominator == 1:
            const, terms = int(value), {}
        case s.Neg(body):
            const, terms = _scaled(linear(body), -1)
        case s.Add(parts):
            const, terms = 0, {}
            for offset, more in map(linear, parts):
                const += offset
                for atom, a in more.items():
                    terms[atom] = terms.get(atom, 0) + a
        case s.Mul(factors, ()):
            const, terms = 1, {}
            for form in map(linear, factors):
                if terms and form[1]:
                    raise _not_linear(node)
                const, terms = _bounded(_scaled(form, const) if form[1] else _scaled((const, terms), form[0]), node)
        case s.Pad():
            fix = "Put it round the whole read, as in pad(B[j,o[t+1]])."
            raise TensorCalcError("pad cannot stand inside a subscript", node.span, fix)
        case s.Colon():
            fix = "Name an index for this axis. A colon belongs only in inv, det or logdet, as in det(C[k,:,:])."
            raise TensorCalcError("there are no slices", node.span, fix)
        case _:
            raise _not_linear(node)
    return _bounded((const, {atom: a for atom, a in terms.items() if a}), node)


def _scaled(form: tuple[int, dict[s.Node, int]], scale: int) -> tuple[int, dict[s.Node, int]]:
    return scale * form[0], {atom: scale * a for atom, a in form[1].items()}


def _bounded(form: tuple[int, dict[s.Node, int]], node: s.Node) -> tuple[int, dict[s.Node, int]]:
    """The form itself, unless it is too long or its numbers are too large."""
    if len(form[1]) > limits.RANK:
        cause = f"this subscript adds more than {limits.RANK} indices"
        raise TensorCalcError(cause, node.span, "Sum over some of them in a definition of their own.")
    if max(map(abs, [form[0], *form[1].values()])) > limits.POSITION:
        raise TensorCalcError("this number is too large for a subscript", node.span, "The limit is 2**40.")
    return form


def _not_linear(node: s.Node) -> TensorCalcError:
    return TensorCalcError(
        "a subscript or a condition may only add whole numbers, and whole multiples of indices and lookups",
        node.span,
        "Write it like 2*i+k-1. For other positions, pass them as an integer input: x[position[i]].",
    )


def spelt(const: int, terms: Mapping[s.Node, int]) -> s.Node:
    """The subscript with this constant and these coefficients: the inverse of `linear`."""
    parts = [(atom if abs(a) == 1 else s.Mul((s.Number(abs(a)), atom)), a) for atom, a in terms.items()]
    if const or not parts:
        parts.append((s.Number(abs(const)), const))
    signed = tuple(s.Neg(part) if a < 0 else part for part, a in parts)
    return s.Add(signed) if len(signed) > 1 else signed[0]


def offset(node: s.Node, origin: s.Node) -> int | None:
    """How far a subscript lies after another, if that is a constant."""
    (const, terms), (base, others) = linear(node), linear(origin)
    return const - base if terms == others else None


def subscript(node: s.Node, scope: Scope, within: Within) -> Sub:
    """The algebra's form of a subscript whose dims are filled in."""
    if type(node) is s.Index:
        return scope[node.name]
    const, terms = linear(node)
    return combine([(_atom(atom, scope, within), a) for atom, a in terms.items()], const)


def _atom(node: s.Node, scope: Scope, within: Within) -> Sub | Atom:
    match node:
        case s.Read(name, subs):
            return Lookup(name, tuple([subscript(sub, scope, within) for sub in subs]), within.get(name, ()))
        case s.Last(Dim() as dim):
            return last(dim)
        case s.Size(_, Dim() as dim):
            return dim
    return subscript(node, scope, within)


def condition(node: s.Compare, scope: Scope, within: Within) -> Cond:
    return compare(subscript(node.left, scope, within), node.op, subscript(node.right, scope, within))


def has_lookup(node: s.Node) -> bool:
    return type(node) is not s.Index and any(type(part) is s.Read for part in node.walk())


def lookup_depth(node: s.Node) -> int:
    """How many lookups stand within each other."""
    return (type(node) is s.Read) + max(map(lookup_depth, node.children()), default=0)
