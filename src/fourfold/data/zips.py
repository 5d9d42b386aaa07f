"""Opening zip archives so that their file names are decoded rightly, whichever system wrote them."""

import zipfile
from pathlib import Path


def open_zip(path: Path) -> zipfile.ZipFile:
    """Open a zip, reading its names as UTF-8 where they are.

    macOS writes names in UTF-8 without saying so, and the standard would read them as code page 437.
    """
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)
