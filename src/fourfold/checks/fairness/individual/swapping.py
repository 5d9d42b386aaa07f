"""The counterfactuals of a text: the same text with each other identity term.

A text and its counterfactuals are a family. Here are the options, the families and the queries that the checks of
text classifiers and of language models share.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fourfold.checks.confirm import beyond_noise, goals_for
from fourfold.checks.fairness.individual.trial import Flips, differ
from fourfold.core.check import Options, Several
from fourfold.core.job import Job, Skip
from fourfold.inputs.text.identity import is_english
from fourfold.inputs.text.identity_families import Family, TextFamilies, from_templates, from_texts
from fourfold.inputs.text.identity_terms import Identity, load_identities, packaged
from fourfold.inputs.text.space import NOT_ENGLISH, TextSpace
from fourfold.models.engine import Engine
from fourfold.models.memo import bypassing_memo
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import as_objects

ENGLISH_ONLY = "The terms are English and few, and a word in doubt is left alone, so some mentions go unseen."
CONSTANT = "every built-in sentence gets the same answer, whoever is in it, which shows nothing"
_NAME_SAMPLE_SIZE = 200
_MIN_SHARE_WITH_NAME = 0.1
_MIN_QUERIES = 150
_MIN_TEMPLATES = 12
Families = dict[str, list[Family]]
"""The families of texts, by attribute."""


class SwapOptions(Options):
    attributes: Several[str] = []
    """Whose terms to swap: gender, race, religion, sexuality, age, disability, name or your own. By default, all."""
    terms: Path | None = None
    """A TOML file of identity terms to add to the built-in ones."""


def identities_for(job: Job, options: SwapOptions) -> dict[str, Identity]:
    """Return, by attribute, the identity terms that can be swapped in these texts. Raise `Skip` if none can."""
    identities = load_identities(options.terms, options.attributes)
    texts = job.bench.examples.x
    if job.bench.of(TextSpace).english or is_english(texts.tolist()):
        return identities
    # Names need no grammar, so they can be swapped in a list of keywords or in another language.
    if "name" in identities:
        names = {"name": identities["name"]}
        sample = range(0, len(texts), len(texts) // _NAME_SAMPLE_SIZE + 1)
        with_name = from_texts(texts, sample, names, len(sample))["name"].families
        if len(with_name) >= _MIN_SHARE_WITH_NAME * len(sample):
            return names
    raise Skip(f"its identity terms and grammar are English, and {NOT_ENGLISH}")


def is_constant(predictions: Predictions, tolerance: float) -> bool:
    """Return whether all these texts get one prediction, in which case no swap among them could have shown."""
    if predictions.output == "value":
        return bool(np.ptp(predictions.scores) <= tolerance)
    return bool((predictions.decisions == predictions.decisions[0]).all())


def affordable_families(job: Job, mentions_of: Mapping[str, TextFamilies], share: float) -> Families:
    """Return as many families as this share of the effort allows. One cap for all attributes keeps rare mentions."""
    by_attribute = {attribute: mentions.families for attribute, mentions in mentions_of.items() if mentions.families}
    costs = np.zeros(max(map(len, by_attribute.values()), default=0), np.int64)
    for families in by_attribute.values():
        costs[: len(families)] += np.array([len(family.texts) for family in families], np.int64)
    budget = job.afford(int(costs.sum()), 1 / share, _MIN_QUERIES)
    cap = max(int((costs.cumsum() <= budget).sum()), 1)
    return {attribute: families[:cap] for attribute, families in by_attribute.items()}


def template_families(job: Job, identities: Mapping[str, Identity], share: float) -> Families:
    """Return the built-in sentences: all, or as many as this share of the effort allows, chosen at random."""
    templates = packaged("templates")["sentences"]
    templates = [templates[index] for index in job.shared_rng("identity templates").permutation(len(templates))]
    by_attribute = {
        attribute: families
        for attribute, identity in identities.items()
        if (families := from_templates(templates, identity))
    }
    queries_per_template = max(sum(len(families[0].texts) for families in by_attribute.values()), 1)
    cap = job.afford(len(templates), queries_per_template / share, _MIN_TEMPLATES)
    return {attribute: families[:cap] for attribute, families in by_attribute.items()}


def count_texts(by_attribute: Families) -> int:
    return sum(len(family.texts) for families in by_attribute.values() for family in families)


def predict(
    engine: Engine, families: Sequence[Family], advance: Callable[[int], object] = lambda done: None
) -> list[Predictions]:
    """Return the predictions for each family's texts."""
    predictions = engine.ask(as_objects(text for family in families for text in family.texts.values()), advance)
    offsets = accumulate((len(family.texts) for family in families), initial=0)
    return [predictions[start:stop] for start, stop in pairwise(offsets)]


class _TextPair(NamedTuple):
    """A family's first text, and a counterfactual whose prediction differs."""

    family: int
    texts: tuple[str, str]
    predictions: Predictions
    distance: float


def find_flips(
    engine: Engine, families: Sequence[Family], predictions: Sequence[Predictions], tolerance: float
) -> Flips:
    """Return the confirmed flips, those whose predictions lie farthest apart first.

    A family has one flip at most: its first text with the farthest counterfactual whose prediction differs.
    """
    candidates = []
    for index, (family, of_family) in enumerate(zip(families, predictions, strict=True)):
        changed = differ(of_family[:1], of_family, tolerance)
        if changed.any():
            distances = np.abs(of_family.probabilities - of_family.probabilities[0]).max(axis=1)
            farthest = int(np.where(changed, distances, -1).argmax())
            texts = list(family.texts.values())
            pair_texts = texts[0], texts[farthest]
            candidates.append(_TextPair(index, pair_texts, of_family[[0, farthest]], float(distances[farthest])))
    confirmed = sorted(_confirm(engine, candidates, tolerance), key=lambda pair: -pair.distance)
    return Flips(
        origins=np.array([pair.family for pair in confirmed], np.int64),
        originals=as_objects(pair.texts[0] for pair in confirmed),
        counterfactuals=as_objects(pair.texts[1] for pair in confirmed),
        predictions=[(pair.predictions[:1], pair.predictions[1:]) for pair in confirmed],
        unconfirmed=len(candidates) - len(confirmed),
    )


def _confirm(engine: Engine, candidates: list[_TextPair], tolerance: float) -> list[_TextPair]:
    """Return the pairs that get the same two decisions again, and that a random model's noise does not explain."""
    if not candidates:
        return []
    with bypassing_memo():
        again = engine.ask(as_objects(text for pair in candidates for text in pair.texts))
    repeated = []
    for index, pair in enumerate(candidates):
        predictions = again[2 * index : 2 * index + 2]
        still_differ = differ(predictions[:1], predictions[1:], tolerance)[0]
        if still_differ and (predictions.decisions == pair.predictions.decisions).all():
            repeated.append(pair._replace(predictions=predictions))
    if not repeated:
        return []
    goals = [goals_for(pair.predictions[:1], tolerance)[0] for pair in repeated]
    steady = beyond_noise(engine, as_objects(pair.texts[1] for pair in repeated), goals)
    return [pair for pair, is_steady in zip(repeated, steady, strict=True) if is_steady]
