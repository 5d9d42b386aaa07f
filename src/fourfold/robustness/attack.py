"""Can a small, valid change to a row turn a right answer into a wrong one?"""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.check import Check, Job, Result, Several
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Share
from fourfold.record.evidence import Axis, Curve, Line, View
from fourfold.record.finding import Finding, Metric
from fourfold.robustness.budget import BudgetOptions, budget_table, choose, withstood
from fourfold.robustness.climb import climb
from fourfold.robustness.examples import keep_examples
from fourfold.robustness.sweep import Attack, Swept, sweep, worst_case

Method = Literal["hill_climb"]

METRICS = {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the attacked rows answered rightly."),
    "robust_accuracy": Metric(
        title="Robust accuracy",
        meaning="The share of all rows that are answered rightly and withstand the attacks.",
    ),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the rows answered rightly, the share that withstand the attacks.",
        sentence="Of the rows that the model answers rightly, $rate ($count) withstood an attacker who may move each "
        "numeric feature by $epsilon_percent of its spread.",
    ),
}


class AttackOptions(BudgetOptions):
    methods: Annotated[Several[Method], Field(min_length=1)] = ["hill_climb"]
    """Which attacks."""
    rounds: Annotated[int, Field(ge=2)] = 8
    """How long the search goes on for each row and epsilon, in rounds of about 60 queries."""
    queries: Annotated[int, Field(ge=1)] | None = None
    """A cap for each row, attack and epsilon. A row whose search it cuts short is undecided."""


def run(job: Job, options: AttackOptions) -> Result:
    bench, result = job.bench, Result(job.check)
    space, labelled = bench.space, job.subject.data.roles.label is not None
    epsilons, reaches, sampled, right = choose(job, options)
    if labelled:
        result.add("clean_accuracy", Share(hits=len(right), total=len(sampled)), len(sampled))
    else:
        result.notes.append("With no true outcomes, the model's own answer to each row counts as the right one.")

    attacks: dict[Method, Attack] = {
        "hill_climb": lambda box, decision, start, rng: climb(box, decision, start, options.rounds, rng)
    }
    methods, seed = list(dict.fromkeys(options.methods)), int(job.rng.integers(2**32))
    advance = job.progress(len(methods) * len(epsilons) * len(right))
    sweeps: dict[str, Swept] = {
        method: sweep(job.engine, space, right, reaches, attacks[method], options.queries, seed, advance)
        for method in methods
    }
    worst = sweeps["all"] = worst_case(list(sweeps.values()))
    for method, swept in sweeps.items():
        for level, epsilon in enumerate(epsilons):
            can_move = epsilon == 0 or bool(reaches[level].any())
            totals = {"robust_accuracy": len(sampled)} if labelled else {}
            for metric, total in (totals | {"retained": len(right)}).items():
                survived = withstood(swept, level, total, can_move)
                undecided = int(swept.undecided[level].sum())
                note = f"{undecided:,} rows are undecided, and do not count as robust." if undecided else None
                params = {"attack": method, "epsilon": epsilon, "norm": "linf"}
                result.add(metric, survived, total, params=params, note=note)

    result.notes.append(
        f"{len(sampled):,} random rows were attacked, and every counterexample was confirmed on the model. The others "
        "withstood these attacks, which does not prove them robust."
    )
    result.evidence += [
        _accuracy_curve(result.findings, "robust_accuracy" if labelled else "retained"),
        budget_table(job, epsilons, reaches),
    ]
    keep_examples(job, result, right, worst, epsilons, reaches)
    result.evidence.append(
        View(
            title="Each attack and budget",
            style="table",
            metrics=["robust_accuracy", "retained"],
            fold="All figures",
        )
    )
    for level, epsilon in enumerate(epsilons):
        held = dict(
            zip(
                right.numbers.tolist(),
                np.where(worst.undecided[level], np.nan, ~worst.broken(level)),
                strict=True,
            )
        )
        values = [None if np.isnan(value := held.get(row, 0.0)) else value for row in sampled.numbers.tolist()]
        result.outcomes.append(
            RowOutcomes(metric="robust", params={"epsilon": epsilon}, rows=sampled.numbers.tolist(), values=values)
        )
    return result


def _accuracy_curve(findings: Sequence[Finding], metric: str) -> Curve:
    points = [
        (float(finding.params.get("epsilon") or 0), finding.value, finding.low, finding.high)
        for finding in findings
        if finding.value is not None
        and (finding.metric == "clean_accuracy" or (finding.metric == metric and finding.has({"attack": "all"})))
    ]
    x, y, low, high = ([point[part] or 0.0 for point in points] for part in range(4))
    return Curve(
        title=f"{METRICS[metric].title} as the attacker's budget grows",
        caption="The worst case over the attacks, with its 95% interval. "
        "Epsilon is how far each numeric feature may move, as a share of its spread.",
        x=Axis(title="Epsilon"),
        y=Axis(title=METRICS[metric].title, unit="percent", domain=(0, 1)),
        lines=[Line(name="Under attack", x=x, y=y, low=low, high=high)],
    )


CHECK = Check(
    id="robustness.attack",
    title="Adversarial attack",
    question="Can a small, valid change to a row turn a right answer into a wrong one?",
    needs=["model", "classes"],
    options=AttackOptions,
    metrics=METRICS,
    run=run,
    terms={"hill_climb": "hill climbing", "all": "worst case", "linf": "L∞"},
    efforts={"quick": {"rows": 300, "rounds": 4}, "thorough": {"rows": 3000, "rounds": 20}},
)
