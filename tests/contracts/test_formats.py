"""What every model format must do. A registered format with no entry in `SAMPLES` fails."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import check, one, people, record
from serving import ended, post, served

import fourfold
from fourfold.models.files import peek
from fourfold.models.generators.base import Prompt
from fourfold.models.generators.load import load_language_model
from fourfold.models.language.classifier import TextData
from fourfold.models.language.classifier import load_text_classifier as load_text_classifier
from fourfold.models.load import load, load_table_model
from fourfold.models.registry import ModelRequest, formats
from fourfold.models.vision.classifier import load_image_classifier as load_image_classifier
from fourfold.models.vision.pixels import UNIT
from fourfold.tasks.segmentation.segmenters import SegmenterInput
from fourfold.tasks.segmentation.segmenters.load import SegmenterRequest, load_segmenter

SCORECARD = (Path(__file__).parent / "scorecard_format.py").read_text()
CARD = json.dumps({"scorecard": {"base": -3, "points": {"income": 0.08, "debt": -0.01}}})
NAMES = [*(model_format.name for model_format in formats()), "scorecard"]
ROWS = people(120)
X = ROWS[["income", "debt"]].astype(float)
Y = ROWS["repaid"]
IMAGES = np.random.default_rng(0).random((3, 8, 8, 3), np.float32)
TEXTS = ["good fine", "bad", "fine bad good"]
WORDS = ["<pad>", "<unk>", "good", "fine", "bad"]


@dataclass
class Sample:
    source: object
    """A path, an address or an object."""
    expected: dict = field(default_factory=dict)
    """For each input that it takes, the library's own predictions for `X`, `TEXTS` or `IMAGES`."""


def logistic():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression().fit(X, Y)


def scikit_samples(folder, stack):
    return [Sample(logistic(), {"table": logistic().predict_proba(X)})]


def skops_samples(folder, stack):
    import skops.io

    skops.io.dump(logistic(), folder / "m.skops")
    return [Sample(folder / "m.skops", {"table": logistic().predict_proba(X)})]


def pickle_samples(folder, stack):
    (folder / "m.pkl").write_bytes(pickle.dumps(logistic()))
    return [Sample(folder / "m.pkl", {"table": logistic().predict_proba(X)})]


def xgboost_samples(folder, stack):
    import xgboost

    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, Y), 3)
    booster.save_model(folder / "m.ubj")
    return [Sample(source, {"table": booster.predict(xgboost.DMatrix(X))}) for source in (folder / "m.ubj", booster)]


def lightgbm_samples(folder, stack):
    import lightgbm

    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y), 3)
    booster.save_model(folder / "m.txt")
    return [Sample(source, {"table": booster.predict(X)}) for source in (folder / "m.txt", booster)]


def catboost_samples(folder, stack):
    import catboost

    model = catboost.CatBoostClassifier(3, verbose=False, thread_count=1, allow_writing_files=False).fit(X, Y)
    model.save_model(str(folder / "m.cbm"))
    return [Sample(source, {"table": model.predict_proba(X)}) for source in (folder / "m.cbm", model)]


def statsmodels_samples(folder, stack):
    from statsmodels.discrete.discrete_model import Logit

    results = Logit(Y, X).fit(disp=False)
    return [Sample(results, {"table": results.predict(X)})]


def mlflow_samples(folder, stack):
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow.sklearn

    options = {"pip_requirements": [], "serialization_format": "cloudpickle"}
    mlflow.sklearn.save_model(logistic(), str(folder / "m"), **options)
    return [
        Sample(folder / "m", {"table": logistic().predict_proba(X)}),
        Sample(mlflow.pyfunc.load_model(str(folder / "m")), {"table": logistic().predict(X)}),
    ]


def onnx_samples(folder, stack):
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    def saved(name, inputs):
        weights = np.random.default_rng(0).random((inputs[0].size, 2), np.float32)
        graph = helper.make_graph(
            [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("MatMul", ["flat", "w"], ["logits"])],
            name,
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, *inputs.shape[1:]])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [None, 2])],
            [numpy_helper.from_array(weights, "w")],
        )
        model = helper.make_model(
            graph, producer_name="test", opset_imports=[helper.make_opsetid("", 17)], ir_version=8
        )
        path = folder / f"{name}.onnx"
        path.write_bytes(model.SerializeToString())
        session = onnxruntime.InferenceSession(str(path))
        return [Sample(source, {name: session.run(None, {"x": inputs})[0]}) for source in (path, session)]

    return [*saved("table", X.to_numpy(np.float32)), *saved("image", IMAGES)]


def torch_samples(folder, stack):
    import torch
    from torch import nn

    class Lengths(nn.Module):
        def forward(self, texts):
            return torch.tensor([float(len(text)) for text in texts])

    linear = nn.Linear(2, 2)
    convolution = nn.Sequential(nn.Conv2d(3, 2, 8), nn.Flatten())
    torch.save(linear, folder / "m.pt")
    with torch.no_grad():
        return [
            Sample(folder / "m.pt", {"table": linear(torch.tensor(X.to_numpy(np.float32))).numpy()}),
            Sample(convolution, {"image": convolution(torch.tensor(IMAGES).permute(0, 3, 1, 2)).numpy()}),
            Sample(Lengths(), {"text": Lengths()(TEXTS).numpy()}),
        ]


def keras_samples(folder, stack):
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import keras

    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(2)])
    model.save(folder / "m.keras")
    return [Sample(source, {"image": model.predict_on_batch(IMAGES)}) for source in (folder / "m.keras", model)]


def hugging_face_samples(folder, stack):
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    core = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", unk_token="<unk>")
    torch.manual_seed(0)
    sizes = {"vocab_size": len(WORDS), "n_positions": 32, "n_embd": 8, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, pad_token_id=0, bos_token_id=0, eos_token_id=0, initializer_range=0.5)
    classifier = transformers.GPT2ForSequenceClassification(config).eval()
    writer = transformers.GPT2LMHeadModel(config).eval()
    for name, model in [("classifier", classifier), ("writer", writer)]:
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
    seer = transformers.ResNetForImageClassification(resnet).eval()

    encoded = [tokenizer(text, return_tensors="pt")["input_ids"] for text in TEXTS]
    with torch.no_grad():
        logits = np.concatenate([classifier(ids).logits for ids in encoded])
        written = [writer.generate(ids, max_new_tokens=2, do_sample=False)[0, ids.shape[1] :] for ids in encoded]
        return [
            Sample(folder / "classifier", {"text": logits}),
            Sample(folder / "writer", {"prompt": [tokenizer.decode(ids, skip_special_tokens=True) for ids in written]}),
            Sample(seer, {"image": seer(torch.tensor(IMAGES).permute(0, 3, 1, 2)).logits.numpy()}),
        ]


class Server(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply({"data": [{"id": "shouter"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" in body:
            self.reply({"choices": [{"message": {"content": body["messages"][0]["content"].upper()}}]})
        else:
            self.reply({"predictions": pd.DataFrame(**body["dataframe_split"]).sum(axis=1).tolist()})

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def endpoint_samples(folder, stack):
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Server))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(server.shutdown)
    expected = {"table": X.sum(axis=1), "prompt": [text.upper() for text in TEXTS]}
    return [Sample(f"http://127.0.0.1:{server.server_port}", expected)]


def lifelines_samples(folder, stack):
    from lifelines import CoxPHFitter

    model = CoxPHFitter().fit(X.assign(days=np.arange(1, len(X) + 1), event=Y), "days", "event")
    return [Sample(model, {"table": model.predict_partial_hazard(X)})]


def function_samples(folder, stack):
    return [
        Sample(lambda frame: frame["income"], {"table": X["income"]}),
        Sample(lambda images: images.mean(axis=(1, 2)), {"image": IMAGES.mean(axis=(1, 2))}),
        Sample(lambda texts: [text.upper() for text in texts], {"prompt": [text.upper() for text in TEXTS]}),
    ]


def scorecard_samples(folder, stack):
    (folder / "card.json").write_text(CARD)
    return [Sample(folder / "card.json", {"table": -3 + 0.08 * X["income"] - 0.01 * X["debt"]})]


SAMPLES = {name.removesuffix("_samples"): make for name, make in dict(globals()).items() if name.endswith("_samples")}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    with ExitStack() as stack:
        yield cache(lambda name: SAMPLES[name](tmp_path_factory.mktemp(name), stack))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays the scorecard plug-in out as pip would, in a folder of this test's own."""

    def lay_out(source=SCORECARD):
        site = tmp_path / "site"
        (info := site / "fourfold_scorecard-0.1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: fourfold-scorecard\nVersion: 0.1\n")
        (info / "entry_points.txt").write_text("[fourfold.formats]\nscorecard = fourfold_scorecard:FORMAT\n")
        (site / "fourfold_scorecard.py").write_text(source)
        monkeypatch.syspath_prepend(site)

    monkeypatch.delenv("FOURFOLD_TOKEN", raising=False)
    yield lay_out
    sys.modules.pop("fourfold_scorecard", None)


@pytest.fixture(params=NAMES)
def model_format(request, install):
    install()
    assert request.param in SAMPLES, f"add a function {request.param}_samples to this file"
    return next(model_format for model_format in formats() if model_format.name == request.param)


def predict(source, inputs, trusted):
    if inputs == "table":
        return load_table_model(source, trusted).score(X)
    if inputs == "text":
        return load_text_classifier(source, TextData("text", TEXTS, [], {}, "cpu"), trusted).score(TEXTS)
    if inputs == "image":
        return load_image_classifier(source, trusted, "cpu").adapt((8, 8)).adapter.score(IMAGES)
    generator = load_language_model(source, None, 2 if isinstance(source, Path) else None, "cpu", trusted)
    return [reply.text for _, reply in sorted(generator.ask([Prompt(text) for text in TEXTS]))]


def accepts(model_format, source):
    if isinstance(source, str):
        return model_format.accepts_address(source)
    if isinstance(source, Path):
        return model_format.accepts_folder(source) if source.is_dir() else model_format.accepts_file(peek(source))
    return model_format.accepts_object(source)


def spoilt_copies(samples, folder, spoil):
    """Each saved sample's inputs, and a copy whose largest file, which holds the weights, went through `spoil`."""
    for index, sample in enumerate(samples):
        if isinstance(sample.source, Path):
            copy = folder / str(index) / sample.source.name
            copy.parent.mkdir()
            (shutil.copytree if sample.source.is_dir() else shutil.copy)(sample.source, copy)
            weights = max(copy.iterdir(), key=lambda path: path.stat().st_size) if copy.is_dir() else copy
            weights.write_bytes(spoil(weights.read_bytes()))
            yield next(iter(sample.expected)), copy


def test_it_accepts_its_own_samples_and_no_other_format_does(model_format, samples):
    for sample in samples(model_format.name):
        rivals = formats()
        if not isinstance(sample.source, str | Path):
            # A Keras model is also a torch module, and that is also a function.
            rivals = [other for other in rivals if other.priority >= model_format.priority]
        assert [other.name for other in rivals if accepts(other, sample.source)] == [model_format.name]


def test_predictions_are_the_librarys_own_for_every_input_that_it_offers(model_format, samples):
    tried = set()
    for sample in samples(model_format.name):
        for inputs, expected in sample.expected.items():
            predictions = predict(sample.source, inputs, trusted=True)
            if inputs == "prompt":
                assert predictions == expected and any(expected)
            else:
                assert np.asarray(predictions) == pytest.approx(np.asarray(expected), rel=1e-4, abs=1e-5)
            tried.add(inputs)
    assert tried and tried >= set(model_format.adapters)


def test_a_damaged_file_gives_a_short_input_error(model_format, samples, tmp_path):
    copies = list(spoilt_copies(samples(model_format.name), tmp_path, lambda content: content[: len(content) // 2]))
    assert copies or not model_format.suffixes
    for inputs, copy in copies:
        with pytest.raises(fourfold.InputError, match=r"\A.{,400}\Z"):
            load(copy, ModelRequest(inputs, trust_pickle=True, device="cpu"))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_code_runs_without_trust(model_format, samples, tmp_path):
    planted = pickle.dumps(Touches(tmp_path / "ran"))
    for inputs, copy in spoilt_copies(samples(model_format.name), tmp_path, lambda content: planted):
        with pytest.raises(fourfold.InputError):
            load(copy, ModelRequest(inputs, device="cpu"))
        # Its own loader is tried too, since the content would send the file to the pickle format.
        with pytest.raises(fourfold.InputError):
            model_format.open(copy, ModelRequest(inputs, device="cpu"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["pickle", "torch", "keras", "mlflow"])
def test_a_sound_file_that_can_hold_code_is_refused_by_default(samples, name):
    with pytest.raises(fourfold.InputError, match="add --trust-pickle"):
        load(samples(name)[0].source, ModelRequest())


def test_no_library_is_imported_to_learn_that_a_format_does_not_apply(tmp_path):
    (tmp_path / "notes.txt").write_text("no model")
    libraries = "sklearn skops xgboost lightgbm catboost statsmodels mlflow onnx onnxruntime torch keras transformers"
    code = f"""
import contextlib, sys
from fourfold.errors import InputError
from fourfold.models.load import load_table_model
for model in [len, object(), {str(tmp_path)!r}, {str(tmp_path / "notes.txt")!r}]:
    with contextlib.suppress(InputError):
        load_table_model(model)
sys.exit(" ".join(set({libraries!r}.split()) & set(sys.modules)) or None)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_plugin_format_is_audited(install, tmp_path):
    (tmp_path / "card.json").write_text(CARD)
    options = {"model": tmp_path / "card.json", "label": "repaid", "protected": "sex", "effort": "quick"}
    with pytest.raises(fourfold.InputError, match="cannot tell what kind"):
        fourfold.audit(ROWS, **options)
    install()
    audit = fourfold.audit(ROWS, **options, only=["performance", "robustness.attack"])
    decisions = -3 + 0.08 * X["income"] - 0.01 * X["debt"] > 0
    assert one(audit, "accuracy", {}, "performance.overall")["value"] == pytest.approx((decisions == Y).mean())
    assert check(audit, "robustness.attack")["status"] == "done"
    assert record(audit)["model"]["kind"] == "points scorecard" and len(record(audit)["model"]["sha256"]) == 64
    with pytest.raises(fourfold.InputError, match="images cannot be sent to a scorecard"):
        load_image_classifier(tmp_path / "card.json")


def test_a_plugin_that_does_not_say_it_is_safe_needs_trust_and_the_service_refuses_it(install, tmp_path):
    marking = f"def load(path, request):\n    open({str(tmp_path / 'ran')!r}, 'w').close()"
    install(SCORECARD.replace("    runs_code=False,\n", "").replace("def load(path, request):", marking))
    (tmp_path / "card.json").write_text(CARD)
    with pytest.raises(fourfold.InputError, match="add --trust-pickle"):
        load_table_model(tmp_path / "card.json")
    with served(tmp_path / "workspace") as client:
        state = ended(client, post(client, {"label": "repaid"}, model=("card.json", CARD)))
    assert "never loads such a file" in state["error"] and not (tmp_path / "ran").exists()
    load_table_model(tmp_path / "card.json", trust_pickle=True)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import json", "import nowhere", "No module named 'nowhere'"),
        ("FORMAT = ModelFormat(", "FORMAT = dict(", "not a ModelFormat"),
        ('name="scorecard"', 'name="onnx"', "another format has the name"),
        ('{"table"', '{"tabel"', 'no input "tabel"'),
        ("isinstance(model, Scorecard)", "model.is_scorecard", "raised AttributeError"),
    ],
)
def test_a_broken_plugin_is_named(install, old, new, message):
    install(SCORECARD.replace(old, new))
    with pytest.raises(fourfold.InputError, match=f'plug-in.*"scorecard".*{message}.*mend or uninstall'):
        load_table_model(len)


def test_a_format_that_takes_images_serves_segmentation_in_its_own_layout():
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import keras

    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 1, use_bias=False)])
    model.set_weights([np.eye(3, 4, dtype=np.float32)[None, None]])
    segmenter = load_segmenter(model, False, SegmenterRequest((8, 8), device="cpu")).taking(UNIT)
    masks = segmenter.adapter.score([SegmenterInput(image, None) for image in IMAGES])
    assert np.array_equal([mask.unpack() for mask in masks], IMAGES.argmax(axis=3))
