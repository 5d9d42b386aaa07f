"""What workers make of single rows, for each kind of input and outcome. They run in this process here."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import decisions, lender, merit, people

from fourfold.core.settings import validate
from fourfold.record.storage import to_json
from fourfold.runner.run import run_audit
from fourfold.web.pages.form import Form
from fourfold.web.pages.row_filters import choose_rows
from fourfold.web.rows import tasks
from fourfold.web.rows.listing import Listing
from fourfold.web.rows.stored import OpenedRow, WhatIf, read_rows
from fourfold.web.rows.views import gower

CARD = 4111111111111111
TEXTS = [f"the {thing} was {word} today" for thing in ("soup", "bus", "film", "desk") for word in ("good", "awful")] * 5


def quiet(stage, total):
    return lambda done: None


class Explored:
    def __init__(self, folder, monkeypatch, data, **options):
        self.folder = folder
        settings = validate({"data": data, "effort": "quick", "only": "performance"} | options)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("FOURFOLD_CACHE", "off")
        monkeypatch.setattr(tasks, "settings_of", lambda inputs, demo: settings)
        record = run_audit(settings, quiet, on_measured=lambda *both: tasks.store_rows(settings, quiet, *both))
        (folder / "audit.json").write_text(to_json(record), "utf-8")
        assert (folder / "rows.json").exists()
        self.stored = read_rows(folder)
        self.listing = Listing.of(record, self.stored)

    def numbers(self, **answers):
        chosen = choose_rows(Form({name: [answer] for name, answer in answers.items()}), self.listing)
        return self.listing.numbers[chosen].tolist()

    def open(self, number):
        return OpenedRow.model_validate(tasks.open_row(quiet, {}, None, self.folder, number))

    def edit(self, number, edits):
        return WhatIf.model_validate(tasks.what_if(quiet, {}, None, self.folder, number, list(edits.items())))


@pytest.fixture
def explore(tmp_path, monkeypatch):
    return lambda data, **options: Explored(tmp_path, monkeypatch, data, **options)


def sentiment(texts):
    return np.array([0.9 if "good" in text else 0.2 for text in texts])


def reviews():
    return pd.DataFrame({"review": TEXTS, "liked": [1, 0] * 20, "sex": ["f", "f", "m", "m"] * 10})


def heaviest_word(opened):
    return max(opened.explanation.evidence[0].passages[0].spans, key=lambda span: span.weight).text


def test_gowers_distance_is_that_worked_by_hand():
    frame = pl.DataFrame({"age": [0.0] * 50 + [10.0] * 50 + [5.0, None, 1e9], "city": ["a"] * 101 + [None, "b"]})
    [distances] = gower(frame, np.array([0]))
    assert distances[[1, 50, 100, 101, 102]].tolist() == [0, 0.5, 0.25, 1, 1]


def test_the_examples_of_an_erased_audit_are_its_surest_mistakes_explained(explore):
    table = people(300)
    audit = explore(table, model=lender, label="repaid", protected="sex", only="explainability.local")
    is_wrong = (lender(table) >= 0.5) != table["repaid"]
    assert sorted(audit.numbers(error="0")) == (np.flatnonzero(is_wrong) + 1).tolist()
    assert list(audit.stored.opened) == audit.numbers()[:10] and is_wrong[np.array(audit.numbers()[:10]) - 1].all()
    mistakes = pd.Series(lender(table), table.index + 1)[is_wrong.to_numpy()]
    assert audit.numbers()[0] in (mistakes.idxmin(), mistakes.idxmax())
    for number, opened in audit.stored.opened.items():
        assert {bar.label.partition(" ")[0] for bar in opened.explanation.evidence[0].bars} == {"income", "debt"}
        changed = {field.name: [float(field.after)] for field in opened.counterexample.evidence[0].fields[:2]}
        assert (merit(changed)[0] > 0) != (merit(table)[number - 1] > 0)
    assert audit.open(number) == opened


@pytest.mark.parametrize(("favorable", "order", "sign"), [("1", "higher", -1), ("0", "higher", 1), ("1", "lower", 1)])
def test_risk_runs_towards_what_is_bad_for_the_person(explore, favorable, order, sign):
    table = decisions(200)
    table["score"] = 1 - table["score"] if order == "lower" else table["score"]
    options = {"score": "score", "threshold": 0.5, "score_order": order, "favorable": favorable}
    audit = explore(table, label="repaid", protected="sex", **options)
    assert audit.numbers(sort="risk")[0] == (sign * table["score"]).idxmax() + 1 == audit.numbers(sort="safety")[-1]
    assert len(audit.numbers(risk="0")) == 20


def test_past_decisions_quote_no_name_and_compare_with_another_person(explore):
    table = decisions(100).assign(name=[f"Person {chr(65 + index % 26)}{index}" for index in range(100)])
    twins = pd.concat([table, table.assign(sex=table["sex"].map({"male": "female", "female": "male"}))])
    twins = twins.assign(applicant_id=[*range(100)] * 2).reset_index(drop=True)
    audit = explore(twins, label="repaid", decision="approved", protected="sex", person="applicant_id")
    assert "Person" not in (audit.folder / "rows.json").read_text()
    assert audit.open(3).comparable.evidence[0].sides[1] != "Row 103"
    audit = explore(twins, label="repaid", decision="approved", protected="sex", person="none")
    assert audit.open(3).comparable.evidence[0].sides[1] == "Row 103"


def test_personal_data_is_masked_and_still_reaches_the_model_whole(explore):
    table = people(120).assign(card=[CARD, 5555555555554444] * 60, mail=["ann@example.com", "bob@example.com"] * 60)

    def model(frame):
        return lender(frame) * np.where((frame["card"] == CARD) & (frame["mail"] == "ann@example.com"), 1, 0.5)

    audit = explore(table, model=model, label="repaid", protected="sex", only="explainability.local")
    edited = audit.edit(1, {0: "80"})
    shown = (audit.folder / "rows.json").read_text() + audit.open(1).model_dump_json() + edited.model_dump_json()
    assert "[card]" in shown and "[email]" in shown
    assert not [secret for secret in ("example.com", str(CARD), f"{CARD:,}") if secret in shown]
    assert f"{lender({'income': 80, 'debt': table['debt'][0]}):.1%}" in edited.evidence[0].outcome.after


def test_a_regression_lists_its_errors_and_refuses_what_its_columns_cannot_hold(explore):
    table = people(200).astype({"debt": "uint8"})
    table["worth"] = 2 * table["income"] + np.arange(200) / 10
    options = {"model": lambda frame: 2.0 * frame["income"], "features": "income,debt,city"}
    audit = explore(table, label="worth", protected="sex", **options)
    assert audit.numbers(error="0") == list(range(200, 180, -1))
    assert audit.edit(5, {0: "1e3", 2: "lima"}).evidence[0].outcome.after == "2,000"
    assert "outside the range" in audit.edit(5, {0: "1e3"}).notes[0]
    assert audit.edit(5, {0: "", 1: "300", 2: "Rome"}).errors.keys() == {0, 1, 2}
    assert "whole" in audit.edit(5, {1: "2.5"}).errors[1]


def test_a_text_is_explained_by_its_words_and_can_be_rewritten(explore):
    audit = explore(reviews(), model=sentiment, text="review", label="liked", protected="sex")
    opened = audit.open(1)
    assert heaviest_word(opened) == "good"
    assert opened.counterexample.evidence[0].passages[1].spans[0].text == "the soup was awful today"
    before, after = audit.edit(1, {0: "write to ann@example.com"}).evidence[0].passages
    assert "90.0%" in before.outcome and "20.0%" in after.outcome and after.spans[0].text == "write to [email]"


def test_several_labels_are_named_and_explained(explore):
    def tagger(texts):
        return np.array([[0.9 if word in text else 0.1 for word in ("good", "soup")] for text in texts])

    table = reviews().assign(food=[int("soup" in text) for text in TEXTS])
    audit = explore(table, model=tagger, task="multilabel", text="review", label="liked,food", protected="sex")
    opened = audit.open(1)
    assert opened.answer == "liked, food" and heaviest_word(opened) == "good"
    assert audit.edit(1, {0: "cold soup"}).evidence[0].passages[1].outcome == "food"


@pytest.mark.parametrize("task", ["qa", "chat"])
def test_a_language_model_is_asked_about_few_rows_to_edit_one(explore, monkeypatch, task):
    asked = []

    def answer(question):
        asked.append(question)
        return "Paris" if "France" in question else "Rome"

    model = (lambda prompts: list(map(answer, prompts))) if task == "qa" else lambda messages: answer(str(messages))
    monkeypatch.setattr(tasks, "_is_costly", lambda bench: True)
    questions = [f"Question {index}: what is the capital of {'France' if index else 'Peru'}?" for index in range(60)]
    table = pd.DataFrame({"question": questions, "answer": ["Lima"] + ["Paris"] * 59})
    audit = explore(table, model=model, task=task, text="question", label="answer")
    assert audit.numbers(error="0") == [1] and audit.stored.opened[1].answer == "Rome"
    assert ("answer", "Lima") in audit.stored.opened[1].cells
    asked.clear()
    assert audit.edit(1, {0: "And of France?"}).evidence[0].passages[1].outcome == "Paris"
    assert len(asked) <= 25


def test_an_image_has_a_heat_map_and_neighbours_and_nothing_to_type(explore):
    images = np.random.default_rng(0).integers(0, 60, (30, 12, 12, 3), np.uint8)
    images[::2, :4, :4] = 255
    columns = {"image": images, "lit": [1, 0] * 15, "site": ["a"] * 15 + ["b"] * 15}

    def model(batch):
        return np.asarray(batch)[:, :4, :4].mean(axis=(1, 2, 3)).clip(0.05, 0.95)

    opened = explore(columns, model=model, image="image", label="lit", protected="site").open(1)
    assert any("occlusion" in gallery.title for gallery in opened.explanation.evidence) and not opened.inputs
    other = opened.comparable.evidence[0].pictures[1]
    assert "site: b" in other.detail and "Decision: 1" in other.detail


def test_a_ranked_row_has_the_models_score(explore):
    table = people(400).assign(job=np.arange(400) // 10)
    audit = explore(
        table, model=merit, task="ranking", query="job", top="3", label="repaid", protected="sex", only="fairness"
    )
    assert audit.numbers(sort="decision")[0] == merit(table).argmax() + 1
    assert audit.listing.has_truth and not audit.listing.has_errors
    opened = audit.open(2)
    assert float(opened.answer) == pytest.approx(merit(table)[1]) and opened.comparable.evidence
    assert float(audit.edit(2, {0: "65", 1: "100"}).evidence[0].outcome.after) == 1


def test_someone_who_was_lost_before_the_horizon_is_neither_right_nor_wrong(explore):
    table = people(300).assign(days=[5, 5, 20] * 100, died=[1, 0, 0] * 100)
    options = {"task": "survival", "duration": "days", "horizon": 10, "threshold": 0.5, "features": "income,debt"}
    audit = explore(table, model=lender, label="died", protected="sex", **options)
    assert np.isnan(audit.listing.errors).tolist() == [False, True, False] * 100


def test_an_audit_stands_when_its_rows_cannot_be_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tasks.RowOpener, "open", lambda *_: 1 / 0)
    settings = validate({"data": decisions(50), "decision": "approved", "protected": "sex", "only": "fairness.groups"})
    record = run_audit(settings, quiet, on_measured=lambda *both: tasks.store_rows(settings, quiet, *both))
    assert len(Listing.of(record, read_rows(tmp_path))) == 50 == json.loads(to_json(record))["data"]["rows"]
