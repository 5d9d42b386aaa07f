"""How closely do two audits' numbers move together, where they were measured on the same rows?

A rate, a mean, and their differences and ratios are each, to first order, a sum of one term a row (the influence
function; Hampel 1974). The correlation of two such numbers is that of their terms, which are first summed by person
where people have several rows.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fourfold.record.audit import Record
from fourfold.record.finding import Finding, Group
from fourfold.record.rows import RANK_STEPS
from fourfold.remedies.compare.matching import favorable_classes
from fourfold.stats.arrays import Floats, Ints, Mask

_RATES = {
    "positive_rate": ("yes", "answered"),
    "tpr": ("yes", "true"),
    "recall": ("yes", "true"),
    "fnr": ("no", "true"),
    "fpr": ("yes", "false"),
    "tnr": ("no", "false"),
    "precision": ("true", "yes"),
    "fdr": ("false", "yes"),
    "npv": ("false", "no"),
    "for": ("true", "no"),
}
_MAX_CLASSES = 100
_AUC_ROUNDING = 0.02
"""How far the AUC of the stored ranks may lie from that of the scores."""


class Terms(NamedTuple):
    value: float
    rows: Ints
    terms: Floats


@dataclass(frozen=True)
class _Table:
    rows: Ints
    truth: Floats
    decided: Floats
    weights: Floats
    groups: dict[str, Floats]
    ranks: Floats | None
    persons: Ints | None


class Rows:
    """What one record holds of single rows."""

    def __init__(self, record: Record) -> None:
        self._record, self._table, kept = record, None, record.decisions
        self.whole = kept is None or kept.whole
        if kept:
            self._table = _Table(
                np.cumsum(np.nan_to_num(kept.column(kept.steps))).astype(np.int64),
                kept.column(kept.truth),
                kept.column(kept.decided),
                kept.column(kept.weights),
                {name: kept.column(packed) for name, packed in kept.groups.items()},
                kept.column(kept.ranks) if kept.ranks else None,
                np.nan_to_num(kept.column(kept.persons)).astype(np.int64) if kept.persons else None,
            )

    def terms(self, finding: Finding) -> Terms | None:
        """None unless the rows give the finding's own value again, which shows that they are the right ones."""
        counted = finding.check in ("performance.overall", "fairness.groups")
        with np.errstate(all="ignore"):
            found = self._counted(finding, self._table) if counted and self._table else None
            sampled = found is not None and not self.whole
            found = found or self._sampled(finding)
        if found is None or finding.value is None or not np.isfinite(found.terms).all():
            return None
        slack = 5 * math.sqrt(found.terms @ found.terms) if sampled else 1e-4
        if finding.metric.startswith("auc"):
            slack += _AUC_ROUNDING
        if not math.isclose(found.value, finding.value, rel_tol=1e-4, abs_tol=slack):
            return None
        return self._by_person(found) if self._record.outcome.person else found

    def _by_person(self, found: Terms) -> Terms | None:
        """Sum the terms by person. A sample of rows splits people up, and so cannot show how their rows move."""
        table = self._table
        if table is None or table.persons is None or not self.whole or found.rows is not table.rows:
            return None
        persons, codes = np.unique(table.persons, return_inverse=True)
        return Terms(found.value, persons, np.bincount(codes, found.terms).astype(np.float64))

    def _counted(self, finding: Finding, table: _Table) -> Terms | None:
        cuts = [*_listed(self._record, "threshold"), *_listed(self._record, "top")]
        if len(cuts) > 1 and not self.whole:
            return None
        name, _, kind = finding.metric.rpartition("_")
        if finding.reference is None or kind not in ("difference", "ratio"):
            return self._measure(finding.metric, finding, finding.group, table)
        own, other = (self._measure(name, finding, group, table) for group in (finding.group, finding.reference))
        if own is None or other is None:
            return None
        if kind == "difference":
            return Terms(own.value - other.value, table.rows, own.terms - other.terms)
        ratio = float(np.divide(own.value, other.value))
        return Terms(ratio, table.rows, (own.terms - ratio * other.terms) / other.value)

    def _measure(self, metric: str, finding: Finding, group: Group, table: _Table) -> Terms | None:
        outcome, truth, decided, weights = self._record.outcome, table.truth, table.decided, table.weights
        names = {column.name: [name for name, _ in column.groups] for column in self._record.protected}
        for column, value in group.items():
            if column not in table.groups or value not in names.get(column, ()):
                return None
            weights = weights * (table.groups[column] == names[column].index(value))
        answered = ~np.isnan(decided)
        known = answered & ~np.isnan(truth)

        def mean(values: Floats | Mask, among: Mask) -> Terms:
            return _mean(table.rows, values, weights * among)

        if not outcome.has_classes:
            if metric == "rmse":
                squared = mean((decided - truth) ** 2, known)
                return squared._replace(value=math.sqrt(squared.value))
            amounts = {"mae": abs(decided - truth), "bias": decided - truth, "correct": np.sign(decided)}
            values = decided if metric in ("mean_prediction", "quality") else amounts.get(metric)
            return None if values is None else mean(values, ~np.isnan(values))
        if metric == "auc" and table.ranks is not None and outcome.positive in outcome.classes:
            positive = truth == outcome.classes.index(str(outcome.positive))
            return _auc(table.rows, table.ranks, positive, weights * ~np.isnan(truth))
        if metric == "accuracy":
            return mean(truth == decided, known)
        if metric == "balanced_accuracy" and 0 < len(classes := np.unique(truth[known])) <= _MAX_CLASSES:
            recalls = [mean(truth == decided, known & (truth == code)) for code in classes]
            terms = np.mean([recall.terms for recall in recalls], axis=0)
            return Terms(float(np.mean([recall.value for recall in recalls])), table.rows, terms)
        usual = favorable_classes(self._record) if metric == "selection_rate" else [outcome.positive]
        wanted = [finding.params["class"]] if "class" in finding.params else usual
        rate = _RATES.get("positive_rate" if metric == "selection_rate" else metric)
        codes = [code for code, name in enumerate(outcome.classes) if name in wanted]
        if rate is None or not codes:
            return None
        yes, true = (np.isin(column, codes) for column in (decided, truth))
        cells = {"yes": yes, "no": ~yes, "true": true, "false": ~true}
        return mean(cells[rate[0]], answered if rate[1] == "answered" else known & cells[rate[1]])

    def _sampled(self, finding: Finding) -> Terms | None:
        """From what a check saw for each of its sampled rows."""
        survival = finding.metric in ("robust_accuracy", "certified_accuracy", "retained")
        if finding.group or "class" in finding.params or finding.params.get("attack", "all") != "all":
            return None
        for seen in self._record.check(finding.check).outcomes:
            if seen.metric != ("robust" if survival else finding.metric) or not finding.has(seen.params):
                continue
            rows, values = np.array(seen.rows, np.int64), np.array(seen.values, np.float64)
            if len(rows) != len(values):
                return None
            among = np.ones(len(rows), bool) if survival else ~np.isnan(values)
            table, outcome = self._table, self._record.outcome
            if finding.metric == "retained" and table and outcome.label and outcome.has_classes:
                among = np.isin(rows, table.rows[table.truth == table.decided])
            return _mean(rows, values, among.astype(np.float64))
        return None


def why_unpaired(first: Record, later: Record) -> str | None:
    """Return why two audits of the same rows cannot be paired at all, if they cannot."""
    if first.redacted or later.redacted:
        return "A redacted audit keeps no single rows"
    if first.outcome.person != later.outcome.person:
        return "The audits differ in which rows are one person's (--person)"
    return None


def _listed(record: Record, option: str) -> list[object]:
    value = record.settings.get(option)
    return list(value) if isinstance(value, list) else []


def _mean(rows: Ints, values: Floats | Mask, weights: Floats) -> Terms:
    numbers, shares = np.nan_to_num(np.asarray(values, np.float64)), weights / weights.sum()
    value = float(shares @ numbers)
    return Terms(value, rows, shares * (numbers - value))


def _auc(rows: Ints, ranks: Floats, positive: Mask, weights: Floats) -> Terms:
    """DeLong's terms: for each row, the share of the other class's rows against which it is ranked rightly."""
    weights = weights * ~np.isnan(ranks)
    steps = np.nan_to_num(ranks).clip(0, RANK_STEPS - 1).astype(np.int64)

    def share_below(among: Mask) -> Floats:
        mass = np.bincount(steps, weights * among, RANK_STEPS)
        below: Floats = (mass.cumsum() - mass / 2) / mass.sum()
        return below[steps]

    positives = _mean(rows, share_below(~positive), weights * positive)
    negatives = _mean(rows, 1 - share_below(positive), weights * ~positive)
    return Terms(positives.value, rows, positives.terms + negatives.terms)


def correlation(a: Terms, b: Terms, whole: bool) -> float:
    """Rows that only one of them has add to its variance alone.

    Where few rows differ, the next might have. So, much as Bonett and Price (2012) do, this counts one more row
    that differs each way; or three, where the rows are only a sample of those counted.
    """
    if np.array_equal(a.rows, b.rows):
        shared = float(a.terms @ b.terms)
    else:
        _, at_a, at_b = np.intersect1d(a.rows, b.rows, return_indices=True)
        shared = float(a.terms[at_a] @ b.terms[at_b])
    if not (spread := math.sqrt((a.terms @ a.terms) * (b.terms @ b.terms))):
        return 0.0
    doubt = (1 if whole else 3) * float(np.abs(a.terms).max() * np.abs(b.terms).max())
    return max((shared - doubt) / spread, min(shared / spread, 0.0), -1.0)
