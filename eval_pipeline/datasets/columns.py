"""Which column of a file is which field, in our spelling and in other tools'.

One name can mean two things (`context` is gold evidence to deepeval, and retrieved text to
promptfoo), so the dialect of the whole file is settled first.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.proposals import SEEN
from eval_pipeline.datasets.source_names import NO_SOURCE
from eval_pipeline.errors import InputError, choices
from eval_pipeline.options import Text

CASE_FIELDS = tuple(Case.model_fields)
REPLY_FIELDS = (
    *("answer", "retrieved", "retrieved_texts", "error", "citations", "tool_calls", "version"),
    *("input_tokens", "output_tokens", "total_tokens", "cost_usd", "latency_ms", "latencies"),
    *("reranked", "prompt_context", "abstained", "task_success", "verified_claims"),
)
FIELDS = (*CASE_FIELDS, *REPLY_FIELDS)
_ONLY_NAMED = ("messages", "other_passages")
"""Fields of a recorded reply that a column fills only if the suite says so."""

_NEAR_OTHER_WORDS = (
    *("prompt_context", "answerable", "checks", "reranked", "expected_class", "history"),
    *("drafted_by", "known_failure"),
)
"""A column such as `prompt_text` or `ranked` is no misspelling of these."""

_EVERYWHERE: dict[str, str | None] = {
    **{field: field for field in FIELDS},
    **dict.fromkeys(("case_id", "question_id", "query_id", "qid"), "id"),
    **dict.fromkeys(("user_input", "input", "query", "questions"), "question"),
    **dict.fromkeys(("inputs", "inputs_question", "input_question"), "question"),
    **dict.fromkeys(("expected_response", "output_answer", "outputs_answer"), "expected_answer"),
    "expected_facts": "required_facts",
    "expected_retrieved_context": "expected_sources",
    **dict.fromkeys(
        ("ground_truth", "ground_truths", "expected_output", "reference_answer"), "expected_answer"
    ),
    **dict.fromkeys(
        ("expected_source", "reference_context_ids", "required_evidence_ids"), "expected_sources"
    ),
    **dict.fromkeys(("response", "actual_output"), "answer"),
    **dict.fromkeys(("retrieved_contexts", "retrieval_context", "contexts"), "retrieved_texts"),
    **dict.fromkeys(("chat_history", "conversation_history", "message_history"), "history"),
    **{
        f"{when}_{what}{plural}": "history"
        for when in ("previous", "earlier", "prior")
        for what in ("message", "question", "turn")
        for plural in ("", "s")
    },
    "retrieved_context_ids": "retrieved",
    "reference_contexts": "context",
    "tools_called": "tool_calls",
    "tag": "tags",
    **{
        f"forbidden_{what}{plural}": "forbidden_sources"
        for what in ("source", "page", "doc", "document")
        for plural in ("", "s")
    },
    SEEN: None,
}

TITAN_MARK = "(rag-titan)"
"""A column that the reader of such a file adds to its rows."""

_SIGNS = {
    "question": "question|query|prompt|ask(?:ed)?|q|utterance|frage|pregunta|pergunta|domanda"
    "|vraag|вопрос|问题",
    "required_facts": "must|should_(?:mention|include|contain)|required|keywords?|facts"
    "|key_(?:points?|words?|phrases?)",
    "expected_sources": "sources?|urls?|links?|pages?|doc(?:ument)?s?|articles?|files?|quellen?"
    "|fuentes?|来源",
    "expected_answer": "(?:correct|expected|right|ideal|gold(?:en)?|reference|approved|true"
    "|desired)_(?:answer|response|reply|output|result)s?|^(?:expected|gold|truth|a|answers)$"
    "|should_(?:say|answer|reply)|antwort|respuesta|réponse|resposta|risposta|antwoord|ответ|答案",
    "answer": "(?:bot|chatbot|actual|system|generated|assistant|ai|llm|rag)"
    "_(?:answer|response|reply|output)s?",
    "tags": "categor(?:y|ies)|topics?|themes?|kategorie|categor[ií]a|catégorie",
}
_OF_ANOTHER_KIND = re.compile(
    r"(?:^|_)(?:id|no|nr|num|number|type|count|date|by|previous|prior|earlier|last|history|not"
    r"|never|avoid|forbidden|retrieved|returned|cited|score|rating|system_prompt)(?:_|$)"
)


class Dialect(NamedTuple):
    name: str
    own: Mapping[str, str | None]
    """Its names beyond the common ones. None marks one that is known, and of no use here."""


def _unused(*names: str) -> dict[str, None]:
    return dict.fromkeys(names)


PLAIN = Dialect("plain", _unused("query_by", "reference_answer_by"))
BEIR = Dialect("BEIR", {"text": "question", "metadata": None})
RAGAS = Dialect("ragas", {"reference": "expected_answer", "synthesizer_name": None})
# Before it has been answered, an older ragas test set holds the gold passages in `contexts`.
RAGAS_TEST_SET = Dialect("ragas", {**RAGAS.own, "contexts": "context"})
DEEPEVAL = Dialect(
    "deepeval", _unused("name", "comments", "source_file", "additional_metadata", "expected_tools")
)
MLFLOW = Dialect("MLflow", {"request": "question", "retrieved_context": "retrieved"})
TITAN = Dialect("rag-titan", _unused("rag_titan"))
PROMPTFOO = Dialect("promptfoo", {"context": "retrieved_texts", "prompt": "question"})


@lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    """`Expected Answer `, `expectedAnswer` and `EXPECTED-ANSWER` are `expected_answer`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


def dialect_of(columns: Collection[str]) -> Dialect:
    names = {normalised(column) for column in columns}
    if TITAN_MARK in columns:
        return TITAN
    if "assert" in names or any(re.match(r"\s*__(expected|desc|meta)", c, re.I) for c in columns):
        return PROMPTFOO
    if "_id" in columns and "text" in names and "question" not in names:
        return BEIR
    if names & {"user_input", "contexts", "retrieved_contexts"}:
        return RAGAS if names & {"answer", "response", "retrieved"} else RAGAS_TEST_SET
    if "request" in names and names & {"response", *(n for n in names if n[:9] == "expected_")}:
        return PLAIN if "question" in names else MLFLOW
    if names & {"input", "expected_output", "actual_output", "retrieval_context"}:
        return DEEPEVAL
    return PLAIN


def _known_fields(columns: dict[str, str | None]) -> dict[str, str | None]:
    for field, column in columns.items():
        if field not in (*FIELDS, *_ONLY_NAMED) and not field.startswith("vars."):
            backwards = f' Write it as "{column}: {field}".' if column in FIELDS else ""
            raise ValueError(f'"{field}" is not a field.{backwards or choices(field, FIELDS)}')
    return columns


Columns = Annotated[dict[str, Text | None], AfterValidator(_known_fields)]
"""From a field to the column that holds it, or to None for a field that is not to be read."""


class Mapper:
    def __init__(self, dialect: Dialect, chosen: Mapping[str, str | None]) -> None:
        self.dialect = dialect
        self._chosen = chosen
        self._names = {**_EVERYWHERE, **dialect.own}

    def fields_of(self, column: str) -> list[str]:
        name = normalised(column)
        if chosen := [f for f, c in self._chosen.items() if c and normalised(c) == name]:
            return chosen
        if column.strip().lower().startswith("vars."):
            return [f"vars.{column.strip()[5:]}"]
        field = self._names.get(name)
        return [field] if field and field not in self._chosen else []

    def is_unknown(self, column: str) -> bool:
        return not self.fields_of(column) and normalised(column) not in self._names

    def layout(self, columns: Iterable[str], place: str) -> dict[str, str]:
        """From each field to its column. A column under the field's own name wins."""
        candidates: dict[str, list[str]] = {}
        unknown = []
        for column in columns:
            for field in self.fields_of(column):
                candidates.setdefault(field, []).append(column)
            if self.is_unknown(column):
                unknown.append(column)
        layout = {}
        for field, found in candidates.items():
            best = [column for column in found if normalised(column) == field] or found
            if len(best) > 1:
                raise InputError(
                    f'{place}: both "{best[0]}" and "{best[1]}" could be the {field}. Rename one, '
                    f"or choose in the suite: columns: {{{field}: {best[0]}}}"
                )
            layout[field] = best[0]
        for column in unknown:
            self._refuse_near_miss(column, layout, place)
        return layout

    def _refuse_near_miss(self, column: str, layout: Collection[str], place: str) -> None:
        """A label that is misspelled would otherwise drop out of its checks unnoticed."""
        taken = {*layout, *self._chosen, *_NEAR_OTHER_WORDS}
        absent = [field for field in FIELDS if field not in taken]
        for field in get_close_matches(normalised(column), absent, n=1, cutoff=0.85):
            raise InputError(
                f'{place}: unknown column "{column}". Did you mean "{field}"? Rename it, or say in '
                f"the suite: columns: {{{field}: {column}}}, or {{{field}: null}} to leave it out."
            )


def columns_of(top: Sequence[Sequence[str]]) -> dict[str, list[object]]:
    """The cells under each heading. The header is taken to be the first of the fullest rows."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in top]
    at = filled.index(max(filled))
    return {
        name.strip(): [row[column] for row in top[at + 1 :] if column < len(row)]
        for column, name in enumerate(top[at])
        if name.strip()
    }


def guessed(
    columns: Mapping[str, Sequence[object]],
    settled: Collection[str] = (),
    documents: Container[str] = (),
) -> dict[str, str]:
    """From field to column, for the fields that are not `settled`. A tie is left open.

    It goes by headings and cells, so only `init` acts on it.
    """
    texts = {name: _texts(cells) for name, cells in columns.items()}
    free = {
        name: cells
        for name, cells in texts.items()
        if cells and normalised(name)[-1:] and name[-1] not in "?？"
    }

    def share(name: str, holds: Callable[[str], object]) -> float:
        return sum(bool(holds(cell)) for cell in free[name]) / len(free[name])

    def fit(field: str, name: str) -> float:
        heading = normalised(name)
        if _OF_ANOTHER_KIND.search(heading):
            return 0
        is_named = bool(re.search(rf"(?:^|_)(?:{_SIGNS[field]})(?:_|$)", heading))
        if field == "question":
            asks = share(name, lambda cell: cell.endswith(("?", "？", "؟")))
            has_words = share(name, lambda cell: sum(map(str.isalpha, cell)) > 3) > 0.5
            return has_words * (is_named + asks * (is_named or asks > 0.5))
        if field == "expected_sources":
            known = share(name, lambda cell: re.split(r"[|;\n]", cell)[0].strip() in documents)
            is_topic = re.search(_SIGNS["tags"], heading)
            return is_named * (known > 0 or not documents) + known * (known > 0.6 and not is_topic)
        return is_named

    found = {}
    for field in (field for field in _SIGNS if field not in settled):
        fits = {name: fit(field, name) for name in free}
        best = [name for name, value in fits.items() if value and value == max(fits.values())]
        if len(best) == 1:
            found[field] = best[0]
            del free[best[0]]
    return found


def _texts(cells: Sequence[object]) -> list[str]:
    firsts = (cell[0] if isinstance(cell, list) and cell else cell for cell in cells)
    texts = (str(cell).strip() for cell in firsts if cell is not None)
    return [text for text in texts if text and not NO_SOURCE.fullmatch(text)]
