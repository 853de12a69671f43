"""The one place where a target is asked and its answers are scored."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

from eval_pipeline import notices
from eval_pipeline.checks.attempts import Attempts, attempts_of
from eval_pipeline.checks.base import Check
from eval_pipeline.checks.layout import Layout
from eval_pipeline.checks.rows import Score
from eval_pipeline.checks.scoring import score_all
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.planted import Planting, planting_of
from eval_pipeline.errors import InputError
from eval_pipeline.judges.base import JudgeChoice, Panel
from eval_pipeline.llm.ledger import Call, Purpose
from eval_pipeline.llm.model import Meter, Model, serving
from eval_pipeline.progress import Progress, watching
from eval_pipeline.runtime.calls import GIVE_UP_AFTER, Called, CallError, Policy, call_all
from eval_pipeline.runtime.delivery import Delivery
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.runtime.redaction import Redactor, without_secrets
from eval_pipeline.runtime.scratch import Scratch
from eval_pipeline.store.rows import Confirmation
from eval_pipeline.targets.app import as_from_the_checkout
from eval_pipeline.targets.base import Ask, Batching, Target
from eval_pipeline.targets.control import Control
from eval_pipeline.targets.reply import Asked, Reply
from eval_pipeline.targets.rows import Answer, Retrieval
from eval_pipeline.targets.setup import Setup

LONGEST_ERROR = 2000

Key = tuple[str, int]
"""A case's id and the number of a sample."""
Wanted = Mapping[Key, Sequence[Check]]
"""The checks by which each sample is to be scored."""


class Question(NamedTuple):
    case: Case
    sample: int


class _System(NamedTuple):
    """The target, as it is open."""

    planting: Planting
    ask: Ask
    scratch: Scratch | None
    delivery: Delivery | None


def _purpose(question: Question) -> Purpose:
    return Purpose("target", question.case.id, question.sample)


def _unstarted(error: str, case: Case) -> Reply:
    """Stand in for an app that does not start without its old index."""
    raise CallError(error)


def _undelivered(result: Asked, delivery: Delivery, redactor: Redactor) -> Asked:
    """Make an error of a reply from an app that may never have seen its planted pages."""
    error = redactor.error(delivery.why_not(result.error))[:LONGEST_ERROR]
    return Asked(result.case_id, result.sample, None, error, result.attempts)


class Evaluator(ExitStack):
    """Opens the target and the judges when each is first needed, and closes them on leaving.

    It knows nothing of staging or Dagster. Each call that it makes is entered in `meter`.
    """

    def __init__(
        self, target: Target, judge: JudgeChoice, meter: Meter, setup: Setup, concurrency: int
    ) -> None:
        super().__init__()
        self.target, self.meter, self.setup = target, meter, setup
        self._judge, self.concurrency = judge, concurrency
        self._system: _System | None = None
        self._opened, self._is_planted = ExitStack(), False

    def __exit__(self, *raised: Any) -> None:
        # An app may keep its index outside its copy, so its last build is of the true pages.
        if self._is_planted:
            with suppress(InputError):
                self._open(())
        super().__exit__(*raised)
        if type(error := raised[1]) is InputError:
            raise InputError(*map(without_secrets, error.problems)) from None

    @cached_property
    def panel(self) -> Panel:
        return self.enter_context(Panel(self._judge, self.meter))

    @cached_property
    def _model(self) -> Model | None:
        hosted = self.target.hosted
        model = hosted and Model(hosted, "target.llm", self.target.timeout, self.meter)
        return self.enter_context(closing(model)) if model else None

    def _open(self, planting: Planting) -> "_System":
        """Open the target with those pages planted. It is never open twice at once."""
        if self._system and self._system.planting == planting:
            return self._system
        setup, model = self.setup, self._model
        self._opened.close()
        self._system, self._opened = None, self.enter_context(ExitStack())
        if setup.planted and (planting or self._is_planted):
            self._is_planted = bool(planting)
            setup = setup.planted(planting)
        delivery = setup.delivery
        try:
            if delivery and delivery.failure:
                raise InputError(delivery.failure)
            ask = self._opened.enter_context(self.target.open(setup._replace(model=model)))
        except InputError as error:
            if not (delivery and delivery.left_out):
                raise
            delivery.observe()
            if delivery.has_arrived:
                raise
            ask = partial(_unstarted, str(error))
        self._system = _System(planting, ask, setup.scratch, delivery)
        return self._system

    def ask(
        self, questions: Sequence[Question], max_errors: int | None = None
    ) -> Iterator[tuple[Asked, bool]]:
        """Yield each result, without secrets, and whether the next one has already arrived.

        With `max_errors`, a target that fails more often than that before it first answers is
        taken to be down. The target is opened by this call, even if there is nothing to ask.
        """
        if not (self.setup.planted and any(each.case.planted_pages for each in questions)):
            return self._ask((), questions, max_errors)
        groups: dict[Planting, list[Question]] = {(): []}
        for question in questions:
            groups.setdefault(planting_of(question.case), []).append(question)
        asked = (self._ask(planting, own, max_errors) for planting, own in groups.items() if own)
        return chain.from_iterable(asked)

    def _ask(
        self, planting: Planting, questions: Sequence[Question], max_errors: int | None
    ) -> Iterator[tuple[Asked, bool]]:
        system = self._open(planting)
        results = self._results(system.ask, questions, max_errors)
        if not (system.delivery and questions):
            return results
        asked, redactor = [result for result, _ in results], Redactor(self.target.secrets())
        for reply in (each.reply for each in asked):
            system.delivery.observe(reply.model_dump_json() if reply else "")
        if any(each.reply and each.reply.retrieved is not None for each in asked):
            case, edited = questions[0].case, system.delivery.edited
            control = Control(self.setup.documents, planting, case, self._search, edited)
            own = (each for each in asked if each.case_id == case.id)
            system.delivery.settle(
                lambda: control.doubt([hit.source_id for hit in self._hits([*own])]),
                adds_a_page=control.adds_a_page,
            )
        if not system.delivery.has_arrived:
            asked = [_undelivered(each, system.delivery, redactor) for each in asked]
        return ((each, False) for each in asked)

    def _hits(self, results: list[Asked]) -> list[Retrieval]:
        with notices.collecting():
            return self.target.tables(results, self.setup)[1]

    def _search(self, planting: Planting, case: Case) -> list[Retrieval]:
        [(result, _)] = self._results(self._open(planting).ask, [Question(case, 0)], None)
        if result.error:
            raise InputError(result.error)
        return self._hits([result])

    def _results(
        self, ask: Ask, questions: Sequence[Question], max_errors: int | None
    ) -> Iterator[tuple[Asked, bool]]:
        target, redactor = self.target, Redactor(self.target.secrets())
        limit = max_errors if target.live else None
        policy = Policy(
            concurrency=target.most_at_once(self.concurrency),
            timeout=target.timeout,
            retries=target.retries,
            give_up_after=None if limit is None else max(GIVE_UP_AFTER, limit + 1),
            describe=self.setup.modules.placed,
        )
        if target.cost:
            policy = policy._replace(room=self.meter.ledger.room)

        def put(some: Sequence[Question]) -> Iterator[Called[Question, Asked]]:
            if isinstance(ask, Batching):
                pool = ask.pool(policy, self._admitted, self._booked)
                return self._opened.enter_context(closing(call_all(some, pool, policy)))
            return self._opened.enter_context(
                closing(call_all(some, partial(self._put, ask), policy))
            )

        model = self._model
        calls = model.vetted(questions, put, _purpose, policy) if model else put(questions)
        return ((self._to_store(called, redactor), called.hurried) for called in calls)

    def is_outdated(self, result: Asked) -> bool:
        """Whether a fresh reply has named another model than the one that gave this result."""
        return bool(result.model and self._model and not self._model.served.counts(result.model))

    @no_collection()
    def attempts(
        self, answers: list[Answer], retrievals: list[Retrieval], layout: Layout | None = None
    ) -> Attempts:
        """Put each answer together with all that a check may read."""
        setup = self.setup
        return attempts_of(
            setup.cases,
            answers,
            retrievals,
            setup.documents,
            layout,
            setup.secrets,
            setup.conventions,
            setup.reported,
            ranks_last=self.target.ranks_last,
            accepted=setup.accepted,
        )

    def score(
        self, checks: Sequence[Check], attempts: Attempts, *, batch: bool = False
    ) -> list[Score]:
        return score_all(checks, attempts, self.panel, self.concurrency, batch=batch)

    def sample(
        self, wanted: Wanted, known: dict[Key, Asked] | None = None, max_errors: int | None = None
    ) -> list[Confirmation]:
        """Ask for these samples and score them, quietly. New results are added to `known`."""
        known = {} if known is None else known
        cases = {case.id: case for case in self.setup.cases}
        needed = [
            key
            for key, checks in wanted.items()
            if self.target.must_answer(only_ranks=all(check.only_ranks for check in checks))
        ]
        if missing := [Question(cases[id], n) for id, n in needed if (id, n) not in known]:
            known |= {result[:2]: result for result, _ in self.ask(missing, max_errors)}
        results = {key: Asked(*key, Reply()) for key in wanted} | {k: known[k] for k in needed}
        rows: list[Confirmation] = []
        with watching(Progress()), notices.collecting():
            answers, retrievals = self.target.tables(list(results.values()), self.setup)
            attempts, said = self.attempts(answers, retrievals), {a[:2]: a.answer for a in answers}
            for check in {c.label: c for checks in wanted.values() for c in checks}.values():
                keys = (key for key in wanted if any(c.label == check.label for c in wanted[key]))
                own = {key: attempts[key] for key in keys if check.covers(cases[key[0]])}
                scores = self.score([check], own) if own else []
                rows += (Confirmation(*r[:5], r.reason, said[r[:2]], r.unsure) for r in scores)
        return rows

    def _admitted(self, question: Question) -> Case:
        self.meter.ledger.admit()
        return question.case

    def _booked(self, question: Question, reply: Reply) -> Asked:
        """Enter in the ledger what the user's own system says that it used."""
        (case, sample), ledger = question, self.meter.ledger
        scratch = self._system and self._system.scratch
        told = reply.input_tokens, reply.output_tokens, reply.cost_usd
        if ledger.budget is not None or told != (None, None, None):
            ledger.add(Call("target", case.id, sample, None, None, False, *told))
        return Asked(case.id, sample, as_from_the_checkout(reply, scratch) if scratch else reply)

    def _put(self, ask: Ask, question: Question) -> Asked:
        if self.target.cost.is_unseen:
            return self._booked(question, ask(self._admitted(question)))
        case, sample = question
        with serving(_purpose(question)) as used:
            reply = ask(case)
        if not used:
            return Asked(case.id, sample, reply)
        [completion] = used
        facts = {"cost_usd": completion.cost_usd, "latency_ms": completion.latency_ms}
        if usage := completion.usage:
            facts |= {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        return Asked(case.id, sample, reply.model_copy(update=facts), model=completion.model)

    def _to_store(self, called: Called[Question, Asked], redactor: Redactor) -> Asked:
        """The result gets its latency, and loses its secrets."""
        asked, (case, sample) = called.value, called.item
        if asked is None or asked.reply is None:
            error = redactor.error(called.error or "")[:LONGEST_ERROR]
            return Asked(
                case.id, sample, None, error.encode(errors="replace").decode(), called.attempts
            )
        reply, sources = asked.reply, None
        if redactor.may_hide(reply):
            fields, hidden = redactor.hide(reply.model_dump(exclude_none=True))
            reply, sources = Reply.model_validate(fields), json.dumps(hidden) if hidden else None
        if self.target.cost.is_unseen:  # Any other tells the time of its real call.
            reply.latency_ms = called.milliseconds
        model = asked.model or reply.model
        return Asked(case.id, sample, reply, None, called.attempts, model, sources)
