"""Can a small, valid change to a row turn a right answer into a wrong one?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.check import Check, Examples, Job, Options, Result, Several, Skip
from fourfold.modalities.confirm import confirm
from fourfold.record.audit import Counterexample, RowOutcomes
from fourfold.record.basis import Measured, Share, Undefined
from fourfold.record.evidence import Axis, Change, Curve, Line, Pair, Table, View
from fourfold.record.finding import Finding, Metric
from fourfold.robustness.climb import climb, simplify
from fourfold.robustness.sweep import Attack, Swept, sweep, worst_case
from fourfold.stats.arrays import Floats
from fourfold.stats.sampling import draw

Method = Literal["hill_climb"]
_SHOWN = 4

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


class AttackOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 1000
    """How many rows to attack."""
    epsilon: Annotated[Several[Annotated[float, Field(ge=0)]], Field(min_length=1)] = [0.01, 0.02, 0.05, 0.1]
    """How far each numeric feature may move, as a share of its spread."""
    scale: Literal["percentile", "range"] | dict[str, Annotated[float, Field(ge=0)]] = "percentile"
    """The spread: the 1st to 99th percentile, the whole range, or your own by column."""
    immutable: Several[str] = Field(default_factory=list)
    """Columns that an attacker cannot change. Protected and categorical ones never move."""
    methods: Annotated[Several[Method], Field(min_length=1)] = ["hill_climb"]
    """Which attacks."""
    rounds: Annotated[int, Field(ge=2)] = 8
    """How long the search goes on for each row and epsilon, in rounds of about 60 queries."""
    queries: Annotated[int, Field(ge=1)] | None = None
    """A cap for each row, attack and epsilon. A row whose search it cuts short is undecided."""


def run(job: Job, options: AttackOptions) -> Result:
    bench, result = job.bench, Result(job.check)
    space, labelled = bench.space, job.subject.data.roles.label is not None
    spread = space.spread(options.scale, options.immutable, job.check)
    if not spread.any():
        raise Skip("it needs a numeric input that varies and is neither protected nor immutable")
    epsilons = sorted(set(options.epsilon))
    reaches = [space.reach(spread, epsilon) for epsilon in epsilons]

    pool = bench.examples[bench.examples.truth >= 0] if labelled else bench.examples
    sampled = pool[draw(len(pool), options.rows, job.rng)]
    right = sampled[sampled.answers.decisions == sampled.truth] if labelled else sampled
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
                withstood = _withstood(swept, level, total, can_move)
                undecided = int(swept.undecided[level].sum())
                note = f"{undecided:,} rows are undecided, and do not count as robust." if undecided else None
                params = {"attack": method, "epsilon": epsilon, "norm": "linf"}
                result.add(metric, withstood, total, params=params, note=note)

    result.notes.append(
        f"{len(sampled):,} random rows were attacked, and every counterexample was confirmed on the model. The others "
        "withstood these attacks, which does not prove them robust."
    )
    result.evidence += [
        _accuracy_curve(result.findings, "robust_accuracy" if labelled else "retained"),
        _budgets(job, epsilons, reaches),
    ]
    _keep_examples(job, result, right, worst, epsilons, reaches)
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


def _withstood(swept: Swept, level: int, total: int, can_move: bool) -> Measured:
    if not can_move:
        return Undefined("no feature can move by a whole step within this budget")
    if not total:
        return Undefined("the model answers none of the rows rightly")
    undecided = swept.undecided[level]
    return Share(hits=int((~swept.broken(level) & ~undecided).sum()), total=total, undecided=int(undecided.sum()))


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


def _budgets(job: Job, epsilons: Sequence[float], reaches: Sequence[Floats]) -> Table:
    features = job.bench.space.features
    return Table(
        title="What each budget allows",
        caption="In each column's own units. Whole numbers stay whole and values stay within the data's range. "
        "Columns not listed never move.",
        columns=["Column", *(f"ε = {epsilon:g}" for epsilon in epsilons)],
        rows=[
            [feature.name, *(f"±{feature.show(reach[at], 3)}" if reach[at] else "–" for reach in reaches)]
            for at, feature in enumerate(features)
            if reaches[-1][at]
        ],
    )


def _keep_examples(
    job: Job,
    result: Result,
    right: Examples,
    worst: Swept,
    epsilons: Sequence[float],
    reaches: Sequence[Floats],
) -> None:
    """Stores every counterexample, and shows a few of those that needed the least."""
    space, target, decisions = job.bench.space, job.bench.model.target, right.answers.decisions
    breaks = dict(sorted(worst.breaks.items()))
    sureness = right.answers.probabilities[np.arange(len(right)), decisions]
    shown = sorted(breaks, key=lambda at: (breaks[at].level, -sureness[at]))[:_SHOWN]
    ended = job.engine.run(simplify(right.x[at], breaks[at].row, int(decisions[at])) for at in shown)
    simpler = {at: end.result for at, end in zip(shown, ended, strict=True) if end.result is not None}
    boxes = {at: space.box(right.x[at], reaches[breaks[at].level]) for at in shown}
    for at, decision in confirm(job.engine, simpler, decisions, boxes).items():
        breaks[at] = replace(breaks[at], row=simpler[at], decision=decision)

    for at, found in breaks.items():
        before, after = space.encoding.cells(right.x[at]), space.encoding.cells(found.row)
        result.counterexamples.append(
            Counterexample(
                row=int(right.numbers[at]),
                before=before,
                changes={column: value for column, value in after.items() if value != before[column]},
                decision_before=target.classes[decisions[at]],
                decision_after=target.classes[found.decision],
                params={"epsilon": epsilons[found.level]},
            )
        )
    result.evidence += [
        Pair(
            title=f"Row {right.numbers[at]:,}, at ε = {epsilons[breaks[at].level]:g}",
            fields=space.changes(right.x[at], breaks[at].row),
            outcome=Change(name="Decision", before=target.name(decisions[at]), after=target.name(breaks[at].decision)),
        )
        for at in shown
    ]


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
