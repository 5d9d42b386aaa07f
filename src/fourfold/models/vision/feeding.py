"""Feeding a network on a GPU: the next images are decoded while it works on these."""

from typing import Any, Protocol

from fourfold.models.device import is_gpu
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.models.tensors import Block
from fourfold.stats.arrays import Items


class Feeder(Protocol):
    """What brings images to a device. A codec offers one as its attribute `feeder`."""

    device: Any

    def read_ahead(self, x: Items) -> None:
        """Start to decode these images in the background."""

    def load(self, x: Items) -> Block:
        """Return the images as a tensor on the device. The caller must not write to it."""


def feeder_of(model: Model) -> Feeder | None:
    """Return the model's feeder if it takes tensors on a GPU. A retrained copy may share the codec, and not do so."""
    placement = model.adapter.placement
    return getattr(model.codec, "feeder", None) if placement and is_gpu(placement.device) else None


def answer_on_device(model: Model, x: Items) -> list[Predictions] | None:
    """Return the predictions of each pass over the images, or None if the model is not fed on a GPU."""
    feeder = feeder_of(model)
    if feeder is None or model.adapter.placement is None:
        return None

    def answer(rows: slice) -> Predictions:
        images = feeder.load(x[rows])
        feeder.read_ahead(x[rows.stop : rows.stop + len(images)])
        return model.answer(images)

    return list(model.adapter.placement.forward.map(answer, len(x)))
