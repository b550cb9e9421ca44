"""Prints statements as LaTeX that compiles with amsmath, and that the LaTeX reader reads back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ...ops import BUILTINS, Layout, Op
from .. import tree as s
from ..arithmetic import free_indices
from ..summation import implicit
from ..tree import Call, Claim, Compare, Declare, Define, Formula, Index, Node, Number, Pow, Read, Reduce
from .base import BREAK, Precedence, Printed
from .breaking import rows, width
from .naming import GREEK
from .notation import unparse
from .unicode import UnicodePrinter

_COMMANDS = {name: op.typeset.command for name, op in BUILTINS.items() if op.typeset.command}
_COMMANDS |= {"max": r"\max", "min": r"\min"}
_LETTERS_OF_BUILTINS = {
    "\\" + name for name, letter in GREEK.items() for op in BUILTINS.values() if op.typeset.letter == letter
}
_BIG = {"sum": r"\sum", "prod": r"\prod", "mean": r"\operatorname*{mean}"}
_SYMBOLS = {letter: "\\" + name for name, letter in GREEK.items()}
_SYMBOLS |= {"<": "<", ">": ">", "∂⁺": r"\partial^{+}", "ₓ": r"{}_{\times}", "Σ": r"\sum"}
_SYMBOL = re.compile("|".join(_SYMBOLS))
_LETTER = re.compile(r"[A-Za-z]|\\[A-Za-z]+")
_TALL_SYMBOL = re.compile(r"\\(frac|sum|prod)(?![A-Za-z])")
_OPENING_BRACKET = re.compile(r"(\\[Bb]igg?l)?\(")
_BARE_NAME = re.compile(r"\\?[A-Za-z]+(\{[^{}]*\})?(_\{[0-9]+\}|\^\{\([^()]*\)\})?")
_WIDEST_NUMERATOR = 34


def latex(statements: Iterable[Node], einstein: bool = False) -> str:
    """The statements, whose sums are all explicit, without `$`. With `einstein`, paired indices lose their Σ."""
    statements = list(statements)
    equations = [statement for statement in statements if not isinstance(statement, Declare)]
    declarations = [statement for statement in statements if isinstance(statement, Declare)]
    comments = [unparse(statement) for statement in (*declarations, *_shape_lines(equations))]
    if any(is_fixed_position(sub) for statement in equations for sub in _subscripts(statement)):
        comments.insert(0, "positions count from 0")
    return "".join(f"% {comment}\n" for comment in comments) + _equations(equations, einstein)


def display(statements: Iterable[Node], einstein: bool = False) -> str:
    """What a notebook shows: the equations between `$$`, and under them what is declared of the tensors."""
    statements = list(statements)
    notes = [unparse(s) for s in statements if isinstance(s, Declare) and s.keyword != "function"]
    return f"$$\n{_equations([s for s in statements if not isinstance(s, Declare)], einstein, notes)}\n$$"


def fragment(expression: Node) -> str:
    """One expression, as written and on one line, to stand in a sentence."""
    return LatexPrinter([expression]).side(expression, hoist=False).replace(BREAK, "")


def prose(text: str) -> str:
    """Words, the user's names among them, as text inside mathematics."""
    escaped = re.sub(r"[_#$%&{}]", r"\\\g<0>", re.sub(r"[\\^~]", " ", text))
    return rf"\text{{{_SYMBOL.sub(lambda match: f'${_SYMBOLS[match[0]]}$', escaped)}}}"


def aligned(lines: Sequence[tuple[str, str, str]], notes: Sequence[str] = ()) -> str:
    """Lines of (left side, relation and right side, remark), the long ones broken, and under them the notes."""
    broken = [(left.replace(BREAK, ""), rows(right), remark) for left, right, remark in lines]
    if len(broken) == 1 and len(broken[0][1]) == 1 and not broken[0][2] and not notes:
        return f"{broken[0][0]} {broken[0][1][0]}".strip()
    texts = []
    for left, (first, *rest), remark in broken:
        texts += [f"{left} &{first}".strip() + (f" && {remark}" if remark else ""), *(rf"&\quad {row}" for row in rest)]
    texts += [rf"&\quad {prose(f'({note})')}" for note in notes]
    return "\\begin{aligned}\n" + " \\\\\n".join(texts) + "\n\\end{aligned}" if texts else ""


def _equations(statements: list[Node], einstein: bool, notes: Sequence[str] = ()) -> str:
    printer = LatexPrinter(statements)
    return aligned([(*printer.equation(statement, einstein), "") for statement in statements], notes)


def _subscripts(statement: Node) -> Iterator[Node]:
    """The subscripts, and the sides of conditions."""
    for node in statement.walk():
        yield from (node.left, node.right) if isinstance(node, Compare) else getattr(node, "subs", ())


def is_fixed_position(sub: Node) -> bool:
    """Whether a subscript is a fixed position, whose meaning depends on where counting starts."""
    return not any(isinstance(part, Index | Read | s.Colon) for part in sub.walk())


def _shape_lines(statements: Sequence[Node]) -> list[Declare]:
    """Shape lines for the tensors with an axis that is read only at fixed positions. Without one, x_0 is a name."""
    varies: dict[str, list[bool]] = {}
    for read in (node for statement in statements for node in statement.walk() if isinstance(node, Read)):
        known = varies.get(read.name, [False] * len(read.subs))
        varies[read.name] = [before or not is_fixed_position(sub) for before, sub in zip(known, read.subs)]
    shapes = [Read(name, (s.Size("_"),) * len(axes)) for name, axes in varies.items() if not all(axes)]
    return [Declare("shape", (shape,)) for shape in shapes]


class LatexPrinter(UnicodePrinter):
    MINUS, PARTIAL, DOT = "-", r"\partial ", r"\cdot"
    RELATIONS = {"<": " < ", "<=": r" \le ", ">": " > ", ">=": r" \ge ", "==": " = ", "!=": r" \neq "}
    IS_READ_BACK = True

    def equation(self, statement: Node, einstein: bool = False) -> tuple[str, str]:
        """The left side, and the relation with the right side."""
        if isinstance(statement, Formula):
            mapping = rf"\colon {self.side(Read(statement.parameter))} \mapsto {self.side(statement.body)}"
            return self.function(statement.name), mapping
        assert isinstance(statement, Define | Claim)
        left, right = (implicit(statement) if einstein else statement).children()
        relation = r"\overset{?}{=}" if isinstance(statement, Claim) and isinstance(left, Read) else "="
        return self.side(left), f"{relation} {self.side(right, left, hoist=not einstein)}"

    def brackets(self, text: str) -> str:
        """Brackets of a fixed size, unlike \\left and \\right, so that a line may break between them."""
        if self.in_script:
            return f"({text})"
        if r"\Bigl" in text:
            return rf"\biggl({text}\biggr)"
        if _TALL_SYMBOL.search(text):
            return rf"\Bigl({text}\Bigr)"
        return rf"\bigl({text}\bigr)" if _has_brackets(text) else f"({text})"

    def name(self, name: str, scalar: bool = False) -> Printed:
        text = self.names.latex(name, scalar)
        return Printed(text, Precedence.POWER if "^" in text or text.endswith("'") else Precedence.ATOM)

    def function(self, name: str) -> str:
        if letter := self.letter_for(name):
            return _SYMBOLS[letter]
        text = self.names.latex(name)
        if _LETTER.fullmatch(text) and text not in _LETTERS_OF_BUILTINS:
            return text
        escaped = name.replace("_", r"\_")
        return _COMMANDS.get(name, rf"\operatorname{{{escaped}}}" if name.isascii() else rf"\text{{{escaped}}}")

    def subscripted(self, head: str, subs: Sequence[Node]) -> str:
        return f"{head}_{{{self.listed(subs, tight=True)}}}"

    def listed(self, subs: Sequence[Node], tight: bool = False) -> str:
        """Subscripts with commas between them; if `tight`, single letters need none."""
        texts = [self.script(sub).replace(BREAK, "") for sub in subs]
        if tight and all(isinstance(sub, Index) and _LETTER.fullmatch(text) for sub, text in zip(subs, texts)):
            return (" " if any(text[0] == "\\" for text in texts) else "").join(texts)
        return ",".join(texts)

    def operator(self, node: Reduce | s.Softmax) -> str:
        """The sign of a reduction. One condition such as j ≠ i stands under it alone, if that shows what is summed."""
        below = self.listed(node.indices)
        if node.conds:
            conds = r",\, ".join(self.script(cond) for cond in node.conds)
            implied = [name for name in free_indices(*node.conds) if name not in self.in_scope]
            shows_the_indices = len(node.conds) == 1 and sorted(implied) == sorted(i.name for i in node.indices)
            below = conds if shows_the_indices and _starts_with_its_index(node) else rf"{below} \,:\, {conds}"
        return f"{_BIG.get(node.op) or self.function(node.op)}_{{{below}}}"

    def times(self, left: Printed, right: Printed) -> str:
        if right.text[0].isdigit() or (_OPENING_BRACKET.match(right.text) and self.looks_applied(left.text)):
            return rf" {BREAK}\cdot "
        if self.in_script and left.text.isdigit():
            return ""
        upright = (r"\mathrm", r"\text", "[")
        spaced = left.text.startswith(upright) or right.text.startswith(upright) or left.text.endswith(")")
        spaced = spaced and not right.text.startswith(r"\sum")
        return rf" {BREAK}\, " if spaced and not self.in_script else f" {BREAK}"

    def looks_applied(self, left: str) -> bool:
        """Whether this factor, before a bracket, would look like a function."""
        return _BARE_NAME.fullmatch(left) is not None

    def fits_numerator(self, factor: Node) -> bool:
        """Whether a factor may stand in a numerator."""
        tall = Reduce | s.Where | s.Diff
        return not any(isinstance(node, tall) or getattr(node, "divisors", ()) for node in factor.walk())

    def quotient(self, factors: list[Node], divisors: Sequence[Node]) -> Printed:
        if self.in_script:
            return super().quotient(factors, divisors)
        below = self.factors(divisors).text
        count = self._numerator_length(factors, divisors, below)
        above = self.factors(factors[:count] or [Number(1)]).text
        fraction = Printed(rf"\frac{{{above}}}{{{below}}}".replace(BREAK, ""), Precedence.PRODUCT)
        rest = [self.factor(factor, at == len(factors)) for at, factor in enumerate(factors[count:], count + 1)]
        return self.product([fraction, *rest])

    def _numerator_length(self, factors: list[Node], divisors: Sequence[Node], below: str) -> int:
        """How many of the factors stand above the line. The others follow the fraction."""
        # Where sums are left to Einstein's convention, moving a factor out could change which indices are paired.
        must_stay_whole = not self.in_scope.issuperset(free_indices(*divisors))
        if f"{below} ".startswith("d "):
            return 0  # over d, another d would make it a derivative
        if must_stay_whole:
            return len(factors)
        if _TALL_SYMBOL.search(below):
            count = len(factors)
        elif all(isinstance(divisor, Number) for divisor in divisors) and not _is_one_symbol(factors):
            count = sum(isinstance(factor, Number) for factor in factors)
        else:
            count = next((at for at, factor in enumerate(factors) if not self.fits_numerator(factor)), len(factors))
        while count and width(self.factors(factors[:count]).text) > _WIDEST_NUMERATOR:
            count -= 1
        return count

    def power(self, base: str, exponent: Node) -> str:
        return f"{base}^{{{self.script(exponent).replace(BREAK, '')}}}"

    def derivative(self, order: int, direct: bool, body: Node, variables: str) -> Printed:
        head = rf"\partial^{{{order}}}" if order > 1 else r"\partial^{+}" if direct else r"\partial"
        variables = variables.replace(r" \partial", r" \, \partial")
        if isinstance(body, Read):
            return Printed(rf"\frac{{{head} {self.print(body).text}}}{{{variables}}}", Precedence.PRODUCT)
        return Printed(rf"\frac{{{head}}}{{{variables}}}" + self.brackets(self.print(body).text), Precedence.PRODUCT)

    def layout(self, op: Op) -> Layout | None:
        return op.typeset.latex

    def delimiter_sizes(self, text: str) -> dict[str, str]:
        return {"left": r"\Bigl", "right": r"\Bigr"} if _TALL_SYMBOL.search(text) else {"left": "", "right": ""}

    def _index(self, node: Index | s.Size) -> Printed:
        """An upright word in a subscript is a label, so a long index is in italics."""
        return Printed(super()._index(node).text.replace(r"\mathrm", r"\mathit"))

    def _pi(self, node: Node) -> Printed:
        return Printed(r"\pi")

    def _delta(self, node: s.Delta) -> Printed:
        return Printed(self.subscripted(r"\delta", node.subs))

    def _levicivita(self, node: s.LeviCivita) -> Printed:
        head = r"\varepsilon" if len(node.subs) == 3 else self.names.latex("levi_civita")
        return Printed(self.subscripted(head, node.subs))

    def _pow(self, node: Pow) -> Printed:
        base, exponent = node.base, node.exponent
        is_whole_power = isinstance(exponent, Number) and exponent.value.denominator == 1
        op = BUILTINS.get(base.name) if isinstance(base, Call) else None
        if is_whole_power and isinstance(base, Call) and op and op.typeset.power_on_name and not base.primes:
            return Printed(
                self.applied(self.power(self.function(base.name), exponent), *base.args).text, Precedence.POWER
            )
        text = self.operand(base, Precedence.ATOM)
        if isinstance(base, Read) and text[-1] != ")" and self._is_ambiguous_power(base, exponent):
            text = self.brackets(text)
        return Printed(self.power(text, exponent), Precedence.POWER)

    def _is_ambiguous_power(self, base: Read, exponent: Node) -> bool:
        """Whether the power would look like an exponential, an inverse or an upper index."""
        if base == Read("e"):
            return True
        if base.subs:
            return not isinstance(exponent, Number)
        return isinstance(exponent, Read) and not exponent.subs and self.uses[exponent.name] < 2

    def named_call(self, node: Call) -> Printed:
        op = BUILTINS.get(node.name)
        if op and op.typeset.bare_argument and not node.primes and isinstance(node.args[0], Read):
            return Printed(f"{self.function(node.name)} {self.print(node.args[0]).text}", Precedence.OPEN)
        text = self.applied(self.function(node.name) + "'" * node.primes, *node.args).text
        return Printed(text, Precedence.POWER if node.name in _COMMANDS else Precedence.ATOM)


def _has_brackets(text: str) -> bool:
    """Whether the text has brackets of its own, those of labels such as W^{(1)} aside."""
    return re.search(r"(?<!\^\{)\(", text) is not None


def _is_one_symbol(factors: Sequence[Node]) -> bool:
    return len(factors) == 1 and isinstance(factors[0], Read | s.Size | s.Pi)


def _starts_with_its_index(node: Reduce | s.Softmax) -> bool:
    """Whether the condition starts with a bound index, as j ≠ i does under a sum over j."""
    return node.conds[0].left in node.indices
