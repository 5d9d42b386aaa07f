from itertools import product
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import fourfold
from fourfold.inputs.text.words import split
from fourfold.models.language.network import TextNetwork

CHECK = "robustness.attack"
PRAISE, BLAME = ["excellent", "wonderful", "great"], ["terrible", "awful", "dreadful"]
REVIEWS = pd.DataFrame(
    [
        (f"I think that the {thing} was {a} and the ending was {b} and it is all just {c}", label)
        for label, (a, b, c) in enumerate([BLAME, PRAISE])
        for thing, _ in product(["film", "story", "music", "book", "play"], range(4))
    ],
    columns=["review", "liked"],
)
REVIEWS["review"] += [f" {number}" for number in range(len(REVIEWS))]


def chances(score):
    return lambda texts: 1 / (1 + np.exp(-np.array([score(text.lower()) for text in texts], float)))


def brittle(texts):
    """Hangs on one word a class. Without it, the answer is the other class."""
    known = {"excellent": 6, "terrible": -6, "wonderful": -1, "awful": 1, "great": -1, "dreadful": 1}
    return chances(lambda text: sum(known.get(word, 0) for word in set(text.split())) - 0.1)(texts)


def sturdy(texts):
    """The twin: any one of three words will do."""
    return chances(
        lambda text: sum((word in text) - (other in text) for word, other in zip(PRAISE, BLAME, strict=True))
    )(texts)


def attacked(model, data=REVIEWS, label="liked", redact=False, **options):
    audit = fourfold.audit(
        data, model=model, text="review", label=label, only=CHECK, redact=redact, options={CHECK: options}
    )
    record = audit.to_dict()
    [run] = [run for run in record["checks"] if run["id"] == CHECK]
    assert run["status"] != "error", run["reason"]
    found = {
        (each["metric"], each["params"].get("attack")): each
        for each in record["findings"]
        if each["check"] == CHECK and "class" not in each["params"] and not each["group"]
    }
    return run, found, record


def test_a_keyword_brittle_model_is_caught_and_its_twin_cleared():
    run, found, record = attacked(brittle, share=0.1)
    assert found["clean_accuracy", None]["value"] == 1
    assert found["retained", "all"]["high"] < 0.2
    assert found["robust_accuracy", "all"]["value"] < 0.2
    # The default policy gates no attack on texts, and gives no score to what it did not judge.
    assert record["scores"]["robustness"] is None
    for name in ("deepwordbug", "textbugger", "textfooler", "pwws"):
        assert found["success_rate", name]["value"] >= 0.5
    for each in run["counterexamples"]:
        before, after = each["before"]["review"], each["changes"]["review"]
        assert before == REVIEWS.review[each["row"] - 1]
        assert [str(int(p > 0.5)) for p in brittle([before, after])] == [
            each["decision_before"],
            each["decision_after"],
        ]
        assert each["params"]["words"] == 1

    run, found, record = attacked(sturdy, share=0.1)
    assert found["retained", "all"]["low"] > 0.8
    assert found["robust_accuracy", "all"]["value"] == 1
    assert not run["counterexamples"]
    assert any("stand in for the counter-fitted" in note for note in run["notes"])


def test_the_cap_on_words_is_what_saves_the_twin():
    run, found, _ = attacked(sturdy, methods="deepwordbug", share=0.2)
    assert found["success_rate", "all"]["value"] == 0.5
    assert {each["params"]["words"] for each in run["counterexamples"]} == {3}


def test_an_attack_finds_the_same_alone_and_again():
    together, alone = (attacked(brittle, rows=8, methods=each)[0] for each in ("textbugger,deepwordbug", "textbugger"))
    assert alone["counterexamples"] == [e for e in together["counterexamples"] if e["params"]["attack"] == "textbugger"]
    assert alone["counterexamples"]


@pytest.mark.parametrize("ranking", ["head", "tail", "combined"])
def test_deepwordbugs_own_rankings_find_the_keyword(ranking):
    assert attacked(brittle, rows=6, methods="deepwordbug", ranking=ranking)[1]["retained", "all"]["value"] == 0


def test_a_model_of_labels_is_attacked_without_true_ones():
    def labels(texts):
        return [int("excellent" in text or "wonderful" in text) for text in texts]

    _, found, _ = attacked(labels, REVIEWS[["review"]], label=None, methods="deepwordbug")
    assert found["retained", "all"]["value"] == 0.5
    assert ("robust_accuracy", "all") not in found


def test_a_search_cut_short_is_undecided_and_wrong_answers_are_skipped():
    data = REVIEWS.assign(liked=[1 - liked if at < 4 else liked for at, liked in enumerate(REVIEWS.liked)])
    run, found, _ = attacked(sturdy, data, queries=1, methods="deepwordbug", share=0.1)
    assert [found[each, "all"]["value"] for each in ("succeeded", "failed", "skipped", "undecided")] == [0, 0, 0.1, 0.9]
    assert found["retained", "all"]["value"] is None
    assert "ran out" in run["warnings"][0]


def test_a_flip_that_does_not_come_again_is_no_success():
    seen = set()

    def wavering(texts):
        fresh = np.array([text not in seen and text not in set(REVIEWS.review) for text in texts])
        seen.update(texts)
        return np.where(fresh, 1 - sturdy(texts), sturdy(texts))

    run, found, _ = attacked(wavering, rows=6, methods="deepwordbug")
    assert found["undecided", "all"]["value"] == 1
    assert "answers vary" in run["warnings"][0]


def test_odd_texts_get_results_or_a_reason_within_the_budget():
    long = "the wonderful story was told and it was great " * 556
    texts = ["", "   ", "excellent", "😀😀 👍🏽", "这部电影很好", "das ist nicht schlecht", long]
    assert len(split(long)) > 5000
    run, found, _ = attacked(brittle, pd.DataFrame({"review": texts}), label=None, queries=40)
    [held] = run["outcomes"]
    assert held["values"] == [None, None, 0, None, None, 1, None]
    assert run["queries"] < 40 * 4 * 2
    assert any("no word that an attack may change" in note for note in run["notes"])
    assert found["undecided", "all"]["basis"]["hits"] == 5


def test_english_resources_say_so():
    data = pd.DataFrame({"review": ["Фильм отличный", "Фильм ужасный"] * 3, "liked": [1, 0] * 3})
    model = chances(lambda text: 2 if "отличный" in text else -2)
    run, found, _ = attacked(model, data)
    assert found["success_rate", "deepwordbug"]["value"] == 0.5
    assert any("TextFooler cannot run" in each and "English" in each for each in run["warnings"])
    assert attacked(model, data, methods="textfooler")[0]["status"] == "skipped"


def test_pwws_runs_on_a_named_stand_in_where_wordnet_is_absent(tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    run, found, _ = attacked(brittle, methods="pwws", share=0.1)
    assert found["success_rate", "pwws"]["value"] >= 0.5
    [note] = [note for note in run["notes"] if note.startswith("In PWWS")]
    assert "WordLlama's vectors stand in for WordNet" in note and "wordnet-base" in note
    assert not run["warnings"]
    assert attacked(sturdy, methods="pwws", share=0.1)[1]["success_rate", "pwws"]["value"] == 0


def test_redaction_leaves_no_text():
    run, _, _ = attacked(brittle, rows=4, methods="deepwordbug", redact=True)
    assert "ending" not in str(run)


def test_a_black_box_gets_back_needless_changes_under_the_papers_constraints_too():
    run, found, _ = attacked(brittle, rows=8, methods="deepwordbug", constraints="paper")
    assert found["success_rate", "all"]["value"] == 1
    assert {each["params"]["words"] for each in run["counterexamples"]} == {1}


@pytest.fixture(scope="module")
def tokenizer():
    words = sorted({word for text in REVIEWS.review for word in text.lower().split() if word.isalpha()})
    pieces = [start + letter for start in ("", "##") for letter in ascii_lowercase]
    tokens = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *pieces])
    return transformers.BertTokenizer(vocab={token: place for place, token in enumerate(tokens)})


class Bag(transformers.BertForSequenceClassification):
    """Its last logit is the sum of its tokens' first coordinates."""

    def forward(self, input_ids, attention_mask, **_):
        total = (self.get_input_embeddings()(input_ids)[..., 0] * attention_mask).sum(1, keepdim=True)
        logits = total if self.config.num_labels == 1 else torch.cat([0 * total, total], 1)
        return transformers.modeling_outputs.SequenceClassifierOutput(logits=logits)


def config(tokenizer, **more):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    return transformers.BertConfig(vocab_size=len(tokenizer), **sizes, **more)


def bag(tokenizer, weights, labels=2):
    model = Bag(config(tokenizer, num_labels=labels)).eval()
    with torch.no_grad():
        table = model.get_input_embeddings().weight.zero_()
        for word, weight in weights.items():
            table[tokenizer.vocab[word], 0] = weight
    return transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, device="cpu")


BRITTLE = {"excellent": 6, "terrible": -6, "wonderful": -1, "awful": 1}
ONE_TYPO = {"rows": 10, "methods": "deepwordbug", "share": 0.1}


@pytest.mark.parametrize("labels", [1, 2])
def test_the_gradient_finds_the_keyword_at_the_first_try(tokenizer, labels):
    model = bag(tokenizer, BRITTLE, labels)
    run, found, _ = attacked(model, **ONE_TYPO)
    assert found["success_rate", "all"]["value"] == 1
    # Two for the gradient and one try; the run also pays for the confirmation.
    assert (found["queries", "all"]["value"], run["queries"]) == (3, 40)
    assert all(own.grad is None for own in model.model.parameters())

    run, found, _ = attacked(model, search="paper", **ONE_TYPO)
    assert found["success_rate", "all"]["value"] == 1
    assert found["queries", "all"]["value"] > 8
    assert not any("gradient" in note for note in run["notes"])


def test_the_networks_twin_is_cleared_by_every_search_and_the_budget_counts_the_gradient(tokenizer):
    model, spent = bag(tokenizer, dict.fromkeys(PRAISE, 1) | dict.fromkeys(BLAME, -1)), {}
    for search in ("quick", "full"):
        _, found, _ = attacked(model, search=search, **ONE_TYPO)
        assert found["retained", "all"]["value"] == 1
        spent[search] = found["queries", "all"]["value"]
    assert spent["quick"] <= 12 < spent["full"]
    _, found, _ = attacked(model, queries=5, **ONE_TYPO)
    assert (found["undecided", "all"]["value"], found["queries", "all"]["value"]) == (1, 5)


def test_the_gradient_of_a_targeted_attack_points_to_the_target(tokenizer):
    """Without "excellent" a text goes to class 1, the nearest. Only without "story" does it go to class 2."""

    class Topics(transformers.BertForSequenceClassification):
        def forward(self, input_ids, attention_mask, **_):
            logits = (self.get_input_embeddings()(input_ids)[..., :3] * attention_mask[..., None]).sum(1)
            return transformers.modeling_outputs.SequenceClassifierOutput(logits=logits)

    network = Topics(config(tokenizer, num_labels=3)).eval()
    with torch.no_grad():
        table = network.get_input_embeddings().weight.zero_()
        for word, logits in {"excellent": [2, 0, 0], "story": [0, 0, -9], "[CLS]": [0, 1, 4]}.items():
            table[tokenizer.vocab[word], :3] = torch.tensor(logits)
    model = transformers.pipeline("text-classification", model=network, tokenizer=tokenizer, device="cpu")
    data = REVIEWS[["review"]][REVIEWS.review.str.contains("story was excellent")]
    for target, keyword in (("1", "excellent"), ("2", "story")):
        run, found, _ = attacked(model, data, label=None, target=target, **ONE_TYPO)
        assert (found["success_rate", "all"]["value"], found["queries", "all"]["value"]) == (1, 3)
        for each in run["counterexamples"]:
            assert each["decision_after"] == target and keyword not in each["changes"]["review"].split()


def test_a_network_without_a_backward_pass_is_attacked_by_its_answers(tokenizer):
    model = bag(tokenizer, BRITTLE)
    model.model.forward = torch.no_grad()(model.model.forward)
    run, found, _ = attacked(model, **ONE_TYPO)
    assert found["success_rate", "all"]["value"] == 1
    assert any("only the model's answers" in note for note in run["notes"])


def test_a_network_takes_odd_texts(tokenizer):
    texts = ["", "excellent", "😀😀", "这部电影很好", "the story was wonderful " * 1250]
    data = pd.DataFrame({"review": texts})
    run, _, _ = attacked(bag(tokenizer, {"[CLS]": -1, "excellent": 6}), data, label=None, queries=20)
    assert run["outcomes"][0]["values"][:4] == [None, 0, None, None]
    assert any("gradient chose" in note for note in run["notes"])


@pytest.mark.parametrize("side", ["right", "left"])
def test_slopes_in_a_padded_batch_are_each_texts_own(tokenizer, side):
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(config(tokenizer, initializer_range=0.5)).eval()
    # So that padding on the left moves nothing.
    torch.nn.init.zeros_(model.bert.embeddings.position_embeddings.weight)
    model.bert.pooler.register_forward_pre_hook(lambda _, given: given[0][:, -1:] if side == "left" else None)
    network = TextNetwork(model, tokenizer, "cpu")
    network.tokenizer.padding_side = side
    texts, weights = ["the film was great", "the story was", "it is great"], np.array([[1, -1], [-1, 1], [0, 2]])
    for text, weight, found in zip(texts, weights, network.token_gradients(texts, weights), strict=True):
        embedded = model.get_input_embeddings()(tokenizer(text, return_tensors="pt")["input_ids"])
        [wanted] = torch.autograd.grad(model(inputs_embeds=embedded).logits[0] @ torch.tensor(weight).float(), embedded)
        assert found.values == pytest.approx(wanted[0].numpy(), abs=1e-4)
        assert [text[start:end] for start, end in found.spans[1:-1]] == text.split()
