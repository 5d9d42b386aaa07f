import numpy as np

from fourfold.models import memo
from fourfold.models.memo import AnswerMemo, bypassing_memo, keys_of
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import as_objects


def answers(values):
    return Predictions(values.astype(np.int64) % 2, np.column_stack([values, -values]), "logit")


def ask(store, values, asked):
    return store.answer(keys_of(values[:, None]), lambda rows: asked.extend(values[rows]) or answers(values[rows]))


def test_a_memo_answers_as_the_model_does_and_asks_as_a_set_would():
    rng = np.random.default_rng(0)
    store = AnswerMemo()
    seen = set()
    for _ in range(60):
        values = rng.choice(2000, rng.integers(1, 200), replace=False).astype(float)
        asked = []
        answered = ask(store, values, asked)
        assert (answered.scores == answers(values).scores).all()
        assert (answered.decisions == answers(values).decisions).all()
        assert asked == [value for value in values if value not in seen]
        seen.update(values)


def test_a_full_or_bypassed_memo_asks_again(monkeypatch):
    monkeypatch.setattr(memo, "MAX_BYTES", 100)
    store = AnswerMemo()
    asked = []
    for values in ([1.0, 2.0], [3.0, 4.0], [1.0, 3.0]):
        ask(store, np.array(values), asked)
    with bypassing_memo():
        ask(store, np.array([1.0]), asked)
    assert asked == [1, 2, 3, 4, 3, 1]


def test_rows_that_differ_in_a_sign_an_order_or_a_last_bit_have_different_keys():
    cells = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, np.nextafter(1, 2), np.nan, np.inf, 1e300]
    rows = np.array(np.meshgrid(*[cells] * 5)).reshape(5, -1).T
    assert len(np.unique(keys_of(rows))) == len(rows)
    assert (keys_of(np.ascontiguousarray(rows[::-1])) == keys_of(rows)[::-1]).all()
    first, second, again = keys_of(as_objects(["a b", "b a", "a b"]))
    assert first == again != second
