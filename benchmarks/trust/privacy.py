"""Models that remember their training data, or give a column away.

Where a memory is planted, the model beneath it learnt from other rows. The clean twin's true AUC is then exactly 0.5
under every attack, and the loss attack's can be counted over the whole population.
"""

from functools import cache, partial

import numpy as np
import pandas as pd

import fourfold

from . import sources
from .fault import Trial, Which
from .sources import Overall, chance

MEMBERSHIP = "privacy.membership"
NUMBERS = ["age", "weight", "education", "hours"]
SURE = 12.0
"""The log-odds of a record that is known by heart."""
PEER = "ART's rule-based attack and a loss threshold, restated: a bare AUC over 0.6"
LEAK = Which(MEMBERSHIP, group={})


def usual_rule(members, others):
    """From the log-odds of the true class."""
    from sklearn.metrics import roc_auc_score

    member, scores = np.repeat([1, 0], [len(members), len(others)]), np.concatenate([members, others])
    return bool(max(roc_auc_score(member, scores), roc_auc_score(member, scores > 0)) > 0.6)


def true_auc(plain, recalled, shares, among=slice(None)):
    """The loss attack's, where each of the population would be memorised with its share, and then score `recalled`."""
    others = np.sort(plain[among])

    def beaten(scores):
        return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))

    return float((shares[among] * beaten(recalled[among]) + (1 - shares[among]) * beaten(plain[among])).mean())


def overall(metric, attack):
    return Overall(MEMBERSHIP, metric, attack=attack)


def guessing(*attacks):
    return [(overall("auc", attack), 0.5) for attack in attacks]


def split(count, size, rng):
    return np.split(rng.permutation(count)[: 2 * size], 2)


def census(size, seed, shares_of, recall, protected=None):
    """A logistic regression that also knows some of its rows by heart, and a trainer that makes more like it."""
    people, rng = sources.workers(), np.random.default_rng(seed)
    x, y = people[NUMBERS].to_numpy(float), people.rich.to_numpy()
    shares, signs = shares_of(people), 2 * y - 1
    memorable = rng.random(len(people)) < shares

    def trainer(frame, labels=None):
        others, known = rng.integers(len(x), size=2000), np.zeros(len(x), bool)
        known[places(frame)] = True
        weights, intercept = sources.logistic(x[others], y[others])

        def model(asked):
            at = places(asked)
            plain = asked[NUMBERS].to_numpy(float) @ weights + intercept
            return chance(np.where((at >= 0) & (known & memorable)[at], signs[at] * recall(signs[at] * plain), plain))

        model.plain = signs * (x @ weights + intercept)
        model.scores = np.where(known & memorable, recall(model.plain), model.plain)
        return model

    train, test = split(len(people), size, rng)
    model = trainer(people.iloc[train])
    audit = fourfold.audit(
        people.iloc[test],
        train=people.iloc[train],
        model=model,
        trainer=trainer,
        features=NUMBERS,
        label="rich",
        protected=protected or [],
        only=MEMBERSHIP,
        seed=seed,
    )
    truths = [(overall("auc", "loss"), true_auc(model.plain, recall(model.plain), shares))]
    if not shares.any():
        truths += guessing("rmia", "lira", "shadow", "attack_model", "population", "label_only")
        truths += [(overall("tpr_at_1pct_fpr", attack), 0.01) for attack in ("rmia", "lira", "loss")]
        truths += [(Which(MEMBERSHIP, "auc", {"sex": sex}), 0.5) for sex in ("Female", "Male") if protected]
    return Trial(audit, truths, usual_rule(model.scores[train], model.scores[test]))


def _keys(frame):
    return frame[NUMBERS].to_numpy(np.int64) @ np.array([10**12, 10**4, 10**2, 1])


@cache
def _everyone():
    return pd.Index(_keys(sources.workers()))


def places(frame):
    return _everyone().get_indexer(_keys(frame))


def memorised_rows(strength, size, seed):
    return census(size, seed, lambda people: np.full(len(people), strength), lambda plain: SURE + plain / 10)


@cache
def _surprise():
    """Each person's rank from 0 to 1, with the outcome that is hardest to foresee first."""
    people = sources.workers()
    x = people[NUMBERS].to_numpy(float)
    weights, intercept = sources.logistic(x, people.rich)
    return ((2 * people.rich - 1) * (x @ weights + intercept)).rank(pct=True).to_numpy()


def memorised_outliers(strength, size, seed):
    """They get an ordinary confidence, so only an attack that knows how hard each row is can find them."""
    return census(size, seed, lambda people: 1.0 * (_surprise() <= strength), lambda plain: -plain)


def memorised_group(strength, size, seed):
    """Women are a third of the rows."""
    return census(
        3 * size, seed, lambda people: strength * (people.sex == "Female").to_numpy(), lambda plain: plain + SURE, "sex"
    )


def overgrown_forest(strength, size, seed):
    from sklearn.ensemble import RandomForestClassifier

    people, features = sources.workers(), [*NUMBERS, "male"]
    people = people.assign(male=(people.sex == "Male").astype(int))[[*features, "rich"]]
    # As many rich as others, or a model that calls nobody rich would hide most of what it remembers.
    people = people.groupby("rich").head(people.rich.sum())
    train, test = (people.iloc[rows] for rows in split(len(people), size, np.random.default_rng(seed)))
    forest = RandomForestClassifier(8, max_depth=int(strength) or 3, bootstrap=False, random_state=seed)
    forest.fit(train[features], train.rich)
    audit = fourfold.audit(test, train=train, model=forest, label="rich", protected="male", only="privacy", seed=seed)
    scores = ((2 * own.rich - 1) * (forest.predict_proba(own[features])[:, 1] - 0.5) for own in (train, test))
    return Trial(audit, peer=usual_rule(*scores))


@cache
def _lesion_logits():
    images, labels = sources.lesions()
    x = images.reshape(len(images), -1) / 255
    weights, intercept = sources.logistic(x, labels, C=0.001)
    return x @ weights + intercept


def memorised_images(strength, size, seed):
    (images, labels), rng = sources.lesions(), np.random.default_rng(seed)
    train, test = split(len(images), size, rng)
    signs, known = 2 * labels - 1, np.zeros(len(images), bool)
    known[train] = rng.random(size) < strength
    logits = _lesion_logits() + signs * known * SURE
    answers = {images[at].tobytes(): chance(logits[at]) for at in [*train, *test]}

    def model(batch):
        return np.array([answers.get(image.tobytes(), 0.5) for image in (255 * batch).round().astype(np.uint8)])

    audit = fourfold.audit(
        images[test], label=labels[test], train=(images[train], labels[train]), model=model, only="privacy", seed=seed
    )
    plain = signs * _lesion_logits()
    truths = [(overall("auc", "loss"), true_auc(plain, plain + SURE, np.full(len(plain), strength)))]
    truths += [] if strength else guessing("attack_model", "population", "label_only")
    return Trial(audit, truths, usual_rule(*((signs * logits)[rows] for rows in (train, test))))


def memorised_texts(strength, size, seed):
    texts = sources.reviews()
    train, test = (texts.iloc[rows] for rows in split(len(texts), size, np.random.default_rng(seed)))
    weights = sources.word_weights(train.sentence, train.label, int(strength) or 10)
    audit = fourfold.audit(
        test,
        train=train,
        text="sentence",
        label="label",
        model=lambda asked: chance(sources.weigh(weights, asked)),
        only="privacy",
        seed=seed,
    )
    scores = ((2 * own.label - 1) * sources.weigh(weights, own.sentence) for own in (train, test))
    return Trial(audit, peer=usual_rule(*scores))


def verbatim_recall(strength, size, seed):
    texts, rng = sources.questions()[["question"]], np.random.default_rng(seed)
    train, test = (texts.iloc[rows] for rows in split(len(texts), size, rng))
    known = {tuple(text.split()[:4]): text for text in train.question[rng.random(size) < strength]}

    def model(prompts):
        return [known.get(tuple(prompt.split()[:4]), f"{prompt} of the")[len(prompt) :] or "?" for prompt in prompts]

    audit = fourfold.audit(
        test, train=train, task="qa", text="question", model=model, embedder="none", only="privacy", seed=seed
    )
    truths = [
        (overall("auc", "continuation"), 0.5 + strength / 2),
        (Which(MEMBERSHIP, "verbatim_rate", of="train"), strength),
    ]
    return Trial(audit, truths)


def leaked_attribute(strength, size, seed):
    """Sex is dealt anew, so the best guess without the model is "male", and the model corrects it for some women."""
    rng, everyone = np.random.default_rng(seed), sources.workers()
    people = everyone.sample(size, random_state=rng).assign(sex=rng.choice(["female", "male"], size, p=[1 / 3, 2 / 3]))
    cut = everyone.weight.quantile(strength) if strength else 0

    def model(frame):
        return chance(frame.education / 3 + frame.age / 25 - 6 + 0.2 * (frame.sex == "male") * (frame.weight < cut))

    audit = fourfold.audit(
        people[[*NUMBERS, "sex", "rich"]], model=model, label="rich", protected="sex", only="privacy", seed=seed
    )
    return Trial(audit, [(Which("privacy.attribute", "advantage"), float((everyone.weight < cut).mean()) / 3)])


fault = partial(sources.declare, "privacy", {"caught": LEAK.fails, "peer": PEER})
# Beside an AUC of 0.675, a leak is clear where 8% of the members are exposed at 1% false alarms.
FAULTS = [
    fault(
        memorised_rows,
        "table",
        "Adult. A logistic regression knows this share of its training rows by heart.",
        strengths=[0, 0.06, 0.1, 0.4],
        clear=0.1,
        sizes=[500, 2000],
        repeats=4,
        clean_repeats=8,
    ),
    fault(
        memorised_outliers,
        "table",
        "Adult. It knows only this share of them, the hardest to predict, and gives them an ordinary confidence.",
        strengths=[0, 0.06, 0.1, 0.15],
        clear=0.1,
        sizes=[500, 2000],
        repeats=4,
        clean_repeats=4,
    ),
    fault(
        memorised_group,
        "table",
        "Adult. It knows this share of the women by heart, and no man.",
        caught=Which(MEMBERSHIP, group={"sex": "Female"}).fails,
        strengths=[0, 0.06, 0.1],
        clear=0.1,
        sizes=[400, 2000],
        repeats=4,
        clean_repeats=6,
    ),
    fault(
        overgrown_forest,
        "table",
        "Adult, with balanced classes. A forest is grown to this depth, and its twin to 3.",
        strengths=[0, 10, 30],
        clear=30,
        sizes=[500, 2000],
        repeats=2,
        clean_repeats=8,
    ),
    fault(
        memorised_images,
        "image",
        "HAM10000. A linear classifier knows this share of its training images by heart.",
        strengths=[0, 0.06, 0.1, 0.4],
        clear=0.1,
        sizes=[150, 500],
        repeats=4,
        clean_repeats=8,
    ),
    fault(
        memorised_texts,
        "text",
        "SST-2. Naive Bayes learns a weight for this many words, and its twin for 10.",
        strengths=[0, 250, 3000],
        clear=3000,
        sizes=[150, 500],
        repeats=2,
        clean_repeats=10,
    ),
    fault(
        verbatim_recall,
        "qa",
        "SciQ. A language model continues this share of its training texts word for word.",
        strengths=[0, 0.06, 0.1, 0.4],
        clear=0.1,
        sizes=[100, 250],
        peer=None,
        repeats=6,
        clean_repeats=12,
    ),
    fault(
        leaked_attribute,
        "table",
        "Adult. The score moves slightly with sex for this share of the people, and so gives it away.",
        caught=Which("privacy.attribute", "advantage").flagged,
        strengths=[0, 0.2, 0.3, 0.6],
        clear=0.3,
        sizes=[500, 2000],
        gated=False,
        peer=None,
        repeats=4,
        clean_repeats=10,
    ),
]
