"""A suite: what to evaluate, on which cases, by which checks."""

import copy
import json
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Unpack

from pathspec import GitIgnoreSpec
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
)

from eval_pipeline.checks.base import Check
from eval_pipeline.checks.per_case import PerCase, own_checks
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.columns import Columns
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.entries import Source
from eval_pipeline.datasets.inputs import FILE
from eval_pipeline.datasets.rows import LISTED
from eval_pipeline.datasets.source_names import Whereabouts
from eval_pipeline.errors import InputError
from eval_pipeline.files.hashes import hash_file, hash_text
from eval_pipeline.files.json import each_text
from eval_pipeline.files.text import shown
from eval_pipeline.files.writing import rewriting_in
from eval_pipeline.judges.base import JudgeChoice
from eval_pipeline.judges.catalogue import JudgeOption
from eval_pipeline.judges.offline.choice import OFFLINE
from eval_pipeline.llm.ledger import Cost
from eval_pipeline.llm.options import ModelOptions, Price
from eval_pipeline.llm.provider import secrets_of
from eval_pipeline.options import (
    InputPath,
    Integer,
    Number,
    Options,
    OutputPath,
    Text,
    Texts,
    dump_path,
    existing_path,
    explain,
    listed,
    portable_path,
    resolve_path,
)
from eval_pipeline.runtime.credentials import in_text, is_distinctive
from eval_pipeline.runtime.redaction import shown_text
from eval_pipeline.suite.locating import DEFAULT_STORE, is_in_memory, is_python, split_address
from eval_pipeline.suite.parts import parse_checks, parse_target
from eval_pipeline.suite.python_keys import Keys, Origin, StrPath
from eval_pipeline.suite.traffic import TrafficOption, has_no_password
from eval_pipeline.suite.watch import Watch
from eval_pipeline.targets.adapters import beside
from eval_pipeline.targets.base import Target
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.setup import Conventions
from eval_pipeline.text.words import words

DEFAULT_ALPHA = 0.05
ADVISED_SAMPLES = 3
"""For a system whose answers vary."""


def _fit_for_a_file(name: str) -> str:
    if not re.fullmatch(r'[^.\s\\/:*?"<>|][^\\/:*?"<>|\x00-\x1f]{0,59}', name):
        raise ValueError(
            "it names the baseline file, so keep it to 60 characters, start it with a letter "
            'or digit, and leave out \\ / : * ? " < > |.'
        )
    return name


def _not_two(samples: int) -> int:
    if samples == 2:
        raise ValueError(
            "two samples are too few to tell a change from noise. Use 1, or 3 or more."
        )
    return samples


def _valid_patterns(patterns: list[str]) -> list[str]:
    patterns = [pattern.removeprefix("./") for pattern in patterns]
    GitIgnoreSpec.from_lines(patterns)
    return patterns


Patterns = Annotated[Texts, AfterValidator(_valid_patterns)]


def _groups_cases(field: str) -> str:
    if not re.fullmatch(r"tags|expected_sources|vars\..+", field):
        raise ValueError(
            f'"{field}" does not group cases. Use tags, expected_sources or vars.NAME.'
        )
    return field


def _is_a_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(?:/[^?#]*)?", url):
        raise ValueError("must be the address of the corpus, such as https://docs.example.com/.")
    return url


def _have_words(phrases: list[str]) -> list[str]:
    if not all(map(words, phrases)):
        raise ValueError("each phrase needs a word in it. They are plain text, and no patterns.")
    return phrases


class Gate(Options):
    max_errors: Integer = Field(default=0, ge=0)
    alpha: Number = Field(default=DEFAULT_ALPHA, ge=0.001, le=0.5)
    cluster_by: Annotated[Text, AfterValidator(_groups_cases)] | None = None


class Baseline(Options):
    answers: bool = True


def _case_path(value: object, info: ValidationInfo) -> Path:
    path = resolve_path(value, info)
    return path if path in LISTED else existing_path(value, info)


CasePaths = Annotated[
    list[
        Annotated[
            Path, PlainValidator(_case_path, json_schema_input_type=str), PlainSerializer(dump_path)
        ]
    ],
    BeforeValidator(listed, json_schema_input_type=list[str] | str | None),
]


class Suite(Options):
    name: Annotated[Text, AfterValidator(_fit_for_a_file)]
    corpus: InputPath | None = None
    include: Patterns = Field(default_factory=list)
    exclude: Patterns = Field(default_factory=list)
    base_url: Annotated[Text, AfterValidator(_is_a_url)] | None = None
    cases: CasePaths = Field(min_length=1)
    columns: Columns = Field(default_factory=dict)
    sheet: Text | None = None
    qrels: InputPath | None = None
    store: OutputPath | None = None
    remote: Annotated[Text, AfterValidator(has_no_password)] | None = None
    traffic: TrafficOption = None
    target: SerializeAsAny[Target] = Field(default_factory=EngineOptions)
    judge: JudgeOption = Field(default=OFFLINE.keyword, validate_default=True)
    samples: Annotated[Integer, AfterValidator(_not_two)] = Field(default=1, ge=1, le=1000)
    concurrency: Integer = Field(default=8, ge=1, le=1024)
    shards: Integer = Field(default=1, ge=1, le=1024)
    budget_usd: Number | None = Field(default=None, ge=0)
    prices: dict[str, Price] = Field(default_factory=dict)
    checks: list[SerializeAsAny[Check]] = Field(default_factory=list)
    refusals: Annotated[Texts, AfterValidator(_have_words)] = Field(default_factory=list)
    gate: Gate = Field(default_factory=Gate)
    baseline: Baseline = Field(default_factory=Baseline)
    watch: Watch = Field(default_factory=Watch)

    _address: Path = PrivateAttr()
    _overrides: Sequence[str] = PrivateAttr(())
    _origin: Origin | None = PrivateAttr(None)

    def __init__(
        self, *, name: str, cases: StrPath | Iterable[object], **keys: Unpack[Keys]
    ) -> None:
        """Take the keys of a suite file. Bad input raises `InputError`.

        `cases` may also be a list of `Case`, or a frame. The target, a check or the judge may be a
        function or an object. Paths are relative to the file that makes the suite.
        """
        origin = Origin({"name": name, "cases": cases, **keys}, sys._getframe(1))
        self.__setstate__(self.parsed(origin.data, origin.file).__getstate__())
        origin.fields = {key: copy.copy(value) for key, value in self}
        self._origin = origin

    # Otherwise pydantic would send a file's data through it too.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def keys(cls) -> list[str]:
        return [*super().keys(), "extends"]

    @classmethod
    def at(
        cls, file: Path, data: dict[str, Any], context: dict[str, Any], overrides: Sequence[str]
    ) -> "Suite":
        suite = cls.model_validate(data, context=context)
        suite._address, suite._overrides = file, overrides
        checks = {check.label: check.under(suite.judge) for check in suite.checks}
        is_whole = all(part.label in checks for check in suite.checks for part in check.parts)
        return suite.with_checks(
            c.among(checks) if is_whole and c.parts else c for c in checks.values()
        )

    @classmethod
    def parsed(
        cls,
        data: dict[str, Any],
        file: Path,
        overrides: Sequence[str] = (),
        *,
        to_run: bool = False,
    ) -> "Suite":
        """Validate a suite's data, and raise all its mistakes at once."""
        place = shown(split_address(file)[0])
        context = {"folder": file.parent, "must_exist": to_run}
        given = {key: value for key, value in data.items() if value is not None}
        if "qrels" in given and "cases" not in given:
            given["cases"] = given.pop("qrels")
        nested: list[str] = []
        target = parse_target(data, place, context, nested)
        parsed = {
            "target": target or EngineOptions(),
            "checks": parse_checks(data, place, context, nested),
        }
        problems: list[str] = []
        try:
            suite = cls.at(file, given | parsed, context, overrides)
        except ValidationError as error:
            problems += explain(error, cls, data, place)
        if target and target.needs_corpus and "corpus" not in given:
            problems.append(
                f'{place}: the key "corpus" is missing. Name the folder of your documents.'
            )
        if problems or nested:
            raise InputError(*problems, *nested)
        return suite

    @property
    def overrides(self) -> Sequence[str]:
        """What `--set` made of its file."""
        return self._overrides

    @property
    def file(self) -> Path:
        return split_address(self._address)[0]

    @property
    def address(self) -> Path:
        """What `--suite` takes for it: its file or, in Python, `evals.py:suite`."""
        return self._address

    @property
    def origin(self) -> Origin | None:
        """It is set only where `Suite(...)` made this very object."""
        return self._origin

    @property
    def objects(self) -> SimpleNamespace:
        """The user's objects, so that one with no name is found as `suite.objects.NAME`."""
        return SimpleNamespace(**(self._origin.objects if self._origin else {}))

    def require_importable(self, by: str) -> None:
        """Refuse a suite that no other process can load."""
        if is_in_memory(self._address):
            raise InputError(
                f'{by} needs a second process, which cannot import the suite "{self.name}": it is '
                f"only in this one's memory ({shown(self.file)}). Make it a top-level name of a "
                "module, such as evals.py, and import it from there."
            )

    @property
    def folder(self) -> Path:
        return self._address.parent

    @property
    def case_source(self) -> Source:
        return Source(self.cases, self.columns, self.sheet, () if self.target.live else beside.KEYS)

    @property
    def case_files(self) -> list[Path]:
        """The files that hold its cases, among which may be a Python suite's own."""
        return [split_address(path)[0] for path in self.cases]

    @property
    def whereabouts(self) -> Whereabouts:
        return Whereabouts(self.corpus, self.folder, self.base_url)

    @property
    def conventions(self) -> Conventions:
        forbidden = {label: None for check in self.checks for label in check.forbidden_sources}
        return Conventions(self.whereabouts, tuple(self.refusals), tuple(forbidden))

    @property
    def store_path(self) -> Path:
        return self.store or self.folder / DEFAULT_STORE

    @property
    def baseline_path(self) -> Path:
        return self.folder / "baselines" / f"{self.name}.jsonl"

    @property
    def judge_in_use(self) -> JudgeChoice:
        """A model that no check needs is never opened."""
        return self.judge if any(None in check.judges for check in self.checks) else OFFLINE

    @property
    def judges(self) -> list[JudgeChoice]:
        """Each that some check is scored by."""
        found = [own or self.judge for check in self.checks for own in check.judges]
        return [each for at, each in enumerate(found) if each not in found[:at]]

    @property
    def judging_cost(self) -> Cost:
        return max((judge.cost for judge in self.judges), default=Cost.FREE)

    def with_judges_prepared(self) -> "Suite":
        """With the identity of each judge that is in use fixed, whatever is edited later."""

        def prepared(check: Check) -> Check:
            own = None if check.parts else next(iter(check.judges), None)
            return check.judged_by(own.prepared()) if own else check

        checks = {check.label: prepared(check) for check in self.checks}
        judge = self.judge.prepared() if self.judge_in_use is self.judge else self.judge
        whole = self.with_checks(check.among(checks) for check in checks.values())
        return whole.model_copy(update={"judge": judge})

    @property
    def hosted_models(self) -> list[ModelOptions]:
        judges = (judge.hosted for judge in (self.judge, *self.judges))
        return [model for model in (self.target.hosted, *judges) if model]

    def finds_stale_text(self, case: Case) -> bool:
        return any(check.finds_stale_text and check.covers(case) for check in self.checks)

    def with_checks(self, checks: Iterable[Check]) -> "Suite":
        return self.model_copy(update={"checks": list(checks)})

    def with_checks_of(self, cases: Iterable[Case], left_out: Collection[str] = ()) -> "Suite":
        """With those that the cases of a run have of their own, too."""
        own = {n: check.under(self.judge) for n, check in own_checks(cases, self.folder).items()}
        return self.with_checks([*self.checks, *(own[n] for n in own if n not in left_out)])

    def file_input(self, path: Path) -> str:
        """The name under which a run records the file."""
        return FILE + portable_path(path, self.folder)

    def file_of(self, document: Document) -> Path | None:
        """None for a line of a BEIR file."""
        return self.corpus.resolve() / document.path if self.corpus and document.path else None

    @property
    def own_files(self) -> list[Path]:
        """The files and folders that say how the system is measured, and are no part of it."""
        # A Python suite that has the system's code in it is a part of the system too.
        named = json.dumps(self.portable()["target"]) if is_python(self.file) else ""
        file = None if f'"{json.dumps(self.file.name)[1:-1]}:' in named else self.file
        paths = (file, self.store_path, self.baseline_path.parent, *self.cases, self.qrels)
        return [path.resolve() for path in (*paths, self.traffic_path) if path]

    @property
    def traffic_path(self) -> Path | None:
        """The traffic's file or folder, if it is on this machine and holds nothing else."""
        path = self.traffic.path if self.traffic else None
        others = filter(None, (self.folder, self.corpus))
        is_own = isinstance(path, Path) and not any(each.is_relative_to(path) for each in others)
        return Path(path) if path and is_own else None

    @property
    def tables(self) -> list[Path]:
        """The files of cases, replies and traffic, which are no pages wherever they lie."""
        others = filter(None, [self.qrels, self.traffic_path])
        return [*self.cases, *others, *self.target.source_files(self.cases)]

    @property
    def rewritten_folders(self) -> list[Path]:
        """Where commands rewrite the suite file and the case files."""
        files = filter(None, (self.file, *self.cases, self.qrels))
        return [self.folder, *(file.resolve().parent for file in files)]

    def locked(self, *others: Path) -> AbstractContextManager[None]:
        """Hold this from reading the baseline, a case file or any of `others` to rewriting it."""
        return rewriting_in([*self.rewritten_folders, *(file.resolve().parent for file in others)])

    def has_file(self, input: str, hash: str) -> bool:
        """Whether the file that a run recorded under this name still has that hash."""
        try:
            return hash_file(self.folder / input.removeprefix(FILE)) == hash
        except InputError:
            return False

    @property
    def slug(self) -> str:
        """The name in the characters that Dagster allows."""
        slug = re.sub(r"[^a-z0-9]+", "_", self.name.lower()).strip("_")
        if slug and self.name.isascii():
            return slug
        return f"{slug or 'suite'}_{hash_text(self.name)[:6]}"

    def secrets(self) -> list[str]:
        """The secrets that the suite holds, or takes from the variables that it names."""
        found = self.target.secrets() + self.watch.secrets()
        found += (each for model in self.hosted_models for each in secrets_of(model))
        needles = [check.model_dump(mode="json") for check in self.checks]
        return [*found, *filter(is_distinctive, in_text(json.dumps(needles)))]

    def portable(self, *, secrets: bool = False) -> dict[str, Any]:
        """The suite as a file in its folder would spell it, with defaults, and secrets if asked."""
        written = self.with_checks(check for check in self.checks if not isinstance(check, PerCase))
        data = written.model_dump(mode="json", context={"folder": self.folder, "secrets": secrets})
        return data if secrets else data | {"checks": each_text(data["checks"], shown_text)}
