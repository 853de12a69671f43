"""The fixes that were found for a run, and how they are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from eval_pipeline.files.typed import adapter, read_if_whole
from eval_pipeline.files.writing import write_atomically
from eval_pipeline.llm.ledger import Role, Spend
from eval_pipeline.store.rows import Run, Sentence
from eval_pipeline.store.store import Store

Kind = Literal["revert", "remove_page", "pin", "rebuild_index", "setting", "labels"]
Proof = Literal["verified", "partial", "traced", "decision"]
"""Best first: the whole suite passed with it; it was seen to mend cases; it was not tried; it
changes what is expected, and so is no cure."""


class Fix(NamedTuple):
    kind: Kind
    description: Sentence
    patch: str
    mends: Sequence[str]
    breaks: Sequence[str]
    evidence: Proof
    commands: Sequence[str] = ()
    """What must be run besides, in the folder where the patch's paths start."""


@dataclass
class Fixes:
    baseline_run_id: str | None
    """What the run was held against."""
    fixes: list[Fix] = field(default_factory=list)
    """Best first."""
    notes: list[Sentence] = field(default_factory=list)
    answers: int = 0
    """How many the search asked for."""
    spend: dict[Role, Spend] = field(default_factory=dict)
    root: Path | None = None
    """The folder where the paths of their patches start."""
    sought: list[str] = field(default_factory=list)
    """The cases that they were to mend. It is empty if a second search could find more."""

    def keep(self, store: Store, run: Run) -> None:
        if store.is_read_only:
            return
        for file in store.report_folder(run).glob("fix-*.patch"):
            file.unlink(missing_ok=True)
        for at, fix in enumerate(self.fixes):
            if fix.patch:
                write_atomically(patch_file(store, run, at), fix.patch.encode())
        write_atomically(store.report_folder(run) / "fixes.json", adapter(Fixes).dump_json(self))

    @classmethod
    def kept(cls, store: Store, run: Run, baseline_run_id: str | None) -> "Fixes | None":
        found = read_if_whole(cls, store.report_folder(run) / "fixes.json")
        return found if found and found.baseline_run_id == baseline_run_id else None


def patch_file(store: Store, run: Run, at: int) -> Path:
    """Return where the store keeps the patch of the fix at that place, counted from 0."""
    return store.report_folder(run) / f"fix-{at + 1}.patch"
