"""What a prompted segmenter is told to find: points or boxes, from the true mask or from a column."""

import re
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.stats.arrays import Floats

KINDS = ("point", "box")
MAX_PROMPTS = 32
_SPECK = 0.01
"""A patch under this share of its class's largest is a slip of the pen, not a thing."""
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def derive(mask: Any, kind: str, numbered: bool) -> Floats:
    """One prompt for each of the largest instances, which are the `numbered` values or else connected patches.

    A point is the one deepest inside its instance, since the centroid of a walking person may lie between the legs.
    """
    from scipy import ndimage

    instances = mask if numbered else _patches(mask)
    sizes, windows = np.bincount(instances.ravel())[1:], ndimage.find_objects(instances)
    prompts: list[tuple[int, ...]] = []
    for at in np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MAX_PROMPTS)]):
        rows, columns = windows[at]
        if kind == "box":
            prompts.append((columns.start, rows.start, columns.stop, rows.stop))
            continue
        depth = ndimage.distance_transform_edt(np.pad(instances[rows, columns] == at + 1, 1))[1:-1, 1:-1]
        deepest = np.argwhere(depth == depth.max())
        y, x = deepest[len(deepest) // 2]
        prompts.append((columns.start + x, rows.start + y))
    return np.array(prompts, np.float64).reshape(-1, 4 if kind == "box" else 2)


def _patches(mask: Any) -> Any:
    from scipy import ndimage

    instances, count = np.zeros(mask.shape, np.int32), 0
    for value in np.unique(mask[mask > 0]):
        patches, found = ndimage.label(mask == value, np.ones((3, 3)))
        sizes = np.bincount(patches.ravel())[1:]
        instances += np.r_[0, np.where(sizes >= _SPECK * sizes.max(), count + 1 + np.arange(found), 0)][patches]
        count += found
    return instances


def centre(shape: Shape, kind: str) -> Floats:
    """The middle of the image, or a box round its middle half."""
    shares = [0.25, 0.25, 0.75, 0.75] if kind == "box" else [0.5, 0.5]
    return np.floor(rescaled(np.array([shares]), (1, 1), shape))


def parse(cell: object, shape: Shape) -> Floats:
    """From "x,y" or "left,top,right,bottom"; several in brackets or between semicolons. Raises ValueError."""
    text = "" if cell is None else str(cell)
    rows = [numbers for part in re.split(r"[;\])]", text) if (numbers := re.findall(_NUMBER, part))]
    if {len(row) for row in rows} not in ({2}, {4}) or re.sub(rf"{_NUMBER}|[\s,;()\[\]]", "", text):
        raise ValueError("has a prompt that is neither x,y nor left,top,right,bottom")
    prompts = np.array(rows, np.float64)
    if (prompts < 0).any() or (prompts.reshape(-1, 2) > shape[::-1]).any():
        raise ValueError("has a prompt that lies outside it")
    if prompts.shape[1] == 4 and (prompts[:, 2:] <= prompts[:, :2]).any():
        raise ValueError("has a box that is not left,top,right,bottom")
    return prompts


def rescaled(prompts: Floats, old: Shape, new: Shape) -> Floats:
    return np.asarray(prompts * np.tile([new[1] / old[1], new[0] / old[0]], prompts.shape[1] // 2), np.float64)
