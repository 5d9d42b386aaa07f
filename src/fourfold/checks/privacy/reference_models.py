"""Training one set of reference models, for every attack that needs them."""

from dataclasses import dataclass

import numpy as np

from fourfold.checks.privacy.attack_classifier import stratified_folds
from fourfold.checks.privacy.candidates import MembershipCandidates, concatenate, draw_from_each
from fourfold.checks.privacy.outcome import MembershipOutcome
from fourfold.core.job import Job
from fourfold.models.refit import refit
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import roc

_MAX_AUC_MISMATCH = 0.1
"""How far the loss attack's AUC on the reference models may lie from that on the target."""


@dataclass(frozen=True)
class ReferenceModels:
    """The reference models' signals. Each array is by model and then by attacked record."""

    is_in: Mask
    """Whether the model was trained on the record."""
    confidence: Floats
    features: Floats
    train_rows: int
    """About how many rows each model was trained on."""

    def mismatch_warning(self, target_confidence: Floats, member: Mask) -> str | None:
        """Return a warning if the models memorise clearly more or less than the target, and so do not imitate it."""
        target = roc(target_confidence, member)
        reference_auc = np.mean([roc(*model).auc for model in zip(self.confidence, self.is_in, strict=True)])
        if abs(reference_auc - target.auc) < _MAX_AUC_MISMATCH + 1 / np.sqrt(target.auc_size):
            return None
        return (
            f"The reference models memorise {'more' if reference_auc > target.auc else 'less'} than the model: a loss "
            f"threshold has an AUC of {reference_auc:.2f} on them and {target.auc:.2f} on it. The membership attacks "
            "that use them may understate the leak; check that --train and any --trainer are the model's own."
        )


def train_reference_models(
    job: Job,
    outcome: MembershipOutcome,
    candidates: MembershipCandidates,
    count: int,
    max_rows: int,
    rng: np.random.Generator,
) -> ReferenceModels:
    """Train pairs of models on opposite halves of one pool, which is split without regard to membership.

    Raise `CannotRefit` where there is no recipe to train them by.
    """
    records = candidates.records
    pool = concatenate(records, candidates.spare[_padding(candidates, max_rows, rng)])
    first_halves = [stratified_folds(pool.truth, 2, rng) == 0 for _ in range(count // 2)]
    halves = np.array([half for first in first_halves for half in (first, ~first)])
    # A class with a single row goes into both halves, since some libraries refuse a gap among the classes.
    is_only_one_of_class = np.bincount(pool.truth)[pool.truth] == 1
    # The rows are shuffled, because the pool lists members first and some recipes depend on the order of their rows.
    subsets = [rng.permutation(np.flatnonzero(half | is_only_one_of_class)) for half in halves]
    labels = outcome.labels(pool)
    by_model = refit(job.bench.model, pool.x, labels, subsets, records.x, rng, job.progress(count), job.each)
    signals = [outcome.signals(predictions, records) for predictions in by_model]
    return ReferenceModels(
        is_in=halves[:, : len(records)],
        confidence=np.array([model.confidence for model in signals]),
        features=np.array([model.features for model in signals]),
        train_rows=len(pool) // 2,
    )


def _padding(candidates: MembershipCandidates, max_rows: int, rng: np.random.Generator) -> Ints:
    """Return spare rows that bring half the pool as near to the training set's size and mix of classes as they can."""
    class_counts = candidates.train_class_counts
    wanted = 2 * np.ceil(class_counts * min(max_rows / class_counts.sum(), 1)).astype(int)
    missing = np.maximum(wanted - np.bincount(candidates.records.truth, minlength=len(wanted)), 0)
    pools = [np.flatnonzero(candidates.spare.truth == code) for code in range(len(wanted))]
    return draw_from_each(pools, missing, rng)
