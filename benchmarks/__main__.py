"""Time tensorcalc beside JAX, PyTorch and hand-derived NumPy on the same derivatives, and print Markdown tables.

Each contender runs in a process of its own, one after the other, and its results must agree with the hand
derivation's. A time is the median of calls that alternate between two sets of inputs. The exit status is 1 if
anything failed.
"""

import argparse
import faulthandler
import json
import statistics
import subprocess
import sys
import time
import tracemalloc

import numpy as np

from .contenders import CONTENDERS
from .tables import TABLES
from .workloads import WORKLOADS


def draw(workload, scale, seed):
    return workload.inputs(np.random.default_rng(seed), lambda n: max(2, round(n * scale)))


def as_list(result):
    return [np.asarray(array) for array in (result if isinstance(result, tuple | list) else [result])]


def verify(result, expected):
    for got, want in zip(as_list(result), as_list(expected), strict=True):
        tolerance = 1e-3 if want.dtype == np.float32 else 1e-7
        if got.shape != want.shape or not np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want):
            raise ValueError("the result differs from the hand derivation's")


def median_time(function, inputs, seconds):
    times = []
    while len(times) < 2 or (sum(times) < seconds and len(times) < 2000):
        start = time.perf_counter()
        function(**inputs[len(times) % len(inputs)])
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_memory(function, inputs):
    tracemalloc.start()
    function(**inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(contender, workload, scale, seconds):
    drawn = [draw(workload, scale, seed) for seed in (0, 1)]
    inputs = [{name: contender.convert(array) for name, array in arrays.items()} for arrays in drawn]
    runs, results = [], []
    for formulation in workload.peers if contender.autodiff else [None]:
        start = time.perf_counter()
        function = contender.build(workload, formulation, inputs[0])
        results.append(function(**inputs[0]))
        runs.append({"first": time.perf_counter() - start, "time": median_time(function, inputs, seconds)})
    row = {what: min(run[what] for run in runs) for what in ("first", "time")}
    if contender.traced:
        row["peak"] = peak_memory(function, inputs[0])
    for result in results:
        verify(result, workload.hand(**drawn[0]))
    time.sleep(0.15)  # BLAS threads spin for a while after the hand derivation, and would slow what is timed next
    return row


def run_here(who, workloads, args):
    contender = CONTENDERS[who]()
    for workload in workloads:
        faulthandler.dump_traceback_later(120, exit=True)  # a contender that hangs must not stop the others
        try:
            row = measure(contender, workload, args.scale, args.seconds)
        except Exception as error:
            row = {"error": " ".join(f"{type(error).__name__}: {error}".split())[:200]}
        print(json.dumps([workload.name, row]), flush=True)


def run_apart(who):
    print(f"timing {who}", file=sys.stderr)
    command = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--child", who]
    return dict(map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()))


def listed(choices):
    def parse(text):
        if unknown := [item for item in text.split(",") if item not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(choices)}")
        return text.split(",")

    return parse


def main():
    kinds = {name: workload.kind for name, workload in WORKLOADS.items()}
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", type=listed(dict.fromkeys([*kinds.values(), *kinds])), help="names or kinds")
    parser.add_argument("--who", type=listed(CONTENDERS), default="default,hand,jax,torch", help=",".join(CONTENDERS))
    parser.add_argument("--tables", type=listed(TABLES), default=list(TABLES), help=",".join(TABLES))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes; 0.1 gives small inputs")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to repeat each call")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    workloads = [w for w in WORKLOADS.values() if not args.only or {w.name, w.kind} & {*args.only}]
    if args.child:
        return run_here(args.child, workloads, args)
    rows = {who: run_apart(who) for who in args.who}
    results = {w.name: {who: rows[who].get(w.name, {"error": "the process died"}) for who in rows} for w in workloads}
    for title, table in map(TABLES.get, args.tables):
        print(f"{title}:\n\n{table(results, kinds)}")
    failures = [(name, who, row["error"]) for name in results for who, row in results[name].items() if "error" in row]
    for failure in failures:
        print("Failed: {} on {}: {}".format(*failure))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
