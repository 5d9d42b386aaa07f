"""`explainability.local` for a language model: which words of a question does its answer depend on?

A word's attribution is how far the answer moves from the model's original one when the word is deleted. The share of
the original's key words that remain takes the place of a classifier's probability.
"""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.explainability import local
from fourfold.checks.explainability.metrics import ERASED_SHARES
from fourfold.checks.explainability.scoring import ExampleScores
from fourfold.checks.explainability.text.masker import TERMS, ScoredText, TextPlan, WordMasker
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import split
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Passages, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.space import QuestionSpace, describe_reply

METRICS = {
    "comprehensiveness": Metric(
        title="Comprehensiveness",
        meaning="How far the answer moves, from 0 to 1, when the leading words are removed. Higher is better.",
        unit="number",
        direction="higher",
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
        direction="higher",
    ),
}


class WordImportanceOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 200
    """How many answers to explain."""
    deletions: Annotated[int, Field(ge=2)] = 30
    """The most deletions from one question. One of more words is deleted in runs of neighbouring words."""


class QuestionWordMasker(WordMasker):
    """The masker that explains how much of a language model's answer remains as its question changes."""

    min_examples = 10
    unexplainable_reason = "no answered question has two words or more, so there are no words to rank"
    measures_sufficiency = False

    def __init__(self, job: Job, options: WordImportanceOptions) -> None:
        super().__init__(job, options.rows, (), options.deletions)
        self._grader = job.bench.of(QuestionSpace).grader
        self._replies = grades.replies_of(job.bench.examples.answers)
        self._unanswered_deletions = 0
        self._unanswered_tests = 0

    def can_explain(self, index: int) -> bool:
        return self._replies[index].status == "answered" and super().can_explain(index)

    def evaluation_cost(self, explainer_count: int) -> float:
        # A question is short, so most shares of its words are the same one word, and a repeated prompt is asked once.
        return len(ERASED_SHARES)

    def describe(self, plan: TextPlan) -> list[str]:
        return [
            f"{len(plan.examples):,} random answers were explained. Words were deleted from the question, never from "
            "the template."
        ]

    def load(self, examples: Examples) -> list[ScoredText]:
        replies = grades.replies_of(examples.answers)
        return [
            ScoredText(examples[index : index + 1], split(question), partial(self._overlap, question, reply.text))
            for index, (question, reply) in enumerate(zip(examples.x, replies, strict=True))
        ]

    def _overlap(self, question: str, original: str, predictions: Predictions) -> Floats:
        """Return the share of the original answer's key words in each reply, or NaN for a reply that is no answer."""
        overlaps = [
            self._grader.overlap(question, reply.text, original) if reply.status == "answered" else np.nan
            for reply in grades.replies_of(predictions)
        ]
        return np.array(overlaps)

    def delete_words(self, texts: list[ScoredText]) -> list[Floats]:
        attributions = super().delete_words(texts)
        self._unanswered_deletions += sum(int(np.isnan(values).sum()) for values in attributions)
        return [np.nan_to_num(values) for values in attributions]

    def evaluate(self, batch: list[ScoredText], attributions: Mapping[str, list[Floats]]) -> list[ExampleScores]:
        scores = super().evaluate(batch, attributions)
        is_unanswered = np.isnan([by_method.values for by_method in scores]).any(axis=0)
        if is_unanswered.all() and not self.kept:
            raise Skip("the model gave no answer once words were deleted; it must answer incomplete questions too")
        self._unanswered_tests += int(is_unanswered.sum())
        return scores

    def conclude(self, plan: TextPlan) -> None:
        notes = self.result.notes
        if long := self.count_long_texts():
            notes.append(f"{long:,} questions have over {self.max_deletions} words, which were deleted in runs.")
        if words := self._unanswered_deletions:
            notes.append(f"Deleting {words:,} of the words got a reply that was no answer; they have no weight.")
        if questions := self._unanswered_tests:
            notes.append(f"{questions:,} questions got no answer as their ranking was tested, and are left out.")

    def describe_prediction(self, example: Examples) -> str:
        return describe_reply(grades.replies_of(example.answers)[0])

    def draw(self, plan: TextPlan, best: str) -> None:
        caption = "How far the answer moves, on average, without the leading 1% to 50% of the words."
        self.result.evidence += [
            Passages(
                title="What the answers depend on",
                caption="The greener a word, the further the answer moves without it. Each question has its own scale.",
                passages=self.passages(plan, best),
            ),
            *self.comprehensiveness_chart(TERMS, caption),
            View(title="By explainer", style="table", metrics=list(METRICS), fold="All figures"),
        ]


def run(job: Job, options: WordImportanceOptions) -> Result:
    return local.explain(QuestionWordMasker(job, options))


CHECK = Check(
    id=local.CHECK_ID,
    title=local.TITLE,
    question="Which words does an answer depend on, and is that explanation true to the model?",
    needs=["model"],
    options=WordImportanceOptions,
    metrics=METRICS,
    run=run,
    modalities=("qa",),
    terms=TERMS,
    efforts={"quick": {"rows": 50, "deletions": 15}, "thorough": {"rows": 2000, "deletions": 100}},
)
