"""How an input kind and a task declare themselves.

A declaration is read by `fourfold --help`, so it imports nothing heavy. It names its reader, its checks and its demos
as "module:attribute", and those are imported when they are first used.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold.core.options import FormField, OptionSet

if TYPE_CHECKING:
    from fourfold.record.audit import OutcomeKind


@dataclass(frozen=True)
class Card:
    """The choice by which the web form offers a kind of audit."""

    label: str
    """What a row is, such as "An image"."""
    about: str
    needs_model: bool = True
    """For a task, whether it is offered only where there is a model."""


@dataclass(frozen=True)
class InputKind:
    """What goes into a model."""

    name: str
    title: str
    """Its name in messages, such as "images"."""
    reader: str
    """Its subclass of `InputReader`."""
    options: type[OptionSet]
    card: Card
    is_implied: Callable[[Any, object], bool]
    """Whether its options, or the data itself, show that an audit is of this kind."""
    rank: int = 100
    """Kinds are listed from the lowest rank, and where several are implied the highest wins."""
    embedding: str | None = None
    """A function from its reader and the tables to an `Embedding`, for examples that are more than their columns."""


@dataclass(frozen=True)
class Demo:
    """A complete audit with nothing to prepare or download."""

    options: str
    """A function that returns the audit's keywords."""
    input_kind: str
    kind: str
    """What sort of audit it is, in a word or two."""
    title: str
    about: str
    needs: Sequence[str] = ()
    """The optional modules that it imports."""


@dataclass(frozen=True)
class Task:
    """What comes out of a model, and how that is measured."""

    name: str
    """The value of --task, which records store. It never changes."""
    title: str
    """Its name in messages, such as "language models"."""
    outcome: "OutcomeKind"
    reader: str
    """Its subclass of `TaskReader`."""
    input_kinds: Sequence[str] = ()
    """The kinds of input that it takes; by default, all."""
    options: type[OptionSet] = OptionSet
    implied_by: Sequence[str] = ()
    """The options that select it without --task."""
    past_predictions: Sequence[str] = ()
    """Its options that name past predictions in place of a model, as --decision and --score do for every task."""
    is_own_data: Callable[[object], bool] = lambda data: False
    """Whether the data has a form that only this task reads. That selects the task, and it gets the data as it is."""
    is_inferred: bool = False
    """Whether the labels and the model's outputs select it. Checks and policies then know its audits by their input
    kind, and otherwise by the task's name."""
    takes_several_labels: bool = False
    """Whether an example may have any number of labels. Several columns that --label names then reach it as one column
    of structs, and errors about such labels or models advise this task."""
    checks: Sequence[str] = ()
    """Its own checks. It also gets those that serve any modality, unless it has one with the same id.

    An entry may be a function, which takes the pillars' checks and returns the task's variants of them.
    """
    policy: Path | None = None
    """A TOML file of `[[rules]]` for its audits, which the default policy tries before its own."""
    replay_options: Sequence[str] = ()
    """The options that a replay takes from the record. None of them may name a file or an address."""
    outcome_options: Sequence[str] = ()
    """The options that say what is predicted. Two audits that give one of them different values cannot be compared."""
    card: Card | None = None
    form: Mapping[str, FormField] = field(default_factory=dict)
    """How the web form asks for `label` and `classes`, and for any option of the input kind that it words otherwise."""
    preview: str | None = None
    """For data in a format of its own, a function of the data and the settings that the web app shows it by. That
    returns an `ImageTable` and a `Source` of further columns, or None for any other data."""
    demos: Mapping[str, Demo] = field(default_factory=dict)
