"""The registries of input kinds and tasks, and the modalities that they make together."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, TypeVar

from fourfold.core.options import OptionSet
from fourfold.core.task import InputKind, Task
from fourfold.errors import InputError, quote
from fourfold.plugins import load_plugins

Declared = TypeVar("Declared", InputKind, Task)


@dataclass(frozen=True)
class Modality:
    """An input kind with a task. The task is None where it is still to be inferred from the labels and the model."""

    input_kind: InputKind
    task: Task | None = None

    @property
    def own_task(self) -> Task | None:
        """The task, if its audits go by its name and not by that of the input kind."""
        return None if self.task is None or self.task.is_inferred else self.task

    @property
    def name(self) -> str:
        """The name in records, in policies and in `Check.modalities`."""
        return (self.own_task or self.input_kind).name

    @property
    def title(self) -> str:
        return (self.own_task or self.input_kind).title

    @property
    def option_sets(self) -> list[type[OptionSet]]:
        return [self.input_kind.options, *([self.task.options] if self.task else [])]


def input_kinds() -> dict[str, InputKind]:
    """Return the input kinds by name, in the order of their ranks."""
    kinds = _discover(InputKind, "inputs", "kind", "INPUT_KIND", tuple(sys.path))
    return {kind.name: kind for kind in sorted(kinds, key=lambda kind: kind.rank)}


def tasks() -> dict[str, Task]:
    """Return the tasks by name, beginning with those that are inferred."""
    declared = _discover(Task, "tasks", "task", "TASK", tuple(sys.path))
    return {task.name: task for task in sorted(declared, key=lambda task: not task.is_inferred)}


def modalities() -> list[Modality]:
    """Return each input kind with its task left to be inferred, followed by the other tasks that take it."""
    listed = []
    for kind in input_kinds().values():
        listed.append(Modality(kind))
        listed += [Modality(kind, task) for task in tasks().values() if not task.is_inferred and takes(task, kind)]
    return listed


def modality_titles() -> dict[str, str]:
    """Return what messages call each modality, by its name."""
    return {modality.name: modality.title for modality in modalities()}


def takes(task: Task, kind: InputKind) -> bool:
    return not task.input_kinds or kind.name in task.input_kinds


def inferred_task(outcome: str) -> Task:
    """Return the task that an audit has when none was named and its outcome is of this kind."""
    return next(task for task in tasks().values() if task.is_inferred and task.outcome == outcome)


def several_labels_flag() -> str:
    """Return how to choose a task whose examples have any number of labels, for an error that advises it."""
    return " or ".join(f"--task {task.name}" for task in tasks().values() if task.takes_several_labels)


def recorded_modality(input_kind: str, task: str) -> Modality:
    """Return the modality that a record names, or raise an `InputError` if its plug-in is not installed."""
    for name, known in ((input_kind, input_kinds()), (task, tasks())):
        if name not in known:
            raise InputError(f"the audit is of {quote(name)}, which needs a plug-in; install that first")
    return Modality(input_kinds()[input_kind], tasks()[task])


def own_tasks() -> list[Task]:
    """Return fourfold's own tasks, whatever state its plug-ins are in."""
    return _own("tasks", "task", "TASK")


def own_option_sets() -> list[type[OptionSet]]:
    """Return the options of fourfold's own input kinds and tasks, whatever state its plug-ins are in."""
    return _option_sets([*_own("inputs", "kind", "INPUT_KIND"), *own_tasks()])


def option_sets() -> list[type[OptionSet]]:
    return _option_sets([*input_kinds().values(), *tasks().values()])


def _option_sets(declarations: Iterable[InputKind | Task]) -> list[type[OptionSet]]:
    return list(dict.fromkeys(declared.options for declared in declarations if declared.options is not OptionSet))


def resolve(reference: str) -> Any:
    """Return the object that a declaration names as "module:attribute"."""
    module, _, attribute = reference.partition(":")
    return getattr(import_module(module), attribute)


def _own(package: str, module: str, attribute: str) -> list[Any]:
    parent = import_module(f"fourfold.{package}")
    folders = [folder.name for folder in iter_modules(parent.__path__) if folder.ispkg]
    return [resolve(f"{parent.__name__}.{folder}.{module}:{attribute}") for folder in folders]


@cache
def _discover(
    expected: type[Declared], package: str, module: str, attribute: str, import_path: tuple[str, ...]
) -> list[Declared]:
    """Return the declaration in each folder of the package, and then those of plug-ins."""
    declarations: list[Declared] = _own(package, module, attribute)

    def register(declared: object) -> None:
        if not isinstance(declared, expected):
            raise TypeError(f"it is a {type(declared).__name__}, not a fourfold.{expected.__name__}")
        if not re.fullmatch(r"[a-z][a-z0-9_]*", declared.name):
            raise ValueError(f"its name {quote(declared.name)} is not one lower-case word")
        if any(other.name == declared.name for other in declarations):
            raise ValueError(f"the name {quote(declared.name)} is taken")
        if required := [name for name, option in declared.options.model_fields.items() if option.is_required()]:
            raise ValueError(f"its option {quote(required[0])} has no default")
        declarations.append(declared)

    load_plugins(f"fourfold.{package}", register)
    return declarations
