"""Storing and showing adversarial rows, for attacks and certificates alike."""

from collections.abc import Mapping, Sequence

import numpy as np

from fourfold.checks.robustness.adversarial import AdversarialExample, StoredExample
from fourfold.checks.robustness.robust_accuracy import ALL_FIGURES
from fourfold.checks.robustness.table.threat_model import EPSILON_MEANING, TableThreatModel
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.record.base import Scalar
from fourfold.record.evidence import Axis, Bars, Change, ChartBar, Counts, Histogram, Pair, Points, Scatter, Table
from fourfold.record.finding import Finding

MAX_PAIRS = 4
MAX_BARS = 10
MAX_POINTS = 400
MAX_MOVES = 40
HISTOGRAM_BINS = 20
_MAX_WIDTH_FOR_ALL = 128
_MIN_STORED = 20
_MORE_ROWS = "More rows, before and after"
_HOW_THEY_SUCCEED = "How the attacks succeed"


def to_store(job: Job, result: Result, indices: Sequence[int]) -> Sequence[int]:
    """Return those of the broken rows that the record keeps. Each is kept whole, so a wide table keeps fewer."""
    width = job.bench.model.codec.width
    count = max(len(indices) * _MAX_WIDTH_FOR_ALL // width, _MIN_STORED)
    if count >= len(indices):
        return indices
    result.notes.append(
        f"With {width:,} columns, the record keeps {count:,} of the {len(indices):,} counterexamples for replay."
    )
    return [indices[position * len(indices) // count] for position in range(count)]


def stored_row(
    job: Job, examples: Examples, index: int, adversarial: AdversarialExample, params: dict[str, Scalar]
) -> StoredExample:
    cells = job.bench.space.encoding.cells
    return StoredExample(index, adversarial, cells(examples.x[index]), cells(adversarial.x), params)


def most_striking(examples: Examples, adversarial: Mapping[int, AdversarialExample]) -> list[int]:
    """Return a few rows that broke at the least budget: the most confident ones, or those whose value moved most."""

    def rank(index: int) -> tuple[int, float, int]:
        example = adversarial[index]
        clean = examples.answers[index : index + 1]
        if clean.output == "value":
            return example.level, -abs(example.prediction.scores[0, 0] - clean.scores[0, 0]), index
        return example.level, -clean.probabilities[0, clean.decisions[0]], index

    return sorted(adversarial, key=rank)[:MAX_PAIRS]


def before_and_after(
    job: Job,
    examples: Examples,
    adversarial: Mapping[int, AdversarialExample],
    shown: Sequence[int],
    epsilons: Sequence[float],
) -> list[Pair]:
    """Return each of the `shown` rows beside its adversarial row. All but the first are folded away."""
    class_name = job.bench.model.target.name
    pairs = []
    for index in shown:
        example = adversarial[index]
        clean = examples.answers[index : index + 1]
        if clean.output == "value":
            before, after = clean.scores[0, 0], example.prediction.scores[0, 0]
            outcome = Change(name="Prediction", before=f"{before:.6g}", after=f"{after:.6g}")
        else:
            outcome = Change(name="Decision", before=class_name(clean.decisions[0]), after=class_name(example.decision))
        pairs.append(
            Pair(
                title=f"Row {examples.numbers[index]:,}, at ε = {epsilons[example.level]:g}",
                fields=job.bench.space.changes(examples.x[index], example.x),
                outcome=outcome,
                fold=None if index == shown[0] else _MORE_ROWS,
            )
        )
    return pairs


def budget_table(threat_model: TableThreatModel, fold: str | None = None) -> Table:
    radii = np.array(threat_model.radii).T
    return Table(
        title="What each budget allows",
        caption="In each column's own units. Whole numbers stay whole and values stay within the data's range. "
        "Numeric columns not listed never move.",
        columns=["Column", *(f"ε = {epsilon:g}" for epsilon in threat_model.epsilons)],
        rows=[
            [feature.name, *(f"±{feature.show(radius, 3)}" if radius else "–" for radius in by_level)]
            for feature, by_level in zip(threat_model.space.features, radii, strict=True)
            if by_level[-1]
        ],
        fold=fold,
    )


def distance_histogram(distances: Sequence[float], largest_epsilon: float) -> Histogram:
    counts, edges = np.histogram(np.minimum(distances, largest_epsilon), HISTOGRAM_BINS, (0, largest_epsilon))
    return Histogram(
        title="The smallest flip found",
        caption=f"For the {len(distances):,} rows that fell. The true smallest may be smaller. {EPSILON_MEANING}",
        x=Axis(title="Epsilon"),
        edges=edges.tolist(),
        series=[Counts(name="Rows that fell", counts=counts.tolist())],
        fold=ALL_FIGURES,
    )


def reliance_bars(reliance: Sequence[Finding], n_counterexamples: int) -> Bars:
    return Bars(
        title="What the attacks lean on",
        caption=f"Of the {n_counterexamples:,} counterexamples, the share that change each feature once needless "
        "changes are undone. Lines are 95% intervals.",
        unit="percent",
        bars=[
            ChartBar(label=str(finding.params["feature"]), value=finding.value, low=finding.low, high=finding.high)
            for finding in reliance[:MAX_BARS]
            if finding.value
        ],
        fold=_HOW_THEY_SUCCEED,
    )


def moves_scatter(
    job: Job, examples: Examples, adversarial: Mapping[int, AdversarialExample], most_changed: Sequence[int]
) -> list[Scatter]:
    """Return the rows and their perturbations on the two most changed numeric features, if there are two."""
    space = job.bench.space
    classes = job.bench.model.target
    decisions = examples.answers.decisions
    varied = np.flatnonzero(space.numeric & (space.highest > space.lowest)).tolist()
    axes = [feature for feature in dict.fromkeys([*most_changed, *varied]) if feature in varied][:2]
    if len(axes) < 2:
        return []
    x = examples.x[:, axes]
    complete = np.flatnonzero(np.isfinite(x).all(axis=1))
    if not len(complete):
        return []
    # A few outliers would squeeze all the other rows into a corner.
    low = np.percentile(x[complete], 2, axis=0, method="lower")
    high = np.percentile(x[complete], 98, axis=0, method="higher")
    is_inside = ((x[complete] >= low) & (x[complete] <= high) | (low == high)).all(axis=1)
    drawn = job.rng.permutation(complete[is_inside])[:MAX_POINTS].tolist()
    moved = [index for index in drawn if index in adversarial and (adversarial[index].x[axes] != x[index]).any()]
    series: dict[str, list[int]] = {}
    for index in sorted(drawn, key=lambda index: (decisions[index], index in adversarial)):
        fate = "Moved too far" if index in adversarial else "Withstood"
        series.setdefault(classes.name(decisions[index]) if classes.classes else fate, []).append(index)
    scatter = Scatter(
        title="Rows and their moves",
        caption="Some of the attacked rows, on the two numeric features that the attacks lean on most. A line ends at "
        "a ring where the answer changed; other features may have moved too. The outermost rows are left out.",
        x=Axis(title=space.features[axes[0]].name),
        y=Axis(title=space.features[axes[1]].name),
        series=[Points(name=name, x=x[rows, 0].tolist(), y=x[rows, 1].tolist()) for name, rows in series.items()],
        moves=[(*x[index].tolist(), *adversarial[index].x[axes].tolist()) for index in moved[:MAX_MOVES]],
        fold=_HOW_THEY_SUCCEED,
    )
    return [scatter]
