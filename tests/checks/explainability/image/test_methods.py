"""The explainers and their metrics, against closed forms, Captum and Quantus."""

import numpy as np
import pytest
import quantus
import torch
from image_explanations import NOISE, bench_of, captum_maps, digits, ours, scores_of, small_network, theirs
from torch import nn

from fourfold.checks.explainability import metrics
from fourfold.checks.explainability.explainers.class_score import ClassScore
from fourfold.checks.explainability.explainers.integrated_gradients import completeness_gap, integrate_pixels
from fourfold.checks.explainability.explainers.occlusion import occlude_cells
from fourfold.checks.explainability.image.budget import ImageBudget, ImageExplanationOptions
from fourfold.checks.explainability.image.heat_maps import (
    FLOAT32_ROUNDING,
    HeatMapper,
    patch_mask,
    scattered_mask,
    sum_channels,
)
from fourfold.models.engine import MAX_CELLS, Engine

IG = "integrated_gradients"
IMAGES = np.random.default_rng(0).uniform(0.1, 0.9, (4, 8, 12, 3)).astype(np.float32)
WEIGHTS = np.random.default_rng(1).normal(size=(3, 8, 12, 3)).astype(np.float32)
BLACK = np.zeros_like(IMAGES[0])


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def forward(self, x):
        return self.formula(x.permute(0, 2, 3, 1))


def linear(x):
    return x.flatten(1) @ torch.tensor(WEIGHTS).flatten(1).T


def score_of(formula, images=IMAGES, classes=3):
    return ClassScore(
        Engine(bench_of({"image": images, "y": np.arange(len(images)) % classes}, Formula(formula)).model)
    )


def mapper(score, steps=8, doublings=0, **options):
    return HeatMapper(score, BLACK, ImageBudget(steps, doublings, 3, 30, 4), ImageExplanationOptions(**options))


@pytest.fixture(scope="module")
def small():
    """Kept from 0 and 1, where fourfold clips noise and Quantus does not."""
    images, labels = digits()
    images = 0.1 + 0.8 * images
    network = small_network(images[100:], labels[100:])
    bench = bench_of({"image": images[:100], "y": labels[:100]}, network)
    return bench, network, images[:12], bench.examples.answers.decisions[:12]


def test_a_linear_model_gives_weight_times_distance():
    found = integrate_pixels(score_of(linear), 3, IMAGES, BLACK + 0.25, [2, 0])
    assert found == pytest.approx(WEIGHTS[[2, 0], None] * (IMAGES - 0.25), abs=1e-5)


def test_a_product_is_shared_equally():
    image = BLACK.copy()
    image[0, 0, :2] = 0.2, 0.3
    score = score_of(lambda x: (100 * x[:, 0, 0, 0] * x[:, 0, 0, 1])[:, None] * torch.tensor([1.0, -1, -2]))
    found = integrate_pixels(score, 50, image[None], BLACK, [0])
    assert found[found != 0] == pytest.approx([3, 3], abs=1e-5)


@pytest.mark.parametrize("decision", [0, 1])
@pytest.mark.parametrize(
    "form",
    [lambda z: z[:, 0], lambda z: z[:, 0].sigmoid(), lambda z: z[:, :2], lambda z: z.softmax(1)],
    ids=["one logit", "one probability", "two logits", "three probabilities"],
)
def test_every_form_of_answer_adds_up(form, decision):
    score = score_of(lambda x: form(linear(x) / 4 - 1), classes=2)
    found = mapper(score, steps=16).integrated_gradients(IMAGES[0], [decision])
    assert np.abs(found.attributions).sum() > 1 and found.completeness_gap < 1e-3


def test_steps_double_until_the_weights_add_up():
    score = score_of(lambda x: 2 * torch.tanh(30 * (x.mean(dim=(1, 2)) - 0.21)))
    few, capped, enough = (
        mapper(score, steps=2, doublings=most).integrated_gradients(IMAGES[0], [0]) for most in (0, 1, 8)
    )
    assert few.completeness_gap > 0.5 and capped.steps == 4
    assert enough.completeness_gap <= 0.05 and 4 < enough.steps < 512


def test_weights_that_cancel_leave_no_gap():
    assert completeness_gap(np.array([1, -1, 1e-7]), 0.0) < 0.001
    assert completeness_gap(np.zeros(3), 2.0) == 1


def test_200_steps_stay_within_the_batch_limit():
    images, sizes = np.random.default_rng(0).random((3, 96, 96, 3), np.float32), []
    score = score_of(lambda x: sizes.append(x.numel()) or (x**3).mean(dim=(1, 2)) - 1, images)
    found = integrate_pixels(score, 200, images[:2], 0 * images[0], [1])[0]
    assert MAX_CELLS / 10 < max(sizes) <= MAX_CELLS
    assert np.allclose(found * 96**2, images[:2] ** 3 * [0, 1, 0], atol=1e-4)


@pytest.mark.parametrize("grid", [1, 5, 20])
def test_occlusion_gives_each_cell_its_share_of_a_linear_model(grid):
    found, exact = occlude_cells(score_of(linear), grid, IMAGES, BLACK, [1])[0], WEIGHTS[1] * IMAGES
    corner = np.s_[:, : max(8 // grid, 1), : max(12 // grid, 1)]
    for part in (np.s_[:], corner):
        assert found[part].sum(axis=(1, 2, 3)) == pytest.approx(exact[part].sum(axis=(1, 2, 3)), abs=1e-3)


@pytest.mark.parametrize(("weights", "gini"), [([2, 2, 2], 0), ([0, 0, 0, 1], 0.75), ([1, 2, 3, 4], 0.25)])
def test_sparseness_by_hand(weights, gini):
    assert [metrics.sparseness(sign * np.array(weights)) for sign in (1, -1)] == pytest.approx([gini, gini])


@pytest.mark.parametrize("removal", ["patches", "scattered"])
def test_a_linear_logit_is_explained_faithfully(removal):
    found = scores_of(mapper(score_of(linear), removal=removal), IMAGES[0], 1, np.random.default_rng(0))
    assert found[IG]["faithfulness"] == pytest.approx(1) and abs(found["random"]["faithfulness"]) < 0.3


def test_an_explanation_that_never_changes_or_ignores_the_class():
    assert metrics.max_sensitivity(WEIGHTS[0], np.stack([WEIGHTS[0]] * 3)) == 0
    score = score_of(lambda x: linear(x)[:, :1] + torch.tensor([0.0, 1, 2]))
    assert scores_of(mapper(score), IMAGES[0], 2, np.random.default_rng(0))[IG]["random_logit"] == pytest.approx(1)


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (8, 8), (30, 17)])
@pytest.mark.parametrize("subset", [patch_mask, scattered_mask])
def test_subsets_have_one_size_and_reach_every_value(subset, shape):
    rng, path = np.random.default_rng(0), np.ones((*shape, 3), np.float32)
    removed = np.stack([subset(path, rng) for _ in range(300)])
    assert len(set(removed.sum(axis=(1, 2, 3)))) == 1 and removed.any(axis=0).all()


def test_maps_equal_captums(small):
    bench, network, images, _ = small
    found = integrate_pixels(ClassScore(Engine(bench.model)), 50, images, 0 * images[0], [3])[0]
    expected = captum_maps(network, images.transpose(0, 3, 1, 2).copy(), [3] * len(images), 50)
    assert sum_channels(found) == pytest.approx(expected[:, 0], abs=2e-3)


@pytest.mark.parametrize("at", range(3))
def test_each_metric_equals_quantus_on_the_same_draws(small, at):
    bench, network, images, decisions = small
    score, image, decision, asked, targets = ClassScore(Engine(bench.model)), images[at], int(decisions[at]), [], []

    def explain(model, inputs, **how):
        asked.append(inputs[0].transpose(1, 2, 0))
        targets.append(int(how["targets"][0]))
        return captum_maps(model, inputs, steps=8, **how)

    def by_quantus(kind, **settings):
        asked.clear()
        x = image.transpose(2, 0, 1)[None].copy()
        metric = kind(disable_warnings=True, return_aggregate=False, **settings)
        return metric(network, x, np.array([decision]), explain_func=explain, channel_first=True, batch_size=1)[0]

    def maps(images, wanted=decision):
        return sum_channels(integrate_pixels(score, 8, np.array(images, np.float32), 0 * image, [wanted])[0])

    def blank(arr, indices, **_):
        subsets.append(np.isin(np.arange(arr.size), indices).reshape(3, 8, 8).transpose(1, 2, 0))
        return np.where(np.isin(np.arange(arr.size), indices), 0, arr)

    np.random.seed(at)
    own, subsets = maps([image])[0], []
    assert metrics.sparseness(own) == pytest.approx(by_quantus(quantus.Sparseness), abs=1e-4)
    expected = by_quantus(quantus.MaxSensitivity, nr_samples=5, lower_bound=NOISE)
    assert metrics.max_sensitivity(own, maps(asked[1:])) == pytest.approx(expected, abs=1e-4)
    expected = by_quantus(quantus.RandomLogit, num_classes=10)
    assert metrics.random_logit(own, maps([image], targets[-1])[0]) == pytest.approx(expected, abs=1e-4)
    expected = by_quantus(quantus.FaithfulnessCorrelation, nr_runs=30, subset_size=19, perturb_func=blank)
    left = score.values(np.where(subsets, 0, image), [decision])[:, 0]
    claimed = (np.array(subsets) * own[..., None]).sum(axis=(1, 2, 3))
    assert metrics.faithfulness(claimed, -left, FLOAT32_ROUNDING) == pytest.approx(expected, abs=1e-4)


def test_the_means_agree_with_quantus_on_its_own_draws(small):
    bench, network, images, decisions = small
    work = {"steps": 8, "draws": 8, "subsets": 100}
    found, expected = ours(bench, images, decisions, **work), theirs(network, 10, images, decisions, **work)
    assert found["sparseness"] == pytest.approx(expected["sparseness"], abs=1e-4)
    assert np.mean(found["max_sensitivity"]) == pytest.approx(np.mean(expected["max_sensitivity"]), rel=0.1)
    assert np.mean(found["faithfulness"]) == pytest.approx(np.mean(expected["faithfulness"]), abs=0.02)


def test_a_model_of_overall_brightness_is_explained_faithfully():
    """Matching the patches leaves little for it to tell apart."""
    score = score_of(lambda x: x.mean(dim=(1, 2, 3))[:, None] * torch.tensor([9.0, -9, 1]))
    assert scores_of(mapper(score), IMAGES[0], 0, np.random.default_rng(0))[IG]["faithfulness"] > 0.99
