"""The pages that a case plants: they join the corpus for that case alone, and are never saved."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.formats import FORMATS
from eval_pipeline.datasets.source_names import bare

Planting = tuple[tuple[str, str], ...]
"""The name and text of each page that a case plants. One with no text is taken away."""


def planting_of(case: Case) -> Planting:
    return tuple(sorted(case.planted_pages.items()))


def planted_ids(case: Case) -> list[str]:
    return [*map(bare, case.planted_pages)]


def by_planting(cases: Iterable[Case]) -> dict[Planting, list[Case]]:
    """Group the cases that see the same corpus."""
    groups = defaultdict(list)
    for case in cases:
        groups[planting_of(case)].append(case)
    return groups


def planted_documents(planting: Planting, corpus: Mapping[str, Document]) -> dict[str, Document]:
    """Return the pages by id. A new one gets the format of a neighbour, unless it names its own."""
    found = {}
    for name, text in planting:
        id = name if name in corpus else bare(name)
        path = corpus[id].path if id in corpus else name if name != id else _path_for(id, corpus)
        found[id] = Document.of(id, text, path)
    return found


def _path_for(id: str, corpus: Mapping[str, Document]) -> str:
    paths = (PurePosixPath(each.path) for each in corpus.values() if each.path)
    written = [path for path in paths if FORMATS[path.suffix.lower()].is_markup]
    beside = (path for path in written if path.parent == PurePosixPath(id).parent)
    return id + next(beside, written[0] if written else PurePosixPath("page.md")).suffix
