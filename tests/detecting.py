"""COCO documents, saved results and small detectors for the tests of object detection."""

import json

import numpy as np

from fourfold.tasks.detection.demo import streets


def findings(audit, metric, check="performance.overall", group=None, **params):
    """The findings with exactly these params, for everyone or for one group."""
    return [
        finding
        for finding in audit.to_dict()["findings"]
        if (finding["check"], finding["metric"], finding["group"], finding["params"])
        == (check, metric, group or {}, params)
    ]


def value(audit, metric, check="performance.overall", group=None, **params):
    [finding] = findings(audit, metric, check, group, **params)
    return finding["value"]


def premise(audit, name):
    return next((each for each in audit.premises if each["id"] == name), None)


def day_streets(count, seed=0):
    return streets(np.ones(count), np.random.default_rng(seed))


def saved_with_files(document, folder, name="truth.json", images="."):
    """Write a document that holds its images as JSON and PNG files, and return the JSON's path."""
    from PIL import Image

    (folder / images).mkdir(parents=True, exist_ok=True)
    entries = []
    for entry in document["images"]:
        file_name = f"street{entry['id']}.png"
        Image.fromarray(entry["image"]).save(folder / images / file_name)
        entries.append({key: cell for key, cell in entry.items() if key != "image"} | {"file_name": file_name})
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps(document | {"images": entries}))
    return folder / name


def anchor_detector():
    """A differentiable torch detector of the demo's streets, in torchvision's form."""
    import torch

    class AnchorDetector(torch.nn.Module):
        def forward(self, images):
            warmth = images[:, :1] - images[:, 2:]
            maps = []
            for sign, (width, height) in ((1, (6, 14)), (-1, (13, 8))):
                contrast = torch.nn.functional.avg_pool2d(sign * warmth, (height, width), 1)
                is_peak = contrast == torch.nn.functional.max_pool2d(contrast, (13, 9), 1, (6, 4))
                maps.append((torch.sigmoid(20 * (contrast - 0.12)), is_peak & (contrast > 0.05), width, height))
            found = []
            for index in range(len(images)):
                boxes, scores, labels = [], [], []
                for label, (score, is_peak, width, height) in enumerate(maps, 1):
                    top, left = torch.nonzero(is_peak[index, 0], as_tuple=True)
                    boxes.append(torch.stack([left, top, left + width, top + height], 1).float())
                    scores.append(score[index, 0, top, left])
                    labels.append(torch.full_like(top, label))
                found.append({"boxes": torch.cat(boxes), "scores": torch.cat(scores), "labels": torch.cat(labels)})
            return found

    return AnchorDetector()
