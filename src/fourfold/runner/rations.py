"""Running the checks on a ration of requests: under --max-requests, or for a language model that classifies.

Each check's random sample is sized beforehand, by rehearsal. So running out of requests ends no check, and its
intervals hold as they are.
"""

import math
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fourfold.core.job import allowance_for
from fourfold.core.reader import Progress
from fourfold.core.settings import Settings
from fourfold.core.subject import Bench, Subject
from fourfold.models.budget import Budget, BudgetSpent
from fourfold.models.memo import AnswerMemo
from fourfold.record.audit import CheckRun
from fourfold.record.names import join_names
from fourfold.record.premise import Premise, Scope
from fourfold.runner.checkpoint import Checkpoint
from fourfold.runner.execute import CheckResult, run_check, skip_reason
from fourfold.runner.plan import PlannedCheck
from fourfold.runner.rehearsal import Outcome, Rehearsal
from fourfold.runner.unread import UnreadReplies

_PLANNED_SHARE = 0.9
"""The share of its ration that a check plans to use. The rest is for retries and for confirming what it finds."""
_MIN_SCALE = 2**-14
_REFINEMENTS = 3
_MAX_STRETCH = 4
"""Without a cap, a check whose smallest sample passes its ration may take this many times as much."""


def is_rationed(subject: Subject, budget: Budget) -> bool:
    return subject.bench is not None and (budget.limit is not None or subject.bench.model.adapter.prompts is not None)


class Rations:
    """Shares the requests that are left among the checks, and runs each on its share."""

    def __init__(
        self, subject: Subject, bench: Bench, settings: Settings, budget: Budget, memo: AnswerMemo | None
    ) -> None:
        self._memo = memo
        self._subject = subject
        self._settings = settings
        self._budget = budget
        self._rehearsal = Rehearsal(subject, bench.examples, settings, budget)
        self._by_effort = math.inf
        self._unread = UnreadReplies(bench, settings)
        self._presets = {}
        adapter = bench.model.adapter
        if adapter.prompts and adapter.cost:
            self._by_effort = allowance_for(settings.effort, adapter) / adapter.cost
            presets = tomllib.loads(Path(__file__).with_name("rations.toml").read_text(encoding="utf-8"))
            self._presets = presets["table" if bench.examples.x.ndim == 2 else "text"]

    def run_checks(
        self, steps: Sequence[PlannedCheck], progress: Progress, checkpoint: Checkpoint | None
    ) -> list[CheckResult]:
        progress("Sharing out the requests", 0)
        steps = [self._with_preset(step) for step in steps]
        sends = [self._sends_requests(step) for step in steps]
        results = []
        for index, step in enumerate(steps):
            if not sends[index]:
                result = self._run(step, progress, self._budget.left, checkpoint)
            elif checkpoint and (saved := checkpoint.load_check(step.check.id)):
                result = saved
            else:
                # Its pieces are not saved, since a resumed audit may afford a sample of another size.
                result = self._unread.counted(partial(self._run_on_share, step, progress, sum(sends[index:])))
                if checkpoint and result[0].status == "done":
                    checkpoint.save_check(*result)
            results.append(result)
        return results

    def _with_preset(self, step: PlannedCheck) -> PlannedCheck:
        """Return the step with the options that suit a costly model, but for those that the user set."""
        given = self._settings.options.get(step.check.id, {})
        preset = {name: value for name, value in self._presets.get(step.check.id, {}).items() if name not in given}
        return replace(step, options=step.options.model_copy(update=preset))

    def _sends_requests(self, step: PlannedCheck) -> bool:
        may_send = "model" in step.check.needs and not skip_reason(step, self._subject)
        return may_send and self._rehearsal.run(step, 0) != "fits"

    def _run_on_share(self, step: PlannedCheck, progress: Progress, senders: int) -> CheckResult:
        """Run the first of so many checks that still have to send requests."""
        left = self._budget.left
        share = left / senders
        has_own_size = "rows" in self._settings.options.get(step.check.id, {})
        by_effort = math.inf if has_own_size else self._by_effort
        is_capped = _PLANNED_SHARE * share < by_effort
        # It may take half of what later checks would get, if it cannot run otherwise.
        ceiling = share + (left - share) / 2 if math.isfinite(left) else math.inf
        sized = self._sized(step, min(_PLANNED_SHARE * share, by_effort))
        sized = sized or self._sized(step, min(_PLANNED_SHARE * ceiling, _MAX_STRETCH * by_effort))
        if sized is None:
            return self._unaffordable(step, is_capped)
        run, findings, premises = self._run(sized, progress, ceiling, None)
        if sized.scale == 1 or (run.status == "skipped" and 0 < run.queries <= step.check.pilot):
            return run, findings, premises
        if run.status == "skipped":
            return self._unaffordable(step, is_capped)
        cause = "--max-requests" if is_capped else "the effort's requests"
        run = run.model_copy(update={"notes": [*run.notes, f"Its random sample was cut to fit {cause}."]})
        # Such findings hold back no pass, so a cut that leaves only them would turn a doubt into one.
        if is_capped and any(finding.exploratory for finding in findings if not finding.group):
            sentence = f"The cap on requests left {step.check.id} too few examples to clear the model."
            premises = [*premises, _premise(step, sentence, is_capped)]
        return run, findings, premises

    def _sized(self, step: PlannedCheck, allowance: float) -> PlannedCheck | None:
        """Return the step with the largest sample that the allowance affords, or None if it affords none."""
        if math.isinf(allowance) or self._rehearsal.run(step, allowance) != "too costly":
            return step
        scale = 1.0
        outcome: Outcome = "too costly"
        while outcome == "too costly" and scale > _MIN_SCALE:
            scale /= 4
            outcome = self._rehearsal.run(_scaled(step, scale), allowance)
        if outcome == "too costly":
            return None
        too_large = 4 * scale
        for _ in range(_REFINEMENTS):
            middle = math.sqrt(scale * too_large)
            tried = self._rehearsal.run(_scaled(step, middle), allowance)
            if tried == "too costly":
                too_large = middle
            else:
                scale, outcome = middle, tried
        return _scaled(step, scale) if outcome == "fits" else None

    def _run(
        self, step: PlannedCheck, progress: Progress, ceiling: float, checkpoint: Checkpoint | None
    ) -> CheckResult:
        try:
            with self._budget.at_most(ceiling):
                bar = partial(progress, step.check.title)
                return run_check(step, self._subject, self._settings, bar, checkpoint, memo=self._memo)
        except BudgetSpent:
            return self._unaffordable(step, is_capped=True)

    def _unaffordable(self, step: PlannedCheck, is_capped: bool) -> CheckResult:
        check = step.check
        allowed = "--max-requests leaves it" if is_capped else "this --effort allows"
        run = CheckRun(
            id=check.id,
            title=check.title,
            question=check.question,
            options=step.options.model_dump(mode="json"),
            status="skipped",
            reason=f"it needs more requests than {allowed}",
        )
        return run, [], [_premise(step, f"There were too few requests for {check.id}.", is_capped)]


def _scaled(step: PlannedCheck, scale: float) -> PlannedCheck:
    """Return the step with a smaller sample. An attack keeps its strength, since a weaker one would flatter."""
    field = type(step.options).model_fields.get("rows")
    rows = getattr(step.options, "rows", None)
    if field is None or not isinstance(rows, int):
        return replace(step, scale=scale)
    least = max((getattr(rule, "ge", 1) for rule in field.metadata), default=1)
    return replace(step, scale=scale, options=step.options.model_copy(update={"rows": max(int(rows * scale), least)}))


def _premise(step: PlannedCheck, sentence: str, is_capped: bool) -> Premise:
    """Return the open premise that keeps a pillar from passing on its other checks alone."""
    setting = "max_requests" if is_capped else "effort"
    return Premise(
        id="enough_requests",
        status="open",
        sentence=sentence,
        question="What would more requests find?",
        setting=setting,
        answer=f"Raise --{setting.replace('_', '-')}, or leave out checks with --only or --skip.",
        scope=[Scope(check=step.check.id), Scope(check=f"{step.check.id.partition('.')[0]}.*")],
    )


def merge_premises(premises: Sequence[Premise]) -> list[Premise]:
    """Return the premises, with those that several checks opened for one cause as one, so that it is asked once."""
    merged = list(premises)
    for name in ("enough_requests", "readable_probes"):
        if len(alike := [premise for premise in merged if premise.id == name]) > 1:
            others = join_names([premise.scope[0].check for premise in alike[1:]])
            update = {
                "sentence": f"{alike[0].sentence} It is much the same for {others}.",
                "scope": [scope for premise in alike for scope in premise.scope],
            }
            merged = [*(premise for premise in merged if premise.id != name), alike[0].model_copy(update=update)]
    return merged
