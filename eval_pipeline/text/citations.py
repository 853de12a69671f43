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
