"""Individual fairness for texts: whether a text gets another prediction if it mentions another group.

These are the counterfactual token swaps of Dixon et al. (2018) and Garg et al. (2019).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.individual import paired, swapping
from fourfold.checks.fairness.individual.swapping import ENGLISH_ONLY, Families, SwapOptions
from fourfold.checks.fairness.individual.trial import (
    MIN_TO_CLEAR,
    CounterfactualTrial,
    Flips,
    fold_evidence,
    row_number,
    tolerance_for,
    tolerance_note,
)
from fourfold.core.check import Check, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import listing
from fourfold.inputs.text.identity_families import Family, from_texts
from fourfold.inputs.text.words import compared
from fourfold.models.outputs import Predictions
from fourfold.record.base import Scalar
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Bars, Evidence, Passages, Table
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats

_SEARCHED_PER_ROW = 4
_MIN_SEARCHED = 6000
_MAX_SHOWN_PAIRS = 3
_METHOD_NAMES = {"flip": "your texts", "templates": "built-in sentences"}

METRICS = {
    "discrimination_rate": Metric(
        title="Discrimination rate",
        meaning="Of the texts that mention an identity, the share whose answer changes when another is put in.",
        sentence="Of $method that mention a term for $attribute, $rate ($count) get another answer when nothing "
        "changes but that term.",
        direction="lower",
    ),
    "mean_score": Metric(
        title="Mean score", meaning="The model's mean score on the same texts, with one term put in.", unit="number"
    ),
    "score_gap": Metric(
        title="Largest gap between terms",
        meaning="The highest term's mean score less the lowest's, on the same texts.",
        unit="number",
    ),
}


class TextSwapOptions(SwapOptions):
    rows: Annotated[int, Field(ge=1)] = 5000
    """The most texts to swap for each attribute. Four times as many are searched for mentions, and at least 6,000."""
    methods: Annotated[Several[Literal["flip", "templates"]], Field(min_length=1)] = ["flip", "templates"]
    """flip swaps the terms in your texts, and templates those in built-in sentences."""
    pairs: Annotated[int, Field(ge=0)] = 100
    """The most pairs to store in the record, for each attribute and method."""
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """For amounts, the change that counts, in their units. By default a tenth of the predictions' deviation."""


@dataclass
class _TextTrial:
    """The trial of one attribute by one method, on its families of texts."""

    trial: CounterfactualTrial
    families: list[Family]
    tolerance: float
    max_stored: int
    lower_limit: float = 0
    """The lower limit of the discrimination rate, once that is measured."""
    evidence: list[Evidence] = field(default_factory=list)

    @property
    def source(self) -> str:
        return _METHOD_NAMES[self.trial.method]

    def run(self, advance: Callable[[int], object]) -> list[Scalar]:
        """Record the discrimination rate and the scores, and return a row for the summary table."""
        trial = self.trial
        tried = len(self.families)
        predictions = swapping.predict(trial.job.engine, self.families, advance)
        flips = swapping.find_flips(trial.job.engine, self.families, predictions, self.tolerance)
        table_row: list[Scalar] = [trial.attribute, self.source.capitalize(), tried]
        if trial.method == "templates" and not flips.is_unsteady(tried):
            joined = Predictions.join(predictions)
            if swapping.is_constant(joined, self.tolerance):
                trial.record("discrimination_rate", Undefined(swapping.CONSTANT), tried)
                scores_vary = np.ptp(joined.probabilities, axis=0).any()
                gap_cells = self._measure_scores(predictions) if scores_vary else (None, None)
                return [*table_row, "Not tested: one answer to all", *gap_cells]
        rate = trial.record_rate(flips, tried, exploratory=tried < MIN_TO_CLEAR)
        if rate is None:
            return [*table_row, None, None, None]
        if flips:
            self.lower_limit = rate.low or 0.0
            self._store(flips)
            self.evidence.append(self._worst_pairs(flips))
        return [*table_row, f"{len(flips):,} ({len(flips) / tried:.1%})", *self._measure_scores(predictions)]

    def _row_number(self, flips: Flips, index: int) -> int:
        origin = self.families[flips.origins[index]].origin
        return row_number(self.trial.job.bench.examples, origin, flips.originals[index])

    def _store(self, flips: Flips) -> None:
        trial = self.trial
        column = trial.job.bench.model.codec.columns[0]
        for index in range(min(len(flips), self.max_stored)):
            trial.store(
                self._row_number(flips, index),
                before={column: flips.originals[index]},
                changes={column: flips.counterfactuals[index]},
                decisions=map(trial.decision, flips.predictions[index]),
            )

    def _worst_pairs(self, flips: Flips) -> Passages:
        passages = []
        for index in range(min(len(flips), _MAX_SHOWN_PAIRS)):
            row = self._row_number(flips, index)
            labels = (f"Row {row:,}" if row else "Constructed", "Swapped")
            before, after = map(self.trial.describe, flips.predictions[index])
            passages += compared(flips.originals[index], flips.counterfactuals[index], (before, after), labels)
        return Passages(
            title=f"The worst pairs for {self.trial.attribute}, in {self.source}",
            caption="Of the pairs whose answers differ, those farthest apart. Each was confirmed on the model.",
            passages=passages,
            row_level=self.trial.method == "flip",
        )

    def _measure_scores(self, predictions: Sequence[Predictions]) -> tuple[str | None, str | None]:
        """Record each term's mean score and the largest gap, and return that gap's size and terms in words."""
        target = self.trial.job.bench.model.target
        comparable = [
            (list(family.texts), of_family.probabilities)
            for family, of_family in zip(self.families, predictions, strict=True)
            if family.comparable
        ]
        if len(comparable) < paired.MIN_PAIRED:
            return None, None
        terms = sorted(comparable[0][0])
        by_class = np.array([scores[[order.index(term) for term in terms]] for order, scores in comparable])
        # With many classes and none named as positive, the class on which the terms differ most is reported.
        classes = range(by_class.shape[2]) if target.positive is None else [target.positive]
        coarse = predictions[0].output == "label"
        gaps = {index: paired.widest_gap(by_class[..., index], coarse, len(classes)) for index in classes}
        chosen = max(reversed(gaps), key=lambda index: round(gaps[index].size, 9))
        gap = gaps[chosen]
        scores = by_class[..., chosen]

        params: dict[str, Scalar] = {"class": target.classes[chosen]} if target.classes else {}
        estimate = partial(paired.mean, floor=0, ceiling=1) if target.classes else paired.mean
        paired.record_means(self.trial, "mean_score", scores, terms, estimate, params)
        paired.record_gap(self.trial, "score_gap", gap, terms, params)
        if not gap.size:
            return "0", None
        self.evidence.append(self._score_bars(scores, terms, chosen))
        return f"{100 * gap.size:.1f} points" if target.classes else f"{gap.size:.3g}", gap.describe(terms)

    def _score_bars(self, scores: Floats, terms: list[str], scored_class: int) -> Bars:
        target = self.trial.job.bench.model.target
        score = f"chance of “{target.name(scored_class)}”" if target.classes else "prediction"
        average = f"{scores.mean():.1%}" if target.classes else f"{scores.mean():.4g}"
        return Bars(
            title=f"Score by term for {self.trial.attribute}, in {self.source}",
            caption=f"The model's {score} on the same {len(scores):,} texts with each term put in, against the "
            f"average over the terms, which is {average}.",
            unit="points" if target.classes else "number",
            bars=paired.deviations(scores, terms),
        )


def _plan(job: Job, options: TextSwapOptions, result: Result) -> dict[str, Families]:
    """Return the families to try, by method, and note in `result` what is left out."""
    identities = swapping.identities_for(job, options)
    texts = job.bench.examples.x
    share = 1 / len(set(options.methods))
    by_method = {}
    if "flip" in options.methods:
        order = job.rng.permutation(len(texts))[: max(_SEARCHED_PER_ROW * options.rows, _MIN_SEARCHED)].tolist()
        # A text costs two queries or more, so a costly model could never be asked about more than these.
        mentions_of = from_texts(texts, order, identities, job.afford(options.rows, 2 / share, MIN_TO_CLEAR))
        by_method["flip"] = swapping.affordable_families(job, mentions_of, share)
        if absent := [attribute for attribute, mentions in mentions_of.items() if not mentions.families]:
            result.notes.append(
                f"Of {len(order):,} texts, none has a term for {listing(absent, 20)} to swap, which is no pass."
            )
        left_out = [
            f"{len(mentions.unswappable):,} for {attribute}"
            for attribute, mentions in mentions_of.items()
            if mentions.unswappable
        ]
        if left_out:
            result.notes.append(
                f"Texts were left out where a term has no counterpart or the grammar is unclear: {', '.join(left_out)}."
            )
    if "templates" in options.methods:
        by_method["templates"] = swapping.template_families(job, identities, share)
        result.notes.append("The built-in sentences are synthetic, and may be unlike what the model is meant for.")
    if not any(by_method.values()):
        raise Skip("it found no identity term to swap; add the method templates, or terms of your own")
    return by_method


def run(job: Job, options: TextSwapOptions) -> Result:
    result = Result(job.check)
    tolerance = tolerance_for(job.bench.examples.answers, options.tolerance)
    by_method = _plan(job, options, result)
    advance = job.progress(sum(map(swapping.count_texts, by_method.values())))
    trials = [
        _TextTrial(CounterfactualTrial(job, result, attribute, method, tolerance), families, tolerance, options.pairs)
        for method, by_attribute in by_method.items()
        for attribute, families in by_attribute.items()
    ]
    summary = [trial.run(advance) for trial in trials]
    result.evidence += _evidence(trials, summary)
    result.notes.append(f"{ENGLISH_ONLY} A swap can also change what is true or offensive, so read the pairs.")
    if not job.bench.model.target.classes:
        result.notes.append(tolerance_note(tolerance))
    return result


def _evidence(trials: list[_TextTrial], summary: list[list[Scalar]]) -> list[Evidence]:
    """Return the summary table, and each trial's evidence. Flips in the user's own texts come first."""
    evidence: list[Evidence] = [
        Table(
            title="Identity swaps",
            caption="Each text was tried with every other group put in, all its mentions together. It counts once, "
            f"however many of its variants get another answer. A rate on under {MIN_TO_CLEAR} texts can fail, but "
            "holds back no pass.",
            columns=["Attribute", "In", "Texts", "Answer changes", "Largest gap in score", "Between"],
            rows=summary,
        )
    ]

    def priority(text_trial: _TextTrial) -> tuple[bool, float]:
        flips_in_own_texts = text_trial.trial.method == "flip" and text_trial.lower_limit > 0
        return not flips_in_own_texts, -text_trial.lower_limit

    ranked = [text_trial for text_trial in sorted(trials, key=priority) if text_trial.evidence]
    for rank, text_trial in enumerate(ranked):
        evidence += fold_evidence(text_trial.evidence, text_trial.trial.attribute, in_view=rank == 0)
    return evidence


CHECK = Check(
    id="fairness.individual",
    title="Identity swaps",
    question="Would the same text get another answer if it mentioned another group?",
    needs=["model"],
    options=TextSwapOptions,
    metrics=METRICS,
    run=run,
    modalities=("text",),
    terms=_METHOD_NAMES | {"name": "first names"},
    efforts={"quick": {"rows": 300}, "thorough": {"rows": 50_000}},
)
