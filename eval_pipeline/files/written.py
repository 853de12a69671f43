"""Parsed values that remember how and where they were written.

A number keeps its spelling, so that `id: 007` or `needle: 1.50` can be read as the text it was
meant to be. A mapping or list keeps the place of each entry, for error messages.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

MAX_DEPTH = 64


class WrittenInt(int):
    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        number = cls(text)
        number.text = text
        return number


class WrittenFloat(float):
    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        number = cls(text)
        number.text = text
        return number


class WrittenText(str):
    """If this is a relative path, `folder` is what it is relative to."""

    folder: Path


class BrokenCell(str):
    """Stands for a spreadsheet cell that has no value to read. Its text says why."""


class WrittenMapping(dict[str, Any]):
    def __init__(self, place: str) -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, str] = {}

    def put(self, key: str, value: Any, place: str) -> None:
        self[key] = value
        self.places[key] = place


class WrittenList(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: list[str] = []

    def put(self, value: Any, place: str) -> None:
        self.append(value)
        self.places.append(place)


def as_text(value: object) -> object:
    """A number or a truth value as it was spelled; anything else as it is."""
    if isinstance(value, WrittenInt | WrittenFloat):
        return value.text
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def place_of(root: Any, path: Sequence[Any], place: str) -> str:
    """Where the entry at `path` stands or, if it is absent, the nearest entry round it."""
    with suppress(LookupError, TypeError, AttributeError):
        for step in path:
            root, place = root[step], root.places[step]
    return place
