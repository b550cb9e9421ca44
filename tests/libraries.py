"""The array libraries, and specs that between them take every kind of step."""

from functools import partial

import numpy as np
import pytest


def torch_on(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return partial(torch.tensor, device=device)


def jax_in_double():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    return jax


CONVERTERS = {
    "torch": lambda: torch_on("cpu"),
    "jax": lambda: jax_in_double().numpy.asarray,
    "dask": lambda: partial(pytest.importorskip("dask.array").from_array, chunks=2),
    "cuda": lambda: torch_on("cuda"),
    "cupy": lambda: pytest.importorskip("cupy", reason="CuPy needs a GPU").asarray,
}


def on_host(array):
    if hasattr(array, "compute"):
        return np.asarray(array.compute(scheduler="synchronous"))
    return np.asarray(
        array.detach().cpu() if hasattr(array, "cpu") else array.get() if hasattr(array, "get") else array
    )


def assert_same(results, expected, **tolerances):
    as_tuple = partial(lambda x: x if isinstance(x, tuple) else (x,))
    for got, want in zip(as_tuple(results), as_tuple(expected), strict=True):
        np.testing.assert_allclose(
            on_host(got), on_host(want), **{"rtol": 1e-9, "atol": 1e-11} | tolerances, strict=True
        )


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def definite(n):
    return normal(n, n) @ normal(n, n).T + np.eye(n)


POTENTIAL = """
r[a,b] = sqrt(sum[d]((x[a,d] - x[b,d])**2))
E = sum[a,b: a!=b](q[a] * q[b] / r[a,b]) / 2
g[a,d] = diff(E, x[a,d])
"""
SPECS = {
    "regression": (
        "L = sum[n](log(1 + exp(-y[n] * X[n,d] * w[d])))\ng[d] = diff(L, w[d])\nH[a,b] = diff(L, w[a], w[b])",
        {"X": normal(5, 3), "y": np.sign(normal(5)), "w": normal(3)},
    ),
    "lookups": (
        "z[n,k] = E[word[n],k]\np[n,k] = log_softmax[k](z[n,k])\nL = -mean[n](p[n,label[n]])\ng[v,k] = diff(L, E[v,k])",
        {"E": normal(4, 3), "word": np.array([0, 3, 3, 1, 0]), "label": np.array([2, 0, 1, 1, 2])},
    ),
    "windows": (
        "y[i] = w[k] * pad(x[2*i+k-1]) * c[i]\nd[i] = x[i+1] - x[last-i]\nL = y[i]*y[i] + max[i](d[i])\n"
        "g[j] = diff(L, x[j])",
        {"x": normal(7), "w": normal(3), "c": normal(4)},
    ),
    "image": (
        "h[o,i,j] = tanh(F[o,c,a,b] * x[c,2*i+a,j+b])\nL = h[o,i,j] * h[o,i,j]\ng[c,i,j] = diff(L, x[c,i,j])",
        {"x": normal(2, 5, 4), "F": normal(2, 2, 3, 2)},
    ),
    "distances": (
        "L = sum[n](logsumexp[k](-sum[d]((x[n,d] - m[k,d])**2)))\ng[k,d] = diff(L, m[k,d])",
        {"x": normal(4, 3), "m": normal(2, 3)},
    ),
    "conditions": (
        "o[b,t] = softmax[s: s<=t](q[b,t] * q[b,s]) * v[b,s] + sum[s: s>t](v[b,s] / (q[b,s] - q[b,t]))\n"
        "L = sum[b](prod[t](o[b,t]))\ng[b,t] = diff(L, q[b,t])",
        {"q": normal(3, 4), "v": normal(3, 4, seed=1)},
    ),
    "recurrence": (
        "h[-1,n,i] = 0\nh[t,n,i] = tanh(W[i,j] * h[t-1,n,j] + x[n,t,i])\nL = sum[n,i](h[last,n,i]**2)\n"
        "g[i,j] = diff(L, W[i,j])",
        {"W": normal(3, 3), "x": normal(5, 4, 3)},
    ),
    "matrices": (
        "symmetric S\nL = x[i] * inv(S)[i,j] * x[j] + logdet(S) + sum[k](det(C[k,:,:]) + inv(C[k,:,:])[i,i])\n"
        "g[i,j] = diff(L, S[i,j])\nh[k,i,j] = diff(L, C[k,i,j])",
        {"S": definite(3), "x": normal(3), "C": normal(5, 3, 3)},
    ),
    "functions": (
        "y[i] = erf(x[i]) + lgamma(2 + x[i]**2) + maximum(x[i], 0.5) * abs(x[i]) + softplus(x[i]) * relu(x[i])\n"
        "c[i] = levi_civita[i,j,k] * y[j] * x[k]\ng[i,j] = diff(c[i], x[j])\nh[i] = diff(y[i], x[i], x[i])",
        {"x": normal(3)},
    ),
}
