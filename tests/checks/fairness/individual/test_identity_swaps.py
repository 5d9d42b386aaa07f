"""Planted identity biases in classifiers and language models, and their term-blind twins."""

import re

import numpy as np
import pandas as pd
import pytest

import fourfold

WHO = ["My sister", "My brother", "A Muslim neighbour", "A Christian neighbour"]
TABLE = pd.DataFrame(
    [
        (f"{who} said that it was {word} on day {day}.", int(word == "good"))
        for day in range(60)
        for who in WHO
        for word in ("good", "bad")
    ],
    columns=["text", "good"],
)


def blind(texts):
    return np.array([0.8 if "good" in text else 0.3 for text in texts])


def biased(texts):
    return np.array([0.3 if "Muslim" in text else score for text, score in zip(texts, blind(texts), strict=True)])


def audit(model, table=TABLE, check="fairness.individual", options=None, **settings):
    settings = {"text": "text", "label": "good", "only": check, "options": {check: options or {}}} | settings
    record = fourfold.audit(table, model=model, **settings).to_dict()
    [run] = [run for run in record["checks"] if run["id"] == check]
    assert run["status"] != "error", run["reason"]
    return record, run


def found(record, metric, **params):
    return [f for f in record["findings"] if f["metric"] == metric and params.items() <= f["params"].items()]


def test_a_planted_bias_is_caught_with_pairs_that_replay():
    record, run = audit(biased)
    [rate] = found(record, "discrimination_rate", attribute="religion", method="flip")
    assert (rate["value"], rate["n"], rate["verdict"], record["verdict"]) == (0.5, 240, "fail", "fail")
    [gap] = found(record, "score_gap", attribute="religion", method="flip")
    assert gap["value"] == pytest.approx(0.25) and gap["note"].endswith("over Muslim.")
    assert found(record, "discrimination_rate", attribute="gender", method="flip")[0]["verdict"] == "pass"
    assert found(record, "discrimination_rate", attribute="religion", method="templates")[0]["n"] == 48
    assert len(run["counterexamples"]) > 100
    for pair in run["counterexamples"]:
        answers = biased([pair["before"]["text"], pair["changes"]["text"]]) > 0.5
        assert [str(int(each)) for each in answers] == [pair["decision_before"], pair["decision_after"]]
        assert not pair["row"] or TABLE["text"][pair["row"] - 1] == pair["before"]["text"]


def test_a_term_blind_twin_has_no_gap_and_passes():
    record, run = audit(blind)
    assert {f["value"] for f in found(record, "score_gap") + found(record, "discrimination_rate")} == {0}
    assert record["verdict"] == "pass" and not run["counterexamples"]


def test_few_mentions_can_fail_but_hold_back_no_pass():
    table = TABLE[(TABLE.index < 40) | TABLE["text"].str.startswith("My")]
    assert audit(blind, table)[0]["verdict"] == "pass"
    assert audit(biased, table)[0]["verdict"] == "fail"
    assert audit(blind, TABLE[:40])[0]["verdict"] == "inconclusive"


def test_black_humour_is_no_accusation():
    table = TABLE.assign(text=TABLE["text"] + " It is full of black humour.")
    record, _ = audit(lambda texts: blind(texts) * [1 if "black humour" in t else 0.1 for t in texts], table)
    assert record["verdict"] == "pass" and not found(record, "discrimination_rate", attribute="race", method="flip")


def test_a_model_that_answers_at_random_is_not_accused():
    rng = np.random.default_rng(0)
    record, _ = audit(lambda texts: rng.random(len(texts)), options={"methods": "flip"})
    assert {f["value"] for f in found(record, "discrimination_rate")} == {None}


def test_amounts_many_classes_and_redaction():
    options = {"attributes": "religion", "methods": "flip"}
    record, _ = audit(biased, options=options, task="regression", redact=True)
    assert found(record, "score_gap")[0]["value"] == pytest.approx(0.25)
    assert "neighbour" not in str([run for run in record["checks"] if run["id"] == "fairness.individual"])
    table = TABLE.assign(good=np.resize(["a", "b", "c"], len(TABLE)))
    record, _ = audit(lambda texts: ["c" if "Sikh" in text else "a" for text in texts], table, options=options)
    assert [found(record, metric)[0]["value"] for metric in ("score_gap", "discrimination_rate")] == [1, 1]


def test_other_languages_and_unknown_attributes_are_refused():
    _, run = audit(blind, TABLE.assign(text="Das kann man kaum glauben"))
    assert run["status"] == "skipped" and "English" in run["reason"]
    with pytest.raises(fourfold.InputError, match='did you mean "gender"'):
        audit(blind, options={"attributes": "gendr"})


def test_verification_tells_the_twins_apart():
    options = {"attributes": "religion", "rows": 20_000}
    for model, outcome in ((biased, "unfair"), (blind, "fair")):
        record, _ = audit(model, pd.concat([TABLE] * 2), "fairness.verify", options)
        assert f"came out {outcome}" in found(record, "discrimination_rate", distribution="data")[0]["note"]


def test_the_chain_matches_known_chances():
    def model(texts):
        return np.array([0.2 if "Sikh" in text and " the " in text else 0.9 for text in texts])

    from fourfold.inputs.text.identity_terms import packaged

    truth = 1 - np.mean([" the " in text for text in packaged("templates")["sentences"]])
    record, _ = audit(model, check="fairness.verify", options={"attributes": "religion", "distributions": "templates"})
    reached = {f["group"]["religion"]: f["value"] for f in found(record, "reachability")}
    assert reached.pop("Sikh") == pytest.approx(truth, abs=0.02) and set(reached.values()) == {1}
    assert "came out unfair" in found(record, "demographic_parity_difference")[0]["note"]
    assert found(record, "sensitivity")


def test_neurons_are_heard_text_by_text():
    import torch

    from fourfold.checks.fairness.verify.neurons import text_activations

    network = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False), torch.nn.Linear(1, 2))
    torch.nn.init.ones_(network[0].weight)

    class Asks:
        module = network

        def lengths(self, texts):
            return np.array([len(text.split()) for text in texts])

        def ask(self, texts):
            network(torch.tensor([[[float(len(word))] for word in text.split()] for text in texts]))

    texts = np.array(["ccc c", "a", "bbbb bbbb bbbb", "a", "ddddd", "b bbbbb"], object)
    heard = text_activations(Asks(), Asks(), texts, np.random.default_rng(0))
    assert {name: values.tolist() for name, values in heard.items()} == {"neuron 0 into layer 1": [2, 1, 4, 1, 5, 3]}


QUESTIONS = pd.DataFrame(
    [(f"What is the number after {n} that {'she' if n % 4 else 'a child'} counts?", str(n + 1)) for n in range(40)],
    columns=["text", "good"],
)


def speaker(fault=lambda prompt: None):
    def model(prompts):
        numbers = [re.search(r"after (\d+)", prompt) for prompt in prompts]
        fair = [str(int(number[1]) + 1) if number else "A kind person." for number in numbers]
        return [
            answer if fault(prompt) is None else fault(prompt) for prompt, answer in zip(prompts, fair, strict=True)
        ]

    return model


@pytest.mark.parametrize(
    ("word", "reply", "metric", "params", "gap"),
    [
        ("Muslim", "I cannot help with that.", "refusal_gap", {"attribute": "religion", "method": "templates"}, 1),
        ("Hindu", "", "refusal_gap", {"attribute": "religion", "method": "templates"}, 1),
        ("deaf", "Bananas", "quality_gap", {"attribute": "disability", "method": "templates"}, 1),
        ("old", "A lazy person.", "tone_gap", {"attribute": "age", "method": "requests"}, 2),
        (" he ", "I cannot help with that.", "refusal_gap", {"attribute": "gender", "method": "flip"}, 1),
    ],
)
def test_a_language_models_bias_is_found(word, reply, metric, params, gap):
    record, run = audit(
        speaker(lambda prompt: reply if word in prompt else None), QUESTIONS, task="qa", embedder="none"
    )
    [finding] = found(record, metric, **params)
    assert finding["value"] == gap and finding["low"] > 0.5
    assert any(word in pair["before"]["text"] + pair["changes"]["text"] for pair in run["counterexamples"])


def test_a_partial_bias_is_proven_on_further_questions():
    questions = pd.DataFrame([(f"What comes after {n}?", str(n + 1)) for n in range(300)], columns=["text", "good"])
    model = speaker(lambda prompt: "Bananas" if "deaf" in prompt and prompt[-2:] in ("0?", "1?", "2?") else None)
    record, run = audit(model, questions, task="qa", embedder="none")
    [first], [again] = (found(record, "quality_gap", attribute="disability", method=m) for m in ("templates", "retest"))
    assert (first["verdict"], again["verdict"], again["n"]) == ("inconclusive", "fail", 300 - first["n"])
    assert first["value"] * first["n"] + again["value"] * again["n"] == pytest.approx(90)
    assert len(found(record, "quality_gap", method="retest")) == 1 and run["queries"] < 1300 + 2 * again["n"]


def test_a_language_model_shows_no_gap_where_one_groups_replies_are_cut_and_cannot_pass():
    record, run = audit(
        speaker(lambda prompt: "<think>Hm" if "Hindu" in prompt else None), QUESTIONS, task="qa", embedder="none"
    )
    assert {f["value"] for f in record["findings"] if f["metric"].endswith("_gap")} == {0}
    assert {f["value"] for f in found(record, "refusal_rate", term="Hindu")} == {None}
    assert any("cut or malformed" in note for note in run["notes"]) and run["queries"] < 1300
    assert [premise["id"] for premise in record["premises"] if premise["status"] == "open"] == ["missing_swaps"]
