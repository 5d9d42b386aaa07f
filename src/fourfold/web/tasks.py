"""The functions that workers run on the library. The server never calls these itself."""

import sys
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import tomli_w

from fourfold.core.settings import Settings
from fourfold.data.databases.address import DatabaseTable
from fourfold.errors import ClusterError, InputError
from fourfold.record.audit import Record
from fourfold.record.narrative import Narrative
from fourfold.record.storage import read_record
from fourfold.runner.config import resolve_settings
from fourfold.web.refusal import for_client
from fourfold.web.staging import stage
from fourfold.web.vetting import with_files

if TYPE_CHECKING:
    from fourfold.core.reader import Progress


def audit(progress: "Progress", inputs: dict[str, Any], demo: str | None, scheduler: str | None) -> dict[str, Any]:
    """Run an audit, save its outputs in the working folder, and return what a list of audits shows of it."""
    progress("Training the demo's model" if demo else "Reading the files", 0)
    from fourfold.api import Audit
    from fourfold.runner.run import run_audit
    from fourfold.web.rows.tasks import store_rows

    settings = settings_of(inputs, demo, scheduler)
    try:
        record = run_audit(settings, progress, on_measured=partial(store_rows, settings, progress))
    except ClusterError as error:
        # It names machines, and only the operator can act on it.
        print(f"error: {error}", file=sys.stderr)
        raise InputError("the service's cluster failed; ask its operator, whose log says why") from None
    progress("Drawing the report", 0)
    Audit(without_server_paths(record, Path(inputs["workspace"]))).save(Path.cwd())
    return record.model_dump(mode="json", include={"title", "verdict", "summary", "scores"})


def without_server_paths(record: Record, workspace: Path) -> Record:
    checks = [
        run.model_copy(update={"reason": for_client(run.reason, workspace)})
        if run.status == "error" and run.reason
        else run
        for run in record.checks
    ]
    return record.model_copy(update={"checks": checks})


def settings_of(inputs: dict[str, Any], demo: str | None, scheduler: str | None = None) -> Settings:
    """Return the settings of an audit of uploads, or of a demo, whose model is trained here."""
    from fourfold.demos import demo_options

    defaults = demo_options(demo) if demo else {}
    return _settings_for(defaults | ({"scheduler": scheduler} if scheduler else {}), **inputs)


def narrate(progress: "Progress", record: str, narrator: str, name: str | None) -> Narrative | None:
    """Return the narrative of an audit, whose record is given as JSON. The narrator is on the operator's list."""
    from fourfold.narrative.narrate import narrate as ask_narrator
    from fourfold.report.formats import PAGES

    path = Path("audit.json")
    path.write_text(record, "utf-8")
    return ask_narrator(read_record(path), PAGES["full"], narrator, name)


def inspect(progress: "Progress", inputs: dict[str, Any], function: str, arguments: dict[str, Any]) -> Any:
    """Call the function MODULE:NAME with the settings of the uploads, and return its result."""
    return resolve_name(function)(_settings_for({}, **inputs), **arguments)


def inspect_demo(progress: "Progress", demo: str, function: str) -> Any:
    """Call the function MODULE:NAME with the settings of a demo, and return its result."""
    from fourfold.demos import demo_options

    return resolve_name(function)(resolve_settings(demo_options(demo), None))


def _settings_for(
    defaults: dict[str, Any], settings: dict[str, Any], uploads: str | None, workspace: str, megabytes: int
) -> Settings:
    """Stage the uploads and return the audit's settings. The request's `settings` have been vetted."""
    from fourfold.data.images import image_store

    scratch = Path.cwd()
    files = dict[str, str]()
    if uploads:
        files = stage(Path(uploads), scratch, megabytes)
        image_store.confine(Path(uploads), scratch)
    settings = with_files(settings, files)
    if own_options := defaults.get("options"):
        given = settings.get("options", {})
        settings["options"] = given | {check: own | given.get(check, {}) for check, own in own_options.items()}
    if isinstance(policy := settings.get("policy"), dict):
        path = scratch / "policy.toml"
        path.write_text(tomli_w.dumps(policy), "utf-8")
        settings["policy"] = str(path)
    resolved = resolve_settings(defaults | settings, None)
    # A view in a database's file is a query, which could read this machine's other files.
    if isinstance(resolved.data, DatabaseTable) or isinstance(resolved.train, DatabaseTable):
        raise InputError("this service opens no database; export the table as Parquet or CSV, and upload that")
    return resolved
