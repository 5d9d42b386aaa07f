"""Targeted attacks: finding the class that the user named, and keeping their findings from earning a pass.

An example that cannot be pushed to one class may still be pushed to another, and the examples that already have the
class are not tried at all. So a targeted attack can show that a model is brittle, and never that it is robust.
"""

from fourfold.core.job import Job, Result, Skip
from fourfold.data.values import key
from fourfold.errors import InputError, listing, quote
from fourfold.record.basis import Basis, Estimate
from fourfold.record.finding import Finding
from fourfold.record.premise import Premise, Scope

PREMISE_ID = "attack_target"
MAX_LISTED_CLASSES = 30
_NONE = Estimate(estimate=0, below=0, above=0)
_ALL = Estimate(estimate=1, below=0, above=0)


def find_target(job: Job, name: str | None) -> int | None:
    """Return the class with this value or display name. Raise InputError if there is none such."""
    if name is None:
        return None
    outcome = job.bench.model.target
    option = f"{job.check}.target"
    if not outcome.has_classes:
        raise InputError(f"{option} names a class, but the model predicts amounts and has no classes; leave it out")
    by_display_name = {key(outcome.name(code)): code for code in range(len(outcome.classes))}
    codes = by_display_name | (outcome.match([name]) or {})
    if key(name) not in codes:
        classes = listing(outcome.classes, MAX_LISTED_CLASSES)
        raise InputError(f"{quote(name)} ({option}) is not one of the classes; choose from {classes}")
    return codes[key(name)]


def skip(job: Job, reason: str, target: int | None) -> Skip:
    """Return a Skip. With a target it bars a pass, since an untargeted attack might have run and failed the model."""
    return Skip(reason, [] if target is None else [_premise(job, target)])


def mark_as_targeted(job: Job, result: Result, target: int) -> None:
    """Put the target in the params of all that was found, and declare the premise that withholds any pass."""
    param = {"target": job.bench.model.target.classes[target]}
    result.findings = [
        finding.model_copy(update={"params": finding.params | param, "alternatives": _if_untargeted(finding)})
        for finding in result.findings
    ]
    result.outcomes = [outcomes.model_copy(update={"params": outcomes.params | param}) for outcomes in result.outcomes]
    result.counterexamples = [
        example.model_copy(update={"params": example.params | param}) for example in result.counterexamples
    ]
    result.premises.append(_premise(job, target).model_copy(update={"settled_by": "all_pass"}))


def _if_untargeted(finding: Finding) -> dict[str, list[Basis]]:
    """Return the extremes that the finding could reach under an untargeted attack.

    The policy lets a gated finding pass only if these pass too. For the robust shares only the low end is given, so
    that a failure stands without a question.
    """
    if finding.value is None:
        return {}
    return {PREMISE_ID: [_NONE] if finding.metric in ("robust_accuracy", "retained") else [_NONE, _ALL]}


def _premise(job: Job, target: int) -> Premise:
    name = quote(job.bench.model.target.name(target))
    return Premise(
        id=PREMISE_ID,
        status="open",
        sentence=f"The attacks aimed only at the class {name}, so they cannot show that the model is robust.",
        question="Does it also withstand an attacker who is content with any wrong answer?",
        answer=f"leave out {job.check}.target",
        scope=[Scope(check=job.check)],
    )
