"""Reading the forms in which detectors return their boxes. Scores stay tensors, so that they keep their gradients."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from fourfold.data.images import Shape
from fourfold.data.values import text
from fourfold.errors import ModelError, listing
from fourfold.models.tensors import is_tensor, to_host
from fourfold.stats.arrays import Floats, Ints, as_objects
from fourfold.tasks.detection.boxes import RawDetections, iou, to_xywh

_FORMS = (
    "for each image, return a dict of boxes, scores and labels, or an array with a row of left, top, right, bottom, "
    "score and class for each box"
)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_MIN_ANCHORS = 20
# These are Ultralytics' settings for validation.
_MIN_SCORE = 0.001
_NMS_IOU = 0.7
_MAX_KEPT = 300
_MAX_CANDIDATES = 3000


class Output(NamedTuple):
    """One image's boxes, as arrays or tensors."""

    boxes: Any
    scores: Any
    labels: Any = None

    def raw(self) -> RawDetections:
        """Return the boxes as plain numbers. Raise a ModelError unless each has four of them, and a score."""
        try:
            boxes = _array(self.boxes).astype(np.float64)
            scores = _array(self.scores).astype(np.float64).ravel()
        except (ValueError, TypeError):
            raise ModelError(f"the model returned boxes or scores that are no numbers; {_FORMS}") from None
        labels = np.zeros(len(scores)) if self.labels is None else _array(self.labels).ravel()
        if (boxes.size or len(scores)) and (boxes.shape != (len(scores), 4) or len(labels) != len(scores)):
            raise ModelError(
                f"the model returned boxes of shape {boxes.shape} with {len(scores):,} scores and {len(labels):,} "
                f"labels; {_FORMS}"
            )
        if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
            raise ModelError("the model returned a box or a score that is NaN or infinite; leave out such boxes")
        if labels.dtype.kind == "f" and (labels != np.rint(labels)).any():
            raise ModelError(f"the model returned fractions where its classes belong; {_FORMS}")
        count = len(scores)
        names = as_objects(text(label) or "" for label in labels.tolist()[:count])
        return RawDetections(np.zeros(count, np.int64), boxes.reshape(-1, 4), scores, names, np.ones((count, 2)))


def _array(values: Any) -> Any:
    return np.asarray(to_host(values))


def _dimensions(values: Any) -> int:
    return int(getattr(values, "ndim", 0))


def read_outputs(returned: Any, count: int, shape: Shape) -> list[Output]:
    """Return the boxes of each of `count` images of one shape, from what a detector returned for the batch."""
    return [_read_one(part, shape) for part in _by_image(returned, count)]


def _by_image(returned: Any, count: int) -> Sequence[Any]:
    # TorchScript gives torchvision's losses and then its detections, and Ultralytics its boxes and then its features.
    if isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], list):
        if isinstance(returned[0], Mapping) and not returned[0]:
            returned = returned[1]
        elif _dimensions(returned[0]) == 3:
            returned = returned[0]
    if isinstance(returned, tuple) and len(returned) == 3 and _dimensions(returned[0]) == 3:
        returned = dict(zip(Output._fields, returned, strict=True))
    if isinstance(returned, Mapping):
        boxes = _field(returned, "box")
        if _dimensions(boxes) == 2 and count == 1:
            return [returned]
        batched = {name: values for name, values in returned.items() if hasattr(values, "__len__")}
        batched = {name: values for name, values in batched.items() if len(values) == count}
        if boxes is not None and _field(batched, "box") is not None:
            return [{name: values[index] for name, values in batched.items()} for index in range(count)]
        raise ModelError(
            f"the model returned {listing(returned, 5)}, without boxes for each of {count:,} images; {_FORMS}"
        )
    if _dimensions(returned) == 2 and count == 1:
        return [returned]
    if (isinstance(returned, list | tuple) or _dimensions(returned) in (1, 3)) and len(returned) == count:
        return list(returned)
    what = f"shape {tuple(returned.shape)}" if hasattr(returned, "shape") else f"a {type(returned).__name__}"
    raise ModelError(f"the model returned {what} for {count:,} images; {_FORMS}")


def _field(fields: Mapping[Any, Any], *words: str) -> Any:
    """Return the field whose name holds one of the words, such as detection_boxes for box. The shortest name wins."""
    names = [name for name in fields if any(word in str(name).casefold() for word in words)]
    return fields[min(names, key=lambda name: len(str(name)))] if names else None


def _read_one(returned: Any, shape: Shape) -> Output:
    if hasattr(returned, "boxes") and hasattr(returned.boxes, "xyxy"):
        # This is a result of Ultralytics.
        return Output(returned.boxes.xyxy, returned.boxes.conf, returned.boxes.cls)
    if returned is None or (hasattr(returned, "__len__") and not len(returned)):
        return Output([], [])
    if isinstance(returned, Mapping):
        return _read_fields(returned, shape)
    if isinstance(returned, tuple) and len(returned) == 3 and np.shape(_array(returned[0]))[1:] == (4,):
        return Output(*returned)
    if isinstance(returned, list | tuple) and all(isinstance(entry, Mapping) for entry in returned):
        boxes, scores, labels = zip(*(_read_fields(entry, shape) for entry in returned), strict=True)
        corners = [[box.get(name) for name in _CORNERS] if isinstance(box, Mapping) else box for box in boxes]
        return Output(corners, scores, None if labels[0] is None else labels)
    try:
        rows = returned if _dimensions(returned) else np.array(returned, np.float64)
    except (ValueError, TypeError):
        raise ModelError(f"the model returned a {type(returned).__name__} for an image; {_FORMS}") from None
    if rows.ndim == 2 and rows.shape[1] in (5, 6):
        return Output(rows[:, :4], rows[:, 4], rows[:, 5] if rows.shape[1] == 6 else None)
    if rows.ndim == 2 and rows.shape[1] >= _MIN_ANCHORS and 4 < rows.shape[0] < rows.shape[1]:
        return _read_anchors(rows)
    raise ModelError(f"the model returned shape {tuple(rows.shape)} for an image; {_FORMS}")


def _read_fields(fields: Mapping[Any, Any], shape: Shape) -> Output:
    boxes = _field(fields, "box")
    scores = _field(fields, "score", "conf")
    logits = _field(fields, "logit")
    if boxes is not None and scores is not None:
        return Output(boxes, scores, _field(fields, "label", "class", "category"))
    if boxes is not None and _dimensions(logits) == 2:
        return _read_queries(boxes, logits, shape)
    raise ModelError(f"the model returned {listing(fields, 5)} for an image; {_FORMS}")


def _corners(centred: Floats) -> Floats:
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])


def _read_queries(boxes: Any, logits: Any, shape: Shape) -> Output:
    """Return the boxes of DETR and its kin, which are centres and sizes as shares of the image, with a class's logits.

    DETR has a softmax whose last class, no object, wins for most queries. Later models have a sigmoid for each class.
    """
    means = _array(logits).mean(axis=0)
    if len(means) > 1 and means[-1] > max(means[:-1].max(), 0):
        probabilities = (logits.softmax(-1) if is_tensor(logits) else softmax(logits, -1))[:, :-1]
    else:
        probabilities = logits.sigmoid() if is_tensor(logits) else expit(logits)
    labels = _array(probabilities).argmax(axis=1)
    corners = _corners(_array(boxes)) * np.tile(shape[::-1], 2)
    return Output(corners, probabilities[np.arange(len(labels)), labels], labels)


def _read_anchors(columns: Any) -> Output:
    """Return the boxes of YOLOv8 and later: a column for each anchor, of its centre, size and class scores."""
    values = _array(columns)
    labels = values[4:].argmax(axis=0)
    scores = values[4:].max(axis=0)
    candidates = np.argsort(-scores, kind="stable")[: min(np.count_nonzero(scores >= _MIN_SCORE), _MAX_CANDIDATES)]
    centred = values[:4].T.astype(np.float64)
    kept = _suppress(to_xywh(centred, "cxcywh", np.ones(2)), labels, candidates)
    return Output(_corners(centred[kept]), columns[4 + labels[kept], kept], labels[kept])


def _suppress(boxes: Floats, labels: Ints, candidates: Ints) -> Ints:
    """Return the candidates, which come best first, that non-maximum suppression within each class keeps."""
    kept: list[int] = []
    while len(candidates) and len(kept) < _MAX_KEPT:
        best, others = candidates[0], candidates[1:]
        kept.append(best)
        candidates = others[(iou(boxes[others], boxes[best]) <= _NMS_IOU) | (labels[others] != labels[best])]
    return np.array(kept, np.int64)
