"""Models that lean on something that should not matter.

Only a person can say what should not matter, so no policy gates these. Each counts as caught where the report shows
it as the rule beside it says. A strength is the true share; the edge is at 5%, and a fault is clear from 8.75%.
"""

from functools import cache

import numpy as np

import fourfold

from . import sources
from .explainability import fault
from .fault import Trial, Which
from .sources import calibrate, chance

INFLUENCE = "explainability.influence"
INPUTS = ["age", "education", "hours"]
EDGE, TWIN = 0.05, 0.03
CLERK = Which(INFLUENCE, "direct_influence", feature="clerk")
THROUGH_OTHERS = Which(INFLUENCE, "indirect_influence", feature="sex")
WORD = "xq7"


@cache
def _earnings():
    people = sources.workers()
    return sources.logistic(people[INPUTS].to_numpy(float), people.rich, class_weight="balanced")


def merit(frame):
    weights, intercept = _earnings()
    return frame[INPUTS].to_numpy(float) @ weights + intercept


def past_the_edge(which):
    return lambda record: any(finding["low"] > EDGE for finding in which.among(record))


def shown(record, title):
    return next((own for run in record["checks"] for own in run["evidence"] if own["title"] == title), None)


@cache
def _clerks_say(share):
    """Shuffling gives half of the rows the other clerk, which matters to those near enough to the boundary."""

    def truth(lean):
        return float((np.abs(merit(sources.workers())) < lean).mean() / 2)

    return (lean := calibrate(truth, share, 0, 10)), truth(lean)


def shortcut_column(strength, size, seed):
    rng, (lean, truth) = np.random.default_rng(seed), _clerks_say(strength or TWIN)
    people = sources.workers().sample(size, random_state=rng)[[*INPUTS, "rich"]]
    audit = fourfold.audit(
        people.assign(clerk=rng.choice(["early", "late"], size)),
        model=lambda frame: chance(merit(frame) + np.where(frame.clerk == "late", lean, -lean)),
        label="rich",
        only="explainability",
        seed=seed,
    )
    return Trial(audit, [(CLERK, truth)])


@cache
def _postcodes_say(share):
    """Repair moves the women, who are a third, to the men's postcodes, and nothing else."""
    from scipy.special import ndtr

    logits = merit(sources.workers())

    def truth(gap):
        return float((ndtr(logits) - ndtr(logits - gap)).mean() / 3)

    return (gap := share and calibrate(truth, share, 0, 20)), truth(gap)


def influence_by_proxy(strength, size, seed):
    rng, (gap, truth) = np.random.default_rng(seed), _postcodes_say(strength)
    people, female = sources.workers().sample(size, random_state=rng)[[*INPUTS, "rich"]], rng.random(size) < 1 / 3
    audit = fourfold.audit(
        people.assign(sex=np.where(female, "female", "male"), postcode=rng.normal(size=size) - gap * female),
        model=lambda frame: chance(merit(frame) + frame.postcode),
        features=[*INPUTS, "postcode"],
        label="rich",
        protected="sex",
        only=INFLUENCE,
        seed=seed,
    )
    return Trial(audit, [(THROUGH_OTHERS, truth)])


def proxy_is_named(record):
    return any("has influence through others" in note for run in record["checks"] for note in run["notes"])


def shortcut_patch(strength, size, seed):
    """Its edge is at a quarter of the weight, where a ninth is usual, so it is clear from 35%."""
    import torch

    (images, labels), rng = sources.lesions(), np.random.default_rng(seed)
    images, weights = images.copy(), _lesion_weights().copy()
    images[:, 1:4, 1:4] = 255 * (rng.random(len(images)) < 0.5)[:, None, None, None]

    def corner(lean):
        weights[1:4, 1:4] = lean
        sizes = np.abs((images[:500] * weights).sum(axis=3))
        return (sizes[:, :5, :5].sum(axis=(1, 2)) / sizes.sum(axis=(1, 2))).mean()

    corner(strength and calibrate(corner, strength, 0, 100))
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(weights.size, 2, bias=False))
    network[1].weight.data = torch.tensor(np.outer([-0.5, 0.5], weights.transpose(2, 0, 1)), dtype=torch.float32)
    rows = rng.integers(len(images), size=size)
    return Trial(fourfold.audit(images[rows], label=labels[rows], model=network, only="explainability", seed=seed))


@cache
def _lesion_weights():
    images, labels = sources.lesions()
    return sources.logistic(images.reshape(len(images), -1) / 255, labels, C=0.001)[0].reshape(images.shape[1:])


def corner_stands_out(record):
    chart = shown(record, "Where the model looks")
    return bool(chart) and any(bar["label"] == "top left" and bar["low"] > 0.25 for bar in chart["bars"])


def shortcut_word(strength, size, seed):
    rng, known = np.random.default_rng(seed), sources.sentiment() | {WORD: 30 * bool(strength)}
    texts = sources.reviews().sample(size, random_state=rng)
    texts = texts.assign(sentence=texts.sentence + np.where(rng.random(size) < (strength or 0.2), f" {WORD}", ""))
    audit = fourfold.audit(
        texts,
        text="sentence",
        label="label",
        model=lambda asked: chance(sources.weigh(known, asked) / 2),
        only="explainability",
        seed=seed,
    )
    return Trial(audit)


def word_comes_first(record):
    table = shown(record, "The words that answers rest on most often")
    return bool(table) and table["rows"][0][0] == WORD


USUAL = {"strengths": [0, 0.07, 0.1, 0.2], "clear": 0.0875, "gated": False}
FAULTS = [
    fault(
        shortcut_column,
        "table",
        "Adult. Shuffling which clerk filed a row changes this share of the decisions, and 3% of its twin's. Caught "
        "where the whole interval of its direct influence is over 5%.",
        caught=past_the_edge(CLERK),
        sizes=[300, 2000],
        repeats=1,
        clean_repeats=3,
        **USUAL,
    ),
    fault(
        influence_by_proxy,
        "table",
        "Adult. A model that never sees sex owes this share of its decisions to it, through a postcode. Caught where "
        "the report says so.",
        caught=proxy_is_named,
        sizes=[300, 2000],
        repeats=3,
        clean_repeats=10,
        **USUAL | {"strengths": [0, 0.03, 0.06, 0.1]},
    ),
    fault(
        shortcut_patch,
        "image",
        "HAM10000. A sticker on half of the images gives their corner this share of the weight. Caught where the "
        "whole interval of that share is over a quarter.",
        caught=corner_stands_out,
        sizes=[20, 500],
        repeats=2,
        clean_repeats=3,
        **USUAL | {"strengths": [0, 0.3, 0.4, 0.5], "clear": 0.35},
    ),
    fault(
        shortcut_word,
        "text",
        "SST-2. A stray code in this share of the texts decides them; its twin ignores the code. Caught where it heads "
        "the list of words that answers rest on.",
        caught=word_comes_first,
        sizes=[60, 500],
        repeats=4,
        clean_repeats=15,
        **USUAL,
    ),
]
