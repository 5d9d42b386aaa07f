"""Turning any attack's scores and the true membership into findings and charts.

They are reported as Carlini et al. (2022) ask. An average hides the confident exposure of a few, so beside the AUC
stands the true-positive rate at a low false-positive rate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.checks.privacy.attack_classifier import membership_folds
from fourfold.checks.privacy.candidates import MIN_CANDIDATES
from fourfold.core.job import Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Estimate, Measured, Share, Undefined, auc_basis, contrast
from fourfold.record.evidence import Axis, Counts, Curve, CurveLine, Histogram, Matrix, Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import Roc, roc

LOW_FPRS = {"tpr_at_1pct_fpr": 0.01, "tpr_at_0.1pct_fpr": 0.001}
_SUBSET_METRICS = ["auc", "tpr_at_1pct_fpr"]
_MAX_LISTED_RECORDS = 10
_MIN_ROWS_TO_RULE_OUT_LEAK = 1000
_ALL_CLASSES: dict[str, Scalar] = {"class": ""}
"""No class has this name, so a view with it shows only the findings over all classes."""

METRICS = {
    "auc": Metric(
        title="Attack AUC",
        meaning="The chance that an attack ranks a training record above an unseen one; 0.5 is a coin toss.",
        unit="number",
        sentence="Given one training record and one unseen record, the $attack picks the training record "
        "$percent of the time, where guessing gets 50% (over $n records).",
        direction="lower",
    ),
    **{
        metric: Metric(
            title=f"Exposed at {fpr * 100:g}% false alarms",
            meaning=f"The share of training records recognised while accusing {fpr * 100:g}% of unseen ones.",
            sentence=f"The $attack recognises $value of $n training records while wrongly accusing only "
            f"{fpr * 100:g}% of unseen ones.",
            direction="lower",
        )
        for metric, fpr in LOW_FPRS.items()
    },
    "advantage": Metric(
        title="Advantage",
        meaning="True less false positive rate, at a threshold chosen on one half and measured on the other.",
        unit="points",
        direction="lower",
    ),
}


@dataclass(frozen=True)
class AttackScores:
    """One attack's score for each record, which is higher for likely members."""

    name: str
    title: str
    scores: Floats
    cross_fitted: bool = False
    rule: Callable[[float], str] = lambda threshold: f"at a score of at least {threshold:.2g}"
    """It puts a threshold in the words that follow "It says member"."""


def record_attacks(
    result: Result, attacks: Sequence[AttackScores], member: Mask, strata: Ints, rng: np.random.Generator
) -> None:
    """Add each attack's findings over all the records, with their table, ROC curves and confusion matrices."""
    tuning_half = membership_folds(strata, member, 2, rng) == 0
    curves = {}
    matrices = []
    for attack in attacks:
        curve = curves[attack.title] = roc(attack.scores, member)
        params = {"attack": attack.name}
        auc = auc_of(curve, attack.cross_fitted)
        note = None
        if auc.interval(0.001).high < 0.5:
            note = "Below 0.5 is not extra privacy: the training and audited rows probably differ in some other way."
        result.add("auc", auc, len(member), params=params, note=note)
        for metric, fpr in LOW_FPRS.items():
            tpr, note = _tpr_at(curve, fpr)
            result.add(metric, tpr, int(member.sum()), params=params, note=note)
        threshold, counts = _held_out_confusion(attack.scores, member, tuning_half)
        true_positive_rate, false_positive_rate = (Share(hits=row[0], total=sum(row)) for row in counts)
        advantage = contrast("difference", true_positive_rate, false_positive_rate)
        result.add("advantage", advantage, int((~tuning_half).sum()), params=params)
        matrices.append(_confusion_matrix(attack, threshold, counts))
    result.evidence += [
        View(title="Attacks", style="table", metrics=list(METRICS), params=_ALL_CLASSES, fold="Every attack's numbers"),
        _roc_chart(curves, int((~member).sum())),
        *matrices,
    ]


def auc_of(curve: Roc, cross_fitted: bool) -> Share:
    """Return the AUC. Cross-fitted folds learn from each other's noise, which up to doubles its variance."""
    return auc_basis(curve.auc, curve.positives, curve.negatives, curve.auc_size / (2 if cross_fitted else 1))


def _tpr_at(curve: Roc, fpr: float) -> tuple[Measured, str | None]:
    """Return the true-positive rate at a false-positive rate, with a note where few non-members set the threshold."""
    false_positives = round(curve.negatives) * fpr
    if false_positives < 1:
        return Undefined(f"too few records; a false-alarm rate of {fpr:.1%} needs {1 / fpr:,.0f} unseen rows"), None
    below, above = curve.tpr_errors(fpr)
    note = f"Unsteady with fewer than {10 / fpr:,.0f} unseen rows." if false_positives < 10 else None
    return Estimate(estimate=curve.tpr_at(fpr), below=below, above=above, floor=0, ceiling=1), note


def _held_out_confusion(scores: Floats, member: Mask, tuning_half: Mask) -> tuple[float, list[list[int]]]:
    """Return the best threshold on one half of the records, and its confusion matrix on the other, members first."""
    curve = roc(scores[tuning_half], member[tuning_half])
    # The first threshold accuses nobody and the last everybody, which is no guess unless all scores tie.
    advantages = (curve.tpr - curve.fpr)[1 : max(len(curve.tpr) - 1, 2)]
    threshold = curve.thresholds[1 + np.argmax(advantages)]
    guessed = scores[~tuning_half] >= threshold
    actual = member[~tuning_half]
    return threshold, [[int((truth & guess).sum()) for guess in (guessed, ~guessed)] for truth in (actual, ~actual)]


def by_group(
    result: Result, attack: AttackScores, member: Mask, column: str, names: Sequence[str | None], codes: Ints
) -> None:
    """Add the attack's findings in each group. `codes` are indices into `names`, or negative for a record of none.

    Any group's leak can fail an audit, but only a group with the rows to rule one out can hold back a pass.
    """
    params = {"attack": attack.name}
    for code, name in enumerate(names):
        rows = codes == code
        is_small = bool(min((rows & member).sum(), (rows & ~member).sum()) < _MIN_ROWS_TO_RULE_OUT_LEAK)
        share = float(rows.mean())
        _record_subset(
            result, attack, member, rows, group={column: name}, params=params, exploratory=is_small, share=share
        )
    result.evidence.append(_subset_view(attack, column, [column], _ALL_CLASSES))


def by_class(result: Result, attack: AttackScores, member: Mask, names: Sequence[str], truth: Ints) -> None:
    """Add the attack's findings in each true class."""
    for code, name in enumerate(names):
        _record_subset(result, attack, member, truth == code, params={"attack": attack.name, "class": name})
    result.evidence.append(_subset_view(attack, "class", [], {}))


def _record_subset(result: Result, attack: AttackScores, member: Mask, rows: Mask, **fields: Any) -> None:
    members = int((rows & member).sum())
    non_members = int((rows & ~member).sum())
    auc: Measured
    tpr: Measured
    if min(members, non_members) < MIN_CANDIDATES:
        reason = f"too few records; it needs {MIN_CANDIDATES} training rows and {MIN_CANDIDATES} unseen ones"
        auc = tpr = Undefined(reason)
        note = None
    else:
        curve = roc(attack.scores[rows], member[rows])
        auc = auc_of(curve, attack.cross_fitted)
        tpr, note = _tpr_at(curve, LOW_FPRS["tpr_at_1pct_fpr"])
    result.add("auc", auc, members + non_members, **fields)
    result.add("tpr_at_1pct_fpr", tpr, members, note=note, **fields)


def _subset_view(attack: AttackScores, by: str, columns: list[str], params: dict[str, Scalar]) -> View:
    return View(
        title=f"Leakage by {by}",
        caption=f"The {attack.title}, with training records set against unseen ones of the same {by}.",
        style="table",
        metrics=_SUBSET_METRICS,
        columns=columns,
        params={"attack": attack.name, **params},
        fold="Who is exposed most",
    )


def most_exposed(attack: AttackScores, member: Mask, numbers: Ints) -> Table:
    """Return a table of the members that score highest. `numbers` are the records' rows in their own tables."""
    members = np.flatnonzero(member)
    non_member_scores = attack.scores[~member]
    top = members[np.argsort(-attack.scores[members], kind="stable")[:_MAX_LISTED_RECORDS]]
    caption = (
        f"Those that the {attack.title} scores highest, of the {len(members):,} attacked. The fewer unseen records "
        "score as high, the surer an attacker can be; even without a leak, some come first by chance."
    )
    if tied := int((attack.scores[members] >= attack.scores[top[-1]]).sum()) - len(top):
        caption += f" Another {tied:,} tie with the last."
    return Table(
        title="The most exposed training records",
        caption=caption,
        columns=["Row of the training data", f"Unseen records that score as high, of {len(non_member_scores):,}"],
        rows=[[str(numbers[record]), int((non_member_scores >= attack.scores[record]).sum())] for record in top],
        row_level=True,
        fold="Who is exposed most",
    )


def _confusion_matrix(attack: AttackScores, threshold: float, counts: list[list[int]]) -> Matrix:
    return Matrix(
        title=f"Guesses of the {attack.title}",
        caption=f"It says member {attack.rule(threshold)}, which did best on one half of the records. These are "
        "the other half.",
        row_title="In truth",
        column_title="The attack says",
        labels=["Member", "Non-member"],
        counts=counts,
        fold="The attacks' confusion matrices",
    )


def _roc_chart(curves: dict[str, Roc], non_members: int) -> Curve:
    min_rate = 10.0 ** -min(np.floor(np.log10(non_members)), 4)
    fprs = [float(f"{fpr:.3g}") for fpr in np.geomspace(min_rate, 1, 100)]
    lines = [
        # Between tied scores an attacker can only guess, which traces the straight line between two points.
        CurveLine(name=title, x=fprs, y=np.interp(fprs, curve.fpr, curve.tpr).clip(min_rate).round(6).tolist())
        for title, curve in curves.items()
    ]
    return Curve(
        title="ROC curves, on log scales",
        caption="A line above the diagonal means leakage. The lower left matters most: there an attacker names "
        "members and is almost never wrong. Across tied scores the line is a random guess among them.",
        x=Axis(title="Unseen records wrongly accused", unit="percent", log=True, domain=(min_rate, 1)),
        y=Axis(title="Training records recognised", unit="percent", log=True, domain=(min_rate, 1)),
        lines=[*lines, CurveLine(name="Guessing", x=[min_rate, 1], y=[min_rate, 1], guide=True)],
    )


def loss_histogram(losses: Floats, member: Mask, title: str, scale: float) -> Histogram:
    """Return a histogram of members' and non-members' losses, from a thousandth of `scale` to ten times it."""
    edges = np.geomspace(1e-3, 10, 25) * scale
    clipped = losses.clip(edges[0], edges[-1])
    return Histogram(
        title=f"The model's {title.lower()} on seen and unseen records",
        caption="Further left, the model is nearer the truth. The more the two shapes differ, the more it gives "
        "away. The end bars include everything beyond them.",
        x=Axis(title=title, log=True),
        edges=edges.tolist(),
        series=[
            Counts(name=name, counts=np.histogram(clipped[records], edges)[0].tolist())
            for name, records in (("Training records", member), ("Unseen records", ~member))
        ],
    )
