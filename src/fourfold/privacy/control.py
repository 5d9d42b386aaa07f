"""Can members be told from non-members without the model? Then an attack's success need not be its leak."""

import numpy as np

from fourfold.check import Result
from fourfold.privacy.leakage import auc_of
from fourfold.privacy.learner import cross_fit, folds
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import roc

_FOLDS = 3
_SURE = 0.002
METRICS = {
    "control_auc": Metric(
        title="Control AUC",
        meaning="How well the records alone, with no model, tell training from unseen ones. It should be 0.5.",
        unit="number",
    )
}


def control(
    result: Result, table: Floats, categorical: Mask, strata: Ints, member: Mask, rng: np.random.Generator
) -> None:
    """Records how well a cross-fitted classifier separates the two sets by `table`, and warns if it does."""
    scores = cross_fit(table, member.astype(np.int64), folds(strata, member, _FOLDS, rng), categorical)[:, 1]
    auc = auc_of(roc(scores, member), cross_fitted=True)
    found = result.add("control_auc", auc, len(member))
    said = f"Without the model, a classifier tells training rows from audited rows with an AUC of {found.value:.2f}"
    if auc.interval(_SURE).low > 0.5:
        result.warnings.append(
            f"{said}, so the two simply differ, and the membership attacks may be measuring that difference and no "
            "leak. Split one pool of rows at random, before removing or repeating any."
        )
    else:
        result.notes.append(f"{said}, which chance explains.")
