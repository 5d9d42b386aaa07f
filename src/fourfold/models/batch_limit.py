"""Batches that shrink when a device runs out of memory."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

R = TypeVar("R")


@dataclass
class BatchLimit:
    """The most that one batch may hold, in examples or in tokens. It only decides how work is cut, never how much."""

    size: int = sys.maxsize

    def map(self, work: Callable[[slice], R], count: int, lengths: Sequence[int] | None = None) -> Iterator[R]:
        """Yield what `work` gives for consecutive slices of `count` examples.

        A slice that runs out of memory is tried again at about half its size, and the limit stays that low. So `work`
        must be safe to repeat. With `lengths`, the longest first, the limit counts each slice's padded tokens.
        """
        start = 0
        last_good_size = self.size
        while start < count:
            length = 1 if lengths is None else lengths[start]
            taken = min(max(self.size // length, 1), count - start)
            try:
                result = work(slice(start, start + taken))
            except Exception as error:
                if taken == 1 or not is_out_of_memory(error):
                    # The batch's size was not at fault, and the caller may yet free memory of its own.
                    self.size = last_good_size
                    raise
            else:
                last_good_size = self.size
                start += taken
                yield result
                continue
            # The traceback held the failed batch's tensors, so they can be freed only outside the except clause.
            gc.collect()
            self.size = length * power_of_two(taken - 1)


def power_of_two(most: float) -> int:
    """Return the largest power of two that is at most this, and at least 1."""
    return 1 << max(int(most).bit_length() - 1, 0)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether a device's lack of memory caused the error.

    Only the message tells: Apple's GPUs and TorchScript raise a plain `RuntimeError`, and cuBLAS has its own word.
    """
    if error is None:
        return False
    is_direct = isinstance(error, RuntimeError) and any(
        sign in str(error) for sign in ("out of memory", "ALLOC_FAILED")
    )
    return is_direct or is_out_of_memory(error.__cause__)
