"""What an explanation finds, and how it is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from eval_pipeline.files.typed import adapter, read_if_whole
from eval_pipeline.files.writing import write_atomically
from eval_pipeline.llm.ledger import Role, Spend
from eval_pipeline.store.rows import Evidence, Run, Sentence
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import Tables

UNEXPLAINED = "unexplained"
"""Stands for the input, where none is to blame."""
JOINT = " + "
"""It stands between the names of inputs that are one cause."""

Stage = Literal["stale_index", "corpus", "chunking", "retrieval", "answer", "judge"]


class Blamed(NamedTuple):
    """A commit, as the author of a cause."""

    commit: str | None
    """None for an edit that was not committed."""
    subject: str | None
    evidence: Evidence
    edit: Sentence | None = None
    contribution: float = 0.0


class Cause(NamedTuple):
    input: str
    contribution: float
    """Signed, in units of the check's mean."""
    evidence: Evidence
    cases: list[str]
    detail: Sentence | None
    commits: Sequence[Blamed] = ()
    """The largest first."""
    together: Sequence[str] = ()
    """Its inputs, if it is of several that only work together."""

    @property
    def inputs(self) -> Sequence[str]:
        return self.together or [self.input]


class Diagnosis(NamedTuple):
    case_id: str
    checks: list[str]
    stage: Stage
    detail: Sentence
    rank: int | None = None
    """That of the passage or page that the case needs, if it is known."""
    ahead: Sequence[str] = ()
    """The other pages that rank above it."""


class StaleLabel(NamedTuple):
    """A label of a case that got worse, which still says what an edit took from its pages."""

    case_id: str
    field: str
    text: str


@dataclass
class Explained:
    """One check, over the cases that both runs scored."""

    baseline: float
    delta: float
    causes: list[Cause]
    """Largest first."""
    weight: float = 1.0
    """As in `CheckSummary`."""
    idle_commits: int | None = None
    """How many commits moved nothing, if replays have shown that."""

    def gain(self, cause: Cause | None = None) -> float:
        """Of one cause, or of all. It is below 0 for harm."""
        return (cause.contribution if cause else self.delta) * self.weight


@dataclass
class Explanation:
    run_id: str
    suite: str
    baseline_run_id: str | None
    checks: dict[str, Explained] = field(default_factory=dict)
    diagnoses: list[Diagnosis] = field(default_factory=list)
    harmless: list[str] = field(default_factory=list)
    """Changed documents that some case retrieves or expects, and that moved nothing."""
    uncovered: list[str] = field(default_factory=list)
    """Changed documents that no case retrieves or expects."""
    unjudged: list[Sentence] = field(default_factory=list)
    """What the comparison could not cover."""
    notes: list[Sentence] = field(default_factory=list)
    spend: dict[Role, Spend] = field(default_factory=dict)
    replayed: int = 0
    """How many of the movements."""
    verified: int = 0
    """How many movements have a verified cause."""
    final: bool = True
    """False if trying again, with more allowed or more at hand, could show more."""

    has_commits: bool = False
    """Whether all replays that could tell commits and their edits apart were made."""
    starts: int = 0
    """How often its replays started the user's app."""
    stale_labels: list[StaleLabel] = field(default_factory=list)

    @property
    def strength(self) -> tuple[int, int, bool]:
        return self.verified, self.replayed, self.has_commits

    def keep(self, store: Store, run: Run, tables: Tables) -> None:
        assert self.baseline_run_id is not None
        if store.is_read_only:
            return
        folder = store.pair_folder(run, self.baseline_run_id)
        keys = {"run_id": run.run_id, "suite": run.suite, "baseline_run_id": self.baseline_run_id}
        for table, rows in tables.items():
            table.write(folder, rows, **keys)
        write_atomically(folder / "explanation.json", adapter(Explanation).dump_json(self))

    @classmethod
    def kept(cls, store: Store, run: Run, baseline_run_id: str | None) -> "Explanation | None":
        return cls.in_folder(store.pair_folder(run, baseline_run_id or ""))

    @classmethod
    def in_folder(cls, folder: Path) -> "Explanation | None":
        return read_if_whole(cls, folder / "explanation.json")
