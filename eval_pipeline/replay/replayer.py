"""Scoring single cases under mixes of two runs' inputs. Nothing here is a run of the history."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial

from eval_pipeline.checks.attempts import Attempts, attempts_of
from eval_pipeline.checks.scoring import score_all
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.gate.findings import Movement
from eval_pipeline.judges.base import Judge
from eval_pipeline.judges.offline.choice import OFFLINE
from eval_pipeline.lineage.mixes import Mixes
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.lineage.shapley import Mix, Samples
from eval_pipeline.llm.model import Meter
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError
from eval_pipeline.messages.progress import Progress, watcher, watching
from eval_pipeline.replay.costs import NOISY_SAMPLES, Costs
from eval_pipeline.replay.mixed_index import MixedIndex
from eval_pipeline.runs.spending import target_model
from eval_pipeline.runtime.calls import call_all
from eval_pipeline.runtime.redaction import Redactor
from eval_pipeline.stages.answers import policy_for
from eval_pipeline.stages.one_question import Question, put_to, to_store
from eval_pipeline.store.tables import INPUTS
from eval_pipeline.targets.base import Target
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.reply import Asked, Reply
from eval_pipeline.targets.rows import Retrieval
from eval_pipeline.targets.setup import Setup

MOST_CHARACTERS_INDEXED = 400_000_000
MOST_INDEXES, FEWEST_INDEXES, MOST_BUILDS = 1000, 8, 200
MOST_SCORES, SCORES_PER_MOVEMENT = 4000, 32


class Replayer:
    def __init__(
        self, pair: Pair, mixes: Mixes, costs: Costs, index: MixedIndex | None, meter: Meter
    ) -> None:
        self._pair, self._mixes, self._costs = pair, mixes, costs
        self._index, self._meter = index, meter
        self._answering = mixes.mix(pair.inputs_from("answers"))
        self._answers: dict[tuple[object, ...], Asked] = {}
        self._modules = Modules(pair.suite.folder)
        self._redactor = Redactor(pair.suite.target.secrets())
        size = sum(len(document.text) for document in pair.documents.values()) or 1
        most = MOST_INDEXES if index else MOST_BUILDS
        self._builds_left = max(min(MOST_CHARACTERS_INDEXED // size, most), FEWEST_INDEXES)
        self._first_sample = _first_sample(pair)
        self._scores_left: int | None = None
        self.errors: dict[str, None] = {}

    def __call__(
        self, wanted: Sequence[tuple[Movement, list[Mix]]]
    ) -> list[Mapping[Mix, Samples] | None]:
        if self._scores_left is None:
            self._scores_left = MOST_SCORES + SCORES_PER_MOVEMENT * len(wanted)
        by_mix: dict[Mix, list[Movement]] = defaultdict(list)
        built: set[Mix] = set()
        for move, mixes in wanted:
            needed = {self._build_of(mix) for mix in mixes if not self._has(mix, move)} - built
            if len(needed) <= self._builds_left and len(mixes) <= self._scores_left:
                self._builds_left -= len(needed)
                self._scores_left -= len(mixes)
                built |= needed
                for mix in mixes:
                    by_mix[mix].append(move)
        found = self._replay(by_mix)
        return [
            {mix: found[mix, move] for mix in mixes}
            if all((mix, move) in found for mix in mixes)
            else None
            for move, mixes in wanted
        ]

    def _build_of(self, mix: Mix) -> Mix:
        return mix & ~self._answering

    def _has(self, mix: Mix, move: Movement) -> bool:
        return self._index is not None and self._index.has(self._build_of(mix), move.case_id)

    def _replay(self, by_mix: Mapping[Mix, list[Movement]]) -> dict[tuple[Mix, Movement], Samples]:
        by_build: dict[Mix, list[Mix]] = defaultdict(list)
        for mix in by_mix:
            by_build[self._build_of(mix)].append(mix)
        found: dict[tuple[Mix, Movement], Samples] = {}
        progress = watcher()
        progress.begin("replays", sum(map(len, by_mix.values())))
        for build, mixes in by_build.items():
            moves = [move for mix in mixes for move in by_mix[mix]]
            try:
                with watching(Progress()), notices.collecting():
                    ids = dict.fromkeys(move.case_id for move in moves)
                    hits = self._index.hits(build, ids) if self._index else {}
                    for mix in mixes:
                        found |= self._scores(mix, by_mix[mix], hits)
            except InputError as error:
                self.errors[self._redactor.error(error.problems[0])] = None
            progress.advance(len(moves))
        return found

    def _scores(
        self, mix: Mix, moves: list[Movement], hits: Mapping[str, list[Retrieval]]
    ) -> dict[tuple[Mix, Movement], Samples]:
        pair, mixes = self._pair, self._mixes
        target = mixes.target(mix)
        if target is None:
            raise InputError("some of the old and new settings are not valid together")
        cases = mixes.cases(mix, dict.fromkeys(move.case_id for move in moves))
        documents = mixes.documents(mix)
        retrievals = [hit for case in cases for hit in hits.get(case.id, ())]
        setup = Setup(
            cases, pair.suite.case_source, documents, mixes.prompt(mix), retrievals, self._modules
        )._replace(secrets=pair.suite.target.secrets(), corpus=pair.suite.corpus)
        by_id = {case.id: case for case in cases}
        questions = {
            (move.case_id, sample): Question(by_id[move.case_id], sample)
            for move in moves
            if target.must_answer(only_ranks=pair.checks[move.check_name].only_ranks)
            for sample in self._samples(move)
        }
        asked = self._ask(mix, target, setup, questions, hits)
        for move in moves:
            for sample in self._samples(move):
                asked.setdefault((move.case_id, sample), Asked(move.case_id, sample, Reply()))
        rows = target.tables(list(asked.values()), setup)
        texts = {document.id: document.text for document in documents}
        judged = any(pair.checks[move.check_name].judged for move in moves)
        with ((judged and self._costs.judge) or OFFLINE).open(self._meter) as judge:
            attempts = attempts_of(judge, cases, *rows, texts, None, setup.secrets)
            return {(mix, move): scores for move, scores in self._score(moves, attempts, judge)}

    def _samples(self, move: Movement) -> range:
        count = NOISY_SAMPLES if self._costs.may_vary(move.check_name) else 1
        return range(self._first_sample, self._first_sample + count)

    def _ask(
        self,
        mix: Mix,
        target: Target,
        setup: Setup,
        questions: Mapping[tuple[str, int], Question],
        hits: Mapping[str, list[Retrieval]],
    ) -> dict[tuple[str, int], Asked]:
        """Mixes in which the engine's model would read the same prompt share one answer."""

        def key(id: str, sample: int) -> tuple[object, ...]:
            if self._index is None:
                return id, sample, mix
            return id, sample, mix & self._answering, *((h.source_id, h.text) for h in hits[id])

        if missing := [each for at, each in questions.items() if key(*at) not in self._answers]:
            suite, ledger = (
                self._pair.suite.model_copy(update={"target": target}),
                self._meter.ledger,
            )
            policy = policy_for(suite, target, setup, ledger, has_answers=False)
            with (
                target_model(suite, self._meter) as model,
                target.open(setup._replace(model=model)) as put,
                closing(
                    call_all(missing, partial(put_to, target, put, ledger), policy)
                ) as arriving,
            ):
                for called in arriving:
                    result = to_store(called, target, self._redactor)
                    self._answers[key(result.case_id, result.sample)] = result
        return {at: self._answers[key(*at)] for at in questions}

    def _score(
        self, moves: list[Movement], attempts: Attempts, judge: Judge
    ) -> Iterator[tuple[Movement, Samples]]:
        concurrency = self._pair.suite.concurrency
        for name in dict.fromkeys(move.check_name for move in moves):
            own = {move.case_id: move for move in moves if move.check_name == name}
            keys = [(id, sample) for id, move in own.items() for sample in self._samples(move)]
            chosen = {key: attempts[key] for key in keys}
            rows = score_all([self._pair.checks[name]], chosen, judge, concurrency, batch=False)
            samples: dict[str, list[float]] = {id: [] for id in own}
            unscored = {id: self._pair.unscored(move) for id, move in own.items()}
            for row in rows:
                if row.status == "error":
                    self.errors[str(row.reason)] = None
                    own.pop(row.case_id, None)
                samples[row.case_id].append(
                    unscored[row.case_id] if row.score is None else row.score
                )
            yield from ((move, samples[id]) for id, move in own.items())


def _first_sample(pair: Pair) -> int:
    """A number past any run's samples, and particular to the inputs compared.

    The reply that made a case move would bias its replays. One cached for another comparison may
    be from before the model drifted, and the drift would be credited to a change.
    """
    sides = [sorted(row[:2] for row in side.record[INPUTS]) for side in (pair.before, pair.after)]
    return 1000 + int(hash_value(sides)[:12], 16)
