"""Can an attacker tell which records the model was trained on?

Reported as Carlini et al. (2022) ask: an average hides the confident exposure of a few, so beside the AUC
stands the share of members exposed at a low false-positive rate.
"""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.check import Check, Job, Options, Result, Several, Skip
from fourfold.models.outputs import Answers
from fourfold.privacy import attacks
from fourfold.privacy.candidates import FEWEST, candidates
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Estimate, Share, Undefined, area, contrast
from fourfold.record.evidence import Axis, Counts, Curve, Histogram, Line, Matrix, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import Roc, roc


class Attack(NamedTuple):
    title: str
    score: Callable[[Answers, Ints, Mask, np.random.Generator], Floats]
    variance: float = 1
    """Cross-fitted folds learn from each other's noise, which up to doubles the variance of an AUC."""


Method = Literal["loss", "attack_model"]
ATTACKS: dict[Method, Attack] = {
    "loss": Attack("loss-threshold attack", attacks.loss_attack),
    "attack_model": Attack("attack model", attacks.attack_model, variance=2),
}
LOW_FPRS = {"tpr_at_1pct_fpr": 0.01, "tpr_at_0.1pct_fpr": 0.001}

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


class MembershipOptions(Options):
    rows: Annotated[int, Field(ge=FEWEST)] = 10_000
    """About how many members to attack, with as many non-members."""
    methods: Annotated[Several[Method], Field(min_length=1)] = list(ATTACKS)
    """Which attacks."""


def run(job: Job, options: MembershipOptions) -> Result:
    bench, result = job.bench, Result(job.check)
    if bench.train is None:
        raise Skip("it needs the rows that the model was trained on (--train)")
    members, others, result.warnings = candidates(bench.train, bench.examples, options.rows, job.rng)
    answers, truth = (
        Answers.join([members.answers, others.answers]),
        np.concatenate([members.truth, others.truth]),
    )
    member = np.arange(len(truth)) < len(members)
    result.notes.append(
        f"{len(members):,} training rows were set against as many audited rows, matched by class. An attack that "
        "fails proves nothing: a stronger one may succeed."
    )
    if answers.output == "label":
        result.notes.append("The model gives only labels, so the attacks can use only whether it is right.")

    half = attacks.folds(truth, member, 2, job.rng) == 0
    streams = dict(zip(ATTACKS, job.rng.spawn(len(ATTACKS)), strict=True))
    methods = list(dict.fromkeys(options.methods))
    advance, curves, matrices = job.progress(len(methods)), {}, []
    for method in methods:
        scores = ATTACKS[method].score(answers, truth, member, streams[method])
        curves[method] = roc(scores, member)
        _record(result, method, curves[method])
        matrices.append(_guesses(result, method, scores, member, half))
        advance(1)

    losses = attacks.loss(answers, truth)
    result.evidence += [
        View(title="Attacks", style="table", metrics=list(METRICS)),
        _roc_chart(curves, len(others)),
        _loss_histogram(losses, member),
        *matrices,
    ]
    result.outcomes += [
        RowOutcomes(metric="loss", params={"of": of}, rows=side.numbers.tolist(), values=losses[own].round(5).tolist())
        for of, side, own in (("train", members, member), ("data", others, ~member))
    ]
    return result


def _record(result: Result, method: Method, curve: Roc) -> None:
    params, each = {"attack": method}, round(curve.negatives)
    auc = area(curve.auc, curve.positives, curve.negatives, curve.auc_size / ATTACKS[method].variance)
    note = None
    if auc.interval(0.001).high < 0.5:
        note = "Below 0.5 is not extra privacy: the training and audited rows probably differ in some other way."
    result.add("auc", auc, 2 * each, params=params, note=note)
    for metric, fpr in LOW_FPRS.items():
        if each * fpr < 1:
            reason = f"too few records; a false-alarm rate of {fpr:.1%} needs {1 / fpr:,.0f} unseen rows"
            result.add(metric, Undefined(reason), each, params=params)
            continue
        below, above = curve.tpr_errors(fpr)
        exposed = Estimate(estimate=curve.tpr_at(fpr), below=below, above=above, floor=0, ceiling=1)
        note = f"Unsteady with fewer than {10 / fpr:,.0f} unseen rows." if each * fpr < 10 else None
        result.add(metric, exposed, each, params=params, note=note)


def _guesses(result: Result, method: Method, scores: Floats, member: Mask, half: Mask) -> Matrix:
    """Picks the best threshold on one half of the records, and counts its guesses on the other."""
    tuning = roc(scores[half], member[half])
    threshold = tuning.thresholds[1 + np.argmax((tuning.tpr - tuning.fpr)[1:])]
    guessed, actual = scores[~half] >= threshold, member[~half]
    counts = [[int((side & guess).sum()) for guess in (guessed, ~guessed)] for side in (actual, ~actual)]
    caught, accused = (Share(hits=row[0], total=sum(row)) for row in counts)
    result.add("advantage", contrast("difference", caught, accused), len(actual), params={"attack": method})
    rule = (
        f"a loss of at most {np.logaddexp(0, -threshold):.2g}"
        if method == "loss"
        else f"a score of at least {threshold:.2g}"
    )
    return Matrix(
        title=f"Guesses of the {ATTACKS[method].title}",
        caption=f"It says member at {rule}, which did best on one half of the records. These are the other half.",
        row_title="In truth",
        column_title="The attack says",
        labels=["Member", "Non-member"],
        counts=counts,
        fold="The attacks' confusion matrices",
    )


def _roc_chart(curves: dict[Method, Roc], negatives: int) -> Curve:
    least = 10.0 ** -min(np.floor(np.log10(negatives)), 4)
    rates = [float(f"{rate:.3g}") for rate in np.geomspace(least, 1, 100)]
    lines = [
        # Between tied scores an attacker can only guess, which traces the straight line between two points.
        Line(
            name=ATTACKS[method].title,
            x=rates,
            y=np.interp(rates, c.fpr, c.tpr).clip(least / 2).round(6).tolist(),
        )
        for method, c in curves.items()
    ]
    return Curve(
        title="ROC curves, on log scales",
        caption="A line above the diagonal means leakage. The lower left matters most: there an attacker names "
        "members and is almost never wrong. Across tied scores the line is a random guess among them.",
        x=Axis(title="Unseen records wrongly accused", unit="percent", log=True, domain=(least, 1)),
        y=Axis(title="Training records recognised", unit="percent", log=True, domain=(least, 1)),
        lines=[*lines, Line(name="Guessing", x=[least, 1], y=[least, 1], guide=True)],
    )


def _loss_histogram(losses: Floats, member: Mask) -> Histogram:
    edges = np.geomspace(1e-3, 10, 25)
    inside = losses.clip(edges[0], edges[-1])
    return Histogram(
        title="The model's loss on seen and unseen records",
        caption="Low loss means confident and right. The more the two shapes differ, the more the model gives "
        "away. The end bars include everything beyond them.",
        x=Axis(title="Loss", log=True),
        edges=edges.tolist(),
        series=[
            Counts(name=name, counts=np.histogram(inside[side], edges)[0].tolist())
            for name, side in (("Training records", member), ("Unseen records", ~member))
        ],
    )


CHECK = Check(
    id="privacy.membership",
    title="Membership inference",
    question="Can an attacker tell who was in the training data?",
    needs=["model", "train", "label", "classes"],
    options=MembershipOptions,
    metrics=METRICS,
    run=run,
    terms={method: attack.title for method, attack in ATTACKS.items()},
    efforts={"quick": {"rows": 2000}, "thorough": {"rows": 50_000}},
)
