"""What several documents say alike: where the audit stands, what it was run on, and what it left unchecked."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable

from fourfold.record import questions
from fourfold.record.audit import CheckRun, DataRecord, Record
from fourfold.record.finding import Finding
from fourfold.record.policy import PILLARS, Policy
from fourfold.report import numbers, overview
from fourfold.report.formats.document import Block, Facts, Items, Marked, Section, Table, Text
from fourfold.report.highlights import in_order
from fourfold.report.words import Words, capital


def policy_hash(policy: Policy) -> str:
    """Of its content, so that comments and layout in its file do not count."""
    content = json.dumps(policy.model_dump(mode="json", exclude_defaults=True), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(content.encode()).hexdigest()


def subtitle(record: Record) -> str:
    parts = [record.title, f"{record.data.rows:,} rows", overview.cut_off(record)]
    parts += [f"{record.policy.name} policy", record.created[:10], "redacted" if record.redacted else ""]
    return " · ".join(filter(None, parts))


def standing(record: Record) -> list[Block]:
    """The verdict, what to know before trusting it, and the four pillars."""
    rows: list[list[Text]] = []
    for pillar in PILLARS:
        own, score = record.pillars[pillar], getattr(record.scores, pillar)
        rows.append(
            [
                capital(pillar),
                Marked(verdict=own.verdict) if own.verdict else "Not judged",
                "–" if own.score_range is None else "{:.1f} ({:.1f} to {:.1f})".format(score, *own.score_range),
                gated_counts(finding for finding in record.findings if finding.pillar == pillar) or "none",
            ]
        )
    table = Table(["Pillar", "Verdict", "Score out of 10", "Gated findings"], rows)
    blocks: list[Block] = [*premises(record), Marked(questions.conclusion(record), record.verdict), *warnings(record)]
    if (
        about_model
        := f"{overview.performance_sentence(record, Words(record))} {overview.protected_inputs(record)}".strip()
    ):
        blocks.append(about_model)
    return [*blocks, table]


def failures(record: Record, words: Words) -> list[Block]:
    """Return every failed finding, since a document that is filed must leave none out."""
    failed = in_order((finding for finding in record.findings if finding.verdict == "fail"), words.gaps)
    return [Items([told(finding, words) for finding in failed], "Every failure")] if failed else []


def premises(record: Record) -> list[str]:
    """Return the open questions, each with the option that answers it, and the stated premises."""
    return [
        ("Open question: " if premise.status == "open" else "") + questions.describe(premise, flags=True)
        for premise in questions.leading(record.premises)
    ]


def warnings(record: Record) -> list[str]:
    return [f"Warning: {warning}" for warning in record.warnings]


def gated_counts(findings: Iterable[Finding]) -> str:
    counts: Counter[str] = Counter(finding.verdict for finding in findings)
    names = {"fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
    return ", ".join(f"{counts[verdict]:,} {name}" for verdict, name in names.items() if counts[verdict])


def measure(finding: Finding, words: Words) -> Marked:
    """A value with its interval."""
    unit = words.metric(finding).unit
    return Marked(numbers.value(finding, unit, True), small=numbers.span(finding.low, finding.high, unit))


def told(finding: Finding, words: Words) -> Marked:
    """A gated finding as a sentence."""
    verdict = None if finding.verdict == "info" else finding.verdict
    return Marked(f"{words.sentence(finding)} {words.reading(finding)}", verdict)


def why_not(run: CheckRun) -> str:
    return f"{'skipped' if run.status == 'skipped' else 'ended in an error'}: {run.reason}"


def unchecked(record: Record) -> list[Block]:
    by_reason: dict[str, list[str]] = {}
    for run in record.checks:
        if run.status != "done":
            by_reason.setdefault(why_not(run), []).append(run.title)
    items = [f"{', '.join(titles)}. {capital(reason)}." for reason, titles in by_reason.items()]
    if not record.model:
        items.append("Privacy, robustness and explainability. They need the model (--model).")
    return [Items(items, "Not checked, which is not a pass")] if items else []


def described(table: DataRecord) -> Marked:
    reading = table.reading
    text = f"{reading.name}: {table.rows:,} rows, {table.columns:,} columns"
    return Marked(text, small=f"SHA-256 {reading.sha256}" if reading.sha256 else "")


def model(record: Record) -> Text:
    if found := record.model:
        return Marked(
            f"{found.name}, {found.kind}", small=f"SHA-256 {found.sha256}" if found.sha256 else "no file to hash"
        )
    column = record.outcome.decision or record.outcome.score
    return f"None was given; its past answers are in column {column}" if column else "None was given"


def policy(record: Record) -> Marked:
    return Marked(record.policy.name, small=f"SHA-256 {policy_hash(record.policy)}")


def software(record: Record) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    return f"{versions}; {record.settings.get('effort')} effort, seed {record.settings.get('seed')}"


def provenance(record: Record) -> Section:
    facts: list[tuple[str, Text]] = [("Date of the audit", record.created), ("Data", described(record.data))]
    facts += [("Training data", described(record.train))] if record.train else []
    facts.append(("Model", model(record)))
    if rule := overview.decision_rule(record):
        facts.append(("Threshold", rule))
    facts += [("Policy", policy(record)), ("Software", software(record))]
    reading = record.data.reading
    notes = reading.notes + [f"{left.count:,} left out: {left.reason}." for left in reading.left_out]
    blocks: list[Block] = [Facts(facts)]
    if notes:
        blocks.append(Items(notes))
    if record.premises:
        listed = [f"{questions.status_name(premise)}: {premise.sentence}" for premise in record.premises]
        blocks.append(Items(listed, "What the verdict rests on"))
    return Section("What was audited", blocks)


def signature(who: str) -> Section:
    return Section("Signature", [Facts([(name, None) for name in (who, "Organisation", "Date", "Signature")])])
