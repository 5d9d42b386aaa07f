import numpy as np
import onnx
import onnxruntime
import pytest
from common import fit
from onnx import TensorProto, helper, numpy_helper
from planted import people
from skl2onnx import to_onnx
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import fourfold
from fourfold.models.load import load_table_model

DATA = people(203).rename(columns={"repaid": "y"})
X = DATA[["income", "debt"]].to_numpy()
WEIGHTS = np.array([[0.02, 0.05], [0.01, -0.005]])


def save(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def linear(rows=None, kind=TensorProto.FLOAT, labels=False):
    weights = numpy_helper.from_array(WEIGHTS.astype(helper.tensor_dtype_to_np_dtype(kind)), "w")
    nodes = [helper.make_node("MatMul", ["x", "w"], ["z"]), helper.make_node("ArgMax", ["z"], ["best"], axis=1)]
    answer = ("best", TensorProto.INT64, [rows, 1]) if labels else ("z", kind, [rows, 2])
    ends = [[helper.make_tensor_value_info(*end)] for end in (("x", kind, [rows, 2]), answer)]
    graph = helper.make_graph(nodes, "linear", *ends, [weights])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


@pytest.mark.parametrize("zipmap", [True, False])
def test_a_pipeline_with_an_input_for_each_column(bench, tmp_path, zipmap):
    data = DATA.rename(columns={"debt": "own-debt"}).astype({"own-debt": float})
    data = data.assign(city=" " + data.city, y=np.where(data.city == "Oslo", "maybe", data.y.map({0: "no", 1: "yes"})))
    data.loc[::9, "income"] = np.nan
    model = fit(LogisticRegression(), data, "y")
    example = data.drop(columns="y")[:1].astype({"income": "float32", "own-debt": "float32"})
    path = save(to_onnx(model, example, options={"zipmap": zipmap}), tmp_path / "m.bin")
    data.iloc[:, ::-1].to_csv(tmp_path / "data.csv", index=False)
    connected = bench(tmp_path / "data.csv", path)
    assert list(connected.model.target.classes) == list(model.classes_)
    assert np.allclose(connected.examples.answers.scores, model.predict_proba(data), atol=1e-5)
    renamed = bench(data.assign(y=data.y.str[0]), path, classes="m,n,y")
    assert np.allclose(renamed.examples.answers.scores, model.predict_proba(data), atol=1e-5)


@pytest.mark.parametrize(("estimator", "output"), [(LinearSVC(), "logit"), (LinearRegression(), "value")])
def test_margins_and_amounts(bench, tmp_path, estimator, output):
    model = estimator.fit(X, DATA.y)
    path = save(to_onnx(model, X[:1].astype(np.float32)), tmp_path / "m.onnx")
    answers = bench(DATA, path, features="income,debt").examples.answers
    assert answers.output == output
    record = fourfold.audit(DATA, model=path, label="y", features="income,debt", only="performance").to_dict()
    assert any("gives margins" in note for note in record["data"]["reading"]["notes"]) == (output == "logit")
    assert np.allclose(answers.scores[:, 0] if output == "value" else answers.decisions, model.predict(X), atol=1e-5)


@pytest.mark.parametrize(("rows", "kind"), [(None, TensorProto.DOUBLE), (1, TensorProto.FLOAT), (8, TensorProto.FLOAT)])
def test_fixed_batches_and_both_floats(bench, tmp_path, rows, kind):
    scores = bench(DATA, save(linear(rows, kind), tmp_path / "m.onnx"), features="income,debt").examples.answers.scores
    assert np.abs(scores - X @ WEIGHTS).max() < (1e-12 if kind == TensorProto.DOUBLE else 1e-5)


def test_labels_alone_from_a_session(bench):
    session = onnxruntime.InferenceSession(linear(labels=True).SerializeToString())
    answers = bench(DATA, session, features="income,debt").examples.answers
    assert answers.output == "label" and (answers.decisions == (X @ WEIGHTS).argmax(axis=1)).all()


def test_inputs_that_do_not_fit(bench, tmp_path):
    path = save(linear(), tmp_path / "m.onnx")
    with pytest.raises(fourfold.InputError, match="takes 2 inputs"):
        bench(DATA, path)
    with pytest.raises(fourfold.InputError, match=r'only numbers.*"city"'):
        bench(DATA, path, features="income,city")
    with pytest.raises(fourfold.InputError, match=r'int64 for "income", which cannot hold a fraction'):
        bench(DATA, save(linear(kind=TensorProto.INT64), path), features="income,debt")


@pytest.mark.parametrize("way", ["beside", "missing", "up", "absolute", "link", "constant"])
def test_weights_are_read_only_from_the_models_folder(bench, tmp_path, way):
    folder, outside = tmp_path / "model", tmp_path / "outside.bin"
    folder.mkdir()
    model = linear()
    weights = model.graph.initializer[0]
    for place in (outside, folder / "beside.bin"):
        place.write_bytes(weights.raw_data)
    (folder / "link.bin").symlink_to(outside)
    location = {"up": "../outside.bin", "constant": "../outside.bin", "absolute": str(outside)}.get(way, f"{way}.bin")
    weights.external_data.add(key="location", value=location)
    weights.data_location = TensorProto.EXTERNAL
    weights.ClearField("raw_data")
    if way == "constant":
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=weights))
        model.graph.ClearField("initializer")
    path = save(model, folder / "m.onnx")
    if way == "beside":
        assert np.allclose(bench(DATA, path, features="income,debt").examples.answers.scores, X @ WEIGHTS, atol=1e-5)
        return
    with pytest.raises(fourfold.InputError, match="is missing" if way == "missing" else "outside its folder"):
        load_table_model(path)


def test_a_file_cut_anywhere_is_refused(tmp_path, capfd):
    content = linear().SerializeToString()
    for end in range(1, len(content), 7):
        (tmp_path / "m.onnx").write_bytes(content[:end])
        with pytest.raises(fourfold.InputError, match="not a sound ONNX file"):
            load_table_model(tmp_path / "m.onnx")
    assert capfd.readouterr().err == ""


def test_an_image_model_is_not_fed_a_table(tmp_path):
    shape = [None, 3, 8, 8]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in "xz"]
    model = linear()
    model.graph.CopyFrom(helper.make_graph([helper.make_node("Relu", ["x"], ["z"])], "image", *ends))
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(fourfold.InputError, match="one matrix of rows"):
        load_table_model(tmp_path / "m.onnx")
