"""The Dataset: a table with its roles, validated once and reduced to one small count table."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.attributes import Attribute, Grouper, group_codes
from fourfold.data.classes import Classes
from fourfold.data.control_premises import vet_controls
from fourfold.data.controls import Control
from fourfold.data.frequencies import weight_is_frequency
from fourfold.data.group_probabilities import probable_attributes
from fourfold.data.known_groups import known_groups_premise
from fourfold.data.parts import Strata
from fourfold.data.people import PersonClusters, identifier_codes
from fourfold.data.plan import CountPlan
from fourfold.data.roles import Roles
from fourfold.data.score_direction import score_direction_premise
from fourfold.data.source import PolarsSource, Source
from fourfold.data.spelling import assign_merges
from fourfold.data.tally import UNKNOWN, CountTable
from fourfold.data.target import Target, is_continuous
from fourfold.data.totals import refuse_totals
from fourfold.data.values import plain, recode
from fourfold.errors import InputError, quote
from fourfold.record.audit import OutcomeKind
from fourfold.record.premise import Premise
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import sample_indices

_MAX_CODES = 20
_MIN_AGREEMENT = 0.2
_FEW_CLASSES = 25


@dataclass(frozen=True)
class Sample:
    """Some rows, coded as in the count table, with a row to each cell."""

    numbers: Ints
    """Their rows in the user's data, counted from 1."""
    coded: CountTable
    frame: pl.DataFrame
    scores: dict[int, Floats] = field(default_factory=dict)
    """By class, where there are any. Higher is likelier, and NaN is missing."""


@dataclass(frozen=True)
class ModelColumns:
    """What a model adds to a table: see `Dataset`."""

    target: Target
    numbers: Ints
    probabilities: Floats | None
    own_columns: Sequence[str]
    from_margins: bool = False
    """Whether the probabilities are only squashed margins, of which calibration would say nothing."""


class Dataset:
    """Checks that need only counts read `tally`; the others ask for a `sample`.

    With a model, the source holds the rows that it answered, with its answers as further columns.
    With `by_median`, scores that have no cut-off are cut at their median, and not refused.
    """

    clusters: Ints | None = None
    """Where rows have a meaning only together, as the candidates of one query do, each row's cluster from 0."""
    for_monitor: bool = False
    """Whether these are one period's rows. A check then chooses no pair of groups by their values, since only the
    periods with a wide gap would have that pair. It records both orders of each pair, with a `chosen_from` of 2."""

    def __init__(
        self, source: Source, roles: Roles, answered: ModelColumns | None = None, by_median: bool = False
    ) -> None:
        self.roles = roles
        self._answered = answered
        self._numbers = answered.numbers if answered else None
        user_columns = answered.own_columns if answered else source.columns
        self.columns = [name for name in user_columns if name != roles.mask or name == roles.image]
        """The user's own."""

        kind = answered.target.kind if answered else _infer_kind(source, roles)
        regression = kind != "classes"
        plan = CountPlan(source, roles, regression, answered is not None, by_median)
        self.source = plan.source
        self.cuts = plan.cuts
        self.grid = plan.grid
        self.median = plan.median
        span = plan.score_span
        are_fractions = span is not None and span[0] >= 0 and span[1] <= 1 and roles.score_order != "lower"
        self.scores_are_probabilities = are_fractions and not (answered and answered.from_margins)
        groupers = [Grouper(name, source, roles) for name in roles.protected]
        self._keys = plan.keys | {f"group{place}": grouper.key for place, grouper in enumerate(groupers)}
        self._sums = plan.sums
        self._used = [*roles.outcome_columns, *(c for name in roles.protected for c in roles.columns_of(name))]
        if not self._keys:
            self._used = source.columns[:1]
            self._keys = {"any": nw.col(source.columns[0]).is_null()}
        counts = self.source.count(self._used, self._keys, self._sums)

        cells = {name: counts[f"group{place}"] for place, name in enumerate(roles.protected)}
        if not regression:
            outcomes = {"truth": roles.label, "decided0": roles.decision}
            cells |= {column: counts[name] for name, column in outcomes.items() if column}
        refuse_totals(source, roles, cells, counts["rows"], past_decisions=answered is None)
        named = {name: grouper.values(cells[name]) for name, grouper in zip(roles.protected, groupers, strict=True)}
        merges = assign_merges(roles.merge, cells | named)
        self.attributes: list[Attribute] = [
            grouper.name_groups(cells[name], counts["rows"], merges[name])
            for name, grouper in zip(roles.protected, groupers, strict=True)
        ]
        self.probable = probable_attributes(source, roles)
        """The protected attributes that are known only as probabilities."""
        self._classes = None
        if not regression:
            self._classes = Classes(counts, roles, merges, source.reading.name, answered.target if answered else None)
        self.target = answered.target if answered else Target(kind=kind)
        if self._classes:
            self.target = self._classes.target
        self.references = {
            a.name: a.find(roles.reference[a.name]) for a in self.attributes if a.name in roles.reference
        }
        self.counts_people = weight_is_frequency(source, roles)
        """Each row stands for as many people as its weight, so the weights are the sample's size."""
        self.tally = self._code(counts)
        self.left_out = self._left_out(counts)
        if self.counts_people:
            self.tally = replace(self.tally, rows=self.tally.weight)
        self.notes = self._notes()
        self.premises = self._premises(plan, counts)
        """What the audit takes the table's columns to mean."""
        only_validates = roles.score and roles.label and not roles.controls
        if (roles.controls or roles.by) and (kind == "quality" or not (self.has_decisions or only_validates)):
            raise InputError(
                "--controls and --by need one decision or amount for each row, from --decision, --score or a model of "
                "classes or amounts; leave them out"
            )
        self.strata = Strata.of(self.source, roles.by) if roles.by else None
        self.controls: list[Control] = []
        self.control_terms = 0
        """The width of the controls' design matrix."""
        if roles.controls:
            self.controls, self.control_terms, premise = vet_controls(self)
            self.premises.append(premise)

    @property
    def blank_class(self) -> int:
        """The class that a missing decision stands for, or UNKNOWN."""
        return self._classes.blank_class if self._classes else UNKNOWN

    @property
    def has_decisions(self) -> bool:
        return bool(self.tally.decided)

    @property
    def is_in_memory(self) -> bool:
        """Whether a task has fetched the rows and added its own columns, so that a sample of them saves nothing."""
        return self._answered is not None

    def classes_seen(self) -> list[int]:
        """Return every class, or where there are very many, those that are someone's outcome or decision."""
        if len(self.target.classes) <= _FEW_CLASSES:
            return list(range(len(self.target.classes)))
        return sorted({*np.concatenate([self.tally.truth, *self.tally.decided]).tolist()} - {UNKNOWN})

    def group_sizes(self, attribute: int) -> list[tuple[str | None, int]]:
        rows = np.bincount(self.tally.groups[attribute], self.tally.rows)
        return list(zip(self.attributes[attribute].groups, rows.astype(int).tolist(), strict=True))

    def sample(self, rows: int, rng: np.random.Generator, columns: Sequence[str] = ()) -> Sample:
        """Return a random sample, or every row if there are no more than `rows`."""
        places = sample_indices(self.source.height, rows, rng)
        frame = self.source.take(places, list(dict.fromkeys([*self._used, *columns])))
        scores: dict[int, Floats] = {}
        if self._answered and self._answered.probabilities is not None:
            scores = dict(enumerate(self._answered.probabilities[places].T))
        elif self.grid and self.roles.score:
            sign = -1.0 if self.roles.score_order == "lower" else 1.0
            scores = {self.target.need_positive(): sign * frame[self.roles.score].cast(pl.Float64).to_numpy()}
        numbers = places + 1 if self._numbers is None else self._numbers[places]
        return Sample(numbers, self.code(frame), frame, scores)

    def code(self, frame: pl.DataFrame) -> CountTable:
        """Return rows of the source, coded as in the count table, with a row to each cell."""
        return self._code(nw.from_native(frame).select(**self._keys, **self._sums).to_polars().with_columns(rows=1))

    def count_by(self, column: str, value: nw.Expr) -> tuple[CountTable, pl.Series]:
        """Return the count table with its cells divided by some value of a further column, and each cell's value."""
        tally, counts = self.count_by_keys([column], {"by": value})
        return tally, counts["by"]

    def count_by_keys(self, columns: Sequence[str], keys: Mapping[str, nw.Expr]) -> tuple[CountTable, pl.DataFrame]:
        """Return the count table with its cells divided by further keys of these columns, and each cell's keys."""
        counts = self.source.count(list(dict.fromkeys([*self._used, *columns])), self._keys | dict(keys), self._sums)
        return self._code(counts), counts

    def count_with(self, columns: Sequence[str], keys: Mapping[str, nw.Expr]) -> tuple[CountTable, pl.DataFrame]:
        """Return the count table divided by further keys of these columns, and each entry's keys.

        It has no bins of the score, and keeps the rows that were never decided.
        """
        people = self.tally.people
        all_keys = {name: key for name, key in self._keys.items() if name != "step"} | dict(keys)
        if people:
            columns = [*columns, people.column]
            all_keys["person"] = nw.col(people.column) if people.identifier is None else people.identifier
        counts = self.source.count(list(dict.fromkeys([*self._used, *columns])), all_keys, self._sums)
        people = people and replace(people, person=identifier_codes(counts["person"]))
        return self._code_with(counts, people), counts

    def sample_with(
        self, rows: int, rng: np.random.Generator, columns: Sequence[str], keys: Mapping[str, nw.Expr]
    ) -> tuple[pl.DataFrame, CountTable, pl.DataFrame]:
        """Return a random sample, and what `count_with` would for it with an entry for each row."""
        people = self.tally.people
        needed = [*self._used, *columns, *([people.column] if people else [])]
        frame = self.source.take(sample_indices(self.source.height, rows, rng), list(dict.fromkeys(needed)))
        cells = nw.from_native(frame).select(**self._keys, **keys, **self._sums).to_polars().with_columns(rows=1)
        if people:
            person = identifier_codes(frame[people.column])
            sizes = np.bincount(person[person >= 0]).astype(np.float64)
            people = replace(people, person=person, multiples=np.ones(len(sizes)), rows=sizes)
        return frame, self._code_with(cells, people), cells

    def _code_with(self, cells: pl.DataFrame, people: PersonClusters | None) -> CountTable:
        tally = self._code_all(cells)
        return replace(tally, rows=tally.weight if self.counts_people else tally.rows, people=people)

    def subset(self, rows: Ints) -> "Dataset":
        """Return the dataset of the rows at these sorted positions, with the same classes, groups and cut-offs."""
        part = copy(self)
        part.source = PolarsSource(self.source.take(rows, self.source.columns), self.source.reading, self.source.kind)
        part._numbers = rows + 1 if self._numbers is None else self._numbers[rows]
        if self._answered and self._answered.probabilities is not None:
            part._answered = replace(self._answered, probabilities=self._answered.probabilities[rows])
        if self.clusters is not None:
            part.clusters = self.clusters[rows]
        part.tally = self._code(part.source.count(self._used, self._keys, self._sums))
        return part

    def _notes(self) -> list[str]:
        notes = [cut.note for cut in self.cuts if cut.note]
        if self._answered and len(self.cuts) > 1:
            notes.append(
                f"The checks that put questions to the model use the first cut-off only, {self.cuts[0].threshold:.6g}."
            )
        if self.roles.score_order == "lower":
            notes.append(
                "Lower scores count as positive, so the scoring rate is the share below the median, "
                "and neither calibration nor other thresholds are drawn."
            )
        notes += [note for attribute in self.attributes for note in attribute.notes]
        if self._answered and self._answered.from_margins:
            notes.append("The model gives margins and no probabilities, so its calibration is not measured.")
        return notes + (self._classes.notes if self._classes else [])

    def _premises(self, plan: CountPlan, counts: pl.DataFrame) -> list[Premise]:
        premises = [*(self._classes.premises if self._classes else []), *plan.premises]
        if self.roles.funnel:
            # Its own sentence says which outcome is good.
            premises = [self.roles.funnel.premise, *(premise for premise in premises if premise.id != "favorable")]
        if plan.score_span and not self._answered:
            premises += score_direction_premise(self.source, self.roles, self.target, self.tally, plan.score_span)
        for place, attribute in enumerate(self.attributes):
            premises += attribute.premises
            premises += known_groups_premise(attribute.name, place, self.source, self.roles, counts)
        return premises

    def _code(self, cells: pl.DataFrame) -> CountTable:
        """Return the count table of these cells. Rows that were never decided get no weight, so no group's size."""
        tally = self._code_all(cells)
        if self.roles.blank_decision != "skip" or not tally.decided:
            return tally
        kept = tally.decided[0] != UNKNOWN
        sums = {name: values * kept for name, values in tally.sums.items()}
        return replace(
            tally, rows=tally.rows * kept, weight=tally.weight * kept, weight2=tally.weight2 * kept, sums=sums
        )

    def _code_all(self, cells: pl.DataFrame) -> CountTable:
        def classes(name: str) -> Ints:
            column = cells[name]
            if self._classes is None:
                return recode(column, lambda known: 0 if known else UNKNOWN)
            if name != "truth" and self.cuts:
                positive = self.target.need_positive()
                codes = {True: positive, False: 1 - positive, None: self._classes.blank_class}
                return recode(column, codes.__getitem__)
            return self._classes.code(name, column)

        def floats(name: str) -> Floats:
            return cells[name if name in cells.columns else "rows"].cast(pl.Float64).to_numpy()

        def codes(name: str) -> Ints | None:
            return cells[name].cast(pl.Int64).fill_null(UNKNOWN).to_numpy() if name in cells.columns else None

        weight = floats("weight")
        return CountTable(
            groups=[group_codes(a, cells[f"group{place}"]) for place, a in enumerate(self.attributes)],
            truth=classes("truth") if "truth" in self._keys else np.full(cells.height, UNKNOWN),
            decided=[classes(name) for name in self._keys if name.startswith("decided")],
            step=codes("step"),
            above_median=codes("above_median"),
            rows=np.where(weight > 0, floats("rows"), 0.0),
            weight=weight,
            weight2=weight if self.counts_people else floats("weight2"),
            sums={name: floats(name) for name in self._sums if not name.startswith("weight")},
        )

    def _left_out(self, counts: pl.DataFrame) -> list[LeftOut]:
        tally = self._code_all(counts)
        roles = self.roles
        missing = [(counts["rows"].sum() - tally.rows.sum(), "the weight is missing or 0, so they count in no rate")]
        if roles.label:
            reason = "the true outcome is missing, so they count in selection rates but not in error rates"
            missing.append((tally.rows[tally.truth == UNKNOWN].sum(), reason))
        if tally.decided:
            reason = "the decision or score is missing, so they count in no rate of decisions"
            missing.append((tally.rows[tally.decided[0] == UNKNOWN].sum(), reason))
        return [LeftOut(reason=reason, count=int(rows)) for rows, reason in missing if rows]


def _infer_kind(source: Source, roles: Roles) -> OutcomeKind:
    if roles.kind:
        return roles.kind
    if roles.label and is_continuous(source.head(roles.label)):
        return "continuous"
    if roles.decision and _may_be_amounts(source, roles.decision, roles.label):
        raise InputError(
            f"decision column {quote(roles.decision)} holds over {_MAX_CODES} different numbers; add --task regression "
            "if they are amounts or --task classification if they are classes, or give scores with --score and "
            "--threshold"
        )
    return "classes"


def _may_be_amounts(source: Source, decision: str, label: str | None) -> bool:
    """Return whether decisions are too many numbers to be taken for classes, unless they often equal the labels."""
    decided = plain(source.head(decision))
    if not decided.dtype.is_numeric() or decided.drop_nulls().n_unique() <= _MAX_CODES:
        return False
    if label is None:
        return True
    truth = plain(source.head(label))
    return truth.dtype.is_numeric() and (decided == truth).sum() < _MIN_AGREEMENT * len(decided)
