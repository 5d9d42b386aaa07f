"""Draws evidence as inline SVG: curves, histograms and scatter plots by Vega-Lite, and the layout of a graph.

Users' text goes into a Vega-Lite spec as data, never as an expression.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from fourfold.record.evidence import Axis, Curve, CurveLine, Graph, Histogram, Scatter
from fourfold.record.names import capital

Spec = dict[str, Any]
COLOURS = ["#2f5bea", "#e8710a", "#0e9384", "#c11574", "#6938ef", "#a15c07", "#0ba5ec", "#4ca30d"]
_DASHES = [[1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [4, 4], [12, 3], [1, 4], [5, 2, 1, 2]]
_GREY = "#98a2b3"
_MAX_SERIES = 6
_MAX_DOTTED_POINTS = 12
"""A line of up to this many points shows each of them as a dot."""
_CLIP_PATH_ID = re.compile(r'(<clipPath id="|clip-path="url\(#)(clip\d+)')
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleColor": "#475467",
        "labelColor": "#475467",
        "titlePadding": 8,
        "gridColor": "#eef0f4",
        "domainColor": "#d0d5dd",
        "tickColor": "#d0d5dd",
        "tickCount": 5,
    },
    "legend": {
        "orient": "bottom",
        "columns": 2,
        "labelFontSize": 12,
        "labelLimit": 175,
        "symbolStrokeWidth": 2.5,
        "symbolSize": 150,
    },
}
_NODE_WIDTH = 130
_LAYER_GAP = 110
_ROW_HEIGHT = 70


def curve(evidence: Curve, band: tuple[float, float] | None) -> str:
    """Return a line chart as SVG, with the policy's band shaded if there is one."""
    lines = [line for line in evidence.lines if line.x and not line.faint]
    names = _distinct([capital(line.name) if line.name.islower() and " " in line.name else line.name for line in lines])
    points = []
    dotted_points = []
    for name, line in zip(names, lines, strict=True):
        line_points = _line_points(name, line)
        points += line_points
        if len(line.x) <= _MAX_DOTTED_POINTS and not line.guide:
            dotted_points += line_points
    faint_points = [
        {"line": index, "x": x, "y": y}
        for index, line in enumerate(evidence.lines)
        if line.faint
        for x, y in zip(line.x, line.y, strict=True)
    ]
    series = _series_encoding(names, [line.guide for line in lines])
    position = {"x": _channel("x", evidence.x), "y": _channel("y", evidence.y)}
    interpolate = "step-after" if evidence.steps else "linear"

    layers: list[Spec] = []
    if band:
        extent = {"y": position["y"], "y2": {"field": "top"}}
        layers.append(_layer([{"y": band[0], "top": band[1]}], "rect", extent, fill="#12b76a", opacity=0.1))
    if faint_points:
        by_line = position | {"detail": {"field": "line", "type": "nominal"}}
        layers.append(_layer(faint_points, "line", by_line, stroke=_GREY, strokeWidth=0.8, opacity=0.45))
    if bounded_points := [point for point in points if "low" in point]:
        area = position | {"y": position["y"] | {"field": "low"}, "y2": {"field": "high"}, "fill": _fill(series)}
        layers.append(_layer(bounded_points, "area", area, opacity=0.12, interpolate=interpolate))
    layers.append(_layer(points, "line", position | series, strokeWidth=2.2, interpolate=interpolate))
    if dotted_points:
        dots = position | {"fill": _fill(series)}
        layers.append(_layer(dotted_points, "circle", dots, size=42, opacity=1, clip=False))
    if evidence.marks:
        marks = [{"x": mark} for mark in evidence.marks]
        layers.append(_layer(marks, "rule", {"x": position["x"]}, stroke="#344054"))
    return _svg(layers)


def _line_points(name: str, line: CurveLine) -> list[Spec]:
    points: list[Spec] = [{"name": name, "x": x, "y": y} for x, y in zip(line.x, line.y, strict=True)]
    if line.low and line.high:
        for point, low, high in zip(points, line.low, line.high, strict=True):
            point |= {"low": low, "high": high}
    return points


def histogram(evidence: Histogram) -> str:
    """Return a histogram as SVG. Each series is normalized, so a small group's shape shows beside a large one's."""
    totals: dict[tuple[str, object], list[float]] = {}
    for part in evidence.series:
        key = part.name, tuple(part.group.items())
        so_far = totals.get(key, [0.0] * len(part.counts))
        totals[key] = [total + count for total, count in zip(so_far, part.counts, strict=True)]
    drawn = [(name, counts) for (name, _), counts in totals.items() if sum(counts)][:_MAX_SERIES]
    names = _distinct([name for name, _ in drawn])
    points = [
        {"name": name, "x": edge, "y": count / sum(counts)}
        for name, (_, counts) in zip(names, drawn, strict=True)
        for edge, count in zip(evidence.edges, [*counts, counts[-1]], strict=True)
    ]
    series = _series_encoding(names, [False] * len(names))
    x = _channel("x", evidence.x.model_copy(update={"domain": (evidence.edges[0], evidence.edges[-1])}))
    y: Spec = _channel("y", Axis(title="Share of rows", unit="percent")) | {"stack": None}
    y["scale"]["zero"] = True
    opacity = 0.3 / max(len(names), 2)
    areas = _layer(points, "area", {"x": x, "y": y, "fill": _fill(series)}, opacity=opacity, interpolate="step-after")
    outlines = _layer(points, "line", {"x": x, "y": y} | series, strokeWidth=1.8, interpolate="step-after")
    return _svg([areas, outlines])


def scatter(evidence: Scatter) -> str:
    """Return a scatter plot as SVG, with a line for each move."""
    names = _distinct([series.name for series in evidence.series])
    points = [
        {"name": name, "x": x, "y": y}
        for name, series in zip(names, evidence.series, strict=True)
        for x, y in zip(series.x, series.y, strict=True)
    ]
    position = {"x": _channel("x", evidence.x), "y": _channel("y", evidence.y)}
    colour = _series_encoding(names, [False] * len(names))["color"]
    markers = position | {"color": colour, "shape": colour | {"scale": {"domain": names}}}
    moves = [dict(zip(("x", "y", "x2", "y2"), move, strict=True)) for move in evidence.moves]
    destinations = [{"x": x, "y": y} for *_, x, y in evidence.moves]
    layers = [
        _layer(points, "point", markers, size=26, filled=True, opacity=0.6, clip=False),
        _layer(moves, "rule", position | {"x2": {"field": "x2"}, "y2": {"field": "y2"}}, stroke="#1d2939"),
        _layer(destinations, "point", position, size=14, stroke="#1d2939", clip=False),
    ]
    return _svg(layers)


def _printable(text: str) -> str:
    """Replace control characters. XML cannot hold them, and the renderer ends the process when it meets one."""
    return "".join(character if character.isprintable() else " " for character in text)


def _distinct(names: Sequence[str]) -> list[str]:
    """Number any repeated name, because Vega would join two lines of one name."""
    labels = [_printable(name[:60]) for name in names]
    return [f"{label} ({index + 1})" if label in labels[:index] else label for index, label in enumerate(labels)]


def _series_encoding(names: list[str], guides: list[bool]) -> Spec:
    """Return the channels that tell series apart. Their dashes differ too, so that colour is never the only signal."""
    legend = {"title": None} if len(names) > 1 else None
    colours = [_GREY if is_guide else COLOURS[index % len(COLOURS)] for index, is_guide in enumerate(guides)]
    dashes = [[3, 4] if is_guide else _DASHES[index % len(_DASHES)] for index, is_guide in enumerate(guides)]
    return {
        channel: {"field": "name", "type": "nominal", "scale": {"domain": names, "range": styles}, "legend": legend}
        for channel, styles in (("color", colours), ("strokeDash", dashes))
    }


def _fill(series: Spec) -> Spec:
    return {"field": "name", "scale": series["color"]["scale"], "legend": None}


def _channel(field: str, axis: Axis) -> Spec:
    scale: Spec = {"type": "log" if axis.log else "linear", "zero": False}
    if axis.domain:
        scale |= {"domain": list(axis.domain), "nice": False}
    tick_format = ".3~%" if axis.unit in ("percent", "points") else ",.6~r"
    axis_spec: Spec = {"title": _printable(axis.title), "format": tick_format}
    if axis.log and axis.domain:
        low, high = axis.domain
        axis_spec["values"] = [10.0**power for power in range(-9, 10) if low * 0.99 <= 10.0**power <= high * 1.01]
    return {"field": field, "type": "quantitative", "scale": scale, "axis": axis_spec}


def _layer(values: Sequence[Spec], mark: str, encoding: Spec, **style: object) -> Spec:
    return {"data": {"values": values}, "mark": {"type": mark, "clip": True} | style, "encoding": encoding}


def _svg(layers: list[Spec]) -> str:
    import vl_convert

    spec = {
        "width": 380,
        "height": 220,
        "background": None,
        "layer": layers,
        "resolve": {"legend": dict.fromkeys(["color", "fill", "strokeDash", "shape"], "independent")},
        "config": _CONFIG | {"aria": False},
    }
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    # Vega numbers clip paths through the whole process. Ids from the chart's content keep a page the same every time.
    chart_id = hashlib.sha256(repr(layers).encode()).hexdigest()[:8]
    clip_numbers: dict[str, int] = {}

    def with_stable_id(match: re.Match[str]) -> str:
        return f"{match[1]}c{chart_id}-{clip_numbers.setdefault(match[2], len(clip_numbers))}"

    svg = _CLIP_PATH_ID.sub(with_stable_id, svg)
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg, count=2)


class GraphNode(NamedTuple):
    name: str
    x: float
    y: float


class GraphArc(NamedTuple):
    path: str
    weight: float
    x: float
    """With `y`, the position of its label."""
    y: float


class GraphLayout(NamedTuple):
    width: int
    height: int
    node_width: int
    nodes: list[GraphNode]
    arcs: list[GraphArc]


def graph_layout(graph: Graph) -> GraphLayout:
    """Return the positions of a layered graph's states and transitions, which evidence.html draws."""
    layer_width = _NODE_WIDTH + _LAYER_GAP
    height = _ROW_HEIGHT * max(map(len, graph.layers), default=1)
    nodes = {}
    for layer, names in enumerate(graph.layers):
        x = 1 + _NODE_WIDTH / 2 + layer * layer_width
        for index, name in enumerate(names):
            nodes[layer, index] = GraphNode(name, x, round(height * (index + 0.5) / len(names), 1))
    arcs = []
    for edge in graph.edges:
        start = nodes[edge.start]
        end = nodes[edge.end]
        left = start.x + _NODE_WIDTH / 2
        right = end.x - _NODE_WIDTH / 2
        # Labels stand where lines have fanned out from a state and not yet crossed.
        along = 0.6 if len(graph.layers[edge.start[0]]) == 1 else 0.28
        label_x = round(left + along * (right - left), 1)
        label_y = round(start.y + along * (end.y - start.y), 1)
        arcs.append(GraphArc(f"M{left} {start.y}L{right} {end.y}", edge.weight, label_x, label_y))
    width = 2 + len(graph.layers) * layer_width - _LAYER_GAP
    return GraphLayout(width, height, _NODE_WIDTH, list(nodes.values()), arcs)
