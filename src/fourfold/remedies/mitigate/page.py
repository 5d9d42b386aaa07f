"""mitigation.html: one file that needs no network and no script."""

from importlib.resources import files

from fourfold.record.policy import PILLARS
from fourfold.remedies.mitigate.summary import Summary, cost, reading
from fourfold.report.charts import COLOURS
from fourfold.report.figures import templates
from fourfold.report.intervals import scale_for

_HEADINGS = {
    "fixed": ("pass", "The target passes"),
    "unconfirmed": ("inconclusive", "No confirmed fix"),
    "not_fixed": ("fail", "No fix found"),
    "not_needed": (None, "Nothing to mend"),
}


def heading(summary: Summary) -> tuple[str | None, str]:
    """Return the tone and the words that head the outcome, which own up to a cost."""
    pick = summary.pick
    if summary.outcome == "fixed" and pick:
        if pick.newly_failing:
            return "inconclusive", "The target passes, but other gates now fail"
        if any(recall.change and recall.change.high < 0 for recall in pick.recalls.values()):
            return "pass", "The target passes, at a cost"
    return _HEADINGS[summary.outcome]


def render(summary: Summary) -> str:
    entries, target = [summary.original, *summary.candidates], summary.original.measures[summary.target]
    measured = [worst for entry in entries if (worst := entry.measures[summary.target].worst)]
    methods = dict.fromkeys(entry.method for entry in summary.candidates)
    template = templates().from_string(files(__package__).joinpath("mitigation.html").read_text("utf-8"))
    return template.render(
        it=summary,
        entries=entries,
        target=target,
        band=next((finding.band for finding in measured if finding.band), None),
        across=scale_for(measured, target.unit),
        up=scale_for([entry.balanced_accuracy for entry in entries], "percent"),
        colours={None: "#101828"} | dict(zip(methods, COLOURS, strict=False)),
        heading=heading(summary),
        pillars=PILLARS,
        reading=reading,
        cost=cost,
    )
