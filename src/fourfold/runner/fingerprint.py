"""Digests of all that an audit's findings depend on, by which a resumed audit is known to be the same one."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fourfold.core.reader import Prepared
from fourfold.core.settings import Settings
from fourfold.core.subject import Examples, Subject
from fourfold.data.source import Source
from fourfold.data.values import plain
from fourfold.errors import InputError
from fourfold.record.policy import Policy
from fourfold.runner.plan import Step
from fourfold.runner.recipe import contents, recipe
from fourfold.version import __version__

_DECIMALS = 5
"""Of a model's scores. Further ones move with the order in which threads add."""
_MAX_CELLS = 100_000_000
"""Of a training frame that is digested here."""
_CELLS_AT_ONCE = 10_000_000


def fingerprint(settings: Settings, steps: Sequence[Step], policy: Policy, prepared: Prepared) -> dict[str, str]:
    """By the words for what changed, where one differs. A cause comes before what it would change."""
    subject, train = prepared.subject, prepared.subject.train
    parts: dict[str, list[Any]] = {"the version of fourfold": [__version__]}
    parts |= {f"--{name.replace('_', '-')}": [value] for name, value in settings.stored().items()}
    parts |= {f"an option of {step.check.id}": _options(step, settings) for step in steps}
    parts["the policy"] = [policy.model_dump_json()]
    parts["--trainer"] = recipe(settings.trainer, subject.bench and subject.bench.model.adapter.trainer)
    parts["the data"] = [prepared.source.reading.sha256, prepared.source.height, *_rows(subject)]
    parts["the training data"] = [train.reading.sha256, train.height] if train else []
    if train and not train.fully_hashed and _is_small(train):
        parts["the training data"] += _cells(train, train.columns)
    parts["the model"] = []
    if bench := subject.bench:
        parts["the training data"] += _inputs(bench.train) if bench.train else []
        source = subject.data.source
        added = [name for name in source.columns if name not in prepared.source.columns]
        graded = source.take(np.arange(source.height), added).select(pl.selectors.float()) if added else pl.DataFrame()
        answers = [bench.examples.answers.decisions, bench.examples.answers.scores, *graded.to_numpy().T]
        parts["the model"] = [bench.model.adapter.sha256, *(np.round(own, _DECIMALS) + 0 for own in answers)]
        parts["the model"] += recipe(settings.model, bench.model.adapter.native)
    return {name: _digest(values) for name, values in parts.items()}


def is_exact(prepared: Prepared) -> bool:
    """Whether any change to the rows would show. Of most frames that no model answered, only a sample is digested."""
    if (train := prepared.subject.train) and not (train.fully_hashed or _is_small(train)):
        return False
    return prepared.subject.bench is not None or prepared.source.fully_hashed


def _is_small(source: Source) -> bool:
    return source.height * len(source.columns) <= _MAX_CELLS


def _options(step: Step, settings: Settings) -> list[Any]:
    """One that the user set is not cut for a costly model, so it differs from the same value by default."""
    files = [contents(value) for _, value in step.options if isinstance(value, Path)]
    return [step.options.model_dump_json(), sorted(settings.options.get(step.check.id, {})), files]


def _rows(subject: Subject) -> list[Any]:
    data = subject.data
    if subject.bench is None:
        return [data.tally.rows, data.tally.truth, *data.tally.groups, *data.tally.decided]
    return [*_cells(data.source, data.columns), *_inputs(subject.bench.examples)]


def _cells(source: Source, names: Sequence[str], most: int = _CELLS_AT_ONCE) -> list[str]:
    if len(names) > (step := max(most // source.height, 1)):
        return [own for at in range(0, len(names), step) for own in _cells(source, names[at : at + step])]
    try:
        frame = source.take(np.arange(source.height), names)
    except (InputError, pl.exceptions.PolarsError):
        # No check uses a column that cannot be fetched, such as DuckDB's INTERVAL.
        return _cells(source, names, 0) if len(names) > 1 else []
    simple = [column for column in frame if not column.dtype.is_nested() and column.dtype != pl.Object]
    return [_digest([plain(column).hash().to_numpy()]) for column in simple]


def _inputs(examples: Examples) -> list[Any]:
    """Images show in the model's answers to them."""
    x = examples.x if examples.x.dtype != object else [item for item in examples.x if isinstance(item, str)]
    return [x, examples.truth, examples.targets]


def _digest(values: Sequence[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        is_array = isinstance(value, np.ndarray)
        digest.update(np.ascontiguousarray(value).data if is_array else json.dumps(value, sort_keys=True).encode())
    return digest.hexdigest()
