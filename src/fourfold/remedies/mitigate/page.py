"""Renders mitigation.html, a single file that needs no network and no script."""

from typing import Any

from fourfold.record.policy import PILLARS
from fourfold.remedies.mitigate.summary import MitigationRecord, cost, reading
from fourfold.report.charts import COLOURS
from fourfold.report.figures import templates
from fourfold.report.intervals import scale_for

_HEADINGS = {
    "fixed": ("pass", "The target passes"),
    "improved": ("inconclusive", "A less discriminatory alternative was found"),
    "unconfirmed": ("inconclusive", "No confirmed fix"),
    "not_fixed": ("fail", "No fix found"),
    "not_needed": (None, "Nothing to mend"),
}


def heading(summary: MitigationRecord) -> tuple[str | None, str]:
    """Return the verdict whose colour the outcome takes, and its heading, which mentions any cost."""
    chosen = summary.chosen_candidate
    if summary.alternative and not summary.alternative.confirmed:
        return _HEADINGS[summary.outcome][
            0
        ], f"No less discriminatory alternative was {'confirmed' if chosen else 'found'}"
    if summary.outcome == "fixed" and chosen:
        if chosen.newly_failing:
            return "inconclusive", "The target passes, but other gates now fail"
        if any(recall.change and recall.change.high < 0 for recall in chosen.recalls.values()):
            return "pass", "The target passes, at a cost"
    return _HEADINGS[summary.outcome]


def render(summary: MitigationRecord) -> str:
    return templates().get_template("mitigation.html").render(contents(summary))


def contents(summary: MitigationRecord) -> dict[str, Any]:
    """Return the variables of the template candidates.html."""
    entries = [summary.original, *summary.candidates]
    target = summary.original.measures[summary.target]
    measured = [worst for entry in entries if (worst := entry.measures[summary.target].worst)]
    methods = dict.fromkeys(entry.method for entry in summary.candidates)
    return {
        "mitigation": summary,
        "entries": entries,
        "target": target,
        "band": next((finding.band for finding in measured if finding.band), None),
        "x_scale": scale_for(measured, target.unit),
        "y_scale": scale_for([entry.balanced_accuracy for entry in entries], "percent"),
        "colours": {None: "#101828"} | dict(zip(methods, COLOURS, strict=False)),
        "heading": heading(summary),
        "pillars": PILLARS,
        "reading": reading,
        "cost": cost,
    }
