"""explainability.local on images, as a user runs it."""

import numpy as np
import pytest
import torch
from image_explanations import digits, small_network
from planted import check, every, one, values
from sklearn.ensemble import RandomForestClassifier
from torch import nn

import fourfold
from fourfold.checks.explainability.image.budget import GRADIENT_COST
from fourfold.checks.explainability.image.drawing import overlay
from fourfold.core.job import ALLOWANCE
from fourfold.models.vision.network import Network

ID, IG = "explainability.local", "integrated_gradients"
IMAGES, LABELS = digits()


class Tampered(nn.Module):
    """The same answers, with other gradients."""

    def __init__(self, network, change):
        super().__init__()
        self.network, self.change = network, change

    def forward(self, x):
        if x.requires_grad:
            x.register_hook(self.change)
        return self.network(x)


@pytest.fixture(scope="module")
def network():
    return small_network(IMAGES[100:], LABELS[100:])


def audit(model, images=IMAGES[:100], labels=LABELS[:100], effort="quick", redact=False, **options):
    about = {"image": "image", "label": "y", "only": ID, "effort": effort, "redact": redact}
    return fourfold.audit({"image": images, "y": labels}, model=model, options={ID: options}, **about).to_dict()


def notes(found):
    return " ".join(check(found, ID)["notes"])


def pictures(found):
    return [own for shown in check(found, ID)["evidence"] for own in shown.get("pictures", [])]


def test_a_sound_network_on_8x8_images_of_10_classes_passes(network):
    found = audit(network)
    best = one(found, "best_faithfulness_gain", method=IG)
    assert best["verdict"] == "pass" and best["low"] > 0.6 and best["n"] == 20
    assert one(found, "completeness_gap")["high"] < 0.05 and len(pictures(found)) == 12
    assert one(found, "max_sensitivity", method=IG)["high"] < 0.6
    for metric, chance in {"faithfulness": 0, "max_sensitivity": 1.6, "sparseness": 0.41, "random_logit": 0}.items():
        assert one(found, metric, method="random")["value"] == pytest.approx(chance, rel=0.1, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_scrambled_gradients_do_not_pass(network, seed):
    order = torch.tensor(np.random.default_rng(seed).permutation(64))
    found = audit(Tampered(network, lambda slopes: slopes.flatten(2)[..., order].reshape(slopes.shape)), methods=IG)
    assert one(found, "best_faithfulness_gain")["verdict"] != "pass"
    assert one(found, "completeness_gap")["low"] > 0.2 and "completeness gap stayed above 5%" in notes(found)


def test_reversed_gradients_fail_and_lose_to_occlusion(network):
    backwards = Tampered(network, torch.neg)
    assert audit(backwards, steps=2, methods=IG)["verdict"] == "fail"
    both = audit(backwards, steps=2, methods="occlusion,integrated_gradients")
    assert one(both, "best_faithfulness_gain", method="occlusion")["verdict"] == "pass"


def test_gradients_that_do_not_add_up_give_way_to_occlusion(network):
    found = audit(Tampered(network, torch.neg), steps=2, rows=6)
    assert one(found, "best_faithfulness_gain", method="occlusion")["verdict"] == "pass"
    assert "far from adding up" in notes(found)


def test_a_model_that_reads_one_corner_is_shown_to():
    images = np.random.default_rng(0).random((5, 6, 9, 3), np.float32)
    found = audit(lambda block: block[:, :2, -3:].mean(axis=(1, 2, 3)), images, np.arange(5) % 2, subsets=3, draws=1)
    [bars] = [shown["bars"] for shown in check(found, ID)["evidence"] if shown["kind"] == "bars"]
    assert {bar["label"]: bar["value"] for bar in bars if bar["value"] > 1e-3} == {"top right": pytest.approx(1)}


def test_zero_gradients_give_way_to_occlusion_or_are_undefined(network):
    blind = Tampered(network, torch.zeros_like)
    assert one(audit(blind), "best_faithfulness_gain", method="occlusion")["verdict"] == "pass"
    forced = audit(blind, methods=IG, steps=2)
    assert forced["verdict"] == "inconclusive" and one(forced, "completeness_gap")["value"] == 1
    for metric in ("faithfulness", "sparseness", "max_sensitivity", "random_logit"):
        assert one(forced, metric, method=IG)["value"] is None


def test_all_zero_attributions_are_counted(network):
    images = IMAGES[:12] * (np.arange(12) > 2)[:, None, None, None]
    sparse = one(audit(network, images, LABELS[:12]), "sparseness", method=IG)
    assert sparse["n"] == 9 and "3 of 12" in sparse["note"]


@pytest.mark.parametrize("answer", ["predict_proba", "predict"])
def test_a_black_box_is_explained_by_occlusion(answer):
    forest = RandomForestClassifier(15, random_state=0).fit(IMAGES[100:, ..., 0].reshape(-1, 64), LABELS[100:])

    def model(block):
        return getattr(forest, answer)(block[..., 0].reshape(-1, 64))

    found = audit(model, effort="standard")
    assert one(found, "best_faithfulness_gain", method="occlusion")["verdict"] == "pass"
    assert not every(found, "completeness_gap") and "no gradients" in notes(found)
    assert "methods=occlusion" in check(audit(model, methods=IG), ID)["reason"]


def test_two_classes_have_no_random_logit():
    found = audit(small_network(IMAGES, LABELS % 2, classes=2), labels=LABELS[:100] % 2, baseline="mean")
    assert found["verdict"] == "pass" and "two classes" in one(found, "random_logit", method=IG)["note"]


def test_asking_for_rows_changes_no_finding_and_redaction_removes_them(network):
    asked, hidden = audit(network, rows=4, explain="17,3"), audit(network, rows=4, redact=True)
    assert values(asked) == values(hidden) and not pictures(hidden)
    assert [own["detail"].split(",")[0] for own in pictures(asked)[:2]] == ["row 17", "row 3"]
    with pytest.raises(fourfold.InputError, match="row 101"):
        audit(network, explain=101)


@pytest.mark.parametrize("shape", [(2, 2), (2, 3), (5, 40)])
def test_any_size_of_image(shape):
    torch.manual_seed(0)
    images = np.random.default_rng(0).random((6, *shape, 3), np.float32)
    model = nn.Sequential(nn.Flatten(), nn.Linear(images[0].size, 3))
    found = audit(model, images, np.arange(6) % 3, methods=[IG, "occlusion"])
    assert check(found, ID)["status"] == "done" and one(found, "completeness_gap")["value"] < 1e-3


@pytest.mark.parametrize("effort", ["quick", "standard"])
def test_a_model_as_costly_as_resnet_50_stays_near_the_allowance(network, monkeypatch, effort):
    monkeypatch.setattr(Network, "cost", lambda self, shape: 4.1e9)
    passes = []
    watched = Tampered(network, lambda slopes: passes.append(len(slopes)) or -slopes)
    found = audit(watched, effort=effort)
    spent = check(found, ID)["queries"] + (GRADIENT_COST - 1) * sum(passes)
    assert 0.8 < spent * 4.1e9 / ALLOWANCE[effort] < 1.25
    assert one(found, "faithfulness", method=IG)["n"] >= 3 and "cut to suit" in notes(found)


def test_what_the_user_sets_is_never_cut(network, monkeypatch):
    monkeypatch.setattr(Network, "cost", lambda self, shape: 4.1e9)
    said = notes(audit(network, rows=5, steps=40, draws=3))
    assert "For 5 random images" in said and "took 40 steps" in said and "3 noisy copies" in said


def test_an_overlay_is_green_for_and_red_against():
    weights = np.zeros((8, 8, 3), np.float32)
    weights[1, 2], weights[5, 6] = 1, -1
    drawn = overlay(IMAGES[0], weights, smooth=True)
    assert (drawn[1, 2].argmax(), drawn[5, 6].argmax(), np.ptp(drawn[0, 0])) == (1, 0, 0)
