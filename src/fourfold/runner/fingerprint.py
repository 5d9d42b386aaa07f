"""Digests of all that an audit's findings depend on, by which a resumed audit is known to be the same one."""

import hashlib
import inspect
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import polars as pl

from fourfold.core.language_options import GraderOptions
from fourfold.core.reader import Prepared
from fourfold.core.settings import Settings
from fourfold.core.subject import Examples, Subject
from fourfold.data.source import Source
from fourfold.data.values import plain
from fourfold.errors import InputError
from fourfold.models.device import is_gpu
from fourfold.models.formats.scikit import is_estimator
from fourfold.record.policy import Policy
from fourfold.runner.plan import PlannedCheck
from fourfold.version import __version__

_DECIMALS = 5
"""How many decimals of a model's scores are digested. Further ones move with the order in which threads add."""
_MAX_CELLS = 100_000_000
"""The size of the largest training frame that is digested whole."""
_CELLS_AT_ONCE = 10_000_000


def fingerprint(
    settings: Settings, steps: Sequence[PlannedCheck], policy: Policy, prepared: Prepared
) -> dict[str, str]:
    """Return a digest of each part of the audit, by the words that name that part if it changes.

    A cause comes before the parts that it would change.
    """
    subject = prepared.subject
    train = prepared.subject.train
    parts: dict[str, list[Any]] = {"the version of fourfold": [__version__]}
    parts |= {f"--{name.replace('_', '-')}": [value] for name, value in settings.stored().items()}
    parts |= {f"an option of {step.check.id}": _options(step, settings) for step in steps}
    parts["the policy"] = [policy.model_dump_json()]
    parts["--trainer"] = _recipe(settings.trainer, subject.bench and subject.bench.model.adapter.trainer)
    marks = settings.of(GraderOptions).graded
    parts["--graded"] = [_file_contents(marks) if isinstance(marks, str | Path) else repr(marks)]
    parts["the data"] = [prepared.source.reading.sha256, prepared.source.height, *_rows(subject)]
    # A task lists there, with their hashes, any other files that it read.
    parts["the data"].append(prepared.source.reading.how)
    parts["the census tables"] = [estimated.bisg.digests for estimated in subject.data.probable if estimated.bisg]
    parts["the training data"] = [train.reading.sha256, train.height] if train else []
    if train and not train.fully_hashed and _is_small(train):
        parts["the training data"] += _column_digests(train, train.columns)
    parts["the model"] = []
    if bench := subject.bench:
        if (placement := bench.model.adapter.placement) and is_gpu(placement.device):
            # A GPU's pieces of work are larger than a CPU's, so neither can take up the other's.
            parts["--device"] += [placement.device.type]
        if bench.train:
            parts["the training data"] += _inputs(bench.train)
        source = subject.data.source
        added = [name for name in source.columns if name not in prepared.source.columns]
        graded = source.take(np.arange(source.height), added).select(pl.selectors.float()) if added else pl.DataFrame()
        predictions = [bench.examples.answers.decisions, bench.examples.answers.scores, *graded.to_numpy().T]
        parts["the model"] = [bench.model.adapter.sha256, *(np.round(values, _DECIMALS) + 0 for values in predictions)]
        parts["the model"] += _recipe(settings.model, bench.model.adapter.native)
    return {name: _digest(values) for name, values in parts.items()}


def is_exact(prepared: Prepared) -> bool:
    """Return whether any change to the rows would show. With no model, most frames are digested only as a sample."""
    if (train := prepared.subject.train) and not (train.fully_hashed or _is_small(train)):
        return False
    return prepared.subject.bench is not None or prepared.source.fully_hashed


def _is_small(source: Source) -> bool:
    return source.height * len(source.columns) <= _MAX_CELLS


def _options(step: PlannedCheck, settings: Settings) -> list[Any]:
    """Return a check's options, which of them the user set, and the files that they name.

    One that the user set is not reduced for a costly model, so it differs from the same value as a default.
    """
    files = [_file_contents(value) for _, value in step.options if isinstance(value, Path)]
    return [step.options.model_dump_json(), sorted(settings.options.get(step.check.id, {})), files]


def _rows(subject: Subject) -> list[Any]:
    data = subject.data
    if subject.bench is None:
        return [data.tally.rows, data.tally.truth, *data.tally.groups, *data.tally.decided]
    return [*_column_digests(data.source, data.columns), *_inputs(subject.bench.examples)]


def _column_digests(source: Source, names: Sequence[str], max_cells: int = _CELLS_AT_ONCE) -> list[str]:
    """Return a digest of each column that can be fetched."""
    step = max(max_cells // source.height, 1)
    if len(names) > step:
        return [
            digest
            for start in range(0, len(names), step)
            for digest in _column_digests(source, names[start : start + step])
        ]
    try:
        frame = source.take(np.arange(source.height), names)
    except (InputError, pl.exceptions.PolarsError):
        # No check uses a column that cannot be fetched, such as DuckDB's INTERVAL.
        return _column_digests(source, names, 0) if len(names) > 1 else []
    simple = [column for column in frame if not column.dtype.is_nested() and column.dtype != pl.Object]
    return [_digest([plain(column).hash().to_numpy()]) for column in simple]


def _inputs(examples: Examples) -> list[Any]:
    """Return the inputs and their labels. Images are left out, since they show in the model's predictions."""
    x = examples.x if examples.x.dtype != object else [item for item in examples.x if isinstance(item, str)]
    return [x, examples.truth, examples.targets]


def _digest(values: Sequence[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        is_array = isinstance(value, np.ndarray)
        digest.update(np.ascontiguousarray(value).data if is_array else json.dumps(value, sort_keys=True).encode())
    return digest.hexdigest()


def _recipe(given: object, loaded: object) -> list[Any]:
    """Return what a model or trainer is made of, apart from its weights, as data that is the same in every process.

    Predictions cannot show this: a model that was mended to accept missing values predicts the audited rows as before,
    and a trainer predicts none of them. `given` is how the user named what was `loaded`.
    """
    module = None
    if isinstance(given, str) and given.startswith("python:"):
        module = sys.modules.get(given.split(":")[1])
    return [_file_contents(getattr(module, "__file__", None)), _outline(loaded), _hyperparameters(loaded)]


def _file_contents(file: str | Path | None) -> str | None:
    """Return the file's bytes as hex, or None if it cannot be read."""
    try:
        return Path(file).read_bytes().hex() if file and Path(file).is_file() else None
    except OSError:
        return None


def _hyperparameters(model: Any) -> list[Any]:
    try:
        return [[name, _outline(value)] for name, value in model.get_params().items()] if is_estimator(model) else []
    except Exception:
        return []


def _outline(value: object) -> Any:
    """Return a description of a value's code or type. It leaves out an object's state, which may change with use."""
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, [_outline(item) for item in value.co_consts]]
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, list | tuple):
        return [_outline(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(str(_outline(item)) for item in value)
    if inspect.isfunction(value):
        return _outline(value.__code__)
    kind = type(value.__self__ if inspect.ismethod(value) else value)
    return [kind.__qualname__, [_outline(item) for item in vars(kind).values() if inspect.isfunction(item)]]
