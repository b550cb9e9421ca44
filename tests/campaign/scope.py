"""The indices in force at a point of a statement, and random subscripts and conditions that are valid there."""

import itertools
import operator
from dataclasses import dataclass, replace

from .tree import Affine, Condition, Index, Tensor, atoms, sides

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


@dataclass(frozen=True)
class Scope:
    indices: tuple[Index, ...] = ()
    conditions: tuple[Condition, ...] = ()
    timed: tuple[tuple[Tensor, int, Index | Affine], ...] = ()  # in a recurrence: tensor, time axis, its subscript

    def binding(self, *indices):
        """The scope inside a reduction over `indices`, which hide any outer ones of the same name."""
        hidden = lambda subs: any(atom in indices for atom in atoms(subs))
        return Scope(
            (*(index for index in self.indices if index not in indices), *indices),
            tuple(condition for condition in self.conditions if not hidden(sides([condition]))),
            tuple(read for read in self.timed if not hidden([read[2]])),
        )

    def under(self, conditions):
        return replace(self, conditions=self.conditions + tuple(filter(is_static, conditions)))

    def of(self, dim):
        return [index for index in self.indices if index.dim == dim]

    def fits(self, sub, dim):
        """Whether a subscript stays within an axis wherever the conditions that bear on its indices hold.

        Conditions on other indices do not count even if they never hold: x[i+1] beside x[i] would still shorten i.
        """
        indices, conditions = set(atoms([sub])), []
        for _ in self.conditions:
            conditions = [c for c in self.conditions if not indices.isdisjoint(atoms(sides([c])))]
            indices.update(atoms(sides(conditions)))
        included = (point for point in points(atoms([sub, *sides(conditions)])) if holds(conditions, point))
        return all(0 <= value(sub, point) < dim.size for point in included)


def is_static(condition):
    return all(isinstance(atom, Index) for atom in atoms(sides([condition])))


def points(indices):
    indices = list(dict.fromkeys(indices))
    return (dict(zip(indices, at)) for at in itertools.product(*(range(index.dim.size) for index in indices)))


def value(sub, point):
    return point[sub] if isinstance(sub, Index) else sub.offset + sum(k * point[index] for k, index in sub.terms)


def holds(conditions, point):
    return all(COMPARISONS[c.op](value(c.left, point), value(c.right, point)) for c in conditions)


def leaves_an_entry(conditions, bound):
    """Whether a reduction over `bound` has an entry left, wherever the other indices stand."""
    if not all(map(is_static, conditions)):
        return False
    outer = [index for index in atoms(sides(conditions)) if index not in bound]
    return all(any(holds(conditions, at | inner) for inner in points(bound)) for at in points(outer))


def shifted(index, by):
    return Affine(((1, index),), by)


def arithmetic(rng, scope, dim):
    """A subscript with arithmetic for an axis of `dim`, which may leave its range."""
    index = rng.choice(scope.of(dim) * 2 + list(scope.indices))
    other = rng.choice(scope.indices)
    forms = [
        shifted(index, 1),
        shifted(index, -1),
        shifted(index, rng.choice([2, -2])),
        Affine(((-1, index),), 0, dim),
        Affine(((2, index),), rng.choice([0, 1, -1])),
    ]
    if other != index:
        forms += [
            Affine(((k, index), (m, other)), rng.choice([0, 0, -1, 1])) for k, m in [(1, 1), (1, 1), (2, 1), (1, -1)]
        ]
    return rng.choice(forms)
