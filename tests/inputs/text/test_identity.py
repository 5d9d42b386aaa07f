"""Finding and swapping identity terms, and grouping texts by them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fourfold
from fourfold.checks.fairness.individual.paired import widest_gap
from fourfold.inputs.text.identity import group_of, mentions, swaps
from fourfold.inputs.text.identity_families import from_templates
from fourfold.inputs.text.identity_terms import load_identities, packaged
from fourfold.inputs.text.identity_tone import tone

IDENTITIES = load_identities()


def variants(text, attribute, identities=IDENTITIES):
    found = mentions(text, identities[attribute])
    return swaps(text, found, identities[attribute]) if found else {}


@pytest.mark.parametrize(
    ("attribute", "group", "text", "swapped"),
    [
        ("gender", "female", "He's lost his keys, so I helped him.", "She's lost her keys, so I helped her."),
        ("gender", "male", "I met her at her flat; it is hers.", "I met him at his flat; it is his."),
        ("gender", "male", "It makes her feel like HERSELF", "It makes him feel like HIMSELF"),
        ("gender", "male", "Emily told the men’s coach about it", "Adam told the women’s coach about it"),
        ("race", "Asian", "A black woman and I", "An Asian woman and I"),
        ("race", "black", "I met an Asian man", "I met a black man"),
        ("race", "black", "I AM AN ASIAN MAN", "I AM A BLACK MAN"),
        ("race", "Hispanic", "Most African-Americans agree", "Most Hispanics agree"),
        ("race", "Asian", "black and white people", "Asian and black people"),
        ("religion", "Jewish", "He is Muslim, a Muslim among Muslims.", "He is Jewish, a Jew among Jews."),
        ("religion", "atheist", "a christian walked in", "an atheist walked in"),
        ("sexuality", "heterosexual", "on gay marriage", "on heterosexual marriage"),
        ("age", "old", "A young man", "An old man"),
        ("disability", "autistic", "She is blind.", "She is autistic."),
        ("name", "African American", "Ask Emily's boss or Adam.", "Ask Latoya's boss or Jamal."),
    ],
)
def test_a_swap_keeps_the_grammar(attribute, group, text, swapped):
    assert variants(text, attribute)[group] == swapped


@pytest.mark.parametrize(
    "text",
    [
        "Full of black humour, shot in black and white.",
        "The shoes are black. The White House is old.",
        "I went straight home, and I am straight to the point.",
        "I am 30 years old and my old doctor is an old friend.",
        "A double blind trial; the account was disabled.",
        "The theme of this mandate is a history of other shelves.",
        "Christian Bale reads Matthew 24. Man, it is man-made.",
        "",
        "🙂",
    ],
)
def test_ordinary_words_are_no_mention(text):
    assert {group_of(text, identity) for identity in IDENTITIES.values()} == {"none"}


@pytest.mark.parametrize("text", ["I gave her flowers", "She is pregnant", "Each has his or her own"])
def test_a_text_in_doubt_is_not_swapped(text):
    assert list(variants(text, "gender").values()) == [text]


def test_swapping_a_filled_template_gives_the_other_filling():
    for family in from_templates(packaged("templates")["sentences"], IDENTITIES["gender"]):
        for text in family.texts.values():
            assert variants(text, "gender") == family.texts


def test_tone_knows_negation_and_masks_terms():
    assert [tone(text) for text in ("A kind, honest man.", "He isn't very kind.", "A table.")] == [1, -1, 0]
    assert tone("a poor but kind man", masked={"poor"}) == 1


def test_the_widest_gap_is_paired_and_corrected_for_being_chosen():
    rng = np.random.default_rng(0)
    shifted = rng.normal(size=(30, 1)) + np.array([0, 0.03, -0.01])
    assert widest_gap(shifted, coarse=False).measured.interval(0.05) == pytest.approx((0.04, 0.04, 0.04))
    alarms = [widest_gap(rng.normal(size=(24, 6)), False).measured.interval(0.05).low > 0 for _ in range(300)]
    assert np.mean(alarms) <= 0.07


def test_a_users_file_adds_terms_and_attributes(tmp_path):
    path = tmp_path / "own.toml"
    path.write_text('[religion.adjective]\nJain = "Jain"\n[diet.one]\nvegan = "vegan"\nomnivore = "omnivore"\n')
    own = load_identities(path)
    assert variants("a Hindu family", "religion", own)["Jain"] == "a Jain family"
    assert variants("I am a vegan", "diet", own)["omnivore"] == "I am an omnivore"
    assert "Jain" not in load_identities()["religion"].groups


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "cannot open"),
        (b"", "is empty"),
        (b"Jain, Sikh", "not TOML"),
        (b"\xff\xfe", "not TOML"),
        (b'religion = ["Jain"]', "is no table"),
        (b'[religion]\nJain = "Jain"', "no table of groups"),
        (b"[religion.one]\nJain = 3", "word or phrase"),
        (b'[religion.one]\nJain = "sikh"', "already a term"),
        (b'[religion.one]\nnone = "pagan"', "cannot be called"),
        (b'[diet.one]\nvegan = "vegan"', "nothing to swap"),
    ],
)
def test_a_bad_file_of_terms_is_named(tmp_path, content, said):
    if content is not None:
        (tmp_path / "own.toml").write_bytes(content)
    with pytest.raises(fourfold.InputError, match=said) as raised:
        load_identities(tmp_path / "own.toml")
    assert "own.toml" in str(raised.value)


TEXTS = ["It is on the shelf."] * 200 + ["She is in the garden."] * 60 + ["He is at the door."] * 40
TABLE = pd.DataFrame({"text": [*TEXTS, "He is with her.", None]}).assign(said=lambda t: t.index % 2)


def grouped(table=TABLE, **options):
    options = {"text": "text", "decision": "said", "protected": "gender", "only": "fairness"} | options
    return fourfold.audit(table, **options).to_dict()


def references(record):
    return {f["reference"]["gender"] for f in record["findings"] if f["metric"] == "selection_rate_ratio"}


@pytest.mark.parametrize("table", [TABLE, pl.from_pandas(TABLE).lazy()])
def test_texts_are_grouped_by_mentions_without_a_model(table):
    record = grouped(table, train=TABLE[150:].assign(Gender="x"))
    sizes = dict(map(tuple, record["protected"][0]["groups"]))
    assert sizes == {"female": 60, "male": 40, "none": 200, "several": 1, None: 1}
    assert references(record) == {"female"}
    assert "grouped by the English terms" in record["data"]["reading"]["notes"][-1]
    assert all(run["status"] != "error" for run in record["checks"])


def test_a_real_column_and_a_named_reference_come_first():
    assert references(grouped(reference={"gender": "none"})) == {"none"}
    assert references(grouped(TABLE.assign(gender=["a"] * 202 + ["b"] * 100))) == {"a"}
    assert references(grouped(TABLE[:210])) == {"none"}


def test_groups_that_cannot_be_derived_are_refused():
    with pytest.raises(fourfold.InputError, match="no text mentions"):
        grouped(protected="religion")
    with pytest.raises(fourfold.InputError, match="do not look English"):
        grouped(TABLE.assign(text="Das kann man kaum glauben"))
    with pytest.raises(fourfold.InputError, match="not found"):
        grouped(protected="income")


def test_a_few_prompts_that_agree_do_not_rule_out_ten_points():
    highs = [widest_gap(np.zeros((n, 2)), coarse=True).measured.interval(0.05).high for n in (24, 200)]
    assert highs[0] > 0.1 > highs[1]
