"""Matching and mAP, against closed forms, published values and pycocotools."""

import copy
import json

import numpy as np
import pytest
from detection import by_fourfold, by_pycocotools
from trust.boxes import saved, select, simulate

from fourfold.tasks.detection.average_precision import class_precision
from fourfold.tasks.detection.boxes import iou, to_xywh
from fourfold.tasks.detection.evaluation import clustered_share

STATISTICS = {
    "AP": ("map", {}),
    "AP50": ("map_50", {}),
    "AP75": ("map_75", {}),
    **{f"AP_{size}": ("map", {"size": size}) for size in ("small", "medium", "large")},
}


def measured(truth, results):
    found = by_fourfold(truth, results)
    return lambda metric, params: next((f for f in found if (f.metric, f.params) == (metric, params)), None)


def test_hit_miss_hit_has_the_closed_form_even_with_an_annotation_id_of_0():
    truth = {
        "images": [{"id": 0}],
        "categories": [{"id": 1, "name": "thing"}],
        "annotations": [{"id": n, "image_id": 0, "category_id": 1, "bbox": [30 * n, 0, 10, 10]} for n in range(2)],
    }
    results = [
        {"image_id": 0, "category_id": 1, "bbox": [left, 0, 10, 10], "score": score}
        for left, score in ((0, 0.9), (60, 0.8), (30, 0.7))
    ]
    of = measured(truth, results)
    assert of("map", {}).value == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert (of("recall", {}).value, of("precision", {}).value) == pytest.approx((1, 2 / 3))


@pytest.mark.parametrize(("folder", "results"), [("coco100", "results"), ("pennfudan_boxes", "detr_resnet50")])
def test_real_results_give_the_published_values(shared_data, folder, results):
    reference = json.loads((shared_data / "scans" / folder / "reference_values.json").read_text())["values"]
    of = measured(*saved(shared_data / "scans" / folder, results))
    for name, finding in STATISTICS.items():
        assert of(*finding).value == pytest.approx(reference[name], abs=1e-6)


def awkward(rng):
    """Boxes on a coarse grid, so that overlaps, scores and areas tie, with crowds, empty images and over 100 boxes."""
    ids = rng.permutation(30)[:6].tolist()
    ids = [f"frame {each}" for each in ids] if rng.random() < 0.5 else ids

    def box():
        return (16 * np.concatenate([rng.integers(0, 3, 2), rng.integers(1, 8, 2)])).tolist()

    annotations = [
        {"id": n, "image_id": ids[rng.integers(5)], "category_id": int(rng.integers(1, 4)), "bbox": box()}
        | {"iscrowd": int(rng.random() < 0.15)}
        for n in range(1, 40)
    ]
    for each in annotations:
        each["area"] = each["bbox"][2] * each["bbox"][3] * float(rng.choice([1, 0.5]))
    results = [each | {"score": 0.5} for each in annotations[:25]]
    results += [{"image_id": ids[rng.integers(1, 6)], "category_id": int(rng.integers(1, 5))} for _ in range(60)]
    results += [{"image_id": ids[0], "category_id": 1} for _ in range(110)]
    results = [
        {"image_id": each["image_id"], "category_id": each["category_id"], "bbox": each.get("bbox") or box()}
        | {"score": int(rng.integers(1, 10)) / 10}
        for each in results
    ]
    categories = [{"id": n, "name": f"class {n}"} for n in range(1, 5)]
    images = [{"id": each, "width": 200, "height": 200} for each in ids]
    return {"images": images, "categories": categories, "annotations": annotations}, results


@pytest.mark.parametrize("seed", range(12))
def test_awkward_boxes_agree_with_pycocotools(seed):
    documents = awkward(np.random.default_rng(seed))
    of = measured(*documents)
    theirs = by_pycocotools(*copy.deepcopy(documents))
    for finding, expected in zip(STATISTICS.values(), theirs.stats, strict=False):
        assert (-1 if of(*finding) is None else of(*finding).value) == pytest.approx(expected, abs=1e-9)
    for code in range(3):
        expected = theirs.eval["precision"][:, :, code, 0, -1].mean()
        assert of("map", {"class": f"class {code + 1}"}).value == pytest.approx(expected, abs=1e-9)


def test_recall_counts_more_than_100_objects_in_an_image():
    boxes = [[20 * (n % 15), 20 * (n // 15), 10, 10] for n in range(150)]
    annotations = [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes]
    truth = {"images": [{"id": 1}], "categories": [{"id": 1, "name": "tin"}], "annotations": annotations}
    assert select(truth, [each | {"score": 0.9} for each in annotations]).recall()[0].hits == 150


def test_the_influences_give_the_spread_of_the_bootstrap():
    rng = np.random.default_rng(0)
    selection = select(*simulate(150, rng, classes=1, false_rate=1))
    evaluation = selection.evaluation
    [own] = selection.class_precisions().values()
    outcomes = evaluation.outcomes("all")
    draws = []
    for _ in range(300):
        times = rng.multinomial(150, np.full(150, 1 / 150))
        drawn = np.repeat(outcomes, times[evaluation.ranked.image], axis=1)
        objects = np.zeros(times[evaluation.objects.image].sum(), np.int64)
        draws.append(class_precision(drawn, np.zeros(drawn.shape[1], np.int64), objects).centred)
    assert np.linalg.norm(np.bincount(own.clusters, own.influences)) == pytest.approx(np.std(draws), rel=0.12)
    assert own.cautious < own.centred < own.value


def test_objects_that_are_found_or_missed_together_count_as_one():
    hits = np.arange(200) % 4 > 0
    alone = clustered_share(hits, np.arange(200))
    together = clustered_share(np.repeat(hits, 5), np.repeat(np.arange(200), 5))
    assert together.total == 1000 and together.size == pytest.approx(alone.size) and 190 < alone.size <= 200


@pytest.mark.parametrize(
    ("box_format", "written"),
    [
        ("xywh", [10, 20, 30, 60]),
        ("xyxy", [10, 20, 40, 80]),
        ("yxyx", [20, 10, 80, 40]),
        ("cxcywh", [25, 50, 30, 60]),
        ("cxcywhn", [0.25, 0.25, 0.3, 0.3]),
        ("yxyxn", [0.1, 0.1, 0.4, 0.4]),
    ],
)
def test_every_format_gives_the_same_box(box_format, written):
    [box] = to_xywh(np.array([written], float), box_format, np.array([[100, 200]]))
    assert box == pytest.approx([10, 20, 30, 60])
    assert iou(box, np.array([25.0, 20, 30, 60])) == pytest.approx(1 / 3)
