"""From what attacks or proofs found to findings, per-row outcomes and charts. It does not know what an example is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.adversarial import AttackOutcome
from fourfold.checks.robustness.sample import cautious_share
from fourfold.core.subject import Examples
from fourfold.record.audit import RowOutcomes
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Undefined
from fourfold.record.evidence import Axis, Bars, ChartBar, Curve, CurveLine, Evidence, View
from fourfold.record.finding import Finding
from fourfold.stats.arrays import Mask

WORST_CASE = "all"
"""The name of the worst case over the attacks, in a finding's `params.attack`."""
ALL_FIGURES = "All figures"
"""The title of the fold that holds the detailed charts and tables."""
CANNOT_MOVE = Undefined("no feature can move by a whole step within this budget")
MAX_BARS = 14


@dataclass(frozen=True)
class Budgets:
    """The budgets that a check tries, from the smallest up."""

    epsilons: Sequence[float]
    """Empty where there is a single budget that findings do not name, as for texts."""
    first_level: int = 0
    """The first level that is worth attacking."""
    immobile: Sequence[int] = ()
    """The levels at which a positive epsilon allows no change at all, so that withstanding it shows nothing."""
    params: Mapping[str, Scalar] = field(default_factory=dict)
    """What every finding carries, such as the norm."""
    note: str | None = None
    """What every finding says of the attacker."""

    @property
    def levels(self) -> range:
        return range(max(len(self.epsilons), 1))

    def epsilon_param(self, level: int) -> dict[str, Scalar]:
        return {"epsilon": self.epsilons[level]} if self.epsilons else {}


class OutcomeCounts(NamedTuple):
    """How many of some sampled examples ended in each way, at one budget."""

    broken: int
    robust: int
    misclassified: int
    """These were not attacked."""
    undecided: int

    @property
    def attacked(self) -> int:
        return self.broken + self.robust + self.undecided

    @property
    def total(self) -> int:
        return self.attacked + self.misclassified

    def share(self, hits: int, total: int, noun: str) -> Measured:
        """Return the share of hits. The undecided examples raise only the upper limit of its interval."""
        if not total:
            return Undefined(f"the model answers none of the {noun}s rightly")
        return cautious_share(hits, total, self.undecided)


def count_outcomes(outcome: AttackOutcome, level: int, is_attacked: Mask, members: Mask | None = None) -> OutcomeCounts:
    """Count the outcomes of the sampled examples, or of `members` alone. Both masks cover the whole sample."""
    members = np.ones_like(is_attacked) if members is None else members
    broken = outcome.broken(level)[members[is_attacked]]
    undecided = outcome.undecided[level, members[is_attacked]]
    return OutcomeCounts(
        broken=int(broken.sum()),
        robust=int((~broken & ~undecided).sum()),
        misclassified=int((members & ~is_attacked).sum()),
        undecided=int(undecided.sum()),
    )


def row_outcomes(sampled: Examples, is_attacked: Mask, outcome: AttackOutcome, budgets: Budgets) -> list[RowOutcomes]:
    """Return, for each budget, 1 for each robust example, 0 if it is broken or misclassified, and None if undecided."""
    by_level = []
    for level in budgets.levels:
        is_unknown = outcome.undecided[level] | (level in budgets.immobile)
        robust = np.zeros(len(sampled))
        robust[is_attacked] = np.where(is_unknown, np.nan, ~outcome.broken(level))
        values = [None if np.isnan(value) else value for value in robust.tolist()]
        params = budgets.epsilon_param(level)
        by_level.append(RowOutcomes(metric="robust", params=params, rows=sampled.numbers.tolist(), values=values))
    return by_level


class RetainedFindings(NamedTuple):
    """The findings of `retained`, each list by level."""

    worst_case: list[Finding]
    by_attack: dict[str, list[Finding]]
    """Each attack on its own, by its title."""
    by_slice: dict[str, list[Finding]]
    """The worst case for each protected group and each class, by its name in the report."""


def robustness_line(name: str, findings: Sequence[Finding]) -> CurveLine:
    """Return the defined findings against their epsilon, with intervals. The clean accuracy stands at 0."""
    by_epsilon = {float(f.params.get("epsilon") or 0): f for f in findings if f.value is not None}
    return CurveLine(
        name=name,
        x=list(by_epsilon),
        y=[finding.value or 0.0 for finding in by_epsilon.values()],
        low=[finding.low or 0.0 for finding in by_epsilon.values()],
        high=[finding.high or 0.0 for finding in by_epsilon.values()],
    )


def accuracy_findings(findings: Sequence[Finding], attack: str) -> list[Finding]:
    """Return an attack's overall `robust_accuracy` at each budget, or its `retained` where there are no labels."""
    metric = "robust_accuracy" if any(finding.metric == "clean_accuracy" for finding in findings) else "retained"
    overall = [finding for finding in findings if not finding.group and "class" not in finding.params]
    return [finding for finding in overall if finding.metric == metric and finding.has({"attack": attack})]


def worst_case_curve(findings: Sequence[Finding], epsilon_meaning: str) -> Curve:
    clean = [finding for finding in findings if finding.metric == "clean_accuracy"]
    title = "Robust accuracy" if clean else "Right answers retained"
    return Curve(
        title=f"{title} as the attacker's budget grows",
        caption=f"The worst case over the attacks, with its 95% interval. {epsilon_meaning}",
        x=Axis(title="Epsilon"),
        y=Axis(title=title, unit="percent", domain=(0, 1)),
        lines=[robustness_line("Under attack", [*clean, *accuracy_findings(findings, WORST_CASE)])],
    )


def retained_bars(
    title: str, retained: Mapping[str, Sequence[Finding]], level: int = 0, epsilon: str = "", fold: str | None = None
) -> list[Bars]:
    """Return a chart of the findings at one level, or none if all are undefined. `epsilon` is that level in words."""
    defined = {label: by_level[level] for label, by_level in retained.items() if by_level[level].value is not None}
    if not defined:
        return []
    largest = sorted(defined, key=lambda label: -defined[label].n)[:MAX_BARS]
    bars = [
        ChartBar(label=f"{label} ({finding.n:,})", value=finding.value or 0, low=finding.low, high=finding.high)
        for label, finding in defined.items()
        if label in largest
    ]
    at_epsilon = f" at ε = {epsilon}" if epsilon else ""
    caption = f"Of the right answers (in brackets), the share retained{at_epsilon}, with 95% intervals."
    if len(bars) < len(defined):
        caption += " These are the largest."
    return [Bars(title=title, caption=caption, unit="percent", bars=bars, fold=fold)]


def nearest_level(epsilons: Sequence[float], epsilon: float) -> int:
    """Return the level whose epsilon is nearest this one. A tie goes to the larger, as it does in a policy."""
    return min(range(len(epsilons)), key=lambda level: (round(abs(epsilons[level] - epsilon), 12), -level))


def breakdowns(retained: RetainedFindings, budgets: Budgets, level: int, epsilon: str) -> list[Evidence]:
    """Return charts by group and by attack at one level, and a table by attack at every level."""
    evidence: list[Evidence] = []
    if retained.by_slice:
        by_slice = {"everyone": retained.worst_case} | retained.by_slice
        evidence += retained_bars("Who is easiest to attack", by_slice, level, epsilon)
    by_attack = {"worst case": retained.worst_case} | retained.by_attack
    evidence += retained_bars("Each attack on its own", by_attack, level, epsilon, ALL_FIGURES)
    for each_level in budgets.levels:
        params = {**budgets.epsilon_param(each_level), **budgets.params}
        metrics = ["robust_accuracy", "retained"]
        evidence.append(View(title="By attack", style="table", metrics=metrics, params=params, fold=ALL_FIGURES))
    return evidence
