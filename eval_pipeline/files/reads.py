"""The files that a stretch of code reads through Python's own `open`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

_opened: ContextVar[list[tuple[Any, ...]] | None] = ContextVar("opened", default=None)


@contextmanager
def files_read() -> Iterator[set[Path]]:
    """The set is filled at the end. A file that is also written, as a cache is, is not in it."""
    _listen()
    read: set[Path] = set()
    opened: list[tuple[Any, ...]] = []
    token = _opened.set(opened)
    try:
        yield read
    finally:
        _opened.reset(token)
    named = [(Path(os.fsdecode(f)), flags) for f, _, flags in opened if not isinstance(f, int)]
    written = {path for path, flags in named if flags & (os.O_WRONLY | os.O_RDWR)}
    read |= {path.absolute() for path, _ in named if path not in written}


@cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None:
            opened.append(arguments)

    sys.addaudithook(hook)
