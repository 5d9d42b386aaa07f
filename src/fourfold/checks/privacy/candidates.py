"""Choosing members and non-members that differ in nothing but membership."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.core.job import Skip
from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import difference, wilson
from fourfold.stats.sampling import sample_indices

MIN_CANDIDATES = 10
_OVERLAP_ALPHA = 0.001


@dataclass(frozen=True)
class MembershipCandidates:
    """The records to attack, and the rows that are left over."""

    records: Examples
    """The members come first, and then the non-members."""
    member: Mask
    spare: Examples
    """The other labelled rows of both tables."""
    train_class_counts: Ints
    warnings: list[str]


def choose_candidates(
    train: Examples,
    held_out: Examples,
    rows: int,
    as_matrix: Callable[[Examples], Floats],
    rng: np.random.Generator,
    independent: Ints | None = None,
) -> MembershipCandidates:
    """Return about `rows` members, with as many non-members of each class. Raise `Skip` if there are too few.

    Matching by class keeps an attack from winning on a training set that was rebalanced. `as_matrix` gives numbers that
    are equal for copies of a row. Where training rows come several to a person, members are drawn only from the indices
    in `independent`.
    """
    eligible = np.ones(len(train), bool) if independent is None else np.isin(np.arange(len(train)), independent)
    eligible = eligible[train.truth >= 0]
    train = train[train.truth >= 0]
    held_out = held_out[held_out.truth >= 0]
    warnings = []
    leaked = leaked_rows(as_matrix(train), as_matrix(held_out))
    if leaked.any():
        warnings.append(
            f"{leaked.sum():,} of {len(held_out):,} audited rows are also in the training data, more than chance "
            "explains. They were left out of the membership attacks, and they flatter every other result."
        )
        held_out = held_out[~leaked]

    classes = np.union1d(train.truth, held_out.truth)
    member_pools = [np.flatnonzero(eligible & (train.truth == code)) for code in classes]
    non_member_pools = [np.flatnonzero(held_out.truth == code) for code in classes]
    pairs = np.minimum(list(map(len, member_pools)), list(map(len, non_member_pools)))
    if pairs.sum() < MIN_CANDIDATES:
        cause = "the audited rows are training rows" if leaked.any() else "there are too few labelled rows"
        raise Skip(
            f"{cause}; it needs at least {MIN_CANDIDATES} training rows and as many that the model has never seen"
        )
    counts = np.ceil(pairs * min(rows / pairs.sum(), 1)).astype(int)
    members = draw_from_each(member_pools, counts, rng)
    non_members = draw_from_each(non_member_pools, counts, rng)
    return MembershipCandidates(
        records=concatenate(train[members], held_out[non_members]),
        member=np.arange(2 * len(members)) < len(members),
        spare=concatenate(_without(train, members), _without(held_out, non_members)),
        train_class_counts=np.bincount(train.truth),
        warnings=warnings,
    )


def draw_from_each(pools: Sequence[Ints], counts: Ints, rng: np.random.Generator) -> Ints:
    """Return a random sample of each pool's indices, of up to its count, with the pools in their order."""
    return np.concatenate(
        [pool[sample_indices(len(pool), count, rng)] for pool, count in zip(pools, counts, strict=True)]
    )


def _without(examples: Examples, indices: Ints) -> Examples:
    return examples[np.delete(np.arange(len(examples)), indices)]


def concatenate(first: Examples, second: Examples) -> Examples:
    return Examples(
        x=np.concatenate([first.x, second.x]),
        truth=np.concatenate([first.truth, second.truth]),
        targets=np.concatenate([first.targets, second.targets]),
        numbers=np.concatenate([first.numbers, second.numbers]),
        answers=Predictions.join([first.answers, second.answers]),
    )


def leaked_rows(train: Floats, held_out: Floats) -> Mask:
    """Return which held-out rows are copies of training rows, if there are more of them than chance would give.

    With few columns, different people often have the same row. How often a training row has a duplicate among the
    others says how often a fresh row would, so only an excess over that is a leak.
    """
    if not len(train) or not len(held_out):
        return np.zeros(len(held_out), bool)
    table = np.nan_to_num(np.vstack([train, held_out]), nan=-1e308)
    codes = np.unique(table, axis=0, return_inverse=True)[1].ravel()
    train_codes, held_out_codes = np.split(codes, [len(train)])
    train_counts = np.bincount(train_codes, minlength=codes.max() + 1)
    is_in_train: Mask = train_counts[held_out_codes] > 0
    has_duplicate = train_counts[train_codes] > 1
    excess = difference(
        wilson(is_in_train.mean(), len(held_out), _OVERLAP_ALPHA),
        wilson(has_duplicate.mean(), len(train), _OVERLAP_ALPHA),
    )
    is_same_table = np.array_equal(train_counts, np.bincount(held_out_codes, minlength=len(train_counts)))
    return is_in_train if excess.low > 0 or is_same_table else np.zeros(len(held_out), bool)
