"""Pickling objects for another process of the same audit.

Both sides hold the subject, so its large parts travel as indices into a list of shared objects. A piece's work can then
be any closure, and the model is still sent only once.
"""

import pickle
import site
import sys
import sysconfig
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from fourfold.core.subject import Subject
from fourfold.models.onnx_session import as_recipe
from fourfold.runner.pieces import PieceContext

_REGISTRY_LOCK = threading.Lock()
_LOCK_FACTORIES: dict[type, Callable[[], Any]] = {type(make()): make for make in (threading.Lock, threading.RLock)}


class SharedObjects:
    """The parts of a subject that both sides hold, in an order on which both agree."""

    def __init__(self, subject: Subject | None = None) -> None:
        self.objects: list[Any] = []
        if subject and (bench := subject.bench):
            adapter = bench.model.adapter
            self.objects += [subject, subject.data, subject.train, bench, bench.input_space, bench.model]
            self.objects += [bench.model.codec, adapter, adapter.native, adapter.score, adapter.trainer]
            self.objects += [bench.grader and bench.grader.grade]
            for examples in (bench.examples, bench.train):
                if examples is None:
                    continue
                self.objects += [examples, examples.x]
                # One image refers to the whole array or archive that holds it.
                if examples.x.dtype == object and not all(isinstance(item, str) for item in examples.x[:1]):
                    self.objects += list(examples.x)
        self.indices = {id(part): index for index, part in enumerate(self.objects) if part is not None}


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BytesIO, indices: Mapping[int, int], stand_ins: Mapping[int, Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._stand_ins = stand_ins
        self._indices = indices

    def persistent_id(self, value: Any) -> int | None:
        return self._indices.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._stand_ins:
            return self._stand_ins[id(value)]
        if isinstance(value, Path):
            return Path, (str(value.absolute()),)
        if isinstance(value, zipfile.ZipFile) and value.filename:
            return zipfile.ZipFile, (Path(value.filename),)
        if type(value) in _LOCK_FACTORIES:
            return _new_lock, (type(value).__name__,)
        if type(value).__name__ in ("InferenceSession", "NodeArg") and type(value).__module__.startswith("onnxruntime"):
            return as_recipe(value)
        if type(value).__name__ == "CompileableContextVar":
            # The hooks that transformers leaves on a model write into a global, so they must get the worker's own.
            module = sys.modules[type(value).__module__]
            return getattr, (module, next(name for name, candidate in vars(module).items() if candidate is value))
        return super().reducer_override(value)


def _new_lock(kind: str) -> Any:
    return next(make() for lock_type, make in _LOCK_FACTORIES.items() if lock_type.__name__ == kind)


def pack(
    value: Any,
    shared: SharedObjects | None = None,
    context: PieceContext | None = None,
    modules: Sequence[ModuleType] = (),
    stand_ins: Mapping[int, Any] | None = None,
) -> bytes:
    """Return the value pickled, with the code of `modules`.

    `stand_ins` holds, by an object's id, what `__reduce__` should return for it.
    """
    # Negative ids stand for the parts of the piece's context, and the others for shared objects.
    context_ids = {id(part): -1 - index for index, part in enumerate(context or ()) if part is not None}
    buffer = BytesIO()
    with _by_value(modules):
        _Packer(buffer, (shared.indices if shared else {}) | context_ids, stand_ins or {}).dump(value)
    return buffer.getvalue()


def unpack(packed: bytes, shared: SharedObjects | None = None, context: PieceContext | None = None) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, index: Any) -> Any:
            if index < 0:
                return (context or ())[-1 - index]
            return (shared.objects if shared else [])[index]

    return Unpacker(BytesIO(packed)).load()


def user_modules() -> list[ModuleType]:
    """Return the user's modules that are not installed, since a worker may lack them, or hold an older copy."""
    install_paths = tuple({*sysconfig.get_paths().values(), *site.getsitepackages(), site.getusersitepackages()})
    install_paths = tuple(path for path in install_paths if path != sysconfig.get_path("data"))
    files = {
        name: file
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and module.__name__ == name
        if isinstance(file := vars(module).get("__file__"), str)
    }
    compiled = {name.partition(".")[0] for name, file in files.items() if not file.endswith(".py")}
    return [
        sys.modules[name]
        for name, file in files.items()
        if name.partition(".")[0] not in ("fourfold", "__main__", *compiled)
        if Path(file).is_absolute() and not file.startswith(install_paths) and "-packages" not in file
    ]


@contextmanager
def _by_value(modules: Sequence[ModuleType]) -> Iterator[None]:
    """Have cloudpickle send these modules' code, and not only their names."""
    with _REGISTRY_LOCK:
        added = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
        added = [module for module in added if module.__name__ in sys.modules]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
