"""An audit in a screenful of Markdown, for a comment on a pull request."""

from fourfold.record.audit import Record
from fourfold.record.names import capital
from fourfold.report.advice import next_steps
from fourfold.report.formats import common
from fourfold.report.formats.document import AdviceText, Document, DocumentSection, Items
from fourfold.report.highlights import highlights
from fourfold.report.words import ReportWording

_MAX_FINDINGS = 5


def document(record: Record) -> Document:
    words = ReportWording(record)
    blocks = common.standing(record, flags=True)
    if chosen := highlights(record, _MAX_FINDINGS):
        title = "The closest calls" if chosen[0].verdict == "pass" else "What matters most"
        blocks.append(Items([common.finding_sentence(finding, words) for finding in chosen], title))
    if steps := [AdviceText(f"{capital(pillar)}: {of_pillar[0]}") for pillar, of_pillar in next_steps(record).items()]:
        blocks.append(Items(steps, "What to do first"))
    sections = [DocumentSection("", [*blocks, *common.unchecked(record)])]
    return Document(f"fourfold: {record.verdict}", common.subtitle(record), sections, level=3)
