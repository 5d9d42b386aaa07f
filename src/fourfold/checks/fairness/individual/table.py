"""Individual fairness for tables: whether the same person gets another prediction with another protected value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.individual import adf, shifts
from fourfold.checks.fairness.individual.concentration import highest_rates, overrepresented
from fourfold.checks.fairness.individual.counterfactuals import (
    ProtectedFeature,
    ShuffledRows,
    confirm_flips,
    find_denied,
    find_flips,
    protected_features,
    shuffle_rows,
)
from fourfold.checks.fairness.individual.trial import (
    MIN_TO_CLEAR,
    UNSTEADY,
    CounterfactualTrial,
    Flips,
    fold_evidence,
    row_number,
    tolerance_for,
    tolerance_note,
)
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.errors import listing, quote
from fourfold.models.outputs import Predictions
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined
from fourfold.record.evidence import Bars, Change, Evidence, Pair, Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Mask

_QUERIES_PER_ROW = 4
_PROXIES = "Other inputs can stand in for a protected column: see fairness.data and explainability.influence."
_SEARCH_FOLD = "What a search found beyond the data's rows"

METRICS = {
    "discrimination_rate": Metric(
        title="Discrimination rate",
        meaning="The share of rows whose answer changes when nothing but the protected value does.",
        sentence="For $rate of the people ($count), the model's answer changes when nothing changes but $attribute.",
        direction="lower",
    ),
    "denied_rate": Metric(
        title="Denied",
        meaning="The share of rows that miss the favorable decision, and would get it with another protected value.",
    ),
    "hit_rate": Metric(
        title="Search's hit rate",
        meaning="Of the inputs that the search tried, the share that the model discriminates on. The search goes "
        "where these are, so this is no discrimination rate.",
    ),
} | shifts.METRICS


class IndividualOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 5000
    """How many rows are tried with every other protected value; fewer for a column of over five values."""
    methods: Annotated[Several[Literal["flip", "adf"]], Field(min_length=1)] = ["flip", "adf"]
    """flip measures the rows as given, and adf searches for more pairs around them."""
    queries: Annotated[int, Field(ge=1000)] = 20_000
    """The search's budget, shared by the protected columns."""
    pairs: Annotated[int, Field(ge=0)] = 100
    """The most pairs to store in the record, for each protected column and method."""
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """For amounts, the change that counts, in their units. By default a tenth of the predictions' deviation."""


@dataclass(frozen=True)
class _TableTrials:
    """The trials of one protected feature: on the rows as given, and on the inputs that ADF finds."""

    job: Job
    options: IndividualOptions
    result: Result
    rows: ShuffledRows
    feature: ProtectedFeature
    tolerance: float

    def trial(self, method: str) -> CounterfactualTrial:
        return CounterfactualTrial(self.job, self.result, self.feature.name, method, self.tolerance)

    def measure_flips(self) -> tuple[float, list[Evidence]]:
        """Record the discrimination rate of the rows as given, and return it with its evidence."""
        feature = self.feature
        trial = self.trial("flip")
        affordable = _QUERIES_PER_ROW * self.options.rows // (len(feature.values) - 1)
        examples = self.rows.examples[: max(affordable, MIN_TO_CLEAR)]
        flips = find_flips(self.job.engine, feature, examples.x, examples.answers, self.tolerance)
        note = f"Only {len(feature.values)} values were tried, from lowest to highest; others may turn more answers."
        rate = trial.record_rate(flips, len(examples), note=None if feature.is_complete else note)
        if rate is None or not flips:
            return 0.0, []

        flipped = flips.mask(len(examples))
        masks = {"discrimination_rate": flipped}
        if self.job.bench.model.target.favored:
            masks["denied_rate"] = denied = find_denied(self.job, feature, examples, flipped)
            trial.record("denied_rate", Share(hits=int(denied.sum()), total=len(examples)), len(examples))
        self._record_by_group(trial, masks, len(examples))
        self._store(trial, flips)
        return float(flipped.mean()), self._flip_evidence(trial, flips, examples, list(masks))

    def _record_by_group(self, trial: CounterfactualTrial, masks: dict[str, Mask], tried: int) -> None:
        """Record each group's share of the rows in each metric's mask."""
        groups = self.rows.groups[self.feature.attribute][:tried]
        sizes = self.job.subject.data.group_sizes(self.feature.attribute)
        everyone = max(sum(size for _, size in sizes), 1)
        for code, count in zip(*np.unique(groups, return_counts=True), strict=True):
            name, size = sizes[code]
            for metric, mask in masks.items():
                rate = Share(hits=int(mask[groups == code].sum()), total=int(count))
                trial.record(metric, rate, int(count), group={self.feature.name: name}, share=size / everyone)

    def _store(self, trial: CounterfactualTrial, flips: Flips) -> None:
        """Store a random choice of the flips, in the order of their rows."""
        encoding = self.job.bench.space.encoding
        # A stream of its own, so that storing more pairs changes no finding.
        chosen = self.job.shared_rng("stored pairs").permutation(len(flips))[: self.options.pairs]
        row_numbers = {index: self._row_number(flips, index) for index in chosen.tolist()}
        for index, row in sorted(row_numbers.items(), key=lambda pair: pair[1]):
            before = encoding.cells(flips.originals[index])
            after = encoding.cells(flips.counterfactuals[index])
            changes = {column: value for column, value in after.items() if value != before[column]}
            trial.store(row, before, changes, map(trial.decision, flips.predictions[index]))

    def _row_number(self, flips: Flips, index: int) -> int:
        return row_number(self.rows.examples, flips.origins[index], flips.originals[index])

    def _flip_evidence(
        self, trial: CounterfactualTrial, flips: Flips, examples: Examples, metrics: list[str]
    ) -> list[Evidence]:
        name = self.feature.name
        caption = "Whose answer changes with another value."
        if "denied_rate" in metrics:
            caption += " The denied miss the favorable decision as they are, and would get it then."
        evidence: list[Evidence] = [
            View(
                title="By group", caption=caption, style="table", metrics=metrics, columns=[name], params=trial.params
            ),
            self._widest_pair(trial, flips, fold=None),
        ]
        bars = highest_rates(self.job.bench.space.features, examples.x, flips.mask(len(examples)), self.feature.column)
        if bars:
            caption = "The share of rows whose answer changes. Chosen on half of the rows, and measured on the others."
            evidence.append(Bars(title=f"Where {name} decides most often", caption=caption, unit="percent", bars=bars))
        return evidence

    def _widest_pair(self, trial: CounterfactualTrial, flips: Flips, fold: str | None) -> Pair:
        """Return the flip whose predictions lie farthest apart, to show."""
        before, after = (Predictions.join(side) for side in zip(*flips.predictions, strict=True))
        index = int(np.abs(adf.margins(before, before.decisions) - adf.margins(after, before.decisions)).argmax())
        caption = "Of the confirmed pairs, the one whose answers lie farthest apart."
        if row := self._row_number(flips, index):
            title = f"Row {row:,}, as it is and with another value"
        else:
            title = "A constructed input, as it is and with another value"
            caption += " The search made up its values, so it describes no real person."
        described_before, described_after = map(trial.describe, flips.predictions[index])
        name = "Decision" if self.job.bench.model.target.classes else "Prediction"
        return Pair(
            title=title,
            caption=caption,
            fields=self.job.bench.space.changes(flips.originals[index], flips.counterfactuals[index]),
            outcome=Change(name=name, before=described_before, after=described_after),
            fold=fold,
        )

    def measure_shifts(self) -> list[Evidence]:
        """Record each group's paired shift, and return the evidence."""
        if not shifts.measure_shifts(self.job, self.result, self.feature, self.options.rows):
            return []
        view = View(
            title=f"How {self.feature.name} alone shifts the answer",
            caption="Each group's rows, against the same rows with another group's value.",
            style="table",
            metrics=list(shifts.METRICS),
            columns=[self.feature.name],
            params={"attribute": self.feature.name, "method": "flip"},
        )
        return [view]

    def search(self, perturber: adf.Perturber, use_gradients: bool, budget: int) -> tuple[list[Scalar], list[Evidence]]:
        """Run ADF and record its hit rate. Return a row for the search's table, and the evidence."""
        engine = self.job.engine
        x = self.rows.examples.x
        trial = self.trial("adf")
        finder = adf.DiscriminationFinder(engine, perturber, self.feature, self.tolerance, use_gradients, self.job.rng)
        pairs, tried, seeds, queries = finder.search(x, budget)
        reachable = pairs.take(perturber.is_reachable(x[pairs.origins], pairs.x))
        flips = confirm_flips(engine, self.feature, reachable, self.tolerance)
        table_row: list[Scalar] = [self.feature.name, queries, tried]
        if flips.is_unsteady(tried) or not tried:
            reason = UNSTEADY if tried else "too few queries for so many protected columns; raise queries"
            trial.record("hit_rate", Undefined(reason), tried, exploratory=True)
            return [*table_row, None], []
        # The inputs that were reached from one seed are one cluster.
        trial.record("hit_rate", Share(hits=len(flips), total=tried, size=seeds), tried, exploratory=True)
        if not flips:
            return [*table_row, 0], []
        self._store(trial, flips)
        return [*table_row, len(flips)], self._search_evidence(trial, flips)

    def _search_evidence(self, trial: CounterfactualTrial, flips: Flips) -> list[Evidence]:
        evidence: list[Evidence] = [self._widest_pair(trial, flips, _SEARCH_FOLD)]
        # Later inputs of a walk have wandered along the features that matter least, and would crowd there.
        first = flips.originals[np.unique(flips.origins, return_index=True)[1]]
        if bars := overrepresented(self.job.bench.space.features, self.rows.examples.x, first, self.feature.column):
            title = f"Where the finds for {self.feature.name} lie"
            caption = f"The first find from each of {len(first):,} rows. This describes them, and estimates nothing."
            evidence.append(Bars(title=title, caption=caption, unit="percent", bars=bars, fold=_SEARCH_FOLD))
        return evidence


def run(job: Job, options: IndividualOptions) -> Result:
    result = Result(job.check)
    testable = _plan(job, options, result)
    advance = job.progress(len(testable) * len(set(options.methods)))
    if "flip" in options.methods and testable:
        _measure_given_rows(result, testable, advance)
    if "adf" in options.methods and testable:
        _search(job, result, testable, options.queries // len(testable))
        advance(len(testable))
    return result


def _plan(job: Job, options: IndividualOptions, result: Result) -> list[_TableTrials]:
    """Return the trials of each protected feature that has a second value, and say in `result` why others have none."""
    rows = shuffle_rows(job, options.rows)
    features, absent = protected_features(job, rows)
    if not features:
        raise Skip(
            f"it needs a protected column among the model's inputs, and the model does not take {listing(absent)}. "
            f"That is no pass. {_PROXIES[:-1]}"
        )
    if absent:
        result.notes.append(f"The model does not take {listing(absent)}: not tested, which is no pass. {_PROXIES}")
    tolerance = tolerance_for(job.bench.examples.answers, options.tolerance)
    if not job.bench.model.target.classes:
        result.notes.append(tolerance_note(tolerance))

    testable = []
    for feature in features:
        trials = _TableTrials(job, options, result, rows, feature, tolerance)
        if len(feature.values) > 1:
            testable.append(trials)
        else:
            one_value = Undefined(f"the data holds no second value of {quote(feature.name)} to try")
            trials.trial("flip").record("discrimination_rate", one_value, len(rows.examples))
    return testable


def _measure_given_rows(result: Result, testable: list[_TableTrials], advance: Callable[[int], object]) -> None:
    """Measure flips and shifts. The feature with the highest discrimination rate has its evidence in view."""
    measured = []
    for trials in testable:
        rate, evidence = trials.measure_flips()
        measured.append((rate, trials.feature.name, evidence + trials.measure_shifts()))
        advance(1)
    for rank, (_, name, evidence) in enumerate(sorted(measured, key=lambda entry: -entry[0])):
        result.evidence += fold_evidence(evidence, name, in_view=rank == 0)
    result.notes.append(
        "The rates are about people like those in the data, one protected column at a time. Every pair was "
        "confirmed on the model. Inputs that stand in for a protected column stay as they are, and go unseen."
    )


def _search(job: Job, result: Result, testable: list[_TableTrials], budget: int) -> None:
    """Run ADF on each protected feature, within `budget` queries for each."""
    perturber = adf.Perturber(job.bench.space)
    examples = testable[0].rows.examples
    if not perturber.mutable.any():
        result.notes.append("There was no search for more pairs: it needs an unprotected input that varies.")
        return
    use_gradients = adf.has_gradients(job.engine, perturber, examples.x, examples.answers)
    if job.bench.model.adapter.gradient and perturber.numeric.any() and not use_gradients:
        result.notes.append("The model's gradients are 0 or cannot be had, so the search did without them.")
    searches = [trials.search(perturber, use_gradients, budget) for trials in testable]
    result.evidence.append(
        Table(
            title="The search for more pairs",
            caption=f"ADF, {'by gradients' if use_gradients else 'from the answers alone'}, moved rows to where a "
            "protected value decides. It goes where such inputs are, so its share of hits is no discrimination rate; "
            "and finding none proves nothing.",
            columns=["Protected column", "Queries", "Inputs tried", "Discriminated on"],
            rows=[table_row for table_row, _ in searches],
            fold=_SEARCH_FOLD,
        )
    )
    for _, evidence in searches:
        result.evidence += evidence


CHECK = Check(
    id="fairness.individual",
    title="Individual discrimination",
    question="Would the same person get another answer with another protected value?",
    needs=["model", "protected"],
    options=IndividualOptions,
    metrics=METRICS,
    run=run,
    terms={"flip": "rows as given", "adf": "ADF search"},
    efforts={"quick": {"rows": 2000, "queries": 10_000}, "thorough": {"rows": 100_000, "queries": 400_000}},
)
