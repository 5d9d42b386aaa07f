import copy

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import fourfold
from fourfold import InputError
from fourfold.checks.privacy.inversion import BLANK, invert
from fourfold.demos import demo_options
from fourfold.models.engine import Engine
from fourfold.models.vision import network


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def linear(classes, *after, channels=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * 96, classes), *after)


def weights(model):
    return model[1].weight.detach().numpy().reshape(-1, 3, 8, 12).transpose(0, 2, 3, 1)


@pytest.mark.parametrize(
    ("outputs", "after"), [(3, []), (3, [nn.Softmax(1)]), (3, [nn.LogSoftmax(1)]), (1, []), (1, [nn.Sigmoid()])]
)
def test_slopes_are_those_of_the_logits_however_the_model_ends(bench, swatches, outputs, after):
    model, classes = linear(outputs, *after), max(outputs, 2)
    kind = "probability" if after and not isinstance(after[0], nn.LogSoftmax) else "logit"
    found = bench({"x": swatches[0], "y": np.arange(30) % classes}, model, label="y", model_output=kind)
    engine, lead = Engine(found.model, most_cells=7 * 288), np.eye(classes)[1] - np.eye(classes)[0]
    scale = np.arange(30.0)
    answers, slopes = engine.image_gradients(
        found.input_space.pixels(found.examples.x), lambda _, rows: scale[rows, None] * lead
    )
    along = weights(model)[0] if outputs == 1 else weights(model)[1] - weights(model)[0]
    assert slopes == pytest.approx(scale[:, None, None, None] * along, abs=1e-4)
    assert answers.scores == pytest.approx(found.examples.answers.scores, abs=1e-5)
    assert (engine.queries, slopes.dtype) == (30, np.float32)


@pytest.mark.parametrize("cut", [lambda x: x.detach(), lambda x: (x * 255).byte() / 255, lambda x: x // 0.1])
def test_a_model_without_a_derivative_has_zero_slopes(bench, swatches, cut):
    found = bench(swatches[0], nn.Sequential(Apply(cut), linear(3)))
    answers, slopes = Engine(found.model).image_gradients(found.examples.x, lambda logits, _: np.ones_like(logits))
    assert not slopes.any() and (answers.decisions == found.examples.answers.decisions).all()


def test_fast_slopes_use_bf16_only_where_the_hardware_has_it(bench, swatches, monkeypatch):
    found = bench(swatches[0], linear(3))

    def slopes(hardware, fast):
        monkeypatch.setattr(network, "has_bf16", lambda device: hardware)
        return Engine(found.model).image_gradients(found.examples.x, lambda logits, _: np.ones_like(logits), fast)[1]

    exact = slopes(True, fast=False)
    assert (slopes(False, fast=True) == exact).all()
    assert 0 < np.abs(slopes(True, fast=True) - exact).max() < 0.01


@pytest.mark.parametrize(
    ("flatten", "gains"),
    [
        (lambda x: x.flatten(1), True),
        (lambda x: x.view(len(x), -1), False),
        (lambda x: x.view(len(x) * 3, -1).reshape(len(x), -1), False),
        (lambda x: x.as_strided((len(x), 288), (288, 1)), False),
    ],
)
def test_a_deep_network_gets_channels_last_only_if_its_answers_stay(swatches, flatten, gains):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 3, 3, padding=1) for _ in range(16)]
    for layer in layers:
        nn.init.dirac_(layer.weight).data.add_(torch.randn(3, 3, 3, 3) / 30)
    model = nn.Sequential(*layers, Apply(flatten), nn.Linear(288, 2))
    usual = network.Network(model, lambda block: block.permute(0, 3, 1, 2).contiguous())
    quick, block = (
        network.with_fastest_layout(usual, (8, 12)),
        np.random.default_rng(1).random((4, 8, 12, 3), np.float32),
    )
    assert quick.channels_last == gains
    assert quick.score(block) == pytest.approx(usual.score(block), abs=1e-4)
    assert quick.gradient(block, np.ones_like) == pytest.approx(usual.gradient(block, np.ones_like), abs=1e-4)


def test_the_model_and_the_images_come_back_unchanged(swatches):
    layers = [Apply(lambda x: x.sub_(0.5)), nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten()]
    model, images = nn.Sequential(*layers, nn.Linear(120, 3)).double(), swatches[0] / np.float32(255)
    model[3].eval()
    before, touched = copy.deepcopy(model), []
    model[1].weight.register_hook(touched.append)
    first, second = (fourfold.audit(images, label=swatches[1], model=model, only="privacy.inversion") for _ in "ab")
    assert len(first.findings) and first.findings.equals(second.findings)
    assert [part.training for part in model.modules()] == [part.training for part in before.modules()]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert not touched and all(weight.grad is None and weight.requires_grad for weight in model.parameters())
    assert (images == swatches[0] / np.float32(255)).all()


@pytest.mark.parametrize("first", [nn.Identity(), Apply(lambda x: x.view(-1, 96))])
def test_a_network_of_one_channel_gets_grey(bench, swatches, first):
    model, grey = nn.Sequential(first, linear(3, channels=1)), swatches[0][..., 0]
    expected = model(torch.tensor(grey / 255, dtype=torch.float32)[:, None]).detach().numpy()
    assert bench(grey, model).examples.answers.scores == pytest.approx(expected, abs=1e-5)


def test_cost_is_counted_and_a_sibling_is_adapted_alike(bench, swatches):
    adapter = bench(swatches[0], nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(240, 3))).model.adapter
    assert adapter.cost == 240 * 27 + 240 * 3
    assert adapter.sibling(linear(3, channels=1)).score(swatches[0] / 255).shape == (30, 3)


def test_what_cannot_run_says_what_to_change(bench, swatches):
    with pytest.raises(InputError, match=r"\(2, 3, 5, 5\).*--image-size"):
        bench(swatches[0], linear(3), image_size=5)
    with pytest.raises(InputError, match="--task segmentation"):
        bench(swatches[0], nn.Conv2d(3, 2, 1))
    with pytest.raises(InputError, match="no device cuda:99"):
        bench(swatches[0], linear(3), device="cuda:99")


def test_an_estimator_of_flat_pixels_gets_them_flat(bench, swatches):
    flat = swatches[0].reshape(30, -1) / 255
    model = LogisticRegression().fit(flat, swatches[1])
    assert bench(swatches[0], model).examples.answers.scores == pytest.approx(model.predict_proba(flat), abs=1e-5)


def test_inverting_a_logistic_regression_moves_along_its_weights(bench, swatches):
    model = linear(1, nn.Sigmoid())
    model[1].weight.data *= 10
    found = bench(swatches[0], model)
    engine = Engine(found.model)
    prototypes, along = invert(engine, (8, 12), np.array([0, 1]), 200), weights(model).ravel()
    moves = (prototypes - BLANK).reshape(2, -1)
    assert moves @ along / np.linalg.norm(moves, axis=1) / np.linalg.norm(along) == pytest.approx([-1, 1], abs=1e-4)
    assert (engine.ask(prototypes).probabilities.diagonal() >= 0.99).all() and engine.queries < 100


def test_inversion_is_skipped_without_gradients(swatches, colour):
    for model in (colour, nn.Sequential(Apply(torch.round), linear(3))):
        checks = fourfold.audit(swatches[0], model=model, only="privacy.inversion").to_dict()["checks"]
        [run] = [run for run in checks if run["id"] == "privacy.inversion"]
        assert run["status"] == "skipped" and "gradients" in run["reason"]


def test_the_digits_demo_bears_mild_corruptions_and_its_trainer_is_used():
    options, given = demo_options("digits"), []

    def trainer(images, labels):
        given.append((images.shape[1:], images.dtype, set(labels)))
        return options["trainer"](images[:100], labels[:100])

    only, few = ["performance", "privacy", "robustness.corruption"], {"robustness.corruption": {"rows": 100}}
    audit = fourfold.audit(**options | {"trainer": trainer}, only=only, effort="quick", options=few)
    findings = audit.to_dict()["findings"]
    assert audit.findings.filter(metric="accuracy")["value"][0] > 0.95
    mild = [f["value"] for f in findings if f["metric"] == "retained" and f["params"].get("mild") and not f["group"]]
    assert len(mild) == 7 and min(mild) > 0.9
    assert given and given[0] == ((8, 8, 3), np.float32, set(range(10)))
    assert audit.findings.filter(metric="inverted")["value"][0] == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["module", "scripted", "traced", "function"])
def test_a_network_left_in_training_mode_is_read_in_evaluation_mode_or_asked_about(swatches, form):
    images = swatches[0] / np.float32(255)
    given = torch.tensor(images).permute(0, 3, 1, 2)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, momentum=None), nn.Flatten(), nn.Linear(240, 3))
    model(given)
    saved = copy.deepcopy(model.state_dict())
    labels = copy.deepcopy(model).eval()(given).argmax(1).numpy()

    def audit():
        forms = {
            "module": lambda: model,
            "scripted": lambda: torch.jit.script(model),
            "traced": lambda: torch.jit.trace(model, given, check_trace=False),
            "function": lambda: lambda block: model(torch.tensor(block).permute(0, 3, 1, 2)),
        }
        found = fourfold.audit(images, label=labels, model=forms[form](), only="performance", pixel_range="0,1")
        return found, [each for each in found.premises if each["status"] == "open"]

    found, questions = audit()
    if form in ("traced", "function"):
        assert found.verdict == "inconclusive" and "training mode" in questions[0]["sentence"]
        model.load_state_dict(saved)
        model.eval()
        found, questions = audit()
    assert not questions and found.findings.filter(metric="accuracy")["value"][0] == 1
