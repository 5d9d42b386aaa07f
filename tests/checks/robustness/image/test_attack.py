"""The attacks on images, against the closed form on a linear model and Foolbox on a small network."""

import tracemalloc
from functools import cache

import numpy as np
import pytest

import fourfold
from fourfold.checks.robustness.attacks.image.gradient import apgd_checkpoints
from fourfold.checks.robustness.image import cascade, evidence
from fourfold.core.job import ALLOWANCE
from fourfold.inputs.image.store import decode_image
from fourfold.models.vision import network

torch = pytest.importorskip("torch")
nn = torch.nn
CHECK = "robustness.attack"


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def attack(images, labels, model, settings=None, **options):
    data = {"image": images, "y": labels} | ({"side": np.arange(len(images)) % 2} if settings else {})
    record = fourfold.audit(
        data, image="image", label="y", model=model, only=CHECK, options={CHECK: options}, **(settings or {})
    ).to_dict()
    [run] = [run for run in record["checks"] if run["id"] == CHECK]
    assert run["status"] == "done", run["reason"]
    return run | {"findings": [finding for finding in record["findings"] if finding["check"] == CHECK]}


def found(run, name="all", metric="robust_accuracy"):
    return [
        finding
        for finding in run["findings"]
        if finding["metric"] == metric
        and finding["params"]["attack"] == name
        and not finding["group"]
        and "class" not in finding["params"]
    ]


def robust(run, name="all"):
    return np.array([finding["value"] for finding in found(run, name)])


def masked(run):
    return [warning for warning in run["warnings"] if warning.startswith("Masked gradients")]


def tensor(images):
    return torch.tensor(images).permute(0, 3, 1, 2).contiguous()


def black_box(model):
    return lambda block: model(tensor(block)).detach().numpy()


@cache
def linear():
    """Mid-grey images, so that no change reaches 0 or 1 and the closed form is exact."""
    torch.manual_seed(0)
    images = np.random.default_rng(0).uniform(0.35, 0.65, (60, 5, 6, 3)).astype(np.float32)
    model = nn.Sequential(nn.Flatten(), nn.Linear(90, 2)).requires_grad_(False)
    model[1].bias -= model(tensor(images)).mean(0)
    lead, w = np.diff(model(tensor(images)).numpy())[:, 0], np.diff(model[1].weight.numpy(), axis=0)
    flips = {"linf": np.abs(lead) / np.abs(w).sum(), "l2": np.abs(lead) / np.linalg.norm(w)}
    return images, (lead > 0).astype(int), model, flips


@cache
def digits():
    from sklearn.datasets import load_digits

    torch.manual_seed(0)
    bunch = load_digits()
    images = np.repeat(np.rint(bunch.images / 16 * 255)[..., None], 3, axis=3).astype(np.float32) / 255
    model = nn.Sequential(nn.Conv2d(3, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(216, 10))
    optimizer, x, y = torch.optim.Adam(model.parameters(), 0.02), tensor(images[100:700]), bunch.target[100:700]
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), torch.tensor(y)).backward()
        optimizer.step()
    return images[:100], bunch.target[:100], model.eval()


@pytest.mark.parametrize(("norm", "epsilons"), [("linf", [0, 0.004, 0.01, 0.02]), ("l2", [0, 0.03, 0.07, 0.13])])
def test_a_linear_model_falls_where_the_closed_form_says(norm, epsilons):
    images, labels, model, flips = linear()
    run = attack(images, labels, model, norm=norm, epsilon=epsilons, queries=400)

    def exact(slack):
        return np.array([(flips[norm] > slack * epsilon).mean() for epsilon in epsilons])

    assert 0 < exact(1)[-1] < exact(1)[1] < 1
    for name in ("all", "fgsm"):
        assert robust(run, name) == pytest.approx(exact(1))
    for name, slack in {"pgd": 0.98, "apgd": 0.98, "deepfool": 0.97, "square": 0.6, "noise": 0}.items():
        assert (exact(1) <= robust(run, name)).all() and (robust(run, name) <= exact(slack)).all(), name
    assert not run["warnings"]


@pytest.mark.parametrize(("norm", "epsilons"), [("linf", [8 / 255, 16 / 255, 24 / 255]), ("l2", [0.3, 0.6, 0.9])])
def test_each_attack_does_as_well_as_foolboxs(norm, epsilons):
    foolbox = pytest.importorskip("foolbox")
    images, labels, model = digits()
    theirs = {
        "linf": {"fgsm": "LinfFastGradientAttack", "pgd": "LinfPGD", "deepfool": "LinfDeepFoolAttack"},
        "l2": {"fgsm": "L2FastGradientAttack", "pgd": "L2PGD", "deepfool": "L2DeepFoolAttack"},
    }[norm]
    run = attack(images, labels, model, norm=norm, epsilon=epsilons, methods=[*theirs, "apgd"])
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1))
    for name, peer in [*theirs.items(), ("apgd", theirs["pgd"])]:
        *_, fooled = getattr(foolbox.attacks, peer)()(wrapped, tensor(images), torch.tensor(labels), epsilons=epsilons)
        gap = robust(run, name) - (1 - fooled.numpy().mean(axis=1))
        assert gap.max() <= 0.025 and gap.min() >= -0.2, name
    assert robust(run)[0] > 0.6 > robust(run)[-1]


@cache
def unmasked():
    run = attack(*digits(), epsilon="8/255,20/255", queries=100, steps=20)
    assert not run["warnings"]
    assert 0.1 < robust(run)[1] < 0.7
    return robust(run)


SOFTMAX, LOUD = nn.Softmax(dim=1), Apply(lambda z: 1000 * z)
ROUNDING, IN_PLACE = Apply(lambda x: torch.round(x * 255) / 255), Apply(lambda x: (x * 255).round_() / 255)


@pytest.mark.parametrize(
    ("front", "back", "warns"),
    [
        ([], [SOFTMAX], False),
        ([], [LOUD], False),
        ([], [LOUD, SOFTMAX], True),
        ([ROUNDING], [], True),
        ([IN_PLACE], [LOUD, SOFTMAX], True),
    ],
)
def test_masked_gradients_fool_nobody(front, back, warns):
    images, labels, model = digits()
    run = attack(images, labels, nn.Sequential(*front, model, *back), epsilon="8/255,20/255", queries=100, steps=20)
    assert robust(run) == pytest.approx(unmasked(), abs=0.021)
    assert robust(run, "pgd") == pytest.approx(unmasked(), abs=0.041)
    assert bool(masked(run)) == warns


def test_a_cast_to_bytes_is_left_to_square_and_pgd_claims_nothing():
    images, labels, model = digits()
    opaque = nn.Sequential(Apply(lambda x: (x * 255 + 0.5).to(torch.uint8) / 255), model)
    run = attack(images, labels, opaque, epsilon="8/255,20/255")
    assert robust(run) == pytest.approx(unmasked(), abs=0.06)
    assert "leaves them to Square" in masked(run)[0]
    assert all(finding["basis"]["undecided"] and not finding["value"] for finding in found(run, "pgd"))


def test_a_misleading_gradient_is_noticed_when_square_does_better():
    images, labels, model, _ = linear()
    backwards = nn.Sequential(Apply(lambda x: 2 * x.detach() - x), model)
    assert "Square" in masked(attack(images, labels, backwards, epsilon=0.02, queries=200, steps=5))[0]


@pytest.mark.parametrize("bf16", [False, True])
def test_a_saturated_sigmoid_is_seen_through(monkeypatch, bf16):
    monkeypatch.setattr(network, "has_bf16", lambda device: bf16)
    images, labels, model, flips = linear()
    lone = nn.Sequential(model, Apply(lambda z: torch.sigmoid(1e4 * (z[:, 1] - z[:, 0]))))
    run = attack(images, labels, lone, epsilon=0.01, methods="fgsm")
    assert masked(run) and robust(run) == pytest.approx((flips["linf"] > 0.01).mean())


def test_a_sigmoid_that_is_flat_only_in_bf16_is_not_called_masked(monkeypatch):
    monkeypatch.setattr(network, "has_bf16", lambda device: True)
    images, labels, model, flips = linear()
    steep = 12 / np.abs(np.diff(model(tensor(images)).numpy())).max()
    lone = nn.Sequential(model, Apply(lambda z: torch.sigmoid(steep * (z[:, 1] - z[:, 0]))))
    run = attack(images, labels, lone, epsilon=0.01, methods="fgsm")
    assert not masked(run) and robust(run) == pytest.approx((flips["linf"] > 0.01).mean())


def test_without_gradients_or_scores_what_applies_runs():
    images, labels, model, flips = linear()
    scores = attack(images, labels, black_box(model), epsilon=0.01, queries=400)
    assert {finding["params"].get("attack") for finding in scores["findings"]} == {None, "all", "noise", "square"}
    assert robust(scores) == pytest.approx((flips["linf"] > 0.01).mean(), abs=0.05)
    assert "FGSM cannot run: it needs the model's gradients" in scores["notes"][0]
    decisions = attack(images, labels, lambda block: black_box(model)(block).argmax(axis=1), epsilon=0.01)
    assert found(decisions)[0]["basis"]["hits"] == 0 < found(decisions)[0]["basis"]["undecided"]
    assert "baseline" in decisions["warnings"][0]


def test_counterexamples_replay_exactly_and_keep_to_their_room(monkeypatch):
    images, labels, model = digits()
    monkeypatch.setattr(evidence, "MAX_BYTES", 12_000)
    run = attack(images, labels, model, {"protected": "side"}, epsilon="24/255", methods="pgd")
    assert 3 < len(run["counterexamples"]) < 20
    assert sum(len(e["before"]["image"] + e["changes"]["image"]) for e in run["counterexamples"]) <= 12_000
    for example in run["counterexamples"]:
        before, after = decode_image(example["before"]["image"]), decode_image(example["changes"]["image"])
        assert np.array_equal(before, images[example["row"] - 1])
        assert np.abs(after - before).max() == example["params"]["distance"] <= 24 / 255 + 1e-6
        assert str(int(model(tensor(after[None])).argmax())) == example["decision_after"] != example["decision_before"]
    groups = [f for f in run["findings"] if f["group"] and f["metric"] == "robust_accuracy"]
    assert len(groups) == 2 and sum(f["basis"]["hits"] for f in groups) == found(run)[0]["basis"]["hits"]
    again = attack(images, labels, model, {"protected": "side"}, epsilon="24/255", methods="pgd")
    assert again["findings"] == run["findings"] and again["counterexamples"] == run["counterexamples"]
    with pytest.raises(fourfold.InputError, match="no stored image"):
        decode_image("data:image/png;base64,AAAA")


def test_a_flip_seen_only_while_searching_does_not_count():
    images, labels, model, flips = linear()
    fickle = nn.Sequential(model, Apply(lambda z: z + 1e3 * (z.flip(1) - z).detach() * torch.is_grad_enabled()))
    run = attack(images, labels, fickle, epsilon=0.01, methods="pgd", steps=10)
    assert robust(run) == pytest.approx((flips["linf"] > 0.01).mean(), abs=0.02)


def test_a_heavy_model_keeps_to_the_allowance_and_claims_only_what_was_tried(monkeypatch):
    images, labels, model = digits()
    passes = []
    counted = nn.Sequential(Apply(lambda x: passes.append(len(x) * (3 if x.requires_grad else 1)) or x), model)
    monkeypatch.setitem(ALLOWANCE, "quick", 400 * (36 * 27 * 6 + 2160))
    run = attack(images, labels, counted, {"effort": "quick", "pixel_range": "0,1", "channel_order": "rgb"})
    assert sum(passes) - len(images) < 2 * 400  # nearly every image withstands every step, the costliest case
    assert found(run)[0]["n"] == found(run, "pgd")[0]["n"] < 25
    assert not found(run, "deepfool") and any("DeepFool tried none" in note for note in run["notes"])


def test_memory_does_not_grow_with_the_number_of_images(monkeypatch):
    torch.manual_seed(0)
    model, peaks, sweep = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 2)), [], cascade.AttackCascade.run

    def watched(*arguments):
        tracemalloc.start()
        swept = sweep(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return swept

    monkeypatch.setattr(cascade.AttackCascade, "run", watched)
    monkeypatch.setattr(cascade, "MAX_BLOCK_IMAGES", 16)
    monkeypatch.setattr(evidence, "MAX_KEPT", 2)
    images = np.random.default_rng(0).random((320, 32, 32, 3), np.float32)
    for count in (64, 320):
        assert robust(attack(images[:count], np.arange(count) % 2, model, epsilon="8/255", methods="pgd")) == 0
    assert peaks[1] - peaks[0] < images[64:].nbytes / 10


def test_a_model_that_is_always_wrong_has_nothing_to_retain():
    images, labels, model, _ = linear()
    run = attack(images, 1 - labels, model)
    assert not robust(run).any() and found(run, metric="retained")[0]["value"] is None


@pytest.mark.parametrize(("epsilon", "said"), [("8", "8/255"), ("8/0", "fraction"), ("-1/255", "0")])
def test_a_bad_epsilon_is_refused(epsilon, said):
    with pytest.raises(fourfold.InputError, match=said):
        attack(*linear()[:3], epsilon=epsilon)


def test_apgd_checks_its_progress_where_the_paper_does():
    assert apgd_checkpoints(100) == [22, 41, 57, 70, 80, 87, 93, 99]
