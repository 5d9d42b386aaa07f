"""Running the planned checks, each apart from the others, and writing down what was run on what."""

import platform
import sys
import time
from datetime import UTC, datetime
from functools import partial
from typing import Any

from fourfold.check import Job, Result, Skip, Subject
from fourfold.data.encoding import Encoding
from fourfold.data.source import Source
from fourfold.errors import InputError, ModelError, brief
from fourfold.models.engine import Engine
from fourfold.models.model import Model
from fourfold.policy.judge import judge
from fourfold.policy.load import load_policy
from fourfold.record.audit import CheckRun, DataRecord, Measurements, ModelRecord, Outcome, Protected, Record
from fourfold.record.finding import Finding
from fourfold.record.rows import Frame
from fourfold.runner.decisions import keep_decisions
from fourfold.runner.modality import modality_of, prepare
from fourfold.runner.plan import Step, plan
from fourfold.runner.settings import Settings
from fourfold.runner.subject import Prepared, Progress
from fourfold.stats.sampling import generator
from fourfold.version import __version__

_LIBRARIES = (
    "numpy",
    "polars",
    "pandas",
    "scipy",
    "sklearn",
    "xgboost",
    "lightgbm",
    "onnxruntime",
    "torch",
    "transformers",
)


def run_audit(settings: Settings, progress: Progress) -> Record:
    modality = modality_of(settings)
    steps, policy = plan(settings, modality), load_policy(settings.policy)
    wanted = [step.check for step in steps if not step.left_out_by]
    prepared = prepare(modality, settings, progress, answer_train=any("train" in check.needs for check in wanted))
    subject, bench = prepared.subject, prepared.subject.bench
    ran = [_run_check(step, subject, settings, progress) for step in steps]
    data = subject.data
    measured = Measurements(
        title=settings.title or f"Audit of {bench.model.adapter.name if bench else prepared.source.reading.name}",
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        modality=modality,
        versions=_versions(),
        settings=settings.stored(),
        data=_data(prepared.source, notes=prepared.notes + data.notes, left_out=[*prepared.left_out, *data.left_out]),
        train=_data(subject.train) if subject.train else None,
        model=_model(bench.model, prepared.source, any(run.counterexamples for run, _ in ran)) if bench else None,
        outcome=_outcome(prepared),
        protected=[
            Protected(name=attribute.name, groups=data.group_sizes(place))
            for place, attribute in enumerate(data.attributes)
        ],
        warnings=prepared.warnings + [warning for run, _ in ran for warning in run.warnings],
        checks=[run for run, _ in ran],
        findings=[finding for _, findings in ran for finding in findings],
        decisions=None if settings.redact else keep_decisions(subject),
    )
    record = judge(measured, policy)
    return record.redact() if settings.redact else record


def _run_check(step: Step, subject: Subject, settings: Settings, progress: Progress) -> tuple[CheckRun, list[Finding]]:
    check = step.check
    entry = partial(
        CheckRun,
        id=check.id,
        title=check.title,
        question=check.question,
        options=step.options.model_dump(mode="json"),
    )
    if step.left_out_by:
        return entry(status="skipped", reason=f"it was left out by {step.left_out_by}"), []
    if lacking := [fix for need in check.needs if (fix := subject.lacks(need))]:
        return entry(status="skipped", reason=f"it needs {' and '.join(lacking)}"), []

    engine, start = Engine(subject.bench.model) if subject.bench else None, time.perf_counter()
    result, ending = Result(check.id), {"status": "done"}
    progress(check.title, 0)
    try:
        rng, given = generator(settings.seed, check.id), settings.options.get(check.id, {})
        job = Job(check.id, subject, rng, partial(progress, check.title), engine, settings.seed, settings.effort, given)
        result = check.run(job, step.options)
    except Skip as skip:
        ending = {"status": "skipped", "reason": str(skip)}
    except Exception as error:
        # A model that answered the real rows and gives way on a check's own is that check's error alone.
        if isinstance(error, InputError) and not isinstance(error, ModelError):
            raise
        ending = {"status": "error", "reason": brief(error, 400)}
    if ending["status"] == "done" and subject.data.roles.weight and not check.weighted:
        result.notes.append("This check cannot use sample weights, so every row counts the same.")
    used = {finding.metric for finding in result.findings}
    fields: dict[str, Any] = {name: value for name, value in vars(result).items() if name not in ("check", "findings")}
    run = entry(
        **ending | fields,
        seconds=round(time.perf_counter() - start, 3),
        queries=engine.queries if engine else 0,
        terms=dict(check.terms),
        metrics={name: metric for name, metric in check.metrics.items() if name in used},
    )
    return run, result.findings


def _versions() -> dict[str, str]:
    loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return {"fourfold": __version__, "python": platform.python_version()} | loaded


def _data(source: Source, **added: list[Any]) -> DataRecord:
    reading = source.reading.model_copy(
        update={name: getattr(source.reading, name) + more for name, more in added.items()}
    )
    return DataRecord(reading=reading, rows=source.height, columns=len(source.columns))


def _model(model: Model, source: Source, replayable: bool) -> ModelRecord:
    adapter, frame = model.adapter, None
    if replayable and isinstance(model.codec, Encoding):
        frame = Frame(kind=source.kind, from_file=source.from_file, columns=model.codec.layout())
    return ModelRecord(
        name=adapter.name,
        kind=adapter.kind,
        sha256=adapter.sha256,
        output=model.output,
        features=model.codec.columns,
        frame=frame,
        threshold=model.threshold,
        notes=list(adapter.notes),
    )


def _outcome(prepared: Prepared) -> Outcome:
    target, roles = prepared.subject.data.target, prepared.roles
    on_file = prepared.subject.bench is None
    return Outcome(
        task=roles.task or target.task,
        label=roles.label,
        decision=roles.decision if on_file else None,
        score=roles.score if on_file else None,
        weight=roles.weight,
        classes=list(target.classes),
        class_names=dict(target.names),
        positive=None if target.positive is None else target.classes[target.positive],
        favorable=None if target.favorable is None else target.classes[target.favorable],
    )
