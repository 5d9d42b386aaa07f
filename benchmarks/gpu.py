"""The targets on a GPU: PGD-40 on ResNet-50 beside Foolbox, and how busy a whole image audit keeps the device.

    python benchmarks/gpu.py [--smoke]

With --smoke it runs at a tiny size, and on the CPU if there is no GPU, to show that it works.
"""

import csv
import io
import sys
import threading
import time
import zipfile
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from unittest import mock

import bench
import foolbox
import numpy as np
import polars as pl
import psutil
import torch
from harness import RESNET, done, pretrained, real, timed
from image_attacks import CHECK, ResNet, tensor
from PIL import Image
from results import duration, race, row, target

import fourfold
from fourfold.models.batch_limit import BatchLimit
from fourfold.runner import run as runner

NO_GPU = (
    "This benchmark needs an NVIDIA GPU, and torch finds none on this machine, so nothing was measured. "
    "To see it run at a tiny size on the CPU: make bench-gpu GPU=--smoke"
)
CROP_OFFSETS = [(16, 16), (0, 0), (32, 32), (0, 32), (32, 0)]
SAMPLE_SECONDS = 0.05
SMOKE_OPTIONS = {
    "robustness.attack": {"rows": 1, "steps": 1, "methods": "pgd", "epsilon": 8 / 255},
    "robustness.corruption": {"rows": 1, "methods": "darkness", "levels": {"darkness": [0.8]}},
    "explainability.local": {"rows": 1, "steps": 1, "draws": 1, "subsets": 3, "methods": "integrated_gradients"},
}


def device_for(smoke):
    if not (torch.cuda.is_available() or smoke):
        raise RuntimeError(NO_GPU)
    return "cuda" if torch.cuda.is_available() else "cpu"


def name_of(device):
    return torch.cuda.get_device_name() if device == "cuda" else "the CPU"


def right_answers(model, count, device):
    """Return `count` crops that the model answers rightly: each photo's centre, then its mirror image, then corners."""
    folder, images, labels = real("image", "imagenet"), [], []
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    with zipfile.ZipFile(folder / "images_256.zip") as archive, torch.no_grad():
        names = {Path(name).name: name for name in archive.namelist()}
        for (top, left), direction, entry in product(CROP_OFFSETS, (1, -1), rows):
            photo = Image.open(io.BytesIO(archive.read(names[Path(entry["file"]).name]))).convert("RGB")
            image = np.asarray(photo)[top : top + 224, left : left + 224][:, ::direction]
            if model(tensor(image[None] / np.float32(255)).to(device)).argmax() == int(entry["class_index"]):
                images.append(image)
                labels.append(int(entry["class_index"]))
            if len(images) == count:
                return np.array(images), np.array(labels)
    raise RuntimeError(f"the model answers only {len(images)} crops rightly")


def ours(model, images, labels, epsilon, steps, device):
    """Return the robust accuracy, and the whole check's seconds, with its confirmations and pictures."""
    options = {CHECK: {"methods": "pgd", "steps": steps, "epsilon": epsilon, "rows": len(images)}}
    given = {"pixel_range": "0,1", "channel_order": "rgb", "device": device}
    run, findings = done(fourfold.audit(images, label=labels, model=model, only=CHECK, options=options, **given), CHECK)
    robust = next(f["value"] for f in findings if f["metric"] == "robust_accuracy" and f["params"]["attack"] == "pgd")
    return robust, run["seconds"]


def theirs(model, x, labels, epsilon, steps, limit):
    """Return Foolbox's robust accuracy. It keeps its own defaults and torch's, in the largest batch that fits."""
    wrapped, attack = foolbox.PyTorchModel(model, bounds=(0, 1), device=x.device), foolbox.attacks.LinfPGD(steps=steps)

    def fooled(rows):
        return attack(wrapped, x[rows], labels[rows], epsilons=epsilon)[-1].cpu().numpy()

    return 1 - np.concatenate(list(limit.map(fooled, len(x)))).mean()


def halfway_budget(robust_accuracy, bisections):
    """Return the epsilon that about half of the images withstand, found between 0.01/255 and 8/255."""
    low, high = 0.01 / 255, 8 / 255
    for _ in range(bisections):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if robust_accuracy(middle) > 0.5 else (low, middle)
    return (low * high) ** 0.5


def attack(smoke):
    """Both sides run once untimed, which pays for cuDNN's plans. Foolbox's images are on the device beforehand."""
    device = device_for(smoke)
    count, steps, bisections, repeats = (2, 1, 1, 1) if smoke else (512, 40, 8, 3)
    torch.manual_seed(0)
    model = ResNet().eval().requires_grad_(False).to(device)
    images, labels = right_answers(model, count, device)
    own_attack = partial(ours, model, images, labels, steps=steps, device=device)
    epsilon = halfway_budget(lambda epsilon: own_attack(epsilon)[0], bisections)

    runs = []
    own = timed(lambda: runs.append(own_attack(epsilon)), repeats, warm=not smoke)
    robust, seconds = zip(*runs[-repeats:], strict=True)
    x, y = tensor(images / np.float32(255)).to(device), torch.tensor(labels, device=device)
    peer = timed(partial(theirs, model, x, y, epsilon, steps, BatchLimit()), repeats, warm=not smoke)

    title = f"PGD-{steps} on ResNet-50, {count} images at {255 * epsilon:.2g}/255, on {name_of(device)}"
    yield from race(title, own._replace(seconds=seconds), "Foolbox", peer, faster=3)
    yield target(f"{title}: robust accuracy, against Foolbox's", robust[0], most=peer.result, form="{:.1%}")
    yield target(f"{title}: distance of the survivors from half", abs(robust[0] - 0.5), most=0.1, form="{:.1%}")
    yield target(f"{title}: different results in {repeats} runs", len(set(robust)), most=1)


def watched(audit, device):
    """Return what the audit gives, and by check its seconds and samples of the share of time that kernels ran."""
    percent = torch.cuda.utilization if device == "cuda" else psutil.cpu_percent
    percent()  # Without nvidia-ml-py this raises, which it must not do unseen in a thread.
    samples, seconds, running, has_ended = defaultdict(list), {}, [], threading.Event()

    def sample():
        while not has_ended.wait(SAMPLE_SECONDS):
            for check in running[:1]:
                samples[check].append(percent() / 100)

    def run_check(step, *arguments, usual=runner.run_check, **options):
        running.append(step.check.id)
        start = time.perf_counter()
        try:
            return usual(step, *arguments, **options)
        finally:
            seconds[running.pop()] = time.perf_counter() - start

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        with mock.patch.object(runner, "run_check", run_check):
            return audit(), {check: (taken, samples[check]) for check, taken in seconds.items()}
    finally:
        has_ended.set()
        sampler.join()


def busy_share(by_check):
    """A check too short for a sample counts as idle."""
    busy = sum(seconds * fmean(samples or [0]) for seconds, samples in by_check.values())
    return busy / sum(seconds for seconds, _ in by_check.values())


def verdicts(audit):
    """Return the audit's verdict and that of every gate."""
    record = audit.to_dict()
    if errors := [run for run in record["checks"] if run["status"] == "error"]:
        raise RuntimeError(f"{errors[0]['id']}: {errors[0]['reason']}")
    gates = [finding for finding in record["findings"] if finding["verdict"] != "info"]
    return {"audit": audit.verdict} | {
        repr([gate["check"], gate["metric"], gate["group"], gate["params"]]): gate["verdict"] for gate in gates
    }


def audit(smoke):
    """The share is judged at thorough effort, which is sized for a GPU. That would take a CPU hours, so the verdicts
    are compared at standard effort."""
    device, photos = device_for(smoke), real("image", "imagenet")
    whole_audit = partial(
        fourfold.audit,
        pl.read_csv(photos / "labels.csv")[: 2 if smoke else None],
        image="file",
        image_root=photos / "images_256.zip",
        label="class_index",
        model=pretrained(RESNET),
        policy="adversarial",
        **{"only": list(SMOKE_OPTIONS), "options": SMOKE_OPTIONS} if smoke else {},
    )
    found = {}
    for effort in ("standard", "thorough"):
        result, by_check = watched(partial(whole_audit, effort=effort, device=device), device)
        found[effort] = verdicts(result)
        for check, (seconds, samples) in {
            **by_check,
            "all": (sum(taken for taken, _ in by_check.values()), []),
        }.items():
            if samples or check == "all":
                share = fmean(samples) if samples else busy_share(by_check)
                cells = {"effort": effort, "check": check, "time": duration(seconds), "device busy": f"{share:.0%}"}
                yield row(f"ResNet-50's audit on {name_of(device)}", cells)
    title = f"A whole audit of ResNet-50 on {name_of(device)}"
    yield target(
        f"{title}, thorough: share of the checks' time that it is busy", busy_share(by_check), least=0.7, form="{:.0%}"
    )
    on_cpu, on_gpu = verdicts(whole_audit(effort="standard", device="cpu")), found["standard"]
    different = sum(on_cpu.get(gate) != on_gpu.get(gate) for gate in on_cpu | on_gpu)
    yield target(f"{title}, standard: of {len(on_cpu)} verdicts, those that are not the CPU's", different, most=0)


def main():
    if not torch.cuda.is_available() and "--smoke" not in sys.argv:
        return NO_GPU
    sys.argv += ["gpu-attack", "gpu-audit"]
    return bench.main()


if __name__ == "__main__":
    sys.exit(main())
