"""The command line: its arguments and exit statuses. The work is in `commands`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence

from ..errors import TensorCalcError
from . import commands, files

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return 0 if all is well, 1 if a check failed, or 2 for bad input."""
    files.prepare_streams()
    try:
        args = _arguments(sys.argv[1:] if argv is None else argv)
        succeeded = args.run(args)
        sys.stdout.flush()
    except TensorCalcError as error:
        print(f"tensorcalc: {error}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return CLOSED_PIPE
    except (OSError, MemoryError) as error:
        print(f"tensorcalc: {str(error) or 'out of memory'}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0 if succeeded else 1


def _arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("tensorcalc", description="Differentiate tensor expressions in index notation.")
    if "--version" in argv:  # reading the metadata would slow every other command
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=f"tensorcalc {version('tensorcalc')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    a_spec = "a spec (.tc), LaTeX (.tex), or - for standard input"

    def command(name: str, run: Callable[[argparse.Namespace], bool], arrays: str) -> argparse.ArgumentParser:
        own = subparsers.add_parser(name, help=run.__doc__, description=run.__doc__)
        own.set_defaults(run=run)
        own.add_argument("--inputs", action="append", default=[], metavar="DATA.npz", help=arrays)
        a_value = "a function, a size or a scalar: f=tanh, N=4, eps=1e-5"
        own.add_argument("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=a_value)
        return own

    derive = command("derive", commands.derive, "arrays to check on, in place of drawn ones")
    check = command("check", commands.check, "arrays to check on, in place of drawn ones")
    evaluate = command("eval", commands.evaluate, "the input arrays, by name")
    code = command("code", commands.code, "example arrays, whose sizes steer the order of contractions")

    derive.add_argument("file", metavar="FILE", help=a_spec)
    derive.add_argument("names", metavar="NAME", nargs="*", default=[], help="every derivative, if none is named")
    derive.add_argument("--latex", action="store_true", help="print LaTeX")
    derive.add_argument("--steps", action="store_true", help="show each derivation, rule by rule")
    derive.add_argument("--no-check", action="store_true", help="skip the check against finite differences")
    check.add_argument("files", metavar="FILE", nargs="+", help=a_spec)
    check.add_argument("--json", action="store_true", help="print each file's report as a line of JSON")
    for own in (derive, check):
        own.add_argument("--seed", type=int, help="draw other inputs than the usual ones")
        own.add_argument("--examples", type=int, metavar="N", help="how many inputs to draw")
    for own in (evaluate, code):
        own.add_argument("file", metavar="FILE", help=a_spec)
        own.add_argument("names", metavar="NAME", nargs="+", help="the tensors to compute")
    evaluate.add_argument("--out", type=_archive, metavar="RESULT.npz", help="save the results, and print nothing")
    evaluate.add_argument("--backend", choices=("numpy", "numba"), default="numpy")
    code.add_argument("--out", metavar="MODULE.py", help="save the module in place of printing it")
    code.add_argument("--backend", choices=("numpy", "torch", "jax"), default="numpy")

    if argv and argv[0] in subparsers.choices:  # only a parser without subcommands allows names after options
        return subparsers.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv or ["--help"])


def _archive(path: str) -> str:
    stem, ending = os.path.splitext(path)
    if ending.lower() in (".csv", ".tsv", ".txt", ".json", ".npy", ".mat", ".xlsx", ".h5", ".tc", ".tex"):
        raise argparse.ArgumentTypeError(f"results are saved as a NumPy archive, not as {ending}: write {stem}.npz")
    return path


def _setting(text: str) -> tuple[str, str]:
    name, _, value = map(str.strip, text.partition("="))
    if not name or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, like f=tanh")
    return name, value
