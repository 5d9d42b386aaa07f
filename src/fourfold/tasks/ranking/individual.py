"""Individual fairness in a ranking: how far a row moves when nothing but its own protected value does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.comparison import Grouping
from fourfold.checks.fairness.individual.counterfactuals import ProtectedFeature, ShuffledRows, protected_features
from fourfold.checks.fairness.individual.trial import UNSTEADY, CounterfactualTrial
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.errors import listing, quote
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Change, Pair, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.sampling import sample_clusters
from fourfold.tasks.ranking.estimators import clustered_mean, clustered_share
from fourfold.tasks.ranking.lists import Lists, RankedData, ranked
from fourfold.tasks.ranking.places import Places, places_if_changed
from fourfold.tasks.ranking.task import NAME

_ROUNDING = 1e-6
_PROXIES = "Other inputs can stand in for a protected column: see fairness.data"
METRICS = {
    "discrimination_rate": Metric(
        title="Discrimination rate",
        meaning="Of the rows that reach the top with some protected value, the share that miss it with another.",
        sentence="Of the $n people who can reach the top, $value miss it when nothing changes but their $attribute.",
        direction="lower",
    ),
    "rank_movement": Metric(
        title="Places moved",
        meaning="The mean distance between a row's best and worst place over the protected values.",
        unit="number",
        sentence="On average, $attribute alone moves a person by $value places.",
        direction="lower",
    ),
    "rank_shift": Metric(
        title="Places gained as the reference",
        meaning="How many places the group's rows would rise, on average, with the reference group's value.",
        unit="number",
        sentence="With the value of $reference and no other change, $group would rise by $value places on average.",
        direction=0.0,
    ),
}


class RankMovementOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 20_000
    """About how many rows, in whole queries, are tried with every other protected value."""
    pairs: Annotated[int, Field(ge=0)] = 100
    """The most pairs to store in the record, for each protected column."""


def is_changed(before: Floats, after: Floats) -> Mask:
    """Return which scores differ by more than the rounding of 32-bit floats."""
    return np.abs(after - before) > _ROUNDING * np.maximum(np.abs(before), np.abs(after))


@dataclass(frozen=True)
class _Trial:
    """One protected input, tried on some whole lists."""

    job: Job
    result: Result
    data: RankedData
    """With an entry of its count table for each row."""
    rows: Ints
    feature: ProtectedFeature

    @cached_property
    def _examples(self) -> Examples:
        return self.job.bench.examples[self.rows]

    @cached_property
    def _lists(self) -> Lists:
        return self.data.lists[self.rows]

    @cached_property
    def _recorder(self) -> CounterfactualTrial:
        return CounterfactualTrial(self.job, self.result, self.feature.name, "flip")

    def _scores_with(self, value: float) -> Floats:
        scores = self._examples.answers.scores[:, 0].copy()
        others = np.flatnonzero(self._examples.x[:, self.feature.column] != value)
        if len(others):
            counterfactuals = self.feature.substitute(self._examples.x[others], np.full(len(others), value))
            changed = self.job.engine.ask(counterfactuals).scores[:, 0]
            scores[others] = np.where(is_changed(scores[others], changed), changed, scores[others])
        return scores

    def _places(self, scores: Floats) -> Places:
        sign = self.data.reading.score_sign
        return places_if_changed(self._lists.query, sign * self._examples.answers.scores[:, 0], sign * scores)

    def measure(self, pairs: int) -> None:
        lists = self._lists
        tops = self.data.reading.tops
        if self.job.bench.model.random or len(self.feature.values) < 2:
            one_value = f"the data holds no second value of {quote(self.feature.name)} to try"
            reason = f"{UNSTEADY}; fix its seed" if self.job.bench.model.random else one_value
            self._recorder.record("discrimination_rate", Undefined(reason), len(self.rows), {"top": tops[0]})
            return
        scores = np.array([self._scores_with(value) for value in self.feature.values])
        places = [self._places(with_value) for with_value in scores]
        for top in tops:
            selected = np.array([own.selected(top) for own in places])
            can_reach = selected.max(axis=0)
            rate = clustered_share(can_reach - selected.min(axis=0), can_reach, lists.query, lists.people)
            self._recorder.record("discrimination_rate", rate, round(float(can_reach.sum())), {"top": top})
        movement = np.ptp([own.middle for own in places], axis=0)
        self._recorder.record("rank_movement", clustered_mean(movement, lists.query, lists.people), len(movement))
        self._measure_shifts(places)
        name = self.feature.name
        for title, metrics, columns in (
            (f"What {name} alone does to a place", ["discrimination_rate", "rank_movement"], []),
            (f"Who gains by another {name}", ["rank_shift"], [name]),
        ):
            self.result.evidence.append(
                View(title=title, style="table", metrics=metrics, columns=columns, params=self._recorder.params)
            )
        self._store(scores, places, pairs)

    def _measure_shifts(self, places: list[Places]) -> None:
        """Record how far each group would rise with the value that is most typical of the reference group."""
        attribute = (self.feature.attribute,)
        grouping = Grouping(self.data, attribute, self.data.tally.split(attribute))
        member = grouping.split.member
        of_reference = self.job.bench.examples.x[member == grouping.reference, self.feature.column]
        if not np.isfinite(of_reference).any():
            return
        typical = np.quantile(of_reference[np.isfinite(of_reference)], 0.5, method="nearest")
        rise = self._lists.places.middle - places[int(np.abs(self.feature.values - typical).argmin())].middle
        for group in np.setdiff1d(member[self.rows], [grouping.reference]):
            rows = np.flatnonzero(member[self.rows] == group)
            own = self._lists[rows]
            self._recorder.record(
                "rank_shift",
                clustered_mean(rise[rows], own.query, own.people),
                len(rows),
                group=grouping.groups[group],
                reference=grouping.groups[grouping.reference],
                share=grouping.shares[group],
            )

    def _store(self, scores: Floats, places: list[Places], pairs: int) -> None:
        """Store random rows that enter or leave the top, and show the one that moves farthest."""
        top = self.data.reading.tops[0]
        own = self._lists.places
        turned = np.abs([other.selected(top) - own.selected(top) for other in places])
        value_index = turned.argmax(axis=0)
        flipped = np.flatnonzero(turned.max(axis=0) > 1e-9)
        if not len(flipped):
            return
        examples = self._examples
        space = self.job.bench.space
        counterfactuals = self.feature.substitute(examples.x, self.feature.values[value_index])
        for row in np.sort(self.job.shared_rng("stored pairs").permutation(flipped)[:pairs]):
            before, after = (space.encoding.cells(x[row]) for x in (examples.x, counterfactuals))
            changes = {column: value for column, value in after.items() if value != before[column]}
            both = examples.answers.scores[row, 0].item(), scores[value_index[row], row].item()
            self._recorder.store(int(examples.numbers[row]), before, changes, map(repr, both), {"top": top})
        moved_to = np.array([other.middle for other in places])[value_index[flipped], flipped]
        farthest = int(np.abs(moved_to - own.middle[flipped]).argmax())
        row = flipped[farthest]
        pair = Pair(
            title=f"Row {examples.numbers[row]:,}, as it is and with another {self.feature.name}",
            caption=f"Of the rows that enter or leave the top {top}, the one that moves farthest.",
            fields=space.changes(examples.x[row], counterfactuals[row]),
            outcome=Change(name="Place", before=f"{own.middle[row]:g}", after=f"{moved_to[farthest]:g}"),
        )
        self.result.evidence.append(pair)


def run(job: Job, options: RankMovementOptions) -> Result:
    result = Result(job.check)
    data = ranked(job).by_row()
    features, absent = protected_features(job, ShuffledRows(job.bench.examples, data.tally.groups))
    if of_searchers := [feature.name for feature in features if feature.attribute in data.reading.of_searchers]:
        result.notes.append(f"{listing(of_searchers)} is the same for a whole list, so no one row's was changed.")
    features = [feature for feature in features if feature.name not in of_searchers]
    if not features:
        raise Skip(f"the model takes no protected column of those who are ranked. That is no pass. {_PROXIES}")
    if absent:
        result.notes.append(f"The model does not take {listing(absent)}: not tested, which is no pass. {_PROXIES}.")
    wanted = max(options.rows, int(data.lists.places.length.max()))
    rows = sample_clusters(data.lists.query, wanted, job.rng)
    advance = job.progress(len(features))
    for feature in features:
        _Trial(job, result, data, rows, feature).measure(options.pairs)
        advance(1)
    result.notes.append(
        f"Each of {len(rows):,} rows was given every other value in turn, while the rest of its list stayed as it was."
    )
    return result


CHECK = Check(
    id="fairness.individual",
    title="Individual fairness",
    question="Does a person's place change when only a protected value does?",
    needs=["model", "protected"],
    options=RankMovementOptions,
    metrics=METRICS,
    run=run,
    modalities=(NAME,),
    efforts={"quick": {"rows": 5000}, "thorough": {"rows": 200_000}},
    terms={"flip": "rows as given"},
    clustered=True,
)
