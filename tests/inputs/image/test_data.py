import json
import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import fourfold
from fourfold import InputError
from fourfold.data.images.decode import BadImage, ImageFile, as_floats
from fourfold.inputs.image import space as image_module


def pixels(bench):
    return bench.input_space.pixels(bench.examples.x)


@pytest.fixture
def table(tmp_path, swatches):
    images, labels = swatches
    for at, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"p{at}.png")
    frame = pd.DataFrame({"file": [f"p{at}.png" for at in range(30)], "y": labels, "site": ["a", "b"] * 15})
    frame.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


def zipped(table, name="all.zip"):
    with zipfile.ZipFile(table.with_name(name), "w") as archive:
        for path in table.parent.glob("*.png"):
            archive.write(path, f"inner/{path.name}")
    return table.with_name(name)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x / 255,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: list(x),
        lambda x: np.concatenate([x, np.full_like(x[..., :1], 255)], axis=3),
    ],
)
def test_every_form_of_array_gives_the_same_pixels(bench, swatches, convert):
    assert pixels(bench(convert(swatches[0]))) == pytest.approx(swatches[0] / 255, abs=1e-6)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (np.zeros((5, 3, 8, 3)), "first or last"),
        (np.zeros((5, 8, 8, 7)), "1, 3 or 4 channels"),
        (np.zeros((5, 2, 8, 8, 3)), "shape"),
        (np.full((5, 8, 8), -1.5), "say how with --pixel-mean"),
        (np.zeros((0, 8, 8)), "no rows"),
        (np.full((5, 8, 8), np.nan), "not numbers"),
        ({"a": np.zeros((5, 8, 8)), "b": np.zeros((5, 8, 8))}, "--image"),
        ({"a": np.zeros((5, 8, 8)), "y": [0, 1]}, "differ in length"),
        ({"a": np.zeros((5, 8, 8)), "y": np.eye(5)}, "argmax"),
    ],
)
def test_arrays_that_could_be_misread_are_refused(bench, data, said):
    with pytest.raises(InputError, match=said):
        bench(data)


def test_labels_may_be_an_array(swatches, colour):
    images, labels = swatches
    only = ["performance", "privacy.membership"]
    audit = fourfold.audit(images[:15], label=labels[:15], train=(images[15:], labels[15:]), model=colour, only=only)
    assert audit.findings.filter(metric="accuracy")["value"][0] == 1
    assert audit.to_dict()["train"]["rows"] == 15
    with pytest.raises(InputError, match=r"train=\(images, labels\)"):
        fourfold.audit(images, label=labels, train=images, model=colour)
    with pytest.raises(InputError, match="label has 29 values, and the data has 30 rows"):
        fourfold.audit(images, label=labels[1:], model=colour)


def test_an_npz_is_read_and_its_pickles_are_not(bench, swatches, tmp_path):
    np.savez(tmp_path / "a.npz", pictures=swatches[0], y=swatches[1].astype("S1"))
    assert bench(tmp_path / "a.npz", label="y").examples.truth.tolist() == swatches[1].tolist()
    np.savez(tmp_path / "b.npz", pictures=swatches[0], y=swatches[1].astype(object))
    with pytest.raises(InputError, match="not of objects"):
        bench(tmp_path / "b.npz")


def test_files_are_found_beside_the_table_under_a_root_or_in_a_zip(bench, table, swatches):
    expected = pytest.approx(swatches[0] / 255)
    assert pixels(bench(table, image="file")) == expected
    frame = pd.read_csv(table).assign(file=lambda own: own["file"].str.removesuffix(".png"))
    assert pixels(bench(frame, image="file", image_root=table.parent)) == expected
    assert pixels(bench(frame, image="file", image_root=zipped(table))) == expected
    zipped(table, "copy.zip")
    for path in table.parent.glob("*.png"):
        path.unlink()
    with pytest.raises(InputError, match="choose one with --image-root"):
        bench(table, image="file")
    table.with_name("copy.zip").unlink()
    assert pixels(bench(table, image="file")) == expected


def test_subfolders_are_classes_and_mixed_sizes_become_one(prepared, swatches, tmp_path):
    for at, (image, label) in enumerate(zip(*swatches, strict=True)):
        (folder := tmp_path / "abc"[label]).mkdir(exist_ok=True)
        Image.fromarray(image).resize((12, 8) if at > 3 else (20, 30)).save(folder / f"{at}.PNG")
        (folder / "._junk.png").write_text("left by a file manager")
    found = prepared(tmp_path, train=tmp_path)
    bench = found.subject.bench
    assert (bench.model.target.classes, bench.input_space.shape) == (("a", "b", "c"), (8, 12))
    assert (bench.examples.truth == bench.examples.answers.decisions).all()
    assert (bench.train.truth == bench.examples.truth).all()
    assert "8 of 60 images were resized to 12 × 8" in found.notes[0]
    gallery, sizes = found.subject.profile
    assert gallery.row_level and [p.label for p in gallery.pictures] == [*"aaaabbbbcccc"]
    assert sizes.rows == [["12 × 8", 26], ["20 × 30", 4]]
    assert pixels(prepared(tmp_path, image_size="6x5").subject.bench).shape == (30, 5, 6, 3)


def _palette():
    image = Image.new("P", (4, 2), 1)
    image.putpalette([0, 0, 0, 255, 0, 51])
    return image


@pytest.mark.parametrize(
    ("image", "suffix", "colour"),
    [
        (Image.new("L", (4, 2), 51), "png", (0.2, 0.2, 0.2)),
        (Image.new("1", (4, 2), 1), "png", (1, 1, 1)),
        (Image.new("RGBA", (4, 2), (255, 0, 0, 51)), "png", (1, 0.8, 0.8)),
        (Image.new("LA", (4, 2), (0, 0)), "png", (1, 1, 1)),
        (_palette(), "gif", (1, 0, 0.2)),
        (Image.new("CMYK", (4, 2), (255, 0, 0, 0)), "tif", (0, 1, 1)),
        (Image.fromarray(np.full((2, 4), 1000, np.uint16)), "png", (1000 / 65535,) * 3),
        (Image.new("F", (4, 2), 0.3), "tif", (0.3, 0.3, 0.3)),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, image, suffix, colour):
    image.save(path := tmp_path / f"a.{suffix}")
    assert as_floats(ImageFile("a", path).read()) == pytest.approx(np.broadcast_to(colour, (2, 4, 3)), abs=1e-6)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_exif_rotation_is_undone(tmp_path, swatches, suffix):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(swatches[0][0])).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert ImageFile("a", path).size() == (8, 12)
    assert (ImageFile("a", path).read() == swatches[0][0]).all()


def test_a_mask_is_its_palette_indices_and_never_colours(tmp_path):
    _palette().save(tmp_path / "a.png")
    _palette().convert("RGB").save(tmp_path / "b.png")
    assert ImageFile("a", tmp_path / "a.png").mask().tolist() == [[1] * 4] * 2
    with pytest.raises(BadImage, match="colours"):
        ImageFile("b", tmp_path / "b.png").mask()


def claim_size(path, side):
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


def test_bad_images_are_named_and_counted(table, colour):
    table.with_name("p1.png").unlink()
    table.with_name("p2.png").write_bytes(table.with_name("p2.png").read_bytes()[:120])
    claim_size(table.with_name("p3.png"), 9000)
    claim_size(table.with_name("p4.png"), 100_000)
    options = {"image": "file", "label": "y", "model": colour, "only": ["performance", "fairness"], "protected": "site"}
    audit = fourfold.audit(table, **options)
    assert [tuple(left.values()) for left in audit.to_dict()["data"]["reading"]["left_out"]] == [
        ("the image is missing", 1, 'row 2 ("p1.png")'),
        ("the image is truncated or unreadable", 1, 'row 3 ("p2.png")'),
        ("the image is too large to open", 2, 'rows 4 ("p3.png"), 5 ("p4.png")'),
    ]
    assert audit.findings.filter(metric="accuracy", check="performance.overall")["value", "n"].row(0) == (1, 26)
    assert "data:image" in json.dumps(audit.to_dict())
    redacted = json.dumps(fourfold.audit(table, redact=True, **options).to_dict())
    assert ".png" not in redacted and "data:image" not in redacted


@pytest.mark.parametrize("gone", [16, 30])
def test_the_audit_stops_where_most_are_bad(bench, table, gone):
    for at in range(gone):
        table.with_name(f"p{at}.png").unlink()
    with pytest.raises(InputError, match=rf"{gone} of 30 images in t.csv .*p0.png.*--image-root"):
        bench(table, image="file")


def test_past_decisions_need_no_model_and_no_images(table):
    frame = pd.read_csv(table).assign(said=lambda own: own["y"].shift(fill_value=0))
    options = {"image": "file", "label": "y", "decision": "said", "protected": "site"}
    shown, blind = (fourfold.audit(frame, image_root=root, **options) for root in (table.parent, None))
    of_decisions = ~pl.col("check").str.starts_with("data.")
    assert shown.findings.filter(of_decisions).equals(blind.findings.filter(of_decisions))
    assert len(shown.findings.filter(check="fairness.groups"))
    assert "Sample images" in shown.figures and "No image could be opened" in blind.to_dict()["warnings"][0]


def test_memory_does_not_grow_with_the_number_of_images(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(image_module, "_CACHE_BYTES", 2**20)
    for at in range(400):
        Image.new("RGB", (128, 128), (at % 256, 0, 0)).save(tmp_path / f"{at}.bmp")

    def peak(count):
        tracemalloc.start()
        bench(pd.DataFrame({"file": range(count)}), image="file", image_root=tmp_path)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10)  # The first audit in a process also pays for imports.
    # The 300 more images are 15 MB even as bytes.
    assert peak(400) - peak(100) < 2e6


def test_a_list_may_mix_sizes_grey_and_pillow_images(swatches, colour):
    images, labels = swatches
    mixed = [Image.fromarray(images[0]).convert("P"), images[1, :5], *images[2:-1], images[-1, ..., 0]]
    audit = fourfold.audit(mixed, label=list(labels), model=colour, only="performance")
    assert audit.findings.filter(metric="accuracy")["value"][0] == pytest.approx(29 / 30)


def test_images_alone_are_only_scanned_and_cannot_pass(swatches):
    audit = fourfold.audit(swatches[0])
    assert "data.images" in audit.findings["check"] and all("data" in check for check in audit.findings["check"])
    assert audit.verdict == "inconclusive"
