"""The premise that a model gets its inputs as it was trained on them.

Most models were trained on `pandas.read_csv` of a file, which keeps padding and "?" and reads 02134 as 2134, where
fourfold's reader does not. Likewise a model may have learnt a Stata or SPSS file's codes, and not their labels.
Where the two readings differ, the model itself is asked: to a value that it never saw it gives the answer that it
gives to nonsense, or it raises.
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
from fourfold.stats.sampling import draw, generator

_UNTYPED_FORMATS = ("CSV", "TSV", "Excel")
_MAX_REREAD_CELLS = 20_000_000
_TRIED_ROWS = 500
_MAX_MIXES = 32
_MAX_REMOTE_MIXES = 4
_MIN_CHANGED = 0.005
"""A reading that cannot be settled is asked about where it changes this share of the answers."""
_NONSENSE_TEXT = "no such value"
_NONSENSE_NUMBER = -987_654_321


@dataclass
class Choice:
    """What the model's answers showed about the columns that pandas reads otherwise."""

    as_pandas: list[str] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)
    tried: bool = False


def read_as_pandas(given: object, source: Source, rows: Ints, frame: Any, columns: Sequence[str]) -> dict[str, Any]:
    """Return, by their names in `frame`, the columns that pandas reads otherwise from the file `given`.

    `frame` holds these rows of these columns of the source.
    """
    import pandas as pd

    if isinstance(source, LabelledSource):
        codes = {name: source.take_codes(rows, own) for name, own in zip(frame.columns, columns, strict=True)}
        return {name: column for name, column in codes.items() if column is not None}
    if not isinstance(given, str | PathLike) or source.reading.how.get("format") not in _UNTYPED_FORMATS:
        return {}
    whole = _read_csv(Path(given).expanduser(), source, columns)
    differing = {}
    for own_name, (name, ours) in zip(columns, frame.items(), strict=True):
        theirs = ours
        if own_name in whole:
            theirs = whole[own_name].iloc[rows].reset_index(drop=True)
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
    for layout in [{"skiprows": int(header[1]) - 1}] if header else layouts:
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
    adapter: Adapter, frame: Any, others: dict[str, Any], choice: Choice | None, missing_is_given: bool
) -> tuple[Any, list[str], Choice]:
    """Return a file's rows as the model was trained on them, the columns that changed, and the choice of readings.

    `others` are pandas' readings of some columns. The audited rows make the choice, and training rows follow it.
    """
    vocabulary = adapter.vocabulary
    if choice is not None:
        taken = [name for name in choice.as_pandas if name in others]
    else:
        listed = [] if missing_is_given else [name for name in others if name in vocabulary]
        taken = [name for name in listed if _is_known(frame[name], others[name], vocabulary[name])]
    frame = frame.assign(**{name: others[name] for name in taken})
    frame, respelled = respell(frame, {name: known for name, known in vocabulary.items() if name not in taken})
    if choice is None:
        rest = {name: other for name, other in others.items() if name not in taken}
        choice = _choose_reading(adapter, frame, rest, missing_is_given)
        frame = frame.assign(**{name: others[name] for name in choice.as_pandas})
        choice.as_pandas += taken
    return frame, [*respelled, *choice.as_pandas], choice


def _is_known(ours: Any, theirs: Any, known: Sequence[Any]) -> bool:
    """Return whether the model knows every value of pandas' reading, and none that pandas took for missing."""
    return bool(theirs.dropna().isin(known).all() and not ours[theirs.isna()].dropna().isin(known).any())


def _choose_reading(adapter: Adapter, frame: Any, others: dict[str, Any], missing_is_given: bool) -> Choice:
    """Return which of the `others` the model's answers show that it was trained on."""
    differing = {}
    for name, other in others.items():
        differs = _differ(frame[name], other) & (frame[name].notna().to_numpy() | (not missing_is_given))
        if name in adapter.vocabulary:
            differs &= ~frame[name].isin(list(adapter.vocabulary[name])).to_numpy()
        if differs.any():
            differing[name] = np.flatnonzero(differs)
    if not differing:
        return Choice()
    rng = generator(0, "input reading")
    tried = {name: rows[draw(len(rows), _TRIED_ROWS, rng)] for name, rows in differing.items()}
    some = np.unique([row for rows in tried.values() for row in rows[:20]])
    current = _first_accepted(adapter, frame, {name: others[name] for name in differing}, some)
    if current is None:
        return Choice()

    choice = Choice(tried=True)
    for name, rows in tried.items():
        ours, theirs = (current.assign(**{name: column}) for column in (frame[name], others[name]))
        winner, changed = _compare(adapter, name, ours, theirs, rows)
        current = theirs if winner == "theirs" else ours
        if winner == "theirs":
            choice.as_pandas.append(name)
        elif winner is None and changed * len(differing[name]) >= _MIN_CHANGED * len(frame):
            choice.undecided.append(name)
    return choice


def _first_accepted(adapter: Adapter, frame: Any, others: dict[str, Any], rows: Ints) -> Any:
    """Return a mix of the two readings that the model answers, if any. One refused column hides the rest."""
    sizes = sorted(range(len(others) + 1), key=lambda size: min(size, len(others) - size))
    mixes = (names for size in sizes for names in combinations(others, size))
    for names in islice(mixes, _MAX_REMOTE_MIXES if adapter.remote else _MAX_MIXES):
        mixed = frame.assign(**{name: others[name] for name in names})
        if _answers(adapter, mixed, rows) is not None:
            return mixed
    return None


def _compare(
    adapter: Adapter, name: str, ours: Any, theirs: Any, rows: Ints
) -> tuple[Literal["ours", "theirs"] | None, float]:
    """Return the reading of one column that the model knows, and the share of these rows that it answers otherwise."""
    to_ours, to_theirs = _answers(adapter, ours, rows), _answers(adapter, theirs, rows)
    if to_ours is None or to_theirs is None:
        return "ours" if to_theirs is None else "theirs", 1
    changed = _changed(to_ours, to_theirs)
    if not changed.any():
        return "ours", 0
    if _changed(to_ours, _answers(adapter, ours, rows)).any():
        # A random model's answers show nothing.
        return None, 0

    def knows(frame: Any, answers: Any) -> bool:
        nonsense = frame.assign(**{name: _NONSENSE_NUMBER if frame[name].dtype.kind in "iuf" else _NONSENSE_TEXT})
        return bool(_changed(answers[changed], _answers(adapter, nonsense, rows[changed])).mean() > 0.5)

    # That a model copes with a missing value shows less than that it knows a word.
    evidence = [
        knows(frame, answers) * (1 + frame[name].iloc[rows[changed]].notna().any())
        for frame, answers in ((ours, to_ours), (theirs, to_theirs))
    ]
    if evidence[0] == evidence[1]:
        return None, float(changed.mean())
    return "ours" if evidence[0] > evidence[1] else "theirs", float(changed.mean())


def _answers(adapter: Adapter, frame: Any, rows: Ints) -> Any:
    """Return the model's answers as they came, a row of values for each row, or None if it refuses these rows."""

    def ask() -> Any:
        batch = frame.iloc[rows].reset_index(drop=True)
        try:
            raw = adapter.score(adapter.prepare(batch) if adapter.prepare else batch)
            table = as_table(raw, len(rows))
            answers = as_array(raw, len(rows)) if table is None else table[sorted(table.columns)].to_numpy()
        except (Exception, SystemExit):
            return None
        return answers.reshape(len(rows), -1)

    with warnings.catch_warnings(action="ignore"):
        return call_with_timeout(ask, None if adapter.remote else adapter.timeout)


def _changed(answers: Any, others: Any) -> Mask:
    if others is None or others.shape != answers.shape:
        return np.ones(len(answers), bool)
    are_floats = answers.dtype.kind == others.dtype.kind == "f"
    changed: Mask = (~np.isclose(answers, others, atol=1e-6) if are_floats else answers != others).any(axis=1)
    return changed


def misspelled(frame: Any, adapter: Adapter, as_written: Collection[str]) -> list[str]:
    """Return the columns that write their categories otherwise than the model learnt them."""
    found = []
    for name, known in adapter.vocabulary.items():
        if name in frame.columns and name not in as_written:
            counts = frame[name].value_counts()
            pairs = counts.items() if hasattr(frame, "iloc") else counts.iter_rows()
            if is_misspelled({value: rows for value, rows in pairs if rows}, known, by_key=bool(adapter.coded)):
                found.append(name)
    return found


def input_premises(adapter: Adapter, choice: Choice, misspelled: Sequence[str]) -> list[Premise]:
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
