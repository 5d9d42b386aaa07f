"""The distributions that the tests draw from. A guarantee is about the distribution of its draws, and no other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fourfold.models.outputs import Predictions
from fourfold.record.base import Scalar
from fourfold.stats.arrays import Floats, Ints, Items, Mask

MAX_GROUPS = 12
MIN_IN_GROUP = 30
NOT_AN_INPUT = "it is no input of the model"
TOO_FEW_GROUPS = f"fewer than two groups have {MIN_IN_GROUP} draws"
_FIRST_SAMPLE_SIZE = 512


class Draws(NamedTuple):
    x: Items
    predictions: Predictions
    truth: Ints | None
    groups: dict[int, Ints]
    """Each draw's group, by the index of each protected attribute that the distribution gives a value."""

    def first(self, count: int) -> "Draws":
        truth = None if self.truth is None else self.truth[:count]
        groups = {attribute: codes[:count] for attribute, codes in self.groups.items()}
        return Draws(self.x[:count], self.predictions[:count], truth, groups)


class AttributeGroups(NamedTuple):
    """A protected attribute's name, and the names of its groups."""

    name: str
    groups: Sequence[str | None]


class InputDistribution(Protocol):
    """A sequence of independent draws of inputs, with the model's predictions for them."""

    name: str
    description: str
    """What a guarantee is about, in words that follow "about"."""
    max_draws: int
    free_draws: int
    """The number of draws that cost no query."""
    how_to_get_more: str
    attributes: Sequence[AttributeGroups]

    def take(self, count: int) -> Draws:
        """Return the first `count` draws."""

    def group_sizes(self, attribute: int) -> Floats | None:
        """Return how many of the draws each group can expect, or None where draws have no group."""

    def flips(self, attribute: int, start: int, stop: int) -> Mask | str:
        """Return whether each of these draws has a flip, as far as the budget allows, or why that cannot be told."""

    def feature_clusters(self, x: Items, favored: Mask) -> dict[str, Mask]:
        """Return, by unprotected feature, which of two clusters each draw is in. Only the first half chooses them."""

    def activations(self, x: Items) -> dict[str, Floats] | None:
        """Return each hidden neuron's values for the first so many draws, or None if the model is no torch module."""


def finding_params(distribution: InputDistribution, attribute: int, method: str) -> dict[str, Scalar]:
    return {"attribute": distribution.attributes[attribute].name, "method": method, "distribution": distribution.name}


def sample_sizes(distribution: InputDistribution) -> Iterator[int]:
    """Yield doubling numbers of draws to try in turn, for a test that may well need few."""
    count = _FIRST_SAMPLE_SIZE
    while count < distribution.max_draws:
        yield count
        count *= 2
    yield distribution.max_draws


def testable_groups(sizes: Floats) -> Ints:
    """Return the codes of the largest groups that have enough draws, in ascending order."""
    largest = np.argsort(-sizes, kind="stable")[:MAX_GROUPS]
    return np.sort(largest[sizes[largest] >= MIN_IN_GROUP])
