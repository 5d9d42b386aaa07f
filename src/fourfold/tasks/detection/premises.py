"""The premises about a detector's scores and the completeness of its results."""

import numpy as np

from fourfold.core.reader import Remarks
from fourfold.core.settings import Settings
from fourfold.errors import InputError
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Floats, Ints
from fourfold.tasks.detection.coco.annotations import Annotations
from fourfold.tasks.detection.coco.results import SavedResults
from fourfold.tasks.detection.evaluation import Evaluation
from fourfold.tasks.detection.matching import OperatingPoint
from fourfold.tasks.detection.task import DetectionOptions

DEFAULT_THRESHOLD = 0.5
_MIN_RECALL = 0.05
_MIN_SCORES = 30
"""With fewer scores, the lowest says little of where they were cut."""
_UNCUT = 0.1
"""Results whose lowest score is under this were saved for mAP, and then hold some box for nearly every image."""
_MAX_UNLISTED = {"uncut": 0.25, "cut": 0.5}


def operating_point(settings: Settings, scores: Floats, remarks: Remarks) -> OperatingPoint:
    """Return the threshold and the IoU, and remark on scores that were cut before they were handed over."""
    threshold = settings.threshold[0] if settings.threshold else DEFAULT_THRESHOLD
    point = OperatingPoint(threshold, settings.of(DetectionOptions).iou)
    if not len(scores):
        return point
    lowest, highest = float(scores.min()), float(scores.max())
    span = f"the detector's scores run from {lowest:.3g} to {highest:.3g}"
    if not settings.threshold and (lowest < 0 or highest > 1 + 1e-6):
        raise InputError(f"{span}, so they are no probabilities; say from which a box is acted on with --threshold")
    if settings.threshold and threshold > max(highest, 1):
        raise InputError(f"--threshold is {threshold:g}, and {span}; give a threshold on that scale")
    if threshold < 1 < highest / 2 and settings.threshold and lowest >= 1:
        raise InputError(f"--threshold is {threshold:g}, and {span}; give a threshold on that scale")
    if len(scores) < _MIN_SCORES or not _UNCUT <= lowest < highest <= 1:
        return point
    remarks.warnings.append(
        f"No box has a score under {lowest:.2f}. If lower ones were dropped, mAP is too low, and is comparable only "
        "with results that were cut at the same score; benchmarks keep scores down to 0.001."
    )
    # Scores that reach right down to their lowest were cut there. Otherwise the detector is simply sure of itself.
    is_cut = np.mean(scores < lowest + 0.02) >= 0.005 and np.count_nonzero(scores < lowest + 0.02) >= 3
    if settings.threshold and is_cut and lowest > threshold + 0.02:
        remarks.premises.append(
            Premise(
                id="score_cut",
                status="open",
                sentence=f"The threshold is {threshold:g}, but the boxes seem to have been cut at {lowest:.2f}, so "
                "objects that it would find may be counted as missed.",
                question="Were the boxes with lower scores dropped?",
                setting="threshold",
                answer=f"Save them too, or audit with --threshold {np.floor(100 * lowest) / 100:g}.",
                scope=[Scope(check="fairness.*"), Scope(check="robustness.*")],
                explains_failure=True,
            )
        )
    return point


def audited_images(results: SavedResults, truth: Annotations, settings: Settings, remarks: Remarks) -> Ints:
    """Return the images that the detector is taken to have seen. COCO results cannot say that it found nothing."""
    everyone = np.arange(len(truth.image_ids))
    answer = settings.of(DetectionOptions).unlisted
    with_objects = np.unique(truth.objects.image)
    unlisted = len(np.setdiff1d(with_objects, results.listed))
    sentence = f"The results hold no box for {unlisted:,} of the {len(with_objects):,} images that have objects"
    if answer == "skip":
        if not np.isin(truth.objects.image[~truth.objects.is_crowd], results.listed).any():
            raise InputError("the results hold no box for any image that has an object; leave out --unlisted skip")
        sentence = f"The {len(everyone) - len(results.listed):,} images that the results do not list were left out."
        remarks.premises.append(
            Premise(id="unlisted_images", status="given", sentence=sentence, setting="unlisted", stated=True)
        )
        return results.listed
    scores = results.detections.scores
    if not unlisted or not len(scores):
        return everyone
    is_suspect = unlisted > _MAX_UNLISTED["uncut" if scores.min() < _UNCUT else "cut"] * len(with_objects)
    if answer or not is_suspect:
        remarks.data_notes.append(f"{sentence}, which count as missed.")
        return everyone
    remarks.premises.append(
        Premise(
            id="unlisted_images",
            status="open",
            sentence=f"{sentence}. Those objects count as missed.",
            question="Was the detector run on every image?",
            setting="unlisted",
            answer="Add --unlisted empty if it was, or --unlisted skip to leave out the images that it never saw.",
            explains_failure=True,
        )
    )
    return everyone


def finds_something(evaluation: Evaluation, rows: Ints) -> Premise:
    """Return the premise that the model decides something. One that finds nothing is fair and robust."""
    is_counted = np.isin(evaluation.objects.image, rows) & ~evaluation.objects.is_crowd
    found = int(evaluation.matched.is_found[is_counted].sum())
    sentence = f"The detector finds {found:,} of the {is_counted.sum():,} objects."
    if found >= max(_MIN_RECALL * is_counted.sum(), 1):
        return Premise(id="decides", status="tested", sentence=sentence)
    scores = evaluation.detections.scores
    confident = int((scores >= evaluation.point.threshold).sum())
    question = "Are these the detector's boxes for these very images, in the images' own pixels?"
    setting = "box_format"
    answer = "Check the images' ids and sizes, --box-format and --class-map."
    if not len(scores):
        sentence += " It gives no box of any annotated category."
        setting = "class_map"
    elif confident < _MIN_RECALL * is_counted.sum():
        sentence += f" Only {confident:,} boxes have a score of {evaluation.point.threshold:g} or more."
        question = "From which score is a box acted on?"
        setting = "threshold"
        answer = "Give it with --threshold."
    return Premise(
        id="decides",
        status="open",
        sentence=sentence,
        question=question,
        setting=setting,
        answer=answer,
        scope=[Scope(check=f"{pillar}.*") for pillar in ("fairness", "robustness", "explainability")],
        explains_failure=True,
    )
