"""Single rows for a person to read: why each got its outcome, and what would have changed it."""

from collections.abc import Mapping, Sequence

import numpy as np

from fourfold.checks.explainability import counterfactual, scoring
from fourfold.checks.explainability.explainers import Explained
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.errors import InputError
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Bar, Bars, Change, Pair
from fourfold.stats.arrays import Ints, Mask
from fourfold.stats.intervals import ALPHA, critical
from fourfold.stats.sampling import draw

_SHOWN, _MAX_BARS, _REAL_ROWS = 3, 10, 5000


def requested(job: Job, numbers: Sequence[int]) -> Ints:
    """The places of the rows with these numbers."""
    known, wanted = job.bench.examples.numbers, list(dict.fromkeys(numbers))
    for number in wanted:
        if number not in known:
            rows = f"the data, whose rows are numbered 1 to {len(known):,}; choose among those"
            if known[-1] != len(known):
                rows = f"the {len(known):,} random rows that the model answered; raise --effort, or audit fewer rows"
            raise InputError(f"row {number:,} ({job.check}.explain) is not in {rows}")
    return np.searchsorted(known, wanted)


def samples(rows: Examples, rng: np.random.Generator) -> Ints:
    """A few places, with one row of each decision before a second of any."""
    order = rng.permutation(len(rows)).tolist()
    firsts = {rows.answers.decisions[at]: at for at in reversed(order)}.values()
    return np.array(list(dict.fromkeys([*firsts, *order]))[:_SHOWN])


def overview(job: Job, explained: Explained, name: str) -> list[Bars]:
    sizes, bars = np.abs(explained.weights), []
    for at in np.argsort(-sizes.mean(axis=0), kind="stable")[:_MAX_BARS]:
        mean = scoring.mean(sizes[:, at], (0, None))
        low, high = (None, None) if isinstance(mean, Undefined) else mean.interval(ALPHA)[1:]
        bars.append(Bar(label=job.bench.space.features[at].name, value=sizes[:, at].mean(), low=low, high=high))
    caption = f"How far each feature moves the {explained.unit} in the average row, by {name}."
    return [Bars(title="What the explanations lean on", caption=caption, bars=bars)] if sizes.any() else []


def show(
    job: Job,
    result: Result,
    rows: Examples,
    explained: Mapping[str, Explained],
    fixed: Mask,
    in_view: int,
    rng: np.random.Generator,
) -> None:
    """`explained` is by explainer's name, the best first. Rows after the first `in_view` are folded away."""
    bench = job.bench
    others = counterfactual.find(job.engine, bench, rows, fixed, draw(len(bench.examples), _REAL_ROWS, rng))
    for at, other in enumerate(others):
        fold, number = None if at < in_view else "More rows", f"{rows.numbers[at]:,}"
        best, *rest = (_why(job, rows, at, name, own) for name, own in explained.items())
        if best.bars:
            result.evidence.append(best.model_copy(update={"fold": fold}))
        else:
            result.notes.append(f"No feature has any weight in the explanation of row {number}.")
        if isinstance(other, str):
            result.notes.append(f"No row near row {number} was found with another outcome: {other}.")
        else:
            amounts = rows.answers.output == "value"
            before, after = _outcome(job, rows[[at]].answers), _outcome(job, job.engine.ask(other[None]))
            goal = "a prediction on the other side of the median" if amounts else "another decision"
            result.evidence.append(
                Pair(
                    title=f"What would change the outcome of row {number}",
                    caption=f"The fewest changes found that give {goal}, confirmed on the model. Protected and "
                    "immutable columns stay as they are. It describes the model, and is no advice.",
                    fields=bench.space.changes(rows.x[at], other),
                    outcome=Change(name="Prediction" if amounts else "Decision", before=before, after=after),
                    fold=fold,
                )
            )
        result.evidence += [bars.model_copy(update={"fold": "By the other explainer"}) for bars in rest if bars.bars]


def _outcome(job: Job, answer: Predictions) -> str:
    if answer.output == "value":
        return f"{answer.scores[0, 0]:,.6g}"
    return job.bench.model.target.name(answer.decisions[0])


def _why(job: Job, rows: Examples, at: int, name: str, explained: Explained) -> Bars:
    answer, weights, bars = rows.answers[[at]], explained.weights[at], []
    for place in np.argsort(-np.abs(weights), kind="stable")[:_MAX_BARS]:
        bar = Bar(label=explained.label(place, rows.x[at, place]), value=weights[place])
        if explained.errors is not None:
            reach = critical(ALPHA) * float(explained.errors[at, place])
            bar = bar.model_copy(update={"low": bar.value - reach, "high": bar.value + reach})
        bars += [bar] if bar.value else []
    scored, amounts = answer.output in ("probability", "logit"), answer.output == "value"
    sentences = [
        f"The model gives it {answer.probabilities[0, answer.decisions[0]]:.0%}." if scored else "",
        f"Each bar is how much that fact adds to the {explained.unit}.",
        "" if explained.fits is None else f"The fit is {np.nan_to_num(explained.fits[at]):.2f}.",
        "" if explained.errors is None else "Lines are the 95% intervals of the sampling.",
    ]
    outcome = _outcome(job, answer)
    return Bars(
        title=f"By {name}, why row {rows.numbers[at]:,} got {outcome if amounts else f'“{outcome}”'}",
        caption=" ".join(filter(None, sentences)),
        sides=("lowers", "raises") if amounts else ("against", "for"),
        row_level=True,
        bars=bars,
    )
