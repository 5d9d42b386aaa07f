"""Which words does a score rest on, and is a ranking of them true to the model?

Word deletion is the leave-one-out of Li, Monroe and Jurafsky (2016). Comprehensiveness and sufficiency are those of
DeYoung et al. (2020), averaged over the same shares of the text. Each is a search over any score of a text.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.inputs.text.words import Words
from fourfold.models.engine import Search
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, as_objects

Score = Callable[[Predictions], Floats]
"""A number for each answer, such as the probability of the class that the whole text got."""
Frame = Callable[[str], str]
"""From a text to what the model is asked, such as a question set in its prompt."""
SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)


class Erased(NamedTuple):
    comprehensiveness: float
    """How far the score falls without the leading words. Higher is better."""
    sufficiency: float
    """How far it falls with those words alone. Lower is better; NaN where it was not asked for."""


def deletion(words: Words, score: Score, most: int, frame: Frame = str) -> Search[Floats]:
    """How far the score falls when each word is deleted.

    A text of over `most` words is deleted in that many runs of neighbours, which share their run's weight.
    """
    runs = np.array_split(np.arange(len(words)), min(len(words), most)) if len(words) else []
    scores = score((yield as_objects(map(frame, [words.text, *(words.without(run.tolist()) for run in runs)]))))
    sizes = [len(run) for run in runs]
    return np.repeat((scores[0] - scores[1:]) / sizes, sizes)


def erasure(
    words: Words,
    weights: Floats,
    score: Score,
    rng: np.random.Generator,
    shares: Sequence[float] = SHARES,
    frame: Frame = str,
    sufficiency: bool = True,
) -> Search[Erased]:
    """Tests weights by removing, and by keeping alone, each leading share of the words: always at least one.

    Ties fall at random, so equal weights are the random ranking to compare with.
    """
    ranked = np.lexsort((rng.random(len(words)), -weights)).tolist()
    leading = [ranked[: max(math.floor(share * len(words) + 1e-9), 1)] for share in shares]
    texts = [words.text, *map(words.without, leading), *map(words.only, leading if sufficiency else [])]
    scores = score((yield as_objects(map(frame, texts))))
    without, alone = np.split(scores[0] - scores[1:], [len(shares)])
    return Erased(float(without.mean()), float(alone.mean()) if sufficiency else math.nan)
