"""The group measures that need scores: AUC, scoring rate, calibration, and disparity at every threshold."""

from dataclasses import replace

import numpy as np

from fourfold.checks.fairness.comparison import Grouping
from fourfold.checks.fairness.measures import LABELLED_RATES, METRICS, SELECTION_RATE
from fourfold.checks.fairness.rates import GroupMeasurer, ReferenceRule, rates
from fourfold.core.job import Result
from fourfold.data.auc import ScoredRows
from fourfold.data.cuts import Grid
from fourfold.data.tally import UNKNOWN, Counted, Split
from fourfold.record.basis import Estimate, Share, Undefined, contrast, from_interval
from fourfold.record.evidence import Axis, Counts, Curve, CurveLine, Histogram, View
from fourfold.stats.arrays import Ints
from fourfold.stats.intervals import ALPHA, Interval, wilson

_MAX_LINES = 6
_CALIBRATION_BINS = 10
_MIN_BIN_ROWS = 10
"""A calibration bin of fewer rows would give their scores away, and show only noise."""
CalibrationBin = tuple[float, Share]
"""The mean score of a bin's rows, and the share of them that are truly positive."""
Point = tuple[float, Interval]


def aucs(grouping: Grouping, scored: ScoredRows, positive: int) -> list[Counted]:
    """Return each group's AUC for the class `positive` against the rest."""
    usable = scored.usable(positive)
    split = scored.sample.coded.split(grouping.attributes)
    groups = split.member[usable]
    order = np.flatnonzero(usable)[np.argsort(groups, kind="stable")]
    ends = np.cumsum(np.bincount(groups, minlength=len(split.keys)))
    rows_of = dict(zip(split.keys, np.split(order, ends[:-1]), strict=True))
    return [scored.auc(positive, rows_of.get(key, order[:0])) for key in grouping.split.keys]


def measure_scoring(result: Result, grouping: Grouping, rule: ReferenceRule) -> None:
    """Record the scoring rate of New York City's rule (6 RCNY 5-300). A score that ties the median is not above it."""
    above = grouping.data.tally.above_median
    median = grouping.data.median
    if above is None or median is None:
        return
    values = grouping.split.shares(above == 1, above != UNKNOWN, "no row has a score")
    if not grouping.attributes:
        result.add("scoring_rate", *values[0], note=f"The median score is {median.value:.6g}.")
        return
    GroupMeasurer(result, grouping, rule, values).compare("scoring_rate", {}, values)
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


def measure_calibration(
    result: Result, grouping: Grouping, score_bins: Ints, grid: Grid, rng: np.random.Generator
) -> None:
    """Record and draw each group's calibration. Scores that are not probabilities get only the curve."""
    data = grouping.data
    split = grouping.split
    positive = data.tally.truth == data.target.need_positive()
    known = (data.tally.truth != UNKNOWN) & (score_bins != UNKNOWN)
    coarse_bins = score_bins * _CALIBRATION_BINS // grid.size if grid.size > _CALIBRATION_BINS else score_bins
    bin_masks = [known & (coarse_bins == index) for index in range(_CALIBRATION_BINS)]
    observed = [split.shares(positive, mask, "") for mask in bin_masks]
    score_sums = [split.total(data.tally.sums["score"], mask) for mask in bin_masks]

    bins_by_group = []
    for group, (prevalence, rows) in enumerate(split.shares(positive, known, "no true outcome is known")):
        bins = [
            (sums[group] / share.total, share)
            for shares, sums in zip(observed, score_sums, strict=True)
            if isinstance(share := shares[group][0], Share)
        ]
        bins_by_group.append(bins)
        if data.scores_are_probabilities and isinstance(prevalence, Share):
            about = grouping.about(group, {})
            score_sum = sum(score * share.total for score, share in bins)
            mean_score = Estimate(estimate=score_sum / prevalence.total, below=0, above=0)
            result.add("calibration_gap", contrast("difference", mean_score, prevalence), rows, **about)
            result.add("observed_over_expected", contrast("ratio", prevalence, mean_score), rows, **about)
            result.add("calibration_error", _calibration_error(bins, rng), rows, **about)
    if grouping.attributes and (curve := _calibration_curve(grouping, bins_by_group)):
        result.evidence.append(curve)


def _calibration_curve(grouping: Grouping, bins_by_group: list[list[CalibrationBin]]) -> Curve | None:
    lines = []
    for group in grouping.largest(_MAX_LINES):
        points = [
            (score, share.interval(ALPHA))
            for score, share in bins_by_group[group]
            if (share.size or share.total) >= _MIN_BIN_ROWS
        ]
        if points:
            lines.append(_line(grouping.name(group), points))
    if not lines:
        return None
    if grouping.data.scores_are_probabilities:
        lines.append(CurveLine(name="Perfect calibration", x=[0, 1], y=[0, 1], guide=True))
    return Curve(
        title=f"Calibration by {grouping.columns[0]}",
        caption="The share who are truly positive at each score, with 95% intervals. "
        "Where the lines part, the same score means different things for different groups.",
        x=Axis(title="Score"),
        y=Axis(title="Truly positive", unit="percent", domain=(0, 1)),
        lines=lines,
        fold=_fold(grouping),
    )


def _calibration_error(bins: list[CalibrationBin], rng: np.random.Generator) -> Estimate:
    """Return the expected calibration error. It is a distance, so it is off by no more than the size of the noise."""
    weights = np.array([share.total for _, share in bins]) / sum(share.total for _, share in bins)
    error = float(weights @ [abs(score - share.hits / share.total) for score, share in bins])
    intervals = [wilson(min(share.hits / share.total, 1), share.size or share.total) for _, share in bins]
    standard_errors = [(interval.high - interval.low) / 3.92 for interval in intervals]
    noise = np.abs(rng.normal(0, standard_errors, (500, len(bins))))
    radius = float(np.quantile(noise @ weights, 1 - ALPHA))
    return from_interval(Interval(error, error - radius, error + radius), floor=0, ceiling=1)


def threshold_curves(grouping: Grouping, score_bins: Ints, grid: Grid, reference: int) -> list[Curve]:
    """Return a curve for each metric, of the largest groups' contrasts with the reference at every threshold."""
    cuts = grouping.data.cuts
    others = [group for group in grouping.largest(_MAX_LINES + 1) if group != reference][:_MAX_LINES]
    if len(others) == 1:
        who = grouping.name(others[0])
    else:
        who = "The largest groups" if len(others) == _MAX_LINES else "Each group"
    caption = f"{who} against {grouping.name(reference)}, if the cut-off were moved. The shaded strip is the band"
    caption += ", and upright lines are the cut-offs in use." if cuts else "."
    return [
        Curve(
            title=f"{METRICS[metric].title} by {grouping.columns[0]}, at each threshold",
            caption=caption,
            x=Axis(title="Threshold on the score"),
            y=Axis(
                title=METRICS[metric].title, unit=METRICS[metric].unit, domain=(0, 2) if "ratio" in metric else None
            ),
            lines=[_line(grouping.name(group), line) for group, line in zip(others, lines, strict=True)],
            marks=[cut.threshold for cut in cuts],
            band_of=metric,
            fold=_fold(grouping),
        )
        for metric, lines in _sweep_thresholds(grouping, score_bins, grid, reference, others).items()
        if any(lines)
    ]


def _sweep_thresholds(
    grouping: Grouping, score_bins: Ints, grid: Grid, reference: int, others: list[int]
) -> dict[str, list[list[Point]]]:
    """Return, by metric and for each of the `others`, its contrast with the reference at each edge of the grid."""
    target = grouping.data.target
    positive = target.need_positive()
    split = _keep_groups(grouping.split, [reference, *others])
    points: dict[str, list[list[Point]]] = {}
    for first_bin, threshold in enumerate(grid.edges[1:-1], 1):
        decided = np.where(score_bins == UNKNOWN, UNKNOWN, np.where(score_bins >= first_bin, positive, 1 - positive))
        measures = {"selection_rate_ratio": rates(split.confusions(decided, target.favorable or 0), SELECTION_RATE)}
        if grouping.data.roles.label is not None:
            confusions = split.confusions(decided, positive)
            measures |= {f"{name}_difference": rates(confusions, LABELLED_RATES[name]) for name in ("tpr", "fpr")}
        for metric, ((reference_rate, _), *other_rates) in measures.items():
            lines = points.setdefault(metric, [[] for _ in others])
            for line, (rate, _) in zip(lines, other_rates, strict=False):
                gap = contrast("ratio" if metric.endswith("ratio") else "difference", rate, reference_rate)
                if not isinstance(gap, Undefined):
                    line.append((threshold, gap.interval(ALPHA)))
    return points


def score_histogram(grouping: Grouping, score_bins: Ints, grid: Grid) -> Histogram:
    """Return the scores of every group and true class, so that a saved audit can be cut at another threshold."""
    data = grouping.data
    split = grouping.split
    scored = score_bins != UNKNOWN
    shape = (len(split.keys), len(data.target.classes) + 1, grid.size)
    cells = np.ravel_multi_index((split.member[scored], data.tally.truth[scored] + 1, score_bins[scored]), shape)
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
                counts=bin_counts.tolist(),
            )
            for group in grouping.largest(len(split.keys))
            for truth, bin_counts in zip([None, *data.target.classes], counts[group], strict=True)
            if bin_counts.any()
        ],
        fold=_fold(grouping),
    )


def _keep_groups(split: Split, groups: list[int]) -> Split:
    """Return a split of these groups in this order, followed by all the others as one."""
    new_index = np.full(len(split.keys), len(groups))
    new_index[groups] = np.arange(len(groups))
    return replace(split, member=new_index[split.member], keys=[*(split.keys[group] for group in groups), ()])


def _line(name: str, points: list[Point]) -> CurveLine:
    y, low, high = ([round(interval[part], 6) for _, interval in points] for part in range(3))
    return CurveLine(name=name, x=[float(f"{x:.6g}") for x, _ in points], y=y, low=low, high=high)


def _fold(grouping: Grouping) -> str:
    return f"Scores and thresholds by {grouping.columns[0]}"
