"""What workers do with the library. The server never calls these itself."""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import tomli_w

from fourfold.core.settings import Settings
from fourfold.errors import ClusterError, InputError
from fourfold.runner.config import resolve_settings
from fourfold.web.refusal import for_client
from fourfold.web.staging import stage

if TYPE_CHECKING:
    from fourfold.core.reader import Progress


def audit(progress: "Progress", order: dict[str, Any], demo: str | None, scheduler: str | None) -> dict[str, Any]:
    """Saves the outputs in the working folder, and returns what a list of audits shows."""
    progress("Training the demo's model" if demo else "Reading the files", 0)
    from fourfold.api import Audit
    from fourfold.runner.run import run_audit

    own: dict[str, Any] = {"scheduler": scheduler} if scheduler else {}
    if demo:
        from fourfold.demos import demo_options

        own = demo_options(demo) | own
    try:
        record = run_audit(_settle(own, **order), progress)
    except ClusterError as error:
        # It names machines, and only the operator can act on it.
        print(f"error: {error}", file=sys.stderr)
        raise InputError("the service's cluster failed; ask its operator, whose log says why") from None
    checks = [
        run.model_copy(update={"reason": for_client(run.reason, Path(order["workspace"]))})
        if run.status == "error" and run.reason
        else run
        for run in record.checks
    ]
    progress("Drawing the report", 0)
    Audit(record.model_copy(update={"checks": checks})).save(Path.cwd())
    return record.model_dump(mode="json", include={"title", "verdict", "summary", "scores"})


def inspect(progress: "Progress", order: dict[str, Any], function: str, arguments: dict[str, Any]) -> Any:
    return resolve_name(function)(_settle({}, **order), **arguments)


def _settle(
    own: dict[str, Any], settings: dict[str, Any], uploads: str | None, workspace: str, megabytes: int
) -> Settings:
    """`settings` have been vetted."""
    from fourfold.data.images import image_store

    scratch, files = Path.cwd(), dict[str, str]()
    if uploads:
        files = stage(Path(uploads), scratch, megabytes)
        image_store.confine(Path(uploads), scratch)
    if isinstance(policy := settings.get("policy"), dict):
        (path := scratch / "policy.toml").write_text(tomli_w.dumps(policy), "utf-8")
        files["policy"] = str(path)
    return resolve_settings(own | settings | files, None)
