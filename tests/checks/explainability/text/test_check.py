import zlib

import numpy as np
import pandas as pd
import pytest
from planted import check, one

import fourfold
from fourfold.checks.explainability.explainers.integrated_gradients import TokenAttributions, integrate_tokens
from fourfold.checks.explainability.explainers.occlusion import delete_words
from fourfold.checks.explainability.text.masker import erasure_test
from fourfold.inputs.text.words import split
from fourfold.models.language.network import GradientPath

TEXT = "The film was, all in all, superb from the start"


def keyword(texts):
    return np.array([0.9 if "superb" in text else 0.5 for text in texts])


def shortcut(texts):
    return keyword([text.lower() for text in texts])


def finish(search, model):
    """A search's result, and the texts that it asked about."""
    asked = next(search)
    with pytest.raises(StopIteration) as stop:
        search.send(model(asked))
    return stop.value.value, asked.tolist()


def test_one_keyword_has_comprehensiveness_0_4_and_sufficiency_0():
    weights, _ = finish(delete_words(split(TEXT), np.asarray, 100), keyword)
    assert weights == pytest.approx(0.4 * (np.arange(10) == 6))
    rng = np.random.default_rng(0)
    assert finish(erasure_test(split(TEXT), weights, np.asarray, rng), keyword)[0] == pytest.approx((0.4, 0))
    assert finish(erasure_test(split(TEXT), -weights, np.asarray, rng), keyword)[0] == pytest.approx((0, 0.4))


def test_a_long_text_is_deleted_in_runs():
    words = split("so " * 3210 + "superb " + "so " * 1789)
    weights, asked = finish(delete_words(words, np.asarray, 50), keyword)
    assert len(asked) == 51
    assert np.flatnonzero(weights).tolist() == list(range(3200, 3300)) and weights.sum() == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("score", "slopes", "expected"),
    [
        (lambda x: x @ [0.5, -2], lambda x: np.tile([0.5, -2], (len(x), 1)), [1, -6]),
        (lambda x: x.prod(axis=1), lambda x: x[:, ::-1], [3, 3]),
    ],
)
def test_integrated_gradients_in_closed_form(score, slopes, expected):
    def walk(points):
        x = np.outer(points, [2, 3])
        return GradientPath(slopes(x) * [2, 3], score(x), [])

    found = integrate_tokens(walk, 50)
    assert found.values == pytest.approx(expected) and found.gap == pytest.approx(0, abs=1e-12)


def test_too_few_steps_show_in_the_gap():
    found = integrate_tokens(lambda t: GradientPath(3 * t[:, None] ** 2, t**3, []), 2)
    assert found.gap == pytest.approx(1.5 - 1)


def test_a_narrow_step_is_found():
    def walk(t):
        rise = 1 / (1 + np.exp(-200 * (t - 0.63)))
        return GradientPath(np.outer(200 * rise * (1 - rise), [0.25, 0.75]), rise, [])

    assert integrate_tokens(walk, 50).values == pytest.approx([0.25, 0.75], abs=0.01)


def test_tokens_add_up_to_their_words():
    spans = [(0, 0), (0, 2), (2, 6), (6, 7), (7, 10)]
    assert TokenAttributions(np.array([9.0, 1, 2, 9, 4]), spans, 0).by_word(split("unkind, 很好")).tolist() == [3, 2, 2]


def explain(model, **options):
    texts = [f"{TEXT} {n}" for n in range(300)]
    given = {"only": "explainability", "options": {"explainability.local": options}}
    return fourfold.audit(pd.DataFrame({"review": texts}), model=model, text="review", **given)


def test_equal_weights_are_a_random_ranking():
    rng = np.random.default_rng(0)
    falls = [finish(erasure_test(split(TEXT), np.zeros(10), np.asarray, rng), keyword)[0][0] for _ in range(5000)]
    # Of ten words, the five shares take 1, 1, 1, 2 and 5.
    assert np.mean(falls) == pytest.approx(0.4 * 2 / 10, abs=0.005)


def test_a_keyword_model_is_explained():
    found = explain(keyword)
    chance = one(found, "comprehensiveness", method="random")["value"]
    assert one(found, "best_comprehensiveness_gain")["value"] == pytest.approx(0.4 - chance)
    assert one(found, "comprehensiveness", method="deletion")["value"] == pytest.approx(0.4)
    assert one(found, "sufficiency", method="deletion")["value"] == pytest.approx(0)
    # Every text gets one answer, and only that holds back a pass.
    gain = one(found, "best_comprehensiveness_gain")
    assert gain["low"] > gain["band"][0] and gain["awaits"] == ["decides"]
    spans = check(found, "explainability.local")["evidence"][0]["passages"][0]["spans"]
    assert [span["text"] for span in spans if span["weight"]] == ["superb"]


def test_a_shortcut_in_few_texts_is_named_and_redaction_removes_it():
    table = pd.DataFrame({"review": ["a Superb film" if n % 10 == 0 else f"film number {n}" for n in range(100)]})
    tables = [
        [shown["rows"] for shown in check(found, "explainability.local")["evidence"] if shown["kind"] == "table"]
        for redact in (False, True)
        for found in [fourfold.audit(table, model=shortcut, text="review", only="explainability", redact=redact)]
    ]
    assert tables == [[[["superb", 10, 10]]], []]


def test_a_model_that_no_word_explains_fails():
    assert explain(lambda texts: [0.6 + len(split(text)) / 40 for text in texts]).verdict == "fail"
    assert explain(lambda texts: [0.8 + zlib.crc32(text.encode()) % 9 / 1000 for text in texts]).verdict == "fail"


def test_gradients_are_not_claimed_of_a_function():
    run = check(explain(keyword, methods="integrated_gradients"), "explainability.local")
    assert run["status"] == "skipped" and "Hugging Face" in run["reason"]
