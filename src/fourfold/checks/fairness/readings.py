"""A group's rates under the other readings of a premise: the other class as favorable, or missing decisions filled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourfold.checks.fairness.comparison import Grouping, PremiseReading
from fourfold.data.dataset import Dataset
from fourfold.data.tally import UNKNOWN, Confusion, Counted
from fourfold.errors import quote
from fourfold.record.basis import Estimate
from fourfold.record.finding import group_name
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Ints

MISSING = "missing_decisions"
FILL_DEVIATIONS = 2.0
"""A continuous prediction has no best or worst value, so a missing one is set this many deviations from the mean."""
_UNEVEN_ALPHA = 0.01
"""The significance level of the chi-squared test that groups differ in their shares of missing decisions."""


@dataclass(frozen=True)
class OtherReadings:
    """The other readings of one grouping's decisions, for some classes against the rest."""

    grouping: Grouping
    decided: Ints
    classes: Sequence[int]

    def of_favorable(self, measure: Callable[[list[Confusion]], list[Counted]]) -> list[PremiseReading]:
        """Return the readings of a measure that takes these classes to be the favorable ones."""
        if self._opposite is None:
            return self.of_missing(measure)
        values = measure(self._opposite)
        return [*self.of_missing(measure), PremiseReading("favorable", values, values)]

    def of_missing(self, measure: Callable[[list[Confusion]], list[Counted]]) -> list[PremiseReading]:
        """Return the two fillings of the missing decisions that set a group farthest from its reference."""
        if self._filled is None:
            return []
        all_positive, all_negative = map(measure, self._filled)
        return [
            PremiseReading(MISSING, all_positive, all_negative),
            PremiseReading(MISSING, all_negative, all_positive),
        ]

    @cached_property
    def _opposite(self) -> list[Confusion] | None:
        if not favorable_is_assumed(self.grouping.data) or not self.grouping.attributes:
            return None
        return self.grouping.split.confusions(self.decided, 1 - self.classes[0])

    @cached_property
    def _filled(self) -> list[list[Confusion]] | None:
        if not self.grouping.attributes or not has_missing_decisions(self.grouping.data):
            return None
        no_class = len(self.grouping.data.target.classes)
        fillings = (np.where(self.decided == UNKNOWN, filling, self.decided) for filling in (self.classes[0], no_class))
        return [self.grouping.split.confusions(decided, *self.classes) for decided in fillings]


def filled_means(grouping: Grouping, means: Sequence[Counted], lowest: float, highest: float) -> list[PremiseReading]:
    """Return the readings of the groups' means, with the missing values at the `lowest` and at the `highest`."""
    if not has_missing_decisions(grouping.data):
        return []
    tally = grouping.data.tally
    weights = np.maximum(grouping.split.total(tally.weight), 1e-300)
    missing_shares = grouping.split.total(tally.weight, tally.decided[0] == UNKNOWN) / weights

    def filled(filling: float) -> list[Counted]:
        values = []
        for (mean, rows), share in zip(means, missing_shares, strict=True):
            if isinstance(mean, Estimate):
                mean = mean.model_copy(update={"estimate": mean.estimate + float(share) * (filling - mean.estimate)})
            values.append((mean, rows))
        return values

    low = filled(lowest)
    high = filled(highest)
    return [PremiseReading(MISSING, high, low), PremiseReading(MISSING, low, high)]


def favorable_is_assumed(data: Dataset) -> bool:
    """Return whether there are two classes, and nothing shows which of them is good for the person."""
    is_assumed = any(premise.id == "favorable" and premise.settled_by for premise in data.premises)
    return is_assumed and len(data.target.classes) == 2


def has_missing_decisions(data: Dataset) -> bool:
    """Return whether some decisions are missing, and the user has not said what that means."""
    return data.roles.blank_decision is None and bool(data.tally.rows[data.tally.decided[0] == UNKNOWN].any())


def missing_decisions(data: Dataset, groupings: Sequence[Grouping]) -> Premise:
    """Return the premise that missing decisions hide no gap, which the policy settles from both fillings."""
    missing = data.tally.decided[0] == UNKNOWN
    count = int(data.tally.rows[missing].sum())
    if data.roles.blank_decision is not None:
        sentence = f"The {count:,} rows with no decision were never decided." if count else "No decision is in doubt."
        return Premise(id=MISSING, status="given", sentence=sentence, setting="blank_decision")
    if not count:
        return Premise(id=MISSING, status="tested", sentence="No decision is missing.")
    column = quote(data.roles.decision or data.roles.score)
    sentence = f"{count:,} of the {int(data.tally.rows.sum()):,} rows have nothing in {column}"
    descriptions = (_describe_unevenness(grouping) for grouping in groupings if len(grouping.attributes) == 1)
    uneven = next(filter(None, descriptions), None)
    answer = "Add --blank-decision skip if they were never decided"
    if data.target.has_classes:
        answer += ", or --blank-decision CLASS if a blank stands for a decision"
    return Premise(
        id=MISSING,
        status="immaterial",
        sentence=f"{sentence}: {uneven}." if uneven else f"{sentence}.",
        question="What became of those people?",
        setting="blank_decision",
        answer=f"{answer}.",
        scope=[Scope(check="fairness.groups")],
        # Gaps that fall alike on every group give no ground to doubt a failure among the rest.
        explains_failure=uneven is not None,
        settled_by="all_pass",
    )


def _describe_unevenness(grouping: Grouping) -> str | None:
    """Return in words how unevenly the missing decisions fall on the groups, or None if chance explains it."""
    from scipy.special import chdtrc

    tally = grouping.data.tally
    rows = np.array(grouping.rows, float)
    missing = grouping.split.total(tally.rows, tally.decided[0] == UNKNOWN)
    share = missing.sum() / rows.sum()
    residuals = (missing - share * rows) / np.sqrt(np.maximum(rows * share * (1 - share), 1e-300))
    if len(rows) < 2 or chdtrc(len(rows) - 1, residuals @ residuals) > _UNEVEN_ALPHA:
        return None
    worst = int(residuals.argmax())
    elsewhere = (missing.sum() - missing[worst]) / (rows.sum() - rows[worst])
    return (
        f"{missing[worst] / rows[worst]:.0%} of {group_name(grouping.groups[worst])}, and {elsewhere:.0%} of the others"
    )
