"""The same task with an option and a check of its own, which stores counterexamples."""

from dataclasses import replace
from typing import Annotated

from fourfold_counting import TASK as PLAIN

from fourfold import Check, Metric, Options, Result, Share, View
from fourfold.core.options import Flag, FormField, OptionSet
from fourfold.record.audit import Counterexample
from fourfold.stats.arrays import as_objects


class CountingOptions(OptionSet):
    suffix: Annotated[str, Flag("TEXT", "Counting", holds="value"), FormField("Ending")] = ""
    """What to add to each text."""
    notebook: Annotated[str | None, Flag("FILE", "Counting")] = None
    """An option that says nothing of what it holds."""


def run(job, options):
    examples = job.bench.examples
    shouted = as_objects(text.upper() for text in examples.x)
    before, after = examples.answers.outputs, job.engine.ask(shouted).outputs
    result = Result(job.check)
    result.add("changed", Share(hits=int((before != after).sum()), total=len(before)), len(before))
    result.evidence.append(View(title="In capitals", style="table", metrics=["changed"]))
    [column] = job.bench.model.codec.columns
    for row in (before != after).nonzero()[0][:5]:
        cells = {"before": {column: examples.x[row]}, "changes": {column: shouted[row]}}
        decisions = {"decision_before": str(before[row]), "decision_after": str(after[row])}
        result.counterexamples.append(Counterexample(row=int(examples.numbers[row]), **cells, **decisions))
    return result


CHECK = Check(
    id="robustness.shouting",
    title="Shouting",
    question="Do capitals change the count?",
    needs=["model"],
    options=Options,
    metrics={"changed": Metric(title="Counts changed", sentence="Capitals change $value of $n counts.")},
    run=run,
    modalities=["counting"],
    inputs=["text"],
)
TASK = replace(PLAIN, options=CountingOptions, checks=["fourfold_counting_shouted:CHECK"])
