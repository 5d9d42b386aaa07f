"""The subject of an audit of an image classifier."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import narwhals as nw
import numpy as np

from fourfold.core.settings import Settings
from fourfold.data.files import ReadOptions
from fourfold.data.images import Shape
from fourfold.data.images.decode import BadImage, Reference
from fourfold.data.images.screen import screen
from fourfold.data.images.table import ImageTable, open_images
from fourfold.data.source import Source
from fourfold.data.values import key, text
from fourfold.errors import InputError
from fourfold.inputs.image.pixels import given_format, with_pixels
from fourfold.inputs.image.space import ImageCodec, ImageSpace, picture
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.models.load import name_classes
from fourfold.models.vision.classifier import load_classifier
from fourfold.models.vision.loaded import Classifier
from fourfold.record.evidence import Evidence, Gallery, Picture, Table
from fourfold.record.pixels import PixelFormat
from fourfold.runner.pixel_trials import image_trial
from fourfold.runner.prepare import Encoded, Prepared, Progress, Tables, open_tables, with_model, without_model
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import draw, generator

Glanced = Sequence[tuple[int, Reference, Shape]]
"""The row, reference and size of some random images."""
_GLANCE, _SHOWN, _SIZES_LISTED = 200, 12, 8


def open_image_tables(settings: Settings) -> tuple[Tables, list[ImageTable]]:
    """The tables, and the way to the images of the data and of any training data."""
    need("PIL", "an audit of images")
    opened: list[ImageTable] = []

    def opener(data: object, reading: ReadOptions, role: str) -> Source:
        label = settings.label or (opened[0].label if opened else None)
        where = settings.image, settings.image_root
        opened.append(open_images(data, reading, role, *where, label, settings.mask, given_format(settings)))
        return opened[-1].source

    tables = open_tables(settings, opener)
    roles = replace(tables.roles, image=opened[0].image, label=tables.roles.label or opened[0].label)
    return tables._replace(roles=roles), opened


def prepare(settings: Settings, progress: Progress, answer_train: bool) -> Prepared:
    tables, opened = open_image_tables(settings)
    return with_digests(_prepare(settings, tables, opened, progress, answer_train), opened[0])


def with_digests(prepared: Prepared, table: ImageTable) -> Prepared:
    """Return the subject with a way to tell copies of an image, which the table's names and row numbers do not."""
    return replace(prepared, subject=replace(prepared.subject, image_digest=table.finder(table.image).digest))


def _prepare(
    settings: Settings, tables: Tables, opened: Sequence[ImageTable], progress: Progress, answer_train: bool
) -> Prepared:
    glanced = _glance(opened[0], settings.seed, needed=settings.model is not None)
    sizes = Counter(size for _, _, size in glanced)
    if settings.model is None:
        if not tables.roles.outcome_columns:
            raise InputError("images alone leave nothing to audit; add --model, or a --label, --decision or --score")
        prepared = without_model(settings, tables)
        if not glanced:
            prepared.warnings.append("No image could be opened, so none is shown; give their place with --image-root.")
        return _with_profile(prepared, glanced, sizes)

    progress("Loading the model", 0)
    classifier = load_classifier(settings.model, settings.trust_pickle, settings.device)
    space, why = _space(settings, classifier, sizes)
    sized = classifier.adapt(space.shape)
    if classifier.names and not settings.classes:
        named, tables = _match_names(sized.adapter, tables, classifier.names)
        sized = replace(sized, adapter=named)
    found = list[Counter[Shape]]()

    def encoded(sources: Sequence[Source], picks: Sequence[Ints]) -> Encoded:
        inputs, kept, screened = [], [], []
        found.clear()
        for table, rows in zip(opened, picks, strict=False):
            references, advance = table.references(rows), progress("Reading the images", len(rows))
            screened.append(screen(references, rows, table.source.reading.name, _read, advance, settings.redact))
            inputs.append(references[screened[-1].good])
            kept.append(rows[screened[-1].good])
            found.append(screened[-1].sizes)
        warnings = [warning for each in screened for warning in each.warnings]
        codec = ImageCodec(space, [opened[0].image], sized.adapter.cost)
        return Encoded(codec, space, inputs, kept, warnings=warnings, left_out=screened[0].left_out)

    def adapter_for(pixels: PixelFormat) -> Adapter:
        return name_classes(sized.taking(pixels), settings.classes)

    names_classes = bool(settings.classes) or (sized.adapter.classes is not None and not sized.adapter.by_place)
    prepared = with_pixels(
        settings,
        sized.spec,
        lambda pixels: with_model(settings, tables, sized.taking(pixels), encoded, answer_train, progress),
        lambda prepared: image_trial(prepared, adapter_for, names_classes),
        progress,
    )
    every = sum(found, Counter[Shape]())
    if others := every.total() - every[space.shape]:
        prepared.notes.append(f"{others:,} of {every.total():,} images were resized to {_words(space.shape)}, {why}.")
    return _with_profile(prepared, glanced, found[0])


def _read(reference: Reference) -> Shape:
    height, width, _ = reference.read().shape
    return height, width


def _glance(table: ImageTable, seed: int, needed: bool) -> Glanced:
    rows, seen = draw(table.source.height, _GLANCE, generator(seed, "images")), []
    for row, reference in zip(rows.tolist(), references := table.references(rows), strict=True):
        with suppress(BadImage):
            seen.append((row, reference, reference.size()))
    if needed and not seen:
        # This raises, and says why, before a model has been loaded in vain.
        screen(references, rows, table.source.reading.name, _read)
    return seen


def _space(settings: Settings, classifier: Classifier, sizes: Counter[Shape]) -> tuple[ImageSpace, str]:
    """The one size that every image is brought to, and the reason for it."""
    own, commonest = classifier.shape, max(sizes, key=lambda size: (sizes[size], size))
    if settings.image_size:
        asked = settings.image_size[1], settings.image_size[0]
        if own and own != asked and not classifier.resizes:
            raise InputError(f"the model takes images of {_words(own)}, not {_words(asked)}; leave out --image-size")
        return ImageSpace(asked, classifier.crops), "as --image-size asks"
    if own and classifier.resizes and len(sizes) == 1 and np.prod(commonest) <= 2 * np.prod(own):
        return ImageSpace(commonest, classifier.crops), "the commonest size"
    if own:
        return ImageSpace(own, classifier.crops), "the model's own size"
    return ImageSpace(commonest), "the commonest size; choose another with --image-size"


def _match_names(adapter: Adapter, tables: Tables, names: Sequence[str]) -> tuple[Adapter, Tables]:
    """Labels may be a model's names for its classes, the first of their synonyms ("tench, Tinca tinca"), or numbers."""
    roles, numbers = tables.roles, [str(number) for number in range(len(names))]
    found: Iterable[object] = (
        tables.source.count([roles.label], {"truth": nw.col(roles.label)}, {})["truth"] if roles.label else []
    )
    classes, short = spelled_like(found, names), spelled_like([], names)
    # A data set that names its numbered labels need not number them as the model does.
    by_name = {key(name): label for label, name in roles.class_names.items()}
    called = spelled_like(by_name, names)
    if classes == numbers and len(by_name) > 1 and by_name.keys() <= set(map(key, called)):
        classes = [by_name.get(key(name), name) for name in called]
    elif classes == numbers != short:
        adapter = replace(adapter, by_place=True)
        roles = replace(roles, class_names=dict(zip(numbers, short, strict=True)) | dict(roles.class_names))
    return replace(adapter, classes=classes), tables._replace(roles=roles)


def spelled_like(labels: Iterable[object], names: Sequence[str]) -> list[str]:
    """A model's classes, in whichever spelling matches the most labels; failing any, by their first synonyms."""
    keys = {key(label) for label in labels} - {None}
    spellings = [_apart([name.partition(",")[0] for name in names]), _apart(names), list(map(str, range(len(names))))]
    return max(spellings, key=lambda spelling: len(keys & set(map(key, spelling))))


def _apart(names: Sequence[str]) -> list[str]:
    """ImageNet has two cranes: a bird and a machine."""
    counts = Counter(map(key, names))
    return [name if counts[key(name)] == 1 else f"{name} ({number})" for number, name in enumerate(names)]


def _with_profile(prepared: Prepared, glanced: Glanced, sizes: Counter[Shape]) -> Prepared:
    profile: list[Evidence] = []
    if pictures := _samples(prepared, glanced):
        caption = "Random images as they were given, from as many classes as fit."
        profile.append(Gallery(title="Sample images", caption=caption, pictures=pictures, about_data=True))
    if len(sizes) > 1:
        profile.append(
            Table(
                title="Image sizes",
                caption=f"The commonest of {len(sizes):,} sizes, among the {sizes.total():,} images opened.",
                columns=["Width × height", "Images"],
                rows=[[_words(size), count] for size, count in sizes.most_common(_SIZES_LISTED)],
                about_data=True,
            )
        )
    return replace(prepared, subject=replace(prepared.subject, profile=profile))


def _samples(prepared: Prepared, glanced: Glanced) -> list[Picture]:
    """One of each class, then a second of each, and so on."""
    label, names = prepared.roles.label, prepared.subject.data.target.names
    rows = np.array([row for row, _, _ in glanced], np.int64)
    labels = [text(value) for value in prepared.source.take(rows, [label])[label]] if label else [None] * len(rows)
    turns, taken = {}, Counter[str | None]()
    for at in generator(0, "samples").permutation(len(rows)).tolist():
        taken[labels[at]] += 1
        turns[at] = taken[labels[at]]
    pictures = []
    for at in sorted(sorted(turns, key=turns.__getitem__)[:_SHOWN], key=lambda at: labels[at] or ""):
        (row, reference, size), name = glanced[at], labels[at] or "no label"
        with suppress(BadImage):
            pictures.append(picture(reference.read(), names.get(name, name), f"row {row + 1:,}, {_words(size)}"))
    return pictures


def _words(shape: Shape) -> str:
    return f"{shape[1]} × {shape[0]}"
