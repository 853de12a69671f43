"""Reading a corpus: a folder of pages, or a BEIR `corpus.jsonl`."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from eval_pipeline.datasets.documents import Document
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.files.jsonl import read_jsonl
from eval_pipeline.files.text import MEGABYTE, read_text, shown
from eval_pipeline.files.written import as_text
from eval_pipeline.notices import notice

EXTENSIONS = (".md", ".markdown", ".mdx", ".rst", ".txt")
MAX_DOCUMENT_BYTES = 100 * MEGABYTE


def read_corpus(path: Path) -> list[Document]:
    """The documents in order of id. One with no text is kept, since labels may name it."""
    problems: list[str] = []
    if path.is_dir():
        found = _read_folder(path, problems)
    elif path.suffix.lower() == ".jsonl":
        found = _read_beir(path, problems)
    else:
        raise InputError(f"{shown(path)}: a corpus is a folder, or a BEIR corpus.jsonl.")

    documents: dict[str, Document] = {}
    places: dict[str, str] = {}
    for place, document in found:
        if document.id in documents:
            problems.append(
                f'{place}: the document id "{document.id}" is also that of '
                f"{places[document.id]}. Rename or remove one."
            )
        documents[document.id], places[document.id] = document, place
    if problems:
        raise InputError(*problems)

    empty = sorted(id for id, document in documents.items() if not document.text.strip())
    if len(empty) == len(documents):
        raise InputError(
            f"{shown(path)}: the corpus is empty. "
            f"Add files with text in them ({', '.join(EXTENSIONS)})."
        )
    if empty:
        notice(f"No text in {counted(len(empty), 'document')}: {some(empty)}.")
    return [documents[id] for id in sorted(documents)]


def _read_folder(folder: Path, problems: list[str]) -> Iterator[tuple[str, Document]]:
    unsupported = []
    for file in _files(folder, problems):
        relative = unicodedata.normalize("NFC", file.relative_to(folder).as_posix())
        if file.suffix.lower() not in EXTENSIONS:
            unsupported.append(relative)
            continue
        try:
            text = read_text(file, MAX_DOCUMENT_BYTES)
        except InputError as error:
            problems += error.problems
        else:
            yield shown(file), Document.of(relative.removesuffix(file.suffix), text, relative)
    if unsupported:
        notice(
            f"Left out of the corpus, for a format that is not read: {some(unsupported, most=10)}."
        )


def _files(folder: Path, problems: list[str]) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, except those that lead in a circle."""

    def unreadable(error: OSError) -> None:
        problems.append(f"{shown(Path(error.filename))}: cannot be read ({error.strerror}).")

    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        here = Path(parent)
        above = {ancestor.resolve() for ancestor in (here, *here.parents)}
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and (here / name).resolve() not in above
        )
        yield from (here / name for name in sorted(files) if not name.startswith("."))


def _read_beir(path: Path, problems: list[str]) -> Iterator[tuple[str, Document]]:
    for place, line in read_jsonl(path, problems):
        id, title, text = (as_text(line.get(key)) for key in ("_id", "title", "text"))
        if not (id and isinstance(id, str) and isinstance(text, str)):
            problems.append(f'{place}: a document needs "_id" and "text", and may have "title".')
            continue
        yield place, Document.of(id, f"{title}\n\n{text}" if title else text)
