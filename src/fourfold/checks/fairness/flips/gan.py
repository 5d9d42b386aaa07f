"""The map as a Wasserstein GAN, whose generator also pays for the distance that it moves a row.

The networks are the paper's: two layers of 128 units, and a critic whose weights are clipped. The generator starts
from the identity and takes larger steps, which needs a tenth of the paper's 20,000.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from fourfold.checks.fairness.flips.points import Points, distances
from fourfold.checks.fairness.flips.transport import Plan
from fourfold.stats.arrays import Floats

STEPS = 2000
_UNITS, _BATCH, _CRITIC_STEPS, _CLIP = 128, 64, 5, 0.01
_RATE, _COST_WEIGHT = 5e-4, 1e-4
_MAX_LEVELS = 50
_MAX_CELLS = 1_000_000


def by_gan(a: Points, b: Points, rng: np.random.Generator, steps: int = STEPS) -> Plan:
    """Each row goes to the real row nearest its image, since a generated row is no valid one and has no decision."""
    x, y = _dense(a, b)
    images, real = Points(_train(x, y, rng, steps)), Points(y)
    parts = np.array_split(np.arange(len(a)), min(len(a) * len(b) // _MAX_CELLS + 1, len(a)))
    # Like rows tie, and must not all get the first one's decision.
    nearest = [(distances(images[part], real) + 1e-9 * rng.random((len(part), len(b)))).argmin(1) for part in parts]
    return Plan(np.arange(len(a)), np.concatenate(nearest), np.full(len(a), 1 / len(a)))


def mismatch(plan: Plan, b: Points) -> float:
    """The widest Kolmogorov-Smirnov distance, over the columns, between the counterparts and their whole group."""
    surplus, widest = np.bincount(plan.target, plan.mass, len(b)) - 1 / len(b), 0.0
    for values in (*b.numbers.T, *b.codes.T):
        steps = np.bincount(np.unique(values, return_inverse=True)[1], surplus)
        widest = max(widest, np.abs(steps.cumsum()).max())
    return float(widest)


def _dense(a: Points, b: Points) -> list[Floats]:
    """Categories as indicators of a half, which keeps the distances."""
    parts = [np.concatenate([a.numbers, b.numbers])]
    for codes in np.concatenate([a.codes, b.codes]).T:
        levels, counts = np.unique(codes, return_counts=True)
        parts.append((codes[:, None] == levels[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]) / 2)
    return np.split(np.hstack(parts), [len(a)])


def _train(x: Floats, y: Floats, rng: np.random.Generator, steps: int) -> Floats:
    """The images of `x`. All randomness comes from `rng`, so torch's own generator is left as it was."""
    import torch

    def network(outputs: int, last: float) -> list[Any]:
        shapes = list(pairwise([x.shape[1], _UNITS, _UNITS, outputs]))
        weights = [rng.normal(0, rows**-0.5, (rows, columns)) for rows, columns in shapes]
        weights[-1] *= last
        parts = [part for weight in weights for part in (weight, np.zeros(weight.shape[1]))]
        return [torch.tensor(part, dtype=torch.float32, requires_grad=True) for part in parts]

    def through(net: list[Any], rows: Any) -> Any:
        for weight, bias in zip(net[0:4:2], net[1:4:2], strict=True):
            rows = torch.addmm(bias, rows, weight).relu()
        return torch.addmm(net[5], rows, net[4])

    def batch(rows: Any) -> Any:
        return rows[rng.integers(len(rows), size=_BATCH)]

    def descend(optimiser: Any, loss: Any, step: int) -> None:
        optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()

    own, other = (torch.tensor(rows, dtype=torch.float32) for rows in (x, y))
    generator, critic = network(x.shape[1], last=0), network(1, last=1)
    moving, judging = (torch.optim.RMSprop(net, eps=1e-12) for net in (generator, critic))
    with torch.enable_grad():
        for step in range(steps):
            for _ in range(_CRITIC_STEPS):
                with torch.no_grad():
                    rows = batch(own)
                    both = torch.cat([rows + through(generator, rows), batch(other)])
                scores = through(critic, both)
                descend(judging, scores[:_BATCH].mean() - scores[_BATCH:].mean(), step)
                with torch.no_grad():
                    for weight in critic:
                        weight.clamp_(-_CLIP, _CLIP)
            rows = batch(own)
            moves = through(generator, rows)
            cost = moves.abs().sum(dim=1).square().mean()
            descend(moving, _COST_WEIGHT * cost - through(critic, rows + moves).mean(), step)
    with torch.no_grad():
        return np.concatenate([(rows + through(generator, rows)).numpy() for rows in own.split(4096)], dtype=float)
