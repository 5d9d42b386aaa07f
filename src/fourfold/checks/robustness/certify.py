"""Which right answers can no small, valid change turn into wrong ones? Exact, from the model's trees or weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from fourfold.checks.confirm import confirm_predictions, goals_for
from fourfold.checks.robustness.adversarial import AdversarialExample, AttackOutcome, to_counterexample
from fourfold.checks.robustness.attacks.table.shrink import sparsify
from fourfold.checks.robustness.exact.decide import UnorderedFeatures, decide, make_prover, spot_check_proofs
from fourfold.checks.robustness.robust_accuracy import (
    ALL_FIGURES,
    CANNOT_MOVE,
    Budgets,
    OutcomeCounts,
    count_outcomes,
    robustness_line,
    row_outcomes,
)
from fourfold.checks.robustness.sample import has_labels, is_correct, no_labels_note, sample
from fourfold.checks.robustness.table import evidence
from fourfold.checks.robustness.table.threat_model import EPSILON_MEANING, BudgetOptions, TableThreatModel
from fourfold.core.check import Check
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.models.pipeline import UnreadableModel
from fourfold.record.base import Scalar
from fourfold.record.basis import Share
from fourfold.record.evidence import Axis, Curve, Table, View
from fourfold.record.finding import Finding, Metric

METRICS = {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the examined rows answered rightly."),
    "certified_accuracy": Metric(
        title="Certified accuracy",
        meaning="The share of all rows that are answered rightly and proven to stay so.",
        direction="higher",
    ),
    "retained": Metric(
        title="Right answers proven robust",
        meaning="Of the rows answered rightly, the share proven to stay so.",
        sentence="Of the rows that the model answers rightly, $rate ($count) are proven to stay right however each "
        "numeric feature moves within $epsilon_percent of its spread.",
        direction="higher",
    ),
}


class CertifyOptions(BudgetOptions):
    nodes: Annotated[int, Field(ge=0)] = 100_000
    """How many branches the hardest rows may search between them. Rows that it leaves open are undecided."""


def run(job: Job, options: CertifyOptions) -> Result:
    result = Result(job.check)
    threat_model = TableThreatModel.from_options(job, options)
    epsilons = threat_model.epsilons
    sampled = sample(job, options.rows)
    is_examined = is_correct(job, sampled)
    examples = sampled[is_examined]
    try:
        prover = make_prover(job.engine, threat_model, sampled, options.nodes, job.rng)
        outcome = decide(prover, job.engine, threat_model, examples, job.progress(len(epsilons) * len(examples)))
        spot_check_proofs(job.engine, threat_model, examples, outcome, job.rng)
    except UnorderedFeatures as reason:
        raise Skip(f"{reason}; hold those still with robustness.attack.immutable") from None
    except UnreadableModel as reason:
        raise Skip(f"it needs a tree ensemble or a linear model that it can read, but {reason}") from None

    totals = {"retained": len(examples)}
    if has_labels(job):
        totals = {"certified_accuracy": len(sampled)} | totals
        result.add("clean_accuracy", Share(hits=len(examples), total=len(sampled)), len(sampled))
    else:
        result.notes.append(no_labels_note("row"))
    counts_by_level = [count_outcomes(outcome, level, is_examined) for level in range(len(epsilons))]
    for level, counts in enumerate(counts_by_level):
        note = f"Undecided rows ({counts.undecided:,}) do not count as robust." if counts.undecided else None
        for metric, total in totals.items():
            share = CANNOT_MOVE if level in threat_model.immobile_levels else counts.share(counts.robust, total, "row")
            result.add(metric, share, total, params={"epsilon": epsilons[level]}, note=note)
    result.outcomes += row_outcomes(sampled, is_examined, outcome, Budgets(epsilons))
    _note_coverage(result, outcome, len(sampled))

    shown = evidence.most_striking(examples, outcome.adversarial)
    adversarial = outcome.adversarial | _sparsify(job, threat_model, examples, outcome, shown)
    for index in evidence.to_store(job, result, sorted(adversarial)):
        example = adversarial[index]
        stored = evidence.stored_row(job, examples, index, example, {"epsilon": epsilons[example.level]})
        result.counterexamples.append(to_counterexample(job, examples, stored))
    result.evidence += [
        _curve(result.findings, next(iter(totals))),
        _counts_table(epsilons, counts_by_level, has_labels(job)),
        evidence.budget_table(threat_model, fold="The budgets"),
        *evidence.before_and_after(job, examples, adversarial, shown, epsilons),
        View(title="Each budget", style="table", metrics=list(totals), fold=ALL_FIGURES),
    ]
    return result


def _sparsify(
    job: Job, threat_model: TableThreatModel, examples: Examples, outcome: AttackOutcome, indices: Sequence[int]
) -> dict[int, AdversarialExample]:
    """Return these examples' adversarial rows without their needless changes, where the model confirms that."""
    goals = goals_for(examples.answers)
    adversarial = outcome.adversarial
    ended = job.engine.run(sparsify(examples.x[index], goals[index], adversarial[index].x) for index in indices)
    rows = {index: end.result for index, end in zip(indices, ended, strict=True) if end.result is not None}
    boxes = {index: threat_model.box(examples.x[index], adversarial[index].level) for index in indices}
    return {
        index: replace(adversarial[index], x=rows[index], prediction=prediction)
        for index, prediction in confirm_predictions(job.engine, rows, goals, boxes).items()
    }


def _note_coverage(result: Result, outcome: AttackOutcome, n_sampled: int) -> None:
    result.notes.append(
        f"{n_sampled:,} random rows were examined. A proof covers every valid change of the numeric features within "
        "the budget, but no change of category. Every counterexample was confirmed on the model."
    )
    if undecided := int(outcome.undecided.any(axis=0).sum()):
        result.notes.append(
            f"{undecided:,} of them stayed undecided at some budget; a higher robustness.certify.nodes may settle them."
        )


def _counts_table(epsilons: Sequence[float], counts_by_level: Sequence[OutcomeCounts], labelled: bool) -> Table:
    columns = ["Budget", "Proven", "Broken", "Undecided"]
    if labelled:
        columns.append("Wrong already")
    rows = []
    for epsilon, counts in zip(epsilons, counts_by_level, strict=True):
        row: list[Scalar] = [f"ε = {epsilon:g}", counts.robust, counts.broken, counts.undecided, counts.misclassified]
        rows.append(row[: len(columns)])
    return Table(
        title="Rows proven, broken and undecided",
        caption="A proven row keeps its answer under every allowed change. A broken row has a change that turns it.",
        columns=columns,
        rows=rows,
    )


def _curve(findings: Sequence[Finding], metric: str) -> Curve:
    drawn = [finding for finding in findings if finding.metric in ("clean_accuracy", metric)]
    return Curve(
        title=f"{METRICS[metric].title} as the budget grows",
        caption="No attack within the budget can push these rows lower. The band is the 95% interval for all rows. "
        + EPSILON_MEANING,
        x=Axis(title="Epsilon"),
        y=Axis(title=METRICS[metric].title, unit="percent", domain=(0, 1)),
        lines=[robustness_line("Proven", drawn)],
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
    # It takes no `target`: a certificate is against every class, which is what lets it decide a gate.
    borrows={"robustness.attack": ["epsilon", "scale", "immutable", "rows"]},
)
