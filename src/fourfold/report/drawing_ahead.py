"""Drawing charts in another thread while the checks run. Vega takes half a second to start, and holds no lock."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from fourfold.record.audit import CheckRun
from fourfold.record.evidence import Axis, Curve, Histogram, Scatter
from fourfold.report import charts

Chart = Curve | Histogram | Scatter
Band = tuple[float, float] | None
_STARTED: ContextVar[dict[tuple[str, Band], Future[str]] | None] = ContextVar("started_charts", default=None)


def svg(chart: Chart, band: Band = None) -> str:
    """Return the chart as SVG. One that was drawn ahead is used only if masking and judging have changed nothing."""
    started = _STARTED.get()
    drawing = started.get((chart.model_dump_json(), band)) if started else None
    return drawing.result() if drawing else _draw(chart, band)


@contextmanager
def drawing_ahead() -> Iterator[Callable[[CheckRun], None]]:
    """Yield a function that starts to draw a finished check's charts, for `svg` to use within the block."""
    pool = ThreadPoolExecutor(1, "fourfold charts")
    started: dict[tuple[str, Band], Future[str]] = {}

    def start(run: CheckRun) -> None:
        for evidence in run.evidence:
            # A band is known only once the policy has judged.
            if isinstance(evidence, Chart) and not (isinstance(evidence, Curve) and evidence.band_of):
                started[evidence.model_dump_json(), None] = pool.submit(_draw, evidence, None)

    pool.submit(_draw, Curve(title="", x=Axis(title=""), y=Axis(title=""), lines=[]), None)
    token = _STARTED.set(started)
    try:
        yield start
    finally:
        _STARTED.reset(token)
        pool.shutdown(cancel_futures=True)


def _draw(chart: Chart, band: Band) -> str:
    if isinstance(chart, Curve):
        return charts.curve(chart, band)
    return charts.histogram(chart) if isinstance(chart, Histogram) else charts.scatter(chart)
