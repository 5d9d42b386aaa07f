"""Opening an ONNX file and running it, whatever its inputs stand for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from fourfold.errors import InputError, brief, quote
from fourfold.models.extras import need
from fourfold.models.formats.vetting import damaged
from fourfold.models.threads import cores


@dataclass(frozen=True)
class Session:
    runtime: Any
    """ONNX Runtime's own session."""
    nodes: Sequence[Any] = ()
    """The graph's, where it was read from a file."""

    def run(self, output: str, feed: Mapping[str, Any]) -> Any:
        """One output for any number of rows, even where the graph fixes their number."""
        rows = len(next(iter(feed.values())))
        firsts = [given.shape[0] for given in self.runtime.get_inputs() if given.shape]
        size = next((first for first in firsts if isinstance(first, int) and first > 0), None)
        if size is None:
            return self.runtime.run([output], feed)[0]
        parts = []
        for start in range(0, rows, size):
            padded = np.minimum(np.arange(start, start + size), rows - 1)
            part = self.runtime.run([output], {name: values[padded] for name, values in feed.items()})[0]
            # Some graphs for one row drop the axis of rows.
            parts.append(part if isinstance(part, list) or part.shape[:1] == (size,) else part[None])
        return np.concatenate(parts)[:rows]

    def attributes(self, *names: str) -> Iterator[tuple[Any, list[Any]]]:
        """The nodes that have a list of strings or integers under one of these names, with that list."""
        for node in self.nodes:
            for attribute in node.attribute:
                values = [*(value.decode(errors="replace") for value in attribute.strings), *attribute.ints]
                if attribute.name in names and values:
                    yield node, values


def open_session(path: Path) -> Session:
    onnx, _ = need("onnx", path.name), need("onnxruntime", path.name)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        for tensor in _tensors(model):
            for entry in tensor.external_data:
                if entry.key == "location":
                    _need_beside(path, entry.value)
        session = start(str(path))
        # Names are decoded only when they are read.
        _ = [(end.name, end.shape) for end in (*session.get_inputs(), *session.get_outputs())]
    except InputError:
        raise
    except Exception as error:
        raise damaged(path, "ONNX", brief(error)) from error
    return Session(session, list(model.graph.node))


def as_recipe(part: Any) -> tuple[Any, ...]:
    """What `__reduce__` would give for ONNX Runtime's session, or one of its inputs, if they could be pickled."""
    if not hasattr(part, "run"):
        return SimpleNamespace, (), {"name": part.name, "type": part.type, "shape": part.shape}
    # With all its weights, which a file may keep beside it.
    graph = part._model_bytes or need("onnx", "a cluster").load(part._model_path).SerializeToString()
    return start, (graph,)


def start(graph: str | bytes) -> Any:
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
    """Wherever they are: weights, constants, subgraphs and functions."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part)


def _need_beside(path: Path, location: str) -> None:
    folder = path.parent.resolve()
    place = (folder / location).resolve()
    if not place.is_relative_to(folder):
        raise InputError(
            f"{path.name} reads weights from {quote(location)}, which is outside its folder; "
            "save the model with its weights beside it"
        )
    if not place.is_file():
        raise InputError(f"{path.name} keeps its weights in {quote(location)}, which is missing; put that beside it")
