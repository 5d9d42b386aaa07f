"""What a model format is, and the list of formats: fourfold's own, and those of plug-ins."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, Literal

from fourfold.errors import InputError, brief, listing, quote
from fourfold.models.adapter import Adapter
from fourfold.models.trees.forms import Linear, Trees
from fourfold.plugins import load_plugins

InputName = Literal["table", "text", "image", "prompt"]
INPUTS: dict[InputName, str] = {"table": "rows of a table", "text": "texts", "image": "images", "prompt": "prompts"}
"""What a model can be handed, each with its words for an error message."""
LANGUAGE_MODELS = "hf:NAME, a Hugging Face folder, an OpenAI-compatible http(s):// address or python:MODULE:FUNCTION"

Fit = Callable[[Any, Any, int], Any]
"""A function from inputs, labels and a seed to a newly fitted model."""


@dataclass(frozen=True)
class Head:
    """How to build a Hugging Face checkpoint, whose weights alone do not say what they are to be used as."""

    role: str
    """What the model must have been trained as, for error messages, such as "a text classifier"."""
    auto_class: Callable[[Any], str]
    """Takes the checkpoint's config, and returns the name of the transformers class that builds it."""
    load_preprocessor: Callable[[str], Any]
    """Takes the repository or folder, and returns its tokenizer or image processor."""
    dtype: str = "auto"
    adjust: Callable[[Any], Mapping[str, Any]] = lambda config: {}
    """Takes the checkpoint's config, which it may change, and returns further arguments for `from_pretrained`."""


@dataclass(frozen=True)
class ModelRequest:
    """What a model is wanted for, and the user's settings that bear on loading and running it."""

    inputs: InputName = "table"
    trust_pickle: bool = False
    device: str = "auto"
    timeout: float | None = None
    """The seconds that one request to an endpoint may take."""
    model_name: str | None = None
    """Which of an endpoint's models to ask."""
    answer_tokens: int | None = None
    head: Head | None = None
    """Replaces the usual head for these inputs."""
    preprocessor: Any = None
    """The tokenizer or image processor that was loaded with the model."""


@dataclass(frozen=True)
class ModelFile:
    """What a format may look at to recognise a file, before any library is imported."""

    path: Path
    header: bytes
    """The file's first 4,096 bytes."""
    members: Sequence[str] = ()
    """The names inside it, if it is a zip archive."""


@dataclass(frozen=True)
class LoadedModel:
    """A library's own object, with where it came from and what was saved beside it."""

    model: Any
    name: str | None = None
    sha256: str | None = None
    notes: Sequence[str] = ()
    features: Sequence[str] | None = None
    """The names of the model's inputs."""
    preprocessor: Any = None

    def stamp(self, adapter: Adapter) -> Adapter:
        """Return the model's adapter with the name, digest and notes of its source."""
        return replace(adapter, name=self.name or adapter.name, sha256=self.sha256, notes=[*adapter.notes, *self.notes])


def _never(candidate: Any) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class ModelFormat:
    """One library, file type or protocol that a model can come from. It knows no task.

    The `accepts_` functions are asked about every model, so they must import no library.

    A format offers each capability by filling in one thing: gradients by `Adapter.gradient`, tokens by a text adapter
    that scores with a `TextNetwork`, generation by a "prompt" adapter, trees by `read_structure`, and refitting by
    `fitter`.
    """

    name: str
    title: str
    """What a message calls one, such as "a torch file"."""
    accepts_file: Callable[[ModelFile], bool] = _never
    """Recognises a file by its content."""
    suffixes: tuple[str, ...] = ()
    """Claims files whose content no format of this priority recognises."""
    accepts_folder: Callable[[Path], bool] = _never
    accepts_address: Callable[[str], bool] = _never
    """Recognises a URL, or a name with a prefix such as hf:."""
    accepts_object: Callable[[Any], bool] = _never
    priority: int = 0
    """Where several formats accept a model, the highest is used. General formats, such as pickle, are below 0."""

    load: Callable[[Any, ModelRequest], LoadedModel] | None = None
    """Takes the `Path` of an accepted file or folder, or an accepted address."""
    runs_code: bool = True
    """Whether `load` can run code that came with the model. If so it needs --trust-pickle, which the web service never
    gives. A format that is only sometimes unsafe says False, and reads `request.trust_pickle` itself."""
    safe_alternative: str = "a format that holds no code"

    adapters: Mapping[InputName, Callable[[Any, ModelRequest], Any]] = field(default_factory=dict)
    """For each input that it can take, a function of an accepted object. That of "table" or "text" returns an
    `Adapter`, that of "image" a `vision.loaded.Classifier`, and that of "prompt" a `generators.base.Generator`."""
    read_structure: Callable[[Any, Any], Trees | Linear | None] | None = None
    """Takes a pipeline's final estimator and a sample of its inputs. Returns its trees or weights, or None if it is
    another library's."""
    fitter: Callable[[Adapter], Fit] | None = None
    """Takes the adapter of an accepted object, and returns a function that trains the same recipe again."""

    def open(self, source: Path | str, request: ModelRequest) -> LoadedModel:
        """Load a file, folder or address. Raise `InputError` if that fails, or could run code that is not trusted."""
        # An address can hold a key, so it is never quoted.
        shown = source.name if isinstance(source, Path) else "the model"
        if self.load is None:
            raise InputError(f"{shown} is {self.title}, which cannot be loaded; give python:MODULE:ATTRIBUTE")
        if self.runs_code and not request.trust_pickle:
            raise InputError(
                f"{shown} is {self.title}, and loading one runs whatever code it holds; "
                f"if you trust whoever made it add --trust-pickle, or else ask for {self.safe_alternative}"
            )
        try:
            return self.load(source, request)
        except InputError:
            raise
        except Exception as error:
            cause = brief(error) if isinstance(source, Path) else type(error).__name__
            raise InputError(f"cannot load {shown} as {self.title} ({cause}); check it, or save it again") from error

    def refusal(self, inputs: InputName) -> InputError:
        """Return the error for inputs that this format's models cannot take."""
        fix = LANGUAGE_MODELS if inputs == "prompt" else "a Python function that calls the model"
        return InputError(f"{INPUTS[inputs]} cannot be sent to {self.title}; give {fix}")


def is_instance(model: Any, module: str, class_name: str) -> bool:
    """Return whether the model is of a library's class, without importing the library, which can take seconds.

    An object can only be a library's if that has been imported already.
    """
    return isinstance(model, getattr(sys.modules.get(module), class_name, ()))


def library_of(model: Any) -> str:
    """Return the package that defines the model's own class. A user's subclass is not its library's."""
    return type(model).__module__.partition(".")[0]


def formats() -> list[ModelFormat]:
    """Return every format, the highest priority first. Among equals, fourfold's own come before those of plug-ins."""
    built_in = _own_formats()
    names = {model_format.name for model_format in built_in}
    plugins = load_plugins("fourfold.formats", lambda candidate: _vetted(candidate, names))
    return sorted([*built_in, *plugins], key=lambda model_format: -model_format.priority)


@cache
def _own_formats() -> list[ModelFormat]:
    package = import_module("fourfold.models.formats")
    modules = [import_module(f"{package.__name__}.{module.name}") for module in iter_modules(package.__path__)]
    return [module.FORMAT for module in modules if hasattr(module, "FORMAT")]


def _vetted(candidate: object, taken_names: set[str]) -> ModelFormat:
    """Return a plug-in's format, and add its name to `taken_names`. Raise if it is not a sound one."""
    if not isinstance(candidate, ModelFormat):
        raise TypeError(f"it is a {type(candidate).__name__}, not a ModelFormat")
    if candidate.name in taken_names:
        raise ValueError(f"another format has the name {quote(candidate.name)}")
    if unknown := sorted(set(candidate.adapters) - set(INPUTS)):
        raise ValueError(f"there is no input {listing(unknown)}; choose from {listing(INPUTS)}")
    if isinstance(candidate.suffixes, str):
        raise TypeError("its suffixes must be a tuple of strings")
    taken_names.add(candidate.name)

    def guarded(accepts: Callable[[Any], bool]) -> Callable[[Any], bool]:
        """Name the plug-in if it raises, since it is asked about every other format's models too."""

        def ask(model: Any) -> bool:
            try:
                return bool(accepts(model))
            except Exception as error:
                fault = f"raised {type(error).__name__} when asked whether it accepts the model"
                raise InputError(f"the plug-in format {quote(candidate.name)} {fault}; mend or uninstall it") from error

        return ask

    return replace(
        candidate,
        accepts_file=guarded(candidate.accepts_file),
        accepts_folder=guarded(candidate.accepts_folder),
        accepts_address=guarded(candidate.accepts_address),
        accepts_object=guarded(candidate.accepts_object),
    )
