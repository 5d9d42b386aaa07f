"""Images in folders, zips and arrays, read only when they are wanted. Pillow is imported where it is used."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]
"""RGB values in [0, 1], of one image (height, width, 3) or of a batch (n, height, width, 3)."""
Shape = tuple[int, int]
"""An image's height and width."""
