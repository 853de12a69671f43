"""A case: one question, and the labels that say what a good answer is."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from eval_pipeline.datasets.history import History, as_dicts
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.files.written import as_text
from eval_pipeline.options import Options, Text, Texts

GATING = frozenset({"threshold", "tolerance", "tolerance_ms", "gate", "floor"})
"""The options of a check that decide what fails, and no score."""

LABELS = frozenset(
    {"expected_answer", "expected_sources", "expected_evidence", "expected_citations"}
    | {"required_facts", "expected_class", "context", "answerable", "accepted_answers"}
    | {"forbidden_sources"}
)
_NONE_BY_DEFAULT = ("expected_answer", "expected_sources", "answerable")
_UNLABELLED = hash_value({})


def _graded(value: object) -> object:
    if isinstance(value, str | int | float):
        value = [value]
    if not isinstance(value, list | tuple):
        return value
    ids = [as_text(item) for item in value]
    if not all(isinstance(id, str) for id in ids):
        raise ValueError("must be a list of document ids, or a mapping from id to grade.")
    return dict.fromkeys(ids, 1.0)


def _reason(value: object) -> object:
    return "no reason given" if value is True else value or None


def _name_something(labels: list[str]) -> list[str]:
    if not all(label.strip(" ./") for label in labels):
        raise ValueError("each must name a page, a folder or a pattern, such as borealis/*.")
    if negated := [label for label in labels if label.startswith("!")]:
        raise ValueError(f'"{negated[0]}": a pattern cannot be negated. List what is forbidden.')
    return labels


SourcePatterns = Annotated[Texts, AfterValidator(_name_something)]


def _by_id(value: object) -> object:
    """Pages may also be given as objects with `id` and `text`."""
    items: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if all(isinstance(each, dict) and each.keys() == {"id", "text"} for each in items):
        return {as_text(each["id"]): each["text"] for each in items}
    if not isinstance(value, Mapping):
        raise ValueError("must be a mapping from a page's id to its text.")
    return {id: text for id, text in value.items() if text is not None}  # Parquet fills in nulls.


def _plantable(pages: dict[str, str]) -> dict[str, str]:
    for id, text in pages.items():
        if not all(re.fullmatch(r"[^.\s\\:*\x00][^\\:*\x00]{0,200}", p) for p in id.split("/")):
            raise ValueError(f'"{id}" is not a path under the corpus folder, such as news/offer.')
        if not text.strip():
            raise ValueError(f'"{id}" has no text.')
    return pages


class Case(Options):
    id: Annotated[Text, AfterValidator(lambda id: unicodedata.normalize("NFC", id))]
    question: Text = ""
    """Empty only for recorded results, such as a TREC run, that go by id alone."""
    history: History = Field(default_factory=list)
    expected_answer: Text | None = None
    accepted_answers: Texts = Field(default_factory=list)
    """Other answers that are right too."""
    expected_sources: Annotated[dict[str, float] | None, BeforeValidator(_graded)] = None
    """Document id to grade. Empty, as opposed to None, says that no document has the answer."""
    expected_evidence: Texts = Field(default_factory=list)
    expected_citations: Texts = Field(default_factory=list)
    forbidden_sources: SourcePatterns = Field(default_factory=list)
    """Pages, folders or patterns that it must never retrieve, cite or quote."""
    planted_pages: Annotated[
        dict[Text, Text], BeforeValidator(_by_id), AfterValidator(_plantable)
    ] = Field(default_factory=dict)
    """Id to text. For this case alone, each joins the corpus or replaces the page of its id."""
    required_facts: Texts = Field(default_factory=list)
    expected_class: Literal["positive", "negative"] | None = None
    answerable: bool | None = None
    """Only where the other labels do not say the same."""
    context: Texts = Field(default_factory=list)
    tags: Texts = Field(default_factory=list)
    vars: dict[str, JsonValue] = Field(default_factory=dict)
    suspended: Annotated[Text | None, BeforeValidator(_reason)] = None
    """Why the case is left out of runs."""
    known_failure: Annotated[Text | None, BeforeValidator(_reason)] = None
    """Why it is expected to fail. It is asked, and does not gate."""
    checks: list[Any] = Field(default_factory=list)
    """Its own, as in a suite. In a run each is a mapping, with the name that it goes by."""
    drafted_by: Text | None = None
    """What wrote it, if no person did. Such a case follows the pages."""

    if TYPE_CHECKING:  # Validation takes more forms than the fields keep.

        def __init__(
            self,
            *,
            id: str,
            question: str = ...,
            history: Sequence[object] | str = ...,
            expected_answer: str | None = ...,
            accepted_answers: Sequence[str] = ...,
            expected_sources: Sequence[str] | Mapping[str, float] | None = ...,
            expected_evidence: Sequence[str] = ...,
            expected_citations: Sequence[str] = ...,
            forbidden_sources: Sequence[str] = ...,
            planted_pages: Mapping[str, str] = ...,
            required_facts: Sequence[str] = ...,
            expected_class: Literal["positive", "negative"] | None = ...,
            answerable: bool | None = ...,
            context: Sequence[str] = ...,
            tags: Sequence[str] = ...,
            vars: Mapping[str, object] = ...,
            suspended: str | bool | None = ...,
            known_failure: str | bool | None = ...,
            checks: Sequence[object] = ...,
            drafted_by: str | None = ...,
        ) -> None: ...

    @property
    def is_outdated(self) -> bool:
        """Whether its labels quote a passage that was edited, so that no check may read them."""
        return False

    def given(self, retrieved: Iterable[str | None]) -> "Case":
        """Return it with the labels for a reply that retrieved these documents, in this order."""
        return self

    def relabelled(self, ids: Mapping[str, str]) -> "Case":
        """With each expected source or citation that is a key of `ids` under its value."""
        if not ids or ids.keys().isdisjoint(self.pages):
            return self
        sources: dict[str, float] = {}
        for label, grade in (self.expected_sources or {}).items():
            id = ids.get(label, label)
            sources[id] = max(grade, sources.get(id, grade))
        cited = [ids.get(label, label) for label in self.expected_citations]
        update = {"expected_sources": sources or self.expected_sources, "expected_citations": cited}
        return self.model_copy(update=update)

    def cluster(self, field: str) -> str | None:
        """The same for all cases with equal `tags`, `expected_sources` or `vars.NAME`."""
        lists = {
            "tags": sorted(self.tags) or None,
            "expected_sources": sorted(self.relevant) or None,
        }
        value = lists[field] if field in lists else self.vars.get(field.removeprefix("vars."))
        return None if value is None else hash_value(value)

    @property
    def relevant(self) -> dict[str, float]:
        """The expected sources that count: a grade of 0 or less marks a document as irrelevant."""
        return {id: grade for id, grade in (self.expected_sources or {}).items() if grade > 0}

    @property
    def right_answers(self) -> list[str]:
        return [*dict.fromkeys(filter(None, [self.expected_answer, *self.accepted_answers]))]

    @property
    def pages(self) -> list[str]:
        """Every document that its labels name."""
        return list(dict.fromkeys([*(self.expected_sources or ()), *self.expected_citations]))

    @property
    def has_answer(self) -> bool | None:
        """Whether the corpus holds an answer, or None if the labels do not say."""
        if self.answerable is not None:
            return self.answerable
        if self.expected_sources == {}:
            return False
        labelled = self.relevant or self.right_answers or self.expected_evidence or self.context
        return True if labelled or self.required_facts or self.expected_citations else None

    @property
    def question_hash(self) -> str:
        """The part of the case's identity that the target sees."""
        earlier = [as_dicts(self.history)] if self.history else []
        planted = [self.planted_pages] if self.planted_pages else []
        return hash_value([self.question, self.vars, *earlier, *planted])

    @property
    def messages(self) -> list[dict[str, str]]:
        """The history and then the question, in OpenAI's shape."""
        return [*as_dicts(self.history), {"role": "user", "content": self.question}]

    @property
    def labels_hash(self) -> str:
        """The part of the case's identity that only checks see. Unset labels do not enter it."""
        labels = self.filled(LABELS)
        if self.checks:
            labels["checks"] = {
                check["name"]: {key: value for key, value in check.items() if key not in GATING}
                for check in self.checks
            }
        return hash_value(labels) if labels else _UNLABELLED

    @property
    def identity_as_written(self) -> tuple[str, str]:
        """The case's own checks are left out, since only a run gives them their names."""
        return self.question_hash, self.model_copy(update={"checks": []}).labels_hash

    def filled(self, fields: Set[str]) -> dict[str, Any]:
        """Return the values of those `fields` that have other than their default."""
        return {
            key: value
            for key, value in vars(self).items()
            if key in fields and (value or (value is not None and key in _NONE_BY_DEFAULT))
        }


class OutdatedCase(Case):
    """A drafted case whose passage was edited. It is asked only to see if the index is stale."""

    @property
    def is_outdated(self) -> bool:
        return True


class SplitCase(Case):
    """A case whose page was split, with no telling which of several pages has its passage."""

    either: dict[str, list[str]]
    """By label: the pages of which any one will do."""

    def given(self, retrieved: Iterable[str | None]) -> Case:
        ranked, labels = [*retrieved], self.either.items()
        found = ((label, next((id for id in ranked if id in own), label)) for label, own in labels)
        return self.relabelled(dict(found))
