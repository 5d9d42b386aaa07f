"""Impact ratios, each category's rate over the highest: what New York's rule and the four-fifths rule share."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from fourfold.errors import InputError
from fourfold.record.audit import Record
from fourfold.record.base import Scalar
from fourfold.record.basis import Contrast, Share
from fourfold.record.finding import Finding
from fourfold.report import overview
from fourfold.report.formats import common
from fourfold.report.formats.document import DocumentSection, Items
from fourfold.report.words import ReportWording
from fourfold.stats.intervals import ALPHA

CHECK = "fairness.groups"
_UNKNOWN_WORDS = ("unknown", "not specified", "undisclosed", "declined", "decline to state", "prefer not to say", "?")
"""The values that, like an empty cell, name no category."""
_EXAMPLE_COMMAND = "fourfold audit DATA --decision COL --protected SEX,RACE --policy hiring"


@dataclass(frozen=True)
class Category:
    """One group of a table, with its rate."""

    name: str
    rows: int
    share: Share | None
    """Its rate; None where no row of it has a decision or a score."""

    @property
    def rate(self) -> Fraction:
        """The rate as an exact fraction, so that a ratio of just four fifths is not taken for less."""
        return Fraction(self.share.hits) / Fraction(self.share.total) if self.share else Fraction(0)

    def ratio(self, reference: "Category") -> str:
        return f"{float(self.rate / reference.rate):.3f}" if self.share and reference.rate else "undefined"

    def interval(self, reference: "Category") -> str:
        if self is reference:
            return "highest" if self.rate else "–"
        if not (self.share and reference.share and reference.rate):
            return "–"
        _, low, high = Contrast(kind="ratio", of=self.share, against=reference.share).interval(ALPHA)
        return f"{low:.3f} to {high:.3f}"


@dataclass(frozen=True)
class Breakdown:
    """One rate, by the categories of one column or of an intersection of columns."""

    columns: tuple[str, ...]
    params: dict[str, Scalar]
    categories: list[Category]
    unknown: int
    is_weighted: bool

    @property
    def rows(self) -> int:
        return self.unknown + sum(category.rows for category in self.categories)

    @property
    def has_effective_sizes(self) -> bool:
        """Whether the rows count for fewer than they are, through weights or through sharing a person."""
        return any(category.share and category.share.size for category in self.categories)

    def unknown_note(self) -> str:
        return f"Left out because their {' or '.join(self.columns)} is unknown: {self.unknown:,} of {self.rows:,}."


def highest(categories: Sequence[Category]) -> Category:
    """Return the category with the highest rate, and of equals the largest."""
    return max(categories, key=lambda category: (category.rate, category.rows))


def breakdowns(record: Record, metric: str) -> list[Breakdown]:
    """Return a breakdown of this rate for each column or intersection, class and cut-off."""
    tables: dict[tuple[object, ...], list[Finding]] = {}
    for finding in record.findings:
        if finding.check == CHECK and finding.metric == metric and finding.group:
            tables.setdefault((tuple(finding.group), *finding.params.items()), []).append(finding)
    all_breakdowns = [
        Breakdown(
            tuple(findings[0].group),
            findings[0].params,
            [_category(finding) for finding in findings if is_known(finding, record)],
            sum(finding.n for finding in findings if not is_known(finding, record)),
            record.outcome.weight is not None,
        )
        for findings in tables.values()
    ]
    return [breakdown for breakdown in all_breakdowns if breakdown.categories]


def is_known(finding: Finding, record: Record) -> bool:
    """Return whether every group that the finding is about, or compares with, is of a known category."""
    unknown = _unknown_words(record)
    values = [*finding.group.values(), *(finding.reference or {}).values()]
    return all(value is not None and value.casefold() not in unknown for value in values)


def _category(finding: Finding) -> Category:
    share = finding.basis if isinstance(finding.basis, Share) else None
    return Category(", ".join(map(str, finding.group.values())), finding.n, share)


def by_variant(breakdowns: Sequence[Breakdown], words: ReportWording) -> dict[str, list[Breakdown]]:
    """Return the breakdowns by their class and cut-off, in words."""
    variants: dict[tuple[tuple[str, Scalar], ...], list[Breakdown]] = {}
    for breakdown in breakdowns:
        variants.setdefault(tuple(breakdown.params.items()), []).append(breakdown)
    named: dict[str, list[Breakdown]] = {}
    for params, members in variants.items():
        named.setdefault(words.params(CHECK, dict(params)), []).extend(members)
    return named


def selection_heading(variant: str) -> str:
    return f"Selection rates: {variant}" if variant else "Selection rates"


def selection_sentence(record: Record, breakdown: Breakdown, words: ReportWording) -> str:
    """Return what counts as being selected in a table, with the threshold that decided it."""
    if "stage" in breakdown.params:
        return "Selected means passing this stage. Only those who reached it and got a decision there are counted."
    if record.settings.get("stages"):
        return "Selected means passing the last stage. Everyone who did so, or was rejected at any stage, is counted."
    if not record.outcome.has_classes and (top := breakdown.params.get("top")):
        return (
            f"Selected means in the top {top} of a list. These rates pool all the lists, so they are lower for a group "
            "that is in longer ones; the audit's own verdict compares people within the same list."
        )
    lead = f"Selected means given the decision {words.favorable(breakdown.params.get('class'))}."
    return f"{lead} {overview.decision_rule(record)}".strip()


def part_notes(record: Record) -> list[str]:
    """Return how the tables of strata were worked out, where there are any."""
    if not (by := record.settings.get("by")):
        return []
    return [f"In the tables of one {by}, the highest category and any share of the data are of that {by} alone."]


def adjusted_section(record: Record, words: ReportWording) -> list[DocumentSection]:
    """Return the ratios given the controls, which stand apart because an impact ratio allows for none."""
    adjusted = [
        common.finding_sentence(finding, words)
        for finding in record.findings
        if finding.metric == "adjusted_selection_rate_ratio" and len(finding.group) == 1 and is_known(finding, record)
        if "stratum" not in finding.params or finding.verdict == "fail"
    ]
    lead = "The tables above allow for no control. The policy judges the gaps among people who are alike in them."
    return [DocumentSection("Allowing for the controls", [lead, Items(adjusted)])] if adjusted else []


def unknown_rule(record: Record) -> str:
    if unknown := _unknown_words(record):
        return f"A value is unknown where its cell is empty or reads {', '.join(f'“{word}”' for word in unknown)}."
    return (
        "A value is unknown where its cell is empty or says that the group was not disclosed, as in the audit itself."
    )


def _unknown_words(record: Record) -> Sequence[str]:
    """Return the values that the tables must set apart themselves.

    Only a record of format 1, which lacks the setting, has any. Later audits do this themselves, and the tables
    follow them so as to agree with their verdicts.
    """
    return () if "unknown" in record.settings else _UNKNOWN_WORDS


def cannot_fill(record: Record, name: str) -> InputError:
    """Return the error for an audit that lacks the selection rates which the format `name` needs."""
    run = next((run for run in record.checks if run.id == CHECK), None)
    if not record.outcome.has_classes:
        cause = f"this audit is of {'amounts' if record.outcome.kind == 'continuous' else 'graded outputs'}"
    elif run and run.status != "done":
        cause = common.unfinished_clause(run)
    else:
        cause = "this audit has none for any known category"
    return InputError(
        f"--format {name} needs selection rates by group, and {cause}; run `{_EXAMPLE_COMMAND}`, "
        "with --score or --model in place of --decision if that is what you have"
    )
