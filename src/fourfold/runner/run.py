"""Running an audit, from its settings to its record."""

import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from fourfold.checks.performance.decides import decides_premise
from fourfold.core.modality import Modality, inferred_task
from fourfold.core.reader import Prepared, Progress
from fourfold.core.settings import Settings
from fourfold.core.subject import Subject
from fourfold.data.databases.connection import closing_connections
from fourfold.data.encoding import Encoding
from fourfold.data.favorable import meaning_of_positive
from fourfold.data.source import ParallelMap, Source
from fourfold.errors import EndpointError, ModelError, brief
from fourfold.models.budget import current_budget
from fourfold.models.model import Model
from fourfold.models.threads import limiting_cores
from fourfold.policy.judge import judge
from fourfold.policy.load import load_policy
from fourfold.policy.masking import mask_personal
from fourfold.policy.redaction import SmallGroups, redact
from fourfold.record.audit import CheckRun, DataRecord, Measurements, ModelRecord, Outcome, Protected, Record
from fourfold.record.premise import Premise
from fourfold.record.rows import Frame
from fourfold.record.sections import DATA_SECTION
from fourfold.runner import side_by_side
from fourfold.runner.checkpoint import RESUME_HINT, Checkpoint
from fourfold.runner.cost import budgeted, count_senders, usage_of
from fourfold.runner.decisions import keep_decisions
from fourfold.runner.determinism import check_determinism, same_model_premises
from fourfold.runner.execute import CheckResult, run_check
from fourfold.runner.fingerprint import fingerprint, is_exact
from fourfold.runner.modality import modality_of
from fourfold.runner.people import cluster_by_person, trained_on_same_people
from fourfold.runner.pieces import Advance
from fourfold.runner.plan import PlannedCheck, plan, with_stopping_rules
from fourfold.runner.prepare import prepare
from fourfold.runner.rations import Rations, is_rationed, merge_premises
from fourfold.runner.remembering import memo_for
from fourfold.version import __version__

if TYPE_CHECKING:
    from fourfold.runner.cluster.client import Cluster

_LIBRARIES = (
    "numpy",
    "polars",
    "pandas",
    "scipy",
    "sklearn",
    "xgboost",
    "lightgbm",
    "catboost",
    "statsmodels",
    "mlflow",
    "onnxruntime",
    "torch",
    "transformers",
)


def run_audit(
    settings: Settings,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
    on_measured: Callable[[Subject, Measurements], None] | None = None,
    on_check: Callable[[CheckRun], None] = lambda run: None,
) -> Record:
    """Plan the checks, prepare the subject, run each check, and return the record as the policy judges it.

    `on_check` is given each check's run once it has ended, perhaps in another thread. `on_measured` is called after the
    checks, while the data and the model are still open. Nothing is masked for either.
    """
    modality = modality_of(settings)
    steps = plan(settings, modality)
    policy = load_policy(settings.policy)
    wanted = [step.check for step in steps if not step.left_out_by]
    predict_train = any("train" in check.needs or modality.name in check.encodes_train for check in wanted)
    with (
        _errors_redacted(settings.redact),
        closing_connections(),
        _cluster(settings, progress) as cluster,
        budgeted(settings) as budget,
        limiting_cores(settings.cores),
    ):
        senders = count_senders(steps, settings)
        prepared = prepare(settings, progress, predict_train, cluster.map_parts if cluster else None, senders)
        prepared = check_determinism(prepared, settings, steps, progress)
        subject, independence = cluster_by_person(prepared.subject, settings.seed)
        premises = [*_decides_premises(subject, prepared), independence, *trained_on_same_people(subject)]
        prepared = replace(prepared, subject=subject, premises=[*prepared.premises, *premises])
        warnings = list(prepared.warnings)
        if checkpoint:
            checkpoint.small_groups = _small_groups(prepared)
            warnings += checkpoint.open(fingerprint(settings, steps, policy, prepared), is_exact(prepared))
        planned = _measurements(settings.model_copy(update={"redact": True}), modality, prepared, [], [])
        steps = with_stopping_rules(steps, policy, planned, settings.effort)
        # The model's own libraries are loaded by now, and so can be limited too.
        with limiting_cores(settings.cores):
            results = _run_checks(steps, prepared, settings, progress, checkpoint, cluster, on_check)
        if checkpoint and subject.bench and subject.bench.model.adapter.remote:
            checkpoint.is_needed = any(run.status == "error" for run, _, _ in results)
            if checkpoint.is_needed:
                warnings.append(f"A check ended in error and must be run again. {RESUME_HINT}")
        prepared = replace(prepared, premises=[*prepared.premises, *same_model_premises(prepared, settings)])
        measured = _measurements(settings, modality, prepared, warnings, results)
        has_workers = cluster is not None and not is_rationed(subject, budget)
        measured = measured.model_copy(update={"usage": usage_of(budget, has_workers)})
        if on_measured:
            on_measured(subject, measured)
    record = judge(measured if settings.show_personal else mask_personal(measured), policy)
    return redact(record) if settings.redact else record


@contextmanager
def reading(settings: Settings, progress: Progress) -> Iterator[ParallelMap | None]:
    """Hold the connections, cluster and cap on requests that `prepare` needs, and yield how it is to read files."""
    with (
        _errors_redacted(settings.redact),
        closing_connections(),
        _cluster(settings, progress) as cluster,
        budgeted(settings),
    ):
        yield cluster.map_parts if cluster else None


def describe(settings: Settings, prepared: Prepared) -> Measurements:
    """Return what an audit records of a subject and its premises, with no check run and no row kept."""
    premises = [*prepared.premises, *_decides_premises(prepared.subject, prepared)]
    without_rows = settings.model_copy(update={"redact": True})
    return _measurements(
        without_rows, modality_of(settings), replace(prepared, premises=premises), list(prepared.warnings), []
    )


def _small_groups(prepared: Prepared) -> SmallGroups:
    data = prepared.subject.data
    people = data.tally.people
    rows_per_person = prepared.source.height / people.count if people else 1
    return SmallGroups(_protected(prepared.subject), rows_per_person)


def _decides_premises(subject: Subject, prepared: Prepared) -> list[Premise]:
    """Return the premise that the model decides something, unless its task has tested that in its own way."""
    declared = [*prepared.premises, *subject.data.premises]
    return [] if any(premise.id == "decides" for premise in declared) else decides_premise(subject)


def _measurements(
    settings: Settings, modality: Modality, prepared: Prepared, warnings: list[str], results: Sequence[CheckResult]
) -> Measurements:
    """Return all that was measured and what it was measured on, for the policy to judge."""
    subject = prepared.subject
    data = subject.data
    bench = subject.bench
    runs = [run for run, _, _ in results]
    # Several checks may declare the same premise, which is recorded once.
    premises = [*data.premises, *prepared.premises, *(premise for _, _, declared in results for premise in declared)]
    premises = merge_premises(premises)
    if settings.only and all(name.startswith(DATA_SECTION) for name in settings.only):
        # No scan of the data asks which outcome is good for the person.
        premises = [premise for premise in premises if premise.setting != "favorable"]
    return Measurements(
        title=settings.title or f"Audit of {bench.model.adapter.name if bench else prepared.source.reading.name}",
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        modality=modality.name,
        input_kind=modality.input_kind.name,
        versions=_versions(),
        # A threshold of 50 on percentages is stored as the 0.5 that was applied.
        settings=settings.stored() | {"threshold": list(prepared.roles.threshold)},
        data=_data_record(
            prepared.source, notes=prepared.notes + data.notes, left_out=[*prepared.left_out, *data.left_out]
        ),
        train=_data_record(subject.train) if subject.train else None,
        model=_model_record(bench.model, prepared, any(run.counterexamples for run in runs)) if bench else None,
        outcome=_outcome(prepared, modality),
        protected=_protected(subject),
        premises=[premise for index, premise in enumerate(premises) if premise not in premises[:index]],
        warnings=warnings + [warning for run in runs for warning in run.warnings],
        checks=runs,
        findings=[finding for _, findings, _ in results for finding in findings],
        decisions=None if settings.redact else keep_decisions(subject),
    )


@contextmanager
def _errors_redacted(is_wanted: bool) -> Iterator[None]:
    """Redact what a model or its server says of a failure, since that can quote a row, and a CI log keeps it."""
    try:
        yield
    except ModelError as error:
        if not is_wanted:
            raise
        message = str(error)
        if isinstance(error, EndpointError) and error.quoted:
            message = message.replace(error.quoted, "; its message is redacted")
        if cause := error.__cause__:
            message = message.replace(brief(cause), f"{type(cause).__name__} (its message is redacted)")
        error.args = (message,)
        if isinstance(error, EndpointError):
            error.quoted = ""
        raise error from None


@contextmanager
def _cluster(settings: Settings, progress: Progress) -> Iterator["Cluster | None"]:
    """Yield the Dask cluster that the settings ask for, or None."""
    if settings.scheduler is None and settings.workers is None:
        yield None
        return
    from fourfold.runner.cluster.connect import connect

    progress("Reaching the cluster" if settings.scheduler else "Starting the workers", 0)
    with connect(settings.scheduler, settings.workers) as client:
        from fourfold.runner.cluster.client import Cluster

        progress("Reading", 0)
        with (cluster := Cluster(client)).computing():
            yield cluster


def _run_checks(
    steps: Sequence[PlannedCheck],
    prepared: Prepared,
    settings: Settings,
    progress: Progress,
    checkpoint: Checkpoint | None,
    cluster: "Cluster | None",
    on_check: Callable[[CheckRun], None],
) -> list[CheckResult]:
    """Run every check. With no model they run here, and a cluster only counts the rows that the source hands it."""
    subject = prepared.subject
    # Rationed checks run here too, one by one, since workers would share no count of requests.
    if subject.bench and is_rationed(subject, budget := current_budget()):
        rations = Rations(subject, subject.bench, settings, budget, memo_for(prepared, steps))
        return rations.run_checks(steps, progress, checkpoint)
    if cluster and subject.bench:
        from fourfold.runner.cluster.checks import run_checks

        return run_checks(cluster, steps, subject, settings, progress, checkpoint)
    memo = memo_for(prepared, steps)

    def run(step: PlannedCheck, bar: Callable[[int], Advance]) -> CheckResult:
        result = run_check(step, subject, settings, bar, checkpoint, memo=memo)
        on_check(result[0])
        return result

    return side_by_side.run_checks(steps, subject, modality_of(settings).name, run, progress)


def _protected(subject: Subject) -> list[Protected]:
    data = subject.data
    known = {
        attribute.name: Protected(name=attribute.name, groups=table.group_sizes(index))
        for table in filter(None, [subject.nested, data])
        for index, attribute in enumerate(table.attributes)
    }
    estimated = [
        Protected(name=attribute.name, groups=list(zip(attribute.groups, attribute.sizes, strict=True)))
        for attribute in data.probable
    ]
    return [*known.values(), *estimated]


def _versions() -> dict[str, str]:
    loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return {"fourfold": __version__, "python": platform.python_version()} | loaded


def _data_record(source: Source, **added: list[Any]) -> DataRecord:
    reading = source.reading.model_copy(
        update={name: getattr(source.reading, name) + more for name, more in added.items()}
    )
    return DataRecord(reading=reading, rows=source.height, columns=len(source.columns))


def _model_record(model: Model, prepared: Prepared, replayable: bool) -> ModelRecord:
    adapter = model.adapter
    frame = None
    source = prepared.source
    roles = prepared.roles
    inputs = set(model.codec.columns)
    protected = {name: roles.columns_of(name) for name in roles.protected}
    protected |= {name: tuple(columns.values()) for name, columns in roles.group_probabilities.items()}
    if replayable and isinstance(model.codec, Encoding):
        frame = Frame(kind=source.kind, from_file=source.from_file, columns=model.codec.layout())
    return ModelRecord(
        name=adapter.name,
        kind=adapter.kind,
        sha256=adapter.sha256,
        output=model.output,
        features=model.codec.columns,
        protected_inputs=[name for name, columns in protected.items() if inputs.intersection(columns)],
        frame=frame,
        threshold=model.threshold,
        pixels=prepared.pixels,
        notes=list(adapter.notes),
    )


def _outcome(prepared: Prepared, modality: Modality) -> Outcome:
    target = prepared.subject.data.target
    roles = prepared.roles
    people = prepared.subject.data.tally.people
    has_no_model = prepared.subject.bench is None
    return Outcome(
        task=(modality.task or inferred_task(target.kind)).name,
        kind=target.kind,
        label=roles.label,
        decision=roles.decision if has_no_model else None,
        score=roles.score if has_no_model else None,
        weight=roles.weight,
        person=people.column if people else None,
        people=people.count if people else None,
        classes=list(target.classes),
        class_names=dict(target.names),
        positive=None if target.positive is None else target.classes[target.positive],
        positive_means=meaning_of_positive(target, roles),
        favorable=None if target.favorable is None else target.classes[target.favorable],
        favorable_classes=[target.classes[index] for index in target.favored],
    )
