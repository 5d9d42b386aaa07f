"""An attack or an explainer as a value, and the choice of those that a model allows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from fourfold.models.model import Model

Run = TypeVar("Run")
Requirement = Callable[[Model], str | None]
"""A function that says what a model lacks, or returns None if it lacks nothing."""


def needs_scores(model: Model) -> str | None:
    return "it needs the model's scores, and this one gives only labels" if model.output == "label" else None


def needs_gradients(model: Model) -> str | None:
    return "it needs the model's gradients, such as a torch module has" if model.adapter.gradient is None else None


@dataclass(frozen=True)
class Method(Generic[Run]):
    """One attack or explainer."""

    name: str
    """Its name in options and in findings' params, which never changes."""
    title: str
    """Its name in the report, such as "Integrated Gradients"."""
    run: Run
    needs: Sequence[Requirement] = ()

    def obstacle(self, model: Model) -> str | None:
        """Return why the method cannot run on this model, or None if it can."""
        return next(filter(None, (need(model) for need in self.needs)), None)


MethodT = TypeVar("MethodT", bound=Method[Any])


class MethodChoice(NamedTuple, Generic[MethodT]):
    runnable: list[MethodT]
    obstacles: dict[str, str]
    """For each method that cannot run, the reason, by the method's name."""


def select_methods(methods: Iterable[MethodT], model: Model) -> MethodChoice[MethodT]:
    """Return the methods that can run on this model, in their order, and why each of the others cannot."""
    choice = MethodChoice[MethodT]([], {})
    for method in methods:
        if obstacle := method.obstacle(model):
            choice.obstacles[method.name] = obstacle
        else:
            choice.runnable.append(method)
    return choice
