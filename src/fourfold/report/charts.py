"""Curves and histograms as inline SVG, drawn by Vega-Lite. Users' text goes in as data, never as an expression."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from fourfold.record.evidence import Axis, Curve, Histogram, Scatter
from fourfold.report.words import capital

Spec = dict[str, Any]
COLOURS = ["#2f5bea", "#e8710a", "#0e9384", "#c11574", "#6938ef", "#a15c07", "#0ba5ec", "#4ca30d"]
_DASHES = [[1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [4, 4], [12, 3], [1, 4], [5, 2, 1, 2]]
_GREY = "#98a2b3"
_MAX_SERIES = 6
_CLIP = re.compile(r'(<clipPath id="|clip-path="url\(#)(clip\d+)')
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


def curve(shown: Curve, band: tuple[float, float] | None) -> str:
    lines = [line for line in shown.lines if line.x and not line.faint]
    names = _distinct([capital(line.name) if line.name.islower() and " " in line.name else line.name for line in lines])
    points = [
        {"name": name, "x": x, "y": y}
        | ({"low": line.low[at], "high": line.high[at]} if line.low and line.high else {})
        for name, line in zip(names, lines, strict=True)
        for at, (x, y) in enumerate(zip(line.x, line.y, strict=True))
    ]
    series = _series(names, [line.guide for line in lines])
    x, y = _channel("x", shown.x), _channel("y", shown.y)
    interpolate = "step-after" if shown.steps else "linear"
    layers: list[Spec] = []
    if band:
        layers.append(
            _layer(
                [{"y": band[0], "top": band[1]}],
                "rect",
                {"y": y, "y2": {"field": "top"}},
                fill="#12b76a",
                opacity=0.1,
            )
        )
    if faint := [
        {"line": at, "x": x, "y": y}
        for at, line in enumerate(shown.lines)
        for x, y in zip(line.x, line.y, strict=True)
        if line.faint
    ]:
        each = {"x": x, "y": y, "detail": {"field": "line", "type": "nominal"}}
        layers.append(_layer(faint, "line", each, stroke=_GREY, strokeWidth=0.8, opacity=0.45))
    if bounded := [point for point in points if "low" in point]:
        fill = {"field": "name", "scale": series["color"]["scale"], "legend": None}
        area = {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "fill": fill}
        layers.append(_layer(bounded, "area", area, opacity=0.12, interpolate=interpolate))
    layers.append(_layer(points, "line", {"x": x, "y": y} | series, strokeWidth=2.2, interpolate=interpolate))
    if few := [
        p
        for name, line in zip(names, lines, strict=True)
        if len(line.x) <= 12 and not line.guide
        for p in points
        if p["name"] == name
    ]:
        dot = {"field": "name", "scale": series["color"]["scale"], "legend": None}
        layers.append(_layer(few, "circle", {"x": x, "y": y, "fill": dot}, size=42, opacity=1, clip=False))
    if shown.marks:
        layers.append(_layer([{"x": mark} for mark in shown.marks], "rule", {"x": x}, stroke="#344054"))
    return _svg(layers)


def histogram(shown: Histogram) -> str:
    """Each series as shares of itself, so that a small group's shape shows beside a large one's."""
    totals: dict[tuple[object, ...], tuple[str, list[float]]] = {}
    for counts in shown.series:
        key = counts.name, *counts.group.items()
        before = totals.get(key, ("", [0.0] * len(counts.counts)))[1]
        totals[key] = counts.name, [a + b for a, b in zip(before, counts.counts, strict=True)]
    drawn = [(name, counts) for name, counts in totals.values() if sum(counts)][:_MAX_SERIES]
    names = _distinct([name for name, _ in drawn])
    points = [
        {"name": name, "x": edge, "y": count / sum(counts)}
        for name, (_, counts) in zip(names, drawn, strict=True)
        for edge, count in zip(shown.edges, [*counts, counts[-1]], strict=True)
    ]
    series = _series(names, [False] * len(names))
    x = _channel("x", shown.x.model_copy(update={"domain": (shown.edges[0], shown.edges[-1])}))
    y: Spec = _channel("y", Axis(title="Share of rows", unit="percent")) | {"stack": None}
    y["scale"]["zero"] = True
    fill = {"field": "name", "scale": series["color"]["scale"], "legend": None}
    return _svg(
        [
            _layer(
                points,
                "area",
                {"x": x, "y": y, "fill": fill},
                opacity=0.3 / max(len(names), 2),
                interpolate="step-after",
            ),
            _layer(points, "line", {"x": x, "y": y} | series, strokeWidth=1.8, interpolate="step-after"),
        ]
    )


def scatter(shown: Scatter) -> str:
    names = _distinct([points.name for points in shown.series])
    rows = [
        {"name": name, "x": x, "y": y}
        for name, points in zip(names, shown.series, strict=True)
        for x, y in zip(points.x, points.y, strict=True)
    ]
    place = {"x": _channel("x", shown.x), "y": _channel("y", shown.y)}
    colour = _series(names, [False] * len(names))["color"]
    shape = colour | {"scale": {"domain": names}}
    moves = [dict(zip(("x", "y", "x2", "y2"), move, strict=True)) for move in shown.moves]
    return _svg(
        [
            _layer(
                rows, "point", place | {"color": colour, "shape": shape}, size=26, filled=True, opacity=0.6, clip=False
            ),
            _layer(moves, "rule", place | {"x2": {"field": "x2"}, "y2": {"field": "y2"}}, stroke="#1d2939"),
            _layer(
                [{"x": x, "y": y} for *_, x, y in shown.moves], "point", place, size=14, stroke="#1d2939", clip=False
            ),
        ]
    )


def _printable(text: str) -> str:
    """XML cannot hold control characters, and the renderer ends the process when it meets one."""
    return "".join(c if c.isprintable() else " " for c in text)


def _distinct(names: Sequence[str]) -> list[str]:
    """Vega would join two lines of one name."""
    clean = [_printable(name[:60]) for name in names]
    return [name if name not in clean[:at] else f"{name} ({at + 1})" for at, name in enumerate(clean)]


def _series(names: list[str], guides: list[bool]) -> Spec:
    """Lines differ in their dashes too, so that colour is never the only signal."""
    legend = {"title": None} if len(names) > 1 else None
    colours = [_GREY if guide else COLOURS[at % len(COLOURS)] for at, guide in enumerate(guides)]
    dashes = [[3, 4] if guide else _DASHES[at % len(_DASHES)] for at, guide in enumerate(guides)]
    return {
        channel: {
            "field": "name",
            "type": "nominal",
            "scale": {"domain": names, "range": own},
            "legend": legend,
        }
        for channel, own in (("color", colours), ("strokeDash", dashes))
    }


def _channel(field: str, axis: Axis) -> Spec:
    scale: Spec = {"type": "log" if axis.log else "linear", "zero": False}
    if axis.domain:
        scale |= {"domain": list(axis.domain), "nice": False}
    look: Spec = {"title": _printable(axis.title), "format": ".3~%" if axis.unit in ("percent", "points") else ",.6~r"}
    if axis.log and axis.domain:
        look["values"] = [
            10.0**power for power in range(-9, 10) if axis.domain[0] * 0.99 <= 10.0**power <= axis.domain[1] * 1.01
        ]
    return {"field": field, "type": "quantitative", "scale": scale, "axis": look}


def _layer(values: Sequence[Spec], mark: str, encoding: Spec, **look: object) -> Spec:
    return {"data": {"values": values}, "mark": {"type": mark, "clip": True} | look, "encoding": encoding}


def _svg(layers: list[Spec]) -> str:
    import vl_convert

    spec = {
        "width": 380,
        "height": 220,
        "background": None,
        "layer": layers,
        "resolve": {
            "legend": {
                "color": "independent",
                "fill": "independent",
                "strokeDash": "independent",
                "shape": "independent",
            }
        },
        "config": _CONFIG | {"aria": False},
    }
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    # Vega counts clip paths through the process. A chart's own names keep a page the same whenever it is drawn.
    own, seen = hashlib.sha256(repr(layers).encode()).hexdigest()[:8], dict[str, int]()
    svg = _CLIP.sub(lambda found: f"{found[1]}c{own}-{seen.setdefault(found[2], len(seen))}", svg)
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg, count=2)
