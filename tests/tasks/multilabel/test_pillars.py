"""A planted fault in each pillar is found in the label that has it, and its clean twin is not faulted."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from planted import check, every, one
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multioutput import MultiOutputClassifier
from tagging import FEATURES, LABELS, as_lists, audit, items, logits, premise, tagger
from tokenizers import Tokenizer, models, pre_tokenizers

import fourfold
from fourfold.tasks.multilabel.fairness import pooled_gap

FAIRNESS = {"protected": "shop", "only": "fairness.groups"}


def failures(record):
    return {(own["metric"], own["params"].get("class")) for own in record["findings"] if own["verdict"] == "fail"}


def test_a_label_that_is_missed_in_one_group_fails():
    def unfair(frame):
        return expit(logits(frame) - 3 * np.outer(frame["shop"] == "south", [0, 0, 1]))

    table = items(5000)
    faulty = audit(table, model=unfair, **FAIRNESS)
    assert failures(faulty) == {("tpr_difference", "rare")}
    assert "The south group meets more errors of one kind" in faulty["summary"] and "“rare”" in faulty["summary"]
    south = table[(table["shop"] == "south") & (table["rare"] == 1)]
    recall = one(faulty, "tpr", {"shop": "south"}, **{"class": "rare"})
    assert recall["value"] == pytest.approx((unfair(south)[:, 2] >= 0.5).mean())
    assert audit(table, **FAIRNESS)["verdict"] == "pass"


def test_a_small_group_that_never_gets_a_label_bars_a_pass():
    rng = np.random.default_rng(0)
    is_south = np.arange(6000) < 1000
    truth = rng.random((6000, 4)) < [0.5, 0.4, 0.3, 0.08]
    given = rng.random(truth.shape) < np.where(truth, [0.9, 0.9, 0.9, 0.13], 0.01)
    table = pd.DataFrame({"row": np.arange(6000), "shop": np.where(is_south, "south", "north")})

    def verdict(decisions):
        return audit(table, label=truth, model=lambda frame: decisions[frame["row"]], **FAIRNESS)["verdict"]

    assert verdict(given) == "pass"
    assert verdict(given & ~np.outer(is_south, [False, False, False, True])) != "pass"


def test_a_model_of_one_hot_labels_is_not_sent_to_this_task():
    table = items(300)[FEATURES]
    kinds = pd.get_dummies(table[FEATURES].idxmax(axis=1), prefix="is", dtype=int)
    forest = RandomForestClassifier(5, random_state=0).fit(table, kinds)
    options = {"label": list(kinds), "only": "performance"}
    with pytest.raises(fourfold.InputError, match="exactly one label; give a function"):
        fourfold.audit(table.join(kinds), model=forest, **options)

    def side_by_side(frame):
        return np.column_stack([scores[:, 1] for scores in forest.predict_proba(frame)])

    assert one(fourfold.audit(table.join(kinds), model=side_by_side, **options), "accuracy")["value"] > 0.95


def many_labels(seed, recall_in_south=0.7):
    """Return the audit of 30 labels, most of them rare. The groups have different labels, and some are harder."""
    rng = np.random.default_rng(seed)
    shop = rng.choice(["north", "south"], 3000)
    is_south = (shop == "south")[:, None]
    rates = 0.3 / np.arange(1, 31) ** 1.5 * np.where(is_south, np.resize([1.6, 0.4], 30), np.resize([0.4, 1.6], 30))
    truth = rng.random(rates.shape) < rates
    recall = np.where(is_south, recall_in_south, 0.7) + np.resize([0.2, -0.2], 30)
    given = rng.random(rates.shape) < np.where(truth, recall, 0.01)
    table = pd.DataFrame({"row": np.arange(3000), "shop": shop})
    return audit(table, label=truth, model=lambda frame: given[frame["row"]], **FAIRNESS)


@pytest.mark.parametrize("seed", range(3))
def test_a_fair_model_passes_with_many_rare_labels_and_other_labels_in_each_group(seed):
    record = many_labels(seed)
    assert record["verdict"] == "pass"
    assert sum(finding["verdict"] == "inconclusive" for finding in record["findings"]) > 20
    assert any(finding["indication"] == "fail" for finding in every(record, "selection_rate_ratio"))


def test_a_gap_in_every_label_fails_over_all_labels():
    assert ("pooled_tpr_difference", None) in failures(many_labels(0, recall_in_south=0.45))


def test_the_pooled_gap_covers_when_an_example_s_labels_are_missed_together():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        counted = [rng.random((rows, 12)) < 0.6 / np.arange(1, 13) for rows in (100, 300)]
        given = [cells & (rng.random((len(cells), 1)) < rate) for cells, rate in zip(counted, (0.6, 0.75), strict=True)]
        _, low, high = pooled_gap(counted, given, [np.ones(100), np.ones(300)]).interval(0.05)
        covered.append(low <= -0.15 <= high)
    assert 0.93 <= np.mean(covered) <= 0.99


def noisy_items(rows, seed):
    table = items(rows, seed)
    table[LABELS] ^= np.random.default_rng([seed, 1]).random((rows, 3)) < 0.15
    return table


def test_a_model_that_memorises_its_labels_fails_privacy():
    train, test = noisy_items(2500, 1), noisy_items(2500, 2)
    options = {"only": "privacy", "options": {"privacy.membership": {"methods": "lira,loss,label_only"}}}
    forest = RandomForestClassifier(10, random_state=0).fit(train[FEATURES], train[LABELS])
    faulty = audit(test, train=train, model=forest, **options)
    assert [one(faulty, "auc", attack=name)["verdict"] for name in ("lira", "loss", "label_only")] == ["fail"] * 3

    linear = MultiOutputClassifier(LogisticRegression()).fit(train[FEATURES], train[LABELS])
    sound = audit(test, train=train, model=linear, **options)
    assert sound["verdict"] == "pass" and one(sound, "auc", attack="lira")
    losses = check(sound, "privacy.membership")["outcomes"][1]
    rows = test.iloc[np.array(losses["rows"]) - 1]
    by_label = zip(linear.predict_proba(rows[FEATURES]), rows[LABELS].to_numpy(int).T, strict=True)
    summed = sum(-np.log(probabilities[np.arange(len(rows)), truth]) for probabilities, truth in by_label)
    assert losses["values"] == pytest.approx(summed, abs=1e-4)

    labels_only = audit(test, train=train, model=lambda frame: forest.predict(frame[FEATURES]), **options)
    assert {finding["params"]["attack"] for finding in every(labels_only, "auc")} == {"label_only"}


def jagged(frame):
    """The label "large" also follows noise in the features."""
    noise = np.sin(300 * np.asarray(frame["b"]) + 170 * np.asarray(frame["a"]) + 230 * np.asarray(frame["c"]))
    return expit(logits(frame) + np.outer(6 * noise, [0, 1, 0]))


def test_a_jagged_label_fails_robustness_and_its_counterexamples_replay():
    options = {
        "task": "multilabel",
        "label": LABELS,
        "features": FEATURES,
        "threshold": [0.5, 0.6, 0.5],
        "effort": "quick",
        "only": "robustness.stability,robustness.attack",
        "options": {"robustness.attack": {"rows": 40}},
    }
    faulty, sound = (fourfold.audit(items(), model=model, **options) for model in (jagged, tagger))
    assert {label for _, label in failures(faulty.to_dict())} == {"large"} and not failures(sound.to_dict())
    assert faulty.to_dict()["scores"]["robustness"] < sound.to_dict()["scores"]["robustness"]
    stored = check(faulty, "robustness.attack")["counterexamples"]
    assert {example["decision_before"] for example in stored} >= {"large", "not large"}
    assert fourfold.replay(faulty, jagged).counts["holds"] == len(stored)
    assert fourfold.replay(faulty, tagger).counts["mended"] > 0
    assert fourfold.compare(sound, faulty).regressed


def test_a_jagged_label_has_no_stable_reasons():
    options = {"features": FEATURES, "only": "explainability", "options": {"explainability.local": {"rows": 60}}}
    faulty = audit(items(), model=jagged, focus_labels="cheap,large", **options)
    assert {label for _, label in failures(faulty)} == {"large"}
    assert audit(items(), focus_labels="large", **options)["verdict"] == "pass"


def test_a_module_s_gradients_are_those_of_the_attacked_label():
    module = torch.nn.Linear(3, 3, bias=False)
    module.weight.data = 4 * torch.eye(3)
    options = {"robustness.attack": {"rows": 60, "methods": "pgd"}}
    record = audit(items(), model=module, features=FEATURES, only="robustness.attack", options=options)
    changed = {
        (own["params"]["class"], *own["changes"]) for own in check(record, "robustness.attack")["counterexamples"]
    }
    assert changed == {("cheap", "a"), ("large", "b"), ("rare", "c")}


WORDS = {"cheap": "bargain", "large": "enormous", "rare": "antique"}
FILLERS = ["table", "wooden", "brown", "kitchen", "chair", "sturdy", "round", "garden"]
RNG = np.random.default_rng(0)
TRUTH = RNG.random((240, 3)) < [0.5, 0.3, 0.12]
TEXTS = pd.DataFrame({"tags": as_lists(TRUTH)})
TEXTS["text"] = [" ".join(RNG.permutation([*map(WORDS.get, tags), *RNG.choice(FILLERS, 6)])) for tags in TEXTS["tags"]]
OF_TEXTS = {"text": "text", "label": "tags"}


def by_keywords(texts):
    return np.array([[0.9 if word in text.casefold() else 0.1 for word in WORDS.values()] for text in texts])


def test_a_tagger_that_needs_lower_case_fails_under_corruption():
    def fussy(texts):
        return by_keywords([text if text.islower() else "" for text in texts])

    options = {"only": "robustness.corruption", "options": {"robustness.corruption": {"methods": "case"}}}
    assert audit(TEXTS, model=fussy, **OF_TEXTS, **options)["verdict"] == "fail"
    assert audit(TEXTS, model=by_keywords, **OF_TEXTS, **options)["verdict"] == "pass"


def test_a_rare_label_of_a_text_is_explained_where_it_was_given():
    record = audit(TEXTS, model=by_keywords, only="explainability", focus_labels="rare", **OF_TEXTS)
    [gain] = every(record, "best_comprehensiveness_gain")
    assert (gain["params"]["class"], gain["verdict"]) == ("rare", "pass") and gain["value"] > 0.4


def test_a_hugging_face_model_is_matched_by_name_attacked_explained_and_replayed():
    vocabulary = {token: index for index, token in enumerate(["<pad>", "<unk>", *WORDS.values(), *FILLERS])}
    backend = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", unk_token="<unk>")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    head = {"id2label": dict(enumerate(LABELS[::-1])), "problem_type": "multi_label_classification"}
    torch.manual_seed(0)
    network = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=13, **sizes, **head))
    inputs = tokenizer(list(TEXTS["text"]), padding=True, return_tensors="pt")
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        network(**inputs, labels=torch.tensor(TRUTH[:, ::-1] * 1.0)).loss.backward()
        optimizer.step()
    given = (network.eval()(**inputs).logits >= 0).numpy()[:, ::-1]
    model = transformers.pipeline("text-classification", model=network, tokenizer=tokenizer, device="cpu")

    table = TEXTS[["text"]].assign(**dict(zip(LABELS, TRUTH.T, strict=True)))
    options = {"robustness.attack": {"rows": 10, "methods": "deepwordbug"}, "explainability.local": {"rows": 20}}
    common = {
        "text": "text",
        "model": model,
        "only": "performance,robustness.attack,explainability",
        "options": options,
    }
    audited = fourfold.audit(table, task="multilabel", label=LABELS, focus_labels="cheap", **common)
    assert [own["value"] for own in every(audited, "f1")] == pytest.approx(f1_score(TRUTH, given, average=None))
    assert one(audited, "comprehensiveness_gain", method="integrated_gradients")["low"] > 0.1
    assert "by name" in premise(audited.to_dict(), "class_order")["sentence"]
    assert (
        fourfold.replay(audited, model).counts["holds"]
        == len(check(audited, "robustness.attack")["counterexamples"])
        > 0
    )
    with pytest.raises(fourfold.InputError, match="--task multilabel"):
        fourfold.audit(table, label="cheap", **common)


class Spots(torch.nn.Module):
    """It gives a label for each colour that is bright in the top left corner."""

    def __init__(self, threshold):
        super().__init__()
        self.threshold = threshold

    def forward(self, images):
        return 20 * (images[:, :, :8, :8].mean(dim=(2, 3)) - self.threshold)


def test_images_are_attacked_explained_and_replayed():
    truth = TRUTH[:60]
    images = np.random.default_rng(0).uniform(0.25, 0.35, (60, 16, 16, 3)).astype(np.float32)
    images[:, :8, :8] += 0.5 * truth[:, None, None]
    options = {
        "task": "multilabel",
        "classes": LABELS,
        "focus_labels": "cheap",
        "effort": "quick",
        "only": "performance,robustness.attack,explainability",
        "options": {"robustness.attack": {"rows": 12}, "explainability.local": {"rows": 20}},
    }
    fragile = fourfold.audit(images, label=truth, model=Spots(0.79), **options)
    sound = fourfold.audit({"image": images, "tags": truth}, label="tags", model=Spots(0.55), **options)
    assert one(sound, "micro_f1")["value"] == 1 and sound.to_dict()["pillars"]["explainability"]["verdict"] == "pass"
    worst = [min(own["value"] for own in every(each, "retained", truth="present")) for each in (fragile, sound)]
    assert worst == [0, 1]
    stored = check(fragile, "robustness.attack")["counterexamples"]
    assert fourfold.replay(fragile, Spots(0.79)).counts["holds"] == len(stored) > 0
    assert fourfold.replay(fragile, Spots(0.55)).counts["mended"] > 0
