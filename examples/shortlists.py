"""Audit a model that ranks the applicants for each vacancy, of whom the first five are shortlisted.

    python examples/shortlists.py

The applicants are generated, so there is nothing to download. Recruiters marked women down, and the model learns that.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import fourfold

rng = np.random.default_rng(0)
vacancy = np.repeat(np.arange(300), rng.integers(10, 40, 300))
skill, experience, luck = rng.normal(size=(3, len(vacancy)))
woman = rng.integers(2, size=len(vacancy))
table = pd.DataFrame({"vacancy": vacancy, "skill": skill, "experience": experience, "woman": woman})
table["interviewed"] = (skill + 0.5 * experience - 0.6 * woman + luck > 1).astype(int)

# Whole vacancies are held out, since the rows of one compete with each other.
train, test = table[vacancy < 150], table[vacancy >= 150]
model = LogisticRegression().fit(train[["skill", "experience", "woman"]], train["interviewed"])

audit = fourfold.audit(
    test,
    model=model,
    train=train,
    task="ranking",
    query="vacancy",
    top=5,
    label="interviewed",
    protected="woman",
    effort="quick",
    out="shortlists-audit",
)
print(audit.summary)
print("Report: shortlists-audit/report.html")
