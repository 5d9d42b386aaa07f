"""How often is the model unsure?"""

from fourfold import Check, Job, Metric, Options, Result, Share, Skip, View


class DoubtOptions(Options):
    below: float = 0.6
    """An answer is unsure below this probability."""


def run(job: Job, options: DoubtOptions) -> Result:
    if job.bench.model.output == "label":
        raise Skip("it needs a model that gives probabilities")
    result, chances = Result(job.check), job.bench.examples.answers.probabilities.max(axis=1)
    result.add("unsure", Share(hits=int((chances < options.below).sum()), total=len(chances)), len(chances))
    result.evidence.append(View(title="Unsure answers", style="table", metrics=["unsure"]))
    return result


CHECK = Check(
    id="robustness.doubt",
    title="Doubt",
    question="How often is the model unsure?",
    needs=["model", "classes"],
    options=DoubtOptions,
    metrics={"unsure": Metric(title="Unsure answers", sentence="The model is unsure of $value of $n rows.")},
    run=run,
)
