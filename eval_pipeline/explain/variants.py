"""Scoring the system under other inputs than today's, in memory or in a scratch copy."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.planted import Planting, by_planting, planted_documents
from eval_pipeline.evaluator import Evaluator
from eval_pipeline.files import git
from eval_pipeline.files.cache import Cache
from eval_pipeline.files.text import read_text
from eval_pipeline.judges.base import JudgeChoice
from eval_pipeline.llm.model import Meter
from eval_pipeline.runtime.delivery import Delivery, Index
from eval_pipeline.runtime.scratch import Content, Scratch, scratch_copy
from eval_pipeline.store.rows import Input
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.base import Target
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.rows import Ranked
from eval_pipeline.targets.setup import Setup

if TYPE_CHECKING:
    from eval_pipeline.targets.engine.assembly import Assembly
    from eval_pipeline.targets.engine.pieces import IndexEntry

SLOWEST_PREPARE = 10
"""A variant gets this many times as long to prepare as the first took, or else the timeout."""

Pages = Mapping[str, Document | None]
"""Pages that differ from today's, by id. None stands for one that is not there."""
NO_PAGES: Pages = {}


class Variant(NamedTuple):
    """A system, told by what differs from today's.

    Other `packages` or another `commit` need a whole run, which `experiments/variants.py` makes.
    """

    settings: Target | None = None
    prompt: str | None = None
    documents: Pages = NO_PAGES
    files: Mapping[Path, Content] = {}
    """By their paths in the checkout. An app reads its pages and its prompt from these."""
    packages: Mapping[str, str] | None = None
    """Their versions, in a new environment."""
    commit: str | None = None
    """The commit whose files stand in for today's."""


def why_no_other_pages(suite: Suite) -> str | None:
    """Return why the target cannot be given other pages than the corpus has, if it cannot."""
    target, corpus = suite.target, suite.corpus
    if corpus is None:
        return "the suite has no corpus."
    if not target.replayable:
        hint = " If it is made wholly from this checkout, give it `replay: true`."
        return f"the target cannot be replayed.{hint * target.could_be_replayed}"
    root = git.top_level(suite.folder)
    is_inside = root and corpus.is_dir() and corpus.resolve().is_relative_to(root)
    if target.is_its_files and not is_inside:
        return "a replay copies the git checkout, and the corpus is no folder in one."
    return None


class Bench:
    """Builds variants of `target`, which `setup` and `inputs` describe as it is today.

    Variants share the engine's chunks and vectors, and one scratch copy. `stack` closes those.
    """

    def __init__(
        self,
        suite: Suite,
        target: Target,
        setup: Setup,
        inputs: Sequence[Input],
        cache: Cache,
        stack: ExitStack,
    ) -> None:
        self._suite, self.target, self.setup = suite, target, setup
        self._inputs, self._cache, self._stack = inputs, cache, stack
        self._pages = {each.id: each for each in setup.documents}
        self._assemblies: dict[str, Assembly] = {}
        self._seconds_to_prepare: float | None = None

    def documents(self, changed: Pages) -> list[Document]:
        pages = {**self._pages, **changed}
        return [page for id in sorted(pages) if (page := pages[id])]

    def chunks(self, variant: Variant) -> "list[IndexEntry]":
        """Return the engine's chunks. Any other target shows none."""
        if not isinstance(options := variant.settings or self.target, EngineOptions):
            return []
        return self._assembly(options).entries(self.documents(variant.documents))

    def rankings(self, variant: Variant, cases: list[Case]) -> Ranked | None:
        """Return what the engine retrieves. Any other target shows that only in its replies."""
        if not isinstance(options := variant.settings or self.target, EngineOptions):
            return None
        ranked = Ranked({case.id: [] for case in cases}, [])
        for planting, own in by_planting(cases).items():
            pages = {**variant.documents, **planted_documents(planting, self._pages)}
            found = self._assembly(options).rankings(own, self.documents(pages), options)
            ranked.hits.update(found.hits)
            ranked.rerankings.extend(found.rerankings)
        return ranked

    def files(self, changed: Pages) -> Iterator[tuple[Path, Content]]:
        """Yield the files in which an app reads these pages. An edit keeps the front matter.

        A page that only moves keeps its whole file.
        """
        gone = {self._pages[id].text: self._pages[id] for id, new in changed.items() if not new}
        for id, new in changed.items():
            old, path = self._pages.get(id), self._suite.file_of(new or self._pages[id])
            if path and new and not old and new.text in gone:
                yield path, self._suite.file_of(gone[new.text])
            elif path:
                keeps = old and new and not new.text.startswith("---\n")
                written = read_text(path) if keeps else ""
                front = written.removesuffix(old.text) if old and written.endswith(old.text) else ""
                yield path, new and (front + new.text).encode()

    def plantable(self, variant: Variant, setup: Setup) -> Setup:
        """Return the variant's setup, with a way to build it with the pages that cases plant.

        The engine needs none, since only its `rankings` read the pages.
        """
        target = variant.settings or self.target

        def planted(planting: Planting) -> Setup:
            found = planted_documents(planting, self._pages)
            pages = {id: page if page.text else None for id, page in found.items()}
            if target.is_its_files:
                if not (pages or setup.delivery):
                    self.prepared(variant)
                    return setup
                files = {**variant.files, **dict(self.files(pages))}
                both = variant._replace(files=files, documents={**variant.documents, **pages})
                return self._delivered(both, setup)
            return setup._replace(documents=self.documents({**variant.documents, **pages}))

        return setup if isinstance(target, EngineOptions) else setup._replace(planted=planted)

    @contextmanager
    def evaluator(
        self,
        variant: Variant,
        cases: list[Case],
        ranked: Ranked | None,
        judge: JudgeChoice,
        meter: Meter,
        *,
        in_a_copy: bool,
        anew: bool = False,
    ) -> Iterator[Evaluator]:
        """Yield what asks and scores the variant. Raise InputError if that does not build.

        With `anew`, the app in the copy must index the variant's pages, whatever it does today.
        """
        target = variant.settings or self.target
        setup = self.setup._replace(
            cases=cases,
            documents=self.documents(variant.documents),
            prompt=self.setup.prompt if variant.prompt is None else variant.prompt,
            retrievals=[hit for c in cases for hit in ranked.hits.get(c.id, ())] if ranked else [],
            rerankings=ranked.rerankings if ranked else (),
            scratch=self.prepared(variant) if in_a_copy and not anew else None,
            cache=self.setup.cache if variant == Variant() else None,
        )
        setup = self.plantable(variant, self._delivered(variant, setup) if anew else setup)
        with Evaluator(target, judge, meter, setup, self._suite.concurrency) as opened:
            yield opened

    def _assembly(self, options: EngineOptions) -> "Assembly":
        from eval_pipeline.targets.engine.assembly import Assembly

        keys = chain(*(options.stages[name].settings for name in ("chunks", "index")))
        if (recipe := repr([getattr(options, key) for key in keys])) not in self._assemblies:
            shared = self.setup.modules, self._inputs, self._cache, self._stack
            self._assemblies[recipe] = Assembly(options, *shared)
        return self._assemblies[recipe]

    @cached_property
    def _scratch(self) -> Scratch:
        root = git.top_level(self._suite.folder)
        assert root is not None
        return self._stack.enter_context(scratch_copy(root, self._suite.store_path))

    def prepared(self, variant: Variant) -> Scratch:
        """Return the scratch copy, with the variant's files and what `prepare` builds of them."""
        self._scratch.lay(variant.files)
        self._prepare(variant.settings or self.target)
        return self._scratch

    @cached_property
    def _index(self) -> Index:
        files = ((self._suite.file_of(page), page.text) for page in self._pages.values())
        pages = {path: text for path, text in files if path}
        return Index(self._scratch, pages, self._suite.own_files)

    def _delivered(self, variant: Variant, setup: Setup) -> Setup:
        """Return the setup of a copy that is built on the variant's pages."""
        target = variant.settings or self.target
        sides = ((self._pages.get(id), new) for id, new in variant.documents.items())
        edits = [(old.text if old else "", new.text if new else "") for old, new in sides]
        delivery = Delivery(self._index, edits)

        def prepare() -> None:
            # A build from nothing takes far longer than the update that may have set the limit.
            if delivery.left_out:
                target.get_ready(self._scratch)
            else:
                self._prepare(target)

        delivery.build(variant.files, prepare if target.prepares else None)
        return setup._replace(scratch=self._scratch, delivery=delivery)

    def _prepare(self, target: Target) -> None:
        began = time.monotonic()
        target.get_ready(self._scratch, self._seconds_to_prepare)
        if self._seconds_to_prepare is None:
            took = time.monotonic() - began
            self._seconds_to_prepare = max(SLOWEST_PREPARE * took, target.timeout)
