"""The greedy search that every recipe shares. Each search returns edits that meet the goal, or None.

The papers rank every word and try every candidate, which takes many queries. Most texts break sooner, so likely edits
are tried first, in the order that the model's gradient or a surrogate gives. Only a text that withstands those gets
the paper's search.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from fourfold.checks.robustness.attacks.text.ranking import WordRanking
from fourfold.checks.robustness.attacks.text.scorer import TextScorer
from fourfold.checks.robustness.text.threat_model import Edits, TextThreatModel, WordCandidates, WordSwap
from fourfold.models.engine import Search

WordSupport = Callable[[str], float]
"""A guess at how much a word holds the model to its clean prediction."""
TRIES_PER_WORD = 4
RETRY_DELAY = 4
"""How many other words' first candidates come before a word's next one."""
MAX_EDITS_AT_ONCE = 30
MIN_GRADIENT_STEPS = 10


def black_box_search(
    threat_model: TextThreatModel, scorer: TextScorer, ranking: WordRanking, support: WordSupport | None
) -> Search[Edits | None]:
    """Try the edits that a surrogate favours, if there is one, and then the paper's search."""
    if support and (edits := (yield from _try_likely_edits(threat_model, scorer, _likeliest(threat_model, support)))):
        return edits
    return (yield from ranked_search(threat_model, scorer, ranking))


def gradient_search(
    threat_model: TextThreatModel, scorer: TextScorer, ranking: WordRanking, swaps: Sequence[WordSwap], stop_early: bool
) -> Search[Edits | None]:
    """Try the gradient's swaps, and then the paper's search. `stop_early` skips that if the swaps reach every word."""
    # The dearer the paper's search, the longer it is worth putting off.
    steps = max(MIN_GRADIENT_STEPS, sum(map(len, threat_model.candidates.values())) // TRIES_PER_WORD)
    if edits := (yield from _try_in_pairs(threat_model.with_candidates(swaps), scorer, swaps, steps)):
        return edits
    if stop_early and {swap.position for swap in swaps} == threat_model.candidates.keys():
        return None
    return (yield from ranked_search(threat_model, scorer, ranking))


def ranked_search(threat_model: TextThreatModel, scorer: TextScorer, ranking: WordRanking) -> Search[Edits | None]:
    """Run the papers' search: rank the words by importance, and swap each in turn for its best candidate."""
    importance = yield from ranking(scorer, threat_model.candidates)
    steps = list(threat_model.candidates.items())
    ranked = [steps[rank] for rank in np.argsort(-importance, kind="stable")]
    return (yield from greedy_search(threat_model, scorer, ranked, {}))


def greedy_search(
    threat_model: TextThreatModel,
    scorer: TextScorer,
    steps: Iterable[tuple[int, Sequence[str]]],
    start: Edits,
    accept_ties: bool = False,
) -> Search[Edits | None]:
    """At each step's position, keep the candidate that lowers the margin most, if any does. Stop at the first success.

    Once as many words have changed as may, a new edit takes the place of the least useful. With `accept_ties` an edit
    that does nothing is kept too, since a model that gives only labels shows no progress until its decision changes.
    """
    edits = dict(start)
    gains = dict.fromkeys(start, 0.0)
    margin = (yield from scorer.score_edits(start)).margin
    for position, words in steps:
        kept = dict(edits)
        if position not in kept and len(kept) == threat_model.max_edits:
            del kept[min(reversed(kept), key=gains.__getitem__)]
        trials = [trial for word in words if threat_model.allows(trial := kept | {position: word})]
        if not trials:
            continue
        scores = yield from scorer.score(map(threat_model.text.edited, trials))
        score, trial = min(zip(scores, trials, strict=True), key=lambda pair: (not pair[0].succeeded, pair[0].margin))
        if score.succeeded:
            return trial
        if score.margin < margin or (accept_ties and score.margin == margin):
            gain_given_up = sum(gains.pop(dropped) for dropped in edits.keys() - kept.keys())
            gains[position] = gains.get(position, 0.0) + gain_given_up + margin - score.margin
            edits = trial
            margin = score.margin
    return None


def undo_needless_edits(
    threat_model: TextThreatModel, scorer: TextScorer, edits: Edits, max_tries: int | None = None
) -> Search[Edits]:
    """Undo, one by one, the edits that the success does not need. The last made are tried first."""
    for position in list(edits)[::-1][:max_tries]:
        fewer = {other: word for other, word in edits.items() if other != position}
        if threat_model.allows(fewer) and (yield from scorer.score_edits(fewer)).succeeded:
            edits = fewer
    return edits


def _try_in_pairs(
    threat_model: TextThreatModel, scorer: TextScorer, swaps: Sequence[WordSwap], steps: int
) -> Search[Edits | None]:
    """Try the first swap alone and then two in each query, and keep those that lower the margin."""
    edits: Edits = {}
    margin = scorer.clean.margin
    waiting = list(swaps)
    for step in range(steps):
        if len(edits) == threat_model.max_edits:
            remaining = [(position, [word]) for position, word in waiting[: steps - step]]
            return (yield from greedy_search(threat_model, scorer, remaining, edits))
        added: dict[int, str] = {}
        for position, word in waiting:
            if position not in added and threat_model.allows({**edits, **added, position: word}):
                added[position] = word
                if len(added) == 2 or step == 0:
                    break
        if not added:
            break
        waiting = [swap for swap in waiting if swap not in added.items()]
        trial = {**edits, **added}
        score = yield from scorer.score_edits(trial)
        if score.succeeded:
            return trial
        if score.margin < margin:
            edits = trial
            margin = score.margin
    return None


def _likeliest(threat_model: TextThreatModel, support: WordSupport) -> WordCandidates:
    """Return a few candidates for each position, with both ordered by the support that they seem to take away."""
    best = {
        position: sorted(words, key=support)[:TRIES_PER_WORD] for position, words in threat_model.candidates.items()
    }

    def support_change(position: int) -> float:
        return support(best[position][0]) - 2 * support(threat_model.text.lower[position])

    return {position: best[position] for position in sorted(best, key=support_change)}


def _try_likely_edits(
    threat_model: TextThreatModel, scorer: TextScorer, likely: WordCandidates
) -> Search[Edits | None]:
    """Change as many words at once as may change, in a few ways, and then improve on the best one word at a time."""
    best: Edits = {}
    best_margin = scorer.clean.margin
    for attempt in range(TRIES_PER_WORD):
        edits: Edits = {}
        for position, words in islice(likely.items(), min(threat_model.max_edits, MAX_EDITS_AT_ONCE)):
            if threat_model.allows(more := {**edits, position: words[attempt % len(words)]}):
                edits = more
        score = yield from scorer.score_edits(edits)
        if score.succeeded:
            return edits
        if score.margin < best_margin:
            best = edits
            best_margin = score.margin
    # A word's second candidate waits for a few other words' first, since the surrogate may be wrong about the word.
    schedule = sorted(
        (rank + RETRY_DELAY * attempt, position, word)
        for rank, (position, words) in enumerate(likely.items())
        for attempt, word in enumerate(words)
    )
    steps = [(position, [word]) for _, position, word in schedule]
    return (yield from greedy_search(threat_model, scorer, steps, best, accept_ties=True))
