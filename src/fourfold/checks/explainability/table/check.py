"""`explainability.local` for tables: LIME and Shapley values, tested by removing features."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.explainability import local, metrics
from fourfold.checks.explainability.local import Explainer, ExplanationPlan, Masker
from fourfold.checks.explainability.scoring import RANDOM, ExampleScores
from fourfold.checks.explainability.table import drawing, principal_reasons
from fourfold.checks.explainability.table.attributions import (
    FeatureAttributions,
    LimeExplainer,
    SampleSets,
    ShapleyExplainer,
)
from fourfold.checks.explainability.table.removal import FeatureRemovals
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.record.evidence import View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats

TERMS = {"lime": "LIME", "shapley": "Shapley values", RANDOM: "random weights"}
METRICS = {
    "faithfulness": Metric(
        title="Faithfulness",
        meaning="How well the weights match what removing each feature really does: a correlation, 1 at best.",
        unit="number",
        direction="higher",
    ),
    "faithfulness_gain": Metric(
        title="Faithfulness gain",
        meaning="The explainer's faithfulness less that of random weights on the same rows.",
        unit="number",
    ),
    "best_faithfulness_gain": Metric(
        title="Best explainer's gain",
        meaning="The faithfulness gain of the best explainer, on rows that had no say in choosing it.",
        unit="number",
        sentence="Over $n rows, the faithfulness of $method exceeds that of random weights by $value, "
        "on a scale where 1 is a perfect match with the model.",
        direction="higher",
    ),
    "reason_coverage": Metric(
        title="Coverage of the reasons",
        meaning="Of all that the features do to a row's score, the share that its four principal reasons do.",
        sentence="Over $n rows, the four principal reasons hold $value of all that the features do to the score.",
    ),
    "reason_stability": Metric(
        title="Stability of the reasons",
        meaning="Of the effect of a row's four principal reasons, the share that is the same for a similar person "
        "who has the same reasons.",
        sentence="Over $n rows, $value of the effect of the four principal reasons holds for a similar person who has "
        "the same reasons.",
    ),
    "stability": Metric(
        title="Stability",
        meaning="Of an explanation's five leading features, the share that lead again, on the same side, "
        "under another random state.",
        unit="number",
        direction="higher",
    ),
    "sampling_error": Metric(
        title="Sampling error",
        meaning="The standard errors of a row's sampled Shapley values, as a share of the values' own size.",
    ),
    "fit": Metric(
        title="Fit (R²)",
        meaning="How much of the model's behaviour near a row LIME's simple model captures.",
        unit="number",
        direction="higher",
    ),
    "monotonicity": Metric(
        title="Monotonicity",
        meaning="The share of rows where restoring features in the explanation's order never lowers the "
        "probability. Low values are normal, so it is not scored.",
    ),
}
_LIME_SAMPLE_SETS = 8
"""With one set of samples for all of LIME's rows, every figure would be one random draw, however many rows it had."""
_PERMUTATIONS_PER_DRAW = 4
_SHOWN_PERMUTATION_FACTOR = 24
"""The rows that are shown share this many times one row's permutations, since their noise does not average out."""
_MAX_RERUN_ROWS = 120
_FURTHER_ROWS_FACTOR = 4
_MAX_FURTHER_BATCHES = 24
_WIDE_TABLE = 40
"""The work for a row grows with the square of the width, so a table with more features gets fewer rows and draws."""
_MIN_WIDE_ROWS = 30
_MIN_WIDE_DRAWS = 2


class TableExplanationOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 300
    """How many random rows to test the explainers on."""
    methods: Annotated[Several[Literal["lime", "shapley"]], Field(min_length=1)] = ["lime", "shapley"]
    """Which explainers. Random weights are always measured beside them."""
    explain: Several[Annotated[int, Field(ge=1)]] = Field(default_factory=list)
    """Rows to explain in the report, counted from 1, in place of three random ones."""
    immutable: Several[str] = Field(default_factory=list)
    """Columns that stay as they are in a nearby row with another outcome. Protected ones always do."""
    samples: Annotated[int, Field(ge=100)] = 5000
    """How many perturbed rows LIME learns from."""
    features: Annotated[int, Field(ge=1)] = 10
    """How many features a LIME explanation keeps."""
    draws: Annotated[int, Field(ge=1)] = 16
    """How many other rows a removed feature is drawn from. Sampled Shapley values walk four orders for each."""


class RowBatch(NamedTuple):
    """Rows to explain, and the randomness to explain them with."""

    rows: Examples
    rngs: Mapping[str, np.random.Generator]
    """Each explainer's stream, by its name."""
    lime_sample_sets: int = 1
    drawn: SampleSets | None = None
    """LIME's samples, where the rounds share them."""


TablePlan = ExplanationPlan[RowBatch, FeatureAttributions]


class FeatureMasker(Masker[RowBatch, FeatureAttributions]):
    """The masker of a table, which removes a feature by drawing it from other rows."""

    removal_metric = "faithfulness"
    shown_count = 3
    min_round = 75

    def __init__(self, job: Job, options: TableExplanationOptions) -> None:
        # Each part has its own stream, so that leaving out an explainer or asking for a row changes nothing else.
        rng, show_rng, lime_rng, shapley_rng = job.rng.spawn(4)
        space = job.bench.space
        width = len(space.features)
        rows = min(options.rows, max(options.rows * _WIDE_TABLE // width, _MIN_WIDE_ROWS))
        super().__init__(job, rows, options.methods, rng, show_rng, options.explain)
        self._options = options
        self._rngs = {"lime": lime_rng, "shapley": shapley_rng}
        self._draws = min(options.draws, max(options.draws * _WIDE_TABLE // width, _MIN_WIDE_DRAWS))
        self._sample_sets: SampleSets = {}
        self._rerun_sets: SampleSets = {}
        self._rerun_rows: Counter[str] = Counter()
        self._reason_effects: list[principal_reasons.ReasonEffects] = []
        self._immutable = space.protected.copy()
        self._immutable[[space.find(name, f"{job.check}.immutable") for name in options.immutable]] = True
        if (rows, self._draws) != (options.rows, options.draws):
            self.result.notes.append(
                f"With {width:,} features, at most {rows:,} rows are explained, with {self._draws} draws each; "
                f"raise {job.check}.rows and .draws for more."
            )

    @cached_property
    def _lime(self) -> LimeExplainer:
        return LimeExplainer(self.job, self._options.samples, self._options.features)

    @cached_property
    def _shapley(self) -> ShapleyExplainer:
        return ShapleyExplainer(self.job, _PERMUTATIONS_PER_DRAW * self._draws, self._rngs["shapley"])

    def explainers(self) -> list[Explainer[RowBatch, FeatureAttributions]]:
        def lime(batch: RowBatch) -> FeatureAttributions:
            return self._lime(batch.rows, batch.rngs["lime"], batch.lime_sample_sets, batch.drawn)

        def shapley(batch: RowBatch) -> FeatureAttributions:
            return self._shapley(batch.rows, batch.rngs["shapley"])

        return [Explainer("lime", TERMS["lime"], lime), Explainer("shapley", TERMS["shapley"], shapley)]

    def _explain_again(
        self, method: str, rows: Examples, rng: np.random.Generator, drawn: SampleSets | None = None
    ) -> FeatureAttributions:
        [explainer] = [explainer for explainer in self.explainers() if explainer.name == method]
        return explainer.run(RowBatch(rows, {method: rng}, drawn=drawn))

    def describe(self, plan: TablePlan) -> list[str]:
        count = len(plan.examples)
        return [f"{count:,} random rows were explained. A feature is removed by drawing it from other rows."]

    def load(self, examples: Examples) -> RowBatch:
        return RowBatch(examples, self._rngs, _LIME_SAMPLE_SETS, self._sample_sets)

    def evaluate(self, batch: RowBatch, attributions: Mapping[str, FeatureAttributions]) -> list[ExampleScores]:
        removals = FeatureRemovals.measure(self.job, batch.rows, self._draws, self.rng)
        self._reason_effects.append(principal_reasons.measure(self.job, batch.rows, removals.scores, self.job.rng))
        scores = []
        for method, explained in attributions.items():
            faithfulness = removals.faithfulness(explained.values)
            monotonicity = removals.monotonicity(self.job, explained.values)
            scores += [
                ExampleScores("faithfulness", method, faithfulness, clusters=explained.clusters),
                *_approximation_errors(method, explained),
                *self._stability(method, batch.rows, explained),
                ExampleScores("monotonicity", method, monotonicity, summary="share"),
            ]
        random_monotonicity = removals.monotonicity(self.job, removals.random_attributions[0])
        return [
            *scores,
            ExampleScores("faithfulness", RANDOM, removals.random_faithfulness()),
            ExampleScores("monotonicity", RANDOM, random_monotonicity, summary="share"),
        ]

    def _stability(self, method: str, rows: Examples, explained: FeatureAttributions) -> list[ExampleScores]:
        """Return how well some rows' top features agree with those under another random state, until enough have."""
        if explained.is_exact:
            agreement = np.array([metrics.top_k_agreement(values, values) for values in explained.values])
            note = "Exact values do not depend on the random state."
            return [ExampleScores("stability", method, agreement, summary="exact", note=note)]
        rng = self._rngs[method]
        indices = rng.permutation(len(rows))[: _MAX_RERUN_ROWS - self._rerun_rows[method]]
        if not len(indices):
            return []
        self._rerun_rows[method] += len(indices)
        rerun = self._explain_again(method, rows[indices], rng, self._rerun_sets)
        agreement = np.array(list(map(metrics.top_k_agreement, explained.values[indices], rerun.values)))
        clusters = None if explained.clusters is None else explained.clusters[indices]
        return [ExampleScores("stability", method, agreement, (0, 1), clusters)]

    def more_gains(self, plan: TablePlan, method: str) -> list[Floats]:
        pool = self.job.bench.examples
        unused = np.flatnonzero(~np.isin(pool.numbers, plan.examples.numbers))
        further = self.rng.permutation(unused)[: _FURTHER_ROWS_FACTOR * len(plan.examples)]
        if not len(further):
            return []
        gains = []
        for indices in np.array_split(further, min(_MAX_FURTHER_BATCHES, len(further))):
            removals = FeatureRemovals.measure(self.job, pool[indices], self._draws, self.rng)
            explained = self._explain_again(method, pool[indices], self.rng)
            gains.append(removals.faithfulness(explained.values) - removals.random_faithfulness())
        self.result.notes.append(f"The best gain seemed slight, so it was measured on {len(further):,} more rows.")
        return gains

    def add_findings(self, result: Result) -> None:
        principal_reasons.add_findings(self.job, result, self._reason_effects)

    def conclude(self, plan: TablePlan) -> None:
        self.result.notes += [explained.note for explained in self.kept[-1].attributions.values() if explained.note]

    def _all_attributions(self, method: str) -> FeatureAttributions:
        """Return the values of all the rounds that an explainer measured as it did the last, and so in one unit."""
        rounds = [explained.attributions[method] for explained in self.kept]
        last = rounds[-1]
        values = np.concatenate([explained.values for explained in rounds if explained.is_exact == last.is_exact])
        return FeatureAttributions(values, last.unit, last.label, is_exact=last.is_exact)

    def draw(self, plan: TablePlan, best: str) -> None:
        tested = {explainer.name: self._all_attributions(explainer.name) for explainer in plan.explainers}
        if "shapley" in tested:
            self._shapley.multiply_permutations(_SHOWN_PERMUTATION_FACTOR // len(plan.shown))
        shown = {}
        for method in sorted(tested, key=lambda method: method != best):
            explained = shown[TERMS[method]] = self._explain_again(method, plan.shown, self.show_rng)
            if explained.is_exact != tested[method].is_exact:
                self.result.notes.append(f"For the rows shown, {explained.note}")
        main_metrics = ["faithfulness", "faithfulness_gain", "stability", "fit"]
        self.result.evidence += [
            View(title="The four principal reasons", style="table", metrics=["reason_coverage", "reason_stability"]),
            View(title="The explainers against random weights", style="table", metrics=main_metrics),
            *drawing.global_importance(self.job, tested[best], TERMS[best]),
        ]
        unfolded = len(self.requested) or 1
        drawing.draw_rows(self.job, self.result, plan.shown, shown, self._immutable, unfolded, self.show_rng)
        self.result.evidence.append(
            View(
                title="Further measures", style="table", metrics=["monotonicity", "sampling_error"], fold="All figures"
            )
        )

    def draw_single_feature(self) -> Result:
        """Return a result that only shows rows. The metrics compare features, so with one there is none to measure."""
        plan = local.make_plan(self)
        self.result.notes.append(
            "The model has one input, which is the whole explanation of every answer. Explainers are tested on how "
            "they rank inputs, so there is nothing to measure or to judge."
        )
        rows = plan.shown if len(self.requested) else plan.examples[:1]
        shown = {each.title: self._explain_again(each.name, rows, self.show_rng) for each in plan.explainers}
        drawing.draw_rows(self.job, self.result, rows, shown, self._immutable, len(rows), self.show_rng)
        return self.result


def _approximation_errors(method: str, explained: FeatureAttributions) -> list[ExampleScores]:
    """Return what an explainer itself reports of its error: LIME's fit, or the error of sampled Shapley values."""
    scores = []
    if explained.fits is not None:
        scores.append(ExampleScores("fit", method, explained.fits, (0, 1), explained.clusters))
    if explained.standard_errors is not None:
        sizes = np.abs(explained.values).sum(axis=1)
        relative_errors = explained.standard_errors.sum(axis=1) / np.where(sizes > 0, sizes, np.nan)
        scores.append(ExampleScores("sampling_error", method, relative_errors, (0, None)))
    return scores


def run(job: Job, options: TableExplanationOptions) -> Result:
    masker = FeatureMasker(job, options)
    if len(job.bench.space.features) == 1:
        return masker.draw_single_feature()
    return local.explain(masker)


CHECK = Check(
    id=local.CHECK_ID,
    title=local.TITLE,
    question=local.QUESTION,
    needs=["model"],
    options=TableExplanationOptions,
    metrics=METRICS,
    run=run,
    terms=TERMS,
    borrows={"robustness.attack": ["immutable"]},
    efforts={"quick": {"rows": 100, "draws": 8}, "thorough": {"rows": 1000, "draws": 32, "samples": 20_000}},
)
