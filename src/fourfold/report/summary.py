"""One page, for someone who will read nothing else."""

from collections import Counter

from fourfold.record.audit import Record
from fourfold.record.policy import PILLARS
from fourfold.report.advice import explain, next_steps
from fourfold.report.figures import templates
from fourfold.report.highlights import highlights
from fourfold.report.words import Words

_MAX_FINDINGS, _MAX_STEPS = 4, 6


def render(record: Record) -> str:
    steps, count = next_steps(record), Counter(finding.verdict for finding in record.findings)
    each = max(_MAX_STEPS // max(len(steps), 1), 1)
    tally = (
        f"Of the findings that the policy gates, {count['fail']:,} failed, {count['pass']:,} passed and "
        f"{count['inconclusive']:,} could not be settled."
    )
    page = templates().get_template("summary.html")
    return page.render(
        record=record,
        flags=False,
        words=Words(record),
        pillars=PILLARS,
        explained=[(f, explain(record, f).explanation) for f in highlights(record, _MAX_FINDINGS)],
        steps={pillar: own[:each] for pillar, own in steps.items()},
        unrun=[run.title for run in record.checks if run.status != "done"],
        tally=tally,
    )
