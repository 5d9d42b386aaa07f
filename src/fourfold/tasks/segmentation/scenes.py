"""Reading each image with its mask and its prompts once, to leave out and count those that cannot be used."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fourfold.core.settings import Settings
from fourfold.data.images import Shape
from fourfold.data.images.decode import BadImage, Reference
from fourfold.data.images.screen import Screened, screen
from fourfold.data.images.table import ImageTable
from fourfold.data.source import Source
from fourfold.errors import InputError, quote
from fourfold.inputs.image.kind import ImageInputOptions
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Ints
from fourfold.tasks.segmentation.classes import Values
from fourfold.tasks.segmentation.prompts import KINDS, MAX_PROMPTS, centre, derive, parse, rescaled
from fourfold.tasks.segmentation.segmenters.packed import MAX_CLASSES
from fourfold.tasks.segmentation.segmenters.reading import nearest
from fourfold.tasks.segmentation.space import Scene
from fourfold.tasks.segmentation.task import SegmentationOptions


class Prompting(NamedTuple):
    kind: str = "point"
    column: str | None = None
    union: bool = False


def read_prompting(given: str | None, source: Source) -> Prompting:
    """From point, box or a column, which ",best" or ",union" may follow."""
    first, _, last = (given or "").rpartition(",")
    chosen = last.strip() in ("best", "union") and given not in source.columns
    what, union = (first if chosen else given or "").strip() or "point", chosen and last.strip() == "union"
    return Prompting(what, None, union) if what in KINDS else Prompting("", source.find(what, "--prompt"), union)


@dataclass
class Scenes:
    scenes: list[Scene]
    masks: list[Reference]
    """Empty where there are no true masks."""
    rows: Ints
    values: Values
    sizes: Counter[Shape]
    left_out: list[LeftOut]
    warnings: list[str]

    def mask(self, at: int) -> Any:
        return nearest(self.masks[at].mask(), self.scenes[at].shape)


def read_scenes(
    table: ImageTable, rows: Ints, settings: Settings, column: str | None, advance: Callable[[int], object]
) -> Scenes:
    """`column` holds prompts."""
    images, values, scenes = table.references(rows), Values(), list[Scene]()
    options = settings.of(SegmentationOptions)
    masks = table.references(rows, options.mask) if options.mask else None
    cells = table.source.take(rows, [column])[column].to_list() if column else None

    def read(at: int) -> Shape:
        own, prompts = images[at].read().shape[:2], None
        shape = settings.of(ImageInputOptions).shape or own
        held = set() if masks is None else _values(masks[at], own, options.ignore_label)
        if cells is not None:
            try:
                prompts = rescaled(parse(cells[at], own), own, shape)
            except ValueError as error:
                raise BadImage(images[at].name, str(error)) from None
        values.add(held)
        scenes.append(Scene(images[at], shape, prompts=prompts))
        return own[0], own[1]

    found: Screened = screen(range(len(rows)), rows, table.source.reading.name, read, advance, settings.redact)
    kept = [] if masks is None else list(masks[found.good])
    return Scenes(scenes, kept, rows[found.good], values, found.sizes, found.left_out, found.warnings)


def _values(reference: Reference, shape: Shape, ignored: Sequence[int]) -> set[int]:
    try:
        mask = reference.mask()
    except BadImage as error:
        raise BadImage(error.name, f"has a mask that {error.problem}") from None
    if mask.shape != shape:
        raise BadImage(reference.name, "has a mask of another size")
    held = set(np.unique(mask).tolist()) - {0, *ignored}
    if odd := next((value for value in held if not 0 < value < MAX_CLASSES - 1), None):
        raise InputError(f"mask {quote(reference.name)} holds {odd}, which is no class; add --ignore-label={odd}")
    return held


def prompted(read: Scenes, how: Prompting, ignored: Sequence[int], notes: list[str]) -> Scenes:
    """The scenes that have something to prompt for, with their prompts."""
    masks = "the union of all its masks" if how.union else "its best mask"
    ending = f"The answer to each prompt is {masks}, and an image's are joined. Prompts stay fixed under corruption."
    if how.column:
        notes.append(f"The model was prompted from column {quote(how.column)}. {ending}")
        return read
    if not read.masks:
        where = "a box round the middle half" if how.kind == "box" else "a point at the centre"
        notes.append(f"With no true masks, the prompt is {where} of each image; --prompt COL gives your own. {ending}")
        return replace(read, scenes=[replace(scene, prompts=centre(scene.shape, how.kind)) for scene in read.scenes])

    scenes, kept, numbered = [], [], read.values.are_instances
    for at, scene in enumerate(read.scenes):
        mask = read.mask(at)
        mask = np.where(np.isin(mask, ignored), 0, mask >= 128 if read.values.are_greys else mask)
        if len(prompts := derive(mask, how.kind, numbered)):
            scenes.append(replace(scene, prompts=prompts))
            kept.append(at)
    if not scenes:
        raise InputError("every mask is all background, so there is nothing to prompt for; check --mask")
    what = "the box round" if how.kind == "box" else "the point deepest inside"
    notes.append(
        f"The model was prompted with {what} each {'numbered instance' if numbered else 'patch'} of the true mask "
        f"(at most the {MAX_PROMPTS} largest). {ending}"
    )
    reason, empty = "the mask is all background, so there is nothing to prompt for", len(read.scenes) - len(scenes)
    left_out = [*read.left_out, *[LeftOut(reason=reason, count=empty)] * bool(empty)]
    return replace(read, scenes=scenes, masks=[read.masks[at] for at in kept], rows=read.rows[kept], left_out=left_out)
