"""Texts in rounds, and what quick effort leaves out for a costly network."""

import pandas as pd
import pytest
import torch
import transformers
from planted import check, every

import fourfold
from fourfold.core.job import ALLOWANCE

ATTACK = "robustness.attack"
EXPLAIN = "explainability.local"
WEIGHTS = {"excellent": 3, "wonderful": 3, "terrible": -3, "[CLS]": -1}
# One typo turns the first of these, and never the second.
TEXTS = ["the film was excellent", "an excellent wonderful film"] * 60
REVIEWS = pd.DataFrame({"review": [f"{text} {number}" for number, text in enumerate(TEXTS)]})


class Bag(transformers.BertForSequenceClassification):
    """Its second logit is the sum of its tokens' first coordinates."""

    def forward(self, input_ids, attention_mask, **_):
        total = (self.get_input_embeddings()(input_ids)[..., 0] * attention_mask).sum(1, keepdim=True)
        return transformers.modeling_outputs.SequenceClassifierOutput(logits=torch.cat([0 * total, total], 1))


@pytest.fixture(scope="module")
def model():
    tokens = ["[PAD]", "[UNK]", "[SEP]", "[MASK]", *WEIGHTS]
    tokenizer = transformers.BertTokenizer(vocab={token: place for place, token in enumerate(tokens)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    network = Bag(transformers.BertConfig(vocab_size=len(tokens), **sizes)).eval()
    with torch.no_grad():
        network.get_input_embeddings().weight.zero_()[-len(WEIGHTS) :, 0] = torch.tensor([*WEIGHTS.values()])
    return transformers.pipeline("text-classification", model=network, tokenizer=tokenizer, device="cpu")


def audit(model, name, **options):
    return fourfold.audit(REVIEWS, model=model, text="review", only=name, effort="quick", options={name: options})


def robust_by_row(audited):
    [outcomes] = check(audited, ATTACK)["outcomes"]
    return dict(zip(outcomes["rows"], outcomes["values"], strict=True))


def test_every_round_of_an_attack_keeps_its_texts_apart(model):
    audited = audit(model, ATTACK, methods="deepwordbug")
    [sampling] = check(audited, ATTACK)["sampling"]
    robust = robust_by_row(audited)
    assert (sampling["sizes"], sampling["stopped"], len(robust)) == ([25, 50], "settled", 50)
    assert all(value == (row % 2 == 0) for row, value in robust.items())


def test_later_attacks_on_a_costly_model_get_only_the_standing_texts_and_find_the_same_worst_case(model, monkeypatch):
    monkeypatch.setitem(ALLOWANCE, "quick", 1)
    lean = audit(model, ATTACK)
    whole = audit(model, ATTACK, methods="deepwordbug,textbugger,textfooler,pwws")
    assert robust_by_row(lean) == robust_by_row(whole) and set(robust_by_row(lean).values()) == {0, 1}
    assert {finding["params"]["attack"] for finding in every(lean, "retained")} == {"all", "deepwordbug"}
    assert check(lean, ATTACK)["queries"] < check(whole, ATTACK)["queries"]


def test_a_costly_model_gets_the_one_explainer_that_a_pilot_chose_and_more_texts_for_its_gate(model, monkeypatch):
    monkeypatch.setitem(ALLOWANCE, "quick", 1)
    lean = audit(model, EXPLAIN)
    both = audit(model, EXPLAIN, methods="deletion,integrated_gradients")
    assert {finding["params"]["method"] for finding in every(lean, "comprehensiveness")} == {"deletion", "random"}
    assert [every(each, "best_comprehensiveness_gain")[0]["n"] for each in (lean, both)] == [16, 10]
    assert check(lean, EXPLAIN)["queries"] < check(both, EXPLAIN)["queries"] / 2


def test_the_explanations_of_every_round_reach_the_findings_and_the_table_of_words(model):
    audited = audit(model, EXPLAIN)
    size = check(audited, EXPLAIN)["sampling"][0]["sizes"][-1]
    assert size > 25 and every(audited, "completeness_gap")[0]["n"] == size
    [words] = [shown for shown in check(audited, EXPLAIN)["evidence"] if shown["kind"] == "table"]
    assert words["rows"][0][0] == "excellent" and words["rows"][0][2] == size
