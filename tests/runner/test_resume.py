import errno
import json
import math
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from planted import check, decisions, lender, measured, people

import fourfold
from fourfold.errors import InputError
from fourfold.runner.checkpoint import Checkpoint
from fourfold.runner.pieces import PieceResult
from fourfold.runner.serialize import from_plain, to_plain

ONLY = ["fairness.groups", "fairness.individual", "robustness.attack", "robustness.corruption"]
SMALL = {"label": "repaid", "protected": "sex", "effort": "quick", "only": "fairness.groups"}
FEW = {"robustness.attack": {"rows": 60, "rounds": 2, "comparison_rows": 20}, "fairness.individual": {"rows": 60}}
OPTIONS = SMALL | {"only": ONLY, "options": FEW}


class Counted:
    """A lender that counts its rows, and is interrupted at some count."""

    def __init__(self, until=math.inf, tilt=1.0):
        self.rows, self.until, self.tilt = 0, until, tilt

    def __call__(self, frame):
        self.rows += len(frame)
        if self.rows > self.until:
            raise KeyboardInterrupt
        return lender(frame) ** self.tilt


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    monkeypatch.setattr("fourfold.report.page.render", lambda record: "")


@pytest.fixture(scope="module")
def whole():
    model = Counted()
    return fourfold.audit(people(), model=model, **OPTIONS), model.rows


def interrupt(out, until, **options):
    with pytest.raises(KeyboardInterrupt):
        fourfold.audit(people(), model=Counted(until), out=out, **OPTIONS | options)


@pytest.mark.parametrize("within", ["robustness.attack", "robustness.corruption"])
def test_finished_checks_and_pieces_are_not_done_again(tmp_path, whole, within):
    audit, rows = whole
    later = sum(check(audit, name)["queries"] for name in ONLY[ONLY.index(within) + 1 :])
    interrupt(tmp_path, rows - later - 1)
    assert [path.name for path in tmp_path.iterdir()] == [".unfinished"]
    model = Counted()
    assert measured(fourfold.audit(people(), model=model, out=tmp_path, resume=True, **OPTIONS)) == measured(audit)
    assert model.rows < 2 * len(people()) + later + check(audit, within)["queries"] / 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["audit.json", "findings.csv", "report.html"]


def test_any_change_is_refused_by_name_and_loses_nothing(tmp_path, whole):
    interrupt(tmp_path, whole[1] - 1)
    kept, other = sorted(tmp_path.glob("*/*")), people()
    other.loc[301, "city"] = "Oslo" if other.loc[301, "city"] != "Oslo" else "Lima"
    for what, change in {
        "the data": {"data": other},
        "the model": {"model": Counted(tilt=1.001)},
        "--seed": {"seed": 1},
        "the policy": {"policy": "lending"},
        "the training data": {"train": people(seed=2)},
        "an option of robustness.attack": {"options": FEW | {"robustness.attack": {"rounds": 3}}},
    }.items():
        with pytest.raises(InputError, match=f"cannot resume .*: {what} has changed"):
            fourfold.audit(**{"data": people(), "model": Counted(), "out": tmp_path, "resume": True} | OPTIONS | change)
    assert sorted(tmp_path.glob("*/*")) == kept


def test_damaged_work_is_done_again_and_forgetting_the_flag_loses_none(tmp_path, whole):
    interrupt(tmp_path, whole[1] - 1)
    interrupt(tmp_path, 3 * len(people()))
    folder = tmp_path / ".unfinished"
    (folder / "fairness.individual.json").write_text('{"tuple": [')
    piece = next(folder.glob("robustness.corruption-*"))
    piece.write_text(json.dumps([json.loads(piece.read_text())[0], {"class": "os:system", "fields": {}}]))
    model = Counted()
    assert measured(fourfold.audit(people(), model=model, out=tmp_path, resume=True, **OPTIONS)) == measured(whole[0])
    assert model.rows < whole[1] - check(whole[0], "robustness.attack")["queries"]


def test_a_redacted_audit_keeps_no_row_meanwhile(tmp_path, whole):
    interrupt(tmp_path, whole[1] - 1, redact=True)
    assert not list(tmp_path.glob("*/*-*.json"))
    run, _, _ = from_plain(json.loads((tmp_path / ".unfinished" / "robustness.attack.json").read_text())[1])
    assert check(whole[0], run.id)["counterexamples"] and not run.counterexamples and not run.outcomes
    options = OPTIONS | {"model": Counted(), "redact": True}
    resumed = fourfold.audit(people(), out=tmp_path, resume=True, **options)
    assert measured(resumed) == measured(fourfold.audit(people(), **options))


def test_a_file_of_decisions_is_resumed_until_it_changes(cli, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    decisions().to_csv("log.csv", index=False)
    flags = ["audit", "log.csv", "--decision", "approved", "--protected", "sex", "--only", "fairness.groups"]
    with monkeypatch.context() as patch:
        patch.setattr(fourfold.Audit, "save", interrupted)
        assert cli(*flags).status == 130
    decisions().assign(debt=1).to_csv("log.csv", index=False)
    assert "the data has changed" in cli(*flags, "--resume").err
    decisions().to_csv("log.csv", index=False)
    assert cli(*flags, "--resume")[::2] == (0, "")
    assert "started from the beginning" in cli(*flags, "--resume").err


@pytest.fixture
def unsaved(tmp_path, monkeypatch):
    """An audit that ends at a full disk, with all of its work finished."""

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def audit(**options):
        with monkeypatch.context() as patch, pytest.raises(InputError) as caught:
            patch.setattr(os, "fsync", full)
            fourfold.audit(**SMALL | {"data": people(80), "out": tmp_path / "out"} | options)
        return str(caught.value)

    return audit


def test_changes_that_move_no_answer_are_refused_too(unsaved, tmp_path, monkeypatch):
    def mended(frame):
        return lender(frame.fillna(50))

    train, module = people(2000, seed=1), tmp_path / "teacher.py"
    other = train.copy()
    other.loc[1, "sex"] = "other"
    module.write_text("def fit(x, y): return 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    options = {"model": lender, "train": train, "trainer": "python:teacher:fit"}
    assert "No space" in unsaved(**options) and "No space" in unsaved(**options, resume=True)
    for what, change in {
        "the model": {"model": mended},
        "the training data": {"train": other},
        "an option of robustness.corruption": {"options": {"robustness.corruption": {"rows": 500}}},
    }.items():
        assert f"{what} has changed" in unsaved(**options | change, resume=True)
    module.write_text("def fit(x, y): return 2\n")
    assert "--trainer has changed" in unsaved(**options, resume=True)


def test_an_estimator_s_recipe_and_a_file_of_terms_are_part_of_the_audit(unsaved, tmp_path):
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    def fitted(strategy):
        return make_pipeline(SimpleImputer(strategy=strategy), LogisticRegression()).fit(x, people()["repaid"])

    x = people()[["income", "debt"]]
    assert "No space" in unsaved(model=fitted("mean")) and "No space" in unsaved(model=fitted("mean"), resume=True)
    assert "the model has changed" in unsaved(model=fitted("median"), resume=True)

    (terms := tmp_path / "terms.toml").write_text("")
    texts = {"data": people(80).assign(said="she is late"), "text": "said", "model": lambda said: [0.4] * len(said)}
    texts |= {"only": "fairness.groups", "options": {"fairness.individual": {"terms": terms}}}
    assert "No space" in unsaved(**texts)
    terms.write_text("# more")
    assert "an option of fairness.individual has changed" in unsaved(**texts, resume=True)


def test_work_of_another_audit_in_the_same_folder_is_not_taken(tmp_path):
    first, second = (Checkpoint(tmp_path, resume=False, redact=False) for _ in range(2))
    first.open({"the data": "a"}, exact=True)
    second.open({"the data": "b"}, exact=True)
    first.save_piece("theirs", done := PieceResult(1, 0, 0, 0.0))
    second.save_piece("ours", done)
    (resumed := Checkpoint(tmp_path, resume=True, redact=False)).open({"the data": "b"}, exact=True)
    assert (resumed.load_piece("ours"), resumed.load_piece("theirs")) == (done, None)


def test_resume_needs_a_folder_and_bad_options_leave_none(tmp_path):
    with pytest.raises(InputError, match="name it with out"):
        fourfold.audit(people(), model=lender, resume=True)
    with pytest.raises(InputError, match="nope"):
        wrong = {"robustness.corruption": {"methods": "nope"}}
        fourfold.audit(people(), model=lender, only="robustness.corruption", options=wrong, out=tmp_path / "a" / "b")
    assert not list(tmp_path.iterdir())


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
ARRAYS = arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_side=0))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.recursive(LEAVES | ARRAYS, lambda own: st.lists(own) | st.tuples(own, own) | st.dictionaries(st.integers(), own))
)
def test_plain_data_comes_back_as_it_was(value):
    assert repr(from_plain(json.loads(json.dumps(to_plain(value))))) == repr(value)


@pytest.mark.parametrize(
    "name", ["subprocess:Popen", "fourfold.models.http:Client", "fourfold.runner.serialize:BytesIO"]
)
def test_a_checkpoint_can_name_no_class_that_acts(name):
    with pytest.raises(TypeError, match="not plain data"):
        from_plain({"class": name, "fields": {}})
    with pytest.raises(TypeError):
        to_plain(np.random.default_rng())
