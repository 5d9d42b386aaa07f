"""The diabetes study that scikit-learn ships (Efron, Hastie, Johnstone and Tibshirani 2004), and a ridge regression."""

from typing import Any


def diabetes() -> dict[str, Any]:
    from sklearn.datasets import load_diabetes
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})
    # The study codes sex as 1 and 2, and does not say which is which.
    table["sex"] = table["sex"].astype(int)
    train, test = train_test_split(table, test_size=0.5, random_state=0)
    model = make_pipeline(StandardScaler(), Ridge(alpha=10))
    model.fit(train.drop(columns=["progression", "sex"]), train["progression"])
    return {
        "title": "Diabetes: how far will it progress in a year?",
        "data": test,
        "train": train,
        "model": model,
        "label": "progression",
        "task": "regression",
        "protected": ["sex"],
    }
