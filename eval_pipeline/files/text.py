"""Finding and reading files as people save them, within limits on their size."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from eval_pipeline.errors import InputError
from eval_pipeline.notices import notice

MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 1024 * MEGABYTE
MAX_PROMPT_BYTES = MEGABYTE

# What editors and spreadsheets write: Unicode, or the code page of a Windows language.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, 1250, 1251, 1252, 1253, 1254, 1255, 1256)),
    *("gb18030", "big5", "mac-roman"),
)
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\s+(ext-.*\n)*oid sha256:\w{64}\s+size \d+\s*"
)


def shown(path: Path) -> str:
    """The path as a message gives it: from the current folder, when it lies under it."""
    absolute = Path(os.path.normpath(path.absolute()))
    here = Path.cwd()
    return str(absolute.relative_to(here) if absolute.is_relative_to(here) else absolute)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(
                f"{shown(path)}: the file holds {size / MEGABYTE:,.1f} MB, "
                f"and the limit is {limit // MEGABYTE:,} MB."
            )
        if not path.is_file():
            raise InputError(f"{shown(path)}: not an ordinary file.")
        return unless_a_pointer(path, path.read_bytes())
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read ({error.strerror}).") from error


def unless_a_pointer(path: Path, data: bytes) -> bytes:
    """Return the data, or raise if it only stands for a file that Git LFS has not fetched."""
    if _LFS_POINTER.fullmatch(data):
        raise InputError(
            f"{shown(path)}: this is a Git LFS pointer, not the file itself. Run `git lfs pull`, "
            "or give actions/checkout `lfs: true`."
        )
    return data


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decoded(path, read_bytes(path, limit))


def encoding_of(data: bytes) -> str:
    if b"\0" not in data:  # ASCII saved as UTF-16 would be valid UTF-8 too.
        if data.isascii():
            return "ascii"
        with suppress(UnicodeDecodeError):
            return "utf-8-sig" if data.decode().startswith("\ufeff") else "utf-8"
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8"


def decoded(path: Path, data: bytes) -> str:
    """The file's text, with `\\n` line endings and no byte-order mark."""
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{shown(path)}: byte {error.start} is not text. Save the file as UTF-8."
        ) from error
    if not encoding.lower().startswith(("utf", "ascii")):
        notice(
            f"{shown(path)} is not UTF-8, and was read as {encoding}. "
            "If its letters look wrong, save it as UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


_HIDDEN = (".", "~$", "__pycache__")  # `~$` is the lock file of an open Office document.


def visible_files(folder: Path, problems: list[str]) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, except those that lead in a circle."""

    def unreadable(error: OSError) -> None:
        problems.append(f"{shown(Path(error.filename))}: cannot be read ({error.strerror}).")

    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        here = Path(parent)
        above = {ancestor.resolve() for ancestor in (here, *here.parents)}
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(_HIDDEN) and (here / name).resolve() not in above
        )
        yield from (here / name for name in sorted(files) if not name.startswith(_HIDDEN))
