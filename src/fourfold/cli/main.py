"""The `fourfold` command. Heavy libraries are imported only by the command that needs them."""

import os
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fourfold.cli import flags
from fourfold.errors import InputError, brief
from fourfold.runner.config import settle
from fourfold.runner.settings import Settings
from fourfold.version import __version__

if TYPE_CHECKING:
    from fourfold.record.audit import Record

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _version(asked: bool) -> None:
    if asked:
        print(f"fourfold {__version__}")
        raise typer.Exit


@app.callback()
def fourfold(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Audit a machine-learning model for fairness, privacy, robustness and explainability.

    Exit status: 0 the audit ran, 1 it met --fail-on, 2 bad input or usage, 3 a check crashed.
    """


@app.command()
@flags.from_settings()
def audit(
    data: Annotated[
        str | None,
        typer.Argument(metavar="DATA", help="The rows to audit: a file, a folder or a glob.", show_default=False),
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Any of these options, as TOML.")] = None,
    **given: Any,
) -> None:
    """Audit a model or past decisions, and write report.html, audit.json and findings.csv."""
    _audit(settle({"data": data} | flags.read(given), config, flags.spell), Path("fourfold-audit"))


@app.command()
@flags.from_settings("only", "skip", "effort", "seed", "options", "policy", "out", "fail_on", "redact")
def demo(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="arrests, heart, digits, segmentation, reviews or questions.")
    ] = "arrests",
    **given: Any,
) -> None:
    """Train a small model and audit it, with nothing to prepare or download."""
    from fourfold.demos import demo_options

    _audit(settle(demo_options(name) | flags.read(given), None, flags.spell), Path("fourfold-demo"))


@app.command()
def checks(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[PILLAR|CHECK]...", help="Only these.", show_default=False)
    ] = None,
) -> None:
    """List the checks, what each needs, and its options."""
    from fourfold.cli.catalogue import show_checks

    show_checks(names or [])


@app.command()
def report(
    record: Annotated[Path, typer.Argument(metavar="AUDIT_JSON", help="A saved audit, or its folder.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE|DIR", help="Where to write; by default report.html beside the record."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="Another title.")] = None,
    redact: Annotated[bool, typer.Option("--redact", help="Leave out every value of a single row.")] = False,
    fail_on: Annotated[
        Literal["fail", "inconclusive"] | None,
        typer.Option(help="Exit with 1 on this verdict or a worse one."),
    ] = None,
) -> None:
    """Draw a saved audit again, with no data or model at hand."""
    from fourfold.record.storage import read_record
    from fourfold.report import page
    from fourfold.report.files import write_all

    saved = read_record(record)
    saved = (saved.redact() if redact else saved).model_copy(update={"title": title or saved.title})
    place = out or (record if record.is_dir() else record.parent)
    place = place / "report.html" if place.is_dir() or not place.suffix else place
    if place.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is HTML, and would be written to {place}; give --out a folder or an .html file")
    write_all({place: page.render(saved)})
    _finish(saved, place, saved.exit_code(fail_on) if fail_on else 0)


def _audit(settings: Settings, default_out: Path) -> None:
    from fourfold.api import carry_out

    out = settings.out or default_out
    finished = carry_out(settings.model_copy(update={"out": out}))
    _finish(finished._record, out / "report.html", finished.exit_code)


def _finish(record: "Record", written: Path, status: int) -> None:
    from rich.console import Console

    from fourfold.report import terminal

    terminal.warn(record, Console(stderr=True))
    console = Console(highlight=False)
    terminal.summarise(record, console)
    console.line()
    console.print(terminal.plain(f"Report: {written}"), soft_wrap=True)
    raise typer.Exit(status)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="fourfold")
    except InputError as error:
        _end(f"error: {error}", 2)
    except Exception as error:
        # Python would exit with 1, which CI would take for the gate.
        _end(f"error: fourfold crashed ({brief(error)}); set FOURFOLD_DEBUG=1 to see where", 3)


def _end(message: str, status: int) -> None:
    if os.environ.get("FOURFOLD_DEBUG"):
        traceback.print_exc()
    print("".join(c if c.isprintable() else " " for c in message), file=sys.stderr)
    sys.exit(status)
