"""A monitor's verdict, and the words that it leads with."""

from collections.abc import Sequence

from fourfold.monitoring.measuring import CHECKS
from fourfold.monitoring.options import MonitorOptions
from fourfold.monitoring.result import Alarm, MonitorRecord, PeriodSummary, Point, Watch
from fourfold.monitoring.state import State
from fourfold.monitoring.watching import Timeline, is_open, standing_of
from fourfold.record import numbers
from fourfold.record.audit import Measurements
from fourfold.record.names import capital, join_names
from fourfold.record.policy import Policy
from fourfold.record.premise import Premise, Scope
from fourfold.version import __version__

_MATURE = "mature_outcomes"
_KINDS = ("gate", "baseline", "drift")
_STANDINGS = ("outside", "unclear", "unwatched", "inside")
_MIN_COUNTED = 0.1


def outcomes_premise(state: State, options: MonitorOptions, revised: Sequence[str]) -> list[Premise]:
    """Return the premise that the true outcomes were final when they were counted, if any were."""
    scope = {(measure.check, measure.metric) for measure in state.measures if measure.needs_outcomes}
    if not scope:
        return []
    if revised:
        return [
            Premise(
                id=_MATURE,
                status="open",
                sentence=f"The true outcomes of {join_names(revised[-3:])} have changed since they were counted.",
                question="After how many days is everyone's outcome final?",
                setting="outcome_days",
                answer="Count them again with --outcome-days N and another --state.",
                scope=[Scope(check=check, metrics=[metric]) for check, metric in sorted(scope)],
                explains_failure=True,
            )
        ]
    if options.outcome_days is not None:
        sentence = f"A period's true outcomes are counted {options.outcome_days:,} days after its end."
        return [Premise(id=_MATURE, status="given", sentence=sentence, setting="outcome_days")]
    sentence = "The true outcomes that are filled in are taken to be final."
    answer = "If some surface later, as defaults do, add --outcome-days N."
    return [
        Premise(
            id=_MATURE,
            status="immaterial",
            sentence=sentence,
            setting="outcome_days",
            answer=answer,
            stated=True,
            settled_by="no_failure",
        )
    ]


def build_record(
    state: State,
    timeline: Timeline,
    audit: Measurements,
    policy: Policy,
    watches: Sequence[Watch],
    notes: Sequence[str],
    is_kept_out: bool,
) -> MonitorRecord:
    """Return the record. With `is_kept_out`, an open question kept the new periods out of the state."""
    watches = sorted(watches, key=_precedence)
    awaited = {premise for watch in watches for alarm in watch.held_alarms for premise in alarm.awaits}
    has_alarm = any(watch.standing_alarms for watch in watches)
    headline = "Alarm" if has_alarm else "Open question" if awaited or is_kept_out else "No alarm"
    warnings = list(audit.warnings)
    if is_kept_out:
        warnings.append("The new periods were not added to the state, since the answer could change their counts.")
    if state.periods and audit.protected and not any(watch.kind == "gate" for watch in watches):
        warnings.append("No gap between groups is watched, since these rows give none that the policy gates.")
    if state.person and state.periods and state.periods[-1].counted < _MIN_COUNTED * state.periods[-1].rows:
        last = state.periods[-1]
        warnings.append(
            f"Only {last.counted:,} of the {last.rows:,} rows of {timeline.names[-1]} are of new people, so a change "
            "for those who came before would not show. Audit that period by itself for them."
        )
    premises = _premises(state, timeline, audit, policy, awaited)
    has_question = any(premise.status == "open" for premise in premises)
    return MonitorRecord(
        verdict="fail" if has_alarm else "inconclusive",
        headline=headline if state.periods else "Nothing to judge yet",
        summary=_summary(state, timeline, watches, has_question),
        needs_answer=bool(awaited) or is_kept_out,
        title=audit.title,
        created=audit.created,
        version=__version__,
        data=audit.data.reading.name,
        policy=policy.name,
        unit=state.unit,
        horizon=timeline.horizon,
        redacted=audit.redacted,
        periods=[
            PeriodSummary(
                period=timeline.names[index],
                rows=period.rows,
                counted=period.counted,
                has_outcomes=period.outcomes is not None,
                version=period.version,
                is_restart=index in timeline.restarts,
            )
            for index, period in enumerate(state.periods)
        ],
        premises=premises,
        warnings=warnings,
        notes=[*notes, *_unwatched_gates(state, audit, policy, watches)],
        watches=watches,
    )


def _precedence(watch: Watch) -> tuple[object, ...]:
    """Order alarms first, and of those the gates of large groups. Columns go by how far they have moved."""
    size = -watch.recent.value if watch.recent and watch.kind == "drift" else -sum(point.n for point in watch.points)
    standing = 0 if watch.standing_alarms or watch.kind == "drift" else _STANDINGS.index(watch.standing)
    is_of_unknown = None in watch.group.values()
    first = not watch.standing_alarms, not watch.held_alarms, _KINDS.index(watch.kind), watch.is_minor, is_of_unknown
    return *first, standing, size, watch.title


def _premises(
    state: State, timeline: Timeline, audit: Measurements, policy: Policy, awaited: set[str]
) -> list[Premise]:
    """Return this run's premises, and the latest of those that single periods of the present model left in doubt."""
    of_periods = {}
    for index in timeline.models[-1]:
        for doubt in state.periods[index].doubts:
            if doubt.id in awaited or index >= len(timeline.names) - timeline.baseline:
                sentence = f"In {timeline.names[index]}: {doubt.sentence}"
                of_periods[doubt.id] = doubt.model_copy(update={"sentence": sentence, "stated": True})
    return [
        premise.model_copy(update={"status": "open"}) if premise.id in awaited or is_open(premise, policy) else premise
        for premise in (*audit.premises, *of_periods.values())
    ]


def _unwatched_gates(state: State, audit: Measurements, policy: Policy, watches: Sequence[Watch]) -> list[str]:
    """Return notes on what the policy gates or insists on, and the monitor does not follow."""
    rules = [rule for rule in policy.rules if rule.gate and rule.applies_to(audit)]
    lacking = [
        ", ".join(rule.metrics)
        for rule in rules
        if rule.check in CHECKS and not rule.optional and state.periods
        if not any(rule.names(watch.check, watch.metric) for watch in watches)
    ]
    notes = [f"The policy gates {join_names(lacking)}, which these rows do not give."] if lacking else []
    if state.periods and not audit.protected:
        notes.append("No groups are compared; name their columns with --protected.")
    if any(rule.check not in CHECKS for rule in rules):
        notes.append("Hidden subgroups, privacy, robustness and explanations are not followed. They need an audit.")
    return notes


def _summary(state: State, timeline: Timeline, watches: Sequence[Watch], has_question: bool) -> str:
    if not state.periods:
        return f"No {state.unit} of the log has ended yet."
    unit = state.unit
    periods = f"{len(timeline.names):,} {unit}{'s' * (len(timeline.names) != 1)}"
    if alarmed := [watch for watch in watches if watch.standing_alarms]:
        first = min(watch.standing_alarms[0].period for watch in alarmed)
        verb = "has" if len(alarmed) == 1 else "have"
        return (
            f"{len(alarmed):,} of {len(watches):,} measures {verb} raised an alarm in {periods}, the first in {first}."
        )
    if any(watch.held_alarms for watch in watches):
        return f"An alarm depends on the answer. No other was raised in {periods}."
    earlier = " that still stands" if any(watch.alarms for watch in watches) else ""
    text = f"No alarm{earlier} in {periods}, which is not a pass."
    gated = [watch for watch in watches if watch.kind == "gate" and not watch.is_minor]
    if gated and not has_question:
        inside = sum(watch.standing == "inside" for watch in gated)
        text += f" Lately {inside:,} of {len(gated):,} gated measures are shown to be inside their bands."
    outside = next((watch for watch in watches if _is_outside(watch)), None)
    if outside:
        text += f" Outside its band lately: {outside.title}, at {point_in_words(outside, outside.recent)}."
    if unwatched := sum(watch.standing == "unwatched" and watch.recent is not None for watch in gated):
        remedy = (
            "Audit the whole log instead" if unit == "quarter" else "Give a longer --period, or audit the whole log"
        )
        text += f" For {unwatched:,} of the gated measures, a {unit} holds too little for any alarm. {remedy}."
    return text


def _is_outside(watch: Watch) -> bool:
    """Return whether a measure was lately outside its band, as a gate may be whose periods are too small to alarm."""
    if watch.kind == "gate" and not watch.is_minor:
        return standing_of(watch.recent) == "outside"
    return watch.kind != "drift" and watch.standing == "outside"


def band_in_words(watch: Watch, band: tuple[float | None, float | None] | None) -> str:
    """Return a band as in "0.8 to 1.25", with a baseline's edges rounded as its values are."""
    write = numbers.number if watch.kind == "baseline" else numbers.edge
    low, high = (None if edge is None else write(edge, watch.unit) for edge in band or (None, None))
    if low is None and high is None:
        return "not set yet"
    text = f"at most {high}" if low is None else f"at least {low}" if high is None else f"{low} to {high}"
    return text + numbers.unit_suffix(watch.unit)


def point_in_words(watch: Watch, point: Point | None) -> str:
    """Return a value with its interval, as in "0.85 (0.77 to 0.92)"."""
    if point is None:
        return "no value"
    value = numbers.number(point.value, watch.unit) + numbers.unit_suffix(watch.unit)
    return f"{value} ({numbers.span(point.low, point.high, watch.unit)})"


def alarm_in_words(watch: Watch, alarms: Sequence[Alarm]) -> tuple[str, str]:
    """Return what the first of a measure's alarms found, and then when it came and how far off the measure was."""
    first = alarms[0]
    periods = first.period if first.began == first.period else f"{first.began} to {first.period}"
    sentence = f"{first.period if watch.kind == 'drift' else periods}: {first.sentence}"
    detail = f"{'Held back' if first.awaits else 'Alarm'} in {first.period}"
    if len(alarms) > 1:
        again = f"{len(alarms) - 1:,} more times up to" if len(alarms) > 2 else "again in"
        detail += f", and {again} {alarms[-1].period}"
    is_from_start = bool(watch.points) and first.began <= watch.points[0].period
    detail += f"; it probably began in {first.began}{' or earlier' if is_from_start else ''}."
    if first.since and watch.kind != "drift":
        source = "the band" if watch.kind == "gate" else "the band around the first periods"
        band = band_in_words(watch, first.since.band)
        detail += f" {capital(watch.title)}: {point_in_words(watch, first.since)}; {source} is {band}."
    return sentence, detail


def delays_in_words(watch: Watch, unit: str) -> str:
    """Return how long a breach would take to raise an alarm, as in "0.7 in about 4 months, 0.6 in about 2"."""
    return "; ".join(
        f"{numbers.edge(delay.value, watch.unit)}{numbers.unit_suffix(watch.unit)} "
        + (
            "perhaps never"
            if delay.periods is None
            else f"in about {delay.periods:,} {unit}{'s' * (delay.periods > 1)}"
        )
        for delay in watch.delays
    )
