"""Segment Anything (Kirillov et al. 2023) and SAM 2 (Ravi et al. 2024), as Hugging Face has them.

SAM 2's own processor needs torchvision, so the image is prepared here. SAM keeps the image's proportions and pads it
to a square; SAM 2 stretches it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fourfold.models.adapter import Adapter
from fourfold.models.device import Placement
from fourfold.models.torch_module import evaluating
from fourfold.models.vision.pixels import IMAGENET
from fourfold.tasks.segmentation.segmenters import SegmenterInput, batched_by_shape

SAMS = {"sam": "SamModel", "sam2": "Sam2Model", "sam2_video": "Sam2Model"}
"""For each model type that a config names, the class that segments single images."""
_PROMPTS_AT_ONCE = 8


def normalised(images: Any, settings: Mapping[str, Any]) -> Any:
    mean = images.new_tensor(settings.get("image_mean") or IMAGENET.mean).reshape(-1, 1, 1)
    deviation = images.new_tensor(settings.get("image_std") or IMAGENET.std).reshape(-1, 1, 1)
    return (images - mean) / deviation


def stretched(images: Any, shape: Any) -> Any:
    from torch.nn.functional import interpolate

    return interpolate(images, shape, mode="bilinear", antialias=shape[0] < images.shape[2])


def adapt_sam(module: Any, settings: Mapping[str, Any], union: bool) -> Adapter:
    encoder = module.config.prompt_encoder_config
    weights = sum(weight.numel() for weight in module.vision_encoder.parameters())
    return Adapter(
        module.name_or_path or type(module).__name__,
        f"Hugging Face model ({type(module).__name__})",
        batched_by_shape(lambda shots: [_segment(module, shot, settings, union) for shot in shots]),
        native=module,
        placement=Placement(module.device),
        # Each weight meets each patch about once. Counting would take a pass, which is seconds.
        cost=float(weights * (encoder.image_size // encoder.patch_size) ** 2),
    )


def _segment(module: Any, shot: SegmenterInput, settings: Mapping[str, Any], union: bool) -> Any:
    """Return the union over the image's prompts of each one's best mask, or with `union` of all its masks."""
    import torch

    side = module.config.prompt_encoder_config.image_size
    height, width = shot.pixels.shape[:2]
    pads = module.config.model_type == "sam"
    resized = [side, side]
    if pads:
        resized = [max(int(length * side / max(height, width) + 0.5), 1) for length in (height, width)]
    prompts = np.asarray(shot.prompts)
    prompts = prompts * np.tile([resized[1] / width, resized[0] / height], prompts.shape[1] // 2)
    with evaluating(module), torch.no_grad():
        image = torch.tensor(shot.pixels, device=module.device).permute(2, 0, 1)[None]
        image = normalised(stretched(image, resized), settings)
        image = torch.nn.functional.pad(image, (0, side - resized[1], 0, side - resized[0]))
        embeddings = module.get_image_embeddings(image.to(module.dtype))
        mask = torch.zeros((height, width), dtype=torch.bool, device=module.device)
        for chunk in image.new_tensor(prompts).split(_PROMPTS_AT_ONCE):
            inputs = {"input_boxes": chunk[None]} if chunk.shape[1] == 4 else {"input_points": chunk[None, :, None]}
            output = module(image_embeddings=embeddings, multimask_output=True, **inputs)
            for candidates, predicted_ious in zip(output.pred_masks[0].float(), output.iou_scores[0], strict=True):
                logits = candidates[None] if union else candidates[None, None, predicted_ious.argmax()]
                if pads:
                    logits = stretched(logits, (side, side))[..., : resized[0], : resized[1]]
                mask |= (torch.nn.functional.interpolate(logits, (height, width), mode="bilinear")[0] > 0).any(dim=0)
    return mask.cpu().numpy()
