"""The ways to get a workload's numbers: tensorcalc's back ends and interfaces, its peers, and the hand derivation."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import tensorcalc as tc

TRANSFORMS = ("grad", "vmap", "jvp", "vjp", "jacrev", "jacfwd", "hessian")


class Contender(NamedTuple):
    build: Callable  # (workload, formulation, example inputs) -> function of the inputs
    convert: Callable = np.asarray
    autodiff: bool = False  # tries each of the workload's formulations
    traced: bool = False  # allocates through NumPy in this process, so tracemalloc sees its memory


def parsed(workload):
    return tc.parse(workload.spec)


def compiled(workload, *_, **options):
    return parsed(workload).compile(*workload.outputs, **options)


def called(workload, *_):
    """Each tensor on its own, so outputs share no work."""
    spec = parsed(workload)
    return lambda **inputs: [spec[name](**inputs) for name in workload.outputs]


def exported(workload, _, inputs):
    module = {}
    exec(parsed(workload).code(*workload.outputs, **inputs), module)
    return module["evaluate"]


def command_line(workload, *_):
    """A whole run of `tensorcalc eval`, with the start of Python and the writing and reading of its files."""

    def run(**inputs):
        with tempfile.TemporaryDirectory() as folder:
            given, result = Path(folder, "inputs.npz"), Path(folder, "result.npz")
            np.savez(given, **inputs)
            command = [sys.executable, "-m", "tensorcalc", "eval", "-", *workload.outputs]
            subprocess.run([*command, "--inputs", given, "--out", result], input=workload.spec.encode(), check=True)
            with np.load(result) as arrays:
                return [arrays[name] for name in workload.outputs]

    return run


def on_jax(build=None):
    """Under jax.jit: the function from `build`, or else JAX's own autodiff."""
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.jit(lambda x: x + 1)(1.0)
    library = SimpleNamespace(
        **{name: getattr(jax, name) for name in TRANSFORMS},
        **{name: getattr(jax.nn, name) for name in ("softmax", "log_softmax", "softplus", "sigmoid", "logsumexp")},
        xp=jax.numpy,
        scan=jax.lax.scan,
        cho_solve=lambda c, y: jax.scipy.linalg.cho_solve((c, True), y),
        conv2d=lambda x, w: jax.lax.conv(x, w, (1, 1), "VALID"),
        map=lambda f, xs: jax.lax.map(f, xs, batch_size=64),
    )

    def jitted(workload, formulation, _):
        function = build(workload) if build else partial(formulation, library)
        traced = jax.jit(lambda **inputs: function(**inputs))
        return lambda **inputs: jax.block_until_ready(traced(**inputs))

    return Contender(jitted, jax.numpy.asarray, autodiff=not build)


def on_torch(build=None, fused=False):
    """On PyTorch tensors: the function from `build`, or else PyTorch's own autodiff."""
    import torch

    def scan(step, carry, xs):
        ys = []
        for x in xs:
            carry, y = step(carry, x)
            ys.append(y)
        return carry, torch.stack(ys)

    torch.set_default_dtype(torch.float64)
    torch.func.hessian(torch.sum)(torch.ones(2))
    library = SimpleNamespace(
        **{name: getattr(torch.func, name) for name in TRANSFORMS},
        **{name: getattr(torch, name) for name in ("softmax", "log_softmax", "sigmoid", "logsumexp", "conv2d")},
        xp=torch,
        scan=scan,
        softplus=torch.nn.functional.softplus,
        cho_solve=lambda c, y: torch.cholesky_solve(y[:, None], c)[:, 0],
        map=lambda f, xs: torch.func.vmap(f, chunk_size=64)(xs),
    )

    def eager(workload, formulation, _):
        function = build(workload) if build else partial(formulation, library)
        torch.compiler.reset()
        return torch.compile(function) if fused else function

    return Contender(eager, torch.as_tensor, autodiff=not build)


def on_dask():
    """Each input in two chunks along its first axis, on Dask's threads. The time includes building the graph."""
    import dask.array

    def computed(workload, *_):
        function = compiled(workload)
        return lambda **inputs: dask.compute(function(**inputs))[0]

    return Contender(computed, lambda array: dask.array.from_array(array, {0: -(-len(array) // 2)}, name=False))


def on_numba():
    import numba

    numba.njit(lambda x: x + 1)(1.0)
    return Contender(partial(compiled, backend="numba"), traced=True)


CONTENDERS = {
    "default": lambda: Contender(compiled, traced=True),
    "numba": on_numba,
    "call": lambda: Contender(called, traced=True),
    "cli": lambda: Contender(command_line),
    "exported": lambda: Contender(exported, traced=True),
    "on-torch": lambda: on_torch(compiled),
    "torch.compile": lambda: on_torch(compiled, fused=True),
    "jax.jit": lambda: on_jax(compiled),
    "dask": on_dask,
    "hand": lambda: Contender(lambda workload, *_: workload.hand, traced=True),
    "jax": on_jax,
    "torch": on_torch,
}
PEERS = ("jax", "torch")
