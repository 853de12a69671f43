"""Installed versions, and the fingerprint of the code behind a cached result."""

import re
from collections.abc import Iterable
from email.parser import HeaderParser
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from eval_pipeline.files.hashes import hash_bytes, hash_value
from eval_pipeline.messages.errors import InputError

NOT_INSTALLED = "not installed"

_OF_AN_EXTRA = re.compile(r"; *extra *==[^()]*$")


def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}. Install eval-pipeline with its extra: "
            f"pip install '.[{extra}]' in its folder."
        )


def with_requirements(packages: Iterable[str]) -> dict[str, str]:
    """The versions of these packages and of all that they require, however indirectly."""
    versions: dict[str, str] = {}
    seen: set[tuple[str, str]] = set()
    pending: list[tuple[str, str]] = [(canonicalize_name(name), "") for name in packages]
    while pending:
        name, extra = wanted = pending.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        try:
            package = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            continue
        # The description that follows the headers is most of the file, and slow to parse.
        headers = (package.read_text("METADATA") or "").partition("\n\n")[0]
        fields = HeaderParser().parsestr(headers) if headers else package.metadata
        versions[name] = fields["Version"]
        needs = fields.get_all("Requires-Dist") or []
        for need in map(Requirement, (n for n in needs if extra or not _OF_AN_EXTRA.search(n))):
            if need.marker is None or need.marker.evaluate({"extra": extra}):
                pending += [(canonicalize_name(need.name), each) for each in ("", *need.extras)]
    return versions


@cache
def code_fingerprint(packages: tuple[str, ...]) -> str:
    """Changes with our own source, and with any version under `packages`.

    It is computed once per process, because a process keeps running the code it first imported.
    """
    source = [
        hash_bytes(path.read_bytes()) for path in sorted(Path(__file__).parents[1].rglob("*.py"))
    ]
    return hash_value([source, with_requirements(packages)])
