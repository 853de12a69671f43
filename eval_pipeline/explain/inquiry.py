"""The inquiry into two runs, which finds the causes of what moved between them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from eval_pipeline import notices
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.explain import causes
from eval_pipeline.explain.changes import evaluation_changes, merged
from eval_pipeline.explain.choice import NO_CHOICE, Choice, failed
from eval_pipeline.explain.commits import Blame, Replay
from eval_pipeline.explain.costs import Costs
from eval_pipeline.explain.diagnosis import Look, diagnose
from eval_pipeline.explain.explanation import Explained, Explanation
from eval_pipeline.explain.halving import MOST_STARTS
from eval_pipeline.explain.mixes import Mixes, Version
from eval_pipeline.explain.pair import Pair
from eval_pipeline.explain.replayer import Replayer
from eval_pipeline.explain.search import Games, Search, keep_games, kept_games
from eval_pipeline.explain.shapley import Samples
from eval_pipeline.explain.stale_labels import stale_labels
from eval_pipeline.gate.comparison import Comparison, Movement
from eval_pipeline.llm.ledger import Cost, Ledger, spend_by_role
from eval_pipeline.llm.model import Meter
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.progress import Progress, watcher, watching
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Attribution, Change, CommitAttribution
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import ATTRIBUTIONS, CHANGES, COMMIT_ATTRIBUTIONS, Tables
from eval_pipeline.suite.model import Suite

LINES_IN_A_NOTE = MOST_NOTES_ON_GIT = 3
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
    choice: Choice = NO_CHOICE,
) -> Explanation:
    """Return the strongest explanation so far, which the store keeps, or the chosen part of it.

    Replays that cost anything are made for the `choice`, or else for what failed the gate. Commits
    are told apart by the replays that cost nothing and, with `commits`, by all that are `allowed`.
    """
    store, run = Store(suite.store_path), record.run
    pairs = pairs_of(suite, record, baseline)
    against = None if pairs[0].alone else comparison.baseline_run_id
    kept = Explanation.kept(store, run, against)
    if kept and kept.final and (kept.has_commits or not commits) and not choice:
        return kept
    found = Explanation(run.run_id, run.suite, against, unjudged=comparison.unjudged)
    found.final, found.has_commits = not choice, commits and not choice
    meter = Meter(store.call_cache(), Ledger(suite.budget_usd), suite.prices)
    parts: list[_Rows] = []
    # Where an input has two old versions, that which moved a score is the one to show.
    for pair in (pairs := sorted(pairs, key=lambda pair: not _moves_of(pair, comparison))):
        with ExitStack() as stack:
            inquiry = _Inquiry(pair, meter, allowed, found, stack)
            parts.append(inquiry.held(comparison, choice, thorough=commits))
    found.spend = spend_by_role(meter.ledger.told())
    if against is not None:
        rows = [row for part in parts for row in part.shares]
        authors = [row for part in parts for row in part.commits]
        found.checks = _checks(parts, comparison, NO_CHOICE)
        largest = max(pairs, key=lambda pair: len(pair.before.record.case_ids))
        found.harmless, found.uncovered = causes.idle_documents(largest, rows)
        found.notes = [*dict.fromkeys(found.notes)]
        if kept and kept.strength > found.strength:
            found = found if choice else kept
        else:
            changes = _all_changes(pairs, record, baseline)
            tables: Tables = {CHANGES: changes, ATTRIBUTIONS: rows, COMMIT_ATTRIBUTIONS: authors}
            found.keep(store, run, tables)
    if not choice:
        return found
    own = [d for d in found.diagnoses if any(choice.has(name, d.case_id) for name in d.checks)]
    checks = _checks(parts, comparison, choice) if against else {}
    stale = [each for each in found.stale_labels if each.case_id in {d.case_id for d in own}]
    return replace(found, checks=checks, diagnoses=own, stale_labels=stale)


class _Rows(NamedTuple):
    """What was found for the cases of one pair."""

    pair: Pair
    shares: list[Attribution]
    commits: list[CommitAttribution]
    blame: Blame


def _checks(parts: list[_Rows], comparison: Comparison, choice: Choice) -> dict[str, Explained]:
    checks: dict[str, Explained] = {}
    for pair, shares, commits, blame in parts:
        rows = [row for row in shares if choice.has(row.check_name, row.case_id)]
        own = causes.explained(pair, comparison, rows, commits)
        blame.count_idle(own)
        causes.add_checks(checks, own)
    return {name: check for name, check in checks.items() if name in (choice.checks or checks)}


def pairs_of(suite: Suite, record: Record, baseline: Record | None) -> list[Pair]:
    """Each case is held against the run that the baseline has it from, with that run's inputs."""
    parts = (part for part in baseline.parts_for(record) if part.case_ids) if baseline else ()
    others = [part for part in parts if part.run.run_id != record.run.run_id]
    return [Pair(suite, part, record) for part in others or [record]]


def _moves_of(pair: Pair, comparison: Comparison) -> list[Movement]:
    return [move for move in comparison.moved if move.case_id in pair.before.record.case_ids]


def _all_changes(pairs: list[Pair], record: Record, baseline: Record | None) -> list[Change]:
    """The rows of the `changes` view."""
    system = merged(pair.changes_with_diffs() for pair in pairs)
    return system + evaluation_changes(baseline or record, record)


def changes_between(suite: Suite, record: Record, baseline: Record | None) -> list[Change]:
    """Return the changes that the store keeps for the pair, or else work them out again."""
    if baseline is None or baseline.run.run_id == record.run.run_id:
        return []
    kept = Store(suite.store_path).of_pair(record.run, baseline.run.run_id, CHANGES)
    return (
        _all_changes(pairs_of(suite, record, baseline), record, baseline) if kept is None else kept
    )


class _Inquiry:
    """The part that needs the system itself. What cannot be done is noted in `found`."""

    def __init__(
        self, pair: Pair, meter: Meter, allowed: Cost, found: Explanation, stack: ExitStack
    ) -> None:
        self._pair, self._store, self._allowed = pair, Store(pair.suite.store_path), allowed
        self._found, self._stack, self._meter = found, stack, meter
        self._has_failed = False
        self._left_out: list[str] = []
        """The cases with a movement beyond noise that could have been replayed."""

    def held(self, comparison: Comparison, choice: Choice, *, thorough: bool) -> _Rows:
        """Add the diagnoses, counts and notes for the pair's cases to `found`."""
        pair, found, moves = self._pair, self._found, _moves_of(self._pair, comparison)
        mixes = self.mixes if moves else None
        if choice:
            chosen = {move for move in moves if choice.has(move.check_name, move.case_id)}
        else:
            chosen = failed(comparison, moves, pair.looks_like_noise)
        games = self._games(mixes, moves, chosen) if mixes and mixes.everything else {}
        sharing = causes.Sharing(pair, mixes)
        replayed = {move: sharing.shares(move, game) for move, game in games.items()}
        shares = {move: replayed.get(move) or sharing.shares(move, None) for move in moves}
        rows = causes.attributions(comparison, shares)
        found.diagnoses += diagnose(pair, replace(comparison, moved=moves), rows, self.look)
        for id in dict.fromkeys(move.case_id for move in moves if move.gain < 0):
            found.stale_labels += dict.fromkeys(label for _, label in stale_labels(pair, id))
        paid = {m: game for m, game in games.items() if self._costs.of(m.check_name)}
        further = {m for m in games if m not in paid or (thorough and m in chosen)}
        blame = Blame(pair, mixes, games, self._replay_of_commits(further, thorough=thorough))
        authors = blame.rows(moves, rows, thorough=thorough)
        for note in [*dict.fromkeys(blame.notes)][:MOST_NOTES_ON_GIT]:
            self._unfinished(note)
        if mixes and mixes.by_checkout and (starts := self._replayer.starts):
            found.starts += starts.count
        # The user may restore an ignored file or today's code, and try those cases again.
        can_be_fixed = mixes and (mixes.by_checkout or mixes.changed_since)
        again = sharing.unreproduced if can_be_fixed else ()
        done = {move: game for move, game in paid.items() if move.case_id not in again}
        if mixes and done and not (self._has_failed or self._store.is_read_only):
            keep_games(self._games_file, mixes, done)
        found.replayed += len(games)
        found.verified += sum(any(s.evidence == "verified" for s in e) for e in shares.values())
        if not pair.alone:
            self.note_limits(sharing, rows)
        if not choice and self._allowed and (left := self._left_out):
            found.notes.append(
                Phrase(
                    "What moved in {} ({}) did not fail the gate, so was not replayed. Choose it "
                    "with `explain --case ID --check NAME`.",
                    counted(len(left), "case"),
                    some(left, 3),
                )
            )
        return _Rows(pair, rows, authors, blame)

    @cached_property
    def mixes(self) -> Mixes | None:
        return Mixes.of(self._pair)

    @cached_property
    def _costs(self) -> Costs:
        assert self.mixes is not None
        return Costs(self._pair, self.mixes, self._allowed)

    @cached_property
    def _replayer(self) -> Replayer:
        assert self.mixes is not None
        return Replayer(self._pair, self.mixes, self._costs, self._meter, self._stack)

    def _unfinished(self, note: str) -> None:
        self._found.notes.append(note)
        self._found.final = False

    @property
    def _games_file(self) -> Path:
        newer, older = (side.record.run for side in (self._pair.after, self._pair.before))
        return self._store.pair_folder(newer, older.run_id) / "replays.json"

    def _games(self, mixes: Mixes, moves: list[Movement], chosen: set[Movement]) -> Games:
        """Return the kept searches, and make those that are free, or chosen and allowed."""
        pair, kept = self._pair, kept_games(self._games_file, mixes)
        by_check = {name: self._costs.of(name) for name in {move.check_name for move in moves}}
        costs = {
            move: cost
            for move in moves
            if (cost := by_check[move.check_name]) is not None
            if move not in kept and pair.has_labels(move)
        }
        wanted = {move: cost for move, cost in costs.items() if not cost or move in chosen}
        left = (m.case_id for m in costs if m not in wanted and not pair.looks_like_noise(m))
        self._left_out = [*dict.fromkeys(left)]
        self._tell_cost(wanted)
        allowed = [move for move, cost in wanted.items() if cost <= self._allowed]
        games = self._search(mixes, allowed) if allowed else {}
        return games | {move: kept[move] for move in moves if move in kept}

    def _tell_cost(self, costs: Mapping[Movement, Cost]) -> None:
        if Cost.OWN_CODE in costs.values() and self._allowed < Cost.OWN_CODE:
            self._unfinished(
                Phrase("`eval-pipeline explain` replays your code, to verify the causes.")
            )
        if not (paid := [move for move, cost in costs.items() if cost > Cost.OWN_CODE]):
            return
        estimate, budget = self._costs.estimate(paid), self._pair.suite.budget_usd
        if self._allowed < Cost.PAID:
            self._unfinished(
                Phrase("{} It may cost money, so it waits for `explain --replay`.", estimate)
            )
        else:
            limit = "" if budget is None else Phrase(" It stops at ${}.", f"{budget:g}")
            watcher().tell(estimate + limit)

    def _search(self, mixes: Mixes, moves: list[Movement]) -> Games:
        replayer, ledger = self._replayer, self._meter.ledger
        search = Search(self._pair, mixes, self._costs, replayer, ledger)
        games, notes = search.play(moves), len(self._found.notes)
        if mixes.by_checkout:  # A mix between the ends may fail, where files only work together.
            for end, error in search.failed_ends.items():
                self._failed(Phrase("newer") if end else Phrase("older"), error)
            if ledger.stopped:
                self._unfinished(Phrase("budget_usd ran out before the replays were done."))
        elif replayer.errors:
            self._unfinished(Phrase("Some replays failed: {}", some(list(replayer.errors), 2)))
        elif skipped := {move.case_id for move in moves if move not in games}:
            self._found.notes.append(
                Phrase(
                    "Approximate: the bound on replays left out {}.", counted(len(skipped), "case")
                )
            )
        self._has_failed = len(self._found.notes) > notes
        return games

    def _failed(self, side: str, error: str) -> None:
        """A note has room only for a few of the lines that a command printed."""
        first, *lines = (line.strip() for line in error.split("\n"))
        told = Phrase("Your app, with the files of the {} run, could not be replayed:", side)
        if lines:
            watcher().tell(Phrase("{} {}", told, error))
        telling = [line for line in lines if "error" in line.lower()] or lines
        self._unfinished(joined(" ", [told, first, *telling[-LINES_IN_A_NOTE:]]))

    def _replay_of_commits(self, allowed: set[Movement], *, thorough: bool) -> Replay:
        is_cheap = thorough and not self._pair.after.record.lists_the_project
        left = iter(range(MOST_VERSIONS if is_cheap else MOST_STARTS))

        def replay(version: Version, moves: list[Movement]) -> Mapping[Movement, Samples | None]:
            moves = [move for move in moves if move in allowed]
            if not moves or next(left, None) is None or self._meter.ledger.stopped:
                return {}
            return {**dict.fromkeys(moves), **self._replayer.pinned(version).under(0, moves)}

        return replay

    def look(self, cases: list[Case]) -> Look | None:
        if self.mixes and self._replayer.has_index and self._costs.to_retrieve <= self._allowed:
            try:
                with watching(Progress()), notices.collecting():
                    return self._replayer.look(cases)
            except InputError as error:
                self._unfinished(Phrase("Ranks are not known: {}", error.problems[0]))
        return None

    def note_limits(self, sharing: causes.Sharing, rows: list[Attribution]) -> None:
        pair = self._pair
        if unknown := sorted(name.removeprefix(DOCUMENT) for name in pair.without_old_text):
            self._unfinished(
                Phrase(
                    "The old text of {} is in neither the store nor git, so it has no diff and "
                    "no replay. In CI, fetch the history back to the baseline's commit.",
                    some(unknown),
                )
            )
        is_unverified = any(row.evidence != "verified" for row in rows)
        if is_unverified and pair.suite.target.could_be_replayed:
            self._found.notes.append(
                Phrase(
                    "To have these causes verified, put `replay: true` in the target, and run "
                    "again. Copies of your app are then run, so it must not write to anything "
                    "shared."
                )
            )
        is_unknown = self._found.starts and pair.whole_before is pair.before.record
        if is_unknown and (edited := some(pair.project.edited_dotenv_files())):
            self._found.notes.append(
                Phrase(
                    "{} was written after the older run. Every replay has today's, so a change "
                    "in it is not seen, and may have a part in these causes.",
                    edited,
                )
            )
        if partners := sorted(sharing.partners):
            self._found.notes.append(
                Phrase(
                    "No replay could undo {}, which may share what replays showed. So half of "
                    "that is verified, and the other half traced.",
                    some(partners, 3),
                )
            )
        if cases := sorted(sharing.approximate):
            self._found.notes.append(
                Phrase(
                    "Approximate for {} ({}): changes that were not told apart share it, "
                    "as traced.",
                    counted(len(cases), "case"),
                    some(cases, 3),
                )
            )
        if cases := sorted(sharing.unreproduced):
            since = self.mixes.changed_since if self.mixes else []
            ours = (
                Phrase("ignored files") if self.mixes and self.mixes.by_checkout else Phrase("code")
            )
            self._unfinished(
                Phrase(
                    "Replays did not reproduce the recorded scores of {} ({}), so nothing is "
                    "verified there. They run on today's {} and packages{}.",
                    counted(len(cases), "case"),
                    some(cases, 3),
                    ours,
                    Phrase(", and {} changed since the run", some(since)) if since else "",
                )
            )
