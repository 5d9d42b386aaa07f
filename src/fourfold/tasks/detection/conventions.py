"""The premises that a detector's boxes and classes are read as it means them. Both are tested on the true boxes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np

from fourfold.core.reader import Remarks
from fourfold.data.values import key
from fourfold.errors import InputError, listing, quote, suggest
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Floats, Ints
from fourfold.tasks.detection.boxes import (
    Detections,
    RawDetections,
    describe_format,
    ranks_by_score,
    to_xywh,
)
from fourfold.tasks.detection.coco.annotations import Annotations
from fourfold.tasks.detection.matching import find_overlaps
from fourfold.tasks.detection.task import BoxFormat

UNKNOWN = -1
ClassTable = Mapping[str | None, int]
"""The index of the category that each of the detector's labels stands for, by the label's key."""
_MAX_IMAGES = 500
_MAX_BOXES = 30
"""So many of an image's best boxes are tried."""
_MIN_IOU = 0.5
_CLEAR_Z = 3.0
"""The z-score by which another reading must do better to be used: ten objects won, and none lost."""
_MIN_GAIN = 0.2
"""The share of its own fit by which another reading must lead to raise the question."""
_MIN_CONFUSED = 5
_MAX_NORMALISED = 2


@dataclass(frozen=True)
class Conventions:
    """How a detector writes boxes and classes."""

    box_format: BoxFormat
    classes: ClassTable

    def categories_of(self, raw: RawDetections) -> Ints:
        """Return each box's category, or UNKNOWN."""
        by_label = {label: self.classes.get(key(label), UNKNOWN) for label in set(raw.labels)}
        return np.fromiter(map(by_label.__getitem__, raw.labels), np.int64, len(raw))

    def convert(self, raw: RawDetections, sizes: Floats) -> Detections:
        """Return all the boxes in COCO's terms. `sizes` holds each image's width and height."""
        boxes = to_xywh(raw.boxes, self.box_format, sizes[raw.image], raw.scales)
        return Detections(raw.image, boxes, raw.scores, self.categories_of(raw))

    def read(self, raw: RawDetections, sizes: Floats) -> Detections:
        """Return those of the boxes whose class is one of the categories."""
        converted = self.convert(raw, sizes)
        return converted[converted.classes != UNKNOWN]


class Stated(NamedTuple):
    """What the user, the detector or its file's format says of the conventions."""

    usual_format: BoxFormat
    box_format: BoxFormat | None
    class_names: Mapping[str, str]
    """The name of each label, where the detector's classes have names."""
    class_map: Mapping[str, str]


class _Fit(NamedTuple):
    """By object, the best overlap with a box of any class, and the label of the surest box on it."""

    overlaps: Floats
    labels: Sequence[str | None]


def settle_conventions(raw: RawDetections, truth: Annotations, stated: Stated, remarks: Remarks) -> Conventions:
    """Return the conventions, and add their premises. Raise an InputError where two readings cannot be told apart."""
    images = np.unique(raw.image)
    images = images[:: len(images) // _MAX_IMAGES + 1]
    sample = raw[np.isin(raw.image, images)]
    sample = sample[ranks_by_score(sample.image, sample.scores) < _MAX_BOXES]
    tried = truth.objects[np.isin(truth.objects.image, images) & ~truth.objects.is_crowd]
    box_format, fit = _settle_format(sample, replace(truth, objects=tried), stated, remarks)
    pairs = [(key(label), code) for label, code in zip(fit.labels, tried.classes.tolist(), strict=True) if label]
    conventions = Conventions(box_format, _settle_classes(raw, Counter(pairs), truth, stated, remarks))
    _note_unshared_classes(raw, conventions, truth, stated, remarks)
    return conventions


def _fit(sample: RawDetections, truth: Annotations, box_format: BoxFormat) -> _Fit:
    boxes = np.nan_to_num(to_xywh(sample.boxes, box_format, truth.sizes[sample.image], sample.scales))
    classless = Detections(sample.image, boxes, sample.scores, np.zeros(len(sample), np.int64))
    pairs = find_overlaps(classless, replace(truth.objects, classes=0 * truth.objects.classes), _MIN_IOU)
    overlaps = np.zeros(len(truth.objects))
    np.maximum.at(overlaps, pairs.object, pairs.iou)
    labels = np.full(len(overlaps), None)
    surest = ranks_by_score(pairs.object, sample.scores[pairs.detection]) == 0
    labels[pairs.object[surest]] = sample.labels[pairs.detection[surest]]
    return _Fit(overlaps, labels.tolist())


def _lead(first: Floats, second: Floats) -> float:
    """Return the mean paired difference in standard errors. For hits and misses this is McNemar's test."""
    differences = first - second
    return float(differences.sum() / np.linalg.norm(differences)) if differences.any() else 0.0


def _settle_format(
    sample: RawDetections, truth: Annotations, stated: Stated, remarks: Remarks
) -> tuple[BoxFormat, _Fit]:
    assumed = stated.box_format or stated.usual_format
    is_normalised = len(sample) > 0 and np.abs(sample.boxes).max() <= _MAX_NORMALISED
    if (assumed.endswith("n") or is_normalised) and np.isnan(truth.sizes[sample.image]).any():
        raise InputError(
            "the detector's boxes are shares of the image's size, which the annotations do not give; "
            "give each image a width and a height"
        )
    others = [each for each in get_args(BoxFormat) if each.endswith("n") == is_normalised]
    fits = {each: _fit(sample, truth, each) for each in dict.fromkeys([assumed, *others])}
    best, runner_up, *_ = sorted(fits, key=lambda each: -fits[each].overlaps.sum())
    overlaps = fits[best].overlaps
    is_doubtful = fits[assumed].overlaps.sum() < (1 - _MIN_GAIN) * overlaps.sum()
    is_clear = _lead(overlaps, fits[runner_up].overlaps) >= _CLEAR_Z

    def met(box_format: BoxFormat) -> str:
        return f"{np.count_nonzero(fits[box_format].overlaps):,} of {len(overlaps):,} objects"

    read_as = f"The detector's boxes were read as {describe_format(best if not stated.box_format else assumed)}"
    if stated.box_format:
        remarks.premises.append(Premise(id="box_format", status="given", sentence=f"{read_as}.", setting="box_format"))
        if is_doubtful and is_clear:
            remarks.warnings.append(f"{read_as}, and meet {met(assumed)}. As {best} they would meet {met(best)}.")
        return assumed, fits[assumed]
    if is_doubtful and not is_clear:
        raise InputError(
            f"the detector's boxes could be read two ways: as {best} they meet {met(best)}, and as {runner_up} "
            f"{met(runner_up)}, which are too few to tell; say which with --box-format"
        )
    chosen = best if is_doubtful or is_clear else assumed
    if overlaps.any():
        sentence = f"The detector's boxes were read as {describe_format(chosen)}, and no format fits clearly better."
        if chosen != assumed:
            sentence = f"{read_as}: so they meet {met(best)}, and as {assumed} {met(assumed)}."
        remarks.premises.append(
            Premise(id="box_format", status="tested", sentence=sentence, setting="box_format", stated=chosen != assumed)
        )
    return chosen, fits[chosen]


def classes_by_name(categories: Sequence[str], stated: Stated, otherwise: ClassTable) -> ClassTable:
    """Return the table that the names and --class-map give. `otherwise` serves a detector whose classes have none."""
    indices = {key(name): index for index, name in enumerate(categories)}
    mapped = {key(name): indices.get(key(category), UNKNOWN) for name, category in stated.class_map.items()}
    by_name = indices | mapped
    if not stated.class_names:
        return {**otherwise, **mapped}
    return {key(label): by_name.get(key(name), UNKNOWN) for label, name in stated.class_names.items()} | mapped


def _numberings(truth: Annotations) -> dict[str, ClassTable]:
    """Return the ways in which detectors number categories, in words, beginning with the annotations' own."""
    ids = truth.category_ids
    numberings: dict[str, ClassTable] = {"the categories' ids": {key(each): i for i, each in enumerate(ids)}}
    numberings["the categories' names"] = {key(name): index for index, name in enumerate(truth.categories)}
    are_numbers = all(each.isascii() and each.isdigit() and len(each) < 20 for each in ids)
    listed = list(range(len(ids)))
    by_id = sorted(listed, key=lambda index: int(ids[index])) if are_numbers else listed
    used = set(truth.objects.classes.tolist())
    orders = {
        "the categories by id": by_id,
        "the categories as they are listed": listed,
        "the categories that have objects": [index for index in by_id if index in used],
    }
    for words, order in orders.items():
        for start in (0, 1):
            numberings[f"places from {start} among {words}"] = {str(start + n): i for n, i in enumerate(order)}
    if are_numbers:
        for words, shift in (("less", -1), ("plus", 1)):
            numberings[f"the categories' ids {words} 1"] = {str(int(each) + shift): i for i, each in enumerate(ids)}
    return numberings


def _settle_classes(
    raw: RawDetections, pairs: Counter[tuple[str | None, int]], truth: Annotations, stated: Stated, remarks: Remarks
) -> ClassTable:
    """Return the table of classes. `pairs` counts the objects by the label of the box on them, and their category."""
    known = set(map(key, truth.categories))
    if stranger := next((name for name in stated.class_map.values() if key(name) not in known), None):
        raise InputError(f"there is no category {quote(stranger)} (--class-map); {suggest(stranger, truth.categories)}")
    tables = {"names": classes_by_name(truth.categories, stated, {})}
    if not stated.class_names:
        tables = {words: classes_by_name(truth.categories, stated, each) for words, each in _numberings(truth).items()}
    labels = set(map(key, set(raw.labels)))

    def agreement(table: ClassTable) -> Floats:
        return np.repeat([float(table.get(label) == code) for label, code in pairs], list(pairs.values()))

    # A reading that knows none of the labels is no reading of them.
    readable = [words for words, table in tables.items() if any(table.get(each, UNKNOWN) >= 0 for each in labels)]
    usual = next(iter(readable or tables))
    best = max(readable or tables, key=lambda words: agreement(tables[words]).sum())
    chosen = best if _lead(agreement(tables[best]), agreement(tables[usual])) >= _CLEAR_Z else usual
    table = tables[chosen]
    agreed = f"{agreement(table).sum():,.0f} of {pairs.total():,} objects that a box lies on"
    if confused := _confusions(pairs, table, stated, truth.categories):
        entries = " ".join(f"--class-map {quote(f'{label}={category}')}" for label, category in confused[:3])
        label, category = confused[0]
        remarks.premises.append(
            Premise(
                id="categories",
                status="open",
                sentence=f"The detector's class {quote(label)} nearly always lies on the category {quote(category)}, "
                f"which it was not taken to stand for. The classes agree for {agreed}.",
                question="Which of the annotations' categories does each of the detector's classes stand for?",
                setting="class_map",
                answer=f"If that is what it means, add {entries}. If not, map it to the category that it does mean.",
                explains_failure=True,
            )
        )
    elif pairs:
        sentence = f"The detector's classes were read as {chosen}, and agree for {agreed}."
        is_news = chosen not in ("names", "the categories' ids", "the categories' names")
        remarks.premises.append(
            Premise(id="categories", status="tested", sentence=sentence, setting="class_map", stated=is_news)
        )
    return table


def _confusions(
    pairs: Counter[tuple[str | None, int]], table: ClassTable, stated: Stated, categories: Sequence[str]
) -> list[tuple[str, str]]:
    """Return the classes, by name, that seem to stand for a category which hardly any box is taken to be of."""
    by_label = Counter[str | None]()
    by_category = Counter[int]()
    agreed = Counter[int]()
    for (label, code), count in pairs.items():
        by_label[label] += count
        by_category[code] += count
        agreed[code] += count * (table.get(label) == code)
    names = {key(label): name for label, name in stated.class_names.items()}
    given = set(map(key, stated.class_map))
    least = _MIN_CONFUSED if agreed.total() else 1
    return [
        (names.get(label, str(label)), categories[code])
        for (label, code), count in pairs.most_common()
        if count >= max(least, 0.8 * by_label[label]) and agreed[code] <= 0.1 * by_category[code]
        if given.isdisjoint({label, key(names.get(label))})
    ]


def _note_unshared_classes(
    raw: RawDetections, conventions: Conventions, truth: Annotations, stated: Stated, remarks: Remarks
) -> None:
    unknown = Counter(raw.labels[conventions.categories_of(raw) == UNKNOWN].tolist())
    if unknown:
        names = [stated.class_names.get(label, label) for label, _ in unknown.most_common()]
        remarks.data_notes.append(
            f"{unknown.total():,} of {len(raw):,} detections are of classes that the annotations do not have "
            f"({listing(names, 5)}), and count as neither right nor false."
        )
    unreachable = set(truth.objects.classes.tolist()) - set(conventions.classes.values())
    if unreachable and stated.class_names:
        remarks.warnings.append(
            f"The detector has no class for {listing([truth.categories[code] for code in sorted(unreachable)], 5)}, so "
            "those objects count as missed. If it calls them otherwise, say so with --class-map."
        )
