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
from fourfold.remedies.compare.result import ComparisonRecord
from fourfold.report.figures import framed
from fourfold.report.files import check_replaceable, write_all

if TYPE_CHECKING:
    import polars as pl


class Comparison:
    """The comparison of some audits with the first of them, which `compare` returns."""

    def __init__(self, compared: ComparisonRecord) -> None:
        self._compared = compared

    @property
    def regressed(self) -> bool:
        """Whether something got worse, or a gate of the first audit could not be compared. `--fail-on regression` asks
        this.
        """
        return self._compared.regressed

    @property
    def summary(self) -> str:
        """The verdict of each later audit, a line for each."""
        return "\n".join(f"{later.name}: {later.verdict}. {later.summary}" for later in self._compared.comparisons)

    @property
    def changes(self) -> "pl.DataFrame":
        """A frame with a row for each later audit and each finding that was compared."""
        import polars as pl

        schema: dict[str, Any] = dict.fromkeys(["audit", "check", "metric", "group", "title", "direction"], pl.String)
        schema |= dict.fromkeys(["before", "after", "gain", "low", "high"], pl.Float64)
        schema |= dict.fromkeys(["paired", "counts"], pl.Boolean)
        rows = (
            dict(change) | {"audit": later.name, "group": group_name(change.group)}
            for later in self._compared.comparisons
            for change in later.changes
        )
        return pl.DataFrame([[row[name] for name in schema] for row in rows], schema=schema, orient="row")

    def to_dict(self) -> dict[str, Any]:
        """Return what comparison.json holds."""
        return {"regressed": self.regressed} | self._compared.model_dump(mode="json")

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write comparison.html and comparison.json, and return the page's path."""
        page = Path(folder) / "comparison.html"
        text = json.dumps(self.to_dict(), ensure_ascii=False, indent=1)
        check_replaceable([page.with_suffix(".json"), page])
        write_all({page.with_suffix(".json"): text + "\n", page: show.render(self._compared)})
        return page

    def __repr__(self) -> str:
        return f"<Comparison {self.summary}>"

    def _repr_html_(self) -> str:
        return framed(show.render(self._compared), 900)


def records_by_name(audits: Sequence[Record | Path]) -> dict[str, Record]:
    """Return each audit under its folder's or file's name, or else its title. If two are alike, all are numbered."""
    records = [audit if isinstance(audit, Record) else read_record(audit) for audit in audits]
    names = [
        audit.title.removeprefix("Audit of ") if isinstance(audit, Record) else _name_of_path(audit) for audit in audits
    ]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return dict(zip(names, records, strict=True))


def _name_of_path(path: Path) -> str:
    path = path.resolve()
    return path.parent.name if path.name == "audit.json" else path.name.removesuffix(".json")
