"""The premise that a model of images gets the pixel range, normalization and channel order that it was trained on.

They are given, shown by the model itself, or tested: it is run on labelled images in each of the usual formats.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from fourfold.core.job import ALLOWANCE
from fourfold.core.reader import Prepared, Progress, Yardstick
from fourfold.core.settings import Settings
from fourfold.core.subject import Bench
from fourfold.data.images import Pixels
from fourfold.errors import InputError, ModelError
from fourfold.inputs.image.kind import ImageInputOptions
from fourfold.models.adapter import Adapter
from fourfold.models.engine import Engine
from fourfold.models.vision.pixels import BYTES, CAFFE, IMAGENET, SYMMETRIC, UNIT, PixelSpec
from fourfold.record.pixels import PixelFormat
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator

ROUNDS = (32, 128, 512)
"""The total number of images tried after each round. A format that has fallen behind is not tried further."""
CLEAR_Z = 3.0
"""The z-score by which another format must do better to be used: ten images won, and none lost."""
DOUBTFUL_Z = 2.3
"""The z-score by which another format must do better to raise the question."""
MIN_GAIN = 0.02
LARGE_GAIN = 0.1
MIN_SKILL = 0.2
"""The least skill that counts: a format that only lifts a model to the level of chance explains nothing."""
MIN_IMAGES = 16
_ALLOWANCE_SHARE = 0.5
_QUESTION = "Which pixel range, normalization and channel order was the model trained on?"
_ANSWER = (
    "Give them with --pixel-range, --pixel-mean, --pixel-std and --channel-order; "
    "--pixel-range=0,1 alone says that it takes pixels as they are."
)
_SHOWN_BY = {
    "graph": "Its graph scales its own input, so it was given {}.",
    "dtype": "Its input is bytes, so it was given {}.",
    "processor": "Its own image processor prepares its pixels.",
}


class _HoldsImages(Protocol):
    def image(self, item: Any) -> Pixels: ...


class _FormatTrial:
    """The labelled images of an audit, and how well the model does on them in one pixel format or another."""

    def __init__(self, bench: Bench, yardstick: Yardstick, adapter_for: Callable[[PixelFormat], Adapter]) -> None:
        self.bench = bench
        self.yardstick = yardstick
        self._adapter_for = adapter_for
        self.quality = yardstick.grade(yardstick.examples, yardstick.examples.answers)
        """The quality of each image's prediction in the format that was used."""

    def retry(self, pixels: PixelFormat, rows: Ints) -> Floats:
        """Return the quality of the predictions for these images in another format."""
        other = self.yardstick.configure(self._adapter_for(pixels))
        model = self.bench.model
        model = replace(model, adapter=replace(model.adapter, score=other.score, decide=other.decide))
        examples = self.yardstick.examples[rows]
        return self.yardstick.grade(examples, Engine(model).ask(examples.x))

    def image(self, row: int) -> Pixels:
        return cast(_HoldsImages, self.bench.input_space).image(self.yardstick.examples.x[row])

    def skill(self, quality: float) -> float:
        """Return a quality rescaled so that chance is 0 and perfection is 1."""
        return (quality - self.yardstick.chance) / (1 - self.yardstick.chance)

    @property
    def is_poor(self) -> bool:
        """Whether the model is less than halfway from chance to perfection, in any order of its classes."""
        balanced = float(self.quality @ _balanced_weights(self.yardstick.strata))
        return self.skill(max(balanced, self.yardstick.relabelled)) < 0.5


class _Alternative(NamedTuple):
    """Another format that does better than the one that was used."""

    pixels: PixelFormat
    quality: float
    baseline: float
    """The quality in the format that was used, on the same images."""
    is_clear: bool
    is_alone: bool
    """Whether no other range or normalization comes near it."""


def given_format(options: ImageInputOptions) -> PixelFormat | None:
    """Return the format that the options describe, or None if they give no range, mean or standard deviation."""
    if not (options.pixel_range or options.pixel_mean or options.pixel_std):
        return None
    mean = _channels(options.pixel_mean or [0], "--pixel-mean")
    std = _channels(options.pixel_std or [1], "--pixel-std")
    if min(std) <= 0:
        raise InputError(f"--pixel-std holds {min(std):g}; give standard deviations above 0")
    in_bytes = max(mean) > 1 or max(std) > 10
    ends = options.pixel_range or [0, 255 if in_bytes else 1]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError("--pixel-range takes the value of black and then that of white; write 0,1 or 0,255 or -1,1")
    if max(mean) > ends[1] or (ends[1] >= 255 and 0 < max(mean) <= 1):
        raise InputError(
            f"--pixel-mean {max(mean):g} is not on the scale of --pixel-range, {ends[0]:g} to {ends[1]:g}; "
            "leave out --pixel-range, which then follows from the mean"
        )
    return PixelFormat(black=ends[0], white=ends[1], mean=mean, std=std, order=options.channel_order or "rgb")


def _channels(values: Sequence[float], flag: str) -> tuple[float, float, float]:
    if len(values) not in (1, 3):
        raise InputError(f"{flag} has {len(values)} values; give one for each of red, green and blue, or one for all")
    red, green, blue = values if len(values) == 3 else [values[0]] * 3
    return red, green, blue


def starting_format(options: ImageInputOptions, spec: PixelSpec, otherwise: PixelFormat | None = None) -> PixelFormat:
    """Return the format that the options give, filled in from `otherwise` or from what the model shows."""
    pixels = given_format(options) or otherwise or spec.default
    pixels = pixels.in_order(options.channel_order or pixels.order)
    if spec.source == "processor" and pixels != UNIT:
        raise InputError(
            "the model's own image processor scales and normalizes its pixels; "
            "leave out --pixel-range, --pixel-mean, --pixel-std and --channel-order"
        )
    if spec.source == "dtype" and pixels.in_order("rgb") != BYTES:
        raise InputError("the model takes bytes from 0 to 255; leave out --pixel-range, --pixel-mean and --pixel-std")
    return pixels


def calibrate_pixels(
    settings: Settings,
    spec: PixelSpec,
    adapter_for: Callable[[PixelFormat], Adapter],
    build: Callable[[Adapter], Prepared],
    yardstick_of: Callable[[Prepared], Yardstick | None],
    progress: Progress,
) -> Prepared:
    """Return the subject as prepared in the format that the model takes, with the premise that this rests on."""
    options = settings.of(ImageInputOptions)
    used = starting_format(options, spec)
    prepared = replace(build(adapter_for(used)), pixels=None if used == spec.default else used)
    yardstick = None if spec.source == "processor" else yardstick_of(prepared)
    bench = prepared.subject.bench
    trial = None if yardstick is None or bench is None else _FormatTrial(bench, yardstick, adapter_for)
    alternative = None
    if trial is not None and (trial.is_poor or spec.source != "contract"):
        alternative = _best_alternative(settings, spec, trial, used, progress)
    if trial is None or alternative is None:
        premise = _premise_without_alternative(options, spec, used, trial)
    else:
        classes_swapped = trial.yardstick.relabelled >= max(
            alternative.quality - LARGE_GAIN, alternative.baseline + LARGE_GAIN
        )
        adopted = alternative.is_clear and not classes_swapped and spec.source != "contract"
        premise = _premise_with_alternative(trial, used, alternative, adopted, classes_swapped)
        if adopted:
            prepared = replace(build(adapter_for(alternative.pixels)), pixels=alternative.pixels)
    return prepared if premise is None else replace(prepared, premises=[premise, *prepared.premises])


def _candidates(
    options: ImageInputOptions, spec: PixelSpec, used: PixelFormat, images: Sequence[Pixels]
) -> list[PixelFormat]:
    """Return the usual formats that neither the options nor the graph rule out, the commonest first."""
    if given_format(options) or spec.source in ("graph", "dtype"):
        formats = [used.in_order("bgr")]
    else:
        usual = [UNIT, BYTES, IMAGENET, SYMMETRIC, CAFFE, *_standardizing(images)]
        formats = [*usual, UNIT.in_order("bgr"), BYTES.in_order("bgr")]
    formats = [candidate.in_order(options.channel_order or candidate.order) for candidate in formats]
    return [candidate for candidate in dict.fromkeys(formats) if candidate != used]


def _standardizing(images: Sequence[Pixels]) -> list[PixelFormat]:
    """Return the normalization by the images' own mean and standard deviation, unless they are all of one color."""
    mean = np.mean([image.mean(axis=(0, 1), dtype=np.float64) for image in images], axis=0)
    std = np.sqrt(np.mean([((image - mean) ** 2).mean(axis=(0, 1)) for image in images], axis=0))
    return [PixelFormat(mean=mean.round(3).tolist(), std=std.round(3).tolist())] if std.min() > 0.01 else []


def _race_formats(
    settings: Settings, spec: PixelSpec, trial: _FormatTrial, used: PixelFormat, progress: Progress
) -> tuple[Ints, dict[PixelFormat, Floats]]:
    """Try the other formats on more and more images, and drop those that fall behind.

    Return the rows that were tried, and each remaining format's quality on them.
    """
    order = _round_robin(trial.yardstick.strata, generator(settings.seed, "pixels"))[: ROUNDS[-1]]
    formats = _candidates(settings.of(ImageInputOptions), spec, used, [trial.image(row) for row in order[: ROUNDS[0]]])
    budget = _ALLOWANCE_SHARE * ALLOWANCE[settings.effort] / (trial.bench.model.adapter.cost or 1)
    tried = {candidate: np.empty(0) for candidate in formats}
    rows = order[:0]
    for size in ROUNDS:
        affordable = len(rows) + max(int(budget / max(len(tried), 1)), 0)
        fresh = order[len(rows) : min(size, max(affordable, MIN_IMAGES))]
        if not tried or not len(fresh) or trial.quality[order].min() >= 1:
            break
        budget -= len(fresh) * len(tried)
        rows = order[: len(rows) + len(fresh)]
        advance = progress("Trying other pixel ranges", len(tried))
        for candidate in list(tried):
            try:
                tried[candidate] = np.concatenate([tried[candidate], trial.retry(candidate, fresh)])
            except ModelError:
                # A model that refuses such numbers, or returns NaN for them, was not trained on them.
                del tried[candidate]
            advance(1)
        balanced = _balanced_weights(trial.yardstick.strata[rows])
        leader = max([trial.quality[rows], *tried.values()], key=lambda quality: float(quality @ balanced))
        tried = {
            candidate: quality
            for candidate, quality in tried.items()
            if _paired_z(leader, quality, balanced) < DOUBTFUL_Z
        }
    return rows, tried


def _best_alternative(
    settings: Settings, spec: PixelSpec, trial: _FormatTrial, used: PixelFormat, progress: Progress
) -> _Alternative | None:
    """Return the format that does best, if it does better than the one that was used."""
    rows, tried = _race_formats(settings, spec, trial, used, progress)
    if not tried or not len(rows):
        return None
    balanced = _balanced_weights(trial.yardstick.strata[rows])

    baseline = trial.quality[rows]
    best = max(tried, key=lambda candidate: float(tried[candidate] @ balanced))
    quality = float(tried[best] @ balanced)
    if trial.skill(quality) < MIN_SKILL or trial.yardstick.relabelled > quality + LARGE_GAIN:
        return None
    z = _paired_z(tried[best], baseline, balanced)
    min_z, min_gain = (CLEAR_Z, LARGE_GAIN) if spec.source == "contract" else (DOUBTFUL_Z, MIN_GAIN)
    if z < min_z or (tried[best] - baseline) @ balanced < min_gain:
        return None
    # A wrong format can raise balanced accuracy merely by moving the cut-off of a rare class.
    by_row = balanced * np.bincount(trial.yardstick.strata)[trial.yardstick.strata[rows]]
    is_clear = z >= CLEAR_Z and _paired_z(tried[best], baseline, by_row) >= DOUBTFUL_Z
    is_alone = all(candidate.in_order(best.order) == best for candidate in tried)
    return _Alternative(best, quality, float(baseline @ balanced), is_clear, is_alone)


def _round_robin(classes: Ints, rng: np.random.Generator) -> Ints:
    """Return the rows in a random order that takes one of each class, then a second of each, and so on."""
    rows = rng.permutation(len(classes))
    turns = np.empty(len(rows), np.int64)
    for label in np.unique(classes):
        in_class = classes[rows] == label
        turns[in_class] = np.arange(in_class.sum())
    return rows[np.argsort(turns, kind="stable")]


def _balanced_weights(classes: Ints) -> Floats:
    """Return weights that add up to 1, and count each class equally."""
    weights: Floats = 1 / np.bincount(classes)[classes]
    return weights / float(weights.sum())


def _paired_z(quality: Floats, other: Floats, weights: Floats) -> float:
    """Return the mean paired difference in standard errors. For right and wrong answers this is McNemar's test."""
    differences = (quality - other) * weights
    return float(differences.sum() / np.sqrt((differences**2).sum())) if differences.any() else 0.0


def _premise_with_alternative(
    trial: _FormatTrial, used: PixelFormat, alternative: _Alternative, adopted: bool, classes_swapped: bool
) -> Premise:
    sentence = (
        f"The model has {trial.yardstick.describe(alternative.baseline)} on {used.describe()}, "
        f"and {trial.yardstick.describe(alternative.quality)} on {alternative.pixels.describe()}."
    )
    # Accuracy tells a range or an order, but many means and standard deviations do about equally well.
    same_scale = alternative.pixels.in_order(used.order) == used
    if adopted and alternative.is_alone and (same_scale or alternative.pixels.in_order("rgb") in (UNIT, BYTES)):
        sentence += " So it was given the second."
        return Premise(id="pixels", status="tested", sentence=sentence, setting="pixel_range", stated=True)
    answer = f"If it is the second, add {alternative.pixels.flags()}. If not, give your own values with those options."
    if classes_swapped:
        sentence += " Its classes in another order would explain that as well."
        answer += " If its outputs are not in the order of the sorted labels, give --classes instead."
    elif adopted:
        sentence += " It was given the second, but its own normalization may only be like that."
    else:
        sentence += " It was given the first, so it probably lacks its normalization."
    if same_scale:
        setting = "channel_order"
    elif alternative.pixels.is_normalized:
        setting = "pixel_mean"
    else:
        setting = "pixel_range"
    return Premise(
        id="pixels",
        status="open",
        sentence=sentence,
        question=_QUESTION,
        setting=setting,
        answer=answer,
        explains_failure=True,
    )


def _premise_without_alternative(
    options: ImageInputOptions, spec: PixelSpec, used: PixelFormat, trial: _FormatTrial | None
) -> Premise | None:
    sentence = f"The model was given {used.describe()}."
    if given_format(options):
        return Premise(id="pixels", status="given", sentence=sentence, setting="pixel_range")
    if spec.source in _SHOWN_BY:
        return Premise(id="pixels", status="tested", sentence=_SHOWN_BY[spec.source].format(used.describe()))
    if trial is not None and trial.is_poor and trial.yardstick.decides_nothing:
        sentence += " A network that lacks its normalization does as poorly, though none of the usual ones helps."
    elif spec.source == "contract":
        return None
    elif trial is None:
        sentence += " Its graph does not show whether it takes those, and there are no labels to test that on."
    else:
        sentence += " No other usual range, normalization or channel order does better."
        return Premise(id="pixels", status="tested", sentence=sentence, setting="pixel_range")
    return Premise(
        id="pixels", status="open", sentence=sentence, question=_QUESTION, setting="pixel_range", answer=_ANSWER
    )
