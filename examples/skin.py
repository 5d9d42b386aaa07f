"""Train a small classifier of skin lesions on HAM10000, and audit it by sex and age.

    python examples/skin.py FOLDER [OUT] [--images N] [--epochs N] [--effort LEVEL]

The data are those of Tschandl, Rosendahl and Kittler (2018), and are not for commercial use. Download the images and
HAM10000_metadata, as comma-separated text, from https://doi.org/10.7910/DVN/DBW86T, and unzip them into FOLDER.
One image of each lesion is used, so a random split puts no lesion on both sides. They are shrunk to 28 by 28 pixels
once, and kept in FOLDER as images_28.npz. It needs the neural extra.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

import fourfold

# A flag sends the patient to a specialist. For someone who has such a lesion, that is the good outcome.
TO_REFER = ["akiec", "bcc", "mel"]


def shrink(folder, metadata):
    """Write images_28.npz, with one image of each lesion."""
    paths = {path.stem: path for path in folder.rglob("*.jpg")}
    ids = metadata.drop_duplicates("lesion_id")["image_id"].tolist()
    images = [np.asarray(Image.open(paths[image_id]).resize((28, 28))) for image_id in ids]
    np.savez(folder / "images_28.npz", images=images, image_id=ids)


def read(folder, most):
    """Return the training and the test columns."""
    [path] = folder.glob("*metadata*")
    metadata = pd.read_csv(path, na_values="unknown")
    if not (folder / "images_28.npz").exists():
        shrink(folder, metadata)
    with np.load(folder / "images_28.npz") as file:
        images, ids = file["images"], file["image_id"]
    people = metadata.set_index("image_id").loc[ids]
    columns = {"image": images, "refer": people["dx"].isin(TO_REFER).to_numpy(int)}
    columns |= {name: people[name].to_numpy() for name in ("sex", "age")}
    halves = np.array_split(np.random.default_rng(0).permutation(len(ids))[:most], 2)
    return [{name: values[rows] for name, values in columns.items()} for rows in halves]


class Lesions(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 12, 3, stride=2, padding=1), nn.BatchNorm2d(12), nn.ReLU()),
            *(nn.Conv2d(12, 24, 3, stride=2, padding=1), nn.BatchNorm2d(24), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(24 * 7 * 7, 2)),
        )

    def forward(self, pixels):
        # Normalising inside the model keeps an attack's budget in pixel units.
        return self.layers((pixels - 0.6) / 0.2)


def train(images, labels, epochs):
    """Return a network trained on RGB floats (n, 28, 28, 3). fourfold calls this too, for its reference models."""
    x, y = torch.tensor(images, dtype=torch.float32).permute(0, 3, 1, 2), torch.tensor(labels)
    torch.manual_seed(0)
    network, loss = Lesions(), nn.CrossEntropyLoss(weight=1 / y.bincount())
    optimiser = torch.optim.Adam(network.parameters(), 0.001)
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(64):
            optimiser.zero_grad()
            loss(network(x[batch]), y[batch]).backward()
            optimiser.step()
    return network.eval()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", nargs="?", default="fourfold-audit/skin")
    parser.add_argument("--images", type=int)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--effort", default="quick")
    given = parser.parse_args()
    seen, unseen = read(given.folder, given.images)
    trainer = partial(train, epochs=given.epochs)
    audit = fourfold.audit(
        unseen,
        train=seen,
        model=trainer(seen["image"] / 255, seen["refer"]),
        trainer=trainer,
        label="refer",
        class_names={1: "refer", 0: "benign"},
        protected=["sex", "age"],
        bins={"age": [45, 65]},
        effort=given.effort,
        title="Skin lesions: who is referred?",
        out=given.out,
    )
    print(audit.summary, Path(given.out) / "report.html", sep="\n")
    sys.exit(audit.exit_code)
