"""Draws a comparison as one page, and in the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fourfold.record import numbers
from fourfold.record.finding import Unit
from fourfold.record.policy import PILLARS
from fourfold.record.questions import describe
from fourfold.record.sections import SECTIONS
from fourfold.remedies.compare.result import (
    AuditSummary,
    BaselineComparison,
    ChangeDirection,
    ComparisonRecord,
    FindingChange,
    OpenQuestion,
)
from fourfold.report.figures import templates
from fourfold.report.intervals import Scale
from fourfold.report.terminal import plain

_DIRECTION_WORDS: dict[ChangeDirection, str] = {
    "worse": "worse",
    "better": "better",
    "unclear": "cannot tell",
    "same": "unchanged",
}
_TONES = {
    "worse": "fail",
    "better": "pass",
    "regression": "fail",
    "incomplete": "inconclusive",
    "no regression": "pass",
}
"""The verdict whose colour and sign each direction, and each verdict of a comparison, is drawn with."""
_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_MAX_PRINTED = 8
_MAX_DRAWN = 150


def _gain_text(change: FindingChange) -> str:
    unit: Unit = "points" if change.unit in ("percent", "points") else "number"
    interval = f"{_signed(change.low, unit)} to {_signed(change.high, unit)}"
    return f"{_signed(change.gain, unit)}{numbers.unit_suffix(unit)} ({interval})"


def _signed(value: float, unit: Unit) -> str:
    if abs(value) >= 1e299:
        return "+∞" if value > 0 else "−∞"
    text = numbers.number(value, unit)
    rounds_to_zero = not text.strip("0.")
    return f"+{text}" if value > 0 and not text.startswith("+") and not rounds_to_zero else text


def _before_and_after(change: FindingChange) -> str:
    values = " → ".join(numbers.number(value, change.unit) for value in (change.before, change.after))
    return values + numbers.unit_suffix(change.unit)


def _ideal_text(change: FindingChange) -> str:
    if isinstance(change.ideal, str):
        return f"{change.ideal}er is better"
    return f"nearer {numbers.edge(change.ideal, change.unit)} is better"


def _gain_scale(change: FindingChange) -> Scale:
    """Return a scale around 0. All shares and ratios get the same one, unless they need more room."""
    half_width = 1.1 * max(-change.low, change.high, 1e-12 if change.unit == "number" else 0.2)
    return Scale(-half_width, half_width, False, [])


def _by_importance(changes: Sequence[FindingChange]) -> list[FindingChange]:
    """Sort worse before better, then gates and performance before what is only scored, and then by significance."""

    def rank(change: FindingChange) -> tuple[int, bool, int, float]:
        is_only_scored = change.verdicts == ("info", "info") and change.pillar != "performance"
        significance = abs(change.gain) / (change.high - change.low or 1e-12)
        return list(_DIRECTION_WORDS).index(change.direction), is_only_scored, len(change.group) > 1, -significance

    return sorted(changes, key=rank)


def _by_pillar(comparison: BaselineComparison) -> dict[str, list[FindingChange]]:
    changes: dict[str, list[FindingChange]] = {name: [] for name in SECTIONS}
    for change in _by_importance(comparison.changes):
        changes.setdefault(change.pillar, []).append(change)
    return changes


def _tally(comparison: BaselineComparison, pillar: str) -> str:
    counts = Counter(change.direction for change in comparison.changes if change.counts and change.pillar == pillar)
    parts = [f"{counts[direction]:,} {word}" for direction, word in _DIRECTION_WORDS.items() if counts[direction]]
    return ", ".join(parts) or "not compared"


def _question_text(
    question: OpenQuestion, compared: ComparisonRecord, comparison: BaselineComparison, flags: bool = False
) -> str:
    """Return an open premise in words: where it is open, what was found, and its question."""
    where = {"first": compared.audits[0].name, "later": comparison.name, "both": "both audits"}[question.open_in]
    return f"In {where}: {describe(question.premise, flags=flags)}"


def render(compared: ComparisonRecord) -> str:
    return templates().get_template("comparison.html").render(contents(compared))


def contents(compared: ComparisonRecord) -> dict[str, Any]:
    """Return the variables of the template changes.html."""
    return {
        "compared": compared,
        "pillars": PILLARS,
        "direction_words": _DIRECTION_WORDS,
        "tones": _TONES,
        "max_drawn": _MAX_DRAWN,
        "gain_text": _gain_text,
        "before_and_after": _before_and_after,
        "ideal_text": _ideal_text,
        "gain_scale": _gain_scale,
        "by_pillar": _by_pillar,
        "tally": _tally,
        "question_text": _question_text,
        "reword": str,
    }


def summarise(compared: ComparisonRecord, console: Console) -> None:
    """Print each later audit's verdict, its pillars and its most important changes."""
    baseline, *later_audits = compared.audits
    for note in compared.notes:
        console.print(plain(note, "dim"))
    for audit, comparison in zip(later_audits, compared.comparisons, strict=True):
        console.print(plain(f"{audit.name} against {baseline.name}, by the {compared.policy} policy", "bold"))
        verdict = (comparison.verdict.upper(), _STYLES[_TONES[comparison.verdict]])
        console.print(Text.assemble(verdict, "  ", plain(comparison.summary)))
        for question in comparison.questions:
            text = plain(_question_text(question, compared, comparison, flags=True))
            console.print(Text.assemble(("Open question", _STYLES["inconclusive"]), "  ", text))
        console.line()
        console.print(_pillar_table(baseline, audit, comparison))
        changes = _change_table(comparison)
        if changes.row_count:
            console.print("", changes, "")
        else:
            console.line()


def _pillar_table(baseline: AuditSummary, later: AuditSummary, comparison: BaselineComparison) -> Table:
    table = Table.grid(padding=(0, 2))
    for pillar in ("performance", *PILLARS):
        verdicts = [audit.pillars.get(pillar) for audit in (baseline, later)]
        scores = [getattr(audit.scores, pillar, None) for audit in (baseline, later)]
        verdict_text = " → ".join(verdict or "not judged" for verdict in verdicts)
        score_text = " → ".join("–" if score is None else f"{score:.1f}" for score in scores)
        table.add_row(
            pillar,
            verdict_text if any(verdicts) else "",
            "" if scores == [None, None] else score_text,
            Text(_tally(comparison, pillar), "dim"),
        )
    return table


def _change_table(comparison: BaselineComparison) -> Table:
    changes = _by_importance(comparison.changes)
    significant = [change for change in changes if change.counts and change.direction in ("worse", "better")]
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    for change in significant[:_MAX_PRINTED]:
        values = plain(f"{change.title}: {_before_and_after(change)}. ")
        text = Text.assemble(values, plain(f"Gain {_gain_text(change)}.", "dim"))
        table.add_row(Text(change.direction, _STYLES[_TONES[change.direction]]), text)
    if len(significant) > _MAX_PRINTED:
        table.add_row("", f"and {len(significant) - _MAX_PRINTED:,} more on the page")
    for gap in comparison.gaps:
        table.add_row(Text("not compared", "yellow" if gap.blocks else "dim"), plain(f"{gap.check}: {gap.reason}."))
    for note in comparison.notes:
        table.add_row(Text("note", "dim"), plain(note, "dim"))
    return table
