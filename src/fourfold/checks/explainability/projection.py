"""FairML's orthogonal projection (Adebayo and Kagal 2016): how far do the scores move without a feature?

Direct: the feature is set to its mean. Total: whatever it explains linearly is also taken out of every other numeric
feature. The original does not centre, so it sets the feature to 0, and takes any two features whose means are not
zero for proxies of each other.
"""

import numpy as np

from fourfold.checks.explainability import repair
from fourfold.checks.explainability.probe import Column, Probe
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Measured, sample_mean
from fourfold.stats.arrays import Floats

_ROWS_FOR_SIGN = 200


def project_out(x: Floats, values: Floats, numeric: bool, centred: bool) -> Floats:
    """The columns of `x` without what `values` explains. A category stands for its indicators."""
    if numeric:
        known = np.isfinite(values)
        mean = values[known].mean() if centred and known.any() else 0.0
        basis = np.where(known, values - mean, 0.0)[:, None]
    else:
        groups = repair.group(values, numeric=False)
        # Without the commonest, so that uncentred, a flag's indicator is the flag itself or its complement.
        basis = np.delete(np.eye(groups.max() + 1), np.bincount(groups).argmax(), axis=1)[groups]
        basis -= basis.mean(axis=0) * centred
    projected = x.copy()
    for column in projected.T:
        known = np.isfinite(column)
        if known.any() and basis.size:
            slopes = np.linalg.lstsq(basis[known], column[known] - centred * column[known].mean())[0]
            column -= basis @ slopes
    return projected


def influences(probe: Probe, column: Column, centred: bool) -> tuple[Measured, Measured]:
    """Direct and total: the mean squared change in the score."""
    direct, space = probe.rows.x.copy(), probe.job.bench.space
    others = probe.moved & space.numeric
    if column.place is not None:
        others[column.place], known = False, column.values[np.isfinite(column.values)]
        if not column.numeric:
            direct[:, column.place] = repair.centre(column.values, numeric=False)
        elif len(known):
            direct[:, column.place] = known.mean() if centred else 0
    total = direct.copy()
    total[:, others] = project_out(probe.pool[:, others], column.values, column.numeric, centred)[: len(total)]
    answers = probe.ask([_valid(probe, x, centred) for x in (direct, total)])
    return _moved(probe, answers[0]), _moved(probe, answers[1])


def _valid(probe: Probe, x: Floats, centred: bool) -> Floats:
    """Whole numbers stay whole. The uncentred form leaves the data's range by design, but makes no count negative."""
    space = probe.job.bench.space
    whole = np.array([feature.whole for feature in space.features])
    low, high = (space.lowest, space.highest) if centred else (np.where(whole & (space.lowest >= 0), 0, -np.inf), None)
    return np.where(np.isfinite(x), np.clip(np.where(whole, x.round(), x), low, high), x)


def _moved(probe: Probe, answers: Predictions) -> Measured:
    squares = ((answers.probabilities - probe.rows.answers.probabilities) ** 2).sum(axis=1)
    # What one class gains the others lose, so half the sum is, for two classes, the square of either's change.
    squares /= 1 if probe.amounts else 2
    return sample_mean(squares.mean(), squares.var(), len(squares), floor=0)


def sign(probe: Probe, column: Column) -> int:
    """Whether raising a number to its highest raises the prediction, or the positive class's score. 0 for neither."""
    bench = probe.job.bench
    wanted = 0 if probe.amounts else bench.model.target.positive
    if column.place is None or not column.numeric or wanted is None:
        return 0
    rows = probe.rows[:_ROWS_FOR_SIGN]
    raised = rows.x.copy()
    raised[:, column.place] = bench.space.highest[column.place]
    before, after = rows.answers.probabilities[:, wanted], probe.job.engine.ask(raised).probabilities[:, wanted]
    change = (after - before).mean()
    return int(np.sign(change)) if abs(change) > 1e-6 * before.std() else 0
