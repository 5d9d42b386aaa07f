"""Which way is better for a metric: as it states, as its name had it in format 1, or as its band implies."""

import gzip
import json

import pytest
from planted import ROOT, decisions

import fourfold
from fourfold.api import Audit
from fourfold.core.registry import variants
from fourfold.policy.judge import judge
from fourfold.record.directions import add_format_1_directions, format_1_direction
from fourfold.record.finding import Metric
from fourfold.record.gaps import Disparities

TABLE = decisions(3000)
TABLE["spoiled"] = TABLE.approved.where((TABLE.sex == "male") | (TABLE.index % 3 > 0), 1 - TABLE.repaid)


@pytest.fixture(scope="module")
def records():
    """The second model is much less accurate, for women only."""
    options = {"label": "repaid", "protected": "sex", "only": "performance,fairness.groups"}
    return [fourfold.audit(TABLE, decision=column, **options)._record for column in ("approved", "spoiled")]


def redeclared(record, name, direction):
    """The record, as if its checks had called accuracy `name` and given it this direction."""

    def renamed(metric):
        return name + metric.removeprefix("accuracy") if metric.startswith("accuracy") else metric

    checks = []
    for run in record.checks:
        metrics = {renamed(key): metric for key, metric in run.metrics.items()}
        checks.append(run.model_copy(update={"metrics": metrics | {name: Metric(title=name, direction=direction)}}))
    findings = [finding.model_copy(update={"metric": renamed(finding.metric)}) for finding in record.findings]
    return judge(record.model_copy(update={"checks": checks, "findings": findings}), record.policy)


@pytest.mark.parametrize(
    ("name", "direction", "expected"),
    [
        ("hit_rate", "higher", ["worse"]),
        ("hit_rate", "lower", ["better"]),
        ("hit_rate", 1.0, ["worse"]),
        ("hit_rate", 0.0, ["better"]),
        ("hit_rate", None, []),
        ("accuracy", None, ["worse"]),
        ("accuracy", "lower", ["better"]),
    ],
)
def test_a_comparison_goes_by_the_stated_direction_and_else_by_the_name(records, name, direction, expected):
    changes = fourfold.compare(*(Audit(redeclared(record, name, direction)) for record in records)).changes
    assert changes.filter(check="performance.overall", metric=name)["direction"].to_list() == expected


@pytest.mark.parametrize(
    ("direction", "worse"), [("higher", {"sex": "female"}), ("lower", {"sex": "male"}), (None, None)]
)
def test_the_direction_says_which_group_fares_worse(records, direction, worse):
    record = redeclared(records[1], "hit_rate", direction)
    [finding] = [finding for finding in record.findings if finding.metric == "hit_rate_difference"]
    gap = Disparities(record, record.policy).of(finding)
    assert (gap and gap.worse.group) == worse


def test_the_metrics_of_format_1_get_their_directions():
    fields = json.loads(gzip.decompress((ROOT / "tests/released/1/records/table.json.gz").read_bytes()))
    add_format_1_directions(fields)
    metrics = {
        (run["id"], name): Metric.model_validate(metric).direction
        for run in fields["checks"]
        for name, metric in run["metrics"].items()
    }
    assert metrics["performance.overall", "accuracy"] == "higher"
    assert metrics["privacy.membership", "auc"] == metrics["fairness.groups", "fpr"] == "lower"
    assert metrics["fairness.groups", "selection_rate"] is None


@pytest.mark.parametrize("checks", [None, 3, [3], [{"id": "a", "metrics": []}], [{"id": "a", "metrics": {"auc": 3}}]])
def test_a_damaged_record_is_left_for_validation(checks):
    fields = {"checks": checks}
    before = json.dumps(fields)
    add_format_1_directions(fields)
    assert json.dumps(fields) == before


def test_fourfolds_own_metrics_state_their_directions():
    for check in variants():
        for name, metric in check.metrics.items():
            assert format_1_direction(check.id, name) in (None, metric.direction), (check.id, name)
