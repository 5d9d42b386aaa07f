"""Gradient Feature Auditing (Adler et al. 2018): what does the model lose when no trace of a feature is left?

Groups differ a little by chance, so repairing them moves rows, and some answers, even for a feature that has nothing
to do with the others. The same repair is therefore run on shuffled groups, and its mean effect is taken off.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.explainability import repair
from fourfold.checks.explainability.probe import Column, Probe
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Estimate, Measured, Share, Undefined, mean_of
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA, critical

_CONTROLS = 4
_MAX_GUESSED = 2000


@dataclass(frozen=True)
class Obscured:
    influence: Estimate
    indirect: Estimate
    """The answers that change when the other columns are repaired and the feature itself stays."""
    answers: dict[float, Predictions]
    """By level."""
    balanced_errors: tuple[Measured, Measured]
    """In telling the feature's groups from the other columns, before and after their full repair."""
    chance: float
    """The balanced error of guessing."""
    guessed: int
    """How many rows those errors were measured on."""


class Obscurer:
    def __init__(self, probe: Probe, rng: np.random.Generator) -> None:
        self._probe = probe
        space = probe.job.bench.space
        self._numeric, self._whole = space.numeric, np.array([feature.whole for feature in space.features])
        numbers = np.flatnonzero(probe.moved & space.numeric).tolist()
        self._ranked = {place: repair.ranking(probe.pool[:, place], rng) for place in numbers}
        self._luck = rng.random(probe.rows.x.shape)

    def audit(self, column: Column, levels: Sequence[float], rng: np.random.Generator) -> Obscured:
        """`levels` include 1."""
        probe = self._probe
        others = [place for place in np.flatnonzero(probe.moved).tolist() if place != column.place]
        groups = repair.group(column.values, column.numeric)
        full = self._repaired(others, groups, rng)
        repaired = self._at(full, 1)
        shams = [self._at(self._repaired(others, rng.permutation(groups), rng), 1) for _ in range(_CONTROLS)]
        if column.place is not None:
            full[:, column.place] = repair.centre(column.values, column.numeric)
        indirect, *asked = probe.ask([repaired, *shams, *(self._at(full, level) for level in levels)])
        controls, answers = asked[:_CONTROLS], dict(zip(levels, asked[_CONTROLS:], strict=True))
        guessed = slice(min(len(full), _MAX_GUESSED))
        errors, chance = balanced_errors([x[guessed, others] for x in (probe.rows.x, repaired)], groups[guessed], rng)
        return Obscured(
            self._beyond(probe.losses, answers[1], controls),
            self._beyond(probe.changes, indirect, controls),
            answers,
            (errors[0], errors[1]),
            chance,
            guessed.stop // 2,
        )

    def _repaired(self, places: Sequence[int], groups: Ints, rng: np.random.Generator) -> Floats:
        pool, full = self._probe.pool, self._probe.rows.x.copy()
        for place in places if groups.any() else ():
            if self._numeric[place]:
                full[:, place] = repair.repair_numbers(pool[:, place], self._ranked[place], groups, len(full))
            else:
                full[:, place] = repair.repair_categories(pool[:, place], groups, len(full), rng)
        return full

    def _at(self, full: Floats, level: float) -> Floats:
        return repair.partly(self._probe.rows.x, full, level, self._numeric, self._whole, self._luck)

    def _beyond(
        self, loss: Callable[[Predictions], Floats], real: Predictions, controls: Sequence[Predictions]
    ) -> Estimate:
        """The loss less the controls'. All rows share one repair, so its own luck widens the interval.

        Beside a real effect, luck does not add to the loss, but moves it either way by about the controls' size. So
        the upper limit starts from the loss with nothing taken off, and allows for that much luck.
        """
        by_chance = np.array([loss(answers) for answers in controls])
        mean = self._probe.mean(loss(real) - by_chance.mean(axis=0))
        rows, repairs = mean.below**2, by_chance.mean(axis=1).var(ddof=1) * (1 + 1 / len(controls))
        if not (error := float(np.sqrt(rows + repairs))):
            return mean
        # Satterthwaite's degrees of freedom.
        dof = 1 / ((rows / error**2) ** 2 / (mean.dof or 1) + (repairs / error**2) ** 2 / (len(controls) - 1))
        luck = max(float(by_chance.mean()), 0)
        above = float(np.hypot(error, luck)) + luck / critical(ALPHA, dof)
        return Estimate(estimate=mean.estimate, below=error, above=above, dof=dof)


def balanced_errors(tables: Sequence[Floats], groups: Ints, rng: np.random.Generator) -> tuple[list[Measured], float]:
    """How badly a forest learnt on half of each table tells the other half's groups; and the error of guessing."""
    from sklearn.ensemble import RandomForestClassifier

    order = np.argsort(groups, kind="stable")
    order = order[np.bincount(groups)[groups[order]] > 1]
    learn, test, told = order[::2], order[1::2], np.unique(groups[order])
    if len(told) < 2 or not tables[0].shape[1]:
        reason = "there is no other feature" if len(told) > 1 else "it has no two groups large enough to tell apart"
        return [Undefined(reason)] * len(tables), 0.0
    errors = []
    for table in tables:
        # As ranks, since a forest takes no infinite or huge values.
        x = np.column_stack([np.unique(column, return_inverse=True)[1] for column in table.T])
        forest = RandomForestClassifier(
            12, min_samples_leaf=5, class_weight="balanced", random_state=int(rng.integers(2**31))
        )
        wrong = forest.fit(x[learn], groups[learn]).predict(x[test]) != groups[test]
        members = [groups[test] == own for own in told]
        errors.append(mean_of([Share(hits=int(wrong[own].sum()), total=int(own.sum())) for own in members]))
    return errors, 1 - 1 / len(told)
