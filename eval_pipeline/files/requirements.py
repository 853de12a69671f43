"""The Python packages that a lock or requirements file names."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from eval_pipeline.errors import InputError
from eval_pipeline.files.json import parse_json
from eval_pipeline.files.text import MEGABYTE, read_text, shown

MAX_LOCK_BYTES = 64 * MEGABYTE

_LOCK = re.compile(r"(uv|poetry|pdm).*\.lock|pylock.*\.toml")
_LINES = re.compile(r".*\.(txt|in)|requirements.*\.lock", re.IGNORECASE)
_USUAL = re.compile(
    r"(.*requirements.*|constraints.*)\.(txt|in)"
    r"|(uv|poetry|pdm|Pipfile)\.lock|py(project|lock.*)\.toml"
)


def has_a_usual_name(path: Path) -> bool:
    """Whether its name alone shows that the file lists packages."""
    return bool(_USUAL.fullmatch(path.name))


def names_packages(path: Path) -> bool:
    """Any other file is watched for its hash alone."""
    known = path.name in ("Pipfile.lock", "pyproject.toml") or _LOCK.fullmatch(path.name)
    return bool(known or _LINES.fullmatch(path.name))


def locked(path: Path) -> dict[str, list[SpecifierSet]]:
    """By package, what the file allows here. A lock may hold one version for each platform."""
    found: dict[str, list[SpecifierSet]] = {}
    for place, text in _entries(path) if names_packages(path) else ():
        try:
            need = Requirement(text)
        except InvalidRequirement as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{place}: not a requirement, such as name==1.0 ({cause}).") from error
        if need.marker is None or need.marker.evaluate():
            found.setdefault(canonicalize_name(need.name), []).append(need.specifier)
    return found


def _entries(path: Path) -> Iterator[tuple[str, str]]:
    name = shown(path)
    text = read_text(path, MAX_LOCK_BYTES)
    if _LINES.fullmatch(path.name):
        return ((f"{name}, line {number}", line) for number, line in _requirement_lines(text))
    try:
        pipenv = path.name == "Pipfile.lock"
        texts = _of_pipenv(parse_json(text)) if pipenv else _of_toml(tomllib.loads(text))
    except ValueError as error:
        raise InputError(f"{name}: cannot be read. {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{name}: it does not list packages as such a file does.") from error
    return ((name, str(text)) for text in texts)


def _requirement_lines(text: str) -> Iterator[tuple[int, str]]:
    """Options, paths and bare URLs name no package, and `-r` is not followed."""
    held = ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if line.endswith("\\"):
            held += line[:-1]
            continue
        line, held = re.sub(r"\s--.*", "", f"{held} {line}".strip()), ""
        is_location = re.match(r"[-.~$]|[^\s@;]*[/\\]|\S+\.(whl|zip|tar\.gz)\b", line)
        if line and not is_location:
            yield number, line


def _of_toml(data: dict[str, Any]) -> list[str]:
    packages = [*data.get("package", []), *data.get("packages", [])]
    pins = [p["name"] + (f"=={p['version']}" if "version" in p else "") for p in packages]
    return [*pins, *data.get("project", {}).get("dependencies", [])]


def _of_pipenv(data: Any) -> list[str]:
    groups = (group for key, group in data.items() if key != "_meta")
    return [name + entry.get("version", "") for group in groups for name, entry in group.items()]
