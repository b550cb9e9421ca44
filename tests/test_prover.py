"""The prover of inequalities against brute force: whatever it proves must hold at all small sizes."""

import itertools
import random

import pytest

from tensorcalc.algebra.conditions import compare, decide
from tensorcalc.algebra.indices import Affine, Dim, Index, Lookup, affine_sum, atoms_in
from tensorcalc.algebra.prover import ANY_SIZES, Prover

N, K, M, THREE = Dim("N"), Dim("K"), Dim("M"), Dim("three", 3)
M.facts = (affine_sum((N, 1), (K, -1), (M, -1), const=1),)  # as for y[m] = w[k] * x[m+k]
n, k, m, t = Index(N), Index(K), Index(M), Index(THREE)
LABEL, ANY_INTEGER = Lookup("label", (), (N, THREE)), Lookup("offset", ())
ATOMS = [N, K, M, n, k, m, t, LABEL, ANY_INTEGER]


def value(form, point):
    return form.const + sum(a * point[atom] for atom, a in form.terms)


def holds(cond, point):
    gap = value(cond.form, point)
    return {">=": gap >= 0, "==": gap == 0, "!=": gap != 0}[cond.op]


def small_sizes():
    for sizes in itertools.product(range(4), repeat=3):
        point = dict(zip([N, K, M], sizes)) | {THREE: 3}
        if not point[M] or value(M.facts[0], point) >= 0:
            yield point


def points(sizes, *forms):
    """The sizes, with every value of the indices and lookups in the forms."""
    atoms = [atom for atom in dict.fromkeys(atoms_in(forms)) if not isinstance(atom, Dim)]
    lookups = {LABEL: range(min(sizes[N], 3)), ANY_INTEGER: (-9, 0, 9)}
    ranges = [lookups[atom] if atom in lookups else range(sizes[atom.dim]) for atom in atoms]
    return (sizes | dict(zip(atoms, values)) for values in itertools.product(*ranges))


def random_form(rng, atoms):
    terms = [(atom, rng.choice([-2, -1, -1, 1, 1, 2])) for atom in rng.sample(atoms, rng.randint(1, 3))]
    return affine_sum(*terms, const=rng.randint(-2, 2))


def test_a_decided_condition_has_that_truth_everywhere():
    rng, decided = random.Random(0), 0
    for _ in range(1500):
        form, ops = random_form(rng, ATOMS), rng.choices([">=", ">=", "==", "!="], k=2)
        given = rng.choice([None, compare(random_form(rng, ATOMS), ops[1], Affine(0))])
        if given:
            form = affine_sum((form, rng.randint(0, 1)), (given.form, rng.choice([1, -1])), const=rng.randint(-1, 1))
        cond = compare(form, ops[0], Affine(0))
        if (truth := decide(cond, given)) is not None:
            decided += 1
            forms = [cond.form, given.form] if given else [cond.form]
            for point in (point for sizes in small_sizes() for point in points(sizes, *forms)):
                assert (given and not holds(given, point)) or holds(cond, point) == truth, (cond, given, point)
    assert decided > 200


def test_proofs_about_maxima_minima_and_assumptions_hold_everywhere():
    rng, proved = random.Random(0), 0
    for _ in range(1500):
        dims, extremes = [N, K, M], {}
        for name in "PQ":
            quotients = [(random_form(rng, dims), rng.randint(1, 3)), (random_form(rng, dims), 1), (Affine(0), 1)]
            dims.append(Dim(name))
            extremes[dims[-1]] = (rng.choice(["max", "min"]), tuple(rng.sample(quotients, 2)))
        assumed, nonempty = random_form(rng, [N, K, M]), rng.choice(dims)
        form = random_form(rng, [*dims, m, Index(dims[3]), Index(dims[4])])
        if not Prover(None, [assumed], extremes).nonnegative(form, [nonempty]):
            continue
        proved += 1
        for sizes in small_sizes():
            for dim, (op, quotients) in extremes.items():
                sizes[dim] = {"max": max, "min": min}[op](value(top, sizes) // d for top, d in quotients)
            if value(assumed, sizes) >= 0 and sizes[nonempty] > 0:
                assert all(value(form, point) >= 0 for point in points(sizes, form)), (form, extremes, sizes)
    assert proved > 200


def test_at_known_sizes_it_is_exact():
    rng = random.Random(0)
    for _ in range(300):
        sizes = {N: rng.randint(1, 4), K: rng.randint(1, 4), THREE: 3}
        form = random_form(rng, [n, k, t, LABEL])
        assert Prover(sizes).nonnegative(form) == all(value(form, point) >= 0 for point in points(sizes, form))


@pytest.mark.parametrize(
    ("terms", "const", "expected"),
    [
        ([(N, 1), (m, -1), (k, -1)], -1, True),  # x[m+k] is in range
        ([(N, 1), (m, -1), (k, -1)], -2, False),
        ([(N, 1), (LABEL, -1)], -1, True),
        ([(LABEL, -1)], 2, True),
        ([(ANY_INTEGER, 1)], 9, False),
        ([(N, 1)], -1, False),
        ([(N, 1), (n, 1)], -1, True),  # an axis with a position is not empty
    ],
)
def test_what_it_proves_at_any_sizes(terms, const, expected):
    assert ANY_SIZES.nonnegative(affine_sum(*terms, const=const)) == expected
