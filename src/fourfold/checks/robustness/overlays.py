"""A few examples before and after their tipping points, for a modality that can draw an answer on its input."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fourfold.checks.robustness.degrade import RIGHT, Curves
from fourfold.core.job import Job
from fourfold.core.subject import Examples, Grader
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Gallery, Picture

_IN_VIEW, _TRIES = 3, 2


@runtime_checkable
class Drawn(Protocol):
    @property
    def key(self) -> str:
        """How to read a picture."""

    def show(self, item: Any, made: Any, label: str, detail: str) -> Picture: ...


def overlays(job: Job, examples: Examples, measured: Sequence[Curves]) -> list[Gallery]:
    """For each corruption, an example with a middling tipping point. It is put to the model again."""
    modality, grader, galleries, used = job.bench.input_space, job.bench.grader, list[Gallery](), set[int]()
    if grader is None or not isinstance(modality, Drawn):
        return []
    for curves in measured:
        levels, points = list(curves.corruption.levels), curves.tipping_points()
        tips = {at: levels.index(p) for at, p in enumerate(points) if p is not None and curves.clean[at] >= RIGHT}
        middle = np.median(list(tips.values()) or [0])
        for at in sorted(tips, key=lambda at: (abs(tips[at] - middle), at in used))[:_TRIES]:
            if pictures := _pictures(job, modality, grader, examples[[at]], curves, tips[at]):
                used.add(at)
                galleries.append(
                    Gallery(
                        title=f"Where row {examples.numbers[at]:,} tips under {curves.corruption.words}",
                        caption=f"Of the {int((curves.clean >= RIGHT).sum()):,} answered rightly, {len(tips):,} lose "
                        f"over half their {grader.title} at some level; this one is typical. {modality.key}",
                        pictures=pictures,
                        fold="More tipping points" if len(galleries) >= _IN_VIEW else None,
                    )
                )
                break
    return galleries


def _pictures(job: Job, modality: Drawn, grader: Grader, one: Examples, curves: Curves, tips: int) -> list[Picture]:
    """None where it does not tip again, as fresh noise may not make it."""
    corruption, seed = curves.corruption, int(job.rng.integers(2**32))
    steps: list[tuple[str, Any, Predictions]] = [("As it is", one.x, one.answers)]
    for words, at in (("Before", tips - 1), ("After", tips)):
        if at > 0:
            x = corruption.apply(one.x, corruption.levels[at], np.random.default_rng(seed))
            steps.append((f"{words}: {corruption.levels[at]:g} ({corruption.unit})", x, job.engine.ask(x)))
    grades = [float(grader.grade(one, answers)[0]) for _, _, answers in steps]
    if grades[-1] >= grades[0] / 2 or min(grades[:-1]) < grades[0] / 2:
        return []
    return [
        modality.show(x[0], answers.outputs[0], label, f"{grader.title} {grade:.0%}")
        for (label, x, answers), grade in zip(steps, grades, strict=True)
        if answers.outputs is not None
    ]
