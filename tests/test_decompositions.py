"""chol, eigvals and eigvecs: their derivatives beside PyTorch's, and what they refuse."""

import numpy as np
import pytest
from libraries import CONVERTERS, definite, normal, on_host

import tensorcalc as tc


def signed_eigenvectors(torch, A):
    vectors = torch.linalg.eigh(A).eigenvectors
    return vectors * vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()


FUNCTIONS = {
    "chol(A)[i,j] * W[i,j]": lambda torch, A, W: (torch.linalg.cholesky(A) * W).sum(),
    "eigvals(A)[k] * W[0,k]": lambda torch, A, W: torch.linalg.eigvalsh(A) @ W[0],
    "eigvecs(A)[i,k] * W[i,k]": lambda torch, A, W: (signed_eigenvectors(torch, A) * W).sum(),
}


@pytest.mark.parametrize("size", [1, 2, 5, 40])
@pytest.mark.parametrize("body", FUNCTIONS)
def test_gradients_match_pytorch(body, size):
    """By a matrix that is declared symmetric; and by one that is seen to be, and by its factor."""
    torch = pytest.importorskip("torch")
    F, W = torch.tensor(definite(size), requires_grad=True), normal(size, size, seed=1)
    A = F.T @ F
    value = FUNCTIONS[body](torch, A, torch.tensor(W))
    by_A, by_F = torch.autograd.grad(value, [A, F])
    lines = f"L = {body}\ng[a,b] = diff(L, A[a,b])"
    declared = tc.parse(f"symmetric A\n{lines}").compile("L", "g")(A=on_host(A), W=W)
    seen = tc.parse(f"A[a,b] = F[m,a] * F[m,b]\n{lines}\nh[a,b] = diff(L, F[a,b])").compile("g", "h")(F=on_host(F), W=W)
    for got, want in zip([*declared, *seen], map(on_host, [value, by_A, by_A, by_F])):
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-9 * abs(want).max())


@pytest.mark.parametrize("library", ["numpy", "torch", "jax", "dask"])
def test_an_indefinite_matrix_is_refused_unless_a_condition_leaves_it_out(library):
    convert = CONVERTERS.get(library, lambda: np.asarray)()
    spec = tc.parse("symmetric C\nall = sum[n,i](chol(C[n,:,:])[i,i])\nsome = sum[n,i: n>0](chol(C[n,:,:])[i,i])")
    stack = convert(np.array([[[1.0, 2], [2, 1]], [[4, 0], [0, 9]]]))
    assert on_host(spec["some"](C=stack)) == 5
    with pytest.raises(tc.TensorCalcError, match="C is not positive definite"):
        on_host(spec["all"](C=stack))


@pytest.mark.parametrize("call", ["chol(A)[0,0]", "eigvals(A)[0]", "eigvecs(A)[0,0]"])
def test_a_matrix_that_is_not_known_to_be_symmetric_is_refused(call):
    for text in (f"y = {call}", f"A[i,j] = B[i,k] * C[k,j]\ny = {call}", f"y = det(A)\nclaim y == {call}"):
        with pytest.raises(tc.TensorCalcError, match="symmetric A"):
            tc.parse(text)


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_of_entries_that_tie_the_first_is_positive(library):
    convert = CONVERTERS.get(library, lambda: np.asarray)()
    second_difference = 2 * np.eye(6) - np.eye(6, k=1) - np.eye(6, k=-1)
    vectors = on_host(tc.parse("symmetric A\nV[i,k] = eigvecs(A)[i,k]")["V"](A=convert(second_difference)))
    assert (vectors[abs(vectors[:3]).argmax(0), range(6)] > 0).all()


def test_one_decomposition_serves_the_values_and_the_vectors():
    spec = tc.parse("symmetric A\nL = sum[k](exp(eigvals(A)[k]))\ng[i,j] = diff(L, A[i,j])")
    assert str(spec["g"]) == "g[i,j] = eigvecs(A)[i,k] * exp(eigvals(A)[k]) * eigvecs(A)[j,k]"
    assert str(spec.compile("L", "g").plan(A=(4, 4))).count("eigh(") == 1
