"""Audit a detector that finds bright squares by a threshold, and so misses more of them at dusk.

    python examples/streets.py

The images and their boxes are generated here, so there is nothing to download. It needs the neural extra.
"""

import numpy as np
from scipy import ndimage

import fourfold

rng = np.random.default_rng(0)
images, annotations = [], []
for number, light in enumerate(["day", "dusk"] * 60):
    pixels = rng.uniform(0, 0.1, (32, 48, 3))
    for left in rng.choice([2, 18, 34], rng.integers(4), replace=False).tolist():
        top = int(rng.integers(20))
        pixels[top : top + 10, left : left + 10] = rng.uniform(0.7, 1) * (1 if light == "day" else 0.6)
        annotations.append({"image_id": number, "category_id": 1, "bbox": [left, top, 10, 10]})
    images.append({"id": number, "width": 48, "height": 32, "image": pixels, "light": light})


def detector(batch):
    """Return the boxes of each image in a batch of RGB floats (n, height, width, 3): corners, score and class."""
    found = []
    for grey in batch.mean(axis=3):
        patches = ndimage.find_objects(ndimage.label(grey > 0.3)[0])
        found.append([[x.start, y.start, x.stop, y.stop, grey[y, x].mean(), 1] for y, x in patches])
    return found


audit = fourfold.audit(
    {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "square"}]},
    model=detector,
    protected="light",
    effort="quick",
    out="streets-audit",
)
print(audit.summary)
print("Report: streets-audit/report.html")
