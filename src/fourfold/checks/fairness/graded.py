"""Group fairness for any task that grades each prediction with a quality from 0 to 1."""

from typing import Annotated

from pydantic import Field

from fourfold.checks.fairness.comparison import Comparer, Grouping, groupings, measure_shares
from fourfold.checks.fairness.measures import METRICS, with_contrasts
from fourfold.core.check import ANY_MODALITY, Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.tally import UNKNOWN
from fourfold.record.evidence import View


class GradedOptions(Options):
    intersections: Annotated[int, Field(ge=1, le=4)] = 2
    """How many protected columns to cross at most; 1 crosses none."""


def run(job: Job, options: GradedOptions) -> Result:
    result = Result(job.check)
    data = job.subject.data
    if job.bench.grader:
        result.notes.append(f"An answer's quality is its {job.bench.grader.title}.")
    everyone = Grouping(data, (), data.tally.split())
    for grouping in [everyone, *groupings(data, options.intersections, result)]:
        quality = grouping.split.means("predicted", data.tally.decided[0] != UNKNOWN, floor=0, ceiling=1)
        Comparer(result, grouping, {}, grouping.reference).record_with_contrasts("quality", quality)
        if grouping.attributes:
            measure_shares(result, grouping)
            result.evidence.append(group_table(grouping, "Quality", ["quality", "quality_difference"]))
    return result


def group_table(grouping: Grouping, subject: str, metrics: list[str]) -> View:
    """Return a table of the metrics by group, titled "`subject` by ...". That of an intersection is folded away."""
    name = " and ".join(grouping.columns)
    fold = f"Intersections of {name}" if len(grouping.columns) > 1 else None
    return View(title=f"{subject} by {name}", style="table", metrics=metrics, columns=grouping.columns, fold=fold)


CHECK = Check(
    id="fairness.groups",
    title="Group fairness",
    question="Are the answers worse for some groups?",
    needs=["model", "truth", "protected"],
    options=GradedOptions,
    metrics={"group_share": METRICS["group_share"]}
    | with_contrasts(
        "quality", "Mean quality", "How good the answers are on average, from 0 to 1.", "number", direction="higher"
    ),
    run=run,
    modalities=ANY_MODALITY,
    weighted=True,
    clustered=True,
)
