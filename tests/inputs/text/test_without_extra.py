"""An audit of texts where the extra `text` is not installed. CI also runs these where it truly is not."""

import sys

import pandas as pd
import pytest

import fourfold
from fourfold.inputs.text import resources

INSTALL = 'pip install ".[text]"'
THINGS = ["film", "story", "music", "book", "play"]
REVIEWS = pd.DataFrame(
    [
        (f"I think that the {THINGS[number % 5]} was really very good, and give it {stars} stars in {number}.", liked)
        for number in range(1000, 1150)
        for liked, stars in enumerate([1, 9])
    ],
    columns=["review", "liked"],
)


def reads_the_stars(texts):
    """No corruption changes a digit, so this model bears them all."""
    return [0.9 if " 9 " in text else 0.1 for text in texts]


def reads_one_word(texts):
    return [0.9 if " 9 stars " in text and "really very good" in text else 0.1 for text in texts]


def audit(model=reads_the_stars, **settings):
    return fourfold.audit(REVIEWS, model=model, text="review", label="liked", **settings).to_dict()


def unanswered(record):
    return [premise["id"] for premise in record["premises"] if premise["status"] == "open"]


@pytest.fixture
def bare(monkeypatch):
    for package in (*resources.FOR_ATTACKS, *resources.FOR_MISSPELLINGS):
        monkeypatch.setitem(sys.modules, package, None)


def test_with_the_extra_misspellings_run_and_a_sturdy_model_passes():
    record = audit(only="robustness.corruption")
    assert (record["verdict"], unanswered(record)) == ("pass", [])
    assert any(finding["params"].get("corruption") == "misspellings" for finding in record["findings"])


def test_without_it_the_same_model_cannot_pass_and_one_line_says_what_to_install(bare):
    record = audit(effort="quick")
    assert record["verdict"] == record["pillars"]["robustness"]["verdict"] == "inconclusive"
    assert unanswered(record) == ["word_resources"]
    assert record["summary"].count(INSTALL) == 1
    runs = {run["id"]: run for run in record["checks"]}
    assert runs["robustness.attack"]["status"] == "skipped" and INSTALL in runs["robustness.attack"]["reason"]
    assert not [run for run in runs.values() if run["status"] == "error"]


@pytest.mark.parametrize(
    "settings",
    [
        {"only": "robustness.attack"},
        {"only": "robustness.corruption"},
        {"only": "robustness.corruption", "options": {"robustness.corruption": {"methods": "misspellings"}}},
        {"only": "robustness", "options": {"robustness.corruption": {"methods": "typos"}}},
    ],
)
def test_without_it_any_test_that_was_asked_for_and_could_not_run_bars_a_pass(bare, settings):
    record = audit(**settings)
    assert (record["verdict"], unanswered(record)) == ("inconclusive", ["word_resources"])


def test_without_it_a_failure_stands(bare):
    assert audit(reads_one_word, only="robustness")["verdict"] == "fail"


def test_without_it_an_audit_that_does_not_need_it_asks_nothing(bare):
    record = audit(only="robustness.corruption", options={"robustness.corruption": {"methods": "typos,case"}})
    assert (record["verdict"], unanswered(record)) == ("pass", [])


def test_without_it_a_language_model_cannot_pass_on_typos_alone(bare, cli):
    ran = cli("demo", "questions", "--effort", "quick")
    assert ran.status == 0, ran.err
    assert " ".join(ran.out.split()).count(INSTALL) == 1
    assert fourfold.load("fourfold-demo").to_dict()["pillars"]["robustness"]["verdict"] != "pass"
