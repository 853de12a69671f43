"""Values of our own types, kept as JSON."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from eval_pipeline.files.text import read_bytes

T = TypeVar("T")

adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def read_if_whole(kind: type[T], path: Path) -> T | None:
    """Return the file's value. A damaged file counts as none: use it for what can be redone."""
    try:
        return adapter(kind).validate_json(read_bytes(path)) if path.exists() else None
    except ValueError:
        return None
