"""The premise that each row's group is known, and not merely probable.

Cutting probabilities into bins, or counting each row in every group by its probability, mixes the groups. Gaps
shrink, so a pass means little, while a failure stands.
"""

import re
from collections.abc import Sequence

import polars as pl

from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.values import plain
from fourfold.data.words import mentions, word_list
from fourfold.errors import quote
from fourfold.record.premise import Premise, Scope

_ROUNDING = 0.021
_MIN_PEOPLE = 10
_MAX_STACKED = 12


def known_groups_premise(name: str, index: int, source: Source, roles: Roles, counts: pl.DataFrame) -> list[Premise]:
    """Return an open premise if this protected column, the `index`-th, gives groups by probability."""
    if roles.columns_of(name) != (name,):
        return []
    if _holds_probabilities(name, source, roles):
        sentence = f"Column {quote(name)} looks like the probability of belonging to a group, and bins of it hide gaps."
        question = f"Does {quote(name)} give each person's probability of being in a group?"
        answer = f"Add --group-probabilities NAME=GROUP:{name}, as in race=Black:p_black"
        if not _is_named_probability(name):
            answer += f", or --bins {name}=0.5 if it is a real share"
    elif roles.weight and _is_stacked(name, f"group{index}", source, roles.weight, counts):
        sentence = (
            f"Each person seems to have a row for every {quote(name)}, weighted by its probability in "
            f"{quote(roles.weight)}. Rates counted that way hide gaps."
        )
        question = f"Is {quote(roles.weight)} each person's probability of being in that group?"
        answer = (
            "Give each person one row, with a column for each group's probability, and name those columns with "
            "--group-probabilities in place of --protected and --weight"
        )
    else:
        return []
    premise = Premise(
        id="known_groups",
        status="open",
        sentence=sentence,
        question=question,
        setting="group_probabilities",
        answer=f"{answer}.",
        scope=[Scope(column=name)],
    )
    return [premise]


def _is_named_probability(name: str) -> bool:
    is_probability = mentions(name, word_list("groups", "probability"))
    return mentions(name, word_list("groups", "methods")) or (is_probability and _names_group(name))


def _names_group(name: str) -> bool:
    groups = word_list("groups", "names")
    run_together = any(len(group) > 4 and group in name.casefold() for group in groups)
    return run_together or mentions(name, groups)


def _holds_probabilities(name: str, source: Source, roles: Roles) -> bool:
    is_named = _is_named_probability(name)
    is_likely = name not in roles.bins and (_names_group(name) or mentions(name, word_list("groups", "probability")))
    if not (is_named or is_likely) or name in roles.categorical:
        return False
    values = plain(source.head(name)).drop_nulls()
    if not values.dtype.is_numeric() or values.n_unique() < 3:
        return False
    return values.is_between(0, 100 if is_named else 1).all()


def _is_stacked(name: str, key: str, source: Source, weight: str, counts: pl.DataFrame) -> bool:
    """Return whether each person seems to have one row per group, weighted by that group's probability."""
    weights = plain(source.head(weight)).cast(pl.Float64).fill_null(0.0)
    groups = counts[key].n_unique()
    if not (2 <= groups <= _MAX_STACKED and weights.is_between(0, 1).all() and weights.n_unique() > 2):
        return False
    if _is_named_probability(weight) or re.fullmatch("(?i)p|proba?|probability", weight):
        return True
    return _is_mirrored(key, counts) or _adds_up_in_runs(weights.to_list(), plain(source.head(name)).to_list())


def _is_mirrored(key: str, counts: pl.DataFrame) -> bool:
    """Return whether every group has the same rows, in any order, and a person's weights add up to 1."""
    outcomes = [name for name in counts.columns if name in ("truth", "decided0", "step")]
    cells = counts.group_by(key, *outcomes).agg(pl.sum("rows"))
    groups = counts[key].n_unique()
    is_same = (pl.len() == groups) & (pl.col("rows").n_unique() == 1)
    matches = cells.group_by(outcomes).agg(same=is_same) if outcomes else cells.select(same=is_same)
    people = int(counts["rows"].sum()) / groups
    weight_per_person = float(counts["weight"].sum()) / people
    return matches["same"].all() and people >= _MIN_PEOPLE and abs(weight_per_person - 1) < _ROUNDING / 4


def _adds_up_in_runs(weights: Sequence[float], groups: Sequence[object]) -> bool:
    """Return whether nearly all rows come in runs of different groups whose weights add up to 1."""
    runs = 0
    complete_runs = 0
    mixed_runs = 0
    total = 0.0
    seen: set[object] = set()
    for weight, group in zip(weights, groups, strict=True):
        if group in seen or total + weight > 1 + _ROUNDING:
            runs += 1
            complete_runs += abs(total - 1) <= _ROUNDING
            mixed_runs += len(seen) > 1
            total = 0.0
            seen = set()
        total += weight
        seen.add(group)
    return mixed_runs >= _MIN_PEOPLE and complete_runs >= 0.9 * runs
