"""The inquiry into two runs, which finds the causes of what moved between them."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.gate.findings import Comparison, Movement
from eval_pipeline.lineage import causes
from eval_pipeline.lineage.diagnosis import Look, diagnose
from eval_pipeline.lineage.explanation import Explanation
from eval_pipeline.lineage.halving import MOST_STARTS, Halving
from eval_pipeline.lineage.mixes import Mixes, Version
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.lineage.shapley import Mix, Played, Samples, members
from eval_pipeline.lineage.shares import Sharing, play
from eval_pipeline.lineage.versions import Versions
from eval_pipeline.llm.cost_kinds import Cost
from eval_pipeline.llm.ledger import Ledger, spend_by_role
from eval_pipeline.llm.model import Meter
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError, counted, some
from eval_pipeline.messages.progress import Progress, watcher, watching
from eval_pipeline.replay.commits import Blame, count_idle_commits
from eval_pipeline.replay.costs import Costs
from eval_pipeline.replay.mixed_index import MixedIndex
from eval_pipeline.replay.replayer import Replayer
from eval_pipeline.replay.starts import KeptStarts, Starts
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Attribution, Change, CommitAttribution
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import ATTRIBUTIONS, CHANGES, COMMIT_ATTRIBUTIONS, Tables
from eval_pipeline.suite.model import Suite

LINES_IN_A_NOTE = 3
MOST_VERSIONS = 500
"""This many replays of the engine may go to telling commits apart."""


def explain(
    suite: Suite,
    record: Record,
    baseline: Record | None,
    comparison: Comparison,
    allowed: Cost,
    *,
    commits: bool = False,
) -> Explanation:
    """The strongest explanation so far is kept in the store, and is the one given.

    Commits are told apart by the replays that cost nothing and, with `commits`, by all `allowed`.
    """
    store, run = Store(suite.store_path), record.run
    pair = Pair(suite, baseline or record, record)
    against = None if pair.alone else comparison.baseline_run_id
    kept = Explanation.kept(store, run, against)
    if kept and kept.final and (kept.has_commits or not commits):
        return kept
    found = Explanation(run.run_id, run.suite, against, unjudged=comparison.unjudged)
    with ExitStack() as stack:
        inquiry = _Inquiry(pair, store, allowed, found, stack)
        games = inquiry.replay(comparison.moved)
        sharing = Sharing(pair, inquiry.mixes if comparison.moved else None)
        shares = {move: sharing.shares(move, games.get(move)) for move in comparison.moved}
        rows = causes.attributions(comparison, shares)
        found.diagnoses = diagnose(pair, comparison, rows, inquiry.look)
        authors = inquiry.blame(comparison.moved, rows, games, thorough=commits)
        inquiry.finish(sharing)
    if pair.alone:
        return found

    found.checks = causes.explained(pair, comparison, rows, authors)
    count_idle_commits(pair, found.checks.values())
    found.harmless, found.uncovered = causes.idle_documents(pair, rows)
    found.replayed = len(games)
    found.verified = sum(any(s.evidence == "verified" for s in own) for own in shares.values())
    inquiry.note_limits(sharing)
    if kept and kept.strength > found.strength:
        return kept
    tables: Tables = {CHANGES: pair.all_changes(), ATTRIBUTIONS: rows, COMMIT_ATTRIBUTIONS: authors}
    found.keep(store, run, tables)
    return found


def changes_between(suite: Suite, record: Record, baseline: Record | None) -> list[Change]:
    """Return the changes that the store keeps for the pair, or else work them out again."""
    if baseline is None or baseline.run.run_id == record.run.run_id:
        return []
    kept = Store(suite.store_path).changes(record.run, baseline.run.run_id)
    return Pair(suite, baseline, record).all_changes() if kept is None else kept


class _Inquiry:
    """This does the part that needs the system itself, and notes in `found` what it cannot."""

    def __init__(
        self, pair: Pair, store: Store, allowed: Cost, found: Explanation, stack: ExitStack
    ) -> None:
        self._pair, self._store, self._allowed = pair, store, allowed
        self._found, self._stack = found, stack
        suite = pair.suite
        self._meter = Meter(store.call_cache(), Ledger(suite.budget_usd), suite.prices)
        self._kept_starts: KeptStarts | None = None

    @cached_property
    def mixes(self) -> Mixes | None:
        return Mixes.of(self._pair)

    @cached_property
    def _index(self) -> MixedIndex | None:
        if self.mixes is None or "index" not in self._pair.after.stages:
            return None
        return MixedIndex(self._pair, self.mixes, self._store.cache(fresh=False), self._stack)

    @cached_property
    def _costs(self) -> Costs:
        assert self.mixes is not None
        return Costs(self._pair, self.mixes, self._allowed)

    @cached_property
    def _starts(self) -> Starts | None:
        mixes = self.mixes
        return Starts(self._pair, mixes, self._stack) if mixes and mixes.by_checkout else None

    @cached_property
    def _replayer(self) -> Replayer:
        assert self.mixes is not None
        return Replayer(self._pair, self.mixes, self._costs, self._index, self._meter, self._starts)

    def _unfinished(self, note: str) -> None:
        self._found.notes.append(note)
        self._found.final = False

    def replay(self, moves: list[Movement]) -> dict[Movement, Played]:
        pair, suite = self._pair, self._pair.suite
        moves = [move for move in moves if pair.has_labels(move)]
        if not (moves and self.mixes and self.mixes.everything):
            return {}
        costs = self._costs
        by_check = {name: costs.of(name) for name in {move.check_name for move in moves}}
        by_cost = {cost: [m for m in moves if by_check[m.check_name] == cost] for cost in Cost}
        if by_cost[Cost.OWN_CODE] and self._allowed < Cost.OWN_CODE:
            self._unfinished("`eval-pipeline explain` replays your code, to verify the causes.")
        if paid := by_cost[Cost.UNKNOWN] + by_cost[Cost.PAID]:
            if self._allowed < Cost.PAID:
                self._unfinished(
                    f"{costs.estimate(paid)} It may cost money, so it waits for `explain --replay`."
                )
            else:
                held = "" if suite.budget_usd is None else f" It stops at ${suite.budget_usd:g}."
                watcher().tell(costs.estimate(paid) + held)

        replayer = self._replayer
        chosen = [move for cost in Cost if cost <= self._allowed for move in by_cost[cost]]
        if self.mixes.by_checkout:
            return self._halve(self.mixes, chosen) if chosen else {}
        games = play(pair, self.mixes, chosen, replayer)
        if replayer.errors:
            self._unfinished(f"Some replays failed: {some(list(replayer.errors), 2)}")
        elif skipped := {move.case_id for move in chosen if move not in games}:
            self._found.notes.append(
                f"Approximate: the bound on replays left out {counted(len(skipped), 'case')}."
            )
        return games

    def _halve(self, mixes: Mixes, moves: list[Movement]) -> dict[Movement, Played]:
        pair, replayer = self._pair, self._replayer
        folder = self._store.pair_folder(pair.after.record.run, pair.before.record.run.run_id)
        kept = self._kept_starts = KeptStarts(folder / "starts.json", mixes, moves)

        def start(mix: Mix) -> Mapping[Movement, Samples] | None:
            if mix not in kept.scores:
                replayer.errors.clear()
                scores = replayer.under(mix, moves)
                if self._meter.ledger.stopped:
                    return None
                kept.scores[mix] = scores
                if replayer.errors and mix in (0, mixes.everything):
                    self._failed("newer" if mix else "older", next(iter(replayer.errors)))
            return kept.scores[mix]

        search = Halving([*mixes.global_changes, *members(mixes.corpus)], start)
        games = search.play(moves)
        mixes.joint = {unit for unit in search.units if unit.bit_count() > 1}
        if self._meter.ledger.stopped:
            self._unfinished("budget_usd ran out before the replays were done.")
        return games

    def _failed(self, side: str, error: str) -> None:
        """A note has room only for a few of the lines that a command printed."""
        first, *lines = (line.strip() for line in error.split("\n"))
        told = f"Your app, with the files of the {side} run, could not be replayed:"
        if lines:
            watcher().tell(f"{told} {error}")
        telling = [line for line in lines if "error" in line.lower()] or lines
        self._unfinished(" ".join([told, first, *telling[-LINES_IN_A_NOTE:]]))

    def blame(
        self,
        moves: list[Movement],
        rows: list[Attribution],
        games: dict[Movement, Played],
        *,
        thorough: bool,
    ) -> list[CommitAttribution]:
        self._found.has_commits = thorough
        if not (rows and (span := self._pair.project.span)):
            if thorough and rows:
                self._unfinished(
                    "No commit can be named, since git does not have those of both runs. Commit "
                    "the baseline, and in CI fetch the whole history."
                )
            return []
        games = {
            m: game for m, game in games.items() if thorough or not self._costs.of(m.check_name)
        }
        left = iter(range(MOST_STARTS if self.mixes and self.mixes.by_checkout else MOST_VERSIONS))

        def replay(version: Version, mix: Mix, moves: list[Movement]) -> Mapping[Movement, Samples]:
            if next(left, None) is None or self._meter.ledger.stopped:
                return {}
            return self._replayer.pinned(version).under(mix, moves)

        blame = Blame(self._pair, Versions(self._pair, span), self.mixes, games, replay)
        return blame.rows(moves, rows, thorough=thorough)

    def finish(self, sharing: Sharing) -> None:
        self._found.spend = spend_by_role(self._meter.ledger.told())
        if self._kept_starts and self._starts:
            self._found.starts = self._starts.count
            # After a failure the user may mend an ignored file, and all must be tried again.
            if self._found.final and not (sharing.unreproduced or self._store.is_read_only):
                self._kept_starts.keep()

    def look(self, cases: list[Case]) -> Look | None:
        if self.mixes and self._index and self._costs.to_retrieve <= self._allowed:
            try:
                with watching(Progress()), notices.collecting():
                    return self._index.look(cases)
            except InputError as error:
                self._unfinished(f"Ranks are not known: {error.problems[0]}")
        return None

    def note_limits(self, sharing: Sharing) -> None:
        pair = self._pair
        if unknown := sorted(name.removeprefix(DOCUMENT) for name in pair.without_old_text):
            self._unfinished(
                f"The old text of {some(unknown)} is in neither the store nor git, so it has no "
                "diff and no replay. In CI, fetch the history back to the baseline's commit."
            )
        is_unverified = any(
            c.evidence != "verified" for e in self._found.checks.values() for c in e.causes
        )
        if is_unverified and pair.suite.target.could_be_replayed:
            self._found.notes.append(
                "To have these causes verified, put `replay: true` in the target, and run again. "
                "Copies of your app are then run, so it must not write to anything shared."
            )
        if self._kept_starts and (edited := some(pair.project.edited_dotenv_files())):
            self._found.notes.append(
                f"{edited} was written after the older run. Every replay has today's, so a change "
                "in it is not seen, and may have a part in these causes."
            )
        if partners := sorted(sharing.partners):
            self._found.notes.append(
                f"No replay could undo {some(partners, 3)}, which may share what replays showed. "
                "So half of that is verified, and the other half traced."
            )
        if cases := sorted(sharing.approximate):
            self._found.notes.append(
                f"Approximate for {counted(len(cases), 'case')} ({some(cases, 3)}): changes that "
                "were not told apart share equally, as traced."
            )
        if cases := sorted(sharing.unreproduced):
            since = self.mixes.changed_since if self.mixes else []
            ours = "ignored files" if self.mixes and self.mixes.by_checkout else "code"
            self._unfinished(
                f"Replays did not reproduce the recorded scores of {counted(len(cases), 'case')} "
                f"({some(cases, 3)}), so nothing is verified there. They run on today's {ours} and "
                f"packages{f', and {some(since)} changed since the run' if since else ''}."
            )
