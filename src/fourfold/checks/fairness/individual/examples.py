"""Storing confirmed pairs, and showing one."""

import numpy as np

from fourfold.checks.fairness.individual.adf import lead
from fourfold.checks.fairness.individual.variants import Confirmed, Swap
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.record.evidence import Change, Pair
from fourfold.stats.arrays import Floats


def _row_number(rows: Examples, origin: int, x: Floats) -> int:
    """Return the number of the row that an input is, or 0 if a search has moved it away from that row."""
    return int(rows.numbers[origin]) if np.array_equal(rows.x[origin], x, equal_nan=True) else 0


def stored(
    job: Job, swap: Swap, found: Confirmed, rows: Examples, most: int, params: dict[str, Scalar]
) -> list[Counterexample]:
    """A random choice of the pairs. `rows` are the data's rows, by origin."""
    pairs, encoding, classes = found.pairs, job.bench.space.encoding, job.bench.model.target.classes

    def answer(answers: Predictions) -> str:
        return classes[answers.decisions[0]] if classes else repr(answers.scores[0, 0].item())

    # A stream of its own, so that storing more pairs changes no finding.
    chosen = job.shared_rng("stored pairs").permutation(len(pairs.x))[:most]
    kept = []
    for at, twin in zip(chosen, swap.applied(pairs.x[chosen], pairs.values[chosen]), strict=True):
        before, after = encoding.cells(pairs.x[at]), encoding.cells(twin)
        row = _row_number(rows, pairs.origins[at], pairs.x[at])
        kept.append(
            Counterexample(
                row=row,
                before=before,
                changes={column: value for column, value in after.items() if value != before[column]},
                decision_before=answer(found.answers[at][0]),
                decision_after=answer(found.answers[at][1]),
                params=params,
                constructed=not row,
            )
        )
    return sorted(kept, key=lambda example: example.row)


def starkest(job: Job, swap: Swap, found: Confirmed, rows: Examples, fold: str | None) -> Pair:
    """The pair whose answers lie farthest apart."""
    before, after = (Predictions.join(half) for half in zip(*found.answers, strict=True))
    at = int(np.abs(lead(before, before.decisions) - lead(after, before.decisions)).argmax())
    pair, target = found.pairs.take(np.array([at])), job.bench.model.target

    def answer(answers: Predictions) -> str:
        if answers.output == "value":
            return f"{answers.scores[0, 0]:.6g}"
        sure = "" if answers.output == "label" else f" ({answers.probabilities[0, answers.decisions[0]]:.0%})"
        return target.name(answers.decisions[0]) + sure

    title = "A constructed input, as it is and with another value"
    caption = "Of the confirmed pairs, the one whose answers lie farthest apart."
    if row := _row_number(rows, pair.origins[0], pair.x[0]):
        title = f"Row {row:,}, as it is and with another value"
    else:
        caption += " The search made up its values, so it describes no real person."
    return Pair(
        title=title,
        caption=caption,
        fields=job.bench.space.changes(pair.x[0], swap.applied(pair.x, pair.values)[0]),
        outcome=Change(
            name="Decision" if target.classes else "Prediction",
            before=answer(found.answers[at][0]),
            after=answer(found.answers[at][1]),
        ),
        fold=fold,
    )
