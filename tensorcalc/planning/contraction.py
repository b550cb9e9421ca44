"""A sum of products of arrays, as pairwise steps. The order comes from opt_einsum."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache, reduce
from itertools import combinations
from typing import NamedTuple

from opt_einsum.paths import DynamicProgramming, greedy

from .. import ops
from ..algebra.indices import Dim, Index
from ..algebra.nodes import Rational
from . import plan
from .builder import Builder, Scaled, exact, union
from .cost import MULTIPLY_ADDS_PER_ENTRY
from .plan import LONG_ROW, SHORT_ROW, Operand

SEARCHED_OPERANDS = 7  # beyond this, the order is greedy
GRAM_OPERATIONS = 2_000_000  # below this, the test of the weights' signs costs more than the symmetry saves
GRAM_SIDE = 96  # and below this, scaling the factor does
MIRROR_DEPTH = 3  # how many products deep to look for the two halves of a symmetric one


class Piece(NamedTuple):
    """A factor, or a divisor."""

    operand: Operand
    divides: bool = False

    @property
    def labels(self) -> tuple[Index, ...]:
        return self.operand.labels


def contract(
    builder: Builder,
    scale: Rational,
    pieces: Sequence[Piece],
    kept: Sequence[Index],
    summed: Sequence[Index] = (),
    wish: Sequence[Index] = (),
) -> Scaled:
    """scale * Π pieces, summed over their labels that are not kept, and over all of `summed`.

    The result has only the kept labels that some piece has, in the order of `wish` where that costs nothing.
    """
    present = union(piece.operand for piece in pieces)
    counts = [Piece(builder.number(1, [(label.dim, 1)])) for label in summed if label not in present]
    scale, scalars, arrays = _split_scalars(builder, scale, [*counts, *pieces])
    keep = [*kept, *([builder.time] if builder.time else [])]
    arrays = _merged(builder, arrays, keep)
    if not arrays:
        return _scaled(builder, scale, scalars)
    shapes = [frozenset(_cost_labels(builder, piece)) for piece in arrays]
    path = _path(builder, shapes, keep)
    sizes = _sizes(builder, shapes, path, keep)
    host = min(reversed(range(len(sizes))), key=lambda k: sizes[k] * (1 if k == len(sizes) - 1 else 4))
    if host == len(sizes) - 1 or (scale == 1 and not scalars):
        host = -1
    else:
        scalars, scale = [Piece(builder.times(*_scaled(builder, scale, scalars)))], 1
    numbered = list(enumerate(arrays))
    for number, positions in enumerate(path, len(arrays)):
        taken = [numbered.pop(position) for position in sorted(positions, reverse=True)][::-1]
        a, b = [_multiply(builder, scalars[0], piece) if k == host else piece for k, piece in taken]
        numbered.append((number, _pair(builder, a, b, keep + union(piece.operand for _, piece in numbered), wish)))
    result = numbered[0][1]
    if host < 0 and (scalars or not exact(scale)):
        factor = _scaled(builder, scale, scalars)
        return Scaled(1, plain(builder, _multiply(builder, Piece(builder.times(*factor)), result)))
    if result.divides:
        return Scaled(1, builder.map(ops.divide, builder.number(scale), result.operand))
    return Scaled(scale, result.operand)


def _split_scalars(
    builder: Builder, scale: Rational, pieces: Sequence[Piece]
) -> tuple[Rational, list[Piece], list[Piece]]:
    """The scale, the pieces with no labels (their constants gathered in one), and the others."""
    coef = 1.0
    powers: dict[Dim, Rational] = {}
    scalars: list[Piece] = []
    arrays: list[Piece] = []
    for piece in pieces:
        step = builder.source.get(piece.operand.value)
        if isinstance(step, plan.Number) and not piece.divides:
            coef *= step.coef
            for dim, exponent in step.powers:
                powers[dim] = powers.get(dim, 0) + exponent
        else:
            (arrays if piece.labels or builder.varies(piece.operand) else scalars).append(piece)
    if coef != 1 or powers:
        scale, scalars = 1, [Piece(builder.times(scale, builder.number(coef, powers.items()))), *scalars]
    return scale, scalars, arrays


def _scaled(builder: Builder, scale: Rational, scalars: Sequence[Piece]) -> Scaled:
    if not scalars:
        return Scaled(1, builder.number(scale))
    product = reduce(lambda a, b: _multiply(builder, a, b), scalars)
    if product.divides:
        return Scaled(1, builder.map(ops.divide, builder.number(scale), product.operand))
    return Scaled(scale, product.operand) if exact(scale) else Scaled(1, builder.times(scale, product.operand))


def plain(builder: Builder, piece: Piece) -> Operand:
    """The piece as a factor."""
    return builder.map(ops.divide, builder.number(1), piece.operand) if piece.divides else piece.operand


def _cost_labels(builder: Builder, piece: Piece) -> list[Index]:
    """The labels of a piece, counting the time that a value inside a loop is repeated over."""
    return [*piece.labels, *([builder.time] if builder.time and piece.operand.value in builder.stepwise else [])]


def _merged(builder: Builder, pieces: Sequence[Piece], keep: Sequence[Index]) -> list[Piece]:
    """The pieces with those of one shape multiplied together, and each label that only one has summed."""
    groups: dict[frozenset[Index], list[Piece]] = {}
    uses: dict[Index, int] = dict.fromkeys(keep, 2)
    for piece in pieces:
        groups.setdefault(frozenset(_cost_labels(builder, piece)), []).append(piece)
    for labels in groups:
        for label in labels:
            uses[label] = uses.get(label, 0) + 1
    needed = [label for label, count in uses.items() if count > 1]
    merged = []
    for group in groups.values():
        group.sort(key=lambda p: (p.operand.value in builder.stepwise, p.divides, builder.serial(p.operand)))
        while len(group) > 2:
            pairs = combinations(range(min(len(group), SEARCHED_OPERANDS)), 2)
            known = ((i, j) for i, j in pairs if builder.has_product(group[i].operand, group[j].operand))
            i, j = next(known, (0, 1))
            b, a = group.pop(j), group.pop(i)
            group.insert(0, _multiply(builder, a, b))
        merged.append(_pair(builder, group[0], group[1], needed) if group[1:] else _summed(builder, group[0], needed))
    return merged if len(merged) == len(pieces) else _merged(builder, merged, keep)


def _path(builder: Builder, shapes: Sequence[frozenset[Index]], keep: Sequence[Index]) -> Sequence[tuple[int, ...]]:
    """Which two pieces to multiply, again and again. Their product goes to the end of the list."""
    if len(shapes) < 3:
        return [(0, 1)] * (len(shapes) - 1)
    labels = list(dict.fromkeys(label for shape in shapes for label in sorted(shape, key=lambda label: label.key)))
    numbers = {label: number for number, label in enumerate(labels)}
    return _search(
        tuple(frozenset(numbers[label] for label in shape) for shape in shapes),
        frozenset(numbers[label] for label in keep if label in numbers),
        tuple(max(builder.extents[label.dim], 2) for label in labels),
    )


@lru_cache(maxsize=1024)
def _search(
    inputs: tuple[frozenset[int], ...], output: frozenset[int], sizes: tuple[int, ...]
) -> list[tuple[int, ...]]:
    search = DynamicProgramming(f"combo-{MULTIPLY_ADDS_PER_ENTRY}", cost_cap=False, search_outer=True)
    path = (search if len(inputs) <= SEARCHED_OPERANDS else greedy)(list(inputs), output, dict(enumerate(sizes)))
    # Its steps may take one operand, or many: replay them as pairs.
    theirs, ours, pairs = list(range(len(inputs))), list(range(len(inputs))), []
    for positions in path:
        first, *others = [theirs.pop(position) for position in sorted(positions, reverse=True)]
        for other in others:
            pairs.append((ours.index(first), ours.index(other)))
            ours = [k for k in ours if k not in (first, other)] + [first]
        theirs.append(first)
    return list(pairs)


def _sizes(
    builder: Builder, shapes: Sequence[frozenset[Index]], path: Sequence[tuple[int, ...]], keep: Sequence[Index]
) -> list[int]:
    """The number of entries in each piece, then in each product along the path."""
    every, pending = list(shapes), list(shapes)
    for positions in path:
        a, b = [pending.pop(position) for position in sorted(positions, reverse=True)]
        pending.append((a | b) & frozenset(keep).union(*pending))
        every.append(pending[-1])
    return [builder.extents.volume(shape) for shape in every]


def _summed(builder: Builder, piece: Piece, needed: Collection[Index]) -> Piece:
    over = [label for label in piece.labels if label not in needed]
    return Piece(builder.fold("sum", plain(builder, piece), over)) if over else piece


def _multiply(builder: Builder, a: Piece, b: Piece) -> Piece:
    if a.divides != b.divides:
        top, bottom = (b, a) if a.divides else (a, b)
        return Piece(builder.map(ops.divide, top.operand, bottom.operand))
    if a.operand == b.operand:
        return Piece(builder.map(ops.square, a.operand), a.divides)
    return Piece(builder.map(ops.multiply, a.operand, b.operand), a.divides)


def _pair(builder: Builder, a: Piece, b: Piece, needed: Sequence[Index], wish: Sequence[Index] = ()) -> Piece:
    """The product of two pieces, summed over the labels that are not needed."""
    a, b = _summed(builder, a, [*needed, *b.labels]), _summed(builder, b, [*needed, *a.labels])
    over = [label for label in a.labels if label not in needed]
    if not over:
        return _multiply(builder, a, b)
    if (a.divides or b.divides) and set(a.labels) == set(b.labels):
        return _summed(builder, _multiply(builder, a, b), needed)
    x, y = plain(builder, a), plain(builder, b)
    labels = _layout(builder, x, y, over, wish)
    special = None
    if not builder.in_loop([x, y]):
        special = _solve(builder, x, y, over) or _solve(builder, y, x, over) or _gram(builder, x, y, over, labels)
    return Piece(special or builder.emit(plan.Contract, labels, (x, y)))


def _layout(builder: Builder, a: Operand, b: Operand, over: Sequence[Index], wish: Sequence[Index]) -> list[Index]:
    """An order for a contraction's labels that matmul can write without copying its larger operand."""
    volume = builder.extents.volume
    big, small = (a, b) if volume(a.labels) >= volume(b.labels) else (b, a)
    batch = [label for label in big.labels if label in small.labels and label not in over]
    others = [label for label in small.labels if label not in big.labels]
    own = [label for label in big.labels if label not in small.labels]
    cut = min(big.labels.index(label) for label in over)
    before = [label for label in own if big.labels.index(label) < cut]
    after = own[len(before) :]
    copy_is_dear = volume(over) > volume(others) or volume(after) >= LONG_ROW * SHORT_ROW
    if before and big.labels[-1] in after and volume(after) >= LONG_ROW and copy_is_dear:
        return batch + before + others + after
    if not own or not others:
        return batch + own + others
    if own[-1] in wish and others[-1] in wish:
        own_first = wish.index(own[-1]) < wish.index(others[-1])
    else:
        own_first = bool(before) or small.labels[0] in over
    return batch + (own + others if own_first else others + own)


def _solve(builder: Builder, inverse: Operand, other: Operand, over: Sequence[Index]) -> Operand | None:
    """A product with an inverse as a solve, if it is one."""
    step = builder.source.get(inverse.value)
    if not (isinstance(step, plan.Call) and step.op is ops.inv and len(inverse.labels) == 2 and len(over) == 1):
        return None
    row, column = inverse.labels
    free = row if column in over else column
    if free in other.labels:
        return None
    labels = [free, *(label for label in other.labels if label not in over)]
    factors = Operand(step.args[0].value, inverse.labels)
    return builder.emit(plan.Solve, labels, (factors, other), free is not row)


def _gram(builder: Builder, a: Operand, b: Operand, over: Sequence[Index], labels: Sequence[Index]) -> Operand | None:
    """The contraction as Z.T @ diag(w) @ Z, if the operands differ only by weights on the summed labels."""
    volume = builder.extents.volume
    own = [label for label in a.labels if label not in over]
    if volume(own) < GRAM_SIDE or volume([*labels, *over]) < GRAM_OPERATIONS or any(i in b.labels for i in own):
        return None
    (left, left_weights), (right, right_weights) = _parts(builder, a, over), _parts(builder, b, over)
    if [(p.operand.value, p.divides) for p in left] != [(p.operand.value, p.divides) for p in right]:
        return None
    mirror = {label: label for label in over}
    for label, image in zip((i for p in left for i in p.labels), (i for p in right for i in p.labels)):
        if mirror.setdefault(label, image) is not image:
            return None
    if len(set(mirror.values())) != len(mirror):
        return None
    if len(right_weights) < len(left_weights):
        a, left, mirror = b, right, {image: label for label, image in mirror.items()}
        left_weights, right_weights = right_weights, left_weights
    # Weights that both sides have stay in Z.
    if all(weight in right_weights for weight in left_weights) and len(set(left_weights)) == len(left_weights):
        z, weights = a, list(right_weights)
        for shared in left_weights:
            weights.remove(shared)
    else:
        z, weights = _product(builder, left), left_weights + right_weights
    if any(label not in z.labels for label in over):
        return None
    sides = [z, Operand(z.value, tuple(mirror[label] for label in z.labels))]
    if labels[0] not in z.labels:
        sides.reverse()
    order = [label for side in sides for label in side.labels if label not in over]
    if not weights:
        return builder.emit(plan.Contract, order, sides)
    weight = _product(builder, weights)
    if not weight.labels:
        return builder.map(ops.multiply, weight, builder.emit(plan.Contract, order, sides))
    return builder.emit(plan.Gram, order, (*sides, weight))


def _parts(builder: Builder, operand: Operand, over: Sequence[Index]) -> tuple[list[Piece], list[Piece]]:
    """What an operand is the product of: the factors that have a label of their own, and the weights."""
    parts, weights, pending = [], [], [(Piece(operand), 0)]
    for piece, depth in pending:
        if all(label in over for label in piece.labels):
            weights.append(piece)
        elif depth < MIRROR_DEPTH and (factors := builder.factors(piece.operand)):
            pending += [(Piece(x, divides != piece.divides), depth + _is_wide(factors, over)) for x, divides in factors]
        else:
            parts.append(piece)
    return sorted(parts, key=lambda part: builder.serial(part.operand)), weights


def _is_wide(factors: Sequence[tuple[Operand, bool]], over: Sequence[Index]) -> bool:
    """Whether none of the factors is a weight."""
    return all(any(label not in over for label in operand.labels) for operand, _ in factors)


def _product(builder: Builder, pieces: Sequence[Piece]) -> Operand:
    return plain(builder, reduce(lambda a, b: _multiply(builder, a, b), pieces))
