"""`explainability.local` for a text classifier: word deletion and Integrated Gradients, tested by removing words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.explainability import local
from fourfold.checks.explainability.explainers.integrated_gradients import MAX_COMPLETENESS_GAP, integrate_tokens
from fourfold.checks.explainability.explainers.occlusion import TextScore
from fourfold.checks.explainability.local import Explainer
from fourfold.checks.explainability.scoring import ExampleScores
from fourfold.checks.explainability.text import masker
from fourfold.checks.explainability.text.masker import ScoredText, TextExplainer, TextPlan, WordMasker
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import split
from fourfold.models.language.network import network_of
from fourfold.models.model import Model
from fourfold.record.evidence import Passages, Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats

TERMS = masker.TERMS | {"integrated_gradients": "Integrated Gradients"}
METRICS = {
    "comprehensiveness": Metric(
        title="Comprehensiveness",
        meaning="How far the answer's probability falls when the leading words are removed. Higher is better.",
        unit="number",
        direction="higher",
    ),
    "sufficiency": Metric(
        title="Sufficiency",
        meaning="How far the answer's probability falls when only the leading words are kept. Lower is better.",
        unit="number",
        direction="lower",
    ),
    "comprehensiveness_gain": Metric(
        title="Comprehensiveness gain",
        meaning="The explainer's comprehensiveness less that of a random ranking of the same texts' words.",
        unit="number",
    ),
    "best_comprehensiveness_gain": Metric(
        title="Best explainer's gain",
        meaning="The comprehensiveness gain of the best explainer, on texts that had no say in choosing it.",
        unit="number",
        sentence="Over $n texts, removing the words that $method points to lowers the answer's probability by "
        "$value more than removing random words does.",
        direction="higher",
    ),
    "completeness_gap": Metric(
        title="Completeness gap",
        meaning="How far Integrated Gradients' weights miss adding up to the probability that they explain.",
        unit="number",
    ),
}
_GRADIENT_COST = 2
"""A pass with gradients of the input costs about this many without."""
_MAX_LISTED_WORDS = 10
_MIN_TEXTS_PER_LISTED_WORD = 3


class TextExplanationOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 300
    """How many texts to explain."""
    methods: Annotated[Several[Literal["deletion", "integrated_gradients"]], Field(min_length=1)] | None = None
    """Which explainers: deletion and integrated_gradients. By default, all that the model allows."""
    steps: Annotated[int, Field(ge=2, le=1000)] = 50
    """Points on the path of Integrated Gradients."""
    deletions: Annotated[int, Field(ge=2)] = 100
    """The most deletions from one text. A text of more words is deleted in runs of neighbouring words."""


def _needs_token_gradients(model: Model) -> str | None:
    network = network_of(model.adapter)
    return None if network and network.has_offsets else "it needs a Hugging Face model with a fast tokenizer"


def _class_probability(decision: int) -> TextScore:
    return lambda predictions: predictions.probabilities[:, decision]


class ClassifierWordMasker(WordMasker):
    """The masker that explains the probability of the class that a text was given."""

    min_examples = 20
    unexplainable_reason = "no text has two words or more, so there are no words to rank"

    def __init__(self, job: Job, options: TextExplanationOptions) -> None:
        super().__init__(job, options.rows, options.methods or (), options.deletions)
        self._steps = options.steps
        self._network = network_of(job.bench.model.adapter)
        self._completeness_gaps: dict[int, float] = {}
        """By row number, as are the texts that the model truncates."""
        self._truncated: set[int] = set()

    def explainers(self) -> list[TextExplainer]:
        integrated_gradients = Explainer(
            "integrated_gradients",
            TERMS["integrated_gradients"],
            self._integrated_gradients,
            needs=[_needs_token_gradients],
            cost=lambda examples: _GRADIENT_COST * self._steps,
        )
        return [*super().explainers(), integrated_gradients]

    def _integrated_gradients(self, texts: list[ScoredText]) -> list[Floats]:
        network = self._network
        if network is None:
            raise LookupError("this model has no gradients")
        attributions = []
        for text in texts:
            target = int(text.example.answers.decisions[0])
            if network.outputs == 1:
                target = int(target == self.job.bench.model.scored_class)
            tokens = integrate_tokens(partial(network.path_gradients, text.words.text, target), self._steps)
            attributions.append(tokens.by_word(text.words))
            self._completeness_gaps[int(text.example.numbers[0])] = abs(tokens.gap)
            self.job.engine.queries += self._steps
            self.advance(1)
        return attributions

    def display_strata(self, examples: Examples) -> list[tuple[int, int]]:
        # The truth counts too, so that mistakes are shown.
        return list(zip(examples.answers.decisions, examples.truth, strict=True))

    def describe(self, plan: TextPlan) -> list[str]:
        notes = [f"{len(plan.examples):,} random texts were explained, each for the class that it was given."]
        if short := plan.passed_over:
            notes.append(f"{short:,} of the texts drawn have under two words, so no ranking, and were passed over.")
        if self.job.bench.model.output == "label":
            notes.append("The model gives only labels, so a word has weight only if its loss turns the answer.")
        return notes

    def load(self, examples: Examples) -> list[ScoredText]:
        texts = []
        for index, text in enumerate(examples.x):
            # Deleting from a text that the model truncates would bring in words that it never read.
            length = self._network.read(text) if self._network else len(text)
            if length < len(text):
                self._truncated.add(int(examples.numbers[index]))
            score = _class_probability(int(examples.answers.decisions[index]))
            texts.append(ScoredText(examples[index : index + 1], split(text[:length]), score))
        return texts

    def evaluate(self, batch: list[ScoredText], attributions: Mapping[str, list[Floats]]) -> list[ExampleScores]:
        scores = super().evaluate(batch, attributions)
        if "integrated_gradients" in attributions:
            gaps = np.array([self._completeness_gaps[int(text.example.numbers[0])] for text in batch])
            scores.append(ExampleScores("completeness_gap", "integrated_gradients", gaps, (0, None)))
        return scores

    def conclude(self, plan: TextPlan) -> None:
        notes = self.result.notes
        rows = plan.examples.numbers.tolist()
        if truncated := len(self._truncated.intersection(rows)):
            notes.append(f"Of {truncated:,} long texts, only the part that the model reads was explained.")
        if "deletion" in self.kept[0].attributions and (long := self.count_long_texts()):
            notes.append(f"{long:,} texts have over {self.max_deletions} words, which were deleted in runs.")
        if incomplete := sum(self._completeness_gaps.get(row, 0) > MAX_COMPLETENESS_GAP for row in rows):
            notes.append(
                f"For {incomplete:,} of {len(plan.examples):,} texts, Integrated Gradients' weights miss the "
                f"probability that they explain by over {MAX_COMPLETENESS_GAP}; raise {self.job.check}.steps."
            )

    def describe_prediction(self, example: Examples) -> str:
        target = self.job.bench.model.target
        decision = int(example.answers.decisions[0])
        truth = int(example.truth[0])
        description = target.name(decision)
        if example.answers.output != "label":
            description += f" ({example.answers.probabilities[0, decision]:.0%})"
        if truth not in (decision, -1):
            description += f", but truly {target.name(truth)}"
        return description

    def draw(self, plan: TextPlan, best: str) -> None:
        texts = [text for explained in self.kept for text in explained.batch]
        best_attributions = [values for explained in self.kept for values in explained.attributions[best]]
        passages = {
            method: Passages(
                title=f"What the answers rest on, by {TERMS[method]}",
                caption="Green words speak for the model's answer, and red ones against it. Each text has its own "
                "scale.",
                passages=self.passages(plan, method),
                fold=None if method == best else "The other explainer",
            )
            for method in self.kept[0].attributions
        }
        caption = "How far the answer's probability falls, on average, without the leading 1% to 50% of the words."
        measured = {finding.metric for finding in self.result.findings}
        metrics = [metric for metric in METRICS if metric in measured]
        self.result.evidence += [
            passages.pop(best),
            *self.comprehensiveness_chart(TERMS, caption),
            *_top_words(texts, best_attributions, TERMS[best]),
            *passages.values(),
            View(title="By explainer", style="table", metrics=metrics, fold="All figures"),
        ]


def _top_words(texts: Sequence[ScoredText], attributions: Sequence[Floats], explainer_title: str) -> list[Table]:
    """Return a table of the words that most often have a text's highest attribution, if any do.

    A shortcut that few texts hold is easily missed among the few that are shown.
    """
    times_present = Counter[str]()
    times_top = Counter[str]()
    for text, values in zip(texts, attributions, strict=True):
        words = [word.casefold() for word in text.words.words]
        times_present.update(set(words))
        top_words = {word for word, value in zip(words, values, strict=True) if value == values.max() > 0}
        if len(top_words) == 1:
            times_top.update(top_words)
    commonest = times_top.most_common(_MAX_LISTED_WORDS)
    listed = [(word, count) for word, count in commonest if count >= _MIN_TEXTS_PER_LISTED_WORD]
    if not listed:
        return []
    return [
        Table(
            title="The words that answers rest on most often",
            caption=f"By {explainer_title}, over the {len(texts):,} texts explained. A word here that says nothing of "
            "the outcome is a shortcut.",
            columns=["Word", "Texts where it weighs most", "Texts that hold it"],
            rows=[[word, count, times_present[word]] for word, count in listed],
            row_level=True,
        )
    ]


def run(job: Job, options: TextExplanationOptions) -> Result:
    return local.explain(ClassifierWordMasker(job, options))


CHECK = Check(
    id=local.CHECK_ID,
    title=local.TITLE,
    question=local.QUESTION,
    needs=["model", "classes"],
    options=TextExplanationOptions,
    metrics=METRICS,
    run=run,
    modalities=("text",),
    terms=TERMS,
    efforts={
        "quick": {"rows": 100, "steps": 24, "deletions": 40},
        "thorough": {"rows": 2000, "deletions": 400},
        "exhaustive": {"rows": 10_000},
    },
)
