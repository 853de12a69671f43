"""The inquiry into two runs, which finds the causes of what moved between them."""

from contextlib import ExitStack
from functools import cached_property

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.gate.findings import Comparison, Movement
from eval_pipeline.lineage import causes
from eval_pipeline.lineage.diagnosis import Look, diagnose
from eval_pipeline.lineage.explanation import Explanation
from eval_pipeline.lineage.mixes import Mixes
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.lineage.shapley import Game
from eval_pipeline.lineage.shares import Sharing, play
from eval_pipeline.llm.cost_kinds import Cost
from eval_pipeline.llm.ledger import Ledger, spend_by_role
from eval_pipeline.llm.model import Meter
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError, counted, some
from eval_pipeline.messages.progress import Progress, watcher, watching
from eval_pipeline.replay.costs import Costs
from eval_pipeline.replay.mixed_index import MixedIndex
from eval_pipeline.replay.replayer import Replayer
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Change
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite


def explain(
    suite: Suite, record: Record, baseline: Record | None, comparison: Comparison, allowed: Cost
) -> Explanation:
    """The strongest explanation so far is kept in the store, and is the one given."""
    store, run = Store(suite.store_path), record.run
    pair = Pair(suite, baseline or record, record)
    against = None if pair.alone else comparison.baseline_run_id
    kept = Explanation.kept(store, run, against)
    if kept and kept.final:
        return kept
    found = Explanation(run.run_id, run.suite, against, unjudged=comparison.unjudged)
    with ExitStack() as stack:
        inquiry = _Inquiry(pair, store, allowed, found, stack)
        games = inquiry.replay(comparison.moved)
        sharing = Sharing(pair, inquiry.mixes if comparison.moved else None)
        shares = {move: sharing.shares(move, games.get(move)) for move in comparison.moved}
        rows = causes.attributions(comparison, shares)
        found.diagnoses = diagnose(pair, comparison, rows, inquiry.look)
    if pair.alone:
        return found

    found.checks = causes.explained(pair, comparison, rows)
    found.harmless, found.uncovered = causes.idle_documents(pair, rows)
    found.replayed = len(games)
    found.verified = sum(any(s.evidence == "verified" for s in own) for own in shares.values())
    inquiry.note_limits(sharing)
    if kept and (kept.verified, kept.replayed) > (found.verified, found.replayed):
        return kept
    found.keep(store, run, rows, pair.all_changes())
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

    @cached_property
    def mixes(self) -> Mixes | None:
        return Mixes.of(self._pair)

    @cached_property
    def _index(self) -> MixedIndex | None:
        if self.mixes is None or "index" not in self._pair.after.stages:
            return None
        return MixedIndex(self._pair, self.mixes, self._store.cache(fresh=False), self._stack)

    def _unfinished(self, note: str) -> None:
        self._found.notes.append(note)
        self._found.final = False

    def replay(self, moves: list[Movement]) -> dict[Movement, Game]:
        pair, suite = self._pair, self._pair.suite
        moves = [move for move in moves if pair.has_labels(move)]
        if not (moves and self.mixes and self.mixes.everything):
            return {}
        costs = Costs(pair, self.mixes)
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

        meter = Meter(self._store.call_cache(), Ledger(suite.budget_usd), suite.prices)
        replayer = Replayer(pair, self.mixes, costs, self._index, meter)
        chosen = [move for cost in Cost if cost <= self._allowed for move in by_cost[cost]]
        games = play(pair, self.mixes, chosen, replayer)
        self._found.spend = spend_by_role(meter.ledger.told())
        if replayer.errors:
            self._unfinished(f"Some replays failed: {some(list(replayer.errors), 2)}")
        elif skipped := {move.case_id for move in chosen if move not in games}:
            self._found.notes.append(
                f"Approximate: the bound on replays left out {counted(len(skipped), 'case')}."
            )
        return games

    def look(self, cases: list[Case]) -> Look | None:
        if (
            self.mixes
            and self._index
            and Costs(self._pair, self.mixes).to_retrieve <= self._allowed
        ):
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
            self._unfinished(
                f"Replays did not reproduce the recorded scores of {counted(len(cases), 'case')} "
                f"({some(cases, 3)}), so nothing is verified there. They run on today's code and "
                f"packages{f', and {some(since)} changed since the run' if since else ''}."
            )
