"""An audit of a task that the outputs have never heard of is drawn, judged again and compared."""

import pytest
from rich.console import Console

import fourfold
from fourfold.api import Audit
from fourfold.policy.judge import judge
from fourfold.policy.load import PRESETS, load_policy
from fourfold.policy.redaction import redact
from fourfold.record.audit import CheckRun, DataRecord, Measurements, ModelRecord, Outcome, Protected
from fourfold.record.basis import contrast, sample_mean
from fourfold.record.finding import Finding, Metric
from fourfold.record.premise import Premise
from fourfold.record.reading import Reading
from fourfold.report import terminal
from fourfold.report.formats import FORMATS

OF_SELECTION_RATES = ("ll144", "adverse-impact")


def finding(check, metric, basis, **fields):
    value, low, high = basis.interval(0.05)
    return Finding(check=check, metric=metric, value=value, low=low, high=high, n=500, basis=basis, **fields)


def tracking(idf1):
    """An audit of an object tracker, which does worse by night."""
    day, night = {"light": "day"}, {"light": "night"}
    by_day, by_night = sample_mean(0.8, 0.01, 500), sample_mean(0.4, 0.01, 500)
    gap = contrast("ratio", by_night, by_day)
    metrics = {
        "performance.overall": {"idf1": Metric(title="Identity F1", direction="higher")},
        "fairness.groups": {
            "quality": Metric(title="Mean quality", unit="number", direction="higher"),
            "quality_ratio": Metric(title="Mean quality ratio", unit="ratio"),
        },
    }
    measurements = Measurements(
        title="Audit of a tracker",
        created="2026-01-01T00:00:00+00:00",
        modality="tracking",
        input_kind="video",
        versions={"fourfold": fourfold.__version__},
        settings={},
        data=DataRecord(reading=Reading(name="clips.csv"), rows=1000, columns=3),
        model=ModelRecord(name="tracker", kind="function", output="object", features=["clip"]),
        outcome=Outcome(task="tracking", kind="quality"),
        protected=[Protected(name="light", groups=[("day", 500), ("night", 500)])],
        premises=[Premise(id="independent", status="given", sentence="Each row is another clip.")],
        checks=[CheckRun(id=name, title=name, question="", status="done", metrics=metrics[name]) for name in metrics],
        findings=[
            finding("performance.overall", "idf1", sample_mean(idf1, 0.01, 1000)),
            finding("fairness.groups", "quality", by_day, group=day, share=0.5),
            finding("fairness.groups", "quality", by_night, group=night, share=0.5),
            finding("fairness.groups", "quality_ratio", gap, group=night, reference=day, share=0.5),
        ],
    )
    return Audit(judge(measurements, load_policy("default")))


@pytest.mark.parametrize("name", [name for name in FORMATS if name not in OF_SELECTION_RATES])
def test_it_is_drawn_in_every_format(name):
    assert "The night group is worse off" in tracking(0.7).report(name)


@pytest.mark.parametrize("name", OF_SELECTION_RATES)
def test_a_format_of_selection_rates_says_that_there_are_none(name):
    with pytest.raises(fourfold.InputError, match="this audit is of graded outputs"):
        tracking(0.7).report(name)


def test_the_first_screen_shows_its_own_measure_of_performance(capsys):
    audit = tracking(0.7)
    terminal.summarise(audit._record, Console(width=200))
    assert "Identity F1: 70.0%" in capsys.readouterr().out
    assert "Identity F1" in audit.report(audience="summary")


@pytest.mark.parametrize("preset", PRESETS)
def test_it_is_saved_redacted_and_judged_again(preset, tmp_path):
    Audit(redact(tracking(0.7)._record)).save(tmp_path)
    again = fourfold.load(tmp_path).judge(preset)
    assert again.to_dict()["policy"]["name"] == preset and len(again.findings) == 4


def test_its_own_measure_of_performance_counts_in_a_comparison():
    assert not fourfold.compare(tracking(0.7), tracking(0.8)).regressed
    comparison = fourfold.compare(tracking(0.7), tracking(0.6))
    assert comparison.regressed
    assert comparison.changes.filter(direction="worse", counts=True)["metric"].to_list() == ["idf1"]
