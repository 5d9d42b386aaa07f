"""Keeping each row's decision in the record, so that two audits of the same rows can be paired."""

import hashlib
from pathlib import Path
from typing import Any
from zipfile import ZipInfo

import numpy as np
import polars as pl

from fourfold.core.subject import Subject
from fourfold.data.people import person_codes
from fourfold.data.tally import UNKNOWN
from fourfold.data.values import plain
from fourfold.errors import InputError
from fourfold.record.rows import MAX_ROWS, RANK_STEPS, Decisions, pack
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator

_MAX_REREAD = 250_000
"""Past decisions must be read again to be sampled. Beyond this, unpaired intervals are narrow anyway."""
MAX_DIGESTED_CELLS = 100_000_000


def keep_decisions(subject: Subject) -> Decisions | None:
    """Return the rows' predictions and true outcomes for the record, so that two audits can be compared row by row.

    A large table is sampled. Return None where there are no decisions or scores, or too many past ones to read.
    """
    data = subject.data
    roles = subject.data.roles
    if subject.lacks("predictions") or (subject.bench is None and data.source.height > _MAX_REREAD):
        return None
    # Whatever the audit's seed, so that all audits of a table keep the same rows.
    person = [data.tally.people.column] if data.tally.people else []
    sample = data.sample(MAX_ROWS, generator(0, "decisions"), person)
    coded = sample.coded
    whole = len(sample.numbers) == data.source.height
    decided = coded.decided[0] if coded.decided else np.full(len(sample.numbers), UNKNOWN)
    scores = None
    if whole and roles.label and data.target.positive is not None and len(data.target.classes) == 2:
        scores = sample.scores.get(data.target.positive)

    def values(codes: Ints, column: str | None) -> Floats:
        amounts = column and not data.target.has_classes
        known = sample.frame[str(column)].cast(pl.Float64).to_numpy() if amounts else codes
        return np.where(codes == UNKNOWN, np.nan, np.clip(known.astype(np.float64), -3e38, 3e38))

    return Decisions(
        count=len(sample.numbers),
        whole=whole,
        steps=pack(np.diff(sample.numbers, prepend=0)),
        truth=pack(values(coded.truth, roles.label)),
        decided=pack(values(decided, roles.decision or roles.score)),
        weights=pack(coded.weight / (coded.weight.max() or 1)),
        groups={attribute.name: pack(codes) for attribute, codes in zip(data.attributes, coded.groups, strict=True)},
        ranks=None if scores is None else pack(_rank_steps(scores)),
        persons=pack(person_codes(sample.frame[person[0]])) if person else None,
        digest=subject.digest or _digest(subject),
    )


def _rank_steps(scores: Floats) -> Floats:
    """Return each score's step among the rows; NaN where it is missing. Equal scores share a step."""
    known = np.sort(scores[~np.isnan(scores)])
    steps = np.searchsorted(known, scores) * RANK_STEPS // max(len(known), 1)
    return np.where(np.isnan(scores), np.nan, steps)


def _digest(subject: Subject) -> str | None:
    """Return a digest of all that was audited, or None where none is needed or none can be had."""
    source = subject.data.source
    roles = subject.data.roles
    answers = (roles.decision, roles.score) if subject.bench else ()
    columns = sorted(name for name in source.columns if name not in answers)
    # True masks are files of their own, which are not read again for this.
    if source.fully_hashed or roles.mask or (roles.image and roles.kind == "quality"):
        return None
    if not 0 < source.height * len(columns) <= MAX_DIGESTED_CELLS:
        return None
    try:
        frame = source.take(np.arange(source.height), columns)
    except (InputError, pl.exceptions.PolarsError):
        # A column that no check uses may be one that cannot be fetched, such as DuckDB's INTERVAL.
        return None
    digest = hashlib.sha256(ascii(columns).encode())
    digest.update(pl.DataFrame([plain(column) for column in frame]).hash_rows().to_numpy().tobytes())
    if subject.bench and roles.image:
        for image in subject.bench.examples.x:
            digest.update(_image_bytes(image))
    return digest.hexdigest()


def _image_bytes(image: Any) -> bytes:
    """Return bytes that change with the image, without decoding a file."""
    place = getattr(image, "place", None)
    if isinstance(place, Path):
        return place.read_bytes()
    if isinstance(place, ZipInfo):
        return f"{place.CRC} {place.file_size}".encode()
    return np.asarray(image.read()).tobytes()
