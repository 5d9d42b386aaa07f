"""mAP with its intervals, beside pycocotools without any. Both start from parsed JSON."""

import contextlib
import copy
import io

import numpy as np
from harness import real, timed
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from results import race, target
from trust.boxes import saved, select, simulate

from fourfold.core.job import Result
from fourfold.tasks.detection.checks.performance import measure


def by_pycocotools(truth, results):
    """Return its evaluation, from parsed JSON. It writes to both documents."""

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}} | truth
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def by_fourfold(truth, results):
    """Return every finding of performance, each with its interval: overall, by size and by class."""

    result = Result("performance.overall")
    measure(result, select(truth, results))
    return result.findings


def run(smoke):

    images = 100 if smoke else 5000
    cases = {
        "Penn-Fudan's 60 photos with DETR": saved(real("scans", "pennfudan_boxes"), "detr_resnet50"),
        "100 COCO images": saved(real("scans", "coco100"), "results"),
        f"{images:,} simulated images of 80 classes": simulate(
            images, np.random.default_rng(0), 80, small=0.4, clutter=50
        ),
    }
    repeats = 1 if smoke else 3
    for name, documents in cases.items():
        copies = [copy.deepcopy(documents) for _ in range(repeats + 1)]
        ours = timed(lambda documents=documents: by_fourfold(*documents), repeats)
        theirs = timed(lambda copies=copies: by_pycocotools(*copies.pop()).stats, repeats)
        yield from race(f"mAP with its intervals, {name}", ours, "pycocotools, with none", theirs, faster=1)
        error = abs(ours.result[0].value - theirs.result[0])
        yield target(f"mAP's distance from pycocotools', {name}", error, most=1e-6, form="{:.1e}")
