"""What the texts are like: their classes, their lengths and their frequent words."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fourfold.inputs.text.space import function_words, looks_english
from fourfold.inputs.text.words import split
from fourfold.record.base import Scalar
from fourfold.record.evidence import Axis, Counts, Evidence, Histogram, Table
from fourfold.stats.arrays import Ints, Items

SHARED_BY = 20
"""A word is shown only if this many different texts hold it, so that it gives no one text away."""
_MAX_WORDS, _MAX_CLASSES, _MAX_SERIES, _BARS = 8, 20, 4, 20


def profile(texts: Items, classes: Sequence[str | None] | None, total: int) -> list[Evidence]:
    """Of a random sample of the `total` rows' texts, each with its class's name where there are labels."""
    lengths, named = np.array([len(split(text)) for text in texts]), np.array(classes or [], object)
    common = Counter(name for name in named if name is not None).most_common(_MAX_CLASSES)
    parts = {name: named == name for name, _ in common}
    english = looks_english([text[:2000] for text in texts[:: len(texts) // 500 + 1]])
    dull = function_words() if english else frozenset[str]()
    held = {text: {word for word in split(text.lower()).words if word[0].isalpha()} - dull for text in texts}
    rows: list[list[Scalar]] = []
    for name, members in [("all", np.ones(len(texts), bool)), *parts.items()]:
        frequent = _frequent([held[text] for text in set(texts[members])])
        rows.append([name, int(members.sum()), round(float(np.median(lengths[members]))), frequent])
    caption = [
        f"Of {len(texts):,} texts among the {total:,} rows." if len(texts) < total else "",
        f"A word is listed if at least {SHARED_BY} different texts hold it, with the share that do.",
        'Words such as "the" are left out.' if english else "The texts do not look English.",
        f"{wordless:,} texts have no words." if (wordless := int((lengths == 0).sum())) else "",
        f"{repeats:,} texts repeat another." if (repeats := len(texts) - len(held)) else "",
    ]
    table = Table(
        title="The texts",
        caption=" ".join(filter(None, caption)),
        columns=["Class", "Texts", "Median words", "Frequent words"],
        rows=rows,
        about_data=True,
    )
    by_class = {name: lengths[members] for name, members in parts.items()}
    return [table, _histogram(lengths, by_class if 0 < len(parts) <= _MAX_SERIES else {"Texts": lengths})]


def _frequent(texts: Sequence[set[str]]) -> str:
    counts = Counter(word for words in texts for word in words)
    shared = sorted((-count, word) for word, count in counts.items() if count >= SHARED_BY)[:_MAX_WORDS]
    return ", ".join(f"{word} ({-count / len(texts):.0%})" for count, word in shared) or "none"


def _histogram(lengths: Ints, series: dict[str, Ints]) -> Histogram:
    # One very long text would squeeze the rest into the first bar.
    step = int(np.quantile(lengths, 0.99, method="lower")) // _BARS + 1
    bars = min(int(lengths.max()) // step + 1, _BARS)
    counts = {name: np.bincount(np.minimum(own // step, bars - 1), minlength=bars) for name, own in series.items()}
    return Histogram(
        title="Lengths of the texts",
        caption="The last bar holds all longer texts too.",
        x=Axis(title="Words"),
        edges=[float(step * place) for place in range(bars + 1)],
        series=[Counts(name=name, counts=own.tolist()) for name, own in counts.items()],
        about_data=True,
    )
