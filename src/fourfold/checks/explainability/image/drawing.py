"""Drawing an image's explanations: heat maps over the image, and where in the frame the attributions lie."""

from collections.abc import Mapping, Sequence

import numpy as np

from fourfold.checks.explainability import scoring
from fourfold.checks.explainability.image.heat_maps import HeatMap, sum_channels
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.data.images import Pixels
from fourfold.inputs.image.space import picture
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Bars, ChartBar, Gallery, Picture
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA

_GREEN = (0.0, 0.55, 0.3)
_RED = (0.9, 0.15, 0.1)
_BLUR_RADII_PER_SIDE = 48
_REGIONS = ("top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right")


def overlay(image: Pixels, attributions: Pixels, smooth: bool) -> Pixels:
    """Return the image in pale grey, with green where it speaks for the class and red where against."""
    from scipy.ndimage import gaussian_filter

    heat = sum_channels(attributions)
    radius = min(heat.shape) // _BLUR_RADII_PER_SIDE
    if smooth and radius:
        # Neighbouring gradients swing from one sign to the other, and a thumbnail would show only speckle.
        heat = gaussian_filter(heat, radius)
    sizes = np.abs(heat)
    scale = np.quantile(sizes, 0.99) or sizes.max() or 1
    opacity = 0.9 * np.minimum(sizes / scale, 1)[..., None]
    pale = 0.5 + 0.5 * image.mean(axis=2, keepdims=True)
    colour = np.where(heat[..., None] > 0, _GREEN, _RED)
    return np.asarray((1 - opacity) * pale + opacity * colour, np.float32)


def thumbnails(
    job: Job, example: Examples, image: Pixels, heat_maps: Mapping[str, HeatMap], faithfulness: Mapping[str, float]
) -> list[Picture]:
    """Return one image and then each of its heat maps, captioned with the faithfulness that was measured, if any."""
    target = job.bench.model.target
    decision = int(example.answers.decisions[0])
    truth = int(example.truth[0])
    facts = [f"row {example.numbers[0]:,}"]
    if example.answers.output != "label":
        facts.append(f"{example.answers.probabilities[0, decision]:.0%} sure")
    if truth not in (decision, -1):
        facts.append(f"truly {target.name(truth)}")
    pictures = [picture(image, f"Seen as {target.name(decision)}", ", ".join(facts))]
    for method, heat_map in heat_maps.items():
        drawn = overlay(image, heat_map.attributions, smooth=method != "occlusion")
        detail = _map_detail(heat_map, faithfulness.get(method, np.nan))
        pictures.append(picture(drawn, f"Why {target.name(decision)}", detail))
    return pictures


def _map_detail(heat_map: HeatMap, faithfulness: float) -> str:
    if not heat_map.attributions.any():
        return "every weight is 0"
    facts = []
    if not np.isnan(faithfulness):
        facts.append(f"faithfulness {faithfulness:.2f}")
    if heat_map.completeness_gap is not None and not np.isnan(heat_map.completeness_gap):
        facts.append(f"gap {heat_map.completeness_gap:.0%}")
    return ", ".join(facts)


def galleries(explainer_titles: Sequence[str], thumbnails_by_image: Sequence[list[Picture]]) -> list[Gallery]:
    """Return a gallery of the images and one for each explainer, so that maps lie beneath their image at any width."""
    images, *maps_by_explainer = zip(*thumbnails_by_image, strict=True)
    caption = "The same images. Green speaks for the model's decision, and red against it."
    return [
        Gallery(title="Images and decisions", pictures=list(images)),
        *(
            Gallery(title=f"What mattered, by {title}", caption=caption, pictures=list(maps))
            for title, maps in zip(explainer_titles, maps_by_explainer, strict=True)
        ),
    ]


def region_shares(attributions: Pixels) -> Floats:
    """Return each ninth of the image's share of the absolute attributions, or NaN where they are all 0."""
    sizes = np.abs(sum_channels(attributions))
    rows, columns = ((3 * (np.arange(side) + 0.5) // side).astype(np.int64) for side in sizes.shape)
    totals = np.bincount((3 * rows[:, None] + columns).ravel(), sizes.ravel(), len(_REGIONS))
    return np.asarray(totals / (totals.sum() or np.nan))


def region_chart(shares_by_image: Sequence[Floats], explainer_title: str) -> list[Bars]:
    """Return a chart of each region's mean share, if any. A shortcut such as a stamp or a ruler keeps its place."""
    bars = []
    for region, shares in zip(_REGIONS, np.transpose(shares_by_image), strict=True):
        mean = scoring.mean(shares, (0, 1))
        if not isinstance(mean, Undefined):
            value, low, high = mean.interval(ALPHA)
            bars.append(ChartBar(label=region, value=value, low=low, high=high))
    caption = (
        f"The share of an image's weight in each ninth of it, by {explainer_title}, with 95% intervals. Much weight "
        "where there is nothing to see, as in a corner, points to a shortcut."
    )
    return [Bars(title="Where the model looks", caption=caption, unit="percent", bars=bars)] if bars else []
