"""The one error that the service shows to a client, and taking the server out of its words."""

import re
import sys
from pathlib import Path

from fourfold.errors import InputError

_TRUSTING = re.compile(r"if you trust (whoever made it,? add --trust-pickle|it, load it in a Python file.*)")
_FOLDERS = re.compile(r"(?<![\w:/.<])(?:/|[A-Za-z]:\\)(?:[^\s\"'/\\]+[/\\])+")


class Refusal(InputError):
    """`field` is the setting or the upload at fault, where one is."""

    def __init__(self, message: str, status: int = 422, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field


def for_client(message: str, workspace: Path) -> str:
    """Without the folders of any absolute path, or advice that only a terminal can follow."""
    # These come first because they may hold spaces, where the pattern would stop.
    for root in (workspace, Path(sys.prefix), Path(__file__).parents[1]):
        message = message.replace(str(root), "/server") if len(root.parts) > 2 else message
    message = _TRUSTING.sub("this service never loads such a file: audit it in a terminal", _FOLDERS.sub("", message))
    return "".join(c if c.isprintable() else " " for c in message)
