"""A model's answers mean in the audit what they mean to its owner."""

import subprocess
import sys
import threading

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import check, groups, lender, one, people, premise, values
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fourfold
from fourfold.models.engine import Engine

PEOPLE = people()


def performance(table, model, label="y", **options):
    return fourfold.audit(table, model=model, label=label, only="performance.overall", **options)


def accuracy(*given, **options):
    return one(performance(*given, **options), "accuracy")["value"]


def at_a_fifth(model, x):
    return (model.predict_proba(x)[:, 1] >= 0.2).astype(int)


class Cautious(LogisticRegression):
    predict = at_a_fifth


class CautiousPipeline(Pipeline):
    predict = at_a_fifth


def patched(x, y):
    model = LogisticRegression().fit(x, y)
    model.predict = lambda rows: at_a_fifth(model, rows)
    return model


CUT_OFFS = {
    "subclass": lambda x, y: Cautious().fit(x, y),
    "frozen": lambda x, y: FrozenEstimator(FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(x, y)),
    "in a pipeline": lambda x, y: make_pipeline(None, Cautious()).fit(x, y),
    "pipeline subclass": lambda x, y: CautiousPipeline([("model", LogisticRegression())]).fit(x, y),
    "in a search": lambda x, y: GridSearchCV(Cautious(), {"C": [1]}, cv=2).fit(x, y),
    "patched": patched,
}


@pytest.mark.parametrize("name", CUT_OFFS)
def test_a_cut_off_that_no_audited_row_shows_still_decides_the_rows_that_checks_make_up(bench, name):
    x, y = PEOPLE[["income", "debt"]], PEOPLE["repaid"]
    model = CUT_OFFS[name](x, y)
    between = pd.Series(model.predict_proba(x)[:, 1]).between(0.2, 0.5)
    connected = bench(x.assign(y=y)[~between], model)
    assert between.sum() > 20
    assert Engine(connected.model).ask(x.to_numpy(float)).decisions.tolist() == model.predict(x).tolist()


def test_one_row_in_thousands_between_the_cut_off_and_a_half_is_decided_by_the_model():
    rows = people(5000)
    model = Cautious().fit(rows[["income", "debt"]], rows["repaid"])
    between = pd.Series(model.predict_proba(rows[["income", "debt"]])[:, 1]).between(0.2, 0.5)
    rows = pd.concat([rows[~between], rows[between][:1]])
    audit = performance(rows.assign(y=model.predict(rows[["income", "debt"]])), model)
    assert one(audit, "accuracy")["value"] == 1
    assert "For 1 of them" in premise(audit, "own_decisions")["sentence"]


def test_probabilities_that_tie_do_not_replace_the_models_decisions(bench, table):
    x, y = table[0][["own debt"]], table[1]["classes"]
    model = SGDClassifier(loss="modified_huber", random_state=0).fit(x, y)
    assert (model.predict(x) != model.predict_proba(x).argmax(axis=1)).any()
    assert bench(x.assign(y=y), model).examples.answers.decisions.tolist() == model.predict(x).tolist()


DIGITS = pd.DataFrame({"x": np.arange(240) % 12}).assign(y=lambda rows: rows["x"].astype(str))


@pytest.mark.parametrize("trained_on", [str, int])
@pytest.mark.parametrize("audited_as", [str, int])
def test_digits_are_read_in_the_order_that_the_model_sorted_them(trained_on, audited_as):
    tree = DecisionTreeClassifier().fit(DIGITS[["x"]], DIGITS["y"].astype(trained_on))
    audit = performance(DIGITS.astype({"y": audited_as}), lambda rows: tree.predict_proba(rows))
    assert one(audit, "accuracy")["value"] == 1
    assert premise(audit, "class_order")["status"] == "tested"


def test_digits_as_text_are_asked_about_where_the_outcomes_cannot_tell():
    audit = performance(DIGITS, lambda rows: np.full((len(rows), 12), 1 / 12))
    assert premise(audit, "class_order")["status"] == "open"


def test_another_order_of_classes_is_asked_about_and_the_answer_is_right():
    levels = ["low", "medium", "high"]
    codes = np.digitize(PEOPLE["income"] + np.random.default_rng(0).normal(0, 5, len(PEOPLE)), [45, 55])
    model = LogisticRegression().fit(PEOPLE[["income"]], codes)
    rows = PEOPLE[["income", "sex"]].assign(y=np.array(levels)[codes])

    def scores(frame):
        return model.predict_proba(frame[["income"]])

    asked = fourfold.audit(rows, model=scores, label="y", protected="sex", only="fairness.groups")
    assert asked.verdict == "inconclusive"
    assert premise(asked, "class_order")["sentence"].endswith('better as "low", "medium", "high".')
    assert accuracy(rows, scores, classes=levels) == pytest.approx(model.score(PEOPLE[["income"]], codes))


@pytest.mark.parametrize("seed", range(5))
def test_a_weak_model_of_rare_classes_gains_no_question(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.normal(size=3000)})
    rows["y"] = np.digitize(0.3 * rows["x"] + rng.normal(size=3000), [0.8, 1.4, 2])
    model = LogisticRegression(class_weight="balanced").fit(rows[["x"]], rows["y"])
    assert premise(performance(rows, lambda x: model.predict_proba(x)), "class_order")["status"] == "tested"


def sigmoids(frame):
    return np.column_stack([frame["debt"] / 200, lender(frame)])


@pytest.mark.parametrize("output", [None, "probability"])
def test_independent_sigmoids_are_never_one_label_and_the_advice_is_right(output):
    with pytest.raises(fourfold.InputError, match="several outcomes at once; give a function") as refusal:
        groups(PEOPLE, model=sigmoids, model_output=output)
    assert "--model-output" not in str(refusal.value)
    followed = groups(PEOPLE, model=lambda frame: sigmoids(frame)[:, 1], model_output=output)
    assert values(followed) == values(groups(PEOPLE, model=lender))


def test_one_against_the_rest_is_one_label(bench, table):
    x, y = table[0], table[1]["classes"]
    model = lightgbm.LGBMClassifier(objective="multiclassova", n_estimators=20, verbose=-1, n_jobs=1).fit(x, y)
    for given in (model, model.booster_):
        assert bench(x.assign(y=y), given).examples.answers.decisions.tolist() == model.predict(x).tolist()


@pytest.mark.parametrize("model", [LinearRegression(), OneVsRestClassifier(LogisticRegression())])
def test_a_model_of_several_outcomes_is_told_so(model):
    x, outcomes = PEOPLE[["income", "debt"]], PEOPLE[["repaid"]].assign(rich=(PEOPLE["income"] > 50) * 1)
    model.fit(x, outcomes)
    with pytest.raises(fourfold.InputError, match="several outcomes at once; give a function that returns one"):
        performance(x.assign(y=outcomes["repaid"]), model)


def test_of_several_named_outcomes_the_label_is_audited():
    def both(frame):
        return pd.DataFrame({"days": frame["debt"] / 7, "cost": frame["income"] * 2.5 + 1})

    audit = performance(PEOPLE.assign(cost=PEOPLE["income"] * 2.5), both, "cost")
    assert one(audit, "mae")["value"] == pytest.approx(1)


def side(p):
    return "POSITIVE" if p > 0.5 else "NEGATIVE"


RECORDS = {
    "label and probability": lambda p: {"prediction": int(p > 0.5), "probability": p},
    "probability of the other class": lambda p: {"prediction": int(p > 0.5), "probability": 1 - p},
    "label and confidence": lambda p: {"probability": max(p, 1 - p), "prediction": int(p > 0.5)},
    "yes first": lambda p: {"prob_yes": p, "prob_no": 1 - p},
    "any order": lambda p: {"p0": 1 - p, "p1": p} if p > 0.3 else {"p1": p, "p0": 1 - p},
    "suffixes and an id": lambda p: {"id": 7, "yes_probability": p, "no_probability": 1 - p},
    "classes and an id": lambda p: {"1": p, "0": 1 - p, "id": 7},
    "only no": lambda p: {"prob_no": 1 - p},
    "nested by name": lambda p: {"class": int(p > 0.5), "probabilities": {"1": p, "0": 1 - p}},
    "nested list": lambda p: {"label": int(p > 0.5), "probabilities": [1 - p, p]},
    "names of its own": lambda p: {"approved": bool(p > 0.5), "risk": 1 - p},
    "pipeline": lambda p: {"label": side(p), "score": max(p, 1 - p)},
    "pipeline, unnamed": lambda p: [{"label": f"LABEL_{int(p > 0.5)}", "score": max(p, 1 - p)}],
    "pipeline, all scores": lambda p: [{"label": side(q), "score": s} for q, s in sorted([(1, p), (0, 1 - p)])[::-1]],
}


@pytest.mark.parametrize("name", RECORDS)
def test_named_fields_give_the_audit_of_the_plain_scores(name):
    audit = groups(PEOPLE, model=lambda frame: [RECORDS[name](p) for p in lender(frame)])
    assert values(audit) == pytest.approx(values(groups(PEOPLE, model=lender)), abs=1e-6)


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_the_label_beside_a_score_is_the_decision(container):
    def model(frame):
        return container({"prediction": (lender(frame) >= 0.2) * 1, "probability": lender(frame)})

    audit, twin = (performance(PEOPLE, m, "repaid", threshold=t) for m, t in ((model, None), (lender, 0.2)))
    for metric in ("accuracy", "auc"):
        assert one(audit, metric)["value"] == one(twin, metric)["value"]


def test_a_mitigated_model_reads_the_fields_as_the_audit_did():
    def model(frame):
        return pd.DataFrame({"p1": lender(frame), "p0": 1 - lender(frame), "id": 7})

    rows = PEOPLE.assign(income=PEOPLE["income"] - 15 * (PEOPLE["sex"] == "female"))
    options = {"label": "repaid", "protected": "sex", "only": "fairness.groups", "methods": "thresholds"}
    done = fourfold.mitigate(rows[:400], train=rows[400:], model=model, **options).to_dict()
    assert done["candidates"]
    for candidate in done["candidates"]:
        assert candidate["accuracy"]["value"] > 0.65


DEFAULTS = PEOPLE.assign(default=1 - PEOPLE["repaid"]).drop(columns="repaid")
OWN_WORDS = {
    "status": lambda p: {"status": "approved" if p > 0.8 else "denied", "probability": 1 - p},
    "action": lambda p: {"action": "accept" if p > 0.8 else "reject", "score": p, "version": "v2"},
    "opposite name": lambda p: {"approved": bool(p > 0.8)},
    "opposite name beside a score": lambda p: {"approved": int(p > 0.8), "probability": p},
    "name of the same side": lambda p: {"rejected": bool(p <= 0.8)},
    "plain words": lambda p: "Approve" if p > 0.8 else "Decline",
}


@pytest.mark.parametrize("name", OWN_WORDS)
def test_decisions_in_the_models_own_words_are_paired_with_the_label_by_meaning(name):
    expected = ((lender(DEFAULTS) <= 0.8) == DEFAULTS["default"]).mean()
    assert accuracy(DEFAULTS, lambda frame: [OWN_WORDS[name](p) for p in lender(frame)], "default") == expected


@pytest.mark.parametrize("decide", [lambda p: "AB"[p > 0.8], lambda p: ("deny", "review", "approve")[int(p * 2.5)]])
def test_decisions_that_cannot_be_paired_are_asked_about_and_the_answer_is_right(decide):
    def model(frame):
        return [{"route": decide(p), "probability": p} for p in lender(frame).tolist()]

    with pytest.raises(fourfold.InputError, match=r'"route".*look like its decisions.*--threshold'):
        accuracy(PEOPLE, model, "repaid")
    assert accuracy(PEOPLE, model, "repaid", threshold=0.8) == accuracy(PEOPLE, lender, "repaid", threshold=0.8)


def test_a_mitigated_model_keeps_the_pairing_of_its_words():
    def model(frame):
        return pd.DataFrame({"approved": lender(frame) > 0.5, "probability": lender(frame)})

    rows = DEFAULTS.assign(income=DEFAULTS["income"] - 15 * (DEFAULTS["sex"] == "female"))
    options = {"label": "default", "protected": "sex", "only": "fairness.groups", "methods": "thresholds"}
    done = fourfold.mitigate(rows[:400], train=rows[400:], model=model, **options).to_dict()
    assert min(candidate["accuracy"]["value"] for candidate in done["candidates"]) > 0.65


@pytest.mark.parametrize("classes", [None, [0, 1]])
@pytest.mark.parametrize("reverse", [lambda p: 1 - p, lambda p: np.column_stack([p, 1 - p])])
def test_the_advice_on_reversed_scores_is_right(reverse, classes):
    def model(frame):
        return reverse(lender(frame))

    advice = premise(groups(PEOPLE, model=model, classes=classes), "decides")["answer"]
    order = advice.removesuffix(".").rpartition("--classes ")[2]
    assert accuracy(PEOPLE, model, "repaid", classes=order) == accuracy(PEOPLE, lender, "repaid")


def test_a_linear_probability_model_is_cut_at_the_threshold():
    x = PEOPLE[["income", "debt"]]
    model = LinearRegression().fit(x, PEOPLE["repaid"])
    expected = ((model.predict(x) >= 0.6) == PEOPLE["repaid"]).mean()
    assert model.predict(x).max() > 1
    assert accuracy(PEOPLE, model, "repaid", threshold=0.6) == expected
    with pytest.raises(fourfold.InputError, match="clip them to 0 and 1"):
        accuracy(PEOPLE, lambda frame: model.predict(frame[x.columns]), "repaid", threshold=0.6)
    clipped = accuracy(PEOPLE, lambda frame: model.predict(frame[x.columns]).clip(0, 1), "repaid", threshold=0.6)
    assert clipped == expected


def test_a_score_whose_meaning_the_decisions_do_not_show_is_not_read():
    def model(frame):
        return [{"prediction": int(p >= 0.2), "probability": p if p >= 0.2 else 1 - p} for p in lender(frame)]

    audit = performance(PEOPLE, model, "repaid")
    assert audit.to_dict()["model"]["output"] == "label"
    assert one(audit, "accuracy")["value"] == ((lender(PEOPLE) >= 0.2) == PEOPLE["repaid"]).mean()


def test_fields_that_name_no_class_are_asked_about_and_the_answer_is_right():
    def model(frame):
        return [{"good": p, "bad": 1 - p} for p in lender(frame)]

    with pytest.raises(fourfold.InputError, match=r'"good", "bad".*in that order, with --classes'):
        accuracy(PEOPLE, model, "repaid")
    assert accuracy(PEOPLE, model, "repaid", classes=[1, 0]) == accuracy(PEOPLE, lender, "repaid")


@pytest.mark.parametrize(
    "answer",
    [
        lambda rows: [{"note": "a", "by": "b"}] * rows,
        lambda rows: [{}] * rows,
        lambda rows: [{"score": None}] * rows,
        lambda rows: [{"score": 0.5}, *[0.5] * (rows - 1)],
        lambda rows: [0.5, *[{"score": 0.5}] * (rows - 1)],
        lambda rows: [{"score": 0.5}] * (rows + 1),
        lambda rows: {"label": 1, "score": 0.5},
        lambda rows: [{"prediction": 1, "probability": "high"}, *[{"prediction": "x", "probability": 1}] * (rows - 1)],
        lambda rows: [object()] * rows,
    ],
)
def test_named_fields_that_make_no_sense_are_refused(answer):
    with pytest.raises(fourfold.InputError):
        accuracy(PEOPLE, lambda frame: answer(len(frame)), "repaid")


@pytest.mark.check_error
def test_a_model_that_hangs_on_made_up_rows_is_an_error_of_that_check():
    released = threading.Event()

    def model(frame):
        if not frame["income"].isin(PEOPLE["income"]).all():
            released.wait()
        return lender(frame)

    only = ["performance.overall", "robustness.attack"]
    audit = fourfold.audit(PEOPLE, model=model, label="repaid", only=only, model_timeout=1)
    released.set()
    assert "no answer within 1 seconds" in check(audit, "robustness.attack")["reason"]
    assert one(audit, "accuracy")["value"] == accuracy(PEOPLE, lender, "repaid")


def test_the_command_ends_though_its_model_never_does(tmp_path):
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    (tmp_path / "stuck.py").write_text("import threading\ndef model(frame):\n    threading.Event().wait()\n")
    arguments = ["audit", "people.csv", "--label", "repaid", "--model", "python:stuck:model", "--model-timeout", "0.1"]
    command = [sys.executable, "-m", "fourfold", *arguments]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 2
    assert "--model-timeout" in ended.stderr
