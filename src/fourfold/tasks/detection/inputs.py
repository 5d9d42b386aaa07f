"""Reading COCO annotations as a table of images, and those images as a detector's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.core.reader import Encoded, Prepared, Remarks, Restored, StoredInputs, Tables
from fourfold.data.files import ReadOptions
from fourfold.data.images import Shape
from fourfold.data.images.decode import BadImage
from fourfold.data.images.screen import screen
from fourfold.data.source import PolarsSource, Source
from fourfold.data.values import key
from fourfold.errors import InputError, quote, suggest
from fourfold.inputs.image.bit_depth import with_bits
from fourfold.inputs.image.pixels import starting_format
from fourfold.inputs.image.reader import ImageReader
from fourfold.inputs.image.scenes import SceneSpace, middling_shape
from fourfold.inputs.opening import open_tables
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.record.audit import ModelRecord, Record
from fourfold.stats.arrays import Ints, as_objects
from fourfold.tasks.detection.boxes import Objects
from fourfold.tasks.detection.coco.annotations import Annotations, read_annotations
from fourfold.tasks.detection.coco.document import open_document
from fourfold.tasks.detection.coco.tables import Metadata, image_frame, object_frame, open_image_table
from fourfold.tasks.detection.conventions import Conventions, Stated
from fourfold.tasks.detection.detectors.load import load_detector
from fourfold.tasks.detection.one_object import from_cells
from fourfold.tasks.detection.space import AnnotatedScene, PixelsCodec, of_one_image
from fourfold.tasks.detection.task import DetectionOptions


class CocoReader(ImageReader):
    """Each image keeps its own size, and comes with its true boxes."""

    annotations: list[Annotations]
    """Those of the data, and of any training data."""
    object_tables: Tables | None = None
    """A row for each object, where a protected column is a field of the annotations."""
    class_names: Mapping[str, str] = {}
    """The model's own name for each of its labels."""
    typical_shape: Shape
    remarks: Remarks | None = None
    """What an audit of saved results has to tell, which `describe` adds to it."""
    stored_conventions: Conventions
    """In a replay, how the audited model wrote its boxes."""

    @property
    def detection_options(self) -> DetectionOptions:
        return self.settings.of(DetectionOptions)

    def open_tables(self) -> Tables:
        settings = self.settings
        options = self.detection_options
        metadata = None if options.metadata is None else Metadata(options.metadata)
        given = {"the data": settings.data, "the training data": settings.train}
        given = {role: data for role, data in given.items() if data is not None}
        self.annotations = []
        self.image_tables = []
        for role, data in given.items():
            truth = read_annotations(open_document(data, role, settings.encoding), options.truth_box_format)
            beside = metadata if role == "the data" else None
            if beside:
                truth.document.log.fact("metadata", f"{beside.reading.name} (SHA-256 {beside.reading.sha256})")
            frame = image_frame(truth, [*settings.protected, settings.person], beside)
            self.annotations.append(truth)
            table = open_image_table(frame, truth, data, self.options.image, self.options.image_root)
            self.image_tables.append(with_bits(table, self.options.image_bits))
        sources = {role: table.source for role, table in zip(given, self.image_tables, strict=True)}

        columns = set(map(key, [*self.image_tables[0].source.columns, *settings.one_hot]))
        of_images = [name for name in settings.protected if key(name) in columns]
        of_objects = {key(name) for name in settings.protected} - columns
        if of_objects:
            self.object_tables = self._open_objects(metadata)

        def for_images(by_column: Mapping[str, object]) -> dict[str, object]:
            return {name: value for name, value in by_column.items() if key(name) not in of_objects}

        def opener(data: object, reading: ReadOptions, role: str) -> Source:
            return sources[role]

        update = {
            "protected": of_images,
            "reference": for_images(settings.reference),
            "bins": for_images(settings.bins),
        }
        tables = open_tables(settings.model_copy(update=update), opener)
        return tables._replace(roles=replace(tables.roles, image=self.image_tables[0].image))

    def _open_objects(self, metadata: Metadata | None) -> Tables:
        """Return the table of the annotations, each with the fields of its image."""
        truth = self.annotations[0]
        images = self.image_tables[0].source
        own = object_frame(truth, metadata)
        of_images = images.take(np.arange(images.height), images.columns)[pl.Series(truth.objects.image)]
        frame = own.with_columns(of_images.get_columns())
        known = [*frame.columns, *self.settings.one_hot]
        if missing := next((name for name in self.settings.protected if key(name) not in map(key, known)), None):
            raise InputError(
                f"neither the images nor the annotations of {truth.document.name} have a field {quote(missing)} "
                f"(--protected); {suggest(missing, known)}, or give a table of groups with --metadata"
            )
        source = PolarsSource(frame, images.reading, "pandas")
        settings = self.settings.model_copy(update={"train": None, "person": None, "weight": None})
        return open_tables(settings, lambda data, reading, role: source)

    def load_model(self, tables: Tables) -> tuple[Adapter, Tables]:
        need("PIL", "an audit of images")
        table = self.image_tables[0]
        # If none can be opened, reading them all says why, before a model has been loaded in vain.
        self.typical_shape = (
            middling_shape(table) or self._read(0, np.arange(table.source.height), Remarks())[0][0].shape
        )
        return self._load_detector(), tables

    def _load_detector(self) -> Adapter:
        self.progress("Loading the model", 0)
        detector = load_detector(self.settings, self.typical_shape)
        self.class_names = detector.class_names
        self.pixel_spec = detector.spec
        self.adapter_for = detector.taking
        return detector.taking(detector.spec.default)

    def stated(self, class_names: Mapping[str, str], is_saved: bool = False) -> Stated:
        """Return what is known beforehand of how the detector writes its boxes and its classes."""
        options = self.detection_options
        names = {str(label): name for label, name in enumerate(self.settings.classes)} or class_names
        return Stated("xywh" if is_saved else "xyxy", options.box_format, names, options.class_map)

    def encode(
        self, adapter: Adapter, tables: Tables, sources: Sequence[Source], rows: Sequence[Ints], remarks: Remarks
    ) -> Encoded:
        scenes, kept = zip(*(self._read(index, wanted, remarks) for index, wanted in enumerate(rows)), strict=True)
        largest = max(scene.shape[0] * scene.shape[1] for of_table in scenes for scene in of_table)
        codec = PixelsCodec([self.image_tables[0].image], largest, adapter.cost)
        return Encoded(codec, SceneSpace(self.typical_shape), list(map(as_objects, scenes)), kept)

    def _read(self, index: int, rows: Ints, remarks: Remarks) -> tuple[list[AnnotatedScene], Ints]:
        """Return the usable scenes among these rows of the data (0) or of the training data (1), with their rows."""
        table = self.image_tables[index]
        truth = self.annotations[index]
        references = table.references(rows)
        objects = self._in_audited_categories(truth).split(rows)
        scenes = []

        def read(place: int) -> Shape:
            height, width = references[place].read().shape[:2]
            if (np.abs(truth.sizes[rows[place]] - (width, height)) > 1).any():
                raise BadImage(references[place].name, "has another size than its annotations say")
            scenes.append(AnnotatedScene(references[place], (height, width), of_one_image(objects[place])))
            return height, width

        advance = self.progress("Reading the images", len(rows))
        screened = screen(range(len(rows)), rows, table.source.reading.name, read, advance, self.settings.redact)
        remarks.warnings += screened.warnings
        if index == 0:
            remarks.left_out += screened.left_out
        return scenes, rows[screened.good]

    def _in_audited_categories(self, truth: Annotations) -> Objects:
        """Return a document's objects with their categories numbered as the data's are, and without any others."""
        codes = {key(name): code for code, name in enumerate(self.annotations[0].categories)}
        classes = np.array([codes.get(key(name), -1) for name in truth.categories])[truth.objects.classes]
        if (classes < 0).all():
            raise InputError(
                f"{truth.document.name} (--train) has no object of the audited categories; name them alike"
            )
        return replace(truth.objects, classes=classes)[classes >= 0]

    def describe(self, prepared: Prepared) -> Prepared:
        if self.remarks:
            prepared = replace(
                prepared,
                notes=[*prepared.notes, *self.remarks.data_notes],
                warnings=[*prepared.warnings, *self.remarks.warnings],
                premises=[*prepared.premises, *self.remarks.premises],
            )
        return self.with_digests(prepared)

    def restore(self, record: Record, audited: ModelRecord, inputs: StoredInputs) -> Restored:
        x, self.stored_conventions = from_cells(inputs, record.outcome.classes)
        self.typical_shape = x[0].shape
        adapter = self._load_detector()
        pixels = audited.pixels and self.pixel_spec.inherit(audited.pixels, same_kind=audited.kind == adapter.kind)
        adapter = self.adapter_for(starting_format(self.options, self.pixel_spec, pixels))
        largest = max(sought.shape[0] * sought.shape[1] for sought in x)
        return Restored(adapter, PixelsCodec(audited.features, largest, adapter.cost), x)
