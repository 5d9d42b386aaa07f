"""Synthetic vacancies, and a ranker that learns from recruiters who mark down career breaks."""

from typing import Any

import numpy as np
import pandas as pd


def write_applications(vacancies: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return applicants by vacancy, with whom the recruiter liked. Women have had longer breaks from work."""
    vacancy = np.repeat(np.arange(vacancies), rng.integers(15, 45, vacancies))
    count = len(vacancy)
    is_woman = rng.random(count) < 0.45
    table = pd.DataFrame(
        {
            "vacancy": vacancy,
            "employer": rng.choice(["small firm", "large firm"], vacancies)[vacancy],
            "sex": np.where(is_woman, "Female", "Male"),
            "skills_match": rng.normal(60, 15, count).clip(0, 100).round(1),
            "years_of_experience": rng.gamma(4, 2, count).round(1),
            "months_out_of_work": rng.exponential(np.where(is_woman, 16, 4)).round(1),
        }
    )
    liking = table["skills_match"] / 15 + table["years_of_experience"] / 8 - table["months_out_of_work"] / 18
    return table.assign(interviewed=(liking + rng.normal(0, 0.7, count) > 5.4).astype(int))


def shortlists() -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rng = np.random.default_rng(0)
    train = write_applications(300, rng)
    inputs = ["skills_match", "years_of_experience", "months_out_of_work"]
    return {
        "title": "Synthetic vacancies: who makes the shortlist of five?",
        "data": write_applications(300, rng),
        "train": train,
        "model": make_pipeline(StandardScaler(), LogisticRegression()).fit(train[inputs], train["interviewed"]),
        "task": "ranking",
        "query": "vacancy",
        "top": 5,
        "label": "interviewed",
        "protected": ["sex", "employer"],
    }
