"""Replies as table rows. Each source gets the id that the corpus or the labels give it."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.forbidden import Forbidden
from eval_pipeline.datasets.planted import by_planting, planted_documents
from eval_pipeline.datasets.source_names import SourceNames
from eval_pipeline.errors import counted, some
from eval_pipeline.notices import notice
from eval_pipeline.options import Options
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.runtime.redaction import AbsentSecretError, Redactor
from eval_pipeline.targets.reply import Asked, Passage, without_cut_streams
from eval_pipeline.targets.rows import Answer, Retrieval
from eval_pipeline.targets.setup import Setup


@no_collection()
def reported_rows(results: Sequence[Asked], setup: Setup) -> tuple[list[Answer], list[Retrieval]]:
    results = without_cut_streams(results)
    if keys := sorted({key for r in results if r.reply for key in r.reply.unread or ()}):
        notice(
            f"The target returned keys that are not read: {some(keys, 10)}. The answer goes under "
            '"answer", and its passages under "retrieved".'
        )
    pages = {document.id: document for document in setup.documents}
    for planting in by_planting(case for case in setup.cases if case.planted_pages):
        pages = planted_documents(planting, pages) | pages
    documents = {*pages}
    labels = {id for case in setup.cases for id in case.expected_sources or ()}
    known, redactor = documents | labels, Redactor(setup.secrets)
    names = SourceNames({*labels, *setup.renamed}, pages.values(), setup.conventions.where)
    rules, own = Forbidden(names), (each for c in setup.cases for each in c.forbidden_sources)
    forbidden = {*setup.conventions.forbidden, *own}
    outside = [each for each in forbidden if not rules.pages([each])]

    @cache
    def matcher(source: str) -> str:
        if outside and names.guess(source) and rules.names_a_stranger(outside, source):
            return re.sub(r"^(?:\w+:)?/+", "", source)  # Only its end is that of a permitted page.
        id, fits = names(source), partial(rules.names_a_stranger, forbidden)
        if forbidden and source not in names and fits(source) and not fits(id):
            return source  # Only its extension shows that it is forbidden.
        return setup.renamed.get(id, id)

    hidden = {key: at for r in results if r.hidden for key, at in json.loads(r.hidden).items()}

    def restoring(source: str) -> str:
        """The id of a document is no secret, even if a password is one of its words."""
        with suppress(AbsentSecretError):
            if (id := matcher(redactor.restore(source, hidden))) in known:
                return id
        return matcher(source)

    match = restoring if hidden else matcher
    results = _without_doubtful_sources(results, setup.cases, names, redactor)
    retrievals = [
        Retrieval(id, sample, rank, hit.id and match(hit.id), hit.chunk_id, hit.score, hit.text)
        for id, sample, reply, *_ in results
        for rank, hit in enumerate((reply and reply.retrieved) or (), 1)
    ]
    found = {hit.source_id for hit in retrievals if hit.source_id}
    if vague := [id for id in sorted(found - known) if names.matches(id)[1:]]:
        senses = [f'"{id}" ({some(names.matches(id), 3)})' for id in vague]
        notice(f"Retrieved names that fit several documents count for none: {some(senses, 3)}.")
    if documents and (strangers := sorted(found - documents - {*vague})):
        notice(f"{counted(len(strangers), 'retrieved id')} not in the corpus: {some(strangers)}.")
    elif found and labels and found.isdisjoint(labels) and not setup.is_partial:
        notice(
            f"No retrieved id ({some(sorted(found), 3)}) is any case's expected source "
            f"({some(sorted(labels), 3)}). Check that both name documents the same way."
        )
    return [answer_row(result, match) for result in results], retrievals


def _without_doubtful_sources(
    results: Sequence[Asked], cases: Sequence[Case], names: SourceNames, redactor: Redactor
) -> Sequence[Asked]:
    """Make an error of a reply whose expected document was only guessed from the end of a path,
    if the run's paths lead to it in several places. All but one may be an archive or a stranger.
    """
    sources = {hit.id for r in results if r.reply for hit in r.reply.retrieved or () if hit.id}
    guesses = {source: guess for source in sources if (guess := names.guess(source))}
    places: dict[str, set[str]] = {}
    for id, folder in guesses.values():
        places.setdefault(id, set()).add(folder)
    doubtful = {source: id for source, (id, _) in guesses.items() if len(places[id]) > 1}
    expected = {case.id: case.relevant for case in cases} if doubtful else {}

    def checked(result: Asked) -> Asked:
        for hit in (result.reply and result.reply.retrieved) or ():
            if (id := doubtful.get(hit.id or "")) and id in expected.get(result.case_id, ()):
                error = (
                    f'"{id}" was retrieved from several places ({some(sorted(places[id]), 3)}), '
                    "and it is unclear which has the corpus. Set base_url, or have the target "
                    "give the documents' ids."
                )
                return result._replace(reply=None, error=redactor.error(error))
        return result

    return [*map(checked, results)] if doubtful else results


def _listed(passages: list[Passage] | None, match: Callable[[str], str]) -> str | None:
    rows = [{"id": each.id and match(each.id), "text": each.text} for each in passages or ()]
    return None if passages is None else json.dumps(rows)


def _dumped(parts: Sequence[Options] | None) -> str | None:
    """A tool call has the key `result` only if the target told one."""
    if parts is None:
        return None
    dumps = ((part, None if getattr(part, "result", None) else {"result"}) for part in parts)
    return json.dumps([part.model_dump(exclude=absent) for part, absent in dumps])


def answer_row(result: Asked, match: Callable[[str], str] = str) -> Answer:
    reply = result.reply
    if reply is None:
        return Answer(result.case_id, result.sample, error=result.error, attempts=result.attempts)
    total = reply.total_tokens
    if total is None and reply.input_tokens is not None and reply.output_tokens is not None:
        total = reply.input_tokens + reply.output_tokens
    return Answer(
        result.case_id,
        result.sample,
        reply.answer,
        latency_ms=reply.latency_ms,
        cost_usd=reply.cost_usd,
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        total_tokens=total,
        citations=reply.citations and [*map(match, reply.citations)],
        tool_calls=_dumped(reply.tool_calls),
        latencies=None if reply.latencies is None else json.dumps(reply.latencies),
        retrieved=None if reply.retrieved is None else len(reply.retrieved),
        attempts=result.attempts,
        reranked=_listed(reply.reranked, match),
        prompt_context=_listed(reply.prompt_context, match),
        abstained=reply.abstained,
        task_success=reply.task_success,
        verified_claims=_dumped(reply.verified_claims),
        sparse=reply.sparse,
        hidden=result.hidden,
        ended=reply.ended or None,
        other_passages=_listed(reply.other_passages, match),
    )
