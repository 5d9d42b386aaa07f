"""Can an image classifier's decisions be explained, and do the heat maps tell the truth about the model?"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fourfold.checks.explainability import reasons, scoring
from fourfold.checks.explainability.image import regions
from fourfold.checks.explainability.image.budget import DOUBLINGS, ImageOptions, Method, plan
from fourfold.checks.explainability.image.explainers import TOLERANCE
from fourfold.checks.explainability.image.show import TERMS, pictures_of, show, varied
from fourfold.checks.explainability.image.support import Support
from fourfold.checks.explainability.image.trial import Trial
from fourfold.core.check import Check
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.data.images import Pixels
from fourfold.inputs.image.space import ImageSpace
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Picture
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats
from fourfold.stats.sampling import draw

_LIMITS: dict[str, scoring.Limits] = {
    "max_sensitivity": (0, None),
    "sparseness": (0, 1),
    "random_logit": (-1, 1),
    "completeness_gap": (0, 2),
}
_PROBED, _AVERAGED = 3, 100
_USELESS_GAP = 0.5
_MIRRORED = Undefined("with two classes, the explanation of one is the negative of the other's")
_BLANK = Undefined("every weight is 0")


def run(job: Job, options: ImageOptions) -> Result:
    bench, result = job.bench, Result(job.check)
    space, asked = bench.of(ImageSpace), bench.examples[reasons.requested(job, options.explain)]
    support = Support.of(job.engine, bench.examples.answers)
    probing, choosing, testing, showing, averaging = job.rng.spawn(5)
    methods = _methods(job, result, support, options.methods, probing)
    count, work = plan(job, options, methods)
    trial = Trial(support, methods, work, options, _baseline(job, options.baseline, averaging))
    if _misleads(job, trial, probing):
        result.notes.append(
            "Integrated Gradients' weights were far from adding up on the images tried, so the gradients say little "
            "of this model, and it is explained by occlusion."
        )
        methods = ["occlusion"]
        count, work = plan(job, options, methods)
        trial = replace(trial, methods=methods, work=work)
    rows = bench.examples[draw(len(bench.examples), count, choosing)]
    shown = [] if len(asked) else varied(rows, showing)

    advance = job.progress(len(rows) + len(asked))
    scores, steps, pictures = defaultdict[tuple[str, str], list[float]](list), list[int](), list[list[Picture]]()
    where = defaultdict[str, list[Floats]](list)
    # An image at a time, keeping only numbers and thumbnails, so that memory does not grow with their count.
    for at, rng in enumerate(testing.spawn(len(rows))):
        image = space.image(rows.x[at])
        found = trial.test(image, int(rows.answers.decisions[at]), rng)
        for method, own in found.items():
            for metric, value in own.scores.items():
                scores[metric, method].append(value)
            where[method].append(regions.shares(own.attributions))
        steps.append(max(own.steps for own in found.values()))
        if at in shown:
            pictures.append(pictures_of(job, rows[at : at + 1], image, {method: found[method] for method in methods}))
        advance(1)
    for at in range(len(asked)):
        image = space.image(asked.x[at])
        found = trial.explain(image, int(asked.answers.decisions[at]))
        pictures.append(pictures_of(job, asked[at : at + 1], image, found))
        advance(1)

    values = {key: np.array(own) for key, own in scores.items()}
    _say_how(result, trial, len(rows), cut=len(rows) < min(options.rows, len(bench.examples)))
    best = _record(job, result, rows, values, methods, choosing)
    if (gaps := values.get(("completeness_gap", "integrated_gradients"))) is not None:
        _say_gaps(result, gaps, steps, work.steps)
    show(result, methods, pictures, regions.chart(where[best], TERMS[best]))
    return result


def _methods(
    job: Job, result: Result, support: Support, asked: Sequence[Method], rng: np.random.Generator
) -> list[Method]:
    examples, methods = job.bench.examples, sorted(set(asked))
    if job.bench.model.adapter.gradient is None:
        if methods == ["integrated_gradients"]:
            raise Skip(f"Integrated Gradients needs a torch or Keras model; or set {job.check}.methods=occlusion")
        if methods != ["occlusion"]:
            result.notes.append("This model gives no gradients, so it is explained by occlusion alone.")
        return ["occlusion"]
    if methods:
        return methods
    for at in draw(len(examples), _PROBED, rng):
        image = job.bench.of(ImageSpace).image(examples.x[at])
        if support.slopes(image[None], int(examples.answers.decisions[at])).any():
            return ["integrated_gradients"]
    result.notes.append("The model's gradients were 0 on every image tried, so it is explained by occlusion.")
    return ["occlusion"]


def _misleads(job: Job, trial: Trial, rng: np.random.Generator) -> bool:
    """Whether Integrated Gradients, chosen by default and given all its steps, misses the answers that it explains."""
    if trial.options.methods or "occlusion" in trial.methods or trial.work.doublings < DOUBLINGS:
        return False
    space, examples = job.bench.of(ImageSpace), job.bench.examples
    tried = (
        trial.explain(space.image(examples.x[at]), int(examples.answers.decisions[at]))
        for at in draw(len(examples), _PROBED, rng)
    )
    return bool(np.median([own["integrated_gradients"].scores["completeness_gap"] for own in tried]) > _USELESS_GAP)


def _baseline(job: Job, kind: str, rng: np.random.Generator) -> Pixels:
    """One colour for all images. Each one's own mean would hide a decision that rests on its overall colour."""
    space, x = job.bench.of(ImageSpace), job.bench.examples.x
    if kind == "black":
        return np.zeros((*space.shape, 3), np.float32)
    colours = [space.image(item).mean(axis=(0, 1), dtype=np.float64) for item in x[draw(len(x), _AVERAGED, rng)]]
    return np.full((*space.shape, 3), np.mean(colours, axis=0), np.float32)


def _record(
    job: Job,
    result: Result,
    rows: Examples,
    values: Mapping[tuple[str, str], Floats],
    methods: Sequence[Method],
    rng: np.random.Generator,
) -> str:
    """Returns the best method."""
    faithful: dict[str, Floats] = {method: values["faithfulness", method] for method in methods}
    best = scoring.add_gains(result, "faithfulness", faithful, values["faithfulness", "random"], rng, TERMS)
    for method, own in faithful.items():
        listed = [None if np.isnan(value) else round(value, 5) for value in own.tolist()]
        result.outcomes.append(
            RowOutcomes(metric="faithfulness", params={"method": method}, rows=rows.numbers.tolist(), values=listed)
        )
    for (metric, method), own in values.items():
        if metric == "random_logit" and len(job.bench.model.target.classes) == 2:
            result.add(metric, _MIRRORED, 0, params={"method": method})
        elif metric in _LIMITS:
            measured = _BLANK if np.isnan(own).all() else scoring.mean(own, _LIMITS[metric])
            scoring.add(result, metric, method, own, measured)
    return best


def _say_how(result: Result, trial: Trial, count: int, cut: bool) -> None:
    work, options = trial.work, trial.options
    fill = "black" if options.baseline == "black" else "the images' mean colour"
    parts = "sets of patches" if options.removal == "patches" else "sets of scattered values"
    result.notes.append(
        f"For {count:,} random image{'s' * (count > 1)}, the {'logit' if trial.support.is_logit else 'log-odds'} of "
        f"the model's own decision was explained. A pixel is removed by putting {fill} in its place. Faithfulness "
        f"removed {work.subsets:,} {parts} from each; max-sensitivity tried {work.draws:,} noisy "
        f"{'copies' if work.draws > 1 else 'copy'}, each value moved by up to {options.noise:g}."
    )
    if "occlusion" in trial.methods:
        result.notes.append(f"Occlusion removed each cell of a grid of up to {work.grid} × {work.grid} in turn.")
    if cut or (work.steps, work.draws, work.subsets) != (options.steps, options.draws, options.subsets):
        result.notes.append(
            f"The work was cut to suit the model's cost; raise --effort, or {result.check}.rows, .steps, .draws and "
            ".subsets, for more."
        )


def _say_gaps(result: Result, gaps: Floats, steps: Sequence[int], first: int) -> None:
    note = f"Integrated Gradients took {first:,} steps"
    if more := sum(taken > first for taken in steps):
        note += f", and up to {max(steps):,} for the {more:,} image{'s' * (more > 1)} whose weights did not add up"
    if large := int((gaps > TOLERANCE).sum()):
        note += (
            f". For {large:,} of {len(gaps):,} the completeness gap stayed above {TOLERANCE:.0%}, so read those maps "
            f"with care; raise {result.check}.steps, and if that does not help, set .methods=occlusion"
        )
    result.notes.append(f"{note}.")


METRICS = {
    "faithfulness": Metric(
        title="Faithfulness",
        meaning="How well the weights match what removing parts of the image really does: a correlation, 1 at best.",
        unit="number",
    ),
    "faithfulness_gain": Metric(
        title="Faithfulness gain",
        meaning="The explainer's faithfulness less that of random weights on the same images.",
        unit="number",
    ),
    "best_faithfulness_gain": Metric(
        title="Best explainer's gain",
        meaning="The faithfulness gain of the best explainer, on images that had no say in choosing it.",
        unit="number",
        sentence="Over $n images, the faithfulness of $method exceeds that of random weights by $value, "
        "on a scale where 1 is a perfect match with the model.",
    ),
    "max_sensitivity": Metric(
        title="Max-sensitivity",
        meaning="The most that faint noise changes the explanation, relative to its own size. 0 is best.",
        unit="number",
    ),
    "sparseness": Metric(
        title="Sparseness",
        meaning="How far the weight gathers in few pixels: 0 when it is spread evenly, near 1 when it is in one.",
        unit="number",
    ),
    "random_logit": Metric(
        title="Likeness to another class",
        meaning="The random-logit test: how much the explanation resembles that of a random other class. "
        "1 means that it ignores the class.",
        unit="number",
    ),
    "completeness_gap": Metric(
        title="Completeness gap",
        meaning="How far Integrated Gradients' weights are from adding up to the change in the model's answer.",
    ),
}

CHECK = Check(
    id="explainability.local",
    title="Local explanations",
    question="Can single decisions be explained, and are the explanations true to the model?",
    needs=["model", "classes"],
    options=ImageOptions,
    metrics=METRICS,
    run=run,
    modalities=("image",),
    terms=TERMS,
    efforts={
        "quick": {"rows": 20, "steps": 16, "draws": 4, "subsets": 50},
        "thorough": {"rows": 200, "steps": 50, "draws": 50, "subsets": 200},
    },
)
