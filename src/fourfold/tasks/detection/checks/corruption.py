"""How much accidental damage to its images does a detector bear before it loses objects?

It counts objects where the shared check counts examples, since an image may lose a third of them and still look right.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.robustness import corruption as shared
from fourfold.checks.robustness.corruption_curves import MIN_RETAINED, QualityCurves
from fourfold.checks.robustness.corruption_evidence import quality_charts, state_where_model_holds
from fourfold.checks.robustness.corruption_plan import level_params, levels_of
from fourfold.checks.robustness.sample import SampleSlice, group_slices, random_order, sorted_within
from fourfold.core.check import Check, Options, Several
from fourfold.core.corruption import Corruption
from fourfold.core.job import Job, Result
from fourfold.core.rounds import Rounds
from fourfold.core.subject import Examples
from fourfold.record.basis import Estimate, Share, Undefined
from fourfold.record.evidence import Gallery, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Ints, Items, Mask, as_objects
from fourfold.stats.sampling import MIN_EXAMPLES
from fourfold.tasks.detection.average_precision import influences_on_mean, mean_precision
from fourfold.tasks.detection.checks.performance import METRICS as PERFORMANCE_METRICS
from fourfold.tasks.detection.drawing import KEY
from fourfold.tasks.detection.evaluation import Evaluation, Selection, clustered_share
from fourfold.tasks.detection.space import BoxSpace, objects_in
from fourfold.tasks.detection.task import NAME
from fourfold.tasks.graded import outputs_of

Level = tuple[str, float]
"""A corruption's name, and one of its levels."""
MIN_IMAGES = 2
_CURVE_IMAGES = 60
"""So many images are tried at every level. Only the mild levels, which are gated, get more."""
_MIN_ROUND = 30
_GALLERIES_IN_VIEW = 3

METRICS = {
    "quality": Metric(title="Recall", meaning="The share of the objects that are found.", direction="higher"),
    "retained": Metric(
        title="Objects still found",
        meaning="Of the objects that are found in the clean images, the share that stay found.",
        sentence="Of the objects that the detector finds, $rate ($count) were still found under $corruption at $level.",
        direction="higher",
    ),
    "tipping_point": Metric(
        title="Tipping point",
        meaning=f"The mildest level at which under {MIN_RETAINED:.0%} of the objects that were found still are.",
        unit="number",
    ),
    "map": PERFORMANCE_METRICS["map"],
    "map_change": Metric(
        title="Change in mAP", meaning="Against the same images without damage.", unit="points", direction="higher"
    ),
    "false_boxes": PERFORMANCE_METRICS["false_boxes"],
}


class DetectionCorruptionOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 1000
    """The most images to try; by default, fewer for a heavy model, and at the levels beyond the mild ones."""
    methods: Annotated[Several[str], Field(min_length=1)] | None = None
    """Of blur, contrast, darkness, contrast_darkness, pixelation, noise and jpeg; by default, all."""
    levels: dict[str, Annotated[Several[float], Field(min_length=1)]] = Field(default_factory=dict)
    """Your own levels, by corruption. The harmless level and the mild one are always tried."""


@dataclass(frozen=True)
class ObjectCurves(QualityCurves):
    """Whether each object is found at every level. The objects of one image are a cluster."""

    images: Ints = field(kw_only=True)

    def mean(self, level: int, members: Mask) -> Share | Undefined:
        return self._share(level, members, "no object was sampled")

    def retained(self, level: int, members: Mask) -> Share | Undefined:
        return self._share(level, members & self.is_correct, "the detector finds none of the sampled objects")

    def _share(self, level: int, members: Mask, if_empty: str) -> Share | Undefined:
        tried = self.tried(level, members)
        share = clustered_share(self.quality[level, tried] > 0, self.images[tried])
        count = len(np.unique(self.images[tried]))
        if share and count < MIN_EXAMPLES:
            # As in `cautious_share`, a handful of images neither passes nor fails.
            return share.model_copy(update={"size": count / MIN_EXAMPLES})
        return share or Undefined(if_empty)


class Sweep:
    """The detector's outputs for the first images of a sample, at each level of each corruption."""

    def __init__(self, job: Job, examples: Examples, corruptions: Sequence[Corruption]) -> None:
        self.job = job
        self.examples = examples
        self.corruptions = {corruption.name: corruption for corruption in corruptions}
        self.space = job.bench.of(BoxSpace)
        self.objects = objects_in(examples.x)
        self._seed = int(job.rng.integers(2**32))
        self._outputs: dict[Level, list[object]] = {}
        self._spent: dict[Level, float] = {}

    def corrupted(self, level: Level, index: int) -> Items:
        """Return one image at one level. Its random numbers are the same at every level, so that those are nested."""
        rng = np.random.default_rng([self._seed, zlib.crc32(level[0].encode()), index])
        return self.corruptions[level[0]].apply(self.examples.x[[index]], level[1], rng)

    def extend(self, levels: Sequence[Level], size: int, spent: float = 1) -> None:
        """Try the first `size` images at these levels, where they have not been."""
        wanted = [(level, range(len(self._outputs.get(level, ())), size)) for level in levels]
        pieces = [(level, indices) for level, indices in wanted if indices]
        advance = self.job.progress(sum(len(indices) for _, indices in pieces))

        def predict(piece: tuple[Level, range]) -> list[object]:
            level, indices = piece
            x = np.concatenate([self.corrupted(level, index) for index in indices])
            return list(outputs_of(self.job.engine.ask(x, advance)))

        for (level, _), outputs in zip(pieces, self.job.each(predict, pieces), strict=True):
            self._outputs.setdefault(level, []).extend(outputs)
        self._spent |= dict.fromkeys(levels, spent)

    def outputs(self, corruption: Corruption) -> list[Items]:
        """Return the outputs by level. The harmless level has the clean ones, for as many images as the next."""
        harmful = [as_objects(self._outputs[corruption.name, level]) for level in corruption.levels[1:]]
        return [outputs_of(self.examples.answers)[: max(map(len, harmful))], *harmful]

    def found(self, outputs: Items) -> Mask:
        """Return whether each object of the images that have these outputs is found."""
        x = self.examples.x[: len(outputs)]
        objects = self.objects[self.objects.image < len(x)]
        return self.space.point.match(self.space.detections(x, outputs), objects).is_found[~objects.is_crowd]

    def curves(self, corruption: Corruption) -> ObjectCurves:
        by_level = [self.found(outputs).astype(np.float64) for outputs in self.outputs(corruption)]
        images = self.objects.image[~self.objects.is_crowd]
        quality = np.array([np.pad(found, (0, len(images) - len(found))) for found in by_level])
        spent = [self._spent.get((corruption.name, level), 1) for level in corruption.levels]
        return ObjectCurves(corruption, quality[0], quality, None, list(map(len, by_level)), spent, images=images)

    def selection(self, outputs: Items) -> Selection:
        x = self.examples.x[: len(outputs)]
        images = np.arange(len(x))
        detections = self.space.detections(x, outputs)
        evaluation = Evaluation(self.space.categories, objects_in(x), detections, self.space.point, images)
        return Selection(evaluation, np.ones(len(x), bool), images)


def run(job: Job, options: DetectionCorruptionOptions) -> Result:
    result = Result(job.check)
    corruptions = shared.choose_corruptions(job, result, shared.CorruptionOptions(**dict(options)))
    corruptions, curve_size, cap = _plan(job, result, corruptions, options)
    order = random_order(job)
    rounds = Rounds(job, cap, max(curve_size, _MIN_ROUND), len(order))
    curve_size = min(curve_size, rounds.cap)
    examples = job.bench.examples[sorted_within(order, [curve_size, *(look.size for look in rounds.looks)])]
    sweep = Sweep(job, examples, corruptions)
    images = sweep.objects.image[~sweep.objects.is_crowd]
    slices = [SampleSlice({}, np.ones(len(images), bool))]
    slices += [part._replace(members=part.members[images]) for part in group_slices(job, result, examples)]

    sweep.extend([(each.name, level) for each in corruptions for level in each.levels[1:]], curve_size)
    unsettled = [(each.name, each.mild) for each in corruptions]
    for look in rounds:
        sweep.extend(unsettled, look.size, look.spent)
        findings = rounds.review(partial(_add_findings, sweep, slices))
        unsettled = [level for level in levels_of(findings, corruptions) if level in unsettled]
    result.sampling.append(rounds.sampling)
    size = rounds.sampling.sizes[-1]
    more = f", and up to {size:,} at the mild ones" if size > curve_size else ""
    result.notes[:0] = [f"{curve_size:,} random images were tried at every level{more}.", sweep.space.point.describe()]

    measured = _add_findings(sweep, slices, result)
    _add_precision(result, sweep, curve_size)
    result.evidence += _galleries(sweep, measured, curve_size)
    result.evidence += quality_charts(result.findings, measured, slices, "Recall", with_examples=False)
    metrics = ["map", "map_change", "false_boxes"]
    for corruption in corruptions:
        params = level_params(corruption)
        result.evidence.append(View(title="mAP", style="table", metrics=metrics, params=params, fold="All figures"))
    classes = sweep.objects.classes[~sweep.objects.is_crowd]
    common = np.flatnonzero(np.bincount(classes) >= shared.MIN_CLASS_SIZE).tolist()
    state_where_model_holds(result, measured, [], slices, {sweep.space.categories[c]: classes == c for c in common})
    return result


def _plan(
    job: Job, result: Result, corruptions: list[Corruption], options: DetectionCorruptionOptions
) -> tuple[list[Corruption], int, int]:
    """Return the corruptions with the levels to try, how many images get them all, and the most that get the mild ones.

    Each of the two may spend half of the effort's allowance.
    """

    def passes() -> int:
        return 2 * sum(len(corruption.levels) - 1 for corruption in corruptions)

    if "rows" in job.given:
        return corruptions, options.rows, options.rows
    if job.afford(MIN_EXAMPLES, passes(), 0) < MIN_EXAMPLES:
        corruptions = [each if each.name in options.levels else _thinned(each) for each in corruptions]
        result.notes.append(f"For a model this costly fewer levels were tried; raise --effort or set {job.check}.rows.")
    curve_size = job.afford(min(options.rows, _CURVE_IMAGES), passes(), MIN_IMAGES)
    return corruptions, curve_size, max(job.afford(options.rows, 2 * len(corruptions), MIN_IMAGES), curve_size)


def _thinned(corruption: Corruption) -> Corruption:
    """Return the corruption with only its harmless, its mild and two harsher levels."""
    levels = list(corruption.levels)
    kept = {levels[0], corruption.mild, levels[len(levels) // 2], levels[-2]}
    return replace(corruption, levels=[level for level in levels if level in kept])


def _add_findings(sweep: Sweep, slices: Sequence[SampleSlice], result: Result) -> list[ObjectCurves]:
    measured = [sweep.curves(corruption) for corruption in sweep.corruptions.values()]
    for curves in measured:
        shared.add_curve_findings(result, curves, slices)
    return measured


def _add_precision(result: Result, sweep: Sweep, size: int) -> None:
    """Record mAP and the false boxes at each level, on the images that were tried at all, with mAP's paired change."""
    clean = list(sweep.selection(outputs_of(sweep.examples.answers)[:size]).class_precisions().values())
    if not clean:
        return
    objects = sum(each.objects for each in clean)
    for corruption in sweep.corruptions.values():
        for level, outputs in zip(corruption.levels[1:], sweep.outputs(corruption)[1:], strict=True):
            selection = sweep.selection(outputs[:size])
            damaged = list(selection.class_precisions().values())
            change = float(np.mean([after.value - before.value for after, before in zip(damaged, clean, strict=True)]))
            influences = influences_on_mean(damaged, size) - influences_on_mean(clean, size)
            # Where no box has moved yet, the next object's might.
            error = float(np.sqrt(influences @ influences * size / max(size - 1, 1) + 0.25 / objects**2))
            paired = Estimate(estimate=change, below=error, above=error, dof=max(size - 1, 1), floor=-1, ceiling=1)
            params = level_params(corruption, level)
            result.add("map", mean_precision(damaged), objects, params=params, spent=1)
            result.add("map_change", paired, objects, params=params, spent=1)
            result.add("false_boxes", *selection.false_boxes(), params=params, spent=1)


def _galleries(sweep: Sweep, measured: Sequence[ObjectCurves], size: int) -> list[Gallery]:
    """Return, for each corruption, an image with a typical tipping point, before and after that point."""
    galleries: list[Gallery] = []
    shown: set[int] = set()
    for curves in measured:
        corruption = curves.corruption
        found = np.array([np.bincount(curves.images, by_object, size)[:size] for by_object in curves.quality])
        has_tipped = (found <= found[0] / 2) & (found[0] > 0)
        tips_at = {
            index: int(has_tipped[:, index].argmax()) for index in np.flatnonzero(has_tipped.any(axis=0)).tolist()
        }
        if not tips_at:
            continue
        median = np.median(list(tips_at.values()))
        index = min(tips_at, key=lambda index: (abs(tips_at[index] - median), index in shown))
        shown.add(index)
        outputs = sweep.outputs(corruption)
        pictures = [sweep.space.draw(sweep.examples.x[index], outputs[0][index], "As it is")]
        for label, position in (("Before", tips_at[index] - 1), ("After", tips_at[index])):
            if position:
                level = corruption.levels[position]
                [scene] = sweep.corrupted((corruption.name, level), index)
                caption = f"{label}: {level:g} ({corruption.unit})"
                pictures.append(sweep.space.draw(scene, outputs[position][index], caption))
        galleries.append(
            Gallery(
                title=f"Where image {sweep.examples.numbers[index]:,} tips under {corruption.words}",
                caption=f"Of the {np.count_nonzero(found[0]):,} images in which something is found, {len(tips_at):,} "
                f"lose half of it at some level; this one is typical. {KEY}",
                pictures=pictures,
                fold="More tipping points" if len(galleries) >= _GALLERIES_IN_VIEW else None,
            )
        )
    return galleries


CHECK = Check(
    id=shared.CHECK.id,
    title=shared.CHECK.title,
    question="How much accidental damage to its images does the detector bear before it loses objects?",
    needs=["model"],
    options=DetectionCorruptionOptions,
    metrics=METRICS,
    run=run,
    modalities=(NAME,),
    terms=shared.CHECK.terms,
    efforts={"quick": {"rows": 300}, "thorough": {"rows": 5000}},
    portable=False,
)
