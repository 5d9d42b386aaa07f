"""The control attack: can members be told from non-members without the model? Then a success need not be a leak.

An attack sees only a record and the model's prediction for it. If the model memorises nothing, the attack can do no
better than the best classifier of the records alone, so what it achieves beyond that classifier is the model's doing.
"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.privacy.attack_classifier import cross_fit, membership_folds
from fourfold.checks.privacy.candidates import MIN_CANDIDATES
from fourfold.checks.privacy.leakage import LOW_FPRS, auc_of
from fourfold.core.job import Result
from fourfold.record.basis import Basis, Contrast, Estimate, from_interval
from fourfold.record.finding import Finding, Group, Metric
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import ALPHA, Interval
from fourfold.stats.roc import Roc, roc

_FOLDS = 3
_SEPARATION_ALPHA = 0.002
_LITTLE_OVERLAP_AUC = 0.85
"""From this AUC the two sets are so unlike that their difference could hide a leak, or be mistaken for one."""
_TAIL_ALLOWANCE = 2
"""Small trees rank the most extreme records less finely than a model's score can, so their gain there is doubled."""
METRICS = {
    "control_auc": Metric(
        title="Control AUC",
        meaning="How well the records alone, with no model, tell training from unseen ones. It should be 0.5.",
        unit="number",
    )
}


def run_control_attack(
    result: Result, table: Floats, categorical: Mask, strata: Ints, member: Mask, rng: np.random.Generator
) -> Floats:
    """Record how well a cross-fitted classifier separates the two sets by `table`, and return its scores."""
    folds = membership_folds(strata, member, _FOLDS, rng)
    scores = cross_fit(table, member.astype(np.int64), folds, categorical)[:, 1]
    curve = roc(scores, member)
    auc = result.add("control_auc", auc_of(curve, cross_fitted=True), len(member)).value
    summary = f"Without the model, a classifier tells training rows from audited rows with an AUC of {auc:.2f}"
    if _separates(curve):
        result.warnings.append(
            f"{summary}, so the two simply differ, and a membership attack fails the model only by what it achieves "
            "beyond that. Split one pool of rows at random, before removing or repeating any."
        )
    else:
        result.notes.append(f"{summary}, which chance explains.")
    return scores


def add_premise_and_alternatives(
    result: Result, scores: Floats, member: Mask, groups: Sequence[tuple[Group, Mask]] = ()
) -> None:
    """Declare the premise that both sets come from one pool, given the control's scores and each group's records.

    Where the control separates the sets, each attack's finding in `result` is rewritten to carry an alternative value:
    its own less the control's gain. Where they hardly overlap, the control's AUC is a second alternative, since a leak
    of that size could be hidden.
    """
    overall = roc(scores, member)
    curves: list[tuple[Group, Roc]] = [({}, overall)]
    for group, rows in groups:
        if min((rows & member).sum(), (rows & ~member).sum()) >= MIN_CANDIDATES:
            curves.append((group, roc(scores[rows], member[rows])))
    differing = [(group, curve) for group, curve in curves if _separates(overall) or _separates(curve)]
    scope = [Scope(check=result.check)]
    if not differing:
        sentence = "Without the model, training rows cannot be told from audited rows."
        result.premises.append(Premise(id="one_pool", status="tested", sentence=sentence, scope=scope))
        return

    for group, curve in differing:
        for index, finding in enumerate(result.findings):
            if finding.group == group and (net := _net_of_control(finding, curve)):
                readings = [net]
                if finding.metric == "auc" and overall.auc >= _LITTLE_OVERLAP_AUC:
                    readings.append(auc_of(overall, cross_fitted=True))
                result.findings[index] = finding.model_copy(update={"alternatives": {"one_pool": readings}})
    group, curve = differing[0]
    where = " in one protected group" if group else ""
    premise = Premise(
        id="one_pool",
        status="open",
        sentence=f"Without the model, training rows can be told from audited rows{where} with an AUC of "
        f"{curve.auc:.2f}, so a membership attack may measure that difference and no leak.",
        question="Can you audit unseen rows from the same pool as the training rows, split from them at random?",
        setting="train",
        answer="DATA and --train, as two random parts of one table",
        scope=scope,
        explains_failure=True,
        settled_by="no_failure",
    )
    result.premises.append(premise)


def _separates(curve: Roc) -> bool:
    return auc_of(curve, cross_fitted=True).interval(_SEPARATION_ALPHA).low > 0.5


def _net_of_control(finding: Finding, curve: Roc) -> Basis | None:
    """Return an attack's measure less what the control gains over guessing on the same records."""
    if finding.basis is None or "class" in finding.params:
        return None
    if finding.metric == "auc":
        gain = Interval(*(max(end - 0.5, 0.0) for end in auc_of(curve, cross_fitted=True).interval(ALPHA)))
        return _subtract(finding.basis, from_interval(gain))
    if (fpr := LOW_FPRS.get(finding.metric)) is None:
        return None
    below, above = (_TAIL_ALLOWANCE * error for error in curve.tpr_errors(fpr))
    excess_tpr = _TAIL_ALLOWANCE * max(curve.tpr_at(fpr) - fpr, 0.0)
    return _subtract(finding.basis, Estimate(estimate=excess_tpr, below=below, above=above))


def _subtract(measure: Basis, gain: Estimate) -> Estimate:
    """Return the difference, floored at 0, since a negative one would lie outside a band that starts there."""
    limits = Contrast(kind="difference", of=measure, against=gain).interval(ALPHA)
    return from_interval(Interval(*(max(end, 0.0) for end in limits)), floor=0)
