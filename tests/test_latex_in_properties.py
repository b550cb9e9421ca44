"""Whatever we print reads back, and whatever is pasted gives a spec or a refusal."""

import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorcalc as tc
from tensorcalc.syntax.characters import cleaned
from tensorcalc.text.latex.vocabulary import spelt_out
from tests import test_latex_in as tables
from tests.campaign import text
from tests.campaign.generator import generate

ROWS = [*tables.LAYOUT, *tables.STATEMENTS, *tables.NAMES, *tables.SCRIPTS, *tables.FUNCTIONS, *tables.SUMS]
SAMPLES = [re.findall(r"\\(?:begin|end)\{\w+\*?\}|\\[a-zA-Z]+ ?|\\.|.", row[0], re.S) for row in ROWS + tables.REFUSALS]
LEXEMES = sorted({lexeme for sample in SAMPLES for lexeme in sample})


@pytest.mark.parametrize("einstein", [False, True])
def test_printed_specs_read_back_to_the_same_numbers(einstein):
    pytest.importorskip("torch", reason="the oracle runs on PyTorch")
    from tests.campaign import oracle

    compared = 0
    for seed in range(25):
        case = generate(random.Random(seed))
        try:
            expected = oracle.evaluate(case)
        except oracle.Unsuitable:
            continue
        spec = tc.parse_latex(tc.parse(text.spec_text(case)).latex(einstein))
        given = {spelt_out(name): value for name, value in (case.data | text.bindings(case)).items()}
        inputs = {name: given[name] for name in (*spec.inputs, *spec.program.functions) if name in given}
        for output in case.outputs:
            result = spec[spelt_out(output.name)](**inputs)
            np.testing.assert_allclose(result, expected[output.name], rtol=1e-6, atol=1e-8, err_msg=f"seed {seed}")
            compared += 1
    assert compared >= 20


@st.composite
def damaged_samples(draw):
    lexemes = list(draw(st.sampled_from(SAMPLES)))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(lexemes)))
        lexemes[at : at + draw(st.integers(0, 2))] = draw(st.lists(st.sampled_from(LEXEMES), max_size=2))
    return "".join(lexemes)


@given(damaged_samples() | st.text(max_size=30).map("$a = {}$".format))
@settings(max_examples=400, deadline=None, derandomize=True)
def test_any_text_gives_valid_notation_or_a_refusal_with_a_fix(latex):
    try:
        spec = tc.parse_latex(latex)
    except tc.TensorCalcError as error:
        assert error.fix
        assert not latex or error.span.text == cleaned(latex)
    else:
        assert list(tc.parse(str(spec))) == list(spec)


@pytest.mark.parametrize(
    "right",
    [
        "{" * 1500 + "x" + "}" * 1500,
        "(" * 1500 + "x" + ")" * 1500,
        r"\log " * 1500 + "x",
        r"\sqrt " * 1500 + "x",
        r"\sum_i " * 1500 + "x_i",
        r"\frac1" * 1500 + "x",
        r"\frac{d}{dx}" * 1500 + "x",
        "[i<j]" * 1500 + "x",
        "x" + "^2" * 1500,
        "x" + "_{x" * 1500 + "}" * 1500,
        r"\max(" + "x," * 1500 + "x)",
        "9" * 1500,
        r"\mathbf{" * 1500 + "x" + "}" * 1500,
        "(a|" * 1500 + ")" * 1500,
        "x" + "'" * 1500,
        "x_{" + "i" * 500_000 + "}",
        "x^{9^{9^9}}",
        "x+" * 600_000 + "x",
    ],
    ids=lambda right: right[:12],
)
def test_limits_are_refusals(right):
    with pytest.raises(tc.TensorCalcError):
        tc.parse_latex(f"$a = {right}$")


def test_a_long_document_is_read():
    layers = [rf"\[ h^{{({n + 1})}}_i = \tanh\sum_j W^{{({n})}}_{{ij}} h^{{({n})}}_j \]" for n in range(300)]
    assert len(list(tc.parse_latex("\nand then\n".join(layers)))) == 300
