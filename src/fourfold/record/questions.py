"""The wording of premises, for the record's summary and for every output."""

from collections.abc import Sequence

from fourfold.record.audit import Record
from fourfold.record.premise import Premise, Status

_STATUS_NAMES: dict[Status, str] = {
    "open": "Open",
    "given": "Given",
    "tested": "Tested",
    "immaterial": "Makes no difference",
}


def status_name(premise: Premise) -> str:
    """Return the status in plain words. An assumed reading can still matter to whether a pass is shown."""
    return "Assumed" if _is_assumed(premise) else _STATUS_NAMES[premise.status]


def _is_assumed(premise: Premise) -> bool:
    return premise.status == "immaterial" and premise.settled_by == "no_failure"


def leading(premises: Sequence[Premise]) -> list[Premise]:
    """Return the premises that the first lines must state: the open ones, then those that are always stated."""
    unanswered = [premise for premise in premises if premise.status == "open"]
    return unanswered + [premise for premise in premises if premise.stated and premise.status != "open"]


def how_to_answer(premise: Premise) -> str:
    """Return a sentence that names the command line's option, or nothing where no option answers the premise."""
    answer = premise.answer
    if not answer and premise.setting:
        answer = f"--{premise.setting.replace('_', '-')}"
    if not answer:
        return ""
    if answer.startswith("-"):
        answer = f"Answer with {answer}"
    if not answer.endswith((".", "?")):
        answer += "."
    return answer[0].upper() + answer[1:]


def describe(premise: Premise, *, flags: bool) -> str:
    """Return the premise's sentence and, while it is open, its question and perhaps the option that answers it."""
    if premise.status != "open":
        # The other reading does not reverse the verdict, but it may change who is worse off.
        return f"{premise.sentence} {how_to_answer(premise)}" if _is_assumed(premise) and flags else premise.sentence
    parts = [premise.sentence, premise.question, how_to_answer(premise) if flags else None]
    return " ".join(filter(None, parts))


def opening(premises: Sequence[Premise]) -> str:
    """Return what an audit's summary says before its verdict."""
    return " ".join(describe(premise, flags=True) for premise in leading(premises))


def conclusion(record: Record) -> str:
    """Return the summary without its opening, for an output that sets the premises apart."""
    return record.summary.removeprefix(opening(record.premises)).lstrip()
