"""The short summary for a terminal, and progress on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from fourfold.record import questions
from fourfold.record.audit import Record
from fourfold.record.policy import PILLARS
from fourfold.report import overview, scans
from fourfold.report.advice import next_steps
from fourfold.report.highlights import highlights
from fourfold.report.words import ReportWording

_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow", None: "dim"}
_MAX_HIGHLIGHTS = 3
_MAX_STEPS = 2


def plain(text: str, style: str = "") -> Text:
    """Return users' text without the control characters that a terminal would act on."""
    return Text("".join(character if character.isprintable() else " " for character in text), style)


def summarise(record: Record, console: Console) -> None:
    """Print the verdict, the pillars, the model's performance, the most severe findings and what to try."""
    words = ReportWording(record)
    console.print(plain(record.title, "bold"))
    console.print(_headline(record), end="\n\n")
    console.print(_scan_table(record, words) if scans.is_scan(record) else _pillar_table(record, words))
    for line in (overview.performance_sentence(record, words), overview.protected_inputs(record)):
        if line:
            console.print(plain(line))
    highlighted = _highlight_table(record, words)
    if highlighted.row_count:
        console.print("", highlighted)
    if (steps := _step_table(record)).row_count:
        console.print("", steps)
    if record.usage:
        console.print("", plain(record.usage.sentence, "dim"), sep="\n")


def _pillar_table(record: Record, words: ReportWording) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True, justify="right")
    table.add_column(overflow="fold")
    standings = {str(pillar): record.pillars[pillar] for pillar in PILLARS}
    if record.data_standing.verdict:
        standings["data"] = record.data_standing
    for name, standing in (standings | {"overall": record.overall}).items():
        score = getattr(record.scores, name, None)
        table.add_row(
            name,
            Text(standing.verdict or "not judged", _STYLES[standing.verdict]),
            "" if score is None else f"{score:.1f}/10",
            plain(standing.score_of or (words.unscored(name) if name in PILLARS else ""), "dim"),
        )
    return table


def _scan_table(record: Record, words: ReportWording) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, style="bold")
    table.add_column(overflow="fold")
    for title, found in scans.scan_lines(record, words):
        table.add_row(plain(title), plain(found))
    return table


def _highlight_table(record: Record, words: ReportWording) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for finding in highlights(record, _MAX_HIGHLIGHTS):
        if finding.verdict in ("fail", "inconclusive"):
            against_band = plain(words.reading(finding, brief=True), "dim")
            text = Text.assemble(plain(words.sentence(finding)), " ", against_band)
            table.add_row(Text(finding.verdict, _STYLES[finding.verdict]), text)
    return table


def _step_table(record: Record) -> Table:
    """Return each pillar's first step that has a command. An open question is to be answered before any of them."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, style="bold")
    table.add_column(overflow="fold")
    by_pillar = {} if record.open_premises else next_steps(record)
    firsts = [next((step for step in steps if step.command), None) for steps in by_pillar.values()]
    for step in list(dict.fromkeys(filter(None, firsts)))[:_MAX_STEPS]:
        table.add_row("next", Text("\n").join([plain(step.text), plain(step.command, "cyan")]))
    return table


def _headline(record: Record) -> Text:
    """Return the verdict, then a line for each open question and stated premise, then the rest of the summary."""
    lines = [
        plain(questions.describe(premise, flags=True), "bold" if premise.status == "open" else "")
        for premise in questions.leading(record.premises)
    ]
    lines.append(plain(questions.conclusion(record)))
    return Text.assemble((record.verdict.upper(), _STYLES[record.verdict]), "  ", Text("\n").join(lines))


def warn(record: Record, console: Console) -> None:
    """Print the audit's warnings, and the errors of its checks."""
    lines = [f"warning: {warning}" for warning in record.warnings]
    lines += [f"error in {run.id}: {run.reason}" for run in record.checks if run.status == "error"]
    for line in lines:
        console.print(plain(line, "yellow"), soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int], Callable[[int], object]]]:
    """Yield a function that starts a progress bar in place of the one before. A log or a pipe gets no bars."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)

    def start(name: str, total: int) -> Callable[[int], object]:
        for finished in bars.task_ids:
            bars.remove_task(finished)
        task = bars.add_task(name, total=total or None)
        return lambda done: bars.advance(task, done)

    if bars.disable:
        yield lambda name, total: lambda done: None
        return
    with bars:
        start("Reading", 0)
        yield start
