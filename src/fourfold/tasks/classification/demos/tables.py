"""Real tables that scikit-lego ships, and forests that are trained on the spot."""

from typing import Any


def arrests() -> dict[str, Any]:
    """Return the options of an audit of whom Toronto police released after an arrest for marijuana, 1997 to 2002."""
    from sklego.datasets import load_arrests

    return _forest(load_arrests(as_frame=True), "released", min_samples_leaf=15) | {
        "title": "Toronto arrests: who is released with a summons?",
        "protected": ["colour", "sex"],
        "class_names": {"Yes": "released", "No": "held"},
    }


def heart() -> dict[str, Any]:
    """Return the options of an audit of who has heart disease, on the Cleveland Clinic's patients."""
    from sklego.datasets import load_hearts

    table = load_hearts(as_frame=True)
    table = table[table["thal"].isin(["normal", "fixed", "reversible"])]  # two rows hold stray codes
    return _forest(table, "target", min_samples_leaf=3) | {
        "title": "Cleveland Clinic: who has heart disease?",
        "protected": ["sex"],
        "categorical": ["cp", "fbs", "restecg", "exang", "slope"],
        "class_names": {1: "heart disease", 0: "healthy"},
        "favorable": 0,
    }


def _forest(table: Any, label: str, min_samples_leaf: int) -> dict[str, Any]:
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    train, test = train_test_split(table, test_size=0.5, stratify=table[label], random_state=0)
    categorical = [name for name in table.select_dtypes(exclude="number") if name != label]
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), categorical), remainder="passthrough"),
        RandomForestClassifier(min_samples_leaf=min_samples_leaf, class_weight="balanced", random_state=0),
    )
    model.fit(train.drop(columns=label), train[label])
    return {"data": test, "train": train, "model": model, "label": label}
