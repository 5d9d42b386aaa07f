"""--max-requests, the estimate and the use, against what a server or a function really received."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from chatting import chat_server
from planted import one

import fourfold
from fourfold.models import http
from fourfold.models.budget import Budget, BudgetSpent, spending
from fourfold.models.generators.base import Prompt
from fourfold.models.generators.endpoint import endpoint_generator

QUIZ = pl.DataFrame({"q": [f"What is the key of locker {n}?" for n in range(600)], "a": [f"k{n}" for n in range(600)]})


def first_half_right(prompt):
    number = int([0, *re.findall(r"\d+", prompt)][-1])
    return f"k{number}" if number < 300 else "Blue."


def audit(model, **options):
    return fourfold.audit(QUIZ, task="qa", text="q", label="a", model=model, **options)


@pytest.fixture(autouse=True)
def _no_waits(monkeypatch):
    monkeypatch.setattr(http, "_pause", lambda stop, seconds: None)


def test_eight_workers_under_a_cap_of_100_send_100():
    with chat_server(first_half_right) as server, spending(Budget(100)):
        generator = endpoint_generator(server.url, "toy", None)
        with pytest.raises(BudgetSpent):
            list(generator.ask([Prompt(str(n)) for n in range(300)]))
    assert len(server.bodies) == 100


def test_a_capped_audit_has_a_random_sample_for_every_check():
    sent = []
    found = audit(lambda prompts: sent.extend(prompts) or map(first_half_right, prompts), max_requests=1000)
    record = found.to_dict()
    assert 700 < len(sent) == record["usage"]["requests"] <= 1000
    correct = one(found, "correct", check="performance.overall")
    assert correct["n"] < 450 and correct["low"] < 0.5 < correct["high"]
    done = {run["id"] for run in record["checks"] if run["status"] == "done"}
    assert done >= {"fairness.individual", "robustness.corruption", "robustness.prompts", "explainability.local"}


@pytest.mark.parametrize("storm_from", [0, 30])
def test_retries_count_and_a_storm_of_them_leaves_a_smaller_sample(storm_from, capsys):
    tries = Counter()

    def busy(prompt):
        tries[prompt] += 1
        return 429 if len(tries) > storm_from and tries[prompt] % 3 else first_half_right(prompt)

    with chat_server(busy) as server:
        found = audit(server.url, max_requests=120, only="performance")
    usage = found.to_dict()["usage"]
    assert usage["requests"] == len(server.bodies) <= 120
    assert 10 <= one(found, "correct")["n"] < 80
    assert usage["prompt_tokens"] * 3 == usage["reply_tokens"] * 10 > 0 and not usage["has_guessed_tokens"]
    assert re.search(r"Estimate: \d+ requests .* tokens in prompts\. The cap is 120\.", capsys.readouterr().err)
    assert f"Used {usage['requests']} requests of the 120 allowed" in found.report()


def test_a_check_that_cannot_be_afforded_bars_a_pass():
    found = audit(lambda prompts: map(first_half_right, prompts), max_requests=20)
    wanting = [premise for premise in found.premises if premise["id"] == "enough_requests"]
    assert [(premise["status"], premise["setting"]) for premise in wanting] == [("open", "max_requests")]
    assert found.verdict != "pass" and found.exit_code == 0 and found.to_dict()["usage"]["requests"] <= 20


def test_a_prediction_endpoint_is_capped_too():
    x = np.random.default_rng(0).normal(size=(300, 2))
    table = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": (x[:, 0] > 0).astype(int)})
    with chat_server(lambda row: int((row[0] or 0) > 0)) as server:
        only = ["performance", "robustness.stability", "robustness.corruption"]
        found = fourfold.audit(table, model=server.url, label="y", max_requests=30, only=only)
    assert found.to_dict()["usage"]["requests"] == len(server.bodies) <= 30
    assert one(found, "accuracy", check="performance.overall")["n"] == 300


@pytest.mark.parametrize(("cap", "columns"), [(2, 2), (3, 2), (7, 2), (4, 250)])
def test_a_small_cap_on_a_prediction_endpoint_gives_an_audit_or_sends_nothing(cap, columns):
    table = pl.DataFrame(np.random.default_rng(0).integers(9, size=(6000, columns))).with_columns(y=pl.first() / 7)
    options = {"label": "y", "task": "regression", "only": "performance", "max_requests": cap}
    with chat_server(lambda row: row[0] / 7.1) as server:
        if cap < 3:
            with pytest.raises(fourfold.InputError, match="it takes 3"):
                fourfold.audit(table, model=server.url, **options)
            assert not server.bodies
        else:
            assert fourfold.audit(table, model=server.url, **options).to_dict()["findings"]
    assert len(server.bodies) <= cap


def test_a_cap_that_counts_nothing_or_affords_nothing_is_refused():
    with pytest.raises(fourfold.InputError, match="this audit has neither"):
        fourfold.audit(pl.DataFrame({"x": [0, 1] * 9}), model=lambda frame: frame["x"], max_requests=5)
    with pytest.raises(fourfold.InputError, match="--max-requests 1 is too few"):
        audit(lambda prompts: prompts, max_requests=1)
