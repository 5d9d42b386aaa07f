"""Which contexts are worth a test? Only the searched half is seen here.

Leads come from the count tables of single columns and of pairs, and from the guided tree of Tramèr et al. (2017).
Every test on held-out rows weakens the others, so only leads that stand out from the search's own noise are kept,
and only one for each set of people. Where the favorable outcome is rare a gross ratio is a small difference, so the
same count tables are also read for ratios.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from fourfold.checks.fairness.contexts.conditions import Condition, Context, Factor, members, narrowed
from fourfold.checks.fairness.contexts.study import Question, Study
from fourfold.checks.fairness.contexts.tables import Gaps, Scale, Sums
from fourfold.stats.arrays import Ints, Mask
from fourfold.stats.intervals import ALPHA, critical

_FALSE_LEADS = 3
"""About how many leads of each depth chance alone may supply."""
_MAX_NODES = 24
_MAX_TREE_COLUMNS = 40
_ROOTS = 3
"""Trees also grow from this many leads, since a greedy split never reaches what no column shows alone."""
_MAX_ERRORS, _MAX_DROP = 3, 0.6
"""People are alike if their gaps are within so many standard errors, and this share of the way to everyone's."""
_MAX_SIFTED = 300
_MAX_TABLE = 250_000
_WORK_A_PAIR, _LEAST_WORK = 400_000, 20_000
"""The budget for each pair allowed, over all questions, and the least that a table costs; in rows counted."""
_GROSS = 2 * (1 - 0.8) / (1 + 0.8)
"""The gap over its level at a ratio of four fifths."""


@dataclass(frozen=True)
class Lead:
    question: Question
    context: Context
    effect: float
    sign: float


@dataclass
class Search:
    study: Study
    depth: int
    pairs: int
    most: int
    ratios: Sequence[Scale] = ("ratio",)
    """The scales on which the favorable outcome is searched, besides its difference."""
    looked_at: int = 0
    """Contexts with enough people, over all questions."""
    pairs_left_out: int = 0
    """The most for any one question."""

    def leads(self, questions: Sequence[Question]) -> list[Lead]:
        """The strongest, with the protected columns taking turns so that one cannot use up the tests."""
        by_column: dict[str, list[Lead]] = {}
        for question in questions:
            by_column.setdefault(question.sides.column, []).extend(self._of(question, len(questions)))
        ranked = (enumerate(sorted(own, key=lambda lead: -lead.effect)) for own in by_column.values())
        turns = sorted((pair for own in ranked for pair in own), key=lambda pair: (pair[0], -pair[1].effect))
        return [lead for _, lead in turns[: self.most]]

    def _of(self, question: Question, questions: int) -> list[Lead]:
        study, searched = self.study, self.study.cells.searched
        people, at = study.asked(question, np.flatnonzero(searched), searched)
        usable = [place for place, factor in enumerate(study.factors) if factor.name != question.sides.column]
        if not len(at) or not usable:
            return []
        sums = Sums.of(people, at, question.output.is_rate, bool(question.sides.group), study.smallest / 2)
        bins = [factor.bins[at] for factor in study.factors]
        hunt = _Hunt(self, question, sums, bins, len(usable), questions, float(sums.whole().value[0]))
        for scale in self.ratios if question.output.is_favorable else ():
            overall = float(sums.whole().on(scale).value[0])
            hunt.followers.append(_Hunt(self, question, sums, bins, len(usable), questions, overall, scale))
        promise = {place: hunt.scan(sums, (), [place], [bins[place]]).effect(1, hunt.overall).max() for place in usable}
        usable.sort(key=lambda place: -promise[place])
        if self.depth > 1:
            for a, b in self._pairs(usable, len(at), self.pairs * _WORK_A_PAIR / questions):
                hunt.scan(sums, (), [a, b], [bins[a], bins[b]])
        if self.depth > 2:
            roots = [lead.context for lead in islice(hunt.sifted(), _ROOTS)]
            hunt.grow([(), *roots], usable[:_MAX_TREE_COLUMNS])
        leads = list(islice(hunt.sifted(), self.most))
        for follower in hunt.followers:
            leads += follower.gross_leads(leads)
        return leads

    def _pairs(self, places: Sequence[int], cells: int, budget: float) -> list[tuple[int, int]]:
        """As many as the budget allows, those of the most promising columns first."""
        factors, pairs = self.study.factors, []
        for a, b in islice(((a, b) for at, b in enumerate(places) for a in places[:at]), self.pairs):
            size = math.prod(max(factors[own].size, len(factors[own].starts)) for own in (a, b))
            if size <= _MAX_TABLE and (budget := budget - max(cells + 8 * size, _LEAST_WORK)) >= 0:
                pairs.append((a, b))
        self.pairs_left_out = max(self.pairs_left_out, math.comb(len(places), 2) - len(pairs))
        return pairs


@dataclass
class _Hunt:
    """The search for one question."""

    search: Search
    question: Question
    sums: Sums
    bins: list[Ints]
    """Each factor's, for the cells of `sums`."""
    columns: int
    questions: int
    overall: float
    """The gap for everyone. A context is a lead only if its own is wider, or runs the other way."""
    scale: Scale = "difference"
    followers: list["_Hunt"] = field(default_factory=list)
    """Hunts on other scales, which read the tables that this one counts."""
    found: dict[Context, Lead] = field(default_factory=dict)

    @property
    def factors(self) -> list[Factor]:
        return self.search.study.factors

    def bar(self, places: Sequence[int]) -> float:
        """The z that chance reaches a few times among all the contexts as intricate as one on these columns."""
        alike = math.comb(self.columns, len(places)) * math.prod(self.factors[own].size - 1 for own in places)
        return critical(min(_FALSE_LEADS / max(alike * self.questions, 1), ALPHA))

    def scan(self, sums: Sums, within: Context, places: Sequence[int], bins: Sequence[Ints]) -> Gaps:
        """Count one table, and note its leads on every scale."""
        gaps = sums.table([self.factors[place] for place in places], bins)
        self.search.looked_at += int(np.isfinite(gaps.error).sum())
        for hunt in (self, *self.followers):
            hunt.note(gaps.on(hunt.scale), within, places)
        return gaps

    def note(self, gaps: Gaps, within: Context, places: Sequence[int]) -> None:
        """Note a table's strongest contexts that do not overlap."""
        factors = [self.factors[place] for place in places]
        effect = gaps.effect(self.bar(list({*places, *(own.factor for own in within)})), self.overall)
        for _ in range(self.search.most):
            best = np.unravel_index(effect.argmax(), effect.shape)
            if effect[best] <= 0:
                break
            context, overlaps = within, []
            for place, factor, at in zip(places, factors, best, strict=True):
                context = narrowed(context, Condition(place, int(factor.starts[at]), int(factor.stops[at])))
                overlaps.append((factor.starts < factor.stops[at]) & (factor.stops > factor.starts[at]))
            self.found[context] = Lead(self.question, context, float(effect[best]), float(np.sign(gaps.value[best])))
            effect[np.ix_(*overlaps)] = 0

    def grow(self, roots: Sequence[Context], places: Sequence[int]) -> None:
        """The guided tree, strongest node first. Of the splits in which a child has a greater effect than its
        parent, it takes the one whose children have the greatest mean effect."""
        z, seen = critical(ALPHA), set(roots)
        waiting = [(-math.inf, len(root), root) for root in roots]
        heapq.heapify(waiting)
        for _ in range(_MAX_NODES):
            if not waiting:
                return
            _, depth, context = heapq.heappop(waiting)
            sums = self.sums[np.flatnonzero(members(context, self.bins))]
            own, splits = max(float(sums.whole().effect(z)[0]), 0), []
            for place in places:
                factor = self.factors[place]
                gaps = self.scan(sums, context, [place], [factor.bins[sums.at]])
                effect, large = np.maximum(gaps.effect(z), 0), np.isfinite(gaps.error)
                if effect.max() > own + 1e-9:
                    for children in (split[large[split]] for split in _splits(factor)):
                        if len(children) and effect[children].max() > own + 1e-9:
                            splits.append((effect[children].mean(), place, children, effect))
            if splits and depth + 1 < self.search.depth:
                _, place, children, effect = max(splits, key=lambda split: split[0])
                for at in children:
                    factor = self.factors[place]
                    child = narrowed(context, Condition(place, int(factor.starts[at]), int(factor.stops[at])))
                    if child not in seen:
                        seen.add(child)
                        heapq.heappush(waiting, (-float(effect[at]), depth + 1, child))

    def sifted(self) -> Iterator[Lead]:
        """Strongest first, passing over any that no longer stands out once the people of those before are gone."""
        fresh = np.ones(len(self.sums.at), bool)
        for lead in sorted(self.found.values(), key=lambda lead: (-lead.effect, len(lead.context)))[:_MAX_SIFTED]:
            if self._effect(lead.context, fresh, lead.sign) > 0:
                lead = self._plainest(lead)
                fresh &= ~members(lead.context, self.bins)
                yield lead

    def gross_leads(self, others: Sequence[Lead]) -> list[Lead]:
        """Return the leads whose ratio is gross, but for those that another lead with a gross ratio mostly covers."""
        covered = np.zeros(len(self.sums.at), bool)
        for other in others:
            if self._is_gross(inside := members(other.context, self.bins)):
                covered |= inside
        leads = []
        for lead in islice(self.sifted(), self.search.most):
            inside = members(lead.context, self.bins)
            if self._is_gross(inside) and covered[inside].mean() < 0.5:
                leads.append(lead)
        return leads

    def _is_gross(self, among: Mask) -> bool:
        return abs(float(self._gap(among).value[0])) > _GROSS

    def _gap(self, among: Mask) -> Gaps:
        return self.sums[np.flatnonzero(among)].whole().on(self.scale)

    def _effect(self, context: Context, among: Mask | bool, sign: float) -> float:
        gap, bar = self._gap(members(context, self.bins) & among), self.bar([own.factor for own in context])
        return float(gap.effect(bar, self.overall)[0]) if gap.value[0] * sign > 0 else 0.0

    def _plainest(self, lead: Lead) -> Lead:
        """The best of many contexts is often a lucky part of a wider one. This takes in people who are much alike."""
        inside, wider = members(lead.context, self.bins), []
        own = self._gap(inside)
        for context in _wider(lead.context, self.factors):
            rest = self._gap(members(context, self.bins) & ~inside)
            drop, error = lead.sign * (own.value[0] - rest.value[0]), math.hypot(own.error[0], rest.error[0])
            alike = drop < min(_MAX_ERRORS * error, _MAX_DROP * abs(own.value[0] - self.overall))
            if math.isinf(error):
                # A condition that leaves out too few to measure only makes the words longer.
                alike = len(context) < len(lead.context)
            if alike and (effect := self._effect(context, True, lead.sign)) > 0:
                wider.append(replace(lead, context=context, effect=effect))
        return self._plainest(max(wider, key=lambda other: other.effect)) if wider else lead


def _wider(context: Context, factors: Sequence[Factor]) -> Iterator[Context]:
    """With one condition fewer, or one range reaching a step further."""
    for own in context:
        rest, factor = tuple(other for other in context if other != own), factors[own.factor]
        if rest:
            yield rest
        higher = np.flatnonzero((factor.starts == own.start) & (factor.stops > own.stop))
        lower = np.flatnonzero((factor.stops == own.stop) & (factor.starts < own.start))
        for at in (*higher[:1], *lower[-1:]):
            yield narrowed(rest, Condition(own.factor, int(factor.starts[at]), int(factor.stops[at])))


def _splits(factor: Factor) -> list[Ints]:
    """Each way to split on a column, as places among its conditions: by level, or in two at a cut."""
    if not factor.edges:
        return [np.arange(len(factor.starts))]
    below, above = factor.starts == 1, factor.stops == factor.size
    cuts = sorted({*factor.stops[below & ~above].tolist(), *factor.starts[above & ~below].tolist()})
    return [np.flatnonzero(below & (factor.stops == cut) | above & (factor.starts == cut)) for cut in cuts]
