import numpy as np
import pandas as pd

from fourfold.data.encoding import Encoding
from fourfold.data.roles import Roles
from fourfold.models.engine import Engine
from fourfold.models.load import load_table_model
from fourfold.models.model import infer_outputs


def counting_engine(most_cells):
    calls = []

    def model(frame):
        calls.append(len(frame))
        return frame["x"].to_numpy() / 100

    encoding = Encoding([pd.DataFrame({"x": [0.5, 99.5]})], "pandas", [], [])
    connected = infer_outputs(load_table_model(model), encoding, encoding.matrices[0], ["0", "1"], Roles(), None)
    calls.clear()
    return Engine(connected, most_cells), calls


def test_repeats_are_asked_once_and_batches_are_capped():
    engine, calls = counting_engine(most_cells=4)
    x = np.random.default_rng(0).permutation(np.arange(30.0) % 10)[:, None]
    assert engine.ask(x).probabilities[:, 1].tolist() == (x[:, 0] / 100).tolist()
    assert (calls, engine.queries) == ([4, 4, 2], 10)


def count_up(start, steps):
    for step in range(steps):
        answers = yield np.array([[start + step]], float)
    return round(100 * answers.probabilities[0, 1])


def test_searches_share_batches_and_stop_at_their_budget():
    engine, calls = counting_engine(most_cells=1000)
    ended = engine.run([count_up(0, 3), count_up(20, 9), count_up(40, 1)], budget=4)
    assert ended == [(2, 3, True), (None, 4, False), (40, 1, True)]
    assert calls == [3, 2, 2, 1]
