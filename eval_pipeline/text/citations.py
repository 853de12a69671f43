"""Citations in an answer. They point at a source, and claim nothing themselves."""

import re
from collections.abc import Iterable

_CITATION = re.compile(
    r"\[[^\[\]\s]+(?:,[ ]*[^\[\]\s]+){0,20}\](?!\()"  # [fares], [1, 2]; not a link's text
    r"|[\[(]sources?:[^\])\n]{0,300}[\])]"  # (source: Fares page)
    r"|【[^】\n]{0,300}】",
    re.IGNORECASE,
)


def without_citations(answer: str, source_ids: Iterable[str] = ()) -> str:
    """Brackets round several words count as a citation only if they name one of `source_ids`."""
    for source_id in source_ids:
        answer = answer.replace(f"[{source_id}]", "")
    return _CITATION.sub("", answer)


def cited(answer: str, source_ids: Iterable[str] = ()) -> list[str]:
    """What the answer's citations name, as it is written."""
    names = [id for id in source_ids if f"[{id}]" in answer]
    for name in names:
        answer = answer.replace(f"[{name}]", "")
    for citation in _CITATION.findall(answer):
        inner = re.sub(r"(?i)^sources?:", "", citation[1:-1])
        names += (part.strip() for part in re.split(r"[,;，]", inner))
    return [name for name in names if name]
