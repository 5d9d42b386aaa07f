"""The performance of a multi-label classifier. An example's labels are dependent, so the intervals count examples."""

import numpy as np

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import F1, Measured, Share, Undefined, from_interval, mean_of, sample_mean
from fourfold.record.evidence import Bars, ChartBar, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import ALPHA, Interval, rate_interval
from fourfold.tasks.multilabel.model import given_labels, multi_label
from fourfold.tasks.multilabel.task import NAME

_RESAMPLES = 2000
_MAX_BARS = 15
_MAX_PAIRED_ROWS = 10_000
"""Beyond this many rows two audits differ clearly enough without being paired."""
_OVERALL = {
    "micro_f1": Metric(
        title="Micro F1",
        meaning="The harmonic mean of precision and recall, with all labels' counts pooled.",
        direction="higher",
    ),
    "macro_f1": Metric(
        title="Macro F1",
        meaning="The plain mean of the labels' F1, in which a rare label counts as much as a common one.",
        direction="higher",
    ),
    "exact_match": Metric(
        title="Exact match", meaning="The share of examples whose every label is right.", direction="higher"
    ),
    "hamming_loss": Metric(
        title="Hamming loss", meaning="The share of an example's labels that are wrong, on average.", direction="lower"
    ),
}
_BY_LABEL = {
    "precision": Metric(
        title="Precision", meaning="Of those given the label, the share that have it.", direction="higher"
    ),
    "recall": Metric(title="Recall", meaning="Of those that have the label, the share given it.", direction="higher"),
    "f1": Metric(title="F1", meaning="The harmonic mean of precision and recall.", direction="higher"),
    "average_precision": Metric(
        title="Average precision",
        meaning="The area under the label's precision-recall curve, which no threshold affects.",
        direction="higher",
    ),
}


def measure(
    result: Result, labels: tuple[str, ...], truth: Floats, given: Mask, scores: Floats | None, rng: np.random.Generator
) -> None:
    """Record the measures of all labels together, and then of each. In `truth`, NaN is unknown."""
    known = ~np.isnan(truth)
    present = truth == 1
    hits = present & given
    errors = known & (present != given)
    rows = len(truth)
    f1_scores = [_f1(*counts) for counts in zip(hits.sum(axis=0).tolist(), errors.sum(axis=0).tolist(), strict=True)]
    result.add("micro_f1", _micro_f1(hits.sum(axis=1), errors.sum(axis=1), rng), rows)
    result.add("macro_f1", _macro_f1(f1_scores), rows)
    result.add("exact_match", Share(hits=int((~errors.any(axis=1)).sum()), total=rows), rows)
    result.add("hamming_loss", _mean_share(errors.sum(axis=1) / known.sum(axis=1)), rows)

    for index, label in enumerate(labels):
        params = {"class": label}
        true_positives = int(hits[:, index].sum())
        positives = int(present[:, index].sum())
        selected = int((given & known)[:, index].sum())
        result.add("precision", _rate(true_positives, selected, "the label was never given"), selected, params=params)
        result.add("recall", _rate(true_positives, positives, "no example has the label"), positives, params=params)
        result.add("f1", f1_scores[index], positives + selected - true_positives, params=params)
        if scores is not None:
            rows_known = known[:, index]
            area = _average_precision(present[rows_known, index], scores[rows_known, index])
            result.add("average_precision", area, positives, params=params)


def _rate(hits: int, total: int, if_empty: str) -> Measured:
    return Share(hits=hits, total=total) if total else Undefined(if_empty)


def _f1(hits: int, errors: int) -> Measured:
    if not hits + errors:
        return Undefined("no example has the label or is given it")
    return F1(of=Share(hits=hits, total=hits + errors))


def _macro_f1(f1_scores: list[Measured]) -> Measured:
    """Return the mean with an interval combined from the labels' own, since a bootstrap loses the rare labels.

    An undefined F1 counts as 0, as in scikit-learn, and may truly be anything up to 1.
    """
    unknown = from_interval(Interval(0, 0, 1), floor=0, ceiling=1)
    return mean_of([unknown if isinstance(f1, Undefined) else f1 for f1 in f1_scores])


def _micro_f1(hits: Ints, errors: Ints, rng: np.random.Generator) -> Measured:
    """Return the pooled F1 from each example's counts, with the percentile interval of a bootstrap over examples."""
    pooled = _f1(int(hits.sum()), int(errors.sum()))
    if not hits.any() or not errors.any():
        # Every resample would give the same value.
        examples = int(((hits + errors) > 0).sum())
        return F1(of=pooled.of.model_copy(update={"size": examples})) if isinstance(pooled, F1) else pooled
    kinds, counts = np.unique(np.column_stack([2 * hits, 2 * hits + errors]), axis=0, return_counts=True)
    sums = rng.multinomial(len(hits), counts / len(hits), _RESAMPLES) @ kinds
    low, high = np.quantile(sums[:, 0] / np.maximum(sums[:, 1], 1), [ALPHA / 2, 1 - ALPHA / 2])
    value = 2 * hits.sum() / (2 * hits.sum() + errors.sum())
    return from_interval(Interval(float(value), float(low), float(high)), floor=0, ceiling=1)


def _mean_share(shares: Floats) -> Measured:
    """Return the mean of each example's share. Where all are equal, its interval is that of a rate."""
    if shares.min() == shares.max():
        return Share(hits=float(shares.sum()), total=len(shares))
    return sample_mean(float(shares.mean()), float(shares.var()), len(shares), floor=0, ceiling=1)


def _average_precision(present: Mask, scores: Floats) -> Measured:
    """Return the mean precision at the positive examples' scores, with the interval of a rate of as many examples."""
    if not present.any():
        return Undefined("no example has the label")
    positive_scores = np.sort(scores[present])
    true_positives = len(positive_scores) - np.searchsorted(positive_scores, positive_scores)
    selected = len(scores) - np.searchsorted(np.sort(scores), positive_scores)
    value = float((true_positives / selected).mean())
    return from_interval(rate_interval(value, len(positive_scores)), floor=0, ceiling=1)


def run(job: Job, options: Options) -> Result:
    result = Result(job.check)
    model = multi_label(job.bench.model)
    examples = job.bench.examples
    given = given_labels(examples.answers)
    scores = None if model.format.kind == "label" else examples.answers.scores
    measure(result, model.labels, examples.targets, given, scores, job.rng)

    result.notes.append(f"Giving no label at all would have a Hamming loss of {np.nanmean(examples.targets):.1%}.")
    if undefined := sum(finding.metric == "f1" and finding.value is None for finding in result.findings):
        result.notes.append(
            f"No example has or is given {undefined:,} of the labels. Each counts as 0 in macro F1, as in "
            "scikit-learn, and widens its interval upwards."
        )
    if len(examples) <= _MAX_PAIRED_ROWS:
        result.outcomes += _micro_f1_terms(examples.targets, given, examples.numbers)
    result.evidence += [
        View(title="All labels together", style="table", metrics=list(_OVERALL)),
        _weakest_labels(result),
        View(title="Each label", style="table", metrics=list(_BY_LABEL)),
    ]
    return result


def _micro_f1_terms(truth: Floats, given: Mask, numbers: Ints) -> list[RowOutcomes]:
    """Return each example's linearised part in micro F1, whose mean is that F1. A comparison pairs audits by them."""
    present = truth == 1
    numerators = 2 * (present & given).sum(axis=1)
    denominators = present.sum(axis=1) + (given & ~np.isnan(truth)).sum(axis=1)
    if not denominators.any():
        return []
    f1 = numerators.sum() / denominators.sum()
    terms = f1 + (numerators - f1 * denominators) / denominators.mean()
    return [RowOutcomes(metric="micro_f1", rows=numbers.tolist(), values=terms.round(5).tolist())]


def _weakest_labels(result: Result) -> Bars:
    bars = [
        ChartBar(label=str(finding.params["class"]), value=finding.value, low=finding.low, high=finding.high)
        for finding in result.findings
        if finding.metric == "f1" and finding.value is not None
    ]
    caption = "The weakest first. A wide interval means that few examples have the label."
    if len(bars) > _MAX_BARS:
        caption += f" These are {_MAX_BARS} of {len(bars):,}."
    weakest = sorted(bars, key=lambda bar: bar.value)[:_MAX_BARS]
    return Bars(title="F1 by label", caption=caption, unit="percent", bars=weakest)


CHECK = Check(
    id="performance.overall",
    title="Performance",
    question="How well do the model's labels match the true ones?",
    needs=["model", "truth"],
    options=Options,
    metrics=_OVERALL | _BY_LABEL,
    run=run,
    modalities=(NAME,),
)
