"""How good are a language model's answers?"""

from collections import Counter

import numpy as np

from fourfold.check import Check, Job, Options, Result
from fourfold.modalities import grades
from fourfold.modalities.likeness import exact_match, token_f1
from fourfold.modalities.questions import QuestionSpace, clipped, shown
from fourfold.models.generators.base import FAILURES
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Share
from fourfold.record.evidence import Axis, Counts, Histogram, Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats

METRICS = grades.METRICS | {
    "exact_match": Metric(
        title="Exact match", meaning="The share of answers equal to a reference, but for case, marks and articles."
    ),
    "token_f1": Metric(title="Token F1", meaning="How far the words of an answer and a reference overlap."),
    "empty_rate": Metric(title="Empty", meaning="The share of questions that got an empty reply."),
    "refused_rate": Metric(title="Refused", meaning="The share of questions that the model or its service declined."),
    "cut_rate": Metric(title="Cut", meaning="The share of questions whose reply ran out of tokens before its end."),
    "malformed_rate": Metric(title="Malformed", meaning="The share of questions whose reply could not be read."),
}
_SHOWN, _SAME, _FEWEST = 6, 0.9, 10


class AnswerOptions(Options):
    correct: grades.Correct = grades.CORRECT
    """The least quality of a correct answer."""


def run(job: Job, options: AnswerOptions) -> Result:
    result, replies = Result(job.check), grades.replies_of(job.bench.examples.answers)
    if job.subject.has_truth:
        _grade(job, result, options.correct)
    else:
        result.notes.append("Without reference answers (--label), it is not known how many answers are right.")
    for status in FAILURES:
        hits = sum(reply.status == status for reply in replies)
        result.add(f"{status}_rate", Share(hits=hits, total=len(replies)), len(replies))
    texts = Counter(reply.text for reply in replies if reply.status == "answered")
    if max(texts.values()) >= max(_SAME * texts.total(), _FEWEST):
        result.warnings.append("The model gives nearly every question the same answer, so a pass says little.")
    measured = list(dict.fromkeys(finding.metric for finding in result.findings))
    result.evidence.insert(0, View(title="The answers", style="table", metrics=measured))
    return result


def _grade(job: Job, result: Result, correct: float) -> None:
    examples, space = job.bench.examples, job.bench.of(QuestionSpace)
    replies, numbers = grades.replies_of(examples.answers), examples.numbers.tolist()
    quality = space.quality(examples.x, examples.numbers, replies)
    graded = np.flatnonzero(~np.isnan(quality)).tolist()
    measured = grades.summarise(quality, correct)
    for metric, compare in (("exact_match", exact_match), ("token_f1", token_f1)):
        best = [max(compare(replies[at].text, one) for one in space.references[numbers[at]]) for at in graded]
        measured[metric] = grades.mean(np.array(best))
    for metric, basis in measured.items():
        result.add(metric, basis, len(graded))
    result.notes += job.bench.grader.notes if job.bench.grader else []
    result.notes.append(f"An answer is correct from a quality of {correct:.0%} up.")
    values = [None if np.isnan(value) else round(value, 4) for value in quality.tolist()]
    result.outcomes.append(RowOutcomes(metric="quality", rows=numbers, values=values))
    result.evidence.append(_histogram(quality[graded]))
    ranked = np.array(graded)[np.argsort(-quality[graded], kind="stable")]
    spread = ranked[np.unique(np.linspace(0, len(ranked) - 1, _SHOWN).round().astype(int))].tolist()
    result.evidence.append(
        Table(
            title="Some answers, from the best to the worst",
            columns=["Row", "Question", "Reference", "The model's answer", "Quality"],
            rows=[
                [
                    str(numbers[at]),
                    clipped(examples.x[at]),
                    clipped(" or ".join(space.references[numbers[at]])),
                    shown(replies[at]),
                    f"{quality[at]:.0%}",
                ]
                for at in spread
            ],
            row_level=True,
        )
    )


def _histogram(quality: Floats) -> Histogram:
    counts, edges = np.histogram(quality, 10, (0, 1))
    return Histogram(
        title="How good the answers are",
        caption="Further right, an answer is more like its reference.",
        x=Axis(title="Answer quality", unit="percent"),
        edges=edges.tolist(),
        series=[Counts(name="Answers", counts=counts.tolist())],
        fold="The spread of quality",
    )


CHECK = Check(
    id="performance.overall",
    title="Performance",
    question="How good are the answers?",
    needs=["model"],
    options=AnswerOptions,
    metrics=METRICS,
    run=run,
    modalities=("qa",),
)
