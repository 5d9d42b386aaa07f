"""Hugging Face detectors, by name or from a folder, with their own image processors."""

from dataclasses import dataclass, field
from typing import Any

from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import as_bytes
from fourfold.models.formats.hugging_face import load_image_processor
from fourfold.models.registry import Head
from fourfold.models.torch_module import evaluating
from fourfold.models.vision.network import Network, blank_images
from fourfold.models.vision.processor import Preprocess, imitate
from fourfold.tasks.detection.boxes import RawDetections
from fourfold.tasks.detection.detectors.networks import Weigh, weighted_gradient, weights_dtype
from fourfold.tasks.detection.detectors.outputs import Output

_RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
}


def _without_timm(config: Any) -> dict[str, Any]:
    """Put transformers' own ResNet in the place of timm's, and return the options that rename its weights.

    It is the same network. DETR's checkpoints name timm's, which would need two more libraries.
    """
    from transformers import ResNetConfig

    backbone: Any = getattr(config, "backbone_config", None)
    is_timm = getattr(backbone, "model_type", None) == "timm_backbone"
    if not is_timm or backbone.backbone not in _RESNETS or getattr(config, "dilation", False):
        return {}
    layer_type, depths = _RESNETS[backbone.backbone]
    widths = [(256 if layer_type == "bottleneck" else 64) * 2**stage for stage in range(4)]
    config.backbone_config = ResNetConfig(layer_type=layer_type, depths=depths, hidden_sizes=widths)
    config.backbone_config.set_output_features_output_indices(None, list(backbone.out_indices))
    names = {
        r"model\.conv1\.": "model.embedder.embedder.convolution.",
        r"model\.bn1\.": "model.embedder.embedder.normalization.",
    }
    parts = {"downsample\\.0": "shortcut.convolution", "downsample\\.1": "shortcut.normalization"}
    for layer in range(3):
        parts[f"conv{layer + 1}"] = f"layer.{layer}.convolution"
        parts[f"bn{layer + 1}"] = f"layer.{layer}.normalization"
    for stage in range(4):
        for theirs, ours in parts.items():
            names[rf"layer{stage + 1}\.(\d+)\.{theirs}\."] = rf"encoder.stages.{stage}.layers.\1.{ours}."
    return {"key_mapping": names}


HEAD = Head("a detector", lambda config: "AutoModelForObjectDetection", load_image_processor, "float32", _without_timm)


@dataclass(frozen=True)
class PretrainedDetector:
    """A model with its processor. It sees one image at a time, so that no padding depends on the batch."""

    module: Any
    processor: Any
    _imitations: dict[Shape, Preprocess | None] = field(default_factory=dict)

    @property
    def class_names(self) -> dict[str, str]:
        names = {str(label): str(name) for label, name in (self.module.config.id2label or {}).items()}
        return {} if all(name.startswith("LABEL_") for name in names.values()) else names

    def score(self, images: Pixels) -> list[RawDetections]:
        import torch

        with evaluating(self.module), torch.no_grad():
            return [self._boxes(self.module(**self._inputs(image)), image.shape[:2]).raw() for image in images]

    def gradient(self, image: Any, weigh: Weigh) -> Any:
        """Return `weighted_gradient`, through a copy of the processor in torch. It is 0 where there can be none."""
        shape = image.shape[0], image.shape[1]
        if shape not in self._imitations:
            self._imitations.clear()
            self._imitations[shape] = imitate(self.processor, shape)
        if (preprocess := self._imitations[shape]) is None:
            return 0 * image

        def detect(pixels: Any) -> Output:
            values = preprocess(pixels[None]).to(weights_dtype(self.module))
            return self._boxes(self.module(pixel_values=values), shape)

        return weighted_gradient(self.module, detect, image, weigh)

    def cost(self, shape: Shape) -> float:
        inputs = self._inputs(blank_images(1, shape)[0])
        return Network(self.module, call=lambda module, _: module(**inputs)).cost(shape)

    def _inputs(self, image: Pixels) -> Any:
        from PIL import Image

        inputs = self.processor(images=[Image.fromarray(as_bytes(image))], return_tensors="pt")
        return inputs.to(self.module.device, weights_dtype(self.module))

    def _boxes(self, outputs: Any, shape: Shape) -> Output:
        [found] = self.processor.post_process_object_detection(outputs, threshold=0.0, target_sizes=[shape])
        return Output(found["boxes"], found["scores"], found["labels"])
