"""The four published attacks, each a recipe of a word ranking, transformations and constraints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fourfold.checks.robustness.attacks.text import constraints
from fourfold.checks.robustness.attacks.text.constraints import (
    max_edit_distance,
    min_sentence_similarity,
    same_part_of_speech,
)
from fourfold.checks.robustness.attacks.text.ranking import WordRanking, by_deletion, by_unknown, by_weighted_saliency
from fourfold.checks.robustness.attacks.text.transformations import (
    WORDNET,
    Synonyms,
    Typo,
    delete_letter,
    embedding_neighbours,
    homoglyph,
    insert_letter,
    insert_space,
    substitute_letter,
    swap_letters,
)
from fourfold.checks.robustness.epsilon_search import Attack
from fourfold.checks.robustness.text.threat_model import AttackedText, Constraint, TextThreatModel

MAX_WORD_LENGTH = 40
TYPO_DRAWS = 40
"""How many typos of each kind a word gets where they can be scored without queries."""


@dataclass(frozen=True)
class Recipe:
    """The parts of one attack, which the shared greedy search runs."""

    ranking: WordRanking
    typos: Sequence[Typo] = ()
    """Each gives a word one random candidate."""
    inner_letters_only: bool = False
    """Its typos spare a word's first and last letters, even under the paper's constraints."""
    synonyms: Synonyms | None = None
    constraints: Sequence[Constraint] = ()

    def threat_model(
        self, text: AttackedText, keep_meaning: bool, max_share: float, rng: np.random.Generator
    ) -> TextThreatModel:
        """Return what this recipe may do to a text. One word may always change, for the sake of short texts."""
        candidates = {}
        for position, word in enumerate(text.lower):
            if constraints.is_stop_word(text, position) or (keep_meaning and constraints.carries_fact(text, position)):
                continue
            if not 1 < len(word) <= MAX_WORD_LENGTH or not any(map(str.isalnum, word)):
                continue
            proposed = [*self._typos(word, keep_meaning, rng), *self._synonyms(text, position, keep_meaning)]
            allowed = [
                new
                for new in dict.fromkeys(proposed)
                if new != word and all(constraint(text, {position: new}) for constraint in self.constraints)
            ]
            if allowed:
                candidates[position] = allowed
        return TextThreatModel(text, candidates, max(int(max_share * len(text) + 1e-9), 1), self.constraints)

    def many_typos(self, word: str, keep_meaning: bool, rng: np.random.Generator) -> list[str]:
        """Return more typos of the same kinds and under the same guards, for a search that can score them for free."""
        shuffled = rng.permutation(self._letter_positions(word, keep_meaning)).tolist()
        positions = (shuffled * TYPO_DRAWS)[:TYPO_DRAWS]
        typos = dict.fromkeys(typo for make_typos in self.typos for typo in make_typos(word, positions, rng))
        return [typo for typo in typos if _is_usable(typo, word, keep_meaning)]

    def _letter_positions(self, word: str, keep_meaning: bool) -> range:
        if keep_meaning:
            return constraints.inner_letters(word)
        return range(1, len(word) - 1) if self.inner_letters_only else range(len(word))

    def _typos(self, word: str, keep_meaning: bool, rng: np.random.Generator) -> Iterator[str]:
        positions = self._letter_positions(word, keep_meaning)
        for make_typos in self.typos:
            typos = make_typos(word, rng.permutation(positions).tolist(), rng)
            if first := next((typo for typo in typos if _is_usable(typo, word, keep_meaning)), None):
                yield first

    def _synonyms(self, text: AttackedText, position: int, keep_meaning: bool) -> Iterator[str]:
        if self.synonyms and keep_meaning:
            yield from constraints.same_sense(text, position, self.synonyms)
        elif self.synonyms:
            yield from self.synonyms.loose(text.lower[position])


def _is_usable(typo: str, word: str, keep_meaning: bool) -> bool:
    return typo != word and (not keep_meaning or constraints.is_harmless_typo(typo))


# Gao, Lanchantin, Soffa and Qi (2018), Black-box generation of adversarial text sequences to evade deep learning
# classifiers.
DEEPWORDBUG = Recipe(
    by_unknown,
    typos=[swap_letters, substitute_letter, delete_letter, insert_letter],
    constraints=[max_edit_distance(30)],
)
# Li, Ji, Du, Li and Wang (2019), TextBugger: generating adversarial text against real-world applications.
TEXTBUGGER = Recipe(
    by_deletion,
    typos=[insert_space, delete_letter, swap_letters, homoglyph],
    inner_letters_only=True,
    synonyms=embedding_neighbours(5, stand_in_for="GloVe and for the Universal Sentence Encoder"),
    constraints=[min_sentence_similarity(0.8)],
)
# Jin, Jin, Zhou and Szolovits (2020), Is BERT really robust?
TEXTFOOLER = Recipe(
    by_deletion,
    synonyms=embedding_neighbours(50, stand_in_for="the counter-fitted vectors and for the Universal Sentence Encoder"),
    constraints=[same_part_of_speech, min_sentence_similarity(0.88)],
)
# Ren, Deng, He and Che (2019), Generating natural language adversarial examples through probability weighted word
# saliency.
PWWS = Recipe(by_weighted_saliency, synonyms=WORDNET)

AttackName = Literal["deepwordbug", "textbugger", "textfooler", "pwws"]
ATTACKS = [
    Attack("deepwordbug", "DeepWordBug", DEEPWORDBUG),
    Attack("textbugger", "TextBugger", TEXTBUGGER),
    Attack("textfooler", "TextFooler", TEXTFOOLER),
    Attack("pwws", "PWWS", PWWS),
]
