"""Whether an app answers from the pages that it reads, with apps that are only a search."""

import pytest

from eval_pipeline import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.source_names import bare
from eval_pipeline.errors import InputError
from eval_pipeline.targets.control import Control
from eval_pipeline.targets.rows import Retrieval

PAGES = {"hr/pay": "Salaries are paid monthly.", "shop/terms": "Returns take thirty days."}
NEW, REPLACING = (("hr/news", "A merger is planned."),), (("hr/pay", "A merger is planned."),)


def known_ids(files):
    return {id: text for id, text in files.items() if id in PAGES}


def titled(files):
    return {"shop/terms" if "Returns" in text else id: text for id, text in files.items()}


def strict(files):
    if "shop/terms" not in files:
        raise InputError("no such file")
    return files


@pytest.mark.parametrize("retrieved", [["shop/terms"], []])
@pytest.mark.parametrize(
    ("index", "planting", "doubt"),
    [
        (dict, NEW, None),
        (titled, NEW, None),
        (known_ids, REPLACING, None),
        (known_ids, NEW, "once that page has a new name"),
        (lambda files: PAGES, NEW, "even without that page"),
        (lambda files: PAGES, REPLACING, "even without that page"),
        (lambda files: PAGES | files, NEW, "even without that page"),
        (strict, REPLACING, None),
        (strict, NEW, "no such file"),
    ],
)
def test_only_an_index_that_follows_the_pages_leaves_no_doubt(index, planting, doubt, retrieved):
    def search(changes, case):
        files = {bare(id): text for id, text in (PAGES | dict(changes)).items() if text}
        found = (id for id, text in index(files).items() if text == case.question)
        return [Retrieval(case.id, 0, 1, id) for id in found if id.startswith("shop/")]

    pages = [Document.of(id, text, f"{id}.md") for id, text in PAGES.items()]
    found = Control(pages, planting, Case(id="a", question="News?"), search).doubt(retrieved)
    assert doubt in found if doubt else found is None


def test_a_page_that_a_replay_has_changed_is_left_alone():
    def search(changes, case):
        moved.extend(id for id, text in changes if not text)
        return [Retrieval(case.id, 0, 1, id) for id in PAGES]

    pages, moved = [Document.of(id, text, f"{id}.md") for id, text in PAGES.items()], []
    Control(pages, (), Case(id="a", question="Pay?"), search, {PAGES["hr/pay"]}).doubt(["hr/pay"])
    assert moved == ["shop/terms"]
