"""Reads a symbol that stands for a tensor, a size or a whole matrix."""

from __future__ import annotations

from dataclasses import replace

from ...errors import TensorCalcError
from ...syntax import tree as s
from ..advice import two_readings
from .context import EquationReader
from .names import Reference
from .tree import Tex


def tensor(reader: EquationReader, symbol: Tex) -> s.Node:
    """A symbol with all its scripts."""
    span, names, equation = symbol.span, reader.names, reader.equation
    if symbol.style in ("mark", "command"):
        fix = r"Write a derivative as \frac{\partial L}{\partial w_i}, and a function before its argument."
        raise TensorCalcError(f"{symbol.written} cannot stand alone", span, fix)
    for count in (len(symbol.scripts), -1):
        size, powers = replace(symbol, scripts=symbol.scripts[:count]), symbol.scripts[count:]
        if size in names.survey.sizes and size.letter not in reader.scope and all(p.kind == "^" for p in powers):
            return reader.raised(s.Read(reader.size_name(size), span=span), replace(symbol, scripts=powers))
    reference = names.resolve(symbol, equation)
    name, subs = reference.tensor, reader.subscripts(symbol, reference.subs)
    if name == "π" and not subs:
        return reader.powers(s.Pi(span=span), reference.powers, span)
    if not subs and name == reader.parameter:
        return reader.powers(s.Read(reader.local(name), span=span), reference.powers, span)
    if not subs and name == "e" and reference.powers:
        exponent, *others = reference.powers
        if not ((name, 0) in names.defined and exponent.kind == "number"):
            return reader.powers(s.Call("exp", (reader.expression(exponent),), span=span), others, span)
    if not subs and name in names.arrays and name not in reader.scope:
        error = reader.index_free(symbol, reader.term)
        why = f"The text calls {symbol.written} a matrix or a vector. If it is a number, add the line '% shape {name}'."
        raise TensorCalcError(error.cause, error.span, f"{error.fix}\n{why}")
    if not subs and (name, 0) not in names.defined:
        if name in reader.scope and ("integer", name) not in names.survey.declared:
            fix = f"Pass the positions as an input, such as p_{{{symbol.written}}}, or rename the number."
            raise TensorCalcError(f"{name} is an index here, and an index is not a number", span, fix)
        if name == "pi" and names.rank(name):  # the number, beside a tensor such as \pi_k
            name = reference.name = "π"
        if names.rank(name) or symbol.style == "bold":
            raise reader.index_free(symbol, reader.term)
    if (reference.transposed or reference.inverted) and len(subs) < 2:
        raise reader.index_free(symbol, reader.term)
    return reader.powers(_read(reader, symbol, reference, subs), reference.powers, span)


def _read(reader: EquationReader, symbol: Tex, reference: Reference, subs: tuple[s.Node, ...]) -> s.Node:
    name, span, names = reference.tensor, symbol.span, reader.names
    if reference.transposed:
        subs = (*subs[:-2], subs[-1], subs[-2])
    if reference.inverted:
        return s.Call("inv", (s.Read(name, _with_colons(subs[:-2]), span=span),), subs=subs[-2:], span=span)
    is_ordinary = (name, len(subs)) in names.defined or ("shape", name) in names.survey.declared
    if symbol.style != "word" and not is_ordinary:
        if name in ("epsilon", "varepsilon") and len(subs) == 3:
            return s.Read("levi_civita", subs, span=span)
        above = symbol.script("^")
        is_step = above is not None and (above.kind in ("bracket", "sum") or above.text in names.survey.shifted)
        if name == "delta" and len(subs) == 2 and (symbol.script("(") or is_step):
            fix = r"Write \delta_{ij} for Kronecker's, or declare a tensor with the line '% shape delta[T,N]'."
            raise two_readings(symbol.written, span, fix)
        if name == "delta" and len(subs) == 2 and len(names.ranks[name]) > 1:  # beside a tensor such as \delta_j
            name = "δ"
    return s.Read(name, subs, span=span)


def _with_colons(subs: tuple[s.Node, ...]) -> tuple[s.Node, ...]:
    """The subscripts that pick one matrix from a stack."""
    return subs if not subs or s.Colon() in subs else (*subs, s.Colon(), s.Colon())


def is_whole_matrix(reader: EquationReader, node: Tex) -> bool:
    """Whether bars round this mean a determinant."""
    if node.kind != "symbol":
        return False
    reference = reader.names.resolve(node, reader.equation)
    rank, count = reader.names.rank(reference.tensor), len(reference.subs)
    if rank == count + 2 and (reference.tensor, count) not in reader.names.defined:
        return True
    return any(sub.kind == "colon" for sub in reference.subs) or (node.style == "bold" and not rank)


def matrix(reader: EquationReader, node: Tex) -> s.Read:
    """A whole matrix, or one of a stack, under a determinant."""
    while node.is_bracket() and not node.scripts:
        node = node.body
    reference = reader.names.resolve(node, reader.equation) if node.kind == "symbol" else None
    if not reference or reference.powers or reference.inverted:
        fix = r"Name it first, as in M_{ij} = A_{ij} + B_{ij}, and write \det M."
        raise TensorCalcError("only a named matrix has a determinant", node.span, fix)
    subs = reader.subscripts(node, reference.subs)
    if len(subs) >= 2 and s.Colon() not in subs and reader.names.rank(reference.tensor) == len(subs):
        fix = r"Write \det A for a matrix, or \det C_{k,:,:} for one of a stack."
        raise TensorCalcError("a determinant takes a matrix without its row and column", node.span, fix)
    return s.Read(reference.tensor, _with_colons(subs), span=node.span)
