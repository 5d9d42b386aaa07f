"""Handwritten digits that scikit-learn ships, and a small network trained on the spot."""

from typing import Any

import numpy as np

from fourfold.models.extras import need


def train(images: Any, labels: Any) -> Any:
    """Return a small network trained on RGB floats (n, 8, 8, 3) and their digits."""
    import torch
    from torch import nn

    x = torch.tensor(images, dtype=torch.float32)[:, None, :, :, 0]
    y = torch.tensor(np.asarray(labels, np.int64))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 6 * 6, 10))
        optimiser = torch.optim.Adam(network.parameters(), 0.01)
        for _ in range(15):
            for batch in torch.randperm(len(x)).split(64):
                optimiser.zero_grad()
                nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
                optimiser.step()
    return network.eval()


def digits() -> dict[str, Any]:
    """Return the demo's options for `audit`."""
    need("torch", "the digits demo")
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    data = load_digits()
    images = np.repeat(data.images[..., None] / 16, 3, axis=3)
    x_train, x_test, y_train, y_test = train_test_split(
        images, data.target, test_size=0.5, stratify=data.target, random_state=0
    )
    return {
        "title": "Handwritten digits: a small convolutional network",
        "data": {"image": x_test, "digit": y_test},
        "train": {"image": x_train, "digit": y_train},
        "label": "digit",
        "model": train(x_train, y_train),
        "trainer": train,
    }
