"""Lists the public surface, a line for each promise. Run it to add what is new to surface.txt; it removes nothing."""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import typer

import fourfold
from fourfold import mitigated
from fourfold.cli.main import app
from fourfold.core.registry import variants
from fourfold.core.settings import option_fields
from fourfold.demos import demos
from fourfold.policy.load import PRESETS
from fourfold.remedies.mitigate.methods import METHODS
from fourfold.report.formats import Audience, FormatName
from fourfold.web import pages, rest, sign_in
from fourfold.web.outputs import OUTPUTS
from fourfold.web.workspace import State

LISTED = Path(__file__).with_suffix(".txt")
REFERENCE = Path(__file__).parents[2] / "docs" / "reference" / "library.md"
REACHED = [
    "bench.examples.answers.probabilities",
    "bench.examples.truth",
    "bench.examples.x",
    "bench.model.output",
    "engine.ask",
]
"""What docs/extending.md reaches through a job."""
SHOWN_ELSEWHERE = {"View": {"title"}}


def surface():
    return {line for part in (library, commands, service, names) for line in part()}


def listed():
    return set(LISTED.read_text().splitlines())


def library():
    public = {name: getattr(fourfold, name) for name in fourfold.__all__}
    for name, thing in (public | {"mitigated.load": mitigated.load}).items():
        yield f"python {name}"
        if inspect.isfunction(thing):
            yield from _arguments(name, thing)
        if inspect.isclass(thing):
            yield from _members(name, thing)
    # The manual builds a Check by keywords, and these two from one argument.
    yield from (f"python Check({field.name}=)" for field in dataclasses.fields(fourfold.Check))
    yield from (next(_arguments(name, public[name])) for name in ("Result", "Undefined"))
    yield from (f"python Job.{path}" for path in REACHED if _reaches(fourfold.Job, path))
    yield from (f"keyword {name}" for name in option_fields())


def _members(name, kind):
    """Yield the members that the class's section of the reference names, which is written from the code."""
    section = REFERENCE.read_text().partition(f"\n### {name}\n")[2].partition("\n#")[0]
    listings = re.findall(r"^\| `[^`]*`|^It (?:also )?has .*", section, re.MULTILINE)
    for member in {*re.findall(r"`(\w+)", " ".join(listings)), *SHOWN_ELSEWHERE.get(name, ())}:
        yield f"python {name}.{member}"
        if inspect.isfunction(method := getattr(kind, member, None)):
            yield from _arguments(f"{name}.{member}", method)


def _reaches(kind, path):
    """Return whether a dotted path of attributes exists, going by the annotations of each class on the way."""
    name, _, rest = path.partition(".")
    member = getattr(kind, name, None)
    annotation = inspect.get_annotations(kind).get(name)
    if isinstance(member, property):
        annotation = inspect.get_annotations(member.fget)["return"]
    if not rest:
        return member is not None or annotation is not None
    return annotation is not None and _reaches(annotation, rest)


def _arguments(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, p in enumerate(parameters, 1):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield f"python {name}({'*' if p.kind == p.VAR_POSITIONAL else '**'}...)"
        else:
            where = "" if p.kind == p.KEYWORD_ONLY else f" at {place}"
            yield f"python {name}({p.name}{'=' * (p.default is not p.empty)}){where}"


def commands():
    group = typer.main.get_command(app)
    for name, command in {"": group, **group.commands}.items():
        words = " ".join(filter(None, ["command fourfold", name]))
        yield words
        arguments = [param for param in command.params if param.param_type_name == "argument"]
        yield from (f"{words} argument {place}" for place in range(1, len(arguments) + 1))
        yield from (f"{words} {flag}" for param in command.params if param not in arguments for flag in param.opts)


def service():
    for route in (*rest.router.routes, *sign_in.router.routes, *_leaves(pages.router)):
        yield from (f"route {method} {route.path}" for method in route.methods)
    yield from (f"download {name}" for name in OUTPUTS)
    yield from (f"status field {name}" for name in State.model_fields)


def _leaves(router):
    for route in router.routes:
        yield from [route] if hasattr(route, "methods") else _leaves(route.original_router)


def names():
    for check in variants():
        run = getattr(check.run, "func", check.run)
        if run.__module__.startswith("fourfold.") and run.__qualname__ != "_vetted.<locals>.run":
            about = [f"check {check.id} of {modality}" for modality in check.modalities]
            yield from about
            yield from (f"{own} option {option}" for own in about for option in check.options.model_fields)
    yield from (f"policy {name}" for name in PRESETS)
    yield from (f"demo {name}" for name in demos())
    yield from (f"remedy {name}" for name in METHODS)
    yield from (f"format {name}" for name in typing.get_args(FormatName))
    yield from (f"audience {name}" for name in typing.get_args(Audience))


if __name__ == "__main__":
    LISTED.touch()
    LISTED.write_text("".join(f"{line}\n" for line in sorted(surface() | listed())))
