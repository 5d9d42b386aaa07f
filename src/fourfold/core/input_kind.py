"""What the checks that serve every modality need of one."""

from collections.abc import Collection, Sequence
from typing import Protocol

from fourfold.core.corruption import Corruption
from fourfold.stats.arrays import Floats, Items, Mask


class InputSpace(Protocol):
    def corruptions(self, immutable: Collection[str] = ()) -> Sequence[Corruption]:
        """The ways in which such inputs decay by accident. Only a table has parts to name as `immutable`."""

    def sketch(self, x: Items) -> tuple[Floats, Mask]:
        """A few numbers for each example that are equal only for copies, and which of them are categories."""
