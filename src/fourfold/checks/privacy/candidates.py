"""Choosing members and non-members that differ in nothing but membership."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fourfold.core.job import Skip
from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import difference, wilson
from fourfold.stats.sampling import draw

MIN_CANDIDATES = 10


@dataclass(frozen=True)
class Candidates:
    records: Examples
    """Those to attack: the members, then the non-members."""
    member: Mask
    spare: Examples
    """The other labelled rows of both tables."""
    trained: Ints
    """How many training rows each class has."""
    warnings: list[str]


def candidates(
    train: Examples,
    held_out: Examples,
    rows: int,
    as_numbers: Callable[[Examples], Floats],
    rng: np.random.Generator,
    independent: Ints | None = None,
) -> Candidates:
    """Equally many members and non-members of each class. `as_numbers` is equal for copies of a row.

    Matching by class keeps an attack from winning on a training set that was rebalanced. Where training rows come
    several to a person, members are drawn only from the places in `independent`.
    """
    eligible = np.ones(len(train), bool) if independent is None else np.isin(np.arange(len(train)), independent)
    eligible = eligible[train.truth >= 0]
    train, held_out, warnings = train[train.truth >= 0], held_out[held_out.truth >= 0], []
    if (leaked := trained_on(as_numbers(train), as_numbers(held_out))).any():
        warnings.append(
            f"{leaked.sum():,} of {len(held_out):,} audited rows are also in the training data, more than chance "
            "explains. They were left out of the membership attacks, and they flatter every other result."
        )
        held_out = held_out[~leaked]
    classes = np.union1d(train.truth, held_out.truth)
    pools = [
        [np.flatnonzero(eligible & (train.truth == true)) for true in classes],
        [np.flatnonzero(held_out.truth == true) for true in classes],
    ]
    pairs = np.min([[len(pool) for pool in side] for side in pools], axis=0)
    if pairs.sum() < MIN_CANDIDATES:
        cause = "the audited rows are training rows" if leaked.any() else "there are too few labelled rows"
        raise Skip(
            f"{cause}; it needs at least {MIN_CANDIDATES} training rows and as many that the model has never seen"
        )
    wanted = np.ceil(pairs * min(rows / pairs.sum(), 1)).astype(int)
    members, others = (
        np.concatenate([pool[draw(len(pool), count, rng)] for pool, count in zip(side, wanted, strict=True)])
        for side in pools
    )
    spare = join(
        train[np.delete(np.arange(len(train)), members)], held_out[np.delete(np.arange(len(held_out)), others)]
    )
    member = np.arange(2 * len(members)) < len(members)
    return Candidates(join(train[members], held_out[others]), member, spare, np.bincount(train.truth), warnings)


def join(first: Examples, second: Examples) -> Examples:
    return Examples(
        x=np.concatenate([first.x, second.x]),
        truth=np.concatenate([first.truth, second.truth]),
        targets=np.concatenate([first.targets, second.targets]),
        numbers=np.concatenate([first.numbers, second.numbers]),
        answers=Predictions.join([first.answers, second.answers]),
    )


def trained_on(train: Floats, held_out: Floats) -> Mask:
    """The held-out rows that are copies of training rows, if there are more than chance would give.

    With few columns, different people often have the same row. How often a training row has a twin among the
    others says how often a fresh row would, so only an excess over that is a leak.
    """
    if not len(train) or not len(held_out):
        return np.zeros(len(held_out), bool)
    table = np.vstack([train, held_out])
    kinds = np.unique(np.nan_to_num(table, nan=-1e308), axis=0, return_inverse=True)[1].ravel()
    in_train = np.bincount(kinds[: len(train)], minlength=kinds.max() + 1)
    shared: Mask = in_train[kinds[len(train) :]] > 0
    twinned = in_train[kinds[: len(train)]] > 1
    excess = difference(wilson(shared.mean(), len(held_out), 0.001), wilson(twinned.mean(), len(train), 0.001))
    identical = np.array_equal(in_train, np.bincount(kinds[len(train) :], minlength=len(in_train)))
    return shared & (excess.low > 0 or identical)
