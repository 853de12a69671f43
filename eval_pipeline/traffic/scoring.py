"""Scoring the stored turns by the suite's checks that need no label."""

import heapq
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from eval_pipeline.checks.attempts import Attempt, Reported
from eval_pipeline.checks.base import Check
from eval_pipeline.checks.layout import Layout
from eval_pipeline.checks.python import prepared
from eval_pipeline.checks.scoring import define, score_all
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.forbidden import Forbidden
from eval_pipeline.datasets.history import Message
from eval_pipeline.datasets.source_names import SourceNames
from eval_pipeline.errors import clipped, counted, some
from eval_pipeline.files.hashes import hash_text, hash_value
from eval_pipeline.judges.base import Panel
from eval_pipeline.llm.ledger import Ledger
from eval_pipeline.llm.model import Meter
from eval_pipeline.notices import notice
from eval_pipeline.progress import Progress, watcher, watching
from eval_pipeline.runtime.redaction import without_parts_of
from eval_pipeline.store.store import Store
from eval_pipeline.store.traffic import TURN_SCORES, TURNS, Turn, TurnScore, batches, rewrite
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.rows import Answer, Retrieval
from eval_pipeline.text.words import spaced
from eval_pipeline.traffic.assembly import is_refused
from eval_pipeline.traffic.days import Day, summed_up
from eval_pipeline.traffic.masking import MASK

_UNLABELLED = Case(id="turn", question="?")


def needs_no_label(check: Check) -> bool:
    """A turn has no label, and neither a baseline's answer nor a view of the index."""
    case = _UNLABELLED.model_copy(update={"tags": check.tags})
    fits = check.covers(case) and not check.lacks(case)
    is_blind = check.reads & {"baseline", "index", "task_success", "verified_claims"}
    return fits and not is_blind and all(map(needs_no_label, check.parts))


def is_sampled(check: Check, suite: Suite) -> bool:
    judges = (own or suite.judge for own in check.judges)
    return any(judge.cost or judge.is_slow for judge in judges)


class Scorer(ExitStack):
    """`answers` are those that were just masked, by turn. Only checks of our own read them."""

    def __init__(
        self, suite: Suite, store: Store, documents: Sequence[Document], answers: Mapping[str, str]
    ) -> None:
        super().__init__()
        suite = suite.with_checks(filter(needs_no_label, suite.checks)).with_judges_prepared()
        self._suite, self._store, self._documents, self._answers = suite, store, documents, answers
        self._checks = self.enter_context(prepared(suite.checks))
        judge = suite.judge_in_use.identity
        self.definitions = [define(check, judge, suite.conventions) for check in self._checks]
        self._identities = {row.check_name: hash_text(row.identity) for row in self.definitions}
        self._sampled = {check.label for check in self._checks if is_sampled(check, suite)}
        self._most = suite.traffic.sample if suite.traffic else 0
        self.ledger = Ledger(suite.budget_usd)
        self._errors, self._reasons = Counter[str](), dict[str, str]()
        self._is_whole = True

    @cached_property
    def _panel(self) -> Panel:
        meter = Meter(self._store.call_cache(), self.ledger, self._suite.prices)
        return self.enter_context(Panel(self._suite.judge_in_use, meter))

    def day(self, folder: Path, *, judged: bool) -> Day:
        """Score what lacks a score, and sum the day up. Unless `judged`, no sample is drawn."""
        kept, refusals = Day.kept_in(folder), sorted(self._suite.refusals)
        if kept and kept.stamp == self._stamp(folder, judged):
            return kept
        if kept and kept.refusals != refusals:
            self._tell_refusals_again(folder)
        self._is_whole = True
        self._score(folder, judged)
        day = summed_up(folder, self.definitions)
        day.refusals, day.stamp = refusals, self._stamp(folder, judged) * self._is_whole
        day.keep_in(folder)
        return day

    def notice_errors(self) -> None:
        if self.ledger.stopped:
            notice("The judge stopped at budget_usd. The next `traffic` goes on from there.")
        for name, count in self._errors.items():
            notice(f"{name} could not score {counted(count, 'turn')}: {self._reasons[name]}")

    def notice_unscored(self, days: Sequence[Day]) -> None:
        """Name each check that must never fail, and that cannot, since it scored no turn."""
        scored = {name for day in days for name in day.metrics}
        for check in (c for c in self._checks if c.gate_mode == "always" and c.label not in scored):
            why = f"the tag {some(check.tags)}" if check.tags else "what it reads"
            notice(f"{check.label} checked no turn. Have the log give {why}.")

    def _stamp(self, folder: Path, judged: bool) -> str:
        files = (
            file.stat() for table in (TURNS, TURN_SCORES) if (file := table.file(folder)).exists()
        )
        statistics = [row.statistic for row in self.definitions]
        sample = self._most * judged * bool(self._sampled)
        stamps = [[each.st_size, each.st_mtime_ns] for each in files]
        return hash_value([stamps, self._identities, statistics, self._suite.refusals, sample])

    def _tell_refusals_again(self, folder: Path) -> None:
        own = tuple(self._suite.refusals)
        again = (
            [turn._replace(refused=is_refused(turn.answer, turn.abstained, own)) for turn in turns]
            for turns in TURNS.batches(folder)
        )
        rewrite(TURNS, folder, None, again)

    def _score(self, folder: Path, judged: bool) -> None:
        """Keep the scores of today's checks, but for errors, and add those that are lacking."""
        ids = [id for batch in batches(TURNS, folder, ["turn_id"]) for id in batch[0].to_pylist()]
        drawn = (
            {*heapq.nsmallest(self._most, ids, hash_text)} if judged and self._sampled else set()
        )
        bits = {name: 1 << at for at, name in enumerate(self._identities)}
        done, sampled = dict.fromkeys(ids, 0), sum(bits[name] for name in self._sampled)

        def rows() -> Iterator[list[TurnScore]]:
            for old in TURN_SCORES.batches(folder):
                own = (r for r in old if self._identities.get(r.check_name) == r.identity)
                kept = [row for row in own if row.status != "error" and row.turn_id in done]
                for row in kept:
                    done[row.turn_id] |= bits[row.check_name]
                yield kept
            watcher().begin(f"scoring {folder.name}", len(ids))
            for turns in TURNS.batches(folder) if bits else ():
                lacking: dict[int, list[Turn]] = defaultdict(list)
                for turn in (turn for turn in turns if turn.error is None):
                    skipped = 0 if turn.turn_id in drawn else sampled
                    lacking[done[turn.turn_id] | skipped].append(turn)
                for had, own_turns in lacking.items():
                    if checks := [each for each in self._checks if not had & bits[each.label]]:
                        yield self._scores(checks, own_turns)
                watcher().advance(len(turns))

        rewrite(TURN_SCORES, folder, None, rows())

    def _scores(self, checks: list[Check], turns: list[Turn]) -> list[TurnScore]:
        attempts = {(turn.turn_id, 0): self._attempt(turn) for turn in turns}
        # These look for the very things that masking hides, so they read the answer as it was.
        literal = [c for c in checks if c.reads == {"answer"} and not (c.judged or c.code)]
        masked = {key for key, each in attempts.items() if MASK.search(each.answer)}
        unmasked = {
            key: each._replace(reply=each.reply._replace(answer=self._answers[key[0]]))
            if key in masked
            else each
            for key, each in attempts.items()
            if key not in masked or key[0] in self._answers
        }
        found = []
        with watching(Progress()):
            for own, of in (
                (literal, unmasked),
                ([c for c in checks if c not in literal], attempts),
            ):
                if own:
                    found += score_all(own, of, self._panel, self._suite.concurrency, batch=False)
        rows, identities = [], self._identities
        for id, _, name, status, score, passed, reason, *_ in found:
            if reason and id in self._answers:
                hidden = {*self._answers[id].split()} - {*attempts[id, 0].answer.split()}
                reason = without_parts_of(hidden, reason)
            if status == "error":
                self._is_whole = False
                if "budget_usd" in (reason or ""):
                    continue
                self._errors[name] += 1
                self._reasons[name] = clipped(reason or "")
            rows.append(TurnScore(id, name, status, score, passed, reason, identities[name]))
        why = "the answer was masked before this check read it"
        for id, _ in masked - unmasked.keys():
            names = (check.label for check in literal if check.covers(attempts[id, 0].case))
            rows += (TurnScore(id, n, "skipped", None, None, why, identities[n]) for n in names)
        return rows

    @cached_property
    def _blank(self) -> Attempt:
        documents, conventions = self._documents, self._suite.conventions
        texts = {each.id: each.text for each in documents}
        names = SourceNames((), documents, conventions.where)
        return Attempt(
            _UNLABELLED,
            Answer("", 0),
            (),
            texts,
            Layout(texts),
            Reported(),
            names,
            Forbidden(names),
            conventions,
            originals={each.id: each.originals for each in documents if each.originals},
        )

    @cached_property
    def _tags(self) -> dict[str, set[str]]:
        """The checks' tags by their words, since a log may spell a tenant in its own way."""
        found = defaultdict(set)
        for tag in (tag for check in self._checks for tag in check.tags):
            found[spaced(tag)].add(tag)
        return found

    def _attempt(self, turn: Turn) -> Attempt:
        """What a turn does not tell is unknown, whatever other turns tell, and is skipped."""
        id, hits, tokens = (
            turn.turn_id,
            turn.passages or (),
            (turn.input_tokens, turn.output_tokens),
        )
        history = [Message.model_construct(**said._asdict()) for said in turn.history]
        others = [{"id": hit.source_id, "text": hit.text} for hit in turn.other_passages or ()]
        reply = Answer(
            id,
            0,
            turn.answer,
            latency_ms=turn.latency_ms,
            cost_usd=turn.cost_usd,
            input_tokens=turn.input_tokens,
            output_tokens=turn.output_tokens,
            total_tokens=None if None in tokens else sum(filter(None, tokens)),
            citations=turn.citations,
            tool_calls=turn.tool_calls,
            retrieved=None if turn.passages is None else len(hits),
            abstained=turn.abstained,
            other_passages=json.dumps(others) if others else None,
        )
        return self._blank._replace(
            case=_UNLABELLED.model_copy(
                update={
                    "id": id,
                    "question": turn.question,
                    "history": history,
                    "tags": [
                        own for tag in turn.tags or () for own in self._tags.get(spaced(tag), ())
                    ],
                }
            ),
            reply=reply,
            retrieved=[
                Retrieval(id, 0, rank, hit.source_id, None, hit.score, hit.text)
                for rank, hit in enumerate(hits, 1)
            ],
            reported=Reported(
                turn.answer is not None,
                turn.passages is not None,
                not hits or any(hit.source_id for hit in hits),
                turn.citations is not None,
                turn.tool_calls is not None,
            ),
        )
