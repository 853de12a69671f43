"""What the trial runs of `try-upgrade` found."""

from dataclasses import dataclass, field
from typing import NamedTuple

from eval_pipeline.runs.result import Result
from eval_pipeline.runtime.packages import NOT_INSTALLED
from eval_pipeline.store.rows import Evidence, Verdict


class Upgrade(NamedTuple):
    package: str
    before: str | None
    after: str

    def __str__(self) -> str:
        return f"{self.package} {self.before or NOT_INSTALLED} → {self.after}"


class Fault(NamedTuple):
    packages: list[str]
    """There are several only if none of them does harm alone."""
    brought: list[Upgrade]
    """Other packages, which these need to move with them."""
    evidence: Evidence
    verdict: Verdict
    detail: str
    run_id: str | None
    """It is None if no run could be made."""


@dataclass
class Findings:
    suite: str
    upgrades: list[Upgrade]
    control_run_id: str | None = None
    result: Result | None = None
    """This is the result of the trial with every upgrade."""
    faults: list[Fault] = field(default_factory=list)
    harmless: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if any(f.verdict == "regressed" and f.evidence == "verified" for f in self.faults):
            return "regressed"
        return "unjudged" if self.faults else "pass"

    def named(self, packages: list[str]) -> list[str]:
        return [str(each) for each in self.upgrades if each.package in packages]
