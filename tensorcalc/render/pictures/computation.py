"""The computation graph: each definition on a node, and on each edge the adjoint that flows back along it."""

from __future__ import annotations

from collections import Counter
from itertools import chain

from ...errors import TensorCalcError
from ...syntax import Program
from ...syntax import tree as s
from ...syntax.arithmetic import summed, times
from ..steps.local import Workshop
from ..steps.trees import diffs_in, names_in
from .labels import Labels, wrapped
from .layout import Box, Line, laid_out
from .svg import Picture, picture

_MOST_EDGES = 300


def graph(program: Program, name: str) -> Picture:
    """The graph of `name` and all that it reads. The adjoint x̄ is the derivative of `name` by x."""
    name = program.names.tensor_spelling(name)
    defined, inputs = program.reached([name]), program.needs([name])
    adjoints = _EdgeAdjoints(program, name, [*inputs, *defined])
    edges = [(used, reader) for reader in defined for used in adjoints.sources(reader)]
    if len(edges) > _MOST_EDGES:
        cause = f"the graph of {name} has {len(edges):,} edges, and a picture may have {_MOST_EDGES}"
        raise TensorCalcError(cause, program.span(name), "Draw an earlier definition, or a spec with fewer layers.")
    statements = {tensor: [*program.start_statements(tensor), program.definitions[tensor]] for tensor in defined}
    flows = {edge: flow for edge in edges if (flow := adjoints.along(*edge)) is not None}
    labels = Labels(chain(*statements.values(), *flows.values(), map(adjoints.entry, inputs)))
    boxes = {tensor: Box("input", (labels.side(adjoints.entry(tensor)),)) for tensor in inputs}
    for tensor, group in statements.items():
        texts = (labels.equation(line.target, line.body) for line in group)
        boxes[tensor] = Box("result" if tensor == name else "tensor", wrapped(*texts))
    lines, edge_labels, uses = [], [], Counter([name, *(used for used, _ in flows)])
    for (used, reader), flow in flows.items():
        tail = boxes[used]
        if flow:
            texts = (labels.equation(f.target, f.body, "+=" if uses[used] > 1 and f is flow[0] else "=") for f in flow)
            edge_labels.append(tail := Box("adjoint", wrapped(*texts)))
            lines.append(Line(boxes[used], tail))
        lines.append(Line(tail, boxes[reader], arrow=True))
    return picture(
        f"the computation graph of {name}", [[laid_out([*boxes.values(), *edge_labels], lines, downward=True)]]
    )


class _EdgeAdjoints:
    def __init__(self, program: Program, root: str, tensors: list[str]) -> None:
        self._program, self._workshop = program, Workshop(program)
        self._scalar_root = root if not program.dims[root] else None
        self._barred = {tensor: self._workshop.signal_name(tensor) for tensor in tensors}
        self._workshop.dims |= {barred: program.dims[tensor] for tensor, barred in self._barred.items()}

    def entry(self, tensor: str) -> s.Read:
        """The tensor at the user's own indices."""
        return s.Read(tensor, tuple(map(s.Index, self._program.index_names[tensor])))

    def sources(self, reader: str) -> list[str]:
        """What a definition reads, and what it may see through the start of a recurrence."""
        return self._workshop.reads(*(line.body for line in self._workshop.definition(reader)))

    def along(self, used: str, reader: str) -> list[s.Define] | None:
        """What the reader's adjoint adds to the adjoint of a tensor that it uses, and then the helpers of that line.

        The list is empty, and the edge has no label, if `used` is an integer input or if `reader` holds a diff.
        None means that there is no edge: `used` stands only in the start of a recurrence that `reader` never reaches.
        """
        program, workshop, taken = self._program, self._workshop, set[str]()
        starts = (start for tensor in self.sources(reader) for start in program.start_statements(tensor))
        if used in program.integers or reader in program.derivatives or any(map(diffs_in, starts)):
            return []
        own = workshop.letters(program.index_names[used], taken)
        outer, known = workshop.letters(program.index_names[reader], set(taken)), len(workshop.additions)
        term: s.Node = s.Diff(s.Read(reader, outer), (s.Read(used, own),))
        if reader != self._scalar_root:
            term = summed(outer, times(s.Read(self._barred[reader], outer), term))
        adjoint = s.Define(s.Read(self._barred[used], own), workshop.work_out(term, reader, taken))
        if adjoint.body == s.Number(0) and used not in names_in(*(line.body for line in workshop.definition(reader))):
            return None
        return [adjoint, *(line for line in workshop.additions[known:] if isinstance(line, s.Define))]
