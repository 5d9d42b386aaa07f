"""The attack harness, which serves every input kind: can a small, valid change turn a right answer into a wrong one?

`run_attacks` chooses the attacks, the examples and the goal, takes the worst case over the attacks, and records the
findings and counterexamples. An `AttackSuite` supplies what depends on the input kind. `epsilon_search` runs one
attack over the budgets and confirms what it finds, and the algorithms are in `attacks/`.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field

from fourfold.checks.confirm import goals_for
from fourfold.checks.robustness import targeted
from fourfold.checks.robustness.adversarial import AttackOutcome, StoredExample, to_counterexample
from fourfold.checks.robustness.epsilon_search import Attack, AttackRunner
from fourfold.checks.robustness.robust_accuracy import (
    CANNOT_MOVE,
    WORST_CASE,
    Budgets,
    OutcomeCounts,
    RetainedFindings,
    count_outcomes,
    row_outcomes,
)
from fourfold.checks.robustness.sample import SampleSlice, group_slices, has_labels, is_correct, no_labels_note, sample
from fourfold.core.check import Check, Options
from fourfold.core.job import Effort, Job, Result
from fourfold.core.method import Run, select_methods
from fourfold.core.subject import Need
from fourfold.data.values import text
from fourfold.errors import quote
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Share, Undefined
from fourfold.record.finding import Finding, Metric, group_name
from fourfold.stats.arrays import Mask

MAX_CLASSES = 50
Rates = dict[str, tuple[Measured, int]]
"""By metric, its value and the number of examples behind it."""


def _class_name(value: object) -> object:
    """Let a class such as 1 or true be given as it is written in a config or in Python."""
    return text(value) if isinstance(value, int | float | np.generic) else value


class AttackOptions(Options):
    """The options that every input kind has. Each sets its own default for `rows` and its own choice of `methods`."""

    rows: Annotated[int, Field(ge=1)] = 1
    methods: Sequence[str] | None = None
    target: Annotated[str | None, BeforeValidator(_class_name)] = None
    """A class that the attacker must make the model decide; by default, any other class will do. A targeted attack can
    fail a gate, and never pass one."""


OptionsT = TypeVar("OptionsT", bound=AttackOptions)


class AttackRun(NamedTuple):
    """One attack's run over some of the examples."""

    attack: Attack[Any]
    outcome: AttackOutcome
    subsample: Mask | None
    """The random part of the sample that it was given. With None its examples were picked, so that it counts towards
    the worst case and has no findings of its own."""
    is_weak: bool = False
    """It can break an example, but withstanding it shows nothing about the worst case."""


@dataclass(frozen=True)
class AttackEvaluation:
    """All that the attacks of one check found."""

    runner: AttackRunner
    runs: Sequence[AttackRun]
    worst_case: AttackOutcome


class AttackSuite(ABC, Generic[OptionsT, Run]):
    """What the harness needs of an input kind: its attacks and budgets, and how to store and show an example."""

    noun: ClassVar[str]
    """What one example is called."""
    untested_counts_as_robust: ClassVar[bool] = False
    """Whether an attack's own findings count an example that it could not really test as having withstood it."""
    warns_of_missing_attacks: ClassVar[bool] = False
    """Whether an attack that cannot run deserves a warning even when the user did not ask for it."""

    budgets: Budgets
    tolerance: float = 0
    """In a regression, how far the prediction must move for an attack to succeed."""

    def __init__(self, job: Job, options: OptionsT, result: Result) -> None:
        """Read the options. A subclass sets `budgets`, or raises Skip if there is nothing to attack."""
        self.job = job
        self.options = options
        self.result = result

    @abstractmethod
    def attacks(self) -> Sequence[Attack[Run]]:
        """Return every attack on this input kind, in the order in which they run."""

    @abstractmethod
    def sample_size(self, attacks: Sequence[Attack[Run]]) -> int:
        """Return how many examples these attacks can afford."""

    @abstractmethod
    def run(self, runner: AttackRunner, attacks: Sequence[Attack[Run]]) -> list[AttackRun]:
        """Share out the examples, and run an `EpsilonSearch` for each attack and block of examples."""

    def minimize(self, runner: AttackRunner, worst_case: AttackOutcome) -> None:
        """Replace the worst case's adversarial examples with smaller ones, where the input kind has a way."""

    def rates(self, counts: OutcomeCounts) -> Rates:
        """Return the rates that are measured for each attack, budget, group and class."""
        totals = {"robust_accuracy": counts.total, "retained": counts.attacked}
        return {metric: (counts.share(counts.robust, total, self.noun), total) for metric, total in totals.items()}

    @abstractmethod
    def stored_examples(self, evaluation: AttackEvaluation) -> Iterable[StoredExample]:
        """Return the adversarial examples that the record keeps."""

    @abstractmethod
    def report(self, evaluation: AttackEvaluation, retained: RetainedFindings) -> None:
        """Add the input kind's own findings, notes and evidence to the result."""


def run_attacks(suite_type: type[AttackSuite[OptionsT, Any]], job: Job, options: OptionsT) -> Result:
    """Sample examples, attack those that the model gets right, and measure each attack and the worst case of all.

    This is the `run` of every attack check. The suite, such as `TableAttackSuite`, supplies what depends on the input.
    """
    result = Result(job.check)
    target = targeted.find_target(job, options.target)
    suite = suite_type(job, options, result)
    attacks = _choose_attacks(suite, target)
    runner = _choose_examples(suite, suite.sample_size(attacks), target)

    runs = suite.run(runner, attacks)
    evaluation = AttackEvaluation(runner, runs, worst_case(runs, runner.first_level))
    suite.minimize(runner, evaluation.worst_case)

    retained = _measure(suite, evaluation)
    result.outcomes += row_outcomes(runner.sampled, runner.is_attacked, evaluation.worst_case, suite.budgets)
    result.counterexamples += [
        to_counterexample(job, runner.examples, stored) for stored in suite.stored_examples(evaluation)
    ]
    suite.report(evaluation, retained)
    if target is not None:
        targeted.mark_as_targeted(job, result, target)
    return result


def worst_case(runs: Sequence[AttackRun], first_level: int = 0) -> AttackOutcome:
    """Return each example's smallest adversarial example by any attack. One that none really tested is undecided."""
    outcomes = []
    for run in runs:
        untested = run.outcome.untested.copy()
        untested[first_level:] |= run.is_weak
        outcomes.append(replace(run.outcome, untested=untested))
    return AttackOutcome.merge(outcomes).strict()


def _choose_attacks(suite: AttackSuite[Any, Run], target: int | None) -> list[Attack[Run]]:
    """Return the wanted attacks that can run, and say why the others cannot. Raise Skip if none can."""
    job = suite.job
    named = suite.options.methods
    wanted = [attack for attack in suite.attacks() if not named or attack.name in named]
    _, obstacles = select_methods(wanted, job.bench.model)
    if target is not None:
        obstacles = {attack.name: attack.why_untargeted for attack in wanted if attack.why_untargeted} | obstacles

    titles_by_obstacle = defaultdict(list)
    for attack in wanted:
        if attack.name in obstacles:
            titles_by_obstacle[obstacles[attack.name]].append(attack.title)
    reasons = [
        f"{first} cannot run: {obstacle}" + (f"; nor can {' or '.join(others)}" if others else "")
        for obstacle, (first, *others) in titles_by_obstacle.items()
    ]
    if len(obstacles) == len(wanted):
        raise targeted.skip(job, f"{'; '.join(reasons)}; leave out {job.check}.methods to run those that can", target)
    messages = suite.result.warnings if named or suite.warns_of_missing_attacks else suite.result.notes
    messages += [f"{reason}." for reason in reasons]
    if job.bench.model.output == "label":
        suite.result.notes.append("The model gives only labels, so the attacks had no scores to guide them.")
    return [attack for attack in wanted if attack.name not in obstacles]


def _choose_examples(suite: AttackSuite[Any, Any], size: int, target: int | None) -> AttackRunner:
    """Draw the sample, and set the goal for each example that the model predicts correctly."""
    job = suite.job
    notes = suite.result.notes
    sampled = sample(job, size)
    if not has_labels(job) and job.bench.model.target.has_classes:
        notes.append(no_labels_note(suite.noun))
    if target is not None:
        name = quote(job.bench.model.target.name(target))
        has_target = sampled.answers.decisions == target
        if has_target.all():
            raise targeted.skip(job, f"the model already gives every sampled {suite.noun} the class {name}", target)
        notes.append(
            f"An attack succeeded only if the model decided {name}. It already gives that class to "
            f"{has_target.sum():,} of the {len(sampled):,} sampled {suite.noun}s, which were left out."
        )
        sampled = sampled[~has_target]
    notes.append(
        f"{len(sampled):,} random {suite.noun}s were sampled, and every counterexample was confirmed on the model. "
        "The others withstood these attacks, which does not prove them robust."
    )
    is_attacked = is_correct(job, sampled)
    examples = sampled[is_attacked]
    # Both are drawn whatever runs, so that an attack finds the same alone as beside the others.
    seed = int(job.rng.integers(2**32))
    ranks = job.rng.permutation(len(sampled))
    return AttackRunner(
        engine=job.engine,
        sampled=sampled,
        is_attacked=is_attacked,
        examples=examples,
        goals=goals_for(examples.answers, suite.tolerance, target),
        target=target,
        n_levels=len(suite.budgets.levels),
        first_level=suite.budgets.first_level,
        seed=seed,
        ranks=ranks,
    )


def _measure(suite: AttackSuite[Any, Any], evaluation: AttackEvaluation) -> RetainedFindings:
    """Record the rates of the worst case, of each attack on its own, and of the worst case by group and by class."""
    job = suite.job
    result = suite.result
    runner = evaluation.runner
    add_rates = partial(_add_rates, suite, runner)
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
    suite: AttackSuite[Any, Any],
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
            finding = suite.result.add(
                metric, measured, n, group=part.group, share=part.share, params=params, note=note
            )
            if metric == "retained":
                retained.append(finding)
    return retained


def _finding_note(suite: AttackSuite[Any, Any], runner: AttackRunner, undecided: int) -> str | None:
    sentences = []
    if undecided:
        sentences.append(f"{undecided:,} {suite.noun}s are undecided, and do not count as robust.")
    if suite.budgets.note:
        sentences.append(suite.budgets.note)
    if runner.target is not None:
        name = quote(suite.job.bench.model.target.name(runner.target))
        sentences.append(f"Only a change to the class {name} counted as a success.")
    return " ".join(sentences) or None


def attack_check(
    suite_type: type[AttackSuite[OptionsT, Any]],
    *,
    modality: str,
    question: str,
    needs: Sequence[Need],
    options: type[OptionsT],
    metrics: Mapping[str, Metric],
    terms: Mapping[str, str],
    efforts: Mapping[Effort, Mapping[str, object]],
) -> Check[OptionsT]:
    """Return the variant of `robustness.attack` that serves one input kind."""
    return Check(
        id="robustness.attack",
        title="Adversarial attack",
        question=question,
        needs=needs,
        options=options,
        metrics=metrics,
        run=partial(run_attacks, suite_type),
        modalities=(modality,),
        efforts=efforts,
        params=["target"],
        terms={WORST_CASE: "worst case", **terms},
        portable=False,
    )
