"""From the steps of a trace to its turn."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from eval_pipeline.store.traffic import Said, Turn
from eval_pipeline.text.answers import declines
from eval_pipeline.traffic.feedback import share
from eval_pipeline.traffic.pages import Pages
from eval_pipeline.traffic.steps import Call, Found, Step

_FIRST_TOLD = ("session", "user", "version")
_AMOUNTS = ("input_tokens", "output_tokens", "cost_usd")


class Trace:
    """The spans of one trace, outermost first, and in order of time at each depth."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._by_id = {step.id: step for step in steps}
        self._above = {step.id: [*self._ancestors(step)] for step in steps}
        self._steps = sorted(steps, key=lambda s: (len(self._above[s.id]), s.start or 0, s.id))

    def _ancestors(self, step: Step) -> Iterator[str]:
        seen = {step.id}
        while step.parent in self._by_id and step.parent not in seen:
            step = self._by_id[step.parent]
            seen.add(step.id)
            yield step.id

    def _outermost(self, steps: list[Step]) -> list[Step]:
        ids = {step.id for step in steps}
        own = (step for step in steps if ids.isdisjoint(self._above[step.id]))
        return sorted(own, key=lambda step: step.start or 0)

    def _total(self, field: str) -> float | None:
        """Sum over the innermost spans that tell it, since some formats repeat it further out."""
        telling = [step for step in self._steps if getattr(step, field)]
        outer = {id for step in telling for id in self._above[step.id]}
        return sum(getattr(step, field) for step in telling if step.id not in outer) or None

    def as_one(self) -> Step:
        """Return the step that a flat log would have had."""
        aside = {step.id for step in self._steps if step.kind == "other"}
        steps = self._steps
        work = [step for step in steps if step.kind in ("llm", "retriever")]
        work = [step for step in work if aside.isdisjoint(self._above[step.id])]
        # A span beside the work, such as one that fetches a prompt, has no question or answer.
        on_the_way = {id for step in work for id in (step.id, *self._above[step.id])}
        main = [step for step in steps if step.id in on_the_way or not work]
        main = [step for step in main if aside.isdisjoint(self._above[step.id])]
        models = sorted((step for step in work if step.kind == "llm"), key=_end)
        question, history = _asked(main, models)
        root = [step for step in steps if step.parent is None or step.parent.endswith("/")]
        error = next((step.error for step in root if step.error), None)
        answering = [step for step in main if step.answer is not None]
        outer = self._outermost(answering)
        answer = None if error or not outer else max(outer, key=_end).answer
        if answer is None:
            error = error or next((step.error for step in main if step.error), None)
        start = min(step.start or 0 for step in steps)
        timed = [step for step in steps if step.latency_ms is not None]
        told: dict[str, Any] = {field: self._total(field) for field in _AMOUNTS}
        for field in _FIRST_TOLD:
            told[field] = next(filter(None, (getattr(step, field) for step in steps)), None)
        return Step(
            steps[0].trace,
            "",
            "turn",
            start=start,
            latency_ms=round((max(map(_end, timed)) - start) * 1000, 2) if timed else None,
            question=question,
            history=history,
            answer=answer,
            passages=self._passages(),
            calls=self._calls(),
            error=error,
            model=next((step.model for step in (*reversed(models), *main) if step.model), None),
            **told,
        )

    def _passages(self) -> list[Found] | None:
        """Return all that was retrieved and that no reranker dropped, each passage once."""
        having = [step for step in self._steps if step.passages is not None]
        chosen: list[Step] = []
        for step in self._outermost([s for s in having if s.kind in ("retriever", "reranker")]):
            if step.kind == "reranker":  # It takes the place of the search beside it, or of all.
                others = [each for each in chosen if each.parent != step.parent]
                chosen = others if len(others) < len(chosen) else []
            chosen.append(step)
        # A reranker may give only the ids that the search gave with their texts.
        every = (each for step in having for each in step.passages or () if each.text)
        whole = {name: each for each in every for name in each.names}
        found: dict[object, Found] = {}
        for step in chosen or having[:1]:
            for at, each in enumerate(step.passages or ()):
                if not each.text and len(each.names) == 1 and each.names[0] in whole:
                    each = whole[each.names[0]]._replace(score=each.score)
                # Chunks that come with no text may all have their page's name.
                found.setdefault((each.text, *each.names[:1], None if each.text else at), each)
        return [*found.values()] if having else None

    def _calls(self) -> list[Call]:
        """Return the tools that ran or, where they have no spans, those that a model asked for."""
        calling = [step for step in self._steps if step.calls]
        ran = [step for step in calling if step.kind == "tool"]
        return [call for step in self._outermost(ran or calling) for call in step.calls or ()]

    def slimmed(self) -> list[Step]:
        """Return the steps without the texts that one further out makes needless."""
        settled = {s.id for s in self._steps if s.kind == "chain" and s.question and s.answer}
        return [
            step._replace(
                question=None, answer=None, history=None if step.kind != "llm" else step.history
            )
            if not settled.isdisjoint(self._above[step.id])
            else step
            for step in self._steps
        ]


def _end(step: Step) -> float:
    return (step.start or 0) + (step.latency_ms or 0) / 1000


def _asked(main: list[Step], models: list[Step]) -> tuple[str | None, Sequence[Said] | None]:
    """Return the question and the history. An app that remembers shows that only to its model."""
    asking = [step for step in main if step.question]
    if not asking:
        return None, None
    outer = next((step for step in asking if step.kind != "retriever"), asking[0])
    question = outer.question or ""
    if outer.kind == "llm":  # Its prompt may hold the passages, and the search only the question.
        queries = (step.question or "" for step in asking if step.kind == "retriever")
        searched = (step for step in asking if step.kind == "retriever")
        is_first = any((step.start or 0) <= (outer.start or 0) for step in searched)
        question = next((each for each in queries if is_first and each in question), question)
    shown = next((step.history for step in reversed(models) if step.history), None)
    return question, shown if outer.history is None else outer.history


def is_refused(answer: str | None, abstained: bool | None, refusals: tuple[str, ...]) -> bool:
    return answer is not None and declines(answer, refusals) if abstained is None else abstained


def turn_of(
    id: str,
    whole: Step,
    ratings: Sequence[Step],
    pages: Pages,
    highest: Mapping[str, float],
    refusals: tuple[str, ...],
) -> Turn | None:
    """Return None for a trace that asks nothing, as in indexing. The last rating counts."""
    if not whole.question:
        return None
    given = [step.rating for step in (whole, *ratings) if step.rating][::-1]
    shares = (share(each, highest) for each in given)
    calls = [
        {"name": name, "arguments": arguments} | ({"result": result} if result else {})
        for name, arguments, result in whole.calls or ()
    ]
    return Turn(
        id,
        datetime.fromtimestamp(whole.start or 0, UTC),
        whole.question,
        whole.answer,
        is_refused(whole.answer, whole.abstained, refusals),
        next((each for each in shares if each is not None), None) if given else None,
        next((each.comment for each in given if each.comment), None) if given else None,
        whole.session,
        whole.user,
        whole.history or (),
        None if whole.passages is None else [*map(pages.hit, whole.passages)],
        None if whole.calls is None else json.dumps(calls, ensure_ascii=False),
        whole.citations and [*map(pages.name, whole.citations)],
        whole.error,
        whole.abstained,
        None if whole.input_tokens is None else int(whole.input_tokens),
        None if whole.output_tokens is None else int(whole.output_tokens),
        whole.cost_usd,
        whole.latency_ms,
        whole.model,
        whole.version,
        [*map(pages.hit, whole.other_passages)] if whole.other_passages else None,
        whole.tags,
    )
