"""Finding and replacing parts of syntax trees."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from ...syntax.tree import Define, Diff, Index, Node, Read, Size

N = TypeVar("N", bound=Node)


def names_in(*nodes: Node) -> list[str]:
    """The tensors that the nodes read."""
    return list(dict.fromkeys(part.name for node in nodes for part in node.walk() if isinstance(part, Read)))


def indices_in(*nodes: Node) -> set[str]:
    return {part.name for node in nodes for part in node.walk() if isinstance(part, Index)}


def diffs_in(node: Node) -> list[Diff]:
    return [part for part in node.walk() if isinstance(part, Diff)]


def is_general(statement: Define) -> bool:
    """Whether the statement is not the start of a recurrence."""
    return all(isinstance(sub, Index) for sub in statement.target.subs)


def replaced(node: Node, *pairs: tuple[Node, Node]) -> Node:
    """The node with the second of each pair where the first stands: that very object, not an equal one."""
    return next((new for old, new in pairs if old is node), None) or node.map(lambda child: replaced(child, *pairs))


def renamed(node: N, kind: type[Read | Index | Size], names: Mapping[str, str]) -> N:
    node = node.map(lambda child: renamed(child, kind, names))
    name = getattr(node, "name", "")
    return node.replace(name=names[name]) if type(node) is kind and name in names else node
