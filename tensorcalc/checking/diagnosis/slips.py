"""Notes on what is legal in a spec, but probably not what its writer meant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from ...errors import nearest
from ...syntax import Program, unparse
from ...syntax import tree as s
from ..dependence import statements, upstream


class Slips:
    def __init__(self, program: Program) -> None:
        self.program = program
        nodes = [node for statement in program.statements for node in statement.walk()]
        reads = Counter(node.name for node in nodes if isinstance(node, s.Read))
        sides = Counter(name for node in nodes for name in _sides(node))
        self._strays = {name for name in program.inputs if reads[name] == sides[name]}
        primed = {node.name for node in nodes if isinstance(node, s.Call) and node.primes}
        declared = [each for each in program.source if isinstance(each, s.Declare) and each.keyword == "function"]
        self._implied = {  # the LaTeX reader's own declarations have no text but the function's letter
            read.name: read.span.written
            for each in declared
            for read in each.names
            if read.span and read.span == each.span and read.name not in primed
        }

    def in_diffs(self, written: Iterable[s.Node]) -> Iterator[str]:
        """A misspelt name on either side of a diff is a new input, and the derivative is then zero."""
        sides = dict.fromkeys(name for statement in written for node in statement.walk() for name in _sides(node))
        for name in filter(self._strays.__contains__, sides):
            guess = nearest(name, (other for other in self.program.dims if other not in self._strays))
            note = f"{name} is an input that appears only in a diff, which is therefore zero"
            yield f"{note}. Did you mean {guess}?" if guess else note

    def behind(self, claim: s.Claim) -> Iterator[str]:
        """Readings that may be why a claim is refuted."""
        program = self.program
        cone = upstream(program, [node.name for node in claim.walk() if isinstance(node, s.Read)])
        written = [claim, *(each for name in cone if name in program.definitions for each in statements(program, name))]
        nodes = [node for each in written for node in each.walk()]
        exponents = [node.exponent for node in nodes if isinstance(node, s.Pow) and node.base == s.Read("e")]
        exponents = [exponent for exponent in exponents if not isinstance(exponent, s.Number)]
        if exponents and "e" in program.inputs:
            yield f"e is an input here, and not 2.718…: for the exponential, write exp({unparse(exponents[0])})"
        for name in dict.fromkeys(node.name for node in nodes if isinstance(node, s.Call)):
            if letter := self._implied.get(name):
                yield rf"{letter}(…) was read as an unknown function: for a product, write {letter} \cdot (…)"


def _sides(node: s.Node) -> list[str]:
    """The tensors that stand alone on one side of a diff, and not on the other."""
    if not isinstance(node, s.Diff):
        return []
    variables = [variable.name for variable in node.variables]
    if not isinstance(node.body, s.Read):
        return variables
    return [name for name in (node.body.name, *variables) if (name == node.body.name) != (name in variables)]
