"""Matching the ways people name a document to its id."""

import re
import unicodedata
from collections.abc import Collection

_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,7}\Z")


def document_id(label: str, ids: Collection[str]) -> str | None:
    """The id that `label` gives, with or without the file's extension, or None."""
    if label in ids:
        return label
    name = unicodedata.normalize("NFC", label.strip()).replace("\\", "/").removeprefix("./")
    return next((id for id in (name, _EXTENSION.sub("", name)) if id in ids), None)
