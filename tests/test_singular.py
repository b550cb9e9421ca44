"""Solves keep their digits, singular matrices are refused, and the derivatives of det exist at them."""

import numpy as np
import pytest

import tensorcalc as tc

INVERSE, SOLVE = "y[i,j] = inv(A)[i,j]", "y[i] = inv(A)[i,j] * A[0,j]"
ROUTES = ["numpy", "torch", "jax", "exported"]
ROUTES_AND_SIZES = [(route, n) for route in ROUTES for n in (4, 37) if (route, n) != ("jax", 4)]


def evaluate(route, text, **inputs):
    """The tensor y in float64, from a library's arrays or from exported code."""
    spec = tc.parse(text)
    if route == "exported":
        module = {"__name__": "exported"}
        exec(spec.code("y"), module)
        return module["evaluate"](**inputs)
    if route == "numpy":
        return spec["y"](**inputs)
    library = pytest.importorskip(route)
    if route == "torch":
        return spec["y"](**{name: library.tensor(x) for name, x in inputs.items()}).numpy()
    was_enabled = library.config.jax_enable_x64
    library.config.update("jax_enable_x64", True)
    try:
        return np.asarray(spec["y"](**{name: library.numpy.asarray(x) for name, x in inputs.items()}))
    finally:
        library.config.update("jax_enable_x64", was_enabled)


def singular_matrices(n):
    rng = np.random.default_rng(n)
    left, right = rng.integers(-4, 5, (2, n, n - 1)).astype(float)
    edges = np.triu(rng.integers(1, 9, (n, n)) * (rng.random((n, n)) < 0.3), 1) + np.eye(n, k=1)
    yield left @ right.T
    yield left @ left.T
    yield np.diag((edges + edges.T).sum(1)) - edges - edges.T
    yield n * np.eye(n) - 1
    yield left @ right.T * 2.0 ** rng.integers(-20, 20, n)
    yield np.zeros((n, n))


@pytest.mark.parametrize(("route", "n"), ROUTES_AND_SIZES)
def test_singular_matrices_are_refused(route, n):
    for A in singular_matrices(n):
        for text, given in [(INVERSE, A), (SOLVE, A), ("y[k,i] = inv(A[k,:,:])[i,j] * A[k,0,j]", A[None])]:
            with pytest.raises((ValueError, tc.TensorCalcError), match="[Ss]ingular"):
                evaluate(route, text, A=given)


def test_sparse_singular_matrices_are_refused():
    """Rounding errors fall where the matrix has zeros, so they are not those of any rounding of its entries."""
    rng, inverse = np.random.default_rng(0), tc.parse(INVERSE).compile("y")
    for _ in range(1500):
        A = rng.integers(-4, 5, (10, 10)) * (rng.random((10, 10)) < 0.3) + 5 * np.eye(10)
        A[-1] = 3 * A[0] + A[4]
        with pytest.raises(tc.TensorCalcError, match="A is singular"):
            inverse(A=A)


@pytest.mark.parametrize(("route", "n"), ROUTES_AND_SIZES)
def test_a_matrix_that_is_only_badly_scaled_is_inverted(route, n):
    rng = np.random.default_rng(0)
    rows, columns = 10.0 ** rng.uniform(-40, 40, (2, n))
    for B in [rng.normal(size=(n, n)), np.eye(n) - 3 * np.eye(n, k=1)]:
        A, want = rows[:, None] * B * columns, np.linalg.inv(B)
        got = evaluate(route, INVERSE, A=A) * columns[:, None] * rows
        np.testing.assert_allclose(got, want, atol=1e-9 * abs(want).max())
        got = evaluate(route, "y[i] = inv(A)[i,j] * b[j]", A=A, b=rows) * columns
        np.testing.assert_allclose(got, want.sum(1), atol=1e-9 * abs(want).max())


def kernel_matrix(n, width=1.0):
    x = np.linspace(0, 1, n)
    return np.exp(-(((x[:, None] - x) / width) ** 2)) + 1e-9 * np.eye(n)


@pytest.mark.parametrize("route", ["numpy", "torch", "exported"])
@pytest.mark.parametrize(("n", "columns"), [(12, 1), (12, 30), (40, 90)])
def test_a_solve_leaves_a_residual_of_rounding_size(route, n, columns):
    """A product with the inverse leaves about 1e-6."""
    K = kernel_matrix(n)
    B = K @ np.random.default_rng(0).uniform(size=(n, columns))
    assert abs(K @ evaluate(route, "y[i,c] = inv(K)[i,j] * B[j,c]", K=K, B=B) - B).max() < 1e-12


@pytest.mark.parametrize("route", ROUTES)
def test_a_stack_of_solves_leaves_residuals_of_rounding_size(route):
    rng = np.random.default_rng(0)
    C = np.array([kernel_matrix(12, width) * rng.uniform(1, 2, 12) for width in (1, 2, 3)])
    b, shared = C.sum(2), np.ones(12)
    x = evaluate(route, "y[k,i] = inv(C[k,:,:])[i,j] * b[k,j]", C=C, b=b)
    assert abs(np.einsum("kij,kj->ki", C, x) - b).max() < 1e-12
    x = evaluate(route, "y[k,j] = b[i] * inv(C[k,:,:])[i,j]", C=C, b=shared)
    assert abs(np.einsum("kij,ki->kj", C, x) - shared).max() < 1e-14 * abs(x).max()


@pytest.mark.parametrize("route", ROUTES)
def test_a_solve_in_a_recurrence_leaves_a_residual_of_rounding_size(route):
    K = kernel_matrix(12)
    x = np.random.default_rng(0).uniform(size=(4, 12)) @ K
    y = evaluate(route, "y[-1,i] = 1\ny[t,i] = inv(K)[i,j] * (x[t,j] + mean[k](y[t-1,k]) * x[0,j])", K=K, x=x)
    assert abs(y[1:] @ K - x[1:] - y[:-1].mean(1, keepdims=True) * x[0]).max() < 1e-12


@pytest.mark.parametrize("route", ROUTES)
def test_a_total_of_quadratic_forms_is_a_solve(route):
    K = kernel_matrix(12)
    X = np.random.default_rng(0).uniform(size=(12, 50))
    total = evaluate(route, "y = B[i,c] * inv(K)[i,j] * B[j,c]", K=K, B=K @ X)
    assert total == pytest.approx((X * (K @ X)).sum(), rel=1e-13)


def hessian_of_det(A):
    """The determinant is linear in each entry, so a difference with steps of 1 is exact."""
    steps = np.eye(A.size).reshape(-1, *A.shape)
    first, second = np.linalg.det(A + steps), np.linalg.det(A + steps[:, None] + steps)
    return (second - first[:, None] - first + np.linalg.det(A)).reshape(A.shape * 2)


@pytest.mark.parametrize("route", ROUTES)
def test_the_hessian_of_det_at_every_rank(route):
    left, right = np.random.default_rng(0).integers(-3, 4, (2, 4, 4)).astype(float)
    ranks = [left[:, :rank] @ right[:rank] for rank in range(5)]
    C = np.array([*ranks, ranks[3] + 1e-11 * np.eye(4), np.diag([1.0, -2, 0, 0]), left[:, :2] @ left.T[:2], np.eye(4)])
    got = evaluate(route, "y[k,i,j,p,q] = diff(det(C[k,:,:]), C[k,i,j], C[k,p,q])", C=C)
    np.testing.assert_allclose(got, [hessian_of_det(A) for A in C], atol=1e-10)


def test_the_hessian_of_det_along_a_direction_is_cheap():
    function = tc.parse("y[i,j] = diff(det(A), A[i,j], A[p,q]) * V[p,q]").compile("y")
    assert function.plan(A=(100, 100), V=(100, 100)).operations < 20 * 100**3
    A, V = np.diag([*[1.0] * 38, 3, 0]), np.zeros((40, 40))
    V[-1, -1] = 1
    np.testing.assert_allclose(function(A=A, V=V), np.diag([*[3.0] * 38, 1, 0]), atol=1e-13)


@pytest.mark.parametrize("least", [1, 1e-5])
def test_the_third_derivative_of_det_does_not_depend_on_the_deflation(least):
    A = np.diag([2, 1, least])
    got = tc.parse("y[i,j,k] = diff(det(A), A[0,i], A[1,j], A[2,k])")["y"](A=A + np.triu(np.ones((3, 3)), 1))
    np.testing.assert_allclose(got, tc.parse("y[i,j,k] = levi_civita[i,j,k]")["y"](), atol=1e-4)


def test_a_scaled_inverse_is_still_a_solve():
    K, w = kernel_matrix(12), np.linspace(1, 2, 12)
    B = K @ np.random.default_rng(0).uniform(size=(12, 200))
    y = tc.parse("y[i,c] = s * w[i] * inv(K)[i,j] * w[j] * B[j,c]")["y"](K=K, B=B / w[:, None], w=w, s=3)
    assert abs(K @ (y / w[:, None] / 3) - B).max() < 1e-12
