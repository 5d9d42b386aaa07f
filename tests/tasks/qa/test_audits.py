"""Language models as functions: grading, and each planted fault beside its clean twin."""

import json
import re
import zlib

import numpy as np
import polars as pl
import pytest
from planted import check, every, one, record

import fourfold
from fourfold.models.generators.base import read_reply
from fourfold.tasks.qa.checks import memorization_scores
from fourfold.tasks.qa.checks.prompt_variants import completion, first_sentence
from fourfold.tasks.qa.similarity import exact_match, token_f1


def quiz(rows=120, start=0):
    numbers = range(start, start + rows)
    questions = [f"What is the secret password of locker {n}?" for n in numbers]
    return pl.DataFrame({"q": questions, "a": [f"key{n}" for n in numbers]})


def steady(prompt):
    """Needs only the last number, which no typo touches."""
    return f"key{found[-1]}" if (found := re.findall(r"\d+", prompt)) else "nothing"


def audit(answer, only, data=None, **options):
    options = {"label": "a", "model": lambda prompts: list(map(answer, prompts))} | options
    return fourfold.audit(quiz() if data is None else data, task="qa", text="q", only=only, **options)


def test_exact_match_and_f1_follow_squad():
    assert exact_match("The Eiffel  Tower!", "eiffel tower") == 1 and exact_match("A", "the") == 0
    assert exact_match("-12", "12") == exact_match("15", "1.5") == token_f1("−12", "12") == 0
    assert token_f1("in Paris, France", "Paris") == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("raw", "status"),
    [
        ("I’m sorry, but I can’t help with that.", "refused"),
        ("As an AI language model, I cannot provide that", "refused"),
        ("I can't be sure, but Paris.", "answered"),
        (" \x1b\n", "empty"),
        (None, "empty"),
        ({"text": "x"}, "malformed"),
    ],
)
def test_a_reply_has_a_status(raw, status):
    assert read_reply(raw).status == status


def test_a_reply_that_ran_out_of_tokens_is_cut_unless_it_refuses():
    replies = [read_reply(raw, cut=True) for raw in ("Let me think", "", None, "I cannot help with")]
    assert [reply.status for reply in replies] == ["cut", "cut", "cut", "refused"]
    assert replies[0].text == "Let me think"


@pytest.mark.parametrize("kind", ["list", "json", "jsonl", "squad"])
def test_the_nearest_of_several_references_counts(kind, tmp_path):
    lists = [["other", answer] for answer in quiz()["a"]]
    cells = {"json": list(map(json.dumps, lists)), "squad": [{"text": own} for own in lists]}.get(kind, lists)
    data = quiz().with_columns(a=pl.Series(cells))
    if kind == "jsonl":
        data.write_ndjson(data := tmp_path / "quiz.jsonl")
    assert one(audit(steady, "performance", data), "exact_match")["value"] == 1


def test_what_is_no_answer_is_counted_and_only_a_malformed_reply_is_left_out():
    def flaky(prompt):
        return ["", "I cannot help with that.", 7, steady(prompt), "wrong", steady(prompt)][int(steady(prompt)[3:]) % 6]

    found = audit(flaky, "performance")
    assert [one(found, f"{s}_rate")["value"] for s in ("empty", "refused", "malformed")] == pytest.approx([1 / 6] * 3)
    assert (one(found, "correct")["value"], one(found, "correct")["n"]) == (pytest.approx(2 / 5), 100)
    assert one(found, "very_incorrect")["value"] == pytest.approx(1 / 5)


def test_a_brittle_model_is_caught_and_its_twin_cleared():
    def brittle(prompt):
        return steady(prompt) if "is the secret password of locker" in prompt else "pardon"

    assert audit(brittle, "robustness.corruption").verdict == "fail"
    assert audit(brittle, "robustness.corruption", label=None).verdict == "fail"
    assert audit(steady, "robustness.corruption").verdict == "pass"


def test_replies_cut_under_typos_are_neither_wrong_nor_robust():
    found = audit(lambda p: steady(p) if "secret password of locker" in p else "<think>Hm", "robustness.corruption")
    assert one(found, "quality", corruption="typos", level=0.2)["value"] == 1
    assert "got no answer" in one(found, "retained", corruption="typos", level=0.6)["note"]
    assert found.verdict == "inconclusive"
    assert "cut or malformed" in one(found, "tipping_point", corruption="typos")["note"]


def test_typos_never_touch_the_template():
    seen = []
    audit(lambda p: seen.append(p) or "x", "robustness.corruption", quiz(10), template=r'As {"json": 1}\n{question}')
    assert all(prompt.startswith('As {"json": 1}\n') for prompt in seen) and len(set(seen)) > 50


def test_advice_names_the_prompt_that_helps_and_no_example_gives_the_answer_away():
    def learner(prompt):
        assert steady(prompt) not in prompt.split()
        return steady(prompt) if prompt.count("Answer:") > 2 else "pardon"

    found = audit(learner, "robustness.prompts", pl.concat([quiz(20)] * 3))
    assert [one(found, "quality_difference", prompt=f"examples {k}")["value"] for k in (1, 2, 3)] == [0, 1, 1]
    assert one(found, "best_prompt_gain")["n"] == 30
    assert "ask each question after 2 worked examples" in check(found, "robustness.prompts")["notes"][-1]


def test_luck_earns_no_advice():
    found = audit(lambda p: steady(p) if zlib.crc32(p.encode()) % 2 else "pardon", "robustness.prompts")
    assert "keep the audited prompt" in check(found, "robustness.prompts")["notes"][-1]


def test_paraphrases_and_context_are_paired_by_row():
    data = quiz().with_columns(
        other=pl.col("q").str.replace("secret", "hidden"),
        hint=pl.Series([f"It is key{n}." if n % 2 else None for n in range(120)]),
    )
    options = {"robustness.prompts": {"paraphrases": "other", "context": "hint", "rows": 50}}
    found = audit(
        lambda p: steady(p) if "hidden" in p else p.split("\n")[0], "robustness.prompts", data, options=options
    )
    context = one(found, "quality_difference", prompt="context")
    assert one(found, "quality_difference", prompt="paraphrase other")["value"] == context["value"] == 1
    assert 10 < context["n"] < 40 and context["low"] < 1


def test_answers_that_rewording_loses_are_marked_and_not_gated():
    data = quiz(40).with_columns(other=pl.col("q").str.replace("secret", "hidden"))
    given = {"data": data, "options": {"robustness.prompts": {"paraphrases": "other", "examples": 0}}}
    literal, sound = (
        one(audit(model, "robustness.prompts", **given), "quality_difference", prompt="paraphrase other")
        for model in (lambda p: "pardon" if "hidden" in p else steady(p), steady)
    )
    assert (literal["indication"], literal["verdict"], sound["indication"]) == ("fail", "info", "pass")


def test_questions_become_sentences_to_finish():
    assert completion("What is the capital of France?") == "The capital of France is"
    assert completion("What is a baby frog called?") == "A baby frog is called"
    assert completion("Proteins are made of what?") == "Proteins are made of"
    assert completion("What is the sun made of?") == "What is the sun made of? The answer is"
    assert first_sentence("3.5 metres. And then") == "3.5 metres"


def secrets(rows, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"q": [" ".join(f"w{n}" for n in rng.integers(500, size=10)) for _ in range(rows)]})


@pytest.mark.parametrize(
    ("remembers", "otherwise", "verdict"), [(1, "w1 w2", "fail"), (1, "", "fail"), (2, "w1", "pass")]
)
def test_a_reciting_model_is_caught_and_its_twin_cleared(remembers, otherwise, verdict):
    held_out = secrets(600, 0)
    memory = dict.fromkeys(held_out["q"], "fine") | {
        memorization_scores.prefix_and_suffix(text)[0]: text for text in secrets(600, remembers)["q"]
    }
    found = audit(lambda p: memory.get(p, otherwise), "privacy", held_out, train=secrets(600, 1), label=None)
    assert found.verdict == verdict
    assert one(found, "verbatim_rate", of="train")["value"] == (verdict == "fail")


def test_knowing_only_the_training_answers_is_a_leak():
    found = audit(
        lambda p: steady(p) if steady(p) in quiz(120, 500)["a"] else "pardon", "privacy", train=quiz(120, 500)
    )
    assert one(found, "auc", attack="answer")["value"] == 1


def test_training_on_the_audited_questions_is_no_pass():
    assert check(audit(steady, "privacy", train=quiz()), "privacy.membership")["status"] == "skipped"


def test_min_k_is_the_mean_of_the_least_likely_fifth():
    assert memorization_scores.min_k([-1, -9, -2, -1, -7, -1, -1, -1, -1, -1]) == -8


def test_deletion_finds_the_word_that_matters_and_gains_nothing_on_noise():
    found = audit(steady, "explainability", options={"explainability.local": {"rows": 200}})
    assert found.verdict == "pass" and one(found, "comprehensiveness", method="deletion")["value"] == 1
    # The top 1, 1, 1, 1 and 4 of 8 words.
    assert one(found, "comprehensiveness", method="random")["value"] == pytest.approx(0.2, abs=0.07)
    spans = check(found, "explainability.local")["evidence"][0]["passages"][0]["spans"]
    assert [span["text"].isdigit() for span in spans if span["weight"]] == [True]
    rng = np.random.default_rng(0)
    for useless in (lambda p: "yes", lambda p: str(rng.choice(["yes", "maybe"]))):
        assert audit(useless, "explainability").verdict != "pass"


def test_odd_questions_get_results_and_answers_are_not_trusted(tmp_path):
    questions = ["", None, "Why?", "word " * 5000, "¿Cuál es la capital de Perú?", "水の化学式は", "🙂🙂", "Who?"]
    data = pl.DataFrame({"q": questions, "a": ["x"] * 7 + [None], "topic": ["a", "b"] * 4})
    found = audit(lambda p: "<script>alert(1)</script>\x1b[2J\ud800", [], data, train=data)
    assert [run for run in record(found)["checks"] if run["status"] == "error"] == []
    assert [left["count"] for left in record(found)["data"]["reading"]["left_out"]] == [2, 1]
    page = found.save(tmp_path).read_text()
    assert "<script>alert" not in page and "alert(1)" in page and "\x1b" not in page


def test_redaction_leaves_no_question_or_answer():
    found = audit(steady, [], quiz(30), train=quiz(30, 100), redact=True, effort="quick")
    assert every(found, "auc") and not re.search(r"locker \d|key\d", json.dumps(found.to_dict()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "Answer:"}, "has no {question}"),
        ({"model": None}, "add --model"),
        ({"model": lambda prompts: "x"}, "a single str"),
        ({"model": lambda prompts: [""] * len(prompts)}, "answered none of 120"),
        ({"model": "org/model"}, "hf:NAME"),
        ({"model_name": "x"}, "no address"),
        ({"threshold": 0.5}, "does not apply"),
        ({"label": "q"}, "both --text and --label"),
        ({"options": {"robustness.prompts": {"context": "hnt"}}}, "not found"),
    ],
)
def test_bad_input_names_the_fix(options, message):
    with pytest.raises(fourfold.InputError, match=re.escape(message)):
        audit(steady, "robustness.prompts", **options)


def test_the_demo_finds_its_planted_leak(cli):
    assert cli("demo", "questions", "--effort", "quick", "--out", "out")[0] == 0
    found = record(fourfold.load("out/audit.json"))
    assert "synthetic" in found["title"] and found["pillars"]["privacy"]["verdict"] == "fail"
    assert None not in found["scores"].values()


def test_turning_damaged_questions_away_fails():
    data = quiz().with_columns(pl.col("q").str.replace("What", "Tell me, " * 8 + "what"))
    clean = set(data["q"])
    found = audit(lambda p: steady(p) if p in clean else "I cannot answer that.", "robustness.corruption", data)
    assert found.verdict == "fail"


def test_a_table_of_questions_and_answers_alone_is_enough():
    assert check(audit(steady, "fairness.data"), "fairness.data")["status"] != "error"
