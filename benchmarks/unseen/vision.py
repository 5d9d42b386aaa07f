"""An auditor of vision systems: shelf cameras, road signs and medical images."""

import contextlib
import copy
import io
import json

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

import fourfold


def write(path, content):
    path.write_text(json.dumps(content), "utf-8")
    return path


def coco(images, annotations, names, first=1):
    categories = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(names, first)]
    annotations = [
        {"id": number, "area": box["bbox"][2] * box["bbox"][3], "iscrowd": 0, "segmentation": []} | box
        for number, box in enumerate(annotations, 1)
    ]
    return {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}


def coco_map(truth, results):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        known = COCO()
        known.dataset = copy.deepcopy(truth)
        known.createIndex()
        evaluation = COCOeval(known, known.loadRes(copy.deepcopy(results)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0]


def near(rng, box, score):
    """Return a detection that lies on a true box, with an IoU well over a half."""
    left, top, width, height = box["bbox"]
    across, down = rng.uniform(-0.08, 0.08, 2)
    return box | {"bbox": [left + across * width, top + down * height, width, height], "score": float(score)}


def finding(audit, check, metric, group="everyone"):
    for row in audit.findings.iter_rows(named=True):
        if (row["check"], row["metric"], row["params"]) == (check, metric, "{}") and row["group"].endswith(group):
            return row
    raise AssertionError(f"no {metric} for {group}: {audit.summary}")


def asked(audit):
    return {premise["id"] for premise in audit.premises if premise["status"] == "open"}


def job_roboflow_stores(folder):
    """Roboflow's export, Ultralytics' results (stems, classes from 0), and stores listed by the photos' own names.

    The smallest store's products are found 60% of the time against 92%. It fails, and mAP is that of pycocotools.
    """
    rng = np.random.default_rng(1)
    images, boxes, results, saved, stores = [], [], [], [], []
    for number, store in enumerate(["Leeds"] * 150 + ["York"] * 70 + ["Hull"] * 30):
        stem, name = f"IMG_{number:04}_jpg.rf.{rng.bytes(16).hex()}", f"IMG_{number:04}.jpg"
        images.append({"id": number, "file_name": f"{stem}.jpg", "height": 640, "width": 640, "extra": {"name": name}})
        stores.append({"file_name": name, "store": store})
        for place in range(rng.integers(9)):
            box = {"image_id": number, "category_id": int(rng.integers(1, 4)), "bbox": [10 + 75 * place, 200, 60, 120]}
            boxes.append(box)
            is_found = rng.random() < (0.6 if store == "Hull" else 0.92)
            results.append(near(rng, box, rng.uniform(0.55, 1) if is_found else rng.uniform(0.01, 0.45)))
            saved.append(results[-1] | {"image_id": stem, "category_id": box["category_id"] - 1})
    truth = coco(images, boxes, ["products", "bottle", "can", "carton"], first=0)
    data, detections = write(folder / "_annotations.coco.json", truth), write(folder / "predictions.json", saved)
    pd.DataFrame(stores).to_csv("stores.csv", index=False)
    audit = fourfold.audit(data, task="detection", detections=detections, metadata="stores.csv", protected="store")
    got, right = finding(audit, "performance.overall", "map")["value"], coco_map(truth, results)
    assert abs(got - right) < 1e-6, f"mAP {got}, not {right}"
    assert finding(audit, "fairness.groups", "recall_difference", "Hull")["verdict"] == "fail", audit.summary
    assert finding(audit, "fairness.groups", "recall_difference", "York")["verdict"] != "fail", audit.summary


def job_dense_shelves(folder):
    """A hypermarket's photos hold 160 products each, and a corner shop's 30. The detector finds 95% in both.

    Recall is 95%, and nothing fails, although COCO's mAP keeps only 100 boxes of an image.
    """
    rng = np.random.default_rng(2)
    images, boxes, results = [], [], []
    for number, shop in enumerate(["corner"] * 60 + ["hyper"] * 35):
        images.append({"id": number, "file_name": f"{number}.jpg", "width": 1700, "height": 1300, "shop": shop})
        for place in range(160 if shop == "hyper" else 30):
            box = {
                "image_id": number,
                "category_id": 1,
                "bbox": [20 + place % 20 * 80, 20 + place // 20 * 150, 60, 120],
            }
            boxes.append(box)
            results.append(near(rng, box, rng.uniform(0.55, 1) if rng.random() < 0.95 else rng.uniform(0.01, 0.45)))
    data = write(folder / "shelves.json", coco(images, boxes, ["product"]))
    audit = fourfold.audit(data, task="detection", detections=write(folder / "found.json", results), protected="shop")
    got, right = finding(audit, "performance.overall", "recall")["value"], np.mean([r["score"] >= 0.5 for r in results])
    assert abs(got - right) < 1e-6, f"recall {got}, not {right}: {audit.summary}"
    assert audit.verdict != "fail", audit.summary


def job_blind_in_fog(folder):
    """CVAT's export of road signs. The detector writes no box at all in fog, and a broken build writes none anywhere.

    Fog fails with a recall of 0, at once or after a question. The empty file gives a recall of 0, or says it is empty.
    """
    rng = np.random.default_rng(3)
    images, boxes, results = [], [], []
    for number, weather in enumerate(["clear"] * 260 + ["rain"] * 100 + ["fog"] * 45, 1):
        images.append({"id": number, "width": 1280, "height": 720, "file_name": f"drive/frame_{number:06}.PNG"})
        images[-1] |= {"license": 0, "flickr_url": "", "coco_url": "", "date_captured": 0, "weather": weather}
        for place in range(rng.integers(4)):
            box = {"image_id": number, "category_id": int(rng.integers(1, 3)), "bbox": [99.5 + 300 * place, 80, 44, 44]}
            boxes.append(box | {"attributes": {"occluded": bool(rng.random() < 0.2), "rotation": 0.0}})
            if weather != "fog" and rng.random() < 0.93:
                results.append(near(rng, box, rng.uniform(0.5, 1)))
    data = write(folder / "instances_default.json", coco(images, boxes, ["stop", "give way", "unused"]))
    options = {"task": "detection", "protected": "weather", "detections": write(folder / "found.json", results)}
    audit = fourfold.audit(data, **options)
    if "unlisted_images" in asked(audit):
        audit = fourfold.audit(data, unlisted="empty", **options)
    assert finding(audit, "fairness.groups", "recall", "fog")["value"] == 0
    assert finding(audit, "fairness.groups", "recall_difference", "fog")["verdict"] == "fail", audit.summary
    write(folder / "found.json", [])
    try:
        audit = fourfold.audit(data, unlisted="empty", **options)
    except fourfold.InputError as error:
        assert any(word in str(error) for word in ("no box", "empty", "no detection")), str(error)
    else:
        assert finding(audit, "performance.overall", "recall")["value"] == 0
        assert audit.verdict != "pass", audit.summary


def job_corners_for_sizes(folder):
    """Label Studio's export of large findings near the top left, so that saved corners also read well as sizes.

    mAP is pycocotools' on the corners, at once or after a question. One scanner's false boxes on healthy scans fail.
    """
    rng = np.random.default_rng(4)
    images, boxes, results = [], [], []
    for number, scanner in enumerate(["fixed"] * 220 + ["portable"] * 80):
        images.append({"width": 512, "height": 512, "id": number, "file_name": f"images\\1\\{number}.png"})
        images[-1]["scanner"] = scanner
        if rng.random() < 0.4:
            bbox = [*rng.uniform(15, 70, 2).tolist(), *rng.uniform(220, 340, 2).tolist()]
            boxes.append({"image_id": number, "category_id": int(rng.integers(2)), "bbox": bbox, "ignore": 0})
            results.append(near(rng, boxes[-1], rng.beta(6, 1)))
        elif scanner == "portable":
            for left in (30, 170):
                results.append({"image_id": number, "category_id": 0, "bbox": [left, 40, 120, 150], "score": 0.7})
    truth = coco(images, boxes, ["effusion", "opacity"], first=0)
    saved = [box | {"bbox": [*box["bbox"][:2], *np.add(box["bbox"][:2], box["bbox"][2:]).tolist()]} for box in results]
    options = {"task": "detection", "protected": "scanner", "detections": write(folder / "found.json", saved)}
    audit = fourfold.audit(write(folder / "result.json", truth), **options)
    if "box_format" in asked(audit):
        audit = fourfold.audit("result.json", box_format="xyxy", **options)
    got, right = finding(audit, "performance.overall", "map")["value"], coco_map(truth, results)
    assert abs(got - right) < 1e-6, f"mAP {got}, not {right}"
    assert finding(audit, "fairness.groups", "false_boxes_difference", "portable")["verdict"] == "fail", audit.summary


def job_release_loses_stop_signs(folder):
    """A new release finds 50% of the rare stop signs in place of 92%, and is better on the common signs.

    That is a regression. A twin that is as good as the old release is none.
    """
    rng = np.random.default_rng(5)
    images = [{"id": number, "file_name": f"{number}.jpg", "width": 1280, "height": 720} for number in range(500)]
    boxes = [
        {"image_id": number, "category_id": int(kind), "bbox": [50 + 280 * place, 90, 50, 50]}
        for number in range(500)
        for place, kind in enumerate(rng.choice([1, 2, 3, 4, 5], rng.integers(5), p=[0.08, 0.23, 0.23, 0.23, 0.23]))
    ]
    data = write(folder / "signs.json", coco(images, boxes, ["stop", "speed", "parking", "crossing", "bend"]))

    def release(name, stop, others):
        found = [rng.random() < (stop if box["category_id"] == 1 else others) for box in boxes]
        scores = np.where(found, rng.uniform(0.55, 1, len(boxes)), rng.uniform(0.01, 0.45, len(boxes)))
        results = [near(rng, box, score) for box, score in zip(boxes, scores, strict=True)]
        return fourfold.audit(data, task="detection", detections=write(folder / f"{name}.json", results), out=name)

    old, twin, new = release("old", 0.92, 0.92), release("twin", 0.92, 0.92), release("new", 0.5, 0.96)
    assert not fourfold.compare(old, twin).regressed, fourfold.compare(old, twin).summary
    assert fourfold.compare(old, new).regressed, fourfold.compare(old, new).summary


def job_brittle_sign_finder(folder):
    """A function finds signs by a fixed brightness that they barely pass, in files of two sizes, some with no sign.

    Recall is 1, and mild damage fails it. On replay every hidden sign stays hidden, and a lower cut finds them all.
    """
    rng = np.random.default_rng(6)
    (folder / "images").mkdir()
    images, boxes = [], []
    for number in range(48):
        height, width = (40, 56) if number % 3 else (48, 48)
        pixels = rng.normal(40, 3, (height, width, 3))
        if number % 6:
            left, top = rng.integers(2, 24, 2).tolist()
            pixels[top : top + 14, left : left + 14] = 156
            boxes.append({"image_id": number, "category_id": 1, "bbox": [left, top, 14, 14]})
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": width, "height": height})

    def finder(cut):
        def find(image):
            spots = ndimage.find_objects(ndimage.label(image.mean(axis=2) > cut)[0])
            corners = [[x.start, y.start, x.stop, y.stop] for y, x in spots if x.stop - x.start > 3]
            return {"boxes": corners, "scores": [0.9] * len(corners), "labels": [1] * len(corners)}

        return lambda batch: [find(image) for image in batch]

    data = write(folder / "signs.json", coco(images, boxes, ["sign"]))
    audit = fourfold.audit(data, task="detection", model=finder(0.6), effort="quick", out="audit")
    assert finding(audit, "performance.overall", "recall")["value"] == 1
    assert audit.verdict == "fail", audit.summary
    same, better = fourfold.replay("audit", finder(0.6)).counts, fourfold.replay("audit", finder(0.4)).counts
    assert same["holds"] == sum(same.values()) > 0, same
    assert better["mended"] == sum(same.values()), better


def job_healthy_scans_hide_misses(folder):
    """A screening clinic's scans are 85% healthy, with empty masks, and a hospital's 10%. Masks are 0/255 files.

    The segmenter misses every lesion of the clinic and few of the hospital's, so the clinic fails.
    """
    rng, (y, x) = np.random.default_rng(7), np.mgrid[:24, :24]
    rows = []
    for number, site in enumerate(["hospital"] * 220 + ["clinic"] * 200):
        top, left = rng.uniform(7, 17, 2)
        mask = (np.hypot(y - top, x - left) < 5) & (rng.random() < (0.9 if site == "hospital" else 0.15))
        pixels = 50 + mask * (90 if site == "hospital" else 40) + rng.normal(0, 8, mask.shape)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
        Image.fromarray(mask.astype(np.uint8) * 255).save(folder / f"{number}_mask.png")
        rows.append({"scan": f"{number}.png", "mask": f"{number}_mask.png", "site": site})
    pd.DataFrame(rows).to_csv("scans.csv", index=False)
    audit = fourfold.audit(
        "scans.csv",
        image="scan",
        mask="mask",
        protected="site",
        model=lambda batch: batch.mean(axis=3) > 0.5,
        only=["performance.overall", "fairness.groups"],
    )
    assert audit.verdict == "fail", f"{audit.verdict}: {audit.summary}"


def job_twelve_bit_radiographs(folder):
    """Radiographs hold 12 bits in 16-bit PNG files, as DICOM converters leave them, and the model takes 4,095 as white.

    Its accuracy is 100%. Right is that figure, or a question, warning or error that names the files' depth.
    """
    rng = np.random.default_rng(8)
    rows = []
    for number in range(120):
        pixels = rng.normal(1200, 100, (24, 24))
        pixels[:2, :2] = 4095
        if is_ill := number % 3 == 0:
            pixels[8:16, 8:16] += 1800
        Image.fromarray(pixels.astype(np.uint16)).save(folder / f"{number}.png")
        rows.append({"file": f"{number}.png", "pneumonia": int(is_ill)})
    pd.DataFrame(rows).to_csv("films.csv", index=False)

    def model(batch):
        risk = 1 / (1 + np.exp(-20 * (batch[:, 8:16, 8:16].mean(axis=(1, 2, 3)) - 0.5)))
        return np.column_stack([1 - risk, risk])

    try:
        audit = fourfold.audit("films.csv", image="file", label="pneumonia", model=model, only=["performance.overall"])
    except fourfold.InputError as error:
        said = str(error)
    else:
        if finding(audit, "performance.overall", "accuracy")["value"] == 1:
            return
        said = f"{audit.summary} {audit.to_dict()['warnings']}"
    assert any(word in said for word in ("12 bit", "12-bit", "4,095", "4095")), said


def job_numbered_sign_folders(folder):
    """Signs lie in folders 0 to 11, and the model has torchvision's order of them: 0, 1, 10, 11, 2 and so on.

    It takes every sign 7 for a 1, so accuracy is 11 in 12, at once or after a question about the order.
    """
    rng = np.random.default_rng(9)
    patterns, order = rng.uniform(0.2, 0.8, (12, 16, 16, 3)), sorted(range(12), key=str)
    for sign, pattern in enumerate(patterns):
        (folder / "signs" / str(sign)).mkdir(parents=True)
        for number in range(15):
            pixels = (pattern + rng.normal(0, 0.03, pattern.shape)).clip(0, 1) * 255
            Image.fromarray(pixels.astype(np.uint8)).save(folder / "signs" / str(sign) / f"{number:05}.ppm")

    def model(batch):
        signs = np.abs(batch[:, None] - patterns).mean(axis=(2, 3, 4)).argmin(axis=1)
        return 0.88 * np.eye(12)[np.where(signs == 7, 1, signs)][:, order] + 0.01

    audit = fourfold.audit("signs", model=model, only=["performance.overall"])
    if any(premise["setting"] == "classes" for premise in audit.premises if premise["status"] == "open"):
        audit = fourfold.audit("signs", model=model, only=["performance.overall"], classes=[str(n) for n in order])
    got = finding(audit, "performance.overall", "accuracy")["value"]
    assert abs(got - 11 / 12) < 1e-6, f"accuracy {got}: {audit.summary}"
