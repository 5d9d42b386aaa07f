"""Running a torch detector, with the gradient of its boxes' scores. Its tensors stay on its device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.models.device import device_of
from fourfold.models.torch_module import evaluating
from fourfold.models.vision.network import Network, channels_first
from fourfold.record.pixels import PixelFormat
from fourfold.stats.arrays import Floats
from fourfold.tasks.detection.boxes import RawDetections
from fourfold.tasks.detection.detectors.outputs import Output, read_outputs

Weigh = Callable[[RawDetections], Floats]
"""A function that gives each of an image's boxes a weight."""


def weighted_gradient(module: Any, detect: Callable[[Any], Output], image: Any, weigh: Weigh) -> Any:
    """Return the gradient of the weighted sum of an image's scores by its pixels, or zeros if they have none.

    This is a detector's `Adapter.gradient`. The image is a tensor (height, width, 3) on the module's device.
    """
    import torch

    gradient = None
    with evaluating(module), torch.inference_mode(False), torch.enable_grad():
        pixels = image.detach().requires_grad_()
        output = detect(pixels)
        weights = weigh(output.raw())
        if getattr(output.scores, "requires_grad", False) and weights.any():
            scores = output.scores.flatten()
            try:
                (gradient,) = torch.autograd.grad(scores, pixels, scores.new_tensor(weights), allow_unused=True)
            except RuntimeError as error:
                if "not implemented" not in str(error):
                    raise
    return torch.zeros_like(image) if gradient is None else gradient.nan_to_num()


def weights_dtype(module: Any) -> Any:
    import torch

    return next((weight.dtype for weight in module.parameters() if weight.is_floating_point()), torch.float32)


@dataclass(frozen=True)
class TorchDetector:
    """A module that takes a batch with channels first, or as torchvision's scripted ones do, a list of images."""

    module: Any
    pixels: PixelFormat
    fixed_shape: Shape | None

    def score(self, images: Pixels) -> list[RawDetections]:
        import torch

        with evaluating(self.module), torch.no_grad():
            outputs = self._detect(torch.tensor(images, device=device_of(self.module)))
        return [output.raw() for output in outputs]

    def gradient(self, image: Any, weigh: Weigh) -> Any:
        """Return `weighted_gradient`. The image has its own size, and `weigh` is told how its boxes scale to that."""
        import torch

        height, width = self.fixed_shape or image.shape[:2]
        scales = image.shape[1] / width, image.shape[0] / height

        def detect(pixels: Any) -> Output:
            planes = pixels.permute(2, 0, 1)[None]
            if self.fixed_shape:
                planes = torch.nn.functional.interpolate(planes, self.fixed_shape, mode="bicubic", antialias=True)
            return self._detect(planes.permute(0, 2, 3, 1))[0]

        return weighted_gradient(self.module, detect, image, lambda raw: weigh(raw.scaled(scales)))

    def cost(self, shape: Shape) -> float:
        return Network(self.module, call=_call).cost(self.fixed_shape or shape)

    def _detect(self, images: Any) -> list[Output]:
        black = self.pixels.apply(np.zeros(3, np.float32))
        gain = self.pixels.apply(np.ones(3, np.float32)) - black
        ordered = images.flip(-1) if self.pixels.order == "bgr" else images
        inputs = channels_first(ordered * images.new_tensor(gain) + images.new_tensor(black))
        return read_outputs(_call(self.module, inputs.to(weights_dtype(self.module))), len(images), inputs.shape[2:])


def _call(module: Any, inputs: Any) -> Any:
    schema = getattr(module.forward, "schema", None)
    takes_list = schema is not None and str(schema.arguments[1].type).startswith("List")
    return module(list(inputs) if takes_list else inputs)
