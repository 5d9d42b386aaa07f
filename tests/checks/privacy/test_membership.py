import json

import numpy as np
import pandas as pd
import pytest
from common import fit, forest
from planted import check, every, lender, one, people, values
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fourfold
from fourfold.checks.privacy.membership import ATTACKS

REFITTING = {"rmia", "lira", "shadow"}


def attack(model, train, test, label="repaid", settings=None, **options):
    chosen = {"only": "privacy.membership", "options": {"privacy.membership": {"reference_models": 4} | options}}
    return fourfold.audit(test, model=model, train=train, label=label, **chosen, **settings or {}).to_dict()


def overall(audit, metric="auc"):
    """By attack."""
    return {f["params"]["attack"]: f for f in every(audit, metric, {}) if "class" not in f["params"]}


def tree(train):
    return fit(DecisionTreeClassifier(random_state=0), train, "repaid")


def noisy(seed, rows=1500):
    return people(rows, seed, noise=3)


@pytest.fixture(scope="module")
def tables():
    return noisy(0), noisy(1)


@pytest.fixture(scope="module")
def memorised(tables):
    return attack(tree(tables[0]), *tables, settings={"protected": "sex,debt"})


def test_every_attack_catches_a_memorising_model_and_clears_its_clean_twin(tables, memorised):
    clean = attack(fit(LogisticRegression(), tables[0], "repaid"), *tables)
    assert {name: f["verdict"] for name, f in overall(memorised).items()} == dict.fromkeys(ATTACKS, "fail")
    assert {name: f["verdict"] for name, f in overall(clean).items()} == dict.fromkeys(ATTACKS, "pass")
    assert (memorised["verdict"], clean["verdict"]) == ("fail", "pass")
    assert memorised["warnings"] == clean["warnings"] == []


def test_offline_attacks_catch_it_too(tables, memorised):
    audit = attack(tree(tables[0]), *tables, methods="rmia,lira", offline=True)
    assert [finding["verdict"] for finding in overall(audit).values()] == ["fail", "fail"]
    assert overall(audit)["lira"]["value"] != overall(memorised)["lira"]["value"]


def test_an_attack_repeats_whichever_others_run(tables, memorised):
    alone = attack(tree(tables[0]), *tables, methods="rmia,population")
    assert values(alone).items() <= values(memorised).items()


def test_trees_that_memorise_ten_random_classes_give_shadows_the_known_auc():
    rng = np.random.default_rng(7)
    train, test = (people(1000, seed).assign(repaid=rng.integers(10, size=1000)) for seed in (0, 1))
    assert overall(attack(tree(train), train, test, methods="shadow"))["shadow"]["value"] == pytest.approx(
        0.95, abs=0.02
    )


def test_a_model_of_labels_gets_the_label_only_attack_and_a_warning():
    train, test = (noisy(seed).groupby("repaid").head(300) for seed in (0, 1))
    model = fit(DecisionTreeClassifier(max_depth=8), train, "repaid")
    seen, unseen = (model.score(side, side["repaid"]) for side in (train, test))
    audit = attack(model.predict, train, test)
    assert {name: f["value"] for name, f in overall(audit).items()} == {
        "label_only": pytest.approx(0.5 + (seen - unseen) / 2)
    }
    assert "only labels" in audit["warnings"][0]


def test_a_pass_without_reference_models_says_how_little_it_shows(tables):
    audit = attack(lambda frame: np.full(len(frame), 0.6), *tables)
    assert audit["pillars"]["privacy"]["verdict"] == "pass" and overall(audit).keys() == ATTACKS.keys() - REFITTING
    assert overall(audit)["loss"]["value"] == pytest.approx(0.5)
    assert "says little" in audit["warnings"][0] and "--trainer" in audit["warnings"][0]
    assert all("did not run" in finding["note"] for finding in overall(audit).values())
    skipped = check(attack(lender, *tables, methods="rmia"), "privacy.membership")
    assert skipped["status"] == "skipped" and "--trainer" in skipped["reason"]


def test_a_trainer_opens_a_function_to_the_strong_attacks_and_a_wrong_one_is_noticed(tables):
    def with_trainer(estimator):
        settings = {"trainer": lambda frame, labels: fit(estimator, frame.assign(repaid=labels), "repaid")}
        return attack(tree(tables[0]).predict_proba, *tables, settings=settings, methods="rmia")

    right, wrong = with_trainer(DecisionTreeClassifier(random_state=0)), with_trainer(LogisticRegression())
    assert overall(right)["rmia"]["verdict"] == "fail" and right["warnings"] == []
    assert "memorise less" in wrong["warnings"][0]


def test_reference_models_keep_to_their_budget(tables):
    sizes = []

    def trainer(frame, labels):
        sizes.append(len(frame))
        return tree(frame.assign(repaid=labels))

    options = {"rows": 100, "reference_models": 6, "reference_rows": 400, "methods": list(REFITTING)}
    attack(tree(tables[0]), *tables, settings={"trainer": trainer}, **options)
    assert sizes == pytest.approx([400] * 6, abs=2)
    with pytest.raises(fourfold.InputError, match="reference_models"):
        attack(lender, *tables, reference_models=3)


def test_regressors(tables):
    rng = np.random.default_rng(7)
    train, test = (side.assign(repaid=side["income"] + rng.normal(0, 20, len(side))) for side in tables)
    leaky, clean = (
        attack(fit(estimator, train, "repaid"), train, test)
        for estimator in (DecisionTreeRegressor(), LinearRegression())
    )
    expected = ATTACKS.keys() - {"label_only"}
    assert {name: f["verdict"] for name, f in overall(leaky).items()} == dict.fromkeys(expected, "fail")
    assert clean["verdict"] == "pass" and overall(clean).keys() == expected


def test_a_leak_is_traced_to_its_group_class_and_rows(tables):
    train, test = tables
    known = train.query("sex == 'female' and repaid == 1")

    def remembers(frame):
        keys = ["income", "debt", "city"]
        return np.where(frame.set_index(keys).index.isin(known.set_index(keys).index), 1 - 1e-9, lender(frame))

    audit = attack(remembers, train, test, settings={"protected": "sex"}, methods="loss")
    female, male = (one(audit, "auc", {"sex": sex}) for sex in ("female", "male"))
    yes, no = (one(audit, "auc", **{"class": name}) for name in "10")
    for leaky, clean in ((female, male), (yes, no)):
        assert leaky["low"] > 0.6 and clean["low"] < 0.5 < clean["high"]
    assert (female["verdict"], male["verdict"], yes["verdict"]) == ("fail", "pass", "info")
    [table] = [shown for shown in check(audit, "privacy.membership")["evidence"] if shown["row_level"]]
    assert len(table["rows"]) == 10 and {int(row) - 1 for row, _ in table["rows"]} <= set(known.index)
    redacted = attack(remembers, train, test, settings={"redact": True}, methods="loss")
    assert table["title"] not in json.dumps(redacted)


def test_a_small_group_that_is_known_by_heart_fails_and_one_that_is_not_holds_nothing_back(tables):
    train, test = (side.assign(city=np.where(side.index < 45, "Rome", "Oslo")) for side in tables)

    def remembers(frame):
        known = frame.merge(train.query("city == 'Rome'"), "left", ["income", "debt", "city"])["repaid"].to_numpy()
        return np.where(np.isnan(known), lender(frame), known)

    given = {"train": train, "label": "repaid", "protected": "city", "only": "privacy.membership"}
    given |= {"features": "income,debt,city", "options": {"privacy.membership": {"methods": "loss"}}}
    leaky, clean = (fourfold.audit(test, model=model, **given) for model in (remembers, lender))
    assert (leaky.verdict, clean.verdict) == ("fail", "pass") and one(leaky, "auc")["verdict"] == "pass"
    assert [one(clean, "auc", {"city": city})["exploratory"] for city in ("Rome", "Oslo")] == [True, False]
    assert "For city = Rome: given one training record" in leaky.report()


def test_groups_are_cut_alike_in_both_tables(memorised):
    quartiles = [f for f in every(memorised, "auc", attack="rmia") if "debt" in f["group"]]
    assert {f["params"]["attack"] for f in every(memorised, "auc") if f["group"]} == {"rmia", "lira"}
    assert len(quartiles) == 4 and sum(f["n"] for f in quartiles) == overall(memorised)["rmia"]["n"]


def test_a_protected_column_that_the_training_rows_lack_or_fill_otherwise():
    train, test = noisy(0, 300), noisy(1, 300)
    settings = {"protected": "sex,city", "features": "income,debt"}
    test.loc[:50, "city"] = None
    audit = attack(lender, train.drop(columns="sex").assign(city="Rome"), test, settings=settings, methods="loss")
    assert any('"sex" was not measured' in note for note in check(audit, "privacy.membership")["notes"])
    assert one(audit, "auc", {"city": None})["value"] is None


def test_the_control_warns_when_the_tables_simply_differ(tables, memorised):
    train, test = tables
    audit = attack(lender, train, test.assign(income=test["income"] + 10), methods="loss")
    assert one(audit, "control_auc")["low"] > 0.6 and any("simply differ" in text for text in audit["warnings"])
    assert one(memorised, "control_auc")["low"] < 0.5


def test_intervals_cover_chance_for_a_model_that_saw_neither_table():
    model = tree(noisy(999, 200))
    audits = [attack(model, noisy(seed, 200), noisy(seed + 50, 200), reference_models=2) for seed in range(12)]
    found = [f for audit in audits for f in [*overall(audit).values(), one(audit, "control_auc")]]
    assert np.mean([f["low"] <= 0.5 <= f["high"] for f in found]) >= 0.9
    assert np.mean([f["value"] for f in found]) == pytest.approx(0.5, abs=0.02)
    assert "fail" not in {audit["verdict"] for audit in audits}


def test_the_loss_attack_equals_an_auc_worked_out_directly():
    train, test = (noisy(seed).groupby("repaid").head(300) for seed in (0, 1))
    model = forest(train, "repaid")
    chances = [
        model.predict_proba(side.drop(columns="repaid"))[np.arange(600), side["repaid"]] for side in (train, test)
    ]
    expected = roc_auc_score(np.arange(1200) < 600, np.concatenate(chances).round(9))
    assert overall(attack(model, train, test, methods="loss"))["loss"]["value"] == pytest.approx(expected, abs=1e-3)


def test_a_rebalanced_training_set_is_no_leak():
    train = noisy(0, 6000).query("repaid == 1 or debt % 4 == 0")
    audit = attack(lambda frame: np.full(len(frame), 0.8), train, noisy(1, 4000))
    gated = [finding for finding in audit["findings"] if finding["verdict"] != "info"]
    assert {finding["verdict"] for finding in gated} == {"pass"}


def test_too_few_records_for_a_low_false_positive_rate():
    audit = attack(lender, noisy(0, 60), noisy(1, 60))
    assert all(f["value"] is None and "too few" in f["note"] for f in every(audit, "tpr_at_1pct_fpr"))
    assert audit["verdict"] == "inconclusive"


def test_training_rows_among_the_audited_ones_are_noticed():
    train = noisy(0)
    model = tree(train)
    assert check(attack(model, train, train), "privacy.membership")["status"] == "skipped"
    audit = attack(model, train, pd.concat([noisy(1, 500), train[:300]]), methods="loss")
    assert "300 of 800" in audit["warnings"][0]


def test_on_adult_a_grown_forest_and_logistic_regression_are_told_apart(adult):
    train, test = adult[0][:4000], adult[1][:4000]
    leaky, tight = (
        attack(model, train, test, "income")
        for model in (forest(train, "income"), fit(LogisticRegression(), train, "income"))
    )
    assert (leaky["verdict"], tight["verdict"]) == ("fail", "pass")
    exposed = overall(leaky, "tpr_at_1pct_fpr")
    assert exposed["rmia"]["low"] > 3 * max(exposed[name]["value"] for name in ATTACKS.keys() - REFITTING)


def test_the_page_names_its_tables_plainly(tmp_path):
    audit = fourfold.audit(
        noisy(1, 200), model=lender, train=noisy(0, 200), label="repaid", protected="sex", only="privacy"
    )
    page = audit.save(tmp_path).read_text()
    for title in ("Attacks", "Leakage by sex, attack model", "What a result gives away"):
        assert f">{title}<" in page
