"""The four tests of image explanations, here and in Quantus, with equal settings.

    python benchmarks/image_explanations.py FOLDER [--only small|resnet] [--images N --steps N --draws N --subsets N]

FOLDER holds ImageNet photos: images_256.zip and labels.csv. Both sides explain by Integrated Gradients at the same
Gauss-Legendre points from black, and remove scattered values. Quantus is timed twice: making each metric's explanation
itself, and handed one that Captum made once. fourfold's time includes its tests of random weights.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
import quantus
import torch
from captum.attr import IntegratedGradients
from sklearn.datasets import load_digits
from torch import nn

from fourfold.explainability.image.budget import ImageOptions, Work
from fourfold.explainability.image.support import Support
from fourfold.explainability.image.trial import Trial
from fourfold.models.engine import Engine
from fourfold.runner.modality import prepare
from fourfold.runner.settings import Settings

METRICS = ["max_sensitivity", "sparseness", "faithfulness", "random_logit"]
NOISE = 0.05
SIZES = {
    "small": {"images": 20, "steps": 50, "draws": 20, "subsets": 100},
    "resnet": {"images": 1, "steps": 10, "draws": 10, "subsets": 50},
}


def bench_of(data, model, **settings):
    settings = Settings(data=data, model=model, **{"image": "image", "label": "y"} | settings)
    return prepare("image", settings, lambda title, total: lambda done: None, answer_train=False).subject.bench


def digits():
    found = load_digits()
    return np.repeat(found.images[..., None] / 16, 3, axis=3).astype(np.float32), found.target


def small_network(images, labels, classes=10):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(4 * images.shape[1] * images.shape[2], classes))
    x, y = torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(labels)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for rows in torch.randint(len(x), (120, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
        optimiser.step()
    return network.eval()


class Preprocessed(nn.Module):
    """A Hugging Face model behind the resizing and normalisation that fourfold gives it."""

    def __init__(self, network):
        super().__init__()
        self.inner, self.feed = network.module, network.feed

    def forward(self, x):
        return self.inner(self.feed(x.permute(0, 2, 3, 1))).logits


def captum_maps(model, inputs, targets, steps, **_):
    found = IntegratedGradients(model).attribute(
        torch.as_tensor(inputs), target=torch.as_tensor(targets), n_steps=steps
    )
    return found.sum(dim=1, keepdim=True).detach().numpy().astype(np.float32)


def ours(bench, images, decisions, steps, draws, subsets):
    """Each metric's values. The steps are never doubled, since Captum's are not."""
    options, work = ImageOptions(noise=NOISE, removal="scattered"), Work(steps, 0, draws, subsets, grid=0)
    trial = Trial(Support(Engine(bench.model)), ["integrated_gradients"], work, options, np.zeros_like(images[0]))
    rng = np.random.default_rng(0)
    found = [trial.test(image, int(own), rng) for image, own in zip(images, decisions, strict=True)]
    return {name: [own["integrated_gradients"].scores[name] for own in found] for name in METRICS}


def theirs(module, classes, images, decisions, steps, draws, subsets, shared=False):
    x, quiet = np.ascontiguousarray(images.transpose(0, 3, 1, 2)), {"disable_warnings": True, "return_aggregate": False}
    metrics = [
        quantus.MaxSensitivity(nr_samples=draws, lower_bound=NOISE, **quiet),
        quantus.Sparseness(**quiet),
        quantus.FaithfulnessCorrelation(
            nr_runs=subsets, subset_size=min(224, x[0].size // 10), perturb_baseline=0.0, **quiet
        ),
        quantus.RandomLogit(num_classes=classes, **quiet),
    ]
    found = {name: [] for name in METRICS}
    np.random.seed(0)
    # An image at a time, since Quantus scales a batch's maps by the largest weight among them all.
    for at in range(len(x)):
        given = {"model": module, "x_batch": x[at : at + 1], "y_batch": decisions[at : at + 1]}
        maps = captum_maps(*given.values(), steps) if shared else None
        for name, metric in zip(METRICS, metrics, strict=True):
            how = {"explain_func": captum_maps, "explain_func_kwargs": {"steps": steps}, "channel_first": True}
            found[name] += metric(**given, a_batch=maps, **how, device="cpu", batch_size=1)
    return found


def compare(name, bench, module, images, **work):
    pixels, decisions = bench.modality.pixels(bench.examples.x[:images]), bench.examples.answers.decisions[:images]
    classes = len(bench.model.target.classes)
    sides = {
        "fourfold": lambda *rows, **work: ours(bench, *rows, **work),
        "Quantus": lambda *rows, **work: theirs(module, classes, *rows, **work),
        "Quantus, handed the maps": lambda *rows, **work: theirs(module, classes, *rows, **work, shared=True),
    }
    for side in list(sides.values())[:2]:
        side(pixels[:1], decisions[:1], steps=1, draws=1, subsets=3)
    settings, first = ", ".join(f"{count} {what}" for what, count in ({"images": images} | work).items()), None
    for who, side in sides.items():
        start, cpu = time.perf_counter(), time.process_time()
        found = side(pixels, decisions, **work)
        taken, cpu = time.perf_counter() - start, time.process_time() - cpu
        first = first or taken
        means = " | ".join(f"{np.mean(found[metric]):.3f}" for metric in METRICS)
        print(f"| {name} | {settings} | {who} | {taken:.2f} | {cpu:.2f} | {taken / first:.2f} | {means} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=SIZES)
    for name in SIZES["small"]:
        parser.add_argument(f"--{name}", type=int)
    given = parser.parse_args()
    sizes = {model: {name: getattr(given, name) or size for name, size in own.items()} for model, own in SIZES.items()}
    print(f"| model | settings | tool | seconds | CPU seconds | times fourfold's | {' | '.join(METRICS)} |")
    print("|---" * 10 + "|")
    if given.only != "resnet":
        images, labels = digits()
        network = small_network(images[500:], labels[500:])
        compare(
            "small network", bench_of({"image": images[:500], "y": labels[:500]}, network), network, **sizes["small"]
        )
    if given.only != "small":
        rows = pl.read_csv(given.folder / "labels.csv").sample(max(sizes["resnet"]["images"], 2), seed=0)
        where = {"image": "file", "image_root": given.folder / "images_256.zip", "label": "class_index"}
        bench = bench_of(rows, "hf:microsoft/resnet-50", device="cpu", **where)
        compare("ResNet-50", bench, Preprocessed(bench.model.adapter.gradient.__self__).eval(), **sizes["resnet"])


if __name__ == "__main__":
    main()
