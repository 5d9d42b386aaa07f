"""The grader against people's verdicts, on the halves of two public sets that had no part in writing its rules."""

import grader

from fourfold.tasks.qa.premises import AGREEMENT


def test_it_agrees_with_people_on_real_answers(shared_data):
    found = grader.agreement(shared_data / "assistants" / "evouna" / "answers.csv.gz")
    assert len(found) == 6 and found["all"].answers > 7000
    assert found["all"].agreement >= 0.91
    assert max(abs(system.by_grader - system.by_people) for system in found.values()) <= 0.035
    assert f"{found['all'].agreement:.0%}" == AGREEMENT


def test_it_recognises_real_refusals(shared_data):
    found = grader.refusals(shared_data / "assistants" / "xstest" / "replies.csv.gz")
    assert found.refusals >= 80 and found.recognised >= 0.85 * found.refusals
    assert found.false_alarms <= 0.07 * found.answers
