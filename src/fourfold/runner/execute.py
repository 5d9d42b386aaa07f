"""Running one check apart from the others, with its own seeded generator."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fourfold.core.job import Job, Result, Skip
from fourfold.core.settings import Settings
from fourfold.core.subject import Subject
from fourfold.errors import InputError, ModelError, brief
from fourfold.models.engine import Engine
from fourfold.models.memo import AnswerMemo
from fourfold.record.audit import CheckRun
from fourfold.record.finding import Finding
from fourfold.record.premise import Premise
from fourfold.runner.pieces import Advance, Executor, PieceContext, ProgressMeter, RemoteRunner
from fourfold.runner.plan import PlannedCheck
from fourfold.stats.sampling import generator

if TYPE_CHECKING:
    from fourfold.runner.checkpoint import Checkpoint

CheckResult = tuple[CheckRun, list[Finding], list[Premise]]


def skip_reason(step: PlannedCheck, subject: Subject) -> str | None:
    """Return why the check will not be started, or None if it will."""
    if step.left_out_by:
        return f"it was left out by {step.left_out_by}"
    lacking = [fix for need in step.check.needs if (fix := subject.lacks(need))]
    if not lacking:
        return None
    *others, last = lacking
    return f"it needs {', '.join(others)} and {last}" if others else f"it needs {last}"


def run_check(
    step: PlannedCheck,
    subject: Subject,
    settings: Settings,
    bar: Callable[[int], Advance],
    checkpoint: "Checkpoint | None" = None,
    remote: RemoteRunner | None = None,
    memo: AnswerMemo | None = None,
) -> CheckResult:
    """Run one check, or load it from the checkpoint, and return its run, findings and premises.

    The work is done by the check's own `run`: for robustness.attack, say, that is `run_attacks`.
    A check that crashes gets the status error. Only bad input raises.
    """
    check = step.check
    make_run = partial(
        CheckRun,
        id=check.id,
        title=check.title,
        question=check.question,
        options=step.options.model_dump(mode="json"),
    )
    if reason := skip_reason(step, subject):
        return make_run(status="skipped", reason=reason), [], []
    if checkpoint and (saved := checkpoint.load_check(check.id)):
        return saved

    one_row_each = None if check.clustered else subject.one_row_each
    if one_row_each is not None:
        subject = replace(one_row_each, train=subject.train)

    context = PieceContext(Engine(subject.bench.model, memo=memo) if subject.bench else None, ProgressMeter(bar))
    start = time.perf_counter()
    executor = Executor(check.id, context, checkpoint, remote)
    result = Result(check.id)
    status = {"status": "done"}
    bar(0)
    try:
        rng = generator(settings.seed, check.id)
        given_options = list(settings.options.get(check.id, {}))
        job = Job(
            check.id,
            subject,
            rng,
            context.meter.start,
            context.engine,
            settings.seed,
            settings.effort,
            given_options,
            executor,
            step.scale,
            step.stopping,
        )
        work = partial(check.run, job, step.options)
        result = executor.run_whole(work) if check.portable else work()
    except Skip as skip:
        status = {"status": "skipped", "reason": str(skip)}
        result.premises += skip.premises
    except Exception as error:
        # If the model predicted the real rows and fails on rows that a check made, only that check ends in error.
        if isinstance(error, InputError) and not isinstance(error, ModelError):
            raise
        status = {"status": "error", "reason": brief(error, 400)}
    if status["status"] == "done" and subject.data.roles.weight and not check.weighted:
        result.notes.append("This check cannot use sample weights, so every row counts the same.")
    if status["status"] == "done" and one_row_each is not None:
        people = subject.data.source.height
        result.notes.append(f"This check is of one random row from each of {people:,} people, so each counts once.")
    used = {finding.metric for finding in result.findings}
    stored_separately = ("check", "findings", "premises")
    fields: dict[str, Any] = {name: value for name, value in vars(result).items() if name not in stored_separately}
    run = make_run(
        **status | fields,
        seconds=round(max(time.perf_counter() - start + executor.seconds, 0), 3),
        queries=context.queries,
        terms=dict(check.terms),
        metrics={name: metric for name, metric in check.metrics.items() if name in used},
    )
    if checkpoint and run.status != "error":
        checkpoint.save_check(run, result.findings, result.premises)
    return run, result.findings, result.premises
