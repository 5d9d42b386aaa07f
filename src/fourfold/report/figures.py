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
from fourfold.report import charts, drawing_ahead, gates, numbers, overview, views
from fourfold.report.plain_words import without_flags
from fourfold.report.words import ReportWording, capital

_MIN_WIDE_COLUMNS = 4
"""A table of this many columns of numbers takes the page's whole width."""


@cache
def templates() -> Environment:
    """Return the Jinja environment of every page, which escapes all that it is given."""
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
        "without_flags": without_flags,
    }
    environment.filters |= {"capital": capital, "count": "{:,}".format}
    return environment


def framed(page: str, height: int) -> str:
    """Return a page inside an iframe, which keeps it apart from a notebook's styles."""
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


def figures(record: Record, run: CheckRun, words: ReportWording) -> Iterator[Figure]:
    """Yield a check's figures: first its gated findings, and then its evidence. Each is drawn only when it is shown."""
    findings = [finding for finding in record.findings if finding.check == run.id]
    for block in gates.blocks(record, findings, words):
        draw = partial(_macro, "block", block)
        yield Figure(block.title, draw, block.metric.meaning, _wide=True, _fold=block.fold)
    by_columns: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        by_columns.setdefault(tuple(finding.group), []).append(finding)
    for evidence in run.evidence:
        if evidence.kind == "table" and evidence.exported:
            continue
        if not isinstance(evidence, View):
            yield evidence_figure(evidence, findings)
            continue
        relevant = by_columns.get((), [])
        if evidence.columns:
            relevant = relevant + by_columns.get(tuple(evidence.columns), [])
        if table := views.pivot(evidence, run, relevant, words):
            title = ", ".join(filter(None, [evidence.title, words.params(run.id, evidence.params)]))
            is_wide = evidence.style != "table" or len(table.metrics) >= _MIN_WIDE_COLUMNS
            draw = partial(_macro, f"view_{evidence.style}", table, evidence)
            yield Figure(title, draw, evidence.caption, is_wide, evidence.fold, evidence.about_data)


def evidence_figure(evidence: Evidence, findings: Sequence[Finding]) -> Figure:
    draw = partial(_macro, evidence.kind, evidence)
    if isinstance(evidence, Curve):
        band = next((finding.band for finding in findings if finding.metric == evidence.band_of), None)
        draw = partial(_chart, evidence, band)
    elif isinstance(evidence, Histogram | Scatter):
        draw = partial(_chart, evidence)
    elif isinstance(evidence, Graph):
        draw = partial(_macro, "graph", evidence, charts.graph_layout(evidence))
    return Figure(evidence.title, draw, evidence.caption, _is_wide(evidence), evidence.fold, evidence.about_data)


def _is_wide(evidence: Evidence) -> bool:
    match evidence.kind:
        case "table":
            return len(evidence.columns) > 5
        case "matrix":
            return len(evidence.labels) > 5
        case "gallery":
            return len(evidence.pictures) > 3
        case "graph":
            return len(evidence.layers) > 3
        case "transcripts":
            return True
    return False


def _chart(evidence: drawing_ahead.Chart, band: drawing_ahead.Band = None) -> str:
    return _macro("chart", Markup(drawing_ahead.svg(evidence, band)), evidence)
