"""How fast is PGD-40 on ResNet-50, beside Foolbox's, and does it break as many images?

python benchmarks/image_attacks.py DATA [IMAGES] [SWEEP_IMAGES]

DATA holds image/imagenet. It needs foolbox. Each row takes at least 2 images, or 0 to leave it out. Both attack the
same module, images and budgets, and Foolbox keeps its defaults. It is given only the images that the model answers
rightly, as ours attacks only those, and weights that need no gradient. Our time is the whole check's, with the
confirmations, the pictures and the stored counterexamples.
"""

import csv
import io
import sys
import time
import zipfile
from pathlib import Path

import foolbox
import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageClassification

import fourfold

CHECK, STEPS = "robustness.attack", 40


class ResNet(torch.nn.Module):
    """With its normalisation inside, so that epsilon is in pixels for both."""

    def __init__(self):
        super().__init__()
        self.network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("spread", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, x):
        return self.network((x - self.mean) / self.spread).logits


def right_answers(folder, model, count):
    """The first `count` photos, in a seeded random order, that the model answers rightly."""
    folder, images, labels = Path(folder) / "image" / "imagenet", [], []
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


def ours(model, images, labels, epsilons):
    """The robust accuracy at each budget, and the seconds taken."""
    options = {"methods": "pgd", "steps": STEPS, "epsilon": epsilons, "rows": len(images)}
    data = {"image": images, "y": labels}
    record = fourfold.audit(data, image="image", label="y", model=model, only=CHECK, options={CHECK: options}).to_dict()
    [run] = [run for run in record["checks"] if run["id"] == CHECK]
    if run["status"] != "done":
        sys.exit(f"{CHECK}: {run['reason']}")
    robust = [
        finding["value"]
        for finding in record["findings"]
        if finding["metric"] == "robust_accuracy" and finding["params"]["attack"] == "pgd"
    ]
    return robust, run["seconds"]


def theirs(model, images, labels, epsilons):
    wrapped, attack = foolbox.PyTorchModel(model, bounds=(0, 1), device="cpu"), foolbox.attacks.LinfPGD(steps=STEPS)
    started = time.perf_counter()
    *_, fooled = attack(wrapped, tensor(images), torch.tensor(labels), epsilons=epsilons)
    return 1 - fooled.numpy().mean(axis=1), time.perf_counter() - started


def main(folder, count=8, sweep_count=3):
    torch.manual_seed(0)
    model = ResNet().eval().requires_grad_(False)
    images, labels = right_answers(folder, model, max(int(count), int(sweep_count)))
    print("| epsilon, in 255ths | images | robust, fourfold | robust, Foolbox | fourfold | Foolbox | times faster |")
    print("|---|---|---|---|---|---|---|")
    for budgets, size in (([8], int(count)), ([1, 4, 8], int(sweep_count))):
        if not size:
            continue
        task = model, images[:size], labels[:size], [budget / 255 for budget in budgets]
        (robust, seconds), (peer_robust, peer_seconds) = ours(*task), theirs(*task)
        shares = [", ".join(f"{share:.0%}" for share in each) for each in (robust, peer_robust)]
        times = [f"{seconds:.1f} s", f"{peer_seconds:.1f} s", f"{peer_seconds / seconds:.1f}"]
        print("|", " | ".join([", ".join(map(str, budgets)), str(size), *shares, *times]), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
