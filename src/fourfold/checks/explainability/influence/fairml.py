"""FairML's orthogonal projection (Adebayo and Kagal 2016): how far do the scores move without a feature?

For its direct influence, the feature is set to its mean. For its total influence, whatever it explains linearly is also
taken out of every other numeric feature. The original does not centre, so it sets the feature to 0, and takes any two
features with non-zero means for proxies of each other.
"""

import numpy as np

from fourfold.checks.explainability import repair
from fourfold.checks.explainability.influence.sample import AuditedColumn, InfluenceSample
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Measured, sample_mean
from fourfold.stats.arrays import Floats

_ROWS_FOR_SIGN = 200


def project_out(x: Floats, values: Floats, numeric: bool, centred: bool) -> Floats:
    """Return the residuals of the columns of `x` after regression on `values`, or on a category's indicators."""
    if numeric:
        is_finite = np.isfinite(values)
        mean = values[is_finite].mean() if centred and is_finite.any() else 0.0
        basis = np.where(is_finite, values - mean, 0.0)[:, None]
    else:
        groups = repair.group(values, numeric=False)
        # The commonest group is dropped, so that a flag's uncentred indicator is the flag itself or its complement.
        basis = np.delete(np.eye(groups.max() + 1), np.bincount(groups).argmax(), axis=1)[groups]
        if centred:
            basis -= basis.mean(axis=0)
    residuals = x.copy()
    for column in residuals.T:
        is_finite = np.isfinite(column)
        if is_finite.any() and basis.size:
            offset = column[is_finite].mean() if centred else 0.0
            coefficients = np.linalg.lstsq(basis[is_finite], column[is_finite] - offset)[0]
            column -= basis @ coefficients
    return residuals


def influences(sample: InfluenceSample, column: AuditedColumn, centred: bool) -> tuple[Measured, Measured]:
    """Return the column's direct and total influence, each as the mean squared change in the score."""
    direct = sample.rows.x.copy()
    others = sample.proxy_candidates & sample.job.bench.space.numeric
    if column.feature_index is not None:
        others[column.feature_index] = False
        finite = column.values[np.isfinite(column.values)]
        if not column.numeric:
            direct[:, column.feature_index] = repair.centre(column.values, numeric=False)
        elif len(finite):
            direct[:, column.feature_index] = finite.mean() if centred else 0
    total = direct.copy()
    total[:, others] = project_out(sample.pool[:, others], column.values, column.numeric, centred)[: len(total)]
    direct_predictions, total_predictions = sample.predict([_make_valid(sample, x, centred) for x in (direct, total)])
    return _mean_squared_change(sample, direct_predictions), _mean_squared_change(sample, total_predictions)


def _make_valid(sample: InfluenceSample, x: Floats, centred: bool) -> Floats:
    """Return the rows with whole numbers rounded, and clipped to the data's range.

    The uncentred form leaves that range by design, so there only counts are kept from going negative.
    """
    space = sample.job.bench.space
    is_whole = np.array([feature.whole for feature in space.features])
    rounded = np.where(is_whole, x.round(), x)
    if centred:
        clipped = np.clip(rounded, space.lowest, space.highest)
    else:
        clipped = np.maximum(rounded, np.where(is_whole & (space.lowest >= 0), 0, -np.inf))
    return np.where(np.isfinite(x), clipped, x)


def _mean_squared_change(sample: InfluenceSample, predictions: Predictions) -> Measured:
    squares = ((predictions.probabilities - sample.rows.answers.probabilities) ** 2).sum(axis=1)
    if not sample.is_regression:
        # What one class gains the others lose, so for two classes half the sum is the square of either's change.
        squares /= 2
    return sample_mean(squares.mean(), squares.var(), len(squares), floor=0)


def sign(sample: InfluenceSample, column: AuditedColumn) -> int:
    """Return 1 if a number's highest value raises the prediction or the positive class's score, and -1 if it lowers it.

    Return 0 where it does neither, and for a column that is no numeric input.
    """
    bench = sample.job.bench
    output = 0 if sample.is_regression else bench.model.target.positive
    if column.feature_index is None or not column.numeric or output is None:
        return 0
    rows = sample.rows[:_ROWS_FOR_SIGN]
    raised = rows.x.copy()
    raised[:, column.feature_index] = bench.space.highest[column.feature_index]
    before = rows.answers.probabilities[:, output]
    after = sample.job.engine.ask(raised).probabilities[:, output]
    change = (after - before).mean()
    return int(np.sign(change)) if abs(change) > 1e-6 * before.std() else 0
