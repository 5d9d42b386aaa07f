"""How near do the black-box attacks come to the exact robust accuracy, and how fast, beside ART's HopSkipJump?

ART takes seconds a row, so it gets a few random rows of those that the forest answers rightly. It has three
advantages: it asks the bare forest where fourfold asks the whole pipeline, its flips need not keep whole numbers whole,
and its time is for the search alone where ours is for the whole check at four budgets.
"""

import numpy as np
from harness import census, done, joined, real, timed
from results import race, row, target

import fourfold

EPSILONS = [0.01, 0.02, 0.05, 0.1]


def cases():
    """Yield each table's name with its training and test rows, and the audit's settings."""
    import heart

    yield "heart", *heart.read(real("tabular", "heart")), {"label": "disease", "protected": "sex"}
    yield "Adult", *census(), {"label": "income", "positive": ">50K", "protected": ["sex", "race"]}


def ours(model, test, settings, check, rows):
    """Return the check's entry, and its overall findings of robust or certified accuracy by epsilon."""
    options = {check: {"epsilon": EPSILONS, "rows": rows, "scale": "range"}}
    run, findings = done(fourfold.audit(test, model=model, only=check, options=options, **settings), check)
    overall = [
        finding
        for finding in findings
        if finding["metric"] in ("robust_accuracy", "certified_accuracy")
        and not finding["group"]
        and "class" not in finding["params"]
        and finding["params"].get("attack", "all") == "all"
    ]
    return run, sorted(overall, key=lambda finding: finding["params"]["epsilon"])


def hop_skip_jump(model, inputs, row_index, **settings):
    """Return the time of ART's search from one row, over the numeric columns scaled to their range."""
    from art.attacks.evasion import HopSkipJump
    from art.estimators.classification import BlackBoxClassifier

    numbers, trees = inputs.select_dtypes("number"), model[-1]
    low, span = numbers.min().to_numpy(float), (numbers.max() - numbers.min()).to_numpy(float)
    scaler, encoded = model[0].named_transformers_["pipeline"][-1], model[0].transform(inputs.iloc[[row_index]])
    moves = numbers.iloc[row_index].notna().to_numpy()
    columns = (np.arange(len(moves)) + encoded.shape[1] - len(moves))[moves]

    def predict(scaled):
        batch = np.repeat(encoded, len(scaled), axis=0)
        batch[:, columns] = (low[moves] + scaled * span[moves] - scaler.mean_[moves]) / scaler.scale_[moves]
        return (trees.predict(batch)[:, None] == trees.classes_).astype(np.float32)

    x = ((numbers.iloc[[row_index]].to_numpy(float) - low) / span)[:, moves].astype(np.float32)
    classifier = BlackBoxClassifier(predict, x.shape[1:], len(trees.classes_), clip_values=(0, 1))
    np.random.seed(row_index)
    return timed(lambda: HopSkipJump(classifier, verbose=False, **settings).generate(x), 1, warm=False)


def compare(name, model, test, settings, smoke):
    count = 5 if smoke else 150
    label = settings["label"]
    _, exact = ours(model, test, settings, "robustness.certify", count)
    timing = timed(lambda: ours(model, test, settings, "robustness.attack", count), 1, warm=False)
    run, attacked = timing.result
    rows = np.array(run["outcomes"][0]["rows"]) - 1
    truth, reached = (np.array([finding["value"] for finding in each]) for each in (exact, attacked))
    # An undecided row counts as broken in the exact figure, so the gap can only be overstated.
    undecided = max(finding["basis"]["undecided"] for finding in exact)
    exact_name = f"exact ({undecided:.0f} undecided)" if undecided else "exact"
    for method, shares in ((exact_name, truth), ("attacks", reached)):
        cells = {f"ε = {epsilon}": f"{share:.1%}" for epsilon, share in zip(EPSILONS, shares, strict=True)}
        yield row("Robust accuracy of forests", {"forest": name, "rows": len(rows), "method": method} | cells)
    work = f"Attacks on the {name} forest"
    yield target(
        f"{work}: points above the exact robust accuracy", 100 * (reached - truth).max(), most=2, form="{:.1f}"
    )

    inputs = test.drop(columns=label)
    right = rows[model.predict(inputs.iloc[rows]) == test[label].iloc[rows]]
    chosen = np.random.default_rng(0).permutation(right)[: 1 if smoke else 2]
    theirs = joined(hop_skip_jump(model, inputs, index, **{"max_iter": 1} if smoke else {}) for index in chosen)
    # Neither side searches from a row that is already answered wrongly.
    timing = timing._replace(seconds=[run["seconds"]]).per(len(right))
    yield from race(f"{work}, a row", timing, "ART's HopSkipJump", theirs, faster=50)


def run(smoke):
    from common import forest

    for name, train, test, settings in cases():
        train, test = (rows[: 300 if smoke else None] for rows in (train, test))
        yield from compare(name, forest(train, settings["label"]), test, settings, smoke)
