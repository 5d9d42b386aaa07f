"""A saved audit in other forms: for a pull request, for CI, for a model's page, and for regulators."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from fourfold.errors import InputError, quote, suggest
from fourfold.report.files import check_replaceable

if TYPE_CHECKING:
    from fourfold.record.audit import Record
    from fourfold.report.formats.document import Document

FormatName = Literal["html", "markdown", "junit", "model-card", "ll144", "adverse-impact", "eu-ai-act", "nist"]
Audience = Literal["full", "summary"]
_HTML, _MARKDOWN = (".html", ".htm"), (".md", ".markdown")


class Format(NamedTuple):
    stem: str
    suffixes: tuple[str, ...]
    """The first is the default."""
    maker: str
    """MODULE:FUNCTION under `report`, imported when it is used so that the command line starts quickly."""

    def place(self, out: Path) -> Path:
        """The file that `out`, a file or a folder, stands for."""
        place = out / (self.stem + self.suffixes[0]) if out.is_dir() or not out.suffix else out
        if place.suffix.lower() not in self.suffixes:
            endings = " or ".join(suffix for suffix in self.suffixes if suffix not in (".htm", ".markdown"))
            raise InputError(
                f"this report cannot be written to {place}; give --out a folder or an {endings} file, "
                "or choose another --format"
            )
        if place != out:
            check_replaceable([place])
        return place

    def render(self, record: "Record", place: Path | None = None) -> str:
        module, _, function = self.maker.partition(":")
        make: Callable[[Record], str | Document] = getattr(import_module(f"fourfold.report.{module}"), function)
        made = make(record)
        if isinstance(made, str):
            return made
        return made.markdown() if (place.suffix.lower() if place else self.suffixes[0]) in _MARKDOWN else made.html()


FORMATS: dict[str, Format] = {
    "html": Format("report", _HTML, "page:render"),
    "markdown": Format("report", _MARKDOWN, "formats.pull_request:document"),
    "junit": Format("junit", (".xml",), "formats.junit:render"),
    "model-card": Format("model-card", _MARKDOWN + _HTML, "formats.model_card:document"),
    "ll144": Format("ll144", _HTML + _MARKDOWN, "formats.ll144:document"),
    "adverse-impact": Format("adverse-impact", _HTML + _MARKDOWN, "formats.adverse_impact:document"),
    "eu-ai-act": Format("eu-ai-act", _HTML + _MARKDOWN, "formats.frameworks:eu_ai_act"),
    "nist": Format("nist", _HTML + _MARKDOWN, "formats.frameworks:nist"),
}
SUMMARY = Format("summary", _HTML, "summary:render")


def choose(name: str, audience: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"there is no format {quote(name)}; {suggest(name, FORMATS)}")
    if audience not in ("full", "summary"):
        raise InputError(f"there is no audience {quote(audience)}; {suggest(audience, ('full', 'summary'))}")
    if audience == "summary" and name != "html":
        raise InputError(f"--audience summary is an HTML page of its own; leave out that or --format {name}")
    return SUMMARY if audience == "summary" else FORMATS[name]
