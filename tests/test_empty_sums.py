"""A sum, a condition or a step that has no entries adds nothing, whatever its terms would be."""

import numpy as np
import pytest

import tensorcalc as tc

CASES = [
    ("y = sum[i](x[i] / N)", 0, 0),
    ("y = sum[i: i<N](a / N)", 0, 0),
    ("y = sum[i](x[i] / sum[j](x[j]))", 0, 0),
    ("m = mean[j](x[j]); y = sum[i](x[i] * m)", 0, 0),
    ("L = sum[i](tanh(a * x[i] / N)); y = diff(L, a)", 0, 0),
    ("y = sum[i: i>0](x[i] / (N - 1))", 1, 0),
    ("y = sum[i,j: i<j](x[i] * x[j] / (N * (N - 1)))", 1, 0),
    ("y = sum[i: i>0](x[i] * mean[j: j>0](x[j]))", 1, 0),
    ("d[i] = x[i+1] - x[i]; y = d[i] * d[i] / (N - 1)", 1, 0),
    ("y = sum[i: i>0]((x[i] - x[i-1]) / (x[last] - x[0]))", 1, 0),
    ("y = sum[i](where[i>1](x[i] * log(N - 2)))", 2, 0),
    ("h[0] = a; h[t] = tanh(h[t-1] * mean[j: j>0](x[j])) * x[t]; y = diff(h[last]**2, a)", 1, 4),
]


def exported(spec, **examples):
    module = {}
    exec(spec.code("y", **examples), module)
    return module["evaluate"]


def inputs(spec, size):
    return {name: value for name, value in {"x": np.arange(size) ** 2 + 1.0, "a": 2.0}.items() if name in spec.inputs}


@pytest.mark.parametrize(("text", "size", "expected"), CASES)
def test_a_call(text, size, expected):
    spec = tc.parse(f"shape x[N]; {text}")
    assert spec["y"](**inputs(spec, size)) == expected


@pytest.mark.parametrize(("text", "size", "expected"), CASES)
def test_exported_code_is_right_or_says_how_to_get_code_that_is(text, size, expected):
    spec = tc.parse(f"shape x[N]; {text}")
    small, larger = inputs(spec, size), inputs(spec, size + 1)
    general, special = exported(spec), exported(spec, **small)
    assert general(**larger) == pytest.approx(spec["y"](**larger))
    with pytest.raises(ValueError, match="to be at least [123]; for less, export it again"):
        general(**small)
    assert special(**small) == expected
    with pytest.raises(ValueError, match="for other sizes"):
        special(**larger)


@pytest.mark.parametrize(
    "text", ["y = sum[i](x[i] / a)", "y = sum[i](log(sum[j](x[i] * x[j])))", "y = sum[i](x[i] * N) + sum[i: i>0](x[i])"]
)
def test_exported_code_takes_an_empty_axis_where_it_can(text):
    spec = tc.parse(f"shape x[N]; {text}")
    assert exported(spec)(**inputs(spec, 0)) == 0


@pytest.mark.parametrize(
    ("text", "size"),
    [("y = mean[i](x[i])", 0), ("y = a * mean[i: i>0](x[i])", 1), ("shape x[N]; y = sum[i](x[i]) / N", 0)],
)
def test_a_mean_of_nothing_is_undefined(text, size):
    spec = tc.parse(text)
    with np.errstate(all="ignore"):
        assert np.isnan([spec["y"](**inputs(spec, size)), exported(spec)(**inputs(spec, size))]).all()


@pytest.mark.parametrize("position", ["0", "last"])
def test_a_formula_does_not_read_an_entry_that_only_a_condition_picked(position):
    text = f"y = sum[j: j=={position}](x[j] * x[j] * a)"
    formula = tc.parse(f"{text}; g = diff(y, a)")["g"]
    assert tc.parse(str(formula))["g"](x=[]) == 0


def test_exported_code_asks_no_more_of_a_size_that_must_only_match_another():
    spec = tc.parse("shape x[N], z[M]; y = sum[i,j: i==j, j==M-1](x[i] * z[j] / N)")
    assert exported(spec)(x=[1, 2, 3, 4], z=[5, 6]) == 3
