"""Segment Anything (Kirillov et al. 2023) and SAM 2 (Ravi et al. 2024), as Hugging Face has them.

SAM 2's own processor needs torchvision, so the image is prepared here. SAM keeps the image's proportions and pads it
to a square; SAM 2 stretches it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fourfold.models.adapter import Adapter
from fourfold.models.torch_module import evaluating
from fourfold.models.vision.pixels import IMAGENET
from fourfold.tasks.segmentation.segmenters import Shot, batched_by_shape

SAMS = {"sam": "SamModel", "sam2": "Sam2Model", "sam2_video": "Sam2Model"}
"""By the kind that a config names, the class that segments single images."""
_USUAL = {"image_mean": IMAGENET.mean, "image_std": IMAGENET.std}
_PROMPTS_AT_ONCE = 8


def normalised(images: Any, how: Mapping[str, Any]) -> Any:
    mean, deviation = (images.new_tensor(how.get(key) or usual).reshape(-1, 1, 1) for key, usual in _USUAL.items())
    return (images - mean) / deviation


def stretched(images: Any, shape: Any) -> Any:
    from torch.nn.functional import interpolate

    return interpolate(images, shape, mode="bilinear", antialias=shape[0] < images.shape[2])


def adapt_sam(module: Any, how: Mapping[str, Any], union: bool) -> Adapter:
    encoder = module.config.prompt_encoder_config
    weights = sum(weight.numel() for weight in module.vision_encoder.parameters())
    return Adapter(
        module.name_or_path or type(module).__name__,
        f"Hugging Face model ({type(module).__name__})",
        batched_by_shape(lambda shots: [_segment(module, shot, how, union) for shot in shots]),
        native=module,
        # Each weight meets each patch about once. Counting would take a pass, which is seconds.
        cost=float(weights * (encoder.image_size // encoder.patch_size) ** 2),
    )


def _segment(module: Any, shot: Shot, how: Mapping[str, Any], union: bool) -> Any:
    import torch

    side, (height, width) = module.config.prompt_encoder_config.image_size, shot.pixels.shape[:2]
    longest, pads = max(height, width), module.config.model_type == "sam"
    inner = [max(int(own * side / longest + 0.5), 1) if pads else side for own in (height, width)]
    prompts = np.asarray(shot.prompts)
    prompts = prompts * np.tile([inner[1] / width, inner[0] / height], prompts.shape[1] // 2)
    with evaluating(module), torch.no_grad():
        image = torch.tensor(shot.pixels, device=module.device).permute(2, 0, 1)[None]
        image = normalised(stretched(image, inner), how)
        image = torch.nn.functional.pad(image, (0, side - inner[1], 0, side - inner[0]))
        embeddings = module.get_image_embeddings(image.to(module.dtype))
        found = torch.zeros((height, width), dtype=torch.bool, device=module.device)
        for some in image.new_tensor(prompts).split(_PROMPTS_AT_ONCE):
            given = {"input_boxes": some[None]} if some.shape[1] == 4 else {"input_points": some[None, :, None]}
            answer = module(image_embeddings=embeddings, multimask_output=True, **given)
            for maps, scores in zip(answer.pred_masks[0].float(), answer.iou_scores[0], strict=True):
                logits = maps[None] if union else maps[None, None, scores.argmax()]
                logits = stretched(logits, (side, side))[..., : inner[0], : inner[1]] if pads else logits
                found |= (torch.nn.functional.interpolate(logits, (height, width), mode="bilinear")[0] > 0).any(dim=0)
    return found.cpu().numpy()
