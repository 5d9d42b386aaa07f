"""A detector's saved results: COCO's list of boxes, or a whole COCO document whose annotations have scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from fourfold.errors import InputError, listing
from fourfold.stats.arrays import Ints, as_objects
from fourfold.tasks.detection.boxes import RawDetections
from fourfold.tasks.detection.coco.annotations import Annotations
from fourfold.tasks.detection.coco.document import Document, Entries, as_text

_UNKNOWN = -1


@dataclass(frozen=True)
class SavedResults:
    detections: RawDetections
    class_names: Mapping[str, str]
    """The name of each label, where the document has categories of its own."""
    listed: Ints
    """The images that the document mentions, with or without a box."""
    warnings: list[str]


def read_results(document: Document, truth: Annotations) -> SavedResults:
    """Return the boxes of the annotated images. Raise an InputError if they are of other images altogether."""
    content = document.content
    whole: Mapping[str, object] = content if isinstance(content, Mapping) else {}
    if whole and "annotations" not in whole and "bbox" not in whole:
        raise InputError(
            f"{document.name} is not COCO results; give a list of objects with image_id, category_id, bbox and score"
        )
    boxes = Entries(whole.get("annotations", [whole]) if whole else content, "detection", document.name)
    if len(boxes) and not boxes.has("score") and not boxes.has("confidence"):
        raise InputError(f"the boxes of {document.name} have no score; give the detector's results, not annotations")
    scores = boxes.numbers("score" if boxes.has("score") else "confidence")
    label_field = next(filter(boxes.has, ("category_name", "category_id", "label")), "category_id")
    labels = as_objects(boxes.names(label_field))
    categories = Entries(whole.get("categories", []), "category", document.name)
    class_names = dict(zip(categories.names("id"), categories.names("name"), strict=True))

    named = boxes.names(next(filter(boxes.has, ("image_id", "file_name")), "image_id"))
    own_images = Entries(whole.get("images", []), "image", document.name)
    mentioned = list(dict.fromkeys([*named, *own_images.names("id")]))
    index_by_name = _find_images(mentioned, _own_file_names(own_images, boxes, named), truth)
    image = np.array([index_by_name[name] for name in named], np.int64)
    strangers = [name for name in dict.fromkeys(named) if index_by_name[name] == _UNKNOWN]
    if len(image) and (image == _UNKNOWN).all():
        raise InputError(
            f"{document.name} is about the images {listing(strangers, 3)}, and those of {truth.document.name} are "
            f"{listing(truth.image_ids, 3)}; give results whose image_id is an id or a file name of these images"
        )
    warnings = []
    if strangers:
        warnings.append(
            f"{(image == _UNKNOWN).sum():,} detections were left out, since their {len(strangers):,} images are not "
            "among the annotated ones. Check that both files are of the same images."
        )
    detections = RawDetections(image, boxes.boxes(), scores, labels, np.ones((len(boxes), 2)))
    listed = np.array(sorted(set(index_by_name.values()) - {_UNKNOWN}), np.int64)
    return SavedResults(detections[image != _UNKNOWN], class_names, listed, warnings)


def _own_file_names(images: Entries, boxes: Entries, named: Sequence[str]) -> dict[str, str]:
    """Return the file that each of the results' own ids stands for, where they say."""
    pairs = zip([*images.names("id"), *named], [*images.entries, *boxes.entries], strict=True)
    return {name: file for name, entry in pairs if "file_name" in entry and (file := as_text(entry["file_name"]))}


def _find_images(names: Sequence[str], files: Mapping[str, str], truth: Annotations) -> dict[str, int]:
    """Return the annotated image that each name stands for, by the one reading that finds the most.

    A file's name is surer than an id, which each export numbers afresh. Ultralytics writes the file's stem as the id.
    """
    by_file = FileIndex(as_text(entry.get("file_name")) for entry in truth.images.entries)
    by_id = {each: index for index, each in enumerate(truth.image_ids)}
    readings = [
        {name: by_file.find(files.get(name)) for name in names},
        {name: by_id.get(name, _UNKNOWN) for name in names},
        {name: by_file.find(name) for name in names},
    ]
    # Where the results name their files, ids that happen to agree show nothing.
    if any(index != _UNKNOWN for index in readings[0].values()):
        return readings[0]
    return min(readings, key=lambda reading: list(reading.values()).count(_UNKNOWN))


class FileIndex:
    """The images by their files' names. A name may lack its folders and its extension, if only one file then fits."""

    def __init__(self, files: Iterable[str | None]) -> None:
        self._indices: list[dict[str, int]] = [{}, {}, {}]
        for index, file in enumerate(files):
            for by_form, form in zip(self._indices, _forms(file), strict=False):
                by_form[form] = _UNKNOWN if form in by_form else index

    def find(self, name: str | None) -> int:
        """Return the image's index, or -1."""
        forms = _forms(name)
        # A name without an extension may hold a dot, as Roboflow's do.
        candidates = [*zip(self._indices, forms, strict=False), *((self._indices[2], form) for form in forms[1:2])]
        return next((by_form[form] for by_form, form in candidates if form in by_form), _UNKNOWN)


def _forms(file: str | None) -> list[str]:
    """Return a file's path, its name and its stem, the last without any leading zeros of a number."""
    if not file:
        return []
    path = PurePosixPath(file.replace("\\", "/"))
    return [str(path), path.name, path.stem.lstrip("0") if path.stem.isdigit() else path.stem]
