"""How many wrong claims are refuted, and how many diagnosed: python benchmarks/diagnosis.py [COUNT] [SEED]

Each wrong claim is a right one with one random mutation. A mutant is dropped only if it is not valid notation, was
seen before, or is proved equal to the original. It counts as diagnosed if the check offers a corrected claim, and
that claim passes a check of its own.
"""

import random
import re
import sys
import time
from collections import Counter
from fractions import Fraction

import tensorcalc as tc
from tensorcalc.checking import run
from tensorcalc.syntax import tree as s
from tensorcalc.syntax import unparse
from tensorcalc.text import read

RIGHT = [
    """function f
    q[k] = W[k,l] * f(p[l]) + b[k]
    g[i] = diff(q[k], p[i]) * e[k]
    claim g[i] == f'(p[i]) * W[k,i] * e[k]""",
    """function f, g
    a[j] = U[j,d] * x[d]
    z[k] = V[k,j] * f(a[j])
    L = t[k] * g(z[k])
    claim diff(L, U[j,d]) == t[k] * g'(z[k]) * V[k,j] * f'(a[j]) * x[d]""",
    """shape X[N,D]
    L = mean[n]((X[n,d] * w[d] - y[n])**2) + r * w[d] * w[d]
    claim diff(L, w[d]) == 2 / N * X[n,d] * (X[n,c] * w[c] - y[n]) + 2 * r * w[d]""",
    """shape z[N,K]
    y[n,k] = softmax[k](z[n,k])
    L = -t[n,k] * log(y[n,k]) / N
    claim diff(L, z[n,k]) == (y[n,k] * sum[j](t[n,j]) - t[n,k]) / N""",
    """y[k] = softmax[k](z[k])
    claim diff(y[k], z[i]) == delta[k,i] * y[k] - y[k] * y[i]""",
    """p[n] = sigmoid(X[n,d] * w[d])
    L = -(t[n] * log(p[n]) + (1 - t[n]) * log(1 - p[n]))
    claim diff(L, w[a], w[b]) == X[n,a] * p[n] * (1 - p[n]) * X[n,b]""",
    """Q = x[i] * A[i,j] * x[j] + b[i] * x[i]
    claim diff(Q, x[k]) == A[k,j] * x[j] + A[j,k] * x[j] + b[k]""",
    """T = A[i,j] * B[j,k] * A[l,k] * C[l,i]
    claim diff(T, A[i,j]) == C[i,k] * A[k,l] * B[l,j] + C[k,i] * A[k,l] * B[j,l]""",
    """q = a[i] * inv(A)[i,j] * b[j] + logdet(A)
    claim diff(q, A[i,j]) == inv(A)[j,i] - a[k] * inv(A)[k,i] * inv(A)[j,m] * b[m]""",
    """symmetric S
    c = B[i,j] * S[i,j] + S[i,j] * S[i,j]
    claim diff(c, S[i,j]) == (B[i,j] + B[j,i]) / 2 + 2 * S[i,j]""",
    """shape x[D]
    r = sqrt(mean[j](x[j]**2))
    L = e[i] * w[i] * x[i] / r
    claim diff(L, x[i]) == e[i] * w[i] / r - x[i] * e[j] * w[j] * x[j] / (D * r**3)""",
    """shape Q[T,D]
    S[i,j] = Q[i,d] * K[j,d] / sqrt(D)
    P[i,j] = softmax[j](S[i,j])
    L = G[i,j] * P[i,j]
    claim diff(L, Q[i,d]) == P[i,j] * (G[i,j] - P[i,k] * G[i,k]) * K[j,d] / sqrt(D)""",
    """y[i] = w[k] * x[i+k]
    L = e[i] * tanh(y[i])
    claim diff(L, w[k]) == e[i] * (1 - tanh(y[i])**2) * x[i+k]""",
    """function f
    h[-1,i] = h0[i]
    p[t,i] = W[i,j] * h[t-1,j] + x[t,i]
    h[t,i] = f(p[t,i])
    E = h[t,i] * y[t,i]
    e[t,i] = diff(E, h[t,i])
    claim diff(E, W[i,j]) == e[t,i] * f'(p[t,i]) * h[t-1,j]""",
    """E[i,j] = U[i,r] * V[j,r] - M[i,j]
    L = sum[i,j](C[i,j] * E[i,j]**2) / 2
    claim diff(L, U[i,r]) == C[i,j] * E[i,j] * V[j,r]""",
]


def parts(node, put=lambda node: node):
    """Each part of an expression but its subscripts, with the function that replaces it."""
    yield node, put
    if isinstance(node, s.Read | s.Delta) or s.is_array_call(node):
        return
    for child in node.children():
        if not isinstance(child, s.Index):
            yield from parts(child, lambda new, child=child: put(node.map(lambda old: new if old is child else old)))


def mutations(node, indices, sizes, reads, rng):
    """Each kind of mutation that applies to the node, with one random result of it."""
    subs = list(getattr(node, "subs", ()))
    if len(subs) > 1:
        yield "swapped indices", node.replace(subs=tuple(subs[::-1]))
    if subs:
        subs[rng.randrange(len(subs))] = s.Index(rng.choice(indices))
        yield "wrong index", node.replace(subs=tuple(subs))
        index = rng.choice([sub for sub in node.walk() if isinstance(sub, s.Index)])
        yield "extra sum", s.Reduce("sum", (index,), node)
    if isinstance(node, s.Reduce):
        yield "missing sum", replaced(node.body, node.indices[0], s.Index(rng.choice(indices)))
    if isinstance(node, s.Call) and node.primes:
        yield "f for f'", node.replace(primes=node.primes + rng.choice([-1, 1]))
    if isinstance(node, s.Add):
        yield "missing term", s.Add(without_one(node.terms, rng))
        yield "extra term", s.Add((*node.terms, rng.choice(reads)))
    if isinstance(node, s.Mul) and len(node.factors) > 1:
        yield "missing factor", node.replace(factors=without_one(node.factors, rng))
    if isinstance(node, s.Mul):
        yield "extra factor", node.replace(factors=(*node.factors, rng.choice(reads)))
    if isinstance(node, s.Pow):
        yield "wrong exponent", node.replace(exponent=s.Number(node.exponent.value + rng.choice([-1, 1])))
    if not isinstance(node, s.Number):
        yield "sign", s.Neg(node)
        yield "constant factor", s.Mul((s.Number(rng.choice([2, 3, Fraction(1, 2), Fraction("1.0001")])), node))
    if sizes and not isinstance(node, s.Number):
        size = s.Read(rng.choice(sizes))
        yield "size factor", rng.choice([s.Mul((size, node)), s.Mul((node,), (size,))])


def replaced(node, old, new):
    return new if node == old else node.map(lambda child: replaced(child, old, new))


def without_one(items, rng):
    place = rng.randrange(len(items))
    return items[:place] + items[place + 1 :]


def mutant(rng):
    """A kind of mutation, a spec, and a claim about it with that mutation."""
    spec, _, claim = rng.choice(RIGHT).rpartition("\n")
    [claim] = read(claim)
    indices = sorted({node.name for node in claim.walk() if isinstance(node, s.Index)})
    reads = [node for node, _ in parts(claim.right) if isinstance(node, s.Read)]
    sizes, options = list(tc.parse(spec).program.sizes), {}
    for node, put in parts(claim.right):
        for kind, new in mutations(node, indices, sizes, reads, rng):
            options.setdefault(kind, []).append(put(new))
    kind = rng.choice(list(options))
    return kind, spec, unparse(s.Claim(claim.left, rng.choice(options[kind])))


def verdict(spec, claim):
    return run(tc.parse(f"{spec}\n{claim}").program, {}, names=[]).claims[0]


def is_corrected(spec, result):
    found = re.search(r"; write\n(.*)", "\n".join(result.diagnosis))
    try:
        return bool(found) and verdict(spec, found[1]).holds
    except tc.TensorCalcError:
        return False


def measure(count, seed=0):
    """For each kind of mutation, how many mutants were made, refuted and diagnosed; and those that were not."""
    rng, missed = random.Random(seed), []
    seen = {(spec, claim.strip()) for spec, _, claim in (text.rpartition("\n") for text in RIGHT)}
    made, refuted, diagnosed = Counter(), Counter(), Counter()
    while made.total() < count:
        kind, spec, claim = mutant(rng)
        if (spec, claim) in seen:
            continue
        seen.add((spec, claim))
        try:
            tc.parse(f"{spec}\n{claim}")
        except tc.TensorCalcError:
            continue
        result = verdict(spec, claim)
        if result.verdict == "proved":
            continue
        corrected = is_corrected(spec, result)
        made[kind] += 1
        refuted[kind] += result.verdict == "refuted"
        diagnosed[kind] += corrected
        if not corrected:
            missed.append(f"{result.verdict} ({kind}): {claim}")
    return made, refuted, diagnosed, missed


def main(count=300, seed=0):
    start = time.perf_counter()
    made, refuted, diagnosed, missed = measure(count, seed)
    print(*missed, "", f"{'mutation':18}{'made':>6}{'refuted':>9}{'diagnosed':>11}", sep="\n")
    for kind in sorted(made):
        print(f"{kind:18}{made[kind]:6}{refuted[kind]:9}{diagnosed[kind]:11}")
    print(
        f"{'all':18}{made.total():6}{refuted.total():9}{diagnosed.total():11}   in {time.perf_counter() - start:.0f} s"
    )
    return refuted.total() < count or diagnosed.total() < 0.8 * count


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
