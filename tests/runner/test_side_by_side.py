"""Checks that run side by side, the limit on cores, and the answers that checks share."""

import sys
import threading
import warnings
from collections import Counter
from dataclasses import replace

import joblib
import numpy as np
import pytest
import sklearn
from common import fit
from planted import check, decisions, lender, people
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fourfold
from fourfold.core.registry import registry
from fourfold.models.load import adapt
from fourfold.models.thread_safety import is_thread_safe
from fourfold.models.threads import cores, limiting_cores, parallel_map
from fourfold.report import charts
from fourfold.runner import run, side_by_side

TRAIN = people(120, seed=1)
FEW = {"robustness.attack": {"rows": 20}, "explainability.local": {"rows": 10, "samples": 100}}


def audited(model, **options):
    defaults = {"label": "repaid", "protected": "sex", "train": TRAIN, "effort": "quick", "options": FEW}
    return fourfold.audit(people(120), model=model, **defaults | options).to_dict()


def without_times(record):
    checks = [{name: value for name, value in run.items() if name != "seconds"} for run in record["checks"]]
    return record | {"checks": checks, "created": None, "versions": None}


@pytest.fixture
def threads_of(monkeypatch):
    """The thread in which each check ran. The first two checks wait for each other, so one thread cannot take both."""
    ran = {}
    run_check = run.run_check
    meeting = threading.Barrier(2, timeout=60)

    def noting(step, subject, settings, *arguments, **keywords):
        if not side_by_side.skip_reason(step, subject):
            ran[step.check.id] = threading.current_thread()
            if settings.cores == 2 and list(ran).index(step.check.id) < 2:
                meeting.wait()
        return run_check(step, subject, settings, *arguments, **keywords)

    monkeypatch.setattr(run, "run_check", noting)
    return ran


def test_a_forest_s_record_is_the_same_on_one_core_and_on_two(threads_of):
    forest = fit(RandomForestClassifier(3, random_state=0), TRAIN, "repaid")
    before = (sys.getswitchinterval(), list(warnings.filters))
    together = audited(forest, cores=2)
    assert threads_of["privacy.membership"] != threads_of["robustness.attack"]
    assert (sys.getswitchinterval(), warnings.filters) == before
    assert without_times(together) == without_times(audited(forest, cores=1))
    assert set(threads_of.values()) == {threading.current_thread()}


def test_a_function_is_asked_from_the_calling_thread_alone_and_for_no_row_twice(threads_of, monkeypatch):
    callers = set()
    asked = Counter()

    def model(frame):
        callers.add(threading.current_thread())
        if threads_of:
            asked.update(frame.itertuples(index=False, name=None))
        return lender(frame)

    # These two ask about the same rows with the other sex. With no flips, nothing is confirmed by asking again.
    only = "fairness.individual,privacy.attribute,fairness.flips"
    shared = audited(model, cores=2, only=only)
    assert callers == {threading.current_thread()} and threads_of["fairness.flips"] not in callers
    assert max(asked.values()) == 1
    assert asked.keys().isdisjoint(people(120).drop(columns="repaid").itertuples(index=False, name=None))

    monkeypatch.setattr(run, "memo_for", lambda prepared, steps: None)
    threads_of.clear()
    asked.clear()
    assert without_times(audited(model, cores=1, only=only)) == without_times(shared)
    assert max(asked.values()) > 1


def test_a_counterexample_is_put_to_the_model_again():
    asked = Counter()

    def model(frame):
        asked.update(frame[["income", "debt"]].itertuples(index=False, name=None))
        return lender(frame)

    found = check(audited(model, only="robustness.attack"), "robustness.attack")["counterexamples"]
    rows = [example["before"] | example["changes"] for example in found]
    assert rows and all(asked[row["income"], row["debt"]] > 1 for row in rows)


def test_scores_that_depend_on_the_batch_in_their_last_digits_are_not_shared(monkeypatch):
    memos = []
    memo_for = run.memo_for
    monkeypatch.setattr(run, "memo_for", lambda *arguments: memos.append(memo_for(*arguments)))
    for model in (lender, lambda frame: lender(frame) * (1 - 1e-15 * (len(frame) % 2))):
        audited(model, only="robustness.stability")
    assert [memo is not None for memo in memos] == [True, False]


@pytest.mark.parametrize("error", [fourfold.InputError("a planted fault"), KeyboardInterrupt()])
@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_in_either_thread_ends_the_audit_and_its_threads(threads_of, monkeypatch, error, in_caller):
    caller = threading.current_thread()
    plan = run.plan

    def work(job, options):
        if (threading.current_thread() is caller) == in_caller:
            raise error
        advance = job.progress(1)
        while True:
            advance(0)

    monkeypatch.setattr(
        run, "plan", lambda *given: [replace(step, check=replace(step.check, run=work)) for step in plan(*given)]
    )
    with pytest.raises(type(error)):
        fourfold.audit(decisions(100), label="repaid", decision="approved", protected="sex", cores=2)
    assert len(threads_of) == 2 and [thread for thread in threads_of.values() if thread.is_alive()] == [caller]


def test_charts_drawn_beside_the_checks_make_the_same_report(tmp_path, monkeypatch):
    drawn_in = []
    svg = charts._svg
    monkeypatch.setattr(charts, "_svg", lambda layers: drawn_in.append(threading.current_thread()) or svg(layers))
    options = {"label": "repaid", "score": "score", "threshold": 0.5, "only": "performance.overall"}
    audit = fourfold.audit(decisions(200), out=tmp_path, cores=2, **options)
    assert len(drawn_in) > 1 and threading.current_thread() not in drawn_in
    assert (tmp_path / "report.html").read_bytes().decode() == audit.report()


@pytest.mark.parametrize(("variable", "expected"), [(None, 4), ("1", 1), ("2,1", 2), ("64", 4), ("0", 4), ("x", 4)])
def test_the_cores_follow_the_machine_and_omp_num_threads_unless_they_are_given(monkeypatch, variable, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", variable) if variable else monkeypatch.delenv("OMP_NUM_THREADS", False)
    with limiting_cores(3):
        assert cores() == 3
        assert parallel_map(lambda _: cores(), range(3)) == [1, 1, 1]
    assert cores() == expected


def test_threads_take_over_the_caller_s_configuration_of_scikit_learn():
    with limiting_cores(2), sklearn.config_context(transform_output="pandas"):
        assert parallel_map(lambda _: sklearn.get_config()["transform_output"], range(2)) == ["pandas"] * 2


class Counting(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return np.asarray(x)


@pytest.mark.parametrize(
    ("step", "is_safe"),
    [
        (StandardScaler(), True),
        (FunctionTransformer(np.abs), True),
        (FunctionTransformer(lambda x: x), False),
        (Counting(), False),
    ],
)
def test_any_code_of_the_user_s_makes_a_pipeline_unsafe(step, is_safe):
    model = make_pipeline(make_column_transformer((step, ["income"])), LogisticRegression()).fit(TRAIN, TRAIN["repaid"])
    assert is_thread_safe(adapt(model)) == is_safe
    assert not is_thread_safe(replace(adapt(model), trainer=print))


def test_every_check_that_may_move_exists():
    assert side_by_side.profiles().keys() <= registry("table").keys()


def test_a_random_model_of_scikit_learn_is_asked_from_the_calling_thread_alone(threads_of):
    guesser = DummyClassifier(strategy="stratified", random_state=np.random.RandomState(0))
    guesser.fit(TRAIN.drop(columns="repaid"), TRAIN["repaid"])
    audited(guesser, cores=2, only="fairness.individual,robustness.corruption,fairness.consistency")
    assert threads_of["fairness.individual"] == threads_of["robustness.corruption"] == threading.current_thread()


def test_a_warning_of_the_user_s_model_is_shown_while_threads_run(threads_of):
    def model(frame):
        if threads_of:
            warnings.warn("out of range", stacklevel=1)
        return lender(frame)

    with pytest.warns(UserWarning, match="out of range"):
        audited(model, cores=2, only="robustness.stability,fairness.groups")
