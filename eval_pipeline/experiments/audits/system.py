"""The target with a fault in it: the engine or a build function in memory, and an app in a copy."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path

from eval_pipeline.checks.layout import Layout
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.formats import FORMATS
from eval_pipeline.errors import InputError
from eval_pipeline.evaluator import Evaluator
from eval_pipeline.experiments.audits.faults import Fault
from eval_pipeline.explain.variants import Bench
from eval_pipeline.llm.model import Meter
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stage_evaluator import setup_of
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import INPUTS
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.rows import LayoutRow, Ranked, Retrieval


def editable_pages(suite: Suite, documents: list[Document]) -> set[str]:
    """An app reads the files, and we write only those that people write as text."""
    as_files = suite.target.is_its_files
    suffixes = ((each.id, Path(each.path or "").suffix.lower()) for each in documents)
    return {id for id, suffix in suffixes if not (as_files and suffix) or FORMATS[suffix].is_markup}


class BrokenError(InputError):
    """With its fault, the system does not build or start."""


class System:
    """Builds the target with each fault. What it opens is closed with `stack`."""

    def __init__(self, snapshot: Snapshot, tables: Record, meter: Meter, stack: ExitStack) -> None:
        self._suite, self._meter, setup = snapshot.suite, meter, setup_of(snapshot, tables)
        target, inputs = snapshot.target_with_secrets(), tables[INPUTS]
        self.bench = Bench(snapshot.suite, target, setup, inputs, snapshot.cache, stack)

    def layout(self, fault: Fault) -> Layout:
        def chunks() -> list[LayoutRow] | None:
            return [each.layout_row() for each in self.bench.chunks(fault.variant)] or None

        return Layout({each.id: each.text for each in self.bench.documents(fault.corpus)}, chunks)

    @contextmanager
    def evaluator(
        self, fault: Fault, cases: list[Case], ranked: Ranked | None, *, asks: bool
    ) -> Iterator[Evaluator]:
        """Yield an evaluator that asks the fault's variant, and scores against its corpus."""
        variant, in_a_copy = fault.variant, asks and self._suite.target.is_its_files
        if in_a_copy:
            pages = dict(self.bench.files(variant.documents))
            variant = variant._replace(files={**variant.files, **pages})
        shown = (
            _cut_short(ranked, fault.context_share) if ranked and fault.context_share else ranked
        )
        built = variant, cases, shown, self._suite.judge_in_use, self._meter
        with ExitStack() as stack:
            try:
                opened = stack.enter_context(
                    self.bench.evaluator(*built, in_a_copy=in_a_copy, anew=in_a_copy)
                )
                if asks:
                    opened.ask([])  # It opens the target.
            except InputError as error:
                raise (BrokenError(*error.problems) if fault.kind else error) from None
            opened.setup = opened.setup._replace(documents=self.bench.documents(fault.corpus))
            if ranked and fault.context_share:  # The checks see all that was retrieved.
                opened.setup = opened.setup._replace(retrievals=[*chain(*ranked.hits.values())])
            yield opened

    def restore(self) -> None:
        """Build today's system last, in case the user's code keeps anything between builds."""
        if "retrievals" not in self._suite.target.stages:
            with suppress(InputError), self.evaluator(Fault(), [], None, asks=True):
                pass


def _cut_short(ranked: Ranked, share: float) -> Ranked:
    """Keep the first of each case's retrieved text, as a limit on the prompt's length would."""

    def cut(hits: list[Retrieval]) -> Iterator[Retrieval]:
        room = int(share * sum(len(hit.text or "") for hit in hits))
        for hit in hits:
            if room > 0:
                yield hit._replace(text=(hit.text or "")[:room])
            room -= len(hit.text or "")

    return ranked._replace(hits={id: [*cut(hits)] for id, hits in ranked.hits.items()})
