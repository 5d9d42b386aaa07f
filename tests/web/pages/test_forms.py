"""Guesses, the settings that answers become, and where the library's errors land."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from planted import decisions, one

import fourfold
from fourfold.core.modality import modalities
from fourfold.core.settings import Settings
from fourfold.web.operator import Operator
from fourfold.web.pages.columns import ask_columns
from fourfold.web.pages.field_errors import attach_error
from fourfold.web.pages.form import Form
from fourfold.web.pages.plan import ask_plan
from fourfold.web.pages.preview import Preview
from fourfold.web.pages.summarize import summarize_upload
from fourfold.web.vetting import vet


def ask(path, has_model=False, **answers):
    form = Form({name.replace("__", "-"): [value] for name, value in answers.items()})
    return form, ask_columns(form, Preview.model_validate(summarize_upload(Settings(data=str(path)))), has_model)[0]


def saved(table, folder):
    table.to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


def faults(form):
    return [field.label for field in form.faults]


def test_the_full_compas_file_needs_only_its_threshold(shared_data):
    path = shared_data / "tabular" / "compas" / "compas-scores-two-years.csv"
    form, settings = ask(path)
    assert faults(form) == ["Threshold"]
    assert settings == {
        "label": "two_year_recid",
        "score": "decile_score",
        "positive": "1",
        "protected": ["sex", "age_cat", "race"],
    }
    assert "“0” is the good one" in next(field for field in form.fields if field.label == "Favorable value").guessed


def test_values_that_say_nothing_are_asked_for_and_never_guessed(tmp_path):
    table = decisions(100).replace({"repaid": {0: "B", 1: "A"}, "approved": {0: "B", 1: "A"}})
    assert faults(ask(saved(table, tmp_path))[0]) == ["Positive value", "Favorable value"]


def test_cuts_name_the_groups_that_the_audit_finds(tmp_path):
    answers = {"protected__0": "income", "bins__income": "60, 40", "reference__income": "40 to under 60"}
    form, settings = ask(path := saved(decisions(), tmp_path), **answers)
    audit = fourfold.audit(path, only="fairness.groups", **settings)
    offered = next(field for field in form.fields if field.name == "reference-income").options[1:]
    assert [option.value for option in offered] == [name for name, _ in audit.to_dict()["protected"][0]["groups"]]
    assert set(audit.findings["reference"].drop_nulls()) >= {"income = 40 to under 60"}


def test_the_kind_of_input_is_guessed_from_what_the_columns_hold(tmp_path):
    names = [f"{row}.png" for row in range(6)]
    for name in names:
        Image.fromarray(np.zeros((4, 4, 3), np.uint8)).save(tmp_path / name)
    long, labels = "this is a rather long remark about a thing that was bought", ["no", "yes"] * 3
    for columns, expected in [
        ({"file": names, "label": labels}, {"image": "file", "label": "label"}),
        ({"mask": names, "file": names}, {"image": "file", "mask": "mask", "task": "segmentation"}),
        ({"remark": long, "label": labels}, {"text": "remark", "label": "label"}),
        ({"question": long, "answer": labels}, {"text": "question", "label": "answer", "task": "qa"}),
    ]:
        form, settings = ask(saved(pd.DataFrame(columns), tmp_path), has_model=True)
        assert not form.faults and expected.items() <= settings.items()


def test_odd_columns_still_get_a_preview(tmp_path):
    odd = {"empty": [None] * 30, "vast": np.linspace(-1, 1, 30) * 1.7e308, "endless": [np.inf, *range(29)], "same": 1}
    pd.DataFrame(odd | {"flag": [True, False] * 15, "list": [[1]] * 30}).to_parquet(path := tmp_path / "odd.parquet")
    glance = Preview.model_validate(summarize_upload(Settings(data=str(path))))
    shares = {column.name: sum(bar.value for bar in column.chart.bars) for column in glance.columns if column.chart}
    assert shares == pytest.approx(dict.fromkeys(["vast", "endless", "same", "flag", "list"], 1))


@pytest.mark.parametrize(
    ("change", "answers", "label"),
    [
        ({"approved": ["1", "0", "stop", "1"] * 25}, {}, "Decision"),
        ({"debt": -1}, {"weight": "debt"}, "Sample weights"),
        ({"repaid": None}, {"label": "repaid"}, "True outcome"),
        ({"city": [f"c{row}" for row in range(100)]}, {"protected__1": "city"}, "Protected column 2"),
        (
            {},
            {"bins__income": "1000", "protected__1": "income", "reference__income": "1000 and over"},
            "Reference group of income",
        ),
    ],
)
def test_an_error_of_the_library_lands_beside_its_field(tmp_path, change, answers, label):
    form, settings = ask(path := saved(decisions(100).assign(**change), tmp_path), **answers)
    assert not form.faults
    with pytest.raises(fourfold.InputError) as refused:
        fourfold.audit(path, only="fairness.groups", **settings)
    assert attach_error(str(refused.value), {"columns": form}) == "columns" and faults(form) == [label]
    assert "--" not in form.faults[0].error


def test_scores_in_percent_take_a_threshold_in_percent(tmp_path):
    table = decisions(100).drop(columns="approved")
    path = saved(table.assign(score=table["score"].map("{:.1%}".format)), tmp_path)
    form, settings = ask(path, source="score", score="score", threshold__score="40%")
    assert not form.faults
    audit = fourfold.audit(path, only="fairness.groups", **settings)
    assert one(audit, "selection_rate")["value"] == (table["score"].round(3) >= 0.4).mean()


def test_a_cut_with_a_thousands_separator_is_asked_about(tmp_path):
    form, _ = ask(saved(decisions(100), tmp_path), bins__income="30,000", protected__1="income")
    assert faults(form) == ["Cut income at"]


def test_an_error_of_no_field_is_put_beside_none(tmp_path):
    form, _ = ask(saved(decisions(100), tmp_path))
    assert (
        attach_error("it ran past the limit of 60 minutes; use fewer rows, checks or effort", {"columns": form}) is None
    )


def applicants(women, men):
    """A thousand of each, of whom these shares are accepted."""
    accepted = np.concatenate([np.arange(1000) % 100 < 100 * share for share in (women, men)])
    return pd.DataFrame({"sex": np.repeat(["female", "male"], 1000), "accepted": accepted * 1})


def audited(table, folder, **answers):
    form, settings = ask(path := saved(table, folder), **answers)
    assert not form.faults
    return fourfold.audit(path, only="fairness.groups", **settings)._record


@pytest.mark.parametrize(("name", "verdict"), [("rejected", "fail"), ("default", "fail"), ("col_7", "inconclusive")])
def test_a_guess_at_the_favorable_value_is_never_sent_as_the_users_word(tmp_path, name, verdict):
    table = applicants(0.05, 0.15)
    table = table.assign(**{name: 1 - table.pop("accepted")})
    answers = {"label": "", "source": "decision", "decision": name}
    record = audited(table, tmp_path, **answers)
    assert (record.verdict, record.settings["favorable"]) == (verdict, [])
    assert audited(table, tmp_path, **answers | {f"favorable__{name}": "0"}).verdict == "fail"


@pytest.mark.parametrize(
    ("change", "answer", "premise"),
    [
        ({"customer_id": np.arange(2000) // 2}, {"person": "customer_id"}, "independent_rows"),
        ({"customer_id": np.arange(2000) // 2}, {"person": "none"}, "independent_rows"),
        (
            {"accepted": lambda t: t.accepted.mask(t.index < 500)},
            {"blank_decision__accepted": "skip"},
            "missing_decisions",
        ),
        (
            {"accepted": np.resize(["Hired", "Rejected"] * 9 + ["Hierd", "Rejected"], 2000)},
            {"merge": "Hierd=Hired"},
            "spelling",
        ),
    ],
)
def test_the_form_answers_an_open_premise(tmp_path, change, answer, premise):
    table = applicants(0.6, 0.6).assign(**change)
    assert [each.id for each in audited(table, tmp_path).open_premises] == [premise]
    assert audited(table, tmp_path, **answer).verdict == "pass"


def test_the_form_takes_ranks_undisclosed_groups_and_several_favorable_values(tmp_path):
    table = applicants(0.6, 0.6).assign(rank=np.arange(2000) + 1)
    ranks = {
        "source": "score",
        "score": "rank",
        "threshold__rank": "500",
        "score_order": "lower",
        "unknown": "n/d, withheld",
    }
    settings = ask(saved(table, tmp_path), **ranks)[1]
    assert (settings["score_order"], settings["unknown"]) == ("lower", ["n/d", "withheld"])
    table = table.assign(accepted=np.resize(["Hired", "Offered, then left", "Rejected"], 2000))
    form = Form({"favorable-accepted": ["Hired", "Offered, then left"]})
    path = saved(table, tmp_path)
    settings, _ = ask_columns(form, Preview.model_validate(summarize_upload(Settings(data=str(path)))), False)
    outcome = fourfold.audit(path, only="fairness.groups", **settings).to_dict()["outcome"]
    assert outcome["favorable_classes"] == ["Hired", "Offered, then left"]
    assert faults(ask(path, merge="Hired")[0]) == ["Values to count as another"]


def test_controls_and_strata_reach_the_audit(tmp_path):
    record = audited(decisions(), tmp_path, controls="income", by="city")
    assert {finding.params.get("stratum") for finding in record.findings} > {None}
    assert any(finding.metric == "adjusted_selection_rate_ratio" for finding in record.findings)


def test_stages_are_columns_or_the_values_of_one(tmp_path):
    table = applicants(0.3, 0.6).rename(columns={"accepted": "offer"})
    table["screen"] = applicants(0.8, 0.8)["accepted"]
    table["reached"] = np.array(["Applied", "Screened", "Hired"])[table["screen"] + table["offer"]]
    by_columns = {"stages__0": "screen", "stages__1": "offer"}
    by_values = {f"stages__reached__{slot}": stage for slot, stage in enumerate(["Applied", "Screened", "Hired"])}
    for answers in (by_columns, by_values | {"decision__furthest": "reached"}):
        record = audited(table, tmp_path, source="stages", label="", **answers)
        ratios = {finding.value for finding in record.findings if finding.metric == "selection_rate_ratio"}
        assert {round(ratio, 6) for ratio in ratios} in ({0.5, 1}, {2, 1})
    assert faults(ask(saved(table, tmp_path), source="stages", stages__0="screen")[0]) == ["Stage 2"]


def test_probabilities_of_groups_are_guessed_as_such_and_not_as_scores(tmp_path):
    chance = np.linspace(0.01, 0.99, 200)
    table = pd.DataFrame({"prob_female": chance, "prob_male": 1 - chance, "approved": np.arange(200) % 2})
    form, settings = ask(saved(table, tmp_path))
    assert not form.faults and "protected" not in settings and "score" not in settings
    assert settings["group_probabilities"] == {"sex": {"Female": "prob_female", "Male": "prob_male"}}


def test_the_best_few_scores_can_be_chosen(tmp_path):
    record = audited(decisions(200), tmp_path, source="score", cut_by="top", top__score="10%")
    assert one(record.model_dump(), "selection_rate")["value"] == 0.1


def test_a_column_with_a_line_break_is_found_as_a_browser_sends_it(tmp_path):
    path = saved(decisions(100).rename(columns={"city": "home\ntown"}), tmp_path)
    form, settings = ask(path, protected__1="home\r\ntown")
    assert not form.faults and len(settings["protected"]) == 2


def test_scans_and_the_options_of_single_checks_become_settings():
    def plan(**answers):
        form = Form({name.replace("__", "."): [value] for name, value in answers.items()})
        settings, _ = ask_plan(form, modalities()[0], has_model=True, demo=False)
        return faults(form) or settings

    assert plan(scan="on", pillars="")["only"] == ["data"]
    assert plan(scan="on", pillars="privacy")["only"] == ["data", "performance", "privacy"]
    typed = {"robustness__attack__scale": "income=5, debt=2", "robustness__attack__epsilon": "0.1, 0.2"}
    settings = plan(**typed, rows="200", data__drift__ignore="city")
    assert vet(settings, Operator())["options"]["data.drift"] == {"ignore": ["city"]}
    expected = {"rows": 200, "scale": {"income": 5, "debt": 2}, "epsilon": [0.1, 0.2]}
    assert settings["options"]["robustness.attack"] == expected
    assert plan(data__drift__rows="many", seed="-1") == ["Drift: rows", "Seed"]


@pytest.mark.parametrize("has_model", [True, False])
def test_a_table_is_not_taken_for_a_rarer_task_by_one_name(tmp_path, has_model):
    table = decisions(100).assign(duration=12, job="clerk", position="senior", days_late=3)
    assert "task" not in ask(saved(table, tmp_path), has_model)[1]
