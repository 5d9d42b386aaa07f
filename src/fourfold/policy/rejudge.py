"""Judges a saved audit again, and withholds any pass that a new audit under the same policy would not give."""

from fourfold.policy.judge import judge
from fourfold.record.audit import Record
from fourfold.record.policy import Policy
from fourfold.record.premise import Premise, Scope

_UNTESTED = Premise(
    id="untested",
    status="open",
    sentence="This audit was made by a version that tested no premises, such as which outcome is good for the person.",
    question="Does it pass when it is run again?",
    answer="Run the audit again.",
    scope=[],
)
_MEDIAN_CUT = Premise(
    id="median_cut",
    status="open",
    sentence="The scores were cut at their median, which only a policy with scoring rates provides for.",
    question="At what cut-off are the scores acted on?",
    setting="threshold",
    answer="Run the audit again with --threshold T, or with --top P% for a share of the rows.",
    scope=[Scope(check="fairness.*")],
)


def judge_saved(record: Record, policy: Policy) -> Record:
    """Return the record under this policy, with an open premise for whatever only a new audit could settle."""
    premises = [premise for premise in record.premises if premise.id not in (_UNTESTED.id, _MEDIAN_CUT.id)]
    # Every audit since format 2 records at least whether its rows are independent.
    if not premises:
        premises.append(_UNTESTED)
    has_scoring_rates = any(metric.startswith("scoring_") for rule in policy.rules for metric in rule.metrics)
    if _was_cut_at_median(record) and not has_scoring_rates:
        premises.append(_MEDIAN_CUT)
    return judge(record.model_copy(update={"premises": premises}), policy)


def _was_cut_at_median(record: Record) -> bool:
    outcome = record.outcome
    is_cut_given = outcome.decision or record.settings.get("threshold") or record.settings.get("top")
    return outcome.has_classes and outcome.score is not None and not is_cut_given
