"""A seeded slice of the campaign, and checks of the campaign itself."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest

from .generator import generate
from .routes import fault
from .text import spec_text
from .tree import Diff, Read, Statement, free

pytest.importorskip("torch", reason="the oracle runs on PyTorch")

from . import claims, hard  # noqa: E402
from .oracle import Unsuitable, evaluate  # noqa: E402
from .reduction import reduced  # noqa: E402

SLICES = {
    "values": range(150),
    "blocks": range(400, 480),
    "opened": range(480, 520),
    "printed": range(150, 210),
    "code": range(210, 270),
    "torch": range(270, 330),
    "torch-code": range(330, 350),
    "jax": range(350, 365),
    "jax-code": range(365, 370),
    "dask": range(370, 395),
    "numba": range(395, 400),
}


def require(route):
    if (library := route.partition("-")[0]) in ("jax", "dask", "numba"):
        pytest.importorskip(library)


def solved(seeds):
    for seed in seeds:
        case = generate(Random(seed))
        try:
            yield seed, case, evaluate(case)
        except Unsuitable:
            continue


@pytest.mark.parametrize("route", SLICES)
def test_route_agrees_with_the_oracle(route):
    require(route)
    faults = {seed: fault(case, route, expected) for seed, case, expected in solved(SLICES[route])}
    assert len(faults) > len(SLICES[route]) / 2
    assert {seed: found for seed, found in faults.items() if found} == {}


@pytest.mark.parametrize(
    ("route", "seed"),
    [
        ("values", 17947),
        ("values", 34749),
        ("code", 39025),
        ("blocks", 63179),
        ("printed", 41560),
        ("printed", 42008),
        ("printed", 42800),
        ("printed", 48917),
        ("printed", 50518),
        ("printed", 66765),
        ("code", 32958),
        ("code", 70600),
        ("code", 82017),
        ("values", 69362),
        ("values", 73870),
        ("jax", 61302),
        ("jax", 65623),
        ("dask", 61784),
    ],
)
def test_a_case_that_once_disagreed(route, seed):
    require(route)
    [(_, case, expected)] = solved([seed])
    assert fault(case, route, expected) is None


@pytest.mark.parametrize(
    ("route", "seeds"),
    [
        ("values", range(22, 140)),
        ("opened", range(120, 140)),
        pytest.param("values", [21], marks=pytest.mark.xfail(strict=True, reason="a condition is lost in a bracket")),
        pytest.param("opened", [147], marks=pytest.mark.xfail(strict=True, reason="one rounding where 0 is exact")),
    ],
)
def test_hard_inputs_are_held_to_the_error_of_autodiff(route, seeds):
    faults = {}
    for seed in seeds:
        with suppress(Unsuitable):
            case = hard.hardened(generate(rng := Random(seed)), rng)
            faults[seed] = hard.disagreement(case, route, hard.expectations(case))
    assert len(faults) > len(seeds) / 2
    assert {seed: found for seed, found in faults.items() if found} == {}


def test_the_rule_allows_a_hundred_times_the_error_and_no_more():
    expected = {"y": hard.Expected(np.ones(2), np.array([True, False]), 1e-7)}
    assert hard.beyond_the_rule({"y": np.array([1 + 9e-6, np.nan])}, expected) is None
    assert hard.beyond_the_rule({"y": np.array([1 + 2e-5, 1])}, expected).kind == "inaccurate"
    assert hard.beyond_the_rule({"y": np.array([np.nan, 1])}, expected).kind == "not finite"


def test_no_false_claim_passes():
    faults = {}
    for seed in range(16):
        with suppress(Unsuitable):
            case = claims.with_a_changed_copy(generate(rng := Random(seed)), rng)
            if claims.is_false(case):
                faults[seed] = claims.false_verdict(case)
    assert len(faults) >= 5
    assert {seed: found for seed, found in faults.items() if found} == {}


def test_the_specs_use_every_construct():
    text = "\n".join(spec_text(generate(Random(seed))) for seed in range(400))
    words = """sum[ mean[ prod[ max[ min[ logsumexp[ softmax[ log_softmax[ where[ pad( delta[ levi_civita[ inv( logdet(
        :,:] symmetric shape integer function f' last last+1 -1, -2, label polygamma( maximum( stop_gradient("""
    assert [word for word in words.split() if word not in text] == []


def test_the_oracle_agrees_with_finite_differences():
    """On the plain Jacobians by an input among the first specs."""
    checked = 0
    for _, case, values in solved(range(120)):
        for statement in case.statements:
            match statement:
                case Statement(body=Diff((variable,), args=(Read() as target,))) if (
                    variable.tensor in case.inputs
                    and not variable.tensor.symmetric
                    and len(free(statement.body)) == len(target.subs + variable.subs) == len(statement.subs)
                    and set(target.subs + variable.subs) == set(statement.subs)
                    and not any(
                        word in spec_text(case) for word in ("stop", "max", "min", "relu", "abs", "sign", "step")
                    )
                ):
                    point = case.data[variable.tensor.name]
                    direction, ends = np.random.default_rng(0).normal(size=point.shape), []
                    for step in (1e-6, -1e-6):
                        case.data[variable.tensor.name] = point + step * direction
                        ends.append(evaluate(case)[target.tensor.name])
                    case.data[variable.tensor.name] = point
                    order = [statement.subs.index(sub) for sub in target.subs + variable.subs]
                    slope = np.tensordot(values[statement.tensor.name].transpose(order), direction, point.ndim)
                    np.testing.assert_allclose((ends[0] - ends[1]) / 2e-6, slope, rtol=1e-5, atol=1e-6)
                    checked += 1
    assert checked >= 5


def test_a_failing_case_is_reduced():
    case = next(case for _, case, _ in solved(range(50)) if "softplus" in spec_text(case))
    smallest = spec_text(reduced(case, lambda smaller: "softplus" in spec_text(smaller)))
    assert "softplus" in smallest
    assert len(smallest) < len(spec_text(case)) / 2
