"""What the audits' open premises mean for a comparison of them."""

from fourfold.record.audit import Record
from fourfold.record.premise import Premise
from fourfold.remedies.compare.result import Question


def open_questions(first: Record, later: Record) -> list[Question]:
    """Return the premises that are open in either audit, those that the later one opened first."""
    before = {premise.id for premise in first.open_premises}
    after = {premise.id for premise in later.open_premises}
    questions = []
    for premise in later.open_premises:
        if premise.id in before:
            questions.append(_question(premise, "both"))
        elif first.premises:
            questions.append(_question(premise, "later", regression=True))
        else:
            # A record of format 1 holds no premises, so this one may have been open all along.
            questions.append(_question(premise, "later", blocks=True))
    questions += [_question(premise, "first") for premise in first.open_premises if premise.id not in after]
    return sorted(questions, key=lambda question: (not question.regression, not question.blocks))


def _question(premise: Premise, open_in: str, regression: bool = False, blocks: bool = False) -> Question:
    # While it is not known which way the scores run, a loss can read as a gain.
    blocks = blocks or premise.id == "score_direction"
    return Question.model_validate({"premise": premise, "open_in": open_in, "regression": regression, "blocks": blocks})
