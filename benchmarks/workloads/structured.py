"""Hessians, diagonals, norms and kernels, where a formula keeps structure that autodiff does not see."""

import numpy as np

from .gradients import MLP, mlp, mlp_inputs, mlp_loss, mlp_parts
from .workload import normal, onehot, softmax, weight, workload


def hessians(loss):
    """Forward-over-reverse and reverse-over-reverse; loss(m, **inputs) gives (function, point)."""

    def way(outer):
        def peer(m, **inputs):
            f, at = loss(m, **inputs)
            return getattr(m, outer)(m.grad(f))(at)

        return peer

    return way("jacfwd"), way("jacrev")


@workload(
    "logistic_hessian",
    "structured",
    """
L = sum[n](log(1 + exp(-y[n] * X[n,d] * w[d])))
H[a,b] = diff(L, w[a], w[b])
""",
    "H",
    lambda r, s: {"X": normal(r, s(2000), s(1000)), "y": np.sign(normal(r, s(2000))), "w": weight(r, s(1000))},
    *hessians(lambda m, X, y, w: (lambda w: m.softplus(-y * (X @ w)).sum(), w)),
)
def logistic_hessian(X, y, w):
    p = 1 / (1 + np.exp(-y * (X @ w)))
    Z = X * np.sqrt(y * y * p * (1 - p))[:, None]
    return Z.T @ Z


@workload(
    "factorisation_hessian",
    "structured",
    """
L = M[i,j] * (T[i,j] - U[i,k] * V[j,k])**2
H[i,k,j,l] = diff(L, U[i,k], U[j,l])
""",
    "H",
    lambda r, s: {
        "M": 1.0 * (normal(r, s(200), s(200)) > 0),
        "T": normal(r, s(200), s(200)),
        "U": normal(r, s(200), 5),
        "V": normal(r, s(200), 5),
    },
    *hessians(lambda m, M, T, U, V: (lambda U: (M * (T - U @ V.T) ** 2).sum(), U)),
)
def factorisation_hessian(M, T, U, V):
    n, k = U.shape
    H = np.zeros((n, k, n, k), like=U)
    H[range(n), :, range(n), :] = (2 * M @ (V[:, :, None] * V[:, None]).reshape(-1, k * k)).reshape(n, k, k)
    return H


@workload(
    "softmax_hessian",
    "structured",
    """
L = -t[n,k] * log_softmax[k](W[k,d] * X[n,d])
H[k,a,l,b] = diff(L, W[k,a], W[l,b])
""",
    "H",
    lambda r, s: {"X": normal(r, s(2000), s(100)), "t": onehot(r, s(2000), s(10)), "W": weight(r, s(10), s(100))},
    *hessians(lambda m, X, t, W: (lambda W: -(t * m.log_softmax(X @ W.T, -1)).sum(), W)),
)
def softmax_hessian(X, t, W):
    Z = ((softmax(X @ W.T) * np.sqrt(t.sum(1))[:, None])[:, :, None] * X[:, None]).reshape(len(X), -1)
    H = -(Z.T @ Z).reshape(*W.shape, *W.shape)
    H[range(len(W)), :, range(len(W)), :] += (Z.T @ (X * np.sqrt(t.sum(1))[:, None])).reshape(*W.shape, -1)
    return H


def diagonal_peer(m, X, y, W1, W2, v):
    g = m.grad(lambda W1: mlp_loss(m, W1, W2, v, X, y))
    basis = m.xp.eye(W1.shape[0] * W1.shape[1]).reshape(-1, *W1.shape)
    return m.map(lambda E: (m.jvp(g, (W1,), (E,))[1] * E).sum(), basis).reshape(W1.shape)


@workload(
    "hessian_diagonal",
    "structured",
    MLP + "D[i,d] = diff(L, W1[i,d], W1[i,d])",
    "D",
    mlp_inputs(256, 32, 64),
    diagonal_peer,
)
def hessian_diagonal(X, y, W1, W2, v):
    a, b, sa, sb, e1, e2 = mlp_parts(X, W1, W2, v)
    r = (b @ v - y)[:, None]
    return (e1 * e1 - 2 * r * (a * e1 + sa * sa * ((e2 * b) @ (W2 * W2)))).T @ (X * X)


def square(u):
    return np.einsum("ni,ni->n", u, u)


def norms_peer(mapper):
    def peer(m, X, y, W1, W2, v):
        def one(row):
            return sum((g * g).sum() for g in m.grad(lambda p: mlp_loss(m, *p, v, *row))((W1, W2)))

        return m.map(one, (X, y)) if mapper == "map" else m.vmap(one)((X, y))

    return peer


@workload(
    "per_example_norms",
    "structured",
    MLP + "s[n] = sum[i,d](diff(l[n], W1[i,d])**2) + sum[j,i](diff(l[n], W2[j,i])**2)",
    "s",
    mlp_inputs(512, 128, 256),
    norms_peer("map"),
    norms_peer("vmap"),
)
def per_example_norms(X, y, W1, W2, v):
    a, b, _, _, e1, e2 = mlp_parts(X, W1, W2, v)
    return (b @ v - y) ** 2 * (square(e1) * square(X) + square(e2) * square(a))


def kernel_by_jacobians(m, X, W1, W2, v):
    J = m.vmap(lambda x: m.grad(lambda p: mlp(m, *p, v, x))((W1, W2)))(X)
    return sum(j.reshape(len(X), -1) @ j.reshape(len(X), -1).T for j in J)


def kernel_by_products(m, X, W1, W2, v):
    def f(p):
        return mlp(m, *p, v, X)

    return m.map(lambda x: m.jvp(f, ((W1, W2),), (m.grad(lambda p: mlp(m, *p, v, x))((W1, W2)),))[1], X)


@workload(
    "tangent_kernel",
    "structured",
    MLP + "K[n,m] = diff(o[n], W1[i,d]) * diff(o[m], W1[i,d]) + diff(o[n], W2[j,i]) * diff(o[m], W2[j,i])",
    "K",
    lambda r, s: {k: a for k, a in mlp_inputs(256, 64, 128)(r, s).items() if k != "y"},
    kernel_by_jacobians,
    kernel_by_products,
)
def tangent_kernel(X, W1, W2, v):
    a, _, _, _, e1, e2 = mlp_parts(X, W1, W2, v)
    return (e1 @ e1.T) * (X @ X.T) + (e2 @ e2.T) * (a @ a.T)


def laplacian_by_hessian(m, X, W1, W2, v):
    return m.vmap(lambda x: m.xp.trace(m.hessian(lambda x: mlp(m, W1, W2, v, x))(x)))(X)


def laplacian_by_directions(m, X, W1, W2, v):
    def second(direction):
        E = direction + 0 * X
        return m.jvp(lambda X: m.jvp(lambda X: mlp(m, W1, W2, v, X), (X,), (E,))[1], (X,), (E,))[1]

    return m.vmap(second)(m.xp.eye(X.shape[1])).sum(0)


@workload(
    "laplacian",
    "structured",
    MLP + "lap[n] = diff(o[n], X[n,d], X[n,d])",
    "lap",
    lambda r, s: {k: a for k, a in mlp_inputs(512, 32, 128)(r, s).items() if k != "y"},
    laplacian_by_hessian,
    laplacian_by_directions,
)
def laplacian(X, W1, W2, v):
    a, b, sa, _, e1, e2 = mlp_parts(X, W1, W2, v)
    J = (sa @ (W2.T[:, :, None] * W1[:, None]).reshape(len(W1), -1)).reshape(len(X), len(W2), -1)
    return -2 * ((a * e1) @ (W1 * W1).sum(1) + np.einsum("nj,nj->n", b * e2, np.einsum("njd,njd->nj", J, J)))
