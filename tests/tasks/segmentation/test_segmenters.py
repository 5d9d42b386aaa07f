import json

import numpy as np
import pytest
from segmenting import PERFORMANCE, audit, find, square, sweep

from fourfold import InputError
from fourfold.tasks.segmentation.segmenters import SegmenterInput
from fourfold.tasks.segmentation.segmenters.load import SegmenterRequest, load_segmenter

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

MASKS = [square(4, 6), square(8, 2, (40, 20))]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(4, 0).repeat(4, 1)


def segment(model, prompts=None, union=False):
    loaded = load_segmenter(model, False, SegmenterRequest(PIXELS.shape[:2], union=union))
    segmenter = loaded.taking(loaded.spec.default)
    shot = SegmenterInput(PIXELS / np.float32(255), None if prompts is None else np.array(prompts, float))
    return segmenter.adapter.score([shot])[0].unpack()


def test_a_torch_module_comes_back_unchanged():
    class Halving(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm2d(3)

        def forward(self, images):
            small = torch.nn.functional.avg_pool2d(self.norm(images), 2).mean(dim=1, keepdim=True)
            return {"out": torch.cat([1 - small, small], dim=1)}

    module = Halving()
    assert find(audit(MASKS, module, **sweep("blur")))["value"] >= 0.96
    assert module.training
    assert not module.norm.running_mean.any()


def test_a_torch_module_that_takes_prompts():
    class Alike(torch.nn.Module):
        def forward(self, images, prompts):
            points = [own[0].long() for own in prompts]
            return [(image[0] == image[0, y, x]) for image, (x, y) in zip(images, points, strict=True)]

    assert find(audit(MASKS, Alike(), **PERFORMANCE))["value"] == 1


def test_onnx_of_a_fixed_size(tmp_path):
    onnx = pytest.importorskip("onnx")
    make, shape = onnx.helper, [1, 3, 96, 96]
    graph = make.make_graph(
        [make.make_node("ReduceMean", ["x"], ["y"], axes=[1])],
        "brightness",
        [make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [make.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 1, 96, 96])],
    )
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8), tmp_path / "m.onnx")
    assert find(audit(MASKS, tmp_path / "m.onnx", **PERFORMANCE))["value"] >= 0.96


def test_a_hugging_face_segmenter_agrees_with_its_own_processor(tmp_path):
    torch.manual_seed(0)
    config = transformers.SegformerConfig(
        num_encoder_blocks=1,
        depths=[1],
        hidden_sizes=[8],
        num_attention_heads=[1],
        sr_ratios=[1],
        decoder_hidden_size=8,
        initializer_range=1.0,
        id2label={0: "ground", 1: "cat", 2: "dog"},
    )
    model = transformers.SegformerForSemanticSegmentation(config).eval()
    processor = transformers.SegformerImageProcessorPil(size={"height": 64, "width": 64}, image_std=[0.1, 0.5, 0.9])
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    with torch.no_grad():
        answer = model(**processor(images=PIXELS, return_tensors="pt"))
    [wanted] = processor.post_process_semantic_segmentation(answer, [PIXELS.shape[:2]])
    assert len(wanted.unique()) > 1
    assert (segment(tmp_path) == wanted.numpy()).mean() > 0.98
    assert find(audit(MASKS, tmp_path, **PERFORMANCE), **{"class": "cat"})["n"] == 2


def tiny(kind):
    torch.manual_seed(0)
    parts = {
        "prompt_encoder_config": {"hidden_size": 32, "image_size": 64, "mask_input_channels": 4},
        "mask_decoder_config": {"hidden_size": 32, "mlp_dim": 16, "num_attention_heads": 2, "iou_head_hidden_dim": 8},
    }
    if kind == "sam":
        vision = {"hidden_size": 16, "output_channels": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
        vision |= {"image_size": 64, "num_pos_feats": 16, "global_attn_indexes": [0]}
        model = transformers.SamModel(transformers.SamConfig(vision_config=vision, **parts))
    else:
        backbone = {"hidden_size": 8, "embed_dim_per_stage": [8, 16, 32, 64], "blocks_per_stage": [1, 1, 1, 1]}
        backbone |= {"model_type": "sam2_hiera_det_model"}
        backbone |= {"image_size": [64, 64], "window_size_per_stage": [4, 2, 2, 2], "global_attention_blocks": []}
        vision = {"backbone_config": backbone, "backbone_channel_list": [64, 32, 16, 8], "fpn_hidden_size": 32}
        vision |= {"backbone_feature_sizes": [[16, 16], [8, 8], [4, 4]]}
        model = transformers.Sam2Model(transformers.Sam2Config(vision_config=vision, **parts))
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.3)
    return model.eval()


@pytest.mark.parametrize(
    ("name", "prompts"), [("input_points", [[[9.0, 5.0]], [[20.0, 18.0]]]), ("input_boxes", [[2.0, 3.0, 25.0, 20.0]])]
)
def test_sam_agrees_with_its_own_processor(name, prompts):
    model = tiny("sam")
    images = transformers.SamImageProcessorPil(size={"longest_edge": 64}, pad_size={"height": 64, "width": 64})
    given = transformers.SamProcessor(images)(images=PIXELS, return_tensors="pt", **{name: [prompts]})
    with torch.no_grad():
        answer = model(pixel_values=given["pixel_values"], **{name: given[name].float()})
    [masks] = images.post_process_masks(answer.pred_masks, given["original_sizes"], given["reshaped_input_sizes"])
    best = masks[torch.arange(len(masks)), answer.iou_scores[0].argmax(dim=1)].any(dim=0).numpy()
    flat = np.reshape(prompts, (len(prompts), -1))
    assert 0.05 < best.mean() < 0.95
    assert (segment(model, flat) == best).mean() > 0.98
    assert (segment(model, flat, union=True) == masks.flatten(0, 1).any(dim=0).numpy()).mean() > 0.98


def test_sam_2_encodes_an_image_once_for_all_its_instances(tmp_path):
    model, encoded = tiny("sam2"), []
    model.save_pretrained(tmp_path)
    model.vision_encoder.register_forward_hook(lambda *_: encoded.append(1))
    masks = [square() + square(12, 20, value=2)] * 2
    record = audit(masks, model, prompt="box", **PERFORMANCE)
    assert len(encoded) == 2 * 3  # Each image is answered, and asked twice more to test that the answer holds.
    assert find(audit(masks, tmp_path, prompt="box", **PERFORMANCE))["value"] == find(record)["value"]
    best, union = (segment(model, [[9, 5]], union) for union in (False, True))
    assert (union >= best).all()
    assert union.sum() > best.sum()

    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match="as a segmenter"):
        audit(masks, tmp_path)
