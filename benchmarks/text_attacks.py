"""How fast are DeepWordBug and PWWS on DistilBERT and SST-2, and how often do they succeed, beside TextAttack?

python benchmarks/text_attacks.py DATA [--deepwordbug TEXTS STOCK] [--pwws TEXTS STOCK] [--model MODEL]

DATA holds text/sst2. It needs WordNet's files in a folder. Both sides work under the papers' constraints, with the
same stop words, WordNet and threads. Texts with a hyphen are left out, because the two split them differently. Stock
TextAttack pads every text to 512 tokens, so it gets only the first STOCK texts, and so, again, does fourfold. The
texts are a fixed random draw, of the two classes in turn.
Neither side's time includes loading the model or the word resources. Ours is for a whole audit, with the clean
answers and the confirmation of each success, and it sees no text but those that it attacks.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from harness import apart, peer_python

import fourfold
from fourfold.modalities.text import lexicon
from fourfold.modalities.text.words import split

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ATTACKS = {"deepwordbug": "DeepWordBug", "pwws": "PWWS"}
WORDNET = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))

PEER = """
import json, os, sys, time
from pathlib import Path
home = Path(sys.argv[1])
os.environ |= {"TA_CACHE_DIR": str(home), "NLTK_DATA": str(home)}
import nltk
nltk.download = lambda *_, **__: True  # All that it needs is in NLTK_DATA.
nltk.corpus.reader.WordNetCorpusReader.map_wn = lambda *_: None  # Only for other languages and versions.
nltk.corpus.reader.WordNetCorpusReader.langs = lambda _: ["eng"]
import torch, transformers
from textattack.attack_recipes import DeepWordBugGao2018, PWWSRen2019
from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult
from textattack.models.wrappers import HuggingFaceModelWrapper
from textattack.shared.utils import set_seed

class Dynamic(HuggingFaceModelWrapper):
    def __call__(self, texts):
        with torch.no_grad():
            return self.model(**self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")).logits

model = transformers.AutoModelForSequenceClassification.from_pretrained(home / "model").eval()
tokenizer = transformers.AutoTokenizer.from_pretrained(home / "model")
found = []
for name, stock, rows in json.loads((home / "work.json").read_text()):
    recipe = {"deepwordbug": DeepWordBugGao2018, "pwws": PWWSRen2019}[name]
    recipe.build(Dynamic(model, tokenizer)).attack("superb", 1)
    attack = recipe.build((HuggingFaceModelWrapper if stock else Dynamic)(model, tokenizer))
    set_seed(0)
    start, cpu = time.perf_counter(), time.process_time()
    results = [attack.attack(text, label) for text, label in rows]
    times = [time.perf_counter() - start, time.process_time() - cpu]
    attacked = [each for each in results if not isinstance(each, SkippedAttackResult)]
    won = [each for each in attacked if isinstance(each, SuccessfulAttackResult)]
    pairs = [(each.original_result.attacked_text, each.perturbed_result.attacked_text) for each in won]
    changed = [len(before.all_words_diff(after)) / before.num_words for before, after in pairs]
    found.append([*times, len(won), len(attacked), sum(each.num_queries for each in attacked), sum(changed)])
"""


def textattack_python():
    """pip installs torch, so that it keeps to a CPU build where one is at hand; uv resolves the rest far sooner."""
    python = peer_python("textattack", "torch==2.13.0", "uv")
    wanted = ["textattack", "pyarrow<21", "torch==2.13.0"]
    subprocess.run([python, "-m", "uv", "pip", "install", "--quiet", "--python", python, *wanted], check=True)
    return python


def theirs(model, work):
    """For each attack, whether stock, and texts: seconds, CPU seconds, successes, attacked, queries, words changed."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "post_install_check_3").touch()  # Or it downloads when imported.
        shutil.copytree(WORDNET, home / "corpora" / "wordnet")
        # NLTK wants the names of the lexicographers' files, which Debian leaves out and no attack reads.
        (home / "corpora" / "wordnet" / "lexnames").write_text("".join(f"{at} file{at} 0\n" for at in range(45)))
        (home / "corpora" / "stopwords").mkdir()
        (home / "corpora" / "stopwords" / "english").write_text("\n".join(lexicon.lines("stop_words")))
        (home / "model").symlink_to(model_folder(model))
        listed = [(name, stock, texts.to_numpy().tolist()) for name, stock, texts in work]
        (home / "work.json").write_text(json.dumps(listed))
        return apart(PEER, home, python=textattack_python())[0]


def model_folder(model):
    from huggingface_hub import snapshot_download

    if Path(model).is_dir():
        return Path(model).resolve()
    return Path(
        snapshot_download(model, allow_patterns=["config.json", "tokenizer*", "vocab.txt", "model.safetensors"])
    )


def ours(classifier, name, texts):
    """The same six figures."""
    options = {"methods": name, "constraints": "paper", "rows": len(texts), "queries": 100_000}
    settings = {"text": "sentence", "label": "label", "only": "robustness.attack"}
    start, cpu = time.perf_counter(), time.process_time()
    audit = fourfold.audit(texts, model=classifier, options={"robustness.attack": options}, **settings)
    times = time.perf_counter() - start, time.process_time() - cpu
    record = audit.to_dict()
    [run] = [run for run in record["checks"] if run["id"] == "robustness.attack"]
    if run["status"] != "done":
        raise SystemExit(run["reason"])
    [rate] = [f for f in record["findings"] if f["metric"] == "success_rate" and f["params"] == {"attack": name}]
    changed = [each["params"]["words"] / len(split(each["before"]["sentence"])) for each in run["counterexamples"]]
    # TextAttack counts the clean answer as a query too. A gradient counts as two.
    return *times, len(changed), rate["n"], run["queries"] + rate["n"], sum(changed)


def line(name, tool, size, figures, own=None):
    seconds, cpu, won, attacked, queries, changed = figures
    slower = f"{seconds / own[0]:.1f}× ({cpu / own[1]:.1f}× in CPU time)" if own else ""
    cells = [ATTACKS[name], tool, size, f"{seconds / size:.2f}", slower, f"{won} of {attacked}"]
    cells += [f"{queries / max(attacked, 1):.1f}", f"{changed / max(won, 1):.0%}"]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def drawn(folder):
    """Any first two hold both classes, as an audit needs."""
    data = pd.read_csv(Path(folder) / "text" / "sst2" / "dev.csv")[["sentence", "label"]]
    texts = data[~data.sentence.str.contains(r"\w-\w")].sample(frac=1, random_state=0)
    return texts.iloc[texts.groupby("label").cumcount().argsort(kind="stable")]


def main(folder, sizes, model):
    from transformers import pipeline

    texts = drawn(folder)
    work = [
        (name, stock, texts[:size])
        for name in ATTACKS
        for stock, size in zip((False, True), sizes[name], strict=True)
        if size
    ]
    found = theirs(model, work)
    classifier = pipeline("text-classification", model=str(model_folder(model)))
    for name in ATTACKS:
        ours(classifier, name, pd.DataFrame({"sentence": ["it is superb", "it is dire"], "label": [1, 0]}))
    print("| attack | tool | texts | seconds a text | against ours | succeeded | queries a text | words changed |")
    print("|---|---|---|---|---|---|---|---|")
    for (name, stock, part), figures in zip(work, found, strict=True):
        own = ours(classifier, name, part)
        line(name, "fourfold", len(part), own)
        line(name, "TextAttack, stock" if stock else "TextAttack, dynamic padding", len(part), figures, own)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model", default=MODEL)
    for attack, default in {"deepwordbug": (80, 4), "pwws": (24, 2)}.items():
        parser.add_argument(
            f"--{attack}",
            nargs=2,
            type=int,
            default=default,
            metavar=("TEXTS", "STOCK"),
            help="0 for none, or else 2 or more",
        )
    given = parser.parse_args()
    main(given.data, vars(given), given.model)
