"""Plans a product of arrays, summed over some labels, as pairwise steps. The order comes from opt_einsum."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache, reduce
from itertools import combinations

from opt_einsum.paths import DynamicProgramming, greedy

from .. import ops
from ..algebra.indices import Dim, Index
from ..algebra.nodes import Rational
from . import plan
from .builder import PlanBuilder, Scaled, is_exact, union
from .cost import MULTIPLY_ADDS_PER_ENTRY
from .plan import LONG_ROW, SHORT_ROW, Operand
from .ratios import Multiplier, as_ratios

SEARCHED_OPERANDS = 7  # beyond this, the order is greedy

# Z.T @ diag(w) @ Z is symmetric, so half of it suffices; but w must be tested for signs, and Z scaled by its root.
GRAM_OPERATIONS = 2_000_000  # with fewer multiplications, the test costs more than the symmetry saves
GRAM_SIDE = 96  # with fewer columns in Z, the scaling does
GRAM_DEPTH = 3  # how many elementwise products deep to look for the two copies of Z


def contract(
    builder: PlanBuilder,
    scale: Rational,
    multipliers: Sequence[Multiplier],
    kept: Sequence[Index],
    summed: Sequence[Index] = (),
    preferred: Sequence[Index] = (),
) -> Scaled:
    """scale * Π multipliers, summed over their labels that are not kept, and over all of `summed`.

    The result has only the kept labels that some multiplier has, in the `preferred` order where that costs nothing.
    """
    if any(multiplier.divides for multiplier in multipliers):  # a sum over one multiplier is smaller to divide
        uses = Counter([*kept, builder.time, *(label for multiplier in multipliers for label in multiplier.labels)])
        shared = [label for label in union(multiplier.operand for multiplier in multipliers) if uses[label] > 1]
        summed = [label for label in summed if uses[label] != 1]
        multipliers = [_summed(builder, multiplier, shared) for multiplier in multipliers]
    scale, multipliers, last_divisors = as_ratios(builder, scale, multipliers, kept)
    scale, result = _in_cheapest_order(builder, scale, multipliers, kept, summed, preferred)
    for divisor in last_divisors:
        result = builder.divide(result, divisor)
    return Scaled(scale, result)


def _in_cheapest_order(
    builder: PlanBuilder,
    scale: Rational,
    multipliers: Sequence[Multiplier],
    kept: Sequence[Index],
    summed: Sequence[Index],
    preferred: Sequence[Index],
) -> Scaled:
    present = union(multiplier.operand for multiplier in multipliers)
    counts = [Multiplier(builder.number(1, [(label.dim, 1)])) for label in summed if label not in present]
    scale, scalars, arrays = _split_scalars(builder, scale, [*counts, *multipliers])
    keep = [*kept, *([builder.time] if builder.time else [])]
    arrays = _merged(builder, _with_solves(builder, arrays, keep), keep)
    if not arrays:
        return _scaled(builder, scale, scalars)
    shapes = [frozenset(_cost_labels(builder, multiplier)) for multiplier in arrays]
    path = _path(builder, shapes, keep)
    sizes = _sizes(builder, shapes, path, keep)
    # The scalars go into the smallest array on the way. That is the result, unless another is far smaller.
    last = len(sizes) - 1
    smallest = min(reversed(range(len(sizes))), key=lambda k: sizes[k] * (1 if k == last else 4))
    scaled_at = None
    if smallest != last and (scale != 1 or scalars):
        scaled_at = smallest
        scalars, scale = [Multiplier(builder.times(*_scaled(builder, scale, scalars)))], 1
    numbered = list(enumerate(arrays))
    for number, positions in enumerate(path, len(arrays)):
        taken = [numbered.pop(position) for position in sorted(positions, reverse=True)][::-1]
        a, b = [_multiply(builder, scalars[0], multiplier) if k == scaled_at else multiplier for k, multiplier in taken]
        numbered.append(
            (number, _pair(builder, a, b, keep + union(multiplier.operand for _, multiplier in numbered), preferred))
        )
    result = numbered[0][1]
    if scaled_at is None and (scalars or not is_exact(scale)):
        factor = _scaled(builder, scale, scalars)
        return Scaled(1, as_factor(builder, _multiply(builder, Multiplier(builder.times(*factor)), result)))
    if result.divides:
        return Scaled(1, builder.map(ops.divide, builder.number(scale), result.operand))
    return Scaled(scale, result.operand)


def _split_scalars(
    builder: PlanBuilder, scale: Rational, multipliers: Sequence[Multiplier]
) -> tuple[Rational, list[Multiplier], list[Multiplier]]:
    """The scale, the multipliers with no labels (their constants gathered in one), and the others."""
    coef = 1.0
    powers: dict[Dim, Rational] = {}
    scalars: list[Multiplier] = []
    arrays: list[Multiplier] = []
    for multiplier in multipliers:
        step = builder.source.get(multiplier.operand.value)
        if isinstance(step, plan.Number) and not multiplier.divides:
            coef *= step.coef
            for dim, exponent in step.powers:
                powers[dim] = powers.get(dim, 0) + exponent
        else:
            (arrays if multiplier.labels or builder.varies(multiplier.operand) else scalars).append(multiplier)
    if coef != 1 or powers:
        scale, scalars = 1, [Multiplier(builder.times(scale, builder.number(coef, powers.items()))), *scalars]
    return scale, scalars, arrays


def _scaled(builder: PlanBuilder, scale: Rational, scalars: Sequence[Multiplier]) -> Scaled:
    if not scalars:
        return Scaled(1, builder.number(scale))
    product = reduce(lambda a, b: _multiply(builder, a, b), scalars)
    if product.divides:
        return Scaled(1, builder.map(ops.divide, builder.number(scale), product.operand))
    return Scaled(scale, product.operand) if is_exact(scale) else Scaled(1, builder.times(scale, product.operand))


def as_factor(builder: PlanBuilder, multiplier: Multiplier) -> Operand:
    """The operand to multiply by: the reciprocal, for a divisor."""
    return builder.map(ops.divide, builder.number(1), multiplier.operand) if multiplier.divides else multiplier.operand


def _cost_labels(builder: PlanBuilder, multiplier: Multiplier) -> list[Index]:
    """The labels of a multiplier, counting the time that a value inside a loop is repeated over."""
    return [
        *multiplier.labels,
        *([builder.time] if builder.time and multiplier.operand.value in builder.per_pass else []),
    ]


def _merged(builder: PlanBuilder, multipliers: Sequence[Multiplier], keep: Sequence[Index]) -> list[Multiplier]:
    """Multiply together the multipliers that have the same labels, and sum each label that only one of them has."""
    groups: dict[frozenset[Index], list[Multiplier]] = {}
    uses: dict[Index, int] = dict.fromkeys(keep, 2)
    for multiplier in multipliers:
        groups.setdefault(frozenset(_cost_labels(builder, multiplier)), []).append(multiplier)
    for labels in groups:
        for label in labels:
            uses[label] = uses.get(label, 0) + 1
    needed = [label for label, count in uses.items() if count > 1]
    merged = []
    for group in groups.values():
        group.sort(key=lambda p: (p.operand.value in builder.per_pass, p.divides, builder.serial(p.operand)))
        while len(group) > 2:
            pairs = combinations(range(min(len(group), SEARCHED_OPERANDS)), 2)
            known = ((i, j) for i, j in pairs if builder.has_product(group[i].operand, group[j].operand))
            i, j = next(known, (0, 1))
            b, a = group.pop(j), group.pop(i)
            group.insert(0, _multiply(builder, a, b))
        merged.append(_pair(builder, group[0], group[1], needed) if group[1:] else _summed(builder, group[0], needed))
    return merged if len(merged) == len(multipliers) else _merged(builder, merged, keep)


def _with_solves(builder: PlanBuilder, arrays: list[Multiplier], keep: Sequence[Index]) -> list[Multiplier]:
    """The arrays, where an inverse that is summed on both sides has met one side, as in B[a,c] * inv(K)[a,b] * B[b,c].

    The cheapest order would form B Bᵀ, and multiply it entry by entry with the explicit inverse.
    """
    for matrix in arrays:
        if matrix.divides or not builder.inversion(matrix.operand) or not set(matrix.labels[-2:]).isdisjoint(keep):
            continue
        others = [array for array in arrays if array is not matrix]
        rows, columns = ([array for array in others if label in array.labels] for label in matrix.labels[-2:])
        if len(rows) == len(columns) == 1 and rows[0] is not columns[0]:
            side = min(rows + columns, key=lambda array: builder.extents.volume(array.labels))
            rest = [array for array in others if array is not side]
            solution = _pair(builder, matrix, side, [*keep, *union(array.operand for array in rest)])
            return _with_solves(builder, [solution, *rest], keep)
    return arrays


def _path(builder: PlanBuilder, shapes: Sequence[frozenset[Index]], keep: Sequence[Index]) -> Sequence[tuple[int, ...]]:
    """Which two multipliers to multiply, again and again. Their product goes to the end of the list."""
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
    """The path for operands with these numbered labels, whose sizes are given."""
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
    builder: PlanBuilder, shapes: Sequence[frozenset[Index]], path: Sequence[tuple[int, ...]], keep: Sequence[Index]
) -> list[int]:
    """The number of entries in each multiplier, then in each product along the path."""
    every, pending = list(shapes), list(shapes)
    for positions in path:
        a, b = [pending.pop(position) for position in sorted(positions, reverse=True)]
        pending.append((a | b) & frozenset(keep).union(*pending))
        every.append(pending[-1])
    return [builder.extents.volume(shape) for shape in every]


def _summed(builder: PlanBuilder, multiplier: Multiplier, needed: Collection[Index]) -> Multiplier:
    over = [label for label in multiplier.labels if label not in needed]
    return Multiplier(builder.fold("sum", as_factor(builder, multiplier), over)) if over else multiplier


def _multiply(builder: PlanBuilder, a: Multiplier, b: Multiplier) -> Multiplier:
    if a.divides != b.divides:
        top, bottom = (b, a) if a.divides else (a, b)
        return Multiplier(builder.divide(top.operand, bottom.operand))
    if a.operand == b.operand:
        return Multiplier(builder.map(ops.square, a.operand), a.divides)
    return Multiplier(builder.map(ops.multiply, a.operand, b.operand), a.divides)


def _pair(
    builder: PlanBuilder, a: Multiplier, b: Multiplier, needed: Sequence[Index], preferred: Sequence[Index] = ()
) -> Multiplier:
    """The product of two multipliers, summed over the labels that are not needed."""
    a, b = _summed(builder, a, [*needed, *b.labels]), _summed(builder, b, [*needed, *a.labels])
    over = [label for label in a.labels if label not in needed]
    if not over:
        return _multiply(builder, a, b)
    if (a.divides or b.divides) and set(a.labels) == set(b.labels):
        return _summed(builder, _multiply(builder, a, b), needed)
    x, y = as_factor(builder, a), as_factor(builder, b)
    labels = _layout(builder, x, y, over, preferred)
    special = _solve(builder, x, y, over) or _solve(builder, y, x, over)
    if not (special or builder.in_loop([x, y])):
        special = _gram(builder, x, y, over, labels)
    return Multiplier(special or builder.emit(plan.Contract, labels, (x, y)))


def _layout(
    builder: PlanBuilder, a: Operand, b: Operand, over: Sequence[Index], preferred: Sequence[Index]
) -> list[Index]:
    """An order for a contraction's labels that matmul can write without copying its larger operand."""
    volume = builder.extents.volume
    big, small = (a, b) if volume(a.labels) >= volume(b.labels) else (b, a)
    batch = [label for label in big.labels if label in small.labels and label not in over]
    others = [label for label in small.labels if label not in big.labels]
    own = [label for label in big.labels if label not in small.labels]
    cut = min(big.labels.index(label) for label in over)
    before = [label for label in own if big.labels.index(label) < cut]
    after = own[len(before) :]
    # With the summed labels in the middle of the larger operand, a stack of products spares copying it.
    copy_is_dear = volume(over) > volume(others) or volume(after) >= LONG_ROW * SHORT_ROW
    if before and big.labels[-1] in after and volume(after) >= LONG_ROW and copy_is_dear:
        return batch + before + others + after
    if not own or not others:
        return batch + own + others
    if own[-1] in preferred and others[-1] in preferred:
        own_first = preferred.index(own[-1]) < preferred.index(others[-1])
    else:
        own_first = bool(before) or small.labels[0] in over
    return batch + (own + others if own_first else others + own)


def _solve(builder: PlanBuilder, matrix: Operand, other: Operand, over: Sequence[Index]) -> Operand | None:
    """inv(A) @ B as a solve, for one matrix A or for each of a stack; or None, if it is no such product.

    In `s * inv(A)[i,j] * B[j,k]`, the inverse may have been scaled first. Then B or the solution is scaled instead.
    """
    inverse, weights = _without_weights(builder, matrix)
    step = builder.inversion(inverse)
    if step is None:
        return None
    *batch, row, column = inverse.labels
    free, summed = (row, column) if column in over else (column, row)
    if summed not in over or free in other.labels or any({row, column} <= {*weight.labels} for weight in weights):
        return None
    other = _product(builder, [Multiplier(other), *(weight for weight in weights if summed in weight.labels)])
    factors = Operand(step.args[0].value, inverse.labels)
    if builder.time in batch and builder.in_loop([other]):  # factors cannot be sliced, so each pass makes its own
        whole = builder.source[factors.value]
        assert isinstance(whole, plan.Factorise)
        details = whole.op, whole.symmetric, whole.name, whole.guarded
        stack = Operand(whole.args[0].value, inverse.labels)
        factors = builder.emit(plan.Factorise, stack.labels, (stack,), *details, kind="factors", inside=True)
        batch = list(factors.labels[:-2])
    labels = [*batch, free, *(label for label in other.labels if label not in inverse.labels)]
    solution = builder.emit(plan.Solve, labels, (factors, builder.spread(other, batch)), free is not row)
    solution = _product(builder, [Multiplier(solution), *(weight for weight in weights if summed not in weight.labels)])
    return builder.fold("sum", solution, [label for label in batch if label in over])


def _without_weights(builder: PlanBuilder, operand: Operand) -> tuple[Operand, list[Multiplier]]:
    """The array that an operand is a multiple of, and the multipliers, each of which has fewer labels."""
    weights = []
    while factors := [Multiplier(*factor) for factor in builder.factors(operand)]:
        weight, array = sorted(factors, key=lambda factor: len(factor.labels))
        if array.divides or not {*weight.labels} < {*array.labels}:
            break
        operand = array.operand
        weights.append(weight)
    return operand, weights


def _gram(
    builder: PlanBuilder, a: Operand, b: Operand, over: Sequence[Index], labels: Sequence[Index]
) -> Operand | None:
    """The contraction as Z.T @ diag(w) @ Z; or None, unless the operands differ only by weights on the summed labels.

    The Hessian X[n,i] * p[n] * X[n,j] of a regression is the usual case.
    """
    volume = builder.extents.volume
    own = [label for label in a.labels if label not in over]
    if volume(own) < GRAM_SIDE or volume([*labels, *over]) < GRAM_OPERATIONS or any(i in b.labels for i in own):
        return None
    (left, left_weights), (right, right_weights) = _parts(builder, a, over), _parts(builder, b, over)
    if [(p.operand.value, p.divides) for p in left] != [(p.operand.value, p.divides) for p in right]:
        return None
    mirror = {label: label for label in over}  # from the labels of one copy of Z to those of the other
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


def _parts(builder: PlanBuilder, operand: Operand, over: Sequence[Index]) -> tuple[list[Multiplier], list[Multiplier]]:
    """What an operand is the product of: the factors that have a label of their own, and the weights."""
    parts, weights, pending = [], [], [(Multiplier(operand), 0)]
    for multiplier, depth in pending:
        if all(label in over for label in multiplier.labels):
            weights.append(multiplier)
        elif depth < GRAM_DEPTH and (factors := builder.factors(multiplier.operand)):
            pending += [
                (Multiplier(x, divides != multiplier.divides), depth + _has_no_weight(factors, over))
                for x, divides in factors
            ]
        else:
            parts.append(multiplier)
    return sorted(parts, key=lambda part: builder.serial(part.operand)), weights


def _has_no_weight(factors: Sequence[tuple[Operand, bool]], over: Sequence[Index]) -> bool:
    return all(any(label not in over for label in operand.labels) for operand, _ in factors)


def _product(builder: PlanBuilder, multipliers: Sequence[Multiplier]) -> Operand:
    return as_factor(builder, reduce(lambda a, b: _multiply(builder, a, b), multipliers))
