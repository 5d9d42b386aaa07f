"""The premise that a model gets its inputs as it was trained on them.

Most models were trained on `pandas.read_csv` of a file, which keeps padding and "?" and reads 02134 as 2134, where
fourfold's reader does not. Likewise a model may have learnt a Stata or SPSS file's codes, and not their labels. Where
the two readings differ, the model is queried with both. Given a value that it never saw, it either raises or predicts
as it does for nonsense.
"""

import re
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations, islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fourfold.data.files.separator import SPELLINGS
from fourfold.data.source import Source
from fourfold.data.sources.labelled import LabelledSource
from fourfold.errors import listing
from fourfold.models.adapter import Adapter
from fourfold.models.named_outputs import as_table
from fourfold.models.outputs import as_array
from fourfold.models.spelling import is_misspelled, respell
from fourfold.models.threads import call_with_timeout
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Ints, Mask
from fourfold.stats.sampling import generator, sample_indices

_UNTYPED_FORMATS = ("CSV", "TSV", "Excel")
_MAX_REREAD_CELLS = 20_000_000
_MAX_PROBE_ROWS = 500
_MAX_MIXES = 32
_MAX_REMOTE_MIXES = 4
_MIN_CHANGED = 0.005
"""A reading that cannot be settled is an open premise if it changes this share of the predictions."""
_NONSENSE_TEXT = "no such value"
_NONSENSE_NUMBER = -987_654_321


@dataclass
class ReadingChoice:
    """What the model's predictions showed about the columns that pandas reads differently."""

    as_pandas: list[str] = field(default_factory=list)
    """The columns that the model knows as pandas reads them."""
    undecided: list[str] = field(default_factory=list)
    """The columns whose reading changes the predictions, with no sign of which reading is right."""
    tried: bool = False
    """Whether the model was queried with both readings."""


def read_as_pandas(given: object, source: Source, rows: Ints, frame: Any, columns: Sequence[str]) -> dict[str, Any]:
    """Return the columns that pandas reads differently from the file `given`, by their names in `frame`.

    `frame` holds these rows and columns of the source.
    """
    import pandas as pd

    if isinstance(source, LabelledSource):
        codes = {
            name: source.take_codes(rows, column_name) for name, column_name in zip(frame.columns, columns, strict=True)
        }
        return {name: column for name, column in codes.items() if column is not None}
    if not isinstance(given, str | PathLike) or source.reading.how.get("format") not in _UNTYPED_FORMATS:
        return {}
    pandas_table = _read_csv(Path(given).expanduser(), source, columns)
    differing = {}
    for source_name, (name, ours) in zip(columns, frame.items(), strict=True):
        theirs = ours
        if source_name in pandas_table:
            theirs = pandas_table[source_name].iloc[rows].reset_index(drop=True)
        elif ours.dtype.kind == "O":
            with suppress(ValueError, TypeError):
                theirs = pd.to_numeric(ours)
        if "O" in (ours.dtype.kind, theirs.dtype.kind) and _differ(ours, theirs).any():
            differing[name] = theirs
    return differing


def _read_csv(path: Path, source: Source, columns: Sequence[str]) -> dict[str, Any]:
    """Return the columns by name, or none where pandas does not find the same table in the file."""
    import pandas as pd

    separator = SPELLINGS.get(source.reading.how.get("separator", ""), "")
    if len(separator) != 1 or source.height * len(columns) > _MAX_REREAD_CELLS or not path.is_file():
        return {}
    wanted = set(columns)
    header = re.fullmatch(r"line (\d+)", source.reading.how.get("header", ""))
    # Names that the user gave may stand for a first line, or for none.
    layouts: list[dict[str, Any]] = [{"names": source.columns, "skiprows": lines} for lines in (0, 1)]
    if header:
        layouts = [{"skiprows": int(header[1]) - 1}]
    for layout in layouts:
        with suppress(ValueError, LookupError, OSError), warnings.catch_warnings(action="ignore"):
            table = pd.read_csv(
                path,
                sep=separator,
                usecols=lambda name: str(name).strip() in wanted,
                encoding=source.reading.how.get("encoding"),
                low_memory=False,
                **layout,
            )
            if len(table) == source.height:
                return {str(name).strip(): column for name, column in table.items()}
    return {}


def _differ(first: Any, second: Any) -> Mask:
    equal = (first.astype(object) == second.astype(object)) | (first.isna() & second.isna())
    differ: Mask = ~equal.to_numpy(bool)
    return differ


def as_trained(
    adapter: Adapter, frame: Any, alternatives: dict[str, Any], choice: ReadingChoice | None, missing_is_given: bool
) -> tuple[Any, list[str], ReadingChoice]:
    """Return a file's rows as the model was trained on them, the columns that changed, and the choice of readings.

    `alternatives` holds pandas' readings of some columns. The audited rows make the choice, and training rows follow
    it.
    """
    vocabulary = adapter.vocabulary
    if choice is not None:
        taken = [name for name in choice.as_pandas if name in alternatives]
    else:
        listed = [] if missing_is_given else [name for name in alternatives if name in vocabulary]
        taken = [name for name in listed if _is_known(frame[name], alternatives[name], vocabulary[name])]
    frame = frame.assign(**{name: alternatives[name] for name in taken})
    frame, respelled = respell(frame, {name: known for name, known in vocabulary.items() if name not in taken})
    if choice is None:
        unsettled = {name: column for name, column in alternatives.items() if name not in taken}
        choice = _choose_reading(adapter, frame, unsettled, missing_is_given)
        frame = frame.assign(**{name: alternatives[name] for name in choice.as_pandas})
        choice.as_pandas += taken
    return frame, [*respelled, *choice.as_pandas], choice


def _is_known(ours: Any, theirs: Any, known: Sequence[Any]) -> bool:
    """Return whether the model knows every value of pandas' reading, and none that pandas took for missing."""
    return bool(theirs.dropna().isin(known).all() and not ours[theirs.isna()].dropna().isin(known).any())


def _choose_reading(
    adapter: Adapter, frame: Any, alternatives: dict[str, Any], missing_is_given: bool
) -> ReadingChoice:
    """Return which of the alternative readings the model was trained on, going by its predictions."""
    differing = {}
    for name, alternative in alternatives.items():
        differs = _differ(frame[name], alternative) & (frame[name].notna().to_numpy() | (not missing_is_given))
        if name in adapter.vocabulary:
            differs &= ~frame[name].isin(list(adapter.vocabulary[name])).to_numpy()
        if differs.any():
            differing[name] = np.flatnonzero(differs)
    if not differing:
        return ReadingChoice()
    rng = generator(0, "input reading")
    probe_rows = {name: rows[sample_indices(len(rows), _MAX_PROBE_ROWS, rng)] for name, rows in differing.items()}
    first_rows = np.unique([row for rows in probe_rows.values() for row in rows[:20]])
    current = _first_accepted(adapter, frame, {name: alternatives[name] for name in differing}, first_rows)
    if current is None:
        return ReadingChoice()

    choice = ReadingChoice(tried=True)
    for name, rows in probe_rows.items():
        ours, theirs = (current.assign(**{name: column}) for column in (frame[name], alternatives[name]))
        winner, changed_share = _compare_readings(adapter, name, ours, theirs, rows)
        current = theirs if winner == "theirs" else ours
        if winner == "theirs":
            choice.as_pandas.append(name)
        elif winner is None and changed_share * len(differing[name]) >= _MIN_CHANGED * len(frame):
            choice.undecided.append(name)
    return choice


def _first_accepted(adapter: Adapter, frame: Any, alternatives: dict[str, Any], rows: Ints) -> Any:
    """Return a mix of the two readings that the model accepts, if any. One rejected column hides the rest."""
    sizes = sorted(range(len(alternatives) + 1), key=lambda size: min(size, len(alternatives) - size))
    mixes = (names for size in sizes for names in combinations(alternatives, size))
    for names in islice(mixes, _MAX_REMOTE_MIXES if adapter.remote else _MAX_MIXES):
        mixed = frame.assign(**{name: alternatives[name] for name in names})
        if _predict(adapter, mixed, rows) is not None:
            return mixed
    return None


def _compare_readings(
    adapter: Adapter, name: str, ours: Any, theirs: Any, rows: Ints
) -> tuple[Literal["ours", "theirs"] | None, float]:
    """Return the reading of one column that the model knows, and the share of these rows whose prediction differs."""
    our_predictions = _predict(adapter, ours, rows)
    their_predictions = _predict(adapter, theirs, rows)
    if their_predictions is None:
        return "ours", 1
    if our_predictions is None:
        return "theirs", 1
    changed = _changed(our_predictions, their_predictions)
    if not changed.any():
        return "ours", 0
    if _changed(our_predictions, _predict(adapter, ours, rows)).any():
        # A random model's predictions show nothing.
        return None, 0

    def evidence(frame: Any, predictions: Any) -> int:
        """Return 0 if the model treats this reading as nonsense, and otherwise how strongly it shows knowledge."""
        nonsense = frame.assign(**{name: _NONSENSE_NUMBER if frame[name].dtype.kind in "iuf" else _NONSENSE_TEXT})
        if _changed(predictions[changed], _predict(adapter, nonsense, rows[changed])).mean() <= 0.5:
            return 0
        # That a model copes with a missing value shows less than that it knows a word.
        return 2 if frame[name].iloc[rows[changed]].notna().any() else 1

    for_ours = evidence(ours, our_predictions)
    for_theirs = evidence(theirs, their_predictions)
    if for_ours == for_theirs:
        return None, float(changed.mean())
    return "ours" if for_ours > for_theirs else "theirs", float(changed.mean())


def _predict(adapter: Adapter, frame: Any, rows: Ints) -> Any:
    """Return the model's raw outputs as a matrix with one row per input row, or None if it rejects these rows."""

    def query() -> Any:
        batch = frame.iloc[rows].reset_index(drop=True)
        try:
            raw = adapter.score(adapter.prepare(batch) if adapter.prepare else batch)
            table = as_table(raw, len(rows))
            outputs = as_array(raw, len(rows)) if table is None else table[sorted(table.columns)].to_numpy()
        except (Exception, SystemExit):
            return None
        return outputs.reshape(len(rows), -1)

    with warnings.catch_warnings(action="ignore"):
        return call_with_timeout(query, None if adapter.remote else adapter.timeout)


def _changed(predictions: Any, others: Any) -> Mask:
    """Return which rows have different predictions. All do if the second query failed."""
    if others is None or others.shape != predictions.shape:
        return np.ones(len(predictions), bool)
    are_floats = predictions.dtype.kind == others.dtype.kind == "f"
    changed: Mask = (~np.isclose(predictions, others, atol=1e-6) if are_floats else predictions != others).any(axis=1)
    return changed


def misspelled_columns(frame: Any, adapter: Adapter, as_written: Collection[str]) -> list[str]:
    """Return the columns whose categories are spelled differently from those that the model learnt."""
    columns = []
    for name, known in adapter.vocabulary.items():
        if name in frame.columns and name not in as_written:
            counts = frame[name].value_counts()
            pairs = counts.items() if hasattr(frame, "iloc") else counts.iter_rows()
            if is_misspelled({value: rows for value, rows in pairs if rows}, known, by_key=bool(adapter.coded)):
                columns.append(name)
    return columns


def input_premises(adapter: Adapter, choice: ReadingChoice, misspelled: Sequence[str]) -> list[Premise]:
    """Return the premise, or nothing where neither the model nor the file gives a way to test it."""
    if misspelled:
        sentence = f"The model learnt the categories of {listing(misspelled)} under other names than they have here."
        question = "Does the model get these values as they are written here when it is in use?"
        answer = "If not, write them as they were for training. If it does, name the columns with --categorical."
    elif choice.undecided:
        sentence = (
            f"{listing(choice.undecided)} can be read in two ways, as a code with leading zeros, a padded word or a "
            "code with a value label can, and the model's answers depend on which."
        )
        question = "How were these columns read when the model was trained?"
        answer = "Read the file as for training, and give that frame to the library, or save it as Parquet."
    elif choice.tried or adapter.vocabulary:
        sentence = "The inputs are spelled as the model learnt them."
        return [Premise(id="input_spelling", status="tested", sentence=sentence, scope=[])]
    else:
        return []
    premise = Premise(
        id="input_spelling",
        status="open",
        sentence=sentence,
        question=question,
        setting="categorical" if misspelled else "data",
        answer=answer,
        explains_failure=True,
    )
    return [premise]
