"""A profile of the audited texts: their classes, their lengths and their frequent words."""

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
_MAX_WORDS = 8
_MAX_CLASSES = 20
_MAX_SERIES = 4
_MAX_BARS = 20


def profile(texts: Items, classes: Sequence[str | None] | None, total: int) -> list[Evidence]:
    """Return a table and a histogram of a random sample of the `total` texts. `classes` holds any labels' names."""
    lengths = np.array([len(split(text)) for text in texts])
    labels = np.array(classes or [], object)
    commonest = Counter(name for name in labels if name is not None).most_common(_MAX_CLASSES)
    class_members = {name: labels == name for name, _ in commonest}
    is_english = looks_english([text[:2000] for text in texts[:: len(texts) // 500 + 1]])
    stop_words = function_words() if is_english else frozenset[str]()
    words_of = {text: {word for word in split(text.lower()).words if word[0].isalpha()} - stop_words for text in texts}
    rows: list[list[Scalar]] = []
    for name, members in [("all", np.ones(len(texts), bool)), *class_members.items()]:
        frequent = _frequent_words([words_of[text] for text in set(texts[members])])
        rows.append([name, int(members.sum()), round(float(np.median(lengths[members]))), frequent])
    wordless = int((lengths == 0).sum())
    repeats = len(texts) - len(words_of)
    caption = [
        f"Of {len(texts):,} texts among the {total:,} rows." if len(texts) < total else "",
        f"A word is listed if at least {SHARED_BY} different texts hold it, with the share that do.",
        'Words such as "the" are left out.' if is_english else "The texts do not look English.",
        f"{wordless:,} texts have no words." if wordless else "",
        f"{repeats:,} texts repeat another." if repeats else "",
    ]
    table = Table(
        title="The texts",
        caption=" ".join(filter(None, caption)),
        columns=["Class", "Texts", "Median words", "Frequent words"],
        rows=rows,
        about_data=True,
    )
    series = {"Texts": lengths}
    if 0 < len(class_members) <= _MAX_SERIES:
        series = {name: lengths[members] for name, members in class_members.items()}
    return [table, _histogram(lengths, series)]


def _frequent_words(texts: Sequence[set[str]]) -> str:
    counts = Counter(word for words in texts for word in words)
    shared = sorted((-count, word) for word, count in counts.items() if count >= SHARED_BY)[:_MAX_WORDS]
    return ", ".join(f"{word} ({-count / len(texts):.0%})" for count, word in shared) or "none"


def _histogram(lengths: Ints, series: dict[str, Ints]) -> Histogram:
    # One very long text would squeeze the rest into the first bar.
    step = int(np.quantile(lengths, 0.99, method="lower")) // _MAX_BARS + 1
    bars = min(int(lengths.max()) // step + 1, _MAX_BARS)
    counts = {
        name: np.bincount(np.minimum(values // step, bars - 1), minlength=bars) for name, values in series.items()
    }
    return Histogram(
        title="Lengths of the texts",
        caption="The last bar holds all longer texts too.",
        x=Axis(title="Words"),
        edges=[float(step * index) for index in range(bars + 1)],
        series=[Counts(name=name, counts=values.tolist()) for name, values in counts.items()],
        about_data=True,
    )
