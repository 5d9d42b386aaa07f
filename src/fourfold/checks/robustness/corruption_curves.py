"""Each example's quality as a corruption grows, and where it tips. Nothing here depends on what an example is.

A mean over examples falls smoothly even where each collapses at once at a level of its own, so the curves are
kept apart until the end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.sample import cautious_share
from fourfold.core.corruption import Corruption
from fourfold.core.subject import Examples
from fourfold.models.batch_limit import BatchLimit
from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.models.tensors import concatenate
from fourfold.record.basis import Measured, Share, Undefined, from_interval, sample_mean
from fourfold.stats.arrays import Floats, Items, Mask
from fourfold.stats.intervals import ALPHA, Interval

MIN_CORRECT_QUALITY = 0.5
"""A prediction of at least this quality counts as correct."""
MIN_RETAINED = 0.8
"""The model holds at a level while it retains this share of its correct predictions."""
ROWS_PER_CHUNK = 4096
OBJECTS_PER_CHUNK = 32
MAX_GPU_CALL = 1024
"""A GPU is asked about the chunks of up to so many examples at once. Each chunk keeps its own random numbers."""
Grade = Callable[[Examples, Predictions], Floats]


class TippingLevels(NamedTuple):
    """Positions among a corruption's levels. Each is None where no level is such."""

    surely_holds: int | None
    """The last level up to which the whole 95% interval of `retained` is at or above MIN_RETAINED."""
    tips: int | None
    """The first level at which the value is below that."""
    surely_tips: int | None
    """The first level at which the whole interval is below it."""


class LevelQuality(NamedTuple):
    """Each example's results at one level of one corruption."""

    quality: Floats
    confidence: Floats | None
    """The probability of the correct class, where there is one."""

    @staticmethod
    def concatenate(parts: Sequence["LevelQuality"]) -> "LevelQuality":
        confidences = [part.confidence for part in parts if part.confidence is not None]
        quality = np.concatenate([part.quality for part in parts])
        return LevelQuality(quality, np.concatenate(confidences) if confidences else None)


@dataclass(frozen=True)
class QualityCurves:
    """Each example's quality at every level of one corruption. A `level` argument is a position among those."""

    corruption: Corruption
    clean: Floats
    """Each example's quality without corruption."""
    quality: Floats
    """By level and example. It is NaN, and masked, where a reply was cut or malformed: neither right nor wrong."""
    confidence: Floats | None = None
    """By level and example, the probability of the correct class, where there is one."""
    sizes: Sequence[int] = ()
    """By level, how many of the examples were tried, from the first on; by default, all. The rest hold a filler."""
    spent: Sequence[float] = ()
    """By level, the share of the error rate of its last look; by default, all of it."""

    @staticmethod
    def from_levels(
        corruption: Corruption, clean: Floats, levels: Sequence[LevelQuality], spent: Sequence[float] = ()
    ) -> "QualityCurves":
        def filled(by_level: Sequence[Floats]) -> Floats:
            return np.array([np.pad(values, (0, len(clean) - len(values))) for values in by_level])

        quality = filled([level.quality for level in levels])
        if np.isnan(quality).any():
            quality = np.ma.masked_invalid(quality)
        confidences = [level.confidence for level in levels if level.confidence is not None]
        sizes = [len(level.quality) for level in levels]
        return QualityCurves(corruption, clean, quality, filled(confidences) if confidences else None, sizes, spent)

    def complete(self) -> "QualityCurves":
        """Return the curves of just the examples that were tried at every level."""
        size = min(self.sizes, default=len(self.clean))
        confidence = None if self.confidence is None else self.confidence[:, :size]
        return QualityCurves(self.corruption, self.clean[:size], self.quality[:, :size], confidence)

    def tried(self, level: int, members: Mask) -> Mask:
        """Return those of these examples that were tried at a level."""
        return members & (np.arange(len(members)) < self.sizes[level]) if self.sizes else members

    def spent_at(self, level: int) -> float:
        return self.spent[level] if self.spent else 1

    def count_ungraded(self, members: Mask) -> tuple[int, int]:
        """Return how many of the replies to these examples, at all levels, could not be graded, and of how many."""
        tried = np.array([self.tried(level, members) for level in range(len(self.quality))])
        return int(np.isnan(np.asarray(self.quality)[tried]).sum()), int(tried.sum())

    @property
    def is_correct(self) -> Mask:
        """Whether each example is predicted correctly without corruption."""
        return self.clean >= MIN_CORRECT_QUALITY

    def mean(self, level: int, members: Mask) -> Measured:
        members = self.tried(level, members)
        values = np.ma.compressed(self.quality[level, members])
        if not len(values):
            return Undefined("the model gave no answer" if members.any() else "none was sampled")
        if np.isin(values, (0, 1)).all():
            return Share(hits=float(values.sum()), total=len(values))
        return sample_mean(float(values.mean()), float(values.var()), len(values), floor=0, ceiling=1)

    def retained(self, level: int, members: Mask) -> Share | Undefined:
        """Return the share of the correct predictions that stay correct."""
        members = self.tried(level, members)
        values = self.quality[level, members & self.is_correct]
        if not len(values):
            return Undefined("the model answers none of the rows rightly" if members.any() else "none was sampled")
        graded = np.ma.compressed(values)
        hits = int((graded >= MIN_CORRECT_QUALITY).sum())
        holds_only_among_graded = MIN_RETAINED * len(graded) <= hits < MIN_RETAINED * len(values)
        if 2 * len(graded) < len(values) or holds_only_among_graded:
            # Those that are left would give a pass to a model whose replies to damaged inputs never end.
            return Undefined(f"{len(values) - len(graded):,} of {len(values):,} got no answer")
        return cautious_share(hits, len(graded))

    def tipping_points(self) -> list[float | None]:
        """Return each complete curve's mildest level with under half its clean quality, or None where it has none."""
        complete = self.complete()
        has_tipped = np.asarray(complete.quality) < complete.clean / 2
        return [self.corruption.levels[by_level.argmax()] if by_level.any() else None for by_level in has_tipped.T]

    def tipping_levels(self, members: Mask) -> TippingLevels:
        """Return where the model holds and tips.

        Levels are tested in a fixed order up to the first doubt, so `surely_holds` needs no correction.
        """
        shares = [self.retained(level, members) for level in range(len(self.quality))]
        intervals = [
            share.interval(ALPHA * self.spent_at(level)) if isinstance(share, Share) else None
            for level, share in enumerate(shares)
        ]
        first_doubt = _first([interval is None or interval.low < MIN_RETAINED for interval in intervals])
        n_holding = len(intervals) if first_doubt is None else first_doubt
        return TippingLevels(
            surely_holds=n_holding - 1 if n_holding else None,
            tips=_first([interval is not None and interval.value < MIN_RETAINED for interval in intervals]),
            surely_tips=_first([interval is not None and interval.high < MIN_RETAINED for interval in intervals]),
        )

    def tipping_point(self, members: Mask) -> tuple[Measured, str | None]:
        """Return the mildest level at which the model does not hold, and a note.

        Its interval runs from the level where the model surely holds to the one where it surely does not.
        """
        if isinstance(undefined := self.retained(0, members), Undefined):
            return undefined, None
        levels = self.corruption.levels
        surely_holds, tips, surely_tips = self.tipping_levels(members)
        ungraded, replies = self.count_ungraded(members)
        left_out = f"{ungraded:,} of {replies:,} replies were cut or malformed, and are left out"
        if tips is None:
            which = f"that could be measured; {left_out}" if ungraded else "tried"
            return Undefined(f"{MIN_RETAINED:.0%} of right answers or more are retained at every level {which}"), None
        notes = []
        if surely_tips is None:
            notes.append("The true point may also lie beyond the harshest level tried.")
        if ungraded:
            notes.append(f"{left_out}.")
        low, high = sorted([levels[surely_holds or 0], levels[-1 if surely_tips is None else surely_tips]])
        point = from_interval(Interval(levels[tips], low, high), floor=min(levels), ceiling=max(levels))
        return point, " ".join(notes) or None


def _first(flags: Sequence[bool]) -> int | None:
    return flags.index(True) if any(flags) else None


def corrupted_quality(
    engine: Engine,
    examples: Examples,
    corrupt: Callable[[Items, np.random.Generator], Items],
    grade: Grade,
    seed: Sequence[int],
    advance: Callable[[int], object],
    start: int = 0,
) -> LevelQuality:
    """Return the quality of the model's predictions for corrupted copies of the examples.

    `start` counts the examples of earlier rounds, so that these get other random numbers.
    """

    def corrupted(rows: slice) -> Items:
        return corrupt(examples.x[rows], np.random.default_rng([*seed, start + rows.start]))

    def predict(chunks: Sequence[slice]) -> Predictions:
        def ask(part: slice) -> Predictions:
            return engine.ask(concatenate([corrupted(rows) for rows in chunks[part]]))

        return Predictions.join(list(BatchLimit().map(ask, len(chunks))))

    placement = engine.model.adapter.placement
    gpu_call = min(placement.batch_size or 0, MAX_GPU_CALL) if placement else 0
    return _level_quality(examples, predict, grade, advance, max(gpu_call // _chunk_size(examples), 1))


def uncorrupted_quality(examples: Examples, grade: Grade, advance: Callable[[int], object]) -> LevelQuality:
    """Return the same at the harmless level, from the predictions that the model has already given."""
    return _level_quality(examples, lambda chunks: examples.answers[chunks[0]], grade, advance)


def _level_quality(
    examples: Examples,
    predict: Callable[[Sequence[slice]], Predictions],
    grade: Grade,
    advance: Callable[[int], object],
    chunks_per_call: int = 1,
) -> LevelQuality:
    quality = np.empty(len(examples))
    confidence = np.empty_like(quality) if examples.answers.output in ("probability", "logit") else None
    correct_classes = np.where(examples.truth >= 0, examples.truth, examples.answers.decisions)
    all_chunks = _chunks(examples)
    for first in range(0, len(all_chunks), chunks_per_call):
        chunks = all_chunks[first : first + chunks_per_call]
        rows = slice(chunks[0].start, chunks[-1].stop)
        chunk = examples[rows]
        predictions = predict(chunks)
        quality[rows] = grade(chunk, predictions)
        if confidence is not None:
            confidence[rows] = predictions.probabilities[np.arange(len(chunk)), correct_classes[rows]]
        advance(len(chunk))
    return LevelQuality(quality, confidence)


def clean_quality(examples: Examples, grade: Grade) -> Floats:
    by_chunk = [grade(examples[rows], examples.answers[rows]) for rows in _chunks(examples)]
    return np.concatenate(by_chunk, dtype=np.float64)


def _chunk_size(examples: Examples) -> int:
    return OBJECTS_PER_CHUNK if examples.x.dtype == object else ROWS_PER_CHUNK


def _chunks(examples: Examples) -> list[slice]:
    """Return the chunks whose corrupted copies and predictions are held at one time, since each may be an image."""
    size = _chunk_size(examples)
    return [slice(start, start + size) for start in range(0, len(examples), size)]
