import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from planted import check, one, record, values

import fourfold
from fourfold.checks.explainability.explainers.integrated_gradients import integrate_tokens
from fourfold.inputs.text.words import split
from fourfold.models.language.network import TextNetwork
from fourfold.tasks.classification.demos.reviews import reviews

TABLE = reviews(40).assign(good=lambda table: (table["rating"] >= 5).astype(int))
TEXTS = [*TABLE["review"], "", "👍", "great " * 5000]
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


@pytest.fixture(scope="module")
def tokenizer():
    words = sorted({word for text in TABLE["review"] for word in split(text.lower()).words})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", ",", *words]
    return transformers.BertTokenizer(vocab={token: place for place, token in enumerate(tokens)})


def build(tokenizer, family="Bert", **config):
    torch.manual_seed(0)
    config = {"id2label": {0: "POSITIVE", 1: "NEGATIVE"}, "pad_token_id": 0} | config
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(tokenizer), max_position_embeddings=64, initializer_range=0.3, **SIZES, **config
    )
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


def pipeline(model, tokenizer):
    return transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, device="cpu")


@pytest.fixture(scope="module")
def folder(tokenizer, tmp_path_factory):
    path = tmp_path_factory.mktemp("bert")
    build(tokenizer).save_pretrained(path)
    tokenizer.save_pretrained(path)
    return path


def audit(model, data=TABLE, **options):
    return fourfold.audit(data, model=model, **{"text": "review", "label": "good", "only": "performance"} | options)


@pytest.mark.parametrize(
    ("family", "config", "limit"), [("Bert", {}, 64), ("Roberta", {}, 63), ("GPT2", {"pad_token_id": None}, 64)]
)
def test_sorted_batches_answer_as_single_texts_do(tokenizer, monkeypatch, family, config, limit):
    monkeypatch.setattr("fourfold.models.language.network.MAX_CPU_TOKENS", 100)
    model, sizes = build(tokenizer, family, **config), []
    with torch.no_grad():
        alone = [model(**tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")) for text in TEXTS]
    model.register_forward_pre_hook(lambda _, args, given: sizes.append(given["input_ids"].numel()), with_kwargs=True)
    network = TextNetwork(model, tokenizer, "cpu")
    assert network(TEXTS) == pytest.approx(np.concatenate([each.logits for each in alone]), abs=1e-4)
    assert max(sizes) <= 100 and sum(sizes) < 1.2 * network.lengths(TEXTS).sum()


@pytest.mark.parametrize(("family", "config"), [("Bert", {}), ("Roberta", {}), ("Bert", {"id2label": {0: "toxic"}})])
def test_weights_add_up_to_the_rise_from_the_padded_baseline(tokenizer, family, config):
    model = build(tokenizer, family, **config)

    def rise(text):
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        blank = torch.where((ids == 2) | (ids == 3), ids, 0)
        with torch.no_grad():
            logits = model(inputs_embeds=model.get_input_embeddings()(torch.cat([ids, blank]))).logits
        whole, empty = (logits.sigmoid()[:, 0] if config else logits.softmax(1)[:, 1]).tolist()
        return whole - empty

    # A random network may score any one text as it scores the baseline.
    text = max(TEXTS[:10], key=lambda text: abs(rise(text)))
    found = integrate_tokens(partial(TextNetwork(model, tokenizer, "cpu").path_gradients, text, 1), 200)
    assert abs(rise(text)) > 0.002
    assert found.values.sum() == pytest.approx(rise(text), abs=1e-4) and abs(found.gap) < 1e-4


def test_labels_go_by_name_in_a_folder_and_in_a_pipeline(tokenizer, folder):
    own = pipeline(build(tokenizer), tokenizer)
    said = np.array([each["label"] == "POSITIVE" for each in own(TABLE["review"].tolist())])
    data = TABLE.assign(good=(said != (np.arange(40) % 4 == 0)).astype(int))
    found = audit(folder, data)
    assert one(found, "accuracy")["value"] == 0.75
    assert record(found)["outcome"]["class_names"] == {"1": "POSITIVE", "0": "NEGATIVE"}
    assert values(audit(own, data)) == values(audit(f"hf:{folder}", data)) == values(found)
    assert one(audit(folder, data, classes=[0, 1]), "accuracy")["value"] == 0.25


def test_a_whole_audit_reports_truncation_and_hands_the_model_back(tokenizer):
    own = pipeline(build(tokenizer), tokenizer)
    own.model.train()
    before = own.tokenizer.backend_tokenizer.to_str()
    data = pd.DataFrame({"review": TEXTS[-12:], "good": [0, 1] * 6})
    found = audit(own, data, only=["explainability.local", "robustness.corruption"], effort="quick")
    assert "The model reads at most 64 tokens, so 1 of 12 texts were cut short." in record(found)["warnings"]
    assert "only the part that the model reads" in str(check(found, "explainability.local")["notes"])
    assert one(found, "completeness_gap")["value"] < 0.01
    assert one(found, "comprehensiveness_gain", method="integrated_gradients")["value"] > 0
    assert check(found, "robustness.corruption")["status"] == "done"
    assert own.model.training and all(weight.grad is None for weight in own.model.parameters())
    assert own.tokenizer.backend_tokenizer.to_str() == before and not own.model.get_input_embeddings()._forward_hooks


def test_a_trainer_may_return_a_pipeline(tokenizer, folder):
    def trainer(texts, labels):
        model = build(tokenizer)
        model.classifier.bias.data[0] += len("".join(texts)) % 97 / 97
        return pipeline(model, tokenizer)

    found = audit(folder, reviews(200, 1), label="rating", bins={"rating": 5}, **PRIVACY, trainer=trainer)
    assert one(found, "auc", attack="rmia")["value"] is not None


PRIVACY = {"train": reviews(200, 2), "only": "privacy.membership", "effort": "quick"}


def test_pickled_weights_need_trust(tokenizer, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "m", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(build(tokenizer).state_dict(), tmp_path / "m" / "pytorch_model.bin")
    with pytest.raises(fourfold.InputError, match="add --trust-pickle"):
        audit(tmp_path / "m")
    assert values(audit(tmp_path / "m", trust_pickle=True)) == values(audit(folder))


def test_a_folder_s_code_is_never_run(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "m")
    (tmp_path / "m" / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "m" / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.C"}}))
    with pytest.raises(fourfold.InputError, match="code of its own"):
        audit(tmp_path / "m", trust_pickle=True)
    assert not (tmp_path / "ran").exists()


def test_what_is_no_whole_classifier_is_refused(tokenizer, folder, tmp_path):
    model = build(tokenizer)
    model.save_pretrained(tmp_path / "mute")
    model.bert.save_pretrained(tmp_path / "headless")
    tokenizer.save_pretrained(tmp_path / "headless")
    several = pipeline(build(tokenizer, problem_type="multi_label_classification"), tokenizer)
    for given, message in [
        (tmp_path, "no config.json"),
        (tmp_path / "mute", "no tokenizer"),
        (tmp_path / "headless", "answers would be random"),
        (model, "without its tokenizer"),
        (several, "several labels"),
    ]:
        with pytest.raises(fourfold.InputError, match=message):
            audit(given)
    with pytest.raises(fourfold.InputError, match="--classes"):
        audit(folder, TABLE.assign(good=TABLE["good"] + 1))
    with pytest.raises(fourfold.InputError, match="no device cuda:99"):
        audit(folder, device="cuda:99")
