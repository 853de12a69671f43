"""The text of a baseline file: lines that a reviewer can read, git can merge, and we can verify.

docs/store.md describes the format.
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from eval_pipeline.errors import InputError
from eval_pipeline.files.hashes import hash_text, hash_value

FORMAT = 3
Line = dict[str, Any]

_encode = json.JSONEncoder(ensure_ascii=False).encode
_SEAL = ', "checksum": "{:08x}"}}'
_SEAL_LENGTH = len(_SEAL.format(0))
_NEXT = '{"next": '


class DamagedBaselineError(InputError):
    def __init__(self, place: str, cause: str, advice: str = "") -> None:
        advice = advice or (
            "A baseline cannot be edited by hand: restore one whole version from git, or delete "
            "it, then run and promote again."
        )
        super().__init__(f"{place}: {cause}. {advice}")


def _seal(start: str) -> str:
    return _SEAL.format(zlib.crc32(start.encode(errors="replace")))


def text_of(line: Line) -> str:
    """Each line but a divider has a checksum of its own, so that lines of two branches can mix."""
    text = _encode({key: value for key, value in line.items() if key != "checksum"})
    return text if "next" in line else text[:-1] + _seal(text[:-1])


def checksum_of(line: Line) -> str:
    return text_of(line)[-10:-2]


def digest(checksums: Iterable[str]) -> str:
    return hash_text("".join(checksums))


def verified_lines(name: str, text: str) -> Iterator[Line]:
    """Yield the lines of any format one at a time, since there may be a great many."""
    texts = {at: line for at, each in enumerate(text.split("\n"), 1) if (line := each.strip())}
    for at in (at for at, line in texts.items() if line.startswith(("<<<<<<<", ">>>>>>>"))):
        advice = "Resolve it with `eval-pipeline promote --merge`."
        raise DamagedBaselineError(f"{name}, line {at}", "it holds a merge conflict", advice)
    first = next((_parsed(f"{name}, line {at}", line) for at, line in texts.items()), {})
    version = first.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{name}: a later release wrote this baseline. Upgrade eval-pipeline.")
    if version == FORMAT:
        return _line_by_line(name, texts, first.get("lines", 0))
    *body, last = texts.values() or [""]
    if last != json.dumps({"checksum": hash_text("\n".join(body))}):
        # In formats 1 and 2 the last line's checksum is of all others, as text or as parsed.
        lines = [_parsed(f"{name}, line {at}", line) for at, line in texts.items()]
        if lines[-1:] != [{"checksum": hash_value(lines[:-1])}]:
            version = None
    if version not in (1, 2):
        raise DamagedBaselineError(name, "its lines do not match its checksum")
    return map(from_json, body)


def _parsed(place: str, text: str) -> Line:
    try:
        return {**from_json(text)}
    except (ValueError, TypeError) as error:
        raise DamagedBaselineError(place, "not a JSON object") from error


def _line_by_line(name: str, texts: dict[int, str], above_the_cases: int) -> Iterator[Line]:
    """A divider names the case that follows it, so a line that is lost or doubled shows."""
    awaited: object = ""
    seen: set[object] = set()
    for count, (at, text) in enumerate(texts.items()):
        place = f"{name}, line {at}"
        if text.startswith(_NEXT):
            if awaited != "" or (not seen and count != above_the_cases):
                raise DamagedBaselineError(place, "a line before it is missing, or is one too many")
            awaited = _parsed(place, text).get("next")
            continue
        if not text.endswith(_seal(text[:-_SEAL_LENGTH])):
            _parsed(place, text)
            raise DamagedBaselineError(place, "it does not match its checksum")
        line = from_json(text)
        if "case" in line:
            if line["case"] != awaited or awaited in seen:
                raise DamagedBaselineError(place, "it is out of its place, or is there twice")
            seen.add(awaited)
            awaited = ""
        yield line
    if awaited is not None:
        raise DamagedBaselineError(name, "its last lines are missing")
