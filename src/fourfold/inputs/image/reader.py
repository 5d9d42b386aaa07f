"""Reading images as a model's inputs."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import narwhals as nw
import numpy as np

from fourfold.core.reader import Encoded, InputReader, Prepared, Remarks, Restored, StoredInputs, Tables, Yardstick
from fourfold.core.subject import Split
from fourfold.data.files import ReadOptions
from fourfold.data.images import Shape
from fourfold.data.images.decode import BadImage, Reference
from fourfold.data.images.screen import screen
from fourfold.data.images.table import ImageTable, open_images
from fourfold.data.source import Source
from fourfold.data.values import key
from fourfold.errors import InputError
from fourfold.inputs.image.bit_depth import bits_premise, with_bits
from fourfold.inputs.image.kind import ImageInputOptions
from fourfold.inputs.image.pixels import calibrate_pixels, given_format, starting_format
from fourfold.inputs.image.profile import SampledImage, image_profile, size_in_words
from fourfold.inputs.image.space import ImageCodec, ImageSpace
from fourfold.inputs.image.store import decode_image
from fourfold.inputs.opening import open_tables, stored_strings
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.models.vision.classifier import load_image_classifier
from fourfold.models.vision.loaded import ImageModel
from fourfold.models.vision.pixels import PixelSpec
from fourfold.record.audit import ModelRecord, Record
from fourfold.record.pixels import PixelFormat
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import generator, sample_indices

_MAX_SAMPLED = 200


class ImageReader(InputReader):
    """The model is loaded before the images are decoded, since it may fix their size."""

    image_tables: list[ImageTable]
    """The way to the images of the data, and of any training data."""
    pixel_spec: PixelSpec
    """What the model shows about the pixels that it takes."""
    adapter_for: Callable[[PixelFormat], Adapter]
    """A function that returns the model, fed its pixels in this format."""
    _space: ImageSpace
    _why_this_size: str
    _sizes_read: Counter[Shape] | None = None

    @property
    def options(self) -> ImageInputOptions:
        return self.settings.of(ImageInputOptions)

    @property
    def mask_column(self) -> str | None:
        """A second column of images, which holds the truth of a task that labels pixels."""
        return None

    def open_tables(self) -> Tables:
        need("PIL", "an audit of images")
        options = self.options
        opened = self.image_tables = []

        def opener(data: object, reading: ReadOptions, role: str) -> Source:
            label = self.settings.label or (opened[0].label if opened else None)
            where = options.image, options.image_root
            table = open_images(data, reading, role, *where, label, self.mask_column, given_format(options))
            opened.append(with_bits(table, options.image_bits))
            return opened[-1].source

        tables = open_tables(self.settings, opener)
        roles = replace(tables.roles, image=opened[0].image, label=tables.roles.label or opened[0].label)
        return tables._replace(roles=roles)

    @cached_property
    def _sample(self) -> list[SampledImage]:
        """Some random images that can be opened."""
        table = self.image_tables[0]
        rows = sample_indices(table.source.height, _MAX_SAMPLED, generator(self.settings.seed, "images"))
        references = table.references(rows)
        sample = []
        for row, reference in zip(rows.tolist(), references, strict=True):
            with suppress(BadImage):
                sample.append(SampledImage(row, reference, reference.size()))
        if self.settings.model is not None and not sample:
            # This raises, and says why, before a model has been loaded in vain.
            screen(references, rows, table.source.reading.name, _decoded_shape)
        return sample

    def load_model(self, tables: Tables) -> tuple[Adapter, Tables]:
        sizes = Counter(image.shape for image in self._sample)
        self.progress("Loading the model", 0)
        classifier = self._load()
        self._space, self._why_this_size = _choose_size(self.options.shape, classifier, sizes)
        sized = classifier.adapt(self._space.shape)
        if classifier.names and not self.settings.classes:
            named, tables = _match_names(sized.adapter, tables, classifier.names)
            sized = replace(sized, adapter=named)
        self._space.follow(sized.adapter.placement)
        self.pixel_spec = sized.spec
        self.adapter_for = sized.taking
        return sized.adapter, tables

    def choose_input_format(
        self,
        adapter: Adapter,
        build: Callable[[Adapter], Prepared],
        yardstick_of: Callable[[Prepared], Yardstick | None],
    ) -> Prepared:
        depth = bits_premise((image.reference for image in self._sample), self.options.image_bits)
        if depth and depth.status == "open":
            # No format is tried yet. One might happen to brighten images that were read too dark, and get the credit.
            pixels = starting_format(self.options, self.pixel_spec)
            prepared = build(self.adapter_for(pixels))
            prepared = replace(prepared, pixels=None if pixels == self.pixel_spec.default else pixels)
        else:
            spec = self.pixel_spec
            prepared = calibrate_pixels(self.settings, spec, self.adapter_for, build, yardstick_of, self.progress)
        return prepared if depth is None else replace(prepared, premises=[depth, *prepared.premises])

    def encode(
        self, adapter: Adapter, tables: Tables, sources: Sequence[Source], rows: Sequence[Ints], remarks: Remarks
    ) -> Encoded:
        inputs = []
        kept = []
        screened = []
        for table, wanted in zip(self.image_tables, rows, strict=False):
            references = table.references(wanted)
            advance = self.progress("Reading the images", len(wanted))
            name = table.source.reading.name
            screened.append(screen(references, wanted, name, _decoded_shape, advance, self.settings.redact))
            inputs.append(references[screened[-1].good])
            kept.append(wanted[screened[-1].good])
            remarks.warnings += screened[-1].warnings
        remarks.left_out += screened[0].left_out
        self._sizes_read = screened[0].sizes
        sizes = sum((result.sizes for result in screened), Counter[Shape]())
        shape = self._space.shape
        if resized := sizes.total() - sizes[shape]:
            size = f"{size_in_words(shape)}, {self._why_this_size}"
            remarks.data_notes.append(f"{resized:,} of {sizes.total():,} images were resized to {size}.")
        return Encoded(ImageCodec(self._space, [self.image_tables[0].image], adapter.cost), self._space, inputs, kept)

    def splits(self, tables: Tables) -> list[Split]:
        pairs = zip(super().splits(tables), self.image_tables, strict=True)
        return [replace(split, images=images) for split, images in pairs]

    def describe(self, prepared: Prepared) -> Prepared:
        if not self._sample:
            prepared.warnings.append("No image could be opened, so none is shown; give their place with --image-root.")
        sizes = self._sizes_read or Counter(image.shape for image in self._sample)
        # Only a class or a number makes a caption.
        label = None if prepared.roles.kind == "quality" else prepared.roles.label
        profile = image_profile(replace(prepared, roles=replace(prepared.roles, label=label)), self._sample, sizes)
        subject = replace(prepared.subject, profile=profile)
        return self.with_digests(replace(prepared, subject=subject))

    def with_digests(self, prepared: Prepared) -> Prepared:
        """Return the subject with a way to tell copies of an image, which the table's names and row numbers do not."""
        table = self.image_tables[0]
        return replace(prepared, subject=replace(prepared.subject, image_digest=table.finder(table.image).digest))

    def restore(self, record: Record, audited: ModelRecord, inputs: StoredInputs) -> Restored:
        images = [decode_image(uri) for uri in stored_strings(audited, inputs)]
        if len({image.shape for image in images}) > 1 or images[0].shape[2:] != (3,) or images[0].dtype != np.float32:
            raise InputError("the record is damaged at its stored images; run the audit again")
        classifier = self._load()
        shape = images[0].shape[:2]
        if classifier.shape and classifier.shape != shape and not classifier.resizes:
            raise InputError(
                f"the model takes images of {size_in_words(classifier.shape)}, and the record holds images of "
                f"{size_in_words(shape)}; resizing would undo the attacks, so audit this model afresh"
            )
        sized = classifier.adapt(shape)
        pixels = audited.pixels
        if pixels is not None and not (audited.sha256 and audited.sha256 == sized.adapter.sha256):
            pixels = sized.spec.inherit(pixels, same_kind=audited.kind == sized.adapter.kind)
        adapter = sized.taking(starting_format(self.options, sized.spec, pixels))
        if classifier.names and not self.settings.classes:
            adapter = replace(adapter, classes=spelled_like(record.outcome.classes, classifier.names))
        return Restored(adapter, ImageCodec(ImageSpace(shape), audited.features, adapter.cost), np.stack(images))

    def _load(self) -> ImageModel:
        return load_image_classifier(self.settings.model, self.settings.trust_pickle, self.settings.device)


def _decoded_shape(reference: Reference) -> Shape:
    height, width, _ = reference.read().shape
    return height, width


def _choose_size(asked: Shape | None, classifier: ImageModel, sizes: Counter[Shape]) -> tuple[ImageSpace, str]:
    """Return the space of the one size that every image is brought to, and the reason for that size."""
    native = classifier.shape
    commonest = max(sizes, key=lambda size: (sizes[size], size))
    if asked:
        if native and native != asked and not classifier.resizes:
            raise InputError(
                f"the model takes images of {size_in_words(native)}, not {size_in_words(asked)}; leave out --image-size"
            )
        return ImageSpace(asked, classifier.crops), "as --image-size asks"
    if native and classifier.resizes and len(sizes) == 1 and np.prod(commonest) <= 2 * np.prod(native):
        return ImageSpace(commonest, classifier.crops), "the commonest size"
    if native:
        return ImageSpace(native, classifier.crops), "the model's own size"
    return ImageSpace(commonest), "the commonest size; choose another with --image-size"


def _match_names(adapter: Adapter, tables: Tables, names: Sequence[str]) -> tuple[Adapter, Tables]:
    """Return the model with its classes spelled as the labels are.

    Labels may be a model's names for its classes, the first of their synonyms ("tench, Tinca tinca"), or numbers.
    """
    roles = tables.roles
    numbers = [str(number) for number in range(len(names))]
    labels: Iterable[object] = []
    if roles.label and roles.kind != "quality":
        labels = tables.source.count([roles.label], {"truth": nw.col(roles.label)}, {})["truth"]
    classes = spelled_like(labels, names)
    short_names = spelled_like([], names)
    # A data set that names its numbered labels need not number them as the model does.
    label_by_name = {key(name): label for label, name in roles.class_names.items()}
    as_named = spelled_like(label_by_name, names)
    if classes == numbers and len(label_by_name) > 1 and label_by_name.keys() <= set(map(key, as_named)):
        classes = [label_by_name.get(key(name), name) for name in as_named]
    elif classes == numbers != short_names:
        adapter = replace(adapter, by_position=True)
        roles = replace(roles, class_names=dict(zip(numbers, short_names, strict=True)) | dict(roles.class_names))
    return replace(adapter, classes=classes), tables._replace(roles=roles)


def spelled_like(labels: Iterable[object], names: Sequence[str]) -> list[str]:
    """Return a model's classes in the spelling that matches the most labels, or else by their first synonyms."""
    keys = {key(label) for label in labels} - {None}
    first_synonyms = _distinct([name.partition(",")[0] for name in names])
    spellings = [first_synonyms, _distinct(names), list(map(str, range(len(names))))]
    return max(spellings, key=lambda spelling: len(keys & set(map(key, spelling))))


def _distinct(names: Sequence[str]) -> list[str]:
    """Return the names with repeated ones numbered. ImageNet has two cranes: a bird and a machine."""
    counts = Counter(map(key, names))
    return [name if counts[key(name)] == 1 else f"{name} ({number})" for number, name in enumerate(names)]
