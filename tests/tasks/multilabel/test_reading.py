"""Every way to give the labels and the model leads to the same measures, or to an error that says what to do."""

import json

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
import torch
from planted import every, one
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.svm import LinearSVC
from tagging import FEATURES, LABELS, as_lists, audit, items, logits, premise, tagger
from xgboost import XGBClassifier

import fourfold
from fourfold.core.settings import Settings
from fourfold.web.operator import Operator
from fourfold.web.pages.columns import ask_columns
from fourfold.web.pages.form import Form
from fourfold.web.pages.preview import Preview
from fourfold.web.pages.summarize import summarize_upload
from fourfold.web.vetting import vet

TABLE = items()
X = TABLE[FEATURES]
Y = TABLE[LABELS].to_numpy()
LISTS = as_lists(Y)
NUMBERS = as_lists(Y, range(3))
EXPECTED = f1_score(Y, tagger(X) >= 0.5, average=None)


def f1_scores(record):
    assert [own["id"] for own in record["premises"] if own["status"] == "open"] == []
    return pytest.approx([finding["value"] for finding in every(record, "f1")])


@pytest.mark.parametrize(
    "cells",
    [
        [json.dumps(labels) for labels in LISTS],
        [str(labels) for labels in LISTS],
        [str(set(labels)) for labels in LISTS],
        [str(np.array(labels)) for labels in LISTS],
        *([separator.join(labels) for labels in LISTS] for separator in (",", ", ", ";", "|")),
        [str(numbers) for numbers in NUMBERS],
        ["|".join(map(str, numbers)) for numbers in NUMBERS],
        [str(row) for row in Y.tolist()],
    ],
    ids=["json", "python", "set", "numpy", "comma", "spaced", "semicolon", "pipe", "numbers", "piped", "multi-hot"],
)
def test_lists_written_in_a_csv(cells, tmp_path):
    X.assign(tags=cells).to_csv(tmp_path / "items.csv", index=False)
    record = audit(tmp_path / "items.csv", label="tags")
    assert f1_scores(record) == EXPECTED and record["model"]["features"] == FEATURES


def test_real_lists_in_files_and_frames(tmp_path):
    frame = X.assign(tags=LISTS)
    frame.to_parquet(tmp_path / "items.parquet")
    frame.to_json(tmp_path / "items.jsonl", orient="records", lines=True)
    for data in (frame, pl.from_pandas(frame), tmp_path / "items.parquet", tmp_path / "items.jsonl"):
        assert f1_scores(audit(data, label="tags")) == EXPECTED


@pytest.mark.parametrize("words", [(0, 1), ("no", "Yes"), (False, True), (-1, 1)])
def test_several_columns_are_never_inputs(words, tmp_path):
    TABLE.assign(**{name: np.array(words)[TABLE[name]] for name in LABELS}).to_csv(tmp_path / "items.csv", index=False)
    record = audit(tmp_path / "items.csv", label="cheap,large,rare")
    assert f1_scores(record) == EXPECTED
    assert (record["model"]["features"], record["outcome"]["classes"]) == ([*FEATURES, "shop"], LABELS)


@pytest.mark.parametrize("label", [Y, Y.tolist(), TABLE[LABELS], sparse.csr_array(Y), LISTS, NUMBERS, pd.Series(LISTS)])
def test_values_in_the_library(label):
    record = audit(X, label=label, train=(X, label))
    assert f1_scores(record) == EXPECTED and record["model"]["features"] == FEATURES


def test_a_blank_is_left_out_of_its_own_label_only():
    blanked = TABLE.astype(dict.fromkeys(LABELS, float))
    blanked.loc[:99, "large"] = np.nan
    blanked.loc[:9, LABELS] = np.nan
    record = audit(blanked)
    given = tagger(X) >= 0.5
    expected = [f1_score(Y[start:, index], given[start:, index]) for index, start in enumerate([10, 100, 10])]
    assert f1_scores(record) == expected
    assert record["data"]["reading"]["left_out"][0]["count"] == 10


@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(LogisticRegression(class_weight="balanced")),
        OneVsRestClassifier(LinearSVC()),
        MultiOutputClassifier(LogisticRegression()),
        MultiOutputClassifier(LinearSVC()),
        ClassifierChain(LogisticRegression(), order=[2, 0, 1]),
        RandomForestClassifier(4, max_depth=3, random_state=0),
        XGBClassifier(n_estimators=5, n_jobs=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn_decides_for_itself_and_is_refused_without_the_task(model):
    model.fit(X, Y)
    assert f1_scores(audit(TABLE, model=model)) == f1_score(Y, model.predict(X), average=None)
    with pytest.raises(fourfold.InputError, match="--task multilabel"):
        fourfold.audit(TABLE, model=model, label="cheap", only="performance")


def test_a_label_that_never_varied_in_training():
    model = RandomForestClassifier(4, random_state=0).fit(X, Y * [1, 1, 0] | [0, 1, 0])
    record = audit(TABLE, model=model, threshold=0.5, classes=LABELS)
    assert [finding["value"] for finding in every(record, "recall")][1:] == [1, 0]


def linear_module():
    module = torch.nn.Linear(3, 3)
    module.weight.data = 4 * torch.eye(3)
    module.bias.data = torch.tensor([0.0, -2.0, -5.2])
    return module


@pytest.mark.parametrize(
    "model",
    [
        logits,
        linear_module(),
        lambda frame: tagger(frame) >= 0.5,
        lambda frame: pd.DataFrame(tagger(frame), columns=LABELS)[LABELS[::-1]].assign(other=0.1),
        lambda frame: pd.DataFrame(tagger(frame), columns=[f"prob_{name}" for name in LABELS]),
        lambda frame: [dict(zip(LABELS[::-1], row[::-1], strict=True)) for row in tagger(frame)],
        lambda frame: as_lists(tagger(frame) >= 0.5),
        lambda frame: [set(labels) for labels in as_lists(tagger(frame) >= 0.5)],
        lambda frame: as_lists(tagger(frame) >= 0.5, range(3)),
    ],
    ids=["logits", "torch", "decisions", "frame", "prefixed", "dicts", "lists", "sets", "numbers"],
)
def test_what_a_model_may_return(model):
    assert f1_scores(audit(TABLE, model=model, features=FEATURES)) == EXPECTED
    from_lists = audit(X.assign(tags=LISTS), model=model, label="tags")
    by_label = [one(from_lists, "f1", **{"class": label})["value"] for label in LABELS]
    assert by_label == pytest.approx(EXPECTED)


def test_onnx_with_one_logit_a_label(tmp_path):
    make = onnx.helper
    weights = [
        onnx.numpy_helper.from_array(tensor.detach().numpy(), name)
        for name, tensor in linear_module().named_parameters()
    ]
    ends = [[make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, 3])] for name in "xy"]
    graph = make.make_graph([make.make_node("Gemm", ["x", "weight", "bias"], ["y"])], "tagger", *ends, weights)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8), tmp_path / "tagger.onnx")
    record = audit(TABLE, model=tmp_path / "tagger.onnx", features=FEATURES)
    assert f1_scores(record) == EXPECTED and "logit" in premise(record, "label_scores")["sentence"]


@pytest.mark.parametrize("model", [tagger, logits])
@pytest.mark.parametrize("threshold", [0.3, [0.2, 0.5, 0.9]])
def test_thresholds_cut_probabilities(model, threshold):
    assert f1_scores(audit(TABLE, model=model, threshold=threshold)) == f1_score(
        Y, tagger(X) >= threshold, average=None
    )


def test_outputs_in_another_order_are_asked_about_and_the_answer_works():
    def turned(frame):
        return tagger(frame)[:, [1, 2, 0]]

    record = audit(TABLE, model=turned, protected="shop", only="fairness.groups")
    asked = premise(record, "class_order")
    assert (asked["status"], record["verdict"]) == ("open", "inconclusive")
    assert asked["sentence"].endswith('better as "large", "rare", "cheap".')
    assert f1_scores(audit(TABLE, model=turned, classes="large,rare,cheap")) == EXPECTED[[1, 2, 0]]


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (lambda frame: tagger(frame) / 3, "threshold"),
        (lambda frame: np.sin(1e4 * logits(frame)) / 2 + 0.5, "classes"),
    ],
    ids=["low scores", "noise"],
)
def test_a_model_that_decides_nothing_cannot_pass(model, setting):
    record = audit(items(4000), model=model, protected="shop", only="fairness.groups")
    assert (premise(record, "decides")["setting"], record["verdict"]) == (setting, "inconclusive")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE, {"label": "cheap"}, "single yes or no"),
        (TABLE, {"label": ["cheap", "a"]}, 'label column "a" .* holds'),
        (TABLE, {"label": ["cheap", "large"]}, "returns 3 values a row, and the data has 2 labels.*--classes"),
        (TABLE, {"classes": "cheap,big,rare"}, 'the data has the labels "large"'),
        (TABLE, {"threshold": [0.2, 0.5]}, "2 numbers for 3 labels"),
        (TABLE, {"threshold": 2}, "give 0 to 1"),
        (TABLE, {"focus_labels": "lorge"}, 'did you mean "large"'),
        (TABLE, {"protected": "cheap"}, "another role"),
        (TABLE, {"model": lambda frame: 100 * tagger(frame)}, "no probabilities"),
        (TABLE, {"model": lambda frame: tagger(frame)[:, 0]}, "one value a row"),
        (TABLE, {"model": lambda frame: as_lists(tagger(frame) > 0.5, "xyz")}, "spell them alike"),
        (TABLE, {"model": None}, "needs the model"),
        (TABLE.assign(rare=Y[:, 2] - Y[:, 1]), {}, 'holds "-1"'),
        (X.assign(tags=LISTS), {"label": "tags", "features": ["a", "tags"]}, "take the true labels"),
    ],
)
def test_what_cannot_be_read_is_refused(data, options, message):
    with pytest.raises(fourfold.InputError, match=message):
        audit(data, **options)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (TABLE, {}),
        (X, {"label": Y}),
        (X, {"label": LISTS}),
        (X.assign(tags=["|".join(labels) for labels in LISTS]), {"label": "tags", "model": logits}),
        (X.assign(tags=list(map(str, LISTS))), {"label": "tags", "model": None}),
        (TABLE, {"label": "cheap"}),
        *((TABLE, {"label": label, "model": logits}) for label in LABELS),
    ],
)
def test_without_the_task_the_error_advises_it(data, options):
    with pytest.raises(fourfold.InputError, match="--task multilabel"):
        audit(data, task=None, **options)


def test_the_web_form_offers_it(tmp_path):
    TABLE.to_csv(tmp_path / "items.csv", index=False)
    glance = Preview.model_validate(summarize_upload(Settings(data=str(tmp_path / "items.csv"))))
    answers = {"kind": "multilabel-table", "label": "cheap, large, rare", "threshold": "0.3", "focus_labels": "rare"}
    form = Form({name: [value] for name, value in answers.items()})
    settings, _ = ask_columns(form, glance, has_model=True)
    assert not form.faults and vet(settings, Operator()) == settings
    record = fourfold.audit(tmp_path / "items.csv", model=tagger, only="performance", **settings).to_dict()
    assert one(record, "micro_f1")["value"] == pytest.approx(f1_score(Y, tagger(X) >= 0.3, average="micro"))
