"""The command `fourfold compare`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def compare(
    audits: Annotated[
        list[Path], typer.Argument(metavar="A B...", help="Saved audits, or their folders; the first is the baseline.")
    ],
    policy: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="Judge all by this; by default, by the first audit's.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write into.")] = Path("fourfold-comparison"),
    fail_on: Annotated[
        Literal["regression"] | None,
        typer.Option(help="Exit with 1 if something got worse, or a gate of the first audit could not be compared."),
    ] = None,
) -> None:
    """Say what got better or worse from one audit to others, and write comparison.html and comparison.json."""
    from rich.console import Console

    from fourfold import api
    from fourfold.remedies.compare.show import summarise
    from fourfold.report.folder import replacing
    from fourfold.report.terminal import plain

    with replacing(out, ["comparison.json", "comparison.html"], audits):
        comparison = api.compare(*audits, policy=policy)
        page = comparison.save(out)
    console = Console(highlight=False)
    summarise(comparison._compared, console)
    console.print(plain(f"Comparison: {page}"), soft_wrap=True)
    raise typer.Exit(1 if fail_on and comparison.regressed else 0)
