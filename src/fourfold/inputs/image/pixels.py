"""The premise that a model of images gets the pixel range, normalization and channel order that it was trained on.

They are given, shown by the model itself, or tested: labelled images are put to it in each of the usual formats.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fourfold.checks.performance.decides import decides
from fourfold.core.job import ALLOWANCE
from fourfold.core.settings import Settings
from fourfold.data.images import Pixels
from fourfold.errors import InputError, ModelError
from fourfold.models.vision.pixels import BYTES, CAFFE, IMAGENET, SYMMETRIC, UNIT, PixelSpec
from fourfold.record.pixels import PixelFormat
from fourfold.record.premise import Premise
from fourfold.runner.prepare import Prepared, Progress
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator

ROUNDS = (32, 128, 512)
"""The images tried so far after each round. A format that has fallen behind is not tried further."""
CLEAR = 3.0
"""The standard errors by which another format must do better to be used: ten images won, and none lost."""
DOUBTFUL = 2.3
"""The standard errors by which another format must do better to raise the question."""
MIN_GAIN = 0.02
LARGE_GAIN = 0.1
MIN_SKILL = 0.2
"""A format that only lifts a model to the level of chance explains nothing."""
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


@dataclass(frozen=True)
class Trial:
    """The labelled images of an audit, and how well the model does on them."""

    quality: Floats
    """Of each image's answer in the format that was used. More is better."""
    classes: Ints
    """Each image's class, or 0 where there are none."""
    retry: Callable[[PixelFormat, Ints], Floats]
    """Returns the quality of the answers to these images in another format."""
    image: Callable[[int], Pixels]
    words: Callable[[float], str]
    """Names a mean quality, such as "an IoU of 80%"."""
    chance: float = 0
    """The mean quality of a constant answer. That of perfect ones is 1."""
    relabelled: float = -np.inf
    """The balanced accuracy under the best other order of the model's classes, where it does not name them."""

    def skill(self, quality: float) -> float:
        """Return the share of the way from chance to perfection."""
        return (quality - self.chance) / (1 - self.chance)

    @property
    def is_poor(self) -> bool:
        """Whether the model is less than halfway from chance to perfection, in any order of its classes."""
        return self.skill(max(float(self.quality @ _weights(self.classes)), self.relabelled)) < 0.5


class _Rival(NamedTuple):
    pixels: PixelFormat
    quality: float
    baseline: float
    """The quality in the format that was used, on the same images."""
    is_clear: bool
    is_alone: bool
    """No other range or normalization comes near it."""


def given_format(settings: Settings) -> PixelFormat | None:
    """Return the format that the options describe, or None if they give no range, mean or standard deviation."""
    if not (settings.pixel_range or settings.pixel_mean or settings.pixel_std):
        return None
    mean = _channels(settings.pixel_mean or [0], "--pixel-mean")
    std = _channels(settings.pixel_std or [1], "--pixel-std")
    if min(std) <= 0:
        raise InputError(f"--pixel-std holds {min(std):g}; give standard deviations above 0")
    in_bytes = max(mean) > 1 or max(std) > 10
    ends = settings.pixel_range or [0, 255 if in_bytes else 1]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError("--pixel-range takes the value of black and then that of white; write 0,1 or 0,255 or -1,1")
    if max(mean) > ends[1] or (ends[1] >= 255 and 0 < max(mean) <= 1):
        raise InputError(
            f"--pixel-mean {max(mean):g} is not on the scale of --pixel-range, {ends[0]:g} to {ends[1]:g}; "
            "leave out --pixel-range, which then follows from the mean"
        )
    return PixelFormat(black=ends[0], white=ends[1], mean=mean, std=std, order=settings.channel_order or "rgb")


def _channels(values: Sequence[float], flag: str) -> tuple[float, float, float]:
    if len(values) not in (1, 3):
        raise InputError(f"{flag} has {len(values)} values; give one for each of red, green and blue, or one for all")
    red, green, blue = values if len(values) == 3 else [values[0]] * 3
    return red, green, blue


def starting_format(settings: Settings, spec: PixelSpec, otherwise: PixelFormat | None = None) -> PixelFormat:
    """Return the format that the options give, filled in from `otherwise` or from what the model shows."""
    pixels = given_format(settings) or otherwise or spec.default
    pixels = pixels.in_order(settings.channel_order or pixels.order)
    if spec.source == "processor" and pixels != UNIT:
        raise InputError(
            "the model's own image processor scales and normalizes its pixels; "
            "leave out --pixel-range, --pixel-mean, --pixel-std and --channel-order"
        )
    if spec.source == "dtype" and pixels.in_order("rgb") != BYTES:
        raise InputError("the model takes bytes from 0 to 255; leave out --pixel-range, --pixel-mean and --pixel-std")
    return pixels


def with_pixels(
    settings: Settings,
    spec: PixelSpec,
    prepare: Callable[[PixelFormat], Prepared],
    trial_of: Callable[[Prepared], Trial | None],
    progress: Progress,
) -> Prepared:
    """Return the subject as prepared in the format that the model takes, with the premise that this rests on."""
    used = starting_format(settings, spec)
    prepared = replace(prepare(used), pixels=None if used == spec.default else used)
    trial = None if spec.source == "processor" else trial_of(prepared)
    rival = None
    if trial is not None and (trial.is_poor or spec.source != "contract"):
        rival = _best_rival(settings, spec, prepared, trial, used, progress)
    if trial is None or rival is None:
        premise = _unrivalled(settings, spec, prepared, used, trial)
    else:
        swapped = trial.relabelled >= max(rival.quality - LARGE_GAIN, rival.baseline + LARGE_GAIN)
        adopted = rival.is_clear and not swapped and spec.source != "contract"
        premise = _rivalled(trial, used, rival, adopted, swapped)
        if adopted:
            prepared = replace(prepare(rival.pixels), pixels=rival.pixels)
    return replace(prepared, premises=[*([premise] if premise else []), *prepared.premises])


def _candidates(settings: Settings, spec: PixelSpec, used: PixelFormat, images: Sequence[Pixels]) -> list[PixelFormat]:
    """Return the usual formats that neither the options nor the graph rule out, the commonest first."""
    if given_format(settings) or spec.source in ("graph", "dtype"):
        formats = [used.in_order("bgr")]
    else:
        usual = [UNIT, BYTES, IMAGENET, SYMMETRIC, CAFFE, *_standardizing(images)]
        formats = [*usual, UNIT.in_order("bgr"), BYTES.in_order("bgr")]
    formats = [each.in_order(settings.channel_order or each.order) for each in formats]
    return [each for each in dict.fromkeys(formats) if each != used]


def _standardizing(images: Sequence[Pixels]) -> list[PixelFormat]:
    """Return the normalization by the images' own mean and standard deviation, unless they are all of one color."""
    mean = np.mean([image.mean(axis=(0, 1), dtype=np.float64) for image in images], axis=0)
    std = np.sqrt(np.mean([((image - mean) ** 2).mean(axis=(0, 1)) for image in images], axis=0))
    return [PixelFormat(mean=mean.round(3).tolist(), std=std.round(3).tolist())] if std.min() > 0.01 else []


def _best_rival(
    settings: Settings, spec: PixelSpec, prepared: Prepared, trial: Trial, used: PixelFormat, progress: Progress
) -> _Rival | None:
    """Return the format that does best, if it does better than the one that was used."""
    order = _in_turns(trial.classes, generator(settings.seed, "pixels"))[: ROUNDS[-1]]
    formats = _candidates(settings, spec, used, [trial.image(row) for row in order[: ROUNDS[0]]])
    bench = prepared.subject.bench
    budget = _ALLOWANCE_SHARE * ALLOWANCE[settings.effort] / ((bench and bench.model.adapter.cost) or 1)
    tried = {each: np.empty(0) for each in formats}
    rows = order[:0]
    for size in ROUNDS:
        affordable = len(rows) + max(int(budget / max(len(tried), 1)), 0)
        fresh = order[len(rows) : min(size, max(affordable, MIN_IMAGES))]
        if not tried or not len(fresh) or trial.quality[order].min() >= 1:
            break
        budget -= len(fresh) * len(tried)
        rows = order[: len(rows) + len(fresh)]
        advance = progress("Trying other pixel ranges", len(tried))
        for each in list(tried):
            try:
                tried[each] = np.concatenate([tried[each], trial.retry(each, fresh)])
            except ModelError:
                # A model that refuses such numbers, or answers them with NaN, was not trained on them.
                del tried[each]
            advance(1)
        balanced = _weights(trial.classes[rows])
        leader = max([trial.quality[rows], *tried.values()], key=lambda quality: float(quality @ balanced))
        tried = {each: own for each, own in tried.items() if _lead(leader, own, balanced) < DOUBTFUL}
    if not tried or not len(rows):
        return None

    baseline = trial.quality[rows]
    best = max(tried, key=lambda each: float(tried[each] @ balanced))
    quality = float(tried[best] @ balanced)
    if trial.skill(quality) < MIN_SKILL or trial.relabelled > quality + LARGE_GAIN:
        return None
    lead = _lead(tried[best], baseline, balanced)
    least_lead, least_gain = (CLEAR, LARGE_GAIN) if spec.source == "contract" else (DOUBTFUL, MIN_GAIN)
    if lead < least_lead or (tried[best] - baseline) @ balanced < least_gain:
        return None
    # A wrong format can raise balanced accuracy merely by moving the cut-off of a rare class.
    by_row = balanced * np.bincount(trial.classes)[trial.classes[rows]]
    is_clear = lead >= CLEAR and _lead(tried[best], baseline, by_row) >= DOUBTFUL
    is_alone = all(each.in_order(best.order) == best for each in tried)
    return _Rival(best, quality, float(baseline @ balanced), is_clear, is_alone)


def _in_turns(classes: Ints, rng: np.random.Generator) -> Ints:
    """Return the rows in a random order that takes one of each class, then a second of each, and so on."""
    rows = rng.permutation(len(classes))
    turns = np.empty(len(rows), np.int64)
    for label in np.unique(classes):
        own = classes[rows] == label
        turns[own] = np.arange(own.sum())
    return rows[np.argsort(turns, kind="stable")]


def _weights(classes: Ints) -> Floats:
    """Return weights that add up to 1, and count each class equally."""
    weights: Floats = 1 / np.bincount(classes)[classes]
    return weights / float(weights.sum())


def _lead(quality: Floats, other: Floats, weights: Floats) -> float:
    """Return the mean paired difference in standard errors. For right and wrong answers this is McNemar's test."""
    differences = (quality - other) * weights
    return float(differences.sum() / np.sqrt((differences**2).sum())) if differences.any() else 0.0


def _rivalled(trial: Trial, used: PixelFormat, rival: _Rival, adopted: bool, swapped: bool) -> Premise:
    sentence = (
        f"The model has {trial.words(rival.baseline)} on {used.describe()}, "
        f"and {trial.words(rival.quality)} on {rival.pixels.describe()}."
    )
    # Accuracy tells a range or an order, but many means and standard deviations do about equally well.
    same_scale = rival.pixels.in_order(used.order) == used
    if adopted and rival.is_alone and (same_scale or rival.pixels.in_order("rgb") in (UNIT, BYTES)):
        sentence += " So it was given the second."
        return Premise(id="pixels", status="tested", sentence=sentence, setting="pixel_range", stated=True)
    answer = f"If it is the second, add {rival.pixels.flags()}. If not, give your own values with those options."
    if swapped:
        sentence += " Its classes in another order would explain that as well."
        answer += " If its outputs are not in the order of the sorted labels, give --classes instead."
    elif adopted:
        sentence += " It was given the second, but its own normalization may only be like that."
    else:
        sentence += " It was given the first, so it probably lacks its normalization."
    setting = "channel_order" if same_scale else "pixel_mean" if rival.pixels.is_normalized else "pixel_range"
    return Premise(
        id="pixels",
        status="open",
        sentence=sentence,
        question=_QUESTION,
        setting=setting,
        answer=answer,
        explains_failure=True,
    )


def _unrivalled(
    settings: Settings, spec: PixelSpec, prepared: Prepared, used: PixelFormat, trial: Trial | None
) -> Premise | None:
    sentence = f"The model was given {used.describe()}."
    if given_format(settings):
        return Premise(id="pixels", status="given", sentence=sentence, setting="pixel_range")
    if spec.source in _SHOWN_BY:
        return Premise(id="pixels", status="tested", sentence=_SHOWN_BY[spec.source].format(used.describe()))
    if trial is not None and trial.is_poor and any(premise.status == "open" for premise in decides(prepared.subject)):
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
