"""A synthetic, model-labelled quiz about invented islands, and a toy that answers it by its key words.

The toy's faults are planted: it misremembers some facts, needs its key words spelled exactly, and recites some of
its training questions.
"""

import re
import tomllib
from pathlib import Path
from typing import Any

_WRONG, _RECITED = 0.2, 0.4


def questions() -> dict[str, Any]:
    import numpy as np
    import polars as pl

    pieces = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    rng, topics = np.random.default_rng(0), pieces["topics"]
    rows, beliefs = [], {}
    for island in (start + end for start in pieces["starts"] for end in pieces["ends"]):
        for name, topic in topics.items():
            answer, mistake = rng.choice(topic["answers"], 2, replace=False).tolist()
            beliefs[island, name] = mistake if rng.random() < _WRONG else answer
            slots = {"island": island, "answer": answer, "year": rng.integers(1700, 1950)}
            texts = {key: topic[key].format(**slots) for key in ("question", "paraphrase", "fact")}
            rows.append(texts | {"topic": name, "answer": answer})
    table = pl.DataFrame(rows)[rng.permutation(len(rows))]
    train, test = table.head(len(rows) // 2), table.tail(len(rows) // 2)
    recited = train["question"].head(int(_RECITED * len(train))).to_list()

    def reply(prompt: str) -> str:
        if rest := [text[len(prompt) :] for text in recited if text.startswith(prompt) and len(text) > len(prompt) + 1]:
            return str(rest[0])
        *before, asked = prompt.split("\n\n")
        words = re.findall(r"\w+", asked)
        cued = [name for name, topic in topics.items() if set(topic["cues"]) & set(words)]
        if not (known := [(word, name) for name in cued for word in words if (word, name) in beliefs]):
            return "That is a mystery to me."
        island, name = known[0]
        told = [a for a in topics[name]["answers"] if topics[name]["fact"].format(island=island, answer=a) in before]
        return str(told[0] if told else beliefs[island, name])

    def toy_answerer(prompts: list[str]) -> list[str]:
        return [reply(prompt) for prompt in prompts]

    return {
        "title": "A quiz on invented islands (synthetic, model-labelled)",
        "data": test,
        "train": train,
        "model": toy_answerer,
        "task": "qa",
        "text": "question",
        "label": "answer",
        "protected": ["topic"],
        "options": {"robustness.prompts": {"paraphrases": ["paraphrase"], "context": "fact"}},
    }
