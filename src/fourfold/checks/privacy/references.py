"""One set of reference models, for every attack that needs them."""

from dataclasses import dataclass

import numpy as np

from fourfold.checks.privacy.candidates import Candidates, join
from fourfold.checks.privacy.learner import deal
from fourfold.checks.privacy.signals import read
from fourfold.core.job import Job
from fourfold.models.refit import refit
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import roc
from fourfold.stats.sampling import draw

_UNLIKE = 0.1
"""How far the loss attack's AUC on the reference models may lie from that on the target."""


@dataclass(frozen=True)
class References:
    """Each array has an entry for each model, and in it one for each record."""

    inside: Mask
    confidence: Floats
    features: Floats
    rows: int
    """About how many each was trained on."""

    def unlike(self, confidence: Floats, member: Mask) -> str | None:
        """A warning where they memorise clearly more or less than the target, so are no imitation of it."""
        target = roc(confidence, member)
        theirs = np.mean([roc(*model).auc for model in zip(self.confidence, self.inside, strict=True)])
        if abs(theirs - target.auc) < _UNLIKE + 1 / np.sqrt(target.auc_size):
            return None
        return (
            f"The reference models memorise {'more' if theirs > target.auc else 'less'} than the model: a loss "
            f"threshold has an AUC of {theirs:.2f} on them and {target.auc:.2f} on it. The membership attacks that "
            "use them may understate the leak; check that --train and any --trainer are the model's own."
        )


def train(job: Job, chosen: Candidates, models: int, most_rows: int, rng: np.random.Generator) -> References:
    """Trains pairs of models on opposite halves of one pool, dealt without regard to membership."""
    model, records = job.bench.model, chosen.records
    pool = join(records, chosen.spare[_padding(chosen, most_rows, rng)])
    # A class with a single row goes into both halves, since some libraries refuse a gap among the classes.
    lone = np.bincount(pool.truth)[pool.truth] == 1
    firsts = [deal(pool.truth, 2, rng) == 0 for _ in range(models // 2)]
    halves = np.array([half for first in firsts for half in (first, ~first)])
    # Shuffled, because the pool lists members first and some recipes depend on the order of their rows.
    subsets = [rng.permutation(np.flatnonzero(half | lone)) for half in halves]
    outcomes = pool.targets if model.output == "value" else pool.truth
    answered = refit(model, pool.x, outcomes, subsets, records.x, rng, job.progress(models), job.each)
    signals = [read(answers, records) for answers in answered]
    return References(
        inside=halves[:, : len(records)],
        confidence=np.array([each.confidence for each in signals]),
        features=np.array([each.features for each in signals]),
        rows=len(pool) // 2,
    )


def _padding(chosen: Candidates, most_rows: int, rng: np.random.Generator) -> Ints:
    """Spare rows that bring half the pool as near to the training set's size and mix of classes as they can."""
    wanted = 2 * np.ceil(chosen.trained * min(most_rows / chosen.trained.sum(), 1)).astype(int)
    short = np.maximum(wanted - np.bincount(chosen.records.truth, minlength=len(wanted)), 0)
    pools = (np.flatnonzero(chosen.spare.truth == true) for true in range(len(wanted)))
    return np.concatenate([pool[draw(len(pool), count, rng)] for pool, count in zip(pools, short, strict=True)])
