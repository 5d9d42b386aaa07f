"""Explaining one image, and putting the explanations to the four tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fourfold.checks.explainability.image import metrics
from fourfold.checks.explainability.image.budget import ImageOptions, Method, Work
from fourfold.checks.explainability.image.explainers import (
    Explainer,
    completeness_gap,
    integrated_gradients,
    occlusion,
    refine,
)
from fourfold.checks.explainability.image.metrics import heat
from fourfold.checks.explainability.image.support import Support
from fourfold.data.images import Pixels

_RANDOM_MAPS = 8


@dataclass
class Explanation:
    attributions: Pixels
    steps: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    """By metric."""


@dataclass(frozen=True)
class Trial:
    support: Support
    methods: Sequence[Method]
    work: Work
    options: ImageOptions
    baseline: Pixels

    def explain(self, image: Pixels, decision: int) -> dict[str, Explanation]:
        baseline = self.baseline
        firsts = {method: self._explainer(method)(image[None], baseline, [decision])[0, 0] for method in self.methods}
        return {method: self._finish(method, first, image, decision) for method, first in firsts.items()}

    def test(self, image: Pixels, decision: int, rng: np.random.Generator) -> dict[str, Explanation]:
        """By method, and for random weights. One explanation serves every test, and the removals every method."""
        choosing, shaking, removing, inventing = rng.spawn(4)
        baseline, count = self.baseline, len(self.support.engine.model.target.classes)
        # With two classes, one's explanation is the other's negative.
        classes = [decision, (decision + int(choosing.integers(1, count))) % count] if count > 2 else [decision]

        def at_random(images: Pixels, baseline: Pixels, classes: Sequence[int]) -> Pixels:
            return inventing.standard_normal((len(classes), *images.shape), np.float32)

        explainers: dict[str, Explainer] = {method: self._explainer(method) for method in self.methods}
        found, seed = {}, shaking.integers(2**63)
        for method, explainer in (explainers | {"random": at_random}).items():
            first, *other = explainer(image[None], baseline, classes)[:, 0]
            own = found[method] = self._finish(method, first, image, decision)
            own.scores["sparseness"] = metrics.sparseness(heat(own.attributions))
            # Maps are compared at equal steps, or the integral's own error would count as a change.
            own.scores["random_logit"] = metrics.random_logit(heat(first), heat(other[0])) if other else np.nan
            own.scores["max_sensitivity"] = self._sensitivity(explainer, heat(first), image, decision, int(seed))
        self._faithfulness(found, image, decision, removing)
        return found

    def _explainer(self, method: Method) -> Explainer:
        if method == "occlusion":
            return partial(occlusion, self.support, self.work.grid)
        return partial(integrated_gradients, self.support, self.work.steps)

    def _finish(self, method: str, first: Pixels, image: Pixels, decision: int) -> Explanation:
        if method != "integrated_gradients":
            return Explanation(first)
        baseline = self.baseline
        start, end = self.support.values(np.stack([baseline, image]), [decision])[:, 0]

        def again(steps: int) -> Pixels:
            return np.asarray(integrated_gradients(self.support, steps, image[None], baseline, [decision])[0, 0])

        last, steps = refine(first, end - start, self.work.steps, self.work.most_steps, again)
        return Explanation(last, steps, {"completeness_gap": completeness_gap(last, end - start)})

    def _sensitivity(self, explainer: Explainer, own: Pixels, image: Pixels, decision: int, seed: int) -> float:
        """Each method gets the same noise, from the seed."""
        rng, baseline, worst = np.random.default_rng(seed), self.baseline, []
        for batch in self.support.batches(self.work.draws):
            noise = self.options.noise * (2 * rng.random((len(batch), *image.shape), np.float32) - 1)
            nearby = explainer(np.clip(image + noise, 0, 1), baseline, [decision])[0]
            worst.append(metrics.max_sensitivity(own, heat(nearby)))
        return float(np.max(worst))

    def _faithfulness(
        self, found: Mapping[str, Explanation], image: Pixels, decision: int, rng: np.random.Generator
    ) -> None:
        subset = metrics.patches if self.options.removal == "patches" else metrics.scattered
        path = image - self.baseline
        # One random map's luck would widen the interval of every gain over it.
        chance = rng.spawn(1)[0].standard_normal((_RANDOM_MAPS, image.size), np.float32)
        weights = np.vstack([*(found[method].attributions.ravel() for method in self.methods), chance])
        claimed, left = np.empty((self.work.subsets, len(weights))), np.empty(self.work.subsets)
        for batch in self.support.batches(self.work.subsets):
            removed = np.stack([subset(path, rng) for _ in batch])
            claimed[batch] = removed.reshape(len(batch), -1).astype(np.float32) @ weights.T
            left[batch] = self.support.values(np.where(removed, self.baseline, image), [decision])[:, 0]
        # A correlation ignores the untouched image's support, so that is not asked for.
        scores = [metrics.faithfulness(sums, -left) for sums in claimed.T]
        for method, score in zip(self.methods, scores, strict=False):
            found[method].scores["faithfulness"] = score
        found["random"].scores["faithfulness"] = float(np.mean(scores[-_RANDOM_MAPS:]))
