"""What does the model give away of how each class looks?

Model inversion (Fredrikson, Jha and Ristenpart 2015): from a blank image, follow the gradient of one class's
probability until the model is sure. What comes out is a prototype of the class, not a training image.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.data.images import Pixels, Shape
from fourfold.inputs.image.space import ImageSpace, picture
from fourfold.models.engine import Engine
from fourfold.record.basis import Share
from fourfold.record.evidence import Gallery
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import draw

SURE, BLANK = 0.99, 0.5
_STEP = 0.01
"""The root mean square of one step, with white at 1."""
_GRADIENT_COST, _MAX_AVERAGED, _LOOKED_AT = 3, 100, 8

METRICS = {
    "inverted": Metric(
        title="Classes inverted",
        meaning=f"Of the classes tried, the share for which the search made an image that the model is {SURE:.0%} "
        "sure of. It shows that the search worked, not that anything leaked.",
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
    """For each class, the likeliest image met on the way up its log-probability."""
    images = np.full((len(classes), *shape, 3), BLANK, np.float32)
    best, best_chance, live = images.copy(), np.full(len(classes), -1.0), np.arange(len(classes))

    def weigh(logits: Floats, rows: slice) -> Any:
        # The class's lead over all the others together: it rises with the probability, and never flattens out.
        own = np.arange(logits.shape[1]) == classes[live[rows], None]
        rivals = np.where(own, -np.inf, logits)
        shares = np.exp(rivals - rivals.max(axis=1, keepdims=True))
        return own - shares / shares.sum(axis=1, keepdims=True)

    for step in range(steps + 1):
        answers, slopes = engine.slopes(images[live], weigh)
        slopes = slopes.mean(axis=3, keepdims=True) if grey else slopes
        chance = answers.probabilities[np.arange(len(live)), classes[live]]
        better = live[chance >= best_chance[live]]
        best[better], best_chance[live] = images[better], np.maximum(chance, best_chance[live])
        sizes = np.sqrt(np.square(slopes, dtype=np.float64).mean(axis=(1, 2, 3)))
        # A class that already claims the blank image takes one step too, or there would be nothing to see.
        going = ((chance < SURE) | (step == 0)) & (sizes > 0)
        advance(1)
        if not len(live := live[going]):
            advance(steps - step)
            break
        images[live] = np.clip(images[live] + _STEP * slopes[going] / sizes[going, None, None, None], 0, 1)
    return best


def stretched(image: Pixels) -> Pixels:
    """The change from blank, at full contrast. A few extreme pixels do not set the scale."""
    change = image - np.float32(BLANK)
    reach = np.quantile(np.abs(change), 0.99) or np.abs(change).max() or 1
    return np.asarray(np.clip(BLANK + change / (2 * reach), 0, 1), np.float32)


def run(job: Job, options: InversionOptions) -> Result:
    result, bench, space = Result(job.check), job.bench, job.bench.of(ImageSpace)
    if bench.model.adapter.gradient is None or bench.model.output == "label":
        raise Skip("it needs scores with gradients, from a torch, Keras or Hugging Face model")
    examples, target = bench.examples, bench.model.target
    of_class = np.where(examples.truth >= 0, examples.truth, examples.answers.decisions)
    count = job.afford(options.classes, options.steps * _GRADIENT_COST, 3, "classes")
    classes = np.sort(np.argsort(-np.bincount(of_class, minlength=len(target.classes)), kind="stable")[:count])
    steps = job.afford(options.steps, len(classes) * _GRADIENT_COST, 20, "steps")
    # Colour would only be noise to a model that has never seen any.
    grey = not np.ptp(space.pixels(examples.x[draw(len(examples), _LOOKED_AT, job.rng)]), axis=3).any()
    prototypes = invert(job.engine, space.shape, classes, steps, grey, job.progress(steps + 1))
    if (prototypes == BLANK).all():
        raise Skip("the model's gradients lead nowhere from a blank image; audit it without any rounding in front")
    chances = job.engine.ask(prototypes).probabilities[np.arange(len(classes)), classes]
    result.add("inverted", Share(hits=int((chances >= SURE).sum()), total=len(classes)), len(classes))
    result.notes.append(
        f"{len(classes):,} of {len(target.classes):,} classes were tried, for up to {steps:,} steps each. A prototype "
        "that looks like noise proves nothing: an attacker with a generator of realistic images may get more."
    )
    result.evidence.append(
        Gallery(
            title="What the model takes each class to look like",
            caption="Each began as plain grey and was changed, using nothing but the model, to become that class; the "
            "change is shown at full contrast. At most it is a blend of the class, and no training image. It exposes a "
            "person only where a class is one person, as in face recognition, or where the look of a class is secret.",
            pictures=[
                picture(stretched(image), target.name(code), f"the model is {chance:.0%} sure")
                for image, code, chance in zip(prototypes, classes, chances, strict=True)
            ],
        )
    )
    means = []
    for code in classes:
        if len(members := np.flatnonzero(of_class == code)):
            chosen = examples.x[members[draw(len(members), _MAX_AVERAGED, job.rng)]]
            mean = sum(map(space.image, chosen), np.float32(0)) / len(chosen)
            means.append(picture(mean, target.name(code), f"{len(chosen):,} image{'s' * (len(chosen) > 1)}"))
    caption = "The average of audited images of each class. A prototype that resembles it has given that look away."
    result.evidence.append(
        Gallery(title="The real classes, averaged", caption=caption, pictures=means, fold="To compare")
    )
    return result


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
