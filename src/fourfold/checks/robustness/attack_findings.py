"""The findings of an attack check: the rates of the worst case and of each attack, by budget, group and class."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fourfold.checks.robustness.adversarial import AttackOutcome
from fourfold.checks.robustness.epsilon_search import AttackRunner
from fourfold.checks.robustness.robust_accuracy import CANNOT_MOVE, WORST_CASE, RetainedFindings, count_outcomes
from fourfold.checks.robustness.sample import KINDS_OF_GROUP, SampleSlice, blank_finding, group_slices, has_labels
from fourfold.core.job import Job, Result
from fourfold.errors import quote
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined
from fourfold.record.finding import Finding, group_name
from fourfold.stats.arrays import Mask

if TYPE_CHECKING:
    from fourfold.checks.robustness.attack import AttackEvaluation, AttackSuite

MAX_CLASSES = 50


def add_findings(suite: "AttackSuite[Any, Any]", evaluation: "AttackEvaluation", result: Result) -> RetainedFindings:
    """Record the rates of the worst case, of each attack on its own, and of the worst case by group and by class."""
    job = suite.job
    runner = evaluation.runner
    add_rates = partial(_add_rates, suite, result, runner)
    size = len(runner.sampled)
    if _has_accuracy(job):
        result.add("clean_accuracy", Share(hits=len(runner.examples), total=size), size)
    overall = add_rates(WORST_CASE, evaluation.worst_case, SampleSlice({}, np.ones(size, bool)))

    by_attack = {}
    for run in evaluation.runs:
        if run.subsample is not None:
            outcome = run.outcome if suite.untested_counts_as_robust else run.outcome.strict()
            by_attack[run.attack.title] = add_rates(run.attack.name, outcome, SampleSlice({}, run.subsample))

    by_slice = {}
    for group in group_slices(job, result, runner.sampled):
        by_slice[group_name(group.group)] = add_rates(WORST_CASE, evaluation.worst_case, group)
    classes = job.bench.model.target
    for code, members in _class_members(job, result, runner).items():
        param = {"class": classes.classes[code]}
        by_slice[f"class {classes.name(code)}"] = add_rates(
            WORST_CASE, evaluation.worst_case, SampleSlice({}, members), param
        )
    return RetainedFindings(overall, by_attack, by_slice)


def watched_findings(suite: "AttackSuite[Any, Any]", attacks: Sequence[str], metrics: Iterable[str]) -> list[Finding]:
    """Return a blank of each finding that the stopping rule will ask about, before anything is measured."""
    budgets = suite.budgets
    blanks = [
        blank_finding(suite.job, metric, {"attack": attack, **budgets.epsilon_param(level), **budgets.params}, group)
        for metric in metrics
        for attack in [WORST_CASE, *attacks]
        for level in budgets.levels
        for group in KINDS_OF_GROUP
    ]
    return suite.job.stopping.watched(blanks) if suite.job.stopping else blanks


def _has_accuracy(job: Job) -> bool:
    return has_labels(job) and job.bench.model.target.has_classes


def _class_members(job: Job, result: Result, runner: AttackRunner) -> dict[int, Mask]:
    """Return the sampled examples of each of the commonest classes, by their label or else their prediction."""
    if not job.bench.model.target.has_classes:
        return {}
    classes = runner.sampled.truth if has_labels(job) else runner.sampled.answers.decisions
    codes, sizes = np.unique(classes, return_counts=True)
    if len(codes) > MAX_CLASSES:
        result.notes.append(f"Of the classes, the {MAX_CLASSES} commonest are measured on their own.")
    commonest = codes[np.argsort(-sizes, kind="stable")[:MAX_CLASSES]]
    return {code: classes == code for code in sorted(commonest.tolist())}


def _add_rates(
    suite: "AttackSuite[Any, Any]",
    result: Result,
    runner: AttackRunner,
    attack: str,
    outcome: AttackOutcome,
    part: SampleSlice,
    more_params: Mapping[str, Scalar] | None = None,
) -> list[Finding]:
    """Record one outcome's rates for a part of the sample, and return the finding of `retained` at each level."""
    budgets = suite.budgets
    retained = []
    for level in budgets.levels:
        counts = count_outcomes(outcome, level, runner.is_attacked, part.members)
        params = {"attack": attack, **budgets.epsilon_param(level), **budgets.params, **(more_params or {})}
        note = _finding_note(suite, runner, counts.undecided)
        for metric, (measured, n) in suite.rates(counts).items():
            if metric == "robust_accuracy" and not _has_accuracy(suite.job):
                continue
            if not counts.total:
                measured = Undefined("none was sampled")
            elif level in budgets.immobile:
                measured = CANNOT_MOVE
            finding = result.add(metric, measured, n, group=part.group, share=part.share, params=params, note=note)
            if metric == "retained":
                retained.append(finding)
    return retained


def _finding_note(suite: "AttackSuite[Any, Any]", runner: AttackRunner, undecided: int) -> str | None:
    sentences = []
    if undecided:
        sentences.append(f"{undecided:,} {suite.noun}s are undecided, and do not count as robust.")
    if suite.budgets.note:
        sentences.append(suite.budgets.note)
    if runner.target is not None:
        name = quote(suite.job.bench.model.target.name(runner.target))
        sentences.append(f"Only a change to the class {name} counted as a success.")
    return " ".join(sentences) or None
