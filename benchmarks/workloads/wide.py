"""Gradients beyond dense products: shifts, lookups, conditions, small matrices, recurrences and float32."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .workload import normal, rows, sigmoid, softmax, weight, workload


def convolution_peer(m, x, F, y):
    return m.grad(lambda p: ((m.xp.tanh(m.conv2d(*p)) - y) ** 2).sum() / 2)((x, F))


@workload(
    "convolution",
    "wide",
    """
h[n,o,i,j] = tanh(F[o,c,a,b] * x[n,c,i+a,j+b])
L = sum[n,o,i,j]((h[n,o,i,j] - y[n,o,i,j])**2) / 2
dx[n,c,i,j] = diff(L, x[n,c,i,j])
dF[o,c,a,b] = diff(L, F[o,c,a,b])
""",
    "dx dF",
    lambda r, s: {
        "x": normal(r, s(32), s(16), s(30) + 2, s(30) + 2),
        "F": normal(r, s(32), s(16), 3, 3) / 12,
        "y": normal(r, s(32), s(32), s(30), s(30)),
    },
    convolution_peer,
)
def convolution(x, F, y):
    side = y.shape[-1]
    patches = sliding_window_view(x, (side, side), (2, 3)).reshape(len(x), -1, side * side)
    filters = F.reshape(len(F), -1)
    h = np.tanh(filters @ patches)
    e = (h - y.reshape(h.shape)) * (1 - h * h)
    spread = (filters.T @ e).reshape(len(x), *F.shape[1:], side, side)
    dx = np.zeros_like(x)
    for a, b in np.ndindex(F.shape[2:]):
        dx[:, :, a : a + side, b : b + side] += spread[:, :, a, b]
    return dx, (e @ patches.mT).sum(0).reshape(F.shape)


def embedding_peer(m, E, W, token, label):
    def loss(E, W):
        return -m.log_softmax(E[token].mean(1) @ W.T, -1)[m.xp.arange(len(label)), label].mean()

    return m.grad(lambda p: loss(*p))((E, W))


@workload(
    "embedding",
    "wide",
    """
h[n,d] = mean[t](E[token[n,t], d])
z[n,k] = log_softmax[k](W[k,d] * h[n,d])
L = -mean[n](z[n, label[n]])
dE[v,d] = diff(L, E[v,d])
dW[k,d] = diff(L, W[k,d])
""",
    "dE dW",
    lambda r, s: {
        "E": normal(r, s(20000), s(64)),
        "W": weight(r, s(20), s(64)),
        "token": r.integers(s(20000), size=(s(1024), s(32))),
        "label": r.integers(s(20), size=s(1024)),
    },
    embedding_peer,
)
def embedding(E, W, token, label):
    h = E[token].mean(1)
    e = softmax(h @ W.T)
    e[range(len(e)), label] -= 1
    e /= len(e)
    dE = np.zeros_like(E)
    np.add.at(dE, token, (e @ W / token.shape[1])[:, None])
    return dE, e.T @ h


def pair_peer(m, x):
    def energy(x):
        r2 = ((x[:, None] - x) ** 2).sum(-1) + m.xp.eye(len(x))
        return m.xp.triu(4 * (r2**-6 - r2**-3), 1).sum()

    return -m.grad(energy)(x)


def jittered_lattice(rng, n):
    side = int(n ** (1 / 3)) + 1
    return 1.2 * np.indices((side,) * 3).reshape(3, -1).T[:n].copy() + 0.05 * normal(rng, n, 3)


@workload(
    "pair_potential",
    "wide",
    """
r2[a,b] = sum[c]((x[a,c] - x[b,c])**2)
U = sum[a,b: a<b](4 * (r2[a,b]**-6 - r2[a,b]**-3))
F[a,c] = -diff(U, x[a,c])
""",
    "F",
    lambda r, s: {"x": jittered_lattice(r, s(1000))},
    pair_peer,
)
def pair_potential(x):
    gaps = [np.subtract.outer(c, c) for c in x.T]
    r2 = sum(gap * gap for gap in gaps)
    np.fill_diagonal(r2, np.inf)
    u = 1 / r2
    cube = u * u * u
    pull = u * cube * (48 * cube - 24)
    return np.stack([np.einsum("ab,ab->a", pull, gap) for gap in gaps], 1)


def stack_peer(m, C, x):
    """Through the inverse, so that one factorisation follows another: JAX can deadlock on two stacks at once."""

    def loss(C):
        G = m.xp.linalg.inv(C)
        return ((x[:, :, None] * G * x[:, None]).sum() - m.xp.linalg.slogdet(G)[1].sum()) / 2

    return m.grad(loss)(C)


@workload(
    "matrix_stack",
    "wide",
    """
L = (x[k,i] * inv(C[k,:,:])[i,j] * x[k,j] + sum[k](logdet(C[k,:,:]))) / 2
dC[k,i,j] = diff(L, C[k,i,j])
""",
    "dC",
    lambda r, s: {"C": 3 * np.eye(4) + r.uniform(-0.5, 0.5, (s(20000), 4, 4)), "x": normal(r, s(20000), 4)},
    stack_peer,
)
def matrix_stack(C, x):
    G = np.linalg.inv(C)
    return (G.mT - np.einsum("ki,kij->kj", x, G)[:, :, None] * np.einsum("kij,kj->ki", G, x)[:, None]) / 2


def lstm_peer(m, x, y, U, W):
    def loss(U, W):
        def step(state, u):
            z = u + state[0] @ W.reshape(-1, W.shape[-1]).T
            z = z.reshape(len(z), 4, -1)
            c = m.sigmoid(z[:, 0]) * state[1] + m.sigmoid(z[:, 1]) * m.xp.tanh(z[:, 2])
            h = m.sigmoid(z[:, 3]) * m.xp.tanh(c)
            return (h, c), h

        return ((m.scan(step, (0 * y[0], 0 * y[0]), x @ U.reshape(-1, U.shape[-1]).T)[1] - y) ** 2).sum() / 2

    return m.grad(lambda p: loss(*p))((U, W))


@workload(
    "lstm",
    "wide",
    """
h[-1,n,i] = 0
c[-1,n,i] = 0
z[t,n,g,i] = U[g,i,d] * x[t,n,d] + W[g,i,j] * h[t-1,n,j]
c[t,n,i] = sigmoid(z[t,n,0,i]) * c[t-1,n,i] + sigmoid(z[t,n,1,i]) * tanh(z[t,n,2,i])
h[t,n,i] = sigmoid(z[t,n,3,i]) * tanh(c[t,n,i])
E = sum[t,n,i]((h[t,n,i] - y[t,n,i])**2) / 2
dU[g,i,d] = diff(E, U[g,i,d])
dW[g,i,j] = diff(E, W[g,i,j])
""",
    "dU dW",
    lambda r, s: {
        "x": normal(r, s(100), s(32), s(32)),
        "y": normal(r, s(100), s(32), s(128)),
        "U": weight(r, 4, s(128), s(32)),
        "W": weight(r, 4, s(128), s(128)),
    },
    lstm_peer,
)
def lstm(x, y, U, W):
    steps, batch, width = y.shape
    z = (rows(x) @ rows(U).T).reshape(steps, batch, 4, width)
    h, c = np.zeros((2, steps + 1, batch, width))
    for t, gates in enumerate(z):
        gates += (h[t] @ rows(W).T).reshape(gates.shape)
        candidate = np.tanh(gates[:, 2])
        gates[:] = sigmoid(gates)
        gates[:, 2] = candidate
        c[t + 1] = gates[:, 0] * c[t] + gates[:, 1] * candidate
        h[t + 1] = gates[:, 3] * np.tanh(c[t + 1])
    dh = dc = 0
    for t in reversed(range(steps)):
        f, i, g, o = z[t].transpose(1, 0, 2).copy()
        squashed, dh = np.tanh(c[t + 1]), dh + h[t + 1] - y[t]
        dc = dc + dh * o * (1 - squashed * squashed)
        parts = dc * c[t] * f * (1 - f), dc * g * i * (1 - i), dc * i * (1 - g * g), dh * squashed * o * (1 - o)
        np.stack(parts, 1, out=z[t])
        dh, dc = z[t].reshape(batch, -1) @ rows(W), dc * f
    e = z.reshape(steps * batch, -1)
    return (e.T @ rows(x)).reshape(U.shape), (e.T @ rows(h[:-1])).reshape(W.shape)


def tiny_peer(m, u, y, A):
    def loss(A):
        def step(s, u):
            s = m.xp.tanh(A @ s + u)
            return s, s

        return ((m.scan(step, 0 * u[0], u)[1] - y) ** 2).sum() / 2

    return m.grad(loss)(A)


@workload(
    "tiny_steps",
    "wide",
    """
s[-1,i] = 0
s[t,i] = tanh(A[i,j] * s[t-1,j] + u[t,i])
E = sum[t,i]((s[t,i] - y[t,i])**2) / 2
dA[i,j] = diff(E, A[i,j])
""",
    "dA",
    lambda r, s: {"u": normal(r, s(5000), 4), "y": normal(r, s(5000), 4), "A": weight(r, 4, 4) / 2},
    tiny_peer,
)
def tiny_steps(u, y, A):
    s = np.zeros((len(u) + 1, len(A)))
    for t in range(len(u)):
        s[t + 1] = np.tanh(A @ s[t] + u[t])
    slope = 1 - s[1:] ** 2
    e = (s[1:] - y) * slope
    for t in reversed(range(len(u) - 1)):
        e[t] += e[t + 1] @ A * slope[t]
    return e.T @ s[:-1]


def autoencoder_peer(m, X, W, V, b):
    def loss(W, V, b):
        z = m.softplus(X @ W.T + b) @ V.T
        return (m.softplus(z) - X * z).sum()

    return m.grad(lambda p: loss(*p))((W, V, b))


def single(**arrays):
    return {name: array.astype(np.float32) for name, array in arrays.items()}


@workload(
    "autoencoder_float32",
    "wide",
    """
h[n,i] = softplus(W[i,d] * X[n,d] + b[i])
z[n,d] = V[d,i] * h[n,i]
L = sum[n,d](softplus(z[n,d]) - X[n,d] * z[n,d])
dW[i,d] = diff(L, W[i,d])
dV[d,i] = diff(L, V[d,i])
db[i] = diff(L, b[i])
""",
    "dW dV db",
    lambda r, s: single(
        X=r.random((s(4096), s(784))), W=weight(r, s(32), s(784)), V=weight(r, s(784), s(32)), b=normal(r, s(32))
    ),
    autoencoder_peer,
)
def autoencoder_float32(X, W, V, b):
    p = X @ W.T + b
    h = np.logaddexp(0, p)
    e = sigmoid(h @ V.T) - X
    back = e @ V * sigmoid(p)
    return back.T @ X, e.T @ h, back.sum(0)


def mixture_peer(m, X, mu, a):
    def loss(mu, a):
        return -m.logsumexp(a - ((X[:, None] - mu) ** 2).sum(-1) / 2, -1).sum()

    return m.grad(lambda p: loss(*p))((mu, a))


@workload(
    "mixture",
    "wide",
    """
L = -sum[n](logsumexp[k](a[k] - sum[d]((X[n,d] - mu[k,d])**2) / 2))
dmu[k,d] = diff(L, mu[k,d])
da[k] = diff(L, a[k])
""",
    "dmu da",
    lambda r, s: {"X": normal(r, s(5000), s(32)), "mu": normal(r, s(50), s(32)), "a": normal(r, s(50))},
    mixture_peer,
)
def mixture(X, mu, a):
    gaps = X[:, None] - mu
    share = softmax(a - np.einsum("nkd,nkd->nk", gaps, gaps) / 2)
    return -np.einsum("nk,nkd->kd", share, gaps), -share.sum(0)


def variation_peer(m, u, f):
    def energy(u):
        down, across = (u[1:] - u[:-1])[:, :-1], (u[:, 1:] - u[:, :-1])[:-1]
        return m.xp.sqrt(down**2 + across**2 + 0.01).sum() + ((u - f) ** 2).sum() / 2

    return m.grad(energy)(u)


@workload(
    "total_variation",
    "wide",
    """
V = sum[i,j: i<last, j<last](sqrt((u[i+1,j] - u[i,j])**2 + (u[i,j+1] - u[i,j])**2 + 0.01))
E = V + sum[i,j]((u[i,j] - f[i,j])**2) / 2
du[i,j] = diff(E, u[i,j])
""",
    "du",
    lambda r, s: {"u": normal(r, s(1000), s(1000)), "f": normal(r, s(1000), s(1000))},
    variation_peer,
)
def total_variation(u, f):
    down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    norm = np.sqrt(down * down + across * across + 0.01)
    down /= norm
    across /= norm
    du = u - f
    du[1:, :-1] += down
    du[:-1, 1:] += across
    du[:-1, :-1] -= down + across
    return du


def causal_peer(m, Q, K, V, e):
    def attend(Q, K, V):
        allowed = m.xp.tril(m.xp.ones((Q.shape[1],) * 2)) > 0
        return m.softmax(m.xp.where(allowed, Q @ K.mT, -np.inf), -1) @ V

    return m.vjp(attend, Q, K, V)[1](e)


@workload(
    "causal_attention",
    "wide",
    """
P[b,t,s] = softmax[s: s<=t](Q[b,t,c] * K[b,s,c])
L = P[b,t,s] * V[b,s,c] * e[b,t,c]
dQ[b,t,c] = diff(L, Q[b,t,c])
dK[b,t,c] = diff(L, K[b,t,c])
dV[b,t,c] = diff(L, V[b,t,c])
""",
    "dQ dK dV",
    lambda r, s: {k: weight(r, s(32), s(256), s(32)) for k in "QKVe"},
    causal_peer,
)
def causal_attention(Q, K, V, e):
    P = softmax(np.where(np.tri(Q.shape[1], dtype=bool), Q @ K.mT, -np.inf))
    S = e @ V.mT
    S -= np.einsum("bts,bts->bt", S, P)[..., None]
    S *= P
    return S @ K, S.mT @ Q, P.mT @ e
