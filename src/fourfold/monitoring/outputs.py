"""A monitor's record as a page, as Markdown, as JUnit XML, as JSON and in a terminal."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fourfold.monitoring import chart
from fourfold.monitoring.result import MonitorRecord, Watch
from fourfold.monitoring.summary import alarm_in_words, band_in_words, delays_in_words, point_in_words
from fourfold.record import questions
from fourfold.record.finding import Verdict
from fourfold.report.figures import templates
from fourfold.report.formats.document import Block, Document, DocumentSection, DocumentTable, Items, MarkedText
from fourfold.report.formats.junit import JUnitCase, JUnitSuite, render_suites
from fourfold.report.terminal import plain

_MAX_ALARMS = 8
_MAX_IN_TERMINAL = 4
_MAX_ROWS = 30
_STANDINGS = {
    "inside": "Inside the band",
    "outside": "Outside lately",
    "unclear": "Cannot tell",
    "unwatched": "Too few rows",
}
SECTIONS = {
    "gate": ("Gated measures", "Each is held against the policy's band."),
    "baseline": ("Approval, performance and calibration", "Each is held against a band around the first periods."),
    "drift": ("Drift", "How far each column has moved, as its population stability index."),
}


def status(watch: Watch) -> tuple[Verdict | None, str]:
    """Return the verdict whose colour a measure gets, and its state in a few words."""
    if watch.standing_alarms:
        return "fail", "Alarm"
    if watch.held_alarms:
        return "inconclusive", "Held back"
    if watch.band is None:
        return None, "Baseline"
    return "inconclusive" if watch.standing == "outside" else None, _STANDINGS[watch.standing]


def leading_alarms(record: MonitorRecord) -> list[tuple[Verdict, str, str]]:
    """Return each measure's standing alarms, or else those held back, as a verdict and two sentences.

    Minor measures are left to the tables wherever a large group has an alarm against its reference.
    """
    has_major = any(watch.standing_alarms and watch.kind == "gate" and not watch.is_minor for watch in record.watches)
    return [
        ("fail" if watch.standing_alarms else "inconclusive", *alarm_in_words(watch, alarms))
        for watch in record.watches
        if (alarms := watch.standing_alarms or watch.held_alarms) and not (has_major and watch.is_minor)
    ]


def _questions_and_assumptions(record: MonitorRecord) -> tuple[list[str], list[str]]:
    """Return the open questions, which come before the result, and the stated assumptions, which follow it."""
    leading = questions.leading(record.premises)
    asked = [questions.describe(premise, flags=True) for premise in leading if premise.status == "open"]
    return asked, [questions.describe(premise, flags=True) for premise in leading if premise.status != "open"]


def extent(record: MonitorRecord) -> str:
    if not record.periods:
        return record.data
    rows = sum(period.rows for period in record.periods)
    return f"{rows:,} rows by {record.unit}, {record.periods[0].period} to {record.periods[-1].period}"


def promise(record: MonitorRecord) -> str:
    return (
        f"While every measure stays in its band, the chance of any alarm in {record.horizon:,} {record.unit}s is at "
        "most 5%, however often one looks. No alarm is not a pass: a small breach can take long to show."
    )


def to_json(record: MonitorRecord) -> str:
    return record.model_dump_json() + "\n"


def to_html(record: MonitorRecord) -> str:
    return templates().get_template("monitor.html").render(contents(record, flags=True))


def contents(record: MonitorRecord, flags: bool) -> dict[str, Any]:
    """Return the variables of the template timeline.html. With `flags`, a question names the option that answers it."""
    helpers = (status, point_in_words, band_in_words, delays_in_words, alarm_in_words)
    return {
        **{helper.__name__: helper for helper in helpers},
        "record": record,
        "flags": flags,
        "sections": SECTIONS,
        "alarms": leading_alarms(record),
        "most_alarms": _MAX_ALARMS,
        "extent": extent(record),
        "promise": promise(record),
        "layout": chart,
    }


def to_markdown(record: MonitorRecord) -> str:
    asked, stated = _questions_and_assumptions(record)
    lead: list[Block] = [*asked, record.summary, *stated, *(f"Warning: {warning}" for warning in record.warnings)]
    if alarms := leading_alarms(record)[:_MAX_ALARMS]:
        lead.append(Items([MarkedText(sentence, verdict, detail) for verdict, sentence, detail in alarms]))
    sections = [DocumentSection("", lead)]
    for kind, (heading, _) in SECTIONS.items():
        if watches := [watch for watch in record.watches if watch.kind == kind]:
            sections.append(DocumentSection(heading, [_table(watches, record.unit)]))
    sections.append(DocumentSection("", [*record.notes, promise(record)]))
    subtitle = f"{record.title}: {extent(record)}, {record.policy} policy."
    return Document(f"fourfold: {record.headline}", subtitle, sections, level=3).markdown()


def _table(watches: Sequence[Watch], unit: str) -> DocumentTable:
    has_delays = any(watch.delays for watch in watches)
    rows = [
        [watch.title, status(watch)[1], point_in_words(watch, watch.recent), band_in_words(watch, watch.band)]
        + ([delays_in_words(watch, unit)] if has_delays else [])
        for watch in watches[:_MAX_ROWS]
    ]
    columns = ["Measure", "State", "Lately", "Band", *(["Would raise an alarm"] if has_delays else [])]
    note = f"These are {_MAX_ROWS} of {len(watches):,}." if len(watches) > _MAX_ROWS else ""
    return DocumentTable(columns, rows, note=note)


def to_junit(record: MonitorRecord) -> str:
    """Return a case for each measure. It passes only if it has no alarm, and is shown to be in its band lately."""
    unanswered = [premise for premise in record.premises if premise.status == "open"]
    cases = [JUnitCase("Verdict", record.verdict, record.summary, "\n".join([*record.warnings, promise(record)]))]
    cases += [
        JUnitCase(f"Open question: {premise.id}", "inconclusive", questions.describe(premise, flags=True))
        for premise in unanswered
    ]
    suites = [JUnitSuite("monitor", cases)]
    for kind in SECTIONS:
        if watches := [watch for watch in record.watches if watch.kind == kind]:
            suites.append(JUnitSuite(kind, [_case(watch, bool(unanswered)) for watch in watches]))
    return render_suites(record.title, record.created, suites)


def _case(watch: Watch, has_question: bool) -> JUnitCase:
    if alarms := watch.standing_alarms or watch.held_alarms:
        return JUnitCase(
            watch.title, "fail" if watch.standing_alarms else "inconclusive", *alarm_in_words(watch, alarms)
        )
    outcome = "pass" if watch.standing == "inside" and not has_question else "inconclusive"
    return JUnitCase(
        watch.title,
        outcome,
        f"No alarm. Lately {point_in_words(watch, watch.recent)}; the band is {band_in_words(watch, watch.band)}.",
    )


def summarise(record: MonitorRecord, console: Console) -> None:
    """Print the verdict with any question, the first alarms, and the measures that are least sure to be in band."""
    console.print(plain(f"{record.title}: {extent(record)}", "bold"))
    asked, stated = _questions_and_assumptions(record)
    lines = [*(plain(text, "bold") for text in asked), plain(record.summary), *map(plain, stated)]
    style = "bold red" if record.verdict == "fail" else "bold yellow"
    console.print(Text.assemble((record.headline.upper(), style), "  ", Text("\n").join(lines)))
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    alarms = leading_alarms(record)
    for verdict, sentence, detail in alarms[:_MAX_IN_TERMINAL]:
        label = Text("alarm", "bold red") if verdict == "fail" else Text("held back", "bold yellow")
        table.add_row(label, Text.assemble(plain(sentence), " ", plain(detail, "dim")))
    alarmed = sum(bool(watch.standing_alarms or watch.held_alarms) for watch in record.watches)
    if alarmed > table.row_count:
        table.add_row("", plain(f"The report has {alarmed - table.row_count:,} more.", "dim"))
    quiet = [watch for watch in record.watches if watch.kind != "drift" and not watch.is_minor]
    quiet.sort(key=lambda watch: watch.standing != "outside")
    for watch in [] if alarms else quiet[:_MAX_IN_TERMINAL]:
        text = f"{watch.title}: {point_in_words(watch, watch.recent)}; the band is {band_in_words(watch, watch.band)}."
        delays = f" An alarm would come for {delays_in_words(watch, record.unit)}." if watch.delays else ""
        table.add_row(status(watch)[1].lower(), Text.assemble(plain(text), plain(delays, "dim")))
    if table.row_count:
        console.print("", table)
    if moved := [watch for watch in record.watches if watch.kind == "drift" and watch.recent]:
        moved.sort(key=lambda watch: -watch.points[-1].value)
        named = ", ".join(f"{watch.params['feature']} {watch.points[-1].value:.2f}" for watch in moved[:3])
        console.print("", plain(f"Moved most in {record.periods[-1].period} (PSI): {named}."), sep="\n")
    for note in record.notes:
        console.print(plain(note, "dim"))
