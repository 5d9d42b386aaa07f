"""The four tests of image explanations, here and in Quantus, with equal settings.

Both sides explain by Integrated Gradients at the same Gauss-Legendre points from black, and remove scattered values.
Quantus makes each metric's explanation itself, through Captum. fourfold's time includes its tests of random weights.
"""

from functools import partial

import numpy as np
import polars as pl
import quantus
import torch
from captum.attr import IntegratedGradients
from harness import RESNET, pretrained, real, timed
from results import race, row
from sklearn.datasets import load_digits
from torch import nn

from fourfold.checks.explainability.explainers.class_score import ClassScore
from fourfold.checks.explainability.image.budget import ImageBudget, ImageExplanationOptions
from fourfold.checks.explainability.image.heat_maps import HeatMapper, classes_to_explain
from fourfold.core.settings import Settings
from fourfold.models.engine import Engine
from fourfold.runner.prepare import prepare

METRICS = ["max_sensitivity", "sparseness", "faithfulness", "random_logit"]
NOISE = 0.05
SMALL = {"images": 20, "repeats": 3, "steps": 50, "draws": 20, "subsets": 100}
LARGE = {"images": 1, "repeats": 1, "steps": 5, "draws": 10, "subsets": 50}
SMOKE = {"images": 1, "repeats": 1, "steps": 1, "draws": 1, "subsets": 3}


def bench_of(data, model, **settings):
    settings = Settings(data=data, model=model, **{"image": "image", "label": "y"} | settings)
    return prepare(settings, lambda title, total: lambda done: None, predict_train=False).subject.bench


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


def scores_of(mapper, image, decision, rng):
    """Return the scores of one image's Integrated Gradients and of random maps, by method and metric."""
    classes = classes_to_explain(decision, len(mapper.score.engine.model.target.classes), rng.spawn(1)[0])
    return mapper.evaluate(image, classes, {"integrated_gradients": mapper.integrated_gradients(image, classes)}, rng)


def ours(bench, images, decisions, steps, draws, subsets):
    """Return each metric's values. The steps are never doubled, since Captum's are not."""
    options = ImageExplanationOptions(noise=NOISE, removal="scattered")
    budget = ImageBudget(steps, 0, draws, subsets, grid=0)
    mapper = HeatMapper(ClassScore(Engine(bench.model)), np.zeros_like(images[0]), budget, options)
    rng = np.random.default_rng(0)
    scores = [scores_of(mapper, image, int(decision), rng) for image, decision in zip(images, decisions, strict=True)]
    return {metric: [by_method["integrated_gradients"][metric] for by_method in scores] for metric in METRICS}


def theirs(module, classes, images, decisions, steps, draws, subsets):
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
        for name, metric in zip(METRICS, metrics, strict=True):
            how = {"explain_func": captum_maps, "explain_func_kwargs": {"steps": steps}, "channel_first": True}
            found[name] += metric(**given, a_batch=None, **how, device="cpu", batch_size=1)
    return found


def compare(name, bench, module, images, repeats, faster=None, **work):
    pixels, decisions = bench.input_space.pixels(bench.examples.x[:images]), bench.examples.answers.decisions[:images]
    sides = {"fourfold": partial(ours, bench), "Quantus": partial(theirs, module, len(bench.model.target.classes))}
    settings, timings = ", ".join(f"{count} {what}" for what, count in work.items()), []
    for tool, side in sides.items():
        side(pixels[:1], decisions[:1], steps=1, draws=1, subsets=3)
        timings.append(timed(partial(side, pixels, decisions, **work), repeats, warm=False).per(images))
        means = {metric.replace("_", " "): f"{np.mean(timings[-1].result[metric]):.3f}" for metric in METRICS}
        yield row("Tests of image explanations", {"model": name, "settings": settings, "tool": tool} | means)
    yield from race(f"Four explanation metrics on {name}, an image", timings[0], "Quantus", timings[1], faster=faster)


def run(smoke):
    images, labels = digits()
    network = small_network(images[500:], labels[500:])
    bench = bench_of({"image": images[:500], "y": labels[:500]}, network)
    yield from compare("a small network", bench, network, faster=2, **SMOKE if smoke else SMALL)
    photos = real("image", "imagenet")
    where = {"image": "file", "image_root": photos / "images_256.zip", "label": "class_index"}
    bench = bench_of(pl.read_csv(photos / "labels.csv").sample(2, seed=0), pretrained(RESNET), device="cpu", **where)
    module = Preprocessed(bench.model.adapter.gradient.__self__).eval()
    # Both tools spend nearly all their time in this network's own passes, so its ratio has no target.
    yield from compare("ResNet-50", bench, module, **SMOKE if smoke else LARGE)
