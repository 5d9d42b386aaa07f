"""Where the states and arrows of a layered graph go."""

from typing import NamedTuple

from fourfold.record.evidence import Graph

_BOX, _GAP, _ROW = 130, 110, 70


class State(NamedTuple):
    name: str
    x: float
    y: float


class Arc(NamedTuple):
    path: str
    weight: float
    x: float
    """With `y`, the place of its label."""
    y: float


class Layout(NamedTuple):
    width: int
    height: int
    box: int
    states: list[State]
    arcs: list[Arc]


def lay_out(graph: Graph) -> Layout:
    height = _ROW * max(map(len, graph.layers), default=1)
    states = {
        (layer, place): State(name, 1 + _BOX / 2 + layer * (_BOX + _GAP), round(height * (place + 0.5) / len(names), 1))
        for layer, names in enumerate(graph.layers)
        for place, name in enumerate(names)
    }
    arcs = []
    for edge in graph.edges:
        start, end = states[edge.start], states[edge.end]
        left, right = start.x + _BOX / 2, end.x - _BOX / 2
        # Labels stand where lines have fanned out from a state and not yet crossed.
        along = 0.6 if len(graph.layers[edge.start[0]]) == 1 else 0.28
        x, y = left + along * (right - left), start.y + along * (end.y - start.y)
        arcs.append(Arc(f"M{left} {start.y}L{right} {end.y}", edge.weight, round(x, 1), round(y, 1)))
    return Layout(2 + len(graph.layers) * (_BOX + _GAP) - _GAP, height, _BOX, list(states.values()), arcs)
