"""From any attacks' scores and the true membership to findings and pictures. It knows no model and no attack.

Reported as Carlini et al. (2022) ask: an average hides the confident exposure of a few, so beside the AUC
stands the share of members exposed at a low false-positive rate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.checks.privacy.candidates import MIN_CANDIDATES
from fourfold.checks.privacy.learner import folds
from fourfold.core.job import Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Estimate, Measured, Share, Undefined, area, contrast
from fourfold.record.evidence import Axis, Counts, Curve, Histogram, Line, Matrix, Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import Roc, roc

LOW_FPRS = {"tpr_at_1pct_fpr": 0.01, "tpr_at_0.1pct_fpr": 0.001}
_BY_PART = ["auc", "tpr_at_1pct_fpr"]
_MAX_EXPOSED, _ENOUGH_TO_CLEAR = 10, 1000
_NO_CLASS: dict[str, Scalar] = {"class": ""}
"""No class has this name, so a view with it shows only the findings over all classes."""

METRICS = {
    "auc": Metric(
        title="Attack AUC",
        meaning="The chance that an attack ranks a training record above an unseen one; 0.5 is a coin toss.",
        unit="number",
        sentence="Given one training record and one unseen record, the $attack picks the training record "
        "$percent of the time, where guessing gets 50% (over $n records).",
    ),
    **{
        metric: Metric(
            title=f"Exposed at {fpr * 100:g}% false alarms",
            meaning=f"The share of training records recognised while accusing {fpr * 100:g}% of unseen ones.",
            sentence=f"The $attack recognises $value of $n training records while wrongly accusing only "
            f"{fpr * 100:g}% of unseen ones.",
        )
        for metric, fpr in LOW_FPRS.items()
    },
    "advantage": Metric(
        title="Advantage",
        meaning="True less false positive rate, at a threshold chosen on one half and measured on the other.",
        unit="points",
    ),
}


@dataclass(frozen=True)
class Scored:
    """One attack's score for each record, higher for likely members."""

    name: str
    title: str
    scores: Floats
    cross_fitted: bool = False
    rule: Callable[[float], str] = lambda threshold: f"at a score of at least {threshold:.2g}"
    """A threshold in words, after "It says member"."""


def report(result: Result, attacks: Sequence[Scored], member: Mask, strata: Ints, rng: np.random.Generator) -> None:
    """Each attack's findings over all the records, with their table, ROC curves and confusion matrices."""
    half = folds(strata, member, 2, rng) == 0
    curves, matrices = {}, []
    for attack in attacks:
        curves[attack.title] = curve = roc(attack.scores, member)
        params, auc, note = {"attack": attack.name}, auc_of(curve, attack.cross_fitted), None
        if auc.interval(0.001).high < 0.5:
            note = "Below 0.5 is not extra privacy: the training and audited rows probably differ in some other way."
        result.add("auc", auc, len(member), params=params, note=note)
        for metric, fpr in LOW_FPRS.items():
            exposed, note = _exposed(curve, fpr)
            result.add(metric, exposed, int(member.sum()), params=params, note=note)
        matrices.append(_guesses(result, attack, member, half))
    result.evidence += [
        View(title="Attacks", style="table", metrics=list(METRICS), params=_NO_CLASS, fold="Every attack's numbers"),
        _roc_chart(curves, int((~member).sum())),
        *matrices,
    ]


def auc_of(curve: Roc, cross_fitted: bool) -> Share:
    """Cross-fitted folds learn from each other's noise, which up to doubles the variance of an AUC."""
    return area(curve.auc, curve.positives, curve.negatives, curve.auc_size / (2 if cross_fitted else 1))


def _exposed(curve: Roc, fpr: float) -> tuple[Measured, str | None]:
    if round(curve.negatives) * fpr < 1:
        return Undefined(f"too few records; a false-alarm rate of {fpr:.1%} needs {1 / fpr:,.0f} unseen rows"), None
    below, above = curve.tpr_errors(fpr)
    note = f"Unsteady with fewer than {10 / fpr:,.0f} unseen rows." if round(curve.negatives) * fpr < 10 else None
    return Estimate(estimate=curve.tpr_at(fpr), below=below, above=above, floor=0, ceiling=1), note


def by_group(
    result: Result, attack: Scored, member: Mask, column: str, names: Sequence[str | None], codes: Ints
) -> None:
    """`codes` are places in `names`, or negative for a record of none of them.

    Any group's leak can fail an audit, but only a group with the rows to rule one out can hold back a pass.
    """
    for code, name in enumerate(names):
        rows = codes == code
        few = bool(min((rows & member).sum(), (rows & ~member).sum()) < _ENOUGH_TO_CLEAR)
        _part(result, attack, member, rows, group={column: name}, params={"attack": attack.name}, exploratory=few)
    result.evidence.append(_view(attack, column, [column], _NO_CLASS))


def by_class(result: Result, attack: Scored, member: Mask, names: Sequence[str], truth: Ints) -> None:
    for code, name in enumerate(names):
        _part(result, attack, member, truth == code, params={"attack": attack.name, "class": name})
    result.evidence.append(_view(attack, "class", [], {}))


def _part(result: Result, attack: Scored, member: Mask, rows: Mask, **about: Any) -> None:
    members, others = int((rows & member).sum()), int((rows & ~member).sum())
    auc: Measured = Undefined(
        f"too few records; it needs {MIN_CANDIDATES} training rows and {MIN_CANDIDATES} unseen ones"
    )
    exposed, note = auc, None
    if min(members, others) >= MIN_CANDIDATES:
        curve = roc(attack.scores[rows], member[rows])
        auc, (exposed, note) = auc_of(curve, attack.cross_fitted), _exposed(curve, LOW_FPRS["tpr_at_1pct_fpr"])
    about["share"] = float(rows.mean()) if "group" in about else None
    result.add("auc", auc, members + others, **about)
    result.add("tpr_at_1pct_fpr", exposed, members, note=note, **about)


def _view(attack: Scored, by: str, columns: list[str], params: dict[str, Scalar]) -> View:
    return View(
        title=f"Leakage by {by}",
        caption=f"The {attack.title}, with training records set against unseen ones of the same {by}.",
        style="table",
        metrics=_BY_PART,
        columns=columns,
        params={"attack": attack.name, **params},
        fold="Who is exposed most",
    )


def most_exposed(attack: Scored, member: Mask, numbers: Ints) -> Table:
    """`numbers` are the records' rows in their own tables."""
    members, others = np.flatnonzero(member), attack.scores[~member]
    top = members[np.argsort(-attack.scores[members], kind="stable")[:_MAX_EXPOSED]]
    tied = int((attack.scores[members] >= attack.scores[top[-1]]).sum()) - len(top)
    return Table(
        title="The most exposed training records",
        caption=f"Those that the {attack.title} scores highest, of the {len(members):,} attacked. The fewer unseen "
        "records score as high, the surer an attacker can be; even without a leak, some come first by chance."
        + f" Another {tied:,} tie with the last."
        * bool(tied),
        columns=["Row of the training data", f"Unseen records that score as high, of {len(others):,}"],
        rows=[[str(numbers[at]), int((others >= attack.scores[at]).sum())] for at in top],
        row_level=True,
        fold="Who is exposed most",
    )


def _guesses(result: Result, attack: Scored, member: Mask, half: Mask) -> Matrix:
    """Picks the best threshold on one half of the records, and counts its guesses on the other."""
    tuning = roc(attack.scores[half], member[half])
    # The first threshold accuses nobody and the last everybody, which is no guess unless all scores tie.
    threshold = tuning.thresholds[1 + np.argmax((tuning.tpr - tuning.fpr)[1 : max(len(tuning.tpr) - 1, 2)])]
    guessed, actual = attack.scores[~half] >= threshold, member[~half]
    counts = [[int((side & guess).sum()) for guess in (guessed, ~guessed)] for side in (actual, ~actual)]
    caught, accused = (Share(hits=row[0], total=sum(row)) for row in counts)
    result.add("advantage", contrast("difference", caught, accused), len(actual), params={"attack": attack.name})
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


def _roc_chart(curves: dict[str, Roc], negatives: int) -> Curve:
    least = 10.0 ** -min(np.floor(np.log10(negatives)), 4)
    rates = [float(f"{rate:.3g}") for rate in np.geomspace(least, 1, 100)]
    lines = [
        # Between tied scores an attacker can only guess, which traces the straight line between two points.
        Line(name=title, x=rates, y=np.interp(rates, c.fpr, c.tpr).clip(least).round(6).tolist())
        for title, c in curves.items()
    ]
    return Curve(
        title="ROC curves, on log scales",
        caption="A line above the diagonal means leakage. The lower left matters most: there an attacker names "
        "members and is almost never wrong. Across tied scores the line is a random guess among them.",
        x=Axis(title="Unseen records wrongly accused", unit="percent", log=True, domain=(least, 1)),
        y=Axis(title="Training records recognised", unit="percent", log=True, domain=(least, 1)),
        lines=[*lines, Line(name="Guessing", x=[least, 1], y=[least, 1], guide=True)],
    )


def loss_histogram(losses: Floats, member: Mask, title: str = "Loss", unit: float = 1) -> Histogram:
    """From a thousandth of `unit` to ten times it."""
    edges = np.geomspace(1e-3, 10, 25) * unit
    inside = losses.clip(edges[0], edges[-1])
    return Histogram(
        title=f"The model's {title.lower()} on seen and unseen records",
        caption="Further left, the model is nearer the truth. The more the two shapes differ, the more it gives "
        "away. The end bars include everything beyond them.",
        x=Axis(title=title, log=True),
        edges=edges.tolist(),
        series=[
            Counts(name=name, counts=np.histogram(inside[side], edges)[0].tolist())
            for name, side in (("Training records", member), ("Unseen records", ~member))
        ],
    )
