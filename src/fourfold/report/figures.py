"""Each piece of evidence, and each block of intervals, as a figure that can stand in the report or alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from fourfold.record import questions
from fourfold.record.audit import CheckRun, Record
from fourfold.record.evidence import Curve, Evidence, Graph, Histogram, Scatter, View
from fourfold.record.finding import Finding, group_name, value_name
from fourfold.report import charts, gates, numbers, overview, views
from fourfold.report.graphs import lay_out
from fourfold.report.words import Words, capital

_WIDE_FROM = 4
"""A table of this many columns of numbers takes the page's whole width."""


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "numbers": numbers,
        "wording": questions,
        "overview": overview,
        "tiles": views.tiles,
        "group_name": group_name,
        "value_name": value_name,
    }
    environment.filters |= {"capital": capital, "count": "{:,}".format}
    return environment


def framed(page: str, height: int) -> str:
    """A page for a notebook, kept apart from the notebook's styles."""
    style = f"width:100%;height:{height}px;border:0;resize:vertical"
    return f'<iframe sandbox srcdoc="{escape(page)}" style="{style}"></iframe>'


@dataclass(frozen=True)
class Figure:
    """One chart or table of an audit. A notebook shows it, and `html` is a page that holds it alone."""

    title: str
    _draw: Callable[[], str]
    _caption: str = ""
    _wide: bool = False
    _fold: str | None = None
    _about_data: bool = False

    @cached_property
    def _body(self) -> Markup:
        return Markup(self._draw())

    @property
    def html(self) -> str:
        return templates().get_template("figure.html").render(figure=self)

    def _repr_html_(self) -> str:
        return framed(self.html, 460)

    def __repr__(self) -> str:
        return f"<Figure {self.title!r}>"


def _macro(name: str, *arguments: Any) -> str:
    return str(getattr(templates().get_template("evidence.html").module, name)(*arguments))


def figures(record: Record, run: CheckRun, words: Words) -> Iterator[Figure]:
    findings = [finding for finding in record.findings if finding.check == run.id]
    for block in gates.blocks(record, findings, words):
        yield Figure(block.title, partial(_macro, "block", block), block.metric.meaning, True, block.fold)
    by_columns: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        by_columns.setdefault(tuple(finding.group), []).append(finding)
    for shown in run.evidence:
        if not isinstance(shown, View):
            yield _drawn(shown, findings)
            continue
        near = [f for columns in dict.fromkeys([(), tuple(shown.columns)]) for f in by_columns.get(columns, [])]
        if table := views.pivot(shown, run, near, words):
            title = ", ".join(filter(None, [shown.title, words.params(run.id, shown.params)]))
            wide = shown.style != "table" or len(table.metrics) >= _WIDE_FROM
            draw = partial(_macro, f"view_{shown.style}", table, shown)
            yield Figure(title, draw, shown.caption, wide, shown.fold, shown.about_data)


def _drawn(shown: Evidence, findings: Sequence[Finding]) -> Figure:
    draw = partial(_macro, shown.kind, shown)
    if isinstance(shown, Curve):
        band = next((finding.band for finding in findings if finding.metric == shown.band_of), None)
        draw = partial(_chart, partial(charts.curve, shown, band), shown)
    elif isinstance(shown, Histogram):
        draw = partial(_chart, partial(charts.histogram, shown), shown)
    elif isinstance(shown, Scatter):
        draw = partial(_chart, partial(charts.scatter, shown), shown)
    elif isinstance(shown, Graph):
        draw = partial(_macro, "graph", shown, lay_out(shown))
    return Figure(shown.title, draw, shown.caption, _is_wide(shown), shown.fold, shown.about_data)


def _is_wide(shown: Evidence) -> bool:
    match shown.kind:
        case "table":
            return len(shown.columns) > 5
        case "matrix":
            return len(shown.labels) > 5
        case "gallery":
            return len(shown.pictures) > 3
        case "graph":
            return len(shown.layers) > 3
    return False


def _chart(svg: Callable[[], str], shown: Evidence) -> str:
    return _macro("chart", Markup(svg()), shown)
