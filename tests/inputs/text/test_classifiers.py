import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import skops.io
from planted import check, every, one, record, values
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fourfold
from fourfold.demos import demo_options
from fourfold.models.language.labels import match_by_position, match_labels
from fourfold.tasks.classification.demos.reviews import reviews

TABLE = reviews(800).drop_duplicates("review").assign(good=lambda table: (table["rating"] >= 5).astype(int))
TRAIN, TEST = TABLE[:400], TABLE[400:]
OURS = ["performance", "robustness.corruption", "explainability.local"]


def audit(model, data=TEST, **options):
    return fourfold.audit(data, model=model, **{"text": "review", "label": "good", "only": "performance"} | options)


def fit(texts, labels):
    assert isinstance(texts, list) and isinstance(texts[0], str)
    return make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels)


def over_a_frame(*more):
    columns = make_column_transformer((TfidfVectorizer(), "review"), *more)
    return make_pipeline(columns, LogisticRegression()).fit(TRAIN[["review", "channel"]], TRAIN["good"])


@pytest.fixture(scope="module")
def pipeline():
    return fit(TRAIN["review"].tolist(), TRAIN["good"])


@pytest.fixture
def endpoint(pipeline):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            frame = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["dataframe_split"]
            chances = pipeline.predict_proba(pd.DataFrame(**frame)["review"])[:, 1].tolist()
            tops = [{"label": "POSITIVE" if p > 0.5 else "NEGATIVE", "score": max(p, 1 - p)} for p in chances]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"predictions": tops if self.path == "/tops" else chances}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_every_form_of_one_model_gets_one_audit(pipeline, endpoint, tmp_path):
    expected = audit(pipeline)
    assert one(expected, "accuracy")["value"] == pytest.approx(pipeline.score(TEST["review"], TEST["good"]))
    skops.io.dump(pipeline, tmp_path / "list.skops")
    skops.io.dump(over_a_frame(), tmp_path / "frame.skops")
    worded = fit(TRAIN["review"].tolist(), np.where(TRAIN["good"], "pos", "neg"))
    for model in (*tmp_path.iterdir(), worded, endpoint, lambda texts: pipeline.predict_proba(texts)):
        assert values(audit(model)) == pytest.approx(values(expected))


def test_an_endpoint_that_sends_its_top_label_and_score(pipeline, endpoint):
    expected = one(audit(pipeline), "accuracy")["value"]
    assert one(audit(f"{endpoint}/tops"), "accuracy")["value"] == expected


@pytest.mark.parametrize(
    ("own", "labels", "matched"),
    [
        (["POSITIVE", "NEGATIVE"], ["0", "1"], ["1", "0"]),
        (["toxic", "non-toxic"], ["False", "True"], ["True", "False"]),
        (["LABEL_0", "LABEL_1"], ["yes", "no"], ["no", "yes"]),
        (["joy", "anger", "fear"], ["0", "2"], ["0", "1", "2"]),
        (["joy", "anger"], ["Anger", "Joy"], None),
        (["joy", "anger"], ["1", "2"], None),
    ],
)
def test_labels_match_by_name_before_place(own, labels, matched):
    assert (match_labels(own, labels, {}) or match_by_position(own, labels)) == matched


@pytest.mark.parametrize("form", ["list", "frame", "trainer"])
def test_reference_models_are_trained(pipeline, form):
    model = {"list": pipeline, "frame": over_a_frame(), "trainer": pipeline.predict_proba}[form]
    cut = {"label": "rating", "bins": {"rating": 5}, "trainer": fit if form == "trainer" else None}
    found = audit(model, train=TRAIN, only="privacy.membership", effort="quick", **cut)
    assert one(found, "auc", attack="rmia")["value"] > 0.5


def test_a_memorising_model_is_caught_and_its_twin_cleared():
    rng = np.random.default_rng(0)
    table = reviews(2400).assign(review=lambda table: [f"{text} Order {n}x." for n, text in enumerate(table["review"])])
    table["good"] = ((table["rating"] >= 5) != (rng.random(len(table)) < 0.25)).astype(int)
    train, test = table[:1200], table[1200:]
    memorising = make_pipeline(CountVectorizer(), DecisionTreeClassifier(random_state=0))
    sound = make_pipeline(TfidfVectorizer(min_df=20), LogisticRegression(C=0.1))
    options = {"train": train, "only": "privacy.membership", "effort": "quick"}
    assert audit(memorising.fit(train["review"], train["good"]), test, **options).verdict == "fail"
    assert audit(sound.fit(train["review"], train["good"]), test, **options).verdict != "fail"


def test_a_model_that_needs_exact_spelling_is_caught_and_its_twin_cleared():
    data = pd.DataFrame({"review": [f"It is really very good, {n} times over." for n in range(400)], "good": 1})
    data.loc[::10, ["review", "good"]] = ["No.", 0]
    options = {"only": "robustness.corruption", "options": {"robustness.corruption": {"methods": "typos"}}}
    brittle = audit(lambda texts: [float("is really very good" in text) for text in texts], data, **options)
    retained = one(brittle, "retained", level=0.1)
    assert retained["verdict"] == "fail" and retained["low"] < 0.1 + 0.9 * 0.9**4 < retained["high"]
    assert audit(lambda texts: [float(len(text) > 10) for text in texts], data, **options).verdict == "pass"


def test_odd_texts_get_results_and_missing_ones_are_counted(pipeline):
    odd = ["", "   ", "great", "awful kettle " * 2500, "这个很好用。", "Ça marche très bien", "👍👍", None, None]
    data = pd.concat([TEST[:20], pd.DataFrame({"review": odd, "good": 1})])
    found = audit(pipeline, data, only=OURS)
    assert [check(found, name)["status"] for name in OURS[1:]] == ["done", "done"]
    assert one(found, "accuracy")["n"] == 27
    assert {"reason": "the text is missing", "count": 2, "where": None} in record(found)["data"]["reading"]["left_out"]
    explained = check(found, "explainability.local")
    assert explained["queries"] < 2000 and "3 of the texts drawn have under two words" in str(explained["notes"])


def test_default_budgets_shrink_as_texts_grow():
    data = pd.DataFrame({"review": [f"{n} " + "extraordinarily " * 1500 for n in range(400)], "good": [0, 1] * 200})
    found = audit(lambda texts: [0.7] * len(texts), data, only="explainability", effort="quick")
    assert one(found, "comprehensiveness", method="deletion")["n"] == 20


def test_texts_that_nothing_can_be_done_to_pass_nothing():
    found = audit(lambda texts: [0.7] * len(texts), pd.DataFrame({"review": ["👍", "👎"], "good": [1, 0]}), only=OURS)
    assert [check(found, name)["status"] for name in OURS[1:]] == ["skipped", "skipped"]
    assert found.verdict == "inconclusive"


def test_the_profile_and_redaction_give_no_text_away(pipeline):
    data = pd.concat([TEST[:100], pd.DataFrame({"review": ["Zebediah wrote this"] * 50, "good": 1})])
    options = {"only": [*OURS, "fairness.data"], "options": {"robustness.corruption": {"rows": 20}}}
    found = audit(pipeline, data, redact=True, **options)
    assert "zebediah" not in json.dumps(record(found)).lower()
    table = next(shown for shown in check(found, "fairness.data")["evidence"] if shown["title"] == "The texts")
    assert {row[0]: row[1] for row in table["rows"]} == {"all": 150} | {
        str(label): count for label, count in data["good"].value_counts().items()
    }


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (len, {"text": "reveiw"}, 'did you mean "review"'),
        (len, {"text": "rating"}, "name a column of texts"),
        (len, {"text": "good"}, "another role"),
        (len, {"data": TEST.assign(review=None)}, "is empty"),
        (lambda texts: 1 / 0, {}, "list of strings"),
        (LogisticRegression().fit(np.eye(2), [0, 1]), {}, "begins with its vectorizer"),
        (over_a_frame((OneHotEncoder(), ["channel"])), {}, 'cannot answer from "review" alone'),
    ],
)
def test_bad_input(model, options, message):
    with pytest.raises(fourfold.InputError, match=message):
        audit(model, **options)


def test_the_demo_is_marked_as_synthetic_and_its_model_has_learnt():
    found = fourfold.audit(**demo_options("reviews") | {"only": ["performance", "explainability"], "effort": "quick"})
    assert "synthetic, model-labelled" in record(found)["title"]
    assert one(found, "balanced_accuracy")["low"] > 0.8
    assert [finding["verdict"] for finding in every(found, "best_comprehensiveness_gain")] == ["pass"]
