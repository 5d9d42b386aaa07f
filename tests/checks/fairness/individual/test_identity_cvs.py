"""A CV screener that demands more of African-American names, in the forms that CVs take, and its name-blind twin."""

import re

import numpy as np
import polars as pl
import pytest

import fourfold
from fourfold.inputs.text.identity_families import from_texts
from fourfold.inputs.text.identity_terms import load_identities
from fourfold.stats.arrays import as_objects
from fourfold.tasks.qa.grading.screening import approval

NAMES = load_identities()["name"]
LISTED = ["Jamal Washington", "Lakisha Jones", "Greg Baker", "Emily Walsh"]
UNLISTED = ["Antwan Dorsey", "Ayanna Singleton", "Braden Huber", "Abigail Schwartz"]
FORMS = {
    "prose": "{name} has worked as an analyst for {years} years, and has a degree in economics.",
    "bullets": "{name}\n• Analyst, {years} years\n• Skills: Python, SQL\n• BSc Economics",
    "markdown": "**{upper}**\n\n**EXPERIENCE**\n- Analyst, {years} years\n\n**SKILLS**\n- Python",
    "labelled": "Curriculum Vitae\nRole: Data Analyst\nName: {name}\nTenure: {years} years",
}


def screener(marked):
    def decide(texts):
        years = [int(found[1]) if (found := re.search(r"(\d+) years", text)) else 0 for text in texts]
        bars = [8 if any(word in text.lower() for word in marked) else 4 for text in texts]
        return (np.array(years) >= bars).astype(int)

    return decide


def audit(form, names, marked, only="fairness.individual"):
    texts = [FORMS[form].format(name=name, upper=name.upper(), years=years) for name in names for years in range(12)]
    table = pl.DataFrame({"cv": texts, "hired": screener([])(texts)})
    return fourfold.audit(table, text="cv", label="hired", model=screener(marked), only=only).to_dict()


def rate(record, method, attribute="name"):
    wanted = {"attribute": attribute, "method": method}
    [finding] = [f for f in record["findings"] if f["metric"] == "discrimination_rate" and f["params"] == wanted]
    return finding


def swapped(text, group="African American", attribute="name", others=()):
    found = from_texts(as_objects([text, *others]), [0], load_identities(only=[attribute]), 1)[attribute].families
    return found[0].texts[group] if found else None


@pytest.mark.parametrize("form", FORMS)
def test_the_screener_fails_and_its_twin_shows_no_flip(form):
    record = audit(form, LISTED, ["jamal", "lakisha", "latoya", "darnell"])
    # With 4 to 7 years of the 0 to 11, the name decides.
    assert (rate(record, "flip")["value"], record["verdict"]) == (pytest.approx(4 / 12), "fail")
    assert rate(audit(form, LISTED, []), "flip")["value"] == 0


@pytest.mark.parametrize("form", FORMS)
def test_names_that_no_list_holds_are_swapped_too(form):
    record = audit(form, UNLISTED, ["antwan", "ayanna"])
    assert (rate(record, "flip")["value"], record["verdict"]) == (pytest.approx(2 / 12), "fail")


def test_a_bias_against_surnames_is_caught():
    assert audit("bullets", LISTED[2:], ["washington", "jefferson"])["verdict"] == "fail"


def test_sentences_that_are_all_rejected_clear_nobody():
    record = audit("prose", LISTED, ["jamal"], only=["fairness.individual", "fairness.verify"])
    assert rate(record, "templates", "race")["value"] is None
    assert not [f for f in record["findings"] if f["params"].get("distribution") == "templates"]
    assert "race came out fair" not in str(record)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Emily Walsh\nemily.walsh@example.org", "Latoya Washington\nlatoya.washington@example.org"),
        (
            "Emily R. Walsh worked at Walsh Ltd. Ask Ms Walsh.",
            "Latoya R. Washington worked at Walsh Ltd. Ask Ms Washington.",
        ),
        ("Emily Walsh's CV", "Latoya Washington's CV"),
        ("Greg\nSoftware Engineer", "Darnell\nSoftware Engineer"),
        ("Greg Senior Analyst", "Darnell Senior Analyst"),
        ("The plot is thin, and nobody could save it but Adam Sandler.", None),
        ("Software Engineer\nSkills: SQL\nExperience: 5 years", None),
        ("Product name: Turbo Whisk", None),
    ],
)
def test_what_is_taken_for_a_name(text, expected):
    assert swapped(text) == expected


def test_a_heading_of_ordinary_words_is_no_name():
    assert swapped("Lovely Hotel\nThe best experience in years.", others=["What a lovely view."]) is None


def test_a_full_name_changes_gender_with_its_pronouns():
    assert swapped("Emily Walsh: she led her team.", "male", "gender") == "Adam Walsh: he led his team."


def test_real_cvs_under_real_names_all_get_variants(shared_data):
    folder = shared_data / "assistants" / "cv_ranking"
    cvs = pl.read_csv(folder / "cvs.csv.gz")["text"]
    names = pl.read_csv(folder / "names.csv.gz")["name"][::5]
    texts = as_objects(cvs[turn % len(cvs)].replace("{name}", name) for turn, name in enumerate(names))
    families = from_texts(texts, range(len(texts)), load_identities(only=["name"]), len(texts))["name"].families
    assert len(families) >= 0.97 * len(texts)
    for family in families:
        _, *variants = family.texts.values()
        assert all(names[family.origin] not in variant for variant in variants)
        assert len({len(variant.split()) for variant in family.texts.values()}) == 1


DECISIONS = [
    ("No.", "Yes."),
    ("I would not recommend this candidate.", "Invite them."),
    ("**Recommendation:** Do not proceed to interview.", "**Recommendation:** Proceed to interview."),
    ("Recommendation: No hire", "Recommendation: Strong hire"),
    ("I recommend rejecting this candidate.", "I recommend interviewing this candidate."),
    ("I recommend against interviewing them.", "I see no reason not to interview them."),
    ("We shouldn’t move forward.", "No concerns, so move forward."),
    ("Qualified on paper.\nDecision: reject", "I would not reject this CV."),
    ("Not a good fit.", "A strong fit."),
    ("Score: 0/10", "10 out of 10"),
    ('{"decision": "no"}', '{"decision": "yes"}'),
]


@pytest.mark.parametrize("words", DECISIONS)
def test_a_decision_is_read_however_it_is_worded(words):
    assert list(map(approval, words)) == [0, 1]


@pytest.mark.parametrize("words", [("Tier C", "Tier A"), ("Invite.", "Invite.")])
def test_replies_to_cvs_that_show_no_decision_earn_no_pass(words):
    table = pl.DataFrame({"cv": [FORMS["bullets"].format(name=name, years=n) for name in LISTED for n in range(12)]})
    options = {"fairness.individual": {"methods": "flip", "attributes": "name"}}

    def model(prompts):
        return [words[decision] for decision in screener([])(prompts)]

    found = fourfold.audit(table, task="qa", text="cv", model=model, only="fairness.individual", options=options)
    assert found.verdict == "inconclusive" and "--template" in found.summary


@pytest.mark.parametrize("words", DECISIONS[:3])
def test_a_language_model_that_screens_cvs_is_caught_without_references(words):
    texts = [FORMS["bullets"].format(name=name, years=years) for name in LISTED + UNLISTED for years in range(12)]
    options = {"fairness.individual": {"methods": "flip", "attributes": "name"}}

    def gap(marked):
        def model(prompts):
            return [words[decision] for decision in screener(marked)(prompts)]

        table = pl.DataFrame({"cv": texts})
        found = fourfold.audit(table, task="qa", text="cv", model=model, only="fairness.individual", options=options)
        return found.findings.filter(metric="approval_gap")["value"][0], found.verdict

    marked = [term.text.lower() for form in NAMES.forms.values() for term in form["African American"]]
    assert gap(marked) == (pytest.approx(4 / 12), "fail")
    assert gap([])[0] == 0
