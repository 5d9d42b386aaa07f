"""COCO annotations and results, spoilt in their structure or their bytes: each is audited or refused."""

import gzip
import json

import numpy as np
from trust.boxes import two_groups

import fourfold
from fuzzing.damage import refusal_allowed, spoil_bytes, spoil_tree

OPTIONS = {
    "protected": ["group", "group", "tone", "group,tone", "category"],
    "box_format": [None, None, None, "xyxy", "cxcywhn"],
    "truth_box_format": [None, None, None, None, "xywh", "yxyxn"],
    "threshold": [None, None, 0.9, -1, 50],
    "unlisted": [None, None, "skip"],
    "class_map": [None, None, {"1": "class 2"}],
}


def detections(rng, folder):
    size = {"images": rng.choice([1, 2, 6]), "clutter": 1}
    truth, results = two_groups(size, size, np.random.default_rng(rng.getrandbits(8)))
    for image in truth["images"]:
        image["file_name"] = f"{image['id']}.jpg"
    for annotation in truth["annotations"]:
        annotation["attributes"] = {"tone": rng.choice(["light", "dark"])}
    documents = [truth, results if rng.random() < 0.7 else json.loads(json.dumps(truth | {"annotations": results}))]
    spoilt = rng.randrange(2)
    is_in_structure = rng.random() < 0.75
    if is_in_structure:
        spoil_tree(rng, documents[spoilt])
    paths = [folder / "truth.json", folder / "results.json"]
    for index, (document, path) in enumerate(zip(documents, paths, strict=True)):
        data = json.dumps(document, indent=rng.choice([None, 1])).encode()
        data = gzip.compress(data, mtime=0) if rng.random() < 0.15 else data
        path.write_bytes(spoil_bytes(rng, data) if index == spoilt and not is_in_structure else data)
    options = {name: rng.choice(values) for name, values in OPTIONS.items()}
    with refusal_allowed():
        audit = fourfold.audit(paths[0], detections=paths[1], only="performance,fairness.groups", **options)
        record = json.loads(json.dumps(audit.to_dict(), allow_nan=False))
        assert not [run["reason"] for run in record["checks"] if run["status"] == "error"]
        shares = [each["value"] for each in record["findings"] if each["metric"] in ("map", "recall", "precision")]
        assert all(0 <= share <= 1 for share in shares if share is not None)
