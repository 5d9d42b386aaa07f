"""Can a text classifier be shown to be fair or unfair under identity swaps, with stated chances of being wrong?"""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.individual import swapping
from fourfold.checks.fairness.individual.swapping import ENGLISH_ONLY, Families, SwapOptions
from fourfold.checks.fairness.individual.variants import UNSTEADY, tolerance_for
from fourfold.checks.fairness.verify import neurons
from fourfold.checks.fairness.verify.draws import MIN_IN_GROUP, Column, Draws
from fourfold.checks.fairness.verify.options import ProcedureOptions
from fourfold.checks.fairness.verify.procedure import METRICS, TERMS, Cases, verify
from fourfold.core.check import Check, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import listing
from fourfold.inputs.text.identity_families import Family, Found, from_texts
from fourfold.inputs.text.identity_terms import Identity, key_of
from fourfold.inputs.text.space import function_words
from fourfold.models.language.network import network_of
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Items, Mask, as_objects

_FOLDS = {"data": "The same on your texts", "templates": "The same on built-in sentences"}
_MAX_WORDS, _MIN_WITH_WORD, _MAX_HEARD, _MIN_HEARD = 40, 10, 1000, 100


class TextVerifyOptions(SwapOptions, ProcedureOptions):
    distributions: Annotated[Several[Literal["data", "templates"]], Field(min_length=1)] = ["data", "templates"]
    """What the guarantees are about: your texts, or built-in sentences. The first leads the report."""


class Texts:
    """For one attribute, the texts that mention it in random order, each once and with a random group put in."""

    name = "data"
    words = "texts like those of yours that mention one group, with a random group put in"
    more = "audit more texts that mention a group, or raise the effort"

    def __init__(self, job: Job, identity: Identity, families: list[Family], tolerance: float, budget: int) -> None:
        self._job, self._identity, self._families, self._tolerance = job, identity, families, tolerance
        labels, self._picks = sorted(families[0].texts), self._pick(budget)
        groups = job.rng.integers(len(labels), size=len(self._picks))
        x = as_objects(families[at].texts[labels[group]] for at, group in zip(self._picks, groups, strict=True))
        labelled = self.name == "data" and job.subject.data.roles.label
        truth = job.bench.examples.truth[[families[at].origin for at in self._picks]] if labelled else None
        self._draws, self._flipped = Draws(x, job.engine.ask(x), truth, {0: groups}), dict[int, bool]()
        self.columns: Sequence[Column] = [Column(identity.name, labels)]
        self.most = self.at_hand = len(x)

    def _pick(self, budget: int) -> Ints:
        return np.arange(min(len(self._families), budget))

    def take(self, count: int) -> Draws:
        return self._draws.first(count)

    def sizes(self, attribute: int) -> Floats | None:
        return np.bincount(self._draws.groups[attribute]).astype(np.float64)

    def flips(self, attribute: int, start: int, stop: int) -> Mask | str:
        picks, engine = self._picks[start:stop].tolist(), self._job.engine
        if fresh := sorted(set(picks) - self._flipped.keys()):
            families = [self._families[at] for at in fresh]
            found = swapping.flips(engine, families, swapping.answer(engine, families), self._tolerance)
            if found.unsteady(len(families)):
                return UNSTEADY
            self._flipped |= dict.fromkeys(fresh, False) | {fresh[flip.family]: True for flip in found.held}
        return np.array([self._flipped[at] for at in picks], bool)

    def splits(self, x: Items, favored: Mask) -> dict[str, Mask]:
        """Whether a text holds each of the commonest words."""
        own = {word for words in self._identity.spelled for word in words} | function_words()
        held = {text: {word for word in key_of(text) if word.partition("'")[0] not in own} for text in set(x)}
        counts = Counter(word for text in x[: len(x) // 2] for word in held[text] if word not in own)
        common = sorted(counts, key=lambda word: (-counts[word], word))[:_MAX_WORDS]
        return {
            f"the word “{word}”": np.array([word in held[text] for text in x])
            for word in common
            if _MIN_WITH_WORD <= counts[word] <= len(x) // 2 - _MIN_WITH_WORD
        }

    def neurons(self, x: Items) -> dict[str, Floats] | None:
        if (network := network_of(self._job.bench.model.adapter)) is None:
            return None
        heard = x[: self._job.afford(_MAX_HEARD, 20, _MIN_HEARD)]
        return neurons.text_activations(self._job.engine, network, heard, self._job.rng)


class Templates(Texts):
    """Drawn again and again from a fixed set, so the guarantee is about that set alone."""

    name = "templates"
    words = "the built-in sentences and no others, with a random term put in"
    more = "raise rows"

    def _pick(self, budget: int) -> Ints:
        return self._job.rng.integers(len(self._families), size=budget)


def run(job: Job, options: TextVerifyOptions) -> Result:
    identities, examples = swapping.identities_for(job, options), job.bench.examples
    tolerance, share = tolerance_for(examples.answers, options.tolerance), 0.5 / len(set(options.distributions))
    drawn: dict[str, Families] = {}
    for name in dict.fromkeys(options.distributions):
        if name == "templates":
            drawn[name] = swapping.sentences(job, identities, share)
            continue
        order = job.rng.permutation(len(examples))[: options.rows].tolist()
        found = from_texts(examples.x, order, identities, options.rows)
        kept = {kind: [family for family in own.families if family.comparable] for kind, own in found.items()}
        enough = {kind: Found(own, []) for kind, own in kept.items() if len(own) >= MIN_IN_GROUP}
        drawn[name] = swapping.affordable(job, enough, share)
    constant = [
        name
        for name, own in drawn.get("templates", {}).items()
        if swapping.is_constant(Predictions.join(swapping.answer(job.engine, own)), tolerance)
    ]
    for attribute in constant:
        del drawn["templates"][attribute]
    few = f"fewer than {MIN_IN_GROUP} texts mention one group"
    if not any(drawn.values()):
        remedy = f", and {swapping.CONSTANT}" if constant else "; audit more texts, or add the distribution templates"
        raise Skip(f"{few} of any attribute{remedy}")

    def cases(name: str) -> Cases:
        kind = {"data": Texts, "templates": Templates}[name]
        return [(kind(job, identities[each], own, tolerance, options.rows), 0) for each, own in drawn[name].items()]

    result = verify(job, options, {name: _FOLDS[name] for name, own in drawn.items() if own}, cases, tolerance)
    if "data" in drawn and (absent := [name for name in identities if name not in drawn["data"]]):
        result.notes.append(f"Your texts were not tested for {listing(absent, 20)}, since {few}. That is no pass.")
    if constant:
        result.notes.append(f"For {listing(constant, 20)}, {swapping.CONSTANT}. That is no pass.")
    result.notes.append(f"{ENGLISH_ONLY} A swap is taken to leave a text's true outcome as it is.")
    return result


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
