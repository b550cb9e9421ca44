"""The ways from a spec's text to numbers, and the comparison of each with the oracle."""

import re
import traceback
import warnings
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import tensorcalc as tc
from tensorcalc.algebra import graph
from tensorcalc.planning.settings import DEFAULTS
from tests.forcing import BLOCKS, OPENED, compile_with

from .text import bindings, spec_text
from .tree import Diff, walk

parsed = lru_cache(1)(tc.parse)  # the routes of a case share its derivation


@dataclass(frozen=True)
class Fault:
    kind: str  # what a smaller case must reproduce
    detail: str


def arrays(case, convert=np.copy):
    return {tensor.name: convert(case.data[tensor.name]) for tensor in case.inputs}


def named(case, results):
    return dict(zip(names(case), results if len(case.outputs) > 1 else [results], strict=True))


def names(case):
    return [tensor.name for tensor in case.outputs]


def size(case):
    """The number of nodes in the derived results, to which the time of each route is about proportional."""
    algebra = parsed(spec_text(case)).program.algebra.for_computing()
    return len(graph.walk(map(algebra.derived, names(case))))


def compiled(case, convert=np.copy, settings=DEFAULTS, backend="numpy"):
    function = compile_with(settings, parsed(spec_text(case)), *names(case), backend=backend)
    return named(case, function(**arrays(case, convert), **bindings(case)))


def printed(case):
    """Each derivative's formula, put in place of its statement."""
    text, results = spec_text(case), {}
    spec = parsed(text)
    for statement in case.statements:
        name, shape = statement.tensor.name, list(statement.tensor.shape)
        if statement.tensor in case.outputs and any(isinstance(node, Diff) for node in walk(statement.body)):
            formula = str(spec[name])
            assert "diff(" not in formula, f"a diff is left in {formula}"
            renamed = re.sub(rf"(?<![\w.]){name}\b", f"original_{name}", text)
            again = tc.parse("\n".join([renamed, f"shape {name}{shape}" if shape else "", formula]))
            results[name] = again[name](**arrays(case), **bindings(case))
    return results


def exported(case, backend="numpy", convert=np.copy):
    """The module for any sizes; or, if that asks for it, the one for these."""

    def run(**examples):
        module = {"__name__": "exported"}
        exec(parsed(spec_text(case)).code(*names(case), backend=backend, **bindings(case), **examples), module)
        empty = not all(array.size for array in case.data.values())
        with np.errstate(**({"all": "ignore"} if empty else {})):  # NumPy warns of the log of an empty sum, read or not
            return named(case, module["evaluate"](**arrays(case, convert)))

    try:
        return run()
    except ValueError as refusal:
        if "for less, export it again" not in str(refusal):
            raise
    return run(**arrays(case))


def to_torch(array):
    import torch

    return torch.tensor(array)


def to_jax(array):
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax.device_put(array)


def on_cuda(case):
    return {name: result.cpu() for name, result in compiled(case, lambda array: to_torch(array).cuda()).items()}


def on_cupy(case):
    import cupy

    return {name: result.get() for name, result in compiled(case, cupy.asarray).items()}


def on_dask(case):
    import dask.array

    results = compiled(case, lambda array: dask.array.from_array(array, chunks=2))
    return dask.compute(results, scheduler="synchronous")[0]


ROUTES = {
    "values": compiled,
    "blocks": lambda case: compiled(case, settings=BLOCKS),
    "opened": lambda case: compiled(case, settings=OPENED),
    "printed": printed,
    "code": exported,
    "torch": lambda case: compiled(case, to_torch),
    "jax": lambda case: compiled(case, to_jax),
    "dask": on_dask,
    "cuda": on_cuda,
    "cupy": on_cupy,
    "numba": lambda case: compiled(case, backend="numba"),
    "torch-code": lambda case: exported(case, "torch", to_torch),
    "jax-code": lambda case: exported(case, "jax", to_jax),
}


def fault(case, route, expected, compare=None):
    """How a route disagrees with the oracle's values, or None. On tame inputs, so does a floating-point warning."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if compare else "error", RuntimeWarning)
            results = ROUTES[route](case)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{place.filename.rpartition('/')[2]}:{place.name}"
        return Fault(f"{type(error).__name__} in {where}", f"(line {place.lineno}) {error}"[:800])
    return (compare or difference)(results, expected)


def difference(results, expected, share=1):
    """How some results stray from the expected ones by more than this share of the tolerance, or None."""
    scale = max(abs(value).max(initial=1) for value in expected.values())
    for name, result in results.items():
        got, want = np.asarray(result), expected[name]
        if got.shape != want.shape:
            return Fault("wrong shape", f"{name} has shape {got.shape}, not {want.shape}")
        if not np.allclose(got, want, rtol=1e-7 * share, atol=1e-9 * scale * share):
            kind = "wrong number" if np.isfinite(got).all() else "not finite"
            return Fault(
                kind, f"{name} is {got.ravel()[:6]}, not {want.ravel()[:6]}: off by {abs(got - want).max():.3g}"
            )
    return None
