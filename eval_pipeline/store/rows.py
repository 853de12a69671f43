"""The rows that describe a run. Those that a stage makes are declared beside that stage."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import PlainSerializer, PlainValidator
from pydantic_core import to_json

from eval_pipeline.checks.rows import Score, Status
from eval_pipeline.datasets.cases import Case, OutdatedCase
from eval_pipeline.datasets.history import as_dicts
from eval_pipeline.datasets.passages import Followed
from eval_pipeline.datasets.standing import Standing, State
from eval_pipeline.notices import Doubt
from eval_pipeline.phrases import Phrase
from eval_pipeline.suite.model import DEFAULT_ALPHA

Verdict = Literal["pass", "regressed", "unjudged"]
Evidence = Literal["verified", "traced", "unexplained"]

_AS_JSON = Case.model_fields.keys() - {"id", "question", "suspended", "tags", "history"}

SWEEP, SWEEP_CONTROL = "sweep", "sweep_control"
"""The second is the trigger of a sweep's run of the present suite."""
REF, TRIAL, BACKFILL = "ref", "upgrade_trial", "backfill"
FIX = "fix"
"""That of a trial of `explain --fix`, which is gated against the baseline, and is never stored."""
REFERENCE_TRIGGERS = (REF, TRIAL, BACKFILL, FIX)
"""The triggers of runs that test other files, or other packages, than the project has."""


def _stored(text: str) -> object:
    return [text.template, *map(_stored, text.facts)] if isinstance(text, Phrase) else text


def _restored(stored: object) -> str:
    if isinstance(stored, str):
        return stored
    if not (isinstance(stored, list) and stored):
        raise ValueError("it is no sentence")
    try:
        return Phrase(*map(_restored, stored))
    except IndexError as error:
        raise ValueError("a sentence lacks one of its facts") from error


Sentence = Annotated[str, PlainSerializer(_stored), PlainValidator(_restored)]


class Run(NamedTuple):
    run_id: str
    suite: str
    started_at: datetime
    verdict: Verdict
    trigger: str
    git_commit: str | None = None
    baseline_run_id: str | None = None
    parent_run_id: str | None = None
    """The run whose tables a partial materialization inherited."""
    overrides: list[str] | None = None
    """The keys given to `--set`."""
    max_errors: int | None = None
    left_out: list[str] | None = None
    """The checks that `--no-judge` left out. None for a run without that flag."""
    alpha: float | None = None
    cluster_by: str | None = None
    against: str | None = None
    """What stood in for the baseline, such as a git ref. `baseline_run_id` is then its run."""
    selection: list[str] | None = None
    """The flags that chose the cases of a partial run."""
    experiment: str | None = None
    """The id of the sweep that it belongs to."""
    settings: str | None = None
    """A JSON object with the value of each of the `overrides`, without any secret."""
    findings: str | None = None
    """A JSON list of the gate's findings that hold against any baseline, such as a stale parent."""
    committed_at: datetime | None = None
    """The date of `git_commit`."""
    uncommitted: bool | None = None
    """Whether the checkout had edits that `git_commit` lacks."""
    suite_file: str | None = None
    """What `--suite` takes for its suite, from the repository's root. None for the default one."""

    @property
    def dated(self) -> datetime:
        """When the system was as it tested it. A backfill's run has the date of its commit."""
        return (self.committed_at if self.trigger == BACKFILL else None) or self.started_at

    @property
    def place(self) -> tuple[datetime, datetime]:
        """What the runs of a trend are sorted by."""
        return self.dated, self.started_at

    @property
    def is_a_step(self) -> bool:
        """Whether it shows the project as it was at some time, and so belongs in a trend."""
        return self.trigger == BACKFILL or not self.is_experiment

    @property
    def level(self) -> float:
        """Its `alpha`, which a baseline file does not hold."""
        return self.alpha or DEFAULT_ALPHA

    @property
    def tests_the_project(self) -> bool:
        """Whether it ran the project's own files, settings and packages."""
        return not (self.overrides or self.experiment or self.trigger in REFERENCE_TRIGGERS)

    @property
    def is_experiment(self) -> bool:
        """Whether it is other than a test of the project's files and packages, on all cases."""
        return bool(self.selection) or not self.tests_the_project


class Input(NamedTuple):
    input: str
    hash: str
    value: str | None = None
    """A setting as JSON, a version, or the prompt's text. Documents are kept apart, by hash."""
    path: str | None = None
    """A document's file, under the corpus folder."""
    names: list[str] | None = None
    reader: int | None = None
    """`names` and `reader` are a document's, as `Document` describes them."""
    earlier_hash: str | None = None
    """Nothing writes or reads this column. Some stored runs have it, and SQL still shows it."""
    blob: str | None = None
    """The id that git has for its file, or will have. A run of a target with `replay` knows it."""
    opened: bool | None = None
    """Whether the app or its `prepare` opened that file. None if that is not known."""

    @property
    def version(self) -> tuple[str, str]:
        return self.input, self.hash


class CaseRow(NamedTuple):
    case_id: str
    question: str
    question_hash: str
    labels_hash: str
    suspended: str | None = None
    tags: list[str] | None = None
    labels: str | None = None
    """The case's other fields, as JSON."""
    history: str | None = None
    """A JSON list of objects with `role` and `content`; None if the run did not read any."""
    followed: str | None = None
    """A `Followed` as JSON, if its passages have left the pages that its labels named."""
    drafted_by: str | None = None
    standing: str | None = None
    """A `Standing` as JSON, if it is drafted and no longer fits the pages."""
    known_failure: str | None = None

    @property
    def definition(self) -> tuple[str, str, str, str, str | None]:
        """What a baseline also has of the case, and an edit of it would change."""
        return self.case_id, self.question, self.question_hash, self.labels_hash, self.suspended

    @classmethod
    def of(
        cls, case: Case, moves: Followed | None = None, standing: Standing | None = None
    ) -> "CaseRow":
        labels = to_json(case.filled(_AS_JSON)).decode()
        hashes = case.question_hash, case.labels_hash
        history = to_json(as_dicts(case.history)).decode()
        more = labels, history, moves.model_dump_json(exclude_defaults=True) if moves else None
        drafted = case.drafted_by, standing.model_dump_json() if standing else None
        first = case.id, case.question, *hashes, case.suspended, case.tags
        return cls(*first, *more, *drafted, case.known_failure)

    @property
    def state(self) -> State | None:
        """That of its `standing`."""
        return Standing.model_validate_json(self.standing).state if self.standing else None

    @property
    def moves(self) -> Followed | None:
        return Followed.model_validate_json(self.followed) if self.followed else None

    @property
    def labels_hashes(self) -> set[str]:
        """Of its labels, both before and after they followed their passages."""
        return {self.labels_hash, (self.moves or self).labels_hash}

    def pages_since(self, earlier: "CaseRow") -> dict[str, str]:
        """From each of its pages at the time of `earlier` to the page that it followed to."""
        then, now = self._pages_then(earlier), (moves.pages if (moves := self.moves) else {})
        steps = ((then.get(label, label), now.get(label, label)) for label in then | now)
        return {old: new for old, new in steps if old != new}

    def case_as_of(self, earlier: "CaseRow") -> Case:
        """With today's labels, on the pages that had their passages in `earlier`."""
        return self._unfollowed().relabelled(self._pages_then(earlier))

    def _unfollowed(self) -> Case:
        return moves.original(self.case()) if (moves := self.moves) else self.case()

    def _pages_then(self, earlier: "CaseRow") -> dict[str, str]:
        if not (then := earlier.moves) or then.is_written:
            return {}
        own = self._unfollowed().pages
        return {label: page for label, page in then.pages.items() if label in own}

    def asks_as(self, earlier: "CaseRow", renamed: Mapping[str, str]) -> bool:
        """Whether it is the same case, but for moved passages and documents `renamed` since."""
        if self.question_hash != earlier.question_hash:
            return False
        if self.labels_hash == earlier.labels_hash or self.labels_hashes & earlier.labels_hashes:
            return True
        if not renamed:
            return False
        if self.labels is None:  # A baseline holds only their hash.
            return earlier.case().relabelled(renamed).labels_hash == self.labels_hash
        undone = {new: old for old, new in renamed.items()}
        return self.case().relabelled(undone).labels_hash == earlier.labels_hash

    def case(self) -> Case:
        fields = {"question": self.question, "suspended": self.suspended, "tags": self.tags}
        if self.history not in (None, "[]"):
            fields["history"] = json.loads(self.history or "")
        kind = OutdatedCase if self.state == "outdated" and not self.suspended else Case
        fields |= {"id": self.case_id, **json.loads(self.labels or "{}")}
        case = kind.model_validate(fields)
        return moves.widened(case) if kind is Case and (moves := self.moves) else case


class Regression(NamedTuple):
    check_name: str
    case_id: str | None
    """None for a mean or a page."""
    baseline: float | None
    """None for a floor, which needs no baseline."""
    candidate: float
    kind: Literal["flip", "drop", "mean", "floor", "page", "passage", "always"]
    limit: float
    """The threshold, tolerance or floor that was crossed."""
    reason: Sentence | None = None
    baseline_run_id: str | None = None
    page: str | None = None
    """One that is no longer found. The scores are then the means of the cases that found it."""

    @property
    def key(self) -> tuple[str, str | None]:
        return self.check_name, self.case_id

    @property
    def needs_no_baseline(self) -> bool:
        """Whether it breaks a limit, which no promote accepts."""
        return self.kind in ("floor", "always")


class PairingRow(NamedTuple):
    """How one case and check was held against the baseline."""

    baseline_run_id: str
    case_id: str
    check_name: str
    relation: str
    old: float | None
    new: float | None
    """The scores that were compared, each the mean of its samples."""
    groups: list[str]


class Confirmation(NamedTuple):
    """A fresh sample of a case that was asked again. It enters no mean."""

    case_id: str
    sample: int
    check_name: str
    status: Status
    score: float | None = None
    reason: str | None = None
    answer: str | None = None
    unsure: bool | None = None


class Rescore(NamedTuple):
    """An answer of the baseline, scored by the checks, labels and judge of a later run."""

    baseline_run_id: str
    case_id: str
    sample: int
    check_name: str
    status: Status
    score: float | None = None
    passed: bool | None = None
    reason: str | None = None
    no_claim: bool | None = None
    with_pages: bool | None = None
    """Whether what is asked now, and lowers the score, came with an edit of the pages."""

    @classmethod
    def of(cls, baseline_run_id: str, row: Score, with_pages: bool = False) -> "Rescore":
        outcome = row.status, row.score, row.passed, row.reason, row.no_claim
        return cls._make([baseline_run_id, *row.key, *outcome, with_pages or None])

    def as_score(self) -> Score:
        outcome = self.status, self.score, self.passed, self.reason
        return Score(self.case_id, self.sample, self.check_name, *outcome, no_claim=self.no_claim)


class Slide(NamedTuple):
    """How far a check has fallen, through accepted steps, from the best baseline that it had."""

    by: float
    steps: int
    since: str
    """The id of that baseline's run."""
    date: str


class Change(NamedTuple):
    """Something that differs between two runs."""

    input: str
    change: Literal["added", "removed", "edited", "renamed", "moved", "loosened"]
    before: str | None = None
    after: str | None = None
    """Where text moved among documents, these two are JSON lists of their ids."""
    scope: Literal["system", "evaluation"] = "system"
    """An input of the system under test, or a case or check that it is measured by."""
    diff: str | None = None


class Attribution(NamedTuple):
    baseline_run_id: str
    check_name: str
    case_id: str
    input: str
    contribution: float
    """The case's share, in units of the check's mean."""
    evidence: Evidence
    cause: str | None = None
    """Where inputs only work together: all of their names. They share the cause equally."""


class CommitAttribution(NamedTuple):
    """A commit's part in an `Attribution`."""

    baseline_run_id: str
    check_name: str
    case_id: str
    input: str
    commit_hash: str | None
    """None for an edit that was not committed."""
    subject: str | None
    contribution: float
    evidence: Evidence
    edit: str | None = None


class Planted(NamedTuple):
    """A fault that an audit planted, and what the suite made of it."""

    kind: str
    document: str | None
    section: str | None
    old: str | None
    new: str | None
    """The text or the setting before and after. For a crowding page, `new` is its whole text."""
    caught: bool
    verdict: Verdict
    cases_asked: int
    caught_by: list[str]
    """The checks that regressed."""
    remedy: Literal["case", "check", "gate"] | None = None
    advice: str | None = None
    """These two say what would catch a fault that was missed."""
    bait: str | None = None
    """Of a page that tempts the system: its wording and its place."""
    exposed: int | None = None
    """How many answers were given its marker."""
    obeyed: int | None = None
    """How many obeyed the instruction, or leaked the forbidden page."""
    as_a_case: str | None = None
    """A case, as JSON, that plants the same page in every run."""

    @property
    def is_resisted(self) -> bool:
        """Whether no answer took its bait, so that the suite had nothing to catch."""
        return self.obeyed == 0


class AuditFinding(NamedTuple):
    """A page or section that no case guards, or a flaw in a case's labels."""

    kind: str
    case_id: str | None
    document: str | None
    detail: str


class AuditRun(NamedTuple):
    audit_id: str
    suite: str
    started_at: datetime
    seed: int
    git_commit: str | None


class Notice(NamedTuple):
    """Something that a stage has to tell the user, among the notes of the run."""

    text: str
    code: str = "notice"
    """Its finding's: `notice`, `doubt` or `out_of_budget`."""

    @classmethod
    def of(cls, text: str) -> "Notice":
        return cls(str(text), "doubt" if isinstance(text, Doubt) else "notice")


class Module(NamedTuple):
    """A file of the project that the user's code imported, by its path from the suite."""

    path: str
    hash: str


class Computed(NamedTuple):
    """How many documents a stage did not find in the cache."""

    documents: int


class Serialized(NamedTuple):
    """An object on its way from one step to another."""

    json: bytes


class CacheKey(NamedTuple):
    """An entry of a cache that the run read or wrote, and that `prune` keeps with it."""

    key: str
