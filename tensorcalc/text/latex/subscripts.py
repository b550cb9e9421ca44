"""Reads subscripts, conditions and the limits of sums, with positions still counted as the paper counts them."""

from __future__ import annotations

from dataclasses import dataclass

from ...errors import TensorCalcError
from ...syntax import tree as s
from .names import Names
from .survey import Equation, symbols
from .tree import Tex

OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


@dataclass(frozen=True)
class Bound(s.Compare):
    """One end of an index's range, as `index >= right` or `index <= right`. It may turn out to be the axis's own."""


def opposite(cond: s.Compare) -> s.Compare:
    return s.Compare(OPPOSITE[cond.op], cond.left, cond.right, span=cond.span)


class Subscripts:
    """The reader of one equation's indices. `scope` lists those that are free, or bound by the sums now open."""

    def __init__(self, names: Names, equation: Equation) -> None:
        self.names, self.survey, self.equation = names, names.survey, equation
        self.scope: list[str] = []
        references = [names.reference(symbol, equation) for symbol, _ in symbols(equation.tree)]
        self._tensors = {r.tensor for r in references if r.subs or (r.tensor, 0) in names.defined}

    def index(self, letter: str, node: Tex) -> s.Index:
        """A letter that is also a tensor's or a size's name, as in `t_k(t)`, is renamed as an index."""
        is_taken = letter in self._tensors or node in self.survey.sizes
        return s.Index(letter + "_" if is_taken else letter, span=node.span)

    def size_name(self, node: Tex) -> str:
        name = self.survey.sizes[node]
        return f"{name}_size" if node.letter and self.names.rank(name) else name

    def subscript(self, node: Tex) -> s.Node:
        span = node.span
        if node.is_symbol("last") and not node.scripts:
            return s.Last(span=span)
        if ("integer", node.letter) in self.survey.declared:
            return s.Read(node.letter or "", span=span)
        if self.survey.is_size(node, self.equation):
            return s.Size(self.size_name(node), span=span)
        if node.letter and not (
            node.script("_") and self.names.rank(node.text) and node.letter not in self.survey.indices
        ):
            return self.index(node.letter, node)
        if node.kind == "symbol" and node.style in ("", "bold", "word"):
            reference = self.names.resolve(node, self.equation)
            if not (reference.powers or reference.transposed or reference.inverted):
                return s.Read(reference.tensor, self.subscripts(node, reference.subs), span=span)
        elif not node.scripts:
            match node.kind:
                case "number" if node.integer is not None:
                    return s.Number(node.integer, span=span)
                case "colon":
                    return s.Colon(span=span)
                case "minus":
                    return s.Neg(self.subscript(node.body), span=span)
                case "sum":
                    return s.Add(tuple(map(self.subscript, node.parts)), span=span)
                case "bracket" if node.is_bracket():
                    return self.subscript(node.body)
                case "product":
                    return s.Mul(tuple(self.subscript(part) for part in node.parts if part.kind != "times"), span=span)
        fix = "Write indices, whole numbers, sums of their multiples, or lookups, as in x_{i,2j+1} or z_{y_i}."
        raise TensorCalcError(f"{node.written} cannot be a subscript", span, fix)

    def subscripts(self, symbol: Tex, entries: list[Tex]) -> tuple[s.Node, ...]:
        """The subscripts of a symbol. `h_T` beside `h_t` is refused if nothing says what `T` is."""
        for place, entry in enumerate(entries):
            letter = entry.letter or ""
            others = self.survey.places.get((self.survey.family(symbol), len(entries), place), set())
            others = others | self.survey.indices if place == 0 and symbol.text in self.survey.stepped else others
            is_index = letter in self.equation.summed or letter in self.scope or letter == letter.lower()
            if letter.lower() in others and not is_index and entry not in self.survey.sizes:
                fix = rf"If it is the last position, write a sum as \sum_{{{letter.lower()}=1}}^{{{letter}}}."
                raise TensorCalcError(f"no sum shows what {letter} is", entry.span, fix)
        return tuple(map(self.subscript, entries))

    def comparisons(self, relation: Tex) -> list[s.Compare]:
        """The conditions of a chain such as `i < j \\le n`."""
        if relation.kind != "relation" or any(op.text in ("in", "mapsto") for op in relation.parts[1::2]):
            fix = r"Compare indices, as in j \neq i. For a set, multiply by a mask such as m_j."
            raise TensorCalcError(f"{relation.written} is not a condition on indices", relation.span, fix)
        sides = [self.subscript(side) for side in relation.parts[::2]]
        ops = ["==" if op.text == "=" else op.text for op in relation.parts[1::2]]
        return [s.Compare(op, left, right, span=relation.span) for op, left, right in zip(ops, sides, sides[1:])]

    def limits(self, cells: tuple[Tex, ...], above: Tex | None) -> tuple[list[s.Index], list[s.Compare]]:
        """The indices that are listed, with or without a range, and all the conditions."""
        indices: list[s.Index] = []
        conds: list[s.Compare] = []
        waiting: list[s.Index] = []  # the i of `i, j = 1`
        ends = list(above.cells) if above else []
        for cell in cells:
            listed, first, last = _range(cell, bool(ends))
            for entry in listed:
                if not entry.letter:
                    fix = r"List its indices, as in \sum_{i,j} or \sum_{k=1}^{K}."
                    raise TensorCalcError(f"{entry.written} is not an index", entry.span, fix)
                indices.append(self.index(entry.letter, entry))
                waiting.append(indices[-1])
            if first or (ends and cell is cells[-1] and not conds):
                for index in waiting:
                    start = self.subscript(first) if first else s.Number(1)
                    conds.append(Bound(">=", index, start, span=cell.span))
                    if end := last or (ends and (ends.pop(0) if len(ends) > 1 else ends[0])):
                        conds.append(Bound("<=", index, self.subscript(end), span=end.span))
                waiting = []
            if not listed:
                conds += self._chain(cell)
        if above and not any(isinstance(cond, Bound) for cond in conds):
            fix = r"Give the range on its own, as in \sum_{j=1, j \neq i}^{N}."
            if not (fresh := self.unbound(conds)) or len(fresh) > 1:
                raise TensorCalcError("it is unclear which index this limit is for", above.span, fix)
            conds += [Bound(">=", fresh[0], s.Number(1)), Bound("<=", fresh[0], self.subscript(above), span=above.span)]
        return indices, conds

    def _chain(self, relation: Tex) -> list[s.Compare]:
        """In `1 \\le i < j \\le N`, the ends bound every index between them."""
        links = self.comparisons(relation)
        inner = [link.left for link in links[1:]]
        rises = all(link.op in ("<", "<=") for link in links) and all(isinstance(side, s.Index) for side in inner)
        if not (inner and rises and isinstance(links[0].left, s.Number)):
            return links
        one = s.Number(1)
        first = s.Add((links[0].left, one)) if links[0].op == "<" else links[0].left
        last = s.Add((links[-1].right, s.Neg(one))) if links[-1].op == "<" else links[-1].right
        ends = [Bound(op, side, end, span=relation.span) for side in inner for op, end in ((">=", first), ("<=", last))]
        return [*ends, *links[1:-1]]

    def unbound(self, nodes: list[s.Compare] | list[s.Node]) -> list[s.Index]:
        """The indices in these nodes that are neither free nor bound yet, each once."""
        found = [node for outer in nodes for node in outer.walk()]
        taken = {index.name for node in found if isinstance(node, s.Reduce) for index in node.indices}
        taken.update(self.scope)
        return list(dict.fromkeys(node for node in found if isinstance(node, s.Index) and node.name not in taken))


def _range(cell: Tex, has_end: bool) -> tuple[list[Tex], Tex | None, Tex | None]:
    """The letters that a cell lists and the ends of their range; no letters if it is a condition."""
    if cell.kind != "relation":
        return cell.entries, None, None
    letters, op, value, *more = cell.parts
    if op.text == "in" and value.is_bracket("{"):
        value = value.body
    if not more and value.kind == "range" and op.text in ("=", "in"):
        return letters.entries, value.parts[0], value.parts[1]
    if not more and op.text == "=" and (has_end or value.integer is not None) and letters.kind in ("symbol", "product"):
        return letters.entries, value, None
    return [], None, None
