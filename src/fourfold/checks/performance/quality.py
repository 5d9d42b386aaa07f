"""The performance of any task that grades each prediction from 0 to 1."""

from fourfold.core.check import ANY_MODALITY, Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.tally import UNKNOWN
from fourfold.record.evidence import View
from fourfold.record.finding import Metric


def run(job: Job, options: Options) -> Result:
    tally = job.subject.data.tally
    result = Result(job.check)
    [quality] = tally.split().means("predicted", tally.decided[0] != UNKNOWN, floor=0, ceiling=1)
    result.add("quality", *quality)
    result.evidence.append(View(title="Quality", style="table", metrics=["quality"]))
    return result


CHECK = Check(
    id="performance.overall",
    title="Performance",
    question="How good are the model's predictions?",
    needs=["model", "truth"],
    options=Options,
    metrics={
        "quality": Metric(
            title="Mean quality", sentence="The mean quality of $n predictions is $value.", direction="higher"
        )
    },
    run=run,
    modalities=ANY_MODALITY,
    weighted=True,
    clustered=True,
)
