"""Relevance judgements (TREC and BEIR qrels), and TREC run files."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from eval_pipeline.errors import InputError
from eval_pipeline.files.text import read_text, shown

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_BEIR_HEADER = re.compile(r"query[-_ ]?id\W+(?:corpus|doc)[-_ ]?id\W+(?:score|rel\w*)\W*", re.I)
_QRELS_LINE = re.compile(rf"\S+\s+(?:Q0|{_NUMBER})\s+\S+\s+{_NUMBER}")
_RUN_LINE = re.compile(r"\S+\s+(?:Q0|0)\s+\S+\s+\d+\s+\S+(?:\s.*)?", re.IGNORECASE)
_OTHER_FORMATS = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".xlsx", ".xlsm", ".xls", ".csv")


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    name = shown(path)
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if line and not line.startswith("#"):
            yield f"{name}, line {number}", line


def _first_line(path: Path) -> str:
    """These files go by any extension, or none."""
    return "" if path.suffix.lower() in _OTHER_FORMATS else next(_lines(path), ("", ""))[1]


def is_qrels(path: Path) -> bool:
    line = _first_line(path)
    return bool(_QRELS_LINE.fullmatch(line) or _BEIR_HEADER.fullmatch(line))


def is_run(path: Path) -> bool:
    return bool(_RUN_LINE.fullmatch(_first_line(path)))


def _number(text: str) -> float | None:
    try:
        return value if math.isfinite(value := float(text)) else None
    except ValueError:
        return None


def read_qrels(path: Path) -> dict[str, dict[str, float]]:
    """Each topic's grades, by document."""
    grades: dict[str, dict[str, float]] = {}
    problems = []
    for place, line in _lines(path):
        if _BEIR_HEADER.fullmatch(line):
            continue
        parts = (
            [part.strip() for part in line.split("\t")] if line.count("\t") == 2 else line.split()
        )
        grade = _number(parts[-1])
        if len(parts) not in (3, 4) or grade is None:
            problems.append(
                f'{place}: write a judgement as "topic 0 document grade", or as the three '
                "columns query-id, corpus-id and score, with tabs between them."
            )
        elif grades.setdefault(parts[0], {}).setdefault(parts[-2], grade) != grade:
            problems.append(f'{place}: "{parts[-2]}" already has another grade for {parts[0]}.')
    if problems or not grades:
        raise InputError(*problems or [f"{shown(path)}: there are no judgements in it."])
    return grades


def read_run(path: Path) -> dict[str, list[tuple[float, str]]]:
    """Each topic's scores and documents. As in trec_eval, the rank column is not used: the order
    is by score, then by id, both descending.
    """
    rankings: dict[str, list[tuple[float, str]]] = {}
    problems = []
    for place, line in _lines(path):
        parts = line.split()
        if len(parts) < 5 or (score := _number(parts[4])) is None:
            problems.append(f'{place}: write a result as "topic Q0 document rank score name".')
        else:
            rankings.setdefault(parts[0], []).append((score, parts[2]))
    if problems:
        raise InputError(*problems)
    return {topic: sorted(ranking, reverse=True) for topic, ranking in rankings.items()}
