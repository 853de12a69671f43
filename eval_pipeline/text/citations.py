"""Citations in an answer. They point at a source, and claim nothing themselves."""

import re
from collections.abc import Iterable

_CITATION = re.compile(
    r"\[[^\[\]\s]+(?:,[ ]*[^\[\]\s]+){0,20}\](?!\()"  # [fares], [1, 2]; not a link's text
    r"|[\[(]sources?:[^\])\n]{0,300}[\])]"  # (source: Fares page)
    r"|【[^】\n]{0,300}】",
    re.IGNORECASE,
)
_NO_SOURCE = re.compile(r"sic|x|0|hidden|redacted|\W*", re.IGNORECASE)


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
        for part in (part.strip() for part in re.split(r"[,;，]", inner)):
            if span := re.fullmatch(r"(\d\d?)[-–](\d\d?)", part):
                names += map(str, range(int(span[1]), int(span[2]) + 1))
            elif not _NO_SOURCE.fullmatch(part):
                names.append(part)
    return names
