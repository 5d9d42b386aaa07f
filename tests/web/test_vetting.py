import pytest

from fourfold.core.registry import variants
from fourfold.core.settings import option_fields
from fourfold.errors import InputError
from fourfold.web import vetting
from fourfold.web.operator import Operator
from fourfold.web.refusal import Refusal

OPERATOR = Operator(models=("hf:own/classifier", "hf:own/embedder"))


def vet(settings, *uploaded):
    return vetting.vet(settings, OPERATOR, uploaded)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("data", "other.csv", "upload the file as data"),
        ("train", "other.csv", "upload the file as train"),
        ("image_root", "..", "upload a zip as images"),
        ("out", "elsewhere", "cannot set out"),
        ("trainer", "python:planted:lender", "cannot set trainer"),
        ("trust_pickle", True, "never loads a file that runs code"),
        ("trust_pickle", "false", "never loads a file that runs code"),
        ("scheduler", "local", "scheduler"),
        ("workers", 2, "workers"),
        ("resume", True, "resume"),
        ("config", "audit.toml", "no setting"),
        ("lable", "y", 'did you mean "label"'),
        ("model", "python:planted:lender", "has not allowed"),
        ("model", "model.skops", "has not allowed"),
        ("model", "hf:own/classifier2", "has not allowed"),
        ("model", ["hf:own/classifier"], "has not allowed"),
        ("embedder", "own/other", "has not allowed"),
        ("judge", "python:planted:lender", "has not allowed"),
        ("judge", "hf:own/other", "has not allowed"),
        ("system", "prompt.txt", "upload the file as system"),
        ("graded", "marks.csv", "upload the file as graded"),
        ("detections", "results.json", "upload the file as detections"),
        ("metadata", "sites.csv", "upload the file as metadata"),
        ("request_fields", {"n": 100}, "with the operator's key"),
        ("policy", "policy.toml", "no preset policy"),
        ("policy", {"extends": "policy.toml"}, "no preset policy"),
        ("policy", {"extends": "default", "weights": {"fairness": -1}}, "give a number above 0"),
        ("options", {"fairness.individual": {"terms": "terms.toml"}}, "could name a file"),
        ("options", {"fairness": {"verify": {"terms": "terms.toml"}}}, "could name a file"),
        ("options", {"fairness.individual.terms": "terms.toml"}, "could name a file"),
        ("options", {"fairness.groups": {"nonsense": 1}}, "no option"),
        ("only", "fairnes", 'did you mean "fairness"'),
        ("seed", -1, "seed cannot be"),
    ],
)
def test_a_setting_is_refused_by_its_name(name, value, message):
    with pytest.raises(Refusal, match=message) as refused:
        vet({"label": "y", name: value})
    assert (refused.value.status, refused.value.field) == (422, name)


@pytest.mark.parametrize(
    "settings",
    [[], {"seed": float("nan")}, {"title": "\ud800"}, {"title": "x" * 300_000}, {"bins": [[[[[[[[[1]]]]]]]]]}],
)
def test_what_is_no_plain_object_is_refused(settings):
    with pytest.raises(Refusal) as refused:
        vet(settings)
    assert refused.value.field == "settings"


def test_what_is_allowed_passes_in_one_form():
    given = {"model": "hf:own/classifier", "policy": {"extends": "hiring"}, "seed": 3}
    more = {"embedder": "own/embedder", "options": {"robustness.attack.immutable": ["age"]}}
    more["policy"] = given["policy"] | {"why": None}
    assert vet(given | more | {"title": None, "trust_pickle": False}) == given | {
        "embedder": "hf:own/embedder",
        "options": {"robustness.attack": {"immutable": ["age"]}},
    }


def test_a_model_is_uploaded_or_named():
    with pytest.raises(Refusal, match="give one"):
        vet({"model": "hf:own/classifier"}, "model")


def test_a_listed_judge_is_allowed_but_gives_an_uploaded_model_no_network():
    operator = Operator(models=("https://judge.test/v1",))
    settings = vetting.vet({"judge": "https://judge.test/v1", "judge_name": "large"}, operator)
    assert vetting.names_a_model(settings) and not vetting.names_a_model({"embedder": "none"})
    with pytest.raises(Refusal, match="no network"):
        vetting.vet(settings, operator, ["model"])


def test_a_setting_or_an_option_in_words_is_refused_until_it_is_listed(monkeypatch):
    monkeypatch.setattr(vetting, "PLAIN", vetting.PLAIN - {"title"})
    monkeypatch.delitem(vetting.WORDED, "privacy.attribute")
    for settings in ({"title": "Loans"}, {"options": {"privacy.attribute": {"columns": ["sex"]}}}):
        with pytest.raises(Refusal, match="a request cannot set"):
            vet(settings)


def test_the_lists_match_the_library():
    """A new setting or option fails here until someone has decided whether strangers may use it."""
    refused = {"data", "train", "trainer", "image_root", "out", "trust_pickle", "scheduler", "workers", "resume"}
    refused |= {"table", "sql", "train_table", "train_sql"}
    refused |= {"system", "tools", "request_fields"}
    refused |= {"graded"}
    refused |= {"show_personal"}
    refused |= {"cores"}
    refused |= {"surname_table", "area_table"}
    refused |= {"detections", "metadata"}
    assert option_fields().keys() - refused == vetting.allowed_settings()
    closed = {
        name
        for check in variants()
        for name, field in check.options.model_fields.items()
        if not vetting._is_safe_type(field.annotation, name in vetting.WORDED.get(check.id, ()))
    }
    assert closed == {"terms", "file"}


@pytest.mark.parametrize("path", ["sk-made-up/v1", "v1/9f8e7d6c5b4a39281706/score", "v1?key=made-up"])
def test_a_listed_address_may_hold_no_key_since_every_user_sees_it(path):
    assert Operator(models=("https://models.test/serving-endpoints/llama-3-1-70b-instruct/invocations",)).models
    with pytest.raises(InputError, match="put the key in FOURFOLD_TOKEN"):
        Operator(models=(f"https://models.test/{path}",))
