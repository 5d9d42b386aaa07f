"""Audits that ask a model: the forms of detectors, and corruptions, attacks, explanations and membership."""

import json

import numpy as np
import pytest
from detecting import anchor_detector, day_streets, findings, premise, saved_with_files, value
from trust.detection import brittle_detector, memorising_detector

import fourfold
from fourfold import InputError
from fourfold.core.settings import validate
from fourfold.inputs.image.store import decode_image
from fourfold.tasks.detection.demo import colour_detector
from fourfold.tasks.detection.detectors.load import load_detector
from fourfold.tasks.detection.detectors.outputs import read_outputs

STREETS = day_streets(16)
ATTACK = "robustness.attack"
CORRUPTION = "robustness.corruption"
LOCAL = "explainability.local"
AS_THEY_ARE = {"pixel_range": "0,1", "channel_order": "rgb"}


def audit(model, only="performance", data=STREETS, **options):
    return fourfold.audit(data, model=model, only=only, **options)


def arrays(batch):
    return [np.reshape(rows, (-1, 6)) for rows in colour_detector(batch)]


@pytest.fixture(scope="module")
def clean():
    return value(audit(colour_detector), "map")


def as_dicts(batch):
    return [{"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5].astype(int)} for rows in arrays(batch)]


def as_a_pipeline(batch):
    corners = ("xmin", "ymin", "xmax", "ymax")
    return [
        [
            {"box": dict(zip(corners, row, strict=False)), "score": row[4], "label": ["", "Person", "Car"][row[5]]}
            for row in rows
        ]
        for rows in colour_detector(batch)
    ]


def as_tensorflow(batch):
    padded = np.array([np.pad(rows, ((0, 12 - len(rows)), (0, 0))) for rows in arrays(batch)])
    boxes = padded[..., [1, 0, 3, 2]] / [48, 64, 48, 64]
    return {"detection_boxes": boxes, "detection_scores": padded[..., 4], "detection_classes": padded[..., 5]}


def from_0(batch):
    return [(rows[:, :4], rows[:, 4], rows[:, 5] - 1) for rows in arrays(batch)]


@pytest.mark.parametrize("model", [as_dicts, as_a_pipeline, as_tensorflow, from_0])
def test_every_form_of_answer_gives_the_same_map(clean, model):
    assert clean > 0.4
    assert value(audit(model), "map") == pytest.approx(clean, abs=0.01)


def test_boxes_on_a_resized_image_are_brought_back(clean):
    def on_twice_the_size(batch):
        assert batch.shape[1:] == (96, 128, 3)
        return [rows * [2, 2, 2, 2, 1, 1] for rows in arrays(batch.reshape(-1, 48, 2, 64, 2, 3).mean(axis=(2, 4)))]

    assert value(audit(on_twice_the_size, image_size="128x96"), "map") == pytest.approx(clean, abs=0.1)


def test_raw_anchors_are_suppressed_and_raw_queries_lose_their_empty_class():
    anchors = np.zeros((1, 6, 30))
    anchors[0, :, :3] = np.transpose([[20, 20, 10, 10, 0.9, 0], [21, 20, 10, 10, 0.8, 0], [20, 20, 10, 10, 0, 0.7]])
    raw = read_outputs(anchors, 1, (40, 40))[0].raw()
    assert (raw.boxes.tolist(), raw.scores.tolist(), list(raw.labels)) == (
        [[15, 15, 25, 25]] * 2,
        [0.9, 0.7],
        ["0", "1"],
    )
    queries = {"logits": np.log([[[1, 6, 3], [1, 1, 98]]]), "pred_boxes": np.full((1, 2, 4), 0.5)}
    raw = read_outputs(queries, 1, (40, 80))[0].raw()
    assert (raw.boxes[0].tolist(), raw.labels[0]) == ([20, 10, 60, 30], "1") and raw.scores == pytest.approx(
        [0.6, 0.01]
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda batch: np.zeros(len(batch) + 1), "returned shape .* images"),
        (lambda batch: [{"boxes": np.ones((2, 4))}] * len(batch), '"boxes" for an image'),
        (lambda batch: [[[0, 0, 5, np.nan, 0.9, 1]]] * len(batch), "NaN"),
        (lambda batch: [[[0, 0, 5, 5, 1, 0.9]]] * len(batch), "fractions where its classes belong"),
    ],
)
def test_an_answer_that_is_no_boxes_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        audit(model)


def test_a_detector_that_finds_nothing_cannot_pass():
    result = audit(
        lambda batch: [[]] * len(batch), only=None, effort="quick", skip="data", options={CORRUPTION: {"rows": 3}}
    )
    assert value(result, "map") == 0 and premise(result, "decides")["status"] == "open"
    assert result.verdict == "inconclusive"


def test_an_image_of_another_size_than_its_annotations_is_left_out(tmp_path):
    document = STREETS | {"images": [STREETS["images"][0] | {"width": 48, "height": 64}, *STREETS["images"][1:]]}
    result = audit(colour_detector, data=saved_with_files(document, tmp_path), task="detection")
    assert "another size than its annotations" in result.to_dict()["warnings"][0]
    assert findings(result, "recall")[0]["n"] == sum(entry["image_id"] > 1 for entry in STREETS["annotations"])


def test_an_onnx_detector_agrees_with_its_module(tmp_path):
    import torch

    class Strongest(torch.nn.Module):
        """It gives the best box of a person's size."""

        def forward(self, images):
            contrast = torch.nn.functional.avg_pool2d(images[:, :1] - images[:, 2:], (14, 6), 1).flatten(1)
            score, place = contrast.max(dim=1, keepdim=True)
            top, left = torch.div(place, 59, rounding_mode="floor").float(), (place % 59).float()
            return torch.stack([left, top, left + 6, top + 14], 2), torch.sigmoid(20 * (score - 0.12)), 0 * place + 1

    names = ["dets", "confidences", "kinds"]
    torch.onnx.export(Strongest(), (torch.zeros(1, 3, 48, 64),), tmp_path / "m.onnx", output_names=names, dynamo=False)
    of_module, of_onnx = (value(audit(model, **AS_THEY_ARE), "recall") for model in (Strongest(), tmp_path / "m.onnx"))
    assert of_module == of_onnx > 0.2


def test_a_detr_checkpoint_with_timms_names_gives_what_its_own_library_does(tmp_path):
    import torch
    from safetensors.torch import load_file, save_file
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    torch.manual_seed(0)
    backbone = ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], out_indices=[1, 2, 3, 4]
    )
    small = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = DetrConfig(
        backbone_config=backbone, num_queries=5, id2label={0: "car", 1: "person"}, init_std=0.3, **small
    )
    module = DetrForObjectDetection(config).eval()
    module.save_pretrained(tmp_path)

    def timm_name(name):
        name = name.replace("embedder.embedder.convolution", "conv1").replace("embedder.embedder.normalization", "bn1")
        name = name.replace("shortcut.convolution", "downsample.0").replace("shortcut.normalization", "downsample.1")
        for n in range(4):
            name = name.replace(f"encoder.stages.{n}.layers", f"layer{n + 1}")
            name = name.replace(f"layer.{n}.convolution", f"conv{n + 1}").replace(
                f"layer.{n}.normalization", f"bn{n + 1}"
            )
        return name

    weights = {timm_name(name): tensor.clone() for name, tensor in load_file(tmp_path / "model.safetensors").items()}
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    saved = json.loads((tmp_path / "config.json").read_text())
    del saved["backbone_config"]
    (tmp_path / "config.json").write_text(json.dumps(saved | {"backbone": "resnet18"}))
    settings = {"image_processor_type": "DetrImageProcessor", "size": {"shortest_edge": 64, "longest_edge": 100}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))

    image = STREETS["images"][0]["image"]
    processor = AutoImageProcessor.from_pretrained(tmp_path)
    with torch.no_grad():
        outputs = module(**processor(images=[image], return_tensors="pt"))
    [expected] = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[(48, 64)])
    detector = load_detector(validate({"data": "", "model": tmp_path}), (48, 64))
    adapter = detector.taking(detector.spec.default)
    [raw] = adapter.score([image / np.float32(255)])
    assert raw.boxes == pytest.approx(expected["boxes"].numpy(), abs=1e-3)
    assert raw.scores == pytest.approx(expected["scores"].numpy(), abs=1e-5)
    assert detector.class_names == {"0": "car", "1": "person"}
    assert adapter.gradient(torch.tensor(image / np.float32(255)), lambda boxes: np.ones(len(boxes))).any()


def test_objects_lost_in_the_dark_fail_though_each_image_keeps_half():
    faulty, twin = (brittle_detector(strength, 150, 0).audit for strength in (0.45, 0))
    assert (faulty.verdict, twin.verdict) == ("fail", "pass")
    assert value(faulty, "tipping_point", CORRUPTION, corruption="darkness") == 0.8
    [change] = findings(faulty, "map_change", CORRUPTION, corruption="darkness", level=0.8, mild=True)
    assert change["value"] == 0  # Dimming lowers every score, and leaves their order.
    galleries = [
        each for run in faulty.to_dict()["checks"] for each in run["evidence"] if "tips under" in each["title"]
    ]
    assert [picture["detail"] for picture in galleries[0]["pictures"]] == [
        "4 of 4 found, 0 false",
        "2 of 4 found, 0 false",
    ]


def test_a_costly_detector_gets_a_small_part_of_the_work():
    import torch

    class Costly(torch.nn.Module):
        """Weights count as multiply-adds, and these take no memory."""

        def __init__(self):
            super().__init__()
            self.inner = anchor_detector()
            self.ballast = torch.nn.Parameter(torch.zeros(1).expand(70_000_000_000), requires_grad=False)

        def forward(self, images):
            return self.inner(images)

    record = audit(Costly(), only="robustness,explainability", effort="quick", **AS_THEY_ARE).to_dict()
    queries = [run["queries"] for run in record["checks"] if run["status"] == "done"]
    assert len(queries) == 3 and sum(queries) < 120
    assert not record["checks"][[run["id"] for run in record["checks"]].index(ATTACK)]["counterexamples"]
    under_attack = [each for each in record["findings"] if (each["check"], each["metric"]) == (ATTACK, "retained")]
    assert {each["value"] for each in under_attack} == {None}
    assert "pass" not in {finding["verdict"] for finding in record["findings"]}


@pytest.mark.parametrize("method", ["pgd", "square"])
def test_an_object_is_hidden_only_where_the_closed_form_allows(method):
    """The score is one pixel's red, so epsilon hides exactly the objects within that much of the threshold."""
    import torch

    class OnePixel(torch.nn.Module):
        def forward(self, images):
            return [{"boxes": torch.tensor([[2.0, 2, 6, 6]]), "scores": image[0, 4, 4, None]} for image in images]

    reds = np.tile([129, 133, 140, 200], 3)
    document = {
        "images": [{"id": n, "image": np.full((8, 8, 3), red, np.uint8)} for n, red in enumerate(reds)],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": [2, 2, 4, 4]} for n in range(len(reds))],
        "categories": [{"id": 1, "name": "dot"}],
    }
    options = {ATTACK: {"methods": method, "steps": 3, "queries": 100}}
    result = audit(OnePixel(), ATTACK, document, options=options, **AS_THEY_ARE)
    for steps in (1, 2, 4, 8, 16):
        retained = value(result, "retained", ATTACK, attack="all", epsilon=steps / 255, norm="linf")
        assert retained == np.mean(reds - steps > 127.5)
    [examples] = [run["counterexamples"] for run in result.to_dict()["checks"] if run["id"] == ATTACK]
    for example in examples:
        change = decode_image(example["changes"]["image"]) - decode_image(example["before"]["image"])
        assert 0 < np.abs(change).max() <= example["params"]["epsilon"] + 1e-6

    def steady(batch):
        return [[[2, 2, 6, 6, 0.9, 0]]] * len(batch)

    assert fourfold.replay(result, model=OnePixel()).counts == {"holds": 9, "mended": 0, "moved": 0}
    assert fourfold.replay(result, model=steady).counts["mended"] == 9
    assert fourfold.replay(result, model=lambda batch: [[]] * len(batch)).counts["moved"] == 9


def test_an_explanation_lies_in_the_box_unless_the_detector_goes_by_a_stamp():
    pixels = np.zeros((40, 40, 3), np.uint8)
    pixels[20:32, 20:32] = pixels[:4, :4] = 255
    document = {
        "images": [{"id": n, "image": pixels} for n in range(8)],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": [20, 20, 12, 12]} for n in range(8)],
        "categories": [{"id": 1, "name": "square"}],
    }

    def going_by(region):
        def detector(batch):
            return [[[20, 20, 32, 32, image[region].mean(), 1]] for image in batch]

        return audit(detector, LOCAL, document, options={LOCAL: {"masks": 100}})

    honest, stamped = going_by(np.s_[20:32, 20:32]), going_by(np.s_[:4, :4])
    assert value(stamped, "weight_in_box", LOCAL, method="d_rise") < 0.2
    assert value(honest, "weight_in_box", LOCAL, method="d_rise") > 0.6
    assert findings(honest, "best_comprehensiveness_gain", LOCAL, method="d_rise")[0]["verdict"] == "pass"


def test_a_detector_that_is_surer_of_its_training_images_leaks():
    faulty, twin = (memorising_detector(strength, 150, 0).audit for strength in (0.35, 0))
    aucs = [value(each, "auc", "privacy.membership", attack="loss") for each in (faulty, twin)]
    assert aucs == pytest.approx([0.85, 0.5], abs=0.07)
    assert faulty.verdict == "fail" != twin.verdict
