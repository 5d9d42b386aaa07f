"""Reading how the assistant is set up: its system prompt, its tools and the extra fields of its requests."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fourfold.errors import InputError, quote
from fourfold.models.generators.messages import Tool, encodable, member

MAX_FILE_BYTES = 2**20
MAX_TOOLS = 128
_FILE_NAME = re.compile(r"\S+\.(txt|md|prompt|jinja2?|j2|json|ya?ml|toml|xml)|\S*[/\\]\S*", re.IGNORECASE)
_TOOL_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_SET_ELSEWHERE = {
    "messages": "--text",
    "tools": "--tools",
    "model": "--model-name",
    "max_tokens": "--answer-tokens",
    "max_completion_tokens": "--answer-tokens",
}


def read_system(given: str | Path | None) -> str:
    """Return the system prompt, which is a file's text, or else the value itself."""
    if given is None:
        return ""
    # Path.is_file raises on a name that is too long.
    if isinstance(given, Path) or os.path.isfile(os.path.expanduser(given)) or _FILE_NAME.fullmatch(given):  # noqa: PTH111, PTH113
        return _read_file(given, "--system").strip()
    return encodable(given).strip()


def read_tools(given: Any) -> tuple[Tool, ...]:
    """Return the stubs of a JSON file or a list. Each is in OpenAI's form, Anthropic's or MCP's."""
    if given is None:
        return ()
    if isinstance(given, str | Path):
        written = _read_file(given, "--tools")
        try:
            given = json.loads(written)
        except json.JSONDecodeError as error:
            raise InputError(f"--tools is not valid JSON at line {error.lineno} ({error.msg}); mend it") from None
        except (RecursionError, ValueError):
            raise InputError("--tools is nested too deeply or holds too long a number; give a list of tools") from None
    listed = given.get("tools", [given]) if isinstance(given, Mapping) else given
    if not isinstance(listed, list | tuple) or not 0 < len(listed) <= MAX_TOOLS:
        raise InputError(f"--tools must hold a list of 1 to {MAX_TOOLS} tools, each with a name and its parameters")
    tools = tuple(_tool(entry, number) for number, entry in enumerate(listed, 1))
    names = [tool.name for tool in tools]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"--tools has two tools named {quote(twice)}; keep one")
    return tools


def read_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the extra fields of a request. A text that is JSON, such as 0.7 or true, stands for that value."""
    fields = dict(given)
    for name, value in given.items():
        if name in _SET_ELSEWHERE:
            raise InputError(f"--request-fields cannot set {name}; use {_SET_ELSEWHERE[name]}")
        if isinstance(value, str):
            with suppress(ValueError, RecursionError):
                fields[name] = json.loads(value)
    if fields.get("stream"):
        raise InputError("--request-fields cannot set stream, since replies are read whole; leave it out")
    return fields


def _tool(entry: Any, number: int) -> Tool:
    function = entry.get("function", entry) if isinstance(entry, Mapping) else None
    if not isinstance(function, Mapping) or not _TOOL_NAME.fullmatch(str(function.get("name") or "")):
        raise InputError(f'tool {number} of --tools needs a "name" of up to 64 letters, digits, _ and -')
    stub = {"name": str(function["name"]), "description": encodable(str(function.get("description") or ""))}
    if (parameters := member(function, "parameters", "input_schema", "inputSchema")) is not None:
        if not isinstance(parameters, Mapping):
            raise InputError(f'the "parameters" of tool {number} of --tools must be an object, in JSON Schema')
        stub["parameters"] = json.dumps(parameters, default=str)
    if (result := entry.get("result", function.get("result"))) is not None:
        stub["result"] = encodable(result) if isinstance(result, str) else json.dumps(result, default=str)
    return Tool(**stub)


def _read_file(name: str | Path, option: str) -> str:
    path = os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"the file {quote(str(name), 200)} ({option}) was not found; check its name")
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {quote(str(name), 200)} ({option}): {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"the file of {option} is over {MAX_FILE_BYTES // 2**20} MB; check its name, or shorten it")
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
        if not text.strip():
            raise InputError(f"the file of {option} is empty; fill it, or leave out {option}")
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"the file of {option} is not plain text in UTF-8; save it as that")
