"""Quality as a corruption grows, example by example, and where it tips. It knows nothing of what an example is.

A mean over examples falls smoothly even where each collapses at once at a level of its own, so the curves are
kept apart until the end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.shares import cautious_share
from fourfold.core.corruption import Corruption
from fourfold.core.subject import Examples
from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Measured, Share, Undefined, sample_mean, within
from fourfold.stats.arrays import Floats, Items, Mask
from fourfold.stats.intervals import ALPHA, Interval

RIGHT = 0.5
"""An answer of at least this quality is right."""
HOLDS = 0.8
"""The model holds at a level while it retains this share of its right answers."""
_ROWS_AT_ONCE, _ITEMS_AT_ONCE = 4096, 32
Grade = Callable[[Examples, Predictions], Floats]


class Limits(NamedTuple):
    """Places among the levels, or None where no level is such."""

    surely_holds: int | None
    """The last up to which the whole 95% interval of `retained` is at or above HOLDS."""
    tips: int | None
    """The first at which the value is below."""
    surely_tips: int | None
    """The first at which the whole interval is."""


@dataclass(frozen=True)
class Curves:
    corruption: Corruption
    clean: Floats
    """Each example's quality as it is."""
    quality: Floats
    """By level and example. NaN, and masked, where a reply was cut or malformed: neither right nor wrong."""
    sureness: Floats | None = None
    """The same for the probability of the right class, where there is one."""

    def mean(self, level: int, among: Mask) -> Measured:
        values = np.ma.compressed(self.quality[level, among])
        if not len(values):
            return Undefined("the model gave no answer" if among.any() else "none was sampled")
        if np.isin(values, (0, 1)).all():
            return Share(hits=float(values.sum()), total=len(values))
        return sample_mean(float(values.mean()), float(values.var()), len(values), floor=0, ceiling=1)

    def retained(self, level: int, among: Mask) -> Share | Undefined:
        if not len(values := self.quality[level, among & (self.clean >= RIGHT)]):
            return Undefined("the model answers none of the rows rightly" if among.any() else "none was sampled")
        answered = np.ma.compressed(values)
        hits = int((answered >= RIGHT).sum())
        if 2 * len(answered) < len(values) or HOLDS * len(answered) <= hits < HOLDS * len(values):
            # Those that are left would give a pass to a model whose replies to damaged inputs never end.
            return Undefined(f"{len(values) - len(answered):,} of {len(values):,} got no answer")
        return cautious_share(hits, len(answered))

    def tipping_points(self) -> list[float | None]:
        """Each example's mildest level with under half its clean quality. None where it has no such level."""
        fallen = np.asarray(self.quality) < self.clean / 2
        return [self.corruption.levels[column.argmax()] if column.any() else None for column in fallen.T]

    def limits(self, among: Mask) -> Limits:
        """Levels are tested in a fixed order up to the first doubt, so `surely_holds` needs no correction."""
        shares = [self.retained(level, among) for level in range(len(self.quality))]
        spans = [share.interval(ALPHA) if isinstance(share, Share) else None for share in shares]
        doubt = _first([span is None or span.low < HOLDS for span in spans])
        return Limits(
            (len(spans) if doubt is None else doubt) - 1 if doubt != 0 else None,
            _first([span is not None and span.value < HOLDS for span in spans]),
            _first([span is not None and span.high < HOLDS for span in spans]),
        )

    def tipping_point(self, among: Mask) -> tuple[Measured, str | None]:
        """The mildest level at which the model does not hold, between the levels where that is sure; and a note."""
        levels, (holds, tips, surely) = self.corruption.levels, self.limits(among)
        if isinstance(nobody := self.retained(0, among), Undefined):
            return nobody, None
        blank = np.isnan(np.asarray(self.quality)[:, among])
        counted = f"{blank.sum():,} of {blank.size:,} replies were cut or malformed, and are left out"
        if tips is None:
            where = f"that could be measured; {counted}" if blank.any() else "tried"
            return Undefined(f"{HOLDS:.0%} of right answers or more are retained at every level {where}"), None
        ends = sorted([levels[holds or 0], levels[-1 if surely is None else surely]])
        note = "The true point may also lie beyond the harshest level tried." if surely is None else None
        note = f"{note or ''} {counted}.".strip() if blank.any() else note
        return within(Interval(levels[tips], *ends), floor=min(levels), ceiling=max(levels)), note


def _first(flags: Sequence[bool]) -> int | None:
    return flags.index(True) if any(flags) else None


class Graded(NamedTuple):
    """The examples at one level of one corruption."""

    quality: Floats
    sureness: Floats | None


def degrade(
    engine: Engine,
    examples: Examples,
    corrupt: Callable[[Items, np.random.Generator], Items],
    grade: Grade,
    seed: Sequence[int],
    advance: Callable[[int], object],
) -> Graded:
    quality = np.empty(len(examples))
    sureness = np.empty_like(quality) if examples.answers.output in ("probability", "logit") else None
    right = np.where(examples.truth >= 0, examples.truth, examples.answers.decisions)
    for places in _chunks(examples):
        chunk = examples[places]
        answers = engine.ask(corrupt(chunk.x, np.random.default_rng([*seed, places.start])))
        quality[places] = grade(chunk, answers)
        if sureness is not None:
            sureness[places] = answers.probabilities[np.arange(len(chunk)), right[places]]
        advance(len(chunk))
    return Graded(quality, sureness)


def clean_quality(examples: Examples, grade: Grade) -> Floats:
    return np.concatenate([grade(examples[own], examples.answers[own]) for own in _chunks(examples)], dtype=np.float64)


def curves_of(corruption: Corruption, clean: Floats, levels: Sequence[Graded]) -> Curves:
    quality, sure = np.array([own.quality for own in levels]), [own.sureness for own in levels]
    quality = np.ma.masked_invalid(quality) if np.isnan(quality).any() else quality
    return Curves(corruption, clean, quality, None if sure[0] is None else np.array(sure))


def _chunks(examples: Examples) -> list[slice]:
    """Only one chunk's corrupted copies and answers are held at a time, since each may be an image."""
    size = _ITEMS_AT_ONCE if examples.x.dtype == object else _ROWS_AT_ONCE
    return [slice(start, start + size) for start in range(0, len(examples), size)]
