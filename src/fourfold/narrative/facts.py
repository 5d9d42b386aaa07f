"""What a narrator is told: the verdict and the leading findings, in the template's own sentences."""

import re
from typing import Literal, NamedTuple

from fourfold.policy.redaction import redact
from fourfold.record import numbers
from fourfold.record.audit import Record
from fourfold.record.finding import Finding, Verdict
from fourfold.record.names import join_names
from fourfold.report.highlights import highlights
from fourfold.report.words import ReportWording

_MAX_FINDINGS = 5
_ENDINGS: dict[Verdict, str] = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}
_REDACTED = re.compile(r"“?redacted \d+”?")
BEFORE_BAND = ", where the policy asks for "
Side = Literal["below", "inside", "above"]


class Facts(NamedTuple):
    """The matter of one paragraph. It has one verdict, so that no verdict can be given to the wrong finding."""

    text: str
    verdict: Verdict
    side: Side | None = None
    """Where a finding's value lies from its band, if the verdict bears that out. A paragraph may say so."""


def facts_of(record: Record) -> list[Facts]:
    """Return the facts of each paragraph. They come from the redacted audit, and so hold nothing of any one row."""
    redacted = redact(record)
    words = ReportWording(redacted)
    told = [finding for finding in highlights(redacted, _MAX_FINDINGS) if finding.value is not None]
    return [_of_audit(record), *(_of_finding(finding, words) for finding in told)]


def _of_audit(record: Record) -> Facts:
    sentences = [f"The audit of {record.data.rows:,} rows {_ENDINGS[record.verdict]}."]
    deciding = [finding for finding in record.findings if finding.verdict == record.verdict]
    if record.verdict != "fail":
        deciding = [finding for finding in deciding if finding.holds_back or record.verdict == "pass"]
    if pillars := list(dict.fromkeys(finding.pillar for finding in deciding)):
        sentences.append(f"That verdict is about {join_names(pillars)}.")
    if record.open_premises:
        sentences.append("A question about what the data or the model means is still open.")
    return Facts(" ".join(sentences), record.verdict)


def _of_finding(finding: Finding, words: ReportWording) -> Facts:
    verdict = finding.verdict
    if verdict == "info" or finding.band is None:
        raise ValueError("only a gated finding has a verdict to tell")
    metric = words.metric(finding)
    shown = words.gaps.from_worse_side(finding)
    value = numbers.value(shown, metric.unit, suffix=True)
    band = numbers.band(shown.band or finding.band, metric.unit)
    # The page is not redacted, so there the stand-in for a trigger would be read as the trigger itself.
    sentence = _REDACTED.sub("a certain pattern", words.sentence(finding))
    text = f"{sentence} {metric.title}: {value}{BEFORE_BAND}{band}. This finding {_ENDINGS[verdict]}."
    return Facts(text, verdict, _side(shown, shown.band or finding.band))


def _side(finding: Finding, band: tuple[float, float]) -> Side | None:
    if finding.value is None or finding.verdict == "inconclusive":
        return None
    if band[0] <= finding.value <= band[1]:
        return "inside" if finding.verdict == "pass" else None
    return "below" if finding.value < band[0] else "above"
