import gzip
import json
import stat
import zipfile
from pathlib import Path
from unicodedata import normalize

import pytest
import skops.io
from serving import TABLE, files_in, zipped
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from fourfold.data.images import image_store
from fourfold.errors import InputError
from fourfold.models.files import load_file
from fourfold.web.drafts import safe_name
from fourfold.web.refusal import for_client
from fourfold.web.staging import stage

ZEROS = bytes(600_000)


def member(name, **fields):
    info = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


@pytest.fixture
def staged(tmp_path):
    """Where the library is pointed for an upload, with a limit of one megabyte."""

    def run(role, content):
        (folder := tmp_path / "uploads" / role).mkdir(parents=True)
        (folder / "sent.zip").write_bytes(content if isinstance(content, bytes) else zipped(content))
        return Path(stage(folder.parent, tmp_path / "scratch", 1)[role])

    return run


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("Bewerbungen März (2).csv", "Bewerbungen März (2).csv"),
        ("../../loans.csv", "loans.csv"),
        ("C:\\Users\\me\\loans.csv", "loans.csv"),
        ("*[ab]?.csv", "__ab__.csv"),
        ("python:planted:lender", "python_planted_lender"),
        ("a\nb\0.csv", "a_b_.csv"),
        ("..", "data"),
        ("é" * 200 + ".csv", "é" * 73 + ".csv"),
    ],
)
def test_a_file_name_is_only_a_name(given, kept):
    assert safe_name(given, "data") == kept


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"../../../out.csv": TABLE}, "leads outside"),
        ({"a\\..\\..\\out.csv": TABLE}, "leads outside"),
        ({" ../out.png": TABLE, "b/c.png": TABLE}, "leads outside"),
        ({member("link", external_attr=stat.S_IFLNK << 16): ".."}, "is a link"),
        ({member("a.csv", compress_type=zipfile.ZIP_BZIP2): TABLE}, "unusual way"),
        ({"a.csv": ZEROS, "b.csv": ZEROS}, "limit of 1 MB"),
        ({"a.csv.gz": gzip.compress(ZEROS), "b.csv.gz": gzip.compress(ZEROS)}, "limit of 1 MB"),
        ({"a.xlsx": zipped({"sheet": ZEROS * 2})}, "limit of 1 MB"),
        ({"a": TABLE, "a/b": TABLE}, "two files of one name"),
        ({"__MACOSX/._a.csv": TABLE}, "holds no files"),
        (zipped({"a.csv": TABLE})[:-30], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_harmful_archive_is_refused(staged, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        staged("data", content)
    assert not {"out.csv", "out.png", "link"} & {path.name for path in tmp_path.rglob("*")}


def test_an_absolute_name_in_an_archive_is_refused(staged, tmp_path):
    with pytest.raises(InputError, match="leads outside"):
        staged("data", {f"{tmp_path}/out.csv": TABLE})


@pytest.mark.parametrize(
    ("role", "names", "found"),
    [
        ("data", ["set/rows.csv", "set/README.csv", "set/photos/a.png", ".DS_Store"], "rows.csv"),
        ("data", ["pets/cat/a.png", "pets/dog/b.png"], "pets"),
        ("train", ["year=2024/a.csv"], "sent"),
        ("model", ["net.onnx", "net.onnx.data"], "net.onnx"),
        ("model", ["forest.skops"], "forest.skops"),
    ],
)
def test_what_an_archive_stands_for(staged, role, names, found):
    assert staged(role, dict.fromkeys(names, TABLE)).name == found


@pytest.mark.parametrize("name", ["Käse/a.png".encode(), "Ka\u0308se/a.png".encode(), "Käse\\a.png".encode("cp437")])
def test_names_are_read_as_macos_and_windows_zip_them(staged, tmp_path, name):
    """Neither marks a name as UTF-8."""
    stand_in = "x" * len(name)
    content = zipped({stand_in: b"image", "Brot/b.png": b"image"}).replace(stand_in.encode(), name)
    assert {normalize("NFC", own.name) for own in staged("data", content).iterdir()} == {"Käse", "Brot"}
    assert image_store.ImageStore(tmp_path / "uploads" / "data" / "sent.zip").find("Käse/a.png").place


def test_a_model_folder_loses_its_code_its_pickles_and_its_old_paths(staged, tmp_path):
    settings = {"vocab_file": str(tmp_path / "words.txt"), "eos_token": "</s>", "id2label": {"0": "/animal/cat"}}
    others = dict.fromkeys(["model.safetensors", "modeling.py", "pytorch_model.bin"], "x")
    folder = staged("model", {"config.json": json.dumps(settings)} | others)
    assert files_in(folder) == ["config.json", "model.safetensors"]
    assert json.loads((folder / "config.json").read_text()).keys() == {"eos_token", "id2label"}


@pytest.mark.parametrize(
    ("name", "held", "message"),
    [
        ("model.safetensors.index.json", {"weight_map": {"bias": "../other.safetensors"}}, "outside the upload"),
        ("tokenizer_config.json", {"vocab": "a/../../words.txt"}, "outside the upload"),
        ("tokenizer.json", {"model": {"vocab": "../words.txt"}}, "outside the upload"),
        ("model.safetensors.index.json", {"weight_map": {"bias": "weights.txt"}}, "not safetensors"),
        ("adapter_config.json", {}, "is an adapter"),
    ],
)
def test_a_model_folder_cannot_name_other_files(staged, name, held, message):
    with pytest.raises(InputError, match=message):
        staged("model", {"config.json": "{}", name: json.dumps(held)})


def test_a_skops_file_cannot_reach_the_disk(tmp_path):
    def loaded(model):
        skops.io.dump(model, tmp_path / "model.skops")
        return load_file(tmp_path / "model.skops", trusted=False)

    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good", "bad"], [1, 0])
    assert loaded(model.set_params(memory=str(tmp_path))).memory is None
    searching = GridSearchCV(make_pipeline(CountVectorizer()), {"countvectorizer__input": ["filename"]})
    for reader in (searching, model.set_params(countvectorizer__input="filename")):
        with pytest.raises(InputError, match="would read files"):
            loaded(reader)


def test_a_confined_shelf_says_the_same_whether_or_not_a_file_is_outside(tmp_path, monkeypatch):
    (inside := tmp_path / "inside").mkdir()
    for path in (inside / "a.png", tmp_path / "b.png"):
        path.touch()
    images = image_store.ImageStore(inside)
    assert images.find("../b.png").place
    monkeypatch.setattr(image_store, "_FENCE", [])
    image_store.confine(inside)
    assert images.find("a").place and not images.find("").place
    for name in ("../b.png", "..\\b", str(tmp_path / "b.png"), "../missing.png"):
        with pytest.raises(InputError, match="leaves the upload"):
            images.find(name)


def test_a_message_loses_the_folders_of_the_server_and_nothing_else(tmp_path):
    workspace = tmp_path / "my audits"
    assert for_client(f'"{workspace}/tmp/1/a.csv" and {tmp_path}/b.py', workspace) == '"a.csv" and b.py'
    plain = 'use yes/no, km/h/s, 1/2/2020, "</s>", photos/a/b.png or http://localhost/v1/chat'
    assert for_client(plain, workspace) == plain
