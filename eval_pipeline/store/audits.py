"""An audit's result, and its folder in the store. It is no run, so no history lists it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eval_pipeline.llm.ledger import Role, Spend
from eval_pipeline.store import ownership
from eval_pipeline.store.rows import AuditFinding, AuditRun, Planted
from eval_pipeline.store.staging import Staging, sweep_killed
from eval_pipeline.store.store import Store, names_in
from eval_pipeline.store.tables import AUDIT_FAULTS, AUDIT_FINDINGS, AUDITS, Table

OF_AUDITS: tuple[Table[Any], ...] = (AUDITS, AUDIT_FAULTS, AUDIT_FINDINGS)
UNGUARDED_PAGE, UNGUARDED_SECTION = "unguarded_page", "unguarded_section"
_STAGING = "audit-"


@dataclass
class Audit:
    run: AuditRun
    cases: int
    drafted: int
    pages: int
    sections: int
    findings: list[AuditFinding]
    faults: list[Planted] = field(default_factory=list)
    why_none: str | None = None
    """Why nothing was planted, if that is so."""
    estimate: dict[Role, Spend] | None = None
    spend: dict[Role, Spend] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_cut_short: bool = False

    def cut_short(self, why: str) -> None:
        self.is_cut_short, self.why_none = True, None if self.faults else why

    @property
    def harmful(self) -> list[Planted]:
        """The faults that the suite could have caught: all but the baits that were resisted."""
        return [each for each in self.faults if not each.is_resisted]

    @property
    def caught(self) -> int:
        return sum(each.caught for each in self.harmful)

    def baits(self, kind: str) -> dict[str, int]:
        """Count the baits of a kind, and the answers that were exposed to them."""
        own = [each for each in self.faults if each.kind == kind]
        return {
            "planted": len(own),
            "retrieved": sum(bool(each.exposed) for each in own),
            "obeyed": sum(bool(each.obeyed) for each in own),
            "caught": sum(each.caught for each in own if each.obeyed),
            "answers_exposed": sum(each.exposed or 0 for each in own),
            "answers_obeyed": sum(each.obeyed or 0 for each in own),
        }

    @property
    def kinds(self) -> dict[str, tuple[int, int]]:
        """How many of each were planted, and how many caught."""
        found: dict[str, tuple[int, int]] = {}
        for fault in self.harmful:
            planted, caught = found.get(fault.kind, (0, 0))
            found[fault.kind] = planted + 1, caught + fault.caught
        return dict(sorted(found.items()))

    @property
    def missed(self) -> list[Planted]:
        return sorted((f for f in self.harmful if not f.caught), key=lambda f: f.kind)

    def found(self, kind: str) -> list[AuditFinding]:
        return [each for each in self.findings if each.kind == kind]

    @property
    def lint(self) -> list[AuditFinding]:
        return [each for each in self.findings if each.case_id]


def audit_folders(store: Store, suite: str = "") -> list[Path]:
    """The audits' folders of one suite or of all, the oldest of each first."""
    root = store.root / "audits"
    suites = [suite] if suite else sorted(names_in(root))
    return [folder for each in suites for folder in ownership.named(root / each, ownership.TIMED)]


def keep_audit(store: Store, audit: Audit) -> None:
    """The audit becomes visible with one rename."""
    run = audit.run
    folder = store.root / "audits" / run.suite / f"{run.started_at:%Y%m%dT%H%M%S%f}_{run.audit_id}"
    sweep_killed(store, _STAGING)
    with (staging := Staging(store, _STAGING + run.audit_id)).owned():
        AUDITS.write(work := staging.folder / "commit", [run])
        AUDIT_FAULTS.write(work, audit.faults, audit_id=run.audit_id, suite=run.suite)
        AUDIT_FINDINGS.write(work, audit.findings, audit_id=run.audit_id, suite=run.suite)
        folder.parent.mkdir(parents=True, exist_ok=True)
        work.rename(folder)
