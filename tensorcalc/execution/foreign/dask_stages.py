"""Steps that are cut the same way, and follow each other, share one task a chunk."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...algebra.indices import Dim
from ...errors import Span, TensorCalcError
from ...planning.plan import Value
from ...runtime.checks import Refused
from .dask_kernels import Kernel, Port, function_of


@dataclass(frozen=True)
class Call:
    """One kernel in a task. `reads` and `lengths` are positions among the task's values and along its grid."""

    source: str
    reads: list[int]
    writes: list[int]
    callables: list[Any]
    lengths: list[int]


@dataclass(frozen=True)
class Task:
    """What runs on each chunk of a stage. Its arguments are a ruler for each axis of the grid, then the chunks."""

    calls: list[Call]
    rank: int
    given: list[int]
    kept: list[int]
    dtype: Any
    spans: Mapping[str, Span | None]

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        values = dict(zip(self.given, map(np.asarray, arguments[self.rank :])))
        last_reader = {slot: call for call in self.calls for slot in call.reads if slot not in self.kept}
        for call in self.calls:
            lengths = [len(arguments[axis]) for axis in call.lengths]
            try:
                with np.errstate(all="ignore"):
                    results = function_of(call.source)(
                        *[values[s] for s in call.reads], *call.callables, self.dtype, *lengths
                    )
            except Refused as error:
                raise TensorCalcError(str(error), self.spans.get(error.args[1])) from None
            values.update(zip(call.writes, map(np.asarray, results)))
            for slot in call.reads:
                if last_reader.get(slot) is call:
                    values.pop(slot, None)
        return tuple(values[slot] for slot in self.kept)


@dataclass(eq=False)
class Stage:
    """Kernels over one grid of chunks. Ports here count their axes along that grid."""

    grid: list[Dim]
    calls: list[Call] = field(default_factory=list)
    slots: dict[Port, int] = field(default_factory=dict)
    given: list[Port] = field(default_factory=list)
    written: dict[Value, tuple[Port, str]] = field(default_factory=dict)

    def placement(self, new: Kernel) -> list[int] | None:
        """The axis of the grid for each of a kernel's, if it can run here on the chunks that the stage writes."""
        pairs = set()
        for port in new.reads:
            if port.value in self.written:
                own = self.written[port.value][0].axes
                if sum(axis is not None for axis in own) < len(self.grid):
                    return None
                pairs |= set(zip(port.axes, own)) - {(None, None)}
        onto = dict(pairs)
        if not len(pairs) == len(self.grid) == len(new.grid) or {*onto} != {*onto.values()} or None in onto:
            return None
        return [onto[axis] for axis in range(len(onto))] if len(onto) == len(pairs) else None  # type: ignore[misc]

    def add(self, new: Kernel, placement: Sequence[int], callables: Mapping[str, Any]) -> None:
        def placed(port: Port) -> Port:
            return Port(port.value, tuple(None if axis is None else placement[axis] for axis in port.axes))

        reads, writes = list(map(placed, new.reads)), list(map(placed, new.writes))
        self.given += [port for port in dict.fromkeys(reads) if port not in self.slots]
        slots = [[self.slots.setdefault(port, len(self.slots)) for port in ports] for ports in (reads, writes)]
        self.written |= {port.value: (port, new.combination) for port in writes}
        self.calls.append(Call(new.source, slots[0], slots[1], [callables[f] for f in new.functions], list(placement)))
