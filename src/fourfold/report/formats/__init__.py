"""A saved audit in other forms: for a pull request, for CI, for a model's page, and for regulators."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from fourfold.errors import InputError, quote, suggest
from fourfold.report.files import check_replaceable

if TYPE_CHECKING:
    from fourfold.record.audit import Record
    from fourfold.record.narrative import Narrative
    from fourfold.report.formats.document import Document

FormatName = Literal[
    "html", "markdown", "junit", "model-card", "ll144", "adverse-impact", "eu-ai-act", "nist", "model-risk"
]
Audience = Literal["full", "executive", "auditor", "engineer", "summary"]
_HTML = (".html", ".htm")
_MARKDOWN = (".md", ".markdown")


class Format(NamedTuple):
    """One form in which an audit can be written."""

    stem: str
    suffixes: tuple[str, ...]
    """The endings that its file may have. The first is the default."""
    renderer: str
    """The MODULE:FUNCTION under `report`, which is imported when it is used so that the command line starts quickly."""
    is_filed: bool = False
    """Whether it is a document for people who typed no command, and so names no flag."""

    def place(self, out: Path) -> Path:
        """Return the file to write, given a file or a folder. Raise InputError if this format cannot go there."""
        path = out / (self.stem + self.suffixes[0]) if out.is_dir() or not out.suffix else out
        if path.suffix.lower() not in self.suffixes:
            endings = " or ".join(suffix for suffix in self.suffixes if suffix not in (".htm", ".markdown"))
            raise InputError(
                f"this report cannot be written to {path}; give --out a folder or an {endings} file, "
                "or choose another --format"
            )
        if path != out:
            check_replaceable([path])
        return path

    def render(self, record: "Record", path: Path | None = None, narrative: "Narrative | None" = None) -> str:
        """Return the file's text. The suffix of `path` chooses between HTML and Markdown, where both are offered."""
        from fourfold.report.plain_words import in_plain_words

        if self.is_filed:
            record = in_plain_words(record)
        module, _, function = self.renderer.partition(":")
        render: Callable[..., str | Document] = getattr(import_module(f"fourfold.report.{module}"), function)
        rendered = render(record, narrative) if narrative else render(record)
        if isinstance(rendered, str):
            return rendered
        suffix = path.suffix.lower() if path else self.suffixes[0]
        return rendered.markdown() if suffix in _MARKDOWN else rendered.html()


FORMATS: dict[str, Format] = {
    "html": Format("report", _HTML, "page:render"),
    "markdown": Format("report", _MARKDOWN, "formats.pull_request:document"),
    "junit": Format("junit", (".xml",), "formats.junit:render"),
    "model-card": Format("model-card", _MARKDOWN + _HTML, "formats.model_card:document", is_filed=True),
    "ll144": Format("ll144", _HTML + _MARKDOWN, "formats.ll144:document", is_filed=True),
    "adverse-impact": Format("adverse-impact", _HTML + _MARKDOWN, "formats.adverse_impact:document", is_filed=True),
    "eu-ai-act": Format("eu-ai-act", _HTML + _MARKDOWN, "formats.frameworks:eu_ai_act", is_filed=True),
    "nist": Format("nist", _HTML + _MARKDOWN, "formats.frameworks:nist", is_filed=True),
    "model-risk": Format("model-risk", _HTML + _MARKDOWN, "formats.model_risk:document", is_filed=True),
}
PAGES: dict[str, Format] = {
    "full": FORMATS["html"],
    "executive": Format("executive", _HTML, "audiences:executive"),
    "auditor": Format("auditor", _HTML, "audiences:auditor"),
    "engineer": Format("engineer", _HTML, "audiences:engineer"),
    "summary": Format("summary", _HTML, "audiences:executive"),
}
"""The HTML report of each audience."""


def choose(name: str, audience: str) -> Format:
    """Return the format of this name for this audience, or raise InputError."""
    if name not in FORMATS:
        raise InputError(f"there is no format {quote(name)}; {suggest(name, FORMATS)}")
    if audience not in PAGES:
        raise InputError(f"there is no audience {quote(audience)}; {suggest(audience, PAGES)}")
    if audience != "full" and name != "html":
        raise InputError(f"--audience {audience} is an HTML page of its own; leave out that or --format {name}")
    return PAGES[audience] if name == "html" else FORMATS[name]
