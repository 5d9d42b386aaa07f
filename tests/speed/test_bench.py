"""The speed benchmark's own machinery. Nothing here is timed."""

import itertools

import bench
import figures
import model_clock
import pytest
from harness import ROOT, Timing
from results import race, row, target

CASES = """
import os
from results import row, target
def fine(smoke):
    yield target("speed", 3, least=2)
    yield target("memory", 3, most=2)
def raises(smoke):
    yield row("Early", {"kept": "a|b"})
    raise ValueError("no data")
def dies(smoke):
    os._exit(9)
"""


def test_a_failing_case_is_reported_and_loses_nothing(tmp_path, monkeypatch):
    (tmp_path / "planted_cases.py").write_text(CASES)
    monkeypatch.chdir(tmp_path)
    cases = {name: bench.Case(f"planted_cases.{name}", "", timed=name != "fine") for name in ("raises", "dies", "fine")}
    said = figures.markdown(bench.run_all(cases, True, tmp_path / "results"))
    assert "1 of 2 targets are met" in said
    assert "| `fine` | speed | at least 2 | 3 | yes |\n| `fine` | memory | at most 2 | 3 | **no** |" in said
    assert "**Case `raises` failed**" in said and "ValueError: no data" in said and "| a\\|b |" in said
    assert "**Case `dies` failed**" in said and "status 9" in said


def test_an_interrupted_case_is_no_success(tmp_path):
    bench.keep(tmp_path / "case.jsonl", target("speed", 3, least=2))
    assert "stopped" in figures.read(tmp_path / "case.jsonl").problem


@pytest.mark.parametrize(
    ("aim", "ratio", "spread", "met"),
    [
        ({"faster": 5}, "6.0 times as fast", "2.50 to 20", "yes"),
        ({"faster": 7}, "6.0 times as fast", "2.50 to 20", "**no**"),
        ({"within": 0.1}, "0.17 times as long", "0.05 to 0.40", "**no**"),
    ],
)
def test_a_race_by_hand(aim, ratio, spread, met):
    raced, judged = (
        each["cells"] for each in race("work", Timing([1, 2, 4], 1), "peer", Timing([10, 12, 20], 1), **aim)
    )
    assert (raced["ratio"], raced["spread"], judged["met"]) == (ratio, spread, met)


def test_rewriting_the_figures_keeps_the_prose(tmp_path):
    page, before = tmp_path / "figures.md", (ROOT / "docs" / "figures.md").read_text(encoding="utf-8")
    page.write_text(before, encoding="utf-8")
    for cell in ("first", "second"):
        figures.rewrite(page, {"case": figures.Result([row("Title", {"head": cell})], "a machine", None)})
    after = page.read_text(encoding="utf-8")
    assert "| second |" in after and "| first |" not in after
    assert after.startswith(before.split(figures.START)[0]) and after.endswith(before.split(figures.END)[1])


def test_the_clock_counts_nested_calls_once_and_nothing_between(monkeypatch):
    class Model:
        def inner(self):
            pass

        def outer(self):
            self.inner()

    ticks, clock = itertools.count(), model_clock.Clock()
    clock.watch(Model, "inner", "outer")
    with monkeypatch.context() as patch:
        patch.setattr(model_clock.time, "perf_counter", lambda: next(ticks))
        Model().outer()
        Model().inner()
    assert clock.seconds == 3 + 1
