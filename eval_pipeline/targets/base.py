"""What every target is: its options, and a way to ask it."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from eval_pipeline.cache import Cache
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.entries import Source
from eval_pipeline.llm.model import Model
from eval_pipeline.llm.options import ModelOptions
from eval_pipeline.llm.provider import key_variable
from eval_pipeline.options import Integer, Number, Options, OutputPaths
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.reply import Reply
from eval_pipeline.targets.rows import Piece, Retrieval

Ask = Callable[[Case], Reply]
"""Called from several threads at once. It raises if the case cannot be answered."""


class Setup(NamedTuple):
    """What the pipeline has for a target when it opens."""

    cases: list[Case]
    case_source: Source
    documents: list[Document]
    prompt: str | None
    retrievals: list[Retrieval]
    """Those of the earlier stage, for a target whose retrieval the pipeline runs."""
    modules: Modules
    suspended: Collection[str] = ()
    """The ids of the cases that are not asked."""
    model: Model | None = None
    """The target's `hosted` model, behind the run's call cache and budget."""
    renamed: Mapping[str, str] = {}
    """The documents renamed since the baseline, which a target may still know by their old ids."""
    cache: Cache | None = None
    """For what is pure. A run has one, and a replay has none."""
    secrets: Sequence[str] = ()
    """The target's own, with which what was hidden in its replies is restored."""


class Target(Options):
    type: str
    timeout: Number = Field(default=60, gt=0, le=86_400)
    retries: Integer = Field(default=2, ge=0, le=20)
    files: OutputPaths = Field(default_factory=list)

    retrieves_itself: ClassVar[bool] = True
    live: ClassVar[bool] = True
    """Whether asking it does the work, so that the time it takes is its latency."""
    not_settings: ClassVar[frozenset[str]] = frozenset({"timeout", "retries", "files", "prompt"})
    """Keys that do not decide an answer, or that name a file which is an input of its own."""

    def open(self, setup: Setup) -> AbstractContextManager[Ask]:
        """Raises InputError for what would fail every case alike."""
        raise NotImplementedError

    def require(self, cases: list[Case]) -> None:
        """Raise InputError, before any stage runs, if these cases cannot be put to it."""

    def source_files(self, case_file: Path) -> list[Path]:
        """Files that decide its answers, besides `files` and the modules that it imports."""
        return []

    def layout(self, case_file: Path) -> list[Piece]:
        """Its own pages and chunks, if it shows them."""
        return []

    def fingerprints(self) -> dict[str, str]:
        """The hash of each further input, by its name."""
        return {}

    def destination(self) -> object:
        """What tells the system that is asked from another, and is not among the run's inputs."""
        return None

    def secrets(self) -> list[str]:
        return [os.environ.get(key_variable(self.hosted), "")] if self.hosted else []

    def load_secrets(self, modules: Modules) -> None:
        """Let it put into the environment what it would on being opened, if that costs nothing."""

    def settings(self, folder: Path) -> dict[str, Any]:
        values = self.model_dump(mode="json", context={"folder": folder}, exclude_none=True)
        return {key: value for key, value in values.items() if key not in self.not_settings}

    def read_prompt(self) -> str | None:
        return None

    def most_at_once(self, concurrency: int) -> int:
        return concurrency

    @property
    def packages(self) -> tuple[str, ...]:
        return ()

    @property
    def hosted(self) -> ModelOptions | None:
        """The model that the pipeline itself calls for it."""
        return None

    @property
    def opaque(self) -> bool:
        """Whether asking it may cost money that the pipeline knows of only if it is told."""
        return self.live

    @property
    def takes_prompt(self) -> bool:
        return False

    @property
    def needs_corpus(self) -> bool:
        return False
