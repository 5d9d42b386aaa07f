"""Storing counterexamples, and showing a few."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fourfold.check import Examples, Job, Result
from fourfold.modalities.confirm import confirm
from fourfold.record.audit import Counterexample
from fourfold.record.evidence import Change, Pair
from fourfold.robustness.climb import simplify
from fourfold.robustness.sweep import Swept
from fourfold.stats.arrays import Floats

_SHOWN = 4


def keep_examples(
    job: Job,
    result: Result,
    right: Examples,
    worst: Swept,
    epsilons: Sequence[float],
    reaches: Sequence[Floats],
) -> None:
    """Stores every counterexample, and shows a few of those that needed the least."""
    space, target, decisions = job.bench.space, job.bench.model.target, right.answers.decisions
    breaks = dict(sorted(worst.breaks.items()))
    sureness = right.answers.probabilities[np.arange(len(right)), decisions]
    shown = sorted(breaks, key=lambda at: (breaks[at].level, -sureness[at]))[:_SHOWN]
    ended = job.engine.run(simplify(right.x[at], breaks[at].row, int(decisions[at])) for at in shown)
    simpler = {at: end.result for at, end in zip(shown, ended, strict=True) if end.result is not None}
    boxes = {at: space.box(right.x[at], reaches[breaks[at].level]) for at in shown}
    for at, decision in confirm(job.engine, simpler, decisions, boxes).items():
        breaks[at] = replace(breaks[at], row=simpler[at], decision=decision)

    for at, found in breaks.items():
        before, after = space.encoding.cells(right.x[at]), space.encoding.cells(found.row)
        result.counterexamples.append(
            Counterexample(
                row=int(right.numbers[at]),
                before=before,
                changes={column: value for column, value in after.items() if value != before[column]},
                decision_before=target.classes[decisions[at]],
                decision_after=target.classes[found.decision],
                params={"epsilon": epsilons[found.level]},
            )
        )
    result.evidence += [
        Pair(
            title=f"Row {right.numbers[at]:,}, at ε = {epsilons[breaks[at].level]:g}",
            fields=space.changes(right.x[at], breaks[at].row),
            outcome=Change(name="Decision", before=target.name(decisions[at]), after=target.name(breaks[at].decision)),
        )
        for at in shown
    ]
