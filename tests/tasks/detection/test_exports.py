"""Annotations as labelling tools export them, and images with more objects than COCO expects."""

import json

import pandas as pd
import pytest
from detecting import value

import fourfold
from fourfold.tasks.detection.task import TASK


def shelves(counts):
    """A shop for each number of objects, with four images in each, and results that find them all."""
    shops = [count for count in counts for _ in range(4)]
    images = [{"id": n, "file_name": f"IMG_{n // 2}_jpg.rf.a{n}.jpg", "shop": f"s{c}"} for n, c in enumerate(shops)]
    boxes = [
        {"image_id": image, "category_id": 1, "bbox": [20 * (n % 15), 20 * (n // 15), 10, 10]}
        for image, count in enumerate(shops)
        for n in range(count)
    ]
    truth = {"images": images, "categories": [{"id": 1, "name": "tin"}], "annotations": boxes}
    return truth, [box | {"score": 0.9} for box in boxes]


def test_full_shelves_show_no_false_gap_in_map():
    truth, results = shelves([20, 200])
    audit = fourfold.audit(truth, detections=results, protected="shop", reference={"shop": "s20"})
    assert value(audit, "map_difference", "fairness.groups", {"shop": "s200"}) == pytest.approx(0)
    assert value(audit, "map") == pytest.approx(55 / 101)
    checks = audit.to_dict()["checks"]
    assert any("With every box it is 100.0%" in warning for run in checks for warning in run["warnings"])
    assert not any("--label" in note for run in checks for note in run["notes"])


@pytest.mark.parametrize("has_extra", [False, True])
def test_groups_are_joined_by_the_names_from_before_the_export(has_extra):
    truth, results = shelves([3, 5])
    for image in truth["images"] if has_extra else []:
        image |= {"file_name": f"{image['id']}.jpg", "extra": {"name": f"IMG_{image['id'] // 2}.jpg"}}
    stores = pd.DataFrame({"file_name": [f"IMG_{n}.jpg" for n in (3, 2, 1, 0)], "store": list("bbaa")})
    options = {"detections": [box for box in results if box["image_id"] < 6], "protected": "store", "only": "fairness"}
    audit = fourfold.audit(truth, metadata=stores, unlisted="empty", **options)
    assert [value(audit, "recall", "fairness.groups", {"store": store}) for store in "ab"] == [1, 0.5]
    with pytest.raises(fourfold.InputError, match="repeats a value"):
        fourfold.audit(truth, metadata=pd.concat([stores, stores[:1]]), **options)


def test_a_coco_file_selects_the_task_and_a_table_does_not(tmp_path):
    truth, _ = shelves([3])
    row = json.dumps({"images": truth["images"], "label": 1})
    file = tmp_path / "data.json"
    for written in (json.dumps(truth), json.dumps(truth, indent=2, sort_keys=True)):
        file.write_text(written)
        assert TASK.is_own_data(file)
    for written in (f"{row}\n{row}", f"[{row}]", f'{{"rows": [{row}, {row}]}}', '{"images": ["a.png"]}'):
        file.write_text(written)
        assert not TASK.is_own_data(file)


def test_a_coco_file_and_a_model_need_no_task(tmp_path):
    file = tmp_path / "truth.json"
    file.write_text(json.dumps(shelves([3])[0]))
    with pytest.raises(fourfold.InputError, match=r"image is missing.*--image-root"):
        fourfold.audit(file, model=lambda batch: [])
