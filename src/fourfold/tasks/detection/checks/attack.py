"""Can a change to an image, too small to notice, hide an object from the detector?

One random object of each image is attacked, so that the objects are independent. To the shared harness the detector is
then a classifier, which gives the object its category or nothing.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, cast

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.adversarial import AttackOutcome, StoredExample
from fourfold.checks.robustness.attack import (
    AttackEvaluation,
    AttackOptions,
    AttackRun,
    AttackSuite,
    Rates,
    attack_check,
    run_attacks,
)
from fourfold.checks.robustness.epsilon_search import Attack, AttackRunner, EpsilonSearch
from fourfold.checks.robustness.image import evidence
from fourfold.checks.robustness.image.check import EPSILONS, HEADLINE_EPSILON, Epsilon
from fourfold.checks.robustness.robust_accuracy import (
    Budgets,
    OutcomeCounts,
    RetainedFindings,
    breakdowns,
    nearest_level,
)
from fourfold.core.check import Several
from fourfold.core.job import Job, Result
from fourfold.core.method import needs_gradients
from fourfold.core.subject import Bench, Examples, Subject
from fourfold.errors import InputError
from fourfold.inputs.image.space import picture
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Gallery
from fourfold.record.finding import Metric
from fourfold.stats.arrays import as_objects
from fourfold.stats.sampling import MIN_EXAMPLES
from fourfold.tasks.detection.checks.hiding import (
    GRADIENT_PASSES,
    HidingAlgorithm,
    HidingBatch,
    SearchLimits,
    pgd,
    square,
)
from fourfold.tasks.detection.drawing import KEY
from fourfold.tasks.detection.one_object import ObjectModel, SoughtObject, to_cells
from fourfold.tasks.detection.space import BoxSpace
from fourfold.tasks.detection.task import NAME
from fourfold.tasks.graded import outputs_of

HidingAttack = Attack[HidingAlgorithm]
_UNTARGETED = "it only hides an object, and cannot be given a target"
ATTACKS: list[HidingAttack] = [
    Attack("pgd", "PGD", pgd, [needs_gradients], why_untargeted=_UNTARGETED),
    Attack("square", "Square", square, costly=True, why_untargeted=_UNTARGETED),
]
MIN_OBJECTS = 2
MIN_STEPS = 5
MIN_QUERIES = 20
FAIR_STEPS = 10
FAIR_QUERIES = 100
"""Where the model's cost leaves fewer steps or queries than these, withstanding an attack shows nothing."""
_FEW_EPSILONS = [2 / 255, 8 / 255]
_TITLES = {attack.name: attack.title for attack in ATTACKS}

METRICS = {
    "clean_accuracy": Metric(title="Clean recall", meaning="The share of the sampled objects that are found."),
    "robust_accuracy": Metric(
        title="Recall under attack",
        meaning="The share of all objects that are found, and that the attacks cannot hide.",
        direction="higher",
    ),
    "retained": Metric(
        title="Objects still found",
        meaning="Of the objects that are found, the share that the attacks cannot hide.",
        sentence="Of the objects that the detector finds, $rate ($count) could not be hidden at $epsilon ($norm).",
        direction="higher",
    ),
}


class HidingOptions(AttackOptions):
    rows: Annotated[int, Field(ge=1)] = 100
    """How many objects to try, each in another image; by default, fewer for a heavy model."""
    methods: Annotated[Several[Literal["pgd", "square"]], Field(min_length=1)] | None = None
    """Of pgd and square; by default, both where the model and the effort allow."""
    epsilon: Annotated[Several[Epsilon], Field(min_length=1)] | None = None
    """How far each pixel may move, with pixels from 0 to 1, as in 8/255; by default 1/255 to 16/255."""
    steps: Annotated[int, Field(ge=1)] = 20
    """The most steps of PGD for an object and epsilon; by default, fewer for a heavy model."""
    queries: Annotated[int, Field(ge=1)] = 300
    """The most queries of Square for an object and epsilon; by default, fewer for a heavy model."""


class HidingSuite(AttackSuite[HidingOptions, HidingAlgorithm]):
    noun = "object"
    min_round = 30

    def __init__(self, job: Job, options: HidingOptions, result: Result) -> None:
        super().__init__(job, options, result)
        self._model = cast(ObjectModel, job.bench.model)
        # One run that fails and a few that end early take about twice the limit.
        steps = job.afford(options.steps, 2 * GRADIENT_PASSES * MIN_EXAMPLES, MIN_STEPS, "steps")
        queries = job.afford(options.queries, 2 * MIN_EXAMPLES, MIN_QUERIES, "queries")
        self._limits = SearchLimits(
            steps, queries, steps >= min(options.steps, FAIR_STEPS), queries >= min(options.queries, FAIR_QUERIES)
        )
        epsilons = sorted(set(options.epsilon or (EPSILONS["linf"] if self._limits.has_fair_steps else _FEW_EPSILONS)))
        if epsilons[-1] > 1:
            largest = f"{epsilons[-1]:g}"
            raise InputError(
                f"{job.check}.epsilon is {largest}, but pixels run from 0 to 1; did you mean {largest}/255?"
            )
        self.budgets = Budgets(epsilons, first_level=1 if epsilons[0] == 0 else 0, params={"norm": "linf"})
        self._headline_level = nearest_level(epsilons, HEADLINE_EPSILON["linf"])

    def attacks(self) -> Sequence[HidingAttack]:
        """Return the attacks. Beside PGD, a Square that is starved of queries would add nothing."""
        is_idle = self._model.adapter.gradient and not self._limits.has_fair_queries and not self.options.methods
        return ATTACKS[:1] if is_idle else ATTACKS

    def sample_size(self, attacks: Sequence[HidingAttack]) -> int:
        costs = {"pgd": GRADIENT_PASSES * self._limits.steps, "square": self._limits.queries}
        return self.job.afford(self.options.rows, 2 * sum(costs[attack.name] for attack in attacks), MIN_OBJECTS)

    def run(self, runner: AttackRunner, attacks: Sequence[HidingAttack]) -> list[AttackRun]:
        """Run the first attack on every object. Unless it was asked for, the next tries only what that one left."""
        indices = np.arange(len(runner.examples))
        advance = self.job.progress(len(attacks) * len(indices) * (runner.n_levels - runner.first_level))
        runs: list[AttackRun] = []
        for attack in attacks:
            is_follow_up = bool(runs) and not self.options.methods
            broken_at = np.full(len(indices), runner.n_levels)
            for index, example in runs[0].outcome.adversarial.items() if is_follow_up else ():
                broken_at[index] = example.level
            rng = np.random.default_rng([runner.seed, ATTACKS.index(attack)])
            make_batch = partial(HidingBatch, self._model, runner, self.budgets.epsilons, self._limits, rng)
            outcome = EpsilonSearch(runner, indices, broken_at - 1, broken_at).run(attack, make_batch, advance)
            runs.append(AttackRun(attack, outcome, None if is_follow_up else np.ones(len(runner.sampled), bool)))
        return runs

    def rates(self, counts: OutcomeCounts) -> Rates:
        """Return the rates. Where most objects are undecided, they would read as if those had been hidden."""
        rates = super().rates(counts)
        if 2 * counts.undecided <= counts.attacked:
            return rates
        reason = f"{counts.undecided:,} of {counts.attacked:,} objects were neither hidden nor given a fair try"
        return {metric: (Undefined(reason), total) for metric, (_, total) in rates.items()}

    def stored_examples(self, evaluation: AttackEvaluation) -> Iterable[StoredExample]:
        size = 0
        for index, example in sorted(evaluation.worst_case.adversarial.items())[: evidence.MAX_KEPT]:
            before, after = (
                to_cells(each, self._model.space) for each in (evaluation.runner.examples.x[index], example.x)
            )
            attack = next(run.attack.name for run in evaluation.runs if run.outcome.adversarial.get(index) is example)
            params = {"attack": attack, **self.budgets.epsilon_param(example.level), **self.budgets.params}
            yield StoredExample(index, example, before, after, params)
            size += len(str(before["image"])) + len(str(after["image"]))
            if size > evidence.MAX_BYTES:
                return

    def report(self, evaluation: AttackEvaluation, retained: RetainedFindings) -> None:
        result = self.result
        result.notes += [
            "One random object of each image was attacked. It is hidden once no box of its class finds it.",
            self._model.space.point.describe(),
        ]
        if evaluation.worst_case.undecided.any():
            result.notes.append(
                "An object is undecided where the attacks had no gradient or score to follow, or too few steps for a "
                f"model this heavy; raise --effort, or set {result.check}.steps or .queries."
            )
        stored, hidden = len(result.counterexamples), len(evaluation.worst_case.adversarial)
        if stored < hidden:
            result.notes.append(f"To keep the record small, {stored:,} of the {hidden:,} counterexamples are stored.")
        result.evidence += self._galleries(evaluation.runner.examples, evaluation.worst_case)
        titles = {run.attack.name: run.attack.title for run in evaluation.runs if run.subsample is not None}
        for curve in evidence.attack_curves(result.findings, titles, "linf"):
            axis = curve.y.model_copy(update={"title": "Recall"})
            result.evidence.append(
                curve.model_copy(update={"title": "Recall as the attacker's budget grows", "y": axis})
            )
        headline = evidence.format_epsilon(self.budgets.epsilons[self._headline_level], "linf")
        result.evidence += breakdowns(retained, self.budgets, self._headline_level, headline)

    def _galleries(self, examples: Examples, outcome: AttackOutcome) -> list[Gallery]:
        """Return the objects that were hidden by the smallest changes, before and after."""
        space = self._model.space
        galleries = []
        for index, example in sorted(outcome.adversarial.items(), key=lambda entry: entry[1].level)[:2]:
            sought = examples.x[index]
            epsilon = evidence.format_epsilon(self.budgets.epsilons[example.level], "linf")
            change = example.x.pixels() - sought.pixels()
            factor = max(round(0.5 / max(float(np.abs(change).max()), 1e-12)), 1)
            pictures = [
                space.draw(sought.scene, outputs_of(examples.answers)[index], "As it is"),
                space.draw(sought.scene, outputs_of(example.prediction)[0], f"At ε = {epsilon}", example.x.pixels()),
                picture(0.5 + factor * change, "The change", f"magnified {factor:,} times; grey is unchanged"),
            ]
            title = f"Hiding “{space.categories[sought.category]}” in image {examples.numbers[index]:,}"
            galleries.append(Gallery(title=title, caption=KEY, pictures=pictures))
        return galleries


def run(job: Job, options: HidingOptions) -> Result:
    bench = job.bench
    model = ObjectModel.of(bench.model, bench.of(BoxSpace))
    rng = job.shared_rng("one object of each image")
    rows = []
    sought = []
    for row, scene in enumerate(bench.examples.x):
        if len(candidates := np.flatnonzero(~scene.objects.is_crowd)):
            chosen = rng.choice(candidates)
            rows.append(row)
            sought.append(SoughtObject(scene, scene.objects.boxes[chosen], int(scene.objects.classes[chosen])))
    images = bench.examples[np.array(rows)]
    x = as_objects(sought)
    truth = np.array([each.category for each in sought])
    examples = Examples(x, truth, images.targets, images.numbers, model.predictions(x, outputs_of(images.answers)))
    data = copy(job.subject.data)
    data.roles = replace(data.roles, label="category")
    subject = Subject(data, Bench(model, bench.input_space, examples, None))
    return job.run_on(subject, lambda own: run_attacks(HidingSuite, own, options))


CHECK = replace(
    attack_check(
        HidingSuite,
        modality=NAME,
        question="Can a change to an image, too small to notice, hide an object from the detector?",
        needs=["model"],
        options=HidingOptions,
        metrics=METRICS,
        terms={"linf": "L∞"} | _TITLES,
        efforts={
            "quick": {"rows": 30, "steps": 10, "queries": 100},
            "thorough": {"rows": 1000, "steps": 50, "queries": 2000},
        },
    ),
    run=run,
)
