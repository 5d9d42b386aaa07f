"""Guards for model files that native code reads. It follows their indices blindly, and may end the process."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from fourfold.errors import InputError

_SECONDS = 60
_SECONDS_PER_MEGABYTE = 2
_SCRIPT = """
import os, sys
# The boosting libraries import these only if they can, and start much faster without.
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


def damaged(path: Path, kind: str, reason: object) -> InputError:
    return InputError(f"{path.name} is not a sound {kind} file ({reason}); copy it again, or save the model again")


def run_in_subprocess(code: str, content: bytes) -> bytes:
    """Run fourfold's own `code` on a file's `content` in another process, and return the bytes it leaves in `result`.

    Raise `ValueError` if that process fails, crashes or hangs.
    """
    seconds = _SECONDS + _SECONDS_PER_MEGABYTE * len(content) // 2**20
    # The working folder is left off the path, since it may be the one that came with the file.
    import_path = [entry for entry in sys.path if entry and Path(entry).resolve() != Path.cwd().resolve()]
    command = [sys.executable, "-P", "-c", _SCRIPT.format(code=code), *import_path]
    try:
        process = subprocess.run(command, input=content, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        raise ValueError(f"its library was still reading it after {seconds} seconds") from None
    if process.returncode:
        raise ValueError("its library refuses it" if process.returncode == 1 else "it crashes its library")
    return process.stdout


def check_nodes(is_leaf: Any, left: Any, right: Any, feature: Any, width: int | None) -> None:
    """Raise `ValueError` unless every split reads one of `width` inputs, and its children come after it in the tree.

    A walk down such a tree always ends.
    """
    (splits,) = (~is_leaf).nonzero()
    children_exist = all(((side[splits] > splits) & (side[splits] < len(is_leaf))).all() for side in (left, right))
    features_exist = width and ((feature[splits] >= 0) & (feature[splits] < width)).all()
    if not (len(is_leaf) and children_exist and features_exist):
        raise ValueError("a tree points outside itself or its inputs")
