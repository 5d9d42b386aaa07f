"""Objects as bytes for another process of the same audit.

Both sides hold the subject, so its large parts travel as their places in a list of landmarks. A piece's work can then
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
from fourfold.models.formats.onnx_session import as_recipe
from fourfold.runner.pieces import Tools

_REGISTRY = threading.Lock()
_LOCKS: dict[type, Callable[[], Any]] = {type(make()): make for make in (threading.Lock, threading.RLock)}


class Landmarks:
    def __init__(self, subject: Subject | None = None) -> None:
        self.objects: list[Any] = []
        if subject and (bench := subject.bench):
            adapter = bench.model.adapter
            self.objects += [subject, subject.data, subject.train, bench, bench.input_space, bench.model]
            self.objects += [bench.model.codec, adapter, adapter.native, adapter.score, adapter.trainer]
            self.objects += [bench.grader and bench.grader.grade]
            for examples in (own for own in (bench.examples, bench.train) if own is not None):
                self.objects += [examples, examples.x]
                # One image refers to the whole array or archive that holds it.
                if examples.x.dtype == object and not all(isinstance(item, str) for item in examples.x[:1]):
                    self.objects += list(examples.x)
        self.places = {id(own): at for at, own in enumerate(self.objects) if own is not None}


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BytesIO, places: Mapping[int, int], stand_ins: Mapping[int, Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._stand_ins = stand_ins
        self._places = places

    def persistent_id(self, value: Any) -> int | None:
        return self._places.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._stand_ins:
            return self._stand_ins[id(value)]
        if isinstance(value, Path):
            return Path, (str(value.absolute()),)
        if isinstance(value, zipfile.ZipFile) and value.filename:
            return zipfile.ZipFile, (Path(value.filename),)
        if type(value) in _LOCKS:
            return _new_lock, (type(value).__name__,)
        if type(value).__name__ in ("InferenceSession", "NodeArg") and type(value).__module__.startswith("onnxruntime"):
            return as_recipe(value)
        if type(value).__name__ == "CompileableContextVar":
            # The hooks that transformers leaves on a model write into a global, so they must get the worker's own.
            home = sys.modules[type(value).__module__]
            return getattr, (home, next(name for name, own in vars(home).items() if own is value))
        return super().reducer_override(value)


def _new_lock(kind: str) -> Any:
    return next(make() for own, make in _LOCKS.items() if own.__name__ == kind)


def pack(
    value: Any,
    landmarks: Landmarks | None = None,
    tools: Tools | None = None,
    modules: Sequence[ModuleType] = (),
    stand_ins: Mapping[int, Any] | None = None,
) -> bytes:
    """The code of `modules` goes along. `stand_ins` are, by an object's id, what `__reduce__` should give for it."""
    own = {id(tool): -1 - at for at, tool in enumerate(tools or ()) if tool is not None}
    written = BytesIO()
    with _by_value(modules):
        _Packer(written, (landmarks.places if landmarks else {}) | own, stand_ins or {}).dump(value)
    return written.getvalue()


def unpack(packed: bytes, landmarks: Landmarks | None = None, tools: Tools | None = None) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: Any) -> Any:
            return (tools or ())[-1 - place] if place < 0 else (landmarks.objects if landmarks else [])[place]

    return Unpacker(BytesIO(packed)).load()


def own_modules() -> list[ModuleType]:
    """The user's own code, which is not installed: a worker may lack it, or hold an older copy of it."""
    homes = tuple({*sysconfig.get_paths().values(), *site.getsitepackages(), site.getusersitepackages()})
    homes = tuple(home for home in homes if home != sysconfig.get_path("data"))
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
        if Path(file).is_absolute() and not file.startswith(homes) and "-packages" not in file
    ]


@contextmanager
def _by_value(modules: Sequence[ModuleType]) -> Iterator[None]:
    with _REGISTRY:
        added = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
        added = [module for module in added if module.__name__ in sys.modules]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
