"""Properties of generated specs that mix every construct. They need no optional library."""

import re
from random import Random

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import tensorcalc as tc
from tensorcalc.checking.reference import Evaluation, Point
from tensorcalc.checking.reference.tensors import dependents
from tests.campaign import routes
from tests.campaign.generator import generate
from tests.campaign.text import bindings, spec_text

LONGEST = 300  # characters; a long spec only makes the tests slow
seeds = [seed for seed in range(200) if len(spec_text(generate(Random(seed)))) <= LONGEST]
cases = st.sampled_from(seeds).map(lambda seed: generate(Random(seed)))
quick = settings(
    max_examples=20, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def assert_close(results, expected):
    assume(all(np.isfinite(value).all() for value in expected.values()))
    scale = max(np.abs(value).max(initial=1) for value in expected.values())
    for name, result in results.items():
        np.testing.assert_allclose(result, expected[name], rtol=1e-7, atol=1e-9 * scale, err_msg=name)


@quick
@given(cases)
def test_derivatives_agree_with_finite_differences(case):
    report = tc.parse(spec_text(case)).check(examples=2, **routes.arrays(case), **bindings(case))
    verdicts = {result.verdict for result in report.derivatives.values()}
    assert "refuted" not in verdicts, report
    assume(verdicts == {"holds"})


@quick
@given(cases)
def test_simplifying_keeps_the_value(case):
    spec, inputs = tc.parse(spec_text(case)), routes.arrays(case)
    program = spec.program
    assume(not program.functions)
    plain = [name for name in spec if name not in dependents(program, program.derivatives)]
    assume(plain)
    sizes = program.shapes.resolve({name: inputs[name].shape for name in spec.inputs}, {}, [])
    as_written = Evaluation(program, Point(sizes, inputs))
    used = {name: inputs[name] for name in spec.inputs}
    with np.errstate(all="ignore"):
        assert_close({name: spec[name](**used) for name in plain}, {name: as_written.array(name) for name in plain})


@quick
@given(cases)
def test_printing_then_parsing_keeps_the_value(case):
    assert_close(routes.printed(case), routes.compiled(case))


@quick
@given(cases, st.permutations("ijklmn"))
def test_renaming_indices_changes_nothing(case, letters):
    renamed = re.sub(r"\b[ijklmn]\b", lambda match: letters["ijklmn".index(match[0])], spec_text(case))
    function = tc.parse(renamed).compile(*routes.names(case))
    assert_close(routes.named(case, function(**routes.arrays(case), **bindings(case))), routes.compiled(case))
