"""Matching the ways that people and systems name a document to its id."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote, urlsplit

from eval_pipeline.datasets.formats import EXTENSIONS


def bare(name: str) -> str:
    """The name without a document's extension, and with its path in one spelling."""
    name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/").removeprefix("./")
    stem, dot, extension = name.rpartition(".")
    return stem if stem and f"{dot}{extension}".lower() in EXTENSIONS else name


def document_id(label: str, ids: Collection[str]) -> str | None:
    """The id that `label` gives, with or without the file's extension, or None."""
    return next((id for id in (label, bare(label)) if id in ids), None)


class SourceMatcher:
    """From what a target calls a source to the id that the corpus or the labels know it by."""

    def __init__(self, ids: Collection[str], corpus: Path | None, project: Path) -> None:
        self._ids = set(ids)
        self._corpus = corpus if corpus and corpus.is_dir() else None
        self._project = project
        self._by_file_name: dict[str, list[str]] = defaultdict(list)
        for id in self._ids if self._corpus else ():
            self._by_file_name[id.rpartition("/")[2]].append(id)
        self._matched: dict[str, str] = {}

    def __call__(self, source: str) -> str:
        if source not in self._matched:
            self._matched[source] = document_id(source, self._ids) or self._match(source)
        return self._matched[source]

    def _match(self, source: str) -> str:
        name = bare(source)
        is_url = bool(re.match(r"\w+://[^\[\]]*\Z", name))
        path = bare(unquote(urlsplit(name).path)) if is_url else name
        parts = path.split("/")
        if self._corpus:
            # Below the corpus folder the path is the id, so `archive/fares` is never `fares`.
            if (real := Path(os.path.realpath(path))).is_relative_to(self._corpus.resolve()):
                if len(parts) > 1:
                    return real.relative_to(self._corpus.resolve()).as_posix()
            elif self._corpus.name in parts[:-1]:
                return "/".join(parts[parts.index(self._corpus.name) + 1 :])
            if len(same_name := self._by_file_name.get(path, [])) == 1:
                return same_name[0]
        if not (is_url or re.match(r"/|[A-Za-z]:/", path)):
            return name
        # Where its documents begin is unknown, so the longest end of the path that is an id wins.
        ends = ("/".join(parts[start:]) for start in range(len(parts)))
        portable = name.removeprefix(f"{self._project.as_posix()}/")
        return next((end for end in ends if end in self._ids), portable)
