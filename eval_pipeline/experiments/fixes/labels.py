"""The labels that a case would have if the edits of its pages were made on purpose."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import reduce
from typing import Any

import regex

from eval_pipeline.datasets.case_edits import CaseEditor
from eval_pipeline.errors import some
from eval_pipeline.experiments.fixes.cures import Step
from eval_pipeline.explain.explanation import StaleLabel
from eval_pipeline.explain.pair import Pair
from eval_pipeline.explain.stale_labels import QUOTES, stale_labels
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.runs.snapshot_reader import read_labelled
from eval_pipeline.text.edits import Edit, edits_between
from eval_pipeline.text.words import holds

_TOKEN = regex.compile(
    r"(?V1)\d+(?:[.,:]\d+)*|[〇零一二两三四五六七八九十百千万亿]+"
    r"|[\p{L}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}]+|\S"
)


def new_labels(pair: Pair, ids: Sequence[str]) -> tuple[Step, list[str]] | None:
    """Return the step that updates the stale labels of these cases, and the cases that have any."""
    stale: dict[str, list[tuple[str, StaleLabel]]] = {
        id: own for id in ids if (own := [*stale_labels(pair, id)])
    }
    edits = {
        name: [e for e in edits_between(*texts, "page") if e.old.strip() and e.new.strip()]
        for name in {name for own in stale.values() for name, _ in own}
        if (texts := pair.texts(pair.changes[name]))
    }
    updates: dict[str, dict[str, Any]] = defaultdict(dict)
    unclear = []
    for name, label in (each for own in stale.values() for each in own):
        id, field, old = label
        if (new := _restated(label, edits.get(name, ()))) is None:
            unclear.append(f"{field} ({id})")
        elif isinstance(value := updates[id].get(field, getattr(pair.cases[id], field)), list):
            updates[id][field] = [new if each == old else each for each in value]
        else:
            updates[id][field] = new
    if not updates:
        return None
    suite = pair.suite
    read = read_labelled(suite, pair.before.record)
    editor = CaseEditor(suite.case_source, suite.qrels, read.corpus, read.written, read.places)
    unclear += (f"{key} ({id})" for id in editor.edit(updates) for key in updates[id])
    named = [f"{id} ({', '.join(fields)})" for id, fields in updates.items()]
    said = Phrase("If the pages are right now, update the stale labels of {}.", some(named, 3))
    rest = Phrase("Update these yourself: {}.", some(unclear)) if unclear else None
    files = {path.resolve(): data for path, data in editor.files().items()}
    return Step("labels", joined(" ", [said, rest]), files=files), [*updates]


def _restated(label: StaleLabel, edits: Sequence[Edit]) -> str | None:
    """Return the label as the page now has it, or None if that takes a person's words."""
    if label.field == "expected_sources":
        return None
    quoting = [edit for edit in edits if holds(edit.old, label.text)]
    new = reduce(with_edit, quoting[:1] or edits, label.text)
    if quoting and label.field in QUOTES and not holds(quoting[0].new, new):
        return " ".join(quoting[0].new.split())
    return None if new == label.text else new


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
