"""The command `fourfold report`: a saved audit, drawn again in any format and under any policy."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fourfold.record.marking import SHEET
from fourfold.report.formats import Audience, FormatName, choose

if TYPE_CHECKING:
    from fourfold.record.audit import Record


def report(
    record: Annotated[Path, typer.Argument(metavar="AUDIT_JSON", help="A saved audit, or its folder.")],
    format: Annotated[
        FormatName,
        typer.Option(
            metavar="NAME",
            help="html, markdown (for a pull request), junit, model-card, ll144, adverse-impact, eu-ai-act, nist "
            "or model-risk.",
        ),
    ] = "html",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE|DIR", help="Where to write, or - to print; by default, beside the record."),
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Judge the findings again by this policy.")
    ] = None,
    audience: Annotated[
        Audience,
        typer.Option(
            metavar="NAME",
            help="Lead with what this reader decides: executive (or summary), auditor or engineer; or full.",
        ),
    ] = "full",
    narrator: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A language model that tells the findings in paragraphs. It gets no rows."),
    ] = None,
    narrator_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of that endpoint's models to ask.")
    ] = None,
    attach: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="The folder of a mitigation or a monitor, for html or model-risk to show."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="Another title.")] = None,
    redact: Annotated[bool, typer.Option("--redact", help="Leave out every value of a single row.")] = False,
    fail_on: Annotated[
        Literal["fail", "inconclusive"] | None,
        typer.Option(help="Exit with 1 on this verdict or a worse one."),
    ] = None,
) -> None:
    """Draw a saved audit again, in any format and with no data or model at hand."""
    from fourfold.api import load
    from fourfold.attachments import with_attached
    from fourfold.narrative.narrate import narrate
    from fourfold.policy import redaction
    from fourfold.report.files import write_all

    report_format = choose(format, audience)
    audit = load(record)
    if policy is not None:
        audit = audit.judge(policy)
    saved = audit._record
    title = title or saved.title
    if redact:
        saved = redaction.redact(saved)
    saved = with_attached(saved, attach or [], report_format).model_copy(update={"title": title})
    status = saved.exit_code(fail_on) if fail_on else 0
    path = None if str(out) == "-" else report_format.place(out or (record if record.is_dir() else record.parent))
    text = report_format.render(saved, path, narrate(saved, report_format, narrator, narrator_name))
    if path is None:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        raise typer.Exit(status)
    write_all({path: text})
    finish(saved, path, status)


def _about_reasons(record: "Record", folder: Path) -> str | None:
    """Return where the reasons for adverse decisions are, or why there are none, if the audit asked for them."""
    from fourfold.report.sheet import EXPORT_FILES, reasons

    run = next((run for run in record.checks if run.id == "explainability.reasons"), None)
    if run is None:
        return None
    table = reasons(record)
    if table is None:
        return f"No {EXPORT_FILES[run.id]}: {run.reason or 'the audit is redacted'}."
    path = folder / EXPORT_FILES[run.id]
    return f"Reasons for {len(table.rows):,} adverse decisions: {path}" if path.is_file() else None


def finish(record: "Record", written: Path, status: int) -> None:
    """Print the audit's summary and the report's path, and exit with this status."""
    from rich.console import Console

    from fourfold.report import terminal

    terminal.warn(record, Console(stderr=True))
    console = Console(highlight=False)
    terminal.summarise(record, console)
    console.line()
    console.print(terminal.plain(f"Report: {written}"), soft_wrap=True)
    if line := _about_reasons(record, written.parent):
        console.print(terminal.plain(line), soft_wrap=True)
    if any(run.to_mark for run in record.checks) and (sheet := written.with_name(SHEET)).is_file():
        hint = f"To correct the grader's error, have people mark {sheet} from the top, and give it as --graded."
        console.print(terminal.plain(hint, "dim"), soft_wrap=True)
    raise typer.Exit(status)
