"""Audits of saved results, from files as people and their tools write them."""

import copy
import gzip
import json

import numpy as np
import pandas as pd
import pytest
from detecting import day_streets, findings, premise, saved_with_files, value
from trust.boxes import simulate, two_groups

import fourfold
from fourfold import InputError
from fourfold.tasks.detection.demo import colour_detector

GROUPS = "fairness.groups"
TRUTH, RESULTS = simulate(30, np.random.default_rng(0))


def audit(truth=TRUTH, results=RESULTS, only="performance", **options):
    return fourfold.audit(truth, detections=results, only=only, **options)


@pytest.fixture(scope="module")
def clean():
    return value(audit(), "map")


def changed(entries, **functions):
    return [entry | {name: function(entry) for name, function in functions.items()} for entry in entries]


def corners(entry):
    left, top, width, height = entry["bbox"]
    return [left, top, left + width, top + height]


def centred_shares(entry):
    left, top, width, height = np.array(entry["bbox"]) / 640
    return [left + width / 2, top + height / 2, width, height]


def groups(first, second, size=300, **options):
    documents = two_groups(first | {"images": size + 50}, second | {"images": size}, np.random.default_rng(1))
    return audit(*documents, protected="group", only=GROUPS, **options)


def test_penn_fudan_from_the_command_line(cli, shared_data):
    folder = shared_data / "scans" / "pennfudan_boxes"
    options = ["--detections", folder / "detr_resnet50.json.gz", "--protected", "site"]
    cli("audit", folder / "truth.json.gz", *options)
    saved = fourfold.load("fourfold-audit")
    assert value(saved, "map") == pytest.approx(0.83341, abs=1e-6)
    by_site = [value(saved, "map", GROUPS, {"site": site}) for site in ("Penn", "Fudan")]
    assert by_site == pytest.approx([0.820, 0.862], abs=5e-4)
    skipped = {run["id"]: run["reason"] for run in saved.to_dict()["checks"]}
    assert "--image-root" in skipped["data.images"] and "--model" in skipped["robustness.attack"]


@pytest.mark.parametrize(("rewrite", "name"), [(corners, "xyxy"), (centred_shares, "cxcywhn")])
def test_another_format_of_the_results_is_found_and_stated(clean, rewrite, name):
    result = audit(results=changed(RESULTS, bbox=rewrite))
    assert value(result, "map") == pytest.approx(clean, abs=1e-3)
    assert name in result.summary and premise(result, "box_format")["status"] == "tested"


def test_too_few_boxes_to_tell_the_format_are_refused():
    annotation = {"image_id": 1, "category_id": 1, "bbox": [300, 200, 50, 60]}
    truth = TRUTH | {"images": TRUTH["images"][:1], "annotations": [annotation]}
    results = changed([annotation], bbox=corners, score=lambda entry: 0.9)
    with pytest.raises(InputError, match=r"could be read two ways: as xyxy.*--box-format"):
        audit(truth, results)
    assert value(audit(truth, results, box_format="xyxy"), "map") == 1


@pytest.mark.parametrize(("rewrite", "name"), [(corners, "xyxy"), (centred_shares, "cxcywhn")])
def test_annotations_in_another_format_are_refused_until_it_is_given(clean, rewrite, name):
    truth = TRUTH | {"annotations": changed(TRUTH["annotations"], bbox=rewrite)}
    results = changed(RESULTS, bbox=rewrite)
    with pytest.raises(InputError, match=f"--truth-box-format.*{name}"):
        audit(truth, results)
    assert value(audit(truth, results, truth_box_format=name), "map") == pytest.approx(clean, abs=1e-3)


@pytest.mark.parametrize(
    ("label", "options"),
    [
        (lambda entry: entry["category_id"] - 1, {}),
        (lambda entry: f"Class {entry['category_id']}", {}),
        (lambda entry: 3 - entry["category_id"], {"classes": "class 3,class 2,class 1"}),
        (lambda entry: entry["category_id"] * 7, {"class_map": {7 * n: f"class {n}" for n in (1, 2, 3)}}),
    ],
)
def test_classes_that_are_numbered_or_named_otherwise(clean, label, options):
    result = audit(results=changed(RESULTS, category_id=label), **options)
    assert value(result, "map") == clean and premise(result, "categories")["status"] == "tested"


def test_classes_that_no_numbering_explains_are_an_open_question():
    swapped = changed(RESULTS, category_id=lambda entry: {1: 1, 2: 17, 3: 3}[entry["category_id"]])
    asked = premise(audit(results=swapped), "categories")
    assert asked["status"] == "open" and '--class-map "17=class 2"' in asked["answer"]


def test_classes_that_the_annotations_lack_are_not_false_boxes():
    extra = [{"image_id": 1, "category_id": 57, "bbox": [0, 600, 30, 30], "score": 0.99}] * 9
    result = audit(results=RESULTS + extra)
    assert value(result, "false_boxes") == value(audit(), "false_boxes")
    assert any("9 of" in note and '"57"' in note for note in result.to_dict()["data"]["reading"]["notes"])


def test_a_roboflow_export_with_ultralytics_results(clean, tmp_path):
    """Its category 0 is empty and shares a name, its ids are new, and the results go by the files' stems."""
    truth = {
        "categories": [{"id": 0, "name": "class 1", "supercategory": "none"}, *TRUTH["categories"]],
        "images": changed(TRUTH["images"], file_name=lambda e: f"x{e['id']}_jpg.rf.ab.jpg", id=lambda e: e["id"] - 1),
        "annotations": changed(TRUTH["annotations"], image_id=lambda entry: entry["image_id"] - 1),
    }
    results = changed(
        RESULTS, image_id=lambda e: f"x{e['image_id']}_jpg.rf.ab", category_id=lambda e: e["category_id"] - 1
    )
    (tmp_path / "_annotations.coco.json").write_text(json.dumps(truth), "utf-8-sig")
    (tmp_path / "results.jsonl.gz").write_bytes(gzip.compress("\r\n".join(map(json.dumps, results)).encode()))
    result = audit(tmp_path / "_annotations.coco.json", tmp_path / "results.jsonl.gz")
    assert value(result, "map") == clean and findings(result, "map", **{"class": "class 1"})


def test_results_as_a_whole_document_go_by_its_own_files_and_names(clean):
    truth = TRUTH | {"images": changed(TRUTH["images"], file_name=lambda entry: f"val/{entry['id']}.png")}
    results = {
        "images": [{"id": 31 - number, "file_name": f"{number}.png"} for number in range(1, 31)],
        "categories": [{"id": 4 - number, "name": f"class {number}"} for number in (1, 2, 3)],
        "annotations": changed(
            RESULTS, image_id=lambda e: str(31 - e["image_id"]), category_id=lambda e: 4 - e["category_id"]
        ),
    }
    assert value(audit(truth, results), "map") == clean


def test_a_cvat_export_is_drawn_from_its_folder_of_images_and_redacted(tmp_path):
    document = day_streets(8)
    path = saved_with_files(document, tmp_path, "annotations/instances_default.json", "images/default")
    boxes = colour_detector(np.array([entry["image"] for entry in document["images"]]) / 255)
    results = [
        {"image_id": number, "bbox": box[:4], "score": box[4], "category_id": box[5]}
        for number, of_image in enumerate(boxes, 1)
        for box in of_image
    ]
    assert "data:image/" in json.dumps(audit(path, results, "fairness.data", box_format="xyxy").to_dict())
    assert "data:image/" not in json.dumps(
        audit(path, results, "fairness.data", box_format="xyxy", redact=True).to_dict()
    )


def test_no_detections_at_all_find_nothing_and_cannot_pass():
    truth = TRUTH | {"images": changed(TRUTH["images"], group=lambda entry: entry["id"] % 2)}
    result = audit(truth, [], protected="group", only=None)
    assert (value(result, "map"), value(result, "recall"), value(result, "precision")) == (0, 0, None)
    assert result.verdict == "inconclusive" and premise(result, "decides")["status"] == "open"


def test_images_with_no_object_count_their_false_boxes():
    truth = TRUTH | {"images": [*TRUTH["images"], {"id": 99}]}
    stray = {"image_id": 99, "category_id": 1, "bbox": [0, 0, 50, 50], "score": 0.99}
    assert 31 * value(audit(truth, [*RESULTS, stray]), "false_boxes") == pytest.approx(
        30 * value(audit(), "false_boxes") + 1
    )


def test_results_for_half_of_the_images_are_a_question():
    half = [entry for entry in RESULTS if entry["image_id"] <= 15]
    assert premise(audit(results=half), "unlisted_images")["status"] == "open"
    assert (
        value(audit(results=half, unlisted="empty"), "recall")
        < 0.7
        < value(audit(results=half, unlisted="skip"), "recall")
    )


def test_results_that_were_cut_above_the_threshold_are_a_question():
    truth, results = simulate(200, np.random.default_rng(0))
    cut = [entry for entry in results if entry["score"] >= 0.6]
    assert "mAP is too low" in " ".join(audit(truth, cut).to_dict()["warnings"])
    assert premise(audit(truth, cut, threshold=0.3), "score_cut")["status"] == "open"


def test_scores_in_percent_need_their_threshold(clean):
    percent = changed(RESULTS, score=lambda entry: 100 * entry["score"])
    with pytest.raises(InputError, match="no probabilities"):
        audit(results=percent)
    assert value(audit(results=percent, threshold=50), "recall") == value(audit(), "recall")


def first_changed(name, **fields):
    truth = copy.deepcopy(TRUTH)
    truth[name][1] |= fields
    return truth


@pytest.mark.parametrize(
    ("truth", "results", "options", "message"),
    [
        (first_changed("annotations", bbox=[]), RESULTS, {}, "annotation 2 .* has no bbox of four numbers"),
        (first_changed("annotations", bbox=[5, 5, -2, 9]), RESULTS, {}, "annotation 2 .* negative width"),
        (first_changed("annotations", category_id=9), RESULTS, {}, 'category_id "9", which is not in categories'),
        (first_changed("images", id="1"), RESULTS, {}, 'image 2 .* repeats the id "1"'),
        (TRUTH | {"annotations": []}, RESULTS, {}, "has no object to find"),
        (TRUTH, TRUTH, {}, "have no score"),
        (TRUTH, [RESULTS[0], RESULTS[1] | {"score": float("nan")}], {}, "detection 2 .* has no score"),
        (TRUTH, changed(RESULTS, image_id=lambda entry: 500), {}, 'is about the images "500"'),
        (TRUTH, None, {}, "--model, or else its saved results"),
        (TRUTH, RESULTS, {"protected": "site"}, "neither the images nor the annotations .* --metadata"),
        (TRUTH, RESULTS, {"class_map": {"1": "clas 1"}}, 'did you mean "class 1"'),
        (TRUTH, RESULTS, {"threshold": 50}, "give a threshold on that scale"),
        (TRUTH, RESULTS, {"label": "id"}, "--label does not apply"),
    ],
)
def test_bad_input_is_refused_with_its_cause(truth, results, options, message):
    with pytest.raises(InputError, match=message):
        audit(truth, results, **options)


def test_a_planted_gap_in_recall_fails_with_the_objects_counted_and_its_twin_passes():
    assert groups({}, {}).verdict == "pass"
    faulty = groups({}, {"recall": (0.6, 0.6)})
    [of_b] = findings(faulty, "recall", GROUPS, {"group": "b"})
    assert faulty.verdict == "fail" and f"({of_b['basis']['hits']:,.0f} of {of_b['n']:,})" in faulty.summary


def test_a_gap_in_one_rare_class_fails_by_its_name():
    truth, results = two_groups({"images": 600, "classes": 8}, {"images": 500, "classes": 8}, np.random.default_rng(1))
    results = [entry for entry in results if entry["category_id"] != 8 or entry["image_id"] < 10**6]
    result = audit(truth, results, protected="group", only=GROUPS)
    assert abs(value(result, "recall_difference", GROUPS, {"group": "b"})) < 0.1
    assert result.verdict == "fail" and "of the class “class 8”" in result.summary


def test_a_gap_that_size_explains_is_a_question_which_either_answer_settles():
    sides = ({"recall": (0.5, 0.95), "small": 0.15}, {"recall": (0.5, 0.95), "small": 0.8})
    asked = groups(*sides, size=1200)
    assert asked.verdict == "inconclusive" and premise(asked, "like_objects")["status"] == "open"
    answered = [groups(*sides, size=1200, options={GROUPS: {"objects": each}}).verdict for each in ("all", "like")]
    assert answered == ["fail", "pass"]


def test_groups_of_objects_come_from_attributes_or_from_a_table_beside(tmp_path):
    truth, results = simulate(150, np.random.default_rng(2), classes=1, recall=(0.999, 0.999))
    annotations = changed(
        truth["annotations"], attributes=lambda entry: {"tone": ["light", "light", "dark"][entry["id"] % 3]}
    )
    lost = {index for index, entry in enumerate(annotations) if entry["id"] % 6 == 2}
    results = [entry for index, entry in enumerate(results) if index not in lost]
    dark = [index for index, entry in enumerate(annotations) if entry["id"] % 3 == 2]
    expected = 1 - len(lost) / len(dark)
    table = pd.DataFrame([{"annotation_id": entry["id"], **entry["attributes"]} for entry in annotations[::-1]])
    table.to_csv(tmp_path / "tones.csv", index=False)
    for document, more in ((truth | {"annotations": annotations}, {}), (truth, {"metadata": tmp_path / "tones.csv"})):
        result = audit(document, results, protected="tone", only=GROUPS, **more)
        assert value(result, "recall", GROUPS, {"tone": "dark"}) == pytest.approx(expected, abs=0.01)
        assert result.verdict == "fail" and dict(result.to_dict()["protected"][0]["groups"])["dark"] == len(dark)


def test_groups_of_images_come_from_a_table_by_file_name():
    truth = TRUTH | {"images": changed(TRUTH["images"], file_name=lambda entry: f"val/{entry['id']:03}.jpg")}
    table = pd.DataFrame(
        {"File_Name": [f"{n:03}.jpg" for n in range(30, 5, -1)], "city": ["Oslo"] * 10 + ["Lima"] * 15}
    )
    result = audit(truth, protected="city", metadata=table, only=GROUPS)
    in_oslo = sum(entry["image_id"] > 20 for entry in TRUTH["annotations"])
    assert findings(result, "recall", GROUPS, {"city": "Oslo"})[0]["n"] == in_oslo
    with pytest.raises(InputError, match="repeats a value"):
        audit(truth, protected="city", metadata=pd.concat([table, table]), only=GROUPS)


def test_frames_of_one_video_are_one_cluster():
    def frames(entries, field):
        return [entry | {field: 10 * entry[field] + n, "video": entry[field]} for entry in entries for n in range(5)]

    truth = TRUTH | {"images": frames(TRUTH["images"], "id"), "annotations": frames(TRUTH["annotations"], "image_id")}
    [single] = findings(audit(), "recall")
    [repeated] = findings(audit(truth, frames(RESULTS, "image_id"), person="video"), "recall")
    assert repeated["n"] == 5 * single["n"] and repeated["low"] == pytest.approx(single["low"], abs=0.02)


def test_a_comparison_is_paired_and_finds_a_small_regression():
    truth, results = simulate(150, np.random.default_rng(3))
    before = audit(truth, results)
    after = audit(truth, [entry for index, entry in enumerate(results) if index % 14])
    comparison = fourfold.compare(before, after)
    [change] = [
        c for c in comparison.to_dict()["comparisons"][0]["changes"] if (c["metric"], c["params"]) == ("map", {})
    ]
    assert comparison.regressed and change["paired"]
    assert not fourfold.compare(before, audit(truth, results[::-1])).regressed


@pytest.mark.parametrize(("later_recall", "is_alarmed"), [(0.9, False), (0.5, True)])
def test_a_monitor_follows_recall_by_month(later_recall, is_alarmed):
    rng = np.random.default_rng(4)
    truth, results = two_groups({"images": 400}, {"images": 400, "recall": (later_recall,) * 2}, rng)
    for index, image in enumerate(truth["images"]):
        del image["group"]
        image["date_captured"] = f"2026-{index // 100 + 1:02}-{index % 28 + 1:02}"
    monitor = fourfold.monitor(truth, detections=results, time="date_captured", period="month", until="2026-08-31")
    assert (monitor.verdict == "fail") == is_alarmed, monitor.summary
    assert ("recall" in monitor.alarms["metric"].to_list()) == is_alarmed
    assert all(period >= "2026-05" for period in monitor.alarms["period"])
