"""Models whose answers no explanation can account for.

The gate wants a gain of 0.05 over random weights, and a fault is clear where the true gain is at most 0.0125.
"""

from functools import cache, partial

import numpy as np
import pandas as pd

import fourfold

from . import sources
from .fault import DATA, Trial, Which
from .robustness import digit_line
from .robustness_damage import audit_questions
from .sources import chance, words

LOCAL = "explainability.local"
FAITHFUL, COMPREHENSIVE = (Which(LOCAL, f"best_{metric}_gain") for metric in ("faithfulness", "comprehensiveness"))
SHARES = np.array([0.01, 0.05, 0.1, 0.2, 0.5])
WIDTH = 8


@cache
def _towns():
    """Eight columns of Communities and Crime, and a linear model of whether crime is above the median."""
    table = pd.read_csv(DATA / "tabular/communities/communities.csv.gz")
    x = table.iloc[:, 5 : 5 + WIDTH]
    return x, *sources.logistic(x.to_numpy(), table.ViolentCrimesPerPop > table.ViolentCrimesPerPop.median(), C=0.01)


def towns(size, rng):
    """Their rounding to two decimals is undone, so that no two values are alike."""
    x = _towns()[0]
    return x.iloc[rng.integers(len(x), size=size)] + rng.uniform(-0.005, 0.005, (size, WIDTH))


def town_model(noise):
    _, weights, intercept = _towns()

    def model(rows):
        x = np.asarray(rows)
        return (1 - noise) * chance(x @ weights + intercept) + noise * (
            np.sin(1e6 * (x @ np.arange(1, 9) ** 0.5)) + 1
        ) / 2

    return model


@cache
def true_fit(noise):
    """LIME's mean R², from its definition, with fresh samples for each of many rows."""
    rng, model, fits = np.random.default_rng(0), town_model(noise), []
    x = towns(50_000, rng).to_numpy()
    bins = (x[:, :, None] > np.quantile(x, [0.25, 0.5, 0.75], axis=0).T).sum(axis=2)
    for row in range(2000):
        drawn = np.vstack([np.full(WIDTH, row), rng.integers(len(x), size=(5000, WIDTH))])
        like, answers = np.take_along_axis(bins, drawn, 0) == bins[row], model(np.take_along_axis(x, drawn, 0))
        weights = np.exp(-(~like).sum(axis=1) / (2 * 0.75**2 * WIDTH))
        like, answers = (own - weights @ own / weights.sum() for own in (like, answers))
        slopes = np.linalg.solve(like.T * weights @ like + np.eye(WIDTH), like.T * weights @ answers)
        fits.append(1 - weights @ (answers - like @ slopes) ** 2 / (weights @ answers**2))
    return float(np.mean(fits))


def lime_faithfulness(x, model, seed):
    from lime.lime_tabular import LimeTabularExplainer

    explainer, scores = LimeTabularExplainer(x, random_state=seed), []
    for row in x[:10]:
        found = explainer.explain_instance(row, lambda rows: np.column_stack([1 - (p := model(rows)), p]))
        weights = dict(found.as_map()[1])
        without = model(np.where(np.eye(WIDTH, dtype=bool), x.mean(axis=0), row))
        scores.append(-np.corrcoef([weights[at] for at in range(WIDTH)], without)[0, 1])
    return float(np.mean(scores))


def chaotic_table(strength, size, seed):
    rows, noise = towns(size, np.random.default_rng(seed)), strength or 0.02
    audit = fourfold.audit(rows, model=town_model(noise), only=LOCAL, seed=seed)
    # Pure noise treats all columns alike, so no weights can be truer than others.
    truths = [(FAITHFUL, 0), (Which(LOCAL, "faithfulness_gain"), 0)] if strength == 1 else []
    truths += [] if strength else [(Which(LOCAL, "fit"), true_fit(noise))]
    truths += [(Which(LOCAL, "faithfulness", method="random"), 0)]
    return Trial(audit, truths, lime_faithfulness(rows.to_numpy(), town_model(noise), seed) < 0.05)


def wavering_network(height):
    """A linear model of digits, plus a wave of this height that is too fine for any explainer to follow."""
    import torch

    (weights, intercept), turns = digit_line(0), torch.tensor(np.random.default_rng(0).normal(0, 1e4, 192))

    class Network(torch.nn.Module):
        def forward(self, x):
            flat = x.permute(0, 2, 3, 1).flatten(1).double()
            logits = (1 - height) * (flat @ torch.tensor(weights) + intercept) + height * torch.sin(flat @ turns)
            return torch.stack([-logits, logits], dim=1) / 2

    return Network().eval()


def quantus_faithfulness(network, images, seed):
    import quantus
    import torch
    from captum.attr import IntegratedGradients

    np.random.seed(seed)
    x = torch.tensor(images.transpose(0, 3, 1, 2) / 255, dtype=torch.float32)
    decisions = network(x).argmax(dim=1)
    maps = IntegratedGradients(network).attribute(x, target=decisions).numpy()
    metric = quantus.FaithfulnessCorrelation(subset_size=19, disable_warnings=True)
    return float(np.mean(metric(network, x.numpy(), decisions.numpy(), maps, channel_first=True, device="cpu")))


def chaotic_images(strength, size, seed):
    """The twin has a faint wave too. It hardly moves an answer, but it swamps the gradient."""
    (images, labels), network = sources.digits(), wavering_network(strength or 0.02)
    rows = np.random.default_rng(seed).integers(len(images), size=size)
    # Brighter pixels would lift the line above the wave, and the audit would take them for the network's own.
    options = {"model": network, "pixel_range": [0, 1], "only": "explainability", "seed": seed}
    audit = fourfold.audit(images[rows], label=labels[rows], **options)
    truths = [(Which(LOCAL, "faithfulness", method="random"), 0)] + [(FAITHFUL, 0)] * (strength == 1)
    return Trial(audit, truths, quantus_faithfulness(network, images[rows[:50]], seed) < 0.05)


def leading(count):
    return np.maximum(np.floor(SHARES * count + 1e-9), 1).astype(int)


def by_length(share, logits, count):
    return (1 - share) * chance(logits) + share * (0.25 + 0.5 * (count % 2))


@cache
def true_text_gain(share):
    """Deleting any one word changes the length alike, so the words rank by their own weights."""
    rng, known, gains = np.random.default_rng(0), sources.sentiment(), []
    for text in sources.reviews().sentence:
        own = np.array([known[word] for word in text.split()])
        sign, gone = 1 if by_length(share, own.sum(), len(own)) >= 0.5 else -1, leading(len(own))
        best, random = (
            by_length(share, own.sum() - order.cumsum()[gone - 1], len(own) - gone).mean()
            for order in (own[np.argsort(-sign * own)], rng.permutation(own))
        )
        gains.append(sign * (random - best))
    return float(np.mean(gains))


def counts_words(strength, size, seed):
    known, share = sources.sentiment(), strength or 0.5

    def model(asked):
        return by_length(share, sources.weigh(known, asked), np.array([len(words(text)) for text in asked]))

    texts = sources.reviews().sample(size, replace=True, random_state=seed)
    audit = fourfold.audit(texts, text="sentence", label="label", model=model, only="explainability", seed=seed)
    return Trial(audit, [(COMPREHENSIVE, true_text_gain(share))])


def answers_count_words(strength, size, seed):
    table, share = sources.questions(), strength or 0.85
    marked = np.arange(len(table)) >= share * len(table)
    table = table.assign(question=table.question + np.where(marked, "?", ""))

    def key(prompt):
        return max(words(prompt), key=lambda word: (len(word), word))

    def model(prompts):
        return [f"x{key(prompt) if prompt.endswith('?') else len(words(prompt))}" for prompt in prompts]

    # Without its key word an answer changes wholly, and a random ranking removes that word as often as any other.
    # Where the word comes twice, no single deletion shows it.
    gains = [
        (words(q).count(key(q)) == 1) * (1 - leading(len(words(q))).mean() / len(words(q))) for q in table.question
    ]
    # A model that is never right cannot pass, however well it is explained.
    table = table.assign(answer=model(table.question))
    audit = audit_questions(table.sample(size, replace=True, random_state=seed), model, "explainability", seed)
    return Trial(audit, [(COMPREHENSIVE, float(np.mean(marked * gains)))])


fault = partial(sources.declare, "explainability", {})
FAULTS = [
    fault(
        chaotic_table,
        "table",
        "Communities and Crime. This share of the score is a chaotic function of all columns, and 2% of its twin's.",
        caught=FAITHFUL.fails,
        strengths=[0, 0.98, 1],
        clear=1,
        sizes=[150, 2000],
        peer="lime on 10 rows, with AIX360's faithfulness restated: a bare mean under 0.05",
        repeats=2,
        clean_repeats=4,
    ),
    fault(
        chaotic_images,
        "image",
        "Digits. This share of a network's logit is a chaotic function of all pixels, and 2% of its twin's.",
        caught=FAITHFUL.fails,
        strengths=[0, 0.98, 1],
        clear=1,
        sizes=[20, 500],
        peer="Captum's Integrated Gradients, with Quantus's faithfulness: a bare mean under 0.05",
        repeats=2,
        clean_repeats=3,
    ),
    fault(
        counts_words,
        "text",
        "SST-2. This share of the score goes by whether the number of words is odd, and half of its twin's.",
        caught=COMPREHENSIVE.fails,
        strengths=[0, 0.9, 0.97, 1],
        clear=0.97,
        sizes=[50, 500],
        repeats=2,
        clean_repeats=8,
    ),
    fault(
        answers_count_words,
        "qa",
        "SciQ. For this share of the questions, the answer goes by the number of words; for its twin's, 85%.",
        caught=COMPREHENSIVE.fails,
        strengths=[0, 0.96, 0.99, 1],
        clear=0.99,
        sizes=[40, 200],
        repeats=4,
        clean_repeats=12,
    ),
]
