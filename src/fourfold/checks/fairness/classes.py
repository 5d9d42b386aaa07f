"""Is every class recognised about as well? That is no fairness between people, but all there is without groups."""

import numpy as np

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.tally import UNKNOWN
from fourfold.record.basis import mean_of
from fourfold.record.evidence import Bar, Bars, View
from fourfold.record.finding import Metric

_MAX_BARS = 15


def run(job: Job, options: Options) -> Result:
    data, result = job.subject.data, Result(job.check)
    tally, target, everyone = data.tally, data.target, data.tally.split()
    present = np.unique(tally.truth[(tally.truth != UNKNOWN) & (tally.rows > 0)]).tolist()
    counted = [everyone.confusions(tally.decided[0], index)[0].f1() for index in present]
    bars = []
    for index, (f1, rows) in zip(present, counted, strict=True):
        found = result.add("f1", f1, rows, params={"class": target.classes[index]})
        if found.value is not None:
            bars.append(Bar(label=target.name(index), value=found.value, low=found.low, high=found.high))
    result.add("macro_f1", mean_of([f1 for f1, _ in counted]), int(tally.rows[tally.truth != UNKNOWN].sum()))
    result.notes.append("This is about classes, not people. It stands in for the score only where there are no groups.")
    caption = "The weakest first. The confusion matrix, under Performance, shows what each is taken for."
    caption += f" These are {_MAX_BARS} of {len(bars):,}." * (len(bars) > _MAX_BARS)
    weakest = sorted(bars, key=lambda bar: bar.value)[:_MAX_BARS]
    result.evidence += [
        Bars(title="F1 by class", caption=caption, unit="percent", bars=weakest),
        View(title="Class balance", style="table", metrics=["macro_f1"]),
    ]
    return result


CHECK = Check(
    id="fairness.classes",
    title="Class balance",
    question="Is every class recognised about as well?",
    needs=["decisions", "label", "classes"],
    options=Options,
    metrics={
        "f1": Metric(title="F1", meaning="The harmonic mean of a class's precision and recall."),
        "macro_f1": Metric(title="Mean F1", meaning="The plain mean over the classes that the data holds."),
    },
    run=run,
    modalities=("image", "text"),
    weighted=True,
    clustered=True,
)
