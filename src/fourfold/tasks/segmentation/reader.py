"""Reading images with their masks and prompts, and grading a segmenter's masks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fourfold.core.reader import Encoded, InputReader, Prepared, Remarks, Tables
from fourfold.core.subject import Bench, Examples, Grader, Subject
from fourfold.core.task import InputKind
from fourfold.data.images import Shape
from fourfold.data.source import Source
from fourfold.errors import InputError, listing
from fourfold.inputs.image.profile import size_in_words
from fourfold.inputs.image.reader import ImageReader
from fourfold.inputs.image.scenes import middling_shape
from fourfold.models.adapter import Adapter
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Evidence, Gallery
from fourfold.record.pixels import PixelFormat
from fourfold.stats.arrays import Floats, Ints, Items, as_objects
from fourfold.stats.sampling import generator, sample_indices
from fourfold.tasks.graded import OpaqueReader, opaque_examples, outputs_of, quality_dataset
from fourfold.tasks.segmentation.classes import legend_of, name_classes
from fourfold.tasks.segmentation.overlap import Legend
from fourfold.tasks.segmentation.scenes import Prompting, Scenes, read_prompting, read_scenes, with_prompts
from fourfold.tasks.segmentation.segmenters import Segmenter
from fourfold.tasks.segmentation.segmenters.load import SegmenterRequest, load_segmenter
from fourfold.tasks.segmentation.space import MaskSpace, SceneCodec
from fourfold.tasks.segmentation.task import SegmentationOptions

_MAX_SHOWN = 7


class SceneReader(ImageReader):
    """Each image keeps its own size, and comes with its true mask and its prompts."""

    segmenter: Segmenter
    """The one that `adapter_for` made last. It learns the model's classes from the masks that it returns."""
    scenes: Scenes
    typical_shape: Shape
    """The size of a middling image, which sets the model's cost and the levels of blur."""
    _prompting: Prompting

    @property
    def mask_column(self) -> str | None:
        return self.settings.of(SegmentationOptions).mask

    def open_tables(self) -> Tables:
        tables = super().open_tables()
        return tables._replace(roles=replace(tables.roles, label=None))

    def load_model(self, tables: Tables) -> tuple[Adapter, Tables]:
        settings = self.settings
        prompt = settings.of(SegmentationOptions).prompt
        self._prompting = read_prompting(prompt, self.image_tables[0].source)
        self.typical_shape = self._find_typical_shape()
        self.progress("Loading the model", 0)
        is_prompted = prompt is not None
        wanted = SegmenterRequest(
            self.typical_shape, is_prompted, self._prompting.union, settings.model_output, settings.device
        )
        loaded = load_segmenter(settings.model, settings.trust_pickle, wanted)

        def adapter_for(pixels: PixelFormat) -> Adapter:
            self.segmenter = loaded.taking(pixels)
            return self.segmenter.adapter

        self.pixel_spec = loaded.spec
        self.adapter_for = adapter_for
        return adapter_for(loaded.spec.default), tables

    def encode(
        self, adapter: Adapter, tables: Tables, sources: Sequence[Source], rows: Sequence[Ints], remarks: Remarks
    ) -> Encoded:
        scenes = self._read_scenes(rows[0], self._prompting.column)
        if self.options.shape and (resized := scenes.sizes.total() - scenes.sizes[self.typical_shape]):
            size = size_in_words(self.typical_shape)
            remarks.data_notes.append(f"{resized:,} images were resized to {size}, as --image-size asks.")
        ignored = self.settings.of(SegmentationOptions).ignore_label
        if self.segmenter.prompted:
            scenes = with_prompts(scenes, self._prompting, ignored, remarks.model_notes)
        self.scenes = scenes
        remarks.warnings += scenes.warnings
        remarks.left_out += scenes.left_out
        largest = max(scene.shape[0] * scene.shape[1] for scene in scenes.scenes)
        columns = [self.image_tables[0].image, *filter(None, [self._prompting.column])]
        space = MaskSpace(self.typical_shape, Legend(ignored))
        return Encoded(SceneCodec(columns, largest, adapter.cost), space, [as_objects(scenes.scenes)], [scenes.rows])

    def describe(self, prepared: Prepared) -> Prepared:
        return self.with_digests(prepared)

    def _read_scenes(self, rows: Ints, prompt_column: str | None) -> Scenes:
        advance = self.progress("Reading the images", len(rows))
        return read_scenes(self.image_tables[0], rows, self.settings, prompt_column, advance)

    def _find_typical_shape(self) -> Shape:
        shape = middling_shape(self.image_tables[0])
        if shape is None:
            # This raises, and says why, before a model has been loaded in vain.
            shape = self._read_scenes(np.arange(self.image_tables[0].source.height), None).scenes[0].shape
        return self.options.shape or shape


class MaskReader(OpaqueReader[SceneReader]):
    output = "mask"
    describe_quality = "an IoU of {:.0%}"

    @classmethod
    def input_reader(cls, kind: InputKind) -> type[InputReader]:
        return SceneReader

    def check_settings(self) -> None:
        super().check_settings()
        settings = self.settings
        if settings.label:
            fix = "leave it out" if self.inputs.mask_column else "name the true masks with --mask"
            raise InputError(f"--label does not apply to segmentation; {fix}")
        if settings.model_output == "value":
            raise InputError("a segmenter's --model-output is label, probability or logit; choose one, or leave it out")
        if len(settings.classes) == 1:
            raise InputError(f"--classes lists {listing(settings.classes)}; name every class, the background first")

    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        output = self.inputs.segmenter.reader.output
        if output in ("probability", "logit") and not self.settings.model_output:
            note = f"A lone map of its scores was read as the foreground's {output}; --model-output sets that."
            model = replace(model, adapter=replace(model.adapter, notes=[*model.adapter.notes, note]))
        space, x = self._with_true_masks(outputs_of(predictions), remarks)
        rows = encoded.rows[0]
        # With nothing to find, an empty mask has no IoU, so such an image can neither hold nor tip.
        has_foreground = np.array([overlap.has_foreground for overlap in space.clean])
        if not has_foreground.any():
            raise _nothing_to_find(space)
        examples = opaque_examples(x, rows, predictions)[has_foreground]
        bench = Bench(model, space, examples, None, _grader(space, int((~has_foreground).sum())))
        # With no true masks there is no quality to count: against itself, every mask is perfect.
        quality = np.array([overlap.iou for overlap in space.clean]) if space.has_truth else None
        if tables.train:
            remarks.warnings.append("--train was not used: no check of a segmenter reads its training images.")
        profile = _profile(space, examples, self.settings.seed)
        return Subject(quality_dataset(tables, rows, quality), bench, None, profile, space.has_truth)

    def _with_true_masks(self, masks: Items, remarks: Remarks) -> tuple[MaskSpace, Items]:
        """Return the space, and each scene with the mask that grades it, now that the model has shown its classes."""
        settings = self.settings
        scenes = self.inputs.scenes
        segmenter = self.inputs.segmenter
        names: Sequence[str] = settings.classes or segmenter.adapter.classes or ()
        class_count = segmenter.reader.classes or len(names) or None
        predicted = {mask.largest for mask in masks}
        highest = max(predicted - {255}, default=0)
        if settings.classes and class_count and (class_count != len(names) or highest >= class_count):
            count = max(class_count, max(predicted) + 1)
            raise InputError(f"--classes lists {len(names)} classes and the model has {count}; name each, from class 0")
        ignored = settings.of(SegmentationOptions).ignore_label
        legend = Legend(ignored)
        if scenes.masks:
            legend = legend_of(scenes.values, predicted, class_count, ignored, remarks.data_notes, remarks.warnings)
        graded = [
            scene.graded_by(legend.truth(scenes.mask(index) if scenes.masks else masks[index].unpack()))
            for index, scene in enumerate(scenes.scenes)
        ]
        space = MaskSpace(self.inputs.typical_shape, legend, has_truth=bool(scenes.masks))
        clean = [space.overlap(scene, mask) for scene, mask in zip(graded, masks, strict=True)]
        numbers = {*range(class_count or 0), *(number for overlap in clean for number in overlap.classes.tolist())}
        if legend.foreground is None:
            numbers -= set(ignored)
        return replace(space, names=name_classes(numbers, names, settings.class_names), clean=clean), as_objects(graded)


def _nothing_to_find(space: MaskSpace) -> InputError:
    if space.has_truth:
        return InputError("every mask is all background, so no IoU is defined; check --mask and --ignore-label")
    return InputError(
        "the model finds nothing in any image, so there is no mask to compare with; give true ones (--mask), "
        "and any normalization that it needs (--pixel-range, --pixel-mean, --pixel-std)"
    )


def _grader(space: MaskSpace, without_foreground: int) -> Grader:
    def grade(examples: Examples, predictions: Predictions) -> Floats:
        return np.array([space.overlap(*pair).iou for pair in zip(examples.x, outputs_of(predictions), strict=True)])

    notes = ["A mask is right if its IoU, the mean over the foreground classes in the image, is at least a half."]
    if not space.has_truth:
        notes.append(
            "With no true masks, each is compared with the model's own on the clean image: this shows how steady "
            "the model is, not whether it is right."
        )
    if without_foreground:
        notes.append(f"Images with no foreground to find ({without_foreground:,}) were not tried.")
    return Grader(grade, "IoU" if space.has_truth else "IoU with its own clean mask", notes)


def _profile(space: MaskSpace, examples: Examples, seed: int) -> list[Evidence]:
    shown = examples[sample_indices(len(examples), _MAX_SHOWN, generator(seed, "samples"))]
    pictures = []
    for scene, mask, number in zip(shown.x, outputs_of(shown.answers), shown.numbers, strict=True):
        detail = f"IoU {space.overlap(scene, mask).iou:.0%}" if space.has_truth else ""
        pictures.append(space.show(scene, mask, f"Row {number:,}", detail))
    return [Gallery(title="Sample images", caption=f"At random. {space.key}", pictures=pictures, about_data=True)]
