"""Chooses the few gaps that an audit's summary leads with, and says who is worse off."""

from math import inf, log

from fourfold.record import numbers
from fourfold.record.basis import Share
from fourfold.record.finding import Finding
from fourfold.record.gaps import (
    GROUPS_CHECK,
    Disparity,
    is_significant,
    value_at_parity,
)
from fourfold.record.names import (
    capital,
    count_phrase,
    favorable_classes,
    group_phrase,
    lower_first,
)
from fourfold.record.sentences import Sentences

_MAX_COLUMNS = 2
_MIN_HARM_RATIO = 1.5
_LARGE_SHARE = 0.2
"""A reference with this share of the rows is named even where a larger group stands in for it."""


class Headline(Sentences):
    """The wording of one audit's findings, with the sentences that sum up its gaps."""

    def worse_off(self) -> list[str]:
        """Return the sentences on who is worse off, then any adjusted gaps and where the strata and stages stand."""
        named: list[Finding] = []
        sentences = self._leading_gaps(named)
        awaits_classes = any(premise.id == "favorable_classes" for premise in self._measurements.premises)
        if awaits_classes and any("class" in finding.params for finding in named):
            sentences.append("No outcome was named as favorable, so these gaps do not say who is worse off.")
        return sentences + self.adjusted.overview(named)

    def _leading_gaps(self, named: list[Finding]) -> list[str]:
        """Return a sentence for each of the first protected columns in which a gap fails, large groups first.

        Each names the largest group that fares worse, against the largest group that fares better. Where no gap
        fails, the sentence is about any other failure of fairness, or else a gap that is out of its band, is
        more than chance and holds back a pass, or would if its group were larger. The findings are added to `named`.
        """
        fairness = [finding for finding in self._measurements.findings if finding.pillar == "fairness"]
        comparisons = [finding for finding in fairness if finding.reference and not finding.awaits]
        significant = [finding for finding in comparisons if finding.classic == "outside" and is_significant(finding)]
        if all(finding.verdict == "info" for finding in fairness):
            return self._ungated_selection_gap(significant)

        failed = _leading_failures(fairness, comparisons)
        candidates = [finding for finding in significant if finding.holds_back]
        if failed:
            candidates = failed + list(filter(self.gaps.is_harmful_miss, candidates))
        candidates = [finding for finding in candidates if not finding.exploratory] or candidates
        candidates = candidates or list(filter(_is_significant_though_small, significant))
        candidates.sort(key=self._precedence)
        by_column: dict[tuple[str, ...], Finding] = {}
        for finding in candidates:
            by_column.setdefault(tuple(finding.group), finding)
        limit = _MAX_COLUMNS if failed and not candidates[0].exploratory else 1
        named += list(by_column.values())[:limit]
        sentences = [
            self._placed(finding, self._who_is_worse_off(finding) + self._worse_still(finding)) for finding in named
        ]
        if sentences and self.is_favorable_assumed:
            sentences[0] = f"On that reading, {lower_first(sentences[0])}"
        unsettled = self._unsettled_range(comparisons) or self._unsettled_gap(comparisons)
        return sentences or unsettled or self._rare_harm(comparisons)

    def _unsettled_range(self, comparisons: list[Finding]) -> list[str]:
        """Return a sentence on a column's two extremes, which comparisons with a reference between them leave out."""
        unsettled = [gap for gap in comparisons if gap.holds_back and gap.metric == "selection_rate_ratio"]
        for finding in sorted(unsettled, key=self.gaps.rank):
            extremes = self.gaps.extremes(finding)
            if extremes is None or finding.band is None or self.is_favorable_assumed:
                continue
            worst, best = extremes
            if worst.value >= finding.band[0] * best.value:
                continue
            widest = Disparity(finding, worst, best, 1)
            if text := self._gap_sentence(widest, group_phrase(worst.group)):
                if self.gaps.is_beyond_chance(widest):
                    return [f"The widest gap is more than chance, and may be outside the band: {lower_first(text)}"]
                return [f"The widest gap may be due to chance: {lower_first(text)}"]
        return []

    def _unsettled_gap(self, comparisons: list[Finding]) -> list[str]:
        """Return a sentence on a gap that is more than chance and holds back a pass, though its value is in band."""
        whole = [gap for gap in comparisons if gap.check == GROUPS_CHECK and not gap.part and not gap.judged_as]
        unsettled = [gap for gap in whole if gap.holds_back and _is_jointly_significant(gap)]
        if not unsettled:
            return []
        sentence = self.sentence(min(unsettled, key=self._precedence))
        return [f"One gap is more than chance, and may be outside the band: {lower_first(sentence)}"]

    def _rare_harm(self, comparisons: list[Finding]) -> list[str]:
        """Return a sentence on a rare unfavorable decision that one group gets far more often.

        Where nearly everyone gets the favorable one, its ratio is near 1 however unevenly the other falls.
        """
        if self.is_favorable_assumed or not favorable_classes(self._outcome):
            return []
        gaps = [
            gap
            for finding in comparisons
            if (finding.metric, finding.verdict) == ("selection_rate_ratio", "pass")
            if not finding.exploratory and not finding.part and _is_jointly_significant(finding)
            if (gap := self.gaps.of(finding)) and _harm_ratio(gap) >= _MIN_HARM_RATIO
        ]
        widest: dict[tuple[str, ...], Disparity] = {}
        for gap in sorted(gaps, key=lambda gap: (-_harm_ratio(gap), self.gaps.rank(gap.finding))):
            widest.setdefault(tuple(gap.finding.group), gap)
        clauses = [
            f"to {numbers.rate(1 - gap.worse.value)} of {group_phrase(gap.worse.group)}, against "
            f"{numbers.rate(1 - gap.better.value)} of {group_phrase(gap.better.group)}"
            for gap in widest.values()
        ]
        if not clauses:
            return []
        lead = "The unfavorable decision is too rare for the ratio of favorable ones to show it, but it went"
        caveat = " One such gap may account for another." if len(clauses) > 1 else ""
        return [f"{lead} {'; and '.join(clauses)}.{caveat}"]

    def _precedence(self, finding: Finding) -> tuple[object, ...]:
        rank = self.gaps.rank(finding)
        # The first gate of the policy speaks for a group that trails by several measures.
        return finding.verdict != "fail", not self.gaps.is_harmful_miss(finding), *rank[:2], finding.rule, rank

    def _ungated_selection_gap(self, significant: list[Finding]) -> list[str]:
        """Return the first gap in selection, for an audit whose policy found nothing of fairness to judge."""
        gaps = [gap for gap in significant if gap.metric == "selection_rate_ratio" and not gap.exploratory]
        if not gaps:
            return []
        sentence = self.sentence(min(gaps, key=self.gaps.rank))
        return [f"This policy does not judge selection rates, but {lower_first(sentence)}"]

    def _worse_still(self, finding: Finding) -> str:
        """Return a sentence about a smaller group that trails farther by the same measure, where there is one."""
        gap = self.gaps.of(finding)
        if gap is None:
            return self._widest_failure(finding)
        worst = self.gaps.worst_off_group(gap)
        if worst is None or not isinstance(worst.basis, Share):
            return ""
        count = count_phrase(worst.basis, self._outcome)
        return f" For {group_phrase(worst.group)} it is {numbers.rate(worst.value)} ({count})."

    def _widest_failure(self, finding: Finding) -> str:
        """Return a sentence about another group that fails the same comparison by more, where there is one."""
        if finding.value is None or finding.reference is None:
            return ""
        side = 1 if finding.value > value_at_parity(finding) else -1
        comparison = (finding.check, finding.metric, finding.reference, finding.params, "fail")
        alike = [
            other
            for other in self._measurements.findings
            if (other.check, other.metric, other.reference, other.params, other.verdict) == comparison
        ]
        widest = max([finding, *alike], key=lambda other: side * (other.value or 0.0))
        if wider := self._wider_in_another_class(widest):
            return f" The widest gap is in another outcome: {lower_first(self.sentence(wider))}"
        if widest is finding:
            return ""
        value = numbers.value(widest, self.metric(widest).unit, suffix=True)
        return f" {len(alike):,} groups fail so, and the gap is widest for {group_phrase(widest.group)}: {value}."

    def _wider_in_another_class(self, finding: Finding) -> Finding | None:
        """Return the widest failure of the same comparison over all classes, where it is of another than this one's."""

        def comparison(other: Finding) -> tuple[object, ...]:
            return other.check, other.metric, other.reference, other.params | {"class": None}

        failures = [other for other in self._measurements.findings if other.verdict == "fail"]
        widest = max([finding, *(other for other in failures if comparison(other) == comparison(finding))], key=_width)
        return None if widest.params == finding.params else widest

    def _who_is_worse_off(self, finding: Finding) -> str:
        gap = self.gaps.of(finding)
        if finding.judged_as:
            verb = "is" if finding.verdict == "fail" else "may be"
            claim = f"{capital(group_phrase(gap.worse.group))} {verb} worse off." if gap else ""
            return " ".join(filter(None, [claim, self._unplaced_sentence(finding), finding.note]))
        if gap is None:
            return self._unplaced_sentence(finding)
        judged_against = gap.better
        gap = self.gaps.against_largest(gap)
        verb = "is" if finding.verdict == "fail" else "may be"
        claim = f"{verb} worse off"
        if self.gaps.is_only_of_errors(finding):
            claim = f"{'meets' if finding.verdict == 'fail' else 'may meet'} more errors of one kind"
        claim = f"{capital(group_phrase(gap.worse.group))} {claim}"
        text = self._gap_sentence(gap, "them")
        if text is None:
            text = f"{claim} than {group_phrase(gap.better.group)}, by the {lower_first(self.metric(finding).title)}."
            # A basis that has no two sides counts no people, and then the finding's note may.
            return f"{text} {finding.note}" if finding.note and gap.worse.basis is None else text
        is_large = self.gaps.share(judged_against.group) >= _LARGE_SHARE
        if is_large and judged_against.group != gap.better.group and isinstance(judged_against.basis, Share):
            rate = numbers.rate(judged_against.value)
            text += f" For {group_phrase(judged_against.group)}, against which that is judged, it is {rate}."
        return f"{claim}: {lower_first(text)}"


def _width(finding: Finding) -> float:
    """Return how far a comparison is from parity, alike for a ratio and its inverse."""
    value = finding.value or 0.0
    if value_at_parity(finding):
        return abs(log(value)) if value > 0 else inf
    return abs(value)


def _harm_ratio(gap: Disparity) -> float:
    """Return how many times as often the worse group gets the unfavorable decision."""
    return (1 - gap.worse.value) / (1 - gap.better.value) if gap.better.value < 1 else inf


def _leading_failures(fairness: list[Finding], comparisons: list[Finding]) -> list[Finding]:
    """Return the failed comparisons of whole groups, or else any failed comparisons, or else any failures."""
    failed = [finding for finding in comparisons if finding.verdict == "fail"]
    of_whole_groups = [finding for finding in failed if finding.check == GROUPS_CHECK and not finding.exploratory]
    return of_whole_groups or failed or [finding for finding in fairness if finding.verdict == "fail"]


def _is_significant_though_small(finding: Finding) -> bool:
    """Return whether the gap of a group too small to judge is significant after the correction for multiplicity."""
    return finding.verdict == "inconclusive" and not finding.exploratory and _is_jointly_significant(finding)


def _is_jointly_significant(finding: Finding) -> bool:
    if finding.joint is None:
        return False
    low, high = finding.joint
    return is_significant(finding.model_copy(update={"low": low, "high": high}))
