"""An image in a record's counterexample, stored exactly so that it can be replayed."""

from base64 import b64decode, b64encode
from io import BytesIO
from zipfile import BadZipFile

import numpy as np

from fourfold.errors import InputError
from fourfold.stats.arrays import Items

_PREFIX = "data:application/x-npz;base64,"


def encode_image(pixels: Items) -> str:
    """Return float32 pixels as a data URI, to the last bit. Whole 255ths are written as bytes."""
    whole = np.rint(pixels * 255).astype(np.uint8)
    written = BytesIO()
    np.savez_compressed(written, pixels=whole if np.array_equal(whole / np.float32(255), pixels) else pixels)
    return _PREFIX + b64encode(written.getvalue()).decode()


def decode_image(uri: str) -> Items:
    """Return the image in a counterexample's `before` or `changes`, as float32 of shape (height, width, 3)."""
    try:
        with np.load(BytesIO(b64decode(uri.removeprefix(_PREFIX), validate=True)), allow_pickle=False) as stored:
            pixels: Items = stored["pixels"]
    except (ValueError, KeyError, TypeError, EOFError, OSError, BadZipFile):
        raise InputError(f"this is no stored image; give a counterexample's value that starts {_PREFIX}") from None
    return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels
