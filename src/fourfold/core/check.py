"""What a check is: its id, needs, options and metrics."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Generic, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, field_validator

from fourfold.core.job import Effort, Job, Result
from fourfold.core.subject import Need
from fourfold.record.finding import Metric

PARAMS = (
    *("attack", "attribute", "between", "categories", "class", "context", "corruption", "direction", "distribution"),
    *("epsilon", "factor", "feature", "label", "level", "measure", "method", "mild", "neuron", "norm", "of"),
    *("output", "prompt", "protected", "term", "threshold", "tolerance", "top"),
)
"""The names of findings' params that checks share. A policy may name only these, and those that a check declares."""

ANY_MODALITY = ("*",)
"""As a check's `modalities`: every modality that no other check with the same id serves."""

T = TypeVar("T")


class Options(BaseModel):
    """A check's options. Their defaults are those of standard effort, and their docstrings are the help."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @field_validator("*")
    @classmethod
    def _is_text(cls, value: object) -> object:
        # A byte that is not UTF-8 comes from the command line as half of a surrogate pair.
        try:
            json.dumps(value, ensure_ascii=False, default=str).encode()
        except UnicodeEncodeError:
            raise ValueError("it holds a byte that is not UTF-8; type it in a UTF-8 terminal, or in a config") from None
        return value


def _several(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple | np.ndarray) else [value]


Several = Annotated[list[T], BeforeValidator(_several)]
"""An option that takes one value, a list or a comma list."""
OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(frozen=True)
class Check(Generic[OptionsT]):
    id: str
    """PILLAR.NAME. It never changes."""
    title: str
    question: str
    needs: Sequence[Need]
    options: type[OptionsT]
    metrics: Mapping[str, Metric]
    run: Callable[[Job, OptionsT], Result]
    """Measures, and never judges."""
    modalities: Sequence[str] = ("table",)
    """What it serves. Checks that ask one question of different modalities share an id."""
    inputs: Sequence[str] = ()
    """The input kinds that it serves, for a task that takes several; by default, all."""
    efforts: Mapping[Effort, Mapping[str, object]] = field(default_factory=dict)
    """Defaults for the options at other efforts. Exhaustive effort starts from those of thorough."""
    borrows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By check, the options that this one takes over where the user set them there and not here."""
    params: Sequence[str] = ()
    """The names of its findings' params, beyond the shared ones."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """Words for the values of its findings' params."""
    weighted: bool = False
    """Whether it uses sample weights. If not, the report says so."""
    portable: bool = True
    """Whether a cluster may run it whole on one worker. Not if it hands out pieces, or reads the training table."""
    clustered: bool = False
    """Whether its intervals allow for several rows a person. If not, it is given one row of each person."""
    allows_noise: bool = False
    """Whether its findings hold for a language model whose replies vary, as they do if each is a rate of replies."""
    focused: Mapping[str, object] = field(default_factory=dict)
    """Defaults for the options where the audit is about the data alone, and a scan may take its time."""
    encodes_train: Sequence[str] = ()
    """The modalities in which it reads `Bench.train` where there is one, though it can run without."""
    pilot: int = 0
    """The queries after which it may find that it does not apply, however small a ration has made its sample."""
    is_dependable: bool = False
    """Whether it measures something wherever the checks that stand in for it can, so that they may count on it."""
    switch: str | None = None
    """The setting that asks for it, where it is no part of an audit unless that, --only or --set does."""
