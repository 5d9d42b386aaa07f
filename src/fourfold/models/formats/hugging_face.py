"""Loading a Hugging Face model, by name or from a folder, without running its code."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from fourfold.errors import InputError, brief, listing
from fourfold.models.extras import need
from fourfold.models.formats.mlflow import is_mlflow_folder
from fourfold.record.audit import Output

_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
_OWN_WAY = "if you trust it, load it in a Python file and give python:MODULE:ATTRIBUTE"


class Opened(NamedTuple):
    module: Any
    companion: Any
    """Its tokenizer or processor."""
    name: str
    """For the report: hf:NAME, or the folder's name."""


def is_pretrained(model: object) -> bool:
    if not isinstance(model, str | os.PathLike):
        return False
    path = Path(model).expanduser()
    return str(model).startswith("hf:") or (os.path.isdir(path) and not is_mlflow_folder(path))  # noqa: PTH112


def open_model(
    model: str | os.PathLike[str],
    role: str,
    auto: Callable[[str], str],
    companion: Callable[[str], Any],
    trust_pickle: bool,
    dtype: str = "auto",
) -> Opened:
    """`auto` names the class that builds a type of model, and `companion` loads from the same place."""
    place = name = os.fspath(model)
    if name.startswith("hf:"):
        place = name.removeprefix("hf:")
    else:
        folder = Path(name).expanduser().resolve()
        place, name = str(folder), folder.name
        if not (folder / "config.json").is_file():
            raise InputError(f"the model folder {name} has no config.json; give a folder written by save_pretrained")
    need("torch", name)
    transformers = need("transformers", name)
    try:
        with _quietly(transformers):
            config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
            # Such a name is a repository, whose kernel would be fetched and run.
            if "/" in str(getattr(config, "_attn_implementation", "")):
                raise ValueError("its attention is custom code")
            module, report = getattr(transformers, auto(config.model_type)).from_pretrained(
                place,
                config=config,
                trust_remote_code=False,
                use_safetensors=None if trust_pickle else True,
                output_loading_info=True,
                dtype=dtype,
            )
            opened = Opened(module, companion(place), name)
    except Exception as error:
        raise _explained(error, name, role, trust_pickle) from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{name} has no weights for {listing(missing, 2)}, so its answers would be random; "
            f"give a model that was trained as {role}"
        )
    return opened


def head_output(classifier: Any, example: str, batch: str) -> Output:
    """Return what the scores of a model or a pipeline are, and refuse one that gives each label its own sigmoid.

    `example` and `batch` are the error's words for one input and for what a function would be handed.
    """
    asked = getattr(classifier, "_postprocess_params", None)
    module = classifier if asked is None else classifier.model
    config = module.config
    activation = (asked or {}).get("function_to_apply") or getattr(config, "function_to_apply", None)
    sigmoid = str(getattr(activation, "value", activation)).lower() == "sigmoid"
    if config.num_labels > 1 and (sigmoid or config.problem_type == "multi_label_classification"):
        raise InputError(
            f"the {type(module).__name__} gives {example} several labels at once "
            f"({listing(config.id2label.values(), 3)}), each with its own probability; "
            f"give a function of {batch} that returns the probability of the one to audit"
        )
    return "value" if config.problem_type == "regression" and not sigmoid else "logit"


def _explained(error: Exception, name: str, role: str, trust_pickle: bool) -> InputError:
    said = str(error)
    if "custom code" in said or "trust_remote_code" in said:
        return InputError(f"{name} needs code of its own, which is never run from a name or a folder; {_OWN_WAY}")
    if isinstance(error, OSError) and "safetensors" in said and not trust_pickle:
        return InputError(
            f"{name} has no safetensors weights, and pickled ones can run code when they are loaded; "
            "if you trust whoever made it add --trust-pickle, or else ask for safetensors"
        )
    fix = (
        "check the name and the connection"
        if name.startswith("hf:")
        else "save it again, with its tokenizer or processor"
    )
    return InputError(f"cannot load {name} as {role} ({brief(error, 160)}); {fix}")


@contextmanager
def _quietly(transformers: Any) -> Iterator[None]:
    """With no bars or reports, and without asking the Hub to convert the weights, which opens a pull request."""
    log, before = transformers.utils.logging, os.environ.get(_NO_CONVERSION)
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    os.environ[_NO_CONVERSION] = "1"
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()
        if before is None:
            del os.environ[_NO_CONVERSION]
        else:
            os.environ[_NO_CONVERSION] = before
