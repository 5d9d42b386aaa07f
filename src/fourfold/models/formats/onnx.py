"""ONNX files and sessions. A table is one matrix or an input for each column; images have channels first or last."""

import re
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.data.values import text
from fourfold.errors import InputError, ModelError, listing, quote
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need
from fourfold.models.frames import as_matrix, as_pandas
from fourfold.models.onnx_session import Session, open_session, start_runtime
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest, is_instance
from fourfold.models.vision.loaded import ImageModel, SizedImageModel, read_layout
from fourfold.models.vision.network import guess_cost
from fourfold.models.vision.pixels import BYTES, PixelSpec
from fourfold.models.vision.stem import measure_stem
from fourfold.record.audit import Output

_FLOATS = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(float16)": "float16"}
_INTEGERS = re.compile(r"tensor\((u?int\d+|bool)\)")
_STRINGS = "tensor(string)"
_HIGHEST_SCORE_WINS = {"TreeEnsembleClassifier", "LinearClassifier"}
_CUT_OFFS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Binarizer", "Round", "ArgMax", "SVMClassifier"}
"""Operators with which a graph may decide by a rule of its own."""
_PIXEL_TYPES = _FLOATS | {"tensor(uint8)": "uint8"}
_OPERATORS_WITH_WEIGHTS = ("Conv", "FusedConv", "Gemm", "MatMul")
_WRAP = "give a function of a frame that runs it"


def _as_session(model: Any) -> Session:
    return model if isinstance(model, Session) else Session(model)


def _adapt_to_table(model: Any, request: ModelRequest) -> Adapter:
    session = _as_session(model)
    inputs = session.runtime.get_inputs()
    _check_inputs(inputs)
    scores, labels = _outputs(session.runtime.get_outputs())
    operators = {node.op_type for node in session.nodes}
    # The last list is the one that names the outputs.
    class_lists = list(session.attributes("classlabels_strings", "classlabels_int64s", "classlabels_ints"))
    classes = class_lists[-1][1] if class_lists else None
    vocabulary = _vocabulary(session)

    def run(output: str, batch: Any) -> Any:
        frame = as_pandas(batch)
        parts = [frame] if len(inputs) == 1 else [frame.iloc[:, [index]] for index in range(len(inputs))]
        feed = {
            graph_input.name: _to_tensor(
                part, graph_input, "nan" if "nan" in vocabulary.get(graph_input.name, ()) else ""
            )
            for graph_input, part in zip(inputs, parts, strict=True)
        }
        predictions = session.run(output, feed)
        if not isinstance(predictions[0], dict):
            return predictions
        import pandas as pd

        return pd.DataFrame(list(predictions), columns=classes)

    output: Output | None = None
    if scores is None:
        # A single whole number a row may be a count, unless the graph has classes.
        output = "label" if classes else None
    elif not classes and labels is None and operators & {"TreeEnsembleRegressor", "LinearRegressor", "SVMRegressor"}:
        output = "value"
    return Adapter(
        name="ONNX model",
        kind="ONNX model",
        score=lambda batch: run((scores or labels).name, batch),
        decide=(lambda batch: run(labels.name, batch)) if scores and labels and classes else None,
        own_rule=not operators & _HIGHEST_SCORE_WINS or bool(operators & _CUT_OFFS),
        output=output,
        gives_margins=bool(operators & {"LinearClassifier", "SVMClassifier"}),
        classes=classes,
        features=[graph_input.name for graph_input in inputs] if len(inputs) > 1 else None,
        width=_width(inputs[0].shape) if len(inputs) == 1 else None,
        vocabulary=vocabulary if len(inputs) > 1 else {},
        coded=[index for index, graph_input in enumerate(inputs) if graph_input.type == _STRINGS and len(inputs) > 1],
        native=session.runtime,
    )


def _width(shape: list[Any]) -> int | None:
    """Return the number of columns in an input of this shape, or None if it is free."""
    if len(shape) == 1:
        return 1
    return shape[1] if len(shape) == 2 and isinstance(shape[1], int) else None


def _check_inputs(inputs: list[Any]) -> None:
    if not inputs:
        raise InputError("the ONNX model takes no input; export it again")
    for graph_input in inputs:
        is_supported = graph_input.type in (*_FLOATS, _STRINGS) or _INTEGERS.fullmatch(graph_input.type)
        is_matrix = (_width(graph_input.shape) or 0) > 1
        if not is_supported or len(graph_input.shape) > 2 or (is_matrix and len(inputs) > 1):
            raise InputError(
                f"the ONNX model's input {quote(graph_input.name)} is a {graph_input.type} "
                f"of shape {graph_input.shape}; "
                f"export it with one matrix of rows or one input for each column, or {_WRAP}"
            )


def _outputs(outputs: list[Any]) -> tuple[Any, Any]:
    """Return the output that holds scores and the one that holds labels. Either may be None."""
    scores = [output for output in outputs if output.type in _FLOATS or output.type.startswith("seq(map(")]
    labels = [output for output in outputs if output.type == _STRINGS or _INTEGERS.fullmatch(output.type)]
    labels = [output for output in labels if output.name != "class_labels"]
    for word in ("prob", "logit", "score"):
        scores = [output for output in scores if word in output.name.casefold()] or scores
    labels = [output for output in labels if "label" in output.name.casefold()] or labels
    if len(scores or labels) != 1:
        names = [output.name for output in outputs]
        raise InputError(
            f"cannot tell which of the ONNX model's outputs, {listing(names)}, is its answer; "
            f"export it with one, or {_WRAP}"
        )
    return scores[0] if scores else None, labels[0] if len(labels) == 1 else None


def _vocabulary(session: Session) -> dict[str, list[Any]]:
    """Return, for each input of text, the categories of the encoders that it reaches."""
    sources = {
        graph_input.name: {graph_input.name}
        for graph_input in session.runtime.get_inputs()
        if graph_input.type == _STRINGS
    }
    for node in session.nodes:
        reaching = {source for name in node.input for source in sources.get(name, ())}
        sources |= dict.fromkeys(node.output, reaching)
    categories: dict[str, list[Any]] = {}
    for node, values in session.attributes("cats_strings", "keys_strings"):
        for source in sorted({source for name in node.input for source in sources.get(name, ())}):
            categories.setdefault(source, []).extend(values)
    return categories


def _to_tensor(frame: Any, graph_input: Any, missing: str) -> Any:
    """Return the frame in the input's type and shape. ONNX has no missing string, so `missing` stands for one."""
    values: Any
    if graph_input.type == _STRINGS:
        values = np.column_stack([_strings(column, missing) for _, column in frame.items()])
    elif integer_type := _INTEGERS.fullmatch(graph_input.type):
        exact = as_matrix(frame, "the ONNX model")
        with np.errstate(invalid="ignore"):
            values = exact.astype(integer_type[1])
        if (unfit := (values != exact).any(axis=0)).any():
            raise ModelError(
                f"the ONNX model takes {integer_type[1]} for {listing(frame.columns[unfit], 5)}, which cannot hold a "
                "fraction, a missing value or one out of its range; mend the data, or export the model with floats"
            )
    else:
        values = as_matrix(frame, "the ONNX model").astype(_FLOATS[graph_input.type])
    return values[:, 0] if len(graph_input.shape) == 1 else values


def _strings(column: Any, missing: str) -> Any:
    codes, values = column.factorize()
    return np.array([*(value if isinstance(value, str) else text(value) for value in values), missing], object)[codes]


def _adapt_to_images(model: Any, request: ModelRequest) -> ImageModel:
    session = _as_session(model)
    inputs = session.runtime.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in _PIXEL_TYPES:
        described = [f"{graph_input.name}: {graph_input.type}" for graph_input in inputs]
        raise InputError(
            f"the ONNX model takes {listing(described)}; "
            "export it with one input of floats or bytes, or give a function of an RGB array that runs it"
        )
    outputs = [output.name for output in session.runtime.get_outputs()]
    for word in ("logit", "prob", "score"):
        outputs = [name for name in outputs if word in name.casefold()] or outputs
    if len(outputs) != 1:
        raise InputError(
            f"cannot tell which of the ONNX model's outputs, {listing(outputs)}, is its answer; export one"
        )
    layout = read_layout(inputs[0].shape, "ONNX model")
    dtype = _PIXEL_TYPES[inputs[0].type]

    def feed(images: Pixels) -> Any:
        arranged = layout.arrange(images)
        return np.ascontiguousarray(np.rint(arranged).clip(0, 255) if dtype == "uint8" else arranged, dtype)

    def score(images: Pixels) -> Any:
        scores = session.run(outputs[0], {inputs[0].name: feed(images)})
        # A network that ends in pooling keeps two axes of one pixel.
        return scores[..., 0, 0] if np.shape(scores)[2:] == (1, 1) else scores

    def sized(shape: Shape) -> SizedImageModel:
        name = "ONNX model"
        adapter = Adapter(name, name, score, native=session.runtime, cost=guess_cost(shape), notes=layout.notes)
        if dtype == "uint8":
            return SizedImageModel(adapter, PixelSpec(BYTES, "dtype"))
        return SizedImageModel(adapter, measure_stem(lambda images: _stem(session.runtime, feed(images)), shape))

    return ImageModel(sized, layout.shape, channels_first=layout.channels_first)


def _stem(runtime: Any, images: Any) -> Any:
    """Return what reaches the first node with weights, by running a copy of the graph that is cut off there."""
    onnx = need("onnx", "the model")
    if runtime._model_bytes:
        model = onnx.load_from_string(runtime._model_bytes)
    else:
        model = onnx.load(runtime._model_path, format="protobuf", load_external_data=False)
    graph = model.graph
    cut = next(index for index, node in enumerate(graph.node) if node.op_type in _OPERATORS_WITH_WEIGHTS)
    input_name = runtime.get_inputs()[0].name
    output_name = graph.node[cut].input[0]
    if output_name == input_name:
        return images
    nodes = list(graph.node[:cut])
    used = {name for node in nodes for name in node.input}
    stem_graph = onnx.helper.make_graph(
        nodes,
        "stem",
        [graph_input for graph_input in graph.input if graph_input.name == input_name],
        [onnx.ValueInfoProto(name=output_name)],
        [tensor for tensor in graph.initializer if tensor.name in used],
    )
    stem = onnx.helper.make_model(stem_graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return Session(start_runtime(stem.SerializeToString())).run(output_name, {input_name: images})


FORMAT = ModelFormat(
    name="onnx",
    title="an ONNX model",
    # An ONNX file begins with the number of its version, and then names its maker or holds its graph.
    accepts_file=lambda file: re.match(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a]", file.header) is not None,
    suffixes=(".onnx",),
    accepts_object=lambda model: isinstance(model, Session) or is_instance(model, "onnxruntime", "InferenceSession"),
    load=lambda path, request: LoadedModel(open_session(path)),
    runs_code=False,
    adapters={"table": _adapt_to_table, "image": _adapt_to_images},
)
