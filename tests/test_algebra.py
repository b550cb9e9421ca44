"""The constructors: what they simplify, and that equal expressions are one object."""

import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorcalc import ops
from tensorcalc.algebra import build, graph
from tensorcalc.algebra.conditions import compare, conjunction, decide, in_range
from tensorcalc.algebra.indices import Affine, Dim, Index, combine, last, shifted
from tensorcalc.algebra.nodes import ONE, ZERO, Product, State
from tensorcalc.algebra.terms import Term

N, THREE = Dim("N"), Dim("three", fixed=3)
i, j, k, m = (Index(N) for _ in range(4))
a, b, c, d, e = (Index(THREE) for _ in range(5))
HALF = Fraction(1, 2)


def reader(name, rank, **options):
    return lambda *subs: build.read(build.tensor(name, [N] * rank, **options), subs)


x, y, A, S = reader("x", 1), reader("y", 1), reader("A", 2), reader("S", 2, symmetric=True)
add, mul, power, delta, contract = build.add, build.mul, build.power, build.delta, build.contract


def epsilon(*subs):
    return build.levi_civita([THREE] * 3, subs)


def inverse(*at):
    return build.apply_to_array(ops.inv, A(k, m), (k, m), at)


def exp(u):
    return build.apply(ops.exp, u)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (contract([delta(i, j), x(j)], [j]), x(i)),
        (contract([delta(i, j), delta(j, k), delta(k, i)], [i, j, k]), build.size(N)),
        (contract([delta(i, j), delta(j, k)], [j]), delta(k, i)),
        (contract([x(i)], [j]), mul(build.size(N), x(i))),
        (mul(delta(i, j), x(i)), mul(delta(j, i), x(j))),
        (contract([add(delta(i, j), A(i, j)), x(j)], [j]), add(x(i), contract([A(i, k), x(k)], [k]))),
        (build.subtract(ONE, delta(i, j)), build.where([compare(j, "!=", i)])),
        (build.where([compare(i, "<", j)], delta(i, j)), ZERO),
        (contract([x(i), A(i, j), y(j)], [i, j]), contract([y(i), contract([A(k, i), x(k)], [k])], [i])),
        (build.substitute(mul(x(i), x(j)), {i: j, j: i}), mul(x(i), x(j))),
        (add(A(i, j), A(j, i)), add(A(j, i), A(i, j))),
        (build.subtract(S(i, j), S(j, i)), ZERO),
        (power(build.subtract(x(i), x(j)), 2), power(build.subtract(x(j), x(i)), 2)),
        (build.subtract(add(x(i), y(i)), add(y(i), ONE)), build.subtract(x(i), ONE)),
        (build.divide(mul(x(i), y(i)), y(i)), x(i)),
        (power(power(x(i), HALF), 2), x(i)),
        (power(build.number(Fraction(9, 4)), HALF), build.number("1.5")),
        (contract([inverse(i, j), A(j, k)], [j]), delta(i, k)),
        (contract([A(i, j), inverse(j, k)], [j]), delta(i, k)),
        (build.divide(exp(x(i)), contract([exp(x(j))], [j])), build.softmax(x(k), [k], [i])),
        (contract([y(i), build.softmax(x(k), [k], [j])], [j]), y(i)),
        (build.divide(exp(x(i)), add(ONE, exp(x(i)))), build.apply(ops.sigmoid, x(i))),
        (epsilon(a, b, c), build.scale(epsilon(b, a, c), -1)),
        (contract([epsilon(a, b, c), epsilon(a, b, c)], [a, b, c]), build.number(6)),
        (
            contract([epsilon(a, b, c), epsilon(a, d, e)], [a]),
            build.subtract(mul(delta(b, d), delta(c, e)), mul(delta(b, e), delta(c, d))),
        ),
    ],
)
def test_equal_expressions_are_equal(left, right):
    assert left == right


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (A(i, j), A(j, i)),
        (power(power(x(i), 2), HALF), x(i)),
        (power(x(i), -1), power(x(i), -2)),
        (contract([inverse(i, j), A(k, j)], [j]), delta(i, k)),
        (add(x(i), y(i), A(i, i)), add(x(i), A(i, i), y(i))),
    ],
)
def test_different_expressions_stay_different(left, right):
    assert left != right


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([A, S]), *2 * [st.integers(0, 4)]), min_size=1, max_size=5), st.randoms())
def test_a_contraction_ignores_factor_order_and_index_names(edges, random):
    def network(edges, summed):
        labels = [i, j, *summed]
        return contract([tensor(labels[p], labels[q]) for tensor, p, q in edges], random.sample(summed, 3))

    others = random.sample([Index(N) for _ in range(3)], 3)
    assert network(edges, [Index(N) for _ in range(3)]) == network(random.sample(edges, len(edges)), others)


def test_a_convolution_keeps_its_delta_until_sizes_are_known():
    gradient = contract([x(i), y(k)], [i, k], [compare(m, "==", combine([(i, 1), (k, 1)]))])
    assert isinstance(gradient.node, Product)
    assert len(gradient.node.bound) == 2


def test_conditions_that_are_certain_are_dropped():
    shorter = Index(Dim("M"))
    shorter.dim.facts = (Affine(-1, ((N, 1), (shorter.dim, -1))),)
    assert in_range(shifted(shorter, 1), N) == []
    assert in_range(shifted(shorter, 2), N) == [compare(shifted(shorter, 2), "<=", last(N))]
    assert decide(compare(i, "<", Affine(0))) is False
    assert conjunction([compare(i, "<", j), compare(i, "!=", j)]) == [compare(j, ">", i)]


def test_traversal_is_not_limited_by_the_stack():
    value = x(i)
    for _ in range(3000):
        value = build.apply(ops.BUILTINS["sin"], value)
    [changed] = graph.rewrite([value], memo={x(i).node: y(N.slot(0))})
    assert [node for node in graph.walk([changed.node]) if not node.children] == [y(i).node]


def test_rewriting_a_recurrence_makes_a_new_state_only_if_it_changes():
    state, [t] = State("h", (N,), 0, True), x(i).node.axes
    state.set_body(add(x(t), build.where([compare(t, ">", Affine(0))], build.read(state, [shifted(t, -1)]))))
    assert graph.rewrite([state.whole]) == [state.whole]
    [changed] = graph.rewrite([state.whole], memo={x(t).node: y(t)})
    reached = graph.walk([changed.node])
    assert y(t).node in reached
    assert state not in reached


def test_a_term_is_flat():
    expr = build.scale(mul(contract([A(i, j), x(j)], [j]), contract([y(k)], [k])), 2)
    term = Term.of(expr)
    assert (term.coef, len(term.factors), len(term.bound)) == (2, 3, 2)
    assert term.expr() == expr


@pytest.mark.parametrize(("exponent", "count"), [(1, 2), (2, 4), (Fraction(5, 2), 4), (-1, 1)])
def test_a_bracket_is_multiplied_out_as_often_as_its_exponent_allows(exponent, count):
    bracket = add(x(i), y(i))
    term, brackets = Term(3, {bracket: exponent}), {bracket: [x(i), y(i)]}
    terms = list(term.multiplied_out(brackets))
    assert len(terms) == term.count_multiplied_out(brackets) == count
    values = {x(i): 1, y(i): 3, bracket: 4}
    total = sum(new.coef * math.prod(values[base] ** p for base, p in new.factors.items()) for new in terms)
    assert total == 3 * 4**exponent


def test_a_factor_that_equals_one_term_is_replaced_at_any_exponent():
    [term] = Term(1, {x(i): -HALF}).multiplied_out({x(i): [y(i)]})
    assert term.expr() == power(y(i), -HALF)
