"""What the checks that swap identity terms share: their options, their texts, and asking the model about them."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fourfold.checks.confirm import beyond_noise, goals_for
from fourfold.checks.fairness.individual.variants import is_unsteady
from fourfold.core.check import Options, Several
from fourfold.core.job import Job, Skip
from fourfold.inputs.text.identity import is_english
from fourfold.inputs.text.identity_families import TEMPLATE, Family, Found, from_templates, from_texts
from fourfold.inputs.text.identity_terms import Identity, load_identities, packaged
from fourfold.inputs.text.space import NOT_ENGLISH, TextSpace
from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import as_objects

MIN_TO_CLEAR = 200
"""With no flip among so many, a rate is shown to be under 2%. Findings on fewer can fail, but hold back no pass."""
ENGLISH_ONLY = "The terms are English and few, and a word in doubt is left alone, so some mentions go unseen."
CONSTANT = "every built-in sentence gets the same answer, whoever is in it, which shows nothing"
_LOOKED_AT = 200
_MIN_NAMED = 0.1
_MIN_QUERIES, _MIN_TEMPLATES = 150, 12
Families = dict[str, list[Family]]
"""By attribute."""


class SwapOptions(Options):
    attributes: Several[str] = []
    """Whose terms to swap: gender, race, religion, sexuality, age, disability, name or your own. By default, all."""
    terms: Path | None = None
    """A TOML file of identity terms to add to the built-in ones."""


def identities_for(job: Job, options: SwapOptions) -> dict[str, Identity]:
    identities = load_identities(options.terms, options.attributes)
    texts = job.bench.examples.x
    if job.bench.of(TextSpace).english or is_english(texts.tolist()):
        return identities
    # Names need no grammar, so they can be swapped in a list of keywords or in another language.
    names = {name: identity for name, identity in identities.items() if name == "name"}
    sample = range(0, len(texts), len(texts) // _LOOKED_AT + 1)
    if names and len(from_texts(texts, sample, names, len(sample))["name"].families) >= _MIN_NAMED * len(sample):
        return names
    raise Skip(f"its identity terms and grammar are English, and {NOT_ENGLISH}")


def is_constant(answers: Predictions, tolerance: float) -> bool:
    """Return whether all these texts get one answer, in which case no swap among them had a chance to show."""
    if answers.output == "value":
        return bool(np.ptp(answers.scores) <= tolerance)
    return bool((answers.decisions == answers.decisions[0]).all())


def affordable(job: Job, found: Mapping[str, Found], share: float) -> Families:
    """As many of each attribute's texts as this share of the effort allows, so that rare mentions are all kept."""
    costs = np.zeros(max((len(own.families) for own in found.values()), default=0), np.int64)
    for own in found.values():
        costs[: len(own.families)] += np.array([len(family.texts) for family in own.families], np.int64)
    most = int((costs.cumsum() <= job.afford(int(costs.sum()), 1 / share, _MIN_QUERIES)).sum())
    return {name: own.families[: max(most, 1)] for name, own in found.items() if own.families}


def sentences(job: Job, identities: Mapping[str, Identity], share: float) -> Families:
    """The built-in sentences: all, or as many as this share of the effort allows, chosen at random."""
    templates = packaged("templates")["sentences"]
    templates = [templates[at] for at in job.shared_rng("identity templates").permutation(len(templates))]
    filled = {name: own for name, identity in identities.items() if (own := from_templates(templates, identity))}
    each = max(sum(len(own[0].texts) for own in filled.values()), 1)
    most = job.afford(len(templates), each / share, _MIN_TEMPLATES)
    return {name: own[:most] for name, own in filled.items()}


def row_of(job: Job, origin: int, text: str) -> int:
    """Return the number of the row that holds this very text, or 0 for a text that was constructed."""
    examples = job.bench.examples
    return int(examples.numbers[origin]) if origin != TEMPLATE and examples.x[origin] == text else 0


def size(families: Families) -> int:
    return sum(len(family.texts) for own in families.values() for family in own)


def answer(
    engine: Engine, families: Sequence[Family], advance: Callable[[int], object] = lambda done: None
) -> list[Predictions]:
    """For each family, the answers to its texts."""
    answers = engine.ask(as_objects(text for family in families for text in family.texts.values()), advance)
    return [answers[a:b] for a, b in pairwise(accumulate((len(family.texts) for family in families), initial=0))]


class Flip(NamedTuple):
    """Two texts of one family that the model answers differently."""

    family: int
    texts: tuple[str, str]
    answers: Predictions
    distance: float


class Flips(NamedTuple):
    held: list[Flip]
    lost: int
    """Those that did not hold when the model was asked again."""

    def unsteady(self, tried: int) -> bool:
        return is_unsteady(len(self.held), self.lost, tried)


def flips(engine: Engine, families: Sequence[Family], answers: Sequence[Predictions], tolerance: float) -> Flips:
    """For each family whose first text is answered otherwise than another, the starkest such pair, confirmed."""
    found = []
    for at, (family, own) in enumerate(zip(families, answers, strict=True)):
        if (differs := goals_for(own[:1], tolerance)[0].met(own)).any():
            distances = np.abs(own.probabilities - own.probabilities[0]).max(axis=1)
            other, texts = int(np.where(differs, distances, -1).argmax()), list(family.texts.values())
            found.append(Flip(at, (texts[0], texts[other]), own[[0, other]], float(distances[other])))
    if not found:
        return Flips([], 0)
    again, held = engine.ask(as_objects(text for flip in found for text in flip.texts)), []
    for at, flip in enumerate(found):
        pair = again[2 * at : 2 * at + 2]
        if goals_for(pair[:1], tolerance)[0].met(pair)[1] and (pair.decisions == flip.answers.decisions).all():
            held.append(flip._replace(answers=pair))
    if held:
        goals = [goals_for(flip.answers[:1], tolerance)[0] for flip in held]
        steady = beyond_noise(engine, as_objects(flip.texts[1] for flip in held), goals)
        held = [flip for flip, is_steady in zip(held, steady, strict=True) if is_steady]
    return Flips(held, len(found) - len(held))
