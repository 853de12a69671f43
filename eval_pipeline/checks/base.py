"""What every check is: options, one scoring method, and how it gates."""

from collections.abc import Mapping, Sequence, Set
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from eval_pipeline.datasets.cases import Case
from eval_pipeline.judges.claims import Claim, Judge
from eval_pipeline.options import Number, Options, Text, problem_at
from eval_pipeline.targets.rows import Retrieval
from eval_pipeline.text.citations import without_citations

EPSILON = 1e-9
"""Scores closer than this are equal, so that 0.8 - 0.7 is not beyond a tolerance of 0.1."""

GateMode = Literal["case", "mean", "off"]
Reading = Literal["labels", "answer", "passages", "pages", "usage"]
"""What a check may read beyond the question and the retrieved ids. `usage` is cost and latency."""
CHECK_TYPES: dict[str, type["Check"]] = {}


class Reported(NamedTuple):
    """What the target tells at all. A check that reads anything else is skipped."""

    answer: bool = True
    retrieval: bool = True
    source_ids: bool = True


class Attempt(NamedTuple):
    """One answer to one case, with all that a check may read."""

    case: Case
    answer: str
    retrieved: Sequence[Retrieval]
    documents: Mapping[str, str]
    """The text of each document, by id."""
    judge: Judge
    reported: Reported = Reported()
    cost_usd: float | None = None
    latency_ms: float | None = None

    @property
    def uncited_answer(self) -> str:
        return without_citations(
            self.answer, {hit.source_id for hit in self.retrieved if hit.source_id}
        )


class Outcome(NamedTuple):
    score: float | None
    """None when the check does not apply; `reason` then says why."""
    reason: str | None = None
    claims: Sequence[Claim] = ()


def reaches(score: float, bar: float) -> bool:
    return score >= bar - EPSILON


class Check(Options):
    """A subclass with a default for `type` is in the catalogue. Its own fields are its identity.

    Scores run from 0 to 1, and higher is better.
    """

    type: str
    name: Text | None = Field(default=None, min_length=1)
    threshold: Number | None = Field(default=None, ge=0, le=1)
    tolerance: Number | None = Field(default=None, ge=0)
    gate: Annotated[GateMode | None, BeforeValidator(lambda v: "off" if v is False else v)] = None
    floor: Number | None = Field(default=None, ge=0, le=1)

    judged: ClassVar[bool] = False
    needs_model_judge: ClassVar[bool] = False
    mean_tolerance: ClassVar[float] = 0.02

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if isinstance(type_name := cls.model_fields["type"].default, str):
            CHECK_TYPES[type_name] = cls

    def score(self, attempt: Attempt) -> Outcome:
        """Called only for a case that `lacks` nothing."""
        raise NotImplementedError

    def lacks(self, case: Case) -> str | None:
        """The label that this check needs and the case does not have, if any."""
        return None

    def blind(self, reported: Reported) -> str | None:
        """Why the target gives this check nothing to read, if that is so."""
        return None if reported.answer else "the target gives no answer"

    @property
    def reads(self) -> Set[Reading]:
        """The less it is, the more often a baseline file holds enough to be scored again."""
        return {"labels", "answer", "passages", "pages", "usage"}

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
        return self.mean_tolerance if self.gate_mode == "mean" else 0.0

    def identity(self, judge: str) -> dict[str, Any]:
        """What decides its scores. Defaults are left out, so a new option redefines nothing."""
        gating = set(Check.model_fields)
        options = self.model_dump(mode="json", exclude=gating, exclude_defaults=True)
        return {"type": self.type, **options, **({"judge": judge} if self.judged else {})}

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.floor == 0:
            raise problem_at("floor", "no mean is below 0, so this cannot fail. Raise it.")
        if self.threshold == 0:
            raise problem_at(
                "threshold",
                "every score reaches 0, so this cannot fail. Raise it, or set gate: off.",
            )
        flips = self.gate_mode == "case" and self.threshold is not None
        if self.gate_mode != "off" and self.allowed_drop >= 1 and not (flips or self.floor):
            raise problem_at(
                "tolerance",
                "scores run from 0 to 1, so this cannot fail. Lower it, or set gate: off.",
            )
        return self
