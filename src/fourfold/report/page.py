"""report.html: one file that needs no network and no script."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from fourfold.record.audit import CheckRun, Record
from fourfold.record.policy import PILLARS, RollUp
from fourfold.report import advice
from fourfold.report.figures import Figure, figures, templates
from fourfold.report.highlights import highlights, in_order
from fourfold.report.intervals import scale_for
from fourfold.report.words import Words

_MAX_HIGHLIGHTS, _MAX_EXPLAINED = 5, 40
QUESTIONS = {
    "performance": "How good are the answers? This is context: a useless model can pass everything else.",
    "fairness": "Are groups of people treated alike?",
    "privacy": "Does the model give away its training data?",
    "robustness": "Do small changes to the input change the answer?",
    "explainability": "Can its answers be explained truthfully?",
}


@dataclass(frozen=True)
class Part:
    """A check's place in the page."""

    run: CheckRun
    folds: dict[str | None, list[Figure]]
    """Under None, the figures that are always in view."""
    criteria: dict[str, dict[str, RollUp]]


def render(record: Record) -> str:
    return templates().get_template("report.html").render(contents(record), link="#{}".format)


def contents(record: Record) -> dict[str, Any]:
    """What the report's templates draw from. They also need a `link` from a pillar's name to its place."""
    words = Words(record)
    sections: dict[str, list[Part]] = {name: [] for name in QUESTIONS}
    about_data: dict[str | None, list[Figure]] = {None: []}
    for run in record.checks:
        part = Part(run, {None: []}, _criteria(record, run, words))
        for figure in figures(record, run, words):
            (about_data if figure._about_data else part.folds).setdefault(figure._fold, []).append(figure)
        sections.setdefault(run.pillar, []).append(part)
    gated = Counter((finding.pillar, finding.verdict) for finding in record.findings)
    unsettled = in_order((f for f in record.findings if f.verdict in ("fail", "inconclusive")), words.gaps)
    return {
        "record": record,
        "words": words,
        "pillars": PILLARS,
        "questions": QUESTIONS,
        "gated": gated,
        "highlights": [(f, scale_for([f], words.metric(f).unit)) for f in highlights(record, _MAX_HIGHLIGHTS)],
        "steps": advice.next_steps(record),
        "explained": [(f, advice.explain(record, f)) for f in unsettled[:_MAX_EXPLAINED]],
        "failures": [finding for finding in unsettled if finding.verdict == "fail"],
        "unexplained": len(unsettled[_MAX_EXPLAINED:]),
        "sections": sections,
        "about_data": about_data,
    }


def _criteria(record: Record, run: CheckRun, words: Words) -> dict[str, dict[str, RollUp]]:
    """By criterion, then by protected column."""
    own = {criterion.name for criterion in record.policy.criteria if criterion.check == run.id}
    table: dict[str, dict[str, RollUp]] = {}
    for rolled in record.roll_ups:
        if rolled.criterion in own and (rolled.columns or len(record.protected) > 1):
            name = " · ".join(filter(None, [rolled.criterion, words.params(run.id, rolled.params)]))
            table.setdefault(name, {})[", ".join(rolled.columns)] = rolled
    return table
