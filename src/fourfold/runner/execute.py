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
from fourfold.record.audit import CheckRun
from fourfold.record.finding import Finding
from fourfold.record.premise import Premise
from fourfold.runner.pieces import Advance, Elsewhere, Executor, Meter, Tools
from fourfold.runner.plan import Step
from fourfold.stats.sampling import generator

if TYPE_CHECKING:
    from fourfold.runner.checkpoint import Checkpoint

Ran = tuple[CheckRun, list[Finding], list[Premise]]


def obstacle(step: Step, subject: Subject) -> str | None:
    """Why the check will not be started."""
    if step.left_out_by:
        return f"it was left out by {step.left_out_by}"
    lacking = [fix for need in step.check.needs if (fix := subject.lacks(need))]
    return f"it needs {' and '.join(filter(None, [', '.join(lacking[:-1]), lacking[-1]]))}" if lacking else None


def run_check(
    step: Step,
    subject: Subject,
    settings: Settings,
    bar: Callable[[int], Advance],
    checkpoint: "Checkpoint | None" = None,
    elsewhere: Elsewhere | None = None,
) -> Ran:
    check = step.check
    entry = partial(
        CheckRun,
        id=check.id,
        title=check.title,
        question=check.question,
        options=step.options.model_dump(mode="json"),
    )
    if reason := obstacle(step, subject):
        return entry(status="skipped", reason=reason), [], []
    if checkpoint and (ran := checkpoint.recall_check(check.id)):
        return ran

    thinned = None if check.clustered else subject.one_row_each
    if thinned is not None:
        subject = replace(thinned, train=subject.train)

    tools, start = Tools(Engine(subject.bench.model) if subject.bench else None, Meter(bar)), time.perf_counter()
    dealer = Executor(check.id, tools, checkpoint, elsewhere)
    result, ending = Result(check.id), {"status": "done"}
    bar(0)
    try:
        rng, given = generator(settings.seed, check.id), list(settings.options.get(check.id, {}))
        job = Job(
            check.id, subject, rng, tools.meter.start, tools.engine, settings.seed, settings.effort, given, dealer
        )
        work = partial(check.run, job, step.options)
        result = dealer.whole(work) if check.portable else work()
    except Skip as skip:
        ending = {"status": "skipped", "reason": str(skip)}
        result.premises += skip.premises
    except Exception as error:
        # A model that answered the real rows and gives way on a check's own is that check's error alone.
        if isinstance(error, InputError) and not isinstance(error, ModelError):
            raise
        ending = {"status": "error", "reason": brief(error, 400)}
    if ending["status"] == "done" and subject.data.roles.weight and not check.weighted:
        result.notes.append("This check cannot use sample weights, so every row counts the same.")
    if ending["status"] == "done" and thinned is not None:
        people = subject.data.source.height
        result.notes.append(f"This check is of one random row from each of {people:,} people, so each counts once.")
    used = {finding.metric for finding in result.findings}
    apart = ("check", "findings", "premises")
    fields: dict[str, Any] = {name: value for name, value in vars(result).items() if name not in apart}
    run = entry(
        **ending | fields,
        seconds=round(max(time.perf_counter() - start + dealer.seconds, 0), 3),
        queries=tools.queries,
        terms=dict(check.terms),
        metrics={name: metric for name, metric in check.metrics.items() if name in used},
    )
    if checkpoint and run.status != "error":
        checkpoint.keep_check(run, result.findings, result.premises)
    return run, result.findings, result.premises
