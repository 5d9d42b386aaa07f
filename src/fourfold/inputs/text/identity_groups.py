"""A protected column that the table lacks, worked out from the identity terms that its texts mention."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fourfold.data.source import Source
from fourfold.data.sources.summaries import Summary, collect
from fourfold.errors import InputError, quote
from fourfold.inputs.text.identity import group_of, is_english
from fourfold.inputs.text.identity_terms import NONE, SEVERAL, Identity
from fourfold.inputs.text.space import NOT_ENGLISH
from fourfold.stats.arrays import Ints

_CHUNK = 500_000
_MIN_TEXTS, _LEAST_SHARE = 30, 0.05
"""In a reference group. Against a smaller one no comparison could be settled."""


def mentioned_groups(source: Source, column: str, identities: Sequence[Identity]) -> pl.DataFrame:
    """A column for each attribute, and a row for each of the table's. A missing text has a missing group."""
    parts = []
    for start in range(0, source.height, _CHUNK):
        texts = source.take(np.arange(start, min(start + _CHUNK, source.height)), [column])[column].cast(pl.String)
        parts.append(pl.DataFrame([_groups(texts, identity) for identity in identities]))
    return pl.concat(parts)


def _groups(texts: pl.Series, identity: Identity) -> pl.Series:
    # Most texts hold no term at all, which Polars sees far sooner.
    pattern = "|".join(pl.escape_regex(word).replace("'", "['’]") for word in identity.openings)
    likely = texts.str.contains(rf"(?i)\b(?:{pattern})\b")
    groups = [
        None if text is None else group_of(text, identity) if look else NONE
        for text, look in zip(texts, likely, strict=True)
    ]
    return pl.Series(identity.name, groups, pl.String)


def need_mentions(source: Source, column: str, groups: pl.DataFrame) -> None:
    texts = source.head(column).drop_nulls().cast(pl.String).to_list()
    for own in groups:
        lacks = f"column {quote(own.name)} (--protected) not found in {source.reading.name}"
        if not is_english(texts):
            raise InputError(f"{lacks}, and groups cannot be told from English terms, as {NOT_ENGLISH}; add the column")
        if not (own != NONE).any():
            raise InputError(f"{lacks}, and no text mentions a term for it; add the column, or leave it out")


def reference_among(groups: pl.Series) -> tuple[str | None, str]:
    """The group to compare the others with, and why. Texts about nobody are on other matters, so they come last."""
    counts = dict(groups.drop_nulls().value_counts().sort(groups.name).iter_rows())
    named = {group: count for group, count in counts.items() if group not in (NONE, SEVERAL)}
    if named and max(named.values()) >= max(_MIN_TEXTS, _LEAST_SHARE * len(groups)):
        largest = max(named, key=named.__getitem__)
        return largest, f"The reference is {quote(largest)}, the group mentioned most."
    return None, "No group is mentioned often enough to be the reference, so that is simply the largest."


class WithGroups(Source):
    """Only the groups are held in memory, and beside them the columns that are counted with them."""

    def __init__(self, whole: Source, groups: pl.DataFrame, notes: Sequence[str], hidden: Sequence[str] = ()) -> None:
        reading = whole.reading.model_copy(update={"notes": [*whole.reading.notes, *notes]})
        super().__init__(
            reading, [*(name for name in whole.columns if name not in hidden), *groups.columns], whole.kind
        )
        self.from_file, self.fully_hashed, self.headerless = whole.from_file, whole.fully_hashed, whole.headerless
        self._whole, self.groups = whole, groups

    def _height(self) -> int:
        return len(self.groups)

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        if set(columns).isdisjoint(self.groups.columns):
            return self._whole.summarise(columns, summary)
        return summary.merge([collect(summary.of(self.take(np.arange(self.height), columns)))])

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        wanted = list(dict.fromkeys(columns))
        own = [name for name in wanted if name not in self.groups.columns]
        parts: Mapping[str, pl.Series] = self._whole.take(rows, own).to_dict() if own else {}
        return pl.DataFrame([parts[name] if name in parts else self.groups[name].gather(rows) for name in wanted])
