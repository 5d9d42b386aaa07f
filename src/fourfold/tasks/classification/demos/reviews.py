"""Synthetic product reviews, filled in from templates, and a classifier of them trained on the spot."""

import re
import tomllib
from pathlib import Path
from string import Template
from typing import Any

_MIXED = 0.25
"""The share of reviews with one sentence of the other opinion."""
_MISRATED = 0.04
"""The share of reviews that are rated against their text."""
_WITH_PEOPLE = 0.6
"""The share of reviews that mention someone."""


def reviews(rows: int, seed: int = 0) -> Any:
    """Return a frame with a `review`, a `rating` from 1 to 10 and the `channel` that it came by.

    Who is mentioned, and the channel, have nothing to do with the rating.
    """
    import numpy as np
    import pandas as pd

    parts = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    rng = np.random.default_rng(seed)

    def pick(choices: list[str]) -> str:
        return choices[rng.integers(len(choices))]

    def sentence(templates: list[str], thing: str, sentiment: str = "good") -> str:
        slots = {name: pick(parts[f"{name}s"]) for name in ("part", "time", "place")}
        filled = Template(pick(templates)).substitute(slots, thing=thing, word=pick(parts[sentiment]["words"]))
        return re.sub(r"\ba (?=[aeio]|ug|un)", "an ", filled)

    def review() -> tuple[str, int, str]:
        thing = pick(parts["things"])
        sentiment, opposite = rng.permutation(["good", "bad"])
        sentiments = [sentiment, sentiment, opposite] if rng.random() < _MIXED else [sentiment] * rng.integers(1, 3)
        opinions = [sentence(parts[opinion]["sentences"], thing, opinion) for opinion in rng.permutation(sentiments)]
        opening = sentence(parts["people" if rng.random() < _WITH_PEOPLE else "openings"], thing)
        aside = [sentence(parts["asides"], thing)] if rng.random() < 0.5 else []
        liked = (sentiment == "good") != (rng.random() < _MISRATED)
        rating = rng.integers(5, 11) if liked else rng.integers(1, 5)
        return " ".join([opening, *opinions, *aside]), int(rating), pick(["app", "website"])

    return pd.DataFrame([review() for _ in range(rows)], columns=["review", "rating", "channel"])


def options() -> dict[str, Any]:
    """Return the demo's options for `audit`."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    table = reviews(3000).drop_duplicates("review")
    train = table[:1500]
    test = table[1500:]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=3))
    model.fit(train["review"], train["rating"] >= 5)
    return {
        "title": "Product reviews (synthetic, model-labelled): which are favorable?",
        "data": test,
        "train": train,
        "model": model,
        "text": "review",
        "label": "rating",
        "bins": {"rating": [5]},
        "protected": ["channel"],
    }
