"""Images in folders, zips and arrays, read only when they are wanted. Pillow is imported where it is used."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]
"""RGB in [0, 1]: one image (height, width, 3), or a block of them (n, height, width, 3)."""
Shape = tuple[int, int]
"""Height and width."""
