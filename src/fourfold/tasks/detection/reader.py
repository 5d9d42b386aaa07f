"""Setting a detector's boxes against the annotations, whether they come from a model or from its saved results."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fourfold.core.reader import Encoded, InputReader, Remarks, ReplayedPair, Restored, Tables
from fourfold.core.subject import Bench, Examples, Grader, Subject
from fourfold.core.task import InputKind
from fourfold.data.dataset import Dataset
from fourfold.data.images.decode import BadImage
from fourfold.errors import InputError
from fourfold.models.extras import need
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, ModelRecord, Record
from fourfold.record.evidence import Evidence, Gallery, Picture
from fourfold.stats.arrays import Floats, Ints, Items
from fourfold.stats.sampling import generator, sample_indices
from fourfold.tasks.detection.boxes import RawDetections
from fourfold.tasks.detection.coco.annotations import Annotations
from fourfold.tasks.detection.coco.document import open_document
from fourfold.tasks.detection.coco.results import read_results
from fourfold.tasks.detection.coco.tables import has_files
from fourfold.tasks.detection.conventions import Conventions, Stated, classes_by_name, settle_conventions
from fourfold.tasks.detection.drawing import KEY, draw_boxes
from fourfold.tasks.detection.evaluation import DetectionSubject, Evaluation
from fourfold.tasks.detection.inputs import CocoReader
from fourfold.tasks.detection.matching import OperatingPoint, f1_by_image
from fourfold.tasks.detection.one_object import ObjectModel
from fourfold.tasks.detection.premises import DEFAULT_THRESHOLD, audited_images, finds_something, operating_point
from fourfold.tasks.detection.space import BoxSpace, of_one_image
from fourfold.tasks.graded import OpaqueReader, outputs_of, quality_dataset

_INAPPLICABLE = (
    *("label", "decision", "score", "score_order", "top", "positive", "favorable", "blank_decision", "trainer"),
    *("model_output", "group_probabilities"),
)
_MAX_SHOWN = 6
_OBJECT_COUNTS = (1, 2, 3, 5, 9, 17)
"""Members are matched with non-members by their number of objects, in the bands that begin at these."""


class DetectionReader(OpaqueReader[CocoReader]):
    reads_training_rows = True
    inapplicable = _INAPPLICABLE
    min_predicted = 100
    describe_quality = "a mean F1 of {:.0%}"

    @classmethod
    def input_reader(cls, kind: InputKind) -> type[InputReader]:
        return CocoReader

    def check_settings(self) -> None:
        settings = self.settings
        options = self.inputs.detection_options
        if (settings.model is None) == (options.detections is None):
            raise InputError("give the detector with --model, or else its saved results with --detections")
        if stray := next((name for name in _INAPPLICABLE if getattr(settings, name)), None):
            raise InputError(f"--{stray.replace('_', '-')} does not apply to object detectors; leave it out")
        if len(settings.threshold) > 1:
            raise InputError("a detector is audited at one --threshold; the report draws its recall at the others")
        if options.unlisted and settings.model is not None:
            raise InputError("--unlisted is about saved results, and a model sees every image; leave it out")

    def without_model(self, tables: Tables, cut_at_median: bool) -> Subject:
        truth = self.inputs.annotations[0]
        document = open_document(self.inputs.detection_options.detections, "--detections", self.settings.encoding)
        results = read_results(document, truth)
        raw = results.detections
        digest = document.digest(raw.image, raw.boxes, raw.scores, raw.labels.astype(str))
        name = document.name.strip('"') if document.sha256 else "in memory"
        reading = tables.source.reading
        tables.source.reading = reading.model_copy(
            update={"how": reading.how | {"results": f"{name} (SHA-256 {digest})"}}
        )
        remarks = self.inputs.remarks = Remarks(data_notes=document.log.notes, warnings=results.warnings)
        rows = audited_images(results, truth, self.settings, remarks)
        stated = self.inputs.stated(results.class_names, is_saved=True)
        return self._subject(raw, truth, stated, rows, tables, remarks)[0]

    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        rows = encoded.rows[0]
        x = encoded.inputs[0]
        truth = self.inputs.annotations[0]
        sizes = truth.sizes.copy()
        sizes[rows] = [scene.shape[::-1] for scene in x]
        raw = RawDetections.join(list(outputs_of(predictions)), rows)
        stated = self.inputs.stated(self.inputs.class_names)
        subject, conventions = self._subject(raw, replace(truth, sizes=sizes), stated, rows, tables, remarks)
        point = subject.evaluation.point
        space = BoxSpace(self.inputs.typical_shape, truth.categories, conventions, point)
        grader = Grader(space.grade, "F1 of the boxes", [])
        model = replace(model, threshold=point.threshold)
        return replace(
            subject, bench=Bench(model, space, _examples(x, rows, predictions), None, grader, loss=space.loss)
        )

    def training_examples(self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables) -> Examples:
        return _examples(encoded.inputs[1], encoded.rows[1], predictions)

    def _subject(
        self, raw: RawDetections, truth: Annotations, stated: Stated, rows: Ints, tables: Tables, remarks: Remarks
    ) -> tuple[DetectionSubject, Conventions]:
        """Return the subject of these rows of the table of images, without a model, and how the boxes were read."""
        objects = truth.objects
        is_audited = np.isin(objects.image, rows) & ~objects.is_crowd
        if not is_audited.any():
            raise InputError("none of the images that could be audited has an object; give more annotated images")
        conventions = settle_conventions(raw, truth, stated, remarks)
        detections = conventions.read(raw, truth.sizes)
        point = operating_point(self.settings, raw.scores, remarks)
        evaluation = Evaluation(truth.categories, objects, detections, point, truth.tie_ranks)
        remarks.premises.append(finds_something(evaluation, rows))
        quality = f1_by_image(evaluation.matched, detections, objects, evaluation.image_count)
        has_images = has_files(self.inputs.image_tables[0])
        subject = DetectionSubject(
            quality_dataset(tables, rows, quality[rows], truth.categories),
            train=tables.train,
            profile=self._galleries(evaluation, truth, rows, quality) if has_images else [],
            has_truth=True,
            nested=self._objects_dataset(evaluation, np.flatnonzero(is_audited), remarks),
            digest=tables.source.reading.sha256,
            evaluation=evaluation,
            has_images=has_images,
        )
        return subject, conventions

    def _objects_dataset(self, evaluation: Evaluation, rows: Ints, remarks: Remarks) -> Dataset | None:
        if (tables := self.inputs.object_tables) is None:
            return None
        data = quality_dataset(tables, rows, evaluation.matched.is_found[rows].astype(np.float64))
        remarks.premises += data.premises
        remarks.data_notes += data.notes
        return data

    def _galleries(self, evaluation: Evaluation, truth: Annotations, rows: Ints, quality: Floats) -> list[Evidence]:
        """Return random images, and those with the lowest F1. Nothing shows a misreading sooner than its boxes."""
        need("PIL", "drawing the boxes")
        rng = generator(self.settings.seed, "samples")
        shuffled = rng.permutation(rows[quality[rows] < 1])
        worst = shuffled[np.argsort(quality[shuffled], kind="stable")[:_MAX_SHOWN]]
        chosen: Mapping[tuple[str, str], Ints] = {
            ("Sample images", "At random."): rows[sample_indices(len(rows), _MAX_SHOWN, rng)],
            (
                "The worst images",
                "Those with the lowest F1. A false box may be on an object that nobody annotated.",
            ): worst,
        }
        return [
            Gallery(title=title, caption=f"{caption} {KEY}", pictures=pictures, about_data=True)
            for (title, caption), shown in chosen.items()
            if (pictures := self._pictures(evaluation, truth, np.sort(shown)))
        ]

    def _pictures(self, evaluation: Evaluation, truth: Annotations, rows: Ints) -> list[Picture]:
        pictures = []
        references = self.inputs.image_tables[0].references(rows)
        boxes = zip(evaluation.detections.split(rows), evaluation.objects.split(rows), strict=True)
        for row, reference, (detections, objects) in zip(rows.tolist(), references, boxes, strict=True):
            with suppress(BadImage):
                pixels = reference.read()
                if not (np.abs(truth.sizes[row] - pixels.shape[1::-1]) > 1).any():
                    both = of_one_image(detections), of_one_image(objects)
                    pictures.append(draw_boxes(pixels, *both, evaluation.point, f"Image {row + 1:,}"))
        return pictures

    def reconnect(self, record: Record, audited: ModelRecord, restored: Restored) -> Model:
        inputs = self.inputs
        stated = inputs.stated(inputs.class_names)
        stored = inputs.stored_conventions
        categories = record.outcome.classes
        by_name = classes_by_name(
            categories, stated._replace(class_names=dict(zip(categories, categories, strict=True))), {}
        )
        classes = classes_by_name(categories, stated, {**by_name, **stored.classes})
        box_format = "xyxy" if inputs.pixel_spec.source == "processor" else stated.box_format or stored.box_format
        threshold = DEFAULT_THRESHOLD if audited.threshold is None else audited.threshold
        point = OperatingPoint(threshold, inputs.detection_options.iou)
        space = BoxSpace(inputs.typical_shape, categories, Conventions(box_format, classes), point)
        return ObjectModel.of(super().reconnect(record, audited, restored), space)

    def compare(self, example: Counterexample, model: Model, both: Predictions) -> ReplayedPair:
        before, after = (model.target.classes[decision] for decision in both.decisions)
        is_as_before = before == example.decision_before
        return ReplayedPair((before, after), is_as_before and before != after, is_as_before)


def _examples(x: Items, rows: Ints, predictions: Predictions) -> Examples:
    counts = [np.count_nonzero(~scene.objects.is_crowd) for scene in x]
    bands = np.searchsorted(_OBJECT_COUNTS, counts, "right")
    return Examples(x, bands, bands.astype(np.float64), rows + 1, predictions)
