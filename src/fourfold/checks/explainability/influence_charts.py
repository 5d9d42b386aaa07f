"""The influence check's findings, as pictures and sentences."""

from collections.abc import Mapping, Sequence

from fourfold.checks.explainability.probe import Probe
from fourfold.errors import quote
from fourfold.record.base import Scalar
from fourfold.record.evidence import Axis, Bar, Bars, Curve, Evidence, Line, Table
from fourfold.record.finding import Finding, Unit
from fourfold.stats.intervals import ALPHA

_MAX_BARS, _MAX_LINES = 10, 5
_OBSCURING, _METHODS = "Obscuring each column", "Each method's figures"
Series = Mapping[str, Mapping[str, Finding]]
"""Findings by series, then by feature."""


def _by_feature(findings: Sequence[Finding], metric: str, **params: Scalar) -> dict[str, Finding]:
    return {str(f.params["feature"]): f for f in findings if f.metric == metric and f.has(params)}


def proxy_notes(probe: Probe, findings: Sequence[Finding]) -> list[str]:
    """For each protected column whose indirect influence is clear, allowing for how many were tried."""
    indirect, notes = _by_feature(findings, "indirect_influence"), []
    protected = [column for column in probe.columns if column.protected and column.name in indirect]
    for column in protected:
        basis = indirect[column.name].basis
        if basis and (found := basis.interval(ALPHA / len(protected))).low > 0:
            start = "The model never sees {}, yet it" if column.place is None else "Besides its own column, {}"
            effect = "moves the predictions" if probe.amounts else f"changes {found.value:.1%} of the decisions"
            notes.append(
                f"{start.format(quote(column.name))} has influence through others: taking its traces out of them "
                f"{effect}, beyond what chance gives."
            )
    return notes


def draw(
    probe: Probe, findings: Sequence[Finding], signs: Mapping[str, int], chances: Mapping[str, float]
) -> list[Evidence]:
    unit: Unit = "number" if probe.amounts else "percent"
    labels = {c.name: c.name + (" (no input)" if c.place is None else "") for c in probe.columns}
    protected = [column.name for column in probe.columns if column.protected]
    quality = "Consistency" if not probe.known.any() else "R²" if probe.amounts else "Accuracy"
    changed = "How far predictions move (squared, over their variance)" if probe.amounts else "Decisions that change"
    words = {1: " (raises)", -1: " (lowers)", 0: ""}
    of = "the prediction" if probe.amounts else "the positive class's score"

    def influence(method: str) -> dict[str, Finding]:
        return _by_feature(findings, "influence", method=method)

    kinds = {name: _by_feature(findings, f"{name.lower()}_influence") for name in ("Direct", "Indirect")}
    charts = [
        Bars(
            title="Direct and indirect influence",
            caption=f"{changed}. Direct: when the column alone is shuffled. Indirect: when it stays, and its traces "
            "are taken out of the other columns. Dropping the column does not remove those.",
            unit=unit,
            bars=_bars(kinds, labels, protected),
        ),
        Bars(
            title=f"{quality} lost without each column",
            caption="Shuffled is permutation importance. Obscured is Gradient Feature Auditing, which also takes the "
            "column's traces out of the others. Lines are 95% intervals.",
            unit=unit,
            bars=_bars({"Shuffled": influence("permutation"), "Obscured": influence("gfa")}, labels, protected),
            fold=_METHODS,
        ),
        Bars(
            title="FairML's dependence on each column",
            caption="The mean squared change in the score without the column (direct), and also without what it "
            f"explains linearly of the numeric ones (total). In brackets, what a high value does to {of}.",
            bars=_bars(
                {"Direct": influence("fairml_direct"), "Total": influence("fairml_total")},
                {name: label + words[signs.get(name, 0)] for name, label in labels.items()},
                protected,
            ),
            fold=_METHODS,
        ),
    ]
    drawn = [chart for chart in charts if chart.bars]
    evidence: list[Evidence] = [drawn[0].model_copy(update={"fold": None})]
    if chances:
        leading = _leading({"": influence("gfa")}, protected[:2], _MAX_LINES - len(protected[:2]))
        evidence.append(_curve(findings, "obscured_consistency", "Consistency", leading, unit, None))
        if probe.known.any():
            evidence.append(_curve(findings, "obscured_accuracy", quality, leading, unit, _OBSCURING))
        evidence.append(_obscured(findings, chances))
    return evidence + drawn[1:]


def _leading(series: Series, always: Sequence[str], most: int) -> list[str]:
    """The largest in any series, and those that are always shown."""
    sizes: dict[str, float] = {}
    for found in series.values():
        sizes |= {name: max(sizes.get(name, -1.0), finding.value or 0.0) for name, finding in found.items()}
    ranked = sorted(sizes, key=lambda name: -sizes[name])
    others = [name for name in ranked if name not in always][:most]
    return [name for name in ranked if name in always or name in others]


def _bars(series: Series, labels: Mapping[str, str], always: Sequence[str]) -> list[Bar]:
    return [
        Bar(label=labels[name], series=title, value=found[name].value or 0, low=found[name].low, high=found[name].high)
        for name in _leading(series, always, _MAX_BARS)
        for title, found in series.items()
        if found
    ]


def _curve(
    findings: Sequence[Finding], metric: str, title: str, names: Sequence[str], unit: Unit, fold: str | None
) -> Curve:
    lines = []
    for name in names:
        points = [f for f in findings if f.metric == metric and f.has({"feature": name})]
        x, y = [float(f.params["level"] or 0) for f in points], [f.value or 0.0 for f in points]
        low, high = [f.low or 0.0 for f in points], [f.high or 0.0 for f in points]
        lines.append(Line(name=name, x=x, y=y, low=low, high=high))
    against = "the true outcomes" if metric == "obscured_accuracy" else "its own answers to the untouched rows"
    return Curve(
        title=f"{title} as a column is obscured",
        caption=f"How well the model matches {against}, as a column and its traces in the others fade. "
        "The steeper the fall, the more it depends on that column.",
        x=Axis(title="How far the column is obscured", unit="percent", domain=(0, 1)),
        y=Axis(title=title, unit=unit),
        lines=lines,
        fold=fold,
    )


def _obscured(findings: Sequence[Finding], chances: Mapping[str, float]) -> Table:
    before, after = (_by_feature(findings, "balanced_error", level=level) for level in (0, 1))
    rows: list[list[Scalar]] = []
    for name, chance in chances.items():
        if (basis := after[name].basis) is None:
            rows.append([name, "–", "–", "–", "cannot tell"])
            continue
        left = basis.interval(ALPHA / len(chances)).high < chance
        shown = [f"{f.value:.0%} ({f.low:.0%} to {f.high:.0%})" for f in (before[name], after[name])]
        rows.append([name, *shown, f"{chance:.0%}", "some remains" if left else "none found"])
    return Table(
        title="Was each column really obscured?",
        caption="The balanced error rate of a forest that guesses the column from the others, with its 95% interval. "
        "Columns are repaired one by one, so a trace that lies in a combination of them remains, and the indirect "
        "influence may then be larger than measured.",
        columns=["Column", "Before", "After", "Guessing", "Trace"],
        rows=rows,
        fold=_OBSCURING,
    )
