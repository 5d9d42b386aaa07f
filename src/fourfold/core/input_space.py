"""What the checks that serve every kind of input need to know about one."""

from collections.abc import Collection, Sequence
from typing import Protocol

from fourfold.core.corruption import Corruption
from fourfold.stats.arrays import Floats, Items, Mask


class InputSpace(Protocol):
    def corruptions(self, immutable: Collection[str] = ()) -> Sequence[Corruption]:
        """Return the ways in which such inputs decay by accident. Only a table has parts to name as `immutable`."""

    def sketch(self, x: Items) -> tuple[Floats, Mask]:
        """Return a few numbers for each example that are equal only for copies, and which of them are categories."""
