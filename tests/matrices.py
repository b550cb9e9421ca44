"""Evaluates matrix forms with NumPy's matrix operations, knowing nothing of the index form that they came from.

Every axis has the size N, so that 𝟙 and I need none of their own. Just outside its range, `h` is `h0`, or else 0.
"""

import itertools
import operator
from functools import reduce

import numpy as np
from scipy import special

from tensorcalc.execution import Compiled
from tensorcalc.render.matrix import tree as m
from tensorcalc.syntax import tree as s
from tensorcalc.syntax.arithmetic import free_indices

N = 3
FUNCTIONS = {
    **{name: getattr(np, name) for name in ["exp", "log", "sqrt", "tanh", "sin", "cos", "abs", "sign", "maximum"]},
    "sigmoid": special.expit,
    "f": np.sin,
    "f'": np.cos,
    "f''": lambda x: -np.sin(x),
    "step": lambda x: 1.0 * (x > 0),
}
ALONG = {"max": np.max, "min": np.min, "prod": np.prod, "mean": np.mean, "sum": np.sum}
ALONG |= {name: getattr(special, name) for name in ["logsumexp", "softmax", "log_softmax"]}
OPERATORS = {
    "diag": lambda a: np.diag(a[:, 0]) if a.shape[1] == 1 else np.diag(a)[:, None],
    "tr": np.trace,
    "sqnorm": lambda a: np.linalg.norm(a) ** 2,
    "inv": np.linalg.inv,
    "det": np.linalg.det,
    "logdet": lambda a: np.linalg.slogdet(a)[1],
    "onehot": lambda c: np.eye(N)[np.asarray(c, int).ravel()] if np.ndim(c) else np.eye(N)[:, [int(c)]],
    "cross": lambda a: np.cross(a[:, 0], np.eye(3)).T,
    "tril": np.tril,
    "triu": np.triu,
    "stril": lambda a: np.tril(a, -1),
    "striu": lambda a: np.triu(a, 1),
    "offdiag": lambda a: np.where(np.eye(N), 0, a),
}
RELATIONS = dict(
    zip(["<", "<=", ">", ">=", "==", "!="], [getattr(operator, n) for n in ["lt", "le", "gt", "ge", "eq", "ne"]])
)


def inputs_for(program, seed=0):
    """Positive, well-conditioned inputs, with `f` bound to sin."""
    rng, inputs = np.random.default_rng(seed), {}
    for name in program.inputs:
        shape = (N,) * len(program.dims[name])
        value = rng.integers(N, size=shape) if name in program.integers else rng.uniform(0.2, 0.9, shape)
        inputs[name] = value + value.swapaxes(-1, -2) + np.eye(N) if name in program.symmetric else value
    return inputs | {name: "sin" for name, formula in program.functions.items() if formula is None}


def values_of(program, inputs):
    """Every tensor of the program, by name."""
    names = list(program.definitions)
    results = Compiled(program, names)(**inputs)
    return inputs | dict(zip(names, results if len(names) > 1 else [results]))


def assert_equations_hold(equations, values):
    """Each (left, right), at every position of its subscripts. A start that is an element overrules the rest."""
    starts = [left for left, _ in equations if not free_indices(left)]
    for left, right in equations:
        free = free_indices(left)
        for positions in itertools.product(range(N), repeat=len(free)):
            at = dict(zip(free, positions))
            if free and any(_place(start, values, {}) == _place(left, values, at) for start in starts):
                continue
            want, got = value(left, values, at), value(right, values, at)
            assert right == s.Number(0) or np.shape(got) == np.shape(want)
            np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-10)


def _place(left, values, at):
    read = next(node for node in left.walk() if isinstance(node, s.Read))
    return read.name, [slice(None) if sub == s.Colon() else int(value(sub, values, at)) for sub in read.subs]


def _alike(parts):
    """Entrywise operations never broadcast in matrix notation."""
    assert len({np.shape(part) for part in parts}) == 1
    return parts


def value(node, values, at):
    """A number, or an array with two axes."""

    def of(part):
        return value(part, values, at)

    match node:
        case s.Number():
            return float(node.value)
        case s.Index():
            return at[node.name]
        case s.Size() | s.Last():
            return N - isinstance(node, s.Last)
        case s.Pi():
            return np.pi
        case s.Read() | m.Array() | s.Pad():
            name, place = _place(node, values, at)
            if all(isinstance(p, slice) or 0 <= p < N for p in place):
                found = np.asarray(values[name])[tuple(place)]
            else:
                found = np.zeros((N,) * place.count(slice(None)))
                found = found if isinstance(node, s.Pad) else found + values.get(name + "0", 0)
            return found[:, None] if found.ndim == 1 else found
        case s.Delta():
            return float(of(node.subs[0]) == of(node.subs[1]))
        case s.LeviCivita():
            return np.linalg.det(np.eye(N)[[int(of(sub)) for sub in node.subs]])
        case s.Call() if s.is_array_call(node):
            return np.asarray(OPERATORS[node.name](of(node.array)))[tuple(int(of(sub)) for sub in node.subs)]
        case s.Softmax(indices=(index,)):
            scopes = [at | {index.name: position} for position in range(N)]
            kept = [a for a in scopes if all(value(cond, values, a) for cond in node.conds)]
            result = ALONG[node.op]([value(node.body, values, a) for a in kept], axis=0)
            return result[kept.index(at)] if at in kept else 0 * of(node.body)
        case s.Compare():
            return RELATIONS[node.op](of(node.left), of(node.right))
        case s.Neg():
            return -of(node.body)
        case s.Add():
            return sum(_alike([*map(of, node.terms)]))
        case s.Mul():
            above, below = [*map(of, node.factors)], [*map(of, node.divisors)]
            assert sum(np.ndim(part) > 0 for part in above) <= 1 and not any(map(np.ndim, below))
            return reduce(operator.mul, above) / np.prod(below)
        case s.Pow() | m.EntrywisePower():
            base, exponent = map(of, node.children())
            assert isinstance(node, m.EntrywisePower) or not np.ndim(base)
            return base**exponent
        case s.Call():
            return FUNCTIONS[node.name + "'" * node.primes](*map(of, node.args))
        case s.Where():
            return np.where(all(map(of, node.conds)), of(node.body), 0)
        case s.Reduce():
            names = [index.name for index in node.indices]
            scopes = [at | dict(zip(names, p)) for p in itertools.product(range(N), repeat=len(names))]
            terms = [value(node.body, values, a) for a in scopes if all(value(c, values, a) for c in node.conds)]
            nothing = np.zeros([N if axis else 1 for axis in m.shape(node)]) if any(m.shape(node)) else 0.0
            return ALONG[node.op](terms, axis=0) if terms else nothing
        case m.Ones():
            return np.ones((N, 1))
        case m.Identity():
            return np.eye(N)
        case m.Transposed():
            return of(node.body).T
        case m.Chain():
            product = reduce(np.matmul, map(of, node.factors))
            return product.item() if product.shape == (1, 1) else product
        case m.Entrywise():
            parts = _alike([*map(of, node.children())])
            return np.prod(parts[: len(node.factors)], axis=0) / np.prod(parts[len(node.factors) :], axis=0)
        case m.Operator() if node.name in ALONG:
            body = of(node.body)
            result = ALONG[node.name](body, axis=int(body.shape[1] > 1))
            return result.item() if result.size == 1 else result.reshape(N, -1)
        case m.Operator():
            return OPERATORS[node.name](of(node.body))
    raise AssertionError(f"not matrix notation: {node}")
