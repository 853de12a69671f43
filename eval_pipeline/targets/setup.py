"""What a target is given when it opens."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.entries import Source
from eval_pipeline.datasets.planted import Planting
from eval_pipeline.datasets.source_names import Whereabouts
from eval_pipeline.files.cache import Cache
from eval_pipeline.llm.model import Model
from eval_pipeline.runtime.delivery import Delivery
from eval_pipeline.runtime.scratch import Scratch
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.rows import Reranking, Retrieval


class Conventions(NamedTuple):
    """What a suite says about how its target's replies are to be read."""

    where: Whereabouts = Whereabouts()
    refusals: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    """The sources that its checks forbid, besides those that cases do."""


USUAL = Conventions()


def no_answers(case_id: str) -> Sequence[str | None]:
    return ()


class Setup(NamedTuple):
    cases: list[Case]
    case_source: Source
    documents: list[Document]
    prompt: str | None
    retrievals: list[Retrieval]
    """The earlier stage's retrievals, for a target whose retrieval the pipeline runs."""
    modules: Modules
    suspended: Collection[str] = ()
    """The ids of the cases that are not asked."""
    model: Model | None = None
    """The target's `hosted` model, behind the run's call cache and budget."""
    renamed: Mapping[str, str] = {}
    """The documents renamed since the baseline, which a target may still know by their old ids."""
    cache: Cache | None = None
    """The cache of pure results. A run has one, and a replay has none."""
    secrets: Sequence[str] = ()
    """With the target's secrets, what was hidden in its replies is restored."""
    conventions: Conventions = USUAL
    scratch: Scratch | None = None
    """The copy of the project that is to be asked in its place."""
    delivery: Delivery | None = None
    """Tells whether the app in that copy got the pages that it was given."""
    is_partial: bool = False
    """Whether the suite has other cases than these."""
    reported: Collection[str] = ()
    """What the target reports for those others: `retrieved`, and any of an answer's details."""
    rerankings: Sequence[Reranking] = ()
    """The engine's rerankings, which go with `retrievals`."""
    streams_close: bool = False
    """Whether the baseline's streams had a closing event, so that one without it was cut."""
    accepted: Callable[[str], Sequence[str | None]] = no_answers
    """The baseline's answers to a case. One whose text was not kept is None."""
    planted: "Callable[[Planting], Setup] | None" = None
    """Builds the system with those pages planted, or anew with none, and returns its setup."""
