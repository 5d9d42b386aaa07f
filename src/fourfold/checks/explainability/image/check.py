"""`explainability.local` for images: Integrated Gradients and occlusion, tested by removing patches."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fourfold.checks.explainability import local
from fourfold.checks.explainability.explainers.class_score import ClassScore
from fourfold.checks.explainability.explainers.integrated_gradients import MAX_COMPLETENESS_GAP
from fourfold.checks.explainability.image import drawing
from fourfold.checks.explainability.image.budget import (
    MAX_DOUBLINGS,
    ImageExplanationOptions,
    affordable_budget,
    full_budget,
)
from fourfold.checks.explainability.image.heat_maps import HeatMap, HeatMapper, classes_to_explain
from fourfold.checks.explainability.local import ExplainedBatch, Explainer, ExplanationPlan, Masker
from fourfold.checks.explainability.scoring import RANDOM, ExampleScores, Limits
from fourfold.core.check import Check
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.data.images import Pixels
from fourfold.inputs.image.space import ImageSpace
from fourfold.models.model import Model
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Picture, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats
from fourfold.stats.sampling import sample_indices

TERMS = {"integrated_gradients": "Integrated Gradients", "occlusion": "occlusion", RANDOM: "random weights"}
METRICS = {
    "faithfulness": Metric(
        title="Faithfulness",
        meaning="How well the weights match what removing parts of the image really does: a correlation, 1 at best.",
        unit="number",
        direction="higher",
    ),
    "faithfulness_gain": Metric(
        title="Faithfulness gain",
        meaning="The explainer's faithfulness less that of random weights on the same images.",
        unit="number",
    ),
    "best_faithfulness_gain": Metric(
        title="Best explainer's gain",
        meaning="The faithfulness gain of the best explainer, on images that had no say in choosing it.",
        unit="number",
        sentence="Over $n images, the faithfulness of $method exceeds that of random weights by $value, "
        "on a scale where 1 is a perfect match with the model.",
        direction="higher",
    ),
    "max_sensitivity": Metric(
        title="Max-sensitivity",
        meaning="The most that faint noise changes the explanation, relative to its own size. 0 is best.",
        unit="number",
        direction="lower",
    ),
    "sparseness": Metric(
        title="Sparseness",
        meaning="How far the weight gathers in few pixels: 0 when it is spread evenly, near 1 when it is in one.",
        unit="number",
        direction="higher",
    ),
    "random_logit": Metric(
        title="Likeness to another class",
        meaning="The random-logit test: how much the explanation resembles that of a random other class. "
        "1 means that it ignores the class.",
        unit="number",
        direction="lower",
    ),
    "completeness_gap": Metric(
        title="Completeness gap",
        meaning="How far Integrated Gradients' weights are from adding up to the change in the model's answer.",
    ),
}
_LIMITS: dict[str, Limits] = {
    "max_sensitivity": (0, None),
    "sparseness": (0, 1),
    "random_logit": (-1, 1),
    "completeness_gap": (0, 2),
}
_PROBED_IMAGES = 3
_AVERAGED_IMAGES = 100
_USELESS_GAP = 0.5
_TWO_CLASSES = Undefined("with two classes, the explanation of one is the negative of the other's")
_ALL_ZERO = Undefined("every weight is 0")


class ImageBatch(NamedTuple):
    """One image to explain."""

    example: Examples
    image: Pixels
    classes: list[int]
    """The model's decision, and any other class whose explanation it is compared with."""
    rng: np.random.Generator


ImageExplainer = Explainer[ImageBatch, HeatMap]
ImagePlan = ExplanationPlan[ImageBatch, HeatMap]


def _needs_pixel_gradients(model: Model) -> str | None:
    if model.adapter.gradient is None:
        return "it needs a torch or Keras model, and this one gives no gradients"
    return None


class PatchMasker(Masker[ImageBatch, HeatMap]):
    """The masker of images, which removes pixels by setting them to a baseline colour."""

    removal_metric = "faithfulness"
    shown_count = 6
    min_examples = 3
    # Only numbers and thumbnails are kept of each image, so that memory does not grow with their count.
    batch_size = 1

    def __init__(self, job: Job, options: ImageExplanationOptions) -> None:
        self._probe_rng, rng, self._test_rng, show_rng, baseline_rng = job.rng.spawn(5)
        super().__init__(job, options.rows, options.methods, rng, show_rng, options.explain)
        self._options = options
        self._space = job.bench.of(ImageSpace)
        score = ClassScore.of(job.engine, job.bench.examples.answers)
        self._mapper = HeatMapper(score, self._baseline(baseline_rng), full_budget(options), options)
        self._thumbnails: list[list[Picture]] = []
        self._region_shares: dict[str, list[Floats]] = defaultdict(list)
        self._steps_taken: list[int] = []
        self._completeness_gaps: list[float] = []

    def _baseline(self, rng: np.random.Generator) -> Pixels:
        """Return one colour for all images. Each image's own mean would hide a decision that rests on its colour."""
        shape = (*self._space.shape, 3)
        if self._options.baseline == "black":
            return np.zeros(shape, np.float32)
        x = self.job.bench.examples.x
        images = map(self._space.image, x[sample_indices(len(x), _AVERAGED_IMAGES, rng)])
        colours = [image.mean(axis=(0, 1), dtype=np.float64) for image in images]
        return np.full(shape, np.mean(colours, axis=0), np.float32)

    def explainers(self) -> list[ImageExplainer]:
        return [
            Explainer(
                "integrated_gradients",
                TERMS["integrated_gradients"],
                lambda batch: self._mapper.integrated_gradients(batch.image, batch.classes),
                needs=[_needs_pixel_gradients],
                cost=lambda examples: self._mapper.budget.explainer_cost("integrated_gradients"),
            ),
            Explainer(
                "occlusion",
                TERMS["occlusion"],
                lambda batch: self._mapper.occlusion(batch.image, batch.classes),
                cost=lambda examples: self._mapper.budget.explainer_cost("occlusion"),
            ),
        ]

    def narrow(self, explainers: Sequence[ImageExplainer]) -> Sequence[ImageExplainer]:
        """Return the explainers that the user chose, or else the one that suits the model, and set their budget."""
        if not self.methods and len(explainers) > 1:
            integrated_gradients, occlusion = explainers
            if fault := self._gradient_fault():
                self.result.notes.append(fault)
            explainers = [occlusion if fault else integrated_gradients]
        self._mapper = self._affordable_mapper([explainer.name for explainer in explainers])
        return explainers

    def _affordable_mapper(self, methods: Sequence[str]) -> HeatMapper:
        return replace(self._mapper, budget=affordable_budget(self.job, self._options, methods))

    def _gradient_fault(self) -> str | None:
        """Return a note where the gradients of a few images are useless for explaining them, and otherwise None."""
        mapper = self._affordable_mapper(["integrated_gradients"])
        if not any(mapper.score.gradients(image[None], decision).any() for image, decision in self._probes()):
            return "The model's gradients were 0 on every image tried, so it is explained by occlusion."
        # Where steps were cut for cost, a large gap is not the gradients' fault.
        if mapper.budget.doublings < MAX_DOUBLINGS:
            return None
        gaps = [mapper.integrated_gradients(image, [decision]).completeness_gap for image, decision in self._probes()]
        if np.median(np.array(gaps)) > _USELESS_GAP:
            return (
                "Integrated Gradients' weights were far from adding up on the images tried, so the gradients say "
                "little of this model, and it is explained by occlusion."
            )
        return None

    def _probes(self) -> list[tuple[Pixels, int]]:
        """Return a few random images, each with the model's decision."""
        examples = self.job.bench.examples
        probes = examples[sample_indices(len(examples), _PROBED_IMAGES, self._probe_rng)]
        return list(zip(map(self._space.image, probes.x), probes.answers.decisions.tolist(), strict=True))

    def evaluation_cost(self, explainer_count: int) -> float:
        return self._mapper.budget.faithfulness_cost

    def describe(self, plan: ImagePlan) -> list[str]:
        options = self._options
        budget = self._mapper.budget
        count = len(plan.examples)
        images = "images" if count > 1 else "image"
        score = "logit" if self._mapper.score.is_logit else "log-odds"
        baseline = "black" if options.baseline == "black" else "the images' mean colour"
        subsets = "sets of patches" if options.removal == "patches" else "sets of scattered values"
        copies = "copies" if budget.draws > 1 else "copy"
        notes = [
            f"For {count:,} random {images}, the {score} of the model's own decision was explained. A pixel is removed "
            f"by putting {baseline} in its place. Faithfulness removed {budget.subsets:,} {subsets} from each; "
            f"max-sensitivity tried {budget.draws:,} noisy {copies}, each value moved by up to {options.noise:g}."
        ]
        if any(explainer.name == "occlusion" for explainer in plan.explainers):
            notes.append(f"Occlusion removed each cell of a grid of up to {budget.grid} × {budget.grid} in turn.")
        has_fewer_images = count < min(options.rows, len(self.job.bench.examples))
        has_less_work = (budget.steps, budget.draws, budget.subsets) != (options.steps, options.draws, options.subsets)
        if has_fewer_images or has_less_work:
            notes.append(
                f"The work was cut to suit the model's cost; raise --effort, or {self.job.check}.rows, .steps, .draws "
                "and .subsets, for more."
            )
        return notes

    def load(self, examples: Examples) -> ImageBatch:
        [rng] = self._test_rng.spawn(1)
        class_count = len(self.job.bench.model.target.classes)
        classes = classes_to_explain(int(examples.answers.decisions[0]), class_count, rng.spawn(1)[0])
        return ImageBatch(examples, self._space.image(examples.x[0]), classes, rng)

    def evaluate(self, batch: ImageBatch, attributions: Mapping[str, HeatMap]) -> list[ExampleScores]:
        scores = []
        for method, by_metric in self._mapper.evaluate(batch.image, batch.classes, attributions, batch.rng).items():
            scores.append(ExampleScores("faithfulness", method, np.array([by_metric.pop("faithfulness")])))
            for metric, value in by_metric.items():
                reason = _TWO_CLASSES if metric == "random_logit" and len(batch.classes) == 1 else _ALL_ZERO
                scores.append(ExampleScores(metric, method, np.array([value]), _LIMITS[metric], if_undefined=reason))
        return scores

    def keep(self, plan: ImagePlan, explained: ExplainedBatch[ImageBatch, HeatMap]) -> None:
        for method, heat_map in explained.attributions.items():
            self._region_shares[method].append(drawing.region_shares(heat_map.attributions))
            if heat_map.completeness_gap is not None:
                self._steps_taken.append(heat_map.steps)
                self._completeness_gaps.append(heat_map.completeness_gap)
        example, image, _, _ = explained.batch
        if not len(self.requested) and example.numbers[0] in plan.shown.numbers:
            faithfulness = {each.method: each.values[0] for each in explained.scores if each.metric == "faithfulness"}
            self._thumbnails.append(drawing.thumbnails(self.job, example, image, explained.attributions, faithfulness))

    def conclude(self, plan: ImagePlan) -> None:
        if not self._steps_taken:
            return
        first_steps = self._mapper.budget.steps
        note = f"Integrated Gradients took {first_steps:,} steps"
        if refined := sum(steps > first_steps for steps in self._steps_taken):
            images = "images" if refined > 1 else "image"
            note += f", and up to {max(self._steps_taken):,} for the {refined:,} {images} whose weights did not add up"
        if incomplete := sum(gap > MAX_COMPLETENESS_GAP for gap in self._completeness_gaps):
            note += (
                f". For {incomplete:,} of {len(plan.examples):,} the completeness gap stayed above "
                f"{MAX_COMPLETENESS_GAP:.0%}, so read those maps with care; raise {self.job.check}.steps, and if that "
                "does not help, set .methods=occlusion"
            )
        self.result.notes.append(f"{note}.")

    def draw(self, plan: ImagePlan, best: str) -> None:
        for index in range(len(self.requested)):
            example = self.requested[index : index + 1]
            image = self._space.image(example.x[0])
            batch = ImageBatch(example, image, example.answers.decisions.tolist(), self.show_rng)
            heat_maps = {explainer.name: explainer.run(batch) for explainer in plan.explainers}
            self._thumbnails.append(drawing.thumbnails(self.job, example, image, heat_maps, faithfulness={}))
        self.result.evidence += [
            *drawing.galleries([explainer.title for explainer in plan.explainers], self._thumbnails),
            *drawing.region_chart(self._region_shares[best], TERMS[best]),
            View(
                title="The explainers against random weights",
                caption="Higher is better for faithfulness and sparseness; lower for the other two.",
                style="table",
                metrics=["faithfulness", "sparseness", "max_sensitivity", "random_logit"],
            ),
            View(
                title="Further measures",
                style="table",
                metrics=["faithfulness_gain", "completeness_gap"],
                fold="All figures",
            ),
        ]


def run(job: Job, options: ImageExplanationOptions) -> Result:
    return local.explain(PatchMasker(job, options))


CHECK = Check(
    id=local.CHECK_ID,
    title=local.TITLE,
    question=local.QUESTION,
    needs=["model", "classes"],
    options=ImageExplanationOptions,
    metrics=METRICS,
    run=run,
    modalities=("image",),
    terms=TERMS,
    efforts={
        "quick": {"rows": 20, "steps": 16, "draws": 4, "subsets": 50},
        "thorough": {"rows": 200, "steps": 50, "draws": 50, "subsets": 200},
        "exhaustive": {"rows": 1000},
    },
)
