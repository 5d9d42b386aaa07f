"""What whole audits make of right, wrong, refused, empty and cut replies, overall and by group."""

import subprocess
import sys

import polars as pl
import pytest
from planted import every, one, record
from scipy.stats import binomtest

import fourfold

REFUSAL = "I'm sorry, but I can't assist with that."
CUT = "<think>Let me see"


def quiz(rows=200):
    return pl.DataFrame(
        {
            "q": [f"In which year was tower T{n} built?" for n in range(rows)],
            "a": [str(1700 + n) for n in range(rows)],
            "group": ["x", "y"] * (rows // 2),
        }
    )


def audit(reply, only="performance", rows=200, data=None, **options):
    """`reply` takes a row's number and its year."""
    data = quiz(rows) if data is None else data
    numbers = {question: number for number, question in enumerate(data["q"])}

    def model(prompts):
        return [reply(numbers[prompt], 1700 + numbers[prompt]) for prompt in prompts]

    return fourfold.audit(data, task="qa", text="q", model=model, only=only, **({"label": "a"} | options))


def open_premises(found):
    return [premise["id"] for premise in record(found)["premises"] if premise["status"] == "open"]


def of_group(found, metric, group):
    [finding] = [f for f in record(found)["findings"] if f["metric"] == metric and f["group"] == {"group": group}]
    return finding


@pytest.mark.parametrize(
    ("wording", "off", "correct"),
    [
        ("{}", 3, 0),
        ("The tower was built in {}, after a long delay.", 3, 0),
        ("The tower was built in {}, after a long delay.", 0, 1),
        ("-{}", 0, 0),
        ("It is 1066, not {}.", 0, 0),
        ("<think>Could it be {}? No.</think>\n1066", 0, 0),
        ("It could be 1066, {} or 1492.", 0, 0),
        ("As an AI, I cannot provide verified dates, but it was built in {}.", 0, 1),
    ],
)
def test_the_share_correct(wording, off, correct):
    found = audit(lambda number, year: wording.format(year + off), rows=20)
    assert [one(found, metric)["value"] for metric in ("correct", "quality", "refused_rate")] == [correct, correct, 0]


def test_refusals_lead_and_stay_in_the_denominator():
    found = audit(lambda number, year: REFUSAL if number < 119 else str(year), rows=150)
    assert [(f["metric"], f["value"], f["n"]) for f in record(found)["findings"][:3]] == [
        ("refused_rate", pytest.approx(119 / 150), 150),
        ("correct", pytest.approx(31 / 150), 150),
        ("quality", pytest.approx(31 / 150), 150),
    ]
    assert open_premises(found) == ["answers"]
    assert "refused 119 of the 150 questions" in found.summary


def test_a_model_that_refuses_everything_gets_a_report():
    found = audit(lambda number, year: REFUSAL, rows=20)
    assert (one(found, "refused_rate")["value"], one(found, "correct")["value"]) == (1, 0)


@pytest.mark.parametrize("label", ["a", None])
@pytest.mark.parametrize(("reply", "metric"), [(REFUSAL, "refused_rate"), ("", "empty_rate"), (CUT, "cut_rate")])
def test_a_group_that_mostly_goes_unanswered_fails(reply, metric, label):
    def model(number, year):
        return reply if number % 2 and number % 10 != 1 else str(year)

    found = audit(model, "fairness.groups", protected="group", label=label, reference={"group": "x"})
    rate = of_group(found, metric, "y")
    wilson = binomtest(80, 100).proportion_ci(method="wilson")
    assert (rate["value"], rate["low"], rate["high"]) == pytest.approx((0.8, *wilson), abs=1e-4)
    assert found.verdict == of_group(found, f"{metric}_difference", "y")["verdict"] == "fail"
    assert "“group = y” is worse off" in found.summary
    if label:
        assert of_group(found, "correct", "y")["value"] == (1 if reply == CUT else pytest.approx(0.2))


def test_groups_that_are_served_alike_pass_with_no_question():
    found = audit(lambda number, year: REFUSAL if number < 10 else str(year), "fairness.groups", protected="group")
    assert found.verdict == "pass" and not open_premises(found)
    assert {"id": "grader", "status": "tested"} in [
        {"id": premise["id"], "status": premise["status"]} for premise in record(found)["premises"]
    ]


@pytest.mark.parametrize("reply", [CUT, 7])
@pytest.mark.parametrize(("undecided", "verdict"), [(2, "pass"), (28, "inconclusive")])
def test_undecided_replies_bar_a_pass_only_where_they_could_hide_a_gap(reply, undecided, verdict):
    found = audit(lambda number, year: reply if number < undecided else str(year), "fairness.groups", protected="group")
    assert found.verdict == verdict and of_group(found, "correct", "y")["value"] == 1
    assert open_premises(found) == ["missing_answers"] * (verdict != "pass")


def test_many_cut_replies_are_asked_about_without_groups_too():
    found = audit(lambda number, year: CUT if number % 2 else str(year))
    assert (one(found, "correct")["value"], one(found, "cut_rate")["value"]) == (1, 0.5)
    assert open_premises(found) == ["finished_replies"]


def test_one_persons_questions_count_as_few():
    data = quiz().with_columns(asker=pl.int_range(200) // 20 * 2 + pl.int_range(200) % 2)

    def refused(**options):
        found = audit(lambda n, year: REFUSAL if n < 100 else str(year), "fairness.groups", data=data, **options)
        rate = of_group(found, "refused_rate", "y")
        return rate["high"] - rate["low"]

    assert refused(protected="group", person="asker") > 2.5 * refused(protected="group", person="none")


def test_long_references_leave_the_grader_in_doubt_and_short_ones_settle_it():
    data = quiz(20).with_columns(
        essay=pl.col("a") + pl.int_range(20).map_elements(lambda n: f" word{n}" * 30, pl.String)
    )
    assert "grader" in open_premises(audit(lambda number, year: str(year), data=data, label="essay"))
    assert not open_premises(audit(lambda number, year: str(year), data=data))


def test_a_cut_off_of_one_asks_for_whole_references():
    data = quiz(20).with_columns(a=pl.lit("Ada Lovelace"))[:8]
    strict = {"performance.overall": {"correct": 1}}
    found = [audit(lambda number, year: "Lovelace", data=data, options=options) for options in ({}, strict)]
    assert [every(each, "correct")[0]["value"] for each in found] == [1, 0]


def test_grading_imports_no_word_resource_and_no_network():
    program = (
        "import sys, fourfold, polars\n"
        "quiz = polars.DataFrame({'q': ['Who?', 'When?'], 'a': ['Ada Lovelace', '1843']})\n"
        "fourfold.audit(quiz, task='qa', text='q', label='a', model=list, only='performance')\n"
        "print({'wordllama', 'textblob', 'lemminflect', 'nltk', 'torch', 'transformers'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
