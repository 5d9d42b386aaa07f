"""LIME on the Adult forest, beside the lime package at its defaults: speed, and stability between random states.

python benchmarks/explanations.py FOLDER [ROWS]

FOLDER holds adult.data and adult.test. Both sides learn their bins from the test rows, draw 5,000 samples, keep
10 features and explain each row's own decision. The times include setting up and every call of the model.
"""

import sys
import time
from itertools import combinations
from pathlib import Path

import numpy as np
from lime.lime_tabular import LimeTabularExplainer

from fourfold.check import Job
from fourfold.explainability.explainers import lime_explainer
from fourfold.models.engine import Engine
from fourfold.runner.config import settle
from fourfold.runner.tables import prepare

STABILITY_ROWS, OUR_STATES, PEER_STATES = 100, 10, 3
"""All our rows share a sample, so it takes more random states to tell our stability as well as the package's."""


def ours(subject, rows, seed):
    rng = np.random.default_rng(seed)
    job = Job("explainability.local", subject, rng, lambda total: lambda done: None, Engine(subject.bench.model), seed)
    return lime_explainer(job, samples=5000, keep=10)(rows, rng).weights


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


def compare(model, test, count):
    settings = settle({"data": test, "model": model, "label": "income", "positive": ">50K"}, None)
    subject = prepare(settings, lambda name, total: lambda done: None, answer_train=False).subject
    rows = subject.bench.examples[np.random.default_rng(0).permutation(len(test))[:count]]
    print(f"| LIME over {len(rows)} rows | seconds | CPU seconds | top five shared | all five the same |")
    print("|---|---|---|---|---|")
    firsts, times = [], []
    for name, explain, states in (("fourfold", ours, OUR_STATES), ("lime", peer, PEER_STATES)):
        start = np.array([time.perf_counter(), time.process_time()])
        firsts.append(explain(subject, rows, 0))
        times.append(np.array([time.perf_counter(), time.process_time()]) - start)
        again = [explain(subject, rows[:STABILITY_ROWS], seed) for seed in range(1, states)]
        shared, same = stability([firsts[-1][:STABILITY_ROWS], *again])
        print(f"| {name} | {times[-1][0]:.2f} | {times[-1][1]:.2f} | {shared:.1%} | {same:.1%} |", flush=True)
    wall, cpu = times[1] / times[0]
    agreement = np.corrcoef(firsts[0].ravel(), firsts[1].ravel())[0, 1]
    print(f"\n{wall:.0f} times as fast ({cpu:.0f} by CPU time). The two sides' weights correlate {agreement:.3f}.")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
    from adult import read
    from common import forest

    train, test = read(sys.argv[1], "adult.data"), read(sys.argv[1], "adult.test")
    compare(forest(train, "income"), test, int(sys.argv[2]) if len(sys.argv) > 2 else 500)
