"""`fourfold replay`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fourfold.cli import flags


@flags.from_settings(
    *("model", "features", "classes", "model_output", "model_name", "model_timeout", "device", "trust_pickle"),
    *("pixel_range", "pixel_mean", "pixel_std", "channel_order"),
)
def replay(
    record: Annotated[Path, typer.Argument(metavar="AUDIT_JSON", help="A saved audit, or its folder.")],
    fail_on: Annotated[
        Literal["holds", "moved"] | None,
        typer.Option(help="Exit with 1 if any still holds; with moved, unless all are mended."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write replay.json, with every answer.")] = None,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a table's pairs as CSV, to retrain on.")
    ] = None,
    **given: Any,
) -> None:
    """Put an audit's counterexamples to a model again, with no data at hand, and say which still hold."""
    from rich.console import Console
    from rich.table import Table

    from fourfold import api
    from fourfold.remedies.replay.public import check_pairs
    from fourfold.report.folder import replacing
    from fourfold.report.terminal import plain

    audit = api.load(record)
    if pairs:
        check_pairs(audit._record, pairs)
    with replacing(out, ["replay.json"], [record, given["model"]]) if out else nullcontext():
        done = api.replay(audit, given.pop("model"), **flags.read(given))
        written = [done.save(out)] if out else []
    written += [done.save_pairs(pairs)] if pairs else []

    console, table, counts = Console(highlight=False), Table(box=None, pad_edge=False), done.counts
    console.print(plain(f"{done._replays.audit}, replayed on {done._replays.model}", "bold"))
    console.print(
        plain(done.summary, "red" if counts["holds"] else "yellow" if counts["moved"] else "green"), end="\n\n"
    )
    table.add_column("check")
    for heading in ("still hold", "mended", "moved"):
        table.add_column(heading, justify="right")
    for check, own in done.by_check.items():
        table.add_row(plain(check), *(f"{count:,}" for count in own.values()))
    console.print(table)
    for line in [*done._replays.notes, *(f"Written: {path}" for path in written)]:
        console.print(plain(line, "dim"), soft_wrap=True)
    raise typer.Exit(int(bool(fail_on and (counts["holds"] or counts[fail_on]))))
