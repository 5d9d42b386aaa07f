import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fourfold.inputs.text import corruptions
from fourfold.inputs.text.space import TextSpace
from fourfold.inputs.text.words import MAX_SHOWN, compared, marked, shaded, split
from fourfold.stats.arrays import as_objects

DAMAGES = [corruptions.typos, corruptions.misspellings, corruptions.case, corruptions.punctuation]
PROSE = "I definitely believe that the Government's new address, which is separate, doesn't cost 1.5 million!"
quick = settings(max_examples=100, derandomize=True, deadline=None)


def rng(seed=0):
    return np.random.default_rng(seed)


def shown(passage):
    return "".join(span.text for span in passage.spans)


@quick
@given(st.text())
def test_words_join_back_to_the_text_and_level_0_changes_nothing(text):
    words = split(text)
    assert words.text == words.without([]) == text
    assert all(text.startswith(word, start) for word, start in zip(words.words, words.starts, strict=True))
    assert [damage(text, 0, rng()) for damage in DAMAGES] == [text] * 4


@quick
@given(st.text("ab ,.-", max_size=30), st.sets(st.integers(0, 15)))
def test_deleting_words_never_joins_or_loses_others(text, gone):
    words = split(text)
    kept = [at for at in range(len(words)) if at not in gone]
    assert split(words.without(gone)).words == split(words.only(kept)).words == tuple(words.words[at] for at in kept)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't be well-known, Zoë.", ["Don't", "be", "well", "known", "Zoë"]),
        ("यह अच्छा है", ["यह", "अच्छा", "है"]),
        ("很好ok", ["很", "好", "ok"]),
        ("wow👩‍👩‍👧🇳🇴👍🏽", ["wow", "👩‍👩‍👧", "🇳🇴", "👍🏽"]),
        (" ?! ", []),
    ],
)
def test_any_script(text, words):
    assert list(split(text).words) == words


def test_replacing_keeps_case_and_deleting_keeps_punctuation():
    words = split("He said HE likes him, I think.")
    assert words.replace({0: "she", 2: "she", 4: "her", 5: "we"}) == "She said SHE likes her, We think."
    assert words.without([0, 2, 4]) == "said likes, I think."
    assert words.only([3, 4, 6]) == "likes him think"


def test_passages_show_what_matters_of_a_long_text():
    words = split(" ".join(f"w{n}" for n in range(5000)))
    passage = marked("After", words, {3000: "oops"})
    assert [span.text for span in passage.spans if span.changed] == ["oops"]
    assert shown(passage).startswith(" … w2994") and shown(passage).endswith("w3006 … ")
    weights = np.where(np.arange(5000) == 4321, -4.0, 1.0)
    passage = shaded("Row 1", words, weights)
    assert len(shown(passage).split()) < 2 * MAX_SHOWN
    assert {span.text: span.weight for span in passage.spans}["w4321"] == -1
    pair = compared("A good film.", "A goud film.")
    assert [shown(each) for each in pair] == ["A good film.", "A goud film."]
    assert [span.text for each in pair for span in each.spans if span.changed] == ["good", "goud"]


def test_a_typo_is_one_neighbouring_key_at_the_stated_rate():
    assert set(corruptions.NEIGHBOURS["s"]) == set("weadzx")
    assert all(key in corruptions.NEIGHBOURS[near] for key, keys in corruptions.NEIGHBOURS.items() for near in keys)
    text = "Seaside " * 4000
    slips = [(a, b) for a, b in zip(text, corruptions.typos(text, 0.3, rng()), strict=True) if a != b]
    assert len(slips) / 4000 == pytest.approx(0.3, abs=0.025)
    assert all(b.lower() in corruptions.NEIGHBOURS[a.lower()] and a.isupper() == b.isupper() for a, b in slips)


@pytest.mark.parametrize("damage", DAMAGES[:3])
def test_a_higher_level_is_a_lower_one_and_more(damage):
    clean, mild, harsh = (split(damage(PROSE * 5, level, rng())).words for level in (0, 0.3, 0.8))
    assert clean != mild != harsh
    assert all(b in (a, c) for a, b, c in zip(clean, mild, harsh, strict=True))


def test_misspellings_are_those_that_codespell_corrects():
    lines = set(corruptions.dictionary_path().read_text(encoding="utf-8").splitlines())
    pairs = zip(split(corruptions.misspellings(PROSE, 1, rng())).words, split(PROSE).words, strict=True)
    changed = [f"{wrong}->{right}".lower() for wrong, right in pairs if wrong != right]
    assert len(changed) >= 5 and set(changed) <= lines


def test_case_and_punctuation_change_nothing_else():
    assert corruptions.case("Paris is OK.", 1, rng()) == "paris IS ok."
    assert corruptions.punctuation("Well-made, isn't it? (1.5 kg)", 1, rng()) == "Well made isnt it 1.5 kg"


def lacking(*texts):
    return {c.name: c.lacks for c in TextSpace(as_objects(texts)).corruptions() if c.lacks}


def test_what_cannot_be_applied_says_why():
    assert lacking(PROSE) == {}
    assert "English" in lacking("Das Gerät ist sehr gut, und ich würde es wieder kaufen.")["misspellings"]
    assert lacking("这个很好用。").keys() == {"typos", "misspellings", "case"}
    assert len(lacking("👍", "")) == 4


def test_only_copies_share_a_sketch():
    x = as_objects(["ab", "ba", "ab", ""])
    assert np.unique(TextSpace(x).sketch(x)[0], axis=0, return_counts=True)[1].tolist().count(1) == 2
