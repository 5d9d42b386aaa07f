"""Compares each later audit with the first, with intervals that hold jointly across them all."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from fourfold.errors import InputError, quote
from fourfold.policy.judge import judge
from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.names import join_names
from fourfold.record.policy import Policy
from fourfold.remedies.compare.gain import gain, ideal_of
from fourfold.remedies.compare.matching import (
    findings_by_key,
    require_same_outcome,
    why_incomparable,
    zero_for_dropped_input,
)
from fourfold.remedies.compare.pairing import StoredRows, correlation, may_share_rows, same_rows, why_unpaired
from fourfold.remedies.compare.regressions import counted_ids, open_questions, overall_performance
from fourfold.remedies.compare.result import (
    AuditSummary,
    BaselineComparison,
    ChangeDirection,
    ComparisonRecord,
    ComparisonVerdict,
    FindingChange,
    Ideal,
    NotCompared,
    OpenQuestion,
)
from fourfold.report.words import ReportWording
from fourfold.stats.intervals import ALPHA

_TOLERANCE = 1e-9


class _MatchedFinding(NamedTuple):
    before: Finding
    after: Finding
    ideal: Ideal
    counts: bool
    is_performance: bool


class _UnmatchedFinding(NamedTuple):
    check: str
    reason: str
    blocks: bool
    """Whether a regression may hide behind it."""


def compare_records(records: Mapping[str, Record], policy: Policy | None = None) -> ComparisonRecord:
    """Compare the records, which are keyed by the names to call them, with the first of them.

    Raise InputError if there are fewer than two, or they are not audits of the same outcome.
    """
    if len(records) < 2:
        raise InputError("a comparison needs at least two audits; give the baseline first, then the others")
    baseline, *others = records
    for name in others:
        require_same_outcome(records[baseline], records[name], (baseline, name))
    common_policy = policy or records[baseline].policy
    judged = {
        name: record if record.policy == common_policy else judge(record, common_policy)
        for name, record in records.items()
    }
    notes = []
    if judged_again := [quote(name) for name in records if judged[name] is not records[name]]:
        whose = "" if policy else ", which is the first audit's"
        names = " and ".join(judged_again)
        notes.append(f"All are judged by the {common_policy.name} policy{whose}; {names} had another.")

    first = judged[baseline]
    matched = {name: _match_findings(first, judged[name]) for name in others}
    # The findings that count are one family of tests for Bonferroni's correction, and the rest are another.
    family_sizes = Counter[bool]()
    for matches, _ in matched.values():
        for match in matches:
            family_sizes[match.counts] += match.before.chosen_from
    alphas = {counts: ALPHA / size for counts, size in family_sizes.items()}
    return ComparisonRecord(
        policy=common_policy.name,
        notes=notes,
        audits=[_audit_summary(name, record) for name, record in judged.items()],
        comparisons=[_compare_pair(name, first, judged[name], *matched[name], alphas) for name in others],
    )


def _audit_summary(name: str, record: Record) -> AuditSummary:
    return AuditSummary(
        name=name,
        model=record.model.name if record.model else None,
        data=record.data.reading.name,
        created=record.created,
        verdict=record.verdict,
        scores=record.scores,
        pillars={str(pillar): standing.verdict for pillar, standing in record.pillars.items()},
    )


def _match_findings(first: Record, later: Record) -> tuple[list[_MatchedFinding], list[NotCompared]]:
    """Return the findings that can be compared, and an account of those that count and cannot."""
    findings_before = findings_by_key(first)
    findings_after = findings_by_key(later)
    words = ReportWording(first)
    counted = counted_ids(first, later) | counted_ids(later, first)
    performance = {id(finding) for finding in overall_performance(first)}
    matches = []
    unmatched = []
    for key, finding in findings_before.items():
        counterpart = findings_after.get(key)
        is_performance = id(finding) in performance
        if counterpart is None and (zero := zero_for_dropped_input(first, later, finding)):
            matches.append(_MatchedFinding(finding, zero, "low", id(finding) in counted, is_performance))
            continue
        if finding.basis is None or (ideal := ideal_of(finding, words.metric(finding))) is None:
            continue
        counts = id(finding) in counted or id(counterpart) in counted
        reason = why_incomparable(first, later, finding, counterpart)
        if reason is None and counterpart:
            matches.append(_MatchedFinding(finding, counterpart, ideal, counts, is_performance))
        elif reason and counts:
            # A search finds other things each time, and a rare group may be absent; a check that is gone is not that.
            is_minor = finding.exploratory or finding.check == "fairness.contexts" or first.policy.is_small(finding)
            may_be_absent = is_minor and _has_run(later, finding.check)
            is_decisive = finding.verdict != "info" or is_performance
            unmatched.append(_UnmatchedFinding(finding.check, reason, is_decisive and not may_be_absent))
    unmatched += _new_gates(first, later, findings_before, findings_after)
    return matches, _not_compared(unmatched, later)


def _new_gates(
    first: Record,
    later: Record,
    findings_before: Mapping[Hashable, Finding],
    findings_after: Mapping[Hashable, Finding],
) -> Iterator[_UnmatchedFinding]:
    """Yield the later audit's gated findings that the first did not measure."""
    for key, finding in findings_after.items():
        was_measured = key in findings_before and findings_before[key].basis is not None
        if finding.basis is None or finding.verdict == "info" or was_measured:
            continue
        fails = finding.verdict == "fail"
        verb = "fails in" if fails else "is gated in"
        reason = f"the first audit has nothing to set against what {verb} the later one"
        yield _UnmatchedFinding(finding.check, reason, fails and _found_no_failure(first, later, finding.check))


def _not_compared(unmatched: list[_UnmatchedFinding], later: Record) -> list[NotCompared]:
    """Count the unmatched findings by check and reason, and add the checks that crashed. What blocks comes first."""
    counts = Counter((check, reason) for check, reason, _ in unmatched)
    blocking = {(check, reason) for check, reason, blocks in unmatched if blocks}
    gaps = [
        NotCompared(check=check, reason=reason, findings=count, blocks=(check, reason) in blocking)
        for (check, reason), count in counts.items()
    ]
    blocked_checks = {check for check, _ in blocking}
    gaps += [
        NotCompared(check=run.id, reason=f"the later audit's check crashed: {run.reason}", findings=0, blocks=True)
        for run in later.checks
        if run.status == "error" and run.id not in blocked_checks
    ]
    return sorted(gaps, key=lambda gap: not gap.blocks)


def _found_no_failure(first: Record, later: Record, check: str) -> bool:
    """Return whether the first audit ran this check, for the same protected columns, and nothing failed in it."""
    failed = any(finding.check == check and finding.verdict == "fail" for finding in first.findings)
    return _has_run(first, check) and not failed and _protected_columns(first) == _protected_columns(later)


def _has_run(record: Record, check: str) -> bool:
    return any(run.id == check and run.status == "done" for run in record.checks)


def _protected_columns(record: Record) -> set[str]:
    return {column.name for column in record.protected}


def _compare_pair(
    name: str,
    first: Record,
    later: Record,
    matches: list[_MatchedFinding],
    gaps: list[NotCompared],
    alphas: Mapping[bool, float],
) -> BaselineComparison:
    has_same_rows = same_rows(first, later)
    is_pairable = has_same_rows and why_unpaired(first, later) is None
    # Rows that may be shared leave the correlation unknown, and other rows make it 0.
    unpaired_correlation = None if has_same_rows or may_share_rows(first, later) else 0.0
    first_rows = StoredRows(first)
    later_rows = StoredRows(later)
    is_complete = first_rows.is_complete and later_rows.is_complete
    words = ReportWording(first)
    changes = []
    for match in matches:
        before = first_rows.influence(match.before) if is_pairable else None
        after = later_rows.influence(match.after) if before else None
        rho = correlation(before, after, is_complete) if before and after else unpaired_correlation
        changes.append(_change(match, words, rho, after is not None, alphas[match.counts]))

    counted = [change for change in changes if change.counts]
    questions = open_questions(first, later)
    return BaselineComparison(
        name=name,
        verdict=_verdict(counted, gaps, questions),
        summary=_summary(counted, gaps, questions),
        questions=questions,
        notes=_notes(first, later, has_same_rows, counted),
        gaps=gaps,
        changes=changes,
    )


def _verdict(counted: list[FindingChange], gaps: list[NotCompared], questions: list[OpenQuestion]) -> ComparisonVerdict:
    if any(change.direction == "worse" for change in counted) or any(question.regression for question in questions):
        return "regression"
    if not counted or any(gap.blocks for gap in gaps) or any(question.blocks for question in questions):
        return "incomplete"
    return "no regression"


def _summary(counted: list[FindingChange], gaps: list[NotCompared], questions: list[OpenQuestion]) -> str:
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


def _change(
    match: _MatchedFinding, words: ReportWording, rho: float | None, is_paired: bool, alpha: float
) -> FindingChange:
    """Return how a finding changed, where `rho` is the correlation of its two values."""
    finding = match.before
    unit = words.metric(finding).unit
    before, after = (side.basis.interval(alpha) for side in (match.before, match.after) if side.basis)
    value, low, high = map(_storable, gain(before, after, match.ideal, unit == "ratio", rho))
    direction: ChangeDirection = "unclear"
    if math.isclose(before.value, after.value, rel_tol=_TOLERANCE, abs_tol=1e-15):
        direction = "same"
    elif low > _TOLERANCE:
        direction = "better"
    elif high < -_TOLERANCE:
        direction = "worse"
    shared_params = {name: param for name, param in finding.params.items() if match.after.params.get(name) == param}
    return FindingChange(
        check=finding.check,
        metric=finding.metric,
        group=finding.group,
        params=shared_params,
        title=words.heading(finding.model_copy(update={"params": shared_params})),
        unit=unit,
        ideal=match.ideal,
        before=before.value,
        after=after.value,
        verdicts=(finding.verdict, match.after.verdict),
        gain=value,
        low=low,
        high=high,
        paired=is_paired,
        direction=direction,
        counts=match.counts,
        pillar="performance" if match.is_performance else finding.pillar,
    )


def _storable(value: float) -> float:
    """Return a huge number in place of infinity, which JSON lacks."""
    return value if math.isfinite(value) else math.copysign(1e300, value)


def _stopped_early(first: Record, later: Record, counted: list[FindingChange]) -> list[str]:
    """Return the checks that either audit ended before its cap, and in which more examples might show a change."""
    runs = [*first.checks, *later.checks]
    stopped = {run.id for run in runs if any(sampling.ended_early for sampling in run.sampling)}
    return sorted(stopped & {change.check for change in counted if change.direction in ("unclear", "same")})


def _notes(first: Record, later: Record, has_same_rows: bool, counted: list[FindingChange]) -> list[str]:
    notes = []
    paired = sum(change.paired for change in counted)
    if not has_same_rows and (first.redacted or later.redacted) and may_share_rows(first, later):
        notes.append("A redacted audit does not show which rows it read, so the intervals are unpaired, and wider.")
    elif not has_same_rows:
        data = "may be of different data" if may_share_rows(first, later) else "are of different data"
        notes.append(
            f"The audits {data}, so the intervals are unpaired, and a change may come from the rows "
            "and not from the model."
        )
        if first.input_kind == "table" and any(change.pillar == "robustness" for change in counted):
            notes.append("Unless the option scale gives each column's own, attack budgets follow each table's spread.")
    elif reason := why_unpaired(first, later):
        notes.append(f"{reason}, so the intervals are unpaired, and wider.")
    elif paired < len(counted):
        notes.append(
            f"The rows are the same, and {paired:,} of {len(counted):,} intervals are paired. The records hold no "
            "outcome by row for the rest, whose intervals are unpaired, and wider."
        )
    if stopped := _stopped_early(first, later, counted):
        notes.append(
            f"Sampling stopped early in {join_names(stopped)}, so a small change there may go unseen; for a closer "
            f"look, set {join_names([f'{check}.rows' for check in stopped])} alike in both audits."
        )
    if _protected_columns(first) != _protected_columns(later):
        notes.append("The protected columns differ, and attacks on a table leave those alone.")
    return notes
