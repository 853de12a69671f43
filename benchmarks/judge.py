"""The offline judge on public data."""

import hashlib
import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def is_held_out(group: object) -> bool:
    """Answers to one source share a group, so no source is on both sides."""
    return hashlib.sha256(str(group).encode()).digest()[0] % 2 == 1


def ragtruth(data: Path, task: str, held_out: bool) -> list[Row]:
    with (data / "ragtruth" / f"{task}.jsonl").open(encoding="utf-8") as lines:
        return [row for row in map(json.loads, lines) if is_held_out(row["group"]) == held_out]
