"""Group fairness on both sides of a market: the places of those who are ranked, and the results of those who search."""

from copy import copy
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.comparison import Comparer, Grouping, groupings, measure_shares
from fourfold.checks.fairness.graded import group_table
from fourfold.checks.fairness.measures import METRICS as SHARED_METRICS
from fourfold.checks.fairness.measures import with_contrasts
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.parts import MIN_STRATUM_ROWS, MIN_STRATUM_SHARE, Strata, is_small_stratum
from fourfold.data.tally import Counted
from fourfold.errors import quote
from fourfold.record.basis import Undefined
from fourfold.record.evidence import View
from fourfold.record.finding import Metric
from fourfold.tasks.ranking.competition import Competition
from fourfold.tasks.ranking.estimators import mean_quality
from fourfold.tasks.ranking.lists import RankedData, ranked
from fourfold.tasks.ranking.performance import NDCG_MEANING
from fourfold.tasks.ranking.premises import whole_lists_premise
from fourfold.tasks.ranking.task import NAME

_POOLED = "The share in the top, over all the group's rows. It is lower for a group that is in longer lists."
_WITHIN = "The group's chance of the top over the reference's, within the same queries."
_SENTENCE = "Within the same queries, $group reaches the top $value times as often as $reference."
METRICS = {
    "group_share": SHARED_METRICS["group_share"],
    "selection_rate": Metric(title="Selection rate", meaning=_POOLED, direction="higher"),
    "selection_rate_ratio": Metric(title="Selection rate ratio", meaning=_WITHIN, unit="ratio", sentence=_SENTENCE),
    "four_fifths_ratio": Metric(
        title="Four-fifths (impact) ratio",
        meaning="The group's chance of the top over that of the best-off group, within the same queries.",
        unit="ratio",
        sentence=_SENTENCE,
    ),
    "flag_rate": Metric(title="Flag rate", meaning=f"Where the top is a bad place. {_POOLED}", direction="lower"),
    "flag_rate_ratio": Metric(title="Flag rate ratio", meaning=_WITHIN, unit="ratio", sentence=_SENTENCE),
    "relevant_rate_ratio": Metric(
        title="Ratio among the relevant",
        meaning="The selection rate ratio among only the rows that are truly relevant, which allows for merit.",
        unit="ratio",
        sentence="Among relevant rows of one query, $group reaches the top $value times as often as $reference.",
    ),
    "exposure_ratio": Metric(
        title="Exposure ratio",
        meaning="The group's mean attention, 1 / log2(1 + place), over the reference's, within the same queries.",
        unit="ratio",
        sentence="Within the same queries, $group gets $value times the exposure of $reference.",
    ),
} | with_contrasts("ndcg", "NDCG", NDCG_MEANING, "number", direction="higher")
_OF_TOP = ["selection_rate", "flag_rate", "selection_rate_ratio", "flag_rate_ratio"]
_GATED_OF_TOP = ("selection_rate_ratio", "flag_rate_ratio")
_OF_STRATA = [*_OF_TOP, "four_fifths_ratio", "ndcg", "ndcg_ratio"]


class RankingGroupOptions(Options):
    intersections: Annotated[int, Field(ge=1, le=4)] = 2
    """How many protected columns to cross at most; 1 crosses none."""


def run(job: Job, options: RankingGroupOptions) -> Result:
    result = Result(job.check)
    data = ranked(job)
    references = _measure(result, data, options.intersections, draws=not data.for_monitor)
    if data.reading.cut_at is not None and any(finding.metric in _GATED_OF_TOP for finding in result.findings):
        result.premises.append(whole_lists_premise(data.reading.cut_at))
    if data.strata:
        _measure_strata(result, data, data.strata, references)
    if (data.lists.places.tied > 1).any():
        result.notes.append("Rows that tie share their places equally.")
    return result


def _measure(result: Result, data: RankedData, depth: int, draws: bool) -> dict[str, int]:
    """Measure each protected column and crossing, and return the code of each column's reference group."""
    reading = data.reading
    references = {}
    for grouping in groupings(data.by_row(), depth, result):
        are_searchers = {attribute in reading.of_searchers for attribute in grouping.attributes}
        if len(are_searchers) > 1:
            continue
        measure_shares(result, grouping)
        if are_searchers == {True}:
            _measure_searchers(result, grouping, data)
        else:
            competition = Competition(result, grouping, data.lists, reading)
            for top in reading.tops:
                competition.measure_top(top)
            if reading.top_is_good:
                competition.measure_exposure()
            result.evidence += _tables(grouping, data)
            if draws and len(grouping.attributes) == 1:
                result.evidence += competition.curve(reading.tops[0])
        if len(grouping.attributes) == 1:
            [references[grouping.columns[0]]] = grouping.split.keys[grouping.reference]
    return references


def _tables(grouping: Grouping, data: RankedData) -> list[View]:
    caption = "A rate pools all queries, and is lower in long lists. The ratios compare rows of the same query."
    tables = [
        group_table(grouping, "Selection", [*_OF_TOP, "relevant_rate_ratio"]).model_copy(
            update={"params": {"top": top}, "caption": caption}
        )
        for top in data.reading.tops
    ]
    return [*tables, group_table(grouping, "Exposure", ["exposure_ratio"])]


def _measure_searchers(result: Result, grouping: Grouping, data: RankedData) -> None:
    """Record the NDCG of each group's queries, or that there is nothing to compare the groups by."""
    if data.roles.label is None:
        if len(grouping.attributes) == 1:
            unmeasured = Undefined(
                f"no query holds two groups of {quote(grouping.columns[0])}, so none compete; if it describes those "
                "who search, add each row's relevance with --label"
            )
            about = grouping.about(grouping.reference, {})
            result.add("ndcg_ratio", unmeasured, grouping.rows[grouping.reference], **about)
        return
    by_group = [data.lists[np.flatnonzero(grouping.split.member == group)] for group in range(len(grouping.groups))]
    for top in data.reading.tops:
        judged = [lists[lists.judged_queries(top)] for lists in by_group]
        values: list[Counted] = [(mean_quality(own.ndcg[top], own.query, own.people), len(own.query)) for own in judged]
        Comparer(result, grouping, {"top": top}, grouping.reference).record_with_contrasts("ndcg", values)
    result.evidence.append(group_table(grouping, "The quality of results", ["ndcg", "ndcg_ratio"]))


def _measure_strata(result: Result, data: RankedData, strata: Strata, references: dict[str, int]) -> None:
    """Record the main findings again for each value of --by, against the references of the whole table."""
    pinned = copy(data)
    pinned.references = references
    codes = strata.codes(data.source.take(np.arange(data.source.height), [strata.column])[strata.column])
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        share = len(rows) / len(codes)
        of_stratum = Result(result.check)
        _measure(of_stratum, pinned.subset(rows), depth=1, draws=False)
        for finding in of_stratum.findings:
            update = {
                "params": finding.params | {"stratum": strata.names[code]},
                "share": (finding.share or 0) * share,
                "exploratory": is_small_stratum(len(rows), share) or finding.value is None,
            }
            if finding.metric in _OF_STRATA:
                result.findings.append(finding.model_copy(update=update))
        title = f"{strata.column} = {strata.names[code]}"
        for attribute in data.attributes:
            result.evidence.append(
                View(
                    title=f"{title}, by {attribute.name}",
                    style="table",
                    metrics=[metric for metric in _OF_STRATA if metric != "four_fifths_ratio"],
                    columns=[attribute.name],
                    params={"stratum": strata.names[code]},
                    fold=f"Each {strata.column}",
                )
            )
    result.notes.append(
        f"Each value of {quote(strata.column)} is judged too. One with under {MIN_STRATUM_ROWS} rows, under "
        f"{MIN_STRATUM_SHARE:.0%} of all rows or only one group cannot hold back a pass."
    )


CHECK = Check(
    id="fairness.groups",
    title="Group fairness",
    question="Do some groups get lower places, or worse results when they search?",
    needs=["groups"],
    options=RankingGroupOptions,
    metrics=METRICS,
    run=run,
    modalities=(NAME,),
    params=["stratum"],
    clustered=True,
)
