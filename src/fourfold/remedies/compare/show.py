"""A comparison as one page, and in the terminal."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fourfold.record.finding import Unit
from fourfold.record.policy import PILLARS
from fourfold.record.questions import describe
from fourfold.remedies.compare.result import Against, Change, Compared, Question
from fourfold.report import numbers
from fourfold.report.figures import templates
from fourfold.report.intervals import Scale
from fourfold.report.terminal import plain

_WORDS = {"worse": "worse", "better": "better", "unclear": "cannot tell", "same": "unchanged"}
_TONES = {
    "worse": "fail",
    "better": "pass",
    "regression": "fail",
    "incomplete": "inconclusive",
    "no regression": "pass",
}
_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_MAX_PRINTED, _MAX_DRAWN = 8, 150


def _unit(change: Change) -> Unit:
    return "points" if change.unit in ("percent", "points") else "number"


def _gain(change: Change) -> str:
    def signed(value: float) -> str:
        text = numbers.number(value, _unit(change)) if abs(value) < 1e299 else "∞" if value > 0 else "−∞"
        return f"+{text}" if value > 0 and text[0] != "+" and text.strip("0.") else text

    suffix = " points" * (_unit(change) == "points")
    return f"{signed(change.gain)}{suffix} ({signed(change.low)} to {signed(change.high)})"


def _move(change: Change) -> str:
    both = " → ".join(numbers.number(value, change.unit) for value in (change.before, change.after))
    return both + " points" * (change.unit == "points")


def _ideal(change: Change) -> str:
    if isinstance(change.ideal, str):
        return f"{change.ideal}er is better"
    return f"nearer {numbers.edge(change.ideal, change.unit)} is better"


def _scale(change: Change) -> Scale:
    """Shares and ratios are drawn alike, unless they need more room."""
    reach = 1.1 * max(-change.low, change.high, 1e-12 if change.unit == "number" else 0.2)
    return Scale(-reach, reach, False, [])


def _in_order(changes: Sequence[Change]) -> list[Change]:
    """Worse before better; gates and performance before what is only scored; then the surest."""

    def rank(change: Change) -> tuple[int, bool, int, float]:
        aside = change.verdicts == ("info", "info") and change.pillar != "performance"
        sure = abs(change.gain) / (change.high - change.low or 1e-12)
        return list(_WORDS).index(change.direction), aside, len(change.group) > 1, -sure

    return sorted(changes, key=rank)


def _by_pillar(against: Against) -> dict[str, list[Change]]:
    found: dict[str, list[Change]] = {name: [] for name in ("performance", *PILLARS)}
    for change in _in_order(against.changes):
        found.setdefault(change.pillar, []).append(change)
    return found


def _tally(against: Against, pillar: str) -> str:
    counts = Counter(change.direction for change in against.changes if change.counts and change.pillar == pillar)
    return ", ".join(f"{counts[name]:,} {word}" for name, word in _WORDS.items() if counts[name]) or "not compared"  # type: ignore[index]


def _asked(question: Question, compared: Compared, against: Against, flags: bool = False) -> str:
    """Return an open premise in words: where it is open, what was found, and its question."""
    where = {"first": compared.audits[0].name, "later": against.name, "both": "both audits"}[question.open_in]
    return f"In {where}: {describe(question.premise, flags=flags)}"


def render(compared: Compared) -> str:
    return templates().get_template("comparison.html").render(contents(compared))


def contents(compared: Compared) -> dict[str, Any]:
    """What changes.html draws from."""
    helpers = {"gain": _gain, "move": _move, "ideal": _ideal, "scale": _scale, "by_pillar": _by_pillar, "tally": _tally}
    helpers["asked"] = _asked
    return {"compared": compared, "pillars": PILLARS, "words": _WORDS, "tones": _TONES, "most": _MAX_DRAWN} | helpers


def summarise(compared: Compared, console: Console) -> None:
    base = compared.audits[0]
    for note in compared.notes:
        console.print(plain(note, "dim"))
    for side, against in zip(compared.audits[1:], compared.comparisons, strict=True):
        console.print(plain(f"{side.name} against {base.name}, by the {compared.policy} policy", "bold"))
        verdict = (against.verdict.upper(), _STYLES[_TONES[against.verdict]])
        console.print(Text.assemble(verdict, "  ", plain(against.summary)))
        for question in against.questions:
            asked = plain(_asked(question, compared, against, flags=True))
            console.print(Text.assemble(("Open question", _STYLES["inconclusive"]), "  ", asked))
        console.line()
        table = Table.grid(padding=(0, 2))
        for pillar in ("performance", *PILLARS):
            verdicts = [each.pillars.get(pillar) for each in (base, side)]
            scores = [getattr(each.scores, pillar, None) for each in (base, side)]
            table.add_row(
                pillar,
                " → ".join(verdict or "not judged" for verdict in verdicts) * any(verdicts),
                " → ".join("–" if score is None else f"{score:.1f}" for score in scores) * (scores != [None, None]),
                Text(_tally(against, pillar), "dim"),
            )
        console.print(table)
        moved = [c for c in _in_order(against.changes) if c.counts and c.direction in ("worse", "better")]
        lines = Table.grid(padding=(0, 2))
        lines.add_column(no_wrap=True)
        for change in moved[:_MAX_PRINTED]:
            text = Text.assemble(plain(f"{change.title}: {_move(change)}. "), plain(f"Gain {_gain(change)}.", "dim"))
            lines.add_row(Text(change.direction, _STYLES[_TONES[change.direction]]), text)
        if len(moved) > _MAX_PRINTED:
            lines.add_row("", f"and {len(moved) - _MAX_PRINTED:,} more on the page")
        for gap in against.gaps:
            lines.add_row(Text("not compared", "yellow" if gap.blocks else "dim"), plain(f"{gap.check}: {gap.reason}."))
        for note in against.notes:
            lines.add_row(Text("note", "dim"), plain(note, "dim"))
        console.print(*["", lines, ""] if lines.row_count else [""])
