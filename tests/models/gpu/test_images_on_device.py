"""The loops over images on a stand-in GPU: what they send to it and back, and that they find what a CPU finds."""

import threading
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image
from stand_in_gpu import stand_in_gpu
from torch import nn

import fourfold
from fourfold.checks.explainability.explainers.class_score import ClassScore
from fourfold.checks.explainability.explainers.integrated_gradients import integrate_pixels
from fourfold.checks.explainability.explainers.occlusion import occlude_cells
from fourfold.checks.privacy.inversion import invert
from fourfold.checks.robustness.image import cascade
from fourfold.core.settings import validate
from fourfold.data.images.decode import ImageFile
from fourfold.inputs.image.space import ImageSpace
from fourfold.models import batch_limit
from fourfold.models.device import Placement
from fourfold.models.engine import Engine
from fourfold.models.vision import network
from fourfold.runner.cluster.packing import pack, unpack
from fourfold.runner.prepare import prepare
from fourfold.stats.arrays import as_objects

ATTACK, CORRUPTION, EXPLANATION = "robustness.attack", "robustness.corruption", "explainability.local"
IMAGES = np.random.default_rng(0).integers(40, 216, (24, 10, 12, 3)).astype(np.uint8)
IMAGE_BYTES = 4 * IMAGES[0].size
GIVEN = {"pixel_range": "0,1", "channel_order": "rgb"}


@pytest.fixture(autouse=True)
def exact_and_in_blocks(monkeypatch):
    """The stand-in multiplies in float32 even when asked for bf16, so the CPU must too. A block holds five images."""
    monkeypatch.setattr(network, "has_bf16", lambda device, has=network.has_bf16: device.type == "cuda" and has(device))
    monkeypatch.setattr(cascade, "MAX_BLOCK_IMAGES", 5)
    monkeypatch.setattr(batch_limit.gc, "collect", lambda: None)


@cache
def small(width=4):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, width, 3), nn.BatchNorm2d(width), nn.Tanh(), nn.Flatten(), nn.Linear(80 * width, 3)
    model = nn.Sequential(*layers).eval()
    logits = model(torch.tensor(IMAGES / np.float32(255)).permute(0, 3, 1, 2)).detach()
    model[-1].bias.data -= logits.mean(0)
    return model, (logits - logits.mean(0)).argmax(1).numpy()


def audit(check, model=None, settings=GIVEN, **options):
    usual, labels = small()
    found = fourfold.audit(IMAGES, label=labels, model=model or usual, only=check, options={check: options}, **settings)
    record = found.to_dict()
    [run] = [run for run in record["checks"] if run["id"] == check]
    assert run["status"] == "done", run["reason"]
    return run | {"findings": [finding for finding in record["findings"] if finding["check"] == check]}


def values(run):
    return [np.nan if finding["value"] is None else finding["value"] for finding in run["findings"]]


def bench_of(model, data=IMAGES, **settings):
    settings = validate({"data": data, "model": model} | GIVEN | settings)
    return prepare(settings, lambda *_: lambda _: None, False).subject.bench


def test_the_stand_in_refuses_what_cuda_refuses():
    with stand_in_gpu() as gpu:
        there = torch.ones(2, 3).to("cuda")
        for mistake in (
            there.numpy,
            lambda: np.abs(there[0]),
            lambda: there * np.ones(3),
            lambda: torch.ones(3) + there,
        ):
            with pytest.raises((TypeError, RuntimeError), match="cuda:0"):
                mistake()
        assert (2 * there).device.type == "cuda" and (2 * there).cpu().numpy().sum() == 12
    assert gpu.transfers == [("up", (2, 3)), ("down", (2, 3))]


@pytest.mark.parametrize(("norm", "epsilons"), [("linf", [0.002, 0.005, 0.01]), ("l2", [0.02, 0.06, 0.12])])
def test_every_attack_finds_on_the_device_what_it_finds_on_a_cpu(norm, epsilons):
    options = {"norm": norm, "epsilon": epsilons, "steps": 6, "queries": 12, "rows": 24}
    on_cpu = audit(ATTACK, **options)
    with stand_in_gpu() as gpu:
        on_gpu = audit(ATTACK, **options)
    assert len({finding["params"].get("attack") for finding in on_gpu["findings"]}) == 8
    assert 0 < values(on_gpu)[3] < 1 and max(each.images for each in gpu.passes if each.has_gradient) == 24
    assert (on_gpu["findings"], on_gpu["queries"]) == (on_cpu["findings"], on_cpu["queries"])
    assert [each["row"] for each in on_gpu["counterexamples"]] == [each["row"] for each in on_cpu["counterexamples"]]


@pytest.mark.parametrize(
    ("method", "norm", "most_per_step"),
    [("pgd", "linf", 10), ("apgd", "linf", 30), ("apgd", "l2", 45), ("square", "linf", 16), ("square", "l2", 36)],
)
def test_no_image_crosses_in_a_step_of_an_attack(method, norm, most_per_step):
    def run(steps):
        with stand_in_gpu() as gpu:
            audit(ATTACK, methods=method, norm=norm, epsilon=1e-5, steps=steps, queries=steps, rows=24)
        return gpu

    few, many = run(3), run(13)
    assert len(many.passes) - len(few.passes) == 10
    assert many.pixel_transfers == few.pixel_transfers
    # What does cross is a few numbers for each image: its scores, their weights, its budget and its place.
    assert len(many.transfers) - len(few.transfers) <= 10 * most_per_step


def test_deepfool_and_fgsm_send_only_the_clean_images_and_fetch_only_counterexamples():
    with stand_in_gpu() as gpu:
        run = audit(ATTACK, methods="fgsm,deepfool", epsilon=[0.002, 0.01], rows=24)
    fetched = [transfer.shape for transfer in gpu.pixel_transfers if transfer.direction == "down"]
    # The gradients of one image and of two are the probes of the network's memory and of bf16.
    assert set(fetched) - {(1, 10, 12, 3), (2, 10, 12, 3)} == {(10, 12, 3)}
    assert len(run["counterexamples"]) <= fetched.count((10, 12, 3)) <= 2 * len(run["counterexamples"])
    # Once for the first probe of the model's outputs, and once to stay.
    assert sum(transfer.shape == IMAGES.shape for transfer in gpu.pixel_transfers) == 2


def test_masked_gradients_and_a_pixel_format_work_on_the_device():
    class Rounding(nn.Module):
        def forward(self, x):
            return x.flip(1).round() / 255

    model, settings = nn.Sequential(Rounding(), small()[0]), {"pixel_range": "0,255", "channel_order": "bgr"}
    on_cpu = audit(ATTACK, model, settings, methods="pgd", epsilon=0.008, steps=4)
    with stand_in_gpu():
        on_gpu = audit(ATTACK, model, settings, methods="pgd", epsilon=0.008, steps=4)
    assert values(on_gpu)[0] == 1 and 0 < values(on_gpu)[1] < 1
    assert on_gpu["findings"] == on_cpu["findings"] and "Masked gradients" in on_gpu["warnings"][0]


@pytest.mark.parametrize(("capability", "has_bf16"), [((8, 0), True), ((7, 5), False)])
def test_the_search_is_in_bf16_and_every_answer_in_the_models_own_precision(monkeypatch, capability, has_bf16):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with stand_in_gpu(capability=capability) as gpu, torch.autocast("cuda", torch.bfloat16), torch.inference_mode():
        run = audit(ATTACK, methods="pgd", epsilon=0.01, steps=3)
        assert torch.is_autocast_enabled("cuda")
    assert run["counterexamples"] and any(each.in_bf16 for each in gpu.passes) == has_bf16
    assert not any(each.in_bf16 for each in gpu.passes if not each.has_gradient)
    assert all(each.is_repeatable and not each.in_tf32 for each in gpu.passes)
    assert torch.backends.cudnn.allow_tf32 and torch.backends.cudnn.benchmark and not torch.backends.cudnn.deterministic


def test_a_network_that_refuses_bf16_is_searched_in_float32_and_one_that_refuses_the_gpu_says_so():
    class Exact(nn.Module):
        def forward(self, x):
            if torch.is_autocast_enabled("cuda"):
                raise RuntimeError("this operation is unsafe to autocast")
            return x

    class OnHost(nn.Module):
        def forward(self, x):
            return x - torch.zeros(3, 1, 1)

    with stand_in_gpu():
        assert audit(ATTACK, nn.Sequential(Exact(), small()[0]), methods="fgsm", epsilon=0.01)["counterexamples"]
        with pytest.raises(fourfold.InputError, match=r"same device.*--device cpu"):
            bench_of(nn.Sequential(OnHost(), small()[0]))


@pytest.mark.parametrize("explain", [integrate_pixels, occlude_cells])
def test_an_explainer_sends_its_images_once_whatever_the_steps(explain):
    images = IMAGES[:2] / np.float32(255)
    expected = explain(ClassScore(Engine(bench_of(small()[0]).model)), 9, images, 0 * images[0], [0, 2])
    transfers = []
    with stand_in_gpu() as gpu:
        score = ClassScore(Engine(bench_of(small()[0]).model))
        for steps in (2, 9):
            gpu.transfers.clear()
            found = explain(score, steps, images, 0 * images[0], [0, 2])
            transfers.append((len(gpu.transfers), list(gpu.pixel_transfers)))
    assert transfers[0] == transfers[1] and len(transfers[0][1]) <= 3
    assert found == pytest.approx(expected, abs=1e-6) and np.abs(expected).max() > 1e-3


def test_inversion_fetches_only_its_last_images():
    expected = invert(Engine(bench_of(small()[0]).model), (10, 12), np.arange(3), 8)
    with stand_in_gpu() as gpu:
        engine = Engine(bench_of(small()[0]).model)
        gpu.transfers.clear()
        found = invert(engine, (10, 12), np.arange(3), 8)
    assert len(gpu.pixel_transfers) == 2 and found == pytest.approx(expected, abs=1e-5) and found.std() > 0.01


@pytest.mark.parametrize("shape", [(10, 12), (57, 40), (3, 224), (1, 1)])
def test_each_corruption_on_the_device_is_the_hosts(shape):
    images = as_objects(np.random.default_rng(0).integers(0, 256, (3, *shape, 3)).astype(np.uint8))
    space = ImageSpace(shape)
    with stand_in_gpu():
        space.follow(Placement(torch.device("cuda")))
        for ours, usual in zip(space.corruptions(), ImageSpace(shape).corruptions(), strict=True):
            for level in ours.levels:
                found = space.feeder.load(ours.apply(images, level, np.random.default_rng(1))).cpu().numpy()
                error = np.abs(found - np.stack(usual.apply(images, level, np.random.default_rng(1))))
                assert error.max() < 1e-6, (ours.name, level)


def test_no_image_crosses_for_a_further_level_of_a_corruption_but_jpeg():
    def run(method, levels):
        with stand_in_gpu() as gpu:
            audit(CORRUPTION, methods=method, levels=dict.fromkeys(method.split(","), levels), rows=24)
        return gpu

    methods = "blur,contrast,darkness,contrast_darkness,noise"
    for method, levels in {methods: [0.3, 0.4, 0.5], "pixelation": [2, 3, 4]}.items():
        few, many = run(method, levels[:1]), run(method, levels)
        assert len(many.passes) > len(few.passes) and many.pixel_transfers == few.pixel_transfers
    assert len(run("jpeg", [10, 20]).pixel_transfers) == len(run("jpeg", [10]).pixel_transfers) + 2


@pytest.mark.parametrize(
    ("check", "options"),
    [
        (ATTACK, {"epsilon": [0.002, 0.006], "steps": 3, "queries": 4, "rows": 24}),
        (CORRUPTION, {"methods": "noise,blur,jpeg", "rows": 24}),
        (EXPLANATION, {"methods": "integrated_gradients,occlusion", "rows": 3, "steps": 12, "draws": 1, "subsets": 12}),
    ],
)
def test_running_out_of_memory_shrinks_the_batch_and_changes_no_finding(check, options):
    model, _ = small(width=16)
    with stand_in_gpu() as ample:
        expected = audit(check, model, **options)
    with stand_in_gpu() as scant:
        # Four images' activations fit, and fifteen images' pixels: an attack must let go of some blocks too.
        scant.largest_tensor = (24 if check != ATTACK else 15) * IMAGE_BYTES
        found = audit(check, model, **options)
    assert scant.refusals and not ample.refusals and scant.passes[-1].images <= 4 < max(p.images for p in ample.passes)
    assert values(found) == pytest.approx(values(expected), abs=1e-4, nan_ok=True)
    assert found["queries"] == expected["queries"] and found["counterexamples"] == expected["counterexamples"]
    assert values(found) == pytest.approx(values(audit(check, model, **options)), abs=1e-4, nan_ok=True)


def test_a_model_that_does_not_fit_at_all_says_so():
    with stand_in_gpu() as gpu:
        model = bench_of(small(width=16)[0]).model
        gpu.largest_tensor = 2 * IMAGE_BYTES
        with pytest.raises(fourfold.InputError, match="out of memory"):
            Engine(model).ask(IMAGES / np.float32(255))


def test_batches_follow_the_devices_memory():
    def sizes(memory, width):
        with stand_in_gpu(memory):
            placement = bench_of(small(width)[0]).model.adapter.placement
        return placement.forward.size, placement.backward.size

    (forward, backward), (_, with_more_memory), (_, of_wider) = sizes(2**22, 4), sizes(2**24, 4), sizes(2**22, 64)
    assert forward >= backward > of_wider and with_more_memory == 4 * backward
    assert sizes(2**40, 4) == (network.MAX_PASS_IMAGES,) * 2


def test_batches_come_in_few_sizes_with_little_padding():
    padded = np.array([network.padded_size(count) for count in range(1, 1025)])
    assert (
        len(set(padded)) == 64 and (padded >= np.arange(1, 1025)).all() and (padded <= 1.125 * np.arange(1, 1025)).all()
    )
    assert all(network.padded_size(2**power) == 2**power for power in range(11))
    expected = bench_of(small()[0], IMAGES[:19]).examples.answers.scores
    with stand_in_gpu() as gpu:
        assert bench_of(small()[0], IMAGES[:19]).examples.answers.scores == pytest.approx(expected, abs=1e-6)
    assert 19 not in {each.images for each in gpu.passes}


def test_the_next_files_are_decoded_while_the_model_works(tmp_path, monkeypatch):
    for number, image in enumerate(IMAGES[:8]):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    files = as_objects(ImageFile(f"{number}.png", tmp_path / f"{number}.png") for number in range(8))
    read, readers, last_is_read, overlapped = ImageFile.read, [], threading.Event(), []

    def watched_read(file):
        readers.append(threading.current_thread())
        if file.name == "7.png":
            last_is_read.set()
        return read(file)

    with stand_in_gpu() as gpu:
        bench = bench_of(small()[0])
        bench.model.adapter.placement.forward.size = 4
        monkeypatch.setattr(ImageFile, "read", watched_read)
        bench.model.adapter.score.__self__.module.register_forward_hook(
            lambda *_: overlapped.append(last_is_read.wait(10))
        )
        gpu.transfers.clear()
        answers = [Engine(bench.model).ask(files) for _ in range(2)]
    assert all(overlapped) and len(readers) == 8 and threading.current_thread() not in readers
    assert len(gpu.pixel_transfers) == 2
    assert answers[1].scores == pytest.approx(bench.examples.answers.scores[:8], abs=1e-6)


def test_kept_images_make_room_for_newer_ones_and_are_not_sent_to_a_worker():
    with stand_in_gpu(memory=10 * IMAGE_BYTES) as gpu:
        space = ImageSpace((10, 12))
        space.follow(Placement(torch.device("cuda")))
        for key in "abab":
            space.feeder.kept(key, lambda: IMAGES[0] / np.float32(255))
        space.feeder.kept("b", lambda: pytest.fail("it was kept"))
        unpack(pack(space)).feeder.kept("b", lambda: IMAGES[0] / np.float32(255))
    assert len(gpu.pixel_transfers) == 5


def test_a_retrained_copy_that_is_no_network_gets_arrays():
    given = []

    def trainer(images, labels):
        given.append(type(images))
        return lambda block: given.append(type(block)) or block.mean(axis=(1, 2))

    model, labels = small()
    train, test = ({"image": IMAGES[half], "y": labels[half]} for half in (np.s_[:12], np.s_[12:]))
    with stand_in_gpu():
        bench = bench_of(model, test, train=train, label="y", trainer=trainer)
        copy = bench.model.adapter.sibling(trainer(bench.model.codec.decode(bench.examples.x), labels))
        Engine(type(bench.model)(copy, bench.model.codec, bench.model.target, "logit")).ask(bench.examples.x)
    assert len(given) > 1 and set(given) == {np.ndarray}


def test_a_hugging_face_processor_is_sent_once_and_a_deep_network_searches_with_channels_last():
    import transformers

    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 8], depths=[3, 2], num_labels=3)
    model = transformers.ResNetForImageClassification(config).eval()
    # In the oldest supported release, Pillow's processor has the plain name.
    of_pillow = getattr(transformers, "ConvNextImageProcessorPil", None) or transformers.ConvNextImageProcessor
    processor = of_pillow(size={"shortest_edge": 16})
    pipeline = transformers.pipeline("image-classification", model=model, image_processor=processor, device="cpu")
    no_format = {"pixel_range": None, "channel_order": None}
    ones = lambda logits, rows: np.ones_like(logits)  # noqa: E731
    expected = Engine(bench_of(pipeline, **no_format).model).image_gradients(IMAGES[:2] / np.float32(255), ones)[1]
    with stand_in_gpu() as gpu:
        bench = bench_of(pipeline, **no_format)
        images = bench.input_space.feeder.load(IMAGES[:2])
        gpu.transfers.clear()
        gradient = Engine(bench.model).image_gradients(images, ones, fast=True)[1]
        assert gpu.transfers == [("down", (2, 3)), ("up", (2, 3))]
        assert gradient.cpu().numpy() == pytest.approx(expected, abs=1e-4 * float(np.abs(expected).max()))
    assert bench.model.adapter.score.__self__.bf16_channels_last and next(model.parameters()).device.type == "cpu"
