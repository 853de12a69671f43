"""The steps that undo the changes since the baseline, and the fewest of them that mend a case."""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from keyword import iskeyword
from pathlib import Path

from eval_pipeline.datasets.formats import FORMATS
from eval_pipeline.datasets.inputs import DEPENDENCY, DOCUMENT, FILE, SETTING
from eval_pipeline.datasets.text_flow import terms_of
from eval_pipeline.errors import some
from eval_pipeline.experiments.fixes.cures import Cure, Step
from eval_pipeline.explain.changes import document_ids
from eval_pipeline.explain.diffs import phrase, quoted
from eval_pipeline.explain.hunks import PROSE, is_same_code
from eval_pipeline.explain.pair import Pair
from eval_pipeline.explain.quoting import holds_keys
from eval_pipeline.files import git
from eval_pipeline.files.editable import editable
from eval_pipeline.files.requirements import has_a_usual_name
from eval_pipeline.files.text import encoding_of
from eval_pipeline.options import portable_path
from eval_pipeline.phrases import Phrase
from eval_pipeline.runtime.interpreter import OUR_PACKAGE
from eval_pipeline.runtime.packages import NOT_INSTALLED
from eval_pipeline.runtime.redaction import HIDDEN, Redactor, without_credentials
from eval_pipeline.store.rows import Change
from eval_pipeline.suite.editing import with_settings
from eval_pipeline.suite.settings import shown_value
from eval_pipeline.text.edits import Edit, Kind, edits_between, undone, where_it_stands
from eval_pipeline.text.sentences import is_heading

MOST_TIED = 4
"""Up to this many steps that seem to be needed together are also tried alone."""


class Reverts:
    """A change whose old version is lost, or lies outside `root`, has no steps."""

    def __init__(self, pair: Pair, root: Path) -> None:
        self._pair, self._suite, self._root = pair, pair.suite, root
        self._own = cache(self._steps)

    def of(self, names: Sequence[str]) -> list[Step]:
        """Return the steps of these changes. A name in code changes back in all files at once."""
        steps = [step for name in names for step in self._own(name)]
        renames = [*dict.fromkeys(filter(None, map(_renaming, steps)))]
        if not renames:
            return steps
        files = (name for name in self._pair.changes if name.startswith(FILE))
        every = [step for name in files for step in self._own(name)]
        alike = ([step for step in every if _renaming(step) == each] for each in renames)
        merged = (own[0]._replace(edits=[e for step in own for e in step.edits]) for own in alike)
        return [*(step for step in steps if not _renaming(step)), *merged]

    def _steps(self, name: str) -> list[Step]:
        change = self._pair.changes[name]
        if name.startswith(SETTING):
            return [*self._of_a_setting(change)]
        if name.startswith(DEPENDENCY):
            return [*_of_a_package(change)]
        versions = {p: old for p, old in self._old_files(change) if p.is_relative_to(self._root)}
        return [*self._of_files(change, versions)] if versions else []

    def _of_a_setting(self, change: Change) -> Iterator[Step]:
        key, old = change.input.removeprefix(SETTING), json.loads(change.before or "null")
        if HIDDEN not in str(change.before) and with_settings(self._suite, {key: old}):
            said = Phrase("Set target.{} back to {}.", key, shown_value(old))
            if old is None:
                said = Phrase("Take target.{} out of the suite again.", key)
            yield Step("revert", said, setting=(key, old))

    def _old_files(self, change: Change) -> Iterator[tuple[Path, bytes | None]]:
        """Yield each file of the change, with what it held. None stands for no file."""
        pair, suite, name = self._pair, self._suite, change.input
        if name == "prompt" and (path := getattr(suite.target, "prompt", None)) and change.before:
            yield path.resolve(), change.before.encode()
        path = (suite.folder / name.removeprefix(FILE)).resolve()
        if name.startswith(FILE) and not (name in pair.locks or has_a_usual_name(path)):
            if name not in pair.project.rows[0]:
                yield from [(path, None)] * pair.after.record.lists_the_project
            elif (data := pair.project.data(name, new=False)) is not None:
                yield path, data
        for id in document_ids(change):
            was, now = (side.get(DOCUMENT + id) for side in pair.project.rows)
            old = self._old_page(id) if was else None
            if suite.corpus and (old is not None or not was):
                rows = (row for row in (now, was) if row and row.path)
                found = {
                    suite.corpus.resolve() / str(row.path): old if row is was else None
                    for row in rows
                }
                yield from found.items()

    def _old_page(self, id: str) -> bytes | None:
        """Git has the file. Without it, the store has the text, which may be the file's own."""
        pair, name = self._pair, DOCUMENT + id
        row = pair.project.rows[0][name]
        path, blob = pair.project.path(row), pair.before.record.blobs.get(row.hash)
        with git.optional():
            if path and blob and (found := git.read_files({path: blob})):
                return found[path]
        if (data := pair.project.data(name, new=False)) is not None:
            return data
        is_markup = row.path and FORMATS[Path(row.path).suffix.lower()].name in ("markdown", "text")
        page = pair.old_documents.get(id)
        return page.text.encode() if page and is_markup else None

    def _of_files(self, change: Change, versions: dict[Path, bytes | None]) -> Iterator[Step]:
        """The last step puts whole files back, where their edits alone would not do that."""
        is_page, is_move = change.input.startswith(DOCUMENT), change.change == "moved"
        sources = _across_a_rename(versions) if is_move else versions
        texts = {p: own for p, old in sources.items() if (own := _texts(p, old, is_split=is_move))}
        is_prose = change.input == "prompt" or all(map(_is_prose, versions))
        kind: Kind = "code" if not is_prose else "page" if is_page else "prompt"
        every = {path: edits_between(*own, kind) for path, own in texts.items()}
        edits = where_it_stands(every) if is_page else every
        alike: dict[object, list[tuple[Path, int, Edit]]] = defaultdict(list)
        for path, in_order in edits.items():
            for at, edit in enumerate(in_order):
                if not _is_cosmetic(path, texts[path][1], edit):
                    alike[edit.words if is_prose else (path, at)].append((path, at, edit))
        for same in alike.values():
            path, _, edit = max(same, key=lambda each: len(each[2].old.strip()))
            yield Step("revert", self._said(path, edit), same)
        if not is_move and edits == every and texts.keys() == versions.keys():
            return
        if restored := [self._name(path) for path, old in versions.items() if old is not None]:
            yield Step("revert", Phrase("Restore {}.", some(restored, 3)), files=versions)
        else:
            said = Phrase("Take out the new {}.", some([*map(self._name, versions)], 3))
            yield Step("remove_page" if is_page else "revert", said, files=versions)

    def _name(self, path: Path) -> str:
        return portable_path(path, self._root)

    def _said(self, path: Path, edit: Edit) -> str:
        secrets: list[str] = []
        if not _is_prose(path):
            without_credentials(f"{edit.old}\n{edit.new}", secrets)
        old, new = (Redactor(secrets).text(text.strip()) for text in (edit.old, edit.new))
        if old.split() == new.split() or holds_keys(path):
            return Phrase("Undo an edit of {}.", self._name(path))
        if _is_prose(path) and is_heading(old) and not new:
            heading = quoted(old.partition("\n")[0].lstrip("# "))
            return Phrase("Restore the section {} of {}.", heading, self._name(path))
        return Phrase("Undo this edit of {}: {}.", self._name(path), phrase(old, new))

    @cached_property
    def _topics(self) -> Callable[[str], frozenset[str]]:
        def topic(id: str) -> frozenset[str]:
            case = self._pair.cases[id]
            labels = (*case.right_answers, *case.required_facts, *case.expected_evidence)
            return terms_of(" ".join([case.question, *labels, self._pair.before.answers[id]]))

        return cache(topic)

    def near(self, cure: Cure, ids: Sequence[str]) -> Cure:
        """Return the edits that share words with the cases, or else all. No trial tells better."""
        topic = frozenset().union(*map(self._topics, ids))
        edits = [step for step in cure if _changed_terms(step) & topic]
        edited = {path for step in edits for path, _, _ in step.edits}
        others = [step for step in cure if not step.edits and edited.isdisjoint(step.files)]
        return [*edits, *others] or cure

    def likeliest_first(self, cure: Cure, ids: Sequence[str]) -> tuple[list[Step], list[str]]:
        """Order the steps by how near their words are to the cases'. Also order the cases, so that
        the first ones stand for different steps."""
        changed = [_changed_terms(step) for step in cure]
        votes: dict[int, list[str]] = defaultdict(list)
        for id in ids:
            shared = [len(terms & self._topics(id)) for terms in changed]
            votes[shared.index(max(shared)) if any(shared) else -1].append(id)

        def doubt(at: int) -> tuple[int, bool]:
            only_adds = cure[at].edits and not any(e.old.strip() for _, _, e in cure[at].edits)
            return -len(votes.get(at, ())), bool(only_adds or cure[at].built)

        places = sorted(range(len(cure)), key=doubt)
        turns = {id: turn for own in votes.values() for turn, id in enumerate(own)}
        return [cure[at] for at in places], sorted(ids, key=turns.__getitem__)


def _across_a_rename(versions: dict[Path, bytes | None]) -> dict[Path, bytes | None]:
    """Where one file took the place of another, return it with that one's old content."""
    gone, new = [p for p in versions if not p.exists()], [p for p in versions if not versions[p]]
    return {new[0]: versions[gone[0]]} if len(versions) == 2 and gone and new else versions


def _is_cosmetic(path: Path, text: str, edit: Edit) -> bool:
    return path.suffix == ".py" and is_same_code(path, text.encode(), undone(text, [edit]).encode())


def _renaming(step: Step) -> frozenset[frozenset[str]] | None:
    """Return the two names, if all that the step does is to put one for the other in code."""
    if len(step.edits) != 1 or _is_prose(step.edits[0][0]):
        return None
    sides = step.edits[0][2].words
    names = [name for side in sides for name in side]
    is_a_name = (name.isidentifier() and not iskeyword(name.title()) for name in names)
    return sides if len(sides) == len(names) == 2 and all(sides) and all(is_a_name) else None


def _changed_terms(step: Step) -> frozenset[str]:
    return frozenset().union(*(terms_of(e.old) ^ terms_of(e.new) for _, _, e in step.edits))


def _of_a_package(change: Change) -> Iterator[Step]:
    name, old = change.input.removeprefix(DEPENDENCY), change.before
    if old and change.after and old != NOT_INSTALLED and name != OUR_PACKAGE:
        said = Phrase("Pin {} at {}. It is now at {}.", name, old, change.after)
        yield Step("pin", said, package=(name, old))


def _is_prose(path: Path) -> bool:
    format = FORMATS.get(path.suffix.lower())
    return path.suffix.lower() in PROSE or bool(format and format.is_markup)


def _texts(path: Path, old: bytes | None, *, is_split: bool) -> tuple[str, str] | None:
    """Return the old and the new text, or None if the file can only be put back as a whole.

    A page that was split among others need not come back with all that they now hold.
    """
    format = FORMATS.get(path.suffix.lower())
    if not (is_split or (old is not None and path.is_file())) or (format and not format.is_text):
        return None
    old = old or b""
    try:
        before = old.decode(encoding_of(old).replace("ascii", "utf-8"))
        [after] = editable(path).texts if path.is_file() else [""]
    except ValueError:
        return None
    before = before.replace("\r\n", "\n").replace("\n", "\r\n" if "\r\n" in after else "\n")
    return None if "\0" in before + after else (before, after)


def fewest(steps: Cure, works: Callable[[Cure], bool]) -> list[Step]:
    """Return steps that work, and of which none can be spared. All of `steps` are taken to work.

    It takes few tries if the needed ones come first.
    """
    kept: list[Step] = []
    left = list(steps)
    while left:
        # Where several are needed, they mostly lie side by side, and one try shows each.
        if kept[1:] and not works([*kept, *left[:-1]]):
            kept.append(left.pop())
            continue
        if kept and works(kept):
            break

        def is_enough(count: int, left: list[Step] = left) -> bool:
            return count >= len(left) or works([*kept, *left[:count]])

        most = 1
        while not is_enough(most):
            most *= 2
        count = bisect_left(range(most), True, most // 2 + 1, key=is_enough)
        kept.append(left[count - 1])
        left = left[: count - 1]
    # Edits of code may need each other, so that some of them fail where fewer would work.
    alone = ([step] for step in kept if 1 < len(kept) <= MOST_TIED and works([step]))
    kept = next(alone, kept)
    return [step for step in steps if step in kept]
