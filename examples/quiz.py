"""Audit a toy that answers a quiz on multiplication, and knows only one way to ask.

    python examples/quiz.py

The questions are generated here, so there is nothing to download. To audit a real language model, put
"hf:NAME" or the address of an OpenAI-compatible server in the toy's place.
"""

import re

import pandas as pd

import fourfold

WORDINGS = {"times": "What is {} times {}?", "multiplied": "What is {} multiplied by {}?"}
quiz = pd.DataFrame(
    {"question": template.format(a, b), "answer": a * b, "wording": wording}
    for wording, template in WORDINGS.items()
    for a in range(2, 10)
    for b in range(2, 10)
)


def toy(prompts):
    """Return an answer to the last question in each prompt."""
    answers = []
    for prompt in prompts:
        factors = re.findall(r"(\d+) times (\d+)", prompt)
        answers.append(str(int(factors[-1][0]) * int(factors[-1][1])) if factors else "0")
    return answers


audit = fourfold.audit(
    quiz,
    model=toy,
    task="qa",
    text="question",
    label="answer",
    protected="wording",
    effort="quick",
    out="quiz-audit",
)
print(audit.summary)
print("Report: quiz-audit/report.html")
