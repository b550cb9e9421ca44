"""Reads the shape of one side of an equation as an expression of the notation."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

from ...errors import Span, TensorCalcError
from .. import limits
from .. import syntax as s
from .matrices import index_free
from .names import Names, Reference
from .parser import too_deep
from .subscripts import Subscripts, opposite
from .survey import Equation
from .tree import Tex
from .vocabulary import COMMANDS, FUNCTIONS

Factors = deque[Tex]


def _two_readings(what: str, span: Span, fix: str) -> TensorCalcError:
    return TensorCalcError(f"{what} has two readings", span, fix)


class Expressions(Subscripts):
    """The reader of one equation. `functions` gathers the unknown functions that it calls."""

    def __init__(self, names: Names, equation: Equation) -> None:
        super().__init__(names, equation)
        self.functions: dict[str, Span] = {}
        self._term = equation.tree
        self._depth = 0

    def expression(self, node: Tex) -> s.Node:
        outer, self._term = self._term, node
        value = self._product(deque(node.factors))
        self._term = outer
        return value

    def _product(self, pending: Factors) -> s.Node:
        """All the pending factors, multiplied."""
        factors: list[s.Node] = []
        divisors: list[s.Node] = []
        span, divided = pending[0].span.to(pending[-1].span), None
        while pending:
            sign = pending.popleft() if pending[0].kind in ("times", "slash") else None
            if sign and not (factors and pending):
                raise TensorCalcError(f"{sign.written} needs a factor on each side", sign.span, "Add the missing one.")
            if divided and not sign:
                fix = r"Write \frac{a}{b c} to divide by both, or \frac{a}{b} c to divide by the first."
                raise _two_readings("a product after /", divided.span.to(pending[0].span), fix)
            divided = sign if sign and sign.kind == "slash" else None
            if not divided and factors and not pending[0].scripts and (conds := self._last_indicator(pending)):
                return self.guarded(conds, _multiplied(factors, divisors, span))
            (divisors if divided else factors).append(self._factor(pending))
        return _multiplied(factors, divisors, span)

    def _factor(self, pending: Factors) -> s.Node:
        """The next factor, with all that it takes from those after it."""
        self._depth += 1
        if self._depth > limits.BRACKETS:
            raise too_deep(pending[0].span)
        value = self._next_factor(pending)
        self._depth -= 1
        return value

    def _next_factor(self, pending: Factors) -> s.Node:
        if conds := self._indicator(pending):
            while pending and pending[0].kind == "times":
                pending.popleft()
            if pending and pending[0].kind != "slash":
                return self.guarded(conds, self._product(pending))
            return self.guarded(conds, s.Number(1))
        node = pending.popleft()
        if node.kind in ("negate", "operator", "d") and not pending:
            raise TensorCalcError(f"nothing follows {node.written}", node.span, "Add what it applies to.")
        match node.kind:
            case "negate":
                return s.Neg(self._factor(pending), span=node.span)
            case "operator":
                return self._reduction(node.text, node, pending)
            case "d" if not node.scripts:
                body = self._factor(pending) if pending[0].is_bracket() else self._product(pending)
                return s.Diff(body, tuple(map(self.variable, node.parts)), span=node.span)
            case "symbol":
                return self._symbol(node, pending)
        if node.is_bracket() and node.script("_") and node.body.kind == "symbol":
            return self._symbol(replace(node.body, scripts=node.body.scripts + node.scripts, span=node.span), pending)
        return self._raised(self._group(node), node)

    def _group(self, node: Tex) -> s.Node:
        span = node.span
        match node.kind:
            case "number":
                return s.Number(limits.number(node.text, span), span=span)
            case "sum":
                return s.Add(tuple(map(self.expression, node.parts)), span=span)
            case "minus":
                return s.Neg(self.expression(node.body), span=span)
            case "product":
                return self.expression(node.bare)
            case "root":
                return s.Call("sqrt", (self.expression(node.body),), span=span)
            case "fraction":
                above, below = map(self.expression, node.parts)
                if isinstance(above, s.Mul) and node.body.kind == "product":
                    return s.Mul(above.factors, (*above.divisors, below), span=span)
                return s.Mul((above,), (below,), span=span)
            case "diff":
                return s.Diff(self.expression(node.body), tuple(map(self.variable, node.parts[1:])), span=span)
            case "cases":
                return self._cases(node)
            case "bracket" if node.is_bracket():
                return self.expression(node.body)
            case "bracket" if node.text == "|":
                if node.body.kind == "symbol" and self._is_whole_matrix(node.body):
                    return s.Matrix("det", self._matrix(node.body), span=span)
                return s.Call("abs", (self.expression(node.body),), span=span)
            case "bracket":
                fix = r"Write a squared norm as \sum_i x_i^2, and an inner product as \sum_i x_i y_i."
                raise TensorCalcError(f"{node.written} is matrix algebra without indices", span, fix)
        raise TensorCalcError(f"{node.written} is not one value", span, "Write one expression here.")

    def _raised(self, value: s.Node, node: Tex) -> s.Node:
        """The value with the node's scripts, which must all be powers."""
        for script in node.scripts:
            if (
                script.kind != "^"
                or script.body.is_mark("top")
                or (
                    script.body.is_symbol("T")
                    and "T" not in self.survey.scalars
                    and script.body not in self.survey.sizes
                )
            ):
                raise index_free(self.names, self.equation, node, node)
            value = s.Pow(value, self.expression(script.body), span=node.span)
        return value

    # Tensors

    def variable(self, node: Tex) -> s.Read:
        value = self._tensor(node) if node.kind == "symbol" else None
        if not isinstance(value, s.Read):
            fix = "Give it a name in an equation of its own, and use that."
            raise TensorCalcError(f"{node.written} is not one tensor", node.span, fix)
        return value

    def _tensor(self, symbol: Tex) -> s.Node:
        span, names = symbol.span, self.names
        size = replace(symbol, scripts=tuple(script for script in symbol.scripts if script.kind != "^"))
        if symbol in self.survey.sizes or (size in self.survey.sizes and not symbol.script("_")):
            size = symbol if symbol in self.survey.sizes else size
            if size.letter not in self.scope:
                return self._raised(s.Read(self.size_name(size), span=span), symbol.bare if size is symbol else symbol)
        if symbol.style in ("mark", "command"):
            fix = r"Write a derivative as \frac{\partial L}{\partial w_i}, and a function before its argument."
            raise TensorCalcError(f"{symbol.written} cannot stand alone", span, fix)
        reference = names.resolve(symbol, self.equation)
        name, subs = reference.tensor, self.subscripts(symbol, reference.subs)
        if not subs and (name, 0) not in names.defined:
            if name == "e" and reference.powers:
                reference.powers[:1], exponent = [], reference.powers[0]
                return self._powers(s.Call("exp", (self.expression(exponent),), span=span), reference, span)
            if name in self.scope or name in self.equation.lower:
                self._refuse_index(name, symbol)
            if names.rank(name) or symbol.style == "bold":
                raise index_free(names, self.equation, symbol, self._term)
        if (reference.transposed or reference.inverted) and len(subs) < 2:
            raise index_free(names, self.equation, symbol, self._term)
        return self._powers(self._read(symbol, reference, subs), reference, span)

    def _refuse_index(self, name: str, symbol: Tex) -> None:
        if ("integer", name) not in self.survey.declared and (name in self.scope or name not in self.survey.scalars):
            fix = f"Pass the positions as an input, such as p_{{{symbol.written}}}, or rename the number."
            raise TensorCalcError(f"{name} is an index here, and an index is not a number", symbol.span, fix)

    def _read(self, symbol: Tex, reference: Reference, subs: tuple[s.Node, ...]) -> s.Node:
        name, span = reference.tensor, symbol.span
        if reference.transposed:
            subs = (*subs[:-2], subs[-1], subs[-2])
        if reference.inverted:
            stack = subs[:-2] if s.Colon() in subs or len(subs) == 2 else (*subs[:-2], s.Colon(), s.Colon())
            return s.Matrix("inv", s.Read(name, stack, span=span), subs[-2:], span=span)
        if (
            symbol.style != "word"
            and name not in self.names.defined_names
            and ("shape", name) not in self.survey.declared
        ):
            if name in ("epsilon", "varepsilon") and len(subs) == 3:
                return s.Read("levi_civita", subs, span=span)
            above = symbol.script("^")
            if name == "delta" and len(subs) == 2 and (symbol.script("(") or (above and above.kind == "bracket")):
                fix = r"Write \delta_{ij} for Kronecker's, or declare a tensor with the line '% shape delta[T,N]'."
                raise _two_readings(symbol.written, span, fix)
        return s.Read(name, subs, span=span)

    def _powers(self, value: s.Node, reference: Reference, span: Span) -> s.Node:
        for power in reference.powers:
            value = s.Pow(value, self.expression(power), span=span)
        return value

    def _is_whole_matrix(self, symbol: Tex) -> bool:
        """Whether bars round this symbol mean a determinant."""
        reference = self.names.resolve(symbol, self.equation)
        name = reference.tensor
        if self.names.rank(name) == len(reference.subs) + 2 and (name, len(reference.subs)) not in self.names.defined:
            return True
        return symbol.style == "bold" and not reference.subs and not self.names.rank(name)

    def _matrix(self, node: Tex) -> s.Read:
        """A whole matrix, or one of a stack."""
        while node.is_bracket() and not node.scripts:
            node = node.body
        reference = self.names.resolve(node, self.equation) if node.kind == "symbol" else None
        if not reference or reference.powers:
            fix = r"Name it first, as in M_{ij} = A_{ij} + B_{ij}, and write \det M."
            raise TensorCalcError("only a named matrix has a determinant", node.span, fix)
        subs = self.subscripts(node, reference.subs)
        if subs and s.Colon() not in subs:
            if len(subs) >= 2 and self.names.rank(reference.tensor) == len(subs):
                fix = r"Write \det A for a matrix, or \det C_{k,:,:} for one of a stack."
                raise TensorCalcError("a determinant takes a matrix without its row and column", node.span, fix)
            subs += (s.Colon(), s.Colon())
        return s.Read(reference.tensor, subs, span=node.span)

    # Functions

    def _symbol(self, symbol: Tex, pending: Factors) -> s.Node:
        after = pending[0] if pending else None
        if after is None or after.kind in ("times", "slash"):
            return self._tensor(symbol)
        reference = self.names.reference(symbol, self.equation)
        builtin = self._builtin(symbol, after)
        if builtin:
            return self._call_builtin(builtin, symbol, pending)
        if after.is_bracket("(") and not reference.subs and self.names.is_function(reference.name):
            argument = pending.popleft()
            if len(argument.body.cells) > 1:
                fix = "Write it out, or name each function of one argument that it is made of."
                raise TensorCalcError(
                    f"the unknown function {reference.name} can take only one argument", argument.span, fix
                )
            self.functions.setdefault(reference.name, symbol.span)
            call = s.Call(reference.name, (self.expression(argument.body),), len(reference.marks))
            return self._finish(call, symbol, reference.powers, argument)
        is_lone = after.is_bracket("(") and not after.scripts and after.body.kind in ("symbol", "list")
        if is_lone and reference.subs and reference.tensor not in self.names.tensors:
            fix = rf"Write {symbol.written} \cdot {after.written} for a product, or a tensor with one more index for a function's values."
            raise _two_readings(f"{symbol.written}{after.written}", symbol.span.to(after.span), fix)
        return self._tensor(symbol)

    def _builtin(self, symbol: Tex, after: Tex) -> str | None:
        """The function of the notation that this symbol names here."""
        if symbol.text in self.names.formulas or ("function", symbol.text) in self.survey.declared:
            return None
        if symbol.text == "sigma" and symbol.style != "word":
            reference = self.names.reference(symbol, self.equation)
            is_plain = reference.name == "sigma" and not reference.subs and after.is_bracket("(")
            if is_plain and reference.powers:
                is_plain = "sigma" not in self.names.tensors and "sigma" in self.names.called
            return "sigmoid" if is_plain else None
        name = FUNCTIONS.get(symbol.text.lower()) if symbol.style in ("word", "command") else None
        if symbol.style == "command" or name is None:
            return name
        if symbol.text in self.names.defined_names or (
            symbol.script("_") and name not in (*s.REDUCTIONS, *s.NORMALISATIONS, "log")
        ):
            return None
        if symbol.script("_") and symbol.text in self.names.tensors and symbol.span.written.startswith(r"\mathrm"):
            return None
        return name if after.is_bracket() or ("\\" + symbol.text in COMMANDS and not symbol.script("_")) else None

    def _call_builtin(self, name: str, symbol: Tex, pending: Factors) -> s.Node:
        below = symbol.script("_")
        powers = [script.body for script in symbol.scripts if script.kind == "^"]
        primes = sum(len(script.text) for script in symbol.scripts if script.kind == "'")
        if name in s.NORMALISATIONS or (name in s.REDUCTIONS and below):
            return self._reduction(name, symbol, pending)
        if name == "trace" or (below and name != "log"):
            raise index_free(self.names, self.equation, symbol, symbol)
        if name == "tan" and [power.integer for power in powers] == [-1]:
            name, powers = "atan", []
        if name in s.MATRIX_FUNCTIONS:
            argument = pending.popleft()
            inner = argument.bare if argument.is_bracket() else argument
            return self._finish(
                s.Matrix(name, self._matrix(inner)), symbol, powers, argument if inner is not argument else None
            )
        if (
            name == "log"
            and len(pending) > 1
            and pending[0].is_symbol("Gamma")
            and not pending[0].scripts
            and pending[1].is_bracket("(")
        ):
            name = "lgamma"
            pending.popleft()
        bracket = pending.popleft() if pending[0].is_bracket() and not self._is_indicator(pending[0]) else None
        if bracket and name == "log" and bracket.scripts:
            raise _two_readings("a power after a logarithm's bracket", bracket.span, r"Write (\log x)^2, or \log(x^2).")
        if (
            not bracket
            and pending[0].kind == "number"
            and len(pending) > 1
            and pending[1].kind == "symbol"
            and pending[1].style != "command"
        ):
            fix = rf"Write {symbol.written}({pending[0].written} {pending[1].written}), or {symbol.written}({pending[0].written}) {pending[1].written}."
            raise _two_readings(f"{symbol.written} of a product without brackets", symbol.span.to(pending[1].span), fix)
        args = tuple(map(self.expression, bracket.body.cells)) if bracket else (self._factor(pending),)
        value = _call(name, args, primes, symbol)
        if below:
            value = s.Mul((value,), (s.Call("log", (self.expression(below),), span=below.span),))
        return self._finish(value, symbol, powers, bracket)

    def _finish(self, call: s.Node, symbol: Tex, powers: list[Tex], bracket: Tex | None) -> s.Node:
        """The call with its span, and the powers that stand on its name and on its bracket."""
        span = symbol.span.to(bracket.span) if bracket else symbol.span
        value = call.replace(span=span)
        for power in powers:
            if power.kind == "minus":
                raise _two_readings(
                    symbol.written, symbol.span, r"Write \frac{1}{f(x)}, or give the inverse function a name."
                )
            value = s.Pow(value, self.expression(power), span=span)
        return self._raised(value, bracket) if bracket else value

    # Sums and conditions

    def _reduction(self, op: str, node: Tex, pending: Factors) -> s.Node:
        below, outer = node.script("_"), len(self.scope)
        listed, given = (below.parts if below.kind == "given" else (below, None)) if below else (None, None)
        indices, conds = self.limits(listed.cells, node.script("^")) if listed else ([], [])
        indices += [index for index in self.unbound(conds) if index not in indices]
        if op in s.NORMALISATIONS and conds and not indices:
            indices = [index for index in conds[0].walk() if isinstance(index, s.Index)][:1]
        conds += [cond for cell in (given.cells if given else ()) for cond in self.comparisons(cell)]
        self.scope += [index.name for index in indices]
        bracket = pending.popleft() if self._takes_bracket(op, node, pending, indices) else None
        if bracket and bracket.script("_") and bracket.body.kind == "symbol":  # softmax(z)_i
            bracket = replace(bracket.bare, parts=(bracket.body.with_scripts(bracket.scripts, bracket.span),))
        span = node.span.to(bracket.span if bracket else pending[-1].span)
        body = self.expression(bracket.body) if bracket else self._product(pending)
        del self.scope[outer:]
        if not below:
            every = dict.fromkeys(index for index in body.walk() if isinstance(index, s.Index))
            indices = list(every) if op in s.NORMALISATIONS else self.unbound([body])
        if not indices or (not below and len(indices) > 1):
            example = r"\operatorname{softmax}_k(z_{nk})" if op in s.NORMALISATIONS else r"\sum_k, or \sum_{k : k < i}"
            raise TensorCalcError(
                f"it is unclear which index this {op} runs over", node.span, f"Name it, as in {example}."
            )
        value = (s.Softmax if op in s.NORMALISATIONS else s.Reduce)(op, tuple(indices), body, tuple(conds), span=span)
        return self._raised(value, bracket) if bracket else value

    def _takes_bracket(self, op: str, node: Tex, pending: Factors, indices: list[s.Index]) -> bool:
        """Whether a reduction ends with its bracket. Most reach to the end of the term."""
        if not pending[0].is_bracket() or op in ("sum", "prod", "mean"):
            return False
        if op not in ("max", "min"):
            return True
        later = {letter for factor in list(pending)[1:] for letter in factor.letters()}
        return node.kind != "operator" and not pending[0].scripts and not later & {index.name for index in indices}

    def _is_indicator(self, node: Tex) -> bool:
        return node.is_bracket() and not node.scripts and all(cell.kind == "relation" for cell in node.body.cells)

    def _indicator(self, pending: Factors) -> list[Tex]:
        r"""The conditions of `[i<j]`, `\mathbb{1}[i<j]` or `1_{i<j}`, if one of these comes next."""
        first = pending[0]
        if first.is_mark("indicator") or first.is_symbol("I") or (first.kind == "number" and first.text == "1"):
            below = first.script("_")
            if below and not below.is_bracket():
                below = Tex("bracket", below.span, "[", (below,))
            if below and len(first.scripts) == 1 and self._is_indicator(below):
                pending[0] = below
            elif not first.scripts and len(pending) > 1 and self._is_indicator(pending[1]):
                pending.popleft()
        return list(pending.popleft().body.cells) if self._is_indicator(pending[0]) else []

    def _last_indicator(self, pending: Factors) -> list[Tex]:
        """An indicator at the end of a term guards what stands before it."""
        trial = deque(pending) if len(pending) <= 2 else None
        conds = self._indicator(trial) if trial else []
        return [] if trial else conds

    def guarded(self, relations: list[Tex], body: s.Node, holds: bool = True) -> s.Node:
        """The body where all the relations hold, and 0 elsewhere; or where the one relation does not hold."""
        conds: list[s.Compare] = []
        for relation in relations:
            left, op, right = relation.parts[:3] if relation.kind == "relation" else (relation,) * 3
            if op.text in ("<", "<=", ">", ">=") and len(relation.parts) == 3 and not self._compares_indices(relation):
                small, large = map(self.expression, (left, right) if op.text in ("<", ">=") else (right, left))
                step: s.Node = s.Call("step", (large if small == s.Number(0) else s.Add((large, s.Neg(small))),))
                step = step if (len(op.text) == 1) == holds else s.Add((s.Number(1), s.Neg(step)))
                body = s.Mul((step.replace(span=relation.span), body), span=relation.span)
            else:
                conds += self.comparisons(relation)
        if len(conds) > 1 and not holds:
            fix = "Give each case but the last one comparison."
            raise TensorCalcError("this case has several conditions", relations[0].span, fix)
        where = tuple(conds if holds else map(opposite, conds))
        if not where or (isinstance(body, s.Where) and body.conds == where):
            return body
        return s.Where(where, body, span=relations[0].span)

    def _compares_indices(self, relation: Tex) -> bool:
        terms = (term for side in relation.parts[::2] for term in side.walk() if side.kind != "symbol" or term is side)
        outer = {term.letter for term in terms if term.letter}
        inner = {letter for term in relation.walk() for script in term.scripts for letter in script.letters()}
        bare = {side.step for side in relation.parts[::2]} | (outer - inner)
        return bool(bare & (self.equation.lower | self.equation.summed | {*self.scope, "last"}))

    def _cases(self, node: Tex) -> s.Node:
        if len(node.parts) > limits.BRACKETS // 2:
            raise too_deep(node.span)
        rest: s.Node | None = None
        for case in reversed(node.parts):
            value, relations = self.expression(case.body), list(case.parts[1:])
            if not relations and rest is not None:
                raise TensorCalcError("only the last case may lack a condition", case.span, "Add one, as in i = j.")
            terms = [self.guarded(relations, value)] if value != s.Number(0) else []
            terms += [self.guarded(relations, rest, holds=False)] if rest not in (None, s.Number(0)) and rest else []
            rest = s.Add(tuple(terms), span=node.span) if len(terms) > 1 else terms[0] if terms else value
        assert rest is not None
        return rest


def _multiplied(factors: list[s.Node], divisors: list[s.Node], span: Span) -> s.Node:
    return factors[0] if len(factors) == 1 and not divisors else s.Mul(tuple(factors), tuple(divisors), span=span)


def _call(name: str, args: tuple[s.Node, ...], primes: int, symbol: Tex) -> s.Node:
    match name, args:
        case "log", (s.Matrix("det") as det,) | (s.Call("abs", (s.Matrix("det") as det,)),) if not primes:
            return det.replace(op="logdet")
        case "pad", (body,):
            return s.Pad(body)
        case "max" | "min", (first, *others) if 0 < len(others) < limits.BRACKETS:
            for other in others:
                first = s.Call(f"{name}imum", (first, other), span=symbol.span)
            return first
    if name in s.REDUCTIONS:
        fix = rf"Name its index, as in \operatorname{{{name}}}_k(x_k)."
        raise TensorCalcError(f"it is unclear which index this {name} runs over", symbol.span, fix)
    return s.Call(name, args, primes)
