"""A model of images gets the pixel range, normalization and channel order that it was trained on."""

import re

import numpy as np
import pytest
import torch
import transformers
from onnx import TensorProto, helper, numpy_helper, save
from planted import one, record
from torch import nn

import fourfold
from fourfold import InputError
from fourfold.models.engine import Engine

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
IMAGENET = {"pixel_mean": [0.485, 0.456, 0.406], "pixel_std": [0.229, 0.224, 0.225]}
OWNERS = {
    "unit": lambda x: x,
    "bytes": lambda x: x * 255,
    "imagenet": lambda x: (x - MEAN) / STD,
    "symmetric": lambda x: 2 * x - 1,
    "caffe": lambda x: (x * 255 - np.array([123.68, 116.779, 103.939], np.float32))[..., ::-1],
    "bgr": lambda x: x[..., ::-1],
}
RNG = np.random.default_rng(0)
COLORS = RNG.uniform(0.1, 0.9, (120, 1, 1, 3)) * [1, 0.8, 0.6]
IMAGES = (COLORS + RNG.uniform(-0.05, 0.05, (120, 5, 6, 3))).astype(np.float32)
ALONG = np.array([1.0, 0.6, -0.5], np.float32)
LABELS = (IMAGES.mean(axis=(1, 2)) @ ALONG > np.median(IMAGES.mean(axis=(1, 2)) @ ALONG)).astype(int)


def tensor(block):
    return torch.tensor(np.ascontiguousarray(block), dtype=torch.float32).permute(0, 3, 1, 2)


def network(owner):
    """Return a linear network that is right on every image when it is fed as that owner feeds it."""
    colors = OWNERS[owner](IMAGES).mean(axis=(1, 2))
    margin = IMAGES.mean(axis=(1, 2)) @ ALONG
    solved = np.linalg.lstsq(np.c_[colors, np.ones(120)], 20 * (margin - np.median(margin)), rcond=None)[0]
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    model[2].weight.data = torch.tensor(np.array([0 * solved[:3], solved[:3]]), dtype=torch.float32)
    model[2].bias.data = torch.tensor([0, solved[3]], dtype=torch.float32)
    return model


def own_logits(model, owner):
    return model(tensor(OWNERS[owner](IMAGES))).detach().numpy()


def as_onnx(model, path, stem=()):
    """Save the linear network, after operations such as ("Div", 255)."""
    constants = {"w": model[2].weight.detach().numpy(), "b": model[2].bias.detach().numpy()}
    nodes, last = [], "x"
    for place, (operation, value) in enumerate(stem):
        constants[f"c{place}"] = np.reshape(value, (-1, 1, 1)).astype(np.float32)
        nodes.append(helper.make_node(operation, [last, f"c{place}"], [last := f"x{place}"]))
    nodes.append(helper.make_node("ReduceMean", [last], ["colors"], axes=[2, 3], keepdims=0))
    nodes.append(helper.make_node("Gemm", ["colors", "w", "b"], ["logits"], transB=1))
    ends = [("x", ["n", 3, 5, 6]), ("logits", ["n", 2])]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in ends]
    weights = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "net", *ends, weights)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def audit(model, **options):
    return fourfold.audit(IMAGES, model=model, **{"label": LABELS, "only": "performance"} | options)


def premise(found):
    [own] = [each for each in found.premises if each["id"] == "pixels"]
    return own


def advised(found):
    """Return the options that the premise's answer spells out."""
    flags = re.findall(r"--([a-z-]+)=(\S+?)\.?(?: |$)", premise(found)["answer"])
    return {flag.replace("-", "_"): value for flag, value in flags}


def opened(found):
    return {each["id"] for each in found.premises if each["status"] == "open"}


@pytest.mark.parametrize(
    ("owner", "options"),
    [
        ("bytes", {"pixel_range": "0,255"}),
        ("symmetric", {"pixel_range": (-1, 1)}),
        ("symmetric", {"pixel_mean": 0.5, "pixel_std": 0.5}),
        ("imagenet", IMAGENET),
        ("imagenet", {"pixel_mean": MEAN * 255, "pixel_std": STD * 255}),
        ("caffe", {"pixel_mean": "123.68,116.779,103.939", "channel_order": "bgr"}),
        ("bgr", {"pixel_range": "0,1", "channel_order": "bgr"}),
    ],
)
def test_a_given_format_gives_the_owner_s_logits_and_gradients_in_pixels(prepared, tmp_path, owner, options):
    model = network(owner)
    for given in (as_onnx(model, tmp_path / "net.onnx"), model):
        found = prepared(IMAGES, given, **options)
        assert found.subject.bench.examples.answers.scores == pytest.approx(own_logits(model, owner), abs=1e-3)
        assert [each.status for each in found.premises] == ["given"]
    gradient = Engine(found.subject.bench.model).image_gradients(IMAGES[:1], lambda *_: np.array([[-1, 1]]))[1]
    assert gradient == pytest.approx(np.broadcast_to(20 * ALONG / 30, (1, 5, 6, 3)), abs=1e-3)


def test_a_network_of_plain_pixels_gains_no_question():
    found = audit(network("unit"))
    assert premise(found)["status"] == "tested" and not opened(found)
    assert one(found, "accuracy")["value"] == 1


@pytest.mark.parametrize("owner", ["bytes", "bgr"])
def test_accuracy_settles_a_range_or_a_channel_order(owner):
    found = audit(network(owner), classes=[0, 1])
    assert one(found, "accuracy")["value"] == 1
    assert premise(found)["status"] == "tested" and not opened(found)


@pytest.mark.parametrize("owner", ["imagenet", "symmetric", "caffe"])
@pytest.mark.parametrize("form", ["torch", "onnx", "function"])
def test_a_network_that_lacks_its_normalization_cannot_pass_and_the_advice_works(tmp_path, owner, form):
    module = network(owner)
    assert (module(tensor(IMAGES)).argmax(1).numpy() == LABELS).mean() < 0.7
    forms = {"torch": module, "onnx": as_onnx(module, tmp_path / "net.onnx"), "function": lambda x: module(tensor(x))}
    found = audit(forms[form])
    assert found.verdict == "inconclusive" and "pixels" in opened(found) and "normalization" in found.summary
    assert (one(found, "accuracy")["value"] == 1) == (form != "function")
    again = audit(forms[form], **advised(found))
    assert one(again, "accuracy")["value"] == 1 and not opened(again)


def test_a_normalization_that_no_usual_one_is_like_is_still_named_as_the_likely_cause():
    model = network("unit")
    model[2].bias.data[1] += 1e5
    found = audit(model)
    assert {"pixels", "decides"} <= opened(found) and "lacks its normalization" in premise(found)["sentence"]


def test_a_rare_class_that_is_seldom_flagged_does_not_change_the_range():
    margin = IMAGES.mean(axis=(1, 2)) @ ALONG
    model = network("unit")
    model[2].bias.data[1] -= 20 * (np.quantile(margin, 0.99) - np.median(margin))
    labels = (margin + RNG.normal(0, 0.3, 120) > np.quantile(margin, 0.97)).astype(int)
    own = (own_logits(model, "unit").argmax(axis=1) == labels).mean()
    assert one(audit(model, label=labels), "accuracy")["value"] == pytest.approx(own)


def test_a_swap_of_colors_is_not_taken_where_a_swap_of_classes_explains_it(swatches):
    images, labels = swatches
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3, bias=False))
    model[2].weight.data = 10 * torch.eye(3).flip(0)
    found = fourfold.audit(images, label=labels, model=model, only="performance")
    assert premise(found)["status"] == "open" and "--classes" in premise(found)["answer"]
    for options in ({"classes": [2, 1, 0]}, {"channel_order": "bgr"}):
        again = fourfold.audit(images, label=labels, model=model, only="performance", **options)
        assert one(again, "accuracy")["value"] == 1 and not opened(again)


def test_without_labels_a_network_is_asked_about_and_a_function_is_not(prepared):
    model = network("unit")
    assert [each.status for each in prepared(IMAGES, model).premises] == ["open"]
    assert [each.status for each in prepared(IMAGES, model, pixel_range="0,1").premises] == ["given"]
    assert not prepared(IMAGES, lambda block: model(tensor(block))).premises


def test_a_function_that_does_well_sees_only_the_pixels_that_it_was_promised():
    model, highest = network("unit"), []

    def function(block):
        highest.append(np.abs(block - 0.5).max())
        return model(tensor(block))

    audit(function, label=np.where(np.arange(120) % 8, LABELS, 1 - LABELS))
    assert max(highest) <= 0.5


class Scaled(nn.Module):
    def __init__(self, divisor):
        super().__init__()
        self.divisor = divisor

    def forward(self, x):
        return (x / self.divisor - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]


@pytest.mark.parametrize("divisor", [1, 255])
def test_a_graph_that_scales_its_input_shows_its_range_without_labels(prepared, tmp_path, divisor):
    model = network("imagenet")
    graph = as_onnx(model, tmp_path / "net.onnx", [("Div", divisor), ("Sub", MEAN), ("Div", STD)])
    for given in (graph, nn.Sequential(Scaled(divisor), model)):
        found = prepared(IMAGES, given)
        assert found.subject.bench.examples.answers.scores == pytest.approx(own_logits(model, "imagenet"), abs=1e-3)
        assert [each.status for each in found.premises] == ["tested"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("stem", ["convnext", "resnet50", "mobilenet_v2", "densenet", "lambda", "nested", "unit"])
def test_keras_preprocessing_in_the_graph_shows_the_range(prepared, stem):
    import keras
    from keras.src.applications.convnext import PreStem

    layers = keras.layers
    stems = {
        "convnext": lambda: PreStem("convnext"),
        "lambda": lambda: layers.Lambda(lambda x: x / 255),
        "nested": lambda: keras.Sequential([layers.RandomFlip(), layers.Rescaling(1 / 127.5, -1), layers.Conv2D(3, 1)]),
        "unit": lambda: layers.Normalization(mean=MEAN, variance=STD**2),
    }
    first = stems[stem]() if stem in stems else getattr(keras.applications, stem).preprocess_input
    keras.utils.set_random_seed(0)
    given = keras.Input((5, 6, 3))
    hidden = layers.Conv2D(2, 3)(layers.ZeroPadding2D(((0, 1), (0, 0)))(first(given)))
    model = keras.Model(given, layers.Dense(3)(layers.Flatten()(hidden)))
    found = prepared(IMAGES, model)
    expected = model.predict_on_batch(IMAGES * (1 if stem == "unit" else 255))
    assert found.subject.bench.examples.answers.scores == pytest.approx(expected, abs=1e-3)
    assert [each.status for each in found.premises] == ["tested"]
    assert not any("call" in vars(layer) for layer in model.layers)


def test_attacks_keep_their_budget_in_pixels_and_replay_follows():
    options = {"only": "robustness.attack", "effort": "quick", "options": {"robustness.attack": {"epsilon": 0.03}}}
    model = network("imagenet")
    found = audit(model, **IMAGENET, **options)
    twin = audit(network("unit"), **options)
    assert len(found.findings) and found.findings["value"].to_list() == pytest.approx(twin.findings["value"].to_list())
    assert record(found)["model"]["pixels"]["mean"] == IMAGENET["pixel_mean"]
    inside = nn.Sequential(Scaled(1), model)
    for same in (model, inside, lambda block: inside(tensor(block))):
        counts = fourfold.replay(found, same).counts
        assert counts["holds"] > 0 == counts["mended"] == counts["moved"]
    assert fourfold.replay(found, network("bytes"), pixel_range="0,255").counts == counts
    assert fourfold.replay(found, network("bytes")).counts != counts


def test_a_trainer_s_model_is_fed_as_the_audited_one(bench):
    model = network("imagenet")
    sibling = bench(IMAGES, model, **IMAGENET).model.adapter.sibling
    inside = nn.Sequential(Scaled(1), model)
    for same in (network("imagenet"), inside, lambda block: inside(tensor(block)).detach().numpy()):
        assert sibling(same).score(IMAGES) == pytest.approx(own_logits(model, "imagenet"), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pixel_range": 255}, "write 0,1 or 0,255"),
        ({"pixel_range": "1,0"}, "black and then that of white"),
        ({"pixel_mean": "0.5,0.5"}, "--pixel-mean has 2 values"),
        ({"pixel_std": 0}, "above 0"),
        ({"pixel_range": "0,255"} | IMAGENET, "leave out --pixel-range"),
        ({"pixel_range": "0,1", "pixel_mean": 127.5}, "leave out --pixel-range"),
    ],
)
def test_a_format_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        audit(network("unit"), **options)


def test_the_options_are_refused_for_a_table():
    with pytest.raises(InputError, match="--pixel-mean is for images"):
        fourfold.audit({"a": [0, 1]}, decision="a", pixel_mean=0.5)


def resnet(folder, **config):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], **config)
    transformers.ResNetForImageClassification(config).save_pretrained(folder)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 16}).save_pretrained(folder)
    return folder


def test_a_processor_s_normalization_is_not_applied_twice(tmp_path):
    with pytest.raises(InputError, match="own image processor"):
        audit(resnet(tmp_path), **IMAGENET)
    assert premise(audit(tmp_path))["status"] == "tested"


def test_several_labels_of_an_image_are_never_read_as_one(tmp_path):
    folder = resnet(tmp_path, problem_type="multi_label_classification")
    plain = str(resnet(tmp_path / "plain"))
    pipeline = transformers.pipeline("image-classification", plain, device="cpu", function_to_apply="sigmoid")
    for model in (folder, pipeline):
        with pytest.raises(InputError, match="several labels at once"):
            audit(model)


def test_a_lone_logit_is_no_probability_though_it_lies_between_0_and_1(bench, tmp_path):
    model = transformers.ResNetForImageClassification.from_pretrained(resnet(tmp_path, num_labels=1))
    model.classifier[1].weight.data *= 0
    model.classifier[1].bias.data += 0.3 - model.classifier[1].bias.data
    assert bench(IMAGES, model).examples.answers.probabilities[:, 1] == pytest.approx(1 / (1 + np.exp(-0.3)))


@pytest.mark.parametrize("owner", ["bytes", "imagenet"])
def test_a_segmenter_is_fed_alike(owner):
    images = RNG.uniform(0.1, 0.9, (24, 8, 8, 3)).astype(np.float32)
    model = nn.Conv2d(3, 1, 1)
    model.weight.data = torch.tensor([1.0, 0, 0]).reshape(1, 3, 1, 1)
    model.bias.data = torch.tensor([-OWNERS[owner](np.full(3, 0.7, np.float32))[0]])
    data = {"image": images, "mask": images[..., 0] > 0.7}

    def run(**options):
        return fourfold.audit(data, image="image", mask="mask", model=model, only="performance", **options)

    found = run()
    assert one(found, "iou")["value"] == 1
    assert premise(found)["status"] == ("tested" if owner == "bytes" else "open")
    again = run(**(IMAGENET if owner == "imagenet" else {"pixel_range": "0,255"}))
    assert one(again, "iou")["value"] == 1 and not opened(again)
