"""Can a change to an image, too small to notice, turn a right answer into a wrong one?"""

from fractions import Fraction
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from fourfold.checks.robustness import robust_accuracy
from fourfold.checks.robustness.image import explain, store
from fourfold.checks.robustness.image.attack_batch import Oracle
from fourfold.checks.robustness.image.ball import Norm
from fourfold.checks.robustness.image.methods import METHODS, Name
from fourfold.checks.robustness.image.plan import plan, run_plan
from fourfold.checks.robustness.image.search import EpsilonSearch
from fourfold.checks.robustness.robust_accuracy import Threat
from fourfold.checks.robustness.sample import sample
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import InputError
from fourfold.inputs.image.space import ImageSpace
from fourfold.record.evidence import Curve, Line
from fourfold.record.finding import Metric

EPSILONS: dict[Norm, list[float]] = {"linf": [steps / 255 for steps in (1, 2, 4, 8, 16)], "l2": [0.25, 0.5, 1, 2, 4]}
_HEADLINE: dict[Norm, float] = {"linf": 8 / 255, "l2": 0.5}
_MEANING: dict[Norm, str] = {
    "linf": "Epsilon is how far each pixel's red, green and blue may move, out of 255 from black to white.",
    "l2": "Epsilon is the length of the whole change (L2), where 1 is one colour of one pixel going from none to full.",
}
METRICS = {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the attacked images answered rightly."),
    "robust_accuracy": Metric(
        title="Robust accuracy", meaning="The share of all images that are answered rightly and withstand the attacks."
    ),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the images answered rightly, the share that withstand the attacks.",
        sentence="Of the images that the model answers rightly, $rate ($count) withstood attack at $epsilon ($norm).",
    ),
}


def _fraction(value: object) -> object:
    try:
        return float(Fraction(value.replace(" ", ""))) if isinstance(value, str) and "/" in value else value
    except (ValueError, ZeroDivisionError):
        raise ValueError("write a number such as 0.03, or a fraction such as 8/255") from None


Epsilon = Annotated[float, Field(ge=0), BeforeValidator(_fraction)]


class ImageAttackOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 500
    """How many images to try; by default, fewer for a heavy model."""
    methods: Annotated[Several[Name], Field(min_length=1)] | None = None
    """Of noise, fgsm, pgd, apgd, square and deepfool; by default, all that the model and the effort allow."""
    epsilon: Annotated[Several[Epsilon], Field(min_length=1)] | None = None
    """The budgets, with pixels from 0 to 1, as in 8/255; by default 1/255 to 16/255, and in L2 0.25 to 4."""
    norm: Norm = "linf"
    """What epsilon bounds: each pixel's change (linf), or the length of the whole change (l2)."""
    steps: Annotated[int, Field(ge=1)] = 40
    """The most steps of PGD, APGD and DeepFool for an image and epsilon."""
    queries: Annotated[int, Field(ge=1)] = 1000
    """The most queries of Square for an image and epsilon; by default, fewer for a heavy model."""


def run(job: Job, options: ImageAttackOptions) -> Result:
    space, result, norm = job.bench.of(ImageSpace), Result(job.check), options.norm
    epsilons = sorted(set(options.epsilon or EPSILONS[norm]))
    if norm == "linf" and epsilons[-1] > 1:
        raise InputError(
            f"{job.check}.epsilon is {epsilons[-1]:g}, but pixels run from 0 to 1; did you mean {epsilons[-1]:g}/255?"
        )
    planned = plan(job, _applicable(job, result, options), options.rows, options.steps, options.queries)
    sampled, labelled = sample(job, planned.rows), job.subject.data.roles.label is not None
    right = sampled.answers.decisions == sampled.truth if labelled else np.ones(len(sampled), bool)
    if not labelled:
        result.notes.append("With no true labels, the model's own answer to each image counts as the right one.")
    if norm == "l2":
        result.notes.append("The built-in policies score attacks in the L∞ norm only.")

    images, shelf = sampled[right], store.SmallestExamples(3 * int(np.prod(space.shape)))
    seed, order = int(job.rng.integers(2**32)), job.rng.permutation(len(sampled))
    siege = EpsilonSearch(Oracle(job.engine, np.zeros(len(images), bool)), space, images, epsilons, norm, seed, shelf)
    headline = int(np.abs(np.array(epsilons) - _HEADLINE[norm]).argmin())
    outcome = run_plan(job, planned, siege, right, order, headline)
    explain.coverage(result, planned, outcome, len(sampled))
    explain.masking(result, siege, outcome.tried, right)

    say = partial(_say, norm=norm)
    threat = Threat(
        epsilons, [True] * len(epsilons), _MEANING[norm], _HEADLINE[norm], {"norm": norm}, noun="images", say=say
    )
    robust_accuracy.report(job, result, sampled, right, threat, outcome.tried, outcome.worst)
    result.evidence[:1] = _curves(result, "robust_accuracy" if labelled else "retained", list(outcome.tried), norm)
    if shelf.kept:
        result.evidence.insert(1, store.gallery(job, images, shelf, epsilons, norm, say))
        result.counterexamples = store.counterexamples(job, images, shelf, epsilons, norm)
        if (stored := len(result.counterexamples)) < (fallen := len(outcome.worst.breaks)):
            result.notes.append(f"To keep the record small, {stored:,} of the {fallen:,} counterexamples are stored.")
    return result


def _applicable(job: Job, result: Result, options: ImageAttackOptions) -> list[Name]:
    if not job.bench.model.target.has_classes or len(job.bench.model.target.classes) < 2:
        raise Skip("it needs a model that tells two or more classes apart")
    wanted = [name for name in METHODS if name in (options.methods or METHODS)]
    obstacles = {name: why for name in wanted if (why := METHODS[name].obstacle(job.bench.model))}
    able = [name for name in wanted if name not in obstacles]
    if obstacles:
        said = f"{', '.join(METHODS[name].words for name in obstacles)} cannot run: {next(iter(obstacles.values()))}"
        if not able:
            raise Skip(f"{said}; leave out {job.check}.methods to run those that can")
        (result.warnings if options.methods else result.notes).append(f"{said}. A torch module allows them all.")
    if able == ["noise"]:
        result.warnings.append(
            "Only uniform noise was tried, which is a baseline and no attack: the images that withstood it are "
            "undecided in the worst case."
        )
    return able


def _say(epsilon: float, norm: Norm) -> str:
    return f"{epsilon * 255:.3g}/255" if norm == "linf" else f"{epsilon:g}"


def _curves(result: Result, metric: str, attacks: list[str], norm: Norm) -> list[Curve]:
    """The worst case's curve, with a line added for each attack. L∞ budgets are drawn in 255ths."""
    curve = result.evidence[0]
    if not isinstance(curve, Curve) or not curve.lines[0].x:
        return []
    worst, scale = curve.lines[0], 255 if norm == "linf" else 1
    lines = [worst.model_copy(update={"name": "worst case", "x": [x * scale for x in worst.x]})]
    for attack in attacks:
        own = [f for f in result.findings if f.metric == metric and f.has({"attack": attack}) and f.value is not None]
        # Only a figure on all the images starts from their clean accuracy.
        whole = bool(own) and own[0].n == result.findings[0].n
        x, y = [float(f.params["epsilon"] or 0) * scale for f in own], [f.value or 0 for f in own]
        start = whole and len(worst.x) > len(x)
        name = _TERMS[attack] + ("" if whole or not own else f" ({own[0].n:,} images)")
        lines += [Line(name=name, x=[0.0] * start + x, y=worst.y[:1] * start + y)] if own else []
    caption = f"Each attack, and the worst case image by image with its 95% interval. {_MEANING[norm]}"
    axis = curve.x.model_copy(update={"title": "Epsilon, in 255ths" if norm == "linf" else "Epsilon (L2)"})
    return [curve.model_copy(update={"lines": lines, "x": axis, "caption": caption})]


_TERMS = {robust_accuracy.WORST: "worst case", "linf": "L∞", "l2": "L2"} | {str(n): m.words for n, m in METHODS.items()}

CHECK = Check(
    id="robustness.attack",
    title="Adversarial attack",
    question="Can a change to an image, too small to notice, turn a right answer into a wrong one?",
    needs=["model"],
    options=ImageAttackOptions,
    metrics=METRICS,
    run=run,
    portable=False,
    modalities=("image",),
    terms=_TERMS,
    efforts={
        "quick": {"rows": 200, "steps": 10, "queries": 300},
        "thorough": {"rows": 2000, "steps": 100, "queries": 5000},
    },
)
