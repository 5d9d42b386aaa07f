"""Images are taken as torch and Hugging Face users hold them, and their copies are counted."""

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from planted import one, record, values
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, SubsetRandomSampler, TensorDataset

import fourfold
from fourfold import InputError

COLORS = ["red", "green", "blue"]
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def audit(data, model, **options):
    return fourfold.audit(data, model=model, **{"only": "performance"} | options)


@pytest.fixture
def noisy(swatches):
    """The swatches, with every fifth label wrong."""
    images, labels = swatches
    return images, np.where(np.arange(30) % 5, labels, (labels + 1) % 3)


def tensors(images):
    return torch.tensor(images).permute(0, 3, 1, 2) / 255


class Folder(Dataset):
    classes = COLORS

    def __init__(self, images, labels):
        self.items = [(Image.fromarray(image), int(label)) for image, label in zip(images, labels, strict=True)]

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.items[row]


class Stream(IterableDataset):
    def __init__(self, images, labels):
        self.items = [{"pixel_values": x, "labels": y} for x, y in zip(tensors(images), labels, strict=True)]

    def __iter__(self):
        return iter(self.items)


def hugging_face(images, labels, names=COLORS, **columns):
    data = datasets.Dataset.from_dict({"img": list(map(Image.fromarray, images)), "label": labels} | columns)
    return data.cast_column("label", datasets.ClassLabel(names=names))


FORMS = {
    "tensors": lambda x, y: TensorDataset(tensors(x), torch.tensor(y)),
    "loader": lambda x, y: DataLoader(TensorDataset(tensors(x), torch.tensor(y)), 7, shuffle=True, drop_last=True),
    "folder": Folder,
    "stream": lambda x, y: DataLoader(Stream(x, y), 4),
    "hugging face": hugging_face,
    "formatted": lambda x, y: hugging_face(x, y).with_format("torch"),
    "streamed": lambda x, y: hugging_face(x, y).to_iterable_dataset(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gets_the_audit_of_the_plain_arrays(noisy, colour, form):
    found = audit(FORMS[form](*noisy), colour)
    assert one(found, "accuracy")["value"] == 0.8
    assert values(found) == pytest.approx(values(audit(noisy[0], colour, label=noisy[1])), abs=1e-5)


def test_a_loader_s_own_rows_and_a_folder_s_class_names_are_kept(noisy, colour):
    right = [row for row in range(30) if row % 5]
    for data in (Subset(Folder(*noisy), right), DataLoader(Folder(*noisy), sampler=SubsetRandomSampler(right))):
        found = audit(data, colour, favorable="green")
        assert (one(found, "accuracy")["value"], record(found)["data"]["rows"]) == (1, 24)
        assert record(found)["outcome"]["class_names"] == {"0": "red", "1": "green", "2": "blue"}
        assert record(found)["outcome"]["favorable"] == "1"


def test_groups_come_from_a_column_or_from_values_beside_and_train_may_be_a_data_set(noisy, colour):
    site = np.arange(30) // 20
    data = hugging_face(*noisy, site=site).cast_column("site", datasets.ClassLabel(names=["north", "south"]))
    beside = np.array(["north", "south"])[site]
    for given, protected in ((data, "site"), (FORMS["loader"](*noisy), beside)):
        found = record(audit(given, colour, protected=protected, train=given, only="fairness.groups"))
        assert dict(found["protected"][0]["groups"]) == {"north": 20, "south": 10} and found["train"]["rows"] == 30


def test_labels_are_matched_by_name_to_a_model_that_numbers_them_otherwise(swatches, tmp_path):
    images, said = swatches
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], id2label=dict(enumerate(COLORS)))
    model = transformers.ResNetForImageClassification(config).eval()
    features = model.resnet(tensors(images)).pooler_output.detach().flatten(1).numpy()
    model.classifier[1].weight.data = torch.tensor(np.linalg.lstsq(features, 5 * np.eye(3)[said])[0].T).float()
    model.classifier[1].bias.data *= 0
    assert (model(tensors(images)).logits.argmax(1).numpy() == said).all()
    found = audit(hugging_face(images, 2 - said, COLORS[::-1]), model, pixel_range="0,1")
    assert one(found, "accuracy")["value"] == 1

    def bare(**options):
        found = audit(np.tile(images, (4, 1, 1, 1)), model, label=np.tile(2 - said, 4), pixel_range="0,1", **options)
        return one(found, "accuracy")["value"], {each["id"] for each in found.premises if each["status"] == "open"}

    assert "class_order" in bare()[1]
    assert bare(classes=[2, 1, 0]) == (1, set())


def test_normalized_tensors_are_asked_about_and_then_read_as_pixels(swatches, bench):
    images, labels = swatches
    normalized = (tensors(images) - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(288, 3))
    with pytest.raises(InputError, match="say how with --pixel-mean and --pixel-std"):
        audit(TensorDataset(normalized, torch.tensor(labels)), model)
    with pytest.raises(InputError, match="say how with --pixel-mean and --pixel-std"):
        audit(normalized.abs(), model)
    with pytest.raises(InputError, match="check --pixel-range"):
        audit(normalized, model, pixel_range="-1,1")
    found = bench(normalized, model, pixel_mean=MEAN, pixel_std=STD)
    assert found.input_space.pixels(found.examples.x) == pytest.approx(images / 255, abs=1e-5)
    assert found.examples.answers.scores == pytest.approx(model(normalized).detach().numpy(), abs=1e-4)


def test_masks_in_a_data_set_keep_their_class_numbers(swatches):
    images = swatches[0]
    masks = [Image.fromarray((image[..., 0] > 50).astype(np.uint8)).convert("P") for image in images]
    for mask in masks:
        mask.putpalette([0, 0, 0, 200, 30, 90])
    pairs = Folder(images, swatches[1])
    pairs.items = [(image, mask) for (image, _), mask in zip(pairs.items, masks, strict=True)]
    columns = datasets.Dataset.from_dict({"image": [image for image, _ in pairs.items], "mask": masks})

    def segmenter(block):
        return block[..., 0] > 50.5 / 255

    with pytest.raises(InputError, match='add mask="mask"'):
        audit(pairs, segmenter, task="segmentation")
    for data in (pairs, columns):
        assert one(audit(data, segmenter, mask="mask"), "iou")["value"] == 1


@pytest.mark.parametrize("form", ["array", "folder", "table", "hugging face", "masks"])
@pytest.mark.parametrize("distinct", [1, 25, 100])
def test_copies_of_an_image_are_repeated_rows(tmp_path, colour, form, distinct):
    images = np.random.default_rng(0).integers(0, 256, (distinct, 6, 7, 3), np.uint8)[np.arange(100) % distinct]
    labels = np.arange(100) % 3
    names = [f"{label}/{row}.png" for row, label in enumerate(labels)]
    for name, image in zip(names, images, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    data, options = {
        "array": lambda: (images, {"label": labels, "model": colour}),
        "folder": lambda: (tmp_path, {}),
        "table": lambda: (
            pd.DataFrame({"x": names, "y": labels}),
            {"image": "x", "label": "y", "image_root": tmp_path},
        ),
        "hugging face": lambda: (hugging_face(images, labels), {}),
        "masks": lambda: ({"x": images, "m": images[..., 0] > 99}, {"mask": "m", "model": lambda x: x[..., 0] > 0.4}),
    }[form]()
    found = fourfold.audit(data, only="fairness.data", **options)
    assert one(found, "duplicate_rows")["value"] == pytest.approx(1 - distinct / 100)
