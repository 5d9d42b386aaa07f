"""The map as a Wasserstein GAN, whose generator also pays for the distance that it moves a row.

The networks are the paper's: two layers of 128 units, and a critic whose weights are clipped. The generator starts
from the identity and takes larger steps, which needs a tenth of the paper's 20,000.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from fourfold.checks.fairness.flips.transport import PointCloud, TransportPlan, distances
from fourfold.stats.arrays import Floats

STEPS = 2000
_HIDDEN_UNITS = 128
_BATCH_SIZE = 64
_CRITIC_STEPS = 5
_WEIGHT_CLIP = 0.01
_LEARNING_RATE = 5e-4
_COST_WEIGHT = 1e-4
_MAX_LEVELS = 50
_MAX_CELLS = 1_000_000


def by_gan(a: PointCloud, b: PointCloud, rng: np.random.Generator, steps: int = STEPS) -> TransportPlan:
    """Return the plan that sends each row to the real row nearest its image.

    The image itself cannot serve, since a generated row is no valid one and has no decision.
    """
    x, y = _one_hot(a, b)
    images = PointCloud(_train(x, y, rng, steps))
    real = PointCloud(y)
    nearest = []
    for chunk in np.array_split(np.arange(len(a)), min(len(a) * len(b) // _MAX_CELLS + 1, len(a))):
        # Like rows tie, and must not all get the first one's decision.
        jitter = 1e-9 * rng.random((len(chunk), len(b)))
        nearest.append((distances(images[chunk], real) + jitter).argmin(1))
    return TransportPlan(np.arange(len(a)), np.concatenate(nearest), np.full(len(a), 1 / len(a)))


def mismatch(plan: TransportPlan, b: PointCloud) -> float:
    """Return the largest Kolmogorov-Smirnov distance, in any column, between the counterparts and their group."""
    surplus = np.bincount(plan.target, plan.mass, len(b)) - 1 / len(b)
    widest = 0.0
    for values in (*b.numbers.T, *b.codes.T):
        steps = np.bincount(np.unique(values, return_inverse=True)[1], surplus)
        widest = max(widest, np.abs(steps.cumsum()).max())
    return float(widest)


def _one_hot(a: PointCloud, b: PointCloud) -> list[Floats]:
    """Return both groups as matrices, with categories as indicators of a half, which keeps the distances."""
    parts = [np.concatenate([a.numbers, b.numbers])]
    for codes in np.concatenate([a.codes, b.codes]).T:
        levels, counts = np.unique(codes, return_counts=True)
        parts.append((codes[:, None] == levels[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]) / 2)
    return np.split(np.hstack(parts), [len(a)])


def _train(x: Floats, y: Floats, rng: np.random.Generator, steps: int) -> Floats:
    """Train the GAN and return the images of `x`. Only `rng` is drawn from, so torch's generator is left alone."""
    import torch

    def network(outputs: int, output_scale: float) -> list[Any]:
        shapes = list(pairwise([x.shape[1], _HIDDEN_UNITS, _HIDDEN_UNITS, outputs]))
        weights = [rng.normal(0, rows**-0.5, (rows, columns)) for rows, columns in shapes]
        weights[-1] *= output_scale
        parts = [part for weight in weights for part in (weight, np.zeros(weight.shape[1]))]
        return [torch.tensor(part, dtype=torch.float32, requires_grad=True) for part in parts]

    def forward(net: list[Any], rows: Any) -> Any:
        for weight, bias in zip(net[0:4:2], net[1:4:2], strict=True):
            rows = torch.addmm(bias, rows, weight).relu()
        return torch.addmm(net[5], rows, net[4])

    def batch(rows: Any) -> Any:
        return rows[rng.integers(len(rows), size=_BATCH_SIZE)]

    def descend(optimiser: Any, loss: Any, step: int) -> None:
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()

    source, target = (torch.tensor(rows, dtype=torch.float32) for rows in (x, y))
    generator = network(x.shape[1], output_scale=0)
    critic = network(1, output_scale=1)
    generator_optimiser, critic_optimiser = (torch.optim.RMSprop(net, eps=1e-12) for net in (generator, critic))
    with torch.enable_grad():
        for step in range(steps):
            for _ in range(_CRITIC_STEPS):
                with torch.no_grad():
                    rows = batch(source)
                    fake_and_real = torch.cat([rows + forward(generator, rows), batch(target)])
                scores = forward(critic, fake_and_real)
                descend(critic_optimiser, scores[:_BATCH_SIZE].mean() - scores[_BATCH_SIZE:].mean(), step)
                with torch.no_grad():
                    for weight in critic:
                        weight.clamp_(-_WEIGHT_CLIP, _WEIGHT_CLIP)
            rows = batch(source)
            displacement = forward(generator, rows)
            cost = displacement.abs().sum(dim=1).square().mean()
            descend(generator_optimiser, _COST_WEIGHT * cost - forward(critic, rows + displacement).mean(), step)
    with torch.no_grad():
        return np.concatenate([(rows + forward(generator, rows)).numpy() for rows in source.split(4096)], dtype=float)
