"""Removing words from a text, to test a ranking of them against any score of the model's prediction.

Comprehensiveness and sufficiency are those of DeYoung et al. (2020). A classifier and a language model share this.
"""

import math
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from fourfold.checks.explainability import metrics
from fourfold.checks.explainability.explainers.occlusion import TextScore, delete_words
from fourfold.checks.explainability.local import Explainer, ExplanationPlan, Masker
from fourfold.checks.explainability.scoring import RANDOM, ExampleScores
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import SplitText, shaded, split
from fourfold.models.engine import Search
from fourfold.record.evidence import Bars, ChartBar, Passage
from fourfold.stats.arrays import Floats, as_objects

TERMS = {"deletion": "word deletion", RANDOM: "a random ranking"}


class ScoredText(NamedTuple):
    """A text to explain, and the score that its explanation is about."""

    example: Examples
    words: SplitText
    score: TextScore


class ErasureScores(NamedTuple):
    comprehensiveness: float
    """How far the score drops without the top words. Higher is better."""
    sufficiency: float
    """How far it drops with the top words alone, or NaN where that was not measured. Lower is better."""


TextExplainer = Explainer[list[ScoredText], list[Floats]]
TextPlan = ExplanationPlan[list[ScoredText], list[Floats]]


def erasure_test(
    words: SplitText, attributions: Floats, score: TextScore, rng: np.random.Generator, with_sufficiency: bool = True
) -> Search[ErasureScores]:
    """Return the mean drops in the score when each top share of the words is removed, and when it is kept alone."""
    rationales = metrics.top_parts(attributions, rng)
    texts = [words.text, *map(words.without, rationales)]
    if with_sufficiency:
        texts += map(words.only, rationales)
    predictions = yield as_objects(texts)
    scores = score(predictions)
    drops_without, drops_alone = np.split(scores[0] - scores[1:], [len(rationales)])
    return ErasureScores(float(drops_without.mean()), float(drops_alone.mean()) if with_sufficiency else math.nan)


class WordMasker(Masker[list[ScoredText], list[Floats]]):
    """The masker of texts, which removes a word by deleting it. A subclass says which score is explained."""

    removal_metric = "comprehensiveness"
    shown_count = 4
    reports_progress = True
    measures_sufficiency: ClassVar[bool] = True

    def __init__(self, job: Job, rows: int, methods: Collection[str], max_deletions: int) -> None:
        super().__init__(job, rows, methods, job.rng, job.rng.spawn(1)[0])
        self.max_deletions = max_deletions

    @abstractmethod
    def describe_prediction(self, example: Examples) -> str:
        """Return the model's prediction for one example, as it is shown beneath the text."""

    def explainers(self) -> list[TextExplainer]:
        return [Explainer("deletion", TERMS["deletion"], self.delete_words, cost=self._deletion_cost)]

    def delete_words(self, texts: list[ScoredText]) -> list[Floats]:
        searches = (delete_words(text.words, text.score, self.max_deletions) for text in texts)
        return [np.asarray(search.result) for search in self.job.engine.run(searches, advance=self.advance)]

    def _deletion_cost(self, examples: Examples) -> float:
        return float(np.mean([min(len(split(text)), self.max_deletions) for text in examples.x]))

    def can_explain(self, index: int) -> bool:
        return len(split(self.job.bench.examples.x[index])) > 1

    def evaluation_cost(self, explainer_count: int) -> float:
        return len(metrics.ERASED_SHARES) * (explainer_count + 1)

    def evaluate(self, batch: list[ScoredText], attributions: Mapping[str, list[Floats]]) -> list[ExampleScores]:
        # Every method breaks ties in the same way, so that an explainer that says nothing gains exactly nothing.
        seed = int(self.rng.integers(2**32))
        all_tied = [np.zeros(len(text.words)) for text in batch]
        scores = []
        for method, by_text in {**attributions, RANDOM: all_tied}.items():
            rngs = (np.random.default_rng([seed, text.example.numbers[0]]) for text in batch)
            tests = (
                erasure_test(text.words, values, text.score, rng, self.measures_sufficiency)
                for text, values, rng in zip(batch, by_text, rngs, strict=True)
            )
            searches = self.job.engine.run(tests, advance=self.advance)
            comprehensiveness, sufficiency = np.array([search.result for search in searches]).T
            scores.append(ExampleScores("comprehensiveness", method, comprehensiveness))
            if self.measures_sufficiency:
                scores.append(ExampleScores("sufficiency", method, sufficiency))
        return scores

    def count_long_texts(self) -> int:
        """Return how many of the explained texts have so many words that they are deleted in runs."""
        return sum(len(text.words) > self.max_deletions for explained in self.kept for text in explained.batch)

    def passages(self, plan: TextPlan, method: str) -> list[Passage]:
        """Return the texts that are shown, each shaded by a method's attributions."""
        explained = self.kept[0]
        positions = {number: position for position, number in enumerate(plan.examples.numbers.tolist())}
        passages = []
        for number in plan.shown.numbers.tolist():
            text = explained.batch[positions[number]]
            values = explained.attributions[method][positions[number]]
            passages.append(shaded(f"Row {number}", text.words, values, self.describe_prediction(text.example)))
        return passages

    def comprehensiveness_chart(self, terms: Mapping[str, str], caption: str) -> Sequence[Bars]:
        bars = [
            ChartBar(
                label=terms[str(finding.params["method"])], value=finding.value, low=finding.low, high=finding.high
            )
            for finding in self.result.findings
            if finding.metric == "comprehensiveness" and finding.value is not None
        ]
        return [Bars(title="Removing the words that are said to matter", caption=caption, bars=bars)] if bars else []
