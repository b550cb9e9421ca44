"""Markdown tables of measurements."""

import statistics

from .contenders import PEERS


def table(header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figure(number):
    """Three significant digits, without an exponent."""
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}".rstrip(".") if number >= 0.1 else f"{number:.2g}"


def measured(results, name, who, what):
    return results[name].get(who, {}).get(what)


def values(results, what, unit):
    """A row for each workload and a column for each contender that has the measurement."""
    everyone = dict.fromkeys(who for row in results.values() for who in row if what in row[who])
    found = {name: [measured(results, name, who, what) for who in everyone] for name in results}
    rows = [[name, *("-" if x is None else figure(x / unit) for x in row)] for name, row in found.items()]
    return table(["workload", *everyone], rows)


def ratios(results, kinds, what, rivals):
    """How many times lower each contender's measurement is than the best of the rivals', with a summary by kind."""
    everyone = dict.fromkeys(who for row in results.values() for who in row if what in row[who] and who not in rivals)

    def ratio(name, who):
        best = min(filter(None, (measured(results, name, rival, what) for rival in rivals)), default=None)
        own = measured(results, name, who, what)
        return best / own if best and own else None

    found = {name: [ratio(name, who) for who in everyone] for name in results}
    rows = [[name, *(f"{figure(x)}×" if x else "-" for x in row)] for name, row in found.items()]
    for kind in dict.fromkeys(kinds[name] for name in results):
        columns = [list(filter(None, column)) for column in zip(*(found[n] for n in results if kinds[n] == kind))]
        for title, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
            rows.append([f"**{kind}: {title}**", *(f"**{figure(summary(c))}×**" if c else "-" for c in columns)])
    return table(["workload", *everyone], rows)


TABLES = {
    "time": ("Milliseconds a call", lambda results, _: values(results, "time", 1e-3)),
    "speed": ("Speed against the faster of JAX and PyTorch", lambda *given: ratios(*given, "time", PEERS)),
    "first": (
        "Milliseconds from the definition to the first result",
        lambda results, _: values(results, "first", 1e-3),
    ),
    "sooner": ("First result: how many times sooner than JAX", lambda *given: ratios(*given, "first", ["jax"])),
    "memory": ("Peak memory of a call, results included, in MB", lambda results, _: values(results, "peak", 1e6)),
}
