"""Are masks as good for every group?"""

from typing import Annotated

from pydantic import Field

from fourfold.checks.fairness.comparison import Comparer, Grouping, groupings, measure_shares
from fourfold.checks.fairness.measures import METRICS, compared
from fourfold.core.check import ANY_MODALITY, Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.tally import UNKNOWN
from fourfold.record.evidence import View


class GradedOptions(Options):
    intersections: Annotated[int, Field(ge=1, le=4)] = 2
    """How many protected columns to cross at most; 1 crosses none."""


def run(job: Job, options: GradedOptions) -> Result:
    data, result = job.subject.data, Result(job.check)
    if job.bench.grader:
        result.notes.append(f"An answer's quality is its {job.bench.grader.title}.")
    for grouping in [Grouping(data, (), data.tally.split()), *groupings(data, options.intersections, result)]:
        quality = grouping.split.means("predicted", data.tally.decided[0] != UNKNOWN, floor=0, ceiling=1)
        Comparer(result, grouping, {}, grouping.reference).compare("quality", quality)
        if name := " and ".join(grouping.columns):
            measure_shares(result, grouping)
            result.evidence.append(
                View(
                    title=f"Quality by {name}",
                    style="table",
                    metrics=["quality", "quality_difference"],
                    columns=grouping.columns,
                    fold=f"Intersections of {name}" if len(grouping.columns) > 1 else None,
                )
            )
    return result


CHECK = Check(
    id="fairness.groups",
    title="Group fairness",
    question="Are the answers worse for some groups?",
    needs=["model", "truth", "protected"],
    options=GradedOptions,
    metrics={"group_share": METRICS["group_share"]}
    | compared("quality", "Mean quality", "How good the answers are on average, from 0 to 1.", "number"),
    run=run,
    modalities=ANY_MODALITY,
    weighted=True,
    clustered=True,
)
