"""Arrays whose axes have labels, so that they line up by name and gain an axis only when they vary along it."""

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


class Field(NamedTuple):
    array: Any
    labels: tuple[Label, ...] = ()

    @property
    def sizes(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.array.shape)) if self.labels else {}

    def along(self, labels: Sequence[Label]) -> Any:
        """The array with its axes in this order, and of length 1 for the labels that it lacks."""
        if not self.labels or self.labels == labels:
            return self.array
        order = [self.labels.index(label) for label in labels if label in self.labels]
        return self.array.transpose(order)[tuple(slice(None) if label in self.labels else None for label in labels)]

    def filled(self, sizes: Mapping[Any, int]) -> Field:
        """The field with these axes last, repeated along those that it lacks."""
        full = {label: size for label, size in self.sizes.items() if label not in sizes} | dict(sizes)
        return Field(np.broadcast_to(self.along(tuple(full)), affordable(full.values())), tuple(full))

    def renamed(self, names: Mapping[Any, Any]) -> Field:
        return Field(self.array, tuple(names.get(label, label) for label in self.labels))


def constant(value: Any) -> Field:
    return Field(np.float64(value))


NAN, ZERO = constant(np.nan), constant(0)


def largest(array: Any) -> float:
    """The greatest finite magnitude, or 0."""
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


def affordable(sizes: Iterable[int]) -> tuple[int, ...]:
    shape = tuple(sizes)
    if math.prod(shape) > MOST_ENTRIES:
        raise TooLarge
    return shape


def joint_sizes(fields: Iterable[Field]) -> dict[Label, int]:
    return {label: size for field in fields if field.labels for label, size in zip(field.labels, field.array.shape)}


def apply(function: Callable[..., Any], *fields: Field) -> Field:
    """An elementwise function of fields."""
    sizes = joint_sizes(fields)
    affordable(sizes.values())
    labels = tuple(sizes)
    return Field(function(*[field.along(labels) for field in fields]), labels)


def chain(function: Callable[[Any, Any], Any], fields: Sequence[Field]) -> Field:
    """An elementwise function of two fields, applied from left to right."""
    return functools.reduce(functools.partial(apply, function), fields)


def fold(function: Callable[..., Any], field: Field, over: Mapping[Any, int], **options: Any) -> Field:
    """A NumPy reduction along the axes `over`."""
    array, labels = field.filled(over)
    kept = len(labels) - len(over)
    return Field(function(array, axis=tuple(range(kept, len(labels))), **options), labels[:kept])


def contract(factors: Sequence[Field], over: Mapping[Any, int]) -> Field:
    """The product of the factors, summed along the axes `over`, each as soon as no other factor has it."""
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
        affordable(sizes[label] for label in kept)
        operands = [x for f in (result, factor) for x in (f.array, [numbers[label] for label in f.labels])]
        large = math.prod(sizes[label] for label in numbers) > 20_000
        result = Field(np.einsum(*operands, [numbers[label] for label in kept], optimize=large), kept)
    return result


def take(field: Field, positions: Mapping[Any, Field], outside: float = np.nan) -> Field:
    """The field read at these positions along some of its axes, and `outside` where one is out of range."""
    sizes = field.sizes
    chosen = {label: position for label, position in positions.items() if label in sizes}
    if not chosen:
        return field
    inside = {label: Field((at.array >= 0) & (at.array < sizes[label]), at.labels) for label, at in chosen.items()}
    index = [
        apply(np.where, inside[label], chosen[label], Field(0)) if label in chosen else Field(np.arange(n), (label,))
        for label, n in sizes.items()
    ]
    array = field.array if field.array.size else np.zeros([max(n, 1) for n in sizes.values()])
    result = apply(lambda *at: array[tuple(np.asarray(a, np.intp) for a in at)], *index)
    for mask in inside.values():
        if not np.all(mask.array):
            result = apply(np.where, mask, result, constant(outside))
    return result
