"""Cures that undo nothing: another setting, a crowding page taken out, an index built anew."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from eval_pipeline.datasets.inputs import SETTING
from eval_pipeline.errors import some
from eval_pipeline.experiments.fixes.cures import Step
from eval_pipeline.explain.explanation import Diagnosis
from eval_pipeline.explain.pair import Pair
from eval_pipeline.files.checkout import PLAIN, built_from
from eval_pipeline.options import portable_path
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import RETRIEVALS
from eval_pipeline.suite.editing import with_settings

Ladder = list[Step]
"""Steps of one kind, of which the first that works is the one to offer."""

BY_HAND = Step("rebuild_index", Phrase("Build your index again from today's pages."))
MOST_RUNGS = 3
DEEPEST = 4
"""A `top_k` is raised to at most this many times its value."""
_DEPTH = re.compile(r"(?i)(?:^|[._])(?:top_?[kn]|k|n_results)$")


def settings(pair: Pair, broken: Sequence[Diagnosis], blamed: Sequence[str]) -> Iterator[Ladder]:
    """Yield the values to try for each numeric setting that may help, the nearest first."""
    for key, written in pair.suite.target.settings(pair.suite.folder).items():
        if (now := _number(written)) is None:
            continue
        ranks = sorted({each.rank for each in broken if each.rank and now < each.rank})
        ranks = [rank for rank in ranks if rank <= DEEPEST * now] if _DEPTH.search(key) else []
        is_blamed = SETTING + key in blamed
        old = _number(json.loads(pair.before.values.get(SETTING + key) or "null"))
        if ranks:
            values = ranks[-1:]
        elif is_blamed and old is not None:
            values = [now + round((old - now) * part) for part in (1 / 4, 1 / 2, 3 / 4)]
        elif _DEPTH.search(key) and any(d.stage == "retrieval" and not d.rank for d in broken):
            values = [now + 1, now + 2, 2 * now] * ("index" not in pair.after.stages)
        elif key == "chunk_size" and any(each.stage == "chunking" for each in broken):
            values = [now * 3 // 2, now * 2]
        else:
            continue
        lead = Phrase("The passage is at rank {}.", ranks[-1]) if ranks else None
        typed = [type(written)(v) for v in dict.fromkeys(values) if v not in (now, old)]
        yield [
            Step(
                "setting",
                joined(" ", [lead, Phrase("Set target.{} to {}.", key, value)]),
                setting=(key, value),
            )
            for value in typed
            if with_settings(pair.suite, {key: value})
        ]


def _number(value: object) -> int | None:
    """A variable of the environment holds its number as text."""
    is_whole = type(value) is int or (isinstance(value, str) and value.isdecimal())
    return int(str(value)) if is_whole else None


def with_its_price(step: Step, run: Record, trial: Record) -> Step:
    """Say how much more the model is given to read, on the cases that the trial asked."""
    before, after = (
        sum(len(h.text or "") for h in each[RETRIEVALS] if h.case_id in trial.case_ids)
        for each in (run.only(trial.case_ids), trial.only(run.case_ids))
    )
    if step.kind != "setting" or not before or (more := round(100 * (after / before - 1))) < 1:
        return step
    price = Phrase("That takes about {}% more tokens of context.", more)
    return step._replace(said=joined(" ", [step.said, price]))


def crowding_pages(pair: Pair, root: Path, broken: Sequence[Diagnosis]) -> Ladder:
    """Return the pages that most often rank above the right one, and that no case expects."""
    expected = {page for case in pair.cases.values() for page in case.pages}
    counts = Counter(page for each in broken for page in each.ahead if page not in expected)
    pages = (pair.documents.get(id) for id, _ in counts.most_common(MOST_RUNGS))
    files = (pair.suite.file_of(page) for page in pages if page)
    names = {f: portable_path(f, root) for f in files if f and f.is_relative_to(root)}
    return [
        Step(
            "remove_page",
            Phrase("Take out {}, which crowds out the right page.", name),
            files={file: None},
        )
        for file, name in names.items()
    ]


def new_index(pair: Pair, root: Path, ids: Sequence[str]) -> Step:
    """Return the step that has the app build its index anew.

    The index is what git ignores and holds the text that these cases retrieved.
    """
    hits = [hit for id in ids for hit in pair.after.hits(id)]
    texts = {found[0] for hit in hits if (found := PLAIN.search(hit.text or hit.source_id or ""))}
    built: list[Path] = []
    if pair.after.record.lists_the_project:
        pages = {*filter(None, map(pair.suite.file_of, pair.documents.values()))}
        built = built_from(root, sorted(texts)[:MOST_RUNGS], pages, pair.suite.own_files)
    if not built:
        return BY_HAND
    names = some([portable_path(path, root) for path in built])
    said = Phrase("Move the stale {} away, so that your app builds its index anew.", names)
    return Step("rebuild_index", said, built=built)
