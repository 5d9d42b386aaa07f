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
from fourfold.remedies.replay.result import STATUSES, Replays, stored
from fourfold.report.files import check_replaceable, write_all


class Replay:
    """An audit's counterexamples, put to a model again. Get one from `replay`."""

    def __init__(self, record: Record, replays: Replays) -> None:
        self._record, self._replays = record, replays

    @property
    def counts(self) -> dict[str, int]:
        """`holds`: the two inputs still get different answers. `mended`: both get the answer that the first had.
        `moved`: both get another."""
        return self._count()

    @property
    def by_check(self) -> dict[str, dict[str, int]]:
        """The same counts for each check."""
        return {check: self._count(check) for check in dict.fromkeys(e.check for e in self._replays.counterexamples)}

    def _count(self, check: str | None = None) -> dict[str, int]:
        found = Counter(each.status for each in self._replays.counterexamples if check in (None, each.check))
        return {status: found[status] for status in STATUSES}

    @property
    def summary(self) -> str:
        counts = self.counts
        return (
            f"Of {sum(counts.values()):,} counterexamples, {counts['holds']:,} still hold, {counts['mended']:,} are "
            f"mended, and {counts['moved']:,} now get another answer on both sides."
        )

    def to_dict(self) -> dict[str, Any]:
        """What replay.json holds."""
        return {"counts": self.counts, "by_check": self.by_check} | self._replays.model_dump(mode="json")

    def save(self, folder: str | PathLike[str]) -> Path:
        """Writes replay.json, and returns its path."""
        path = Path(folder) / "replay.json"
        check_replaceable([path])
        write_all({path: json.dumps(self.to_dict(), ensure_ascii=False, indent=1) + "\n"})
        return path

    def save_pairs(self, file: str | PathLike[str]) -> Path:
        """For retraining a model of a table: a CSV with two rows for each counterexample."""
        check_pairs(self._record, path := Path(file))
        (audited, examples), text = stored(self._record), io.StringIO()
        own = ["pair", "side", "check", "data_row", "status", "audited_answer"]
        while set(own) & set(audited.features):
            own = [f"_{name}" for name in own]
        writer = csv.writer(text)
        writer.writerow([*audited.features, *own])
        for pair, ((check, example), now) in enumerate(zip(examples, self._replays.counterexamples, strict=True), 1):
            for side, cells in (("before", example.before), ("after", example.before | example.changes)):
                about = [pair, side, check, example.row, now.status, example.decision_before]
                writer.writerow([*map(cells.get, audited.features), *about])
        write_all({path: text.getvalue()})
        return path

    def __repr__(self) -> str:
        return f"<Replay {self.summary}>"


def check_pairs(record: Record, path: Path) -> None:
    if record.input_kind != "table":
        raise InputError("--pairs writes the rows of a table, and this is no audit of one; leave it out")
    if path.suffix.lower() != ".csv":
        raise InputError(f"the pairs are CSV, and would be written to {path}; give --pairs a .csv file")
    check_replaceable([path], ".csv", "--pairs")
