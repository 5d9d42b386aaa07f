"""From what each example says of an explainer to findings, whatever the examples are.

Values come an example each, with NaN where they are undefined.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fourfold.core.job import Result
from fourfold.record.basis import Estimate, Measured, Share, Undefined, sample_mean
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA
from fourfold.stats.sampling import MIN_EXAMPLES
from fourfold.stats.ties import unseen_squares

Limits = tuple[float | None, float | None]
_NEVER_VARIES = Undefined("the weights, or the effects of removing what they point to, never differ within an example")
_LEADING, _NEGLIGIBLE = 5, 0.1
MIN_GAINS = 6
"""A costly network affords few images. Six is the fewest whose all beating chance is significant in a sign test."""
_SLIGHT = 0.2
"""A gain under this is hard to tell from none on a few hundred examples."""


def mean(values: Floats, limits: Limits = (None, None), batches: Ints | None = None) -> Measured:
    """Examples of one batch share their luck, so the interval then rests on the batches."""
    known = ~np.isnan(values)
    if not known.any():
        return _NEVER_VARIES
    values = values[known]
    centre, count = float(values.mean()), len(values)
    own = np.arange(count) if batches is None else np.unique(batches[known], return_inverse=True)[1]
    totals = np.bincount(own, values - centre)
    unseen = 0 if None in limits else unseen_squares(values)
    return sample_mean(centre, len(totals) * (totals @ totals + unseen) / count**2, len(totals), *limits)


def decisive_mean(values: Floats, limits: Limits, batches: Ints | None = None, least: int = MIN_EXAMPLES) -> Measured:
    """Return a mean that a gate may judge. It is undefined for a handful of examples, which may agree by chance."""
    count = int((~np.isnan(values)).sum())
    if 0 < count < least:
        return Undefined(f"it takes at least {least} examples, and only {count} could be measured")
    return mean(values, limits, batches)


def add(result: Result, metric: str, method: str, values: Floats, measured: Measured, note: str | None = None) -> None:
    """Records what was measured of the values, and counts the examples that had none."""
    known = int((~np.isnan(values)).sum())
    if known < len(values):
        note = f"{note or ''} Undefined, and left out, for {len(values) - known:,} of {len(values):,}.".strip()
    result.add(metric, measured, known, params={"method": method}, note=note)


def add_mean(
    result: Result, metric: str, method: str, values: Floats, limits: Limits, batches: Ints | None = None
) -> None:
    add(result, metric, method, values, mean(values, limits, batches))


def add_share(result: Result, metric: str, method: str, hits: Floats) -> None:
    known = hits[~np.isnan(hits)]
    add(result, metric, method, hits, Share(hits=known.sum(), total=len(known)) if len(known) else _NEVER_VARIES)


def add_gains(
    result: Result,
    metric: str,
    scores: Mapping[str, Floats],
    chance: Floats,
    rng: np.random.Generator,
    terms: Mapping[str, str],
    batches: Mapping[str, Ints] | None = None,
    further: Callable[[str], Sequence[Floats]] = lambda method: [],
) -> str:
    """Records a score from -1 to 1 by method, METRIC_gain over `chance`, and best_METRIC_gain. Returns the best.

    The best is chosen on one half of the examples and measured on the other, or the choice would flatter it.
    Where its gain on the first half is slight, `further` gives its gains on more batches of examples.
    """
    gains = {method: own - chance for method, own in scores.items()}
    lots = {method: np.arange(len(chance)) for method in scores} | dict(batches or {})
    for method, own in scores.items():
        add_mean(result, metric, method, own, (-1, 1), lots[method])
        add_mean(result, f"{metric}_gain", method, gains[method], (-2, 2), lots[method])
    add_mean(result, metric, "random", chance, (-1, 1))
    choosing, held_out = np.split(rng.permutation(len(chance)), [len(chance) // 2 if len(gains) > 1 else 0])
    best, *others = sorted(gains, key=lambda method: -np.nansum(gains[method][choosing]))
    first = np.ma.masked_invalid(gains[best][choosing if others else held_out])
    more = further(best) if first.count() and first.mean() < _SLIGHT else []
    more_lots = [np.full(len(own), -1 - at) for at, own in enumerate(more)]
    measured, lot = np.concatenate([gains[best][held_out], *more]), np.concatenate([lots[best][held_out], *more_lots])
    gain = decisive_mean(measured, (-2, 2), lot, MIN_GAINS)
    add(result, f"best_{metric}_gain", best, measured, gain)
    if others:
        held = [gains[method][held_out] for method in (best, others[0])]
        names = [terms.get(method, method) for method in (best, others[0])]
        result.notes.append(_advice(metric, gain, mean(held[0] - held[1]), names))
    return best


def _advice(metric: str, gain: Measured, lead: Measured, names: Sequence[str]) -> str:
    how = "It was chosen on one half of the examples, and measured on the other."
    if isinstance(gain, Undefined) or gain.interval(ALPHA).low <= 0:
        return f"No explainer is shown to suit this model: not even the best, {names[0]}, clearly beats chance. {how}"
    if isinstance(lead, Estimate) and lead.interval(ALPHA).low > 0:
        ahead = f"its {metric} is {lead.estimate:.2f} above that of {names[1]}"
    else:
        ahead = f"it is not clearly ahead of {names[1]}, though"
    return f"The explainer that suits this model is {names[0]}; {ahead}. {how}"


def agreement(first: Floats, second: Floats) -> float:
    """Of one explanation's leading parts, the share that also lead in another. NaN where none leads.

    Five lead, or half where there are under ten, lest all of them do. Negligible ones are left out, since their
    order is noise even in a perfect explanation.
    """
    count = max(min(_LEADING, len(first) // 2), 1)
    sizes, again = np.abs(first), np.abs(second)
    top = np.argsort(-sizes, kind="stable")[:count]
    top = top[sizes[top] > _NEGLIGIBLE * sizes.max()]
    kept = np.isin(top, np.argsort(-again, kind="stable")[:count]) & (np.sign(first[top]) == np.sign(second[top]))
    return float(kept.mean()) if len(top) else np.nan
