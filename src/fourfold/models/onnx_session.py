"""Opening an ONNX file and running it, whatever its inputs stand for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from fourfold.errors import InputError, brief, quote
from fourfold.models.extras import need
from fourfold.models.threads import cores
from fourfold.models.vetting import damaged


@dataclass(frozen=True)
class Session:
    runtime: Any
    """ONNX Runtime's own session."""
    nodes: Sequence[Any] = ()
    """The graph's nodes, where it was read from a file."""

    def run(self, output: str, feed: Mapping[str, Any]) -> Any:
        """Return one output for any number of rows, even where the graph fixes its batch size."""
        rows = len(next(iter(feed.values())))
        leading_sizes = [graph_input.shape[0] for graph_input in self.runtime.get_inputs() if graph_input.shape]
        batch_size = next((size for size in leading_sizes if isinstance(size, int) and size > 0), None)
        if batch_size is None:
            return self.runtime.run([output], feed)[0]
        batches = []
        for start in range(0, rows, batch_size):
            padded = np.minimum(np.arange(start, start + batch_size), rows - 1)
            batch = self.runtime.run([output], {name: values[padded] for name, values in feed.items()})[0]
            # Some graphs for one row drop the axis of rows.
            has_rows = isinstance(batch, list) or batch.shape[:1] == (batch_size,)
            batches.append(batch if has_rows else batch[None])
        return np.concatenate(batches)[:rows]

    def attributes(self, *names: str) -> Iterator[tuple[Any, list[Any]]]:
        """Yield each node that has a list of strings or integers under one of these names, with that list."""
        for node in self.nodes:
            for attribute in node.attribute:
                values = [*(value.decode(errors="replace") for value in attribute.strings), *attribute.ints]
                if attribute.name in names and values:
                    yield node, values


def open_session(path: Path) -> Session:
    """Return a session for the file. Raise `InputError` if it is damaged, or reads weights from another folder."""
    onnx = need("onnx", path.name)
    need("onnxruntime", path.name)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        for tensor in _tensors(model):
            for entry in tensor.external_data:
                if entry.key == "location":
                    _need_beside(path, entry.value)
        session = start_runtime(str(path))
        # Names are decoded only when they are read.
        _ = [(tensor_info.name, tensor_info.shape) for tensor_info in (*session.get_inputs(), *session.get_outputs())]
    except InputError:
        raise
    except Exception as error:
        raise damaged(path, "ONNX", brief(error)) from error
    return Session(session, list(model.graph.node))


def as_recipe(value: Any) -> tuple[Any, ...]:
    """Return what `__reduce__` would for ONNX Runtime's session, or one of its inputs, if they could be pickled."""
    if not hasattr(value, "run"):
        return SimpleNamespace, (), {"name": value.name, "type": value.type, "shape": value.shape}
    # The graph goes with all its weights, which a file may keep beside it.
    graph = value._model_bytes or need("onnx", "a cluster").load(value._model_path).SerializeToString()
    return start_runtime, (graph,)


def start_runtime(graph: str | bytes) -> Any:
    runtime = need("onnxruntime", "the model")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = int(cores() == 1)
    # Idle threads would otherwise spin, and take the cores from the work between calls.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"], enable_fallback=0)


def _tensors(message: Any) -> Iterator[Any]:
    """Yield every tensor in a message: weights, constants, and those of subgraphs and functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(child)


def _need_beside(path: Path, location: str) -> None:
    folder = path.parent.resolve()
    weights = (folder / location).resolve()
    if not weights.is_relative_to(folder):
        raise InputError(
            f"{path.name} reads weights from {quote(location)}, which is outside its folder; "
            "save the model with its weights beside it"
        )
    if not weights.is_file():
        raise InputError(f"{path.name} keeps its weights in {quote(location)}, which is missing; put that beside it")
