"""What each name of a spec stands for: a tensor, an index, a size, a function or a constant."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence

from .. import ops
from ..errors import Span, TensorCalcError, nearest
from . import limits
from . import tree as s
from .advice import CHOOSE_BY_VALUE, decimal_comma, known_function_fix, underscored, unnamed_matrix
from .characters import compatible
from .printer import unparse
from .subscripts import linear

_CONSTANTS = {
    **dict.fromkeys(["delta", "δ"], "Kronecker's delta"),
    "levi_civita": "the Levi-Civita symbol",
    "pi": "the number π",
}


class Names:
    """The names of one spec.

    The declarations are read at once. The tensors are collected as each statement is `resolved`. A name that the spec
    defines or declares is in `own`, and hides a built-in constant: after `shape delta[_,_]`, delta is an input.
    """

    def __init__(self, statements: Sequence[s.Statement]) -> None:
        self.source = statements
        self.functions: dict[str, s.Formula | None] = {}
        self.declared: dict[str, list[s.Read]] = {"shape": [], "symmetric": [], "integer": []}
        self.tensors: dict[str, s.Read] = {}  # the first use of each, which settles its rank
        self.constants: list[s.Read] = []  # every read that stands for a built-in constant
        targets = [statement.target for statement in statements if isinstance(statement, s.Define)]
        self.defined = dict.fromkeys(target.name for target in targets)
        for statement in statements:
            limits.check_statement(statement)
            if isinstance(statement, s.Formula):
                self._add_function(statement.name, statement, statement.span)
            elif isinstance(statement, s.Declare) and statement.keyword == "function":
                for read in statement.names:
                    self._add_function(read.name, None, read.span)
            elif isinstance(statement, s.Declare):
                self.declared[statement.keyword] += statement.names
        shapes = self.declared["shape"]
        self.sizes = {size.name for read in shapes for size in read.subs if isinstance(size, s.Size)} - {"_"}
        self.integers = {read.name for read in self.declared["integer"]}
        self.own = self.defined.keys() | {read.name for reads in self.declared.values() for read in reads}
        for read in [*targets, *shapes]:
            self.use(read)

    def _add_function(self, name: str, formula: s.Formula | None, span: Span | None) -> None:
        if name in ("diff", "pad", "last"):
            raise TensorCalcError(f"{name} is part of the notation", span, "Give the function another name.")
        if formula and self.functions.get(name):
            raise TensorCalcError(f"function {name} is defined twice", span, "Remove one of the two.")
        self.functions[name] = formula or self.functions.get(name)

    def use(self, read: s.Read) -> None:
        """Note a use of a tensor, which must agree with the others."""
        name, rank = read.name, len(read.subs)
        first = self.tensors.setdefault(name, read)
        if len(first.subs) != rank:
            where = f" on line {first.span.line}" if first.span else " elsewhere"
            raise TensorCalcError(
                f"{name} has {_subscript_count(rank)} here, but {_subscript_count(len(first.subs))}{where}",
                read.span,
                f"Write one for each axis, as in {unparse(first)}, or give the two tensors different names.",
            )
        if first is not read:
            return
        if name == "last":
            fix = "Use it in a subscript or a condition, as in x[last]. For a size as a number, name it: shape x[N]."
            raise TensorCalcError("last is a position, not a tensor or a number", read.span, fix)
        if name in self.functions:
            raise TensorCalcError(f"{name} is a function, not a tensor", read.span, f"Write {name}(…), or rename one.")
        if name in self.sizes:
            raise TensorCalcError(f"{name} names both a size and a tensor", read.span, "Rename one of the two.")
        limits.check_name(name, read.span)
        limits.check_rank(name, rank, read.span)

    def constant_note(self, spans: Iterable[Span | None]) -> str:
        """A last line for a fix, if a built-in constant has a subscript at one of these places."""
        places = set(spans) - {None}
        reads = (read for read in self.constants if any(sub.span in places for sub in read.subs))
        return next(("\nHere {}. {}".format(*mistaken_constant(read)) for read in reads), "")

    @functools.cached_property
    def taken(self) -> dict[str, None]:
        """Every name of a size, a function or a tensor, once all the statements are resolved."""
        return dict.fromkeys([*sorted(self.sizes), *self.functions, *self.tensors])

    def fresh(self, name: str) -> str:
        """The name, or one like it, that the spec does not use."""
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        return next(candidate for candidate in candidates if candidate not in self.taken)

    def spelling(self, name: str) -> str:
        """The spec's own spelling of a name, which Python normalises when it is a keyword argument."""
        return name if name in self.taken else self._spellings.get(compatible(name), name)

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        return {compatible(name): name for name in self.taken}

    def tensor_spelling(self, name: str) -> str:
        """The spelling of an input or a definition, or the refusal of any other name."""
        if isinstance(name, str) and self.spelling(name) in self.tensors:
            return self.spelling(name)
        guess, defined = nearest(str(name), self.tensors), list(self.defined)
        known = (
            f"It defines {', '.join(defined[:12])}{', …' * (len(defined) > 12)}." if defined else "It defines nothing."
        )
        raise TensorCalcError(f"the spec has no tensor {name}", fix=f"Did you mean {guess}?" if guess else known)

    def constant_refusal(self, name: str) -> TensorCalcError | None:
        """The error for passing pi=… as an input, if the spec reads that name as the built-in constant."""
        for read in self.constants:
            if read.name == name:
                meaning, fix = mistaken_constant(read)
                return TensorCalcError(f"{meaning} here, so it is no input", read.span, fix)
        return None

    def resolved(self, statement: s.Statement) -> s.Statement:
        """The statement with the right node for each name: Delta for delta[i,j], Size for N, and so on.

        Its Index, Last and Size nodes are new, since size inference writes into them.
        """
        return _Resolver(self, statement).statement()

    def check_declarations(self) -> None:
        """Once every statement is resolved, see that the declarations fit them."""
        for read in self.declared["integer"]:
            if read.name in self.defined:
                raise _defined_lookup(read)
            if read.name not in self.tensors:
                self.use(read)
        for read in self.declared["symmetric"]:
            if read.name not in self.tensors:
                guess = nearest(read.name, self.tensors)
                fix = f"Did you mean {guess}?" if guess else "Remove it from this line."
                raise TensorCalcError(f"no statement uses {read.name}", read.span, fix)
            if len(self.tensors[read.name].subs) < 2:
                fix = "Only a matrix, or a stack of them, can be symmetric."
                raise TensorCalcError(f"{read.name} has fewer than two axes", read.span, fix)


def mistaken_constant(read: s.Read) -> tuple[str, str]:
    """What a built-in name stands for, and how to make it the user's own."""
    line = unparse(read.replace(subs=(s.Size("_"),) * len(read.subs)))
    return f"{read.name} is {_CONSTANTS[read.name]}", f"To make it an input of your own, add the line\n    shape {line}"


def _subscript_count(rank: int) -> str:
    return f"{rank or 'no'} subscript" + "s" * (rank != 1)


def _defined_lookup(read: s.Read) -> TensorCalcError:
    fix = f"Pass the positions as an integer input. {CHOOSE_BY_VALUE}"
    return TensorCalcError(f"{read.name} is defined in the spec, and only an input can be a subscript", read.span, fix)


class _Resolver:
    """Resolves the names of one statement."""

    def __init__(self, names: Names, source: s.Statement) -> None:
        self.names, self.source = names, source
        self.parameter = source.parameter if isinstance(source, s.Formula) else None
        self.indices: dict[str, s.Index] = {}  # the first use of each name as an index
        self.values: dict[str, s.Node] = {}  # and as a tensor or a size
        self.bound: set[s.Node] = set()  # the indices on the left, and those of reductions
        self.whole_subscripts: set[s.Node] = set()  # the N of x[N], but not of x[N-1]
        if names.sizes or names.integers:
            self._find_indices()

    def _find_indices(self) -> None:
        """Find the names in subscripts that stay indices, even if a size or an integer input has the same name."""
        for node in self.source.walk():
            if isinstance(node, s.Reduce | s.Softmax | s.Define):
                self.bound.update(node.target.subs if isinstance(node, s.Define) else node.indices)
            elif isinstance(node, s.Read | s.LeviCivita | s.Call) and not self.is_delta(node):
                self.whole_subscripts.update(sub for sub in node.subs if type(sub) is s.Index)

    def statement(self) -> s.Statement:
        source = self.source
        result: s.Statement
        if isinstance(source, s.Declare):
            return source.map(lambda read: read.map(self.size))
        if isinstance(source, s.Define):
            result = source.replace(
                target=self.tensor(source.target, allow_negative=True), body=self.value(source.body)
            )
        else:
            result = source.map(self.value)
        for name, index in self.indices.items():
            if name in self.values:
                raise TensorCalcError(
                    f"{name} is both an index and a {'size' if name in self.names.sizes else 'tensor'} here",
                    self.values[name].span or index.span,
                    f"Rename one. To compute with an index, pass 0, 1, 2, … as an input, and write position[{name}].",
                )
        return result

    def is_delta(self, node: s.Node) -> bool:
        return (
            isinstance(node, s.Read)
            and node.name in ("delta", "δ")
            and len(node.subs) == 2
            and node.name not in self.names.own
        )

    def constant(self, read: s.Read) -> s.Node | None:
        if self.is_delta(read):
            return s.Delta(read.subs, span=read.span)
        if read.name in self.names.own:
            return None
        if read.name == "levi_civita" and read.subs:
            return s.LeviCivita(read.subs, span=read.span)
        return s.Pi(span=read.span) if read.name == "pi" and not read.subs else None

    def size(self, node: s.Node) -> s.Node:
        """One size in a shape line."""
        if isinstance(node, s.Size):
            return s.Size(node.name, span=node.span)
        if isinstance(node, s.Number) and node.value.denominator == 1 and 0 <= node.value <= limits.POSITION:
            return node.replace(value=int(node.value))
        fix = "Write it like shape X[N,3], with _ for an axis that needs no name."
        raise TensorCalcError("a size is a name, or a whole number up to 2**40", node.span, fix)

    def value(self, node: s.Node) -> s.Node:
        """An expression that is no subscript."""
        names = self.names
        match node:
            case s.Read(name, subs):
                if name == self.parameter or (name in names.sizes and not subs):
                    self.values.setdefault(name, node)
                    if subs:
                        fix = "A function is elementwise: write it without subscripts."
                        raise TensorCalcError(f"the argument {name} is one number", node.span, fix)
                    return node if name == self.parameter else s.Size(name, span=node.span)
                if constant := self.constant(node):
                    names.constants.append(node)
                    return self.value(constant)
                return self.tensor(node)
            case s.Size(name):
                return s.Size(name, span=node.span)
            case s.Delta() | s.LeviCivita():
                if len(node.subs) > limits.LEVI_CIVITA:
                    fix = "For a determinant, write det(A)."
                    raise TensorCalcError(f"levi_civita has more than {limits.LEVI_CIVITA} axes", node.span, fix)
                return node.map(self.subscript)
            case s.Call():
                return self.call(node)
            case s.Reduce(_, indices, body, conds) | s.Softmax(_, indices, body, conds):
                resolved = tuple(map(self.subscript, indices))
                return node.replace(indices=resolved, body=self.value(body), conds=tuple(map(self.value, conds)))
            case s.Compare():
                return node.map(self.subscript)
            case s.Pad(body):
                inner = self.value(body) if not isinstance(body, s.Read) else self.padded(body)
                if not s.is_entry(inner) or isinstance(inner, s.Pad):
                    raise TensorCalcError("pad goes round one tensor", node.span, "Write pad(x[i-1]) * pad(y[i+1]).")
                return node.replace(body=inner)
            case s.Diff():
                return node.replace(body=self.value(node.body), variables=tuple(map(self.variable, node.variables)))
        return node.map(self.value)

    def padded(self, read: s.Read) -> s.Node:
        special = read.name in ("delta", "δ", "levi_civita", self.parameter) or not read.subs
        return self.value(read) if special else self.tensor(read, allow_negative=True)

    def tensor(self, read: s.Read, allow_negative: bool = False) -> s.Read:
        """A read of an input or a definition. A negative position is allowed in a start, h[-1] = 0, and in a pad."""
        try:
            self.names.use(read)
        except TensorCalcError as error:
            indices = [node.name for node in self.source.walk() if isinstance(node, s.Index)]
            raise TensorCalcError(error.cause, error.span, underscored(self.source, indices) + error.fix) from None
        self.values.setdefault(read.name, read)
        subs = tuple(map(self.subscript if allow_negative else self.position, read.subs))
        return s.Read(read.name, subs, span=read.span) if subs else read

    def variable(self, read: s.Read) -> s.Read:
        """A variable of a diff."""
        is_defined = read.name in self.names.defined and read.name != self.parameter
        result = self.tensor(read, allow_negative=True) if is_defined else self.value(read)
        if not isinstance(result, s.Read) or read.name == self.parameter:
            fix = "Differentiate by an input or a definition; inside a function's formula, write f'(u)."
            raise TensorCalcError(f"{read.name} is not a tensor that can vary", read.span, fix)
        return result

    def position(self, node: s.Node) -> s.Node:
        """A subscript that may not be a negative number."""
        if type(node) is s.Index and node.name not in self.names.integers and node.name not in self.names.sizes:
            return self.index(node)
        result = self.subscript(node)
        _check_not_negative(result)
        return result

    def subscript(self, node: s.Node) -> s.Node:
        if type(node) is not s.Index:
            linear(node)  # refuses any other arithmetic
        return self.subscript_names(node)

    def index(self, node: s.Index) -> s.Index:
        self.indices.setdefault(node.name, node)
        return s.Index(node.name, span=node.span)

    def subscript_names(self, node: s.Node) -> s.Node:
        """Each name in a subscript as an index, a size or an integer input."""
        if isinstance(node, s.Index):
            if node.name in self.names.integers and node not in self.bound:
                return self.subscript_names(s.Read(node.name, span=node.span))
            if node.name in self.names.sizes and node not in self.bound and node not in self.whole_subscripts:
                return s.Size(node.name, span=node.span)
            return self.index(node)
        if isinstance(node, s.Last | s.Size):
            return node.replace(dim=None)
        if isinstance(node, s.Read):
            if node.name in self.names.defined or node.name == self.parameter:
                raise _defined_lookup(node)
            return self.tensor(node)
        return node.map(self.subscript_names)

    def call(self, node: s.Call) -> s.Call:
        """A function of the spec's own hides a built-in of that name."""
        op = ops.user_function(node.name) if node.name in self.names.functions else ops.builtin(node.name)
        if op is None:
            raise TensorCalcError(f"unknown function {node.name}", node.span, self.function_fix(node))
        node = node.replace(name=op.name)
        return self.elementwise_call(node, op) if op.is_elementwise else self.array_call(node, op)

    def elementwise_call(self, node: s.Call, op: ops.Op) -> s.Call:
        name, count = op.name, op.arity + bool(op.family)
        if node.subs:
            raise _misplaced_subscripts(node)
        if len(node.args) != count:
            fix = decimal_comma(self.source.span) or f"Write {name}({'x' if count == 1 else 'a, b'})."
            raise TensorCalcError(f"{name} takes {'one argument' if count == 1 else 'two arguments'}", node.span, fix)
        if node.primes > (limits.PRIMES if count == 1 else 0):
            fix = f"A function of one argument may have up to {limits.PRIMES}. Otherwise use diff."
            raise TensorCalcError(f"{name} has too many primes", node.span, fix)
        order = node.args[0]
        if op.family and not (isinstance(order, s.Number) and order.value in range(limits.FAMILY_ORDER + 1)):
            cause = f"the order is a whole number from 0 to {limits.FAMILY_ORDER}"
            raise TensorCalcError(cause, order.span, f"Write it like {name}(1, x).")
        return node.map(self.value)

    def array_call(self, node: s.Call, op: ops.Op) -> s.Call:
        """A call such as inv(A)[i,j], with a Colon on each axis of A that it takes whole."""
        name, [axes] = op.name, op.argument_axes
        result = tuple(map(s.Index, "ijkl"[: len(op.result_axes)]))  # subscripts to show in a message
        if node.primes:
            raise TensorCalcError(f"{name} takes no prime", node.span, "Use diff.")
        if len(node.args) != 1 or not isinstance(node.args[0], s.Read):
            raise unnamed_matrix(node.replace(subs=result))
        read, first = node.array, self.names.tensors.get(node.array.name)
        is_bare_stack = not read.subs and first and len(first.subs) > len(axes)
        read = read.replace(subs=read.subs or (s.Colon(),) * len(axes))
        if is_bare_stack or read.subs.count(s.Colon()) != len(axes) or read.name == self.parameter:
            fix = f"Write {name}({read.name}) for a matrix, or {name}({read.name}[k,:,:]) for each matrix of a stack."
            raise TensorCalcError(f"{name} takes one whole matrix", read.span, fix)
        if len(node.subs) != len(result):
            fix = f"Write {unparse(node.replace(subs=result))}."
            raise TensorCalcError(f"{name}(…) takes {_subscript_count(len(result))}", node.span, fix)
        self.names.use(read)
        self.values.setdefault(read.name, read)
        read = read.map(lambda sub: sub if isinstance(sub, s.Colon) else self.position(sub))
        return node.replace(args=(read,), subs=tuple(map(self.position, node.subs)))

    def function_fix(self, node: s.Call) -> str:
        """What to do about an unknown function, which may be x(i) for x[i], a product, or a typo."""
        name = node.name
        if fix := known_function_fix(name):
            return fix
        indices = {part.name for part in self.source.walk() if isinstance(part, s.Index)}
        bare = [arg.name for arg in node.args if isinstance(arg, s.Read) and not arg.subs]
        if len(bare) == len(node.args) and (name in self.names.tensors or indices.intersection(bare)):
            return (
                f"Subscripts go in square brackets: {name}[{','.join(map(unparse, node.args))}]. To multiply, write *."
            )
        guess = nearest(name, [*ops.BUILTINS, "diff", *self.names.functions])
        declare = f"Declare it with the line 'function {name}', or to multiply, write {name} * (…)."
        return f"Did you mean {guess}? {declare}" if guess else declare


def _misplaced_subscripts(node: s.Call) -> TensorCalcError:
    """The refusal of exp(x)[i], which points at the [i]."""
    span, last = node.span, node.args[-1].span
    if span and last:
        span = span._replace(start=max(span.text.find("[", last.end, span.end), span.start))
    fix = f"Put the subscripts on the tensors inside, as in {node.name}(x[i])."
    return TensorCalcError(f"{node.name}(…) takes no subscripts", span, fix)


def _check_not_negative(sub: s.Node) -> None:
    const, terms = linear(sub)
    if const < 0 and not terms:
        from_end = "last" if const == -1 else f"last{const + 1}"
        fix = f"For a position from the end, write {from_end}. Only a shifted read sees a start."
        raise TensorCalcError("a subscript cannot be negative", sub.span, fix)
