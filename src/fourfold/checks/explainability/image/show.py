"""Which images a person sees, and their heat maps beside them."""

from collections.abc import Mapping, Sequence

import numpy as np

from fourfold.checks.explainability.image.budget import Method
from fourfold.checks.explainability.image.overlay import overlay
from fourfold.checks.explainability.image.trial import Explanation
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.data.images import Pixels
from fourfold.inputs.image.space import picture
from fourfold.record.evidence import Bars, Gallery, Picture, View

TERMS = {"integrated_gradients": "Integrated Gradients", "occlusion": "occlusion", "random": "random weights"}
_SHOWN = 6


def varied(rows: Examples, rng: np.random.Generator) -> list[int]:
    """A few places, with one image of each decision before a second of any."""
    order = rng.permutation(len(rows))
    firsts = order[np.sort(np.unique(rows.answers.decisions[order], return_index=True)[1])]
    return list(dict.fromkeys([*firsts.tolist(), *order.tolist()]))[:_SHOWN]


def pictures_of(job: Job, row: Examples, image: Pixels, found: Mapping[str, Explanation]) -> list[Picture]:
    name, decision, truth = job.bench.model.target.name, int(row.answers.decisions[0]), int(row.truth[0])
    facts = [f"row {row.numbers[0]:,}"]
    if row.answers.output != "label":
        facts.append(f"{row.answers.probabilities[0, decision]:.0%} sure")
    if truth not in (decision, -1):
        facts.append(f"truly {name(truth)}")
    pictures = [picture(image, f"Seen as {name(decision)}", ", ".join(facts))]
    for method, own in found.items():
        told = [
            f"{word} {own.scores[metric]:{form}}"
            for metric, word, form in (("faithfulness", "faithfulness", ".2f"), ("completeness_gap", "gap", ".0%"))
            if not np.isnan(own.scores.get(metric, np.nan))
        ]
        drawn = overlay(image, own.attributions, smooth=method != "occlusion")
        detail = ", ".join(told) if own.attributions.any() else "every weight is 0"
        pictures.append(picture(drawn, f"Why {name(decision)}", detail))
    return pictures


def show(result: Result, methods: Sequence[Method], pictures: Sequence[list[Picture]], where: list[Bars]) -> None:
    """A gallery for each method, so that an image's maps lie beneath it at any width of page."""
    images, *maps = zip(*pictures, strict=True)
    caption = "The same images. Green speaks for the model's decision, and red against it."
    result.evidence += [
        Gallery(title="Images and decisions", pictures=list(images)),
        *(
            Gallery(title=f"What mattered, by {TERMS[method]}", caption=caption, pictures=list(own))
            for method, own in zip(methods, maps, strict=True)
        ),
        *where,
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
