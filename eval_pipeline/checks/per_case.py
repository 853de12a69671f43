"""The checks that cases have of their own. Those of one name are one check of the run."""

from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr

from eval_pipeline.checks.attempts import Attempt, Reported
from eval_pipeline.checks.base import Check, Import, Outcome, Reading, Scale
from eval_pipeline.checks.catalogue import parse_check, validated
from eval_pipeline.checks.composite import Composite
from eval_pipeline.checks.python import prepared
from eval_pipeline.checks.rows import GateMode
from eval_pipeline.datasets.cases import GATING, Case
from eval_pipeline.errors import InputError
from eval_pipeline.judges.base import JudgeChoice
from eval_pipeline.targets.code import Code


class PerCase(Check):
    """Its options are each case's, and so count among that case's labels."""

    _by_case: dict[str, Check] = PrivateAttr()

    @classmethod
    def of(cls, by_case: dict[str, Check]) -> "PerCase":
        first = next(iter(by_case.values()))
        whole = cls.model_construct(**{key: getattr(first, key) for key in Check.model_fields})
        whole._by_case = by_case
        return whole

    @cached_property
    def _first(self) -> Check:
        return next(iter(self._by_case.values()))

    def of_case(self, case: Case) -> Check:
        return self._by_case[case.id]

    def covers(self, case: Case) -> bool:
        return case.id in self._by_case and not case.is_outdated

    def lacks(self, case: Case) -> str | None:
        return self._by_case[case.id].lacks(case)

    def score(self, attempt: Attempt) -> Outcome:
        own = self._by_case[attempt.case.id]
        blind = own.blind(attempt.reported)
        return Outcome(None, blind) if blind else own.score(attempt)

    def blind(self, reported: Reported) -> str | None:
        return None

    def prepared(self, load: Import) -> "PerCase":
        return PerCase.of({id: check.prepared(load) for id, check in self._by_case.items()})

    def loaded(self) -> dict[str, str]:
        """Its identity names no case's check, so the source of their functions is given here."""
        found: dict[str, str] = {}
        for check in {
            check.code[0]: check for check in self._by_case.values() if check.code
        }.values():
            call = check.code[0]
            found |= check.loaded()
            found[f"code:{call.path.name}:{call.name}"] = check.identity("")["source"]
        return found

    def identity(self, judge: str, folder: Path | None = None) -> dict[str, Any]:
        return {"type": self.type, "per_case": True, **self._first.scored_by(judge)}

    @cached_property
    def reads(self) -> Set[Reading]:
        return {"labels", *(each for check in self._by_case.values() for each in check.reads)}

    @property
    def code(self) -> list[Code]:
        return [code for check in self._by_case.values() for code in check.code]

    @property
    def judges(self) -> list[JudgeChoice | None]:
        return self._first.judges

    def judged_by(self, judge: JudgeChoice) -> "PerCase":
        return PerCase.of({id: check.judged_by(judge) for id, check in self._by_case.items()})

    def under(self, judge: JudgeChoice) -> "PerCase":
        return PerCase.of({id: check.under(judge) for id, check in self._by_case.items()})

    @property
    def needs_model_judge(self) -> bool:
        return self._first.needs_model_judge

    def can_be_judged_by(self, judge: JudgeChoice) -> bool:
        return self._first.can_be_judged_by(judge)

    @property
    def scale(self) -> Scale:
        return self._first.scale

    @property
    def gate_mode(self) -> GateMode:
        return self._first.gate_mode

    @property
    def allowed_drop(self) -> float:
        return self._first.allowed_drop

    @property
    def slack(self) -> float:
        return self._first.slack

    @property
    def guards_pages(self) -> bool:
        return self._first.guards_pages

    @property
    def forbids(self) -> bool:
        return self._first.forbids

    @property
    def forbidden_sources(self) -> Sequence[str]:
        return [label for check in self._by_case.values() for label in check.forbidden_sources]


def own_checks(cases: Iterable[Case], folder: Path) -> dict[str, Check]:
    """By name. The cases are those of a run, whose checks have been `named`."""
    by_name: dict[str, dict[str, Check]] = {}
    for case in cases:
        for entry in case.checks:
            by_name.setdefault(entry["name"], {})[case.id] = parse_check(entry, folder)
    return {name: PerCase.of(by_case) for name, by_case in by_name.items()}


def named(
    cases: list[Case], places: Mapping[str, str], taken: Iterable[str], folder: Path
) -> list[Case]:
    """The cases, with each of their checks validated and under its name in the run.

    Checks of one name must be judged and gated alike. One without a name that is not gets a number.
    """
    problems: list[str] = []
    context = {"folder": folder, "must_exist": True}
    kinds: dict[str, object] = dict.fromkeys(taken)
    found: list[tuple[Case, Check]] = []
    for case in (case for case in cases if not case.suspended):
        for entry in case.checks:
            check = validated(entry, places[case.id], context, problems)
            if check and (check.tags or isinstance(check, Composite)):
                what = "a check with tags" if check.tags else check.type
                problems.append(f"{places[case.id]}: checks: {what} belongs in the suite.")
            elif check:
                found.append((case, check))
    with prepared([check for _, check in found]) as ready:
        found = [(case, check) for (case, _), check in zip(found, ready, strict=True)]
    entries: dict[str, dict[str, Any]] = {case.id: {} for case in cases}
    for case, check in sorted(found, key=lambda each: each[1].name is None):
        gating = (getattr(check, key, None) for key in sorted(GATING))
        kind = check.type, check.scale, check.judges, *gating
        names = chain([check.label], (f"{check.label}#{number}" for number in count(2)))
        name = next(n for n in names if n not in entries[case.id] and kinds.get(n, kind) == kind)
        if check.name not in (None, name):
            problems.append(
                f'{places[case.id]}: checks: "{check.name}" is also the name of a check of the '
                "suite or this case, or of one with another type, judge or gate. Rename it."
            )
        kinds[name] = kind
        options = check.model_dump(mode="json", exclude_defaults=True, context=context)
        entries[case.id][name] = {"type": check.type, **options, "name": name}
    if problems:
        raise InputError(*problems)
    return [
        case.model_copy(update={"checks": [*entries[case.id].values()]}) if case.checks else case
        for case in cases
    ]
