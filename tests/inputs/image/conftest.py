import os

import numpy as np
import pytest

from fourfold.core.settings import validate
from fourfold.runner.prepare import prepare

os.environ.setdefault("KERAS_BACKEND", "torch")


def _colour(block):
    """Red, green or blue: whichever there is most of."""
    return 10 * block.mean(axis=(1, 2)) - 5


@pytest.fixture
def colour():
    return _colour


@pytest.fixture
def swatches():
    """Thirty 8 x 12 images of bytes, and which channel is brightest in each."""
    labels = np.arange(30) % 3
    images = np.random.default_rng(0).integers(0, 100, (30, 8, 12, 3)) + 150 * np.eye(3)[labels][:, None, None]
    return images.astype(np.uint8), labels


@pytest.fixture
def prepared():
    def build(data, model=_colour, **options):
        return prepare(validate({"data": data, "model": model} | options), lambda *_: lambda _: None, True)

    return build


@pytest.fixture
def bench(prepared):
    return lambda *given, **options: prepared(*given, **options).subject.bench
