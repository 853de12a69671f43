"""Getting changed pages into the app of a scratch copy, and telling whether they arrived."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from eval_pipeline.errors import InputError, some
from eval_pipeline.files.checkout import PLAIN, built_from, holds_any
from eval_pipeline.runtime.scratch import Content, Scratch

UNDELIVERED = "there is no sign that the app answers from the pages that it was given"
PAGES_SAMPLED, SIGNS_OF_AN_EDIT = 8, 3

Edit = tuple[str, str]
"""A page's text today and in the copy. That of a page that is not there is empty."""


def _signs(text: str, but: str = "") -> list[str]:
    """Return the longest runs of words in the text that `but` lacks."""
    runs = sorted(dict.fromkeys(map(str.strip, PLAIN.findall(text))), key=len, reverse=True)
    return [run for run in runs if run not in but][:SIGNS_OF_AN_EDIT]


def quotes(passages: Iterable[str], page: str, others: Iterable[str]) -> bool:
    """Whether one of the passages has words of the page that none of the other pages has."""
    own = {*PLAIN.findall(page)} & {run for each in passages for run in PLAIN.findall(each)}
    return bool(own and _signs("\n".join(own), but="\n".join(others)))


def _files_of(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield from path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]


def _held(paths: Iterable[Path], signs: Collection[str]) -> bool:
    return bool(signs) and any(holds_any(file, signs) for file in _files_of(paths))


class Index:
    """Where a checkout keeps the text of its `pages` a second time. `own` are the suite's files."""

    def __init__(self, scratch: Scratch, pages: Mapping[Path, str], own: Collection[Path]) -> None:
        self.scratch, self.pages, self._own = scratch, pages, {*own}
        self._sample = sorted(pages)[:: max(len(pages) // PAGES_SAMPLED, 1)]
        self.signs = [sign for path in self._sample for sign in _signs(pages[path])[:1]]
        self.doubts: dict[bool, str | None] = {}
        """Why the app may not answer from the pages that it reads, by whether one was added."""

    @cached_property
    def ignored(self) -> list[Path]:
        """What git ignores of it, with any list of the pages that were indexed."""
        root, names = self.scratch.original, [path.name for path in self._sample]
        found = built_from(root, self.signs, self.pages, self._own)
        others = self.scratch.others - {*self.pages} if found and names[1:] else ()
        beside = (path for path in others if {*found}.isdisjoint((path, *path.parents)))
        return found + sorted(p for p in beside if all(holds_any(p, [name]) for name in names))

    @cached_property
    def tracked(self) -> list[Path]:
        """The project's own files that have most of the pages."""
        files = self.scratch.project - {*self.pages}
        own = (path for path in files if self._own.isdisjoint((path, *path.parents)))
        most = max(len(self.signs) // 2, 1)
        return [path for path in own if sum(holds_any(path, [s]) for s in self.signs) > most]


class Delivery:
    """One build of the app with some pages changed.

    The ignored index is left out of the copy, unless `prepare` is seen to bring it up to date.
    """

    def __init__(self, index: Index, edits: Collection[Edit]) -> None:
        self._index, self._scratch, self._edits = index, index.scratch, edits
        self.edited = {text for edit in edits for text in edit}
        self._new = [sign for old, new in edits for sign in _signs(new, but=old)]
        self._pages: Collection[Path] = ()
        self._doubt: str | None = None
        self._has_arrived = self._is_built = self._prepares = False
        self.left_out: list[Path] = []
        self.failure: str | None = None
        """Why `prepare` failed once the index was left out."""

    def build(self, files: Mapping[Path, Content], prepare: Callable[[], object] | None) -> None:
        """Lay the copy out with these files, and prepare it."""
        self._prepares = prepare is not None
        self._pages = {*self._index.pages, *files}
        if prepare:
            self._lay(files)
            prepare()
            self._has_arrived = all(self._is_indexed(*edit) for edit in self._edits)
            if self._has_arrived or not self._index.ignored:
                return
        self.left_out = self._index.ignored
        gone = {*self.left_out}
        stale = (p for p in self._scratch.others if not gone.isdisjoint((p, *p.parents)))
        self._lay({**dict.fromkeys(stale), **files})
        try:
            if prepare:
                prepare()
        except InputError as error:
            self.failure = str(error)

    def _lay(self, files: Mapping[Path, Content]) -> None:
        self._scratch.lay(files)
        self._scratch.watch({*self._pages, *self._index.tracked})

    @property
    def _copies(self) -> list[Path]:
        """The index in the copy. A watched file is left unread, as that would count."""
        rewritten = (path for path in self._index.tracked if not self._scratch.is_as_laid(path))
        return [*map(self._scratch.path, (*self._index.ignored, *rewritten))]

    def _is_indexed(self, old: str, new: str) -> bool:
        added, gone = _signs(new, but=old), _signs(old, but=new)
        is_seen = _held(self._copies, added) if added else _held(self._index.ignored, gone)
        return old == new or (is_seen and not _held(self._copies, gone))

    def observe(self, said: str = "") -> None:
        """Look for signs that the app has the copy's pages. `said` is its latest reply.

        Reading any page is a sign, since an app may rightly never open a forbidden one.
        """
        scratch, tracked = self._scratch, self._index.tracked
        if self._has_arrived or self.failure:
            return
        if scratch.shows_reads:
            is_read = any(map(scratch.was_read, self._pages))
            self._is_built |= is_read and not any(map(scratch.was_read, tracked))
        else:
            self._is_built = self._prepares and not (tracked or self.left_out)
        self._has_arrived = any(sign in said for sign in self._new) or (
            not self._is_built and self._is_stored()
        )

    def _is_stored(self) -> bool:
        """Whether an index in the copy has been built anew, or has the edits."""
        return _held(map(self._scratch.path, self.left_out), [*self._index.signs, *self._new]) or (
            bool(self._edits) and all(self._is_indexed(*each) for each in self._edits)
        )

    @property
    def has_arrived(self) -> bool:
        return self._has_arrived or (self._is_built and self._doubt is None)

    def settle(self, find_doubt: Callable[[], str | None], *, adds_a_page: bool) -> None:
        """If the only sign is that a page was read, make an experiment, once for all builds."""
        if self._is_built and not self._has_arrived:
            self._has_arrived, doubts = self._is_stored(), self._index.doubts
            if not (self._has_arrived or adds_a_page in doubts):
                doubts[adds_a_page] = find_doubt()
            self._doubt = doubts.get(adds_a_page)

    def why_not(self, error: str | None = None) -> str:
        """Word the error of a case that was asked in vain. `error` is the app's own."""
        names = [path.relative_to(self._scratch.original).as_posix() for path in self.left_out]
        without = f" in a copy without {some(names)}" if names else ""
        doubt = f": {self._doubt}" if self._is_built else ""
        advice = "Have `prepare` build" if self._prepares else "Add a `prepare` that builds"
        told = f"{UNDELIVERED}{without}{doubt}. {advice} its index anew from the corpus."
        return self._scratch.moved_back(f"{told} It failed: {error}" if error else told)
