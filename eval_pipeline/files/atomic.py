"""Writing a file, or removing a folder, so that a reader sees all of it or none of it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """`durable` waits for the disk, so that the file also survives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_folder(folder: Path) -> None:
    """It is hidden first, so that it is never seen in part."""
    with suppress(FileNotFoundError):
        shutil.rmtree(
            folder.rename(folder.with_name(f".{uuid.uuid4().hex}.removed")), ignore_errors=True
        )
