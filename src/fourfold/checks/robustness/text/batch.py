"""One recipe on a batch of texts. Each text is a search of its own, and the engine runs the searches side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.robustness.attacks.text.recipes import Recipe
from fourfold.checks.robustness.attacks.text.scorer import TextScorer
from fourfold.checks.robustness.attacks.text.search import black_box_search, gradient_search, undo_needless_edits
from fourfold.checks.robustness.attacks.text.surrogate import RidgeSurrogate
from fourfold.checks.robustness.attacks.text.word_gradients import WordGradients
from fourfold.checks.robustness.epsilon_search import Attack, AttackBatch, AttackRunner
from fourfold.checks.robustness.text.threat_model import AttackedText, Edits, TextThreatModel
from fourfold.models.engine import GRADIENT_QUERIES, Search
from fourfold.stats.arrays import Ints

Guide = Mapping[int, WordGradients] | RidgeSurrogate | None
"""What orders the first tries: each text's gradient, or else a surrogate. None leaves only the paper's search."""


@dataclass(frozen=True)
class TextAttackContext:
    """What all the attacks on texts share."""

    runner: AttackRunner
    keep_meaning: bool
    max_share: float
    """The share of a text's words that may change."""
    max_queries: int
    stop_after_gradient: bool
    """Whether an attack of typos alone ends with the gradient's tries, which choose among far more than the paper's."""
    advance: Callable[[int], object]


class _ProposedEdits(NamedTuple):
    """The threat model of a search that has ended: a text counts if the edits are allowed and do produce it."""

    threat_model: TextThreatModel
    edits: Edits

    def contains(self, text: Any) -> bool:
        return self.threat_model.allows(self.edits) and text == self.threat_model.text.edited(self.edits)


class TextAttackBatch(AttackBatch[Recipe]):
    """Texts under one recipe. There is one budget, the share of a text's words that may change."""

    def __init__(self, context: TextAttackContext, guide: Guide, indices: Ints, levels: Ints) -> None:
        super().__init__(context.runner, indices, levels)
        self._context = context
        self._guide = guide
        self._threat_models: list[TextThreatModel] = []
        self._edits: dict[int, Edits] = {}

    def threat_model(self, row: int, level: int) -> _ProposedEdits:
        return _ProposedEdits(self._threat_models[row], self._edits[row])

    def run(self, attack: Attack[Recipe]) -> None:
        context = self._context
        examples = self.runner.examples
        recipe = attack.run
        scorers = {}
        for row, index in enumerate(self.indices.tolist()):
            text = AttackedText(examples.x[index])
            threat_model = recipe.threat_model(text, context.keep_meaning, context.max_share, self._rng(row))
            self._threat_models.append(threat_model)
            if threat_model.candidates:
                scorers[row] = TextScorer(text, self.goals[row], examples.answers[index : index + 1])
            else:
                self.blind[row] = True
        context.advance(int(self.blind.sum()))

        # The attacks share a text's gradient, but each is charged what it would cost alone.
        gradient_queries = GRADIENT_QUERIES if isinstance(self._guide, Mapping) else 0
        searches = (self._search(recipe, row, scorer) for row, scorer in scorers.items())
        ended = self.runner.engine.run(searches, context.max_queries - gradient_queries, context.advance)
        for row, end in zip(scorers, ended, strict=True):
            self.queries[row] = gradient_queries + end.queries
            self.cut_short[row] = not end.finished
            if end.result:
                self._edits[row] = end.result
        if context.keep_meaning or self._guide is not None:
            # The gradient's swaps are taken two at a time, so it is the last that is most often needless.
            self._undo_needless_edits(scorers, 1 if gradient_queries and not context.keep_meaning else None)

        texts = {row: self._threat_models[row].text.edited(edits) for row, edits in self._edits.items()}
        self.unconfirmed[self.confirm(texts, [0])] = True
        for row, example in self.adversarial.items():
            self.adversarial[row] = replace(example, edits=dict(self._edits[row]))

    def _search(self, recipe: Recipe, row: int, scorer: TextScorer) -> Search[Edits | None]:
        threat_model = self._threat_models[row]
        if not isinstance(self._guide, Mapping):
            support = partial(self._guide.support, goal=self.goals[row]) if self._guide else None
            return black_box_search(threat_model, scorer, recipe.ranking, support)
        rng = self._rng(row, 1)

        def candidates(position: int) -> list[str]:
            typos = recipe.many_typos(threat_model.text.lower[position], self._context.keep_meaning, rng)
            return list(dict.fromkeys([*threat_model.candidates[position], *typos]))

        swaps = self._guide[int(self.indices[row])].best_swaps(threat_model.text, threat_model.candidates, candidates)
        self._threat_models[row] = threat_model.with_candidates(swaps)
        stop_early = self._context.stop_after_gradient and not recipe.synonyms
        return gradient_search(threat_model, scorer, recipe.ranking, swaps, stop_early)

    def _undo_needless_edits(self, scorers: Mapping[int, TextScorer], max_tries: int | None) -> None:
        searches = [
            undo_needless_edits(self._threat_models[row], scorers[row], edits, max_tries)
            for row, edits in self._edits.items()
        ]
        for row, end in zip(list(self._edits), self.runner.engine.run(searches), strict=True):
            self._edits[row] = end.result or self._edits[row]
            self.queries[row] += end.queries

    def _rng(self, row: int, *stream: int) -> np.random.Generator:
        """Return a generator that depends only on the text, so that an attack draws the same whatever else runs."""
        return np.random.default_rng([self.runner.seed, int(self.runner.examples.numbers[self.indices[row]]), *stream])
