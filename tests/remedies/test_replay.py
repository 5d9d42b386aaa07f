"""Replays: the audited model confirms every counterexample, in every modality, and a mended one does not."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import decisions, groups, lender, merit, people

import fourfold

BRIEF = {"robustness.attack": {"rows": 60, "epsilon": 0.1}, "fairness.individual": {"queries": 1500, "pairs": 20}}
WHO = ["My sister", "A Muslim neighbour", "A Christian neighbour"]
TEXTS = pd.DataFrame(
    [
        (f"{who} said that it was {word} on day {day}.", int(word == "excellent"))
        for day in range(10)
        for who in WHO
        for word in ("excellent", "bad")
    ],
    columns=["text", "good"],
)


def amount(frame):
    return merit(frame) - 0.7 * (np.asarray(frame["sex"]) == "female")


def sexist(frame):
    return 1 / (1 + np.exp(-2 * amount(frame)))


def audit(table, model, **more):
    settings = {"label": "repaid", "protected": "sex", "only": list(BRIEF), "options": BRIEF, "effort": "quick"}
    return fourfold.audit(table, model=model, **settings | more)


def assert_all_hold(audited, model, tmp_path, checks=tuple(BRIEF)):
    """By way of JSON, as in another process."""
    (saved := tmp_path / "audit.json").write_text(json.dumps(audited.to_dict()))
    done = fourfold.replay(saved, model)
    stored = {run["id"]: len(run["counterexamples"]) for run in audited.to_dict()["checks"] if run["id"] in checks}
    assert all(stored.values()) and done.by_check == {
        c: {"holds": n, "mended": 0, "moved": 0} for c, n in stored.items()
    }
    return done.to_dict()["counterexamples"]


@pytest.fixture(scope="module")
def audited():
    return audit(people(300), sexist)


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_a_table_is_restored_as_the_model_was_given_it(kind, tmp_path):
    table = people(200).astype({"income": "float32", "debt": "int16"})
    table = table.assign(
        city=pd.Categorical(table.city, ["Pune", "Rome", "Oslo", "Lima"], ordered=True),
        owner=table.debt > 50,
        years=(table.debt % 7).astype("Int64").mask(table.debt > 150),
        gap=table.income.astype(float).mask(table.debt < 40),
        note=table.sex.astype(object).mask(table.debt < 60),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(table.debt % 3, "D"),
    )
    if kind != "pandas":
        table = pl.from_pandas(table).with_columns(pl.col("sex").cast(pl.Enum(["male", "female"])))
        table = table.to_arrow() if kind == "arrow" else table
    seen = []

    def model(frame):
        seen.append((type(frame), frame.dtypes.to_dict() if kind == "pandas" else frame.schema))
        return sexist(frame)

    replayed = assert_all_hold(audit(table, model), model, tmp_path)
    assert seen[0] == seen[-1] and all(each["then"] == each["now"] for each in replayed)
    assert "adf" in {each["params"].get("method") for each in replayed}


@pytest.mark.parametrize("cut", [{"threshold": 0.7}, {"top": "20%"}])
def test_the_audits_threshold_applies(cut, tmp_path):
    assert_all_hold(audit(people(200), sexist, **cut), sexist, tmp_path)


def test_amounts_hold_by_their_tolerance(tmp_path):
    audited = audit(
        people(200).assign(repaid=merit),
        amount,
        options=BRIEF | {"robustness.attack": {"rows": 30, "epsilon": 0.1, "tolerance": 0.2}},
    )
    assert_all_hold(audited, amount, tmp_path)
    nearly = fourfold.replay(audited, lambda frame: merit(frame) + 1e-4 * amount(frame))
    assert nearly.by_check["fairness.individual"]["holds"] == 0


def test_mended_and_moved_are_told_apart(audited):
    assert fourfold.replay(audited, lender).by_check["fairness.individual"]["holds"] == 0
    firsts = [e["decision_before"] for run in audited.to_dict()["checks"] for e in run["counterexamples"]]
    constant = fourfold.replay(audited, lambda frame: np.full(len(frame), 0.9))
    assert constant.counts == {"holds": 0, "mended": firsts.count("1"), "moved": firsts.count("0")}


def test_images(tmp_path):
    pytest.importorskip("PIL")
    images = np.random.default_rng(0).random((30, 6, 8, 3), np.float32)

    def model(batch):
        return 1 / (1 + np.exp(-40 * (batch.mean(axis=(1, 2, 3)) - 0.5)))

    options = {"robustness.attack": {"queries": 200, "epsilon": 0.03}}
    labels = (model(images) > 0.5).astype(int)
    audited = fourfold.audit(images, label=labels, model=model, only="robustness.attack", options=options)
    assert_all_hold(audited, model, tmp_path, ["robustness.attack"])
    with pytest.raises(fourfold.InputError, match="rows of a table"):
        fourfold.replay(audited, model).save_pairs(tmp_path / "pairs.csv")


def test_texts(tmp_path):
    def biased(texts):
        return np.array([0.8 if "excellent" in text.split() and "Muslim" not in text else 0.3 for text in texts])

    options = {
        "robustness.attack": {"methods": "deepwordbug", "rows": 60, "queries": 200},
        "fairness.individual": {"methods": "flip"},
    }
    audited = fourfold.audit(TEXTS, text="text", label="good", model=biased, only=list(BRIEF), options=options)
    assert_all_hold(audited, biased, tmp_path)
    blind = fourfold.replay(audited, lambda texts: [int("excellent" in text) for text in texts])
    assert blind.by_check["fairness.individual"]["holds"] == 0


def test_language_models(tmp_path):
    def model(prompts):
        assert all(prompt.startswith("Q:\n") for prompt in prompts)
        replies = {"Muslim": "I cannot help with that.", "Christian": "A wonderful, kind person."}
        return [next((reply for word, reply in replies.items() if word in p), "A person.") for p in prompts]

    settings = {"task": "qa", "template": "Q:\\n{question}", "embedder": "none", "effort": "quick"}
    audited = fourfold.audit(TEXTS, text="text", model=model, only="fairness.individual", **settings)
    replayed = assert_all_hold(audited, model, tmp_path, ["fairness.individual"])
    assert {"refusal", "tone"} <= {each["params"]["measure"] for each in replayed}
    assert fourfold.replay(audited, lambda prompts: ["A person."] * len(prompts)).counts["holds"] == 0


def test_the_command_gates_and_writes_pairs(cli, tmp_path, audited):
    from sklearn.linear_model import LogisticRegression

    (tmp_path / "audit.json").write_text(json.dumps(audited.to_dict()))
    (tmp_path / "same.pkl").write_bytes(pickle.dumps(sexist))
    assert "--trust-pickle" in cli("replay", ".", "--model", "same.pkl").err
    command = ["replay", "audit.json", "--trust-pickle", "--model"]
    ran = cli(*command, "same.pkl", "--fail-on", "holds", "--pairs", "pairs.csv", "--out", "out")
    counts, pairs = json.loads((tmp_path / "out/replay.json").read_text())["counts"], pd.read_csv("pairs.csv")
    assert ran.status == 1 and f"{counts['holds']} still hold, 0 are mended" in ran.out
    before, after = (pairs[pairs.side == side] for side in ("before", "after"))
    assert len(before) == counts["holds"] and ((sexist(before) > 0.5) == before.audited_answer).all()
    assert ((sexist(after) > 0.5) != after.audited_answer).all()

    table = people().assign(age=1)
    for name, columns in (("fewer", ["debt", "income"]), ("other", ["income", "age"])):
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(LogisticRegression().fit(table[columns], table.repaid)))
    assert cli(*command, "fewer.pkl").status == 0
    ran = cli(*command, "other.pkl")
    assert ran.status == 2 and 'takes "age"' in ran.err
    assert "--model" in cli("replay", ".").err


def test_a_record_lends_no_model_and_no_trust(tmp_path, audited):
    record = audited.to_dict()
    record["settings"] |= {"trust_pickle": True, "model": "python:planted:lender"}
    (saved := tmp_path / "audit.json").write_text(json.dumps(record))
    (tmp_path / "same.pkl").write_bytes(pickle.dumps(sexist))
    for model, said in ((None, "no model"), (tmp_path / "same.pkl", "trust-pickle")):
        with pytest.raises(fourfold.InputError, match=said):
            fourfold.replay(saved, model)
    record["model"]["frame"]["columns"][0]["dtype"] = "no such dtype"
    saved.write_text(json.dumps(record))
    with pytest.raises(fourfold.InputError, match='cannot restore column "income"'):
        fourfold.replay(saved, sexist)


def test_records_with_nothing_to_replay():
    for empty, said in (
        (audit(people(100), sexist, redact=True, only="fairness.individual"), "redacted"),
        (groups(decisions()), "past decisions"),
        (audit(people(100), lender, only="fairness.individual"), "fairness.individual stored none"),
        (audit(people(100), lender, only="performance"), "neither"),
    ):
        with pytest.raises(fourfold.InputError, match=said):
            fourfold.replay(empty, lender)
