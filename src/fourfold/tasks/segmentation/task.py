"""The declaration of segmentation as a task."""

from typing import Annotated

from fourfold.core.options import CLASSES_FIELD, MEDIA_PANEL, Flag, FormField, Integers, OptionSet, Text
from fourfold.core.task import Card, Demo, Task

_MASK_FIELD = FormField(
    "True masks", "The column of the masks' file names.", column="images", likely_names="masks?|segmentation"
)
_IGNORED_FIELD = FormField("Values to ignore", "Mask values that count for no class, such as 255.")
_PROMPT_FIELD = FormField("Prompt", "For SAM and its kin: point, box or a column's name.")


class SegmentationOptions(OptionSet):
    mask: Annotated[Text | None, Flag("COL", MEDIA_PANEL, holds="value"), _MASK_FIELD] = None
    """The true masks' paths or names."""
    ignore_label: Annotated[Integers, Flag("N", MEDIA_PANEL, "list", holds="value"), _IGNORED_FIELD] = []
    """Mask values that count for no class, such as 255."""
    prompt: Annotated[Text | None, Flag("point|box|COL", MEDIA_PANEL, holds="value"), _PROMPT_FIELD] = None
    """How to prompt SAM: a point or box from the true mask, or a column of prompts. Add ,union to join its masks."""


TASK = Task(
    name="segmentation",
    title="segmentation",
    outcome="quality",
    reader="fourfold.tasks.segmentation.reader:MaskReader",
    input_kinds=("image",),
    options=SegmentationOptions,
    implied_by=("mask",),
    checks=["fourfold.tasks.segmentation.performance:CHECK"],
    card=Card("An image and mask", "For a segmenter"),
    form={"classes": CLASSES_FIELD},
    demos={
        "segmentation": Demo(
            "fourfold.tasks.segmentation.demo:options",
            input_kind="image",
            kind="Segmentation",
            title="Shapes at dusk",
            about="A segmenter of generated shapes, trained by day.",
            needs=("PIL",),
        )
    },
)
