"""Putting corrupted examples to the model, level by level and round by round."""

import zlib
from collections.abc import Sequence

import numpy as np

from fourfold.checks.robustness.corruption_curves import (
    Grade,
    LevelQuality,
    QualityCurves,
    clean_quality,
    corrupted_quality,
    uncorrupted_quality,
)
from fourfold.checks.robustness.corruption_plan import Level
from fourfold.core.corruption import Corruption
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.errors import ModelError, OutageError
from fourfold.models.memo import bypassing_memo


class CorruptionSweep:
    """The quality of the first so many of some random examples at each level. Each level has a size of its own."""

    def __init__(self, job: Job, examples: Examples, corruptions: Sequence[Corruption], grade: Grade) -> None:
        self._job = job
        self._examples = examples
        self._corruptions = {corruption.name: corruption for corruption in corruptions}
        self._grade = grade
        self._seed = int(job.rng.integers(2**32))
        self._clean = np.zeros(0)
        self._rounds: dict[Level, list[LevelQuality]] = {
            (corruption.name, level): [] for corruption in corruptions for level in corruption.levels
        }
        self._spent: dict[Level, float] = {}
        self.rejections: dict[str, str] = {}
        """By corruption, how the model rejected its inputs."""

    @property
    def levels(self) -> list[Level]:
        return list(self._rounds)

    @property
    def size(self) -> int:
        """The number of examples that have been tried at any level."""
        return len(self._clean)

    def extend(self, levels: Sequence[Level], size: int, spent: float = 1) -> None:
        """Try these levels on the examples up to `size` that no level has had, at a look with this share of error."""
        levels = [level for level in levels if level[0] not in self.rejections]
        self._spent |= dict.fromkeys(levels, spent)
        start = self.size
        examples = self._examples[start:size]
        if start and not (len(examples) and levels):
            return
        for level, graded in zip(levels, self._grade_levels(examples, start, levels), strict=True):
            if isinstance(graded, str):
                self.rejections.setdefault(level[0], graded)
            else:
                self._rounds[level].append(graded)
        self._clean = np.concatenate([self._clean, clean_quality(examples, self._grade)])

    def curves(self, corruption: Corruption) -> QualityCurves:
        """Return all that is known of a corruption that the model did not reject."""
        levels = [(corruption.name, level) for level in corruption.levels]
        qualities = [LevelQuality.concatenate(self._rounds[level]) for level in levels]
        return QualityCurves.from_levels(corruption, self._clean, qualities, [self._spent[level] for level in levels])

    def _grade_levels(self, examples: Examples, start: int, levels: Sequence[Level]) -> list[LevelQuality | str]:
        """Return, by level, the quality of each corrupted example, or how the model rejected the batch."""
        job = self._job
        corruptions = self._corruptions
        grade = self._grade
        seed = self._seed
        advance = job.progress(len(examples) * len(levels))
        # Where replies may vary, the harmless level shows how much they do so by themselves.
        repeats_itself = not job.bench.model.random and job.bench.model.output != "text"

        def grade_level(piece: Level) -> LevelQuality | str:
            name, level = piece
            corruption = corruptions[name]
            if level == corruption.levels[0] and repeats_itself:
                return uncorrupted_quality(examples, grade, advance)
            try:
                return corrupted_quality(
                    job.engine,
                    examples,
                    lambda x, rng: corruption.apply(x, level, rng),
                    grade,
                    (seed, zlib.crc32(name.encode())),
                    advance,
                    start,
                )
            except ModelError as error:
                if not corruption.may_be_refused or isinstance(error, OutageError):
                    raise
                # A model that has died answers nothing, and that is an error, not a rejection of these inputs.
                with bypassing_memo():
                    job.engine.ask(examples.x[:1])
                # The error's own message may quote a row.
                return f"raised {type(error.__cause__).__name__}" if error.__cause__ else "gave no valid answer"

        return job.each(grade_level, levels)
