"""What each definition and function reads, and the order in which they can be worked out."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping

from ..algebra.graph import strongly_connected
from ..errors import TensorCalcError
from . import limits
from . import tree as s
from .advice import CHOOSE_BY_VALUE
from .recurrences import Recurrence, analyse
from .sites import StatementReads
from .starts import Starts


class Dependencies:
    """`order` groups definitions and formulas by cycle, dependencies first. `uses` has the tensors that each reads."""

    def __init__(
        self, reads: Mapping[str, list[StatementReads]], starts: Mapping[str, Starts], integers: Container[str]
    ) -> None:
        self._reads = reads
        self._edges: dict[str, dict[str, None]] = {}
        formulas = {name for name, group in reads.items() if isinstance(group[0].statement, s.Formula)}
        for name, group in reads.items():
            tensors = [site.name for line in group for site in line.sites if isinstance(site.node, s.Read | s.Call)]
            calls = [call.name for line in group for call in line.calls if call.name in formulas]
            self._edges[name] = dict.fromkeys([*tensors, *calls])
        self.order: list[tuple[str, ...]] = []
        self.recurrences: dict[str, Recurrence] = {}
        self.uses: dict[str, tuple[str, ...]] = {}
        self._group: dict[str, int] = {}
        written = {name: position for position, name in enumerate(reads)}
        for component in strongly_connected(reads, lambda name: [n for n in self._edges[name] if n in reads]):
            members = tuple(sorted(component, key=written.__getitem__))
            if len(members) > 1 or members[0] in self._edges[members[0]]:
                recurrence = analyse(members, reads, starts)
                members = recurrence.members
                self.recurrences.update(dict.fromkeys(members, recurrence))
            for name in members:
                self._group[name] = len(self.order)
                inner = [self.uses[other] if other in formulas else (other,) for other in self._edges[name]]
                self.uses[name] = tuple(dict.fromkeys(tensor for tensors in inner for tensor in tensors))
            self.order.append(members)
        self._check_formulas(formulas)
        self._check_derivatives(integers)

    def reached(self, names: Iterable[str], done: Container[str] = ()) -> dict[str, None]:
        """These names, and all the tensors and formulas that they read, without going through those that are `done`."""
        found = dict.fromkeys(name for name in names if name not in done)
        pending = list(found)
        for name in pending:
            more = [other for other in self._edges.get(name, ()) if other not in found and other not in done]
            found.update(dict.fromkeys(more))
            pending += more
        return found

    def groups_for(self, name: str, done: Container[str]) -> list[tuple[str, ...]]:
        """The groups of `order` that a name needs, and that are not `done`."""
        positions = {self._group[other] for other in self.reached([name], done) if other in self._group}
        return [self.order[position] for position in sorted(positions)]

    def _check_formulas(self, formulas: Container[str]) -> None:
        """Refuse a function that holds a diff, or that would grow too large when its calls are written out."""
        calls: dict[str, int] = {}
        for name in (group[0] for group in self.order if group[0] in formulas):
            [line] = self._reads[name]
            calls[name] = 1 + sum(calls.get(call.name, 0) for call in line.calls)
            if calls[name] > limits.FUNCTION_CALLS:
                cause = f"function {name} calls other formulas more than {limits.FUNCTION_CALLS} times in all"
                raise TensorCalcError(cause, line.statement.span, "Apply the functions in definitions instead.")
            for diff in line.diffs:
                fix = "Define the derivative as a tensor, or write f'(u) for that of a function."
                raise TensorCalcError("the formula of a function may not hold a diff", diff.span, fix)

    def _check_derivatives(self, integers: Container[str]) -> None:
        """Refuse a diff by an integer input, and one of too high an order.

        A diff adds to the order of those that it reads only if they may depend on its variable.
        """
        orders: dict[str, tuple[int, int]] = {}  # the highest order in a definition, and the last group with a diff

        def highest(names: Iterable[str]) -> tuple[int, int]:
            pairs = [(0, -1), *(orders[name] for name in names if name in orders)]
            return max(order for order, _ in pairs), max(group for _, group in pairs)

        for position, group in enumerate(self.order):
            order, latest = highest(other for name in group for other in self._edges[name])
            order_of: dict[int, int] = {}  # by the id of a diff; inner ones come first
            for diff in [diff for name in group for line in self._reads[name] for diff in line.diffs][::-1]:
                for variable in (variable for variable in diff.variables if variable.name in integers):
                    fix = f"Differentiate by a real input. {CHOOSE_BY_VALUE}"
                    raise TensorCalcError(
                        f"{variable.name} is used in a subscript or a condition, so it cannot vary", variable.span, fix
                    )
                parts = list(diff.body.walk())
                order_read, last_diff = highest(part.name for part in parts if isinstance(part, s.Read))
                may_depend = any(self._group.get(variable.name, -1) < last_diff for variable in diff.variables)
                order_nested = max(order_of.get(id(part), 0) for part in parts)
                order_of[id(diff)] = len(diff.variables) + max(order_read if may_depend else 0, order_nested)
                if order_of[id(diff)] > limits.ORDER:
                    cause = f"this derivative is of order {order_of[id(diff)]}, and the limit is {limits.ORDER}"
                    raise TensorCalcError(cause, diff.span, "Write a lower derivative's formula in place of its diff.")
                order, latest = max(order, order_of[id(diff)]), position
            orders.update(dict.fromkeys(group, (order, latest)))
