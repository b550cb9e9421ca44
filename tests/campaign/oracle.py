"""The reference: a dense evaluator of the campaign's tree, with derivatives by PyTorch's autograd.

A value has one axis for each index in force, of length 1 where it does not depend on it. Every tensor has a
perturbation, a leaf of zeros added to it, and a derivative is a Jacobian with respect to that.
"""

import functools
import itertools
import math
import operator
from dataclasses import dataclass, replace

import torch

from .scope import COMPARISONS
from .tree import SOFTMAXES, Call, Diff, Index, Literal, Matrix, Operator, Read, Reduce, Size, Symbol, Where

LARGEST = 1e5
MOST_ROWS = 20_000  # in a Jacobian of a Jacobian; beyond this, one dense derivative takes minutes
NEAR = 1e-7
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Unsuitable(Exception):
    """The case has no answer that another evaluator could be held to: it overflows, is too big, or sits on a kink."""


def evaluate(case, oracle=None, dtype=torch.float64):
    """Every tensor of a case, by name. `oracle` makes another evaluator than the usual one from the case."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        oracle = (oracle or Oracle)(case)
        for block in case.blocks:
            oracle.recurrence(block) if block.time else oracle.definition(*block.statements)
    except (MemoryError, RuntimeError) as error:  # under a cap on memory, or a layout that vmap does not take
        if isinstance(error, MemoryError) or "alloc" in str(error) or str(error).startswith("vmap"):
            raise Unsuitable from None
        raise
    finally:
        torch.set_default_dtype(usual)
    return {tensor.name: value.detach().numpy() for tensor, value in oracle.values.items()}


def number(value):
    return torch.tensor(float(value))


@dataclass(frozen=True)
class Frame:
    """The indices in force with their positions, and the entries that no condition excludes."""

    positions: dict
    shape: tuple = ()
    mask: torch.Tensor | None = None
    argument: torch.Tensor | None = None

    def binding(self, index, only=None):
        values = torch.arange(index.dim.size) if only is None else torch.tensor([only])
        positions = {other: at[..., None] for other, at in self.positions.items()}
        positions[index] = values.reshape((1,) * len(self.shape) + values.shape)
        return Frame(positions, self.shape + values.shape, None if self.mask is None else self.mask[..., None])

    def ranked(self, value):
        return value.reshape((1,) * len(self.shape)) if value.dim() == 0 else value

    def guarded(self, value):
        """A leaf with its excluded entries cut off, so that no NaN comes back through them."""
        return self.ranked(value if self.mask is None else torch.where(self.mask, value, 1))

    def refuses(self, wrong):
        return bool((wrong if self.mask is None else wrong & self.mask).any())


class Oracle:
    def __init__(self, case):
        self.functions = {function.name: function.body for function in case.functions}
        self.values, self.perturbations = {}, {}
        self.rows = 1  # of the tallest Jacobian so far
        self.extended = {}  # tensor of a recurrence -> (its values with the outside starts, time axis, first time)
        for tensor in case.inputs:
            data = torch.tensor(case.data[tensor.name])
            if tensor.kind != "integer":
                data = data.to(torch.get_default_dtype()) + self.perturbation(tensor)
            self.values[tensor] = data

    def require_moderate(self, value, frame, limit=LARGEST):
        """On the usual route, tolerances are fixed, so no value may be large."""
        if frame.refuses(~(value.abs() < limit)):
            raise Unsuitable

    def require_clear_kink(self, distance, frame, exact=True):
        """Rounding must not decide the side of a kink. A distance of 0 is one that is `exact`, or else refused."""
        if frame.refuses((distance.abs() < NEAR) & ((distance != 0) | (not exact))):
            raise Unsuitable

    def perturbation(self, tensor):
        zeros = self.perturbations.setdefault(tensor, torch.zeros(tensor.shape, requires_grad=True))
        return (zeros + zeros.mT) / 2 if tensor.symmetric else zeros

    def definition(self, statement):
        self.values[statement.tensor] = self.statement(statement) + self.perturbation(statement.tensor)

    def statement(self, statement, time=None, now=None):
        frame = Frame({})
        for sub in statement.subs:
            frame = (
                frame.binding(sub, now if sub == time else None) if isinstance(sub, Index) else frame.binding(time, 0)
            )
        value = self.value(statement.body, frame).expand(frame.shape)
        self.require_moderate(value, Frame({}))
        return value

    def recurrence(self, block):
        time, margin = block.time, 2
        general = [s for s in block.statements if time in s.subs]
        axes = {s.tensor: s.subs.index(time) for s in general}
        starts = {
            (s.tensor, s.subs[axes[s.tensor]].offset): self.statement(s, time)
            for s in block.statements
            if s not in general
        }
        rows = {}
        for tensor, axis in axes.items():
            blank = torch.zeros(tensor.shape[:axis] + (1,) + tensor.shape[axis + 1 :])
            rows[tensor] = [starts.get((tensor, t), blank) for t in range(-margin, time.dim.size + margin)]
            self.extended[tensor] = torch.cat(rows[tensor], axis), axis, -margin
        for now in range(time.dim.size)[:: -1 if block.backwards else 1]:
            for statement in general:
                tensor, axis = statement.tensor, axes[statement.tensor]
                row = starts[tensor, now] if (tensor, now) in starts else self.statement(statement, time, now)
                rows[tensor][margin + now] = row + self.perturbation(tensor).narrow(axis, now, 1)
                self.extended[tensor] = torch.cat(rows[tensor], axis), axis, -margin
        for tensor, axis in axes.items():
            self.values[tensor] = self.extended[tensor][0].narrow(axis, margin, time.dim.size)

    def position(self, sub, frame):
        if isinstance(sub, Index):
            return frame.positions[sub]
        atom = lambda a: frame.positions[a] if isinstance(a, Index) else self.read(a, replace(frame, mask=None), frame)
        return frame.ranked(sum((k * atom(a) for k, a in sub.terms), torch.tensor(sub.offset)))

    def read(self, node, frame, checked=None):
        at = [self.position(sub, checked or frame) for sub in node.subs]
        if node.tensor in self.extended and not node.pad:
            source, axis, first = self.extended[node.tensor]
            at[axis] = at[axis] - first
        else:
            source = self.values[node.tensor]
        value, outside = gather(source, at)
        if node.pad:
            value = torch.where(outside, 0, value)
        elif (checked or frame).refuses(outside):
            raise Unsuitable
        return frame.guarded(value)

    def restricted(self, node, frame):
        """The frame under a node's conditions, and where those alone hold."""
        kept = frame.ranked(torch.tensor(True))
        if not node.conditions:
            return frame, kept
        for c in node.conditions:
            kept = kept & COMPARISONS[c.op](self.position(c.left, frame), self.position(c.right, frame))
        return replace(frame, mask=kept if frame.mask is None else kept & frame.mask), kept

    def value(self, node, frame):
        match node:
            case Literal("u"):
                return frame.argument
            case Literal(text):
                return frame.ranked(number(math.pi if text == "pi" else float(text)))
            case Size(tensor, axis):
                return frame.ranked(number(tensor.shape[axis]))
            case Read():
                return self.read(node, frame)
            case Symbol(name):
                at = [self.position(sub, frame) for sub in node.subs]
                if name == "delta":
                    return 1.0 * (at[0] == at[1])
                return 1.0 * math.prod(torch.sign(b - a) for a, b in itertools.combinations(at, 2))
            case Matrix(name, tensor):
                return frame.guarded(
                    gather(matrix(name, self.values[tensor]), [self.position(s, frame) for s in node.subs])[0]
                )
            case Operator("**", args=(base, Literal(text))):
                return self.value(base, frame) ** (math.pi if text == "pi" else float(text))
            case Operator("**", args=(base, exponent)):
                return torch.exp(self.value(exponent, frame) * torch.log(self.value(base, frame)))
            case Operator("-", args=(only,)):
                return -self.value(only, frame)
            case Operator(op, args=(left, right)):
                return OPERATORS[op](self.value(left, frame), self.value(right, frame))
            case Call(name):
                value = self.call(name, [self.value(arg, frame) for arg in node.args], frame)
                self.require_moderate(value.nan_to_num(), frame)
                return value
            case Where(args=(body,)):
                inner, kept = self.restricted(node, frame)
                return torch.where(kept, self.value(body, inner), 0)
            case Reduce():
                return self.reduction(node, frame)
            case Diff(variables, args=(target,)):
                value = self.value(target, frame)
                for variable in variables:
                    own = [
                        torch.arange(n).reshape([-1 if a == b else 1 for b in range(value.dim())])
                        for a, n in enumerate(value.shape)
                    ]
                    at = [self.position(sub, frame) for sub in variable.subs]
                    if value.numel() * self.rows > MOST_ROWS:
                        raise Unsuitable
                    self.rows = max(self.rows, value.numel())
                    value = frame.guarded(gather(jacobian(value, self.perturbations[variable.tensor]), own + at)[0])
                return value

    def call(self, name, args, frame):
        x = args[-1]
        if name.rstrip("'") in self.functions:
            x = x if x.requires_grad else x.clone().requires_grad_()
            x = x.clone()
            value = self.value(self.functions[name.rstrip("'")], replace(frame, argument=x))
            for _ in range(name.count("'")):
                (value,) = torch.autograd.grad(value.sum(), x, create_graph=True)
            return value
        if name in ("sign", "step"):  # a sum that is 0 may round either way
            self.require_clear_kink(x, frame, exact=False)
        if name in ("relu", "abs", "maximum", "minimum"):
            self.require_clear_kink(x - args[0] if len(args) == 2 else x, frame)
        match name:
            case "polygamma":
                return torch.polygamma(int(args[0].item()), x)
            case "softplus":
                return self.softplus(x, frame)
            case "step":
                return 1.0 * (x > 0)
            case "stop_gradient":
                return x.detach()
            case "sqrt":  # at 0 it is met only in entries that a later statement excludes
                return torch.where(x == 0, 0, torch.sqrt(torch.where(x == 0, 1, x)))
        return getattr(torch, name)(*args)

    def softplus(self, x, frame):
        self.require_moderate(x.clamp(min=0).nan_to_num(), frame, 100)  # powers of exp(x) in its derivatives overflow
        return torch.log1p(torch.exp(x))

    def shift(self, body, kept):
        """What to take from the terms of a softmax before exp. Here none is large."""
        self.require_moderate(torch.where(kept, body, 0).nan_to_num(), Frame({}), 50)
        return torch.zeros((*body.shape[:-1], 1))

    def reduction(self, node, frame):
        inner = functools.reduce(Frame.binding, node.indices, frame)
        inner, kept = self.restricted(node, inner)
        body, kept = torch.broadcast_tensors(self.value(node.args[0], inner), kept)
        rank = len(frame.shape)
        shape = body.shape[:rank] + inner.shape[rank:]
        body, kept = body.expand(shape).flatten(rank), kept.expand(shape).flatten(rank)
        filled = lambda value: torch.where(kept, body, value)
        match node.name:
            case "sum":
                return filled(0).sum(-1)
            case "mean":
                return filled(0).sum(-1) / kept.sum(-1)
            case "prod":
                return math.prod(filled(1).unbind(-1), start=torch.ones(shape[:rank]))
            case "max" | "min":
                if not body.shape[-1]:
                    raise Unsuitable
                best = filled(-math.inf).amax(-1) if node.name == "max" else filled(math.inf).amin(-1)
                self.require_clear_kink(filled(math.inf) - best[..., None], Frame({}))
                return best
        shift = self.shift(body, kept)
        body = body - shift
        powers = torch.where(kept, torch.exp(filled(0)), 0)
        if node.name not in SOFTMAXES:
            return torch.log(powers.sum(-1)) + shift[..., 0]
        total = torch.where(kept.any(-1), powers.sum(-1), 1)[..., None]
        shares = powers / total if node.name == "softmax" else body - torch.log(total)
        here = frame.positions[node.indices[0]][..., None] == torch.arange(shape[-1])
        return frame.guarded(torch.where(here, shares, 0).sum(-1))


def gather(source, at):
    """The entries at these positions, and where those are out of range."""
    if not at:
        return source, torch.tensor(False)
    outside = functools.reduce(operator.or_, ((p < 0) | (p >= n) for p, n in zip(at, source.shape, strict=True)))
    if not source.numel():
        return source.new_zeros(outside.shape), outside
    return source[tuple(p.clamp(0, n - 1) for p, n in zip(at, source.shape))], outside


def jacobian(value, perturbation):
    rows = None
    if value.requires_grad and value.numel() and perturbation.numel():
        batched = value.numel() > 1
        basis = torch.eye(value.numel()).reshape((-1,) * batched + value.shape)
        (rows,) = torch.autograd.grad(
            value, perturbation, basis, create_graph=True, allow_unused=True, is_grads_batched=batched
        )
    shape = value.shape + perturbation.shape
    return torch.zeros(shape) if rows is None else rows.reshape(shape)


def matrix(name, stack):
    """Determinants are by cofactors, as autograd's own rules for them are not to be trusted at higher orders."""
    if name == "inv":
        return torch.linalg.inv_ex(stack)[0]

    def minor(row, columns):
        if len(columns) == 1:
            return stack[..., row, columns[0]]
        return sum(
            (-1) ** n * stack[..., row, c] * minor(row + 1, columns[:n] + columns[n + 1 :])
            for n, c in enumerate(columns)
        )

    determinant = minor(0, tuple(range(stack.shape[-1])))
    return determinant if name == "det" else torch.log(determinant.abs())
