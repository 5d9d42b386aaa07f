"""The word resources of the extra `text`: where their files are, and what an audit says without them."""

from importlib.util import find_spec
from pathlib import Path

from fourfold.errors import InputError
from fourfold.record.premise import Premise, Scope

FOR_ATTACKS = ("lemminflect", "safetensors", "textblob", "tokenizers", "wordllama")
FOR_MISSPELLINGS = ("codespell_lib",)
_INSTALL = 'run pip install ".[text]" in your copy of fourfold'
NOT_INSTALLED = f"it needs word resources that are not installed; {_INSTALL}"
PREMISE = Premise(
    id="word_resources",
    status="open",
    sentence='Some tests of robustness did not run, because they need the extra "text".',
    question="Can it be installed?",
    answer=_INSTALL,
    scope=[Scope(check="robustness.corruption"), Scope(check="robustness.attack")],
)


def installed(packages: tuple[str, ...]) -> bool:
    """Return whether all of these packages are installed, without importing any."""
    return all(map(find_spec, packages))


def bundled(package: str, *parts: str) -> Path:
    """Return the path of a data file in another package's wheel, without importing the package."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"the package {package} is not installed; {_INSTALL}")
    path = Path(spec.origin).parent.joinpath(*parts)
    if not path.is_file():
        distribution = package.removesuffix("_lib")
        raise InputError(f"the file {path} is missing; run pip uninstall {distribution}, and then {_INSTALL}")
    return path
