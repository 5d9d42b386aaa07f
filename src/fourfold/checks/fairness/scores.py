"""What scores add to decisions: ranking and calibration by group, and disparity at every threshold."""

from dataclasses import replace

import numpy as np

from fourfold.checks.fairness.comparison import Grouping
from fourfold.checks.fairness.measures import LABELLED, METRICS, SELECTION
from fourfold.checks.fairness.rates import Measurer, Rule, rates
from fourfold.core.job import Result
from fourfold.data.auc import ScoredRows
from fourfold.data.cuts import Grid
from fourfold.data.tally import UNKNOWN, Counted, Split
from fourfold.record.basis import Estimate, Share, Undefined, contrast, within
from fourfold.record.evidence import Axis, Counts, Curve, Histogram, Line, View
from fourfold.stats.arrays import Ints
from fourfold.stats.intervals import ALPHA, Interval, wilson

_MAX_LINES = 6
_BANDS = 10


def aucs(grouping: Grouping, scored: ScoredRows, positive: int) -> list[Counted]:
    usable = scored.usable(positive)
    split = scored.sample.coded.split(grouping.attributes)
    order = np.flatnonzero(usable)[np.argsort(split.member[usable], kind="stable")]
    members = np.split(order, np.cumsum(np.bincount(split.member[usable], minlength=len(split.keys)))[:-1])
    rows_of = dict(zip(split.keys, members, strict=True))
    return [scored.auc(positive, rows_of.get(key, order[:0])) for key in grouping.split.keys]


def measure_scoring(result: Result, grouping: Grouping, rule: Rule) -> None:
    """The scoring rate of New York City's rule (6 RCNY 5-300). Scores that tie with the median are not above it."""
    above, median = grouping.data.tally.above_median, grouping.data.median
    if above is None or median is None:
        return
    values = grouping.split.shares(above == 1, above != UNKNOWN, "no row has a score")
    if not grouping.attributes:
        result.add("scoring_rate", *values[0], note=f"The median score is {median.value:.6g}.")
        return
    Measurer(result, grouping, rule, values).compare("scoring_rate", {}, values)
    if len(grouping.attributes) == 1:
        side = "below" if grouping.data.roles.score_order == "lower" else "above"
        view = View(
            title=f"Scoring rates by {grouping.columns[0]}",
            caption=f"The share who score {side} {median.value:.6g}, the median of all rows.",
            style="table",
            metrics=["scoring_rate", "scoring_rate_ratio"],
            columns=grouping.columns,
            fold=_fold(grouping),
        )
        result.evidence.append(view)


def measure_calibration(result: Result, grouping: Grouping, step: Ints, grid: Grid, rng: np.random.Generator) -> None:
    """Do equal scores mean equal chances? For scores that are not probabilities there is only the curve."""
    data, split = grouping.data, grouping.split
    true, known = (
        data.tally.truth == data.target.need_positive(),
        (data.tally.truth != UNKNOWN) & (step != UNKNOWN),
    )
    band = step * _BANDS // grid.size if grid.size > _BANDS else step
    wheres = [known & (band == number) for number in range(_BANDS)]
    observed = [split.shares(true, where, "") for where in wheres]
    score_sums = [split.total(data.tally.sums["score"], where) for where in wheres]

    overall, lines = split.shares(true, known, "no true outcome is known"), {}
    for group, (rate, rows) in enumerate(overall):
        bands = [
            (sums[group] / share.total, share)
            for shares, sums in zip(observed, score_sums, strict=True)
            if isinstance(share := shares[group][0], Share)
        ]
        # A band of a few rows would give their scores away, and show only noise.
        steady = [(score, share.interval(ALPHA)) for score, share in bands if (share.size or share.total) >= 10]
        lines[group] = _line(grouping.name(group), steady)
        if data.scores_are_chances and isinstance(rate, Share):
            about = grouping.about(group, {})
            mean = Estimate(estimate=sum(score * share.total for score, share in bands) / rate.total, below=0, above=0)
            result.add("calibration_gap", contrast("difference", mean, rate), rows, **about)
            result.add("observed_over_expected", contrast("ratio", rate, mean), rows, **about)
            result.add("calibration_error", _calibration_error(bands, rng), rows, **about)

    drawn = [lines[group] for group in grouping.largest(_MAX_LINES) if lines[group].x]
    if grouping.attributes and drawn:
        ideal = [Line(name="Perfect calibration", x=[0, 1], y=[0, 1], guide=True)] * data.scores_are_chances
        result.evidence.append(
            Curve(
                title=f"Calibration by {grouping.columns[0]}",
                caption="The share who are truly positive at each score, with 95% intervals. "
                "Where the lines part, the same score means different things for different groups.",
                x=Axis(title="Score"),
                y=Axis(title="Truly positive", unit="percent", domain=(0, 1)),
                lines=drawn + ideal,
                fold=_fold(grouping),
            )
        )


def _calibration_error(bands: list[tuple[float, Share]], rng: np.random.Generator) -> Estimate:
    """Expected calibration error. It is a distance, so it is off by no more than the size of the noise."""
    weights = np.array([share.total for _, share in bands]) / sum(share.total for _, share in bands)
    error = float(weights @ [abs(score - share.hits / share.total) for score, share in bands])
    limits = [wilson(min(share.hits / share.total, 1), share.size or share.total) for _, share in bands]
    noise = np.abs(rng.normal(0, [(limit.high - limit.low) / 3.92 for limit in limits], (500, len(bands))))
    reach = float(np.quantile(noise @ weights, 1 - ALPHA))
    return within(Interval(error, error - reach, error + reach), floor=0, ceiling=1)


def threshold_curves(grouping: Grouping, step: Ints, grid: Grid, reference: int) -> list[Curve]:
    data = grouping.data
    positive, labelled = data.target.need_positive(), data.roles.label is not None
    others = [group for group in grouping.largest(_MAX_LINES + 1) if group != reference][:_MAX_LINES]
    drawn = _only(grouping.split, [reference, *others])
    points: dict[str, list[list[tuple[float, Interval]]]] = {}
    for place, edge in enumerate(grid.edges[1:-1], 1):
        decided = np.where(step == UNKNOWN, UNKNOWN, np.where(step >= place, positive, 1 - positive))
        confusions = drawn.confusions(decided, positive)
        measures = {"selection_rate_ratio": rates(drawn.confusions(decided, data.target.favorable or 0), SELECTION)}
        measures |= {f"{name}_difference": rates(confusions, LABELLED[name]) for name in ("tpr", "fpr") if labelled}
        for metric, values in measures.items():
            for line, (measured, _) in zip(points.setdefault(metric, [[] for _ in others]), values[1:], strict=False):
                against = contrast("ratio" if metric.endswith("ratio") else "difference", measured, values[0][0])
                if not isinstance(against, Undefined):
                    line.append((edge, against.interval(ALPHA)))
    who = (
        grouping.name(others[0])
        if len(others) == 1
        else "The largest groups"
        if len(others) == _MAX_LINES
        else "Each group"
    )
    return [
        Curve(
            title=f"{METRICS[metric].title} by {grouping.columns[0]}, at each threshold",
            caption=f"{who} against {grouping.name(reference)}, if the cut-off were moved. The shaded strip is the band"
            + (", and upright lines are the cut-offs in use." if data.cuts else "."),
            x=Axis(title="Threshold on the score"),
            y=Axis(
                title=METRICS[metric].title,
                unit=METRICS[metric].unit,
                domain=(0, 2) if "ratio" in metric else None,
            ),
            lines=[_line(grouping.name(group), line) for group, line in zip(others, lines, strict=True)],
            marks=[cut.threshold for cut in data.cuts],
            band_of=metric,
            fold=_fold(grouping),
        )
        for metric, lines in points.items()
        if any(lines)
    ]


def score_histogram(grouping: Grouping, step: Ints, grid: Grid) -> Histogram:
    """For every group and true class, so that a saved audit can be cut at another threshold."""
    data, split = grouping.data, grouping.split
    scored, shape = step != UNKNOWN, (len(split.keys), len(data.target.classes) + 1, grid.size)
    cells = np.ravel_multi_index((split.member[scored], data.tally.truth[scored] + 1, step[scored]), shape)
    counts = np.bincount(cells, data.tally.weight[scored], int(np.prod(shape))).reshape(shape)
    return Histogram(
        title=f"Scores by {grouping.columns[0]}",
        caption="How each group's scores are spread.",
        x=Axis(title="Score"),
        edges=grid.edges,
        series=[
            Counts(
                name=grouping.name(group),
                group=grouping.groups[group],
                params={"truth": truth},
                counts=own.tolist(),
            )
            for group in grouping.largest(len(split.keys))
            for truth, own in zip([None, *data.target.classes], counts[group], strict=True)
            if own.any()
        ],
        fold=_fold(grouping),
    )


def _only(split: Split, groups: list[int]) -> Split:
    """These groups in this order, then all the others as one."""
    places = np.full(len(split.keys), len(groups))
    places[groups] = np.arange(len(groups))
    return replace(split, member=places[split.member], keys=[*(split.keys[group] for group in groups), ()])


def _line(name: str, points: list[tuple[float, Interval]]) -> Line:
    y, low, high = ([round(interval[part], 6) for _, interval in points] for part in range(3))
    return Line(name=name, x=[float(f"{x:.6g}") for x, _ in points], y=y, low=low, high=high)


def _fold(grouping: Grouping) -> str:
    return f"Scores and thresholds by {grouping.columns[0]}"
