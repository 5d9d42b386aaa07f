"""A Hugging Face text classifier answers as its pipeline does, however its texts are batched."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from planted import one
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import fourfold
from fourfold.checks.explainability.explainers.integrated_gradients import integrate_tokens
from fourfold.models.language.classifier import TextData, load_text_classifier
from fourfold.models.language.network import TextNetwork

WORDS = [f"w{number}" for number in range(30)]
RNG = np.random.default_rng(0)
TEXTS = [" ".join(RNG.choice(WORDS, RNG.integers(2, 20))) for _ in range(40)]
USUAL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
SEQ2SEQ = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
FAMILIES = {
    "GPT2": USUAL,
    "Bert": USUAL,
    "Llama": USUAL,
    "FNet": USUAL,
    "ConvBert": USUAL | {"embedding_size": 16},
    "XLNet": {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16},
    "Bart": SEQ2SEQ | {"init_std": 0.3, "num_labels": 2},
}


def tokenizer(side="left", ends=False, **options):
    vocabulary = {token: place for place, token in enumerate(["<pad>", "<unk>", "</s>", *WORDS])}
    backend = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    if ends:
        backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 2)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", unk_token="<unk>", padding_side=side, **options
    )


def build(family="GPT2", seed=0, **config):
    torch.manual_seed(seed)
    tokens = {"vocab_size": 33, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 2, "initializer_range": 0.3}
    config = getattr(transformers, f"{family}Config")(**tokens | FAMILIES[family] | config)
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


def pipeline(model, tokenizer, **options):
    return transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, device="cpu", **options)


def logits_of(own):
    answers = own(TEXTS, top_k=None, function_to_apply="none")
    return np.array([[each["score"] for each in sorted(row, key=lambda each: each["label"])] for row in answers])


def read(own):
    return load_text_classifier(own, TextData("text", TEXTS, [], {}, "cpu")).score


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_are_the_pipeline_s_at_any_batch_size(monkeypatch, family, side):
    own = pipeline(build(family), tokenizer(side, ends=family == "Bart"))
    expected = logits_of(own)
    for most in (1, 60, 2048):
        monkeypatch.setattr("fourfold.models.language.network.MAX_CPU_TOKENS", most)
        assert read(own)(TEXTS) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", ["GPT2", "Bert", "XLNet"])
def test_a_network_that_bears_padding_still_gets_batches(family):
    network = TextNetwork(build(family), tokenizer(), "cpu")
    passes = []
    network.module.register_forward_pre_hook(lambda *_: passes.append(1))
    network(TEXTS)
    assert len(passes) <= 3


@pytest.mark.parametrize(
    ("config", "own_options", "options"),
    [
        ({"pad_token_id": None}, {}, {}),
        ({"pad_token_id": 2}, {"ends": True}, {}),
        ({}, {"model_input_names": ["input_ids"]}, {}),
        ({}, {"model_max_length": 8}, {}),
        ({}, {"model_max_length": 8, "truncation_side": "left"}, {"truncation": True}),
        ({}, {}, {"truncation": True, "max_length": 6, "padding": True}),
        ({}, {}, {"truncation": True, "max_length": 12, "padding": "max_length"}),
        ({}, {"ends": True}, {"add_special_tokens": False}),
    ],
)
def test_a_pipeline_s_own_tokens_and_truncation_are_kept(config, own_options, options):
    own = pipeline(build(**config), tokenizer(**own_options), **options)
    assert read(own)(TEXTS) == pytest.approx(logits_of(own), abs=1e-4)


def test_a_left_padding_folder_is_audited_on_its_pipeline_s_decisions(tmp_path):
    own = pipeline(build(), tokenizer())
    own.model.save_pretrained(tmp_path)
    own.tokenizer.save_pretrained(tmp_path)
    data = pd.DataFrame({"text": TEXTS, "said": logits_of(own).argmax(axis=1)})
    assert data["said"].nunique() == 2
    audit = fourfold.audit(data, text="text", label="said", model=tmp_path, only="performance")
    assert one(audit, "accuracy")["value"] == 1


@pytest.mark.parametrize("family", ["GPT2", "XLNet", "FNet", "Bart"])
def test_gradients_in_a_batch_are_those_of_each_text_alone(family):
    network = TextNetwork(build(family), tokenizer(ends=family == "Bart"), "cpu")
    weights = np.tile([1.0, -1.0], (8, 1))
    for text, together in zip(TEXTS, network.token_gradients(TEXTS[:8], weights), strict=False):
        [alone] = network.token_gradients([text], weights[:1])
        assert np.abs(alone.values).max() > 0 and len(alone.values) == len(alone.spans)
        assert together.values == pytest.approx(alone.values, abs=1e-4)


@pytest.mark.parametrize("family", ["GPT2", "XLNet", "Bart"])
def test_integrated_gradients_end_at_the_pipeline_s_probability(family):
    names = ["input_ids", "attention_mask"] + ["token_type_ids"] * (family == "GPT2")
    own = pipeline(build(family), tokenizer(ends=family == "Bart", model_input_names=names))
    walk = partial(read(own).path_gradients, TEXTS[0], 1)
    expected = torch.tensor(logits_of(own)[0]).softmax(0)[1].item()
    blank, whole = walk(np.array([0.0, 1.0])).scores
    assert whole == pytest.approx(expected, abs=1e-5) and abs(whole - blank) > 1e-3
    assert integrate_tokens(walk, 400).values.sum() == pytest.approx(whole - blank, abs=2e-3)


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ({"problem_type": "multi_label_classification"}, {}),
        ({"function_to_apply": "sigmoid"}, {}),
        ({}, {"function_to_apply": "sigmoid"}),
    ],
)
def test_several_labels_are_never_read_as_one_and_the_advice_works(config, options):
    own = pipeline(build(num_labels=3, **config), tokenizer(), **options)
    data = pd.DataFrame({"text": TEXTS, "first": (logits_of(own)[:, 0] > 0).astype(int)})
    audit = partial(fourfold.audit, data, text="text", label="first", only="performance")
    with pytest.raises(fourfold.InputError, match=r"several labels at once.*the probability of the one to audit"):
        audit(model=own)

    def first(texts):
        answers = own(texts, top_k=None, function_to_apply="sigmoid")
        return [each["score"] for row in answers for each in row if each["label"] == "LABEL_0"]

    assert one(audit(model=first), "accuracy")["value"] == 1


@pytest.mark.parametrize("names", [["LABEL_0", "LABEL_1", "LABEL_2"], ["contradiction", "neutral", "entailment"], None])
def test_labels_that_are_numbered_otherwise_than_the_outputs_are_asked_about(names):
    texts = [" ".join(words) for words in np.random.default_rng(1).choice(WORDS, (150, 4))]
    # Releases of transformers draw a random network differently, and some of those give nearly all texts one class.
    drawn = (pipeline(build(seed=seed, id2label=dict(enumerate(names or "abc"))), tokenizer()) for seed in range(50))
    own = next(each for each in drawn if np.bincount(read(each)(texts).argmax(axis=1), minlength=3).min() >= 30)
    logits = read(own)
    said = logits(texts).argmax(axis=1)

    def audit(labels, **options):
        data = pd.DataFrame({"text": texts, "y": labels})
        model = own if names else lambda batch: logits(batch)
        found = fourfold.audit(data, text="text", label="y", model=model, only="performance", **options)
        return one(found, "accuracy")["value"], {each["id"] for each in found.premises if each["status"] == "open"}

    assert audit(said) == (1, set())
    assert "class_order" in audit(2 - said)[1]
    assert audit(2 - said, classes=[2, 1, 0]) == (1, set())
