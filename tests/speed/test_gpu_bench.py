"""The GPU benchmark's own machinery. Nothing here is timed."""

import bench
import gpu
import pytest
import torch


def test_without_a_gpu_it_says_so_and_measures_nothing(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(bench, "run_all", lambda cases, smoke, folder: ran.extend(cases) or {})
    ran = []
    monkeypatch.setattr("sys.argv", ["gpu.py"])
    assert "needs an NVIDIA GPU" in gpu.main() and not ran
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
        next(gpu.attack(smoke=False))
    monkeypatch.setattr("sys.argv", ["gpu.py", "--smoke"])
    assert gpu.main() == 0 and [bench.CASES[name].code for name in ran] == ["gpu.attack", "gpu.audit"]


def test_the_budget_and_the_busy_share_by_hand():
    assert gpu.halfway_budget(lambda epsilon: epsilon < 0.3 / 255, 8) == pytest.approx(0.3 / 255, rel=0.02)
    assert gpu.busy_share({"long": (6, [1, 0.5]), "short": (3, [0.5]), "unsampled": (1, [])}) == pytest.approx(0.6)
