"""Keeping each row's decision in the record, so that two audits of the same rows can be paired."""

import numpy as np
import polars as pl

from fourfold.check import Subject
from fourfold.data.tally import UNKNOWN
from fourfold.record.rows import MOST_ROWS, Decisions, pack
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator

_MOST_REREAD = 250_000
"""Past decisions must be read again to be sampled. Beyond this, unpaired intervals are narrow anyway."""


def keep_decisions(subject: Subject) -> Decisions | None:
    data, roles = subject.data, subject.data.roles
    if not data.has_decisions or (subject.bench is None and data.source.height > _MOST_REREAD):
        return None
    # Whatever the audit's seed, so that all audits of a table keep the same rows.
    sample = data.sample(MOST_ROWS, generator(0, "decisions"))
    coded = sample.coded

    def values(codes: Ints, column: str | None) -> Floats:
        amounts = column and data.target.task == "regression"
        known = sample.frame[str(column)].cast(pl.Float64).to_numpy() if amounts else codes
        return np.where(codes == UNKNOWN, np.nan, np.clip(known.astype(np.float64), -3e38, 3e38))

    return Decisions(
        count=len(sample.numbers),
        whole=len(sample.numbers) == data.source.height,
        steps=pack(np.diff(sample.numbers, prepend=0)),
        truth=pack(values(coded.truth, roles.label)),
        decided=pack(values(coded.decided[0], roles.decision or roles.score)),
        weights=pack(coded.weight / (coded.weight.max() or 1)),
        groups={attribute.name: pack(codes) for attribute, codes in zip(data.attributes, coded.groups, strict=True)},
    )
