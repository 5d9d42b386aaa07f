"""The one error that the service shows to a client, and the removal of the server's details from its message."""

import re
import sys
from pathlib import Path

from fourfold.errors import InputError

_TRUST_PICKLE_ADVICE = re.compile(r"if you trust (whoever made it,? add --trust-pickle|it, load it in a Python file.*)")
_FOLDERS = re.compile(r"(?<![\w:/.<])(?:/|[A-Za-z]:\\)(?:[^\s\"'/\\]+[/\\])+")


class Refusal(InputError):
    """A refused request, with its HTTP status. `field` is the setting or the upload at fault, where one is."""

    def __init__(self, message: str, status: int = 422, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.field = field


def for_client(message: str, workspace: Path) -> str:
    """Return the message without the folders of any absolute path, or advice that only a terminal can follow."""
    # These come first because they may hold spaces, where the pattern would stop.
    for root in (workspace, Path(sys.prefix), Path(__file__).parents[1]):
        if len(root.parts) > 2:
            message = message.replace(str(root), "/server")
    message = _FOLDERS.sub("", message)
    message = _TRUST_PICKLE_ADVICE.sub("this service never loads such a file: audit it in a terminal", message)
    return "".join(char if char.isprintable() else " " for char in message)
