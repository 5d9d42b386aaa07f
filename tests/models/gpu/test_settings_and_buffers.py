"""What fourfold does to the user's torch settings and module, and how batches shrink."""

import gc
import json
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from fourfold.errors import ModelError
from fourfold.models import batch_limit
from fourfold.models.batch_limit import BatchLimit
from fourfold.models.torch_module import evaluating, predict

SETTINGS = """
import json, torch
from fourfold.models.precision import own_precision
backends, cudnn, matmul = torch.backends, torch.backends.cudnn, torch.backends.cuda.matmul
def read(name):
    try:
        return eval(name)
    except (RuntimeError, AttributeError):
        return None
def state():
    older = ["cudnn.allow_tf32", "matmul.allow_tf32", "torch.get_float32_matmul_precision()", "cudnn.benchmark"]
    newer = [f"{operation}.fp32_precision" for operation in ("matmul", "cudnn.conv", "cudnn.rnn")]
    return {name: read(name) for name in older + newer}
changes = ["pass", "torch.set_float32_matmul_precision('medium')", "torch.set_float32_matmul_precision('highest')"]
changes += ["matmul.allow_tf32 = cudnn.benchmark = True", "matmul.allow_tf32 = cudnn.allow_tf32 = False"]
if hasattr(backends, "fp32_precision"):
    changes += ["cudnn.conv.fp32_precision = 'tf32'"]
    changes += ["matmul.fp32_precision = 'none'; backends.fp32_precision = 'tf32'"]
found = []
for change in changes:
    exec(change)
    before = state()
    try:
        with own_precision(torch.device("cuda")):
            inside = state()
            1 / 0
    except ZeroDivisionError:
        found.append([before, inside, state()])
print(json.dumps(found))
"""


def test_tf32_is_off_however_it_was_turned_on_and_every_setting_is_restored():
    """In a process of its own, since torch cannot be told to forget that its newer switches were used."""
    ran = subprocess.run([sys.executable, "-c", SETTINGS], capture_output=True, check=True, text=True)
    found = json.loads(ran.stdout)
    assert len(found) >= 5 and found[0][0]["cudnn.allow_tf32"] and found[3][0]["matmul.allow_tf32"]
    for before, inside, after in found:
        assert after == before
        assert not {"tf32", "high", "medium", True} & set(inside.values())
        assert all(inside[name] is not None for name in before if before[name] is not None)


class Reads(TorchFunctionMode):
    """Counts the copies and comparisons of tensors."""

    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.count += func.__name__ in ("clone", "equal") or bool(kwargs and kwargs.get("copy"))
        return func(*args, **(kwargs or {}))


class Observer(nn.Module):
    """Writes to its buffer only for a batch of three, in one of two ways."""

    def __init__(self, how):
        super().__init__()
        self.how = how
        self.register_buffer("seen", torch.zeros(1))

    def forward(self, x):
        if len(x) == 3:
            {"in place": lambda: self.seen.add_(1), "replaced": lambda: setattr(self, "seen", self.seen + 1)}[
                self.how
            ]()
        return x


def test_buffers_are_not_copied_after_the_first_calls():
    module, counts = nn.Sequential(nn.BatchNorm1d(2), nn.BatchNorm1d(2)), []
    for _ in range(6):
        with Reads() as reads:
            predict(module, np.ones((4, 2)))
        counts.append(reads.count)
    assert counts == [12, 12, 0, 0, 0, 0] and module.training


@pytest.mark.parametrize("how", ["in place", "replaced"])
def test_a_late_write_is_undone_and_the_users_own_is_kept(how):
    module = Observer(how)
    for rows in (1, 1, 1):
        predict(module, np.ones((rows, 2)))
    module.seen.fill_(7)
    for rows in (3, 1, 3):
        predict(module, np.ones((rows, 2)))
        assert module.seen.item() == 7


def test_statistics_that_change_without_a_trace_are_restored_on_every_call():
    class AlwaysTraining(nn.BatchNorm1d):
        def forward(self, x):
            return nn.functional.batch_norm(x, self.running_mean, self.running_var, training=True)

    module = AlwaysTraining(2)
    for _ in range(5):
        predict(module, np.arange(8.0).reshape(4, 2))
        assert not module.running_mean.any()


def test_a_module_stays_in_evaluation_mode_until_its_last_thread_is_done_and_is_not_kept_alive():
    module = nn.BatchNorm1d(2)
    with evaluating(module):
        other = threading.Thread(target=predict, args=(module, np.ones((2, 2))))
        other.start()
        other.join()
        assert not module.training
    assert module.training
    reference = weakref.ref(module)
    del module
    gc.collect(0)
    assert reference() is None


@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")],
)
@pytest.mark.parametrize("fitting", [1, 3, 8, 40])
def test_every_example_is_done_once_and_in_order_whatever_fits(monkeypatch, error, fitting):
    monkeypatch.setattr(batch_limit.gc, "collect", lambda: None)

    def work(rows):
        if rows.stop - rows.start > fitting:
            raise ModelError("the model raised") from error
        return list(range(rows.start, rows.stop))

    limit = BatchLimit()
    assert [row for rows in limit.map(work, 50) for row in rows] == list(range(50))
    assert fitting / 2 < limit.size <= fitting


@pytest.mark.parametrize(
    ("error", "tries"), [(RuntimeError("shapes differ"), 1), (torch.OutOfMemoryError("out of memory"), 4)]
)
def test_an_error_that_no_smaller_batch_mends_is_raised_and_leaves_the_limit(monkeypatch, error, tries):
    monkeypatch.setattr(batch_limit.gc, "collect", lambda: None)
    limit, sizes = BatchLimit(8), []

    def work(rows):
        sizes.append(rows.stop)
        raise error

    with pytest.raises(type(error)):
        list(limit.map(work, 50))
    assert sizes == [8, 4, 2, 1][:tries] and limit.size == 8
