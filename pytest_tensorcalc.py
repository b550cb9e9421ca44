"""The pytest plugin: each derivative and claim of a `test_*.tc` file is one test.

Pytest loads this module in every project, so it lives outside the package and imports it only for such a file.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix == ".tc" and (file_path.name.startswith("test_") or parent.session.isinitpath(file_path)):
        return SpecFile.from_parent(parent, path=file_path)
    return None


class SpecFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from tensorcalc import TensorCalcError, load
        from tensorcalc.checking import run

        try:
            program = load(self.path).program
        except TensorCalcError as error:
            raise self.CollectError(str(error)) from None
        for name in program.derivatives:
            check = partial(run, program, {}, names=[name], claims=[])
            yield Check.from_parent(self, name=name, check=check, span=program.span(name))
        for number, claim in enumerate(program.claims):
            check = partial(run, program, {}, names=[], claims=[number])
            yield Check.from_parent(self, name=f"claim-{number + 1}", check=check, span=claim.span)


class Check(pytest.Item):
    def __init__(self, *, check: Callable[[], Any], span: Any, **options: Any) -> None:
        super().__init__(**options)
        self.check, self.line = check, span.line - 1 if span else 0

    def runtest(self) -> None:
        [result] = self.check().results
        if not result.holds:
            pytest.fail(str(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line, self.name
