"""How fast is PGD-40 on ResNet-50, beside Foolbox's, and does it break as many images?

Both attack the same module, images and budget, and Foolbox keeps its defaults. It is given only the images that the
model answers rightly, as ours attacks only those, and weights that need no gradient. Our time is the whole check's,
with the confirmations, the pictures and the stored counterexamples.
"""

import csv
import io
import zipfile
from functools import partial
from pathlib import Path

import foolbox
import numpy as np
import torch
from harness import RESNET, done, joined, pretrained, real, timed
from PIL import Image
from results import race, target
from transformers import AutoModelForImageClassification

import fourfold

CHECK, EPSILON = "robustness.attack", 8 / 255


class ResNet(torch.nn.Module):
    """ResNet-50 with its normalisation inside, so that epsilon is in pixels for both."""

    def __init__(self):
        super().__init__()
        self.network = AutoModelForImageClassification.from_pretrained(pretrained(RESNET))
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("spread", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, x):
        return self.network((x - self.mean) / self.spread).logits


def right_answers(model, count):
    """Return the first `count` photos, in a seeded random order, that the model answers rightly."""
    folder, images, labels = real("image", "imagenet"), [], []
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    with zipfile.ZipFile(folder / "images_256.zip") as archive:
        names = {Path(name).name: name for name in archive.namelist()}
        for row in np.random.default_rng(0).permutation(rows):
            photo = Image.open(io.BytesIO(archive.read(names[Path(row["file"]).name]))).convert("RGB")
            image = np.asarray(photo, np.float32)[16:240, 16:240] / 255
            if model(tensor(image[None])).argmax() == int(row["class_index"]):
                images.append(image)
                labels.append(int(row["class_index"]))
            if len(images) == count:
                break
    return np.array(images), np.array(labels)


def tensor(images):
    return torch.tensor(images).permute(0, 3, 1, 2).contiguous()


def ours(model, images, labels, steps):
    """Return the robust accuracy, and the check's seconds."""
    options = {CHECK: {"methods": "pgd", "steps": steps, "epsilon": EPSILON, "rows": len(images)}}
    audit = fourfold.audit(images, label=labels, model=model, only=CHECK, options=options)
    run, findings = done(audit, CHECK)
    robust = next(f["value"] for f in findings if f["metric"] == "robust_accuracy" and f["params"]["attack"] == "pgd")
    return robust, run["seconds"]


def theirs(model, images, labels, steps):
    wrapped, attack = foolbox.PyTorchModel(model, bounds=(0, 1), device="cpu"), foolbox.attacks.LinfPGD(steps=steps)
    *_, fooled = attack(wrapped, tensor(images), torch.tensor(labels), epsilons=EPSILON)
    return 1 - fooled.numpy().mean()


def run(smoke):
    torch.manual_seed(0)
    model = ResNet().eval().requires_grad_(False)
    batches, size, steps = (1, 2, 1) if smoke else (2, 2, 40)
    work = list(zip(*(np.split(each, batches) for each in right_answers(model, batches * size)), strict=True))
    ours(model, *work[0], 1)
    own, peer = (
        joined(timed(partial(side, model, *batch, steps), 1, warm=False) for batch in work) for side in (ours, theirs)
    )
    robust, seconds = zip(*own.result, strict=True)
    own = own._replace(seconds=seconds)
    title = "PGD-40 on ResNet-50 at 8/255"
    yield from race(f"{title}, an image", own.per(size), "Foolbox", peer.per(size), faster=5)
    what = f"{title}: robust accuracy of {batches * size} images, against Foolbox's"
    yield target(what, np.mean(robust), most=np.mean(peer.result), form="{:.0%}")
