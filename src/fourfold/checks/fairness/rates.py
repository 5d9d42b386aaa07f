"""The confusion rates of one grouping, and the textbook criteria that are built from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from fourfold.checks.fairness.comparison import Comparer, Grouping, Kind, Params, Reading
from fourfold.checks.fairness.measures import IF_EMPTY, LABELLED, POSITIVE_DECISIONS, POSITIVE_RATE, SELECTION, Rate
from fourfold.checks.fairness.readings import Readings
from fourfold.core.job import Result
from fourfold.data.tally import Confusion, Counted, Mass
from fourfold.record.basis import Measured, extremes_of, farthest_of
from fourfold.stats.arrays import Ints

Rule = Literal["largest", "best", "lowest"]
_BOUNDED_BY_FILLING = ("positive_rate", "tpr", "fpr", "fnr", "tnr")


def rates(confusions: Sequence[Confusion], rate: Rate) -> list[Counted]:
    return [confusion.rate(rate.hits, rate.among, IF_EMPTY[rate.among]) for confusion in confusions]


@dataclass(frozen=True)
class Measurer:
    """Applies the user's rule for choosing a reference to each measure of a grouping."""

    result: Result
    grouping: Grouping
    rule: Rule
    best: Sequence[Counted]
    """The measure by which a group is best off."""

    def comparer(self, params: Params, values: Sequence[Counted] = ()) -> Comparer:
        grouping = self.grouping
        if self.rule == "largest" or grouping.is_named or (self.rule == "lowest" and not values):
            return Comparer(self.result, grouping, params, grouping.reference)
        reference = grouping.extreme(self.best, max) if self.rule == "best" else grouping.extreme(values, min)
        return Comparer(self.result, grouping, params, reference, chosen=True)

    def compare(
        self,
        metric: str,
        params: Params,
        values: Sequence[Counted],
        if_perfect: Sequence[Counted] = (),
        readings: Sequence[Reading] = (),
    ) -> None:
        self.comparer(params, values).compare(metric, values, if_perfect, readings)


def measure_selection(
    result: Result, grouping: Grouping, rule: Rule, decided: Ints, favored: Sequence[int], params: Params
) -> Measurer:
    """Measure who gets a favorable decision, which is any of the `favored` classes, and the criteria built on that."""
    labelled = grouping.data.roles.label is not None
    confusions = grouping.split.confusions(decided, *favored)
    readings = Readings(grouping, decided, favored)
    selection = rates(confusions, SELECTION)
    other_selections = readings.of_favorable(partial(rates, rate=SELECTION))
    measurer = Measurer(result, grouping, rule, selection)
    if_perfect = rates(confusions, LABELLED["prevalence"]) if labelled else ()
    measurer.compare("selection_rate", params, selection, if_perfect, other_selections)
    if not grouping.attributes:
        return measurer

    comparer = measurer.comparer(params)
    comparer.contrast("demographic_parity_difference", "difference", selection, readings=other_selections)
    best_off = Comparer(result, grouping, params, grouping.extreme(selection, max), chosen=True)
    best_off.contrast("four_fifths_ratio", "ratio", selection, readings=other_selections)
    if labelled:
        opportunity = partial(rates, rate=LABELLED["tpr"])
        others = readings.of_favorable(opportunity)
        comparer.contrast("equal_opportunity_difference", "difference", opportunity(confusions), readings=others)
    if len(grouping.attributes) == 1:
        _measure_extremes(result, grouping, confusions, params | {"attribute": grouping.columns[0]})
    return measurer


def measure_class(
    result: Result,
    grouping: Grouping,
    rule: Rule,
    decided: Ints,
    positive: int,
    favorable: int | None,
    params: Params,
) -> Measurer:
    """Measure one class against the rest. `favorable` is None where other classes are those that people want."""
    confusions = grouping.split.confusions(decided, positive)
    readings = Readings(grouping, decided, [positive])
    if favorable is None:
        measurer = Measurer(result, grouping, rule, rates(confusions, SELECTION))
    else:
        measurer = measure_selection(result, grouping, rule, decided, [favorable], params)

    def compare(metric: str, rate: Rate) -> None:
        # Filling the gaps all one way bounds only a rate whose denominator does not depend on the decisions.
        others = readings.of(partial(rates, rate=rate)) if metric in _BOUNDED_BY_FILLING else []
        measurer.compare(metric, params, rates(confusions, rate), readings=others)

    compare("positive_rate", POSITIVE_RATE)
    if grouping.attributes:
        selected = [confusion.mass(POSITIVE_DECISIONS) for confusion in confusions]
        everyone = sum(selected, Mass())
        shares = [(everyone.share(part, "nobody was called positive"), int(everyone.rows)) for part in selected]
        measurer.compare("ppr", params, shares)
    if grouping.data.roles.label is None:
        return measurer

    for metric, rate in LABELLED.items():
        compare(metric, rate)
    measurer.compare("f1", params, [confusion.f1() for confusion in confusions])
    comparer = measurer.comparer(params)
    neutrals: dict[Kind, float] = {"difference": 0, "ratio": 1} if grouping.attributes else {}
    for kind, neutral in neutrals.items():
        true, false = (comparer.contrasts(kind, rates(confusions, LABELLED[name])) for name in ("tpr", "fpr"))
        odds = [(farthest_of([t, f], neutral), m + n) for (t, m), (f, n) in zip(true, false, strict=True)]
        comparer.record_against(f"equalized_odds_{kind}", odds)
    return measurer


def _measure_extremes(result: Result, grouping: Grouping, favored: Sequence[Confusion], params: Params) -> None:
    """The criteria as fairlearn gives them: one number a column, from its highest and lowest group."""

    def extremes(rate: Rate) -> tuple[Measured, Measured]:
        values = [measured for measured, _ in rates(favored, rate)]
        return extremes_of("widest_gap", values), extremes_of("lowest_ratio", values)

    found = dict(zip(("demographic_parity_difference", "demographic_parity_ratio"), extremes(SELECTION), strict=True))
    if grouping.data.roles.label is not None:
        true, false = extremes(LABELLED["tpr"]), extremes(LABELLED["fpr"])
        found["equal_opportunity_difference"] = true[0]
        found["equalized_odds_difference"] = farthest_of([true[0], false[0]], 0)
        found["equalized_odds_ratio"] = farthest_of([true[1], false[1]], 1)
    for metric, measured in found.items():
        result.add(metric, measured, sum(grouping.rows), params=params)
