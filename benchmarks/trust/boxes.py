"""Simulated and saved detections, as COCO JSON, and the way to their measures without an audit."""

import gzip
import json

import numpy as np
from scipy.special import expit, ndtri

from fourfold.core.reader import Remarks
from fourfold.tasks.detection.coco.annotations import read_annotations
from fourfold.tasks.detection.coco.document import open_document
from fourfold.tasks.detection.coco.results import read_results
from fourfold.tasks.detection.conventions import Stated, settle_conventions
from fourfold.tasks.detection.evaluation import Evaluation, Selection
from fourfold.tasks.detection.matching import OperatingPoint

SIDE = 640
SMALL, LARGE = 24, 120


def simulate(images, rng, classes=3, recall=(0.9, 0.9), small=0.0, false_rate=0.3, clutter=3, first_id=1):
    """Return COCO annotations and results. `recall` is for small and for large objects, at a score of 0.5.

    An image's objects share part of their luck, and `false_rate` is the mean number of its confident false boxes.
    """

    ids = np.arange(first_id, first_id + images)
    counts = np.minimum(rng.poisson(rng.gamma(3, 0.8, images)), 16)
    image = np.repeat(np.arange(images), counts)
    count = len(image)
    slot = np.arange(count) - np.repeat(np.cumsum(counts) - counts, counts)
    is_small = rng.random(count) < small
    sides = np.where(is_small, SMALL, LARGE)[:, None] * rng.uniform(0.85, 1.15, (count, 2))
    boxes = np.column_stack([150 * (slot % 4) + 10, 150 * (slot // 4) + 10, sides])
    frequencies = 1 / np.arange(1, classes + 1)
    kinds = rng.choice(classes, count, p=frequencies / frequencies.sum()) + 1
    luck = 0.6 * rng.normal(size=images)[image] + 0.8 * rng.normal(size=count)
    scores = expit(1.5 * (luck + ndtri(np.where(is_small, *recall))))
    drawn = boxes + np.tile(sides, 2) * rng.uniform(-0.1, 0.1, (count, 4))

    confident = np.repeat(np.arange(images), rng.poisson(false_rate, images))
    stray = np.concatenate([confident, np.repeat(np.arange(images), clutter)])
    stray_scores = np.concatenate([0.5 + 0.5 * rng.beta(1, 2, len(confident)), 0.5 * rng.beta(1, 3, images * clutter)])
    # These lie in a strip where there is no object.
    stray_boxes = np.column_stack([rng.uniform(0, 500, len(stray)), np.full((len(stray), 3), (605, 100, 30))])
    stray_kinds = rng.integers(classes, size=len(stray)) + 1
    annotations = zip(ids[image].tolist(), kinds.tolist(), boxes.round(2).tolist(), strict=True)
    truth = {
        "images": [{"id": each, "width": SIDE, "height": SIDE} for each in ids.tolist()],
        "categories": [{"id": number, "name": f"class {number}"} for number in range(1, classes + 1)],
        "annotations": [
            {"id": 100 * first_id + number, "image_id": of, "category_id": kind, "bbox": box, "iscrowd": 0}
            | {"area": box[2] * box[3]}
            for number, (of, kind, box) in enumerate(annotations)
        ],
    }
    columns = (
        ids[np.concatenate([image, stray])],
        np.concatenate([kinds, stray_kinds]),
        np.vstack([drawn, stray_boxes]).round(2),
        np.concatenate([scores, stray_scores]).round(4),
    )
    fields = ("image_id", "category_id", "bbox", "score")
    return truth, [dict(zip(fields, row, strict=True)) for row in zip(*(c.tolist() for c in columns), strict=True)]


def two_groups(first, second, rng):
    """Return the annotations and results of the groups a and b. Each is given as the keywords of `simulate`."""
    (truth, results), (other, more) = simulate(rng=rng, **first), simulate(rng=rng, first_id=10**6, **second)
    images = [
        image | {"group": name} for name, part in zip("ab", (truth, other), strict=True) for image in part["images"]
    ]
    return truth | {"images": images, "annotations": truth["annotations"] + other["annotations"]}, results + more


def saved(folder, results):
    return tuple(json.loads(gzip.decompress((folder / f"{name}.json.gz").read_bytes())) for name in ("truth", results))


def select(truth, results):
    """Return all the images of parsed JSON, read and matched as an audit does."""

    annotations = read_annotations(open_document(truth, "the data", None), None)
    raw = read_results(open_document(results, "the results", None), annotations).detections
    conventions = settle_conventions(raw, annotations, Stated("xywh", None, {}, {}), Remarks())
    detections = conventions.read(raw, annotations.sizes)
    point = OperatingPoint(0.5, 0.5)
    evaluation = Evaluation(annotations.categories, annotations.objects, detections, point, annotations.tie_ranks)
    return Selection(evaluation, np.ones(evaluation.image_count, bool), np.arange(evaluation.image_count))
