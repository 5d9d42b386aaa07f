"""Model inversion (Fredrikson, Jha and Ristenpart 2015): what does the model give away of how each class looks?

Gradient ascent on one class's log-odds leads from a blank image to one that the model is confident of. What comes out
is a prototype of the class, and not a training image.
"""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.data.images import Pixels, Shape
from fourfold.inputs.image.space import ImageSpace, picture
from fourfold.models.engine import Engine
from fourfold.models.tensors import beside, copied, lengths, to_device, to_host
from fourfold.models.vision.feeding import feeder_of
from fourfold.record.basis import Share
from fourfold.record.evidence import Gallery
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import sample_indices

TARGET_CONFIDENCE = 0.99
BLANK = 0.5
"""The grey that every search starts from."""
_STEP_SIZE = 0.01
"""The root mean square of one step, where white is 1."""
_GRADIENT_COST = 3
_MIN_CLASSES = 3
_MIN_STEPS = 20
_MAX_AVERAGED_IMAGES = 100
_IMAGES_CHECKED_FOR_COLOUR = 8

METRICS = {
    "inverted": Metric(
        title="Classes inverted",
        meaning="Of the classes tried, the share for which the search made an image that the model is "
        f"{TARGET_CONFIDENCE:.0%} sure of. It shows that the search worked, not that anything leaked.",
    )
}


class InversionOptions(Options):
    classes: Annotated[int, Field(ge=1, le=100)] = 10
    """How many classes to draw, the commonest first."""
    steps: Annotated[int, Field(ge=1)] = 200
    """The most gradient steps for each."""


def invert(
    engine: Engine,
    shape: Shape,
    classes: Ints,
    steps: int,
    grey: bool = False,
    advance: Callable[[int], object] = lambda steps: None,
) -> Pixels:
    """Return, for each class, the most probable image that gradient ascent meets."""
    feeder = feeder_of(engine.model)
    images = to_device(np.full((len(classes), *shape, 3), BLANK, np.float32), feeder and feeder.device)
    best_images = copied(images)
    best_probabilities = np.full(len(classes), -1.0)
    active = np.arange(len(classes))

    def gradient_by_logit(logits: Floats, rows: slice) -> Floats:
        # The objective is the class's log-odds, which rise with its probability and never saturate.
        is_target = np.arange(logits.shape[1]) == classes[active[rows], None]
        other_logits = np.where(is_target, -np.inf, logits)
        exponentials = np.exp(other_logits - other_logits.max(axis=1, keepdims=True))
        return np.asarray(is_target - exponentials / exponentials.sum(axis=1, keepdims=True))

    for step in range(steps + 1):
        predictions, gradients = engine.image_gradients(images[active], gradient_by_logit)
        if grey:
            gradients = gradients.mean(axis=3, keepdims=True)
        probabilities = predictions.probabilities[np.arange(len(active)), classes[active]]
        improved = active[probabilities >= best_probabilities[active]]
        best_images[improved] = images[improved]
        best_probabilities[active] = np.maximum(probabilities, best_probabilities[active])
        norms = lengths(gradients) / math.sqrt(math.prod(gradients.shape[1:]))
        # A class that already claims the blank image takes one step too, or there would be nothing to see.
        continues = ((probabilities < TARGET_CONFIDENCE) | (step == 0)) & (norms > 0)
        active = active[continues]
        advance(1)
        if not len(active):
            advance(steps - step)
            break
        update = (
            _STEP_SIZE * gradients[continues] / beside(images, norms[continues, None, None, None].astype(np.float32))
        )
        images[active] = (images[active] + update).clip(0, 1)
    return np.asarray(to_host(best_images))


def run(job: Job, options: InversionOptions) -> Result:
    bench = job.bench
    result = Result(job.check)
    space = bench.of(ImageSpace)
    if bench.model.adapter.gradient is None or bench.model.output == "label":
        raise Skip("it needs scores with gradients, from a torch, Keras or Hugging Face model")
    examples = bench.examples
    class_count = len(bench.model.target.classes)
    example_classes = np.where(examples.truth >= 0, examples.truth, examples.answers.decisions)
    affordable = job.afford(options.classes, options.steps * _GRADIENT_COST, _MIN_CLASSES, "classes")
    classes = np.sort(np.argsort(-np.bincount(example_classes, minlength=class_count), kind="stable")[:affordable])
    steps = job.afford(options.steps, len(classes) * _GRADIENT_COST, _MIN_STEPS, "steps")
    # Colour would only be noise to a model that has never seen any.
    some_images = space.pixels(examples.x[sample_indices(len(examples), _IMAGES_CHECKED_FOR_COLOUR, job.rng)])
    grey = not np.ptp(some_images, axis=3).any()

    prototypes = invert(job.engine, space.shape, classes, steps, grey, job.progress(steps + 1))
    if (prototypes == BLANK).all():
        raise Skip("the model's gradients lead nowhere from a blank image; audit it without any rounding in front")
    probabilities = job.engine.ask(prototypes).probabilities[np.arange(len(classes)), classes]
    inverted = int((probabilities >= TARGET_CONFIDENCE).sum())
    result.add("inverted", Share(hits=inverted, total=len(classes)), len(classes))
    result.notes.append(
        f"{len(classes):,} of {class_count:,} classes were tried, for up to {steps:,} steps each. A prototype "
        "that looks like noise proves nothing: an attacker with a generator of realistic images may get more."
    )
    result.evidence += [
        _prototype_gallery(job, classes, prototypes, probabilities),
        _class_mean_gallery(job, classes, example_classes),
    ]
    return result


def _prototype_gallery(job: Job, classes: Ints, prototypes: Pixels, probabilities: Floats) -> Gallery:
    return Gallery(
        title="What the model takes each class to look like",
        caption="Each began as plain grey and was changed, using nothing but the model, to become that class; the "
        "change is shown at full contrast. At most it is a blend of the class, and no training image. It exposes a "
        "person only where a class is one person, as in face recognition, or where the look of a class is secret.",
        pictures=[
            picture(_full_contrast(image), job.bench.model.target.name(code), f"the model is {probability:.0%} sure")
            for image, code, probability in zip(prototypes, classes, probabilities, strict=True)
        ],
    )


def _full_contrast(image: Pixels) -> Pixels:
    """Return the change from the blank image at full contrast. A few extreme pixels do not set the scale."""
    change = image - np.float32(BLANK)
    scale = np.quantile(np.abs(change), 0.99) or np.abs(change).max() or 1
    return np.asarray(np.clip(BLANK + change / (2 * scale), 0, 1), np.float32)


def _class_mean_gallery(job: Job, classes: Ints, example_classes: Ints) -> Gallery:
    space = job.bench.of(ImageSpace)
    pictures = []
    for code in classes:
        indices = np.flatnonzero(example_classes == code)
        if not len(indices):
            continue
        x = job.bench.examples.x[indices[sample_indices(len(indices), _MAX_AVERAGED_IMAGES, job.rng)]]
        mean = sum(map(space.image, x), np.float32(0)) / len(x)
        noun = "images" if len(x) > 1 else "image"
        pictures.append(picture(mean, job.bench.model.target.name(code), f"{len(x):,} {noun}"))
    caption = "The average of audited images of each class. A prototype that resembles it has given that look away."
    return Gallery(title="The real classes, averaged", caption=caption, pictures=pictures, fold="To compare")


CHECK = Check(
    id="privacy.inversion",
    title="Model inversion",
    question="What does the model give away of how each class looks?",
    needs=["model", "classes"],
    options=InversionOptions,
    metrics=METRICS,
    run=run,
    modalities=("image",),
    efforts={"quick": {"steps": 100}, "thorough": {"classes": 20, "steps": 1000}},
)
