"""The Dataset: a table with its roles, validated once and reduced to one small count table."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.attributes import Attribute, Grouper, group_codes
from fourfold.data.classes import Classes
from fourfold.data.cuts import Cut, Grid, Median, find_cuts, find_median, need_numbers, number
from fourfold.data.roles import Roles
from fourfold.data.source import PolarsSource, Source
from fourfold.data.spelling import assign_merges
from fourfold.data.tally import UNKNOWN, Tally
from fourfold.data.target import MOST_CLASSES, Target, check_labels, is_continuous
from fourfold.data.values import recode
from fourfold.errors import InputError, quote
from fourfold.record.base import LARGEST
from fourfold.record.premise import Premise
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import draw

_FEW_CLASSES = 25


@dataclass(frozen=True)
class Sample:
    """Some rows, coded as in the count table, with a row to each cell."""

    numbers: Ints
    """Their rows in the user's data, counted from 1."""
    coded: Tally
    frame: pl.DataFrame
    scores: dict[int, Floats] = field(default_factory=dict)
    """By class, where there are any; NaN where missing."""


@dataclass(frozen=True)
class Answered:
    """What a model adds to a table: see `Dataset`."""

    target: Target
    numbers: Ints
    probabilities: Floats | None
    own_columns: Sequence[str]


class Dataset:
    """Checks that need only counts read `tally`; the others ask for a `sample`.

    With a model, the source holds the rows that it answered, with its answers as further columns.
    With `by_median`, scores that have no cut-off are cut at their median, and not refused.
    """

    def __init__(self, source: Source, roles: Roles, answered: Answered | None = None, by_median: bool = False) -> None:
        self.source, self.roles, self._answered, self._by_median = source, roles, answered, by_median
        own = answered.own_columns if answered else source.columns
        self.columns = [name for name in own if name != roles.mask or name == roles.image]
        """The user's own."""
        self.premises: list[Premise] = []
        """What the audit takes the table's columns to mean."""
        self._numbers = answered.numbers if answered else None
        self.cuts: list[Cut] = []
        self.grid: Grid | None = None
        self.median: Median | None = None
        self.scores_are_chances = False
        self._keys: dict[str, nw.Expr] = {}
        self._sums: dict[str, nw.Expr] = {}
        self._used = [
            *roles.outcome_columns,
            *(c for name in roles.protected for c in roles.columns_of(name)),
        ]

        regression = (answered.target.task if answered else self._infer_task()) == "regression"
        weight = self._plan_weights()
        self._plan_amounts(weight) if regression else self._plan_classes(weight)
        groupers = [Grouper(name, source, roles) for name in roles.protected]
        self._keys |= {f"group{place}": grouper.key for place, grouper in enumerate(groupers)}
        if not self._keys:
            self._used, self._keys = source.columns[:1], {"any": nw.col(source.columns[0]).is_null()}
        counts = source.count(self._used, self._keys, self._sums)

        self.notes = [note for cut in self.cuts for note in (cut.note, cut.warning) if note]
        if answered and len(self.cuts) > 1:
            self.notes.append(
                f"The checks that put questions to the model use the first cut-off only, {self.cuts[0].threshold:.6g}."
            )
        self.attributes: list[Attribute] = [
            grouper.name_groups(counts[f"group{place}"], counts["rows"]) for place, grouper in enumerate(groupers)
        ]
        self.notes += [note for attribute in self.attributes for note in attribute.notes]
        self._classes = None if regression else self._find_classes(counts)
        self.target = self._classes.target if self._classes else Target("regression")
        self.premises += self._classes.premises if self._classes else []
        self.references = {
            a.name: a.find(roles.reference[a.name]) for a in self.attributes if a.name in roles.reference
        }
        self.tally = self._code(counts)
        self.left_out = self._left_out(counts)

    @property
    def has_decisions(self) -> bool:
        return bool(self.tally.decided)

    def classes_seen(self) -> list[int]:
        """Every class; but of a model that knows very many, only those that are someone's outcome or decision."""
        if len(self.target.classes) <= _FEW_CLASSES:
            return list(range(len(self.target.classes)))
        return sorted({*np.concatenate([self.tally.truth, *self.tally.decided]).tolist()} - {UNKNOWN})

    def group_sizes(self, attribute: int) -> list[tuple[str | None, int]]:
        rows = np.bincount(self.tally.groups[attribute], self.tally.rows)
        return list(zip(self.attributes[attribute].groups, rows.astype(int).tolist(), strict=True))

    def sample(self, rows: int, rng: np.random.Generator, columns: Sequence[str] = ()) -> Sample:
        """A random sample, or every row if there are no more than `rows`."""
        places = draw(self.source.height, rows, rng)
        frame = self.source.take(places, [*self._used, *columns])
        scores: dict[int, Floats] = {}
        if self._answered and self._answered.probabilities is not None:
            scores = dict(enumerate(self._answered.probabilities[places].T))
        elif self.grid and self.roles.score:
            scores = {self.target.need_positive(): frame[self.roles.score].cast(pl.Float64).to_numpy()}
        numbers = places + 1 if self._numbers is None else self._numbers[places]
        return Sample(numbers, self.code(frame), frame, scores)

    def code(self, frame: pl.DataFrame) -> Tally:
        """Rows of the source, coded as in the count table, with a row to each cell."""
        return self._code(nw.from_native(frame).select(**self._keys, **self._sums).to_polars().with_columns(rows=1))

    def count_by(self, column: str, value: nw.Expr) -> tuple[Tally, pl.Series]:
        """Return the count table with its cells divided by some value of a further column, and each cell's value."""
        used = list(dict.fromkeys([*self._used, column]))
        counts = self.source.count(used, self._keys | {"by": value}, self._sums)
        return self._code(counts), counts["by"]

    def subset(self, rows: Ints) -> "Dataset":
        """Return the dataset of the rows at these sorted positions, with the same classes, groups and cut-offs."""
        part = copy(self)
        part.source = PolarsSource(self.source.take(rows, self.source.columns), self.source.reading, self.source.kind)
        part._numbers = rows + 1 if self._numbers is None else self._numbers[rows]
        if self._answered and self._answered.probabilities is not None:
            part._answered = replace(self._answered, probabilities=self._answered.probabilities[rows])
        part.tally = self._code(part.source.count(self._used, self._keys, self._sums))
        return part

    def _infer_task(self) -> str:
        if self.roles.task or self.roles.label is None:
            return self.roles.task or "classification"
        return "regression" if is_continuous(self.source.head(self.roles.label)) else "classification"

    def _plan_weights(self) -> nw.Expr | None:
        if (column := self.roles.weight) is None:
            return None
        low, high = need_numbers(self.source, column, "--weight")
        if low < 0 or high == 0:
            fault = f"holds {low:g}" if low < 0 else "is 0 throughout"
            raise InputError(
                f"column {quote(column)} (--weight) {fault}; weights must be positive, or 0 to ignore a row"
            )
        least = low or self.source.span([column], nw.when(number(column) > 0).then(number(column)))[0]
        if least < 1 / LARGEST:
            raise InputError(
                f"column {quote(column)} (--weight) holds {least:g}, which is too small to work with; "
                "scale the weights up, or make it 0 to ignore the row"
            )
        weight = number(column).fill_null(0.0)
        self._keys["weighted"] = weight > 0
        self._sums |= {"weight": weight, "weight2": weight * weight}
        return weight

    def _add_sums(self, weight: nw.Expr | None, **values: nw.Expr) -> None:
        self._sums |= {name: (v if weight is None else v * weight).fill_null(0.0) for name, v in values.items()}

    def _plan_median(self, column: str, span: tuple[float, float]) -> None:
        self.median = find_median(self.source, column, self.roles.weight, span)
        if self.median:
            self._keys["above_median"] = number(column) > self.median.lower

    def _plan_amounts(self, weight: nw.Expr | None) -> None:
        roles = self.roles
        if roles.threshold or roles.top or roles.positive or roles.favorable:
            raise InputError(
                f"the outcome {quote(roles.label or roles.decision or roles.score)} is an amount, so classes and "
                "cut-offs do not apply; leave out --threshold, --top, --positive and --favorable, "
                "or name a column of classes"
            )
        if roles.decision and roles.score:
            raise InputError("a regression has one column of predictions; give --decision or --score, not both")
        predicted = roles.decision or roles.score
        for name, column, option in (
            ("truth", roles.label, "--label"),
            ("decided0", predicted, "--decision"),
        ):
            if column:
                span = need_numbers(self.source, column, option)
                if name == "decided0" and roles.protected:
                    self._plan_median(column, span)
                self._keys[name] = ~number(column).is_null()
        amounts = {"actual": roles.label, "predicted": predicted}
        values = {name: number(column) for name, column in amounts.items() if column}
        if len(values) == 2:
            error = values["predicted"] - values["actual"]
            values |= {"error": error, "absolute": error.abs(), "squared": error * error}
        self._add_sums(weight, **values, **{f"{name}2": value * value for name, value in values.items()})

    def _plan_classes(self, weight: nw.Expr | None) -> None:
        roles, source = self.roles, self.source
        if roles.label:
            head = source.head(roles.label)
            if head.n_unique() > MOST_CLASSES:
                check_labels(head.unique().to_list(), roles.label, source.reading.name)
            self._keys["truth"] = nw.col(roles.label)
        if (roles.threshold or roles.top) and (roles.decision or not roles.score):
            raise InputError(
                "--threshold and --top cut a score; name the column with --score, and leave --decision out"
            )
        if roles.decision:
            head = source.head(roles.decision)
            if not self._answered and (is_continuous(head) or head.n_unique() > MOST_CLASSES):
                raise InputError(
                    f"column {quote(roles.decision)} (--decision) holds scores, not decisions; give it with --score "
                    "and --threshold, or add --task regression if it predicts an amount"
                )
            self._keys["decided0"] = nw.col(roles.decision)
        if roles.score:
            span = need_numbers(source, roles.score, "--score")
            self.cuts = find_cuts(source, roles.score, roles, span)
            if roles.protected or self._by_median:
                self._plan_median(roles.score, span)
            if self._by_median and self.median and not self.cuts and not roles.decision:
                note = (
                    f"No cut-off was given, so a score above the median, {self.median.value:.6g}, counts as positive."
                )
                self.cuts = [Cut(math.nextafter(self.median.lower, math.inf), {}, note)]
            if not self.cuts and not roles.decision:
                raise InputError(
                    f"column {quote(roles.score)} (--score) runs from {span[0]:g} to {span[1]:g}; "
                    "say which scores are positive with --threshold T or --top K, "
                    "or audit them about their median with --policy hiring"
                )
            self.grid = Grid.over(*span, whole=source.head(roles.score).dtype.is_integer())
            self.scores_are_chances = span[0] >= 0 and span[1] <= 1
            self._keys["step"] = self.grid.place(roles.score)
            self._keys |= {f"decided{at}": number(roles.score) >= cut.threshold for at, cut in enumerate(self.cuts)}
            self._add_sums(weight, score=number(roles.score))

    def _find_classes(self, counts: pl.DataFrame) -> Classes:
        roles = self.roles
        columns = {"truth": roles.label, "decided0": roles.decision}
        merges = assign_merges(roles.merge, {column: counts[name] for name, column in columns.items() if column})
        return Classes(counts, roles, merges, self.source.reading.name, self._answered and self._answered.target)

    def _code(self, cells: pl.DataFrame) -> Tally:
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
            return cells[name].cast(pl.Int64).fill_null(UNKNOWN).to_numpy() if name in self._keys else None

        weight = floats("weight")
        return Tally(
            groups=[group_codes(a, cells[f"group{place}"]) for place, a in enumerate(self.attributes)],
            truth=classes("truth") if "truth" in self._keys else np.full(cells.height, UNKNOWN),
            decided=[classes(name) for name in self._keys if name.startswith("decided")],
            step=codes("step"),
            above_median=codes("above_median"),
            rows=np.where(weight > 0, floats("rows"), 0.0),
            weight=weight,
            weight2=floats("weight2"),
            sums={name: floats(name) for name in self._sums if not name.startswith("weight")},
        )

    def _left_out(self, counts: pl.DataFrame) -> list[LeftOut]:
        tally, roles = self.tally, self.roles
        missing = [(counts["rows"].sum() - tally.rows.sum(), "the weight is missing or 0, so they count in no rate")]
        if roles.label:
            reason = "the true outcome is missing, so they count in selection rates but not in error rates"
            missing.append((tally.rows[tally.truth == UNKNOWN].sum(), reason))
        if tally.decided:
            reason = "the decision or score is missing, so they count in no rate of decisions"
            missing.append((tally.rows[tally.decided[0] == UNKNOWN].sum(), reason))
        return [LeftOut(reason=reason, count=int(rows)) for rows, reason in missing if rows]
