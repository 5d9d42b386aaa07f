"""What workers do for a mitigation and a monitor. Each saves its files in the folder `RESULTS`."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold.core.settings import Settings
from fourfold.web.follow_ups import MODEL_FILES
from fourfold.web.tasks import settings_of, without_server_paths
from fourfold.web.workspace import RESULTS

if TYPE_CHECKING:
    from fourfold.core.reader import Progress


def run(
    progress: "Progress", inputs: dict[str, Any], demo: str | None, kind: str, options: dict[str, Any]
) -> dict[str, Any]:
    """Run a follow-up, and return the verdict whose colour its outcome takes, and that outcome in a few words."""
    progress("Reading the files", 0)
    settings = settings_of(inputs, demo)
    if kind == "monitor":
        verdict, summary = _monitor(settings, options, progress)
    else:
        verdict, summary = _mitigate(settings, options, progress, Path(inputs["workspace"]))
    return {"verdict": verdict, "summary": summary}


def _monitor(settings: Settings, options: dict[str, Any], progress: "Progress") -> tuple[str | None, str]:
    from fourfold.monitoring.options import MonitorOptions
    from fourfold.monitoring.public import Monitor
    from fourfold.monitoring.run import run_monitor

    record = run_monitor(settings, MonitorOptions.model_validate(options), progress)
    Monitor(record).save(RESULTS)
    return record.verdict if record.verdict == "fail" or record.needs_answer else None, record.headline


def _mitigate(
    settings: Settings, options: dict[str, Any], progress: "Progress", workspace: Path
) -> tuple[str | None, str]:
    from fourfold.remedies.mitigate.page import heading
    from fourfold.remedies.mitigate.result import FILES, Mitigation
    from fourfold.remedies.mitigate.run import try_remedies

    tried = try_remedies(settings, options.get("target"), options.get("methods", []), progress)
    original, *candidates = (
        replace(candidate, record=without_server_paths(candidate.record, workspace))
        for candidate in [tried.original, *tried.candidates]
    )
    mitigation = Mitigation(replace(tried, original=original, candidates=candidates), {})
    saved = mitigation.save("saved").parent
    results = Path(RESULTS)
    results.mkdir()
    for model in saved.glob(MODEL_FILES):
        if options.get("keep_model"):
            model.rename(results / model.name)
        else:
            model.unlink()
    for name in FILES:
        (saved / name).rename(results / name)
    shutil.make_archive(str(results / "audits"), "zip", saved)
    return heading(mitigation._summary)
