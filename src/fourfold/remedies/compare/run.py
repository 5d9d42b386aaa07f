"""Each later audit against the first, with intervals that hold jointly across them all."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from fourfold.errors import InputError, quote
from fourfold.policy import rules
from fourfold.policy.judge import judge
from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.policy import Policy
from fourfold.remedies.compare.gain import gain, ideal_of
from fourfold.remedies.compare.matching import keyed, obstacle, refuse_if_unlike
from fourfold.remedies.compare.pairing import Rows, correlation
from fourfold.remedies.compare.result import Against, Change, Compared, Direction, Gap, Ideal, Side
from fourfold.report.words import Words
from fourfold.stats.intervals import ALPHA, Interval

_PERFORMANCE = ("accuracy", "balanced_accuracy", "mae", "rmse", "iou", "quality", "correct")
_ROUNDING = 1e-9


class _Match(NamedTuple):
    before: Finding
    after: Finding
    ideal: Ideal
    counts: bool


def compare_records(records: Mapping[str, Record], policy: Policy | None = None) -> Compared:
    """`records` go by the names to call them, and the first is the baseline."""
    if len(records) < 2:
        raise InputError("a comparison needs at least two audits; give the baseline first, then the others")
    base, *others = records
    for name in others:
        refuse_if_unlike(records[base], records[name], (base, name))
    chosen = policy or records[base].policy
    judged = {name: own if own.policy == chosen else judge(own, chosen) for name, own in records.items()}
    notes = []
    if again := [quote(name) for name in records if judged[name] is not records[name]]:
        whose = "" if policy else ", which is the first audit's"
        notes.append(f"All are judged by the {chosen.name} policy{whose}; {' and '.join(again)} had another.")

    matched = {name: _match(judged[base], judged[name]) for name in others}
    # Bonferroni's level, for the measures that count and apart from them for the rest.
    sizes = Counter[bool]()
    for match in (match for matches, _ in matched.values() for match in matches):
        sizes[match.counts] += match.before.chosen_from
    alphas = {counts: ALPHA / size for counts, size in sizes.items()}
    return Compared(
        policy=chosen.name,
        notes=notes,
        audits=[_side(name, record) for name, record in judged.items()],
        comparisons=[_against(name, judged[base], judged[name], *matched[name], alphas) for name in others],
    )


def _side(name: str, record: Record) -> Side:
    return Side(
        name=name,
        model=record.model.name if record.model else None,
        data=record.data.reading.name,
        created=record.created,
        verdict=record.verdict,
        scores=record.scores,
        pillars={str(pillar): standing.verdict for pillar, standing in record.pillars.items()},
    )


def _counting(record: Record) -> set[int]:
    """The identities of the findings that are gated, scored or overall performance."""
    policy, found = record.policy, set()
    for finding, places in zip(record.findings, rules.matches(record, policy), strict=True):
        scored = next((score for at in places if (score := policy.rules[at].score) is not None), False)
        overall = finding.pillar == "performance" and finding.metric in _PERFORMANCE and "class" not in finding.params
        if finding.verdict != "info" or scored or overall:
            found.add(id(finding))
    return found


def _match(first: Record, later: Record) -> tuple[list[_Match], list[Gap]]:
    own, theirs, words = keyed(first), keyed(later), Words(first)
    counting = _counting(first) | _counting(later)
    matches, lost, blocking = [], Counter[tuple[str, str]](), set()
    for key, finding in own.items():
        twin = theirs.get(key)
        counts = id(finding) in counting or id(twin) in counting
        if finding.basis is None or (ideal := ideal_of(finding, words.metric(finding).unit)) is None:
            continue
        if (reason := obstacle(first, later, finding, twin)) is None and twin:
            matches.append(_Match(finding, twin, ideal, counts))
        elif counts and reason:
            lost[finding.check, reason] += 1
            # A search finds other things each time, and a rare group may be absent; a check that is gone is not that.
            ran = any(run.id == finding.check and run.status == "done" for run in later.checks)
            slight = finding.exploratory or finding.check == "fairness.contexts" or first.policy.is_small(finding)
            if (finding.verdict != "info" or finding.pillar == "performance") and not (ran and slight):
                blocking.add((finding.check, reason))
    for key, finding in theirs.items():
        if finding.basis and finding.verdict != "info" and (key not in own or own[key].basis is None):
            fails = "fails in" if finding.verdict == "fail" else "is gated in"
            lost[finding.check, f"the first audit has nothing to set against what {fails} the later one"] += 1
    gaps = [Gap(check=at[0], reason=at[1], findings=count, blocks=at in blocking) for at, count in lost.items()]
    named = {gap.check for gap in gaps if gap.blocks}
    gaps += [
        Gap(check=run.id, reason=f"the later audit's check crashed: {run.reason}", findings=0, blocks=True)
        for run in later.checks
        if run.status == "error" and run.id not in named
    ]
    return matches, sorted(gaps, key=lambda gap: not gap.blocks)


def _against(
    name: str, first: Record, later: Record, matches: list[_Match], gaps: list[Gap], alphas: Mapping[bool, float]
) -> Against:
    a, b = first.data, later.data
    same = a.reading.sha256 is not None and (a.reading.sha256, a.rows) == (b.reading.sha256, b.rows)
    rows, words, changes = (Rows(first), Rows(later)), Words(first), []
    for match in matches:
        one = rows[0].terms(match.before) if same else None
        other = one and rows[1].terms(match.after)
        together = correlation(one, other, rows[0].whole and rows[1].whole) if one and other else None
        changes.append(_change(match, words, together if same else 0.0, together is not None, alphas[match.counts]))

    counted = [change for change in changes if change.counts]
    tally, blocked = Counter(change.direction for change in counted), {gap.check for gap in gaps if gap.blocks}
    summary = (
        f"Of {len(counted):,} measures that count, {tally['worse']:,} got worse, {tally['better']:,} got better, "
        f"{tally['unclear']:,} cannot be told apart and {tally['same']:,} did not change."
        if counted
        else "No measure that counts could be compared."
    )
    if blocked:
        summary += f" A regression could hide in {', '.join(sorted(blocked))}, which could not be compared in full."
    return Against(
        name=name,
        verdict="regression" if tally["worse"] else "incomplete" if blocked or not counted else "no regression",
        summary=summary,
        notes=_notes(first, later, same, counted),
        gaps=gaps,
        changes=changes,
    )


def _change(match: _Match, words: Words, together: float | None, paired: bool, alpha: float) -> Change:
    before, after = match.before, match.after
    unit = words.metric(before).unit
    a, b = (side.basis.interval(alpha) for side in (before, after) if side.basis)
    found = gain(a, b, match.ideal, unit == "ratio", together)
    value, low, high = Interval(*(x if math.isfinite(x) else math.copysign(1e300, x) for x in found))
    direction: Direction = "better" if low > _ROUNDING else "worse" if high < -_ROUNDING else "unclear"
    shared = {name: value for name, value in before.params.items() if after.params.get(name) == value}
    return Change(
        check=before.check,
        metric=before.metric,
        group=before.group,
        params=shared,
        title=words.heading(before.model_copy(update={"params": shared})),
        unit=unit,
        ideal=match.ideal,
        before=a.value,
        after=b.value,
        verdicts=(before.verdict, after.verdict),
        gain=value,
        low=low,
        high=high,
        paired=paired,
        direction="same" if math.isclose(a.value, b.value, rel_tol=_ROUNDING, abs_tol=1e-15) else direction,
        counts=match.counts,
    )


def _notes(first: Record, later: Record, same: bool, counted: list[Change]) -> list[str]:
    notes, paired = [], sum(change.paired for change in counted)
    if not same:
        notes.append(
            "The audits are of different data, so the intervals are unpaired, and a change may come from the rows "
            "and not from the model."
        )
        if first.modality == "table" and any(change.pillar == "robustness" for change in counted):
            notes.append("Unless the option scale gives each column's own, attack budgets follow each table's spread.")
    elif first.redacted or later.redacted:
        notes.append("A redacted audit keeps no single rows, so the intervals are unpaired, and wider.")
    elif paired < len(counted):
        notes.append(
            f"The rows are the same, and {paired:,} of {len(counted):,} intervals are paired. The records hold no "
            "outcome by row for the rest, whose intervals are unpaired, and wider."
        )
    if {column.name for column in first.protected} != {column.name for column in later.protected}:
        notes.append("The protected columns differ, and attacks on a table leave those alone.")
    return notes
