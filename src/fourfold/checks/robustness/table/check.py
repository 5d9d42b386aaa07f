"""Can a small, valid change to a row turn a right answer into a wrong one?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.adversarial import AdversarialExample, AttackOutcome, StoredExample, confirm_candidates
from fourfold.checks.robustness.attack import AttackEvaluation, AttackOptions, AttackRun, AttackSuite, attack_check
from fourfold.checks.robustness.attacks.table.gradient import fgsm, pgd
from fourfold.checks.robustness.attacks.table.hill_climb import hill_climb
from fourfold.checks.robustness.attacks.table.hop_skip_jump import hop_skip_jump
from fourfold.checks.robustness.attacks.table.shrink import shrink
from fourfold.checks.robustness.attacks.table.wide_climb import wide_climb
from fourfold.checks.robustness.attacks.table.zoo import zoo
from fourfold.checks.robustness.epsilon_search import Attack, AttackRunner, EpsilonSearch
from fourfold.checks.robustness.exact.decide import is_readable
from fourfold.checks.robustness.quality import tolerance_for
from fourfold.checks.robustness.robust_accuracy import (
    Budgets,
    RetainedFindings,
    breakdowns,
    nearest_level,
    worst_case_curve,
)
from fourfold.checks.robustness.table import evidence
from fourfold.checks.robustness.table.batch import TableAlgorithm, TableAttackBatch, TableAttackContext
from fourfold.checks.robustness.table.threat_model import EPSILON_MEANING, BudgetOptions, TableThreatModel
from fourfold.core.check import Several
from fourfold.core.job import Job, Result
from fourfold.core.method import needs_gradients, needs_scores
from fourfold.inputs.table.space import Box
from fourfold.record.audit import RowOutcomes
from fourfold.record.base import Scalar
from fourfold.record.basis import Share
from fourfold.record.finding import Finding, Metric
from fourfold.stats.arrays import Ints, batches

BLOCK_SIZE = 600
"""Rows attacked together. Hill climbing shares its successes within a block, so a smaller one would weaken it."""
HEADLINE_EPSILON = 0.05

TableAttack = Attack[TableAlgorithm]
AttackName = Literal["hill_climb", "zoo", "hop_skip_jump", "fgsm", "pgd"]
ATTACKS: list[TableAttack] = [
    Attack("hill_climb", "hill climbing", hill_climb),
    Attack("zoo", "ZOO", zoo, [needs_scores], costly=True),
    Attack("hop_skip_jump", "HopSkipJump", hop_skip_jump, costly=True, all_budgets_at_once=True),
    Attack("fgsm", "FGSM", fgsm, [needs_gradients, needs_scores]),
    Attack("pgd", "PGD", pgd, [needs_gradients, needs_scores]),
]
_FOUND_WHEN_BLIND = {
    "zoo": "no slope in the scores",
    "hop_skip_jump": "no flip to start from",
    "fgsm": "only dead gradients",
    "pgd": "only dead gradients",
}

METRICS = {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the sampled rows answered rightly."),
    "robust_accuracy": Metric(
        title="Robust accuracy",
        meaning="The share of all rows that are answered rightly and withstand the attacks.",
        direction="higher",
    ),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the rows answered rightly, the share that withstand the attacks.",
        sentence="Of the rows that the model answers rightly, $rate ($count) withstood an attacker who may move each "
        "numeric feature by $epsilon_percent of its spread.",
        direction="higher",
    ),
    "reliance": Metric(title="Reliance", meaning="Of the counterexamples, the share that change this feature."),
}


class TableAttackOptions(AttackOptions, BudgetOptions):
    rows: Annotated[int, Field(ge=1)] = 600
    """How many rows to try."""
    methods: Annotated[Several[AttackName], Field(min_length=1)] | None = None
    """Of hill_climb, zoo, hop_skip_jump, fgsm and pgd; by default, all that the model allows. Below thorough effort,
    ZOO and HopSkipJump are then left out on a wide table, and for a model that can be certified."""
    categories: Annotated[int, Field(ge=0)] = 0
    """How many of a row's categories an attacker may change as well, at any epsilon."""
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """How far a regressor's prediction must move for an attack to succeed; by default, a fifth of their spread."""
    rounds: Annotated[int, Field(ge=2)] = 8
    """How long each attack goes on for a row and epsilon. A round of hill climbing is about 60 queries."""
    comparison_rows: Annotated[int, Field(ge=1)] = 100
    """How many of the rows ZOO and HopSkipJump try, where hill climbing tries them all."""
    features: Annotated[int, Field(ge=1)] = 128
    """With more movable features than this, rows share what hill climbing learns, and only some get a full search."""
    queries: Annotated[int, Field(ge=1)] | None = None
    """A cap for each search of one row. A row whose search it cuts short is undecided."""


class TableAttackSuite(AttackSuite[TableAttackOptions, TableAlgorithm]):
    noun = "row"
    # As in the literature, so that each attack's own figure can be compared with published ones. The worst case, which
    # the policy judges, leaves a row undecided if no attack could test it.
    untested_counts_as_robust = True

    def __init__(self, job: Job, options: TableAttackOptions, result: Result) -> None:
        super().__init__(job, options, result)
        self._threat_model = TableThreatModel.from_options(job, options, options.categories)
        self._example_params: dict[str, Scalar] = {}
        finding_params: dict[str, Scalar] = {"norm": "linf"}
        notes = []
        if self._threat_model.categories:
            finding_params["categories"] = True
            self._example_params["categories"] = True
            notes.append(f"The attacker may also change up to {options.categories} of a row's categories.")
        elif options.categories:
            result.warnings.append("No category was attacked: none varies that is neither protected nor immutable.")
        if job.bench.model.output == "value":
            self.tolerance, in_words = tolerance_for(job, options.tolerance)
            self._example_params["tolerance"] = self.tolerance
            notes.append(f"A prediction counts as right until it has moved by more than {in_words}.")
        elif options.tolerance is not None:
            result.notes.append("The tolerance is for regressors, and was not used.")
        result.notes += notes
        self.budgets = Budgets(
            self._threat_model.epsilons,
            immobile=self._threat_model.immobile_levels,
            params=finding_params,
            note=" ".join(notes) or None,
        )

    def attacks(self) -> Sequence[TableAttack]:
        if self._threat_model.spread.any():
            return self._attacks_on_numbers()
        # Only hill climbing changes categories.
        return [
            attack
            if attack.run is hill_climb
            else replace(attack, needs=[*attack.needs, lambda model: "it needs a numeric input that may move"])
            for attack in ATTACKS
        ]

    def _attacks_on_numbers(self) -> list[TableAttack]:
        """Return the attacks, without those that would add nothing to the worst case unless they are asked for."""
        job = self.job
        attacks = list(ATTACKS)
        width = np.count_nonzero(self._threat_model.spread)
        is_wide = width > self.options.features
        if is_wide:
            attacks = [replace(attack, run=wide_climb) if attack.run is hill_climb else attack for attack in attacks]
        if is_wide and "hill_climb" in (self.options.methods or ["hill_climb"]):
            self.result.notes.append(
                f"With {width:,} movable features, hill climbing tries every one of them only on some rows, and on the "
                f"others what worked there. A higher {job.check}.features decides rows that this leaves undecided."
            )
        is_large_effort = job.effort not in ("quick", "standard")
        is_asked_for = self.options.methods or "comparison_rows" in job.given or is_large_effort
        if is_asked_for or not (is_wide or is_readable(job.bench, self._threat_model)):
            return attacks
        cause = "among so many features" if is_wide else "for a model that can be certified"
        self.result.notes.append(
            f"ZOO and HopSkipJump were left out, since they add nothing {cause}; {job.check}.methods names them."
        )
        return [attack for attack in attacks if not attack.costly]

    def sample_size(self, attacks: Sequence[TableAttack]) -> int:
        return self.options.rows

    def run(self, runner: AttackRunner, attacks: Sequence[TableAttack]) -> list[AttackRun]:
        """Run each attack from the smallest budget up, so that hill climbing and ZOO can go on from a near miss."""
        options = self.options
        context = TableAttackContext(
            runner, self._threat_model, self.job.bench.examples, options.rounds, options.queries, options.features
        )
        everyone = np.ones(len(runner.sampled), bool)
        # Beside hill climbing, the costly attacks serve only for comparison with published figures.
        compared = runner.ranks < options.comparison_rows if _has_hill_climb(attacks) else everyone
        subsamples = {attack.name: compared if attack.costly else everyone for attack in attacks}
        pieces = [
            (attack, block)
            for attack in attacks
            for block in batches(runner.indices_of(subsamples[attack.name]), BLOCK_SIZE)
        ]
        advance = self.job.progress(runner.n_levels * sum(len(block) for _, block in pieces))

        def attack_block(piece: tuple[TableAttack, Ints]) -> AttackOutcome:
            attack, block = piece
            return EpsilonSearch(runner, block).run(attack, partial(TableAttackBatch, context, {}), advance)

        outcomes: dict[str, list[AttackOutcome]] = {attack.name: [] for attack in attacks}
        for (attack, _), outcome in zip(pieces, self.job.each(attack_block, pieces), strict=True):
            outcomes[attack.name].append(outcome)
        return [
            AttackRun(attack, AttackOutcome.merge(outcomes[attack.name]), subsamples[attack.name]) for attack in attacks
        ]

    def minimize(self, runner: AttackRunner, worst_case: AttackOutcome) -> None:
        """Shrink every adversarial row. It may then fit a budget at which the attacks missed it."""
        threat_model = self._threat_model

        def box(index: int, level: int) -> Box:
            return threat_model.box(runner.examples.x[index], level)

        def shrink_block(block: Mapping[int, AdversarialExample]) -> dict[int, AdversarialExample]:
            searches = (
                shrink(box(index, example.level), runner.goals[index], example.x, threat_model.spread)
                for index, example in block.items()
            )
            ended = zip(block, runner.engine.run(searches), strict=True)
            candidates = {index: end.result for index, end in ended if end.result is not None}
            return confirm_candidates(runner.engine, candidates, runner.goals, box, range(runner.n_levels))

        adversarial = worst_case.adversarial
        blocks = batches(np.array(list(adversarial), np.int64), BLOCK_SIZE)
        pieces = [{index: adversarial[index] for index in block.tolist()} for block in blocks]
        for shrunk in self.job.each(shrink_block, pieces):
            worst_case.add(shrunk)
            # `add` keeps the old row where the level is the same.
            adversarial |= shrunk

    def stored_examples(self, evaluation: AttackEvaluation) -> Iterable[StoredExample]:
        distances = self._distances(evaluation)
        for index in evidence.to_store(self.job, self.result, list(distances)):
            distance = distances[index]
            example = evaluation.worst_case.adversarial[index]
            params = {"epsilon": self.budgets.epsilons[example.level], "distance": distance} | self._example_params
            yield evidence.stored_row(self.job, evaluation.runner.examples, index, example, params)

    def report(self, evaluation: AttackEvaluation, retained: RetainedFindings) -> None:
        job = self.job
        result = self.result
        examples = evaluation.runner.examples
        epsilons = self.budgets.epsilons
        adversarial = dict(sorted(evaluation.worst_case.adversarial.items()))
        distances = self._distances(evaluation)
        smallest_flips = [distances.get(index) for index in range(len(examples))]
        result.outcomes.append(
            RowOutcomes(metric="smallest_flip", rows=examples.numbers.tolist(), values=smallest_flips)
        )
        self._note_coverage(evaluation)

        level = nearest_level(epsilons, HEADLINE_EPSILON)
        result.evidence.append(worst_case_curve(result.findings, EPSILON_MEANING))
        result.evidence += breakdowns(retained, self.budgets, level, f"{epsilons[level]:g}")
        if self._threat_model.radii[-1].any():
            result.evidence.append(evidence.budget_table(self._threat_model))
        if not adversarial:
            return
        if epsilons[-1]:
            result.evidence.append(evidence.distance_histogram(list(distances.values()), epsilons[-1]))
        reliance = self._measure_reliance(evaluation)
        result.evidence.append(evidence.reliance_bars(list(reliance.values()), len(adversarial)))
        result.evidence += evidence.moves_scatter(job, examples, adversarial, list(reliance))
        shown = evidence.most_striking(examples, adversarial)
        result.evidence += evidence.before_and_after(job, examples, adversarial, shown, epsilons)

    def _distances(self, evaluation: AttackEvaluation) -> dict[int, float]:
        """Return the size of each broken example's perturbation in units of epsilon, in the order of the examples."""
        clean = evaluation.runner.examples.x
        return {
            index: self.job.bench.space.distance(clean[index], example.x, self._threat_model.spread)
            for index, example in sorted(evaluation.worst_case.adversarial.items())
        }

    def _measure_reliance(self, evaluation: AttackEvaluation) -> dict[int, Finding]:
        """Record how often each movable feature is changed, and return the findings from the most changed down."""
        adversarial = evaluation.worst_case.adversarial
        before = evaluation.runner.examples.x[list(adversarial)]
        after = np.array([example.x for example in adversarial.values()])
        changes = ((before != after) & ~np.isnan(before)).sum(axis=0)
        movable = sorted([*np.flatnonzero(self._threat_model.radii[-1]).tolist(), *self._threat_model.categories])
        findings = {}
        for feature in sorted(movable, key=lambda feature: -changes[feature]):
            share = Share(hits=int(changes[feature]), total=len(adversarial))
            params = {"feature": self.job.bench.space.features[feature].name}
            findings[feature] = self.result.add("reliance", share, len(adversarial), params=params)
        return findings

    def _note_coverage(self, evaluation: AttackEvaluation) -> None:
        """Say which attacks had only a subsample, and which had nothing to go by."""
        result = self.result
        subsamples = {run.attack.title: run.subsample for run in evaluation.runs if run.subsample is not None}
        if sizes := {title: int(subsample.sum()) for title, subsample in subsamples.items() if not subsample.all()}:
            result.notes.append(
                f"For comparison with published figures, {' and '.join(sizes)} tried {max(sizes.values()):,} of them."
            )
        for attack, outcome, _, _ in evaluation.runs:
            was_given = subsamples[attack.title][evaluation.runner.is_attacked]
            withstood = was_given & ~outcome.broken(evaluation.runner.n_levels - 1)
            if not (blind := int((outcome.untested[-1] & withstood).sum())):
                continue
            summary = (
                f"{attack.title} found {_FOUND_WHEN_BLIND[attack.name]} for {blind:,} of the {withstood.sum():,} rows "
                "that withstood it"
            )
            if not _has_hill_climb(run.attack for run in evaluation.runs):
                result.warnings.append(
                    f"{summary}, so it did not really test them; add hill_climb to {result.check}.methods."
                )
            elif blind > withstood.sum() / 2:
                result.notes.append(f"{summary}, so its own figure says little.")


def _has_hill_climb(attacks: Iterable[TableAttack]) -> bool:
    return any(attack.name == "hill_climb" for attack in attacks)


CHECK = attack_check(
    TableAttackSuite,
    modality="table",
    question="Can a small, valid change to a row turn a right answer into a wrong one?",
    needs=["model"],
    options=TableAttackOptions,
    metrics=METRICS,
    terms={"linf": "L∞"} | {attack.name: attack.title for attack in ATTACKS},
    efforts={
        "quick": {"rows": 300, "rounds": 4, "comparison_rows": 30},
        "thorough": {"rows": 3000, "rounds": 20, "comparison_rows": 500, "features": 512},
    },
)
