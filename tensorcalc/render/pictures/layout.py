"""Boxes and the lines between them, placed by Graphviz. It sees only their sizes, never their text."""

from __future__ import annotations

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ...errors import TensorCalcError
from .labels import LINE_HEIGHT, width

Point: TypeAlias = tuple[float, float]

_POINTS_PER_INCH = 72
_graphviz = threading.Lock()  # its C library has global state


@dataclass(eq=False)
class Box:
    """Lines of text in one of the styles of `svg`. A box with no text is a dot."""

    style: str
    lines: tuple[str, ...] = ()
    centre: Point = (0, 0)

    @property
    def size(self) -> Point:
        if not self.lines:
            return 7, 7
        pad = 4 if self.style in ("index", "sign", "adjoint") else 12
        height = LINE_HEIGHT * len(self.lines) + pad
        # A box with one line of text is at least as wide as it is high.
        return max(height * (len(self.lines) == 1), max(map(width, self.lines)) + pad + 6), height


@dataclass(eq=False)
class Line:
    """A wire or an `arrow` from `tail` to `head`. It follows the Bézier `curve`, and an arrow then ends at `tip`."""

    tail: Box
    head: Box
    arrow: bool = False
    curve: list[Point] = field(default_factory=list)
    tip: Point | None = None


@dataclass
class Panel:
    """What has been laid out together, in a frame of `size` with its origin at the top left."""

    boxes: Sequence[Box]
    lines: Sequence[Line]
    size: Point


def alone(box: Box) -> Panel:
    """A panel of just this box, which needs no Graphviz."""
    box.centre = (box.size[0] / 2, box.size[1] / 2)
    return Panel([box], [], box.size)


def laid_out(boxes: Sequence[Box], lines: Sequence[Line], downward: bool) -> Panel:
    """Set each box's centre and each line's curve, in place. Lines run `downward`, or else from left to right."""
    try:
        import pygraphviz
    except ImportError:
        raise TensorCalcError("pictures need the package pygraphviz", fix="pip install pygraphviz") from None

    numbers = {box: str(number) for number, box in enumerate(boxes)}
    spacing = {"nodesep": 0.18, "ranksep": 0.28, "rankdir": "TB" if downward else "LR"}
    with _graphviz:
        drawing = pygraphviz.AGraph(directed=True, strict=False, **spacing)
        for box, number in numbers.items():
            wide, high = (side / _POINTS_PER_INCH for side in box.size)
            shape = "box" if box.size[0] > 2 * box.size[1] else "ellipse"
            drawing.add_node(number, label="", shape=shape, fixedsize="true", width=wide, height=high)
        for place, line in enumerate(lines):
            options = {"id": place, "dir": "forward" if line.arrow else "none", "arrowsize": 0.8}
            drawing.add_edge(numbers[line.tail], numbers[line.head], **options)
        placed = json.loads(drawing.draw(format="json0", prog="dot"))
        drawing.close()
    *_, right, top = map(float, placed["bb"].split(","))

    def point(text: Any) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return x, top - y

    for node in placed["objects"]:
        boxes[int(node["name"])].centre = point(node["pos"])
    for edge in placed.get("edges", ()):
        line, points = lines[int(edge["id"])], edge["pos"].split()
        # Graphviz lists an arrow's tip first, as "e,x,y", and then the points of the curve.
        line.tip = point(points.pop(0)) if line.arrow else None
        line.curve = [*map(point, points)]
    return Panel(boxes, lines, (right, top))
