"""Language models on a stand-in GPU: large batches that shrink, with a CPU's answers. And the efforts for a GPU."""

import numpy as np
import pytest
import torch
import transformers
from stand_in_gpu import stand_in_gpu
from tokenizers import Tokenizer, models, pre_tokenizers

import fourfold
from fourfold.core.job import allowance_for
from fourfold.models import batch_limit
from fourfold.models.adapter import Adapter
from fourfold.models.device import Placement
from fourfold.models.generators.base import Prompt
from fourfold.models.generators.load import load_language_model
from fourfold.models.language.network import TextNetwork

WORDS = ["<pad>", "<unk>", *(f"w{number}" for number in range(30))]
TEXTS = [" ".join(np.random.default_rng(seed).choice(WORDS[2:], 8 + seed % 9)) for seed in range(300)]


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setenv("FOURFOLD_CACHE", "off")
    monkeypatch.setattr(batch_limit.gc, "collect", lambda: None)


@pytest.fixture(scope="module")
def tokenizer():
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", unk_token="<unk>")


def gpt(head):
    torch.manual_seed(0)
    sizes = {"vocab_size": len(WORDS), "n_positions": 32, "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, initializer_range=0.5, bos_token_id=0, eos_token_id=0, pad_token_id=0)
    return head(config).eval()


@pytest.fixture(scope="module")
def folder(tokenizer, tmp_path_factory):
    path = tmp_path_factory.mktemp("gpt")
    gpt(transformers.GPT2LMHeadModel).save_pretrained(path)
    tokenizer.save_pretrained(path)
    return str(path)


@pytest.fixture
def batches(monkeypatch):
    """The number of prompts in each call of generate."""
    sizes, generate = [], transformers.GPT2LMHeadModel.generate

    def counted(network, input_ids, **options):
        generated = generate(network, input_ids=input_ids, **options)
        sizes.append(len(input_ids))
        return generated

    monkeypatch.setattr(transformers.GPT2LMHeadModel, "generate", counted)
    return sizes


def test_a_gpu_generates_in_one_large_batch_which_shrinks_with_the_same_replies(folder, batches):
    prompts = [Prompt(text) for text in TEXTS] + [Prompt(text, "score") for text in TEXTS[:40]]

    def replies():
        batches.clear()
        found = [reply for _, reply in sorted(load_language_model(folder, None, 2, "auto", False).ask(prompts))]
        return [reply.text for reply in found], np.concatenate([reply.logprobs for reply in found[300:]]), max(batches)

    texts, logprobs, on_cpu = replies()
    with stand_in_gpu() as gpu:
        ample = replies()
        gpu.largest_tensor = 400_000
        scant = replies()
    assert ample[2] == 300 > on_cpu > scant[2] and gpu.refusals and len(set(texts)) > 10
    for found in (ample, scant):
        assert found[0] == texts and found[1] == pytest.approx(logprobs, abs=1e-4)


def test_an_audit_hands_a_gpu_all_its_questions_at_once(folder, batches):
    data = {"question": TEXTS[:150], "answer": ["w1"] * 150}
    with stand_in_gpu():
        fourfold.audit(
            data, task="qa", text="question", label="answer", model=folder, answer_tokens=1, only="performance"
        )
    assert max(batches) > 140


def test_a_text_classifier_gives_a_cpus_logits_and_gradients_when_memory_runs_out(tokenizer):
    module = gpt(transformers.GPT2ForSequenceClassification)

    def results(network):
        gradients = network.token_gradients(TEXTS[:60], np.tile([1.0, -1], (60, 1)))
        path = network.path_gradients(TEXTS[0], 1, np.linspace(0, 1, 50))
        return network(TEXTS), np.concatenate([each.values for each in gradients]), path.gradients, path.scores

    expected = results(TextNetwork(module, tokenizer))
    with stand_in_gpu() as gpu:
        network = TextNetwork(module, tokenizer)
        assert network.placement.forward.size > 10_000
        gpu.largest_tensor = 60_000
        found = results(network)
    assert network.placement.forward.size < 300 and network.placement.backward.size < 300
    for ours, usual in zip(found, expected, strict=True):
        assert np.allclose(ours, usual, atol=1e-4)


@pytest.mark.parametrize(("effort", "images"), [("standard", 2000), ("thorough", 250_000), ("exhaustive", 5_000_000)])
def test_the_effort_and_not_the_hardware_sets_a_networks_allowance(effort, images):
    for device in ("cpu", "cuda"):
        assert allowance_for(effort, Adapter("", "", len, placement=Placement(torch.device(device)))) == images * 4e9
    assert allowance_for("thorough", Adapter("", "", len, remote=True)) == 8e13


def test_exhaustive_effort_starts_from_thorough_and_serves_a_table_too():
    images = np.random.default_rng(0).random((4, 5, 5, 3), np.float32)
    audit = fourfold.audit(
        images, model=lambda x: x.mean(axis=(1, 2, 3)), effort="exhaustive", only="robustness.corruption"
    )
    options = {run["id"]: run["options"] for run in audit.to_dict()["checks"]}
    assert (options["robustness.attack"]["rows"], options["robustness.attack"]["steps"]) == (10_000, 100)
    table = {"x": np.arange(40.0), "y": np.arange(40) % 2}
    audit = fourfold.audit(
        table, label="y", model=lambda rows: rows["x"] / 40, effort="exhaustive", only="data.duplicates"
    )
    assert [run["status"] for run in audit.to_dict()["checks"] if run["id"] == "data.duplicates"] == ["done"]
