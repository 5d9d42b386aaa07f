"""The command `fourfold checks`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fourfold.core.check import Check
from fourfold.core.modality import modality_titles
from fourfold.core.registry import variants
from fourfold.core.subject import NEEDS
from fourfold.runner.plan import select


def show_checks(names: Sequence[str]) -> None:
    console = Console(highlight=False, markup=False)
    checks = variants()
    titles = modality_titles()
    ids = {check.id for check in checks}
    wanted = select(names, ids, "fourfold checks") or ids
    for check in (check for check in checks if check.id in wanted):
        _show_check(console, check, titles)
    console.print("Set an option with --set CHECK.OPTION=VALUE. The defaults shown are those of standard effort.")


def _show_check(console: Console, check: Check[Any], titles: Mapping[str, str]) -> None:
    console.print(Text.assemble((check.id, "bold"), "  ", check.question))
    modalities = ", ".join(titles[name] for name in check.modalities)
    needs = "; ".join(NEEDS[need] for need in check.needs) or "only the data"
    console.print(Padding(f"For {modalities}. Needs {needs}.", (0, 2), expand=False))
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, style="cyan")
    table.add_column(max_width=28, overflow="fold")
    for name, default in check.options().model_dump(mode="json").items():
        text = json.dumps(default) if default not in (None, []) else "-"
        table.add_row(name, text.replace('"', ""), check.options.model_fields[name].description)
    if table.row_count:
        console.print(Padding(table, (0, 2), expand=False))
    console.line()
