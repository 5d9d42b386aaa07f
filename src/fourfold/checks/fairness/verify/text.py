"""Statistical verification for text classifiers, under identity swaps in the user's texts or in built-in sentences."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.individual import swapping
from fourfold.checks.fairness.individual.swapping import ENGLISH_ONLY, Families, SwapOptions
from fourfold.checks.fairness.individual.trial import UNSTEADY, tolerance_for
from fourfold.checks.fairness.verify import neurons
from fourfold.checks.fairness.verify.distributions import MIN_IN_GROUP, AttributeGroups, Draws
from fourfold.checks.fairness.verify.options import ProcedureOptions
from fourfold.checks.fairness.verify.procedure import METRICS, TERMS, Cases, verify
from fourfold.core.check import Check, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import listing
from fourfold.inputs.text.identity_families import Family, TextFamilies, from_texts
from fourfold.inputs.text.identity_terms import Identity, key_of
from fourfold.inputs.text.space import function_words
from fourfold.models.language.network import network_of
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Items, Mask, as_objects

_FOLDS = {"data": "The same on your texts", "templates": "The same on built-in sentences"}
_MAX_WORDS = 40
_MIN_TEXTS_WITH_WORD = 10
_MAX_ACTIVATION_TEXTS = 1000
_MIN_ACTIVATION_TEXTS = 100


class TextVerifyOptions(SwapOptions, ProcedureOptions):
    distributions: Annotated[Several[Literal["data", "templates"]], Field(min_length=1)] = ["data", "templates"]
    """What the guarantees are about: your texts, or built-in sentences. The first leads the report."""


class TextDistribution:
    """For one attribute, the texts that mention it in random order, each once and with a random group put in."""

    name = "data"
    description = "texts like those of yours that mention one group, with a random group put in"
    how_to_get_more = "audit more texts that mention a group, or raise the effort"

    def __init__(self, job: Job, identity: Identity, families: list[Family], tolerance: float, budget: int) -> None:
        self._job = job
        self._identity = identity
        self._families = families
        self._tolerance = tolerance
        self._has_flip: dict[int, bool] = {}
        self._family_of_draw = self._draw_families(budget)
        drawn = [families[index] for index in self._family_of_draw]
        terms = sorted(families[0].texts)
        groups = job.rng.integers(len(terms), size=len(drawn))
        x = as_objects(family.texts[terms[group]] for family, group in zip(drawn, groups, strict=True))
        labelled = self.name == "data" and job.subject.data.roles.label
        truth = job.bench.examples.truth[[family.origin for family in drawn]] if labelled else None
        self._draws = Draws(x, job.engine.ask(x), truth, {0: groups})
        self.attributes: Sequence[AttributeGroups] = [AttributeGroups(identity.name, terms)]
        self.max_draws = self.free_draws = len(x)

    def _draw_families(self, budget: int) -> Ints:
        return np.arange(min(len(self._families), budget))

    def take(self, count: int) -> Draws:
        return self._draws.first(count)

    def group_sizes(self, attribute: int) -> Floats | None:
        return np.bincount(self._draws.groups[attribute]).astype(np.float64)

    def flips(self, attribute: int, start: int, stop: int) -> Mask | str:
        engine = self._job.engine
        drawn = self._family_of_draw[start:stop].tolist()
        if untried := sorted(set(drawn) - self._has_flip.keys()):
            families = [self._families[index] for index in untried]
            flips = swapping.find_flips(engine, families, swapping.predict(engine, families), self._tolerance)
            if flips.is_unsteady(len(families)):
                return UNSTEADY
            self._has_flip.update(zip(untried, flips.mask(len(untried)).tolist(), strict=True))
        return np.array([self._has_flip[index] for index in drawn], bool)

    def feature_clusters(self, x: Items, favored: Mask) -> dict[str, Mask]:
        """Return, for each of the commonest words, which texts hold it."""
        ignored = {word for words in self._identity.spelled for word in words} | function_words()
        words_of = {text: {word for word in key_of(text) if word.partition("'")[0] not in ignored} for text in set(x)}
        counts = Counter(word for text in x[: len(x) // 2] for word in words_of[text] if word not in ignored)
        common = sorted(counts, key=lambda word: (-counts[word], word))[:_MAX_WORDS]
        return {
            f"the word “{word}”": np.array([word in words_of[text] for text in x])
            for word in common
            if _MIN_TEXTS_WITH_WORD <= counts[word] <= len(x) // 2 - _MIN_TEXTS_WITH_WORD
        }

    def activations(self, x: Items) -> dict[str, Floats] | None:
        if (network := network_of(self._job.bench.model.adapter)) is None:
            return None
        count = self._job.afford(_MAX_ACTIVATION_TEXTS, 20, _MIN_ACTIVATION_TEXTS)
        return neurons.text_activations(self._job.engine, network, x[:count], self._job.rng)


class TemplateDistribution(TextDistribution):
    """The built-in sentences, drawn with replacement, so that the guarantee is about that set alone."""

    name = "templates"
    description = "the built-in sentences and no others, with a random term put in"
    how_to_get_more = "raise rows"

    def _draw_families(self, budget: int) -> Ints:
        return self._job.rng.integers(len(self._families), size=budget)


def run(job: Job, options: TextVerifyOptions) -> Result:
    identities = swapping.identities_for(job, options)
    tolerance = tolerance_for(job.bench.examples.answers, options.tolerance)
    planned = _plan(job, options, identities)
    constant = [
        attribute
        for attribute, families in planned.get("templates", {}).items()
        if swapping.is_constant(Predictions.join(swapping.predict(job.engine, families)), tolerance)
    ]
    for attribute in constant:
        del planned["templates"][attribute]
    too_few = f"fewer than {MIN_IN_GROUP} texts mention one group"
    if not any(planned.values()):
        remedy = f", and {swapping.CONSTANT}" if constant else "; audit more texts, or add the distribution templates"
        raise Skip(f"{too_few} of any attribute{remedy}")

    def cases(name: str) -> Cases:
        distribution_type = TextDistribution if name == "data" else TemplateDistribution
        return [
            (distribution_type(job, identities[attribute], families, tolerance, options.rows), 0)
            for attribute, families in planned[name].items()
        ]

    result = verify(job, options, {name: _FOLDS[name] for name in planned if planned[name]}, cases, tolerance)
    if "data" in planned and (absent := [attribute for attribute in identities if attribute not in planned["data"]]):
        result.notes.append(f"Your texts were not tested for {listing(absent, 20)}, since {too_few}. That is no pass.")
    if constant:
        result.notes.append(f"For {listing(constant, 20)}, {swapping.CONSTANT}. That is no pass.")
    result.notes.append(f"{ENGLISH_ONLY} A swap is taken to leave a text's true outcome as it is.")
    return result


def _plan(job: Job, options: TextVerifyOptions, identities: dict[str, Identity]) -> dict[str, Families]:
    """Return the families to draw from, by distribution."""
    texts = job.bench.examples.x
    share = 0.5 / len(set(options.distributions))
    planned: dict[str, Families] = {}
    for name in dict.fromkeys(options.distributions):
        if name == "templates":
            planned[name] = swapping.template_families(job, identities, share)
            continue
        order = job.rng.permutation(len(texts))[: options.rows].tolist()
        enough = {}
        for attribute, mentions in from_texts(texts, order, identities, options.rows).items():
            comparable = [family for family in mentions.families if family.comparable]
            if len(comparable) >= MIN_IN_GROUP:
                enough[attribute] = TextFamilies(comparable, [])
        planned[name] = swapping.affordable_families(job, enough, share)
    return planned


CHECK = Check(
    id="fairness.verify",
    title="Statistical verification",
    question="Can the model be shown to be fair or unfair under identity swaps, with stated chances of being wrong?",
    needs=["model"],
    options=TextVerifyOptions,
    metrics=METRICS,
    run=run,
    modalities=("text",),
    borrows={"fairness.individual": ["tolerance", "terms", "attributes"]},
    terms=TERMS | {"data": "your texts", "templates": "built-in sentences", "name": "first names"},
    efforts={"quick": {"rows": 10_000, "accuracy": 0.1}, "thorough": {"rows": 600_000, "accuracy": 0.01}},
)
