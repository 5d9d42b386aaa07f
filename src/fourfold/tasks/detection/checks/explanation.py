"""`explainability.local` for a detector: why did it draw this box? D-RISE (Petsiuk et al. 2021), tested by deletion.

The image is masked at random, and a part's weight is how much better the box comes back when that part is kept. The
parts are a grid over the box and its surroundings, and the rest of the image as one more, so that few masks are enough.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.explainability import local, metrics
from fourfold.checks.explainability.image.drawing import overlay
from fourfold.checks.explainability.local import ExplainedBatch, Explainer, ExplanationPlan, Masker
from fourfold.checks.explainability.scoring import MIN_GAINS, RANDOM, ExampleScores
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.data.images import Pixels, Shape
from fourfold.record.evidence import Gallery, Picture, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask, as_objects
from fourfold.tasks.detection.boxes import Detections
from fourfold.tasks.detection.drawing import Canvas
from fourfold.tasks.detection.one_object import SoughtObject
from fourfold.tasks.detection.space import BoxSpace
from fourfold.tasks.detection.task import NAME
from fourfold.tasks.graded import outputs_of

METHOD = "d_rise"
TERMS = {METHOD: "D-RISE", RANDOM: "random weights"}
MIN_MASKS = 16
_MASKS_PER_CELL = 4
_GRIDS = (4, 8)
"""The cells along a side, with few masks and with enough. The box is the middle half of either grid."""
_DELETED_SHARES = (0.05, 0.1, 0.2)
_RANDOM_ORDERS = 2

METRICS = {
    "comprehensiveness": Metric(
        title="Comprehensiveness",
        meaning="The share of the box's score times overlap that is lost when the parts with the most weight go.",
        unit="number",
        direction="higher",
    ),
    "comprehensiveness_gain": Metric(
        title="Comprehensiveness gain", meaning="The same, less what removing random parts loses.", unit="number"
    ),
    "best_comprehensiveness_gain": Metric(
        title="Explainer's gain",
        meaning="The comprehensiveness gain, where there are enough boxes to judge it.",
        unit="number",
        sentence="Over $n boxes, removing what $method points to loses $value more of the box than removing random "
        "parts, on a scale where 1 is all of it.",
        direction="higher",
    ),
    "weight_in_box": Metric(
        title="Weight inside the box",
        meaning="The share of the positive weight that lies in the box. A low share points to reliance on the "
        "surroundings, or with few masks to noise.",
    ),
}


class BoxExplanationOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 30
    """How many random boxes to explain, each in another image; by default, fewer for a heavy model."""
    masks: Annotated[int, Field(ge=4, le=100_000)] = 300
    """How many random masks for each box; by default, fewer for a heavy model."""
    explain: Several[Annotated[int, Field(ge=1)]] = Field(default_factory=list)
    """Images whose surest box to explain in the report, counted from 1, in place of random ones."""


class BoxBatch(NamedTuple):
    """One box to explain."""

    number: int
    image: Pixels
    box: SoughtObject
    score: float
    parts: Ints
    """Each pixel's part: its cell of the grid, or one past the last cell for the rest of the image."""
    rng: np.random.Generator


@dataclass(frozen=True, eq=False)
class _MaskedImage:
    """An image with some parts painted over. It is made only when it is wanted, so that masks are never held."""

    batch: BoxBatch
    is_kept: Mask
    fill: Pixels

    @property
    def shape(self) -> Shape:
        return self.batch.box.shape

    def pixels(self) -> Pixels:
        return np.where(self.is_kept[self.batch.parts][..., None], self.batch.image, self.fill)


def grid_parts(shape: Shape, box: Floats, grid: int) -> Ints:
    """Return each pixel's part, for a grid over twice the box's width and height."""
    columns, rows = (
        np.floor(((np.arange(side) + 0.5 - start) / max(extent, 1) + 0.5) * grid / 2).astype(np.int64)
        for side, start, extent in zip(shape[::-1], box[:2], box[2:], strict=True)
    )
    is_inside = ((rows >= 0) & (rows < grid))[:, None] & (columns >= 0) & (columns < grid)
    return np.where(is_inside, rows[:, None] * grid + columns, grid**2)


class BoxMasker(Masker[BoxBatch, Floats]):
    """The masker of boxes, which removes a part by painting it in the image's mean colour."""

    removal_metric = "comprehensiveness"
    shown_count = 6
    batch_size = 1
    unexplainable_reason = "the detector draws no box with a score as high as the threshold (--threshold)"

    def __init__(self, job: Job, options: BoxExplanationOptions) -> None:
        rng, show_rng, self._mask_rng = job.rng.spawn(3)
        super().__init__(job, options.rows, (), rng, show_rng, options.explain)
        self._space = job.bench.of(BoxSpace)
        self._masks = job.afford(options.masks, 2 * MIN_GAINS, MIN_MASKS, "masks")
        self._is_cut = self._masks < options.masks
        self._grid = _GRIDS[self._masks >= _MASKS_PER_CELL * _GRIDS[1] ** 2 / 2]
        self._random_orders = _RANDOM_ORDERS if self._masks > MIN_MASKS else 1
        self._pictures: list[Picture] = []

    def explainers(self) -> list[Explainer[BoxBatch, Floats]]:
        return [Explainer(METHOD, TERMS[METHOD], self._d_rise, cost=lambda examples: self._masks)]

    def evaluation_cost(self, explainer_count: int) -> float:
        return len(_DELETED_SHARES) * (1 + self._random_orders)

    def _confident(self, example: Examples) -> Detections:
        detections = self._space.detections(example.x, outputs_of(example.answers))
        return detections[
            (detections.scores >= self._space.point.threshold) & (detections.boxes[:, 2:] > 0).all(axis=1)
        ]

    def can_explain(self, index: int) -> bool:
        return len(self._confident(self.job.bench.examples[index : index + 1])) > 0

    def load(self, examples: Examples) -> BoxBatch:
        [rng] = self._mask_rng.spawn(1)
        return self._batch(examples, int(rng.integers(len(self._confident(examples)))), rng)

    def _batch(self, example: Examples, index: int, rng: np.random.Generator) -> BoxBatch:
        [scene] = example.x
        detections = self._confident(example)
        box = SoughtObject(scene, detections.boxes[index], int(detections.classes[index]))
        parts = grid_parts(scene.shape, box.box, self._grid)
        return BoxBatch(int(example.numbers[0]), scene.pixels(), box, float(detections.scores[index]), parts, rng)

    def _similarities(self, batch: BoxBatch, masks: Mask) -> Floats:
        """Return how well the box comes back under each mask: the best IoU times score, over the box's own score."""
        fill = batch.image.mean(axis=(0, 1))
        x = as_objects(_MaskedImage(batch, is_kept, fill) for is_kept in masks)
        detections = self._space.detections(x, outputs_of(self.job.engine.ask(x)))
        similarities = np.zeros(len(x))
        scores = self._space.as_probabilities(detections.scores)
        np.maximum.at(similarities, detections.image, batch.box.overlaps(detections) * scores)
        return np.asarray(similarities / self._space.as_probabilities(np.array(batch.score)))

    def _d_rise(self, batch: BoxBatch) -> Floats:
        """Return each part's weight. Each is kept in the same number of masks, so that none is favoured by the draw."""
        is_kept = np.arange(self._masks) % 2 == 0
        masks = batch.rng.permuted(np.repeat(is_kept[:, None], self._grid**2 + 1, axis=1), axis=0)
        similarities = self._similarities(batch, masks)
        weights = similarities @ masks / is_kept.sum() - similarities @ ~masks / (~is_kept).sum()
        return np.asarray(weights * self._has_pixels(batch))

    def _has_pixels(self, batch: BoxBatch) -> Mask:
        return np.bincount(batch.parts.ravel(), minlength=self._grid**2 + 1) > 0

    def evaluate(self, batch: BoxBatch, attributions: Mapping[str, Floats]) -> list[ExampleScores]:
        weights = attributions[METHOD]
        present = np.flatnonzero(self._has_pixels(batch))
        orders = [present[np.lexsort((batch.rng.random(len(present)), -weights[present]))]]
        orders += [batch.rng.permutation(present) for _ in range(self._random_orders)]
        counts = sorted({max(round(share * len(present)), 1) for share in _DELETED_SHARES})
        masks = np.array([~np.isin(np.arange(len(weights)), order[:count]) for order in orders for count in counts])
        losses = np.clip(1 - self._similarities(batch, masks), -1, 1).reshape(len(orders), -1).mean(axis=1)
        positive = np.maximum(weights, 0)
        middle = slice(self._grid // 4, 3 * self._grid // 4)
        inside = positive[:-1].reshape(self._grid, self._grid)[middle, middle].sum()
        share_inside = inside / positive.sum() if positive.sum() > metrics.ROUNDING else np.nan
        return [
            ExampleScores(self.removal_metric, METHOD, losses[:1]),
            ExampleScores(self.removal_metric, RANDOM, losses[1:].mean(keepdims=True)),
            ExampleScores("weight_in_box", METHOD, np.array([share_inside]), (0, 1)),
        ]

    def describe(self, plan: ExplanationPlan[BoxBatch, Floats]) -> list[str]:
        notes = [
            f"One random box in each of {len(plan.examples):,} images was explained by {self._masks:,} random masks, "
            f"on a grid of {self._grid} × {self._grid} over the box and its surroundings, with the rest of the image "
            "as one more part. A part is removed by painting it in the image's mean colour."
        ]
        if self._is_cut:
            notes.append(
                "The masks were cut to suit the model's cost, which makes the maps noisy; raise --effort, or "
                f"{self.job.check}.rows and .masks, for more."
            )
        return notes

    def keep(self, plan: ExplanationPlan[BoxBatch, Floats], explained: ExplainedBatch[BoxBatch, Floats]) -> None:
        if not len(self.requested) and explained.batch.number in plan.shown.numbers:
            self._draw(explained.batch, explained.attributions[METHOD])

    def _draw(self, batch: BoxBatch, weights: Floats) -> None:
        name = self._space.categories[batch.box.category]
        # The rest of the image is one part, and is shaded by its weight for an area of one cell.
        areas = np.maximum(np.bincount(batch.parts.ravel(), minlength=len(weights)), 1)
        shown = np.append(weights[:-1], weights[-1] * min(areas[:-1].max() / areas[-1], 1))
        heat = np.repeat(shown[batch.parts][..., None], 3, axis=2).astype(np.float32)
        for pixels, label, detail in (
            (batch.image, f"Image {batch.number:,}: {name}", f"score {batch.score:.2f}"),
            (overlay(batch.image, heat, smooth=True), f"Why {name}", "" if weights.any() else "every weight is 0"),
        ):
            canvas = Canvas(pixels)
            canvas.found(batch.box.box)
            self._pictures.append(canvas.picture(label, detail))

    def draw(self, plan: ExplanationPlan[BoxBatch, Floats], best: str) -> None:
        for index in range(len(self.requested)):
            example = self.requested[index : index + 1]
            if len(scores := self._confident(example).scores):
                batch = self._batch(example, int(scores.argmax()), self.show_rng)
                self._draw(batch, self._d_rise(batch))
            else:
                self.result.warnings.append(f"Image {example.numbers[0]:,} has no box to explain.")
        if self._pictures:
            caption = "Each box, and then what mattered: green speaks for the box, and red against it."
            self.result.evidence.append(Gallery(title="Why these boxes", caption=caption, pictures=self._pictures))
        shown = ["comprehensiveness", "comprehensiveness_gain", "weight_in_box"]
        self.result.evidence.append(View(title="The explainer against random weights", style="table", metrics=shown))


def run(job: Job, options: BoxExplanationOptions) -> Result:
    return local.explain(BoxMasker(job, options))


CHECK = Check(
    id=local.CHECK_ID,
    title=local.TITLE,
    question="Can single boxes be explained, and are the explanations true to the detector?",
    needs=["model"],
    options=BoxExplanationOptions,
    metrics=METRICS,
    run=run,
    modalities=(NAME,),
    terms=TERMS,
    efforts={"quick": {"rows": 12, "masks": 128}, "thorough": {"rows": 100, "masks": 2000}},
)
