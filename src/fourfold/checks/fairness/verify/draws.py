"""What the tests draw from. A guarantee is about the distribution of its draws, and no other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Items, Mask

MAX_GROUPS = 12
MIN_IN_GROUP = 30
_FIRST = 512


class Draws(NamedTuple):
    x: Items
    answers: Predictions
    truth: Ints | None
    groups: dict[int, Ints]
    """By the place of each protected attribute that the distribution gives a value."""

    def first(self, count: int) -> "Draws":
        truth = None if self.truth is None else self.truth[:count]
        groups = {attribute: codes[:count] for attribute, codes in self.groups.items()}
        return Draws(self.x[:count], self.answers[:count], truth, groups)


class Column(NamedTuple):
    """A protected attribute."""

    name: str
    groups: Sequence[str | None]


class Population(Protocol):
    name: str
    words: str
    """What a guarantee is about, to follow "about"."""
    most: int
    """The draws that can be had."""
    at_hand: int
    """Those that cost no query."""
    more: str
    """How to get more."""
    columns: Sequence[Column]

    def take(self, count: int) -> Draws:
        """The first so many of one sequence of independent draws."""

    def sizes(self, attribute: int) -> Floats | None:
        """How many of the draws each group can expect; None where they have no groups."""

    def flips(self, attribute: int, start: int, stop: int) -> Mask | str:
        """Whether each of these draws is answered otherwise with another protected value, for as many of them as
        the budget allows; or why that cannot be told."""

    def splits(self, x: Items, favored: Mask) -> dict[str, Mask]:
        """By unprotected feature, which of two clusters each draw is in. Only the first half may choose them."""

    def neurons(self, x: Items) -> dict[str, Floats] | None:
        """By hidden neuron, its value for the first so many draws; None for a model that is no torch module."""


def growing(population: Population) -> Iterator[int]:
    """Numbers of draws to try in turn, for a test that may well need few."""
    count = _FIRST
    while count < population.most:
        yield count
        count *= 2
    yield population.most


def compared(sizes: Floats) -> Ints:
    """The groups that are large enough, in their own order."""
    largest = np.argsort(-sizes, kind="stable")[:MAX_GROUPS]
    return np.sort(largest[sizes[largest] >= MIN_IN_GROUP])
