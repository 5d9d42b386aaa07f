"""A law or framework, provision by provision, against an audit's evidence. The provisions are data files."""

from fourfold.record.audit import Record
from fourfold.record.base import Stored
from fourfold.report.formats import common
from fourfold.report.formats.document import Document, Section, Table, Text
from fourfold.report.formats.evidence import Gathered, gather, read
from fourfold.report.words import Words, capital


class Provision(Stored):
    id: str
    name: str
    asks: str
    evidence: list[str] = []
    """Names of topics and of facts. With none, it lies outside what an audit can show."""
    beyond: list[str] = []
    """What it asks for that no audit measures."""


class Framework(Stored):
    title: str
    notice: str
    signer: str
    provisions: list[Provision]


def eu_ai_act(record: Record) -> Document:
    return _document(record, Framework.model_validate(read("eu-ai-act")))


def nist(record: Record) -> Document:
    return _document(record, Framework.model_validate(read("nist")))


def _document(record: Record, framework: Framework) -> Document:
    words = Words(record)
    overview: list[list[Text]] = []
    details, outside = [], []
    for provision in framework.provisions:
        if not provision.evidence:
            outside.append([provision.id, provision.asks])
            continue
        gathered = gather(record, provision.evidence, words)
        gathered.missing += provision.beyond
        gated = common.gated_counts(record.findings if "policy" in provision.evidence else gathered.findings)
        overview.append([provision.id, provision.name, _extent(gathered), gated or "–"])
        blocks = [provision.asks, *gathered.blocks("Evidence for it")]
        details.append(Section(f"{provision.id}: {provision.name}", blocks))
    runs: list[list[Text]] = [
        [run.title, run.id, "Ran" if run.status == "done" else capital(common.why_not(run))] for run in record.checks
    ]
    note = "Evidence can count against a system: see the last column. Below, ranges in brackets are 95% intervals."
    sections = [
        Section("The audit's verdict", common.standing(record)),
        Section("Overview", [Table(["Provision", "Subject", "Evidence", "Gated findings"], overview, note=note)]),
        *details,
        *(Section("What failed", [listed]) for listed in common.failures(record, words)),
        Section("What an audit cannot supply", [Table(["Provision", "Asks for"], outside)]),
        Section("Checks run and not run", [Table(["Check", "Id", "Outcome"], runs)]),
        common.provenance(record),
        common.signature(framework.signer),
    ]
    return Document(framework.title, common.subtitle(record), sections, framework.notice)


def _extent(gathered: Gathered) -> str:
    return "None" if not gathered.held else "In part" if gathered.missing else "Measured"
