"""The commits that did what each cause did, and the edit in each.

A commit is verified only if the whole system scored the old way just before it, and the new way
with it. Any other commit that is named is traced.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache, cached_property, partial

from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.inputs import SETTING
from eval_pipeline.datasets.passages import destination, passage_of
from eval_pipeline.datasets.text_flow import TextFlow
from eval_pipeline.explain import hunks
from eval_pipeline.explain.explanation import Explained
from eval_pipeline.explain.mixes import Mixes, Version
from eval_pipeline.explain.pair import Pair
from eval_pipeline.explain.quoting import Quoting
from eval_pipeline.explain.shapley import Played, Samples
from eval_pipeline.explain.turns import (
    MOST_COMPARED,
    Line,
    Names,
    Part,
    Score,
    Search,
    Step,
    equally,
)
from eval_pipeline.explain.versions import History, Point, Recorded
from eval_pipeline.files import git
from eval_pipeline.gate.comparison import Movement
from eval_pipeline.phrases import Phrase
from eval_pipeline.store.rows import Attribution, CommitAttribution

MOST_CAUSES = 100
"""Without `--commits`, only this many of the largest causes get their commits."""

Replay = Callable[[Version, list[Movement]], Mapping[Movement, Samples | None]]
"""Scores of the older run's system, changed to that version: None for those that failed.

It lacks those that may not be tried.
"""


class Blame:
    def __init__(
        self, pair: Pair, mixes: Mixes | None, games: Mapping[Movement, Played], replay: Replay
    ) -> None:
        self._pair, self._mixes, self._games, self._replay = pair, mixes, games, replay
        self._causes: dict[Movement, dict[Names, list[Attribution]]] = {}
        self._waiting: dict[Movement, set[int]] = {}
        """The movements that are still to be searched for, each with its suspect steps."""
        self._scores: dict[Hashable, dict[Movement, Samples | None]] = defaultdict(dict)
        self._failed: set[Point] = set()
        self._key = cache(self._differences)
        self._turns: dict[str, set[Step]] = defaultdict(set)
        self._named: dict[str, set[Step]] = defaultdict(set)
        """By check: the steps at which a score turned, and those that a cause accounts for."""
        self.notes = pair.project.failures
        """Why some commits could not be named."""

    @cached_property
    def _history(self) -> History:
        assert self._pair.project.span is not None
        return History(self._pair, self._pair.project.span)

    @cached_property
    def _line(self) -> Line:
        history = self._history
        return Line([history.old, *(Point(history, c) for c in history.commits), history.new])

    def rows(
        self, moves: list[Movement], rows: list[Attribution], *, thorough: bool
    ) -> list[CommitAttribution]:
        """Unless it is `thorough`, only the largest causes get their commits."""
        with git.optional(self.notes.append):
            if rows and self._pair.project.span:
                return self._all_rows(moves, rows, thorough)
        if rows and thorough and not self.notes:
            self.notes.append(
                Phrase(
                    "No commit can be named, since git does not have those of both runs. "
                    "Commit the baseline, and in CI fetch the whole history."
                )
            )
        return []

    def _all_rows(
        self, moves: list[Movement], rows: list[Attribution], thorough: bool
    ) -> list[CommitAttribution]:
        by_key = {(move.check_name, move.case_id): move for move in moves}
        together: dict[str, dict[str, None]] = defaultdict(dict)
        rows = [row for row in rows if row.input in self._pair.changes]
        for row in rows:
            together[row.cause or row.input][row.input] = None
        causes: dict[Names, dict[Movement, float]] = defaultdict(lambda: defaultdict(float))
        for row in rows:
            move, names = by_key[row.check_name, row.case_id], (*together[row.cause or row.input],)
            self._causes.setdefault(move, {}).setdefault(names, []).append(row)
            causes[names][move] += abs(row.contribution * move.weight)
        largest = sorted(causes, key=lambda names: -math.fsum(causes[names].values()))
        chosen = largest[: None if thorough else MOST_CAUSES]
        for names in chosen:
            self._await(names, causes[names])
        known = (names for names in chosen if all(map(self._history.knows, self._inputs(names))))
        return [row for names in known for row in self._rows(names, [*causes[names]], thorough)]

    def _await(self, names: Names, moves: Iterable[Movement]) -> None:
        for move in (move for move in moves if self._is_verified(move, names)):
            self._waiting.setdefault(move, set()).update(self._suspects(names))

    @cached_property
    def _is_cut(self) -> bool:
        """Whether the commits that git has do not reach back to the older run."""
        span = self._history.span
        return self._history.commits[0].id != span.base and span.is_shallow

    def _why_it_begins(self) -> str:
        first = self._history.commits[0].id[:7]
        if self._is_cut:
            return Phrase(
                "Git's history is cut at commit {}, so a change may be older than any commit that "
                "can be named. In CI, fetch the whole history.",
                first,
            )
        return Phrase(
            "A change is older than commit {}, where the search begins, so it has no commit.", first
        )

    def _inputs(self, names: Names) -> Names:
        """Return the inputs that these changes are made of, under every name that they had."""
        return self._history.every_name(e for name in names for e in self._pair.inputs_in(name))

    def _suspects(self, names: Names) -> list[int]:
        return self._line.steps(self._inputs(names))

    def _is_verified(self, move: Movement, names: Names) -> bool:
        own = self._causes[move][names]
        return move in self._games and any(row.evidence == "verified" for row in own)

    def _rows(self, names: Names, moves: list[Movement], thorough: bool) -> list[CommitAttribution]:
        quoting = Quoting(self._pair, names, [move.case_id for move in moves])
        steps: dict[Step, list[tuple[Movement, Part]]] = defaultdict(list)
        self._await(names, moves)  # The search for another of their causes may be over.
        for move in moves:
            for part in self._parts(move, names, quoting.among([move.case_id])):
                steps[part.line, part.at].append((move, part))
        found: list[CommitAttribution] = []
        for (line, at), own in steps.items():
            worst, part = min(own, key=lambda each: each[0].gain)
            point, is_older = line.points[at], line is self._line and at == 1
            commit = None if isinstance(point, Recorded) else point.commit
            if is_older or (part.evidence == "traced" and self._is_cut):
                self.notes.append(self._why_it_begins())
            if is_older:
                continue
            about = quoting.among([move.case_id for move, _ in own])
            is_replayed = thorough and part.evidence == "verified"
            edit = self._edit(about, part, partial(self._score, worst) if is_replayed else None)
            found += (
                CommitAttribution(
                    row.baseline_run_id,
                    row.check_name,
                    row.case_id,
                    row.input,
                    commit and commit.id,
                    commit and commit.subject,
                    row.contribution * each.share,
                    each.evidence if row.evidence == "verified" else "traced",
                    edit,
                )
                for move, each in own
                for row in self._causes[move][names]
            )
        return found

    def _parts(self, move: Movement, names: Names, about: Quoting) -> list[Part]:
        """Ask the replays, or else look for the loss of the case's passage, or else share."""
        inputs, causes, parts = self._inputs(names), self._causes[move], list[Part]()
        if self._is_verified(move, names):
            others = [self._inputs(each) for each in causes if each != names]
            way = math.fsum(row.contribution for row in causes[names])
            search = Search(partial(self._score, move), way, inputs, others)
            parts = [self._if_whole(part, others) for part in search.parts(self._line)]
            if others and not parts and self._suspects(names)[1:]:
                parts = self._dormant(move, search)
            self._waiting.pop(move, None)
            self.notes += (_gave_no_score(each) for each in search.unscored if each in self._failed)
            self._turns[move.check_name].update(search.seen)
            self._named[move.check_name].update(search.followed)
        if about.passages and all(part.evidence == "traced" for part in parts):
            # A passage may have been moved to another page first, and deleted there.
            changed = (self._line.changed(at) for at in self._suspects(names))
            beside = (name for each in changed if len(each) <= MOST_COMPARED for name in each)
            kept = partial(about.wordings_in, {*inputs, *beside})
            losses = Search(kept, -1, inputs).parts(self._line)
            parts = [Part(part.line, part.at, 1) for part in losses[-1:]] or parts
        return parts or equally(self._line, inputs)

    def _dormant(self, move: Movement, search: Search) -> list[Part]:
        """Find a commit that did nothing until the other causes came, by giving it their files."""
        with self._history.tolerating():
            later = self._history.new.files(name for names in search.others for name in names)
            score = cache(lambda point: self._score(move, point.with_files(later)))
            found = Search(score, search.way, search.inputs).parts(self._line)
            return [part._replace(evidence="traced") for part in found]
        return []

    @cached_property
    def _replayable(self) -> set[str]:
        names = self._inputs(tuple(self._mixes.inputs if self._mixes else ()))
        return {*filter(self._history.knows, names)}

    def _if_whole(self, part: Part, others: list[Names]) -> Part:
        """Replays have today's packages and `.env`, which the commit may not have had."""
        todays = {name for names in others for name in names} - self._replayable
        old, new = self._history.old, self._history.new
        with self._history.tolerating():
            points = part.line.points[part.at - 1 : part.at + 1]
            if len(new.differing(old, todays)) == len(todays) and not any(
                point.differing(new, todays) for point in points
            ):
                return part
        return part._replace(evidence="traced")

    def _differences(self, point: Point) -> Hashable:
        """Return what two points have in common only if they are one system."""
        with self._history.tolerating():
            return frozenset(point.differing(self._history.old, point.varying).items())
        return point

    def _score(self, move: Movement, point: Point) -> Samples | None:
        assert self._mixes is not None
        key, ends = self._key(point), (self._history.old, self._history.new)
        for end, mix in zip(ends, (0, self._mixes.everything), strict=True):
            if key == self._key(end):
                return self._games[move].scores.get(mix)
        known = self._scores[key]
        if move not in known:
            # A replay is mostly its build, so it serves every search with the same suspects.
            own = self._waiting.get(move, set())
            alike = (each for each, steps in self._waiting.items() if not own.isdisjoint(steps))
            moves = [each for each in dict.fromkeys([move, *alike]) if each not in known]
            known |= (scores := dict.fromkeys(moves))
            with self._history.tolerating():
                if self._may_replay(point, version := point.version()):
                    labels = _labels(self._pair, version.documents, {m.case_id for m in moves})
                    scores = {**self._replay(version._replace(labels=labels), moves)}
                else:
                    scores = {}
            known |= scores
            if move in scores and scores[move] is None:
                self._failed.add(point)
        return known[move]

    def _may_replay(self, point: Point, version: Version) -> bool:
        """A commit's target must be no other system than the runs', nor a more expensive one."""
        mixes, target = self._mixes, point.suite.target
        assert mixes is not None
        changed = {name.removeprefix(SETTING) for name in version.values}
        if mixes.by_checkout:  # Without `replay`, its url may be that of a live service.
            return "type" not in changed and (target.is_its_files or not changed)
        ends = [*filter(None, map(mixes.target, (0, mixes.everything)))]
        return (
            changed.isdisjoint(target.system_keys)
            and target.cost <= max(end.cost for end in ends)
            and target.retrieval_cost <= max(end.retrieval_cost for end in ends)
        )

    def _edit(self, about: Quoting, part: Part, score: Score | None) -> str | None:
        """Quote the step. With `score`, its edits are made one by one until the score turns."""
        before, after = part.line.points[part.at - 1 : part.at + 1]
        changed = part.line.changed(part.at)
        with self._history.tolerating():
            names = about.concerned(self._inputs(tuple(about.names)), changed, before, after)
            edits, others = hunks.between(old := before.files(names), after.files(names)), 0
            if score and edits[1:] and not about.is_touched(names, before, after):
                counts = range(len(edits))
                made = [after.with_files(hunks.applied(old, edits[:count])) for count in counts]
                # The point before has its score already.
                line = Line([before if {*changed} <= {*names} else made[0], *made[1:], after])
                if turn := max(line.turns(score), key=lambda each: abs(each.size), default=None):
                    before, after = line.points[turn.start], line.points[turn.end]
                    others = len(edits) - (turn.end - turn.start)
            return about.edit(names, before, after, others)
        return None

    def count_idle(self, checks: Mapping[str, Explained]) -> None:
        """Other commits were tested if each turn that replays showed is that of a verified one."""
        for name in (name for name in checks if self._turns[name] and not self._is_cut):
            commits = [cause.commits for cause in checks[name].causes]
            is_shown = all(own and all(e.evidence == "verified" for e in own) for own in commits)
            if is_shown and self._turns[name] <= self._named[name]:
                named = {self._pair.project.promotion, *(e.commit for own in commits for e in own)}
                checks[name].idle_commits = len({*self._history.span.commits()} - named)


def _gave_no_score(point: Point) -> str:
    return Phrase(
        "Commit {} could not be run, so those next to it are only traced.", point.commit.id[:7]
    )


def _labels(
    pair: Pair, pages: Mapping[str, Document | None], case_ids: set[str]
) -> dict[str, dict[str, str]]:
    """Return for each case the page that then had the passage of each of its older pages."""
    old = {id: page.text for id in pages if (page := pair.page(id, new=False))}
    new = {id: page.text for id, page in pages.items() if page}
    renamed = {text: id for id, text in new.items() if id not in old}
    flow, found = cache(lambda: TextFlow(old, new)), defaultdict[str, dict[str, str]](dict)
    for case in map(pair.as_it_was, case_ids if len(pages) > 1 else ()):
        for id in (id for id in case.relevant if id in old and old[id] != new.get(id)):
            if id not in new and old[id] in renamed:
                found[case.id][id] = renamed[old[id]]
            elif places := destination(passage_of(case, id, old[id]), flow()).pages:
                found[case.id][id] = places[0]
    return found
