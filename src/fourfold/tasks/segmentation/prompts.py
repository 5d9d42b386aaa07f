"""The prompts of a model such as SAM: points or boxes, taken from the true mask or from a column."""

import re
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.stats.arrays import Floats

KINDS = ("point", "box")
MAX_PROMPTS = 32
_MIN_COMPONENT_SHARE = 0.01
"""A connected component under this share of its class's largest is taken for annotation noise."""
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def derive(mask: Any, kind: str, numbered: bool) -> Floats:
    """Return a prompt for each of the largest instances: the mask's values if `numbered`, or else its components.

    A point is the one deepest inside its instance, since the centroid of a walking person may lie between the legs.
    """
    from scipy import ndimage

    instances = mask if numbered else _connected_components(mask)
    sizes = np.bincount(instances.ravel())[1:]
    windows = ndimage.find_objects(instances)
    prompts: list[tuple[int, ...]] = []
    largest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MAX_PROMPTS)]
    for index in np.sort(largest):
        rows, columns = windows[index]
        if kind == "box":
            prompts.append((columns.start, rows.start, columns.stop, rows.stop))
            continue
        depth = ndimage.distance_transform_edt(np.pad(instances[rows, columns] == index + 1, 1))[1:-1, 1:-1]
        deepest = np.argwhere(depth == depth.max())
        y, x = deepest[len(deepest) // 2]
        prompts.append((columns.start + x, rows.start + y))
    return np.array(prompts, np.float64).reshape(-1, 4 if kind == "box" else 2)


def _connected_components(mask: Any) -> Any:
    """Return the mask with a number for each connected component of each class, and without the tiny ones."""
    from scipy import ndimage

    instances = np.zeros(mask.shape, np.int32)
    count = 0
    for value in np.unique(mask[mask > 0]):
        components, component_count = ndimage.label(mask == value, np.ones((3, 3)))
        sizes = np.bincount(components.ravel())[1:]
        numbers = np.where(sizes >= _MIN_COMPONENT_SHARE * sizes.max(), count + 1 + np.arange(component_count), 0)
        instances += np.r_[0, numbers][components]
        count += component_count
    return instances


def centre(shape: Shape, kind: str) -> Floats:
    """Return the middle of the image as a point, or a box round its middle half."""
    shares = [0.25, 0.25, 0.75, 0.75] if kind == "box" else [0.5, 0.5]
    return np.floor(rescaled(np.array([shares]), (1, 1), shape))


def parse(cell: object, shape: Shape) -> Floats:
    """Return the prompts in a cell, or raise ValueError.

    Each is "x,y" or "left,top,right,bottom". Several stand in brackets or between semicolons.
    """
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
    """Return the prompts for the image at another size."""
    return np.asarray(prompts * np.tile([new[1] / old[1], new[0] / old[0]], prompts.shape[1] // 2), np.float64)
