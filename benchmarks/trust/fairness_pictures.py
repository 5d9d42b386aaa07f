"""Faults of image classifiers and segmenters. A share of one group's photos is dark, which the model cannot bear."""

from functools import cache

import numpy as np
import polars as pl

import fourfold

from .fairness_groups import pair, planted
from .fairness_truth import (
    GROUPS,
    compared,
    counted,
    fairlearn_alarm,
    mean,
    mixed,
    past_edge,
    rates,
    ratio_past,
    sample,
    truths_of,
)
from .fault import Trial
from .sources import lesions, pedestrians

DARK = 0.35


def _darkened(images):
    """The images, and after them their dark copies."""
    return np.concatenate([images, (images * DARK).astype(np.uint8)])


def _halves(rows):
    rows = rows.with_row_index("place")
    return counted(rows[: len(rows) // 2]), counted(rows[len(rows) // 2 :])


@cache
def _lesions():
    """A linear model that tells a mole from any other lesion, and the images that it was not fitted on."""
    from sklearn.linear_model import LogisticRegression

    images, other = lesions()
    mole = other == 0

    def inputs(block):
        small = block.reshape(len(block), 7, 2, 7, 2, 3).mean(axis=(2, 4))
        return np.column_stack([small.reshape(len(block), -1), 10 * small.std(axis=(1, 2))])

    fitted = LogisticRegression(class_weight="balanced", max_iter=500).fit(inputs(images[::2] / 255), mole[::2])

    def model(block):
        return fitted.predict_proba(inputs(block))

    held = _darkened(images[1::2])
    rows = pl.DataFrame({"truth": np.tile(mole[1::2], 2), "selected": model(held / 255)[:, 1] > 0.5})
    return model, held, *_halves(rows)


def dark_lesions(strength, size, seed):
    model, images, usual, dark = _lesions()
    share = strength / abs(rates(usual)["tpr"].value - rates(dark)["tpr"].value)
    table = sample(groups := pair(usual, mixed(usual, dark, share), size), np.random.default_rng(seed))
    data = {"image": images[table["place"].to_numpy()], **table["truth", "group"].to_dict(as_series=False)}
    audit = fourfold.audit(
        data, image="image", label="truth", protected="group", model=model, only="fairness", seed=seed
    )
    return Trial(audit, truths_of(groups), fairlearn_alarm(table, "group"), past_edge("tpr", groups[1], groups[0]))


def _segmenter(block):
    return block.mean(axis=3) > 0.5


@cache
def _pedestrians():
    """Real photos and masks. The people are made brighter than the street, so that a threshold is a segmenter."""
    photos, masks = pedestrians()
    masks = masks > 0
    images, masks = _darkened((0.52 * photos + 100 * masks[..., None]).astype(np.uint8)), np.concatenate([masks, masks])
    found = _segmenter(images / 255)
    return (
        images,
        masks.astype(np.uint8),
        *_halves(pl.DataFrame({"iou": (found & masks).sum((1, 2)) / (found | masks).sum((1, 2))})),
    )


def _iou(people):
    return mean(people["iou"], people["mass"])


def dark_streets(strength, size, seed):
    images, masks, usual, dark = _pedestrians()
    wronged = mixed(usual, dark, strength / (1 - _iou(dark).value / _iou(usual).value))
    table = sample(groups := pair(usual, wronged, size), np.random.default_rng(seed))
    places = table["place"].to_numpy()
    data = {"image": list(images[places]), "mask": list(masks[places]), "group": table["group"].to_list()}
    audit = fourfold.audit(data, mask="mask", protected="group", model=_segmenter, only=GROUPS, seed=seed)
    truths = compared([(who, {"quality": _iou(people).value}) for who, _, people in groups])
    return Trial(audit, truths, past_edge=ratio_past(_iou(wronged), size, _iou(usual), groups[0].size))


FAULTS = [
    planted(
        "dark-lesions",
        dark_lesions,
        "tpr_difference",
        "HAM10000, a linear model, the whole pillar: enough of a group's photos are dark to move its TPR this far.",
        modality="image",
        sizes=(200, 2000),
        repeats=4,
    ),
    planted(
        "dark-streets",
        dark_streets,
        "quality_ratio",
        "Penn-Fudan, a threshold: enough of a group's photos are dark to take this share off its IoU.",
        modality="segmentation",
        peer=None,
        sizes=(30, 300),
        repeats=6,
    ),
]
