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
from fourfold.tasks.segmentation.classes import MaskValues
from fourfold.tasks.segmentation.prompts import KINDS, MAX_PROMPTS, centre, derive, parse, rescaled
from fourfold.tasks.segmentation.segmenters.packed import MAX_CLASSES
from fourfold.tasks.segmentation.segmenters.reading import nearest
from fourfold.tasks.segmentation.space import MaskedScene
from fourfold.tasks.segmentation.task import SegmentationOptions


class Prompting(NamedTuple):
    """How the model is prompted: with a `kind` of prompt derived from the mask, or from a `column`."""

    kind: str = "point"
    column: str | None = None
    union: bool = False
    """Whether to join all the masks that the model offers for a prompt, in place of its best."""


def read_prompting(given: str | None, source: Source) -> Prompting:
    """Parse --prompt, which is point, box or a column, and may end in ",best" or ",union"."""
    text = given or ""
    first, _, last = text.rpartition(",")
    has_suffix = last.strip() in ("best", "union") and given not in source.columns
    name = (first if has_suffix else text).strip() or "point"
    union = has_suffix and last.strip() == "union"
    if name in KINDS:
        return Prompting(name, None, union)
    return Prompting("", source.find(name, "--prompt"), union)


@dataclass
class Scenes:
    """The usable images of the data, with their row numbers and what was learnt in reading them."""

    scenes: list[MaskedScene]
    masks: list[Reference]
    """The true masks, or an empty list if there are none."""
    rows: Ints
    values: MaskValues
    sizes: Counter[Shape]
    left_out: list[LeftOut]
    warnings: list[str]

    def mask(self, index: int) -> Any:
        return nearest(self.masks[index].mask(), self.scenes[index].shape)


def read_scenes(
    table: ImageTable, rows: Ints, settings: Settings, column: str | None, advance: Callable[[int], object]
) -> Scenes:
    """Read the rows' images and masks, and the prompts in `column` if there is one."""
    images = table.references(rows)
    values = MaskValues()
    scenes = list[MaskedScene]()
    options = settings.of(SegmentationOptions)
    masks = table.references(rows, options.mask) if options.mask else None
    cells = table.source.take(rows, [column])[column].to_list() if column else None

    def read(index: int) -> Shape:
        original_shape = images[index].read().shape[:2]
        prompts = None
        shape = settings.of(ImageInputOptions).shape or original_shape
        mask_values = set() if masks is None else _foreground_values(masks[index], original_shape, options.ignore_label)
        if cells is not None:
            try:
                prompts = rescaled(parse(cells[index], original_shape), original_shape, shape)
            except ValueError as error:
                raise BadImage(images[index].name, str(error)) from None
        values.add(mask_values)
        scenes.append(MaskedScene(images[index], shape, prompts=prompts))
        return original_shape[0], original_shape[1]

    screened: Screened = screen(range(len(rows)), rows, table.source.reading.name, read, advance, settings.redact)
    kept = [] if masks is None else list(masks[screened.good])
    return Scenes(scenes, kept, rows[screened.good], values, screened.sizes, screened.left_out, screened.warnings)


def _foreground_values(reference: Reference, shape: Shape, ignored: Sequence[int]) -> set[int]:
    """Return the foreground values in a true mask, or raise BadImage if it cannot be used."""
    try:
        mask = reference.mask()
    except BadImage as error:
        raise BadImage(error.name, f"has a mask that {error.problem}") from None
    if mask.shape != shape:
        raise BadImage(reference.name, "has a mask of another size")
    mask_values = set(np.unique(mask).tolist()) - {0, *ignored}
    if invalid := next((value for value in mask_values if not 0 < value < MAX_CLASSES - 1), None):
        raise InputError(
            f"mask {quote(reference.name)} holds {invalid}, which is no class; add --ignore-label={invalid}"
        )
    return mask_values


def with_prompts(all_scenes: Scenes, prompting: Prompting, ignored: Sequence[int], notes: list[str]) -> Scenes:
    """Return the scenes with their prompts, without any that have nothing to prompt for."""
    masks = "the union of all its masks" if prompting.union else "its best mask"
    ending = f"The answer to each prompt is {masks}, and an image's are joined. Prompts stay fixed under corruption."
    if prompting.column:
        notes.append(f"The model was prompted from column {quote(prompting.column)}. {ending}")
        return all_scenes
    if not all_scenes.masks:
        default_prompt = "a box round the middle half" if prompting.kind == "box" else "a point at the centre"
        notes.append(
            f"With no true masks, the prompt is {default_prompt} of each image; --prompt COL gives your own. {ending}"
        )
        return replace(
            all_scenes,
            scenes=[replace(scene, prompts=centre(scene.shape, prompting.kind)) for scene in all_scenes.scenes],
        )

    scenes = []
    kept = []
    numbered = all_scenes.values.are_instances
    for index, scene in enumerate(all_scenes.scenes):
        mask = all_scenes.mask(index)
        mask = np.where(np.isin(mask, ignored), 0, mask >= 128 if all_scenes.values.are_greys else mask)
        if len(prompts := derive(mask, prompting.kind, numbered)):
            scenes.append(replace(scene, prompts=prompts))
            kept.append(index)
    if not scenes:
        raise InputError("every mask is all background, so there is nothing to prompt for; check --mask")
    prompt_kind = "the box round" if prompting.kind == "box" else "the point deepest inside"
    instance = "numbered instance" if numbered else "patch"
    notes.append(
        f"The model was prompted with {prompt_kind} each {instance} of the true mask "
        f"(at most the {MAX_PROMPTS} largest). {ending}"
    )
    reason = "the mask is all background, so there is nothing to prompt for"
    empty = len(all_scenes.scenes) - len(scenes)
    left_out = list(all_scenes.left_out)
    if empty:
        left_out.append(LeftOut(reason=reason, count=empty))
    return replace(
        all_scenes,
        scenes=scenes,
        masks=[all_scenes.masks[index] for index in kept],
        rows=all_scenes.rows[kept],
        left_out=left_out,
    )
