"""How fast are DeepWordBug and PWWS on DistilBERT and SST-2, and how often do they succeed, beside TextAttack?

It needs WordNet's files in a folder. Both sides work under the papers' constraints, with the same stop words, WordNet
and threads. Texts with a hyphen are left out, because the two split them differently. The texts are a fixed random
draw, of the two classes in turn. Stock TextAttack pads every text to 512 tokens, so it gets only the first few, and so,
again, does fourfold. Padding changes none of its answers, so successes are judged on the larger draw.
Neither side's time includes loading the model or the word resources. Ours is for a whole audit, with the clean
answers and the confirmation of each success, and it sees no text but those that it attacks.
"""

import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DISTILBERT, Timing, apart, done, joined, pretrained, real, timed
from peers import peer_python
from results import race, row, target

import fourfold
from fourfold.inputs.text import lexicon
from fourfold.inputs.text.words import split

ATTACKS = {"deepwordbug": "DeepWordBug", "pwws": "PWWS"}
SIZES = {"deepwordbug": (2, 24, 4, 100), "pwws": (2, 6, 2, 6)}
"""Batches, texts in each, texts for stock TextAttack, and their most words. Its PWWS takes 4 s a word."""
WORDNET = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))

PEER = """
import json, os, sys
from pathlib import Path
from harness import timed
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
recipes, found = {"deepwordbug": DeepWordBugGao2018, "pwws": PWWSRen2019}, []
for name, stock, rows in json.loads((home / "work.json").read_text()):
    recipes[name].build(Dynamic(model, tokenizer)).attack("superb", 1)
    attack = recipes[name].build((HuggingFaceModelWrapper if stock else Dynamic)(model, tokenizer))
    set_seed(0)
    seconds, memory, results = timed(lambda: [attack.attack(text, label) for text, label in rows], 1, warm=False)
    attacked = [each for each in results if not isinstance(each, SkippedAttackResult)]
    won = [each for each in attacked if isinstance(each, SuccessfulAttackResult)]
    pairs = [(each.original_result.attacked_text, each.perturbed_result.attacked_text) for each in won]
    changed = [len(before.all_words_diff(after)) / before.num_words for before, after in pairs]
    found.append([seconds, memory, [len(won), len(attacked), sum(each.num_queries for each in attacked), sum(changed)]])
"""


def theirs(model, work):
    """Return a timing of TextAttack for each attack, choice of stock or not, and texts.

    Its result holds the successes, the texts attacked, the queries and the words changed.
    """
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "post_install_check_3").touch()  # Or it downloads when imported.
        shutil.copytree(WORDNET, home / "corpora" / "wordnet")
        # NLTK wants the names of the lexicographers' files, which Debian leaves out and no attack reads.
        (home / "corpora" / "wordnet" / "lexnames").write_text("".join(f"{at} file{at} 0\n" for at in range(45)))
        (home / "corpora" / "stopwords").mkdir()
        (home / "corpora" / "stopwords" / "english").write_text("\n".join(lexicon.lines("stop_words")))
        (home / "model").symlink_to(model)
        listed = [(name, stock, texts.to_numpy().tolist()) for name, stock, texts in work]
        (home / "work.json").write_text(json.dumps(listed))
        return [Timing(*each) for each in apart(PEER, home, python=peer_python("textattack"))[0]]


def ours(classifier, name, texts):
    """Return the same four figures for fourfold."""
    options = {"methods": name, "constraints": "paper", "rows": len(texts), "queries": 100_000}
    settings = {"text": "sentence", "label": "label", "only": "robustness.attack"}
    audit = fourfold.audit(texts, model=classifier, options={"robustness.attack": options}, **settings)
    run, findings = done(audit, "robustness.attack")
    [rate] = [f for f in findings if f["metric"] == "success_rate" and f["params"] == {"attack": name}]
    changed = [each["params"]["words"] / len(split(each["before"]["sentence"])) for each in run["counterexamples"]]
    # TextAttack counts the clean answer as a query too. A gradient counts as two.
    return len(changed), rate["n"], run["queries"] + rate["n"], sum(changed)


def drawn(smoke):
    data = pd.read_csv(real("text", "sst2", "dev.csv"))[["sentence", "label"]]
    texts = data[~data.sentence.str.contains(r"\w-\w")].sample(frac=1, random_state=0)
    if smoke:
        texts = pd.DataFrame({"sentence": ["it is superb", "it is dire"], "label": [1, 0]})
    return in_turn(texts)


def in_turn(texts):
    """Any first two hold both classes, as an audit needs."""
    return texts.iloc[texts.groupby("label").cumcount().argsort(kind="stable")]


def compare(classifier, name, stock, batches, peer):
    tool, size = "stock TextAttack" if stock else "TextAttack with dynamic padding", len(batches[0])
    own = joined(timed(partial(ours, classifier, name, part), 3 if stock else 1, warm=False) for part in batches)
    work, successes = f"{ATTACKS[name]} on DistilBERT", []
    each = f"{work}, a text of {size * len(batches)}"
    # DeepWordBug asks so little that the model's own passes bound the ratio against stock TextAttack.
    faster = {"deepwordbug": None, "pwws": 20}[name] if stock else 3
    yield from race(each, own.per(size), tool, peer.per(size), faster=faster)
    for side, timing in (("fourfold", own), (tool, peer)):
        won, attacked, queries, changed = np.sum(timing.result, axis=0)
        successes.append(won)
        cells = {"attack": ATTACKS[name], "tool": side, "succeeded": f"{won:.0f} of {attacked:.0f}"}
        cells |= {
            "queries a text": f"{queries / max(attacked, 1):.0f}",
            "words changed": f"{changed / max(won, 1):.0%}",
        }
        yield row("Text attacks", cells)
    if not stock:
        yield target(
            f"{work}: successes in {attacked:.0f} texts, against TextAttack's", successes[0], least=successes[1]
        )


def run(smoke):
    from transformers import pipeline

    texts, model, plans = drawn(smoke), pretrained(DISTILBERT), {}
    for name in ATTACKS:
        count, size, few, words = (1, 2, 2, 100) if smoke else SIZES[name]
        plans[name, False] = [texts[at * size : (at + 1) * size] for at in range(count)]
        plans[name, True] = [in_turn(texts[texts.sentence.str.split().str.len() <= words])[:few]]
    found = iter(theirs(model, [(*key, batch) for key, batches in plans.items() for batch in batches]))
    classifier = pipeline("text-classification", model=str(model))
    for (name, stock), batches in plans.items():
        ours(classifier, name, drawn(smoke=True))
        yield from compare(classifier, name, stock, batches, joined([next(found) for _ in batches]))
