import json

import numpy as np
import pytest
import torch
import transformers
from onnx import TensorProto, helper, save
from PIL import Image

from fourfold import InputError
from fourfold.models.engine import Engine
from fourfold.models.vision.processor import imitate

NAMES = ["red, crimson", "green", "blue"]
SQUARE = {"height": 16, "width": 16}


def processed(processor, images):
    return processor([Image.fromarray(image) for image in images], return_tensors="pt")["pixel_values"]


@pytest.mark.parametrize("shape", [(16, 16), (25, 38), (9, 7)])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ConvNext", {"size": {"shortest_edge": 16}, "crop_pct": 0.8, "image_std": [0.2, 0.3, 0.4]}),
        ("ViT", {"size": SQUARE}),
        ("CLIP", {"size": {"shortest_edge": 19}, "crop_size": SQUARE}),
        ("DeiT", {"size": {"height": 20, "width": 20}, "crop_size": SQUARE}),
        ("MobileViT", {"size": {"shortest_edge": 18}, "crop_size": SQUARE}),
        ("EfficientNet", {"size": SQUARE}),
    ],
)
def test_preprocessing_agrees_with_the_real_processor(family, settings, shape):
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**settings)
    images = np.random.default_rng(1).integers(40, 216, (2, *shape, 3)).astype(np.uint8)
    ours = imitate(processor, shape)
    gap = (ours(torch.tensor(images / 255)) - processed(processor, images)).abs().max()
    assert gap <= 1.5 / 255 * np.abs(ours.colours).max()


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], id2label=dict(enumerate(NAMES)))
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 16}).save_pretrained(tmp_path)
    return tmp_path


def test_a_hugging_face_folder_answers_as_its_pipeline_does(bench, folder, swatches):
    model = transformers.ResNetForImageClassification.from_pretrained(folder)
    processor = transformers.ConvNextImageProcessorPil.from_pretrained(folder)
    expected = model(processed(processor, swatches[0])).logits.detach().numpy()
    for given in (folder, f"hf:{folder}", model):
        found = bench(swatches[0], given)
        assert found.examples.answers.scores == pytest.approx(expected, abs=0.01)
    slopes = Engine(found.model).image_gradients(found.examples.x, lambda logits, _: np.ones_like(logits))[1]
    # The crop cuts off the sides.
    assert np.abs(slopes[:, :, 0]).sum() < 0.01 * np.abs(slopes[:, :, 6]).sum()


def test_labels_are_matched_by_number_or_by_name(bench, folder, swatches):
    images, labels = swatches
    for spelled in (labels, np.array(NAMES)[labels], np.array(["Red", "Green", "Blue"])[labels]):
        found = bench({"x": images, "y": spelled}, folder, label="y")
        assert (found.examples.truth == labels).all() and found.model.target.name(1).lower() == "green"
    with pytest.raises(InputError, match="--classes"):
        bench({"x": images, "y": np.array([*"abc"])[labels]}, folder, label="y")


def test_pickled_weights_need_trust_and_a_missing_head_is_refused(bench, folder, swatches):
    model = transformers.ResNetForImageClassification.from_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="--trust-pickle"):
        bench(swatches[0], folder)
    assert len(bench(swatches[0], folder, trust_pickle=True).examples) == 30
    model.resnet.save_pretrained(folder)
    with pytest.raises(InputError, match="no weights for"):
        bench(swatches[0], folder)


def test_a_folder_s_own_code_is_never_run(bench, folder, swatches):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForImageClassification": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="never run"):
        bench(swatches[0], folder, trust_pickle=True)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("shape", "axes"), [(["n", 3, 8, 12], [2, 3]), ([1, 8, 12, 3], [1, 2]), (["n", "h", "w", 3], [1, 2])]
)
def test_onnx_takes_channels_first_or_last(bench, swatches, tmp_path, shape, axes):
    ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in (("x", shape), ("y", [shape[0], 3]))]
    graph = helper.make_graph([helper.make_node("ReduceMean", ["x"], ["y"], axes=axes, keepdims=0)], "mean", *ends)
    save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path := tmp_path / "m.onnx"
    )
    scores = bench(swatches[0], path, model_output="logit").examples.answers.scores
    assert scores == pytest.approx(swatches[0].mean(axis=(1, 2)) / 255, abs=1e-5)
    if "h" not in shape:
        assert bench(swatches[0][:, :6], path, model_output="logit").input_space.shape == (8, 12)
        with pytest.raises(InputError, match="takes images of 12 × 8"):
            bench(swatches[0], path, image_size=9)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_keras_models_have_gradients_and_their_files_need_trust(bench, swatches, tmp_path, suffix):
    import keras

    layers = keras.layers
    stack = [layers.Rescaling(1 / 255), layers.Flatten(), layers.Dropout(0.5), layers.Dense(3, activation="softmax")]
    model = keras.Sequential([keras.Input((8, 12, 3)), *stack])
    model.save(path := tmp_path / f"m.{suffix}")
    with pytest.raises(InputError, match="--trust-pickle"):
        bench(swatches[0], path)
    for given in (model, path):
        found = bench(swatches[0], given, trust_pickle=True)
        assert found.examples.answers.scores == pytest.approx(model.predict_on_batch(swatches[0]), abs=1e-5)
        slopes = Engine(found.model).image_gradients(found.examples.x[:1], lambda *_: np.array([[1, -1, 0]]))[1]
        assert slopes.ravel() == pytest.approx(model.get_weights()[0] @ [1, -1, 0], abs=1e-4)
