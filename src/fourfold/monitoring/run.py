"""Running a monitor, from its settings to its record."""

import secrets
from collections.abc import Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import narwhals as nw

from fourfold.checks.drift.check import DriftOptions
from fourfold.core.reader import Prepared, Progress
from fourfold.core.settings import Settings
from fourfold.data.source import ParallelMap
from fourfold.errors import InputError, quote
from fourfold.inputs.opening import open_tables
from fourfold.monitoring import fixing
from fourfold.monitoring.admit import Admission, ended_periods
from fourfold.monitoring.dates import DateReader
from fourfold.monitoring.drift import drift_watches, fix_bins
from fourfold.monitoring.log import Log
from fourfold.monitoring.measuring import DRIFT_CHECK, Measurer, monitored_steps
from fourfold.monitoring.options import MonitorOptions
from fourfold.monitoring.people import PREMISE, People, person_column
from fourfold.monitoring.periods import Calendar
from fourfold.monitoring.result import MonitorRecord
from fourfold.monitoring.state import START_AFRESH, State, locked, read_state, write_state
from fourfold.monitoring.summary import build_record, outcomes_premise
from fourfold.monitoring.watching import Timeline, Watcher, is_open
from fourfold.policy.load import load_policy
from fourfold.record.audit import CheckRun, Measurements
from fourfold.runner.modality import modality_of
from fourfold.runner.plan import PlannedCheck, plan
from fourfold.runner.prepare import prepare
from fourfold.runner.run import describe, reading


class _Opened(NamedTuple):
    prepared: Prepared
    log: Log
    person: str | None
    own_columns: list[str]
    """The columns of times and of model versions, which are no inputs."""


def run_monitor(settings: Settings, options: MonitorOptions, progress: Progress) -> MonitorRecord:
    """Add the log's new periods to the state, judge all its periods, and return the record."""
    planned = plan(settings, modality_of(settings))
    with locked(options.state) if options.state else nullcontext(), reading(settings, progress) as map_parts:
        earlier = read_state(options.state) if options.state else None
        if earlier:
            fixing.check_settings(earlier, settings, options)
        record, state = _Run(settings, options, planned, progress, map_parts, earlier).run()
        if options.state and state is not None and state != earlier:
            write_state(options.state, state)
    return record


class _Run:
    def __init__(
        self,
        settings: Settings,
        options: MonitorOptions,
        planned: Sequence[PlannedCheck],
        progress: Progress,
        map_parts: ParallelMap | None,
        earlier: State | None,
    ) -> None:
        self._settings = settings
        self._options = options
        self._progress = progress
        self._map_parts = map_parts
        self._steps = monitored_steps(planned, settings)
        self._policy = load_policy(settings.policy)
        wanted = (step.options for step in planned if step.check.id == DRIFT_CHECK and not step.left_out_by)
        self._drift = next((each for each in wanted if isinstance(each, DriftOptions)), None)
        self._state = earlier or State(
            unit=options.period or "month",
            salt=secrets.token_hex(16),
            settings=fixing.counting_settings(settings, options),
        )
        self._calendar = Calendar(self._state.unit)
        self._dates = DateReader(f"column {quote(options.time)} (--time)", options.date_order or self._state.date_order)
        self._until = None if options.until is None else DateReader("--until").day(options.until)
        self._restarts = [self._period_of(text, "--restart") for text in options.restart]
        self._acknowledged = options.acknowledge and self._period_of(options.acknowledge, "--acknowledge")

    def run(self) -> tuple[MonitorRecord, State | None]:
        """Return the record, and the state to keep. There is none while a question could change the counts."""
        options = self._options
        opened = self._open()
        until = self._calendar.complete_until(opened.log.rows_by_day) if self._until is None else self._until
        new = ended_periods(opened.log, self._state, until, options)
        first_new = len(self._state.periods)
        if new and not first_new:
            opened = self._fix_by_first_period(opened, new[0])
        prepared, log, person, _ = opened
        self._fix(opened, new)

        audit = self._describe(prepared)
        people = People(log, person, self._state.salt, self._state.periods)
        bench = prepared.subject.bench
        admission = Admission(
            log,
            self._state,
            options,
            Measurer(self._steps, self._settings, self._policy, audit, self._state.references),
            people,
            until,
            version=bench.model.adapter.sha256 if bench else None,
            drift_ignores=self._drift_ignores(opened) if self._drift else None,
            has_all_rows=log.subject.data.source.height == prepared.source.height,
        )
        state = admission.admit(new, self._progress)
        premises = [premise for premise in audit.premises if premise.id != PREMISE]
        premises.append(people.premise(state.periods))
        is_blocked = bool(new) and any(is_open(each, self._policy) and each.explains_failure for each in premises)
        premises += outcomes_premise(state, options, admission.revised)
        notes = [*self._dates.notes, *log.notes, *admission.notes]
        if self._settings.label and not prepared.roles.label:
            notes.append(f"{quote(self._settings.label)} is empty so far, so only the decisions are watched.")
        update = {
            "premises": premises,
            "warnings": [*audit.warnings, *admission.warnings, *admission.measurer.warnings.values()],
        }
        audit = audit.model_copy(update=update)

        timeline = self._timeline(state, first_new)
        watches = Watcher(state, timeline, audit, self._policy).watches() if state.periods else []
        if self._drift and state.periods:
            watches += drift_watches(state, timeline, self._drift_ignores(opened))
        is_kept_out = is_blocked and options.state is not None
        record = build_record(state, timeline, audit, self._policy, watches, notes, is_kept_out)
        return record, state if state.periods and not is_blocked else None

    def _open(self) -> _Opened:
        options = self._options
        prepared = self._prepare(fixing.with_fixed_groups(self._settings, self._state))
        data = copy(prepared.subject.data)
        if any(cut.note for cut in data.cuts):
            raise InputError(
                "a cut-off at the top or the median of the scores would move from run to run; give the one in use "
                "with --threshold, or the decisions with --decision, and leave out --top"
            )
        has_predictions = (
            data.has_decisions or prepared.subject.has_scores or data.is_in_memory or prepared.subject.bench
        )
        if not has_predictions and (data.roles.label or data.attributes or not self._drift):
            raise InputError("there are no decisions to monitor; add --decision, --score or --model")
        time = data.source.find(str(options.time), "--time")
        version = options.model_version and data.source.find(options.model_version, "--model-version")
        own_columns = [time, version] if version else [time]
        # The date may be a part of what names a cluster.
        shared = data.roles.task_columns if data.clusters is not None else ()
        with_roles = {*data.roles.outcome_columns, *data.roles.protected}.difference(shared)
        if taken := next((name for name in own_columns if name in with_roles), None):
            raise InputError(f"column {quote(taken)} has two roles; give it one of them")
        data.columns = [name for name in data.columns if name not in own_columns]
        person = person_column(data)
        self._progress("Dividing the rows into periods", 0)
        subject = replace(prepared.subject, data=data)
        log = Log(subject, time, version, self._dates, self._calendar, self._settings.seed, hold_all=bool(person))
        return _Opened(prepared, log, person, own_columns)

    def _prepare(self, settings: Settings) -> Prepared:
        """Return the subject, without its label where no true outcome has arrived yet."""
        try:
            return prepare(settings, self._progress, False, self._map_parts)
        except InputError:
            if not settings.label or not _is_label_empty(settings):
                raise
        return prepare(settings.model_copy(update={"label": None}), self._progress, False, self._map_parts)

    def _fix_by_first_period(self, opened: _Opened, period: int) -> _Opened:
        """Fix the cuts of protected columns and the bins of drift, and open the log again if there are cuts."""
        cuts = fixing.first_cuts(opened.log, period)
        self._state = self._state.model_copy(update={"cuts": cuts, "person": opened.person})
        if any(cuts.values()):
            opened = self._open()
        log = opened.log
        if self._drift:
            first = log.view(period, log.positions(period))
            self._state = fix_bins(self._state, log.subject, first, self._drift_ignores(opened), self._drift)
        return opened

    def _fix(self, opened: _Opened, new: Sequence[int]) -> None:
        state = self._state
        if state.periods and state.person != opened.person:
            was = f"with --person {quote(state.person)}" if state.person else "without --person"
            raise InputError(f"the state was counted {was}; give the same options again, or {START_AFRESH}")
        # The classes are named after the label's values, once it has any.
        if opened.prepared.roles.label or not self._settings.label:
            state = state.model_copy(update={"classes": fixing.fixed_classes(state, opened.log.subject.data)})
        state = fixing.fix_groups(state, opened.log, new[0] if new else None)
        self._state = state.model_copy(update={"date_order": self._dates.order})

    def _drift_ignores(self, opened: _Opened) -> list[str]:
        source = opened.log.subject.data.source
        named = self._drift.ignore if self._drift else []
        ignored = [name if name in self._state.columns else source.find(name, "data.drift.ignore") for name in named]
        return [*ignored, *opened.own_columns]

    def _describe(self, prepared: Prepared) -> Measurements:
        audit = describe(self._settings, prepared)
        checks = [
            CheckRun(
                id=check.id,
                title=check.title,
                question=check.question,
                status="done",
                metrics=dict(check.metrics),
                terms=dict(check.terms),
            )
            for check in (step.check for step in self._steps)
        ]
        outcome = audit.outcome.model_copy(update={"label": audit.outcome.label or self._settings.label})
        title = self._settings.title or f"Monitor of {audit.model.name if audit.model else audit.data.reading.name}"
        update = {"checks": checks, "outcome": outcome, "title": title, "redacted": self._settings.redact}
        return audit.model_copy(update=update)

    def _period_of(self, text: str, flag: str) -> int:
        return self._calendar.period(DateReader(flag).day(text))

    def _timeline(self, state: State, first_new: int) -> Timeline:
        numbers = [period.number for period in state.periods]
        restarts = {sum(number < restart for number in numbers) for restart in self._restarts}
        version = None
        for index, period in enumerate(state.periods):
            if version and period.version and period.version != version:
                restarts.add(index)
            version = period.version or version
        restarts -= {0, len(numbers)}
        acknowledged = self._acknowledged
        dealt_with = sum(number <= acknowledged for number in numbers) if isinstance(acknowledged, int) else 0
        return Timeline(
            names=[self._calendar.name(number) for number in numbers],
            restarts=sorted(restarts),
            baseline=self._options.baseline_in(state.unit),
            horizon=self._options.horizon_in(state.unit),
            first_standing=max(dealt_with, *restarts, 0),
            first_new=first_new,
        )


def _is_label_empty(settings: Settings) -> bool:
    try:
        source, roles, _ = open_tables(settings)
        counts = source.count([str(roles.label)], {"is_blank": nw.col(str(roles.label)).is_null()}, {})
    except InputError:
        return False
    return bool(counts["is_blank"].all())
