"""The few findings that a reader should see first."""

from collections.abc import Hashable, Iterable
from itertools import chain, zip_longest

from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.gaps import Gaps
from fourfold.record.numbers import binding

_ORDER = {"fail": 0, "inconclusive": 1, "pass": 2, None: 3}


def gravity(finding: Finding) -> tuple[int, bool, bool, float]:
    """Sorts the gravest first: by verdict, then by how far outside the band the whole interval lies."""
    beyond = 0.0
    if finding.band and finding.low is not None and finding.value is not None:
        (low, high), upper = finding.band, finding.value if finding.high is None else finding.high
        sure = finding.indication == "fail"
        gaps = (finding.low - high, low - upper) if sure else (finding.value - high, low - finding.value)
        # An end at a measure's own limit is no edge to be near.
        edges = binding(finding.band, "ratio" if finding.metric.endswith("_ratio") else "number")
        beyond = max(gap for gap, edge in zip(gaps, (high, low), strict=True) if edge in edges) / (high - low)
    minor = finding.verdict == "inconclusive" and not finding.holds_back
    # What is too small to judge says less than a pass does.
    return _ORDER["pass" if minor else finding.indication], minor, finding.exploratory, -beyond


def in_order(findings: Iterable[Finding], gaps: Gaps) -> list[Finding]:
    """Sort by verdict, and within a verdict put first what is out of its band for the most people."""

    def key(finding: Finding) -> tuple[object, ...]:
        *tier, nearness = gravity(finding)
        if finding.classic != "outside":
            return *tier, True, nearness
        return *tier, False, *gaps.rank(finding), nearness

    return sorted(findings, key=key)


def highlights(record: Record, most: int) -> list[Finding]:
    """Failures, then what holds back a pass; failing those, each pillar's closest call. Pillars take turns."""
    gaps = Gaps(record.findings, record.outcome, record.policy)
    gated = in_order((finding for finding in record.findings if finding.verdict != "info"), gaps)
    chosen: list[Finding] = []
    for tier in ([f for f in gated if f.verdict == "fail"], [f for f in gated if f.holds_back]):
        # An intersection adds little where one of its columns already shows a fault in the same metric.
        plain = {(finding.metric, *finding.group) for finding in tier if not finding.exploratory}
        fresh = [f for f in tier if not (f.exploratory and any((f.metric, column) in plain for column in f.group))]
        chosen += _in_turns(sorted(_first_of_each([*chosen, *fresh])[len(chosen) :], key=gravity))
    if not chosen:
        passed = [finding for finding in gated if finding.verdict == "pass"]
        chosen = list({finding.pillar: finding for finding in reversed(passed)}.values())
    order = [run.pillar for run in record.checks]

    def place(finding: Finding) -> tuple[object, ...]:
        whom = gaps.rank(finding)[:2] if finding.reference else (True, 0.0)
        return _ORDER[finding.indication], order.index(finding.pillar), finding.exploratory, whom, finding.rule

    return sorted(chosen[:most], key=place)


def _first_of_each(findings: list[Finding]) -> list[Finding]:
    first: dict[Hashable, Finding] = {}
    for finding in findings:
        first.setdefault((finding.check, finding.metric, finding.params.get("attribute"), *finding.group), finding)
    return list(first.values())


def _in_turns(findings: list[Finding]) -> list[Finding]:
    by_pillar: dict[str, list[Finding]] = {}
    for finding in findings:
        by_pillar.setdefault(finding.pillar, []).append(finding)
    return [finding for finding in chain(*zip_longest(*by_pillar.values())) if finding]
