"""Would the same person get another answer with another protected value? For tables."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.individual import adf, shifts, variants
from fourfold.checks.fairness.individual.concentration import crowded, hot_spots
from fourfold.checks.fairness.individual.examples import starkest, stored
from fourfold.checks.fairness.individual.moves import Moves
from fourfold.checks.fairness.individual.variants import UNSTEADY, People, Swap
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import listing, quote
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined
from fourfold.record.evidence import Bars, Evidence, Table, View
from fourfold.record.finding import Metric

_QUERIES_A_ROW = 4
_MIN_ROWS = 200
"""With no flip among so many, the rate is shown to be under 2%."""
_PROXIES = "Other inputs can stand in for a protected column: see fairness.data and explainability.influence."
_SEARCH = "What a search found beyond the data's rows"

METRICS = {
    "discrimination_rate": Metric(
        title="Discrimination rate",
        meaning="The share of rows whose answer changes when nothing but the protected value does.",
        sentence="For $rate of the people ($count), the model's answer changes when nothing changes but $attribute.",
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
class _Trial:
    """One protected column's."""

    job: Job
    options: IndividualOptions
    result: Result
    people: People
    swap: Swap
    tolerance: float

    def params(self, method: str) -> dict[str, Scalar]:
        amounts = {} if self.job.bench.model.target.classes else {"tolerance": self.tolerance}
        return {"attribute": self.swap.name, "method": method, **amounts}

    def flip(self) -> tuple[float, list[Evidence]]:
        """The rate, and what shows it."""
        job, swap, result, params = self.job, self.swap, self.result, self.params("flip")
        rows = self.people.examples[: max(_QUERIES_A_ROW * self.options.rows // (len(swap.values) - 1), _MIN_ROWS)]
        found = variants.flip(job.engine, swap, rows.x, rows.answers, self.tolerance)
        if found.unsteady(len(rows)):
            result.add("discrimination_rate", Undefined(f"{UNSTEADY}; fix its seed"), len(rows), params=params)
            return 0.0, []
        hit = np.isin(np.arange(len(rows)), found.pairs.origins)
        note = f"Only {len(swap.values)} values were tried, from lowest to highest; others may turn more answers."
        rate = Share(hits=int(hit.sum()), total=len(rows), undecided=found.lost)
        result.add("discrimination_rate", rate, len(rows), params=params, note=None if swap.complete else note)
        if not hit.any():
            return 0.0, []

        hits, target = {"discrimination_rate": hit}, job.bench.model.target
        if target.favored:
            hits["denied_rate"] = denied = variants.denied(job, swap, rows, hit)
            result.add("denied_rate", Share(hits=int(denied.sum()), total=len(rows)), len(rows), params=params)
        groups, sizes = self.people.groups[swap.attribute][: len(rows)], job.subject.data.group_sizes(swap.attribute)
        everyone = max(sum(size for _, size in sizes), 1)
        for code, total in zip(*np.unique(groups, return_counts=True), strict=True):
            about = {"group": {swap.name: sizes[code][0]}, "share": sizes[code][1] / everyone, "params": params}
            for metric, mask in hits.items():
                result.add(metric, Share(hits=int(mask[groups == code].sum()), total=int(total)), int(total), **about)

        result.counterexamples += stored(job, swap, found, rows, self.options.pairs, params)
        caption = "Whose answer changes with another value." + (
            " The denied miss the favorable decision as they are, and would get it then." * (len(hits) > 1)
        )
        shown: list[Evidence] = [
            View(title="By group", caption=caption, style="table", metrics=[*hits], columns=[swap.name], params=params),
            starkest(job, swap, found, rows, None),
        ]
        if bars := hot_spots(job.bench.space.features, rows.x, hit, swap.place):
            caption = "The share of rows whose answer changes. Chosen on half of the rows, and measured on the others."
            shown.append(
                Bars(title=f"Where {swap.name} decides most often", caption=caption, unit="percent", bars=bars)
            )
        return float(hit.mean()), shown

    def shift(self) -> list[Evidence]:
        """Measure each group's paired shift, and return what shows it."""
        if not shifts.measure_shifts(self.job, self.result, self.swap, self.options.rows):
            return []
        view = View(
            title=f"How {self.swap.name} alone shifts the answer",
            caption="Each group's rows, against the same rows with another group's value.",
            style="table",
            metrics=list(shifts.METRICS),
            columns=[self.swap.name],
            params={"attribute": self.swap.name, "method": "flip"},
        )
        return [view]

    def search(self, moves: Moves, gradients: bool, budget: int) -> tuple[list[Scalar], list[Evidence]]:
        """A row of the search's table, and what shows its finds."""
        job, swap, rows, params = self.job, self.swap, self.people.examples, self.params("adf")
        searched = adf.Finder(job.engine, moves, swap, self.tolerance, gradients, job.rng).search(rows.x, budget)
        valid = searched.finds.take(moves.valid(rows.x[searched.finds.origins], searched.finds.x))
        found = variants.confirmed(job.engine, swap, valid, self.tolerance)
        line: list[Scalar] = [swap.name, searched.queries, searched.tried]
        if found.unsteady(searched.tried) or not searched.tried:
            reason = UNSTEADY if searched.tried else "too few queries for so many protected columns; raise queries"
            self.result.add("hit_rate", Undefined(reason), searched.tried, params=params, exploratory=True)
            return [*line, None], []
        # The inputs that were reached from one starting row are one cluster.
        rate = Share(hits=len(found.answers), total=searched.tried, size=searched.starts)
        self.result.add("hit_rate", rate, searched.tried, params=params, exploratory=True)
        if not found.answers:
            return [*line, 0], []
        self.result.counterexamples += stored(job, swap, found, rows, self.options.pairs, params)
        shown: list[Evidence] = [starkest(job, swap, found, rows, _SEARCH)]
        # Later finds have wandered along the features that matter least, and would crowd there.
        first = found.pairs.x[np.unique(found.pairs.origins, return_index=True)[1]]
        if bars := crowded(job.bench.space.features, rows.x, first, swap.place):
            title = f"Where the finds for {swap.name} lie"
            caption = f"The first find from each of {len(first):,} rows. This describes them, and estimates nothing."
            shown.append(Bars(title=title, caption=caption, unit="percent", bars=bars, fold=_SEARCH))
        return [*line, len(found.answers)], shown


def run(job: Job, options: IndividualOptions) -> Result:
    result, people = Result(job.check), variants.shuffled(job, options.rows)
    swaps, absent = variants.protected_inputs(job, people)
    if not swaps:
        raise Skip(
            f"it needs a protected column among the model's inputs, and the model does not take {listing(absent)}. "
            f"That is no pass. {_PROXIES[:-1]}"
        )
    if absent:
        result.notes.append(f"The model does not take {listing(absent)}: not tested, which is no pass. {_PROXIES}")
    tolerance = variants.tolerance_for(job.bench.examples.answers, options.tolerance)
    if not job.bench.model.target.classes:
        result.notes.append(f"A prediction counts as changed when it moves by more than {tolerance:g}.")

    trials = []
    for swap in swaps:
        trial = _Trial(job, options, result, people, swap, tolerance)
        if len(swap.values) > 1:
            trials.append(trial)
        else:
            alone = Undefined(f"the data holds no second value of {quote(swap.name)} to try")
            result.add("discrimination_rate", alone, len(people.examples), params=trial.params("flip"))
    advance = job.progress(len(trials) * len(set(options.methods)))
    if "flip" in options.methods and trials:
        flipped = []
        for trial in trials:
            rate, shown = trial.flip()
            flipped.append((rate, shown + trial.shift(), trial.swap.name))
            advance(1)
        for rank, (_, shown, name) in enumerate(sorted(flipped, key=lambda each: -each[0])):
            result.evidence += [each.model_copy(update={"fold": f"More on {name}" if rank else None}) for each in shown]
        result.notes.append(
            "The rates are about people like those in the data, one protected column at a time. Every pair was "
            "confirmed on the model. Inputs that stand in for a protected column stay as they are, and go unseen."
        )
    if "adf" in options.methods and trials:
        _search(job, result, trials, options.queries // len(trials))
        advance(len(trials))
    return result


def _search(job: Job, result: Result, trials: list[_Trial], budget: int) -> None:
    moves, rows = Moves(job.bench.space), trials[0].people.examples
    if not moves.free.any():
        result.notes.append("There was no search for more pairs: it needs an unprotected input that varies.")
        return
    gradients = adf.has_gradients(job.engine, moves, rows.x, rows.answers)
    if job.bench.model.adapter.gradient and moves.numeric.any() and not gradients:
        result.notes.append("The model's gradients are 0 or cannot be had, so the search did without them.")
    searched = [trial.search(moves, gradients, budget) for trial in trials]
    result.evidence.append(
        Table(
            title="The search for more pairs",
            caption=f"ADF, {'by gradients' if gradients else 'from the answers alone'}, moved rows to where a "
            "protected value decides. It goes where such inputs are, so its share of hits is no discrimination rate; "
            "and finding none proves nothing.",
            columns=["Protected column", "Queries", "Inputs tried", "Discriminated on"],
            rows=[line for line, _ in searched],
            fold=_SEARCH,
        )
    )
    result.evidence += [each for _, shown in searched for each in shown]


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
