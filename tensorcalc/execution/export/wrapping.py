"""Lines of code as a formatter would leave them."""

from __future__ import annotations

import io
import tokenize
from collections.abc import Sequence
from itertools import pairwise

WIDTH = 120


def laid_out(lines: Sequence[str]) -> list[str]:
    """With double quotes, and broken where they are too long: after the commas that are in the fewest brackets."""
    return [row for line in lines for row in _broken(line)]


def _broken(line: str) -> list[str]:
    code = line.lstrip()
    indent, pieces, depths, depth, done = line[: -len(code)] if code else "", [""], [], 0, 0
    for kind, text, (row, start), (_, end), _ in tokenize.generate_tokens(io.StringIO(code).readline):
        if row > 1 or not text:
            break
        requote = kind == tokenize.STRING and text[0] == "'" and '"' not in text and "\\" not in text
        pieces[-1] += code[done:start] + (f'"{text[1:-1]}"' if requote else code[start:end])
        done, depth = end, depth + (kind == tokenize.OP) * ((text in "([{") - (text in ")]}"))
        if depth and kind == tokenize.OP and text == ",":
            pieces.append("")
            depths.append(depth)
    rows = [indent]
    for piece in _joined(pieces, depths, WIDTH - len(indent) - 8):
        if rows[-1].strip() and len(rows[-1] + piece) > WIDTH:
            rows.append(indent + " " * 8 + piece.lstrip())
        else:
            rows[-1] += piece
    return rows


def _joined(pieces: Sequence[str], depths: Sequence[int], room: int) -> list[str]:
    """The pieces, cut only at the least depth that makes each part fit."""
    if len("".join(pieces)) <= room or not depths:
        return ["".join(pieces)]
    least = min(depths)
    cuts = [0, *(at + 1 for at, depth in enumerate(depths) if depth == least), len(pieces)]
    return [part for a, b in pairwise(cuts) for part in _joined(pieces[a:b], depths[a : b - 1], room)]
