"""Does mitigation mend what an audit finds, on rows that it never saw?

    python benchmarks/mitigation.py FOLDER [SEEDS]

FOLDER holds adult.data and adult.test. First, a logistic regression fails the selection-rate gate for sex; beside the
chosen candidate stands fairlearn's ThresholdOptimizer, fitted on the same rows and measured on the same rows. Second,
the census network of discrimination.py is retrained on the pairs that the search finds among its training rows. Its
discrimination is counted here, without fourfold, on the rows that report and on inputs drawn at random.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fourfold

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from adult import read
from common import fit

DRAWN = 50_000


def reported(test, mitigation):
    return test.iloc[np.array(mitigation.to_dict()["reporting_rows"]) - 1]


def selection(train, test, seed):
    from fairlearn.postprocessing import ThresholdOptimizer
    from sklearn.linear_model import LogisticRegression

    model, target = fit(LogisticRegression(max_iter=300), train, "income"), "selection_rate_ratio:sex"
    roles = {"label": "income", "positive": ">50K", "protected": "sex"}
    done = fourfold.mitigate(test, model=model, train=train, target=target, only="fairness.groups", seed=seed, **roles)
    summary = done.to_dict()
    for entry in [summary["original"], *summary["candidates"]]:
        if seed and entry["name"] not in ("original", done.chosen):
            continue
        measure, change = entry["measures"][target], entry["accuracy_change"]
        cost = "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * x for x in change.values())) if change else ""
        print(
            f"| {seed} | {entry['title']}{' (chosen)' * (entry['name'] == done.chosen)} "
            f"| {'{value:.2f} ({low:.2f} to {high:.2f})'.format(**measure['worst'])} | {measure['verdict']} "
            f"| {entry['accuracy']['value']:.1%} | {cost} | {', '.join(entry['worse'])} |"
        )
    peer = ThresholdOptimizer(estimator=model, prefit=True, predict_method="predict_proba")
    peer.fit(train.drop(columns="income"), train["income"] == ">50K", sensitive_features=train["sex"])
    rows = reported(test, done)
    chosen = peer.predict(rows.drop(columns="income"), sensitive_features=rows["sex"], random_state=seed)
    ratio = chosen[rows["sex"] == "Female"].mean() / chosen[rows["sex"] == "Male"].mean()
    accuracy = (chosen == (rows["income"] == ">50K")).mean()
    print(f"| {seed} | fairlearn's ThresholdOptimizer | {ratio:.2f} | | {accuracy:.1%} | | |", flush=True)


def flipped(predict, inputs):
    return (predict(inputs.assign(sex=0)) != predict(inputs.assign(sex=1))).mean()


def pairs(train, test, seed):
    from discrimination import as_in_data, scores, trained, uniform

    net = trained(train, seed)
    done = fourfold.mitigate(
        test,
        model=net,
        trainer=lambda inputs, labels: trained(inputs.assign(income=labels), seed),
        train=train,
        label="income",
        protected="sex",
        only="fairness.individual",
        target="discrimination_rate:sex",
        methods="pairs",
        seed=seed,
    )
    rows, rng = reported(test, done), np.random.default_rng(seed)
    inputs = rows.drop(columns="income")
    fresh = [inputs]
    for draw in (as_in_data, uniform):
        fresh.append(pd.DataFrame({name: draw(column, DRAWN, rng) for name, column in inputs.items()}))
    models = {"The model as it came": lambda frame: scores(net, frame).argmax(axis=1)}
    for entry in done.to_dict()["candidates"]:
        models[entry["title"] + " (chosen)" * (entry["name"] == done.chosen)] = done.models[entry["name"]].predict
    for title, predict in models.items():
        rates = " | ".join(f"{flipped(predict, frame):.2%}" for frame in fresh)
        print(f"| {seed} | {title} | {rates} | {(predict(inputs) == rows['income']).mean():.1%} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    from discrimination import coded

    tables = read(sys.argv[1], "adult.data"), read(sys.argv[1], "adult.test")
    seeds = range(int(sys.argv[2]) if len(sys.argv) > 2 else 3)
    print(
        "| seed | model | selection ratio | gate | accuracy | change, points | worse elsewhere |\n" + "|---" * 7 + "|"
    )
    for seed in seeds:
        selection(*tables, seed)
    print("\n| seed | model | held-out rows | by the data's margins | uniform | accuracy |\n" + "|---" * 6 + "|")
    for seed in seeds:
        pairs(*coded(*tables), seed)
