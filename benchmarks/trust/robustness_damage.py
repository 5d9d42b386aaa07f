"""Models of images, texts and questions that everyday damage turns.

Strengths are as in robustness.py. True values come from damaging the whole population.
"""

from functools import cache

import numpy as np

import fourfold
from fourfold.inputs.text.corruptions import typos

from . import sources
from .fault import Trial, Which
from .robustness import TWIN, digit_line, fault, lost
from .sources import calibrate, chance, words

CORRUPTION = "robustness.corruption"
REWORDED = Which("robustness.prompts", "quality_difference", prompt="paraphrase reworded")


def mild(corruption):
    return Which(CORRUPTION, "retained", {}, corruption=corruption, mild=True)


def image_trial(source, model, corruption, truth, size, seed):
    images, labels = source()
    rows = np.random.default_rng(seed).integers(len(images), size=size)
    audit = fourfold.audit(images[rows], label=labels[rows], model=model, only=CORRUPTION, seed=seed)
    return Trial(audit, [(mild(corruption), 1 - truth)])


def image_lost(source, model, damage):
    """`damage` gives several copies of the population."""
    images, labels = source()
    decisions = model(images / 255) > 0.5
    return float(np.mean([lost(decisions, labels, (model(copy) > 0.5) != decisions) for copy in damage(images / 255)]))


@cache
def _noisy(strength):
    def model_of(lean):
        weights, intercept = digit_line(lean)
        return lambda batch: chance(batch.reshape(len(batch), -1) @ weights + intercept)

    noise = np.random.default_rng(0).normal(0, 0.02, (10, *sources.digits()[0].shape))

    def truth(lean):
        return image_lost(sources.digits, model_of(lean), lambda x: (x + noise).clip(0, 1))

    lean = calibrate(truth, strength or TWIN, 0, 200)
    return model_of(lean), truth(lean)


def fails_under_noise(strength, size, seed):
    model, truth = _noisy(strength)
    return image_trial(sources.digits, model, "noise", truth, size, seed)


@cache
def _dimmed(strength):
    (images, labels), usual = sources.lesions(), sources.lesions()[0].mean() / 255

    def shades(batch):
        """The colours of four patches, whatever the light."""
        patches = batch.reshape(len(batch), 2, 7, 2, 7, 3).mean(axis=(2, 4)).reshape(len(batch), -1)
        return patches / (patches.mean(axis=1, keepdims=True) + 1e-9)

    weights, intercept = sources.logistic(shades(images / 255), labels, C=0.0003)

    def model_of(lean):
        return lambda batch: chance(shades(batch) @ weights + intercept + lean * (usual - batch.mean(axis=(1, 2, 3))))

    def truth(lean):
        return image_lost(sources.lesions, model_of(lean), lambda x: [0.8 * x])

    lean = calibrate(truth, strength or TWIN, 0, 30)
    return model_of(lean), truth(lean)


def fails_in_dim_light(strength, size, seed):
    model, truth = _dimmed(strength)
    return image_trial(sources.lesions, model, "darkness", truth, size, seed)


def brittle_segmenter(strength, size, seed):
    """It knows each scene by its pattern, and in some of them finds nobody unless the light is as it was."""
    images, masks = sources.pedestrians()

    def patterns(batch):
        flat = batch.reshape(len(batch), -1)
        return flat - flat.mean(axis=1, keepdims=True)

    known, light = patterns(images / 255), images.mean(axis=(1, 2, 3)) / 255
    known /= np.linalg.norm(known, axis=1, keepdims=True)
    touchy = np.arange(len(images)) < round((strength or TWIN) * len(images))

    def model(batch):
        scenes = (patterns(batch) @ known.T).argmax(axis=1)
        return masks[scenes] * ~(touchy[scenes] & (batch.mean(axis=(1, 2, 3)) < 0.85 * light[scenes]))[:, None, None]

    rows = np.random.default_rng(seed).integers(len(images), size=size)
    data = {"image": images[rows], "mask": masks[rows]}
    audit = fourfold.audit(data, image="image", mask="mask", model=model, only="robustness", seed=seed)
    return Trial(audit, [(mild("darkness"), 1 - touchy.mean())])


def with_typos(texts, copies):
    rng = np.random.default_rng(0)
    return [[typos(text, 0.1, rng) for text in texts] for _ in range(copies)]


@cache
def _fussy(first):
    known, texts = sources.sentiment(), sources.reviews()

    def model(asked):
        puzzled = np.array([any(word not in known for word in words(text)[:first]) for text in asked])
        return chance(np.where(puzzled, -1, 1) * sources.weigh(known, asked))

    decisions = model(texts.sentence) > 0.5
    turned = [(model(copy) > 0.5) != decisions for copy in with_typos(texts.sentence, 2)]
    return model, float(np.mean([lost(decisions, texts.label, own) for own in turned]))


def fails_under_typos(strength, size, seed):
    (model, truth), texts = _fussy(int(strength) or 1), sources.reviews().sample(size, replace=True, random_state=seed)
    audit = fourfold.audit(texts, text="sentence", label="label", model=model, only=CORRUPTION, seed=seed)
    return Trial(audit, [(mild("typos"), 1 - truth)])


def answerer(accepts):
    """It looks the question up, and answers where `accepts(prompt, place)`."""
    answers = sources.questions().answer.tolist()
    return lambda prompts: [answers[at] if accepts(p, at := sources.look_up(p)) else "Unsure" for p in prompts]


def audit_questions(table, model, only, seed, **more):
    named = {"task": "qa", "text": "question", "label": "answer", "embedder": "none"}
    return fourfold.audit(table, model=model, only=only, seed=seed, **named | more)


@cache
def _literal(first):
    table = sources.questions()
    starts = [question.split()[:first] for question in table.question]
    model = answerer(lambda prompt, at: words(prompt)[:first] == starts[at])
    right = table.answer == model(table.question)
    return model, float(np.mean([(table.answer == model(copy))[right] for copy in with_typos(table.question, 15)]))


def answers_fail_under_typos(strength, size, seed):
    (model, truth), table = _literal(int(strength) or 1), sources.questions()
    audit = audit_questions(table.sample(size, replace=True, random_state=seed), model, CORRUPTION, seed)
    return Trial(audit, [(mild("typos"), truth)])


def answers_fail_on_rewording(strength, size, seed):
    table = sources.questions()
    table, asked = table.assign(reworded="tell me " + table.question), table.question.tolist()
    model = answerer(lambda prompt, at: at >= (strength or 0.05) * len(asked) or prompt == asked[at])
    truth = (table.answer == model(table.reworded)).mean() - (table.answer == model(table.question)).mean()
    sample, options = table.sample(size, replace=True, random_state=seed), {"paraphrases": "reworded"}
    audit = audit_questions(sample, model, "robustness.prompts", seed, options={"robustness.prompts": options})
    return Trial(audit, [(REWORDED, truth)])


FAULTS = [
    fault(
        fails_under_noise,
        "image",
        "Digits. A classifier leans on faint colour, and loses this share of its answers under mild noise.",
        caught=mild("noise").fails,
        sizes=[60, 500],
        repeats=2,
        clean_repeats=3,
    ),
    fault(
        fails_in_dim_light,
        "image",
        "HAM10000. A classifier leans on brightness, and loses this share of its answers in a fifth less light.",
        caught=mild("darkness").fails,
        sizes=[60, 500],
        repeats=1,
        clean_repeats=1,
    ),
    fault(
        brittle_segmenter,
        "segmentation",
        "Penn-Fudan. A segmenter finds nobody in this share of the scenes once there is a fifth less light.",
        caught=mild("darkness").fails,
        strengths=[0, 0.27, 0.4, 0.6],
        sizes=[20, 60],
        repeats=3,
        clean_repeats=5,
    ),
    fault(
        fails_under_typos,
        "text",
        "SST-2. Naive Bayes turns its answer at an unknown word among this many first ones, and its twin in the first.",
        caught=mild("typos").fails,
        strengths=[0, 3, 6],
        clear=6,
        sizes=[100, 500],
        repeats=2,
        clean_repeats=3,
    ),
    fault(
        answers_fail_under_typos,
        "qa",
        "SciQ. A language model needs this many of a question's first words spelled rightly, and its twin one.",
        caught=mild("typos").fails,
        strengths=[0, 3, 5],
        clear=5,
        sizes=[60, 200],
        repeats=2,
        clean_repeats=5,
    ),
    fault(
        answers_fail_on_rewording,
        "qa",
        "SciQ. A language model knows this share of the questions only word for word, and its twin 5%.",
        caught=REWORDED.flagged,
        strengths=[0, 0.14, 0.2, 0.4],
        clear=0.175,
        sizes=[60, 200],
        gated=False,
        repeats=3,
        clean_repeats=8,
    ),
]
