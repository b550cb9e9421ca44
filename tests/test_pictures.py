"""What the pictures say, and that they can be read."""

import itertools
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tensorcalc as tc

SVG = "{http://www.w3.org/2000/svg}"
ROOT = Path(__file__).parent.parent
EXAMPLES = sorted((ROOT / "examples").glob("*.tc"))


def texts(picture):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(str(picture)).iter(SVG + "text")]


def wires(picture):
    return len(list(ElementTree.fromstring(str(picture)).iter(SVG + "path")))


def test_a_graph_has_definitions_on_nodes_and_adjoints_on_edges():
    picture = tc.parse("a[k] = log(y[k])\nL = -t[k] * a[k]").graph("L")
    assert {"yk", "tk", "ak = log(yk)", "L = −Σk tk ak", "āk = −tk", "ȳk = āk/yk"} <= set(texts(picture))


def test_adjoints_add_up_where_a_tensor_is_used_twice():
    lines = texts(tc.parse("a = 2 * x\nL = a * x\nother = z").graph("L"))
    assert sorted(line for line in lines if "+=" in line) == ["x̄ += 2 ā", "x̄ += a"]
    assert "z" not in lines


def test_a_recurrence_passes_its_adjoint_back_in_time_and_to_its_start():
    lines = texts(tc.parse("h[-1] = c\nh[t] = w * h[t-1] + x[t]\nL = h[t] * y[t]").graph("L"))
    assert {"h̄t += w pad(h̄t+1)", "c̄ = w h̄0"} <= set(lines)


def test_positions_and_derivatives_carry_no_adjoint():
    spec = tc.parse("a = x[label[i]] * v[i]\ng[j] = diff(a, x[j])")
    assert [line[0] for line in texts(spec.graph("g")) if "=" in line] == ["a", "g", "x", "v"]


@pytest.mark.parametrize(
    ("text", "labels", "count"),
    [
        ("q[k] = W[k,l] * h[l]\ny[k,i,j] = diff(q[k], W[i,j])", ["k", "i", "j", "hj"], 2),  # the delta is one wire
        ("y[i] = W[i,j] * x[j]", ["i", "Wij", "j", "xj"], 3),
        ("y[i] = a[i] * b[i]", ["i", "ai", "bi"], 3),  # three wires meet at a dot
        ("y = A[i,i] / 2", ["1/2", "Aii", "i"], 2),
        ("y[i,j] = a[i] * (delta[i,j] - a[j])", ["i", "j", "ai", "−", "i", "ai", "j", "aj"], 5),
        ("y = sum[i](a[i]) * sum[i](b[i])", ["ai", "bi′"], 2),  # two sums are not one wire
    ],
)
def test_a_diagram_has_a_box_for_each_factor_and_a_wire_for_each_index(text, labels, count):
    picture = tc.parse(text)["y"].diagram()
    assert sorted(texts(picture)[2:]) == sorted(labels)
    assert wires(picture) == count


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_no_two_boxes_overlap(path):
    spec = tc.load(path)
    for picture in (picture for name in spec for picture in (spec.graph(name), spec[name].diagram())):
        for panel in ElementTree.fromstring(str(picture)).iter(SVG + "g"):
            boxes = [[float(r.get(key)) for key in ("x", "y", "width", "height")] for r in panel.iter(SVG + "rect")]
            for (x, y, w, h), (u, v, a, b) in itertools.combinations(boxes, 2):
                assert x + w <= u or u + a <= x or y + h <= v or v + b <= y


def test_text_contrasts_with_what_is_behind_it_on_white_and_on_black():
    def luminance(colour):
        channels = [((int(colour[at : at + 2], 16) / 255 + 0.055) / 1.055) ** 2.4 for at in (1, 3, 5)]
        return 0.05 + sum(weight * channel for weight, channel in zip((0.2126, 0.7152, 0.0722), channels))

    spec = tc.parse("L = x[i] * x[i] / 2\ng[i] = diff(L, x[i])")
    for picture, page in itertools.product((spec.graph("L"), spec["g"].diagram()), ("#ffffff", "#111111")):
        for element in ElementTree.fromstring(str(picture)).iter():
            if element.tag == SVG + "rect":
                behind = element.get("fill").replace("none", page)
            elif element.tag == SVG + "text":
                dark, light = sorted(map(luminance, (behind, element.get("fill"))))
                assert light / dark > 3


def test_names_and_conditions_stay_text(capfd):
    picture = tc.parse("node = sum[a,b: a<b](graph[a] * 名前[b] * script)").graph("node")
    assert any("a<b" in line and "名前" in line for line in texts(picture))
    assert capfd.readouterr() == ("", "")


def test_saving(tmp_path):
    picture = tc.parse("y = x").graph("y")
    picture.save(tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text(encoding="utf-8").strip() == picture._repr_svg_()
    with pytest.raises(tc.TensorCalcError, match="cannot write"):
        picture.save(tmp_path / "missing" / "graph.svg")


def test_a_graph_too_large_to_read_is_refused():
    with pytest.raises(tc.TensorCalcError, match="400 edges"):
        tc.parse("\n".join(f"h{n + 1} = tanh(h{n})" for n in range(400))).graph("h400")


def test_a_picture_without_graphviz_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(tc.TensorCalcError, match="pip install pygraphviz"):
        tc.parse("y[i] = W[i,j] * x[j]")["y"].diagram()
