import subprocess
import sys

import pytest

import fourfold
from fourfold.models.load import load_table_model


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs", "git lfs pull"),
        (b"binf\0\0\0?", "old binary format"),
        (b'[\n  { "nodeid": 0', "save_model"),
        (b'{"name": "tree", "version": "v4"}', "save_model"),
        (b'P\0\0\0\0\0\0\0{"weight":', "weights, not a model"),
        (b"PK\3\4 and no more", "damaged archive"),
        (b"age,income\n", "cannot tell what kind"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, content, message):
    (tmp_path / "m.model").write_bytes(content)
    with pytest.raises(fourfold.InputError, match=message):
        load_table_model(tmp_path / "m.model")


@pytest.mark.parametrize(
    ("module", "name", "content", "extra"),
    [
        ("xgboost", "m.json", b'{"learner":', "xgboost"),
        ("lightgbm", "m.txt", b"tree\nversion=v4", "lightgbm"),
        ("onnxruntime", "m.onnx", b"\x08", "onnx"),
        ("torch", "m.pt", b"\x80", "neural"),
        ("xgboost", "m.pkl", b"cxgboost\nBooster\n.", "xgboost"),
    ],
)
def test_a_missing_library_gets_its_install_command(tmp_path, monkeypatch, module, name, content, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(fourfold.InputError, match=rf'pip install "\.\[{extra}\]"'):
        load_table_model(tmp_path / name, trust_pickle=True)


def test_a_skops_file_loads_without_torch_and_leaves_it_importable(tmp_path):
    import skops.io

    skops.io.dump([1], tmp_path / "m.skops")
    code = (
        "import pathlib, sys; from fourfold.models.files import load_file;"
        "assert load_file(pathlib.Path(sys.argv[1]), False) == [1] and 'torch' not in sys.modules;"
        "assert not [name for name, module in sys.modules.items() if module is None and 'array_api' in name]"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "m.skops"], check=True)
