"""How cost grows with the depth of a spec and the length of a recurrence, and what importing costs."""

import gc
import subprocess
import sys
import time

import numpy as np

import tensorcalc as tc
from tensorcalc.formula import formulas
from tensorcalc.syntax import unparse

from .__main__ import median_time, peak_memory
from .tables import figure, table
from .workloads import WORKLOADS

DEPTHS = (30, 300, 1000)
WIDTH, BATCH = 32, 64


def network(depth, residual):
    layers = [f"h{k + 1}[n,i] = {f'h{k}[n,i] + ' * residual}tanh(W{k}[i,j] * h{k}[n,j])" for k in range(depth)]
    return "\n".join([*layers, f"L = sum[n,i](h{depth}[n,i]**2)", ""])


def network_inputs(depth):
    rng = np.random.default_rng(0)
    weights = {f"W{k}": np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0] for k in range(depth)}
    return weights | {"h0": rng.normal(size=(BATCH, WIDTH))}


def timed(action):
    start = time.perf_counter()
    return action(), figure(1e3 * (time.perf_counter() - start))


def depth_row(depth, residual):
    gc.collect()
    names, inputs = [f"d{k}" for k in range(depth)], network_inputs(depth)
    text = network(depth, residual) + "".join(f"d{k}[i,j] = diff(L, W{k}[i,j])\n" for k in range(depth))
    spec, parsing = timed(lambda: tc.parse(text))
    _, deriving = timed(lambda: [spec.program.algebra.derived(name) for name in names])
    printed, printing = timed(lambda: "\n".join(map(unparse, formulas(spec.program, names).values())))
    _, planning = timed(lambda: spec.compile(*names)(**inputs))
    title = f"{'residual' if residual else 'plain'}, {depth:,} layers"
    return [title, parsing, deriving, printing, planning, f"{len(printed):,}"]


def product_row(depth):
    spec = tc.parse(network(depth, False) + "g[i,j] = diff(L, W0[i,j])\nHv[i,j] = diff(g[i,j], W0[k,l]) * V[k,l]")
    inputs = network_inputs(depth) | {"V": np.eye(WIDTH)}
    gradient, product = (warm_time(spec.compile(name), inputs) for name in ("g", "Hv"))
    return [f"{depth:,}", figure(1e3 * gradient), figure(1e3 * product), f"{figure(product / gradient)}×"]


def warm_time(function, inputs):
    function(**inputs)
    return median_time(function, [inputs], 0.3)


def length_row(steps):
    rng, workload = np.random.default_rng(0), WORKLOADS["bptt"]
    shapes = {"x": (steps, 4, 8), "y": (steps, 4, 16), "U": (16, 8), "W": (16, 16), "b": (16,)}
    inputs = {name: rng.normal(size=shape) / 8 for name, shape in shapes.items()}
    function = tc.parse(workload.spec).compile(*workload.outputs)
    return [f"{steps:,}", figure(1e3 * warm_time(function, inputs)), figure(peak_memory(function, inputs) / 1e6)]


def import_time(module):
    program = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(7))


def main():
    depth_row(2, False)  # loads what is imported on first use
    print("All the weight gradients of a network, in milliseconds:\n")
    header = ["network", "parse", "differentiate", "print", "plan and first call", "characters printed"]
    print(table(header, [depth_row(depth, residual) for residual in (False, True) for depth in DEPTHS]))
    print("A Hessian-vector product beside the gradient, in milliseconds a call:\n")
    print(table(["layers", "gradient", "product", "ratio"], map(product_row, DEPTHS)))
    print("Backpropagation through time:\n")
    print(table(["steps", "ms a call", "peak MB"], map(length_row, (1000, 10000))))
    own, numpy = import_time("tensorcalc"), import_time("numpy")
    print(f"`import tensorcalc` takes {1e3 * own:.0f} ms, {own / numpy:.1f}× as long as `import numpy`.")


if __name__ == "__main__":
    main()
