"""The four attacks, each assembled from the same parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fourfold.checks.robustness.text import constraints, ranking
from fourfold.checks.robustness.text.candidates import (
    WORDNET,
    Synonyms,
    Typo,
    delete,
    insert,
    look_alike,
    neighbours,
    space,
    substitute,
    swap,
)
from fourfold.checks.robustness.text.constraints import Constraint, edits_within, same_class, similar
from fourfold.checks.robustness.text.ranking import Ranking
from fourfold.checks.robustness.text.search import TextThreatModel
from fourfold.checks.robustness.text.text import Text

Name = Literal["deepwordbug", "textbugger", "textfooler", "pwws"]
_LONGEST_WORD, _DRAWS = 40, 40


@dataclass(frozen=True)
class Recipe:
    words: str
    ranking: Ranking
    typos: Sequence[Typo] = ()
    """Each gives one random candidate a word."""
    inner: bool = False
    """Its typos spare a word's first and last letters, even under the paper's constraints."""
    synonyms: Synonyms | None = None
    constraints: Sequence[Constraint] = ()


RECIPES: dict[Name, Recipe] = {
    # Gao, Lanchantin, Soffa and Qi (2018), Black-box generation of adversarial text sequences to evade deep
    # learning classifiers.
    "deepwordbug": Recipe(
        "DeepWordBug",
        ranking.by_unknown,
        typos=[swap, substitute, delete, insert],
        constraints=[edits_within(30)],
    ),
    # Li, Ji, Du, Li and Wang (2019), TextBugger: generating adversarial text against real-world applications.
    "textbugger": Recipe(
        "TextBugger",
        ranking.by_deletion,
        typos=[space, delete, swap, look_alike],
        inner=True,
        synonyms=neighbours(5, stand_in_for="GloVe and for the Universal Sentence Encoder"),
        constraints=[similar(0.8)],
    ),
    # Jin, Jin, Zhou and Szolovits (2020), Is BERT really robust?
    "textfooler": Recipe(
        "TextFooler",
        ranking.by_deletion,
        synonyms=neighbours(50, stand_in_for="the counter-fitted vectors and for the Universal Sentence Encoder"),
        constraints=[same_class, similar(0.88)],
    ),
    # Ren, Deng, He and Che (2019), Generating natural language adversarial examples through probability weighted
    # word saliency.
    "pwws": Recipe(
        "PWWS",
        ranking.by_weighted_saliency,
        synonyms=WORDNET,
    ),
}


def room_for(recipe: Recipe, text: Text, keep_meaning: bool, share: float, rng: np.random.Generator) -> TextThreatModel:
    """One word may always change, or a short text could not be attacked at all."""
    candidates = {}
    for at, word in enumerate(text.lower):
        if constraints.is_stop_word(text, at) or (keep_meaning and constraints.carries_fact(text, at)):
            continue
        if not 1 < len(word) <= _LONGEST_WORD or not any(map(str.isalnum, word)):
            continue
        found = [*_typos(recipe, word, keep_meaning, rng), *_synonyms(recipe, text, at, keep_meaning)]
        found = [new for new in dict.fromkeys(found) if new != word]
        if found := [new for new in found if all(holds(text, {at: new}) for holds in recipe.constraints)]:
            candidates[at] = found
    return TextThreatModel(text, candidates, max(int(share * len(text) + 1e-9), 1), recipe.constraints)


def many_typos(recipe: Recipe, word: str, keep_meaning: bool, rng: np.random.Generator) -> list[str]:
    """Of the same kinds and under the same guards, for a search that can choose among them without asking."""
    places = (rng.permutation(_places(recipe, word, keep_meaning)).tolist() * _DRAWS)[:_DRAWS]
    made = dict.fromkeys(new for typo in recipe.typos for new in typo(word, places, rng))
    return [new for new in made if new != word and (not keep_meaning or constraints.readable(new))]


def _places(recipe: Recipe, word: str, keep_meaning: bool) -> range:
    spared = int(recipe.inner)
    return constraints.inner_places(word) if keep_meaning else range(spared, len(word) - spared)


def _typos(recipe: Recipe, word: str, keep_meaning: bool, rng: np.random.Generator) -> Iterator[str]:
    places = _places(recipe, word, keep_meaning)
    for typo in recipe.typos:
        made = typo(word, rng.permutation(places).tolist(), rng)
        if new := next((new for new in made if new != word and (not keep_meaning or constraints.readable(new))), None):
            yield new


def _synonyms(recipe: Recipe, text: Text, at: int, keep_meaning: bool) -> Iterator[str]:
    if recipe.synonyms and keep_meaning:
        yield from constraints.same_sense(text, at, recipe.synonyms)
    elif recipe.synonyms:
        yield from recipe.synonyms.loose(text.lower[at])
