"""What `fourfold.mitigate` returns."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold.errors import InputError
from fourfold.record import storage
from fourfold.record.questions import opening
from fourfold.remedies.mitigate import page, saving
from fourfold.remedies.mitigate.run import Trial
from fourfold.remedies.mitigate.summary import summarise
from fourfold.report.figures import framed
from fourfold.report.files import is_output, write_all
from fourfold.report.folder import replacing, stale_documents

if TYPE_CHECKING:
    from fourfold.api import Audit

FILES = ("mitigation.json", "mitigation.html")


def earlier_audits(folder: Path) -> Iterator[Path]:
    """Yield the candidates' audits that an earlier mitigation wrote here, and the reports drawn from them."""
    names = set()
    with suppress(OSError, ValueError, LookupError, TypeError):
        earlier = json.loads((folder / "mitigation.json").read_bytes())
        names = {entry["name"] for entry in [earlier["original"], *earlier["candidates"]]}
    for subfolder in sorted(path for path in folder.iterdir() if path.name in names):
        yield from stale_documents(subfolder)
        yield from filter(is_output, [subfolder / "audit.json", subfolder / "report.html"])


def check_out(folder: Path, model: object) -> None:
    own = {(folder / name).resolve() for name in (saving.SAFE, saving.PICKLED)}
    if isinstance(model, str | PathLike) and Path(model).expanduser().resolve() in own:
        raise InputError(f"the new model would take the place of {model}; choose another folder with --out")


class Mitigation:
    """The candidates that were tried, and the one that was chosen. Get one from `mitigate`."""

    def __init__(self, trial: Trial, audits: "dict[str, Audit]") -> None:
        self._trial, self._summary = trial, summarise(trial)
        self.audits = audits
        """Each candidate's audit by its name, after that of the "original"."""
        self.models: dict[str, Any] = {each.name: each.made.model for each in trial.candidates}
        """Each candidate by its name."""

    @property
    def outcome(self) -> str:
        """One of fixed, unconfirmed, not_fixed and not_needed."""
        return self._summary.outcome

    @property
    def summary(self) -> str:
        return f"{opening(self._summary.questions)} {self._summary.summary}".lstrip()

    @property
    def chosen(self) -> str | None:
        """The chosen candidate's name; None where none reached the band."""
        return self._summary.chosen

    @property
    def model(self) -> Any:
        """The chosen candidate, or None."""
        return self.models.get(self.chosen or "")

    @property
    def exit_code(self) -> int:
        """3 if any check crashed; else that of the chosen model's audit, or with none chosen of the original's."""
        codes = {name: audit.exit_code for name, audit in self.audits.items()}
        return 3 if 3 in codes.values() else codes[self.chosen or "original"]

    def to_dict(self) -> dict[str, Any]:
        """What mitigation.json holds."""
        return self._summary.model_dump(mode="json")

    def save(self, folder: str | PathLike[str]) -> Path:
        """Writes mitigation.html, mitigation.json, NAME/audit.json and the chosen model; returns the page's path."""
        trial, summary, folder = self._trial, summarise(self._trial), Path(folder)
        check_out(folder, trial.settings.model)
        files: dict[Path, str | bytes] = {
            folder / each.name / "audit.json": storage.to_json(each.record)
            for each in [trial.original, *trial.candidates]
        }
        if trial.chosen and (made := saving.packed(self.model, trial.original.made.model, trial.settings)):
            files[folder / made[0]], summary = made[1], summary.model_copy(update={"model_file": made[0]})
        elif trial.chosen:
            unsaved = "The chosen model cannot be written to a file; in Python, fourfold.mitigate(...).model holds it."
            summary = summary.model_copy(update={"warnings": [*summary.warnings, unsaved]})
        stale = [
            path for name in (saving.SAFE, saving.PICKLED) if (path := folder / name).exists() and path not in files
        ]
        if stale:
            earlier = f"{stale[0].name} in this folder is from an earlier run, and is not what this page describes."
            summary = summary.model_copy(update={"warnings": [*summary.warnings, earlier]})
        self._summary, fields = summary, summary.model_dump(mode="json")
        lines = (f" {json.dumps(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in fields.items())
        files[folder / "mitigation.json"] = "{\n" + ",\n".join(lines) + "\n}\n"
        files[folder / "mitigation.html"] = page.render(summary)
        with replacing(folder, FILES, derived=partial(earlier_audits, folder)):
            if taken := next((path for path in files if path.name == "audit.json" and path.exists()), None):
                raise InputError(f"{taken} is of another audit, and would be overwritten; choose another --out")
            write_all(files)
        return folder / "mitigation.html"

    def __repr__(self) -> str:
        return f"<Mitigation {self.outcome}: {self.summary}>"

    def _repr_html_(self) -> str:
        return framed(page.render(self._summary), 900)
