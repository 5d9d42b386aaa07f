"""Which right answers can no small, valid change turn into wrong ones? Exact, from the model's trees or weights."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.budget import BudgetOptions, budget_table, choose, withstood
from fourfold.checks.robustness.exact.decide import Unordered, decide, make_prover, try_proofs
from fourfold.checks.robustness.examples import keep_examples
from fourfold.checks.robustness.sweep import Swept
from fourfold.core.check import Check
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.models.pipeline import Opaque
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Share
from fourfold.record.evidence import Axis, Curve, Line, Table, View
from fourfold.record.finding import Finding, Metric

METRICS = {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the examined rows answered rightly."),
    "certified_accuracy": Metric(
        title="Certified accuracy",
        meaning="The share of all rows that are answered rightly and proven to stay so.",
    ),
    "retained": Metric(
        title="Right answers proven robust",
        meaning="Of the rows answered rightly, the share proven to stay so.",
        sentence="Of the rows that the model answers rightly, $rate ($count) are proven to stay right however each "
        "numeric feature moves within $epsilon_percent of its spread.",
    ),
}


class CertifyOptions(BudgetOptions):
    nodes: Annotated[int, Field(ge=0)] = 100_000
    """How many branches the hardest rows may search between them. Rows that it leaves open are undecided."""


def run(job: Job, options: CertifyOptions) -> Result:
    result, space, labelled = Result(job.check), job.bench.space, job.subject.data.roles.label is not None
    epsilons, reaches, sampled, right = choose(job, options)
    try:
        prover = make_prover(job.engine, space, sampled, reaches[-1], options.nodes, job.rng)
        swept = decide(prover, job.engine, space, right, reaches, job.progress(len(epsilons) * len(right)))
        try_proofs(job.engine, space, right, reaches, swept, job.rng)
    except Unordered as reason:
        raise Skip(f"{reason}; hold those still with robustness.attack.immutable") from None
    except Opaque as reason:
        raise Skip(f"it needs a tree ensemble or a linear model that it can read, but {reason}") from None

    if labelled:
        result.add("clean_accuracy", Share(hits=len(right), total=len(sampled)), len(sampled))
    else:
        result.notes.append("With no true outcomes, the model's own answer to each row counts as the right one.")
    totals = ({"certified_accuracy": len(sampled)} if labelled else {}) | {"retained": len(right)}
    for level, epsilon in enumerate(epsilons):
        can_move, undecided = epsilon == 0 or bool(reaches[level].any()), int(swept.undecided[level].sum())
        note = f"Undecided rows ({undecided:,}) do not count as robust." if undecided else None
        for metric, total in totals.items():
            result.add(metric, withstood(swept, level, total, can_move), total, params={"epsilon": epsilon}, note=note)
        result.outcomes.append(_outcomes(swept, level, epsilon, sampled, right))

    result.notes.append(
        f"{len(sampled):,} random rows were examined. A proof covers every valid change of the numeric features within "
        "the budget, but no change of category. Every counterexample was confirmed on the model."
    )
    if open_rows := int(swept.undecided.any(axis=0).sum()):
        result.notes.append(
            f"{open_rows:,} of them stayed undecided at some budget; a higher robustness.certify.nodes may settle them."
        )
    result.evidence += [_curve(result.findings, next(iter(totals))), _counts(swept, epsilons, len(sampled), labelled)]
    result.evidence.append(budget_table(job, epsilons, reaches).model_copy(update={"fold": "The budgets"}))
    shown = len(result.evidence)
    keep_examples(job, result, right, swept, epsilons, reaches)
    result.evidence[shown + 1 :] = [
        pair.model_copy(update={"fold": "More rows, before and after"}) for pair in result.evidence[shown + 1 :]
    ]
    result.evidence.append(View(title="Each budget", style="table", metrics=list(totals), fold="All figures"))
    return result


def _outcomes(swept: Swept, level: int, epsilon: float, sampled: Examples, right: Examples) -> RowOutcomes:
    states = zip(right.numbers.tolist(), swept.undecided[level], swept.broken(level), strict=True)
    held = {row: None if undecided else float(not broken) for row, undecided, broken in states}
    rows = sampled.numbers.tolist()
    return RowOutcomes(metric="robust", params={"epsilon": epsilon}, rows=rows, values=[held.get(r, 0.0) for r in rows])


def _counts(swept: Swept, epsilons: Sequence[float], sampled: int, labelled: bool) -> Table:
    right = swept.undecided.shape[1]
    counts = [(int(swept.broken(at).sum()), int(np.sum(undecided))) for at, undecided in enumerate(swept.undecided)]
    return Table(
        title="Rows proven, broken and undecided",
        caption="A proven row keeps its answer under every allowed change. A broken row has a change that turns it.",
        columns=["Budget", "Proven", "Broken", "Undecided", *["Wrong already"] * labelled],
        rows=[
            [f"ε = {epsilon:g}", right - broken - undecided, broken, undecided, *[sampled - right] * labelled]
            for epsilon, (broken, undecided) in zip(epsilons, counts, strict=True)
        ],
    )


def _curve(findings: Sequence[Finding], metric: str) -> Curve:
    points = {
        float(finding.params.get("epsilon") or 0): (finding.value, finding.low or 0.0, finding.high or 0.0)
        for finding in findings
        if finding.value is not None and finding.metric in ("clean_accuracy", metric)
    }
    y, low, high = ([point[part] for point in points.values()] for part in range(3))
    return Curve(
        title=f"{METRICS[metric].title} as the budget grows",
        caption="No attack within the budget can push these rows lower. The band is the 95% interval for all rows. "
        "Epsilon is how far each numeric feature may move, as a share of its spread.",
        x=Axis(title="Epsilon"),
        y=Axis(title=METRICS[metric].title, unit="percent", domain=(0, 1)),
        lines=[Line(name="Proven", x=list(points), y=y, low=low, high=high)],
    )


CHECK = Check(
    id="robustness.certify",
    title="Certified robustness",
    question="Which right answers are proven to withstand every small, valid change?",
    needs=["model", "classes"],
    options=CertifyOptions,
    metrics=METRICS,
    run=run,
    efforts={"quick": {"rows": 300, "nodes": 20_000}, "thorough": {"rows": 3000, "nodes": 2_000_000}},
    borrows={"robustness.attack": ["epsilon", "scale", "immutable", "rows"]},
)
