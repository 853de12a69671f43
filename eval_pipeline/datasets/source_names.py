"""Matching the ways that people and systems name a document to its id."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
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

    def __init__(
        self,
        ids: Collection[str],
        corpus: Path | None,
        project: Path,
        renamed: Mapping[str, str] = {},
    ) -> None:
        self._ids = {*ids, *renamed}
        self._renamed = renamed
        self._corpus = corpus if corpus and corpus.is_dir() else None
        self._project = project
        self._by_file_name: dict[str, list[str]] = defaultdict(list)
        for id in ids if self._corpus else ():
            self._by_file_name[id.rpartition("/")[2]].append(id)
        self._matched: dict[str, str] = {}
        self.assumed_roots: set[str] = set()
        """The folders that were taken for the corpus. More than one suggests a false match."""

    def __call__(self, source: str) -> str:
        if source not in self._matched:
            id = document_id(source, self._ids) or self._match(source)
            self._matched[source] = self._renamed.get(id, id)
        return self._matched[source]

    def _match(self, source: str) -> str:
        name = bare(source)
        is_url = bool(re.match(r"\w+://[^\[\]]*\Z", name))
        path = bare(unquote(urlsplit(name).path)) if is_url else name
        parts = path.split("/")
        rooted = is_url or bool(re.match(r"/|[A-Za-z]:/", path))
        unmatched = name.removeprefix(f"{self._project.as_posix()}/")
        if self._corpus:
            if len(same_name := self._by_file_name.get(path, [])) == 1:
                return same_name[0]
            # On this machine a path is exact, so that `archive/fares` is never `fares`.
            if len(parts) > 1 and not is_url:
                for resolve in (os.path.abspath, os.path.realpath):
                    file, corpus = Path(resolve(path)), Path(resolve(self._corpus))
                    if file.is_relative_to(corpus):
                        return file.relative_to(corpus).as_posix()
                beside = len(corpus.parents) > 1 and file.is_relative_to(corpus.parent)
                if path.startswith("/") and (beside or os.path.exists(source)):  # noqa: PTH110
                    return unmatched
            if self._corpus.name in parts[:-1]:
                return "/".join(parts[parts.index(self._corpus.name) + 1 :])
        # Where its documents begin is unknown, so the longest end of the path that is an id wins.
        for start in range(len(parts) if rooted else 0):
            if (end := "/".join(parts[start:])) in self._ids:
                self.assumed_roots.add("/".join(parts[:start]) or "/")
                return end
        return unmatched
