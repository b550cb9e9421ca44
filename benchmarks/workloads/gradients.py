"""Gradients, where autodiff already has the right operation count."""

import numpy as np

from .workload import normal, onehot, rows, softmax, weight, workload


@workload(
    "cross_entropy",
    "gradient",
    """
y[n,k] = exp(z[n,k]) / sum[j](exp(z[n,j]))
L = mean[n](-t[n,k] * log(y[n,k]))
dz[n,k] = diff(L, z[n,k])
""",
    "dz",
    lambda r, s: {"z": normal(r, s(2048), s(1000)), "t": onehot(r, s(2048), s(1000))},
    lambda m, z, t: m.grad(lambda z: -(t * m.log_softmax(z, -1)).sum() / len(z))(z),
)
def cross_entropy(z, t):
    y = softmax(z)
    y *= t.sum(1, keepdims=True)
    y -= t
    y /= len(z)
    return y


MLP = """
a[n,i] = tanh(W1[i,d] * X[n,d])
b[n,j] = tanh(W2[j,i] * a[n,i])
o[n] = v[j] * b[n,j]
l[n] = (o[n] - y[n])**2 / 2
L = sum[n](l[n])
"""


def mlp_inputs(n, d, h):
    return lambda r, s: {
        "X": normal(r, s(n), s(d)),
        "y": normal(r, s(n)),
        "W1": weight(r, s(h), s(d)),
        "W2": weight(r, s(h), s(h)),
        "v": weight(r, s(h)),
    }


def mlp(m, W1, W2, v, X):
    return m.xp.tanh(m.xp.tanh(X @ W1.T) @ W2.T) @ v


def mlp_loss(m, W1, W2, v, X, y):
    return ((mlp(m, W1, W2, v, X) - y) ** 2).sum() / 2


def mlp_parts(X, W1, W2, v):
    """Activations, their slopes, and the derivative of o at each pre-activation."""
    a = np.tanh(X @ W1.T)
    b = np.tanh(a @ W2.T)
    sa, sb = 1 - a * a, 1 - b * b
    e2 = sb * v
    return a, b, sa, sb, (e2 @ W2) * sa, e2


@workload(
    "mlp",
    "gradient",
    MLP
    + """
d1[i,d] = diff(L, W1[i,d])
d2[j,i] = diff(L, W2[j,i])
dv[j] = diff(L, v[j])
""",
    "d1 d2 dv",
    mlp_inputs(1024, 256, 512),
    lambda m, X, y, W1, W2, v: m.grad(lambda p: mlp_loss(m, *p, X, y))((W1, W2, v)),
)
def mlp_gradient(X, y, W1, W2, v):
    a, b, _, _, e1, e2 = mlp_parts(X, W1, W2, v)
    r = b @ v - y
    e1 *= r[:, None]
    e2 *= r[:, None]
    return e1.T @ X, e2.T @ a, r @ b


def layernorm_peer(m, x, g, e):
    def layernorm(x, g):
        c = x - x.mean(-1)[:, None]
        return g * c / m.xp.sqrt((c * c).mean(-1)[:, None] + 1e-5)

    return m.vjp(layernorm, x, g)[1](e)


@workload(
    "layernorm",
    "gradient",
    """
c[n,i] = x[n,i] - mean[j](x[n,j])
y[n,i] = g[i] * c[n,i] / sqrt(mean[j](c[n,j]**2) + 1e-5)
dx[m,j] = diff(y[n,i], x[m,j]) * e[n,i]
dg[j] = diff(y[n,i], g[j]) * e[n,i]
""",
    "dx dg",
    lambda r, s: {"x": normal(r, s(2048), s(768)), "g": normal(r, s(768)), "e": normal(r, s(2048), s(768))},
    layernorm_peer,
)
def layernorm(x, g, e):
    c = x - x.mean(1, keepdims=True)
    r = (np.einsum("ni,ni->n", c, c)[:, None] / len(g) + 1e-5) ** -0.5
    c *= r
    u = e * g
    dg = np.einsum("ni,ni->i", e, c)
    c *= np.einsum("ni,ni->n", u, c)[:, None] / len(g)
    u -= u.mean(1, keepdims=True)
    u -= c
    u *= r
    return u, dg


@workload(
    "attention",
    "gradient",
    """
shape Q[B,T,C]
P[b,i,j] = softmax[j](Q[b,i,c] * K[b,j,c] / sqrt(C))
O[b,i,c] = P[b,i,j] * V[b,j,c]
L = O[b,i,c] * e[b,i,c]
dQ[b,i,c] = diff(L, Q[b,i,c])
dK[b,i,c] = diff(L, K[b,i,c])
dV[b,i,c] = diff(L, V[b,i,c])
""",
    "dQ dK dV",
    lambda r, s: {k: normal(r, s(16), s(384), s(64)) for k in "QKVe"},
    lambda m, Q, K, V, e: m.vjp(lambda Q, K, V: m.softmax(Q @ K.mT / Q.shape[-1] ** 0.5, -1) @ V, Q, K, V)[1](e),
)
def attention(Q, K, V, e):
    scale = Q.shape[-1] ** -0.5
    P = softmax((Q * scale) @ K.mT)
    S = e @ V.mT
    S -= np.einsum("bij,bij->bi", S, P)[..., None]
    S *= P
    return S @ K * scale, S.mT @ Q * scale, P.mT @ e


def bptt_peer(m, x, y, U, W, b):
    def loss(U, W, b):
        def step(h, u):
            h = m.xp.tanh(u + h @ W.T)
            return h, h

        return ((m.scan(step, 0 * y[0], x @ U.T + b)[1] - y) ** 2).sum() / 2

    return m.grad(lambda p: loss(*p))((U, W, b))


@workload(
    "bptt",
    "gradient",
    """
h[-1,n,i] = 0
h[t,n,i] = tanh(U[i,d] * x[t,n,d] + W[i,j] * h[t-1,n,j] + b[i])
E = sum[t,n,i]((h[t,n,i] - y[t,n,i])**2) / 2
dU[i,d] = diff(E, U[i,d])
dW[i,j] = diff(E, W[i,j])
db[i] = diff(E, b[i])
""",
    "dU dW db",
    lambda r, s: {
        "x": normal(r, s(200), s(32), s(64)),
        "y": normal(r, s(200), s(32), s(256)),
        "U": weight(r, s(256), s(64)),
        "W": weight(r, s(256), s(256)),
        "b": normal(r, s(256)),
    },
    bptt_peer,
)
def bptt(x, y, U, W, b):
    h = (rows(x) @ U.T + b).reshape(y.shape)
    np.tanh(h[0], out=h[0])
    for t in range(1, len(h)):
        np.tanh(h[t] + h[t - 1] @ W.T, out=h[t])
    e = h - y
    e[-1] *= 1 - h[-1] ** 2
    for t in reversed(range(len(h) - 1)):
        e[t] += e[t + 1] @ W
        e[t] *= 1 - h[t] ** 2
    return rows(e).T @ rows(x), rows(e[1:]).T @ rows(h[:-1]), rows(e).sum(0)


def gp_peer(m, X, y, w):
    def loss(w):
        Z = X * m.xp.sqrt(w)
        n2 = (Z * Z).sum(-1)
        c = m.xp.linalg.cholesky(m.xp.exp(2 * Z @ Z.T - n2[:, None] - n2) + 0.1 * m.xp.eye(len(y)))
        return y @ m.cho_solve(c, y) / 2 + m.xp.log(m.xp.diagonal(c)).sum()

    return m.grad(loss)(w)


@workload(
    "gaussian_process",
    "gradient",
    """
K[a,b] = exp(-sum[d](w[d] * (X[a,d] - X[b,d])**2)) + 0.1 * delta[a,b]
L = (y[a] * inv(K)[a,b] * y[b] + logdet(K)) / 2
dw[d] = diff(L, w[d])
""",
    "dw",
    lambda r, s: {"X": normal(r, s(800), s(8)), "y": normal(r, s(800)), "w": r.uniform(0.05, 0.2, s(8))},
    gp_peer,
)
def gaussian_process(X, y, w):
    D = [np.subtract.outer(x, x) ** 2 for x in X.T]
    E = np.exp(-sum(k * d for k, d in zip(w, D)))
    G = np.linalg.inv(E + np.diag(0 * y + 0.1))
    alpha = G @ y
    G -= np.outer(alpha, alpha)
    G *= E
    return np.stack([-np.vdot(G, d) / 2 for d in D])


def hvp_peer(m, X, y, W1, W2, v, V):
    return m.jvp(m.grad(lambda W1: mlp_loss(m, W1, W2, v, X, y)), (W1,), (V,))[1]


@workload(
    "hessian_vector",
    "gradient",
    MLP + "Hv[i,d] = diff(L, W1[i,d], W1[j,c]) * V[j,c]",
    "Hv",
    lambda r, s: mlp_inputs(1024, 256, 512)(r, s) | {"V": weight(r, s(512), s(256))},
    hvp_peer,
)
def hessian_vector(X, y, W1, W2, v, V):
    a, b, sa, sb, e1, e2 = mlp_parts(X, W1, W2, v)
    r, t1 = (b @ v - y)[:, None], X @ V.T
    t2 = (t1 * sa) @ W2.T
    dr = np.einsum("nj,nj->n", e2, t2)[:, None]
    return (e1 * (dr - 2 * r * a * t1) - 2 * r * sa * ((e2 * b * t2) @ W2)).T @ X
