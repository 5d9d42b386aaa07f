"""Finding the files that a table names, in a folder or a zip."""

import os
import posixpath
import zipfile
from pathlib import Path
from unicodedata import normalize

from fourfold.data.images.decode import ImageFile
from fourfold.data.zips import open_zip
from fourfold.errors import InputError, brief, quote

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_OPTIONAL_SUFFIXES = ("", *SUFFIXES, *(suffix.upper() for suffix in SUFFIXES))
_FENCE: list[Path] = []
"""The folders outside which no image may be read. There is no such limit while this is empty."""


def confine(*folders: Path) -> None:
    """Refuse from now on, in this process, any name that leads out of these folders. It is for strangers' tables."""
    _FENCE[:] = [folder.resolve() for folder in folders]


class ImageStore:
    """The images of a folder or a zip, by name.

    A name may lack its extension. In a zip it may also lack its leading folders, if only one file then fits.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._archive: zipfile.ZipFile | None = None
        self._members: dict[str, zipfile.ZipInfo | None] = {}
        if root.is_dir():
            return
        if not root.is_file():
            raise InputError(f"{root} (--image-root) not found; give the folder or zip that holds the images")
        try:
            self._archive = open_zip(root)
        except Exception as error:
            raise InputError(f"cannot read {root.name} as a zip ({brief(error)}); give a folder or a zip") from error
        members = {_normalized(member.filename): member for member in self._archive.infolist()}
        members = {name: member for name, member in members.items() if is_image(name)}
        for name, member in members.items():
            parts = name.split("/")
            for tail in ("/".join(parts[start:]) for start in range(1, len(parts))):
                self._members[tail] = None if tail in self._members else member
        self._members |= members

    def find(self, name: str | None) -> ImageFile:
        """Return a reference to the named file. One that is not there fails only when it is read."""
        written = (name or "").strip().replace("\\", "/")
        if _FENCE and self._archive is None:
            target = Path(os.path.abspath(self.root / written))  # noqa: PTH100  (it must not look at the disk)
            if not any(folder in target.parents for folder in _FENCE) and written:
                raise InputError(f"the path of {quote(target.name)} leaves the upload; name images from within the zip")
        for suffix in _OPTIONAL_SUFFIXES if written else ():
            if self._archive is None:
                if os.path.isfile(path := self.root / f"{written}{suffix}"):  # noqa: PTH113  (never raises)
                    return ImageFile(written, path)
            elif member := self._members.get(posixpath.normpath(_normalized(written)) + suffix):
                return ImageFile(written, member, self._archive)
        return ImageFile(written, None)


def _normalized(name: str) -> str:
    """Return a name in one form. macOS keeps a letter apart from its accent, and PowerShell zips backslashes."""
    return normalize("NFC", name).replace("\\", "/")


def is_image(path: str) -> bool:
    """Return whether a path is named like an image, and is not a hidden file such as macOS and editors leave."""
    parts = path.split("/")
    hidden = any(part.startswith((".", "__MACOSX")) and part != "." for part in parts)
    return path.lower().endswith(SUFFIXES) and not hidden


def store_beside(folder: Path, names: list[str | None]) -> ImageStore:
    """Return the store of the folder itself, unless it holds none of these names and one zip in it does."""
    folder_store = ImageStore(folder)
    if any(folder_store.find(name).place for name in names):
        return folder_store
    zips = [ImageStore(path) for path in sorted(folder.glob("*.zip")) if zipfile.is_zipfile(path)]
    holding = [store for store in zips if any(store.find(name).place for name in names)]
    if len(holding) > 1:
        both = " and ".join(store.root.name for store in holding[:2])
        raise InputError(f"the images are in both {both}; choose one with --image-root")
    return holding[0] if holding else folder_store
