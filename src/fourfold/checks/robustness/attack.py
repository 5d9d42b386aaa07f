"""The attack harness, which serves every input kind: can a small, valid change turn a right answer into a wrong one?

`run_attacks` chooses the attacks and the goal, attacks examples in rounds, takes the worst case over the attacks, and
records the findings and counterexamples. An `AttackSuite` supplies what depends on the input kind. `epsilon_search`
runs one attack over the budgets and confirms what it finds, and the algorithms are in `attacks/`.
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
from fourfold.checks.robustness.attack_findings import add_findings
from fourfold.checks.robustness.epsilon_search import Attack, AttackRunner, EpsilonSearch
from fourfold.checks.robustness.robust_accuracy import (
    WORST_CASE,
    Budgets,
    OutcomeCounts,
    RetainedFindings,
    row_outcomes,
)
from fourfold.checks.robustness.sample import has_labels, is_correct, no_labels_note, random_order, sorted_within
from fourfold.core.check import Check, Options
from fourfold.core.job import Effort, Job, Result
from fourfold.core.method import Run, select_methods
from fourfold.core.rounds import Rounds
from fourfold.core.subject import Examples, Need
from fourfold.data.values import text
from fourfold.errors import quote
from fourfold.record.basis import Measured
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Ints, Mask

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

    @staticmethod
    def join(rounds: Sequence["AttackEvaluation"], runner: AttackRunner) -> "AttackEvaluation":
        """Return the rounds as one evaluation. `runner` holds the examples of all of them, in their order."""
        kinds = {(run.attack.name, run.subsample is None): run for part in rounds for run in part.runs}
        runs = []
        for kind in kinds.values():
            parts = [part._run_like(kind) for part in rounds]
            outcome = AttackOutcome.concatenate([run.outcome for run in parts])
            subsamples = [run.subsample for run in parts if run.subsample is not None]
            runs.append(kind._replace(outcome=outcome, subsample=np.concatenate(subsamples) if subsamples else None))
        return AttackEvaluation(runner, runs, AttackOutcome.concatenate([part.worst_case for part in rounds]))

    def _run_like(self, other: AttackRun) -> AttackRun:
        """Return the run that matches one of another round, or where there is none, a run that tried no example."""
        is_picked = other.subsample is None
        for run in self.runs:
            if run.attack.name == other.attack.name and (run.subsample is None) == is_picked:
                return run
        outcome = EpsilonSearch(self.runner, np.zeros(0, np.int64)).outcome
        return other._replace(outcome=outcome, subsample=None if is_picked else np.zeros_like(self.runner.is_attacked))


class AttackSuite(ABC, Generic[OptionsT, Run]):
    """What the harness needs of an input kind: its attacks and budgets, and how to store and show an example."""

    noun: ClassVar[str]
    """What one example is called."""
    untested_counts_as_robust: ClassVar[bool] = False
    """Whether an attack's own findings count an example that it could not really test as having withstood it."""
    warns_of_missing_attacks: ClassVar[bool] = False
    """Whether an attack that cannot run deserves a warning even when the user did not ask for it."""
    min_round: ClassVar[int] = 150
    """The fewest examples in a round. An attack that shares its successes among examples would be weaker on few."""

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
        """Return how many examples these attacks can afford in all the rounds together."""

    @abstractmethod
    def run(self, runner: AttackRunner, attacks: Sequence[Attack[Run]]) -> list[AttackRun]:
        """Share out one round's examples, and run an `EpsilonSearch` for each attack and block of examples."""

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
    evaluation = _attack_in_rounds(suite, attacks, target)
    runner = evaluation.runner

    retained = add_findings(suite, evaluation, result)
    result.outcomes += row_outcomes(runner.sampled, runner.is_attacked, evaluation.worst_case, suite.budgets)
    result.counterexamples += [
        to_counterexample(job, runner.examples, stored) for stored in suite.stored_examples(evaluation)
    ]
    suite.report(evaluation, retained)
    if target is not None:
        targeted.mark_as_targeted(job, result, target)
    return result


def _attack_in_rounds(
    suite: AttackSuite[Any, Run], attacks: Sequence[Attack[Run]], target: int | None
) -> AttackEvaluation:
    """Attack more and more random examples, until the stopping rule or the sample's size ends it."""
    job = suite.job
    result = suite.result
    order = random_order(job)
    size = suite.sample_size(attacks)
    drawn = _without_target(suite, order[:size], target)
    rounds = Rounds(job, len(drawn), suite.min_round, available=len(drawn) + len(order[size:]))
    sampled = job.bench.examples[sorted_within(drawn, [look.size for look in rounds.looks])]
    # These are drawn whatever runs, so that an attack finds the same alone as beside the others.
    seeds = [int(job.rng.integers(2**32)) for _ in rounds.looks]
    ranks = np.concatenate([look.start + job.rng.permutation(look.size - look.start) for look in rounds.looks])
    first_note = len(result.notes)

    parts = []
    for look, seed in zip(rounds, seeds, strict=False):
        runner = _make_runner(suite, sampled[look.new], target, seed, ranks[look.new])
        runs = suite.run(runner, attacks)
        parts.append(AttackEvaluation(runner, runs, worst_case(runs, runner.first_level)))
        suite.minimize(runner, parts[-1].worst_case)
        so_far = _make_runner(suite, sampled[: look.size], target, seed, ranks[: look.size])
        evaluation = AttackEvaluation.join(parts, so_far)
        rounds.review(partial(add_findings, suite, evaluation))
    result.sampling.append(rounds.sampling)

    result.notes.insert(
        first_note,
        f"{len(evaluation.runner.sampled):,} random {suite.noun}s were sampled, and every counterexample was confirmed "
        "on the model. The others withstood these attacks, which does not prove them robust.",
    )
    # What a suite says of its run, it says in every round.
    result.notes[:] = dict.fromkeys(result.notes)
    result.warnings[:] = dict.fromkeys(result.warnings)
    return evaluation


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


def _without_target(suite: AttackSuite[Any, Any], drawn: Ints, target: int | None) -> Ints:
    """Return the positions of the drawn examples that do not have the target class yet, and note what is attacked."""
    job = suite.job
    notes = suite.result.notes
    if not has_labels(job) and job.bench.model.target.has_classes:
        notes.append(no_labels_note(suite.noun))
    if target is None:
        return drawn
    name = quote(job.bench.model.target.name(target))
    has_target = job.bench.examples.answers.decisions[drawn] == target
    if has_target.all():
        raise targeted.skip(job, f"the model already gives every sampled {suite.noun} the class {name}", target)
    notes.append(
        f"An attack succeeded only if the model decided {name}. It already gives that class to "
        f"{has_target.sum():,} of the {len(drawn):,} sampled {suite.noun}s, which were left out."
    )
    return np.asarray(drawn[~has_target])


def _make_runner(
    suite: AttackSuite[Any, Any], sampled: Examples, target: int | None, seed: int, ranks: Ints
) -> AttackRunner:
    """Return the runner of these examples, with a goal for each that the model predicts correctly."""
    is_attacked = is_correct(suite.job, sampled)
    examples = sampled[is_attacked]
    return AttackRunner(
        engine=suite.job.engine,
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
