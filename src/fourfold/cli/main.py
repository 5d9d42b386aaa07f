"""The `fourfold` command. Heavy libraries are imported only by the command that needs them."""

import atexit
import gc
import os
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

from fourfold.cli import flags
from fourfold.cli.compare import compare
from fourfold.cli.mitigate import mitigate
from fourfold.cli.monitor import monitor
from fourfold.cli.replay import replay
from fourfold.cli.report import finish, report
from fourfold.cli.serve import serve
from fourfold.core.modality import own_tasks
from fourfold.core.settings import Settings
from fourfold.errors import InputError, brief
from fourfold.runner.config import resolve_settings
from fourfold.version import __version__

_OBJECTS_PER_COLLECTION = 30_000
_DEMO_HELP = f"One of {', '.join(name for task in own_tasks() for name in task.demos)}."

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"fourfold {__version__}")
        raise typer.Exit


@app.callback()
def fourfold(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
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
        typer.Argument(
            metavar="DATA", help="The rows to audit: a file, a folder, a glob or a database.", show_default=False
        ),
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Any of these options, as TOML.")] = None,
    **given: Any,
) -> None:
    """Audit a model or past decisions, and write report.html, audit.json and findings.csv."""
    _audit(resolve_settings({"data": data} | flags.read(given), config, flags.spell), Path("fourfold-audit"))


@app.command()
@flags.from_settings(
    *("only", "skip", "effort", "seed", "options", "policy", "out", "fail_on", "redact"),
    *("cores", "scheduler", "workers", "resume"),
)
def demo(
    name: Annotated[str, typer.Argument(metavar="NAME", help=_DEMO_HELP)] = "arrests",
    **given: Any,
) -> None:
    """Train a small model and audit it, with nothing to prepare or download."""
    from fourfold.demos import demo_options

    _audit(resolve_settings(demo_options(name) | flags.read(given), None, flags.spell), Path("fourfold-demo"))


@app.command()
def checks(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[PILLAR|CHECK]...", help="Only these.", show_default=False)
    ] = None,
) -> None:
    """List the checks, what each needs, and its options."""
    from fourfold.cli.catalogue import show_checks

    show_checks(names or [])


app.command()(monitor)
app.command()(report)
app.command()(mitigate)


app.command()(compare)
app.command()(replay)
app.command()(serve)


def _audit(settings: Settings, default_out: Path) -> None:
    if settings.cores and "polars" not in sys.modules:
        # Polars and Arrow size their pools of threads once, as they are imported.
        os.environ.setdefault("POLARS_MAX_THREADS", str(settings.cores))
        os.environ.setdefault("OMP_NUM_THREADS", str(settings.cores))
    from fourfold.api import run

    out = settings.out or default_out
    finished = run(settings.model_copy(update={"out": out}))
    finish(finished._record, out / "report.html", finished.exit_code)


def main() -> None:
    # Imports make many objects that last, which by default Python searches for garbage often, and again at exit.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        # On Windows, Typer would expand even a quoted glob into several arguments, and a $ or ~ in any value.
        app(prog_name="fourfold", windows_expand_args=False)
    except InputError as error:
        _exit_with_error(f"error: {error}", 2)
    except Exception as error:
        # Python would exit with 1, which CI would take for the gate.
        _exit_with_error(f"error: fourfold crashed ({brief(error)}); set FOURFOLD_DEBUG=1 to see where", 3)


def _exit_with_error(message: str, status: int) -> None:
    if os.environ.get("FOURFOLD_DEBUG"):
        traceback.print_exc()
    print("".join(char if char.isprintable() else " " for char in message), file=sys.stderr)
    sys.exit(status)
