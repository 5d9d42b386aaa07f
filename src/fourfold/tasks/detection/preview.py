"""COCO annotations as tables, for the web app to show and to choose groups from."""

from pathlib import Path

from fourfold.core.settings import Settings
from fourfold.data.images.table import ImageTable
from fourfold.data.source import PolarsSource, Source
from fourfold.errors import InputError
from fourfold.inputs.image.kind import ImageInputOptions
from fourfold.tasks.detection.coco.annotations import read_annotations
from fourfold.tasks.detection.coco.document import open_document
from fourfold.tasks.detection.coco.tables import Metadata, image_frame, object_frame, open_image_table
from fourfold.tasks.detection.task import DetectionOptions, is_coco


def coco_tables(data: object, settings: Settings) -> tuple[ImageTable, Source] | None:
    """Return the table of the images and that of the objects, or None if the data is no COCO document."""
    if not (is_coco(data) or (isinstance(data, str) and ".json" in Path(data.lower()).suffixes)):
        return None
    try:
        document = open_document(data, "the data", settings.encoding)
    except InputError:
        # The reader of tables knows more kinds of JSON, and says better what is wrong with one.
        return None
    if not is_coco(document.content):
        return None
    truth = read_annotations(document, None)
    given = settings.of(DetectionOptions).metadata
    metadata = None if given is None else Metadata(given)
    root = settings.of(ImageInputOptions).image_root
    images = open_image_table(image_frame(truth, [], metadata), truth, data, None, root)
    return images, PolarsSource(object_frame(truth, metadata), images.source.reading, "pandas")
