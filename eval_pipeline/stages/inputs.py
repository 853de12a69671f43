"""Reading a suite's inputs, and naming each with its content hash."""

import json
from collections.abc import Iterable, Iterator

from packaging.utils import canonicalize_name

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.errors import InputError, some
from eval_pipeline.files.text import MEGABYTE, read_bytes, read_text, shown
from eval_pipeline.hashing import hash_bytes, hash_text
from eval_pipeline.notices import notice
from eval_pipeline.options import portable_path
from eval_pipeline.packages import installed_version
from eval_pipeline.store.rows import Input
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.code import Code
from eval_pipeline.targets.engine.options import DEFAULT_PROMPT, PACKAGES

MAX_PROMPT_BYTES = MEGABYTE


def _valued(name: str, value: str) -> Input:
    return Input(name, hash_text(value), value)


def document_inputs(documents: Iterable[Document]) -> Iterator[Input]:
    return (Input(f"document:{document.id}", document.hash) for document in documents)


def prompt_input(suite: Suite) -> Input:
    path = suite.target.prompt
    if path is None:
        return _valued("prompt", DEFAULT_PROMPT)
    text = read_text(path, MAX_PROMPT_BYTES)
    for variable, meaning in (("{context_str}", "passages"), ("{query_str}", "question")):
        if variable not in text:
            notice(f"{shown(path)} has no {variable}, so the model does not see the {meaning}.")
    return _valued("prompt", text)


def setting_inputs(suite: Suite) -> Iterator[Input]:
    """The target's settings. The prompt's path is none: its text is the input."""
    for key, value in suite.portable()["target"].items():
        if key != "prompt":
            yield _valued(f"setting:target.{key}", json.dumps(value, ensure_ascii=False))


def file_inputs(suite: Suite) -> Iterator[Input]:
    if isinstance(code := suite.target.llm, Code):
        content = read_bytes(code.path).replace(b"\r\n", b"\n")
        yield Input(f"file:{portable_path(code.path, suite.folder)}", hash_bytes(content))


def dependency_inputs(suite: Suite) -> Iterator[Input]:
    names = ("eval-pipeline", *PACKAGES, *suite.watch.packages)
    for name in sorted({canonicalize_name(name) for name in names if name.strip()}):
        version = installed_version(name)
        if version is None:
            notice(f'The watched package "{name}" is not installed.')
        yield _valued(f"dependency:{name}", version or "not installed")


def require_checks_to_apply(suite: Suite, cases: list[Case]) -> None:
    """A check for which no case has the labels would be skipped throughout, and never fail."""
    active = [case for case in cases if not case.suspended]
    problems = [
        f"{shown(suite.file)}: the check {check.label} cannot fail, because no case in "
        f"{shown(suite.cases)} has {check.lacks(active[0])}. Add the labels, or remove the check."
        for check in suite.checks
        if (check.gate_mode != "off" or check.floor) and all(map(check.lacks, active))
    ]
    if problems:
        raise InputError(*problems)
    top_k = suite.target.top_k
    if deeper := [check.label for check in suite.checks if (getattr(check, "k", 0) or 0) > top_k]:
        notice(f"The target's top_k is {top_k}, less than the k of {some(deeper)}.")
