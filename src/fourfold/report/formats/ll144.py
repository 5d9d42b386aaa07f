"""The tables of a bias audit under New York City's Local Law 144 (6 RCNY 5-300 to 5-304)."""

import re
from collections.abc import Iterator

from fourfold.errors import InputError
from fourfold.record.audit import Record
from fourfold.record.finding import Verdict
from fourfold.report import overview
from fourfold.report.formats import common, impact
from fourfold.report.formats.document import Block, Document, Facts, Items, Marked, Section, Table, Text
from fourfold.report.formats.impact import Breakdown, Category
from fourfold.report.words import Words

_NOTICE = (
    "Draft for an independent auditor. Local Law 144 requires that a bias audit be made by an auditor who is "
    "independent of the employer and of the tool's vendor. This is evidence for such an audit, and no legal finding. "
    "The rule sets no pass mark."
)
_KINDS = {"sex": r"sex|gender", "race or ethnicity": r"race|racial|ethni\w*"}
_EEO1 = (
    "Hispanic or Latino; White; Black or African American; Native Hawaiian or Other Pacific Islander; Asian; "
    "American Indian or Alaska Native; two or more races"
)
_TO_FILL = (
    "Employer or agency",
    "The tool, and what it is used for",
    "Date the tool came into use",
    "Source of the data",
    "Explanation of the data: historical or test, and why",
)


def document(record: Record) -> Document:
    words, outcome = Words(record), record.outcome
    # With several classes the rule wants every one, whichever is favorable.
    selection = impact.breakdowns(record, "positive_rate" if len(outcome.classes) > 2 else "selection_rate")
    if len(outcome.favorable_classes) > 1:
        together = [each for each in impact.breakdowns(record, "selection_rate") if "class" not in each.params]
        selection = together + selection
    scoring = impact.breakdowns(record, "scoring_rate")
    if not (selection or scoring):
        raise impact.cannot_fill(record, "ll144")
    if any(breakdown.is_weighted for breakdown in [*selection, *scoring]):
        raise InputError("--format ll144 counts people, and this audit weighs them; run it again without --weight")
    if overview.is_cut_at_median(record) and scoring:
        selection = []

    kinds = _kinds(record)
    sections = []
    for variant, own in impact.by_variant(selection, words).items():
        lead = impact.selected(record, own[0], words)
        sections.append(Section("Selection rates" + f": {variant}" * bool(variant), [lead, *_tables(own, kinds, True)]))
    if scoring:
        sections.append(Section("Scoring rates", [_scoring_lead(record, words), *_tables(scoring, kinds, False)]))
    elif outcome.score:
        sections.append(Section("Scoring rates", ["This record holds none. Run the audit again to measure them."]))
    gaps = [*common.premises(record), *common.warnings(record), *_gaps(kinds, [*selection, *scoring])]
    sections = [
        *([Section("Before you rely on this", [Items(gaps)])] if gaps else []),
        *sections,
        *_against_policy(record, selection),
        Section("How the numbers were worked out", [Items(_choices(record, bool(scoring)))]),
        common.provenance(record),
        Section("To be completed for the published summary", [Facts([(name, None) for name in _TO_FILL])]),
        common.signature("Independent auditor"),
    ]
    return Document("Bias audit tables for New York City Local Law 144", common.subtitle(record), sections, _NOTICE)


def _against_policy(record: Record, shown: list[Breakdown]) -> Iterator[Section]:
    """Yield the verdict of the gated impact ratios alone, which like the tables leave out unknown categories."""
    columns = {breakdown.columns for breakdown in shown}
    ratios = [
        finding
        for finding in record.findings
        if finding.metric == "four_fifths_ratio" and finding.verdict != "info" and tuple(finding.group) in columns
        if impact.is_known(finding, record)
    ]
    if not ratios:
        return
    verdict: Verdict = "inconclusive"
    if any(finding.verdict == "fail" for finding in ratios):
        verdict = "fail"
    elif not record.open_premises and not any(finding.holds_back for finding in ratios):
        verdict = "pass" if any(finding.verdict == "pass" for finding in ratios) else "inconclusive"
    text = (
        f"The {record.policy.name} policy judges the impact ratios of known categories: {common.gated_counts(ratios)}."
    )
    yield Section("Against the audit's own policy", [Marked(text, verdict)])


def _kinds(record: Record) -> dict[str, str]:
    """What each column is, where its name or its values tell."""
    kinds = {}
    for column in record.protected:
        parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column.name)
        for kind, pattern in _KINDS.items():
            if any(re.fullmatch(pattern, part.lower()) for part in parts):
                kinds[column.name] = kind
        if {"male", "female"} <= {str(value).casefold() for value, _ in column.groups}:
            kinds[column.name] = "sex"
    return kinds


def _gaps(kinds: dict[str, str], found: list[Breakdown]) -> Iterator[str]:
    """The tables that the rule requires, and this audit lacks."""
    filled = [{kinds.get(column) for column in breakdown.columns} for breakdown in found]
    for kind, name in zip(_KINDS, ("sex", "race"), strict=True):
        if {kind} not in filled:
            yield (
                f"The rule requires a table by {kind}, and its intersections, but no protected column was recognised "
                f"as that. Audit again with such a column in --protected, with “{name}” in its name."
            )
    if all({kind} in filled for kind in _KINDS) and set(_KINDS) not in filled:
        yield (
            "The rule requires the intersections of sex with race or ethnicity, which this audit lacks. Audit again "
            "with --set fairness.groups.intersections=2, and with the rule's seven categories of race or ethnicity."
        )
    if list(kinds.values()).count("race or ethnicity") > 1:
        yield "Race and ethnicity are in separate columns. The rule takes them as one; merge them and audit again."


def _scoring_lead(record: Record, words: Words) -> str:
    outcome = record.outcome
    median = next((f.note for f in record.findings if f.metric == "scoring_rate" and not f.group), None)
    side = overview.positive_side(record)
    lead = f"The scoring rate is the share who score {side} the median of the whole sample. {median or ''}"
    if outcome.positive != outcome.favorable:
        lead += f" Such a score here means “{words.class_name(outcome.positive)}”, so a high rate is the worse outcome."
    return lead


def _tables(found: list[Breakdown], kinds: dict[str, str], selected: bool) -> Iterator[Block]:
    """Where the rule's columns were both recognised, only theirs; otherwise all, since any might be one of them."""
    order = [*_KINDS, None]
    for breakdown in sorted(found, key=lambda one: (len(one.columns), order.index(kinds.get(one.columns[0])))):
        own = [kinds.get(column) for column in breakdown.columns]
        if len(set(kinds.values())) < len(_KINDS) or (None not in own and len(set(own)) == len(own)):
            names = [kinds.get(column, column) for column in breakdown.columns]
            title = f"By {' and '.join(names)}" + " together" * (len(names) > 1)
            if names != list(breakdown.columns):
                title += f" (column{'s' * (len(names) > 1)} {', '.join(breakdown.columns)})"
            yield _table(breakdown, title, selected)


def _table(breakdown: Breakdown, title: str, selected: bool) -> Table:
    def is_small(category: Category) -> bool:
        return 50 * category.rows < breakdown.rows

    reference, note = impact.highest(breakdown.categories), breakdown.unknown_note()
    large = [category for category in breakdown.categories if not is_small(category)]
    second = impact.highest(large) if large and is_small(reference) else None
    rows = []
    for category in breakdown.categories:
        row: list[Text] = [
            Marked(category.name, small="under 2% of the data" * is_small(category)),
            f"{category.rows:,}",
        ]
        row += [f"{category.share.hits if category.share else 0:,.0f}"] * selected
        row += [f"{float(category.rate):.1%}" if category.share else "undefined"]
        row += [category.ratio(reference), category.interval(reference)]
        if second:
            row.append("excluded" if is_small(category) else category.ratio(second))
        rows.append(row)
    rates = ["Selected", "Selection rate"] if selected else ["Scoring rate"]
    columns = ["Category", "Applicants", *rates, "Impact ratio", "95% interval"]
    if second:
        columns.append("Ratio without those under 2%")
        note += " The highest category is under 2% of the data, so the last column shows the effect of excluding such."
    if not reference.rate:
        note += " Every category's rate is 0, so there is no ratio."
    return Table(columns, rows, title, numeric=True, note=note)


def _choices(record: Record, scoring: bool) -> list[str]:
    median = "The median is exact, and of everyone with a score, unknown categories included. "
    median += f"Ties are not {overview.positive_side(record)} it."
    return [
        "An impact ratio is a category's rate over the highest category's rate, both unrounded.",
        "The rule lets an auditor exclude a category that is under 2% of the data. None is excluded here: each is "
        "marked, keeps its ratio, and may be the highest. The 2% is of everyone assessed, unknown categories included.",
        *[median] * scoring,
        "People of unknown category are counted under each table, and are in no ratio. " + impact.unknown_rule(record),
        f"Categories are as the data names them. For race or ethnicity the rule uses the EEO-1 report's: {_EEO1}.",
        "The rule asks for no interval. It shows how far the ratio might move in another sample of the same size, and "
        "is not widened for the number of categories.",
    ]
