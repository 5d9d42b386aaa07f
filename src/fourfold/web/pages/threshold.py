"""An audit at another decision threshold, from the score histograms in its record.

They count each group's scores by true outcome, which is all that the group measures need. Nothing else can follow, so
the result may fail and never passes.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from fourfold.checks.fairness.comparison import Grouping
from fourfold.checks.fairness.inequality import measure_inequality
from fourfold.checks.fairness.rates import Rule, measure_class
from fourfold.core.job import Result
from fourfold.data.attributes import Attribute
from fourfold.data.dataset import Dataset
from fourfold.data.roles import Roles
from fourfold.data.tally import UNKNOWN, Tally
from fourfold.data.target import Target
from fourfold.record.audit import CheckRun, Record
from fourfold.record.evidence import Curve, Histogram
from fourfold.record.finding import Finding, group_name
from fourfold.record.premise import Premise
from fourfold.stats.sampling import generator

_CHECK = "fairness.groups"
_WHATEVER_THE_CUT = ("group_share", "auc", "calibration", "observed_over_expected", "scoring_rate")


@dataclass(frozen=True)
class _Counted:
    """As much of a `Dataset` as the group measures read."""

    roles: Roles
    target: Target
    attributes: list[Attribute]
    references: dict[str, int]
    tally: Tally
    premises: list[Premise]


def _histograms(record: Record) -> list[Histogram]:
    evidence = (shown for run in record.checks if run.id == _CHECK for shown in run.evidence)
    return [s for s in evidence if isinstance(s, Histogram) and s.series and "truth" in s.series[0].params]


def thresholds(record: Record) -> list[float]:
    """Return those that the record can be cut at.

    The histograms would give no honest intervals for weighted or clustered rows, hold no row whose blank stands for a
    decision, and are cut from above.
    """
    outcome, settings = record.outcome, record.settings
    several = any("threshold" in finding.params for finding in record.findings if finding.check == _CHECK)
    unfit = outcome.weight or outcome.person or several or outcome.favorable is None
    unfit = unfit or settings.get("score_order") == "lower" or settings.get("blank_decision") not in (None, "skip")
    found = [] if unfit else _histograms(record)
    return found[0].edges[1:-1] if found else []


def at_threshold(record: Record, threshold: float) -> Record:
    """Return the record to be judged again, which is the same one if no decision changes.

    `threshold` is one of `thresholds`.
    """
    if record.settings.get("threshold") == [threshold]:
        return record
    run = record.check(_CHECK)
    findings = [
        finding
        for finding in record.findings
        if finding.check == _CHECK and len(finding.group) < 2 and finding.metric.startswith(_WHATEVER_THE_CUT)
    ]
    for place, histogram in enumerate(_histograms(record)):
        findings += _measure(record, _count(record, histogram, threshold), with_everyone=place == 0)
    if _decides_alike(record, findings):
        return record
    moved = [
        s.model_copy(update={"marks": [threshold]}) if isinstance(s, Curve) and s.marks else s for s in run.evidence
    ]
    warning = (
        f"These numbers are for a threshold of {threshold:g}. Intersections and other checks were not measured again."
    )
    own = run.model_copy(update={"evidence": moved, "warnings": []})
    return record.model_copy(
        update={
            "checks": [own if each is run else _not_again(each) for each in record.checks],
            "findings": [finding for finding in findings if finding.metric in run.metrics],
            "settings": record.settings | {"threshold": [threshold], "top": []},
            "model": record.model and record.model.model_copy(update={"threshold": threshold}),
            "outcome": record.outcome.model_copy(update={"decision": None}),
            "warnings": [warning, *(each for each in record.warnings if each not in run.warnings)],
            "premises": _premises(record, threshold),
            "decisions": None,
        }
    )


def _decides_alike(record: Record, moved: list[Finding]) -> bool:
    """Return whether the audited decisions were these very cuts of the scores, as a model's own at 0.5 are."""

    def rates(findings: list[Finding]) -> dict[tuple[str, str], float | None]:
        return {
            (finding.metric, group_name(finding.group)): finding.value
            for finding in findings
            if finding.check == _CHECK and len(finding.group) < 2 and finding.metric in ("positive_rate", "tpr", "fpr")
        }

    return record.outcome.decision is None and rates(moved) == rates(record.findings)


def _premises(record: Record, threshold: float) -> list[Premise]:
    """Return the premises that hold at any threshold, after one that stands for all that was not measured again."""
    moved = Premise(
        id="moved_threshold",
        status="open",
        sentence=(
            f"The threshold was moved to {threshold:g} after the audit. The stored scores give each protected column's "
            "rates, but not intersections, subgroups, the other pillars, or whether the decisions are still of use. "
            "So a finding can fail here, and none can pass."
        ),
        question="Does a new audit pass at this threshold?",
        setting="threshold",
        answer=f"Audit again with --threshold {threshold:g}.",
    )
    premises = [moved]
    for premise in record.premises:
        if premise.id == "missing_decisions" and premise.settled_by:
            # The histograms hold no row without a score, so the gaps cannot be filled either way.
            premises.append(premise.model_copy(update={"status": "open", "settled_by": None}))
        elif premise.id != "decides":
            premises.append(premise)
    return premises


def _not_again(run: CheckRun) -> CheckRun:
    if run.status != "done":
        return run
    reason = "it was not measured again at this threshold"
    return CheckRun(id=run.id, title=run.title, question=run.question, status="skipped", reason=reason)


def _count(record: Record, histogram: Histogram, threshold: float) -> _Counted:
    outcome, [column] = record.outcome, histogram.series[0].group
    classes = outcome.classes
    positive, favorable = classes.index(str(outcome.positive)), classes.index(str(outcome.favorable))
    groups = next([name for name, _ in each.groups] for each in record.protected if each.name == column)
    at, cells = histogram.edges.index(threshold), []
    for series in histogram.series:
        group, truth = groups.index(series.group[column]), series.params["truth"]
        true = UNKNOWN if truth is None else classes.index(str(truth))
        cells += [
            (group, true, 1 - positive, sum(series.counts[:at])),
            (group, true, positive, sum(series.counts[at:])),
        ]
    member, truths, decided, rows = np.array([cell for cell in cells if cell[3]], np.int64).T
    counts = rows.astype(np.float64)
    attribute, named = Attribute(column, groups, groups.index, []), record.settings.get("reference")
    given = {name.casefold(): str(value) for name, value in named.items()} if isinstance(named, dict) else {}
    return _Counted(
        Roles(label=outcome.label),
        Target(tuple(classes), positive, (favorable,)),
        [attribute],
        {column: attribute.find(given[column.casefold()])} if column.casefold() in given else {},
        Tally([member], truths, [decided], None, counts, counts, counts, {}),
        record.premises,
    )


def _measure(record: Record, counted: _Counted, with_everyone: bool) -> list[Finding]:
    result, rule = Result(_CHECK), cast(Rule, record.check(_CHECK).options.get("reference", "largest"))
    target, [decided] = counted.target, counted.tally.decided
    for attributes in [(), (0,)] if with_everyone else [(0,)]:
        grouping = Grouping(cast(Dataset, counted), attributes, split := counted.tally.split(attributes))
        measurer = measure_class(result, grouping, rule, decided, target.need_positive(), target.favorable, {})
        if counted.roles.label:
            measurer.compare("accuracy", {}, split.accuracies(decided))
            measurer.compare("balanced_accuracy", {}, split.balanced_accuracies(decided))
            favored = split.confusions(decided, target.favorable or 0)
            measure_inequality(result, grouping, favored, {}, generator(0, _CHECK))
    return result.findings
