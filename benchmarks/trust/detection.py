"""Detectors with planted faults, whose true values are set by construction, and whether their intervals hold."""

import numpy as np
from scipy.special import expit, ndtri

import fourfold
from fourfold.record.basis import Undefined
from fourfold.stats.intervals import ALPHA
from fourfold.tasks.detection.average_precision import mean_precision
from fourfold.tasks.detection.checks.fairness import map_gap, matched_gap
from fourfold.tasks.detection.evaluation import Evaluation, Selection

from .boxes import saved, select, simulate, two_groups
from .fault import DATA, Fault, Trial, Which
from .studies import Figure, Study

GROUPS = "fairness.groups"
B = {"group": "b"}
RECALL = 0.9
RUNS = 400
TILE = 12


def _audit(first, second, size, seed):
    rng = np.random.default_rng(seed)
    truth, results = two_groups(first | {"images": size * 3 // 2}, second | {"images": size}, rng)
    return fourfold.audit(truth, detections=results, protected="group", only=GROUPS, seed=seed)


def missed_objects(strength, size, seed):
    audit = _audit({}, {"recall": (RECALL - strength,) * 2}, size, seed)
    return Trial(
        audit, [(Which(GROUPS, "recall", B), RECALL - strength), (Which(GROUPS, "recall_difference", B), -strength)]
    )


def smaller_objects(strength, size, seed):
    """The plain recall of the second group is 24 points lower even in the twin, where size alone explains it."""
    usual = {"recall": (0.5, RECALL), "small": 0.1}
    audit = _audit(usual, {"recall": (0.5 - strength, RECALL - strength), "small": 0.7}, size, seed)
    return Trial(audit, [(Which(GROUPS, "matched_recall_difference", B), -strength)])


def false_boxes(strength, size, seed):
    audit = _audit({}, {"false_rate": 0.3 + strength}, size, seed)
    return Trial(audit, [(Which(GROUPS, "false_boxes_difference", B), strength)])


def _tiles(brightness, rng):
    """Return annotations of images that are rows of tiles, each with a bright square, and the squares' corners."""
    images, tiles = brightness.shape
    pixels = rng.uniform(0, 0.1, (images, TILE, TILE * tiles, 3))
    boxes = [[TILE * tile + 2, 2, 8, 8] for tile in range(tiles)]
    for tile, (left, *_) in enumerate(boxes):
        pixels[:, 2:10, left : left + 8] = brightness[:, tile, None, None, None]
    document = {
        "images": [
            {"id": number, "width": TILE * tiles, "height": TILE, "image": image}
            for number, image in enumerate(pixels.astype(np.float32))
        ],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": box} for n in range(images) for box in boxes],
        "categories": [{"id": 1, "name": "square"}],
    }
    return document, np.array([[left, top, left + 8, top + 8] for left, top, *_ in boxes], float)


def _scored(corners, scores):
    return [{"boxes": corners, "scores": of_image, "labels": np.ones(len(corners), int)} for of_image in scores]


def brittle_detector(strength, size, seed):
    """No image loses more than half of its objects, so a count of images that still look right would show nothing."""
    rng = np.random.default_rng(seed)
    lost = strength or 0.05
    is_faint = (np.arange(4) < 2) & (rng.random((size, 1)) < min(2 * lost, 1))
    document, corners = _tiles(np.where(is_faint, 0.55, 0.9), rng)

    def detector(batch):
        return _scored(corners, batch[:, 6, 6::TILE, 0].clip(0, 1))

    options = {"robustness.corruption": {"methods": "darkness", "levels": {"darkness": [0.8]}}}
    audit = fourfold.audit(document, model=detector, only="robustness.corruption", options=options, seed=seed)
    return Trial(audit, [(Which("robustness.corruption", "retained", {}, mild=True), 1 - lost)])


def memorising_detector(strength, size, seed):
    rng = np.random.default_rng(seed)
    (train, corners), (test, _) = (_tiles(rng.uniform(0.6, 1, (size, 1)), rng) for _ in range(2))
    shift = np.sqrt(2) * ndtri(0.5 + strength)
    logits = {
        entry["image"].tobytes(): 1 + rng.normal() + shift * (document is train)
        for document in (train, test)
        for entry in document["images"]
    }

    def detector(batch):
        return _scored(corners, expit([[logits[image.tobytes()]] for image in batch]))

    audit = fourfold.audit(test, train=train, model=detector, only="privacy.membership", seed=seed)
    return Trial(audit, [(Which("privacy.membership", "auc", {}, attack="loss"), 0.5 + strength)])


def _fault(name, run, pillar, caught, what, strengths, sizes=(200,), repeats=3, **more):
    usual = {"pillar": pillar, "modality": "detection", "caught": caught.fails, "clear": strengths[1]}
    return Fault(name=name, run=run, what=what, strengths=strengths, sizes=sizes, repeats=repeats, **usual | more)


FAULTS = [
    _fault(
        "missed-objects",
        missed_objects,
        "fairness",
        Which(GROUPS, "recall_difference", B),
        "Simulated boxes of three classes: a group's recall is this much lower.",
        (0, 0.175, 0.3),
        (50, 600),
        6,
    ),
    _fault(
        "smaller-objects",
        smaller_objects,
        "fairness",
        Which(GROUPS),
        "The same, where a group's objects are smaller and so missed more: at each size its recall is this much lower.",
        (0, 0.175, 0.3),
        (1000,),
        6,
    ),
    _fault(
        "false-boxes",
        false_boxes,
        "fairness",
        Which(GROUPS, "false_boxes_difference", B),
        "Simulated boxes: a group's images get so many more false boxes each.",
        (0, 0.9),
        repeats=6,
    ),
    _fault(
        "brittle-detector",
        brittle_detector,
        "robustness",
        Which("robustness.corruption", "retained", mild=True),
        "Bright squares, four to an image: the detector loses this share of them once there is a fifth less light.",
        (0, 0.35, 0.5),
    ),
    _fault(
        "memorising-detector",
        memorising_detector,
        "privacy",
        Which("privacy.membership", "auc"),
        "Bright squares: the detector is surer on its training images, so that the attack's AUC is this far above 0.5.",
        (0, 0.175, 0.3),
        (500,),
        2,
    ),
]


def _drawn(population, size, rng):
    """Return images that are drawn with replacement."""
    evaluation, objects, detections = population
    rows = rng.integers(evaluation.image_count, size=size)
    joined = (type(parts[0]).join([parts[row] for row in rows]) for parts in (objects, detections))
    images = np.arange(size)
    return Selection(Evaluation(evaluation.categories, *joined, evaluation.point, images), np.ones(size, bool), images)


def _population(selection):
    evaluation = selection.evaluation
    images = np.arange(evaluation.image_count)
    return evaluation, evaluation.objects.split(images), evaluation.detections.split(images)


def _measures(selection):
    return {
        "mAP": mean_precision(list(selection.class_precisions().values())),
        "mAP at IoU 0.5": mean_precision(list(selection.class_precisions(thresholds=slice(1)).values())),
        "recall": selection.recall()[0],
        "false boxes": selection.false_boxes()[0],
    }


def _covers(measured, truth):
    _, low, high = measured.interval(ALPHA)
    return low - 1e-12 <= truth <= high + 1e-12


def coverage(runs=RUNS):
    rng = np.random.default_rng(0)
    populations = {
        "Penn-Fudan with DETR": (saved(DATA / "scans" / "pennfudan_boxes", "detr_resnet50"), (15, 60)),
        "the COCO sample": (saved(DATA / "scans" / "coco100", "results"), (50,)),
        "20 simulated classes": (simulate(12_000, rng, 20, (0.5, RECALL), 0.3, 1), (30, 200)),
        "one simulated class": (simulate(12_000, rng, 1, (0.5, RECALL), 0.3, 1), (15, 300)),
    }
    for name, (documents, sizes) in populations.items():
        everyone = select(*documents)
        truths = {measure: basis.interval(ALPHA).value for measure, basis in _measures(everyone).items()}
        population = _population(everyone)
        for size in sizes:
            samples = [_measures(_drawn(population, size, rng)) for _ in range(runs)]
            for measure, truth in truths.items():
                share = np.mean([_covers(sample[measure], truth) for sample in samples])
                figure = f"{share:.1%} of {runs}"
                yield Figure(f"Coverage of {measure}: {size} images of {name}", figure, "at least 93%", share >= 0.93)


def unequal_groups(runs=200):
    rng = np.random.default_rng(1)
    for classes, small, large in ((1, 15, 600), (10, 40, 600)):
        everyone = select(*simulate(runs * small + 4 * large, rng, classes, (0.5, RECALL), 0.3, 1))
        count = len(everyone.images)
        plain, gaps = [], []
        for _ in range(runs):
            rows = rng.permutation(count)
            sides = [everyone.only(part).class_precisions() for part in (rows[:small], rows[small : small + large])]
            own, other = (mean_precision(list(side.values())).estimate for side in sides)
            plain.append(own - other)
            gaps.append(map_gap(*sides))
        gaps = [gap for gap in gaps if not isinstance(gap, Undefined)]
        values = [gap.interval(ALPHA).value for gap in gaps]
        false = np.mean([not _covers(gap, 0) for gap in gaps])
        case = (
            f"{small} images against {large}, {classes} classes" if classes > 1 else f"{small} images against {large}"
        )
        error = np.std(values) / len(values) ** 0.5
        mean = f"{100 * np.mean(values):+.1f} ± {100 * error:.1f} points"
        yield Figure(f"Mean gap in COCO's plain mAP: {case}", f"{100 * np.mean(plain):+.1f} points")
        yield Figure(f"Mean `map_difference`: {case}", mean, "within 1 point", abs(np.mean(values)) <= 0.01)
        yield Figure(f"Its interval leaves out 0: {case}", f"{false:.1%} of {len(gaps)}", "at most 5%", false <= 0.05)


def like_objects(runs=RUNS):
    rng = np.random.default_rng(2)
    usual = {"images": 15_000, "recall": (0.5, RECALL), "small": 0.1, "clutter": 0}
    everyone = select(*two_groups(usual, usual | {"recall": (0.3, RECALL - 0.2), "small": 0.7}, rng))
    evaluation = everyone.evaluation
    strata = 3 * evaluation.objects.classes + evaluation.size_bands
    covered = []
    for _ in range(runs):
        sides = (everyone.only(first + rng.choice(15_000, 150, replace=False)).objects for first in (15_000, 0))
        covered.append(_covers(matched_gap(everyone, strata, *sides)[0], -0.2))
    share = np.mean(covered)
    yield Figure("Coverage of `matched_recall_difference`", f"{share:.1%} of {runs}", "at least 93%", share >= 0.93)


STUDIES = [
    Study(
        name="detection-like-objects",
        what="Two groups of 150 simulated images, with 10% and 70% small objects, and 20 points between like ones.",
        run=like_objects,
    ),
    Study(
        name="detection-coverage",
        what="How often a detector's intervals hold the value of all the images that a sample was drawn from.",
        run=coverage,
    ),
    Study(
        name="detection-unequal-groups",
        what="One simulated detector on two groups that differ only in their number of images.",
        run=unequal_groups,
    ),
]
