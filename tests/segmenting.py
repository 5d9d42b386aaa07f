"""Squares to segment, for the tests of segmenters."""

import numpy as np

import fourfold

PERFORMANCE = {"only": "performance"}


def square(top=5, left=5, shape=(24, 32), value=1):
    mask = np.zeros(shape, np.uint8)
    mask[top : top + 10, left : left + 10] = value
    return mask


def lit(mask):
    return np.repeat(np.where(mask > 0, 0.9, 0.1)[..., None], 3, axis=2).astype(np.float32)


def bright(block):
    return block.mean(axis=3) > 0.5


def audit(masks, model=bright, images=None, columns=(), **options):
    data = {"image": [lit(mask) for mask in masks] if images is None else images, "mask": masks, **dict(columns)}
    return fourfold.audit(data, model=model, mask="mask", **options).to_dict()


def sweep(name, **more):
    return {"options": {"robustness.corruption": {"methods": name, **more}}}


def find(record, metric="iou", group=None, **params):
    [found] = [f for f in record["findings"] if (f["metric"], f["group"], f["params"]) == (metric, group or {}, params)]
    return found
