"""Union-find."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Partition(Generic[T]):
    """Classes of items, each alone at first. Indexing gives the representative of an item's class."""

    def __init__(self) -> None:
        self._parent: dict[T, T] = {}

    def __getitem__(self, item: T) -> T:
        parent = self._parent
        while item in parent:
            parent[item] = item = parent.get(parent[item], parent[item])
        return item

    def join(self, first: T, second: T) -> None:
        """Merge the classes of two items. The representative of the second class represents the result."""
        first, second = self[first], self[second]
        if first != second:
            self._parent[first] = second
