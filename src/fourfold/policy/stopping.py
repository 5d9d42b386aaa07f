"""The stopping rule of a check that samples in rounds: which of its findings does the policy want more examples for?

A rule only saves work. The intervals hold whenever the sampling stops, so where it cannot know how the finished audit
will be judged, it assumes what asks for the most examples.
"""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass

from fourfold.core.job import Effort
from fourfold.policy import rules
from fourfold.policy.verdicts import decide
from fourfold.record.audit import Measurements
from fourfold.record.finding import Finding
from fourfold.record.policy import Policy, Rule
from fourfold.stats.intervals import ALPHA

SCORE_MARGIN: dict[Effort, float] = {"quick": 0.2, "standard": 0.1}
"""Half the width of a scored finding's interval that is tight enough. A score is ten times the finding."""
FINE_SCORE_MARGIN = 0.025
"""The same at any higher effort."""
OTHER_GATES = 20
"""A failure must survive the correction for the gates of the pillar's other checks, which are taken to be so many."""

Band = tuple[float, float]


@dataclass(frozen=True)
class PolicyStoppingRule:
    """What one policy asks of one check's findings."""

    policy: str
    rules: Sequence[Rule]
    """The policy's rules for this check in this audit, in their order."""
    gated_metrics: Collection[str]
    margin: float

    @property
    def watches_any(self) -> bool:
        return any(rule.gate or rule.score for rule in self.rules)

    def watched(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that may be gated or scored."""
        return [finding for finding, bands, is_scored in self._demands(findings) if bands or is_scored]

    def unsettled(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings whose gate is neither passed nor failed, or whose score is not yet tight enough."""
        # A gate on what the check measures only at its end cannot be followed.
        if not {finding.metric for finding in findings}.issuperset(self.gated_metrics):
            return list(findings)
        demands = self._demands(findings)
        alpha = ALPHA / (OTHER_GATES + sum(finding.chosen_from for finding, bands, _ in demands if bands))
        return [
            finding
            for finding, bands, is_scored in demands
            if any(decide(finding.basis, band, alpha) == "inconclusive" for band in bands)
            or (is_scored and self._is_loose(finding))
        ]

    def _is_loose(self, finding: Finding) -> bool:
        if finding.value is None or finding.low is None:
            return False
        # A score goes no higher than a value of 1, so a larger value need only be known in proportion.
        return finding.high is None or finding.high - finding.low > 2 * self.margin * max(abs(finding.value), 1)

    def _demands(self, findings: Sequence[Finding]) -> list[tuple[Finding, list[Band], bool]]:
        """Return each finding with the bands that may gate it, and whether it may be scored."""
        params = {name for finding in findings for name in finding.params}
        bands: list[list[Band]] = [[] for _ in findings]
        scored: set[int] = set()
        gate_is_known: set[int] = set()
        score_is_known: set[int] = set()
        for rule in self.rules:
            # A rule may yield to another check, or name a param that the findings get only when they are finished.
            # A flag is never such a param, so one that no finding has is off.
            is_sure = not rule.yields_to and params.issuperset(rule.where)
            where = {name: value for name, value in rule.where.items() if name in params or value is True}
            matched = set(rules.matching(rule.model_copy(update={"where": where}), findings))
            for index in matched - gate_is_known:
                if rule.gate and (band := rule.band_for(findings[index])):
                    bands[index].append(band)
            if rule.score:
                scored |= matched - score_is_known
            if is_sure and not rule.only_scores:
                gate_is_known |= matched
            if is_sure and rule.score is not None:
                score_is_known |= matched
        return [(finding, bands[index], index in scored) for index, finding in enumerate(findings)]


def stopping_rule(
    policy: Policy, audit: Measurements, check: str, metrics: Collection[str], effort: Effort, measuring: Set[str]
) -> PolicyStoppingRule | None:
    """Return the rule for a check with these metrics, or None where the policy wants every sample whole.

    `measuring` holds the checks that can be counted on to measure something, to which a rule with `unless` yields.
    """
    if not policy.stop_early:
        return None
    own = [rule for rule in policy.rules if rule.check == check and rule.applies_to(audit)]
    own = [rule for rule in own if measuring.isdisjoint(rule.yields_to)]
    gated = {metric for metric in metrics for rule in own if rule.gate and rule.names(check, metric)}
    return PolicyStoppingRule(policy.name, own, gated, SCORE_MARGIN.get(effort, FINE_SCORE_MARGIN))
