"""What an input kind and a task must do so that `runner.prepare` can turn settings into a `Subject`.

An `InputReader` knows what goes into the model, and a `TaskReader` what comes out of it. One of each serves one audit
or one replay, so a step may keep what a later step needs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from fourfold.core.input_space import InputSpace
from fourfold.core.modality import resolve
from fourfold.core.settings import Settings
from fourfold.core.subject import Examples, Split, Subject
from fourfold.core.task import InputKind
from fourfold.data.roles import Roles
from fourfold.data.source import ParallelMap, Source
from fourfold.data.values import key
from fourfold.models.adapter import Adapter
from fourfold.models.codec import Codec
from fourfold.models.engine import Engine
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, ModelRecord, Record
from fourfold.record.base import Scalar
from fourfold.record.pixels import PixelFormat
from fourfold.record.premise import Premise
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints, Items

Progress = Callable[[str, int], Callable[[int], object]]
"""A function that takes a name for the work ahead and its amount, and returns what to call with each amount done."""
StoredInputs = Sequence[Mapping[str, Scalar]]
"""The inputs of a record's counterexamples, each as its cells by column."""


class Tables(NamedTuple):
    source: Source
    roles: Roles
    train: Source | None


@dataclass
class Remarks:
    """What a step of the preparation has to tell the reader of the report."""

    data_notes: list[str] = field(default_factory=list)
    model_notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    """The rows of the data whose input cannot be used."""
    premises: list[Premise] = field(default_factory=list)


@dataclass(frozen=True)
class Encoded:
    """The inputs of the data, and of any training data, as their kind holds them."""

    codec: Codec
    input_space: InputSpace
    inputs: Sequence[Items]
    rows: Sequence[Ints]
    """The rows that they come from, which may be fewer than were asked for."""


@dataclass(frozen=True)
class Prepared:
    subject: Subject
    source: Source
    roles: Roles
    """The roles as the user gave them. Those of the subject's dataset name the model's predictions too."""
    notes: list[str]
    warnings: list[str]
    left_out: Sequence[LeftOut] = ()
    premises: Sequence[Premise] = ()
    """The premises about the model. The dataset holds those about the table."""
    pixels: PixelFormat | None = None
    """What a model of images was handed, where that is not what it would be by default."""


@dataclass(frozen=True)
class Yardstick:
    """How a task tells which of two ways to feed the model is better, such as two pixel ranges."""

    examples: Examples
    """The examples whose truth is known."""
    grade: Callable[[Examples, Predictions], Floats]
    """The quality of each prediction. More is better, and a perfect one has 1."""
    strata: Ints
    """Each example's class, or 0 where there are none. The strata count equally."""
    describe: Callable[[float], str]
    """A function that words a mean quality, such as "an IoU of 80%"."""
    decides_nothing: bool = False
    """Whether the model, as it was fed, does no better than a constant."""
    chance: float = 0
    """The mean quality of a constant prediction."""
    relabelled: float = -np.inf
    """The balanced accuracy under the best other order of the model's classes, where it does not name them."""
    configure: Callable[[Adapter], Adapter] = lambda adapter: adapter
    """What the task does to an adapter before it reads its predictions."""


class Restored(NamedTuple):
    """A model, and a record's stored inputs in the form that it takes."""

    adapter: Adapter
    codec: Codec
    x: Items


class ReplayedPair(NamedTuple):
    """What a model now makes of a counterexample's two inputs."""

    predictions: tuple[str, str]
    differ: bool
    as_before: bool
    """Whether the first input gets the prediction that it got in the audit."""


class InputReader(ABC):
    def __init__(self, settings: Settings, progress: Progress, map_parts: ParallelMap | None = None) -> None:
        self.settings = settings
        self.progress = progress
        self.map_parts = map_parts

    @abstractmethod
    def open_tables(self) -> Tables:
        """Return the data and any training data, with the columns' roles."""

    @abstractmethod
    def load_model(self, tables: Tables) -> tuple[Adapter, Tables]:
        """Return the model, and the tables with whatever the model has shown about their classes."""

    @abstractmethod
    def encode(
        self, adapter: Adapter, tables: Tables, sources: Sequence[Source], rows: Sequence[Ints], remarks: Remarks
    ) -> Encoded:
        """Return the inputs at these rows of the data, and of the training data where that is among the sources."""

    def choose_input_format(
        self,
        adapter: Adapter,
        build: Callable[[Adapter], Prepared],
        yardstick_of: Callable[[Prepared], Yardstick | None],
    ) -> Prepared:
        """Return `build` of the model as it should be fed. A kind with several conventions may try each here."""
        return build(adapter)

    def splits(self, tables: Tables) -> list[Split]:
        """Return the data and any training data, for the scans to read."""
        splits = [Split(tables.source, tables.roles.label)]
        if tables.train is not None:
            labels = (name for name in tables.train.columns if key(name) == key(tables.roles.label))
            splits.append(Split(tables.train, next(labels, None)))
        return splits

    def describe(self, prepared: Prepared) -> Prepared:
        """Return the prepared subject with a profile of its inputs for the report."""
        return prepared

    @abstractmethod
    def restore(self, record: Record, audited: ModelRecord, inputs: StoredInputs) -> Restored:
        """Return the model for a replay. The record only describes inputs: it never names what is loaded."""


Inputs = TypeVar("Inputs", bound=InputReader)


class TaskReader(ABC, Generic[Inputs]):
    reads_training_rows = False
    """Whether the model is to predict its training rows too, which `training_examples` then reads."""
    min_predicted = 50
    """The fewest rows to which a model's cost may cut the audit."""
    inapplicable: ClassVar[Sequence[str]] = ()
    """The settings that the task refuses, for which the web form has no field."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.settings = inputs.settings
        self.progress = inputs.progress

    @classmethod
    def input_reader(cls, kind: InputKind) -> type[InputReader]:
        """Return the reader of the inputs. A task whose examples hold more, such as prompts, has its own subclass."""
        reader: type[InputReader] = resolve(kind.reader)
        return reader

    @abstractmethod
    def check_settings(self) -> None:
        """Raise an `InputError` for settings that make no sense for the task, before anything is read."""

    def clusters(self, tables: Tables) -> Ints | None:
        """Return each row's cluster from 0, where a sample of the data must take all of a cluster's rows or none."""
        return None

    def without_model(self, tables: Tables, cut_at_median: bool) -> Subject:
        """Return the subject of an audit of past predictions, for a task whose `check_settings` allows one.

        With `cut_at_median`, the policy is meant for scores that have no cut-off.
        """
        raise LookupError("this task cannot be audited without a model")

    @abstractmethod
    def connect(self, adapter: Adapter, encoded: Encoded, tables: Tables) -> Model:
        """Return the model with the meaning of its outputs settled."""

    def predict(
        self, adapter: Adapter, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> tuple[Model, Predictions]:
        """Return the connected model and its prediction for each row of the data."""
        model = self.connect(adapter, encoded, tables)
        x = encoded.inputs[0]
        return model, Engine(model).ask(x, self.progress("Asking the model", len(x)))

    @abstractmethod
    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        """Return the subject, with the predictions set against the truth in its dataset and its bench."""

    def training_examples(self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables) -> Examples:
        """Return the training rows with their truth, for a task that `reads_training_rows`."""
        raise LookupError("this task reads no training rows")

    def yardstick(self, prepared: Prepared) -> Yardstick | None:
        """Return how to compare ways of feeding the model, or None where the truth cannot tell them apart."""
        return None

    @abstractmethod
    def reconnect(self, record: Record, audited: ModelRecord, restored: Restored) -> Model:
        """Return the model of a replay, with its outputs read as the audited model's were."""

    @abstractmethod
    def compare(self, example: Counterexample, model: Model, both: Predictions) -> ReplayedPair:
        """Return what the predictions for a counterexample's two inputs show."""
