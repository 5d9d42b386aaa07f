"""What a person looks at, in a few generic kinds. The report knows these kinds and no check."""

from collections.abc import Sized
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fourfold.record.base import Count, Scalar, Stored
from fourfold.record.finding import Group, Unit


def _need_length(length: int, what: str, *lists: Sized | None) -> None:
    if any(each is not None and len(each) != length for each in lists):
        raise ValueError(f"there must be {what}")


class Shown(Stored):
    title: str
    caption: str = ""
    """How to read it, and what it shows here. It is also a chart's text alternative."""
    row_level: bool = False
    """Holds values of single rows, so redaction removes it."""
    fold: str | None = None
    """The heading of the closed section that it sits in; null where it is always in view."""
    about_data: bool = False
    """Belongs in the report's section on the data."""


class Table(Shown):
    kind: Literal["table"] = "table"
    columns: list[str]
    rows: list[list[Scalar]]


class Matrix(Shown):
    """Counts of one classification against another."""

    kind: Literal["matrix"] = "matrix"
    row_title: str
    column_title: str
    labels: list[str]
    counts: list[list[Count]]

    @model_validator(mode="after")
    def _square(self) -> Self:
        _need_length(len(self.labels), "a row and a column for each label", self.counts, *self.counts)
        return self


class Axis(Stored):
    title: str
    unit: Unit = "number"
    log: bool = False
    domain: tuple[float, float] | None = None


class Line(Stored):
    name: str
    x: list[float]
    y: list[float]
    low: list[float] | None = None
    high: list[float] | None = None
    guide: bool = False
    """Something to compare with, such as chance, drawn dashed and grey."""
    faint: bool = False
    """One of many single examples, drawn thin beneath the others and left out of the legend."""

    @model_validator(mode="after")
    def _paired(self) -> Self:
        _need_length(len(self.x), "a y, and any limits, for each x", self.y, self.low or None, self.high or None)
        return self


class Curve(Shown):
    kind: Literal["curve"] = "curve"
    x: Axis
    y: Axis
    lines: list[Line]
    steps: bool = False
    marks: list[float] = []
    """Places on the x axis to point out, such as the threshold in use."""
    band_of: str | None = None
    """A metric of the same check, whose band is shaded."""


class Counts(Stored):
    name: str
    counts: list[float]
    group: Group = {}
    params: dict[str, Scalar] = {}


class Histogram(Shown):
    kind: Literal["histogram"] = "histogram"
    x: Axis
    edges: Annotated[list[float], Field(min_length=1)]
    series: list[Counts]

    @model_validator(mode="after")
    def _binned(self) -> Self:
        _need_length(len(self.edges) - 1, "a count between each two edges", *(own.counts for own in self.series))
        return self


class Points(Stored):
    name: str
    x: list[float]
    y: list[float]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        _need_length(len(self.x), "a y for each x", self.y)
        return self


class Scatter(Shown):
    """Rows on two of their features, and where some of them were moved to."""

    kind: Literal["scatter"] = "scatter"
    row_level: bool = True
    x: Axis
    y: Axis
    series: list[Points]
    moves: list[tuple[float, float, float, float]] = []
    """From an x and y, to an x and y."""


class Bar(Stored):
    label: str
    series: str | None = None
    """Tells apart neighbouring bars of one label, such as direct and indirect influence."""
    value: float
    low: float | None = None
    high: float | None = None


class Bars(Shown):
    kind: Literal["bars"] = "bars"
    unit: Unit = "number"
    bars: list[Bar]
    sides: tuple[str, str] | None = None
    """What negative and positive bars stand for."""


class Change(Stored):
    name: str
    before: str
    after: str

    @property
    def is_same(self) -> bool:
        return self.before == self.after


class Pair(Shown):
    """One example, before and after."""

    kind: Literal["pair"] = "pair"
    row_level: bool = True
    fields: list[Change]
    outcome: Change
    sides: tuple[str, str] = ("Before", "After")


class Edge(Stored):
    start: tuple[int, int]
    """A layer, and a place in it."""
    end: tuple[int, int]
    weight: float
    """A probability."""


class Graph(Shown):
    """States in layers from left to right, and the chances of moving between them."""

    kind: Literal["graph"] = "graph"
    layers: list[list[str]]
    edges: list[Edge]

    @model_validator(mode="after")
    def _edges_join_states(self) -> Self:
        states = {(layer, place) for layer, names in enumerate(self.layers) for place in range(len(names))}
        if any(not {edge.start, edge.end} <= states for edge in self.edges):
            raise ValueError("an edge leads to no state")
        return self


class Picture(Stored):
    image: Annotated[str, Field(pattern=r"^data:image/(png|jpeg|webp);base64,[A-Za-z0-9+/=]+$")]
    label: str
    detail: str = ""


class Gallery(Shown):
    """Images side by side, with any overlay already drawn on them."""

    kind: Literal["gallery"] = "gallery"
    row_level: bool = True
    pictures: list[Picture]


class Span(Stored):
    text: str
    weight: Annotated[float, Field(ge=-1, le=1)] = 0
    """How strongly it speaks for the answer, or below 0 against it."""
    changed: bool = False


class Passage(Stored):
    label: str
    spans: list[Span]
    """Joined with nothing between them, they give the text."""
    outcome: str = ""


class Passages(Shown):
    """Texts one under another, with words shaded or marked."""

    kind: Literal["passages"] = "passages"
    row_level: bool = True
    passages: list[Passage]


class View(Shown):
    """A picture of some of the check's own findings, so that it follows their verdicts under any policy."""

    kind: Literal["view"] = "view"
    style: Literal["table", "bars", "treemap", "grid"]
    metrics: list[str]
    columns: list[str] = []
    """The findings whose groups are made of exactly these columns."""
    params: dict[str, Scalar] = {}


Evidence = Annotated[
    Table | Matrix | Curve | Histogram | Scatter | Bars | Pair | Graph | Gallery | Passages | View,
    Field(discriminator="kind"),
]
