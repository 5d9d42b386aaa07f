"""Drawing the influence check's findings as charts and sentences."""

from collections.abc import Mapping, Sequence

from fourfold.checks.explainability.influence.sample import InfluenceSample
from fourfold.errors import quote
from fourfold.record.base import Scalar
from fourfold.record.evidence import Axis, Bars, ChartBar, Curve, CurveLine, Evidence, Table
from fourfold.record.finding import Finding, Unit
from fourfold.stats.intervals import ALPHA

_MAX_BARS = 10
_MAX_LINES = 5
_MAX_PROTECTED_LINES = 2
_OBSCURING_FOLD = "Obscuring each column"
_METHODS_FOLD = "Each method's figures"
_SIGN_WORDS = {1: " (raises)", -1: " (lowers)", 0: ""}
FindingsBySeries = Mapping[str, Mapping[str, Finding]]
"""Findings by the title of their series in a chart, and then by feature."""


def _by_feature(findings: Sequence[Finding], metric: str, **params: Scalar) -> dict[str, Finding]:
    matching = (finding for finding in findings if finding.metric == metric and finding.has(params))
    return {str(finding.params["feature"]): finding for finding in matching}


def proxy_notes(sample: InfluenceSample, findings: Sequence[Finding]) -> list[str]:
    """Return a note for each protected column whose indirect influence is significant after Bonferroni's correction."""
    indirect = _by_feature(findings, "indirect_influence")
    protected = [column for column in sample.columns if column.protected and column.name in indirect]
    notes = []
    for column in protected:
        basis = indirect[column.name].basis
        if basis is None or not (interval := basis.interval(ALPHA / len(protected))).low > 0:
            continue
        name = quote(column.name)
        if column.feature_index is None:
            subject = f"The model never sees {name}, yet it"
        else:
            subject = f"Besides its own column, {name}"
        effect = "moves the predictions" if sample.is_regression else f"changes {interval.value:.1%} of the decisions"
        notes.append(
            f"{subject} has influence through others: taking its traces out of them {effect}, beyond what chance gives."
        )
    return notes


def charts(
    sample: InfluenceSample, findings: Sequence[Finding], signs: Mapping[str, int], chance_errors: Mapping[str, float]
) -> list[Evidence]:
    """Return the check's evidence. `signs` and `chance_errors` are by column, and empty if their method did not run."""
    unit: Unit = "number" if sample.is_regression else "percent"
    quality = "R²" if sample.is_regression else "Accuracy"
    if not sample.labelled.any():
        quality = "Consistency"
    protected = [column.name for column in sample.columns if column.protected]
    first, *others = _bar_charts(sample, findings, signs, protected, quality, unit)
    evidence: list[Evidence] = [first.model_copy(update={"fold": None})]
    if chance_errors:
        always = protected[:_MAX_PROTECTED_LINES]
        names = _top_features({"": _by_feature(findings, "influence", method="gfa")}, always, _MAX_LINES - len(always))
        evidence.append(_obscuring_curve(findings, "obscured_consistency", "Consistency", names, unit, None))
        if sample.labelled.any():
            evidence.append(_obscuring_curve(findings, "obscured_accuracy", quality, names, unit, _OBSCURING_FOLD))
        evidence.append(_balanced_error_table(findings, chance_errors))
    return [*evidence, *others]


def _bar_charts(
    sample: InfluenceSample,
    findings: Sequence[Finding],
    signs: Mapping[str, int],
    protected: Sequence[str],
    quality: str,
    unit: Unit,
) -> list[Bars]:
    """Return the charts of the methods that ran."""
    labels = {
        column.name: f"{column.name} (no input)" if column.feature_index is None else column.name
        for column in sample.columns
    }
    signed_labels = {name: label + _SIGN_WORDS[signs.get(name, 0)] for name, label in labels.items()}
    change = "Decisions that change"
    score = "the positive class's score"
    if sample.is_regression:
        change = "How far predictions move (squared, over their variance)"
        score = "the prediction"

    def influence(method: str) -> dict[str, Finding]:
        return _by_feature(findings, "influence", method=method)

    by_route = {
        "Direct": _by_feature(findings, "direct_influence"),
        "Indirect": _by_feature(findings, "indirect_influence"),
    }
    by_fairml = {"Direct": influence("fairml_direct"), "Total": influence("fairml_total")}
    bar_charts = [
        Bars(
            title="Direct and indirect influence",
            caption=f"{change}. Direct: when the column alone is shuffled. Indirect: when it stays, and its traces "
            "are taken out of the other columns. Dropping the column does not remove those.",
            unit=unit,
            bars=_bars(by_route, labels, protected),
        ),
        Bars(
            title=f"{quality} lost without each column",
            caption="Shuffled is permutation importance. Obscured is Gradient Feature Auditing, which also takes the "
            "column's traces out of the others. Lines are 95% intervals.",
            unit=unit,
            bars=_bars({"Shuffled": influence("permutation"), "Obscured": influence("gfa")}, labels, protected),
            fold=_METHODS_FOLD,
        ),
        Bars(
            title="FairML's dependence on each column",
            caption="The mean squared change in the score without the column (direct), and also without what it "
            f"explains linearly of the numeric ones (total). In brackets, what a high value does to {score}.",
            bars=_bars(by_fairml, signed_labels, protected),
            fold=_METHODS_FOLD,
        ),
    ]
    return [chart for chart in bar_charts if chart.bars]


def _top_features(series: FindingsBySeries, always: Sequence[str], count: int) -> list[str]:
    """Return the `count` features with the largest value in any series, and those in `always`, the largest first."""
    largest: dict[str, float] = {}
    for by_feature in series.values():
        for name, finding in by_feature.items():
            largest[name] = max(largest.get(name, -1.0), finding.value or 0.0)
    ranked = sorted(largest, key=lambda name: -largest[name])
    top = [name for name in ranked if name not in always][:count]
    return [name for name in ranked if name in always or name in top]


def _bars(series: FindingsBySeries, labels: Mapping[str, str], always: Sequence[str]) -> list[ChartBar]:
    bars = []
    for name in _top_features(series, always, _MAX_BARS):
        for title, by_feature in series.items():
            if by_feature:
                finding = by_feature[name]
                value = finding.value or 0
                bars.append(ChartBar(label=labels[name], series=title, value=value, low=finding.low, high=finding.high))
    return bars


def _obscuring_curve(
    findings: Sequence[Finding], metric: str, title: str, names: Sequence[str], unit: Unit, fold: str | None
) -> Curve:
    lines = []
    for name in names:
        points = [finding for finding in findings if finding.metric == metric and finding.has({"feature": name})]
        lines.append(
            CurveLine(
                name=name,
                x=[float(point.params["level"] or 0) for point in points],
                y=[point.value or 0.0 for point in points],
                low=[point.low or 0.0 for point in points],
                high=[point.high or 0.0 for point in points],
            )
        )
    reference = "the true outcomes" if metric == "obscured_accuracy" else "its own answers to the untouched rows"
    return Curve(
        title=f"{title} as a column is obscured",
        caption=f"How well the model matches {reference}, as a column and its traces in the others fade. "
        "The steeper the fall, the more it depends on that column.",
        x=Axis(title="How far the column is obscured", unit="percent", domain=(0, 1)),
        y=Axis(title=title, unit=unit),
        lines=lines,
        fold=fold,
    )


def _balanced_error_table(findings: Sequence[Finding], chance_errors: Mapping[str, float]) -> Table:
    before, after = (_by_feature(findings, "balanced_error", level=level) for level in (0, 1))
    rows: list[list[Scalar]] = []
    for name, chance_error in chance_errors.items():
        basis = after[name].basis
        if basis is None:
            rows.append([name, "–", "–", "–", "cannot tell"])
            continue
        beats_guessing = basis.interval(ALPHA / len(chance_errors)).high < chance_error
        rates = [f"{rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})" for rate in (before[name], after[name])]
        rows.append([name, *rates, f"{chance_error:.0%}", "some remains" if beats_guessing else "none found"])
    return Table(
        title="Was each column really obscured?",
        caption="The balanced error rate of a forest that guesses the column from the others, with its 95% interval. "
        "Columns are repaired one by one, so a trace that lies in a combination of them remains, and the indirect "
        "influence may then be larger than measured.",
        columns=["Column", "Before", "After", "Guessing", "Trace"],
        rows=rows,
        fold=_OBSCURING_FOLD,
    )
