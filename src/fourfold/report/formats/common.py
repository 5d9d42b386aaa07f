"""The parts that several documents share: where the audit stands, what it was run on, and what it left unchecked."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable

from fourfold.record import questions
from fourfold.record.audit import CheckRun, DataRecord, Record
from fourfold.record.finding import Finding
from fourfold.record.names import capital
from fourfold.record.policy import PILLARS, Pillar, Policy
from fourfold.report import numbers, overview
from fourfold.report.formats.document import Block, DocumentSection, DocumentTable, Facts, Items, MarkedText, Text
from fourfold.report.highlights import by_severity
from fourfold.report.words import ReportWording


def policy_hash(policy: Policy) -> str:
    """Return the SHA-256 of the policy's content, so that comments and layout in its file do not count."""
    content = json.dumps(policy.model_dump(mode="json", exclude_defaults=True), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(content.encode()).hexdigest()


def subtitle(record: Record) -> str:
    parts = [record.title, f"{record.data.rows:,} rows", overview.cut_off(record)]
    parts += [f"{record.policy.name} policy", record.created[:10], "redacted" if record.redacted else ""]
    return " · ".join(filter(None, parts))


def standing(record: Record, *, flags: bool = False) -> list[Block]:
    """Return the verdict, what to know before trusting it, and the table of the four pillars."""
    blocks: list[Block] = [*premises(record, flags=flags), MarkedText(questions.conclusion(record), record.verdict)]
    blocks += warnings(record)
    performance = overview.performance_sentence(record, ReportWording(record))
    if about_model := f"{performance} {overview.protected_inputs(record)}".strip():
        blocks.append(about_model)
    rows = [_pillar_row(record, pillar) for pillar in PILLARS]
    if verdict := record.data_standing.verdict:
        counts = gated_counts(finding for finding in record.findings if finding.pillar == "data")
        rows.append(["Data", MarkedText(verdict=verdict), "–", counts or "none"])
    return [*blocks, DocumentTable(["Pillar", "Verdict", "Score out of 10", "Gated findings"], rows)]


def _pillar_row(record: Record, pillar: Pillar) -> list[Text]:
    verdict = record.pillars[pillar].verdict
    score = "–"
    if score_range := record.pillars[pillar].score_range:
        low, high = score_range
        score = f"{getattr(record.scores, pillar):.1f} ({low:.1f} to {high:.1f})"
    counts = gated_counts(finding for finding in record.findings if finding.pillar == pillar)
    return [capital(pillar), MarkedText(verdict=verdict) if verdict else "Not judged", score, counts or "none"]


def failures(record: Record, words: ReportWording) -> list[Block]:
    """Return every failed finding, since a document that is filed must leave none out."""
    failed = by_severity((finding for finding in record.findings if finding.verdict == "fail"), words.gaps)
    return [Items([finding_sentence(finding, words) for finding in failed], "Every failure")] if failed else []


def premises(record: Record, *, flags: bool = False) -> list[str]:
    """Return the open questions and the stated premises. With `flags`, each names the option that answers it."""
    return [
        ("Open question: " if premise.status == "open" else "") + questions.describe(premise, flags=flags)
        for premise in questions.leading(record.premises)
    ]


def warnings(record: Record) -> list[str]:
    return [f"Warning: {warning}" for warning in record.warnings]


def gated_counts(findings: Iterable[Finding]) -> str:
    """Return the count of each verdict, as in "2 failed, 5 passed"."""
    counts: Counter[str] = Counter(finding.verdict for finding in findings)
    names = {"fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
    return ", ".join(f"{counts[verdict]:,} {name}" for verdict, name in names.items() if counts[verdict])


def measure(finding: Finding, words: ReportWording) -> MarkedText:
    """Return a finding's value with its interval."""
    unit = words.metric(finding).unit
    return MarkedText(numbers.value(finding, unit, suffix=True), small=numbers.span(finding.low, finding.high, unit))


def finding_sentence(finding: Finding, words: ReportWording) -> MarkedText:
    """Return a finding as a sentence, marked with its verdict if it is gated."""
    verdict = None if finding.verdict == "info" else finding.verdict
    return MarkedText(f"{words.sentence(finding)} {words.reading(finding)}", verdict)


def why_unfinished(run: CheckRun) -> str:
    return f"{'skipped' if run.status == 'skipped' else 'ended in an error'}: {run.reason}"


def unfinished_clause(run: CheckRun) -> str:
    """Return a clause such as "privacy.membership was skipped: ..."."""
    return f"{run.id} was {why_unfinished(run)}" if run.status == "skipped" else f"{run.id} {why_unfinished(run)}"


def unchecked(record: Record) -> list[Block]:
    """Return the list of checks that did not run, grouped by the reason."""
    by_reason: dict[str, list[str]] = {}
    for run in record.checks:
        if run.status != "done":
            by_reason.setdefault(why_unfinished(run), []).append(run.title)
    items = [f"{', '.join(titles)}. {capital(reason)}." for reason, titles in by_reason.items()]
    if not record.model:
        items.append("Privacy, robustness and explainability. They need the model.")
    return [Items(items, "Not checked, which is not a pass")] if items else []


def runs(record: Record) -> DocumentSection:
    rows: list[list[Text]] = [
        [run.title, run.id, "Ran" if run.status == "done" else capital(why_unfinished(run))] for run in record.checks
    ]
    return DocumentSection("Checks run and not run", [DocumentTable(["Check", "Id", "Outcome"], rows)])


def data_description(table: DataRecord) -> MarkedText:
    reading = table.reading
    text = f"{reading.name}: {table.rows:,} rows, {table.columns:,} columns"
    return MarkedText(text, small=f"SHA-256 {reading.sha256}" if reading.sha256 else "")


def model(record: Record) -> Text:
    if record.model:
        digest = f"SHA-256 {record.model.sha256}" if record.model.sha256 else "no file to hash"
        return MarkedText(f"{record.model.name}, {record.model.kind}", small=digest)
    if record.settings.get("stages"):
        return "None was given; its past answers are those recorded at each stage"
    column = record.outcome.decision or record.outcome.score
    return f"None was given; its past answers are in column {column}" if column else "None was given"


def policy(record: Record) -> MarkedText:
    return MarkedText(record.policy.name, small=f"SHA-256 {policy_hash(record.policy)}")


def software(record: Record) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    return f"{versions}; {record.settings.get('effort')} effort, seed {record.settings.get('seed')}"


def provenance(record: Record) -> DocumentSection:
    facts: list[tuple[str, Text]] = [("Date of the audit", record.created), ("Data", data_description(record.data))]
    if record.train:
        facts.append(("Training data", data_description(record.train)))
    facts.append(("Model", model(record)))
    if rule := overview.decision_rule(record):
        facts.append(("Threshold", rule))
    facts += [("Policy", policy(record)), ("Software", software(record))]
    reading = record.data.reading
    notes = reading.notes + [f"{part.count:,} left out: {part.reason}." for part in reading.left_out]
    blocks: list[Block] = [Facts(facts)]
    if notes:
        blocks.append(Items(notes))
    if record.premises:
        listed = [f"{questions.status_name(premise)}: {premise.sentence}" for premise in record.premises]
        blocks.append(Items(listed, "What the verdict rests on"))
    return DocumentSection("What was audited", blocks)


def signature(signer: str) -> DocumentSection:
    return DocumentSection(
        "Signature", [Facts([(name, None) for name in (signer, "Organisation", "Date", "Signature")])]
    )
