"""The declaration of object detection as a task."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from fourfold.core.options import CLASSES_FIELD, Flag, FormField, OptionSet, Text
from fourfold.core.task import Card, Demo, Task

NAME = "detection"
BoxFormat = Literal["xywh", "xyxy", "cxcywh", "yxyx", "xywhn", "xyxyn", "cxcywhn", "yxyxn"]
"""The order of a box's four numbers. A final n marks shares of the image's size, in place of pixels."""

_PACKAGE = "fourfold.tasks.detection"
_HEAD_BYTES = 2**16
_COCO_LIST = re.compile(rb'"(images|annotations)"\s*:\s*\[\s*\{')
_COCO_FIELDS = {b"images": (b'"id"', b'"file_name"'), b"annotations": (b'"image_id"', b'"category_id"', b'"bbox"')}
_PANEL = "Object detection"
_DETECTIONS_FIELD = FormField(
    "Saved results", "The detector's boxes as COCO results JSON, in place of a model.", usual=True
)
_METADATA_FIELD = FormField("Table of groups", "With a row for each image_id, file_name or annotation_id.", usual=True)
_FORMAT_FIELD = FormField("Format of the detector's boxes", "By default it is tested against the true boxes.")
_TRUTH_FORMAT_FIELD = FormField("Format of the true boxes", "By default COCO's xywh: a corner, width and height.")
_UNLISTED_FIELD = FormField(
    "An image with no saved result", choices=(("empty", "Had nothing found in it"), ("skip", "Was never seen"))
)
_CLASS_MAP_FIELD = FormField("The detector's classes", "Where they differ from the categories, such as 3=car.")
_IOU_FIELD = FormField("Overlap", "The IoU at which a box finds an object; by default 0.5.")


class DetectionOptions(OptionSet):
    detections: Annotated[Any, Flag("FILE", _PANEL, holds="path", by_request="upload"), _DETECTIONS_FIELD] = None
    """A detector's saved boxes as COCO results JSON, in place of a model. DATA is then COCO JSON too."""
    metadata: Annotated[Any, Flag("TABLE", _PANEL, holds="path", by_request="upload"), _METADATA_FIELD] = None
    """A table of more columns, such as groups, with a row for each image_id, file_name or annotation_id."""
    box_format: Annotated[BoxFormat | None, Flag("FORMAT", _PANEL, holds="value"), _FORMAT_FIELD] = None
    """How the detector writes a box: xywh, xyxy, cxcywh or yxyx, with a final n for shares of the image's size."""
    truth_box_format: Annotated[BoxFormat | None, Flag("FORMAT", _PANEL, holds="value"), _TRUTH_FORMAT_FIELD] = None
    """The same for the annotations; by default COCO's xywh, the top left corner with the width and the height."""
    class_map: Annotated[
        dict[Text, Text], Flag("CLASS=CATEGORY", _PANEL, "pairs", holds="value"), _CLASS_MAP_FIELD
    ] = {}
    """The category that one of the detector's classes stands for, such as 3=car or person=pedestrian."""
    iou: Annotated[Annotated[float, Field(gt=0, le=1)], Flag("SHARE", _PANEL, holds="value"), _IOU_FIELD] = 0.5
    """How far a box must overlap an object to find it: their intersection over their union; by default 0.5."""
    unlisted: Annotated[Literal["empty", "skip"] | None, Flag("empty|skip", _PANEL, holds="value"), _UNLISTED_FIELD] = (
        None
    )
    """Whether the detector found nothing in the images that its saved results leave out, or never saw them."""


def is_coco(data: object) -> bool:
    """Return whether the data is a COCO document that has been parsed already."""
    return isinstance(data, Mapping) and {"images", "annotations", "categories"} <= data.keys()


def _is_coco_file(data: object) -> bool:
    """Return whether the data is a JSON file that begins as COCO's annotations do. It may be too large to parse."""
    if not isinstance(data, str | os.PathLike) or Path(data).suffix.lower() != ".json":
        return False
    path = os.path.expanduser(data)  # noqa: PTH111
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113  (never raises)
        return False
    with Path(path).open("rb") as file:
        head = file.read(_HEAD_BYTES)
    first = _COCO_LIST.search(head)
    # In a table, each row could hold such a list. A document has it once, with no row after its end.
    is_one_object = head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and b"}\n{" not in head.replace(b"\r", b"")
    if first is None or not is_one_object or head.count(first[0]) > 1:
        return False
    return all(field in head for field in _COCO_FIELDS[first[1]])


TASK = Task(
    name=NAME,
    title="object detectors",
    outcome="quality",
    reader=f"{_PACKAGE}.reader:DetectionReader",
    input_kinds=("image",),
    options=DetectionOptions,
    implied_by=("detections",),
    past_predictions=("detections",),
    is_own_data=lambda data: is_coco(data) or _is_coco_file(data),
    checks=[
        f"{_PACKAGE}.checks.performance:CHECK",
        f"{_PACKAGE}.checks.fairness:CHECK",
        f"{_PACKAGE}.checks.corruption:CHECK",
        f"{_PACKAGE}.checks.attack:CHECK",
        f"{_PACKAGE}.checks.explanation:CHECK",
        f"{_PACKAGE}.checks.shared:checks",
    ],
    policy=Path(__file__).with_name("policy.toml"),
    replay_options=("box_format", "class_map", "iou"),
    card=Card("An image and its boxes", "For an object detector", needs_model=False),
    form={
        "classes": CLASSES_FIELD,
        "threshold": FormField("Threshold", "The score from which a box is acted on; by default 0.5."),
        "image": FormField("Images", "The field that names each image's file; by default file_name."),
    },
    preview=f"{_PACKAGE}.preview:coco_tables",
    demos={
        "street": Demo(
            f"{_PACKAGE}.demo:options",
            input_kind="image",
            kind="Detection",
            title="People and cars at dusk",
            about="A detector of people and cars in generated street scenes, which was tuned by day.",
            needs=("PIL",),
        )
    },
)
