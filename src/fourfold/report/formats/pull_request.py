"""An audit in a screenful of Markdown, for a comment on a pull request."""

from fourfold.record.audit import Record
from fourfold.report.advice import next_steps
from fourfold.report.formats import common
from fourfold.report.formats.document import Document, Items, Section, Step
from fourfold.report.highlights import highlights
from fourfold.report.words import Words, capital

_MAX_FINDINGS = 5


def document(record: Record) -> Document:
    words, blocks = Words(record), common.standing(record)
    if chosen := highlights(record, _MAX_FINDINGS):
        title = "The closest calls" if chosen[0].verdict == "pass" else "What matters most"
        blocks.append(Items([common.told(finding, words) for finding in chosen], title))
    if steps := [Step(f"{capital(pillar)}: {own[0]}") for pillar, own in next_steps(record).items()]:
        blocks.append(Items(steps, "What to do first"))
    sections = [Section("", [*blocks, *common.unchecked(record)])]
    return Document(f"fourfold: {record.verdict}", common.subtitle(record), sections, level=3)
