"""The premises about who was lost or has no score, whether the risks say anything, and whether the event is good."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from fourfold.checks.performance.decides import MIN_SKILL
from fourfold.data.cuts import number
from fourfold.data.polarity import GOOD, UNCLEAR
from fourfold.data.values import key
from fourfold.errors import InputError, quote
from fourfold.record.basis import Measured, Undefined
from fourfold.record.finding import group_name
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Ints
from fourfold.stats.intervals import ALPHA
from fourfold.tasks.survival.censoring import CENSORED, EVENT, loss_trend
from fourfold.tasks.survival.cohort import Estimates
from fourfold.tasks.survival.dataset import EVENT_CLASS, NO_EVENT_CLASS, AuditedRows, Design, SurvivalDataset
from fourfold.tasks.survival.events import EventCoding
from fourfold.tasks.survival.task import CensoringName

CENSORING = "independent_censoring"
MAX_LOSS_GROUPS = 6
"""The largest groups of a column that have their own rate of loss in a measure of everyone. The others share one."""
_LOSS_ALPHA = 0.01
_MAX_UNSCORED = 0.05
_MIN_UNSCORED_ROWS = 10
_MEASURES = [Scope(check="performance.overall"), Scope(check="fairness.groups")]


def loss_groups(codes: Ints, limit: int = MAX_LOSS_GROUPS) -> Ints:
    """Return each row's place among the largest groups, with one more place for all the others."""
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.minimum(places[codes], limit)


def settle_censoring(data: SurvivalDataset, rows: AuditedRows, given: CensoringName | None) -> tuple[Design, Premise]:
    """Return the design with what the losses go by, and the premise that being lost says nothing more of the risk."""
    follow_up = rows.cohort.follow_up
    if given == "none":
        if lost := rows.cohort.count(follow_up.is_lost):
            raise InputError(f"{lost:,} people were last seen before the horizon; leave out --censoring none")
        return data.design, Premise(id=CENSORING, status="given", sentence="Nobody was lost.", setting="censoring")
    columns = [loss_groups(codes) for codes in rows.groups]
    as_one = np.zeros(len(follow_up), np.int64)
    group_trends = [
        (abs(loss_trend(follow_up, (codes == code).astype(np.float64), as_one)), index)
        for index, codes in enumerate(columns)
        for code in np.unique(codes)
    ]
    strongest, index = max(group_trends, default=(0.0, 0))
    design = data.design
    uneven = ""
    if strongest > _critical_z(len(group_trends)):
        design = replace(design, lost_by=index)
        uneven = (
            f" The groups of {quote(data.attributes[index].name)} were lost at different rates, which is allowed for."
        )
    if given is not None:
        like = "those of a similar risk in their group" if given == "by-risk" else "the rest of their group"
        sentence = f"Those who were lost to follow-up are taken to be like {like}.{uneven}"
        premise = Premise(id=CENSORING, status="given", sentence=sentence, setting="censoring")
        return replace(design, by_risk=given == "by-risk"), premise

    quantile = rankdata(rows.cohort.risk) / len(follow_up)
    trends = [loss_trend(follow_up, quantile, codes) for codes in columns or [as_one]]
    # Opposite trends in two groups would cancel out.
    trends += [
        loss_trend(follow_up[codes == code], quantile[codes == code], as_one[codes == code])
        for codes in columns
        for code in np.unique(codes)
    ]
    trend = max(trends, key=abs)
    if abs(trend) <= _critical_z(len(trends)):
        sentence = f"Within a group, being lost to follow-up is not seen to go with the stated risk.{uneven}"
        return design, Premise(id=CENSORING, status="tested", sentence=sentence, setting="censoring")
    premise = Premise(
        id=CENSORING,
        status="immaterial",
        sentence=f"People with a {'higher' if trend > 0 else 'lower'} risk were lost to follow-up sooner.{uneven}",
        question="Are those who were lost like the people of a similar risk who stayed?",
        setting="censoring",
        answer="Add --censoring by-risk if they are, or --censoring independent if they are like all of their group.",
        scope=_MEASURES,
        explains_failure=True,
        settled_by="all_pass",
    )
    return replace(design, is_censoring_in_doubt=True), premise


def _critical_z(tests: int) -> float:
    return float(-ndtri(_LOSS_ALPHA / 2 / max(tests, 1)))


def whole_cohort_premises(coding: EventCoding, given: CensoringName | None, comes_true: bool) -> list[Premise]:
    """Return the premise that a table in which nobody is censored is no extract of those who had an event."""
    if coding.names[CENSORED]:
        return []
    premise = Premise(
        id="whole_cohort",
        status="given" if given == "none" else "tested" if comes_true else "open",
        sentence=f"Every row ends in an event: {quote(coding.column)} shows nobody who was last seen without one.",
        question="Is this everyone who was given a risk, or only those who later had an event?",
        setting="censoring",
        answer="Add the rows of those who have had no event. If there are no such people, add --censoring none.",
        scope=_MEASURES,
        explains_failure=True,
    )
    return [premise]


def unfollowed_premises(data: SurvivalDataset, rows: AuditedRows) -> list[Premise]:
    """Return, for the first lines, which large groups were not followed to the horizon."""
    names = [
        group_name({attribute.name: attribute.groups[code]})
        for attribute, codes in zip(data.attributes, rows.groups, strict=True)
        for code in rows.cohort.unfollowed(codes)
    ]
    sentence = (
        f"Too few of those with {' or '.join(names)} were followed to the horizon, so their outcomes are not measured. "
        "An earlier horizon would take them in."
    )
    return [Premise(id="followed_groups", status="tested", sentence=sentence, stated=True)] if names else []


def ranks_premise(concordance: Measured) -> Premise:
    """Return the premise that the risks tell people apart. A constant is fair, robust and right on average."""
    sentence = "The concordance of the risks could not be measured."
    if not isinstance(concordance, Undefined):
        value, low, high = concordance.interval(ALPHA)
        figures = f"their concordance is {value:.2f} ({low:.2f} to {high:.2f}), and a constant's is 0.5"
        if low > 0.5 and 2 * value - 1 >= MIN_SKILL:
            return Premise(id="decides", status="tested", sentence=f"The risks do better than a constant: {figures}.")
        sentence = f"The risks are not shown to rank people better than chance: {figures}."
    return Premise(
        id="decides",
        status="open",
        sentence=sentence,
        question="Are these the risks that are really used, and are they read rightly?",
        setting="label",
        answer="Check that --label, --positive and --duration are the event that is predicted, and that a model gets "
        "its inputs as in its training. With few events, audit more rows or a later --horizon.",
        scope=[Scope(check=f"{pillar}.*") for pillar in ("performance", "fairness", "robustness", "explainability")],
    )


def coding_premise(coding: EventCoding, as_read: Estimates, swapped: Estimates) -> Premise:
    """Return the premise on the column of events, by which of its two readings the scores foretell better."""
    least, most = _skill(as_read.concordance)
    least_swapped, most_swapped = _skill(swapped.concordance)
    return coding.premise(is_supported=least > most_swapped, is_contradicted=least_swapped > max(most, MIN_SKILL))


def _skill(concordance: Measured) -> tuple[float, float]:
    """Return the least and the most that the concordance may differ from chance, in either direction."""
    if isinstance(concordance, Undefined):
        return 0.0, 0.0
    _, low, high = concordance.interval(ALPHA)
    return max(low - 0.5, 0.5 - high, 0.0), max(high - 0.5, 0.5 - low)


def unscored_premises(data: SurvivalDataset) -> list[Premise]:
    """Return an open premise where so many of a group have no score that the rest may not stand for it."""
    tally = data.tally
    if data.roles.blank_decision is not None:
        return []
    rows, counts = data.count_with([str(data.roles.score)], {"has_score": ~number(str(data.roles.score)).is_null()})
    is_blank = ~counts["has_score"].to_numpy()
    for attributes in [[], *([index] for index in range(len(tally.groups)))]:
        split = rows.split(attributes)
        for codes, blanks, everyone in zip(
            split.keys, split.total(rows.rows, is_blank), split.total(rows.rows), strict=True
        ):
            if blanks >= _MIN_UNSCORED_ROWS and blanks > _MAX_UNSCORED * everyone:
                group = {data.attributes[i].name: data.attributes[i].groups[codes[0]] for i in attributes}
                of_group = f" with {group_name(group)}" if group else ""
                premise = Premise(
                    id="missing_scores",
                    status="open",
                    sentence=f"{blanks:,.0f} of the {everyone:,.0f} rows{of_group} have no score.",
                    question="Is the model not used for those people?",
                    setting="blank_decision",
                    answer="Add --blank-decision skip if it is not, or else fill in their scores.",
                    scope=_MEASURES,
                )
                return [premise]
    return []


def favorable_class(coding: EventCoding, given: list[str]) -> tuple[str, Premise]:
    """Return which outcome is good for the person, with its premise. An event is taken to be bad by default."""
    is_good = coding.polarity == GOOD
    if given:
        events = {EVENT_CLASS, *map(key, coding.names[EVENT])}
        others = {NO_EVENT_CLASS, *map(key, coding.names[CENSORED])}
        named = set(map(key, given))
        if not (named <= events or named <= others):
            raise InputError(
                f"--favorable says whether the event is good; write {EVENT_CLASS} or {quote(NO_EVENT_CLASS)}"
            )
        is_good = named <= events
    is_assumed = not given and coding.polarity == UNCLEAR
    meaning = "good" if is_good else "bad"
    clue = "as was given" if given else "but nothing shows that it is" if is_assumed else "going by its name"
    premise = Premise(
        id="favorable",
        status="given" if given else "immaterial" if is_assumed else "tested",
        sentence=f"The event in {quote(coding.column)} is read as {meaning} for the person, {clue}.",
        question="Is the event good for the person, as a recovery is, or bad?",
        setting="favorable",
        answer=f"--favorable {EVENT_CLASS} or --favorable '{NO_EVENT_CLASS}'",
        stated=not given,
        scope=[Scope(check="fairness.*")],
        settled_by="no_failure" if is_assumed else None,
    )
    return EVENT_CLASS if is_good else NO_EVENT_CLASS, premise
