"""A protected column that the table lacks, derived from the identity terms that its texts mention."""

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

_CHUNK_ROWS = 500_000
# No comparison with a smaller reference group could be settled.
_MIN_REFERENCE_TEXTS = 30
_MIN_REFERENCE_SHARE = 0.05


def mentioned_groups(source: Source, column: str, identities: Sequence[Identity]) -> pl.DataFrame:
    """Return each row's group, with one column per attribute. A missing text has a missing group."""
    parts = []
    for start in range(0, source.height, _CHUNK_ROWS):
        texts = source.take(np.arange(start, min(start + _CHUNK_ROWS, source.height)), [column])[column].cast(pl.String)
        parts.append(pl.DataFrame([_groups(texts, identity) for identity in identities]))
    return pl.concat(parts)


def _groups(texts: pl.Series, identity: Identity) -> pl.Series:
    # Most texts hold no term at all, which Polars sees far sooner.
    pattern = "|".join(pl.escape_regex(word).replace("'", "['’]") for word in identity.by_first_word)
    has_terms = texts.str.contains(rf"(?i)\b(?:{pattern})\b")
    groups: list[str | None] = []
    for text, has_term in zip(texts, has_terms, strict=True):
        if text is None:
            groups.append(None)
        else:
            groups.append(group_of(text, identity) if has_term else NONE)
    return pl.Series(identity.name, groups, pl.String)


def need_mentions(source: Source, column: str, groups: pl.DataFrame) -> None:
    """Raise InputError unless the texts are English, and some text mentions each attribute."""
    texts = source.head(column).drop_nulls().cast(pl.String).to_list()
    for attribute in groups:
        lacks = f"column {quote(attribute.name)} (--protected) not found in {source.reading.name}"
        if not is_english(texts):
            raise InputError(f"{lacks}, and groups cannot be told from English terms, as {NOT_ENGLISH}; add the column")
        if not (attribute != NONE).any():
            raise InputError(f"{lacks}, and no text mentions a term for it; add the column, or leave it out")


def reference_among(groups: pl.Series) -> tuple[str | None, str]:
    """Return the reference group, or None for the largest, and a sentence that says why.

    Texts that mention nobody tend to be on other matters, so they are the last resort.
    """
    counts = dict(groups.drop_nulls().value_counts().sort(groups.name).iter_rows())
    named = {group: count for group, count in counts.items() if group not in (NONE, SEVERAL)}
    if named and max(named.values()) >= max(_MIN_REFERENCE_TEXTS, _MIN_REFERENCE_SHARE * len(groups)):
        largest = max(named, key=named.__getitem__)
        return largest, f"The reference is {quote(largest)}, the group mentioned most."
    return None, "No group is mentioned often enough to be the reference, so that is simply the largest."


class WithGroups(Source):
    """A table with columns of groups added. Only those are held in memory, with any that are counted with them."""

    def __init__(self, whole: Source, groups: pl.DataFrame, notes: Sequence[str], hidden: Sequence[str] = ()) -> None:
        reading = whole.reading.model_copy(update={"notes": [*whole.reading.notes, *notes]})
        kept = [name for name in whole.columns if name not in hidden]
        super().__init__(reading, [*kept, *groups.columns], whole.kind)
        self.from_file = whole.from_file
        self.fully_hashed = whole.fully_hashed
        self.headerless = whole.headerless
        self.groups = groups
        self._whole = whole

    def _height(self) -> int:
        return len(self.groups)

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        if set(columns).isdisjoint(self.groups.columns):
            return self._whole.summarise(columns, summary)
        return summary.merge([collect(summary.of(self.take(np.arange(self.height), columns)))])

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        wanted = list(dict.fromkeys(columns))
        table_columns = [name for name in wanted if name not in self.groups.columns]
        parts: Mapping[str, pl.Series] = self._whole.take(rows, table_columns).to_dict() if table_columns else {}
        return pl.DataFrame([parts[name] if name in parts else self.groups[name].gather(rows) for name in wanted])
