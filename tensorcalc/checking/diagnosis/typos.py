"""Notes on what is legal in a spec, but probably not what its writer meant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from ...errors import nearest
from ...syntax import Program, unparse
from ...syntax import tree as s
from ..inputs.sampler import defining_statements


class LikelyTypos:
    """Finds the likely typos of one spec, and words each as a note for the report."""

    def __init__(self, program: Program) -> None:
        self.program = program
        nodes = [node for statement in program.statements for node in statement.walk()]
        reads = Counter(node.name for node in nodes if isinstance(node, s.Read))
        reads_in_diffs = Counter(name for node in nodes for name in _on_one_side_of_diff(node))
        self._only_in_diffs = {name for name in program.inputs if reads[name] == reads_in_diffs[name]}
        primed = {node.name for node in nodes if isinstance(node, s.Call) and node.primes}
        declared = [each for each in program.source if isinstance(each, s.Declare) and each.keyword == "function"]
        self._assumed_functions = {  # the LaTeX reader's own declarations have no text but the function's letter
            read.name: read.span.written
            for each in declared
            for read in each.names
            if read.span and read.span == each.span and read.name not in primed
        }

    def in_diffs(self, statements: Iterable[s.Node]) -> Iterator[str]:
        """Misspelt names in a diff. Beside `Loss = …`, `diff(loss, x)` reads a new input, and so is zero."""
        nodes = [node for statement in statements for node in statement.walk()]
        for name in dict.fromkeys(name for node in nodes for name in _on_one_side_of_diff(node)):
            if name in self._only_in_diffs:
                guess = nearest(name, (other for other in self.program.dims if other not in self._only_in_diffs))
                note = f"{name} is an input that appears only in a diff, which is therefore zero"
                yield f"{note}. Did you mean {guess}?" if guess else note

    def undefined_in(self, claim: s.Claim) -> list[tuple[str, str]]:
        """Each name that nothing defines and that the claim differentiates by another, with that other."""
        diffs = [node for node in self._nodes_behind(claim) if isinstance(node, s.Diff)]
        pairs = [
            (diff.body.name, diff.variables[0].name)
            for diff in diffs
            if isinstance(diff.body, s.Read)
            and diff.body.name in self.program.inputs
            and diff.body.name in _on_one_side_of_diff(diff)
        ]
        return list(dict.fromkeys(pairs))

    def _nodes_behind(self, claim: s.Claim) -> list[s.Node]:
        """The syntax of the claim, and of all that it reads."""
        program = self.program
        reached = program.dependencies.reached(node.name for node in claim.walk() if isinstance(node, s.Read))
        return [node for statement in (claim, *defining_statements(program, reached)) for node in statement.walk()]

    def that_may_refute(self, claim: s.Claim) -> Iterator[str]:
        """Readings that may be why a claim is refuted: `e^x` as a power of an input, and `k(x - a)` as a call."""
        program, nodes = self.program, self._nodes_behind(claim)
        exponents = [node.exponent for node in nodes if isinstance(node, s.Pow) and node.base == s.Read("e")]
        exponents = [exponent for exponent in exponents if not isinstance(exponent, s.Number)]
        if exponents and "e" in program.inputs:
            yield f"e is an input here, and not 2.718…: for the exponential, write exp({unparse(exponents[0])})"
        for name in dict.fromkeys(node.name for node in nodes if isinstance(node, s.Call)):
            if letter := self._assumed_functions.get(name):
                yield rf"{letter}(…) was read as an unknown function: for a product, write {letter} \cdot (…)"


def _on_one_side_of_diff(node: s.Node) -> list[str]:
    """The tensors that stand alone on one side of a diff, and not on the other: L and x, but not x in diff(x, x)."""
    if not isinstance(node, s.Diff):
        return []
    variables = [variable.name for variable in node.variables]
    if not isinstance(node.body, s.Read):
        return variables
    return [name for name in (node.body.name, *variables) if (name == node.body.name) != (name in variables)]
