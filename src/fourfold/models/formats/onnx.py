"""An ONNX graph over a table: one matrix of inputs, or one input for each column."""

import re
from typing import Any

import numpy as np

from fourfold.data.values import text
from fourfold.errors import InputError, ModelError, listing, quote
from fourfold.models.adapter import Adapter
from fourfold.models.formats.onnx_session import Session
from fourfold.models.frames import as_pandas, numbers
from fourfold.record.audit import Output

_FLOATS = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(float16)": "float16"}
_WHOLE = re.compile(r"tensor\((u?int\d+|bool)\)")
_STRINGS = "tensor(string)"
_HIGHEST_SCORE_WINS = {"TreeEnsembleClassifier", "LinearClassifier"}
_CUT_OFFS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Binarizer", "Round", "ArgMax", "SVMClassifier"}
"""Operators with which a graph may decide by a rule of its own."""
_WRAP = "give a function of a frame that runs it"


def adapt_onnx(session: Session) -> Adapter:
    inputs = session.runtime.get_inputs()
    _check_inputs(inputs)
    scores, labels = _outputs(session.runtime.get_outputs())
    operators = {node.op_type for node in session.nodes}
    # The last list is the one that names the outputs.
    named = list(session.attributes("classlabels_strings", "classlabels_int64s", "classlabels_ints"))
    classes = named[-1][1] if named else None
    vocabulary = _vocabulary(session)

    def ask(output: str, batch: Any) -> Any:
        frame = as_pandas(batch)
        parts = [frame] if len(inputs) == 1 else [frame.iloc[:, [place]] for place in range(len(inputs))]
        feed = {
            given.name: _tensor(part, given, "nan" if "nan" in vocabulary.get(given.name, ()) else "")
            for given, part in zip(inputs, parts, strict=True)
        }
        answer = session.run(output, feed)
        if not isinstance(answer[0], dict):
            return answer
        import pandas as pd

        return pd.DataFrame(list(answer), columns=classes)

    output: Output | None = None
    if scores is None:
        # A single whole number a row may be a count, unless the graph has classes.
        output = "label" if classes else None
    elif not classes and labels is None and operators & {"TreeEnsembleRegressor", "LinearRegressor", "SVMRegressor"}:
        output = "value"
    shape = inputs[0].shape
    width = shape[1] if len(shape) == 2 and isinstance(shape[1], int) else 1 if len(shape) == 1 else None
    return Adapter(
        name="ONNX model",
        kind="ONNX model",
        score=lambda batch: ask((scores or labels).name, batch),
        decide=(lambda batch: ask(labels.name, batch)) if scores and labels and classes else None,
        own_rule=not operators & _HIGHEST_SCORE_WINS or bool(operators & _CUT_OFFS),
        output=output,
        classes=classes,
        features=[given.name for given in inputs] if len(inputs) > 1 else None,
        width=width if len(inputs) == 1 else None,
        vocabulary=vocabulary if len(inputs) > 1 else {},
        coded=[place for place, given in enumerate(inputs) if given.type == _STRINGS and len(inputs) > 1],
        native=session.runtime,
    )


def _check_inputs(inputs: list[Any]) -> None:
    if not inputs:
        raise InputError("the ONNX model takes no input; export it again")
    for given in inputs:
        readable = given.type in (*_FLOATS, _STRINGS) or _WHOLE.fullmatch(given.type)
        wide = len(given.shape) == 2 and isinstance(given.shape[1], int) and given.shape[1] > 1
        if not readable or len(given.shape) > 2 or (wide and len(inputs) > 1):
            raise InputError(
                f"the ONNX model's input {quote(given.name)} is a {given.type} of shape {given.shape}; "
                f"export it with one matrix of rows or one input for each column, or {_WRAP}"
            )


def _outputs(outputs: list[Any]) -> tuple[Any, Any]:
    """The one that holds scores and the one that holds labels. Either may be None."""
    scores = [end for end in outputs if end.type in _FLOATS or end.type.startswith("seq(map(")]
    labels = [end for end in outputs if end.type == _STRINGS or _WHOLE.fullmatch(end.type)]
    labels = [end for end in labels if end.name != "class_labels"]
    for word in ("prob", "logit", "score"):
        scores = [end for end in scores if word in end.name.casefold()] or scores
    labels = [end for end in labels if "label" in end.name.casefold()] or labels
    if len(scores or labels) != 1:
        raise InputError(
            f"cannot tell which of the ONNX model's outputs, {listing(end.name for end in outputs)}, is its answer; "
            f"export it with one, or {_WRAP}"
        )
    return scores[0] if scores else None, labels[0] if len(labels) == 1 else None


def _vocabulary(session: Session) -> dict[str, list[Any]]:
    """For each input of text, the categories of the encoders that it reaches."""
    sources = {given.name: {given.name} for given in session.runtime.get_inputs() if given.type == _STRINGS}
    for node in session.nodes:
        reaching = {source for name in node.input for source in sources.get(name, ())}
        sources |= dict.fromkeys(node.output, reaching)
    known: dict[str, list[Any]] = {}
    for node, values in session.attributes("cats_strings", "keys_strings"):
        for source in sorted({source for name in node.input for source in sources.get(name, ())}):
            known.setdefault(source, []).extend(values)
    return known


def _tensor(frame: Any, given: Any, missing: str) -> Any:
    """ONNX has no missing string, so `missing` stands for one."""
    values: Any
    if given.type == _STRINGS:
        values = np.column_stack([_strings(column, missing) for _, column in frame.items()])
    elif whole := _WHOLE.fullmatch(given.type):
        exact = numbers(frame, "the ONNX model")
        with np.errstate(invalid="ignore"):
            values = exact.astype(whole[1])
        if (unfit := (values != exact).any(axis=0)).any():
            raise ModelError(
                f"the ONNX model takes {whole[1]} for {listing(frame.columns[unfit], 5)}, which cannot hold a "
                "fraction, a missing value or one out of its range; mend the data, or export the model with floats"
            )
    else:
        values = numbers(frame, "the ONNX model").astype(_FLOATS[given.type])
    return values[:, 0] if len(given.shape) == 1 else values


def _strings(column: Any, missing: str) -> Any:
    codes, values = column.factorize()
    return np.array([*(value if isinstance(value, str) else text(value) for value in values), missing], object)[codes]
