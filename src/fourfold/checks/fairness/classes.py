"""The F1 score of each class. It is no fairness between people, but it is all there is without protected groups."""

import numpy as np

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.tally import UNKNOWN
from fourfold.record.basis import mean_of
from fourfold.record.evidence import Bars, ChartBar, View
from fourfold.record.finding import Metric

_MAX_BARS = 15


def run(job: Job, options: Options) -> Result:
    result = Result(job.check)
    tally = job.subject.data.tally
    target = job.subject.data.target
    everyone = tally.split()
    labelled = tally.truth != UNKNOWN
    present = np.unique(tally.truth[labelled & (tally.rows > 0)]).tolist()
    f1_scores = [everyone.confusions(tally.decided[0], index)[0].f1() for index in present]
    bars = []
    for index, (f1, rows) in zip(present, f1_scores, strict=True):
        finding = result.add("f1", f1, rows, params={"class": target.classes[index]})
        if finding.value is not None:
            bars.append(ChartBar(label=target.name(index), value=finding.value, low=finding.low, high=finding.high))
    result.add("macro_f1", mean_of([f1 for f1, _ in f1_scores]), int(tally.rows[labelled].sum()))
    result.notes.append("This is about classes, not people. It stands in for the score only where there are no groups.")
    result.evidence += [_weakest_classes(bars), View(title="Class balance", style="table", metrics=["macro_f1"])]
    return result


def _weakest_classes(bars: list[ChartBar]) -> Bars:
    caption = "The weakest first. The confusion matrix, under Performance, shows what each is taken for."
    if len(bars) > _MAX_BARS:
        caption += f" These are {_MAX_BARS} of {len(bars):,}."
    weakest = sorted(bars, key=lambda bar: bar.value)[:_MAX_BARS]
    return Bars(title="F1 by class", caption=caption, unit="percent", bars=weakest)


CHECK = Check(
    id="fairness.classes",
    title="Class balance",
    question="Is every class recognised about as well?",
    needs=["decisions", "label", "classes"],
    options=Options,
    metrics={
        "f1": Metric(title="F1", meaning="The harmonic mean of a class's precision and recall.", direction="higher"),
        "macro_f1": Metric(
            title="Mean F1", meaning="The plain mean over the classes that the data holds.", direction="higher"
        ),
    },
    run=run,
    modalities=("image", "text"),
    weighted=True,
    clustered=True,
)
