"""What a prover is asked, and what it answers."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fourfold.inputs.table.space import Box
from fourfold.stats.arrays import Floats, Ints


class Outcome(NamedTuple):
    """With neither a proof nor a row, it is undecided."""

    proven: bool = False
    row: Floats | None = None
    """A row of the box that should get another decision."""


Prover = Callable[[Sequence[Box], Ints], Iterator[Outcome]]
"""From boxes and the decisions at their origins, an outcome for each in turn."""
