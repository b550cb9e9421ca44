"""Arrays whose axes have labels, so that they line up by name and gain an axis only when they vary along it.

The value of `W[i,j] * x[j]` has the labels "i" and "j". A whole tensor has the labels 0, 1, …, and an axis that the
evaluator adds for itself, such as the two sides of a central difference, is labelled by a fresh `object()`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Label: TypeAlias = Hashable

MOST_ENTRIES = 1 << 22


class TooLarge(Exception):
    """An intermediate array would have more than MOST_ENTRIES entries."""

    reason = "the arrays are too large"


class Labelled(NamedTuple):
    """An array with one label for each axis."""

    array: Any
    labels: tuple[Label, ...] = ()

    @property
    def sizes(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.array.shape)) if self.labels else {}

    def aligned(self, labels: Sequence[Label]) -> Any:
        """The plain array with its axes in this order, and of length 1 for the labels that it lacks."""
        if not self.labels or self.labels == labels:
            return self.array
        order = [self.labels.index(label) for label in labels if label in self.labels]
        return self.array.transpose(order)[tuple(slice(None) if label in self.labels else None for label in labels)]

    def broadcast(self, sizes: Mapping[Any, int]) -> Labelled:
        """The same values with these axes last, repeated along those that it lacks."""
        full = {label: size for label, size in self.sizes.items() if label not in sizes} | dict(sizes)
        return Labelled(np.broadcast_to(self.aligned(tuple(full)), checked_shape(full.values())), tuple(full))

    def renamed(self, names: Mapping[Any, Any]) -> Labelled:
        return Labelled(self.array, tuple(names.get(label, label) for label in self.labels))


def constant(value: Any) -> Labelled:
    return Labelled(np.float64(value))


NAN, ZERO = constant(np.nan), constant(0)


def magnitude(array: Any) -> float:
    """The greatest finite absolute value, or 0."""
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


def checked_shape(sizes: Iterable[int]) -> tuple[int, ...]:
    """The sizes as a shape. Raises TooLarge if an array of that shape would be."""
    shape = tuple(sizes)
    if math.prod(shape) > MOST_ENTRIES:
        raise TooLarge
    return shape


def joint_sizes(values: Iterable[Labelled]) -> dict[Label, int]:
    """The size of each label that any of the values has."""
    return {label: size for value in values if value.labels for label, size in zip(value.labels, value.array.shape)}


def apply(function: Callable[..., Any], *values: Labelled) -> Labelled:
    """An elementwise function, broadcast by label."""
    sizes = joint_sizes(values)
    checked_shape(sizes.values())
    labels = tuple(sizes)
    return Labelled(function(*[value.aligned(labels) for value in values]), labels)


def apply_in_turn(function: Callable[[Any, Any], Any], values: Sequence[Labelled]) -> Labelled:
    """An elementwise function of two arguments, applied from left to right: (a + b) + c."""
    return functools.reduce(functools.partial(apply, function), values)


def reduce_along(function: Callable[..., Any], value: Labelled, over: Mapping[Any, int], **options: Any) -> Labelled:
    """A NumPy reduction along the axes `over`."""
    array, labels = value.broadcast(over)
    kept = len(labels) - len(over)
    return Labelled(function(array, axis=tuple(range(kept, len(labels))), **options), labels[:kept])


def contract(factors: Sequence[Labelled], over: Mapping[Any, int]) -> Labelled:
    """The product of the factors, summed along the axes `over`.

    The order is greedy: the next factor is the one that adds the fewest entries, and an axis is summed as soon as no
    waiting factor has it.
    """
    sizes = joint_sizes(factors)
    result = constant(math.prod(size for label, size in over.items() if label not in sizes))
    waiting = list(factors)
    while waiting:
        growth = [math.prod(sizes[label] for label in f.labels if label not in result.labels) for f in waiting]
        factor = waiting.pop(growth.index(min(growth)) if result.labels else 0)
        numbers = {label: n for n, label in enumerate(dict.fromkeys(result.labels + factor.labels))}
        kept = tuple(label for label in numbers if label not in over or any(label in f.labels for f in waiting))
        if len(kept) == len(numbers):
            result = apply(np.multiply, result, factor)
            continue
        checked_shape(sizes[label] for label in kept)
        operands = [x for f in (result, factor) for x in (f.array, [numbers[label] for label in f.labels])]
        is_large = math.prod(sizes[label] for label in numbers) > 20_000
        result = Labelled(np.einsum(*operands, [numbers[label] for label in kept], optimize=is_large), kept)
    return result


def take(value: Labelled, positions: Mapping[Any, Labelled], outside: float = np.nan) -> Labelled:
    """The value read at these positions along some of its axes, and `outside` where one is out of range."""
    sizes = value.sizes
    chosen = {label: position for label, position in positions.items() if label in sizes}
    if not chosen:
        return value
    inside = {label: Labelled((at.array >= 0) & (at.array < sizes[label]), at.labels) for label, at in chosen.items()}

    def subscript(label: Label) -> Labelled:
        if label in chosen:
            return apply(np.where, inside[label], chosen[label], Labelled(0))
        return Labelled(np.arange(sizes[label]), (label,))

    array = value.array if value.array.size else np.zeros([max(n, 1) for n in sizes.values()])
    result = apply(lambda *at: array[tuple(np.asarray(a, np.intp) for a in at)], *map(subscript, sizes))
    for mask in inside.values():
        if not np.all(mask.array):
            result = apply(np.where, mask, result, constant(outside))
    return result
