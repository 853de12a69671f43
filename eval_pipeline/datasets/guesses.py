"""Guessing which column holds a field, from its heading and its cells. Only `init` acts on it."""

import re
from collections.abc import Callable, Collection, Container, Mapping, Sequence

from eval_pipeline.datasets.columns import normalised
from eval_pipeline.datasets.source_labels import NO_SOURCE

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
    """From field to column, for the fields that are not `settled`. A tie is left open."""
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
