"""Does mitigation mend what an audit finds, on rows that it never saw?

First, a logistic regression fails the selection-rate gate for sex; beside the chosen candidate stands fairlearn's
ThresholdOptimizer, fitted on the same rows and measured on the same rows. Second, the census network of
discrimination.py is retrained on the pairs that the search finds among its training rows. Its discrimination is
counted here, without fourfold, on the rows that report and on inputs drawn at random.
"""

import numpy as np
import pandas as pd
from discrimination import as_in_data, coded, scores, trained, uniform
from harness import census
from results import row

import fourfold

DRAWN = 50_000
SELECTION, PAIRS = "Mitigating a selection ratio", "Inputs whose answer changes with sex, after retraining"


def reported(test, mitigation):
    return test.iloc[np.array(mitigation.to_dict()["reporting_rows"]) - 1]


def selection(train, test, seed):
    from common import fit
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
        yield row(
            SELECTION,
            {
                "seed": seed,
                "model": entry["title"] + " (chosen)" * (entry["name"] == done.chosen),
                "selection ratio": "{value:.2f} ({low:.2f} to {high:.2f})".format(**measure["worst"]),
                "gate": measure["verdict"],
                "accuracy": f"{entry['accuracy']['value']:.1%}",
                "change, points": cost,
                "worse elsewhere": ", ".join(entry["worse"]),
            },
        )
    peer = ThresholdOptimizer(estimator=model, prefit=True, predict_method="predict_proba")
    peer.fit(train.drop(columns="income"), train["income"] == ">50K", sensitive_features=train["sex"])
    rows = reported(test, done)
    chosen = peer.predict(rows.drop(columns="income"), sensitive_features=rows["sex"], random_state=seed)
    ratio = chosen[rows["sex"] == "Female"].mean() / chosen[rows["sex"] == "Male"].mean()
    accuracy = (chosen == (rows["income"] == ">50K")).mean()
    cells = {"selection ratio": f"{ratio:.2f}", "accuracy": f"{accuracy:.1%}"}
    yield row(SELECTION, {"seed": seed, "model": "fairlearn's ThresholdOptimizer"} | cells)


def flipped(predict, inputs):
    return (predict(inputs.assign(sex=0)) != predict(inputs.assign(sex=1))).mean()


def pairs(train, test, seed):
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
    fresh = {"held-out rows": inputs}
    for head, draw in (("by the data's margins", as_in_data), ("uniform", uniform)):
        fresh[head] = pd.DataFrame({name: draw(column, DRAWN, rng) for name, column in inputs.items()})
    models = {"The model as it came": lambda frame: scores(net, frame).argmax(axis=1)}
    for entry in done.to_dict()["candidates"]:
        models[entry["title"] + " (chosen)" * (entry["name"] == done.chosen)] = done.models[entry["name"]].predict
    for title, predict in models.items():
        rates = {head: f"{flipped(predict, frame):.2%}" for head, frame in fresh.items()}
        accuracy = (predict(inputs) == rows["income"]).mean()
        yield row(PAIRS, {"seed": seed, "model": title} | rates | {"accuracy": f"{accuracy:.1%}"})


def run(smoke):
    tables = [rows[: 2000 if smoke else None] for rows in census()]
    for seed in range(1 if smoke else 3):
        yield from selection(*tables, seed)
        yield from pairs(*coded(*tables), seed)
