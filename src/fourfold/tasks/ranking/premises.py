"""What an audit of a ranking takes its columns to mean: which end is the top, and whether that is a good place."""

from collections.abc import Sequence

import numpy as np

from fourfold.core.settings import Settings
from fourfold.data.polarity import BAD, GOOD, is_named_rank, polarity
from fourfold.data.roles import Roles
from fourfold.data.values import key
from fourfold.errors import InputError, listing, quote
from fourfold.record.basis import Undefined
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA
from fourfold.tasks.ranking.estimators import clustered_mean
from fourfold.tasks.ranking.lists import DEFAULT_TOP, Lists, Reading

FAIRNESS = [Scope(check="fairness.*")]
_CHECKS_THAT_A_CONSTANT_PASSES = [*FAIRNESS, Scope(check="robustness.*"), Scope(check="explainability.*")]
_MIN_COMPETING = 0.5
"""The least share of the top places that must be won against other rows."""
_MIN_RANK_LIKE = 0.8


def top_is_good(settings: Settings, roles: Roles, is_rank: bool) -> tuple[bool, Premise]:
    """Return whether the first places are good for those in them, as they are not in a queue of suspected frauds."""
    if settings.favorable:
        given = [key(value) for value in settings.favorable]
        if given not in (["top"], ["bottom"]):
            raise InputError(
                f"--favorable {listing(settings.favorable)} names no end of a list; write top or bottom, and name a "
                "relevant value of --label with --positive"
            )
        sentence = f"The {given[0]} of a list counts as good for the person, as was given."
        return given == ["top"], Premise(id="favorable", status="given", sentence=sentence, setting="favorable")
    clues = [(roles.label, polarity(roles.label or "") if roles.positive is None else 0)]
    if roles.score and not is_rank and settings.model is None:
        clues.append((roles.score, polarity(roles.score) * (-1 if settings.score_order == "lower" else 1)))
    column, sign = next(((name, sign) for name, sign in clues if sign), (None, GOOD))
    clue = f", going by the name of {quote(column)}" if sign == BAD else ""
    # The gates are the same from either side, so the reading decides only who is said to be worse off.
    return sign != BAD, Premise(
        id="favorable",
        status="tested" if column else "immaterial",
        sentence=f"The top of a list is read as {'bad' if sign == BAD else 'good'} for the person{clue}.",
        question="Is it good or bad for a person to be at the top of a list?",
        setting="favorable",
        answer="--favorable top or --favorable bottom",
        stated=True,
        scope=FAIRNESS,
    )


def gain_over_chance(lists: Lists, top: str) -> int | None:
    """Return 1 if the order is clearly better than a random one, -1 if worse, 0 if neither, and None with no labels."""
    if top not in lists.ndcg:
        return None
    judged = lists[lists.judged_queries(top)]
    gain = clustered_mean(judged.ndcg[top] - judged.ndcg_by_chance[top], judged.query, judged.people)
    if isinstance(gain, Undefined):
        return 0
    _, low, high = gain.interval(ALPHA)
    return int(low > 1e-9) - int(high < -1e-9)


def direction_premise(settings: Settings, roles: Roles, is_rank: bool, doubt: str | None, gain: int | None) -> Premise:
    """Return the premise of which values come first. `doubt` is any reason, but the labels, to think it the others."""
    subject = "the model's score" if settings.model is not None else quote(roles.score)
    order = settings.score_order or ("lower" if is_rank else "higher")
    sentence = f"The {'lowest' if order == 'lower' else 'highest'} value of {subject} is read as the top of its list."
    if settings.score_order:
        return Premise(id="score_direction", status="given", sentence=sentence, setting="score_order")
    if gain == -1:
        doubt = f"With the {order} values of {subject} first, the lists fit {quote(roles.label)} worse than chance."
    elif gain == 1 or doubt is None:
        status = "given" if is_rank and not gain else "tested"
        return Premise(id="score_direction", status=status, sentence=sentence, setting="score_order", stated=not gain)
    return Premise(
        id="score_direction",
        status="open",
        sentence=doubt,
        question=f"Do the lower or the higher values of {subject} come first?",
        setting="score_order",
        answer="--score-order lower or --score-order higher",
        explains_failure=True,
    )


def doubt_about_scores(column: str, scores: Floats, query: Ints) -> str | None:
    """Return why the lowest of these scores may come first, if there is a reason."""
    is_scored = ~np.isnan(scores)
    scores = scores[is_scored]
    query = query[is_scored]
    rows = np.bincount(query)
    are_small_integers = np.bincount(query, (scores % 1 == 0) & (scores >= 0) & (scores <= rows[query])) == rows
    _, distinct = np.unique(np.column_stack([query, scores]), axis=0, return_index=True)
    are_distinct = np.bincount(query[distinct], minlength=len(rows)) >= _MIN_RANK_LIKE * rows
    if is_named_rank(column) or rows[are_small_integers & are_distinct].sum() >= _MIN_RANK_LIKE * len(scores):
        return f"Column {quote(column)} looks like ranks, of which the lowest usually comes first."
    if polarity(column) == BAD or any(word in column.lower() for word in ("distance", "cost", "loss", "penalty")):
        return f"The name of {quote(column)} suggests that its lowest value may come first."
    return None


def decides_premise(lists: Lists, reading: Reading, gain: int | None, label: str | None) -> Premise:
    """Return the premise that the top leaves someone out, and that the order is better than a random one."""
    premise = Premise(id="decides", status="open", sentence="", scope=_CHECKS_THAT_A_CONSTANT_PASSES)
    doubts = [_doubt_about_top(lists, top) for top in reading.tops]
    if all(doubts):
        question = "How many of the first places count, and does the table also hold those who missed them?"
        answer = "Give a smaller --top, or add the rows of those who were ranked lower or not shown."
        return premise.model_copy(
            update={"sentence": doubts[0], "question": question, "setting": "top", "answer": answer}
        )
    if gain == 0:
        sentence = f"The lists are not shown to fit {quote(label)} better than a random order does."
        question = "Is this the order that is really shown, and is relevance read rightly?"
        answer = "Check --label, or audit more queries."
        return premise.model_copy(
            update={"sentence": sentence, "question": question, "setting": "label", "answer": answer}
        )
    return Premise(id="decides", status="tested", sentence="The top of a list leaves some of its rows out.")


def _doubt_about_top(lists: Lists, top: str) -> str | None:
    selected = lists.places.selected(top)
    if not selected.any():
        return f"No row is in the top {top} of its list, so no gap can show."
    lowest = np.ones(lists.query.max() + 1)
    np.minimum.at(lowest, lists.query, selected)
    competing = float((selected - lowest[lists.query]).sum() / selected.sum())
    if competing >= _MIN_COMPETING:
        return None
    return (
        f"Of the places in the top {top}, {1 - competing:.0%} leave nobody out, since the lists are no longer than "
        "that or their rows all tie, so hardly any gap can show."
    )


def top_premise() -> Premise:
    """Return the premise of an audit that was not told how many places count. Findings carry smaller tops for it."""
    return Premise(
        id="top",
        status="immaterial",
        sentence=f"The first {DEFAULT_TOP} places of each list are taken to be those that count.",
        question="How many of the first places are seen or shortlisted?",
        setting="top",
        answer="--top K",
        stated=True,
        scope=FAIRNESS,
        settled_by="no_failure",
    )


def blanks_premise(column: str | None, blanks: int, is_in_doubt: bool, is_given: bool) -> Premise:
    """Return the premise that rows with no rank or score came after all the others."""
    sentence = f"The {blanks:,} rows with no {quote(column)} count as not shown."
    if not is_in_doubt:
        status = "given" if is_given else "tested"
        return Premise(id="missing_decisions", status=status, sentence=sentence, setting="blank_decision", stated=True)
    return Premise(
        id="missing_decisions",
        status="immaterial",
        sentence=sentence,
        question=f"Were the rows with no {quote(column)} passed over, or did they never compete?",
        setting="blank_decision",
        answer="--blank-decision last if they were passed over, or --blank-decision skip",
        stated=True,
        scope=FAIRNESS,
        explains_failure=True,
        settled_by="all_pass",
    )


def searchers_premise(columns: Sequence[str], has_relevance: bool) -> Premise:
    verb = "is" if len(columns) == 1 else "are"
    sentence = f"{listing(columns)} {verb} the same throughout each query, and so taken to describe those who search."
    if not has_relevance:
        sentence += " Its groups never compete, and their results cannot be compared without each row's relevance."
    return Premise(id="searchers", status="tested", sentence=sentence, stated=True)


def gaps_premise(column: str | None, share: float) -> Premise:
    sentence = (
        f"In {share:.0%} of the lists {quote(column)} skips places, which count as held by rows that are not here."
    )
    return Premise(id="rank_gaps", status="tested", sentence=sentence, setting="rank", stated=True)


def whole_lists_premise(cut_at: int) -> Premise:
    """Return the premise that nobody is missing from the end of the lists.

    A ranker that drops half of a group and orders the rest fairly shows no gap in its tops, so they cannot clear it.
    """
    return Premise(
        id="whole_lists",
        status="open",
        sentence=f"Many lists end at place {cut_at:,}, so only their tops may have been logged. Those cannot show who "
        "was kept out of them.",
        question="Does the table hold everyone who competed in each query?",
        setting="whole_lists",
        answer="Add --whole-lists if it does. Otherwise add the others' rows, with an empty rank.",
        scope=[Scope(check="fairness.groups", metrics=["*_rate_ratio", "four_fifths_ratio", "exposure_ratio"])],
    )
