"""Turning the explainers' scores on single examples into findings, for every input kind."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fourfold.core.job import Result
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Estimate, Measured, Share, Undefined, sample_mean
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA
from fourfold.stats.sampling import MIN_EXAMPLES
from fourfold.stats.ties import tie_correction

Limits = tuple[float | None, float | None]
"""The lowest and highest value that a score can take, or None where it has no bound."""

RANDOM = "random"
"""The name, as a method, of the random attributions that every explainer is compared with."""
MIN_GAINS = 6
"""A costly network affords few images. Six is the fewest whose all beating chance is significant in a sign test."""
SLIGHT_GAIN = 0.2
"""A gain under this is hard to tell from none on a few hundred examples."""
_GAIN_LIMITS = (-2, 2)
_NEVER_VARIES = Undefined("the weights, or the effects of removing what they point to, never differ within an example")


@dataclass(frozen=True)
class ExampleScores:
    """One method's score on one metric, for each example."""

    metric: str
    method: str
    values: Floats
    """NaN marks an example whose score is undefined."""
    limits: Limits = (-1, 1)
    clusters: Ints | None = None
    """Examples with the same number were explained from one random sample, and so share its sampling error."""
    summary: Literal["mean", "share", "exact"] = "mean"
    """What is reported: the mean, the share of values that are 1, or a mean that has no sampling error."""
    if_undefined: Undefined = _NEVER_VARIES
    """What is reported where no example has a score."""
    note: str | None = None

    def summarize(self) -> Measured:
        defined = self.values[~np.isnan(self.values)]
        if not len(defined):
            return self.if_undefined
        if self.summary == "share":
            return Share(hits=defined.sum(), total=len(defined))
        if self.summary == "exact":
            return Estimate(estimate=defined.mean(), below=0, above=0)
        return mean(self.values, self.limits, self.clusters)

    def outcomes(self, row_numbers: Ints) -> RowOutcomes:
        """Return the scores by row, so that two audits of the same rows can be paired."""
        values = [None if np.isnan(value) else round(value, 5) for value in self.values.tolist()]
        return RowOutcomes(metric=self.metric, params={"method": self.method}, rows=row_numbers.tolist(), values=values)


def join(batch_scores: Iterable[ExampleScores]) -> list[ExampleScores]:
    """Return one entry for each metric and method, which holds the values of all its batches in their order."""
    grouped: dict[tuple[str, str], list[ExampleScores]] = defaultdict(list)
    for scores in batch_scores:
        grouped[scores.metric, scores.method].append(scores)
    joined = []
    for batches in grouped.values():
        values = np.concatenate([batch.values for batch in batches])
        clusters = [batch.clusters for batch in batches if batch.clusters is not None]
        # An explainer that can no longer be exact samples from then on, so the last batch says how to summarize.
        joined.append(replace(batches[-1], values=values, clusters=np.concatenate(clusters) if clusters else None))
    return joined


def mean(values: Floats, limits: Limits = (None, None), clusters: Ints | None = None) -> Measured:
    """Return the mean of the values that are not NaN. With `clusters`, its interval is cluster-robust."""
    is_defined = ~np.isnan(values)
    if not is_defined.any():
        return _NEVER_VARIES
    values = values[is_defined]
    count = len(values)
    average = float(values.mean())
    codes = np.arange(count) if clusters is None else np.unique(clusters[is_defined], return_inverse=True)[1]
    residual_sums = np.bincount(codes, values - average)
    squares = float(residual_sums @ residual_sums)
    if None not in limits:
        squares += tie_correction(values)
    return sample_mean(average, len(residual_sums) * squares / count**2, len(residual_sums), *limits)


def gated_mean(
    values: Floats, limits: Limits, clusters: Ints | None = None, min_examples: int = MIN_EXAMPLES
) -> Measured:
    """Return a mean that a gate may judge. It is undefined for a handful of examples, which may agree by chance."""
    count = int((~np.isnan(values)).sum())
    if 0 < count < min_examples:
        return Undefined(f"it takes at least {min_examples} examples, and only {count} could be measured")
    return mean(values, limits, clusters)


def record(result: Result, scores: ExampleScores, measured: Measured | None = None) -> None:
    """Add a finding with the scores' summary, or else with `measured`, and count the examples that have no score."""
    total = len(scores.values)
    defined = int((~np.isnan(scores.values)).sum())
    note = scores.note
    if defined < total:
        note = f"{note or ''} Undefined, and left out, for {total - defined:,} of {total:,}.".strip()
    if measured is None:
        measured = scores.summarize()
    result.add(scores.metric, measured, defined, params={"method": scores.method}, note=note)


def record_gains(
    result: Result,
    explainer_scores: Sequence[ExampleScores],
    random_scores: ExampleScores,
    rng: np.random.Generator,
    titles: Mapping[str, str],
    more_gains: Callable[[str], Sequence[Floats]] = lambda method: [],
) -> str:
    """Record each explainer's METRIC, its METRIC_gain over random attributions, and best_METRIC_gain.

    Return the name of the best explainer. It is chosen on one half of the examples and measured on the other, since
    the choice would otherwise flatter it. Where its gain on the first half is slight, `more_gains` is asked for its
    gains on further batches of examples.
    """
    metric = random_scores.metric
    count = len(random_scores.values)
    gains = []
    for scores in explainer_scores:
        gain = replace(
            scores, metric=f"{metric}_gain", values=scores.values - random_scores.values, limits=_GAIN_LIMITS
        )
        record(result, scores)
        record(result, gain)
        gains.append(gain)
    record(result, random_scores)

    selection, held_out = np.split(rng.permutation(count), [count // 2 if len(gains) > 1 else 0])
    best, *others = sorted(gains, key=lambda gain: -np.nansum(gain.values[selection]))
    first_look = np.ma.masked_invalid(best.values[selection if others else held_out])
    further = more_gains(best.method) if first_look.count() and first_look.mean() < SLIGHT_GAIN else []
    values = np.concatenate([best.values[held_out], *further])
    held_out_clusters = held_out if best.clusters is None else best.clusters[held_out]
    # Each further batch is a cluster of its own, under a negative number that no other has.
    further_clusters = [np.full(len(batch), -1 - number) for number, batch in enumerate(further)]
    best_gain = gated_mean(values, _GAIN_LIMITS, np.concatenate([held_out_clusters, *further_clusters]), MIN_GAINS)
    record(result, ExampleScores(f"best_{metric}_gain", best.method, values), best_gain)

    if others:
        runner_up = others[0]
        difference = mean(best.values[held_out] - runner_up.values[held_out])
        result.notes.append(_advice(metric, best_gain, difference, titles[best.method], titles[runner_up.method]))
    return best.method


def _advice(metric: str, best_gain: Measured, difference: Measured, best: str, runner_up: str) -> str:
    """Return a note that says which explainer suits the model, if any does."""
    how = "It was chosen on one half of the examples, and measured on the other."
    if isinstance(best_gain, Undefined) or best_gain.interval(ALPHA).low <= 0:
        return f"No explainer is shown to suit this model: not even the best, {best}, clearly beats chance. {how}"
    if isinstance(difference, Estimate) and difference.interval(ALPHA).low > 0:
        ahead = f"its {metric} is {difference.estimate:.2f} above that of {runner_up}"
    else:
        ahead = f"it is not clearly ahead of {runner_up}, though"
    return f"The explainer that suits this model is {best}; {ahead}. {how}"
