"""Audit a segmenter that finds bright discs by a threshold, and so does worse at dusk.

    python examples/discs.py

The images and their masks are generated here, so there is nothing to download. It needs the neural extra.
"""

import numpy as np

import fourfold

rng = np.random.default_rng(0)
y, x = np.mgrid[:32, :32]
masks = np.array([np.hypot(y - centre_y, x - centre_x) < 6 for centre_y, centre_x in rng.uniform(8, 24, (60, 2))])
light = np.repeat(["day", "dusk"], 30)
brightness = np.where(light == "day", 0.8, 0.5)[:, None, None]
images = (masks * brightness + rng.normal(0, 0.05, masks.shape)).clip(0, 1)


def segmenter(batch):
    """Return a mask for each image in a batch of RGB floats (n, height, width, 3)."""
    return batch.mean(axis=3) > 0.5


audit = fourfold.audit(
    {"image": images, "mask": masks, "light": light},
    model=segmenter,
    image="image",
    mask="mask",
    classes=["background", "disc"],
    protected="light",
    effort="quick",
    out="discs-audit",
)
print(audit.summary)
print("Report: discs-audit/report.html")
