"""Digests of all that an audit's findings depend on, by which a resumed audit is known to be the same one."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fourfold.check import Examples, Subject
from fourfold.record.policy import Policy
from fourfold.runner.plan import Step
from fourfold.runner.settings import Settings
from fourfold.runner.subject import Prepared
from fourfold.version import __version__

_DECIMALS = 5
"""Of a model's scores. Further ones move with the order in which threads add."""


def fingerprint(settings: Settings, steps: Sequence[Step], policy: Policy, prepared: Prepared) -> dict[str, str]:
    """By the words for what changed, where one differs. A cause comes before what it would change."""
    subject, trainer = prepared.subject, settings.trainer
    parts: dict[str, list[Any]] = {"the version of fourfold": [__version__]}
    parts |= {f"--{name.replace('_', '-')}": [value] for name, value in settings.stored().items()}
    parts |= {f"an option of {step.check.id}": [step.options.model_dump_json()] for step in steps}
    parts["the policy"] = [policy.model_dump_json()]
    parts["--trainer"] = [trainer if isinstance(trainer, str | None) else getattr(trainer, "__qualname__", "")]
    parts["the data"] = [prepared.source.reading.sha256, prepared.source.height, *_rows(subject)]
    parts["the training data"] = [subject.train.reading.sha256, subject.train.height] if subject.train else []
    parts["the model"] = []
    if bench := subject.bench:
        parts["the training data"] += _inputs(bench.train) if bench.train else []
        source = subject.data.source
        added = [name for name in source.columns if name not in prepared.source.columns]
        graded = source.take(np.arange(source.height), added).select(pl.selectors.float()) if added else pl.DataFrame()
        answers = [bench.examples.answers.decisions, bench.examples.answers.scores, *graded.to_numpy().T]
        parts["the model"] = [bench.model.adapter.sha256, *(np.round(own, _DECIMALS) + 0 for own in answers)]
    return {name: _digest(values) for name, values in parts.items()}


def is_exact(prepared: Prepared) -> bool:
    """Whether any change to the rows would show. Of most frames that no model answered, only a sample is digested."""
    return prepared.subject.bench is not None or prepared.source.fully_hashed


def _rows(subject: Subject) -> list[Any]:
    data = subject.data
    if subject.bench is None:
        return [data.tally.rows, data.tally.truth, *data.tally.groups, *data.tally.decided]
    frame = data.source.take(np.arange(data.source.height), data.columns)
    hashed = [
        column.hash().to_numpy() for column in frame if not column.dtype.is_nested() and column.dtype != pl.Object
    ]
    return [*hashed, *_inputs(subject.bench.examples)]


def _inputs(examples: Examples) -> list[Any]:
    """Images show in the model's answers to them."""
    x = examples.x if examples.x.dtype != object else [item for item in examples.x if isinstance(item, str)]
    return [x, examples.truth, examples.amounts]


def _digest(values: Sequence[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        is_array = isinstance(value, np.ndarray)
        digest.update(np.ascontiguousarray(value).data if is_array else json.dumps(value, sort_keys=True).encode())
    return digest.hexdigest()
