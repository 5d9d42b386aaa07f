"""The four-fifths rule (29 CFR 1607.4(D)), beside the tests that tell a real gap from the luck of small numbers."""

from fractions import Fraction
from math import comb
from typing import NamedTuple

from fourfold.record.audit import Record
from fourfold.record.basis import Share
from fourfold.report import overview
from fourfold.report.formats import common, impact
from fourfold.report.formats.document import Block, Document, Items, Marked, Section, Table, Text
from fourfold.report.formats.impact import Breakdown, Category
from fourfold.report.words import Words
from fourfold.stats import two_rates
from fourfold.stats.intervals import ALPHA

_NOTICE = (
    "Evidence for an analysis of adverse impact, and no legal finding. The ratio is a screening convention: a smaller "
    "gap can count where it is significant, and a larger one may not where the numbers are small."
)
_WEIGHTED = (
    "The rows are weighted, so rates, ratios and shortfalls are in weight, not in people. The z and the intervals use "
    "effective sample sizes, and are approximate. Fisher's test needs counts of people: for it, audit without --weight."
)
_CLUSTERED = (
    "Several rows are about one person, so the z and the intervals use effective sample sizes. "
    "Fisher's test needs independent rows, and is left out."
)
_MAX_NAMED = 6


class Gap(NamedTuple):
    z: float | None
    p: float | None
    shortfall: float


def document(record: Record) -> Document:
    words, found = Words(record), impact.breakdowns(record, "selection_rate")
    if not found:
        raise impact.cannot_fill(record, "adverse-impact")
    bands = (f.band for f in record.findings if f.check == impact.CHECK and f.metric == "four_fifths_ratio")
    line = next((band[0] for band in bands if band), 0.8)
    sections = []
    for variant, own in impact.by_variant(found, words).items():
        lead = impact.selected(record, own[0], words)
        if overview.is_cut_at_median(record):
            side = overview.positive_side(record)
            if record.outcome.favorable != record.outcome.positive:
                side = "at or below" if side == "above" else "at or above"
            lead = f"The scores have no cut-off, so selected means scoring {side} their median."
        blocks: list[Block] = [f"{lead} Each group is set against the one selected most often."]
        tables, shown = zip(*(_table(breakdown, line) for breakdown in own), strict=True)
        blocks += [Items(shown), *tables]
        sections.append(Section("Selection rates" + f": {variant}" * bool(variant), blocks))
    cautions = common.premises(record) + common.warnings(record)
    if any(breakdown.is_weighted for breakdown in found):
        cautions.append(_WEIGHTED)
    elif any(breakdown.has_effective_sizes for breakdown in found):
        cautions.append(_CLUSTERED)
    sections = [
        *([Section("Before you rely on this", [Items(cautions)])] if cautions else []),
        *sections,
        Section("How to read the tables", [Items(_key(record, line))]),
        common.provenance(record),
    ]
    return Document("Adverse impact analysis", common.subtitle(record), sections, _NOTICE)


def _gap(own: Share, other: Share, is_approximate: bool) -> Gap:
    counts = (own.hits, own.total, other.hits, other.total)
    return Gap(
        two_rates.pooled_z(
            own.hits / own.total, own.size or own.total, other.hits / other.total, other.size or other.total
        ),
        None if is_approximate else two_rates.fisher_p(*map(round, counts)),
        two_rates.shortfall(*counts),
    )


def _table(breakdown: Breakdown, line: float) -> tuple[Table, str]:
    """And what it shows, in a line."""
    reference, weighted = impact.highest(breakdown.categories), breakdown.is_weighted
    gaps = {
        place: _gap(category.share, reference.share, breakdown.has_effective_sizes)
        for place, category in enumerate(breakdown.categories)
        if category.share and reference.share and reference.rate and category is not reference
    }
    raw = {place: gap.p for place, gap in gaps.items() if gap.p is not None}
    # The data chose the reference, so every pair of groups was in the running.
    adjusted = dict(zip(raw, two_rates.holm(list(raw.values()), comb(len(gaps) + 1, 2)), strict=True))
    rows, flagged = [], []
    for place, category in enumerate(breakdown.categories):
        row = _rates(category, reference, weighted)
        if (gap := gaps.get(place)) is None:
            rows.append([*row, *["–"] * 5])
            continue
        # Sums of weights are rounded, so the line gets a hair's width.
        below = category.rate / reference.rate < Fraction(str(line)) - Fraction(1, 10**10) * weighted
        significance = "" if place not in adjusted else "significant" if adjusted[place] < ALPHA else "not significant"
        flagged += [f"{category.name} ({significance})" if significance else category.name] * below
        z = "–" if gap.z is None else f"{gap.z:.3f}"
        tests = [z, _p(gap.p), _p(adjusted.get(place)), f"{max(gap.shortfall, 0):,.2f}"]
        rows.append([*row, *tests, Marked("BELOW" if below else "not below", small=significance)])
    columns = ["Group", "Rows", "Selected", "Rate", "Ratio", "z", "Fisher p", "Adjusted p", "Shortfall"]
    note = breakdown.unknown_note() + " Nobody was selected, so there is no ratio." * (not reference.rate)
    title = f"By {' and '.join(breakdown.columns)}"
    flagged.sort(key=lambda name: not name.endswith("(significant)"))
    more = [f"and {len(flagged) - _MAX_NAMED:,} more"] * (len(flagged) > _MAX_NAMED)
    shown = f"below {line:g} are {'; '.join(flagged[:_MAX_NAMED] + more)}" if flagged else f"no group is below {line:g}"
    table = Table([*columns, f"Against {line:g}"], rows, title, numeric=True, note=note)
    return table, f"{title}: {shown if gaps else 'there is nothing to compare'}."


def _rates(category: Category, reference: Category, weighted: bool) -> list[Text]:
    share, interval = category.share, category.interval(reference)
    return [
        category.name,
        f"{category.rows:,}",
        f"{share.hits:,.0f}" if share and not weighted else "–",
        f"{float(category.rate):.1%}" if share else "undefined",
        Marked(category.ratio(reference), small=interval.strip("–")),
    ]


def _p(value: float | None) -> str:
    return "–" if value is None else "<0.0001" if value < 0.0001 else f"{value:.4f}"


def _key(record: Record, line: float) -> list[str]:
    return [
        f"Ratio: the group's rate over the highest group's, unrounded, with its 95% interval. One below "
        f"{line:g} is taken as a sign of adverse impact; exactly {line:g} is not. "
        "The policy's band for four_fifths_ratio sets this line.",
        "z: the gap in standard deviations, by the pooled two-proportion test. Over 2 or 3 is unusual.",
        "Fisher p: the exact chance of so large a gap, either way, if both groups had the same chance of selection.",
        "Adjusted p: Fisher's p by Holm's method over every pair of groups in its table, since any group might have "
        "come out highest. Significant means that it is under 0.05.",
        "Shortfall: how many more of the group would have been selected at the two groups' pooled rate.",
        impact.unknown_rule(record),
    ]
