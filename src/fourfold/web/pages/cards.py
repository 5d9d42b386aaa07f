"""The demos that the first page offers."""

from importlib.util import find_spec
from typing import NamedTuple

from fourfold.models.extras import EXTRAS
from fourfold.record.policy import ModalityName


class Card(NamedTuple):
    modality: ModalityName
    kind: str
    title: str
    about: str
    needs: tuple[str, ...] = ()

    @property
    def lacking(self) -> str | None:
        """The extra that has yet to be installed."""
        return next((EXTRAS[module] for module in self.needs if not find_spec(module)), None)


CARDS = {
    "arrests": Card(
        "table", "Table", "Who is released?", "A random forest on real arrests in Toronto, by race and sex."
    ),
    "digits": Card("image", "Image", "Handwritten digits", "A small neural network that reads them.", ("torch", "PIL")),
    "reviews": Card("text", "Text", "Product reviews", "A classifier of synthetic reviews as favorable or not."),
    "questions": Card(
        "qa", "Language model", "An island quiz", "A toy answerer with planted faults, on made-up facts."
    ),
    "segmentation": Card(
        "segmentation", "Segmentation", "Shapes at dusk", "A segmenter of generated shapes, trained by day.", ("PIL",)
    ),
}
