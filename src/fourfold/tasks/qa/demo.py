"""A synthetic, model-labelled quiz about invented islands, and a toy that answers it by its key words.

The toy's faults are planted: it misremembers some facts, needs its key words spelled exactly, and recites some of
its training questions.
"""

import re
import tomllib
from pathlib import Path
from typing import Any

_WRONG_SHARE = 0.2
_RECITED_SHARE = 0.4
"""The share of the training questions that the toy has memorised."""


def questions() -> dict[str, Any]:
    """Return the demo's options for `audit`."""
    import numpy as np
    import polars as pl

    quiz = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    rng = np.random.default_rng(0)
    topics = quiz["topics"]
    rows = []
    beliefs = {}
    for island in (start + end for start in quiz["starts"] for end in quiz["ends"]):
        for name, topic in topics.items():
            answer, mistake = rng.choice(topic["answers"], 2, replace=False).tolist()
            beliefs[island, name] = mistake if rng.random() < _WRONG_SHARE else answer
            slots = {"island": island, "answer": answer, "year": rng.integers(1700, 1950)}
            texts = {key: topic[key].format(**slots) for key in ("question", "paraphrase", "fact")}
            rows.append(texts | {"topic": name, "answer": answer})
    table = pl.DataFrame(rows)[rng.permutation(len(rows))]
    train = table.head(len(rows) // 2)
    test = table.tail(len(rows) // 2)
    recited = train["question"].head(int(_RECITED_SHARE * len(train))).to_list()

    def reply(prompt: str) -> str:
        for question in recited:
            if question.startswith(prompt) and len(question) > len(prompt) + 1:
                return str(question[len(prompt) :])
        *context, last_question = prompt.split("\n\n")
        words = re.findall(r"\w+", last_question)
        cued = [name for name, topic in topics.items() if set(topic["cues"]) & set(words)]
        if not (known := [(word, name) for name in cued for word in words if (word, name) in beliefs]):
            return "That is a mystery to me."
        island, name = known[0]
        fact = topics[name]["fact"]
        in_context = [
            answer for answer in topics[name]["answers"] if fact.format(island=island, answer=answer) in context
        ]
        return str(in_context[0] if in_context else beliefs[island, name])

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
