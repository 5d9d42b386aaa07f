"""What `fourfold.replay` returns."""

import csv
import io
import json
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from fourfold.errors import InputError
from fourfold.record.audit import Record
from fourfold.remedies.replay.result import STATUSES, Replays, stored_counterexamples
from fourfold.report.files import check_replaceable, write_all


class Replay:
    """An audit's counterexamples, run through a model again. Get one from `replay`."""

    def __init__(self, record: Record, replays: Replays) -> None:
        self._record = record
        self._replays = replays

    @property
    def counts(self) -> dict[str, int]:
        """The number of counterexamples with each status.

        With `holds`, the two inputs still get different predictions. With `mended`, both get the prediction that the
        first had. With `moved`, both get another.
        """
        return self._count()

    @property
    def by_check(self) -> dict[str, dict[str, int]]:
        """The same counts for each check."""
        checks = dict.fromkeys(replayed.check for replayed in self._replays.counterexamples)
        return {check: self._count(check) for check in checks}

    def _count(self, check: str | None = None) -> dict[str, int]:
        counts = Counter(
            replayed.status for replayed in self._replays.counterexamples if check in (None, replayed.check)
        )
        return {status: counts[status] for status in STATUSES}

    @property
    def summary(self) -> str:
        """The counts as a sentence."""
        counts = self.counts
        return (
            f"Of {sum(counts.values()):,} counterexamples, {counts['holds']:,} still hold, {counts['mended']:,} are "
            f"mended, and {counts['moved']:,} now get another answer on both sides."
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what replay.json holds."""
        return {"counts": self.counts, "by_check": self.by_check} | self._replays.model_dump(mode="json")

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write replay.json, and return its path."""
        path = Path(folder) / "replay.json"
        check_replaceable([path])
        write_all({path: json.dumps(self.to_dict(), ensure_ascii=False, indent=1) + "\n"})
        return path

    def save_pairs(self, file: str | PathLike[str]) -> Path:
        """Write a CSV with two rows for each counterexample, to retrain a model of a table on, and return its path."""
        path = Path(file)
        check_pairs(self._record, path)
        audited, examples = stored_counterexamples(self._record)
        text = io.StringIO()
        added_columns = ["pair", "side", "check", "data_row", "status", "audited_answer"]
        while set(added_columns) & set(audited.features):
            added_columns = [f"_{name}" for name in added_columns]
        writer = csv.writer(text)
        writer.writerow([*audited.features, *added_columns])
        for pair, ((check, example), replayed) in enumerate(
            zip(examples, self._replays.counterexamples, strict=True), 1
        ):
            for side, cells in (("before", example.before), ("after", example.before | example.changes)):
                added_cells = [pair, side, check, example.row, replayed.status, example.decision_before]
                writer.writerow([*map(cells.get, audited.features), *added_cells])
        write_all({path: text.getvalue()})
        return path

    def __repr__(self) -> str:
        return f"<Replay {self.summary}>"


def check_pairs(record: Record, path: Path) -> None:
    """Raise InputError unless this audit's pairs can be written to this path."""
    if record.input_kind != "table":
        raise InputError("--pairs writes the rows of a table, and this is no audit of one; leave it out")
    if path.suffix.lower() != ".csv":
        raise InputError(f"the pairs are CSV, and would be written to {path}; give --pairs a .csv file")
    check_replaceable([path], ".csv", "--pairs")
