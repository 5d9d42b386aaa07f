"""Orders findings by severity, and picks the few that a reader should see first."""

from collections.abc import Hashable, Iterable

from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.gaps import Disparities
from fourfold.record.numbers import binding
from fourfold.stats.arrays import round_robin

_VERDICT_ORDER = {"fail": 0, "inconclusive": 1, "pass": 2, None: 3}


def severity(finding: Finding) -> tuple[int, bool, bool, float]:
    """Return a key that sorts the most severe finding first: by verdict, and then by how far it is out of band."""
    is_minor = finding.verdict == "inconclusive" and not finding.holds_back
    # What is too small to judge says less than a pass does.
    verdict_rank = _VERDICT_ORDER["pass" if is_minor else finding.indication]
    return verdict_rank, is_minor, finding.exploratory, -_excess(finding)


def _excess(finding: Finding) -> float:
    """Return how far the value, or for a failure its whole interval, lies outside the band, in widths of the band."""
    if not finding.band or finding.low is None or finding.value is None:
        return 0.0
    band_low, band_high = finding.band
    if finding.indication == "fail":
        upper_limit = finding.value if finding.high is None else finding.high
        beyond = {band_high: finding.low - band_high, band_low: band_low - upper_limit}
    else:
        beyond = {band_high: finding.value - band_high, band_low: band_low - finding.value}
    # An end at a measure's own limit is no edge to be near.
    edges = binding(finding.band, "ratio" if finding.metric.endswith("_ratio") else "number")
    return max(beyond[edge] for edge in edges) / (band_high - band_low)


def by_severity(findings: Iterable[Finding], gaps: Disparities) -> list[Finding]:
    """Sort by verdict, and within a verdict put first what is out of its band for the most people."""

    def key(finding: Finding) -> tuple[object, ...]:
        *tier, nearness = severity(finding)
        if finding.classic != "outside":
            return *tier, True, nearness
        return *tier, False, *gaps.rank(finding), nearness

    return sorted(findings, key=key)


def highlights(record: Record, limit: int) -> list[Finding]:
    """Return the failures and then what holds back a pass, with the pillars taking turns.

    Where there are none of those, return each pillar's closest call.
    """
    gaps = Disparities(record, record.policy)
    gated = by_severity((finding for finding in record.findings if finding.verdict != "info"), gaps)
    failures = [finding for finding in gated if finding.verdict == "fail"]
    holding_back = [finding for finding in gated if finding.holds_back]
    chosen: list[Finding] = []
    for tier in (failures, holding_back):
        distinct = _first_of_each_kind([*chosen, *_without_redundant_intersections(tier)])
        chosen += _alternate_pillars(sorted(distinct[len(chosen) :], key=severity))
    if not chosen:
        passed = [finding for finding in gated if finding.verdict == "pass"]
        chosen = list({finding.pillar: finding for finding in reversed(passed)}.values())
    pillars = [run.pillar for run in record.checks]

    def display_order(finding: Finding) -> tuple[object, ...]:
        group_rank = gaps.rank(finding)[:2] if finding.reference else (True, 0.0)
        verdict_rank = _VERDICT_ORDER[finding.indication]
        return verdict_rank, pillars.index(finding.pillar), finding.exploratory, group_rank, finding.rule

    return sorted(chosen[:limit], key=display_order)


def _without_redundant_intersections(findings: list[Finding]) -> list[Finding]:
    """Leave out an intersection where one of its columns already shows a fault in the same metric."""
    faults = {(finding.metric, *finding.group) for finding in findings if not finding.exploratory}

    def is_redundant(finding: Finding) -> bool:
        return finding.exploratory and any((finding.metric, column) in faults for column in finding.group)

    return [finding for finding in findings if not is_redundant(finding)]


def _first_of_each_kind(findings: list[Finding]) -> list[Finding]:
    """Return the first finding of each metric and protected column."""
    first: dict[Hashable, Finding] = {}
    for finding in findings:
        first.setdefault((finding.check, finding.metric, finding.params.get("attribute"), *finding.group), finding)
    return list(first.values())


def _alternate_pillars(findings: list[Finding]) -> list[Finding]:
    by_pillar: dict[str, list[Finding]] = {}
    for finding in findings:
        by_pillar.setdefault(finding.pillar, []).append(finding)
    return round_robin(by_pillar.values())
