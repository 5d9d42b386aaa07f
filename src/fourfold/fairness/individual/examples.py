"""Storing confirmed pairs, and showing one."""

import numpy as np

from fourfold.check import Job
from fourfold.fairness.individual.adf import lead
from fourfold.fairness.individual.variants import Confirmed, Swap
from fourfold.models.outputs import Answers
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.record.evidence import Change, Pair
from fourfold.stats.arrays import Ints


def stored(
    job: Job, swap: Swap, found: Confirmed, numbers: Ints, most: int, params: dict[str, Scalar]
) -> list[Counterexample]:
    """A random choice of the pairs. `numbers` are the data's row numbers, by origin."""
    pairs, encoding, classes = found.pairs, job.bench.space.encoding, job.bench.model.target.classes

    def answer(answers: Answers) -> str:
        return classes[answers.decisions[0]] if classes else repr(answers.scores[0, 0].item())

    # A stream of its own, so that storing more pairs changes no finding.
    chosen = job.shared_rng("stored pairs").permutation(len(pairs.x))[:most]
    kept = []
    for at, twin in zip(chosen, swap.applied(pairs.x[chosen], pairs.values[chosen]), strict=True):
        before, after = encoding.cells(pairs.x[at]), encoding.cells(twin)
        kept.append(
            Counterexample(
                row=int(numbers[pairs.origins[at]]),
                before=before,
                changes={column: value for column, value in after.items() if value != before[column]},
                decision_before=answer(found.answers[at][0]),
                decision_after=answer(found.answers[at][1]),
                params=params,
            )
        )
    return sorted(kept, key=lambda example: example.row)


def starkest(job: Job, swap: Swap, found: Confirmed, numbers: Ints, title: str, fold: str | None) -> Pair:
    """The pair whose answers lie farthest apart. `title` has a place for the row's number."""
    before, after = (Answers.join(half) for half in zip(*found.answers, strict=True))
    at = int(np.abs(lead(before, before.decisions) - lead(after, before.decisions)).argmax())
    pair, target = found.pairs.take(np.array([at])), job.bench.model.target

    def answer(answers: Answers) -> str:
        if answers.output == "value":
            return f"{answers.scores[0, 0]:.6g}"
        sure = "" if answers.output == "label" else f" ({answers.probabilities[0, answers.decisions[0]]:.0%})"
        return target.name(answers.decisions[0]) + sure

    return Pair(
        title=title.format(f"{numbers[pair.origins[0]]:,}"),
        caption="Of the confirmed pairs, the one whose answers lie farthest apart.",
        fields=job.bench.space.changes(pair.x[0], swap.applied(pair.x, pair.values)[0]),
        outcome=Change(
            name="Decision" if target.classes else "Prediction",
            before=answer(found.answers[at][0]),
            after=answer(found.answers[at][1]),
        ),
        fold=fold,
    )
