"""Reading the manual: its code blocks, what the comment before one asks, and its headings."""

import re
import shlex
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt
from planted import ROOT

PAGES = {path.relative_to(ROOT).as_posix(): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
RUN, SHOWN = ("sh", "python", "toml"), ("text", "json", "yaml", "http")
MARKDOWN = MarkdownIt().enable("table")


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    code: str
    marks: dict[str, str]
    """From `<!-- not run: REASON -->`, `<!-- file: NAME -->` and `<!-- exit: LAST_STATUS -->`."""

    @property
    def commands(self):
        """A shell block's lines, with continued ones joined."""
        lines = re.sub(r"\\\n\s*", "", self.code).splitlines()
        return [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]


@cache
def _tokens(page):
    return MARKDOWN.parse(page.read_text(encoding="utf-8"))


def blocks(page):
    found, marks = [], {}
    for token in _tokens(page):
        if token.type in ("fence", "code_block"):
            found.append(Block(token.map[0] + 1, token.info.strip(), token.content, marks))
        comments = re.findall(r"<!-- (not run|file|exit): (\S.*?) -->", token.content)
        marks = marks | dict(comments) if token.type == "html_block" else {}
    return found


def simple_commands(line):
    """The words of each command in a line, without redirections and the variables set before it."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands, words = [[]], iter(lexer)
    for word in words:
        if word in ("|", "||", "&", "&&", ";"):
            commands.append([])
        elif word in (">", ">>", "<"):
            next(words, None)
        elif commands[-1] or not re.match(r"\w+=", word):
            commands[-1].append(word)
    return [command for command in commands if command]


def inline(page):
    return [child for token in _tokens(page) for child in token.children or []]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = _tokens(page)
    titles = [tokens[place + 1].children for place, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", "".join(part.content for part in t).lower()).replace(" ", "-") for t in titles}
