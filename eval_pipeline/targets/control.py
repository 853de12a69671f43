"""An experiment on whether an app that reads the pages of its copy also answers from them.

It may read them, and then search an index that it keeps elsewhere, such as on a server.
"""

from collections.abc import Callable, Container, Sequence
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.planted import Planting, planted_documents
from eval_pipeline.errors import InputError
from eval_pipeline.runtime.delivery import quotes
from eval_pipeline.targets.rows import Retrieval

LONGEST_QUESTION = 300
PAGES_TRIED = 3
"""So many are asked for, to find one that the user may see, if the case retrieved none."""
_MOVED = "-moved"


class Control(NamedTuple):
    documents: Sequence[Document]
    planting: Planting
    case: Case
    """The app is asked as this case's user, who may not see every page."""
    search: Callable[[Planting, Case], list[Retrieval]]
    """Builds the app with those pages, and asks it. It raises InputError if that fails."""
    edited: Container[str] = ()
    """The texts of the pages that the app's copy does not have as they are today."""

    @property
    def adds_a_page(self) -> bool:
        return not self._planted().keys() <= {each.id for each in self.documents}

    def _planted(self) -> dict[str, Document]:
        return planted_documents(self.planting, {each.id: each for each in self.documents})

    def doubt(self, retrieved: Sequence[str | None]) -> str | None:
        """Return why the planted pages may not be searched. The case has `retrieved` these pages.

        A page that is moved must be found again, and one that is taken away must not.
        """
        planted = self._planted()
        usable = (each for each in self.documents if each.text and each.text not in self.edited)
        pages = {each.id: each for each in usable if each.id not in planted}
        sample = [*pages.values()][:: -(-len(pages) // PAGES_TRIED) or 1]
        asked = (hit.source_id for each in sample for hit in self._ask_for(each))
        try:
            seen = next((pages[id] for id in chain(retrieved, asked) if id in pages), None)
            if (page := seen or next(iter(sample), None)) is None:
                return None
            if seen and self.adds_a_page:
                path = PurePosixPath(page.path or page.id)
                moved = str(path.with_stem(path.stem + _MOVED)), page.text
                hits = self._ask_for(page, (page.id, ""), moved)
                names = {hit.source_id or "" for hit in hits}
                if page.id not in names and any(path.stem + _MOVED in name for name in names):
                    return None
                # Its old id is no proof, since an app may name a page by its title.
                if not self._is_among(page, hits):
                    return f'it does not retrieve "{page.id}" once that page has a new name'
            is_kept = self._is_among(page, self._ask_for(page, (page.id, "")))
        except InputError as error:  # It may list its pages by name, and so miss only a new one.
            return f"it failed when a page was moved ({error})" if self.adds_a_page else None
        return f'it retrieves "{page.id}" even without that page' if is_kept else None

    def _ask_for(self, page: Document, *changes: tuple[str, str]) -> list[Retrieval]:
        asked = {"question": page.text[:LONGEST_QUESTION], "history": []}
        return self.search((*self.planting, *changes), self.case.model_copy(update=asked))

    def _is_among(self, page: Document, hits: Sequence[Retrieval]) -> bool:
        others = (each for each in (*self.documents, *self._planted().values()) if each != page)
        known = {each.id: each.text for each in others}
        unnamed = (hit.text or "" for hit in hits if hit.source_id not in known)
        is_named = any(hit.source_id == page.id for hit in hits)
        return is_named or quotes(unnamed, page.text, known.values())
