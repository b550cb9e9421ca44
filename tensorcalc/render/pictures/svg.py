"""Draws panels as SVG. Formulas stand on opaque boxes and the rest is mid-grey, so any theme will do."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from ...errors import TensorCalcError
from .labels import FONT_SIZE, LINE_HEIGHT, runs
from .layout import Box, Line, Panel, Point

_GREY = "#858d99"
_STYLES = {  # fill, outline, text
    "tensor": ("#dbe9fb", "#5b8ac6", "#14243a"),
    "input": ("#eef0f3", _GREY, "#1f2328"),
    "result": ("#d8f0dc", "#4f9d60", "#12301a"),
    "adjoint": ("#fdeed3", "#d9a441", "#5a3200"),
    "index": ("#eef0f3", "none", "#1f2328"),
    "sign": ("none", "none", _GREY),
    "dot": (_GREY, _GREY, ""),
}
_FONTS = "'STIX Two Text', Cambria, 'Times New Roman', 'Liberation Serif', serif"
_GAP = 12


@dataclass(frozen=True, repr=False)
class Picture:
    """An SVG document. A notebook shows it, `str` gives its text, and `save` writes it."""

    svg: str
    title: str

    def save(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).write_text(self.svg + "\n", encoding="utf-8")
        except OSError as error:
            raise TensorCalcError(f"cannot write {path}: {error.strerror}", fix="Check the path.") from None

    def __str__(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<SVG: {self.title}>"

    def _repr_svg_(self) -> str:
        return self.svg


def picture(title: str, rows: Sequence[Sequence[Panel]]) -> Picture:
    """The panels of each row side by side, centred on one line."""
    root = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "font-family": _FONTS})
    SubElement(root, "title").text = title
    right, y = 0.0, _GAP / 2
    for row in rows:
        x, height = _GAP / 2, max(panel.size[1] for panel in row)
        for panel in row:
            group = _add(root, "g", transform=f"translate({_points([(x, y + (height - panel.size[1]) / 2)])})")
            for line in panel.lines:
                _draw_line(group, line)
            for box in panel.boxes:
                _draw_box(group, box)
            x += panel.size[0] + _GAP
        right, y = max(right, x), y + height + 2 * _GAP
    wide, high = math.ceil(right - _GAP / 2), math.ceil(y - 1.5 * _GAP)
    root.attrib |= {"width": str(wide), "height": str(high), "viewBox": f"0 0 {wide} {high}"}
    return Picture(tostring(root, encoding="unicode"), title)


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    written = {
        key.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for key, value in attributes.items()
    }
    return SubElement(parent, tag, written)


def _points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _draw_line(parent: Element, line: Line) -> None:
    path = f"M{_points(line.curve[:1])} C{_points(line.curve[1:])}"
    if line.tip:
        (x, y), (tip_x, tip_y) = line.curve[-1], line.tip
        across, down = 0.4 * (tip_y - y), 0.4 * (x - tip_x)
        _add(parent, "polygon", points=_points([line.tip, (x + across, y + down), (x - across, y - down)]), fill=_GREY)
    _add(parent, "path", d=path, fill="none", stroke=_GREY, stroke_width=1.6)


def _draw_box(parent: Element, box: Box) -> None:
    (x, y), (wide, high), (fill, outline, ink) = box.centre, box.size, _STYLES[box.style]
    zoom = 1.5 if box.style == "sign" else 1
    radius = min(high / 2, 6 if box.style == "adjoint" else 12)
    _add(parent, "rect", x=x - wide / 2, y=y - high / 2, width=wide, height=high, rx=radius, fill=fill, stroke=outline)
    for number, line in enumerate(box.lines):
        baseline = y + (number - (len(box.lines) - 1) / 2) * LINE_HEIGHT + 0.27 * zoom * FONT_SIZE
        text, before = _add(parent, "text", x=x, y=baseline, fill=ink, text_anchor="middle"), 0.0
        for run, size, drop in runs(line):
            _add(text, "tspan", dy=drop - before, font_size=zoom * size).text = run
            before = drop
