"""Renders report.html, a single file that needs no network and no script."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from fourfold.record.audit import CheckRun, Record
from fourfold.record.finding import Finding
from fourfold.record.narrative import Narrative
from fourfold.record.policy import PILLARS, RollUp
from fourfold.report import advice, scans
from fourfold.report.figures import Figure, figures, templates
from fourfold.report.highlights import by_severity, highlights
from fourfold.report.intervals import scale_for
from fourfold.report.words import ReportWording

_MAX_HIGHLIGHTS = 5
_MAX_EXPLAINED = 40
QUESTIONS = {
    "performance": "How good are the answers? A useless model can pass everything else.",
    "fairness": "Are groups of people treated alike?",
    "privacy": "Does the model give away its training data, or what it should keep secret?",
    "robustness": "Do small changes to the input change the answer?",
    "explainability": "Can its answers be explained truthfully?",
    "data": "Is the data itself sound?",
}


@dataclass(frozen=True)
class CheckSection:
    """What the page shows of one check."""

    run: CheckRun
    folds: dict[str | None, list[Figure]]
    """The figures by the heading of their collapsed section. Those under None are always in view."""
    criteria: dict[str, dict[str, RollUp]]


def render(record: Record, narrative: Narrative | None = None) -> str:
    """Return the report as one self-contained HTML page."""
    return templates().get_template("report.html").render(contents(record), narrative=narrative, link="#{}".format)


def contents(record: Record) -> dict[str, Any]:
    """Return the variables of the report's templates, except `link`, which gives the address of a pillar's section."""
    words = ReportWording(record)
    sections: dict[str, list[CheckSection]] = {name: [] for name in QUESTIONS}
    about_data: dict[str | None, list[Figure]] = {None: []}
    for run in record.checks:
        section = CheckSection(run, {None: []}, _criteria(record, run, words))
        for figure in figures(record, run, words):
            folds = about_data if figure._about_data else section.folds
            folds.setdefault(figure._fold, []).append(figure)
        sections.setdefault(run.pillar, []).append(section)
    not_passed = (finding for finding in record.findings if finding.verdict in ("fail", "inconclusive"))
    unsettled = by_severity(not_passed, words.gaps)
    highlighted = highlights(record, _MAX_HIGHLIGHTS)
    return {
        "record": record,
        "words": words,
        "pillars": PILLARS,
        "questions": QUESTIONS,
        "gated": Counter((finding.pillar, _standing(finding)) for finding in record.findings),
        "highlights": [(finding, scale_for([finding], words.metric(finding).unit)) for finding in highlighted],
        "steps": advice.next_steps(record),
        "explained": [(finding, advice.explain(record, finding)) for finding in unsettled[:_MAX_EXPLAINED]],
        "failures": [finding for finding in unsettled if finding.verdict == "fail"],
        "unexplained": len(unsettled[_MAX_EXPLAINED:]),
        "sections": sections,
        "is_scan": scans.is_scan(record),
        "scan_lines": scans.scan_lines(record, words),
        "about_data": about_data,
    }


def _standing(finding: Finding) -> str:
    """Return the finding's verdict, or "minor" for an inconclusive one that holds back no pass."""
    return "minor" if finding.verdict == "inconclusive" and not finding.holds_back else finding.verdict


def _criteria(record: Record, run: CheckRun, words: ReportWording) -> dict[str, dict[str, RollUp]]:
    """Return the outcomes of the check's named criteria, by criterion and then by protected column."""
    of_check = {criterion.name for criterion in record.policy.criteria if criterion.check == run.id}
    table: dict[str, dict[str, RollUp]] = {}
    for roll_up in record.roll_ups:
        if roll_up.criterion in of_check and (roll_up.columns or len(record.protected) > 1):
            name = " · ".join(filter(None, [roll_up.criterion, words.params(run.id, roll_up.params)]))
            table.setdefault(name, {})[", ".join(roll_up.columns)] = roll_up
    return table
