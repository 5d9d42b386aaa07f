"""Adversarial examples: confirming them, keeping each example's smallest, and storing one in the record.

A level is a position among a check's budgets, from the smallest up. Each budget allows all that the smaller ones do.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.confirm import Goal, ThreatModel, confirm_predictions
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.stats.arrays import Ints, Mask


@dataclass(frozen=True)
class AdversarialExample:
    """A perturbed input that is within a budget, and that meets the attacker's goal when the model is asked again."""

    level: int
    x: Any
    prediction: Predictions
    """The model's prediction for `x`, as a batch of one."""
    edits: dict[int, str] = field(default_factory=dict)
    """For an input that is made of tokens, the new token at each position that changed."""

    @property
    def decision(self) -> int:
        return int(self.prediction.decisions[0])

    def is_smaller_than(self, other: "AdversarialExample") -> bool:
        return (self.level, len(self.edits)) < (other.level, len(other.edits))


def confirm_candidates(
    engine: Engine,
    candidates: Mapping[int, Any],
    goals: Sequence[Goal],
    threat_model: Callable[[int, int], ThreatModel],
    levels: Sequence[int],
) -> dict[int, AdversarialExample]:
    """Return the candidates that the model confirms, each at the first of `levels` whose threat model allows it.

    The keys of `candidates` index `goals`. `threat_model` takes such a key and a level.
    """
    smallest_levels = {
        index: next((level for level in levels[:-1] if threat_model(index, level).contains(x)), levels[-1])
        for index, x in candidates.items()
    }
    threat_models = {index: threat_model(index, level) for index, level in smallest_levels.items()}
    return {
        index: AdversarialExample(smallest_levels[index], candidates[index], prediction)
        for index, prediction in confirm_predictions(engine, candidates, goals, threat_models).items()
    }


@dataclass
class AttackOutcome:
    """What became of each attacked example at each budget. One that is not broken or undecided counts as robust."""

    adversarial: dict[int, AdversarialExample]
    """The smallest found for each example. It breaks the example at its own level and at every larger one."""
    undecided: Mask
    """By level and example: the queries ran out, or the model did not repeat its prediction."""
    untested: Mask
    """By level and example: the attack left it out or had nothing to go by, so that withstanding it shows nothing."""
    unconfirmed: Mask
    """By example: the attack reported a success that the model did not confirm."""
    queries: Ints
    """By example, the queries spent, where the input kind reports them."""

    @staticmethod
    def empty(n_levels: int, n_examples: int) -> "AttackOutcome":
        shape = (n_levels, n_examples)
        return AttackOutcome(
            {}, np.zeros(shape, bool), np.zeros(shape, bool), np.zeros(n_examples, bool), np.zeros(n_examples, np.int64)
        )

    @staticmethod
    def merge(outcomes: Sequence["AttackOutcome"]) -> "AttackOutcome":
        """Return the worst case, example by example, of several attacks or of one attack's blocks of examples."""
        merged = AttackOutcome.empty(*outcomes[0].undecided.shape)
        merged.untested[:] = True
        for outcome in outcomes:
            merged.undecided |= outcome.undecided
            merged.untested &= outcome.untested
            merged.unconfirmed |= outcome.unconfirmed
            merged.queries += outcome.queries
        for outcome in outcomes:
            merged.add(outcome.adversarial)
        return merged

    @staticmethod
    def concatenate(outcomes: Sequence["AttackOutcome"]) -> "AttackOutcome":
        """Return the outcomes of separate sets of examples as one, in which each set follows the one before."""
        starts = accumulate((len(outcome.queries) for outcome in outcomes), initial=0)
        return AttackOutcome(
            adversarial={
                start + index: example
                for start, outcome in zip(starts, outcomes, strict=False)
                for index, example in outcome.adversarial.items()
            },
            undecided=np.hstack([outcome.undecided for outcome in outcomes]),
            untested=np.hstack([outcome.untested for outcome in outcomes]),
            unconfirmed=np.concatenate([outcome.unconfirmed for outcome in outcomes]),
            queries=np.concatenate([outcome.queries for outcome in outcomes]),
        )

    def add(self, adversarial: Mapping[int, AdversarialExample]) -> None:
        """Keep each example's smallest adversarial example, and of equals the one that it had."""
        for index, example in adversarial.items():
            if index not in self.adversarial or example.is_smaller_than(self.adversarial[index]):
                self.adversarial[index] = example
                self.undecided[example.level :, index] = False
                self.untested[example.level :, index] = False

    def broken(self, level: int) -> Mask:
        broken = np.zeros(self.undecided.shape[1], bool)
        broken[[index for index, example in self.adversarial.items() if example.level <= level]] = True
        return broken

    def strict(self) -> "AttackOutcome":
        """Return the outcome in which an untested example is undecided, and so does not count as robust."""
        return replace(self, undecided=self.undecided | self.untested)


class StoredExample(NamedTuple):
    """An adversarial example in the form in which its input kind stores it."""

    example_index: int
    adversarial: AdversarialExample
    before: dict[str, Scalar]
    """The clean input, by column."""
    after: dict[str, Scalar]
    params: dict[str, Scalar]


def to_counterexample(job: Job, examples: Examples, stored: StoredExample) -> Counterexample:
    """Return the record's entry, from which `fourfold replay` can put both inputs to a model again."""

    def written(prediction: Predictions) -> str:
        if prediction.output == "value":
            return str(float(prediction.scores[0, 0]))
        return job.bench.model.target.classes[int(prediction.decisions[0])]

    index = stored.example_index
    return Counterexample(
        row=int(examples.numbers[index]),
        before=stored.before,
        changes={column: value for column, value in stored.after.items() if value != stored.before[column]},
        decision_before=written(examples.answers[index : index + 1]),
        decision_after=written(stored.adversarial.prediction),
        params=stored.params,
    )
