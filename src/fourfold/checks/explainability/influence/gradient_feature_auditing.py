"""Gradient Feature Auditing (Adler et al. 2018): what does the model lose when a feature is obscured without trace?

Groups differ a little by chance, so repairing them moves rows, and some predictions, even for a feature that is
independent of the others. The same repair is therefore run on shuffled groups, and its mean effect is subtracted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.explainability import repair
from fourfold.checks.explainability.influence.sample import AuditedColumn, InfluenceSample
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Estimate, Measured, Share, Undefined, mean_of
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA, critical_value

_CONTROLS = 4
_MAX_FOREST_ROWS = 2000


@dataclass(frozen=True)
class ObscuredColumn:
    """What obscuring one column does."""

    influence: Estimate
    indirect_influence: Estimate
    """The change in the predictions when the other columns are repaired and this one stays."""
    predictions_by_level: dict[float, Predictions]
    balanced_errors: list[Measured]
    """The balanced error rates in telling the column's groups from the others, before and after their full repair."""
    chance_error: float
    """The balanced error rate of guessing."""
    test_rows: int
    """How many rows the balanced error rates were measured on."""


class Obscurer:
    """Obscures the columns of one sample, all with the same tie-breaking and stochastic rounding."""

    def __init__(self, sample: InfluenceSample, rng: np.random.Generator) -> None:
        space = sample.job.bench.space
        self._sample = sample
        self._numeric = space.numeric
        self._whole = np.array([feature.whole for feature in space.features])
        numeric_indices = np.flatnonzero(sample.proxy_candidates & space.numeric).tolist()
        self._rankings = {index: repair.ranking(sample.pool[:, index], rng) for index in numeric_indices}
        self._uniform = rng.random(sample.rows.x.shape)

    def obscure(self, column: AuditedColumn, levels: Sequence[float], rng: np.random.Generator) -> ObscuredColumn:
        """Return the effects of obscuring the column to each of the levels, which must include 1."""
        sample = self._sample
        others = [index for index in np.flatnonzero(sample.proxy_candidates).tolist() if index != column.feature_index]
        groups = repair.group(column.values, column.numeric)
        obscured = self._full_repair(others, groups, rng)
        others_repaired = self._to_level(obscured, 1)
        controls = [
            self._to_level(self._full_repair(others, rng.permutation(groups), rng), 1) for _ in range(_CONTROLS)
        ]
        if column.feature_index is not None:
            obscured[:, column.feature_index] = repair.centre(column.values, column.numeric)

        by_level = [self._to_level(obscured, level) for level in levels]
        indirect_predictions, *predictions = sample.predict([others_repaired, *controls, *by_level])
        control_predictions = predictions[:_CONTROLS]
        predictions_by_level = dict(zip(levels, predictions[_CONTROLS:], strict=True))

        forest_rows = min(len(obscured), _MAX_FOREST_ROWS)
        tables = [x[:forest_rows, others] for x in (sample.rows.x, others_repaired)]
        errors, chance_error = balanced_errors(tables, groups[:forest_rows], rng)
        return ObscuredColumn(
            influence=self._net_of_controls(sample.losses, predictions_by_level[1], control_predictions),
            indirect_influence=self._net_of_controls(sample.changes, indirect_predictions, control_predictions),
            predictions_by_level=predictions_by_level,
            balanced_errors=errors,
            chance_error=chance_error,
            test_rows=forest_rows // 2,
        )

    def _full_repair(self, feature_indices: Sequence[int], groups: Ints, rng: np.random.Generator) -> Floats:
        pool = self._sample.pool
        repaired = self._sample.rows.x.copy()
        if not groups.any():
            return repaired
        for index in feature_indices:
            if self._numeric[index]:
                repaired[:, index] = repair.repair_numbers(pool[:, index], self._rankings[index], groups, len(repaired))
            else:
                repaired[:, index] = repair.repair_categories(pool[:, index], groups, len(repaired), rng)
        return repaired

    def _to_level(self, repaired: Floats, level: float) -> Floats:
        rows = self._sample.rows.x.copy()
        changed = np.flatnonzero((repaired != rows).any(axis=0))
        rows[:, changed] = repair.partial_repair(
            rows[:, changed],
            repaired[:, changed],
            level,
            self._numeric[changed],
            self._whole[changed],
            self._uniform[:, changed],
        )
        return rows

    def _net_of_controls(
        self, loss: Callable[[Predictions], Floats], predictions: Predictions, controls: Sequence[Predictions]
    ) -> Estimate:
        """Return the mean loss less the controls'. All rows share one repair, whose variance widens the interval.

        Beside a real effect, chance does not add to the loss, but moves it either way by about the controls' size. So
        the upper limit starts from the loss with nothing subtracted, and allows for that much noise.
        """
        control_losses = np.array([loss(control) for control in controls])
        net = self._sample.mean(loss(predictions) - control_losses.mean(axis=0))
        row_variance = net.below**2
        repair_variance = control_losses.mean(axis=1).var(ddof=1) * (1 + 1 / len(controls))
        error = float(np.sqrt(row_variance + repair_variance))
        if not error:
            return net
        # The degrees of freedom are Satterthwaite's.
        row_share = row_variance / error**2
        repair_share = repair_variance / error**2
        dof = 1 / (row_share**2 / (net.dof or 1) + repair_share**2 / (len(controls) - 1))
        control_loss = max(float(control_losses.mean()), 0)
        above = float(np.hypot(error, control_loss)) + control_loss / critical_value(ALPHA, dof)
        return Estimate(estimate=net.estimate, below=error, above=above, dof=dof)


def balanced_errors(tables: Sequence[Floats], groups: Ints, rng: np.random.Generator) -> tuple[list[Measured], float]:
    """Return, for each table, the balanced error rate of a forest that predicts the groups, and the rate of guessing.

    The forest is trained on half of each group's rows and tested on the other half.
    """
    from sklearn.ensemble import RandomForestClassifier

    order = np.argsort(groups, kind="stable")
    order = order[np.bincount(groups)[groups[order]] > 1]
    train, test = order[::2], order[1::2]
    codes = np.unique(groups[order])
    if len(codes) < 2 or not tables[0].shape[1]:
        reason = "there is no other feature" if len(codes) > 1 else "it has no two groups large enough to tell apart"
        return [Undefined(reason)] * len(tables), 0.0
    group_masks = [groups[test] == code for code in codes]
    errors = []
    for table in tables:
        # The forest gets ranks, since it takes no infinite or huge values.
        x = np.column_stack([np.unique(column, return_inverse=True)[1] for column in table.T])
        forest = RandomForestClassifier(
            12, min_samples_leaf=5, class_weight="balanced", random_state=int(rng.integers(2**31))
        )
        is_wrong = forest.fit(x[train], groups[train]).predict(x[test]) != groups[test]
        errors.append(mean_of([Share(hits=int(is_wrong[mask].sum()), total=int(mask.sum())) for mask in group_masks]))
    return errors, 1 - 1 / len(codes)
