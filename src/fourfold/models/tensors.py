"""Blocks of pixels, which are NumPy arrays on a CPU and torch tensors on a GPU.

The two libraries share enough names that a loop is written once, with `library`. What is known of each image as one
number, such as its budget or its margin, stays in NumPy on the host. Nothing here imports torch for a NumPy array.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fourfold.stats.arrays import Floats

Block = Any
"""A NumPy array, or a tensor on a device. Its floats are single precision, since Apple's GPUs have no double."""


def is_tensor(block: object) -> bool:
    return hasattr(block, "detach")


def library(block: Block) -> Any:
    """Return the module whose functions take this block: torch or NumPy."""
    return sys.modules["torch"] if is_tensor(block) else np


def to_device(array: Any, device: Any) -> Block:
    """Return a NumPy array as a tensor on the device, or as it is if the device is None."""
    if device is None:
        return array
    import torch

    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)


def beside(block: Block, array: Any) -> Block:
    """Return a NumPy array in the same place as the block, so that the two can be combined."""
    return to_device(array, block.device if is_tensor(block) else None)


def to_host(block: Block) -> Any:
    """Return a block as a NumPy array. From a device, that waits for all the work that is queued there."""
    if not is_tensor(block):
        return block
    tensor = block.detach().cpu()
    is_half_precision = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_half_precision else tensor).numpy()


def copied(block: Block) -> Block:
    return block.clone() if is_tensor(block) else block.copy()


def concatenate(blocks: Sequence[Block]) -> Block:
    """Return the blocks joined along their first axis. A single one is not copied."""
    return blocks[0] if len(blocks) == 1 else library(blocks[0]).concatenate(blocks)


def stack(examples: Sequence[Any]) -> Block:
    """Return a new block of single examples, which need not be arrays."""
    return library(examples[0]).stack(examples) if is_tensor(examples[0]) else np.array(examples)


def flat(block: Block) -> Block:
    """Return the block with one row of values for each image."""
    return block.reshape(len(block), -1)


def peaks(block: Block) -> Floats:
    """Return each image's largest absolute value."""
    return np.asarray(to_host(library(block).amax(abs(flat(block)), axis=1)), np.float64)


def dot_products(first: Block, second: Block) -> Floats:
    """Return the sum of each image's products."""
    if is_tensor(first):
        return np.asarray(to_host(flat(first * second).sum(axis=1)), np.float64)
    return np.asarray(np.einsum("ij,ij->i", flat(first), flat(second), dtype=np.float64))


def lengths(block: Block) -> Floats:
    """Return each image's Euclidean length."""
    if not is_tensor(block):
        return np.sqrt(dot_products(block, block))
    # In a device's single precision, the squares of a faint gradient would all round to 0.
    scales = peaks(block)
    scaled = flat(block) / beside(block, np.where(scales > 0, scales, 1).astype(np.float32)[:, None])
    return scales * np.sqrt(dot_products(scaled, scaled))
