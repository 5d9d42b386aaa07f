"""What a narrator is told: the verdict and the leading findings, in the template's own sentences."""

from typing import NamedTuple

from fourfold.policy.redaction import redact
from fourfold.record import numbers
from fourfold.record.audit import Record
from fourfold.record.finding import Finding, Verdict
from fourfold.report import overview
from fourfold.report.highlights import highlights
from fourfold.report.words import ReportWording

_MAX_FINDINGS = 5
_ENDINGS: dict[Verdict, str] = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}


class Facts(NamedTuple):
    """The matter of one paragraph. It has one verdict, so that no verdict can be given to the wrong finding."""

    text: str
    verdict: Verdict


def facts_of(record: Record) -> list[Facts]:
    """Return the facts of each paragraph. They come from the redacted audit, and so hold nothing of any one row."""
    redacted = redact(record)
    words = ReportWording(redacted)
    told = [finding for finding in highlights(redacted, _MAX_FINDINGS) if finding.value is not None]
    return [_of_audit(record, words), *(_of_finding(finding, words) for finding in told)]


def _of_audit(record: Record, words: ReportWording) -> Facts:
    sentences = [f"The audit of {record.data.rows:,} rows {_ENDINGS[record.verdict]}."]
    if record.open_premises:
        sentences.append("A question about what the data or the model means is still open.")
    sentences += [f"{measure.title}: {measure.value}." for measure in overview.performance(record, words)[:1]]
    return Facts(" ".join(sentences), record.verdict)


def _of_finding(finding: Finding, words: ReportWording) -> Facts:
    verdict = finding.verdict
    if verdict == "info" or finding.band is None:
        raise ValueError("only a gated finding has a verdict to tell")
    metric = words.metric(finding)
    shown = words.gaps.from_worse_side(finding)
    value = numbers.value(shown, metric.unit, suffix=True)
    band = numbers.band(shown.band or finding.band, metric.unit)
    against_band = f"{metric.title}: {value}, where the policy asks for {band}."
    return Facts(f"{words.sentence(finding)} {against_band} This finding {_ENDINGS[verdict]}.", verdict)
