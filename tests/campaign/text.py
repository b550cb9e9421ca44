"""Write a case in the notation."""

from random import Random

from .tree import Affine, Call, Diff, Index, Literal, Matrix, Operator, Read, Reduce, Size, Symbol, Where, free, walk

SUM, PRODUCT, POWER, ATOM = range(4)
LEVELS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "**": POWER}


def spec_text(case):
    """The spec, with its statements in order for some styles and shuffled for others."""
    defined = [tensor for block in case.blocks for tensor in block.tensors]
    sized = dict.fromkeys(node.tensor for node in case.nodes if isinstance(node, Size))
    lines = [f"function {f.name}" + ("" if f.bound else f"(u) = {expression(f.body)}") for f in case.called]
    lines += [f"shape {t.name}[{','.join(dim.name for dim in t.dims)}]" for t in sized]
    lines += [f"symmetric {t.name}" for t in case.inputs + defined if t.symmetric]
    lines += [f"integer {t.name}" for t in case.inputs if t.kind == "integer" and not t.dims]
    lines += [f"{s.tensor.name}{brackets(s.subs)} = {expression(s.body)}" for s in case.statements]
    if case.style % 4 == 3:
        Random(case.style).shuffle(lines)
    text = "\n".join(lines)
    return text.replace("**", "^") if case.style % 5 == 4 else text


def bindings(case):
    """What a call binds each unknown function to: a built-in's name or a formula."""
    return {
        f.name: expression(f.body).removesuffix("(u)") if is_builtin(f.body) else expression(f.body)
        for f in case.called
        if f.bound
    }


def is_builtin(body):
    return isinstance(body, Call) and body.args == (Literal("u"),)


def expression(node, needed=SUM):
    text, level = spelt(node)
    return text if level >= needed else f"({text})"


def spelt(node):
    """A node's text, and how tightly that binds."""
    match node:
        case Literal(text):
            return text, SUM if text.startswith("-") else ATOM
        case Size(tensor, axis):
            return tensor.dims[axis].name, ATOM
        case Read(tensor, pad):
            text = tensor.name + brackets(node.subs)
            return f"pad({text})" if pad else text, ATOM
        case Symbol(name):
            return name + brackets(node.subs), ATOM
        case Matrix(name, tensor):
            rank = len(tensor.dims) - 2
            stack = f"[{','.join(map(subscript, node.subs[:rank]))},:,:]" if rank else ""
            return f"{name}({tensor.name}{stack}){brackets(node.subs[rank:])}", ATOM
        case Operator("-", args=(only,)):
            return f"-{expression(only, PRODUCT)}", SUM
        case Operator("**", args=(base, exponent)):
            return f"{expression(base, ATOM)}**{expression(exponent, ATOM)}", POWER
        case Operator(op, args=(left, right)):
            level = LEVELS[op]
            return f"{expression(left, level)} {op} {expression(right, level + 1)}", level
        case Call(name):
            return f"{name}({', '.join(map(expression, node.args))})", ATOM
        case Where():
            return f"where[{conditions(node)}]({expression(node.args[0])})", ATOM
        case Diff(variables):
            return f"diff({', '.join(map(expression, node.args + variables))})", ATOM
        case Reduce(name, indices, tacit, args=(body,)):
            if tacit and not node.conditions and all(is_paired(index, body) for index in indices):
                return spelt(body)
            head = ",".join(index.name for index in indices) + (f": {conditions(node)}" if node.conditions else "")
            return f"{name}[{head}]({expression(body)})", POWER  # a power of a reduction needs brackets


def brackets(subs):
    return f"[{','.join(map(subscript, subs))}]" if subs else ""


def subscript(sub):
    if isinstance(sub, Index):
        return sub.name
    text = "+last" if sub.last else ""
    leads = not sub.last and sub.constant > 0 and sub.terms and sub.terms[0][0] < 0
    constant = f"{sub.constant:+}" if sub.constant else ""
    for factor, atom in sub.terms:
        name = atom.name if isinstance(atom, Index) else expression(atom)
        text += {1: "+", -1: "-"}.get(factor, f"{factor:+}*") + name
    return (constant + text if leads else text + constant).removeprefix("+") or "0"


def conditions(node):
    return ", ".join(f"{subscript(c.left)}{c.op}{subscript(c.right)}" for c in node.conditions)


def factors(node):
    """The factors and the divisors of a product as it is written."""
    if not isinstance(node, Operator) or node.op not in ("*", "/"):
        return [node], []
    above, below = factors(node.args[0])
    return (above + [node.args[1]], below) if node.op == "*" else (above, below + [node.args[1]])


def is_paired(index, body):
    """Whether the summation rule sums `index` over exactly `body`, with no second reading."""
    above, below = factors(body)
    users = [factor for factor in above + below if index in free(factor)]
    if sum(index in free(factor, conditions=False) for factor in above) >= 2:
        alone = [factor for factor in users if may_pair(index, factor)]
        spliced = any(isinstance(factor, Reduce) and factor.tacit for factor in alone)  # its factors join this product
        return not spliced and len(alone) <= (len(users) == 2)
    return len(users) == 1 and users[0] in above and own_subscripts(users[0]).count(index) == 2


def own_subscripts(node):
    """The subscripts of one tensor or one `diff`, if they hold no arithmetic."""
    reads = node.args + node.variables if isinstance(node, Diff) else (node,)
    subs = [sub for read in reads for sub in read.subs]
    plain = all(isinstance(read, Read) and not read.pad for read in reads)
    return subs if plain and not any(isinstance(sub, Affine) and sub.terms for sub in subs) else []


def may_pair(index, factor):
    for node in walk(factor):
        reads = node.args + node.variables if isinstance(node, Diff) else (node,)
        if sum(read.subs.count(index) for read in reads) >= 2:
            return True
        if isinstance(node, Operator) and node.op in ("*", "/") and all(index in free(arg) for arg in node.args):
            return True
    return False
