"""What every check is: options, one scoring method, and how it gates."""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from eval_pipeline.checks.attempts import Attempt, Reported
from eval_pipeline.checks.rows import GateMode, Score, Statistic, Unit
from eval_pipeline.datasets.cases import GATING, Case
from eval_pipeline.judges.base import Claim, Grade, JudgeChoice
from eval_pipeline.judges.catalogue import JudgeOption
from eval_pipeline.judges.offline.choice import OFFLINE
from eval_pipeline.options import Number, Options, Text, Texts, problem_at
from eval_pipeline.targets.code import Code, Imported
from eval_pipeline.text.answers import without_thinking
from eval_pipeline.text.citations import cited

Reading = Literal[
    "labels",
    "answer",
    "passages",
    "pages",
    "usage",
    "index",
    "citations",
    "tool_calls",
    "reranked",
    "prompt_context",
    "abstained",
    "task_success",
    "verified_claims",
    "candidates",
    "baseline",
]
"""What a check may read beyond the question and the retrieved ids. `usage` is cost and latency,
`index` is every chunk, `baseline` its answers, and those between are fields of a reply."""
CHECK_TYPES: dict[str, type["Check"]] = {}
CONTEXT: Set[Reading] = {"passages", "reranked", "prompt_context"}

Import = Callable[[Code], Imported]


class ScoringError(Exception):
    """Its message is the reason of an error row."""


class Outcome(NamedTuple):
    score: float | None
    """None when the check does not apply; `reason` then says why."""
    reason: str | None = None
    claims: Sequence[Claim] = ()
    no_claim: bool | None = None
    unsure: bool = False
    """Whether it fell short only by what the judge cannot tell."""

    @classmethod
    def of(cls, grade: Grade) -> "Outcome":
        return cls(grade.score, grade.reason, unsure=grade.unsure)


_PASSED = Outcome(1.0)
NO_CLAIM = Outcome(None, "the answer makes no claim", no_claim=True)


class Scale(NamedTuple):
    """What a check's scores are."""

    lower_is_better: bool = False
    unit: Unit | None = None
    statistic: Statistic = "mean"
    low: float = 0
    high: float = 1

    def __str__(self) -> str:
        unbounded = self.high == math.inf
        return f"from {self.low:g} up" if unbounded else f"from {self.low:g} to {self.high:g}"


def _off(value: object) -> object:
    return "off" if value is False else value


class Check(Options):
    """A subclass with a default for `type` is in the catalogue. Its options are its identity.

    Its docstring and the descriptions of its fields are its entry in the reference.
    """

    type: str
    name: Text | None = Field(default=None, min_length=1, description="By default, its type.")
    tags: Texts = Field(default_factory=list, description="Only cases with one of these tags.")
    threshold: Number | None = Field(
        default=None, description="The worst score of a case that passes."
    )
    tolerance: Number | None = Field(
        default=None, ge=0, description="By how much it may get worse."
    )
    gate: Annotated[
        GateMode | None,
        BeforeValidator(_off, json_schema_input_type=GateMode | Literal[False] | None),
    ] = Field(
        default=None, description="Whether any failure gates, each case, their mean, or nothing."
    )
    floor: Number | None = Field(
        default=None, description="The worst mean that passes, baseline or not."
    )

    version: ClassVar[int] = 1
    """Raise it with any correction that can move a score. The baseline is then scored again."""
    mean_tolerance: ClassVar[float] = 0.02
    needs: ClassVar[str | None] = None
    """The field of a case without which it is skipped."""
    reading: ClassVar[Set[Reading]] = {"labels", "answer"}
    finds_stale_text: ClassVar[bool] = False
    """If so, it also scores a drafted case whose labels an edit has outdated."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if isinstance(type_name := cls.model_fields["type"].default, str):
            CHECK_TYPES.setdefault(type_name, cls)

    def score(self, attempt: Attempt) -> Outcome:
        """Called only for a case that `lacks` nothing."""
        raise NotImplementedError

    def covers(self, case: Case) -> bool:
        """A case that it does not cover gets no row from it."""
        if case.is_outdated and not self.finds_stale_text:
            return False
        return not self.tags or any(tag in case.tags for tag in self.tags)

    def lacks(self, case: Case) -> str | None:
        """The label that this check needs and the case does not have, if any."""
        return self.needs if self.needs and not getattr(case, self.needs) else None

    def blind(self, reported: Reported) -> str | None:
        """Why the target gives this check nothing to read, if that is so."""
        return None if reported.answer else "the target gives no answer"

    def prepared(self, load: Import) -> Self:
        """With any code of the user's loaded, and named in its identity."""
        return self

    @property
    def parts(self) -> Sequence["Check"]:
        """The checks whose scores it is made of. One with any is scored by `combine`."""
        return ()

    def combine(self, case: Case, scores: Mapping[str, Score]) -> Outcome:
        """`scores` are by name, and none is an error. A part with no score is left out."""
        raise NotImplementedError

    def among(self, checks: Mapping[str, "Check"]) -> Self:
        """With its `parts` found among the suite's checks. Raises ValueError."""
        return self

    def without_judge(self) -> "Check | None":
        """What `--no-judge` leaves of it."""
        return None if self.judged else self

    @property
    def reads(self) -> Set[Reading]:
        """The less it is, the more often a baseline file holds enough to be scored again."""
        return self.reading

    @property
    def only_ranks(self) -> bool:
        """Whether it looks at what was retrieved, and at nothing after that."""
        return self.reads <= {"labels", "pages", "index", *CONTEXT}

    @property
    def heeds_refusals(self) -> bool:
        return "abstained" in self.reads or (self.judged and not self.needs_model_judge)

    @property
    def names_sources(self) -> bool:
        """Whether its score may depend on which document a name is taken for."""
        return self.only_ranks or bool(self.reads & {"pages", *CONTEXT})

    @property
    def judges(self) -> list[JudgeChoice | None]:
        """Those of itself or its parts. None stands for the suite's."""
        return [judge for part in self.parts for judge in part.judges]

    @property
    def judged(self) -> bool:
        return bool(self.judges)

    def judged_by(self, judge: JudgeChoice) -> Self:
        """With that as its own judge, if it takes one."""
        return self

    def under(self, judge: JudgeChoice) -> Self:
        """Return it with the defaults that it has in a suite of that judge."""
        return self

    @property
    def needs_model_judge(self) -> bool:
        return False

    def can_be_judged_by(self, judge: JudgeChoice) -> bool:
        return judge.grades or not self.needs_model_judge

    @property
    def code(self) -> list[Code]:
        """The user's own, which scoring runs."""
        return [code for part in self.parts for code in part.code]

    @property
    def scale(self) -> Scale:
        return Scale()

    @property
    def label(self) -> str:
        return self.name or self.type

    @property
    def gate_mode(self) -> GateMode:
        return self.gate or ("mean" if self.threshold is None else "case")

    @property
    def allowed_drop(self) -> float:
        if self.tolerance is not None:
            return self.tolerance
        return self.mean_tolerance if self.gate_mode == "mean" or self.scale.unit else 0.0

    @property
    def slack(self) -> float:
        return 0.0

    @property
    def guards_pages(self) -> bool:
        return False

    @property
    def forbids(self) -> bool:
        return False

    @property
    def forbidden_sources(self) -> Sequence[str]:
        """The sources that its own options forbid."""
        return ()

    def identity(self, judge: str, folder: Path | None = None) -> dict[str, Any]:
        """What decides its scores. Defaults are left out, so a new option redefines nothing."""
        options = self.model_dump(
            mode="json",
            exclude={"type", "name", *GATING},
            exclude_defaults=True,
            context={"folder": folder},
        )
        if parts := self.parts:
            options["parts"] = {part.label: part.identity(judge, folder) for part in parts}
        return {"type": self.type, **options, **self.scored_by(judge)}

    def loaded(self) -> dict[str, str]:
        """What its scores have rested on that its identity could not tell beforehand."""
        return {}

    def scored_by(self, judge: str) -> dict[str, Any]:
        """The part of its identity that a release of ours may change."""
        scoring = {"scoring": self.version} if self.version > 1 else {}
        return {**scoring, **({"judge": judge} if self.judged else {})}

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        scale = self.scale
        worst, mend = (scale.high, "Lower") if scale.lower_is_better else (scale.low, "Raise")
        for key, bar in (("threshold", self.threshold), ("floor", self.floor)):
            if bar is not None and not scale.low <= bar <= scale.high:
                raise problem_at(key, f"scores run {scale}; found {bar:g}.")
            if bar == worst:
                raise problem_at(
                    key,
                    f"no score is worse than {bar:g}, so this cannot fail. {mend} it, or "
                    + ("remove it." if key == "floor" else "set gate: off."),
                )
        if self.gate == "always" and self.threshold is None:
            raise problem_at("gate", "always fails on a failing sample, so it needs a threshold.")
        flips = self.gate_mode in ("case", "always") and self.threshold is not None
        held = self.gate_mode == "off" or flips or self.floor is not None
        if not held and self.allowed_drop >= scale.high - scale.low:
            raise problem_at(
                "tolerance",
                f"scores run {scale}, so this cannot fail. Lower it, or set gate: off.",
            )
        return self


class OfWhatIsSaid(Check):
    """It reads what the answer says, and so not its thinking."""

    literal: bool | None = Field(
        default=None, description="Compare the text just as it is written."
    )

    version: ClassVar[int] = 3

    def is_literal(self, attempt: Attempt) -> bool:
        """By default rag-titan's records are, so that they give that tool's own numbers."""
        return bool(attempt.reply.sparse if self.literal is None else self.literal)

    def written(self, attempt: Attempt) -> str:
        """The answer with its markup and citations."""
        return attempt.answer if self.is_literal(attempt) else without_thinking(attempt.answer)

    def said(self, attempt: Attempt) -> str:
        return cited(attempt.answer)[0] if self.is_literal(attempt) else attempt.parsed.text


class Judged(Check):
    judge: JudgeOption | None = Field(default=None, description="By default, the suite's.")

    @property
    def judges(self) -> list[JudgeChoice | None]:
        return [self.judge]

    def judged_by(self, judge: JudgeChoice) -> Self:
        return self.model_copy(update={"judge": judge})

    def scored_by(self, judge: str) -> dict[str, Any]:
        return super().scored_by(self.judge.identity if self.judge else judge)


class ByWordsFirst(Judged):
    """Words score it, unless it has a judge. A suite's judge is its own only if that is free."""

    judge: JudgeOption | None = Field(
        default=None,
        description="For what words cannot settle. By default the suite's, if it is `local`.",
    )

    @property
    def judges(self) -> list[JudgeChoice | None]:
        return [self.judge] if self.judge else []

    def under(self, judge: JudgeChoice) -> Self:
        is_for_it = judge.reads_meaning and not judge.cost and not self.judge
        return self.judged_by(judge) if is_for_it else self

    def without_judge(self) -> "Check | None":
        return self.judged_by(OFFLINE) if self.judge else self

    def can_be_judged_by(self, judge: JudgeChoice) -> bool:
        return judge.reads_meaning or judge == OFFLINE


class PassOrFail(Check):
    threshold: Number | None = 1.0

    def fault(self, attempt: Attempt) -> str | None:
        """What is wrong, if anything."""
        raise NotImplementedError

    def score(self, attempt: Attempt) -> Outcome:
        fault = self.fault(attempt)
        return Outcome(0.0, fault) if fault else _PASSED


class Never(PassOrFail):
    """A check of what must never happen, whose gate is `always` unless the suite gives another."""

    @property
    def gate_mode(self) -> GateMode:
        return self.gate or ("mean" if self.threshold is None else "always")

    @property
    def forbids(self) -> bool:
        return True
