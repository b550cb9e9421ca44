"""The order in which each node's axes should lie in memory, so that elementwise steps run along it."""

from __future__ import annotations

from collections.abc import Sequence

from ..algebra.indices import Dim, Index
from ..algebra.nodes import Node, State, Tensor


def preferred_orders(nodes: Sequence[Node]) -> dict[Node, Sequence[Index]]:
    """An order for some or all of the axes of some of the nodes, which are given dependencies first.

    A tensor keeps the user's order. Any other node follows a reader that has all its axes, or else a tensor of the
    same sizes, as an adjoint does its primal.
    """
    tensors = [node for node in nodes if isinstance(node, State) or (isinstance(node, Tensor) and node.name)]
    orders: dict[Node, Sequence[Index]] = {tensor: tensor.axes for tensor in tensors}
    order_by_dims: dict[frozenset[Dim], tuple[Dim, ...]] = {frozenset(t.dims): t.dims for t in reversed(tensors)}
    for node in [*tensors, *reversed(nodes)]:
        dims = frozenset(node.dims)
        if len(orders.get(node, ())) < len(node.axes) == len(dims) and dims in order_by_dims:
            orders[node] = sorted(node.axes, key=lambda axis: order_by_dims[dims].index(axis.dim))
        for child in node.children:
            axes = dict(zip(child.subs, child.node.axes))
            order = [axes[index] for index in orders.get(node, ()) if index in axes]
            if len(order) > len(orders.get(child.node, ())):
                orders[child.node] = order
    return orders
