"""Storing a table's counterexamples, and showing them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fourfold.checks.confirm import Goal, confirm
from fourfold.checks.robustness.shrink import simplify
from fourfold.checks.robustness.sweep import AdversarialExample, Swept
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.record.basis import Share
from fourfold.record.evidence import Axis, Bar, Bars, Change, Pair, Points, Scatter
from fourfold.stats.arrays import Floats, Ints

_SHOWN, _BARS, _POINTS, _MOVES = 4, 10, 400, 40
_MORE, _HOW = "More rows, before and after", "How the attacks succeed"


def keep_examples(
    job: Job,
    result: Result,
    right: Examples,
    worst: Swept,
    epsilons: Sequence[float],
    reaches: Sequence[Floats],
) -> None:
    """Stores every counterexample of a classifier, and shows a few of those that needed the least, simplified."""
    decisions, breaks = right.answers.decisions, dict(worst.breaks)
    shown = most_striking(right, breaks)
    ended = job.engine.run(simplify(right.x[at], Goal(int(decisions[at])), breaks[at].row) for at in shown)
    simpler = {at: end.result for at, end in zip(shown, ended, strict=True) if end.result is not None}
    boxes = {at: job.bench.space.box(right.x[at], reaches[breaks[at].level]) for at in shown}
    for at, decision in confirm(job.engine, simpler, decisions, boxes).items():
        breaks[at] = replace(breaks[at], row=simpler[at], decision=decision)
    store(job, result, right, breaks, {at: {"epsilon": epsilons[found.level]} for at, found in breaks.items()})
    result.evidence += [pair(job, right, at, breaks[at], epsilons) for at in shown]


def most_striking(right: Examples, breaks: Mapping[int, AdversarialExample]) -> list[int]:
    """Of the rows that fell at the least budget, those that the model was surest of, or whose amount moved most."""

    def rank(at: int) -> tuple[int, float, int]:
        found, answer = breaks[at], right.answers[at : at + 1]
        if found.amount is None:
            return found.level, -answer.probabilities[0, answer.decisions[0]], at
        return found.level, -abs(found.amount - answer.scores[0, 0]), at

    return sorted(breaks, key=rank)[:_SHOWN]


def store(
    job: Job,
    result: Result,
    right: Examples,
    breaks: Mapping[int, AdversarialExample],
    params: Mapping[int, dict[str, Scalar]],
) -> None:
    encoding, classes = job.bench.space.encoding, job.bench.model.target.classes
    for at, found in sorted(breaks.items()):
        before, after = encoding.cells(right.x[at]), encoding.cells(found.row)
        if found.amount is None:
            old, new = classes[right.answers.decisions[at]], classes[found.decision]
        else:
            old, new = str(right.answers.scores[at, 0]), str(found.amount)
        result.counterexamples.append(
            Counterexample(
                row=int(right.numbers[at]),
                before=before,
                changes={column: value for column, value in after.items() if value != before[column]},
                decision_before=old,
                decision_after=new,
                params=params[at],
            )
        )


def pair(
    job: Job, right: Examples, at: int, found: AdversarialExample, epsilons: Sequence[float], folded: bool = False
) -> Pair:
    name = job.bench.model.target.name
    return Pair(
        title=f"Row {right.numbers[at]:,}, at ε = {epsilons[found.level]:g}",
        fields=job.bench.space.changes(right.x[at], found.row),
        outcome=Change(name="Decision", before=name(right.answers.decisions[at]), after=name(found.decision))
        if found.amount is None
        else Change(name="Prediction", before=f"{right.answers.scores[at, 0]:.6g}", after=f"{found.amount:.6g}"),
        fold=_MORE if folded else None,
    )


def leaned_on(
    job: Job, result: Result, right: Examples, breaks: Mapping[int, AdversarialExample], movable: Ints
) -> Ints:
    """Measures how often the counterexamples change each movable feature, and gives those from the most used down."""
    before, after = right.x[list(breaks)], np.array([found.row for found in breaks.values()])
    uses = ((before != after) & ~np.isnan(before)).sum(axis=0)
    order: Ints = movable[np.argsort(-uses[movable], kind="stable")]
    bars = []
    for at in order:
        name, share = job.bench.space.features[at].name, Share(hits=int(uses[at]), total=len(breaks))
        found = result.add("reliance", share, len(breaks), params={"feature": name})
        bars.append(Bar(label=name, value=found.value or 0, low=found.low, high=found.high))
    result.evidence.append(
        Bars(
            title="What the attacks lean on",
            caption=f"Of the {len(breaks):,} counterexamples, the share that change each feature once needless changes "
            "are undone. Lines are 95% intervals.",
            unit="percent",
            bars=[bar for bar in bars[:_BARS] if bar.value],
            fold=_HOW,
        )
    )
    return order


def moves(job: Job, right: Examples, breaks: Mapping[int, AdversarialExample], leaning: Ints) -> Scatter | None:
    """On the two numeric features that the attacks lean on most. None where the model has no two."""
    space, target = job.bench.space, job.bench.model.target
    varied = np.flatnonzero(space.numeric & (space.highest > space.lowest)).tolist()
    axes = [at for at in dict.fromkeys([*leaning.tolist(), *varied]) if at in varied][:2]
    if len(axes) < 2:
        return None
    x = right.x[:, axes]
    if not len(known := np.flatnonzero(np.isfinite(x).all(axis=1))):
        return None
    # A few far-out rows would squeeze all the others into a corner.
    low, high = np.percentile(x[known], 2, axis=0, method="lower"), np.percentile(x[known], 98, axis=0, method="higher")
    inside = ((x[known] >= low) & (x[known] <= high) | (low == high)).all(axis=1)
    drawn = job.rng.permutation(known[inside])[:_POINTS].tolist()
    moved = [at for at in drawn if at in breaks and (breaks[at].row[axes] != x[at]).any()][:_MOVES]
    series: dict[str, list[int]] = {}
    for at in sorted(drawn, key=lambda at: (right.answers.decisions[at], at in breaks)):
        fate = "Moved too far" if at in breaks else "Withstood"
        series.setdefault(target.name(right.answers.decisions[at]) if target.classes else fate, []).append(at)
    return Scatter(
        title="Rows and their moves",
        caption="Some of the attacked rows, on the two numeric features that the attacks lean on most. A line ends at "
        "a ring where the answer changed; other features may have moved too. The outermost rows are left out.",
        x=Axis(title=space.features[axes[0]].name),
        y=Axis(title=space.features[axes[1]].name),
        series=[Points(name=name, x=x[rows, 0].tolist(), y=x[rows, 1].tolist()) for name, rows in series.items()],
        moves=[(*x[at].tolist(), *breaks[at].row[axes].tolist()) for at in moved],
        fold=_HOW,
    )
