"""From settings to the `Subject`, for every input kind and task.

The model predicts the audited rows here, or a sample of a large table, and the checks share those predictions. It is
asked again only where its class order or its input format has to be tried another way.

Audits, mitigation and replays all get their model here. What differs between them is in the readers of `core.reader`.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

from fourfold.core.job import allowance_for
from fourfold.core.modality import Modality, inferred_task, recorded_modality, resolve, several_labels_flag
from fourfold.core.reader import Encoded, Prepared, Progress, Remarks, StoredInputs, Tables, TaskReader
from fourfold.core.settings import Settings
from fourfold.data.roles import Roles
from fourfold.data.source import ParallelMap, Source
from fourfold.data.values import plain
from fourfold.errors import EndpointError, InputError, ModelError, quote
from fourfold.inputs.label_columns import JoinedLabelSource
from fourfold.models.adapter import Adapter
from fourfold.models.budget import current_budget
from fourfold.models.engine import Engine
from fourfold.models.model import Model
from fourfold.models.outputs import SeveralLabelsError
from fourfold.policy.load import load_policy
from fourfold.record.audit import ModelRecord, Record
from fourfold.runner.cost import RowAllowance, announce, refuse_idle_cap
from fourfold.runner.modality import modality_of
from fourfold.runner.plan import is_focused_on_data
from fourfold.stats.arrays import Ints, Items
from fourfold.stats.sampling import first_clusters, generator, sample_clusters, sample_indices, shuffled_by_cluster

MAX_PREDICTED = {"quick": 100_000, "standard": 1_000_000, "thorough": 5_000_000, "exhaustive": 5_000_000}
"""The most rows that are put to a model, from the data and again from the training data."""


def prepare(
    settings: Settings,
    progress: Progress,
    predict_train: bool,
    map_parts: ParallelMap | None = None,
    senders: int = 0,
    rows: Ints | None = None,
) -> Prepared:
    """Return the subject of an audit. With `predict_train`, the model is asked about its training rows too.

    `senders` is how many checks will send requests of their own, and so need a part of any cap on them. `rows`
    are the sorted positions to put to a model, in place of all the data or a random sample of it.
    """
    modality = modality_of(settings)
    task = _task_reader(modality, settings, progress, map_parts)
    inputs = task.inputs
    task.check_settings()
    tables = inputs.open_tables()
    splits = inputs.splits(tables)
    if settings.model is None:
        refuse_idle_cap(settings, current_budget())
        if _only_validates(settings, tables.roles):
            tables = tables._replace(roles=replace(tables.roles, needs_cut_off=False))
        tables, notes = _without_constant_label(settings, tables)
        subject = task.without_model(tables, _cuts_at_median(settings))
        prepared = Prepared(subject, tables.source, tables.roles, notes, [])
    else:
        adapter, tables = inputs.load_model(tables)
        refuse_idle_cap(settings, current_budget())
        prepared = inputs.choose_input_format(
            adapter, partial(_with_model, task, tables, predict_train, senders, rows), task.yardstick
        )
    described: Prepared = inputs.describe(replace(prepared, subject=replace(prepared.subject, splits=splits)))
    if modality.input_kind.embedding:
        embedding = resolve(modality.input_kind.embedding)(inputs, tables)
        described = replace(described, subject=replace(described.subject, embedding=embedding))
    return described


def prepare_replay(
    record: Record, audited: ModelRecord, settings: Settings, stored: StoredInputs
) -> tuple[TaskReader[Any], Model, Items]:
    """Return the record's task, the user's model as that task reads it, and the stored inputs in the model's form."""
    modality = recorded_modality(record.input_kind, record.outcome.task)
    task = _task_reader(modality, settings, lambda title, amount: lambda done: None)
    restored = task.inputs.restore(record, audited, stored)
    restored = restored._replace(adapter=replace(restored.adapter, timeout=settings.model_timeout))
    return task, task.reconnect(record, audited, restored), restored.x


def _task_reader(
    modality: Modality, settings: Settings, progress: Progress, map_parts: ParallelMap | None = None
) -> TaskReader[Any]:
    """Return the task's reader, which holds the reader of the inputs.

    In the usual case, a classifier of a table, they are `SupervisedReader` and `TableReader`.
    """
    if modality.task:
        settings = settings.model_copy(update={"task": modality.task.name})
    # The tasks that are inferred share their reader.
    task_reader_type: type[TaskReader[Any]] = resolve((modality.task or inferred_task("classes")).reader)
    input_reader_type = task_reader_type.input_reader(modality.input_kind)
    input_reader = input_reader_type(settings, progress, map_parts)
    return task_reader_type(input_reader)


def _without_constant_label(settings: Settings, tables: Tables) -> tuple[Tables, list[str]]:
    """Return the tables without a label of one class, and a note of that, where scans have inputs to measure."""
    roles = tables.roles
    is_scan = is_focused_on_data(settings) and (settings.only or roles.text or roles.image)
    if not is_scan or roles.label is None or roles.decision or roles.score:
        return tables, []
    if plain(tables.source.head(roles.label)).drop_nulls().n_unique() > 1:
        return tables, []
    if tables.source.count([roles.label], {"truth": nw.col(roles.label)}, {})["truth"].drop_nulls().len() > 1:
        return tables, []
    note = f"Label column {quote(roles.label)} has fewer than two classes, so nothing was measured against it."
    return tables._replace(roles=replace(roles, label=None, positive=None, favorable=())), [note]


def _cuts_at_median(settings: Settings) -> bool:
    """Return whether the policy asks for scoring rates, and so is meant for scoring tools that have no cut-off."""
    rules = load_policy(settings.policy).rules if settings.score else []
    return any(name.startswith("scoring_") for rule in rules for name in rule.metrics)


def _only_validates(settings: Settings, roles: Roles) -> bool:
    """Return whether past scores can be audited against the outcomes alone, with no cut-off to make decisions."""
    if not (roles.label and roles.score):
        return False
    is_asked_for = bool(settings.only) and all(name.startswith("performance") for name in settings.only)
    has_groups = bool(roles.protected or roles.estimated)
    return is_asked_for or not has_groups or "performance.overall" in load_policy(settings.policy).required


def _with_model(
    task: TaskReader[Any], tables: Tables, predict_train: bool, senders: int, wanted: Ints | None, adapter: Adapter
) -> Prepared:
    settings = task.settings
    sources = [tables.source]
    if tables.train and predict_train and task.reads_training_rows:
        sources.append(tables.train)
    clusters = task.clusters(tables)
    if wanted is not None and clusters is not None:
        wanted = np.flatnonzero(np.isin(clusters, clusters[wanted]))
    rows = [_sample_rows(tables.source, task, adapter, clusters) if wanted is None else wanted]
    rows += [_sample_rows(source, task, adapter) for source in sources[1:]]
    budget = current_budget()
    uncapped = len(rows[0])
    spent_before = budget.requests
    if budget.limit is not None:
        rows = _within_cap(task, adapter, tables, rows, senders)
    remarks = Remarks()
    encoded = task.inputs.encode(adapter, tables, sources, rows, remarks)
    announce(budget, settings, adapter, encoded, senders)
    if len(rows[0]) < tables.source.height:
        sampled = f"The model answered a random sample of {len(encoded.rows[0]):,} rows, and the audit is of those"
        option = "--effort" if len(rows[0]) == uncapped else "--max-requests"
        remarks.data_notes.insert(0, f"{sampled}; {option} sets how many.")

    adapter = replace(adapter, timeout=settings.model_timeout, notes=[*adapter.notes, *remarks.model_notes])
    try:
        model, predictions = task.predict(adapter, encoded, tables, remarks)
    except SeveralLabelsError as error:
        if isinstance(tables.source, JoinedLabelSource):
            raise ModelError(
                "the model has an output for each label, but each row has exactly one label; give a function that "
                "returns a score for each class, in the order of --label, such as its probabilities side by side"
            ) from None
        raise ModelError(f"{error}; or to audit all its labels, add {several_labels_flag()}") from None
    except ModelError as error:
        # A doubt about how the inputs are spelled is the likely cause.
        if doubts := [premise.sentence for premise in remarks.premises if premise.status == "open"]:
            raise ModelError(f"{error}. {' '.join(doubts)}") from error
        raise
    subject = task.build_subject(model, predictions, encoded, tables, remarks)

    if len(sources) > 1 and subject.bench:
        model = subject.bench.model
        advance = task.progress("Asking the model about its training rows", len(encoded.inputs[1]))
        train = task.training_examples(model, Engine(model).ask(encoded.inputs[1], advance), encoded, tables)
        subject = replace(subject, bench=replace(subject.bench, train=train))
    if budget.rows_per_request == 1:
        budget.requests_per_row = max((budget.requests - spent_before) / sum(map(len, rows)), 1)
    notes = remarks.data_notes
    return Prepared(subject, tables.source, tables.roles, notes, remarks.warnings, remarks.left_out, remarks.premises)


def _within_cap(task: TaskReader[Any], adapter: Adapter, tables: Tables, rows: list[Ints], senders: int) -> list[Ints]:
    """Return as many of each table's rows, chosen at random, as the cap on requests affords."""
    budget = current_budget()
    allowance = RowAllowance(budget, senders, len(tables.source.columns), len(rows))
    shuffled = [generator(task.settings.seed, "capped").permutation(of_table) for of_table in rows]
    wanted = sum(map(len, rows))
    clusters = task.clusters(tables)
    if clusters is not None:
        shuffled[0] = rows[0][shuffled_by_cluster(clusters[rows[0]], generator(task.settings.seed, "capped"))]

    def first(size: int) -> list[Ints]:
        counts = [max(size * len(of_table) // wanted, 1) for of_table in shuffled]
        taken = [np.sort(of_table[:count]) for of_table, count in zip(shuffled, counts, strict=True)]
        if clusters is not None:
            taken[0] = first_clusters(shuffled[0], clusters, counts[0])
        return taken

    def encode(size: int) -> Encoded:
        encoded: Encoded = task.inputs.encode(adapter, tables, [tables.source], first(size)[:1], Remarks())
        return encoded

    def ask(size: int) -> None:
        try:
            task.predict(replace(adapter, timeout=task.settings.model_timeout), encode(size), tables, Remarks())
        except InputError as error:
            # So few rows may all be unusable. If the whole sample is, that is reported in its turn.
            if isinstance(error, EndpointError):
                raise

    if budget.rows_per_request == 1:
        announce(budget, task.settings, adapter, encode(allowance.rows(wanted)), senders)
    if adapter.prompts and not adapter.remote:
        # It has neither retries nor tool rounds, so there is nothing to learn from a first few.
        return first(allowance.rows(wanted))
    return first(allowance.try_rows(wanted, ask, adapter.remote))


def _sample_rows(source: Source, task: TaskReader[Any], adapter: Adapter, clusters: Ints | None = None) -> Ints:
    """Return the rows to put to a model of this cost. They are whole clusters, where the rows have any."""
    settings = task.settings
    limit = MAX_PREDICTED[settings.effort]
    if adapter.cost:
        limit = min(limit, max(int(allowance_for(settings.effort, adapter) / adapter.cost), task.min_predicted))
    rng = generator(settings.seed, "answered")
    return sample_indices(source.height, limit, rng) if clusters is None else sample_clusters(clusters, limit, rng)
