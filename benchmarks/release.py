"""Release 0.1.0, unpacked from git into .peers/, to be run beside this code with the same libraries."""

import compileall
import io
import subprocess
import zipfile

from harness import ROOT
from peers import FOLDER

RELEASE = "release 0.1.0"
COMMIT = "f6b35c1"


def current_source():
    """Return the folder from which this code is imported."""
    return _compiled(ROOT / "src")


def release_source():
    """Return the folder from which the release is imported. It is unpacked on first use."""
    folder = FOLDER / f"fourfold-{COMMIT}"
    if not (folder / "ready").exists():
        command = ["git", "archive", "--format=zip", COMMIT, "src"]
        archived = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
        if archived.returncode:
            raise RuntimeError(f"{RELEASE} is commit {COMMIT}, which this clone lacks; run git fetch --unshallow")
        zipfile.ZipFile(io.BytesIO(archived.stdout)).extractall(folder)
        (folder / "ready").touch()
    return _compiled(folder / "src")


def _compiled(source):
    """Write the bytecode, as installing would, so that no timed run pays for compiling."""
    compileall.compile_dir(source, quiet=1)
    return source
