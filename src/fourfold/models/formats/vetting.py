"""Guards for model files that native code reads. It follows their indices blindly, and may end the process."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from fourfold.errors import InputError

_SECONDS, _SECONDS_A_MEGABYTE = 60, 2
_TRIAL = """
import os, sys
# The boosting libraries import these only if they can, and start far sooner without.
sys.modules.update(dict.fromkeys(["sklearn", "pandas", "pyarrow", "polars", "matplotlib", "dask"]))
sys.path[:] = sys.argv[1:]
if os.name == "posix":
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
content, result = sys.stdin.buffer.read(), b""
out = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
{code}
out.write(result)
out.close()
"""


def damaged(path: Path, kind: str, why: object) -> InputError:
    return InputError(f"{path.name} is not a sound {kind} file ({why}); copy it again, or save the model again")


def try_apart(code: str, content: bytes) -> bytes:
    """Runs our `code` on a file's `content` in a process of its own, and gives the bytes that it sets `result` to."""
    seconds = _SECONDS + _SECONDS_A_MEGABYTE * len(content) // 2**20
    # The working folder is left off the path, since it may be the one that came with the file.
    path = [entry for entry in sys.path if entry and Path(entry).resolve() != Path.cwd().resolve()]
    command = [sys.executable, "-P", "-c", _TRIAL.format(code=code), *path]
    try:
        ended = subprocess.run(command, input=content, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        raise ValueError(f"its library was still reading it after {seconds} seconds") from None
    if ended.returncode:
        raise ValueError("its library refuses it" if ended.returncode == 1 else "it crashes its library")
    return ended.stdout


def check_nodes(leaf: Any, left: Any, right: Any, feature: Any, width: int | None) -> None:
    """Children come after their parent, so a walk always ends."""
    (inner,) = (~leaf).nonzero()
    sound = all(((child[inner] > inner) & (child[inner] < len(leaf))).all() for child in (left, right))
    if not (len(leaf) and sound and width and ((feature[inner] >= 0) & (feature[inner] < width)).all()):
        raise ValueError("a tree points outside itself or its inputs")
