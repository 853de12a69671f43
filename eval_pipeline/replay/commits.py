"""The commits that did what each cause did, and the edit in each. docs/commits.md has the rules."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from eval_pipeline.datasets.inputs import SETTING
from eval_pipeline.gate.findings import Movement
from eval_pipeline.lineage import hunks
from eval_pipeline.lineage.explanation import Blamed, Explained
from eval_pipeline.lineage.mixes import Mixes, Version
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.lineage.quoting import Quoting
from eval_pipeline.lineage.shapley import Mix, Played, Samples, differ
from eval_pipeline.lineage.trails import Trails, loss_of
from eval_pipeline.lineage.versions import Step, Versions
from eval_pipeline.store.rows import Attribution, CommitAttribution, Evidence

LONGEST_SCAN = 6
"""Up to this many versions are tried one by one, the newest first, and more by halves."""
MOST_CAUSES = 100

Replay = Callable[[Version, Mix, list[Movement]], Mapping[Movement, Samples]]
"""Scores under a mix in which some inputs are of that version. It lacks those that failed."""


class Part(NamedTuple):
    """A commit's part in what one cause did to one score."""

    blamed: Blamed
    share: float


class _Turn(NamedTuple):
    """The score changed between these two versions, and none between them could be tried."""

    start: int
    end: int
    size: float


def _turns(score: Callable[[int], Samples | None], start: int, end: int, scan: int) -> list[_Turn]:
    """Halving alone could blame a commit whose harm was mended, and then done again."""
    first, last = score(start), score(end)
    if not (first and last and differ(first, last)):
        return []
    aim = end if end - start <= scan else (start + end) / 2
    between = sorted(range(start + 1, end), key=lambda at: abs(at - aim))[:LONGEST_SCAN]
    if (middle := next((at for at in between if score(at)), None)) is None:
        return [_Turn(start, end, fmean(last) - fmean(first))]
    found = _turns(score, start, middle, scan) + _turns(score, middle, end, scan)
    return found or [_Turn(start, end, fmean(last) - fmean(first))]


class Blame:
    """`games` are those of the movements that may be replayed further."""

    def __init__(
        self,
        pair: Pair,
        versions: Versions,
        mixes: Mixes | None,
        games: Mapping[Movement, Played],
        replay: Replay,
    ) -> None:
        self._pair, self._versions, self._trails = pair, versions, Trails(pair, versions)
        self._mixes, self._games, self._replay = mixes, games, replay

    def rows(
        self, moves: list[Movement], rows: list[Attribution], *, thorough: bool
    ) -> list[CommitAttribution]:
        """Unless it is `thorough`, only the largest causes get their commits."""
        by_key, causes = {move[:2]: move for move in moves}, defaultdict(list)
        for row in (row for row in rows if row.input in self._pair.changes):
            causes[row.cause or row.input].append(row)

        def weight(own: list[Attribution]) -> float:
            return math.fsum(abs(row.contribution * by_key[row[1:3]].weight) for row in own)

        found: list[CommitAttribution] = []
        for own in sorted(causes.values(), key=weight, reverse=True)[
            : None if thorough else MOST_CAUSES
        ]:
            ordered = sorted(own, key=lambda row: row.evidence == "verified")
            shown = {by_key[row[1:3]]: row.evidence for row in ordered}
            parts = self._parts([*dict.fromkeys(row.input for row in own)], shown, edits=thorough)
            found += (
                CommitAttribution(
                    *row[:4],
                    *blamed[:2],
                    row.contribution * share,
                    blamed.evidence if row.evidence == "verified" else "traced",
                    blamed.edit,
                )
                for row in own
                for blamed, share in parts.get(by_key[row[1:3]], ())
            )
        return found

    def _parts(
        self, names: Sequence[str], shown: Mapping[Movement, Evidence], *, edits: bool
    ) -> dict[Movement, list[Part]]:
        """With `edits`, replays also tell the edits within one commit apart."""
        quoting = Quoting(self._pair, names, [move.case_id for move in shown])
        if not (steps := self._trails.steps(names, quoting.passages)):
            return {}
        acting = [new for old, new in pairwise(steps) if not hunks.is_cosmetic(old[1], new[1])]
        steps = [steps[0], *(acting or steps[1:])]
        unit = self._mixes.mix(names) if self._mixes else 0
        contexts = {move: self._context(move, unit) for move in shown if shown[move] == "verified"}

        @cache
        def scores(at: int, context: Mix) -> Mapping[Movement, Samples]:
            moves, version = [m for m in contexts if contexts[m] == context], steps[at].version
            if at in (0, len(steps) - 1):
                return {m: self._games[m].scores[context | unit * bool(at)] for m in moves}
            return self._replay(version, context, moves) if version else {}

        found: dict[Movement, list[tuple[int, float, Evidence]]] = {}
        for move, evidence in shown.items():
            if len(steps) == 2:
                found[move] = [(1, 1.0, evidence)]
            elif (context := contexts.get(move)) is not None:
                score = lambda at: scores(at, context).get(move)  # noqa: B023, E731
                found[move] = [*_shares(_turns(score, 0, len(steps) - 1, LONGEST_SCAN))]
            else:
                found[move] = self._by_the_record(steps, quoting, move.case_id)

        moved: dict[int, list[Movement]] = defaultdict(list)
        for move, own in found.items():
            for at, _, _ in own:
                moved[at].append(move)
        phrases = {}
        for at, moves in moved.items():
            ends = steps[at - 1].version, steps[at].version
            about, worst = (
                quoting.among([m.case_id for m in moves]),
                min(moves, key=lambda m: m.gain),
            )
            if not (ends[0] and ends[1]):
                continue
            phrases[at] = about.edit(ends[0], ends[1])
            context = contexts.get(worst)
            if edits and context is not None and not about.is_touched(ends[0], ends[1]):
                known = [scores(each, context).get(worst) for each in (at - 1, at)]
                phrases[at] = (
                    self._edit(about, ends[0], ends[1], worst, context, known) or phrases[at]
                )
        return {
            move: [
                Part(Blamed(id, subject, evidence, phrases.get(at)), share)
                for at, share, evidence in own
                for id, subject in [steps[at].commit or (None, None)]
            ]
            for move, own in found.items()
        }

    def _context(self, move: Movement, unit: Mix) -> Mix | None:
        """The fewest other changes beside which replays have shown the cause to act."""
        scores = self._games[move].scores if move in self._games else {}
        shown = (m for m in scores if not m & unit and m | unit in scores)
        return min(
            (mix for mix in shown if differ(scores[mix], scores[mix | unit])),
            key=int.bit_count,
            default=None,
        )

    def _by_the_record(
        self, steps: list[Step], quoting: Quoting, case_id: str
    ) -> list[tuple[int, float, Evidence]]:
        if at := loss_of(steps, quoting.among([case_id]).passages.values()):
            return [(at, 1.0, "traced")]
        return [(at, 1 / (len(steps) - 1), "traced") for at in range(1, len(steps))]

    def _edit(
        self,
        about: Quoting,
        old: Version,
        new: Version,
        move: Movement,
        context: Mix,
        known: list[Samples | None],
    ) -> str | None:
        """The commit's edits are made one after another, until the score turns."""
        edits = hunks.between(old.files, new.files)
        if len(edits) < 2 or about.names[0].startswith(SETTING):
            return None

        @cache
        def version(count: int) -> Version | None:
            made = self._versions.of(about.names, hunks.applied(old.files, edits[:count]))
            return made and made._replace(labels=old.labels)

        @cache
        def score(count: int) -> Samples | None:
            if count in (0, len(edits)):
                return known[bool(count)]
            made = version(count)
            return self._replay(made, context, [move]).get(move) if made else None

        way = move.candidate - move.baseline
        turn = max(_turns(score, 0, len(edits), 0), key=lambda t: t.size * way, default=None)
        first, last = (version(turn.start), version(turn.end)) if turn else (None, None)
        others = len(edits) - (turn.end - turn.start if turn else 0)
        return about.edit(first, last, others) if first and last else None


def _shares(turns: list[_Turn]) -> Iterator[tuple[int, float, Evidence]]:
    """Among the turns that went the way of them all."""
    whole = math.fsum(turn.size for turn in turns)
    turns = [turn for turn in turns if turn.size * whole > 0]
    total = math.fsum(turn.size for turn in turns)
    for start, end, size in turns:
        for at in range(start + 1, end + 1):
            yield at, size / total / (end - start), "verified" if end - start == 1 else "traced"


def count_idle_commits(pair: Pair, checks: Iterable[Explained]) -> None:
    """Only where every cause and each of its commits is verified are the others cleared."""
    shown = [
        check
        for check in checks
        if check.causes
        and all(cause.commits for cause in check.causes)
        and all(each.evidence == "verified" for cause in check.causes for each in cause.commits)
    ]
    if shown and (span := pair.project.span):
        every = {*span.commits()} - {pair.project.promotion}
        for check in shown:
            check.idle_commits = len(every - {e.commit for c in check.causes for e in c.commits})
