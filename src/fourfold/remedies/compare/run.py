"""Each later audit against the first, with intervals that hold jointly across them all."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from fourfold.errors import InputError, quote
from fourfold.policy.judge import judge
from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.policy import Policy
from fourfold.remedies.compare.counting import counting, is_overall
from fourfold.remedies.compare.gain import gain, ideal_of
from fourfold.remedies.compare.matching import keyed, obstacle, refuse_if_unlike, without_the_input
from fourfold.remedies.compare.pairing import Rows, correlation, why_unpaired
from fourfold.remedies.compare.premises import open_questions
from fourfold.remedies.compare.result import Against, Change, Compared, Direction, Gap, Ideal, Question, Side
from fourfold.remedies.compare.sameness import may_share_rows, same_rows
from fourfold.report.words import Words
from fourfold.stats.intervals import ALPHA, Interval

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


def _match(first: Record, later: Record) -> tuple[list[_Match], list[Gap]]:
    own, theirs, words = keyed(first), keyed(later), Words(first)
    counted = counting(first, later) | counting(later, first)
    matches, lost, blocking = [], Counter[tuple[str, str]](), set()
    for key, finding in own.items():
        twin = theirs.get(key)
        if twin is None and (cleared := without_the_input(first, later, finding)):
            matches.append(_Match(finding, cleared, "low", id(finding) in counted))
            continue
        counts = id(finding) in counted or id(twin) in counted
        if finding.basis is None or (ideal := ideal_of(finding, words.metric(finding).unit)) is None:
            continue
        if (reason := obstacle(first, later, finding, twin)) is None and twin:
            matches.append(_Match(finding, twin, ideal, counts))
        elif counts and reason:
            lost[finding.check, reason] += 1
            # A search finds other things each time, and a rare group may be absent; a check that is gone is not that.
            ran = any(run.id == finding.check and run.status == "done" for run in later.checks)
            slight = finding.exploratory or finding.check == "fairness.contexts" or first.policy.is_small(finding)
            if (finding.verdict != "info" or is_overall(finding)) and not (ran and slight):
                blocking.add((finding.check, reason))
    for key, finding in theirs.items():
        if finding.basis and finding.verdict != "info" and (key not in own or own[key].basis is None):
            fails = "fails in" if finding.verdict == "fail" else "is gated in"
            reason = f"the first audit has nothing to set against what {fails} the later one"
            lost[finding.check, reason] += 1
            if finding.verdict == "fail" and _found_no_failure(first, later, finding.check):
                blocking.add((finding.check, reason))
    gaps = [Gap(check=at[0], reason=at[1], findings=count, blocks=at in blocking) for at, count in lost.items()]
    named = {gap.check for gap in gaps if gap.blocks}
    gaps += [
        Gap(check=run.id, reason=f"the later audit's check crashed: {run.reason}", findings=0, blocks=True)
        for run in later.checks
        if run.status == "error" and run.id not in named
    ]
    return matches, sorted(gaps, key=lambda gap: not gap.blocks)


def _found_no_failure(first: Record, later: Record, check: str) -> bool:
    """Return whether the first audit ran this check, for the same protected columns, and nothing failed in it."""
    ran = any(run.id == check and run.status == "done" for run in first.checks)
    failed = any(finding.check == check and finding.verdict == "fail" for finding in first.findings)
    return ran and not failed and _protected(first) == _protected(later)


def _protected(record: Record) -> set[str]:
    return {column.name for column in record.protected}


def _against(
    name: str, first: Record, later: Record, matches: list[_Match], gaps: list[Gap], alphas: Mapping[bool, float]
) -> Against:
    same = same_rows(first, later)
    pairable = same and why_unpaired(first, later) is None
    # Rows that may be shared leave the correlation unknown, and other rows make it 0.
    unpaired = None if same or may_share_rows(first, later) else 0.0
    first_rows, later_rows = Rows(first), Rows(later)
    words = Words(first)
    changes = []
    for match in matches:
        one = first_rows.terms(match.before) if pairable else None
        other = later_rows.terms(match.after) if one else None
        together = correlation(one, other, first_rows.whole and later_rows.whole) if one and other else unpaired
        changes.append(_change(match, words, together, other is not None, alphas[match.counts]))

    counted = [change for change in changes if change.counts]
    questions = open_questions(first, later)
    worse = any(change.direction == "worse" for change in counted) or any(each.regression for each in questions)
    incomplete = not counted or any(gap.blocks for gap in gaps) or any(each.blocks for each in questions)
    return Against(
        name=name,
        verdict="regression" if worse else "incomplete" if incomplete else "no regression",
        summary=_summary(counted, gaps, questions),
        questions=questions,
        notes=_notes(first, later, same, counted),
        gaps=gaps,
        changes=changes,
    )


def _summary(counted: list[Change], gaps: list[Gap], questions: list[Question]) -> str:
    sentences = []
    if opened := [question.premise.sentence for question in questions if question.regression]:
        sentences += ["A premise that was settled is now open.", *opened]
    elif questions:
        sentences.append("An audit's verdict rests on an open question.")
    tally = Counter(change.direction for change in counted)
    if counted:
        sentences.append(
            f"Of {len(counted):,} measures that count, {tally['worse']:,} got worse, {tally['better']:,} got better, "
            f"{tally['unclear']:,} cannot be told apart and {tally['same']:,} did not change."
        )
    else:
        sentences.append("No measure that counts could be compared.")
    if blocked := sorted({gap.check for gap in gaps if gap.blocks}):
        sentences.append(f"A regression could hide in {', '.join(blocked)}, which could not be compared in full.")
    if any(question.blocks and not question.regression for question in questions):
        sentences.append("A regression could hide behind the open question.")
    return " ".join(sentences)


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
        pillar="performance" if is_overall(before) else before.pillar,
    )


def _notes(first: Record, later: Record, same: bool, counted: list[Change]) -> list[str]:
    notes, paired = [], sum(change.paired for change in counted)
    if not same and (first.redacted or later.redacted) and may_share_rows(first, later):
        notes.append("A redacted audit does not show which rows it read, so the intervals are unpaired, and wider.")
    elif not same:
        data = "may be of different data" if may_share_rows(first, later) else "are of different data"
        notes.append(
            f"The audits {data}, so the intervals are unpaired, and a change may come from the rows "
            "and not from the model."
        )
        if first.modality == "table" and any(change.pillar == "robustness" for change in counted):
            notes.append("Unless the option scale gives each column's own, attack budgets follow each table's spread.")
    elif reason := why_unpaired(first, later):
        notes.append(f"{reason}, so the intervals are unpaired, and wider.")
    elif paired < len(counted):
        notes.append(
            f"The rows are the same, and {paired:,} of {len(counted):,} intervals are paired. The records hold no "
            "outcome by row for the rest, whose intervals are unpaired, and wider."
        )
    if _protected(first) != _protected(later):
        notes.append("The protected columns differ, and attacks on a table leave those alone.")
    return notes
