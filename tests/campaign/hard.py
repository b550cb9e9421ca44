"""Hard inputs in float32, held to the rule: at most 100 times the error of autodiff of the spec as written.

The reference is the oracle in float64. Autodiff is the oracle in float32. Its error counts as at least one rounding
of the result; and since one run may be exact by luck, two more are made with each operation's rounding changed.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from .oracle import Oracle, Unsuitable, evaluate
from .routes import Fault, fault
from .tree import Call, Diff, Matrix, Operator, Read, Reduce, atoms

FACTOR = 100
EPSILON, TINY = float(np.finfo(np.float32).eps), float(np.finfo(np.float32).tiny)


def hardened(case, rng):
    """The case with its inputs in float32, and most of them hard in some way."""
    values = np.random.default_rng(rng.randrange(2**32))
    scale = 10.0 ** rng.randint(-30, 30)  # shared, as physical units are
    common = rng.choice(KINDS)
    data = dict(case.data)
    for tensor in case.inputs:
        x = case.data[tensor.name]
        if tensor.kind == "integer":
            data[tensor.name] = unusual_integers(x, values) if tensor in only_compared(case) else x
            continue
        kind = rng.choice([unchanged, unchanged, common, common, rng.choice(KINDS)])
        if tensor.kind == "invertible":
            kind = rng.choice([unchanged, scaled, nearly_singular])
        x = kind(x, values, scale)
        x = np.triu(x) + np.triu(x, 1).swapaxes(-1, -2) if tensor.symmetric else x
        data[tensor.name] = np.asarray(abs(x) if tensor.kind == "positive" else x, np.float32)
    return replace(case, data=data)


def only_compared(case):
    """The integer inputs that stand in conditions and in no subscript, so that they may hold any values."""
    in_subscripts = {atom.tensor for node in case.nodes for atom in atoms(node.subs) if isinstance(atom, Read)}
    return [tensor for tensor in case.inputs if tensor.kind == "integer" and tensor not in in_subscripts]


def unusual_integers(x, values):
    return np.where(values.random(x.shape) < 0.5, values.choice([-1, -100, 2**31, -(2**40), 2**40 + 1], x.shape), x)


def unchanged(x, values, scale):
    return x


def scaled(x, values, scale):
    return x * scale


def large_mean(x, values, scale):
    return x + values.choice([30, 1e3, -1e3, 1e5])


def saturating(x, values, scale):
    return x * values.choice([10, 40, 200])


def tied(x, values, scale):
    return np.round(x)


def sprinkled(value, x, values, scale):
    return np.where(values.random(x.shape) < 0.25, value, x)


def nearly_singular(x, values, scale):
    u, s, vt = np.linalg.svd(x)
    s[..., -1] *= 10.0 ** -values.integers(2, 5)
    return (u * s[..., None, :]) @ vt


KINDS = [scaled, scaled, large_mean, saturating, tied, *(partial(sprinkled, x) for x in (0.0, 0.0, -np.inf, np.nan))]


class HardOracle(Oracle):
    """Takes any values, and computes softplus and softmax as a library would. With a `salt`, it rounds otherwise."""

    def __init__(self, case, salt=0):
        super().__init__(case)
        self.salt = salt

    def require_moderate(self, value, frame, limit=None):
        pass

    def require_clear_kink(self, distance, frame, exact=True):
        """If rounding decides a kink, the runs with other roundings show that as an error."""

    def softplus(self, x, frame):
        return -torch.nn.functional.logsigmoid(-x)

    def shift(self, body, kept):
        largest = (
            torch.where(kept, body.detach(), -math.inf).amax(-1, keepdim=True) if body.numel() else body.sum(-1, True)
        )
        return largest.detach().nan_to_num(0, 0, 0)

    def call(self, name, args, frame):
        """PyTorch's comparisons and sign give 0 at NaN. Ours pass it on."""
        return torch.where(args[-1].isnan(), math.nan, super().call(name, args, frame))

    def value(self, node, frame):
        value = super().value(node, frame)
        if isinstance(node, Diff):  # what is not finite has no derivative, though autodiff may report a 0
            value = torch.where(self.value(node.args[0], frame).isfinite(), value, math.nan)
        is_exact = isinstance(node, Call | Reduce) and node.name in EXACT
        if not self.salt or is_exact or not isinstance(node, Operator | Call | Reduce | Matrix):
            return value
        bits = value.detach().contiguous().view(torch.int32).long()  # so that equal values stay equal
        return value * (1 + EPSILON * ((bits * self.salt // 1024) % 2 * 2 - 1))


EXACT = {"abs", "sign", "step", "relu", "maximum", "minimum", "max", "min", "stop_gradient"}


class Expected(NamedTuple):
    value: np.ndarray
    known: np.ndarray  # the entries at which the reference and autodiff are finite
    error: float  # autodiff's largest there


def expectations(case):
    exact = evaluate(case, HardOracle)
    runs = [evaluate(case, partial(HardOracle, salt=salt), torch.float32) for salt in (0, 1_000_003, 7_368_787)]
    expected = {}
    for name in (tensor.name for tensor in case.outputs):
        with np.errstate(all="ignore"):
            errors = np.max([abs(run[name] - exact[name]) for run in runs], axis=0)
        known = np.isfinite(errors)
        rounding = EPSILON * abs(exact[name]).max(initial=0, where=known)
        expected[name] = Expected(exact[name], known, max(errors.max(initial=0, where=known), rounding, TINY))
    if not any(entry.known.any() for entry in expected.values()):
        raise Unsuitable
    return expected


def is_singular_in_float32(case):
    """Whether a matrix that is inverted has a condition number of which a hundred roundings leave no digit."""
    values = evaluate(case, HardOracle)
    stacks = [values[node.tensor.name] for node in case.nodes if isinstance(node, Matrix)]
    return any(np.isfinite(A).all() and (np.linalg.cond(A) * EPSILON * FACTOR > 1).any() for A in stacks)


def disagreement(case, route, expected):
    """How a route breaks the rule, or None. It may refuse a matrix that is singular to rounding."""
    found = fault(case, route, expected, beyond_the_rule)
    if found and "is singular" in found.detail and is_singular_in_float32(case):
        raise Unsuitable
    return found


def beyond_the_rule(results, expected):
    """How some result breaks the rule, or None."""
    for name, result in results.items():
        got, (want, known, error) = np.asarray(result), expected[name]
        if got.shape != want.shape:
            return Fault("wrong shape", f"{name} has shape {got.shape}, not {want.shape}")
        got, want = got[known], want[known]
        if not (abs(got - want) <= FACTOR * error).all():
            worst = np.nan_to_num(abs(got - want), nan=np.inf).argmax()
            kind = "inaccurate" if np.isfinite(got).all() else "not finite"
            return Fault(kind, f"{name} has {got[worst]:.7g} for {want[worst]:.7g}; autodiff is within {error:.3g}")
    return None
