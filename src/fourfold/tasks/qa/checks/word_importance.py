"""Which words of a question does a language model's answer depend on?

A word's weight is how far the answer moves from the model's own when the word is deleted. The share of its key
words that stay stands where a classifier has the probability of its class, in the weights and in comprehensiveness.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.explainability import scoring
from fourfold.checks.explainability.text.deletion import SHARES, Score, deletion, erasure
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import shaded, split
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Bar, Bars, Passages, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.space import QuestionSpace, shown

TERMS = {"deletion": "word deletion", "random": "a random ranking"}
METRICS = {
    "comprehensiveness": Metric(
        title="Comprehensiveness",
        meaning="How far the answer moves, from 0 to 1, when the leading words are removed. Higher is better.",
        unit="number",
    ),
    "comprehensiveness_gain": Metric(
        title="Comprehensiveness gain",
        meaning="The explainer's comprehensiveness less that of a random ranking of the same questions' words.",
        unit="number",
    ),
    "best_comprehensiveness_gain": Metric(
        title="Best explainer's gain",
        meaning="The comprehensiveness gain of word deletion, which is the only explainer of a language model.",
        unit="number",
        sentence="Over $n questions, removing the words that $method points to moves the answer by $value more, on a "
        "scale from 0 to 1, than removing random words does.",
    ),
}
_MIN_ROWS, _SHOWN = 10, 4


class PromptOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 200
    """How many answers to explain."""
    deletions: Annotated[int, Field(ge=2)] = 30
    """The most deletions from one question. One of more words is deleted in runs of neighbouring words."""


def run(job: Job, options: PromptOptions) -> Result:
    result, examples = Result(job.check), _sample(job, options)
    space, replies = job.bench.of(QuestionSpace), grades.replies_of(examples.answers)
    cases = [(split(asked), _score(space, asked, reply.text)) for asked, reply in zip(examples.x, replies, strict=True)]
    advance = job.progress(3 * len(cases))
    searches = (deletion(words, score, options.deletions) for words, score in cases)
    found = [np.asarray(ended.result) for ended in job.engine.run(searches, advance=advance)]
    weights, seed = [np.nan_to_num(own) for own in found], int(job.rng.integers(2**32))

    def comprehensiveness(ranking: list[Floats]) -> Floats:
        # One stream for both rankings, so that weights which say nothing gain exactly nothing.
        tests = (
            erasure(words, own, score, np.random.default_rng([seed, number]), sufficiency=False)
            for (words, score), own, number in zip(cases, ranking, examples.numbers, strict=True)
        )
        return np.array([ended.result for ended in job.engine.run(tests, advance=advance)])[:, 0]

    explained, chance = comprehensiveness(weights), comprehensiveness([np.zeros_like(own) for own in weights])
    if (lost := np.isnan(explained - chance)).all():
        raise Skip("the model gave no answer once words were deleted; it must answer incomplete questions too")
    scoring.add_gains(result, "comprehensiveness", {"deletion": explained}, chance, job.rng, TERMS)
    long = sum(len(words) > options.deletions for words, _ in cases)
    blank, dropped = sum(int(np.isnan(own).sum()) for own in found), int(lost.sum())
    notes = [
        f"{len(cases):,} random answers were explained. Words were deleted from the question, never from the template.",
        long and f"{long:,} questions have over {options.deletions} words, which were deleted in runs.",
        blank and f"Deleting {blank:,} of the words got a reply that was no answer; they have no weight.",
        dropped and f"{dropped:,} questions got no answer as their ranking was tested, and are left out.",
    ]
    result.notes += [note for note in notes if note]
    _draw(result, examples, weights)
    return result


def _sample(job: Job, options: PromptOptions) -> Examples:
    examples = job.bench.examples
    sizes = np.array([len(split(question)) for question in examples.x])
    answered = np.array([reply.status == "answered" for reply in grades.replies_of(examples.answers)])
    if not len(pool := np.flatnonzero(answered & (sizes > 1))):
        raise Skip("no answered question has two words or more, so there are no words to rank")
    queries = float(np.minimum(sizes[pool], options.deletions).mean()) + len(SHARES)
    return examples[job.rng.permutation(pool)[: job.afford(options.rows, queries, _MIN_ROWS)]]


def _score(space: QuestionSpace, question: str, own: str) -> Score:
    def overlap(answers: Predictions) -> Floats:
        replies = grades.replies_of(answers)
        return np.array(
            [space.grader.overlap(question, one.text, own) if one.status == "answered" else np.nan for one in replies]
        )

    return overlap


def _draw(result: Result, examples: Examples, weights: list[Floats]) -> None:
    first = zip(examples.numbers, examples.x, weights[:_SHOWN], grades.replies_of(examples.answers), strict=False)
    result.evidence.append(
        Passages(
            title="What the answers depend on",
            caption="The greener a word, the further the answer moves without it. Each question has its own scale.",
            passages=[shaded(f"Row {row}", split(asked), own, shown(reply)) for row, asked, own, reply in first],
        )
    )
    bars = [
        Bar(label=TERMS[str(found.params["method"])], value=found.value, low=found.low, high=found.high)
        for found in result.findings
        if found.metric == "comprehensiveness" and found.value is not None
    ]
    if bars:
        caption = "How far the answer moves, on average, without the leading 1% to 50% of the words."
        result.evidence.append(Bars(title="Removing the words that are said to matter", caption=caption, bars=bars))
    result.evidence.append(View(title="By explainer", style="table", metrics=list(METRICS), fold="All figures"))


CHECK = Check(
    id="explainability.local",
    title="Local explanations",
    question="Which words does an answer depend on, and is that explanation true to the model?",
    needs=["model"],
    options=PromptOptions,
    metrics=METRICS,
    run=run,
    modalities=("qa",),
    terms=TERMS,
    efforts={"quick": {"rows": 50, "deletions": 15}, "thorough": {"rows": 2000, "deletions": 100}},
)
