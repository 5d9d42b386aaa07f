"""What `fourfold.compare` returns."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold.record.audit import Record
from fourfold.record.finding import group_name
from fourfold.record.storage import read_record
from fourfold.remedies.compare import show
from fourfold.remedies.compare.result import Compared
from fourfold.report.figures import framed
from fourfold.report.files import check_replaceable, write_all

if TYPE_CHECKING:
    import polars as pl


class Comparison:
    """Audits against the first of them. Get one from `compare`."""

    def __init__(self, compared: Compared) -> None:
        self._compared = compared

    @property
    def regressed(self) -> bool:
        """What --fail-on regression asks: something got worse, or a gate of the first audit could not be compared."""
        return self._compared.regressed

    @property
    def summary(self) -> str:
        """A line for each later audit."""
        return "\n".join(f"{each.name}: {each.verdict}. {each.summary}" for each in self._compared.comparisons)

    @property
    def changes(self) -> "pl.DataFrame":
        """A row for each later audit and each finding that was compared."""
        import polars as pl

        schema: dict[str, Any] = dict.fromkeys(["audit", "check", "metric", "group", "title", "direction"], pl.String)
        schema |= dict.fromkeys(["before", "after", "gain", "low", "high"], pl.Float64)
        schema |= dict.fromkeys(["paired", "counts"], pl.Boolean)
        rows = (
            dict(change) | {"audit": each.name, "group": group_name(change.group)}
            for each in self._compared.comparisons
            for change in each.changes
        )
        return pl.DataFrame([[row[name] for name in schema] for row in rows], schema=schema, orient="row")

    def to_dict(self) -> dict[str, Any]:
        """What comparison.json holds."""
        return {"regressed": self.regressed} | self._compared.model_dump(mode="json")

    def save(self, folder: str | PathLike[str]) -> Path:
        """Writes comparison.html and comparison.json, and returns the page's path."""
        page, text = Path(folder) / "comparison.html", json.dumps(self.to_dict(), ensure_ascii=False, indent=1)
        check_replaceable([page.with_suffix(".json"), page])
        write_all({page.with_suffix(".json"): text + "\n", page: show.render(self._compared)})
        return page

    def __repr__(self) -> str:
        return f"<Comparison {self.summary}>"

    def _repr_html_(self) -> str:
        return framed(show.render(self._compared), 900)


def named(audits: Sequence[Record | Path]) -> dict[str, Record]:
    """Each under its folder's or file's name, or else its title; numbered where those are alike."""
    records = [audit if isinstance(audit, Record) else read_record(audit) for audit in audits]
    names = [audit.title.removeprefix("Audit of ") if isinstance(audit, Record) else _name(audit) for audit in audits]
    if len(set(names)) < len(names):
        names = [f"{name} ({place})" for place, name in enumerate(names, 1)]
    return dict(zip(names, records, strict=True))


def _name(path: Path) -> str:
    path = path.resolve()
    return path.parent.name if path.name == "audit.json" else path.name.removesuffix(".json")
