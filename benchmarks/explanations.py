"""LIME on the Adult forest, beside the lime package at its defaults: speed, and stability between random states.

Both sides learn their bins from the test rows, draw 5,000 samples, keep 10 features and explain each row's own
decision. The times include setting up and every call of the model.
"""

from functools import partial
from itertools import combinations

import numpy as np
from harness import census, joined, timed
from lime.lime_tabular import LimeTabularExplainer
from results import race, row, target

from fourfold.checks.explainability.table.attributions import LimeExplainer
from fourfold.core.job import Job
from fourfold.models.engine import Engine
from fourfold.runner.config import resolve_settings
from fourfold.runner.prepare import prepare

STABILITY_ROWS, OUR_STATES, PEER_STATES = 100, 10, 3
"""All our rows share a sample, so it takes more random states to tell our stability as well as the package's."""


def ours(subject, rows, seed):
    rng = np.random.default_rng(seed)
    job = Job("explainability.local", subject, rng, lambda total: lambda done: None, Engine(subject.bench.model), seed)
    return LimeExplainer(job, sample_size=5000, max_features=10)(rows, rng).values


def peer(subject, rows, seed):
    bench = subject.bench
    categorical = np.flatnonzero(~bench.space.numeric).tolist()
    explainer = LimeTabularExplainer(bench.examples.x, categorical_features=categorical, random_state=seed)

    def predict(x):
        # The package draws fractions, which the pipeline is free to take.
        frame = bench.model.encoding.decode(x)
        numbers = {f.name: x[:, at] for at, f in enumerate(bench.space.features) if f.numeric}
        return bench.model.adapter.native.predict_proba(frame.assign(**numbers))

    weights = np.zeros(rows.x.shape)
    for at, decision in enumerate(rows.answers.decisions.tolist()):
        for feature, weight in explainer.explain_instance(rows.x[at], predict, labels=[decision]).as_map()[decision]:
            weights[at, feature] = weight
    return weights


def stability(runs):
    """Between two random states: the share of a row's top five that is the same, and of rows where all five are."""
    tops = [np.abs(weights) >= np.sort(np.abs(weights), axis=1)[:, [-5]] for weights in runs]
    shared = np.array([(first & second).sum(axis=1) for first, second in combinations(tops, 2)])
    return shared.mean() / 5, (shared == 5).mean()


def run(smoke):
    from common import forest

    train, test = (rows[: 300 if smoke else None] for rows in census())
    settings = resolve_settings(
        {"data": test, "model": forest(train, "income"), "label": "income", "positive": ">50K"}, None
    )
    subject = prepare(settings, lambda name, total: lambda done: None, predict_train=False).subject
    rows = subject.bench.examples[np.random.default_rng(0).permutation(len(test))[: 3 if smoke else 500]]
    own = joined(timed(partial(ours, subject, rows, seed), 1, warm=not seed) for seed in range(OUR_STATES))
    # The package explains each row by itself, so its time for some of the rows tells its time for all.
    few = rows[:STABILITY_ROWS]
    theirs = joined(timed(partial(peer, subject, few, seed), 1, warm=False) for seed in range(PEER_STATES))
    yield from race("LIME over 500 rows of Adult, a row", own.per(len(rows)), "lime", theirs.per(len(few)), faster=50)
    steady = {}
    for name, timing in (("fourfold", own), ("lime", theirs)):
        steady[name], same = stability([weights[: len(few)] for weights in timing.result])
        agreement = np.corrcoef(timing.result[0][: len(few)].ravel(), theirs.result[-1].ravel())[0, 1]
        cells = {"top five shared": f"{steady[name]:.1%}", "all five the same": f"{same:.1%}"}
        yield row(
            "LIME between seeds", {"tool": name} | cells | {"correlation with lime's weights": f"{agreement:.3f}"}
        )
    what = "LIME's top five shared between seeds, against lime's"
    yield target(what, steady["fourfold"], least=steady["lime"], form="{:.1%}")
