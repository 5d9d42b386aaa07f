"""Can a change to an image, too small to notice, turn a right answer into a wrong one?"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from fourfold.checks.robustness.adversarial import AdversarialExample, StoredExample
from fourfold.checks.robustness.attack import AttackEvaluation, AttackOptions, AttackRun, AttackSuite, attack_check
from fourfold.checks.robustness.attack_findings import watched_findings
from fourfold.checks.robustness.epsilon_search import AttackRunner
from fourfold.checks.robustness.image import evidence
from fourfold.checks.robustness.image.batch import ImageAlgorithm
from fourfold.checks.robustness.image.cascade import AttackCascade
from fourfold.checks.robustness.image.plan import ATTACKS, AttackName, ImageAttack, make_plan, uses_gradients
from fourfold.checks.robustness.image.threat_model import Norm
from fourfold.checks.robustness.robust_accuracy import WORST_CASE, Budgets, RetainedFindings, breakdowns, nearest_level
from fourfold.core.check import Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import InputError
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Mask

EPSILONS: dict[Norm, list[float]] = {"linf": [steps / 255 for steps in (1, 2, 4, 8, 16)], "l2": [0.25, 0.5, 1, 2, 4]}
HEADLINE_EPSILON: dict[Norm, float] = {"linf": 8 / 255, "l2": 0.5}
# A share and a number of images beyond what the odd unlucky search explains.
MIN_MASKED_SHARE = 0.05
MIN_MASKED_IMAGES = 2
_TITLES = {attack.name: attack.title for attack in ATTACKS}

METRICS = {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the sampled images answered rightly."),
    "robust_accuracy": Metric(
        title="Robust accuracy",
        meaning="The share of all images that are answered rightly and withstand the attacks.",
        direction="higher",
    ),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the images answered rightly, the share that withstand the attacks.",
        sentence="Of the images that the model answers rightly, $rate ($count) withstood attack at $epsilon ($norm).",
        direction="higher",
    ),
}


def _fraction(value: object) -> object:
    try:
        return float(Fraction(value.replace(" ", ""))) if isinstance(value, str) and "/" in value else value
    except (ValueError, ZeroDivisionError):
        raise ValueError("write a number such as 0.03, or a fraction such as 8/255") from None


Epsilon = Annotated[float, Field(ge=0), BeforeValidator(_fraction)]


class ImageAttackOptions(AttackOptions):
    rows: Annotated[int, Field(ge=1)] = 500
    """How many images to try; by default, fewer for a heavy model."""
    methods: Annotated[Several[AttackName], Field(min_length=1)] | None = None
    """Of noise, fgsm, pgd, apgd, square and deepfool; by default, all that the model and the effort allow."""
    epsilon: Annotated[Several[Epsilon], Field(min_length=1)] | None = None
    """The budgets, with pixels from 0 to 1, as in 8/255; by default 1/255 to 16/255, and in L2 0.25 to 4."""
    norm: Norm = "linf"
    """What epsilon bounds: each pixel's change (linf), or the length of the whole change (l2)."""
    steps: Annotated[int, Field(ge=1)] = 40
    """The most steps of PGD, APGD and DeepFool for an image and epsilon."""
    queries: Annotated[int, Field(ge=1)] = 1000
    """The most queries of Square for an image and epsilon; by default, fewer for a heavy model."""


class ImageAttackSuite(AttackSuite[ImageAttackOptions, ImageAlgorithm]):
    noun = "image"
    min_round = 25

    def __init__(self, job: Job, options: ImageAttackOptions, result: Result) -> None:
        super().__init__(job, options, result)
        epsilons = sorted(set(options.epsilon or EPSILONS[options.norm]))
        if options.norm == "linf" and epsilons[-1] > 1:
            largest = f"{epsilons[-1]:g}"
            raise InputError(
                f"{job.check}.epsilon is {largest}, but pixels run from 0 to 1; did you mean {largest}/255?"
            )
        if not job.bench.model.target.has_classes or len(job.bench.model.target.classes) < 2:
            raise Skip("it needs a model that tells two or more classes apart")
        self.budgets = Budgets(epsilons, first_level=1 if epsilons[0] == 0 else 0, params={"norm": options.norm})
        self._headline_level = nearest_level(epsilons, HEADLINE_EPSILON[options.norm])
        self._masked: list[bool] = []
        """For each image attacked so far, whether its gradient is masked."""
        self._follow_ups = Counter[str]()
        self._kept: dict[int, tuple[str, AdversarialExample]] = {}

    def attacks(self) -> Sequence[ImageAttack]:
        return ATTACKS

    def sample_size(self, attacks: Sequence[ImageAttack]) -> int:
        self._plan = make_plan(self.job, attacks, self.options.rows, self.options.steps, self.options.queries)
        is_chosen = not {"epsilon", "methods"}.isdisjoint(self.job.given)
        is_cut = self._plan.n_images < len(self.job.bench.examples)
        if is_cut and not is_chosen and self.job.is_lean(self._plan.n_images):
            self._leave_out_side_figures(attacks)
        return self._plan.n_images

    def _leave_out_side_figures(self, attacks: Sequence[ImageAttack]) -> None:
        """Keep to the budgets that the policy judges, and give the costly attacks only the images that still stand."""
        watched = watched_findings(self, [attack.name for attack in attacks], ["robust_accuracy", "retained"])
        if not watched or not all(f.params["attack"] in (WORST_CASE, *self._plan.on_every_image) for f in watched):
            return
        epsilons = [epsilon for epsilon in self.budgets.epsilons if any(f.has({"epsilon": epsilon}) for f in watched)]
        self.budgets = replace(self.budgets, epsilons=epsilons)
        self._headline_level = nearest_level(epsilons, HEADLINE_EPSILON[self.options.norm])
        self._plan = replace(self._plan, only_follow_ups=True)
        self.result.notes.append(
            "For a model this costly, quick effort attacks only at the budgets that the policy judges; raise --effort "
            f"or set {self.job.check}.epsilon for more."
        )

    def run(self, runner: AttackRunner, attacks: Sequence[ImageAttack]) -> list[AttackRun]:
        if [attack.name for attack in attacks] == ["noise"]:
            self.result.warnings.append(
                "Only uniform noise was tried, which is a baseline and no attack: the images that withstood it are "
                "undecided in the worst case."
            )
        # A cascade knows of one round, so its ranks start at 0 and its passes are that round's part of the whole.
        runner = replace(runner, ranks=runner.ranks.argsort().argsort())
        plan = self._plan.for_round(len(runner.sampled))
        cascade = AttackCascade(self.job, runner, plan, self.budgets.epsilons, self.options.norm)
        runs = cascade.run(attacks, self._headline_level)
        room = evidence.max_kept(cascade.values_per_image) - len(self._kept)
        self._kept |= {len(self._masked) + index: kept for index, kept in islice(cascade.kept.items(), room)}
        self._masked += cascade.masked.tolist()
        self._follow_ups.update(cascade.follow_ups)
        return runs

    def stored_examples(self, evaluation: AttackEvaluation) -> Iterable[StoredExample]:
        images = evaluation.runner.examples
        return evidence.stored_images(self.job, images, self._kept, self.budgets.epsilons, self.options.norm)

    def report(self, evaluation: AttackEvaluation, retained: RetainedFindings) -> None:
        result = self.result
        norm = self.options.norm
        epsilons = self.budgets.epsilons
        subsamples = {run.attack.name: run.subsample for run in evaluation.runs if run.subsample is not None}
        if norm == "l2":
            result.notes.append("The built-in policies score attacks in the L∞ norm only.")
        self._note_coverage(evaluation, subsamples)
        self._warn_of_zero_gradients(evaluation)
        self._warn_of_misleading_gradients(evaluation, subsamples)

        result.evidence += evidence.attack_curves(result.findings, {name: _TITLES[name] for name in subsamples}, norm)
        if kept := self._kept:
            result.evidence.append(evidence.gallery(self.job, evaluation.runner.examples, kept, epsilons, norm))
        headline = evidence.format_epsilon(epsilons[self._headline_level], norm)
        result.evidence += breakdowns(retained, self.budgets, self._headline_level, headline)
        stored = len(result.counterexamples)
        broken = len(evaluation.worst_case.adversarial)
        if stored < broken:
            result.notes.append(f"To keep the record small, {stored:,} of the {broken:,} counterexamples are stored.")

    def _note_coverage(self, evaluation: AttackEvaluation, subsamples: Mapping[str, Mask]) -> None:
        """Say where the allowance cut an attack short."""
        result = self.result
        follow_ups = self._follow_ups
        clauses = []
        for name, count in follow_ups.items():
            tried = []
            if count:
                tried.append(f"{count:,} that cheaper attacks had left")
            if name in subsamples:
                tried.append(f"{subsamples[name].sum():,} at random for its own figure")
            clauses.append(f"{_TITLES[name]} tried {' and '.join(tried) or 'none'}")
        if clauses and not any(follow_ups.values()) and evaluation.worst_case.broken(0).all():
            clauses.append("the cheaper attacks had left no image standing")
        if clauses:
            result.notes.append(
                f"To keep within the effort, the costly attacks had fewer images: {'; '.join(clauses)}. An attack has "
                f"a figure of its own only on a random sample. Those named in {result.check}.methods try every image."
            )
        if self._plan.square_is_starved and "square" in self._plan.costs and evaluation.worst_case.undecided.any():
            result.notes.append(
                f"For a model this heavy Square had only {self._plan.queries:,} queries an image, so an image that "
                f"withstood nothing stronger is undecided; raise --effort or set {result.check}.queries."
            )

    def _warn_of_zero_gradients(self, evaluation: AttackEvaluation) -> None:
        count = len(evaluation.runner.examples)
        masked = sum(self._masked)
        if masked <= MIN_MASKED_SHARE * count:
            return
        warning = (
            f"Masked gradients: the model's gradient was zero for {masked:,} of the {count:,} images attacked, as "
            "rounding or a saturated softmax makes it. That is no defence: they were attacked through a "
            "straight-through estimate."
        )
        undecided = [
            run.outcome.strict().undecided.any(axis=0)
            for run in evaluation.runs
            if uses_gradients(run.attack) and run.subsample is not None and run.subsample.all()
        ]
        if undecided and (still_zero := int(np.all(undecided, axis=0).sum())):
            warning += f" For {still_zero:,} that gave no slope either, which leaves them to Square."
        self.result.warnings.append(warning)

    def _warn_of_misleading_gradients(self, evaluation: AttackEvaluation, subsamples: Mapping[str, Mask]) -> None:
        """Warn where an attack without gradients beats PGD, a sign of masking (Athalye, Carlini and Wagner 2018)."""
        outcomes = {run.attack.name: run.outcome for run in evaluation.runs if run.subsample is not None}
        for name in ("square", "noise"):
            if name not in outcomes or "pgd" not in outcomes:
                continue
            indices = evaluation.runner.indices_of(subsamples[name])
            advantage = max(
                int(outcomes[name].broken(level)[indices].sum() - outcomes["pgd"].broken(level)[indices].sum())
                for level in self.budgets.levels
            )
            if advantage >= max(MIN_MASKED_IMAGES, MIN_MASKED_SHARE * len(indices)):
                self.result.warnings.append(
                    f"Masked gradients: at one budget {_TITLES[name]}, which uses no gradient, broke {advantage:,} "
                    "more images than PGD. The gradient attacks' own figures flatter this model, and the worst case "
                    f"may too; raise {self.result.check}.queries to tighten it."
                )
                return


CHECK = attack_check(
    ImageAttackSuite,
    modality="image",
    question="Can a change to an image, too small to notice, turn a right answer into a wrong one?",
    needs=["model"],
    options=ImageAttackOptions,
    metrics=METRICS,
    terms={"linf": "L∞", "l2": "L2"} | _TITLES,
    efforts={
        "quick": {"rows": 200, "steps": 10, "queries": 300},
        "thorough": {"rows": 2000, "steps": 100, "queries": 5000},
        "exhaustive": {"rows": 10_000},
    },
)
