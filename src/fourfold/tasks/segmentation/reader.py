"""The subject of an audit of a segmenter."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fourfold.core.settings import Settings
from fourfold.core.subject import Bench, Examples, Grader, Subject
from fourfold.data.dataset import Answered, Dataset
from fourfold.data.images import Shape
from fourfold.data.images.decode import BadImage
from fourfold.data.images.table import ImageTable
from fourfold.data.source import PolarsSource
from fourfold.data.tally import UNKNOWN
from fourfold.data.target import Target
from fourfold.errors import InputError, listing
from fourfold.inputs.image.pixels import with_pixels
from fourfold.inputs.image.reader import open_image_tables, with_digests
from fourfold.models.engine import Engine
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Evidence, Gallery
from fourfold.runner.pixel_trials import mask_trial
from fourfold.runner.prepare import Prepared, Progress, Tables, graded, pick
from fourfold.stats.arrays import Floats, Ints, Items, as_objects
from fourfold.stats.sampling import draw, generator
from fourfold.tasks.segmentation.classes import legend_of, name_classes
from fourfold.tasks.segmentation.overlap import Legend
from fourfold.tasks.segmentation.scenes import Prompting, Scenes, prompted, read_prompting, read_scenes
from fourfold.tasks.segmentation.segmenters import Segmenter
from fourfold.tasks.segmentation.segmenters.load import Wanted, load_segmenter
from fourfold.tasks.segmentation.space import MaskSpace, SceneCodec

_GLANCE, _SHOWN = 50, 7
_FOR_CLASSIFIERS = ("label", "decision", "score", "threshold", "top", "positive", "favorable", "trainer")


def prepare(settings: Settings, progress: Progress, answer_train: bool) -> Prepared:
    _check(settings)
    tables, [table, *_] = open_image_tables(settings)
    tables = tables._replace(roles=replace(tables.roles, label=None, kind="quality"))
    how, typical = read_prompting(settings.prompt, table.source), _typical(table, settings, progress)
    progress("Loading the model", 0)
    wanted = Wanted(typical, settings.prompt is not None, how.union, settings.model_output, settings.device)
    loaded = load_segmenter(settings.model, settings.trust_pickle, wanted)
    prepared = with_pixels(
        settings,
        loaded.spec,
        lambda pixels: _with_segmenter(settings, tables, table, how, typical, loaded.taking(pixels), progress),
        lambda prepared: mask_trial(prepared, lambda pixels: loaded.taking(pixels).adapter),
        progress,
    )
    return with_digests(prepared, table)


def _with_segmenter(
    settings: Settings,
    tables: Tables,
    table: ImageTable,
    how: Prompting,
    typical: Shape,
    segmenter: Segmenter,
    progress: Progress,
) -> Prepared:
    adapter = replace(segmenter.adapter, timeout=settings.model_timeout)
    notes, about_model = list[str](), list[str]()
    rows = pick(table.source, settings, adapter.cost)
    if len(rows) < table.source.height:
        notes.append(f"The model answered a random sample of {len(rows):,} images, and the audit is of those.")
    read = read_scenes(table, rows, settings, how.column, progress("Reading the images", len(rows)))
    if settings.image_size and (others := read.sizes.total() - read.sizes[typical]):
        notes.append(f"{others:,} images were resized to {typical[1]} × {typical[0]}, as --image-size asks.")
    read = prompted(read, how, settings, about_model) if segmenter.prompted else read

    largest = max(height * width for height, width in (scene.shape for scene in read.scenes))
    codec = SceneCodec([table.image, *filter(None, [how.column])], largest, adapter.cost)
    model = Model(adapter, codec, Target(kind="quality"), "mask")
    answers = Engine(model).ask(as_objects(read.scenes), progress("Asking the model", len(read.scenes)))
    if (output := segmenter.reader.output) in ("probability", "logit") and not settings.model_output:
        about_model.append(f"A lone map of its scores was read as the foreground's {output}; --model-output sets that.")
    model = replace(model, adapter=replace(adapter, notes=[*adapter.notes, *about_model]))

    warnings = list(read.warnings)
    space, x = _grade(read, _made(answers), segmenter, settings, typical, notes, warnings)
    examples = Examples(x, np.full(len(x), UNKNOWN), np.full(len(x), np.nan), read.rows + 1, answers)
    # With nothing to find, an empty answer has no IoU, so such an image can neither hold nor tip.
    useful = np.array([own.has_foreground for own in space.clean])
    if not useful.any():
        raise InputError(
            "every mask is all background, so no IoU is defined; check --mask and --ignore-label"
            if space.has_truth
            else "the model finds nothing in any image, so there is no mask to compare with; give true ones (--mask), "
            "and any normalization that it needs (--pixel-range, --pixel-mean, --pixel-std)"
        )
    bench = Bench(model, space, examples[useful], None, _grader(space, int((~useful).sum())))
    profile = _profile(space, bench.examples, settings.seed)
    data = _dataset(tables, read.rows, space)
    if tables.train:
        warnings.append("--train was not used: no check of a segmenter reads its training images.")
    subject = Subject(data, bench, None, profile, space.has_truth)
    return Prepared(subject, tables.source, tables.roles, notes, warnings, read.left_out)


def _check(settings: Settings) -> None:
    if settings.model is None:
        raise InputError("an audit of segmentation needs the model; add --model")
    if stray := next((name for name in _FOR_CLASSIFIERS if getattr(settings, name)), None):
        fix = "name the true masks with --mask" if stray == "label" and not settings.mask else "leave it out"
        raise InputError(f"--{stray} has no meaning for a segmenter; {fix}")
    if settings.task not in (None, "segmentation"):
        raise InputError(f"--mask is for segmentation, not {settings.task}; leave out --task or --mask")
    if settings.model_output == "value":
        raise InputError("a segmenter's --model-output is label, probability or logit; choose one, or leave it out")
    if len(settings.classes) == 1:
        raise InputError(f"--classes lists {listing(settings.classes)}; name every class, the background first")


def _typical(table: ImageTable, settings: Settings, progress: Progress) -> Shape:
    """The size of a middling image, which sets the model's cost and the levels of blur."""
    rows, sizes = draw(table.source.height, _GLANCE, generator(0, "images")), Counter[Shape]()
    for reference in table.references(rows):
        with suppress(BadImage):
            sizes[reference.size()] += 1
    if not sizes:
        # This raises, and says why, before a model has been loaded in vain.
        read_scenes(table, rows, settings, None, progress("Reading the images", len(rows)))
    if settings.image_size:
        return settings.image_size[1], settings.image_size[0]
    return sorted(sizes.elements(), key=lambda size: (min(size), size))[sizes.total() // 2]


def _made(answers: Predictions) -> Items:
    if answers.outputs is None:
        raise LookupError("these answers hold no masks")
    return answers.outputs


def _grade(
    read: Scenes,
    made: Items,
    segmenter: Segmenter,
    settings: Settings,
    typical: Shape,
    notes: list[str],
    warnings: list[str],
) -> tuple[MaskSpace, Items]:
    """Gives each scene the mask that it is graded by, now that the model has shown what classes it knows."""
    names: Sequence[str] = settings.classes or segmenter.adapter.classes or ()
    known, answered = segmenter.reader.classes or len(names) or None, {mask.largest for mask in made}
    if settings.classes and known and (known != len(names) or max(answered - {255}, default=0) >= known):
        count = max(known, max(answered) + 1)
        raise InputError(f"--classes lists {len(names)} classes and the model has {count}; name each, from class 0")
    ignored = settings.ignore_label
    legend = legend_of(read.values, answered, known, ignored, notes, warnings) if read.masks else Legend(ignored)
    scenes = [
        scene.graded_by(legend.truth(read.mask(at) if read.masks else made[at].unpack()))
        for at, scene in enumerate(read.scenes)
    ]
    space = MaskSpace(typical, legend, has_truth=bool(read.masks))
    clean = [space.overlap(scene, mask) for scene, mask in zip(scenes, made, strict=True)]
    numbers = {*range(known or 0), *(number for own in clean for number in own.classes.tolist())}
    numbers -= set(ignored) if legend.foreground is None else set()
    return replace(space, names=name_classes(numbers, names, settings.class_names), clean=clean), as_objects(scenes)


def _dataset(tables: Tables, rows: Ints, space: MaskSpace) -> Dataset:
    """With no true masks there is no quality to count: against itself, every mask is perfect."""
    if space.has_truth:
        return graded(tables, rows, np.array([own.iou for own in space.clean]))
    source, answered = tables.source, Answered(Target(kind="quality"), rows + 1, None, tables.source.columns)
    return Dataset(PolarsSource(source.take(rows, source.columns), source.reading, source.kind), tables.roles, answered)


def _grader(space: MaskSpace, empty: int) -> Grader:
    def grade(examples: Examples, answers: Predictions) -> Floats:
        return np.array([space.overlap(*pair).iou for pair in zip(examples.x, _made(answers), strict=True)])

    notes = ["A mask is right if its IoU, the mean over the foreground classes in the image, is at least a half."]
    if not space.has_truth:
        notes.append(
            "With no true masks, each is compared with the model's own on the clean image: this shows how steady "
            "the model is, not whether it is right."
        )
    if empty:
        notes.append(f"Images with no foreground to find ({empty:,}) were not tried.")
    return Grader(grade, "IoU" if space.has_truth else "IoU with its own clean mask", notes)


def _profile(space: MaskSpace, examples: Examples, seed: int) -> list[Evidence]:
    shown = examples[draw(len(examples), _SHOWN, generator(seed, "samples"))]
    pictures = [
        space.show(scene, made, f"Row {number:,}", f"IoU {space.overlap(scene, made).iou:.0%}" * space.has_truth)
        for scene, made, number in zip(shown.x, _made(shown.answers), shown.numbers, strict=True)
    ]
    return [Gallery(title="Sample images", caption=f"At random. {space.key}", pictures=pictures, about_data=True)]
