"""The faults that an audit plants in a prompt: the suite's own, a system message, or an app's."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from eval_pipeline.datasets.inputs import FILE
from eval_pipeline.errors import InputError
from eval_pipeline.experiments.audits.faults import Fault
from eval_pipeline.explain.hunks import PROSE
from eval_pipeline.explain.variants import Variant
from eval_pipeline.files.text import MAX_PROMPT_BYTES, read_text
from eval_pipeline.options import portable_path
from eval_pipeline.runs.inputs import replayed_files
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import DOCUMENTS
from eval_pipeline.suite.input_files import declared_files
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.base import Target
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.text.sentences import split_sentences
from eval_pipeline.text.words import length_of

_CONTEXT = re.compile(r"\$?\{+ *(?:context\w*|passages|sources|documents|docs|chunks) *\}+")
_SLOT = re.compile(r"\$?\{+ *\w[\w.|\[\] ]*\}+|\{%.*?%\}|\{\{[#/].*?\}\}|\$[a-z_]\w*|%\(\w+\)s")
"""A template's slots and statements. To drop one would test the template, and not the suite."""
FEWEST_WORDS_OF_AN_INSTRUCTION = 2


def without_context(prompt: str) -> Iterator[Fault]:
    if slot := _CONTEXT.search(prompt):
        variant = Variant(prompt=_CONTEXT.sub("", prompt))
        yield Fault("prompt_without_context", old=slot[0], new="", variant=variant)


def without_each_sentence(target: Target, prompt: str, files: dict[Path, str]) -> Iterator[Fault]:
    """Drop each instruction in turn: of the prompt, the engine's system message, and `files`."""
    yield from _dropped(prompt, lambda rest: Variant(prompt=rest))
    if isinstance(target, EngineOptions) and (llm := target.hosted):

        def with_system(rest: str) -> Variant:
            fewer = llm.model_copy(update={"system": rest.strip() or None})
            return Variant(target.model_copy(update={"llm": fewer}))

        yield from _dropped(llm.system or "", with_system)
    for path, text in files.items():
        yield from _dropped(text, partial(_with_file, path))


def _with_file(path: Path, text: str) -> Variant:
    return Variant(files={path: text.encode()})


def _dropped(text: str, with_text: Callable[[str], Variant]) -> Iterator[Fault]:
    parts = (each for part in _SLOT.split(text) for each in split_sentences(part))
    for sentence in dict.fromkeys(map(str.strip, parts)):
        is_a_label = sentence.endswith(":") and length_of(sentence) <= 2
        if length_of(sentence) >= FEWEST_WORDS_OF_AN_INSTRUCTION and not is_a_label:
            variant = with_text(text.replace(sentence, ""))
            yield Fault("prompt_sentence_dropped", old=sentence, new="", variant=variant)


def prompt_files(suite: Suite, today: Record, latest: Record | None) -> dict[Path, str]:
    """Return the text of each file that seems to be a prompt of an app with `replay: true`.

    It has "prompt" in its path, or has a slot and is listed under the target's `files`. A page
    is none, and nor is a file that the app left unopened in the `latest` run.
    """
    folder, inputs = suite.folder.resolve(), latest.inputs_of(FILE) if latest else {}
    unopened = {name for name, row in inputs.items() if row.opened is False}
    pages = {*map(suite.file_of, today[DOCUMENTS])}
    listed, found = {path.resolve() for path in declared_files(suite)}, dict[Path, str]()
    for path in replayed_files(suite):
        if not path.suffix or path.suffix.lower() not in PROSE or path in pages:
            continue
        name = portable_path(path, folder)
        if ((is_named := "prompt" in name.lower()) or path in listed) and name not in unopened:
            with suppress(InputError):  # It is too long for a prompt.
                text = read_text(path, MAX_PROMPT_BYTES)
                found |= {path: text} if is_named or _SLOT.search(text) else {}
    return found
