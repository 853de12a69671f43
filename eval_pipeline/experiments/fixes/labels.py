"""The labels that a case would have if the edits of its pages were made on purpose."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

import regex

from eval_pipeline.datasets.case_edits import CaseEditor
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import some
from eval_pipeline.experiments.fixes.cures import Step
from eval_pipeline.explain.pair import Pair
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.runs.snapshot_reader import read_labelled
from eval_pipeline.text.edits import Edit, edits_between
from eval_pipeline.text.words import holds

_QUOTES = ("expected_evidence", "context")
_TEXTS = ("expected_answer", "accepted_answers", "required_facts", *_QUOTES)
_TOKEN = regex.compile(r"(?V1)\d+(?:[.,:]\d+)*|[\p{L}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}]+|\S")


def new_labels(pair: Pair, ids: Sequence[str]) -> tuple[Step, list[str]] | None:
    """Return the step that updates the stale labels of these cases, and the cases that have any."""
    changes = {name: pair.changes[name] for id in ids for name in pair.near(id)}
    edits = {
        name: [e for e in edits_between(*texts, is_prose=True) if e.old.strip() and e.new.strip()]
        for name, change in changes.items()
        if (texts := pair.texts(change))
    }
    if not any(edits.values()):
        return None
    suite = pair.suite
    read = read_labelled(suite, None if pair.alone else pair.before.record)
    updates, unclear = {}, list[str]()
    for case in (case for case in read.written if case.id in ids and not case.drafted_by):
        names = pair.changed_among(case.relevant) or pair.near(case.id)
        own = [edit for name in names for edit in edits.get(name, ())]
        pages = (pair.documents.get(id) for id in case.relevant or pair.retrieved(case.id))
        today = "\n".join(page.text for page in pages if page)
        if fields := dict(_restated(case, own, today, unclear)):
            updates[case.id] = fields
    if not updates:
        return None
    editor = CaseEditor(suite.case_source, suite.qrels, read.corpus, read.written, read.places)
    unclear += (f"{key} ({id})" for id in editor.edit(updates) for key in updates[id])
    named = [f"{id} ({', '.join(fields)})" for id, fields in updates.items()]
    said = Phrase("If the pages are right now, update the stale labels of {}.", some(named, 3))
    rest = Phrase("Update these yourself: {}.", some(unclear)) if unclear else None
    files = {path.resolve(): data for path, data in editor.files().items()}
    return Step("labels", joined(" ", [said, rest]), files=files), [*updates]


def _restated(
    case: Case, edits: Sequence[Edit], pages: str, unclear: list[str]
) -> Iterator[tuple[str, Any]]:
    """Yield each field that changes. One that is stale, and cannot be reworded, is `unclear`."""

    def restated(key: str, label: str) -> str:
        new = label
        for edit in edits:
            # Another sentence may still say it, unless the label is the start of a longer value.
            if not holds(pages, label) or key not in _QUOTES:
                new = with_edit(new, edit)
        quoting = [edit for edit in edits if holds(edit.old, label)]
        if holds(pages, new) or not quoting:
            return new
        if key in _QUOTES:
            return " ".join(quoting[0].new.split())
        unclear.append(f"{key} ({case.id})")
        return label

    for key in _TEXTS:
        if old := getattr(case, key):
            new = restated(key, old) if isinstance(old, str) else [restated(key, e) for e in old]
            if new != old:
                yield key, new


def with_edit(label: str, edit: Edit) -> str:
    """Make the edit's changes of words in the label, where it has them beside the same words."""
    old, new = ([*_TOKEN.finditer(text)] for text in (edit.old, edit.new))
    was, now = ([token[0].casefold() for token in side] for side in (old, new))
    for tag, a, b, c, d in reversed(SequenceMatcher(None, was, now, autojunk=False).get_opcodes()):
        if tag != "replace":
            continue
        put = " ".join(edit.new[new[c].start() : new[d - 1].end()].split())
        tokens = [*_TOKEN.finditer(label)]
        own = [token[0].casefold() for token in tokens]
        for at in reversed([n for n in range(len(own)) if own[n : n + b - a] == was[a:b]]):
            end = at + b - a
            is_all = not any(each.isalnum() for each in (*own[:at], *own[end:]))
            follows = at > 0 and a > 0 and own[at - 1] == was[a - 1]
            leads = own[end : end + 1] == was[b : b + 1] not in ([], ["."])
            if is_all or follows or leads:
                label = label[: tokens[at].start()] + put + label[tokens[end - 1].end() :]
    return label
