"""An open premise leads every output, and a stated one is said in the first lines."""

import io
import re
from html import unescape
from xml.etree import ElementTree

import pytest
from planted import decisions, groups
from rich.console import Console

import fourfold
from fourfold.policy.judge import judge
from fourfold.record.premise import Premise
from fourfold.report import advice, terminal

OPEN = Premise(
    id="independent_rows",
    status="open",
    sentence="Values of <b>customer</b> repeat.",
    question="Are rows with one value the same person?",
    setting="person",
    answer="--person customer, or --person none",
)
STATED = Premise(id="favorable", status="immaterial", sentence="Being approved is taken to be good.", stated=True)
QUIET = Premise(id="spelling", status="tested", sentence="Each outcome is spelled one way.")
DOCUMENTS = ["markdown", "model-card", "ll144", "adverse-impact", "eu-ai-act", "nist"]


@pytest.fixture(scope="module")
def fair():
    return groups(decisions(6000))._record


def resting_on(record, *premises):
    return fourfold.Audit(judge(record.model_copy(update={"premises": list(premises)}), record.policy))


def printed(audit):
    console = Console(file=io.StringIO(), width=400)
    terminal.summarise(audit._record, console)
    return console.file.getvalue()


def visible(page):
    return unescape(re.sub(r"<style>.*?</style>|<[^>]+>", "", page, flags=re.DOTALL))


def test_the_summary_and_the_terminal_lead_with_the_question_and_its_flag(fair):
    audit = resting_on(fair, QUIET, STATED, OPEN)
    asked = f"{OPEN.sentence} {OPEN.question} Answer with {OPEN.answer}."
    assert audit.verdict == "inconclusive"
    assert audit.summary.startswith(f"{asked} {STATED.sentence} ")
    assert QUIET.sentence not in audit.summary
    assert printed(audit).splitlines()[1:3] == [f"INCONCLUSIVE  {asked}", STATED.sentence]


def test_settled_premises_leave_the_summary_alone_unless_they_are_stated(fair):
    plain = resting_on(fair)
    assert plain.verdict == "pass"
    assert resting_on(fair, QUIET).summary == plain.summary
    assert resting_on(fair, STATED).summary == f"{STATED.sentence} {plain.summary}"
    assert "Open question" not in resting_on(fair, QUIET, STATED).report()


def test_the_report_asks_once_before_the_tiles_and_lists_every_premise(fair):
    page = resting_on(fair, QUIET, STATED, OPEN).report()
    first_screen = visible(page.partition('<div class="tiles">')[0])
    assert first_screen.count(OPEN.question) == 1
    assert all(text in first_screen for text in (OPEN.sentence, OPEN.answer, STATED.sentence))
    assert f"Tested{QUIET.sentence}" in visible(page)
    assert "<b>customer</b>" not in page


def test_a_committee_gets_the_question_without_the_flag(fair):
    text = visible(resting_on(fair, OPEN).report(audience="summary"))
    assert OPEN.question in text
    assert "--person" not in text


@pytest.mark.parametrize("name", DOCUMENTS)
def test_every_document_asks_before_its_first_table(fair, name, tmp_path):
    text = resting_on(fair, STATED, OPEN).report(name, out=tmp_path / "document.md")
    start = text.partition("| --- |")[0]
    assert OPEN.question in start
    assert ("--person" in start) == (name == "markdown")
    assert STATED.sentence in start


def test_junit_has_no_passing_case_under_an_open_premise(fair):
    cases = list(ElementTree.fromstring(resting_on(fair, OPEN).report("junit")).iter("testcase"))
    assert all(case.find("skipped") is not None for case in cases)
    [asked] = [case for case in cases if case.get("name") == "Open question: independent_rows"]
    assert OPEN.answer in asked.find("skipped").get("message")


def test_a_waiting_finding_is_explained_by_the_question_and_not_by_more_rows(fair):
    audit = resting_on(fair, OPEN)
    waiting = next(finding for finding in audit._record.findings if finding.awaits)
    explanation, steps = advice.explain(audit._record, waiting)
    assert OPEN.question in explanation
    assert steps == advice.next_steps(audit._record)["first"]
    assert list(map(str, steps)) == [f"Answer this first, and audit again: {OPEN.question}"]
    for text in (audit.report(audience="summary"), audit.report("markdown"), audit.report("junit")):
        assert not re.search("more rows|rows cannot tell|would settle", text, re.IGNORECASE)
    assert set(audit.findings.filter(verdict="inconclusive")["awaits"]) == {"independent_rows"}


def test_the_library_lists_the_premises(fair):
    listed = resting_on(fair, QUIET, OPEN).premises
    assert [(each["id"], each["status"], each["setting"]) for each in listed] == [
        ("spelling", "tested", None),
        ("independent_rows", "open", "person"),
    ]
