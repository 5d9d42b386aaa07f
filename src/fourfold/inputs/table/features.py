"""Which columns a model takes, and handing them over under the names and spellings that it knows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fourfold.data.encoding import Encoding
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.values import key
from fourfold.errors import InputError, listing, quote
from fourfold.inputs.table.premises import Choice, as_trained, input_premises, misspelled, read_as_pandas
from fourfold.models.adapter import Adapter
from fourfold.models.arrays import with_absent_cells
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Ints


@dataclass(frozen=True)
class Inputs:
    encoding: Encoding
    protected: list[str]
    """The protected columns among them, under the model's names."""
    notes: list[str]
    warnings: list[str]
    premises: list[Premise]
    reread: dict[str, Any]
    """By their names in the data, the columns that the model knows as pandas reads them from the file."""


def encode(
    adapter: Adapter,
    features: Sequence[str],
    roles: Roles,
    sources: Sequence[Source],
    picks: Sequence[Ints],
    given: Sequence[object] = (None, None),
    missing_is_given: bool = False,
) -> Inputs:
    """`sources` are the data and any training data, `picks` the rows to take from each, and `given` their paths."""
    columns = _choose(adapter, features, roles, sources[0])
    names = dict(zip(columns, adapter.features or columns, strict=True))
    frames: list[Any] = []
    audited: Any = None
    respelled: list[str] = []
    choice = Choice()
    for source, rows, path in zip(sources, picks, given, strict=False):
        own_columns = [source.find(name, "an input of the model") for name in columns]
        frame = source.take_native(rows, own_columns)
        if source.held and source.held.sparse is not None:
            frame = with_absent_cells(frame, source.held, rows, adapter)
        if adapter.features or frames:
            frame = _renamed(frame, list(names.values()))
        if source.from_file:
            others = read_as_pandas(path, source, rows, frame, own_columns)
            frame, changed, choice = as_trained(adapter, frame, others, choice if frames else None, missing_is_given)
            respelled += changed
        frame = _like(frame, frames[0]) if frames else frame
        audited = audited if frames else frame
        frames.append(adapter.prepare(frame) if adapter.prepare and hasattr(frame, "iloc") else frame)

    def as_known(own: Sequence[str]) -> list[str]:
        return [names.get(name, name) for name in own]

    sets = [replace(group, columns=tuple(as_known(group.columns))) for group in roles.sets]
    categorical = as_known([*roles.categorical, *(columns[place] for place in adapter.coded)])
    reread = {column: audited[name] for column, name in names.items() if name in choice.as_pandas}
    # A code such as 02134 is no amount, though the model takes it as a number.
    encoding = Encoding(frames, sources[0].kind, sets, {*categorical, *adapter.vocabulary, *choice.as_pandas})
    protected = as_known([column for name in roles.protected for column in roles.columns_of(name)])
    notes = [f"The values of {listing(dict.fromkeys(respelled))} were spelled as the model learnt them."] * bool(
        respelled
    )
    leak = f"The model takes the true outcome, {quote(roles.label)}, as an input, so its results mean little."
    misspelt = misspelled(audited, adapter, as_known(roles.categorical))
    strange = [name for name in _unknown(audited, adapter) if name not in misspelt]
    unknown = f"The model knows none of the values in {listing(strange)}; write them as they were for training."
    warnings = [leak] * (roles.label in columns) + [unknown] * bool(strange)
    return Inputs(encoding, protected, notes, warnings, input_premises(adapter, choice, misspelt), reread)


def _unknown(frame: Any, adapter: Adapter) -> list[str]:
    """The columns whose every category is new to the model. Most models would answer all the same."""
    found = []
    for name, known in adapter.vocabulary.items():
        values = {key(value) for value in frame[name].unique()} - {None} if name in frame.columns else set()
        if values and values.isdisjoint(map(key, known)):
            found.append(name)
    return found


def _choose(adapter: Adapter, features: Sequence[str], roles: Roles, source: Source) -> list[str]:
    wanted = list(dict.fromkeys(source.find(name, "--features") for name in features))
    held = source.held
    own = [name for name in source.columns if not (held and name in held.beside)]
    if adapter.features and held and held.form and own[0] == "x0" and len(own) == len(adapter.features):
        return own
    if adapter.features:
        declared = _find_inputs(adapter.features, source)
        if wanted and set(wanted) != set(declared):
            raise InputError(f"the model names its own inputs, {listing(adapter.features)}; leave out --features")
        return declared
    columns = wanted or [name for name in own if name not in roles.outcome_columns]
    if not columns:
        raise InputError(f"{source.reading.name} has no column left for the model to take; add its inputs")
    if adapter.width not in (None, len(columns)):
        raise InputError(
            f"the model takes {adapter.width} inputs, and would get {len(columns)}: {listing(columns)}; "
            "list its inputs in order with --features"
        )
    return columns


def _find_inputs(names: Sequence[str], source: Source) -> list[str]:
    """Return the column of each input. LightGBM writes _ for a space in a name, and ONNX converters for any sign."""

    def plain(name: str) -> str:
        return re.sub(r"\W+", "_", name).strip("_")

    keys = set(map(key, source.columns))
    by_plain_name: dict[str, list[str]] = {}
    for column in source.columns:
        by_plain_name.setdefault(plain(column), []).append(column)
    columns = []
    for name in names:
        alike = [] if key(name) in keys else by_plain_name.get(plain(name), [])
        columns.append(alike[0] if len(alike) == 1 else source.find(name, "an input of the model"))
    return columns


def _renamed(frame: Any, names: list[str]) -> Any:
    if hasattr(frame, "iloc"):
        return frame.set_axis(names, axis=1)
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _like(frame: Any, audited: Any) -> Any:
    """The training rows in the audited rows' kind of frame."""
    if hasattr(frame, "iloc") == hasattr(audited, "iloc"):
        return frame
    import polars as pl

    return pl.from_pandas(frame) if hasattr(frame, "iloc") else frame.to_pandas()
