"""What each command does. Each returns whether all was well, and prints nothing until it knows its input is good."""

from __future__ import annotations

import json
import sys
import textwrap
import unicodedata
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import TensorCalcError, nearest
from ..loading import load
from ..spec import Spec
from ..syntax import unparse
from . import files

if TYPE_CHECKING:
    from ..checking import Report, Result
    from ..syntax.tree import Statement

_LONGEST_PRINTED = 1000


def derive(args: Namespace) -> bool:
    """print each derivative in index form and in matrix form, with the result of its check"""
    from ..formula import formulas

    spec = _load(args.file)
    program, [given] = spec.program, _given_values(args, [spec])
    names = [spec[name].name for name in dict.fromkeys(args.names)] or list(program.derivatives)
    if not names and not program.claims:
        fix = "Add a line such as dW[i,j] = diff(L, W[i,j]), or name the tensors to print."
        raise TensorCalcError("the spec has no derivative", fix=fix)
    report = None if args.no_check else _check(args, spec, given, names=names, claims=[] if args.names else None)
    parts = []
    implicit = formulas(program, names)
    for name, explicit in formulas(program, names, explicit=True).items():
        lines = list(_derivation(spec, name, implicit[name], explicit, args))
        if report is not None and name in report.derivatives:
            result = report.derivatives[name]
            lines.append(_comment("check", _verdict(result), args.latex))
        parts.append("\n".join(lines))
    if not names:
        parts.append(spec.latex() if args.latex else str(spec))
    if report is not None and report.claims:
        parts.append(_comment("check", "\n".join([*map(str, report.claims), report.summary]), args.latex))
    print(*parts, sep="\n\n")
    return report is None or report.ok


def check(args: Namespace) -> bool:
    """check every derivative and claim; exit 0 if all hold, 1 if not"""
    specs = [_load(file) for file in args.files]
    reports = [_check(args, spec, given) for spec, given in zip(specs, _given_values(args, specs))]
    for file, report in zip(args.files, reports):
        if args.json:
            print(json.dumps({"file": file} | report.to_dict()))
        else:
            print(f"{file}\n{textwrap.indent(str(report), '  ')}" if len(specs) > 1 else report)
    return all(report.ok for report in reports)


def evaluate(args: Namespace) -> bool:
    """compute tensors from the arrays in an .npz file"""
    spec = _load(args.file)
    names = [spec[name].name for name in dict.fromkeys(args.names)]
    [given] = _given_values(args, [spec])
    compiled = spec.compile(*names, backend=args.backend)
    if missing := compiled.planner(compiled.arguments(given).formulas).missing(given):
        saved = ", ".join(f"{name}={name}" for name in missing)
        fix = f'Save arrays by name, numpy.savez("data.npz", {saved}), for --inputs data.npz; give a number with --set.'
        raise TensorCalcError(f"no value is given for {', '.join(missing)}", spec.program.span(missing[0]), fix)
    results = compiled(**given)
    arrays = dict(zip(names, map(np.asarray, results if len(names) > 1 else [results])))
    if args.out:
        files.write_arrays(args.out, arrays)
        return True
    for name, array in arrays.items():
        start = f"{name} = "
        print(start + np.array2string(array, 120, 12, separator=", ", prefix=start, threshold=_LONGEST_PRINTED))
        if array.size > _LONGEST_PRINTED:
            _note(f"{name} has shape {array.shape} and is shown in part; --out RESULT.npz saves all of it")
    return True


def code(args: Namespace) -> bool:
    """write a Python module that computes tensors and needs no tensorcalc"""
    spec = _load(args.file)
    source = spec.code(*args.names, backend=args.backend, **_given_values(args, [spec])[0])
    if args.out:
        with files.replacing(args.out) as file:
            file.write(source.encode())
    else:
        files.print_source(source)
    return True


def _load(file: str) -> Spec:
    return load(sys.stdin.buffer if file == "-" else file)


def _check(args: Namespace, spec: Spec, given: dict[str, Any], **which: Any) -> Report:
    from ..checking import run

    return run(spec.program, given, seed=args.seed, examples=args.examples, **which)


def _derivation(
    spec: Spec, name: str, implicit: list[Statement], explicit: list[Statement], args: Namespace
) -> Iterator[str]:
    """A tensor's formula, its matrix form if it has one, and its steps if they were asked for.

    The formula is given twice: with its sums `implicit`, as it is printed, and `explicit`, as it is typeset.
    """
    from ..render.matrix.form import of_statements
    from ..syntax.printer.latex import latex

    yield rf"\[ {latex(explicit)} \]" if args.latex else unparse(implicit)
    with suppress(TensorCalcError):
        form = of_statements(spec.program, name, explicit)
        yield _comment("matrix", form.latex() if args.latex else form.equations(), args.latex)
    if args.steps and name in spec.program.derivatives:
        steps = spec[name].steps()
        yield rf"\[ {steps.latex()} \]" if args.latex else _comment("steps", str(steps), False)


def _verdict(result: Result) -> str:
    return f"{result.summary}\n{result.details}" if result.holds else str(result)


def _comment(title: str, text: str, in_latex: bool) -> str:
    """Text under a formula, as a comment of its language, so that the output can be pasted whole."""
    first, *rest = text.splitlines()
    lines = [f"{title + ':':8}{first}", *(" " * 8 + line for line in rest)]
    return "\n".join(f"{'%' if in_latex else '  #'} {line}".rstrip() for line in lines)


def _given_values(args: Namespace, specs: Sequence[Spec]) -> list[dict[str, Any]]:
    """For each spec, the values from --inputs and --set that it has a name for."""
    accepted = [dict.fromkeys([*s.program.inputs, *s.program.functions, *s.program.sizes]) for s in specs]
    known = {name: None for names in accepted for name in names}
    values: dict[str, Any] = {}
    for path in args.inputs:
        arrays, others = files.read_arrays(path, known)
        values |= arrays
        if others:
            _note(f"ignoring {', '.join(map(repr, others))} in {path}: the spec has no such input")
    values = {  # a whole number may be a size, and a string a function
        name: array.item() if array.shape == () and array.dtype.kind in "iuU" else array
        for name, array in values.items()
    }
    for name, text in args.set:
        name = unicodedata.normalize("NFC", name)
        if name not in known:
            close = nearest(name, known)
            fix = f"Did you mean {close}?" if close else f"It has {', '.join(known) or 'none'}."
            raise TensorCalcError(f"--set {name}: the spec has no input, function or size of that name", fix=fix)
        values[name] = text if any(name in spec.program.functions for spec in specs) else _number(name, text)
    return [{name: value for name, value in values.items() if name in names} for names in accepted]


def _number(name: str, text: str) -> float:
    text = text.replace("−", "-")
    for read in (int, float, lambda fraction: float(Fraction(fraction))):
        with suppress(ValueError, ArithmeticError):
            return read(text)
    fix = "Write a number such as 3, 1e-5 or 1/3; arrays go in --inputs DATA.npz."
    raise TensorCalcError(f"--set {name}: {text!r} is not a number", fix=fix)


def _note(text: str) -> None:
    print(f"tensorcalc: {text}", file=sys.stderr)
