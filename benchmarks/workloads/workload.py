"""What a workload is, and the pieces that several of them share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Workload:
    """One derivative, written three ways: as a spec, as a JAX or PyTorch user writes it, and derived by hand."""

    name: str
    kind: str
    spec: str
    outputs: tuple[str, ...]
    inputs: Callable  # (rng, size) -> {name: array}; size(n) scales n
    peers: tuple[Callable, ...]  # (library, **inputs) -> outputs; the fastest one counts
    hand: Callable  # (**inputs) -> outputs, in plain NumPy: the right operation count, but not fused or blocked


def workload(name, kind, spec, outputs, inputs, *peers):
    """Turn the hand derivation below it into a Workload."""
    return lambda hand: Workload(name, kind, spec, tuple(outputs.split()), inputs, peers, hand)


def normal(rng, *shape):
    return rng.normal(size=shape)


def weight(rng, *shape):
    return rng.normal(size=shape) / np.sqrt(shape[-1])


def onehot(rng, n, k):
    return np.eye(k)[rng.integers(k, size=n)]


def softmax(z):
    y = np.exp(z - z.max(-1, keepdims=True))
    y /= y.sum(-1, keepdims=True)
    return y


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def rows(a):
    return a.reshape(-1, a.shape[-1])
