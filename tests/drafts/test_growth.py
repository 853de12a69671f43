"""Four times the sections cost about four times the work, which is counted in calls."""

import cProfile
import random
from typing import NamedTuple

import pytest

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.library import Coverage, Library
from eval_pipeline.datasets.passages import destination, passage_of
from eval_pipeline.datasets.standing import Edits
from eval_pipeline.datasets.text_flow import TextFlow
from eval_pipeline.judges.offline import evidence
from eval_pipeline.text.staleness import outdated


class Site(NamedTuple):
    pages: dict[str, str]
    cases: list[Case]

    @property
    def edited(self):
        return {id: text.replace(" costs ", " costs only ") for id, text in self.pages.items()}


def site(sections, per_page, seed=""):
    """Every section is worded alike."""
    rng, pages, cases = random.Random(f"{sections}{seed}"), {}, []
    for number in range(sections):
        name, part = ("".join(rng.choices("bcdfgklmnprt", k=6)) for _ in range(2))
        page, said = (
            f"p{number // per_page}",
            f"The {name} plan for {part} costs {number} pounds a year.",
        )
        pages[page] = f"{pages.get(page, '')}## {name}\n\n{said}\n\n"
        labels = {"expected_sources": [page], "expected_evidence": [said]}
        cases.append(Case(id=name, question=f"Is the {name} plan for {part}?", **labels))
    return Site(pages, cases)


def follow(own, after, cases):
    flow = TextFlow(own.pages, {f"new/{id}": f"{text}Ask us." for id, text in after.items()})
    for case in cases:
        [page] = case.relevant
        assert destination(passage_of(case, page, own.pages[page]), flow).pages == [f"new/{page}"]


def moved(own):
    follow(own, own.pages, own.cases)


def moved_and_edited(own):
    follow(own, own.edited, own.cases)


def moved_with_no_quotes(own):
    follow(
        own, own.pages, [each.model_copy(update={"expected_evidence": []}) for each in own.cases]
    )


def stand(own, edits):
    for case in own.cases:
        assert case.id in edits.standing_of(case, is_accepted=False).place.text


def edited(own):
    stand(own, Edits(own.edited, TextFlow(own.pages, own.edited), set(), own.cases))


def edited_with_no_baseline(own):
    stand(own, Edits(own.edited, TextFlow({}, {}), {*own.pages}, own.cases))


def covered(own):
    library = Library([Document.of(*page) for page in own.pages.items()])
    assert not Coverage(library, own.cases).unguarded


def stale(own):
    page = own.edited["p0"]
    assert all(outdated(case.expected_evidence[0], page, None) for case in own.cases)


def judged(own):
    for case in own.cases:
        known, [said] = evidence.Evidence([own.pages["p0"]], ""), case.expected_evidence
        assert known.closest(known.claim(said))[0].text == said


def calls(work, own):
    with cProfile.Profile() as profile:
        work(own)
    return sum(each.callcount for each in profile.getstats())


ON_ONE_PAGE = [moved, moved_and_edited, moved_with_no_quotes, edited, edited_with_no_baseline]
ON_ONE_PAGE += [covered, stale, judged]


@pytest.mark.parametrize(
    ("work", "per_page"),
    [*((each, 1000) for each in ON_ONE_PAGE), (moved, 2), (moved_and_edited, 1)],
)
def test_work_grows_no_faster_than_the_sections(work, per_page, monkeypatch):
    monkeypatch.setattr(evidence, "MANY_SENTENCES", 10)
    work(site(9, per_page))  # What is done only once is left out.
    seed = f"{work.__name__}{per_page}"  # So no text is in a cache yet.
    few, many = (calls(work, site(size, per_page, seed)) for size in (25, 100))
    assert many < 4.3 * few


def test_a_long_passage_gives_the_same_closest_sentences_as_a_short_one(monkeypatch):
    own = site(40, 1000)
    known = evidence.Evidence([own.pages["p0"], "The plan costs 3 pounds. It is for 4."], "")
    said = [f"{case.id} plan costs {at % 9} pounds" for at, case in enumerate(own.cases)]
    claims = [*map(known.claim, [*said, "It costs 3", "Nothing of this", "4"])]
    compared_with_each = [*map(known.closest, claims)]
    monkeypatch.setattr(evidence, "MANY_SENTENCES", 1)
    assert [*map(known.closest, claims)] == compared_with_each
