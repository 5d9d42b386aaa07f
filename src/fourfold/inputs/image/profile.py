"""What the report shows of the images themselves: some of them, and their sizes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fourfold.core.reader import Prepared
from fourfold.data.images import Shape
from fourfold.data.images.decode import BadImage, Reference
from fourfold.data.values import text
from fourfold.inputs.image.space import picture
from fourfold.record.evidence import Evidence, Gallery, Picture, Table
from fourfold.stats.sampling import generator

_MAX_SHOWN = 12
_MAX_SIZES_LISTED = 8


class SampledImage(NamedTuple):
    row: int
    reference: Reference
    shape: Shape


def size_in_words(shape: Shape) -> str:
    return f"{shape[1]} × {shape[0]}"


def image_profile(prepared: Prepared, sample: Sequence[SampledImage], sizes: Counter[Shape]) -> list[Evidence]:
    profile: list[Evidence] = []
    if pictures := _pictures(prepared, sample):
        caption = "Random images as they were given, from as many classes as fit."
        profile.append(Gallery(title="Sample images", caption=caption, pictures=pictures, about_data=True))
    if len(sizes) > 1:
        profile.append(
            Table(
                title="Image sizes",
                caption=f"The commonest of {len(sizes):,} sizes, among the {sizes.total():,} images opened.",
                columns=["Width × height", "Images"],
                rows=[[size_in_words(size), count] for size, count in sizes.most_common(_MAX_SIZES_LISTED)],
                about_data=True,
            )
        )
    return profile


def _pictures(prepared: Prepared, sample: Sequence[SampledImage]) -> list[Picture]:
    """Return one image of each class, then a second of each, and so on."""
    label = prepared.roles.label
    names = prepared.subject.data.target.names
    rows = np.array([image.row for image in sample], np.int64)
    labels = [text(value) for value in prepared.source.take(rows, [label])[label]] if label else [None] * len(rows)
    turns = {}
    taken = Counter[str | None]()
    for index in generator(0, "samples").permutation(len(rows)).tolist():
        taken[labels[index]] += 1
        turns[index] = taken[labels[index]]
    shown = sorted(turns, key=turns.__getitem__)[:_MAX_SHOWN]
    pictures = []
    for index in sorted(shown, key=lambda index: labels[index] or ""):
        image = sample[index]
        name = labels[index] or "no label"
        detail = f"row {image.row + 1:,}, {size_in_words(image.shape)}"
        with suppress(BadImage):
            pictures.append(picture(image.reference.read(), names.get(name, name), detail))
    return pictures
