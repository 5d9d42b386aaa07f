"""Storing adversarial texts, and showing some with their changed words marked."""

from collections.abc import Iterator, Sequence
from itertools import chain

from fourfold.checks.robustness.adversarial import StoredExample
from fourfold.checks.robustness.attack import AttackRun
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import marked, match_case, split
from fourfold.models.outputs import Predictions
from fourfold.record.base import Scalar
from fourfold.record.evidence import Passage, Passages
from fourfold.stats.arrays import round_robin

MAX_IN_VIEW = 4
MAX_FOLDED = 12


def stored_texts(job: Job, texts: Examples, runs: Sequence[AttackRun]) -> Iterator[StoredExample]:
    """Yield every success of every attack."""
    [column] = job.bench.model.codec.columns
    for run in runs:
        for index, example in sorted(run.outcome.adversarial.items()):
            params: dict[str, Scalar] = {"attack": run.attack.name, "words": len(example.edits)}
            yield StoredExample(index, example, {column: texts.x[index]}, {column: example.x}, params)


def before_and_after(job: Job, texts: Examples, runs: Sequence[AttackRun]) -> list[Passages]:
    """Return, from each attack in turn, the successes with the fewest edits to the most confident predictions."""
    rankings = [[(index, run) for index in _most_striking(texts, run)] for run in runs]
    run_by_text: dict[int, AttackRun] = {}
    for index, run in round_robin(rankings):
        run_by_text.setdefault(index, run)
    pairs = [_pair(job, texts, index, run) for index, run in list(run_by_text.items())[: MAX_IN_VIEW + MAX_FOLDED]]
    caption = "Each text, then the same text as an attack left it. The changed words are marked."
    return [
        Passages(title="Before and after", caption=caption, passages=list(chain.from_iterable(shown)), fold=fold)
        for shown, fold in ((pairs[:MAX_IN_VIEW], None), (pairs[MAX_IN_VIEW:], "More texts, before and after"))
        if shown
    ]


def _most_striking(texts: Examples, run: AttackRun) -> list[int]:
    adversarial = run.outcome.adversarial
    confidence = texts.answers.probabilities.max(axis=1)
    return sorted(adversarial, key=lambda index: (len(adversarial[index].edits), -confidence[index], index))


def _pair(job: Job, texts: Examples, index: int, run: AttackRun) -> list[Passage]:
    def describe(prediction: Predictions) -> str:
        decision = int(prediction.decisions[0])
        name = job.bench.model.target.name(decision)
        return name if prediction.output == "label" else f"{name} ({prediction.probabilities[0, decision]:.0%})"

    example = run.outcome.adversarial[index]
    words = split(texts.x[index])
    old = {position: words.words[position] for position in example.edits}
    new = {position: match_case(word, old[position]) for position, word in example.edits.items()}
    return [
        marked(f"Row {texts.numbers[index]:,}", words, old, describe(texts.answers[index : index + 1])),
        marked(run.attack.title, words, new, describe(example.prediction)),
    ]
