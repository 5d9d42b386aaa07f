"""The images, categories and true boxes of a COCO document."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.data.values import key
from fourfold.errors import InputError, listing, quote
from fourfold.stats.arrays import Floats, Ints
from fourfold.tasks.detection.boxes import Objects, to_xywh
from fourfold.tasks.detection.coco.document import Document, Entries
from fourfold.tasks.detection.task import BoxFormat

_LISTS = ("images", "annotations", "categories")
_MAX_OUTSIDE = 0.05
"""Annotators may let this share of the boxes run past the image's edge."""
_MIN_TELLING = 20
"""So many boxes in COCO's format do not all happen to be wider than their left edge, and taller than their top."""


@dataclass(frozen=True)
class Annotations:
    """A COCO document, validated. Images and categories are known by their index in its lists."""

    document: Document
    images: Entries
    annotations: Entries
    image_ids: list[str]
    sizes: Floats
    """Each image's width and height, or NaN where the document does not give them."""
    category_ids: list[str]
    categories: list[str]
    objects: Objects

    @property
    def tie_ranks(self) -> Ints:
        """Each image's place in the order of the ids."""
        ids = [entry["id"] for entry in self.images.entries]
        keys: Sequence[Any] = self.image_ids if any(isinstance(each, str) for each in ids) else ids
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def read_annotations(document: Document, box_format: BoxFormat | None) -> Annotations:
    """Return what the document holds, or raise an InputError that names the entry at fault."""
    content = document.content
    lacking = [name for name in _LISTS if not isinstance(content, Mapping) or name not in content]
    if lacking:
        fix = "give the annotations as DATA, and any results with --detections"
        raise InputError(f"{document.name} is not COCO annotations, since it has no {listing(lacking)}; {fix}")
    images = Entries(content["images"], "image", document.name)
    annotations = Entries(content["annotations"], "annotation", document.name)
    categories = Entries(content["categories"], "category", document.name)
    if not len(images):
        raise InputError(f"{document.name} lists no images; export it again")
    image_ids = _distinct_ids(images)
    category_ids = _distinct_ids(categories)
    image = _look_up(annotations, "image_id", image_ids, "images")
    classes = _look_up(annotations, "category_id", category_ids, "categories")
    sizes = np.column_stack([images.numbers("width", np.nan), images.numbers("height", np.nan)])
    sizes[~(sizes > 0).all(axis=1)] = np.nan

    areas = annotations.numbers("area", np.nan)
    boxes = _read_boxes(annotations, box_format, sizes[image], areas, document.name)
    # An area that was written beside another format of box may be in that format's units.
    has_area = (areas > 0) & (box_format in (None, "xywh", "xyxy", "cxcywh", "yxyx"))
    areas = np.where(has_area, areas, boxes[:, 2] * boxes[:, 3])
    objects = Objects(image, boxes, classes, areas, annotations.numbers("iscrowd", 0) != 0)
    if objects.is_crowd.all():
        raise InputError(f"{document.name} has no object to find, but at most crowd regions; give annotated images")
    document.log.fact("format", "COCO JSON")
    if rotated := sum(map(_is_rotated, annotations.entries)):
        document.log.note(f"{rotated:,} boxes have a rotation, and were read as they lie before it.")
    names = _category_names(categories.names("name"), category_ids, np.bincount(classes, minlength=len(category_ids)))
    return Annotations(document, images, annotations, image_ids, sizes, category_ids, names, objects)


def _distinct_ids(entries: Entries) -> list[str]:
    ids = entries.names("id")
    seen = set()
    for index, each in enumerate(ids):
        if each in seen:
            raise entries.error(index, f"repeats the id {quote(each)}; where files were merged, number them afresh")
        seen.add(each)
    return ids


def _look_up(annotations: Entries, field: str, ids: Sequence[str], among: str) -> Ints:
    """Return the index of the image or the category that each annotation names."""
    index_by_id = {each: index for index, each in enumerate(ids)}
    named = annotations.names(field)
    indices = np.array([index_by_id.get(each, -1) for each in named], np.int64)
    if (indices < 0).any():
        first = int(indices.argmin())
        raise annotations.error(first, f"has the {field} {quote(named[first])}, which is not in {among}; add it there")
    return indices


def _category_names(names: Sequence[str], ids: Sequence[str], counts: Ints) -> list[str]:
    """Return the names, made distinct. Roboflow adds an empty first category, often named like a real one."""
    seen = Counter[str | None]()
    distinct = list(names)
    for index in np.argsort(-counts, kind="stable").tolist():
        if seen[key(names[index])]:
            distinct[index] = f"{names[index]} ({ids[index]})"
        seen[key(names[index])] += 1
    return distinct


def _is_rotated(annotation: Mapping[str, Any]) -> bool:
    attributes = annotation.get("attributes")
    return isinstance(attributes, dict) and bool(attributes.get("rotation"))


def _read_boxes(
    annotations: Entries, box_format: BoxFormat | None, sizes: Floats, areas: Floats, source: str
) -> Floats:
    written = annotations.boxes()
    if box_format is None and len(written) and (doubt := _doubt_format(written, sizes, areas)):
        raise InputError(
            f"the boxes of {source} should be COCO's left, top, width and height in pixels, but {doubt}, "
            "or xywh if they are right as they are"
        )
    box_format = box_format or "xywh"
    if box_format.endswith("n") and np.isnan(sizes).any():
        raise InputError(
            f"boxes in {box_format} need each image's size; give the images of {source} a width and height"
        )
    extents = written[:, 2:] - written[:, :2] if box_format.startswith(("xyxy", "yxyx")) else written[:, 2:]
    if (is_negative := (extents < 0).any(axis=1)).any():
        problem = f"has a negative width or height, read as {box_format}; mend it, or give --truth-box-format"
        raise annotations.error(int(is_negative.argmax()), problem)
    return to_xywh(written, box_format, sizes)


def _doubt_format(written: Floats, sizes: Floats, areas: Floats) -> str | None:
    """Return the reason to think that the boxes are in another format than COCO's, with the option to give."""
    if written.max() <= 1.01:
        return "no number is above 1; say what they are with --truth-box-format xywhn, xyxyn or cxcywhn"
    first, second = written[:, :2], written[:, 2:]
    margin = 1.02 * sizes + 1
    outside = (first + second > margin).any(axis=1)
    is_often_outside = outside.mean() > _MAX_OUTSIDE
    could_be_corners = bool((second > first).all()) and not (second > margin).any()
    corners = "they could be two corners; say which with --truth-box-format xyxy"
    if could_be_corners and is_often_outside:
        return f"{outside.sum():,} of {len(written):,} would leave their image, and {corners}"
    as_corners = (second - first).prod(axis=1)
    fits_corners = np.isclose(areas, as_corners, rtol=0.01) & ~np.isclose(areas, second.prod(axis=1), rtol=0.01)
    if could_be_corners and fits_corners.mean() > 0.5:
        return f"their areas show that {corners}"
    is_unchecked = np.isnan(sizes).all() and not (areas > as_corners).any()
    if could_be_corners and is_unchecked and len(written) >= _MIN_TELLING:
        return f"each one's last two numbers exceed its first two, so {corners}"
    fit_as_centres = ((first - second / 2 >= -1) & (first + second / 2 <= margin)).all()
    if is_often_outside and fit_as_centres and len(written) >= _MIN_TELLING:
        return (
            f"{outside.sum():,} of {len(written):,} would leave their image, and none does if it begins with its "
            "centre; say which with --truth-box-format cxcywh"
        )
    return None
