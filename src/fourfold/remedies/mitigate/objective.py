"""The target: one gated measure, for every group of one protected column."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fourfold.data.values import key
from fourfold.errors import InputError, listing, quote, suggest
from fourfold.record.audit import Record
from fourfold.record.finding import Finding, Verdict
from fourfold.report.highlights import gravity


@dataclass(frozen=True)
class Aim:
    pillar: str
    metric: str
    column: str | None

    @classmethod
    def of(cls, finding: Finding) -> "Aim":
        column = next(iter(finding.group), finding.params.get("attribute"))
        return cls(finding.pillar, finding.metric, None if column is None else str(column))

    def __str__(self) -> str:
        return f"{self.metric}:{self.column}" if self.column else self.metric

    def findings(self, record: Record) -> list[Finding]:
        """The gravest first. The check may differ: an attack stands in where a candidate has no certificate."""
        return [finding for finding in gated(record) if Aim.of(finding) == self]


def gated(record: Record) -> list[Finding]:
    """Without what a search turned up, which another audit need not find again."""
    return sorted((f for f in record.findings if f.verdict != "info" and not f.exploratory), key=gravity)


def verdict_of(findings: Sequence[Finding]) -> Verdict:
    """As a pillar's: a group too small to judge can fail, but cannot hold back a pass."""
    verdicts = {finding.verdict for finding in findings}
    if "fail" in verdicts:
        return "fail"
    return "pass" if "pass" in verdicts and not any(f.holds_back for f in findings) else "inconclusive"


def find_aim(record: Record, wanted: str | None, treatable: Collection[str]) -> Aim:
    """`wanted` is METRIC or METRIC:COLUMN. Of those that it can mean, the gravest."""
    aims = list(dict.fromkeys(map(Aim.of, gated(record))))
    known = [aim for aim in aims if aim.metric in treatable]
    if not known:
        raise InputError(
            "the audit gated no measure that a method here can move; check --protected, --only, --skip and --policy"
        )
    if wanted is None:
        if failed := [aim for aim in known if verdict_of(aim.findings(record)) == "fail"]:
            return failed[0]
        raise InputError(
            "on the half of the rows that chooses, no measure fails that a method here can move; "
            f"to try all the same, give --target one of {listing(known)}"
        )
    meant = [aim for aim in aims if key(wanted) in (key(aim.metric), key(str(aim)))]
    if not meant:
        raise InputError(f"{quote(wanted)} (--target) is not a measure that was gated; {suggest(wanted, known)}")
    if meant[0] not in known:
        raise InputError(f"no method here moves {quote(wanted)} (--target); choose from {listing(known)}")
    return meant[0]
