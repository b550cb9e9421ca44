"""Compare tensorcalc with the oracle on generated specs, and print each disagreement, reduced."""

import argparse
import gc
import signal
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from random import Random

import torch

from . import claims, hard
from .generator import generate
from .oracle import Unsuitable, evaluate
from .reduction import reduced
from .routes import ROUTES, difference, fault, size
from .text import bindings, spec_text

ORACLE_SECONDS, ROUTE_SECONDS = 2, 60


@contextmanager
def within(seconds, error):
    """Raise the error once the block has used this much processor time."""

    def stop(*_):
        raise error(f"no answer in {seconds} s")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class Tame:
    """Small, well-scaled inputs in float64, with fixed tolerances."""

    make = staticmethod(generate)
    expect = staticmethod(evaluate)

    def fault(self, case, route, expected):
        found = fault(case, route, expected)
        if found and found.kind == "wrong number" and is_noise(case, expected):
            raise Unsuitable
        return found

    def describe(self, case):
        shapes = {tensor.name: tensor.shape for tensor in case.inputs} | bindings(case)
        return f"{spec_text(case)}\n# outputs {[tensor.name for tensor in case.outputs]}, inputs {shapes}"


class Hard(Tame):
    expect = staticmethod(hard.expectations)
    fault = staticmethod(hard.disagreement)

    def make(self, rng):
        return hard.hardened(generate(rng), rng)

    def describe(self, case):
        data = {tensor.name: case.data[tensor.name].tolist() for tensor in case.inputs}
        return f"{super().describe(case)}\n# in float32: {data}"


class Claims(Tame):
    describe = staticmethod(claims.claim_text)

    def make(self, rng):
        return claims.with_a_changed_copy(generate(rng), rng)

    def expect(self, case):
        if not claims.is_false(case):
            raise Unsuitable

    def fault(self, case, route, expected):
        return claims.false_verdict(case)


def disagreement(trial, case, route):
    try:
        return trial.fault(case, route, trial.expect(case))
    except Unsuitable:
        return None


def is_noise(case, expected):
    """Whether the reference disagrees with itself when the inputs move by a few units in the last place."""
    data = {name: x * (1 + 1e-15) if x.dtype.kind == "f" else x for name, x in case.data.items()}
    try:
        again = evaluate(replace(case, data=data))
    except Unsuitable:
        return True
    return difference({tensor.name: again[tensor.name] for tensor in case.outputs}, expected, 0.1) is not None


def report(seed, trial, case, route, found, reduce):
    deadline, kind = time.monotonic() + 20, found.kind

    def still_fails(smaller):
        return time.monotonic() < deadline and (again := disagreement(trial, smaller, route)) and again.kind == kind

    if reduce:
        case = reduced(case, still_fails)
        found = disagreement(trial, case, route) or found
    print(f"--- seed {seed} [{route}] {found.kind}: {found.detail}\n{trial.describe(case)}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    parser.add_argument("--seeds", default="0:200", help="A:B, or a list such as 3,17")
    parser.add_argument("--routes", default="values", help=f"any of {','.join(ROUTES)}; jax/10 takes every tenth seed")
    parser.add_argument("--largest", type=int, help="a spec with more derived nodes takes only the first route")
    parser.add_argument("--examples", type=int, default=3, help="how many of each kind of fault to print")
    parser.add_argument("--no-reduce", action="store_true", help="print the cases as generated")
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--hard", action="store_true", help="hard inputs in float32, held to the error of autodiff")
    kinds.add_argument("--claims", action="store_true", help="false claims, which the checker must not pass")
    args = parser.parse_args()
    trial = Hard() if args.hard else Claims() if args.claims else Tame()
    seeds = range(*map(int, args.seeds.split(":"))) if ":" in args.seeds else list(map(int, args.seeds.split(",")))
    torch.set_num_threads(1)
    gc.set_threshold(50_000)  # with PyTorch and JAX loaded, each full collection is slow

    counts, faults = Counter(), {}
    for seed in seeds:
        try:
            case = trial.make(Random(seed))
            with within(ORACLE_SECONDS, Unsuitable):
                expected = trial.expect(case)
        except Unsuitable:
            counts["unsuitable"] += 1
            continue
        counts["compared"] += 1
        taken = []
        for route, _, every in (entry.partition("/") for entry in args.routes.split(",")):
            if seed % int(every or 1) or (taken and args.largest and size(case) > args.largest):
                continue
            counts[route] += 1
            taken.append(route)
            try:
                with within(ROUTE_SECONDS, TimeoutError):
                    found = trial.fault(case, route, expected)
            except Unsuitable:
                counts.update({"unsuitable": 1, "compared": -1, **dict.fromkeys(taken, -1)})
                break
            if found:
                alike = faults.setdefault(f"[{route}] {found.kind}", [])
                alike.append(seed)
                if len(alike) <= args.examples:
                    report(seed, trial, case, route, found, not (args.no_reduce or args.claims))
                if route == "values":
                    break  # the other routes would repeat it
    for kind, alike in faults.items():
        print(f"{len(alike):5} {kind}: seeds {','.join(map(str, alike[:12]))}")
    print(", ".join(f"{route} {counts[route]}" for route in ROUTES if counts[route]))
    failed = sum(map(len, faults.values()))
    print(
        f"{counts['compared']} specs compared, {failed} disagree; {counts['unsuitable']} more had no reliable reference"
    )
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
