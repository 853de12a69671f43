"""A cure: steps that each change one thing, and the patch and commands that they add up to."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from eval_pipeline.experiments.fixes.pins import pinned
from eval_pipeline.explain.fixes import Fix, Kind, Proof
from eval_pipeline.explain.quoting import holds_keys
from eval_pipeline.explain.variants import Variant
from eval_pipeline.files.editable import editable
from eval_pipeline.files.patches import Files, patches_of
from eval_pipeline.options import portable_path
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.runtime.credentials import in_text
from eval_pipeline.runtime.redaction import shown_text
from eval_pipeline.suite.editing import with_settings
from eval_pipeline.suite.model import Suite
from eval_pipeline.text.edits import Edit, undone

MOST_STEPS_TOLD = 3
_SOURCES = (".py", ".js", ".mjs", ".ts", ".go", ".java", ".rb", ".cs")


class Step(NamedTuple):
    """It has one of the fields after `said`."""

    kind: Kind
    said: str
    """What to do, as a sentence."""
    edits: Sequence[tuple[Path, int, Edit]] = ()
    """Those to undo, each with its file and its place among the edits of that."""
    files: Files = MappingProxyType({})
    setting: tuple[str, object] | None = None
    package: tuple[str, str] | None = None
    built: Sequence[Path] = ()
    """Files and folders that git ignores, and that the app is to build anew."""


Cure = Sequence[Step]


def variant_of(suite: Suite, cure: Cure) -> Variant:
    packages = dict(step.package for step in cure if step.package)
    built = (each for step in cure for top in step.built for each in (top, *top.rglob("*")))
    return Variant(files={**dict.fromkeys(built), **_files(suite, cure)}, packages=packages or None)


def _files(suite: Suite, cure: Cure) -> Files:
    settings = dict(step.setting for step in cure if step.setting)
    files: dict[Path, bytes | None] = {**((settings and with_settings(suite, settings)) or {})}
    edits = defaultdict(list)
    for path, _, edit in sorted(each for step in cure for each in step.edits):
        edits[path].append(edit)
    for path, own in edits.items():
        files[path] = _without(path, own)
    return files | {path: data for step in cure for path, data in step.files.items()}


def _without(path: Path, edits: list[Edit]) -> bytes:
    if not path.exists():
        return (undone("", edits).rstrip("\n") + "\n").encode()
    file = editable(path)
    return file.with_texts([undone(file.texts[0], edits)])


def as_fix(
    suite: Suite, root: Path, cure: Cure, evidence: Proof, mends: list[str], breaks: list[str]
) -> Fix:
    """The paths of its patch start at `root`."""
    pins, commands = pinned(suite, root, dict(step.package for step in cure if step.package))
    if built := [portable_path(path, root) for step in cure for path in step.built]:
        commands.append(f'{shlex.join(["mv", "--", *built])} "$(mktemp -d)"')
    patch = _without_secrets(suite, root, {**_files(suite, cure), **pins})
    said = [*dict.fromkeys(step.said for step in cure)]
    if more := len(said[MOST_STEPS_TOLD:]):
        said[MOST_STEPS_TOLD:] = [Phrase("Further edits that go with these: {}.", more)]
    if patch is None:
        said.append(Phrase("A patch would show a secret, so make the edit yourself."))
    kinds = {step.kind for step in cure}
    kind = "revert" if len(kinds) > 1 else kinds.pop()
    return Fix(kind, joined(" ", said), patch or "", mends, breaks, evidence, commands)


def _without_secrets(suite: Suite, root: Path, files: Files) -> str | None:
    """Return the patch, with fewer lines of context if need be, or None if it shows a secret."""
    pages = suite.corpus.resolve() if suite.corpus else None

    def is_safe(path: Path, patch: str) -> bool:
        text = "\n".join(_readable(patch, path, files[path]))
        is_page = pages and path.is_relative_to(pages)  # A manual's passwords are examples.
        found = () if is_page else in_text(text, is_code=True)
        is_plain = all(path.suffix in _SOURCES and _is_an_expression(each, text) for each in found)
        return is_plain and shown_text(text) == text and not holds_keys(path)

    tries = (patches_of(root, files, context) for context in (3, 1))
    return next(("".join(t.values()) for t in tries if all(starmap(is_safe, t.items()))), None)


def _is_an_expression(value: str, code: str) -> bool:
    """Whether what looks like a credential is only code, as in `key=lambda`."""
    is_quoted = f'"{value}' in code or f"'{value}" in code
    return not is_quoted and bool(re.fullmatch(r"[A-Za-z_]+\d?([.\[(),].*)?", value))


def _readable(patch: str, path: Path, data: bytes | None) -> Iterator[str]:
    """A binary patch holds both versions of its file, encoded."""
    yield re.sub(r"(?m)^[-+ ]", "", patch)
    if "\nGIT binary patch\n" in patch:
        sides = data, path.read_bytes() if path.exists() else None
        yield from (side.replace(b"\0", b"").decode(errors="replace") for side in sides if side)
