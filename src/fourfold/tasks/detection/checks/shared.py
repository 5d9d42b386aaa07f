"""The shared checks that a detector's audit reuses, where they need a word of explanation or the images' files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fourfold.core.check import Check
from fourfold.core.job import Job, Result, Skip
from fourfold.tasks.detection.evaluation import detection_subject
from fourfold.tasks.detection.task import NAME

_IMAGE_SCANS = ("data.duplicates", "data.images")


def _run_membership(shared: Check[Any], job: Job, options: Any) -> Result:
    result = shared.run(job, options)
    result.notes.append(
        "An image's loss is how far the boxes on its objects fall short in score and overlap, plus its false boxes, "
        "for each object. Training and audited images were matched by their number of objects."
    )
    return result


def _run_scan(shared: Check[Any], job: Job, options: Any) -> Result:
    if not detection_subject(job.subject).has_images:
        raise Skip("it needs the images' files (--image-root)")
    return shared.run(job, options)


def checks(shared: Sequence[Check[Any]]) -> list[Check[Any]]:
    """Return the task's variant of each shared check that it reuses."""
    variants = []
    for check in shared:
        variant = replace(check, modalities=(NAME,))
        if check.id == "privacy.membership":
            variants.append(replace(variant, needs=["model", "train"], run=partial(_run_membership, check)))
        elif check.id in _IMAGE_SCANS:
            variants.append(replace(variant, run=partial(_run_scan, check)))
    return variants
