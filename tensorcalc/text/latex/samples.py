"""Reads the square brackets of signal processing, `y[n] = a x[n-1]`, as subscripts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..advice import two_readings
from .survey import Equation, binders
from .tree import Tex, product
from .vocabulary import FUNCTIONS

_USUAL = frozenset("ijklmnt")


def read_samples(equations: list[Equation]) -> None:
    """Make a subscript of each bracket that a left side or a sum shows to be one, and refuse those that may be."""
    lefts = [pair for equation in equations for pair in _bracketed(equation.tree.body)]
    rights = [pair for equation in equations for side in equation.tree.parts[2::2] for pair in _bracketed(side)]
    if not rights:
        return
    nodes = [node for equation in equations for node in equation.tree.walk()]
    values = {letter for equation in equations for side in equation.tree.parts[::2] for letter in _values(side)}
    on_left, on_right = (
        {letter for _, bracket in pairs for letter in bracket.body.letters()} for pairs in (lefts, rights)
    )
    summed = {letter for node in nodes if node.kind == "operator" and (b := node.script("_")) for letter in binders(b)}
    alone = {bracket.body.letter for _, bracket in rights}
    doubtful = {letter for letter in on_right - values if letter in _USUAL or letter in alone}
    indices = (summed - values) | (on_left & (doubtful | (on_right & _USUAL)))
    sampled = {symbol.text for symbol, bracket in lefts + rights if not indices.isdisjoint(bracket.body.letters())}
    for symbol, bracket in rights:
        if symbol.text not in sampled and (bracket.body.step or "") in doubtful:
            name, inside = symbol.written, bracket.body.written
            fix = rf"For an entry, write {name}_{{{inside}}}; for a product, {name} \cdot ({inside})."
            raise two_readings(f"{name}[{inside}]", symbol.span.to(bracket.span), fix)
    for equation in equations if sampled else ():
        equation.tree = _subscripted(equation.tree, sampled)


def _may_be_entry(symbol: Tex, bracket: Tex) -> bool:
    if symbol.kind != "symbol" or symbol.style in ("mark", "command") or not bracket.is_bracket("["):
        return False
    parts = bracket.body.walk()
    is_position = all(
        p.kind in ("symbol", "number", "sum", "minus", "product", "list") and not p.scripts for p in parts
    )
    return is_position and symbol.text.lower() not in FUNCTIONS


def _bracketed(side: Tex) -> Iterator[tuple[Tex, Tex]]:
    """Each symbol with a square bracket after it that could hold a position."""
    for node in side.walk():
        if node.kind == "product":
            yield from (pair for pair in zip(node.parts, node.parts[1:]) if _may_be_entry(*pair))


def _values(node: Tex) -> Iterator[str]:
    """The letters that stand outside scripts, conditions and such brackets."""
    if node.kind == "symbol":
        yield node.text
    for before, part in zip((None, *node.parts), node.parts if node.kind != "relation" else ()):
        if not (node.kind == "product" and before and _may_be_entry(before, part)):
            yield from _values(part)


def _subscripted(node: Tex, sampled: set[str]) -> Tex:
    """The tree with each bracket after these symbols as their first subscripts."""
    parts: list[Tex] = []
    for part in node.parts:
        if node.kind == "product" and parts and parts[-1].text in sampled and _may_be_entry(parts[-1], part):
            symbol = parts.pop()
            cells = (*part.body.cells, *(below.entries if (below := symbol.script("_")) else ()))
            script = Tex("_", part.span, "_", (Tex("list", part.span, "", cells) if len(cells) > 1 else cells[0],))
            symbol = replace(symbol, scripts=tuple(other for other in symbol.scripts if other.kind != "_"))
            parts.append(symbol.with_scripts((script, *part.scripts), part.span))
        else:
            parts.append(_subscripted(part, sampled))
    node = replace(node, parts=tuple(parts), scripts=tuple(_subscripted(script, sampled) for script in node.scripts))
    return product(parts).with_scripts(node.scripts, node.span) if node.kind == "product" and len(parts) == 1 else node
