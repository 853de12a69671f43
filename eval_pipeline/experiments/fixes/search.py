"""The search for fixes: cures are screened on a few cases, and the best are put to the gate."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

from eval_pipeline.experiments.fixes import remedies
from eval_pipeline.experiments.fixes.culprits import Culprit, culprits
from eval_pipeline.experiments.fixes.cures import Cure, Step, as_fix
from eval_pipeline.experiments.fixes.goals import Gated, Goals
from eval_pipeline.experiments.fixes.labels import new_labels
from eval_pipeline.experiments.fixes.reverts import Reverts, fewest
from eval_pipeline.experiments.fixes.trials import Trials
from eval_pipeline.explain.explanation import Diagnosis, Explanation
from eval_pipeline.explain.fixes import Fix, Proof
from eval_pipeline.explain.pair import Pair

MOST_FIXES, MOST_ROUNDS = 5, 5


class _Tried(NamedTuple):
    cure: Cure
    trial: Gated | None = None
    """The widest that was made."""


def _worth(fix: Fix) -> tuple[int, bool, int]:
    """Among verified fixes that break nothing, the order in which they were sought stands."""
    gain = 0 if fix.evidence == "verified" else len(fix.mends) - len(fix.breaks)
    return get_args(Proof).index(fix.evidence), bool(fix.breaks), -gain


class Search:
    """`pair` has the run and the baseline. With `may_try` false, no trial is made."""

    def __init__(
        self,
        pair: Pair,
        run: Gated,
        found: Explanation,
        broken: Sequence[Diagnosis],
        goals: Goals,
        trials: Trials,
        *,
        may_try: bool,
    ) -> None:
        self._pair, self._run, self._found, self._broken = pair, run, found, broken
        self._goals, self._trials, self._may_try = goals, trials, may_try
        self._reverts, self._seen = Reverts(pair, trials.root), set[str]()

    def fixes(self) -> list[Fix]:
        """Return those that mend a case, or that could not be tried. The best is first."""
        tried = [*self._of_stale_index(), *self._of_reverts()]
        decision = [*self._of_labels()]
        tried += self._of_ladders()
        found: dict[object, Fix] = {}
        for fix in (fix for each in tried for fix in self._as_fix(each)):
            found.setdefault(fix.patch or fix.description, fix)
        return [*sorted(found.values(), key=_worth)[:MOST_FIXES], *decision]

    def _can_try(self, cure: Cure) -> bool:
        return self._may_try and remedies.BY_HAND not in cure and self._trials.can_try(cure)

    def _as_fix(self, tried: _Tried) -> Iterator[Fix]:
        (cure, trial), place = tried, (self._pair.suite, self._trials.root)
        if trial is None:
            yield as_fix(*place, cure, "traced", [], [])
        elif mends := self._goals.mended(trial):
            cure = [remedies.with_its_price(step, self._run.record, trial.record) for step in cure]
            passes = trial.comparison.verdict == "pass" and not trial.comparison.partial
            proof: Proof = "verified" if passes else "partial"
            breaks = self._goals.broken(trial)
            yield as_fix(*place, cure, proof, sorted({*mends} - {*breaks}), breaks)

    def _mended(self, cure: Cure, ids: Sequence[str]) -> list[str]:
        trial = self._trials.screen(cure, ids)
        return self._goals.mended(trial, ids) if trial else []

    def _mends_all(self, cure: Cure, ids: list[str], more: Cure) -> bool:
        return self._mended([*cure, *more], ids) == ids

    def _screened(self, cure: Cure, ids: Sequence[str]) -> _Tried:
        """Put the cure to the whole suite if answers are left. Else its screening must do."""
        return _Tried(cure, self._trials.whole(cure) or self._trials.screen(cure, ids))

    def _of_stale_index(self) -> Iterator[_Tried]:
        if ids := [each.case_id for each in self._broken if each.stage == "stale_index"]:
            step = remedies.new_index(self._pair, self._trials.root, ids)
            ids, is_screened = ids[: self._trials.width], self._can_try([step])
            trial = self._trials.screen([step], ids) if is_screened else None
            if trial and not trial.comparison.errored:
                yield _Tried([step], self._trials.whole([step]) or trial)
            else:
                yield _Tried([remedies.BY_HAND])

    def _culprits(self, gated: Gated, ids: Sequence[str]) -> list[Culprit]:
        return culprits(self._pair, self._found, self._goals, gated, ids)

    def _of_reverts(self) -> Iterator[_Tried]:
        """Yield the cure of all culprits if it passes the gate, and else also that of each.

        Each further round adds what some cases, or the whole suite, showed to be lacking.
        """
        cure: list[Step] = []
        ids, gated = [*filter(self._goals.is_new, self._goals.keys)], self._run
        trials, tried = self._trials, list[_Tried]()
        for rounds_left in reversed(range(MOST_ROUNDS)):
            found = (self._undoing(cure, each) for each in self._culprits(gated, ids))
            parts, was = [part for part in found if part], cure
            for step in (step for part in parts for step in part.cure):
                cure = cure if step in cure else [*cure, step]
            tried += parts * (not was)
            if not (cure and self._can_try(cure)):
                break
            if parts and rounds_left and (left := self._still_named(cure, parts)):
                ids = left
                continue
            if (trial := trials.whole(cure)) is None:
                break
            if trial.comparison.verdict == "pass":
                yield _Tried(cure, trial)
                return
            tried.insert(0, _Tried(cure, trial))
            if not (parts and trials.has_room_for(1)):
                break
            mended = self._goals.mended(trial)
            ids, gated = [id for id in self._goals.keys if id not in mended], trial
            ids = [*filter(self._goals.is_new, ids)]
        yield from tried

    def _still_named(self, cure: Cure, parts: Sequence[_Tried]) -> list[str]:
        """Return cases that the gate names and the cure does not mend. It spares a whole run."""
        self._seen.update(id for p in parts if p.trial for id in self._goals.mended(p.trial))
        ids = [id for id in self._goals.named if id not in self._seen][: 2 * self._trials.width]
        self._seen.update(ids)
        trial = self._trials.screen(cure, ids) if ids else None
        return sorted({*ids} - {*self._goals.mended(trial)}) if trial else []

    def _undoing(self, cure: Cure, culprit: Culprit) -> _Tried | None:
        """Return the fewest steps that mend the culprit's cases, when they are added to the cure.

        They are sought among its own, then among those of the cases' pages, then of all changes.
        """
        pair, trials, (inputs, ids) = self._pair, self._trials, culprit
        near = [*dict.fromkeys(name for id in ids for name in pair.near(id))]
        tiers = inputs, near, sorted(pair.changes, key=lambda name: name not in near)
        own, of_pages, every = ([s for s in self._reverts.of(n) if s not in cure] for n in tiers)
        # With no `prepare`, an old page reaches the app only through a new index.
        is_by_hand = of_pages and pair.suite.target.is_its_files and not pair.suite.target.prepares
        index = remedies.new_index(pair, trials.root, ids) if is_by_hand else None
        rebuilt = [*of_pages, index] if index and index.built and index not in cure else []
        for steps in filter(None, (own, of_pages, rebuilt, every)):
            if not (self._can_try([*cure, *steps]) and trials.has_room_to_screen):
                return _Tried(self._reverts.near(steps, ids)) if steps is own else None
            likely, cases = self._reverts.likeliest_first(steps, ids)
            sample = cases[: trials.width]
            if not (mended := self._mended([*cure, *steps], sample)):
                continue
            # With one whole run left, nothing could add what the cases outside the sample need.
            if trials.has_room_for(2) or not (cure and cases[len(sample) :]):
                steps = fewest(likely, partial(self._mends_all, cure, mended))
            screened = (trials.screened([*cure, *steps], each) for each in (sample, mended))
            return _Tried(steps, next(filter(None, screened), None))
        return _Tried([*self._reverts.near(of_pages, ids), remedies.BY_HAND]) if index else None

    def _of_labels(self) -> Iterator[Fix]:
        if found := new_labels(self._pair, [*self._goals.keys]):
            step, ids = found
            self._trials.reserve_what_fits()
            is_tried = step.files and self._can_try([step])
            trial = self._trials.screen([step], ids) if is_tried else None
            mends = self._goals.passing(trial) if trial else []
            yield as_fix(self._pair.suite, self._trials.root, [step], "decision", mends, [])

    def _of_ladders(self) -> Iterator[_Tried]:
        """All are screened first, so that the answers that are left go to the most promising."""
        pair, trials = self._pair, self._trials
        # To hide a forbidden page, or to retrieve less, is no cure for a leak.
        forbidding = {name for name, check in self._run.checks.items() if check.forbids}
        broken = [each for each in self._broken if forbidding.isdisjoint(each.checks)]
        if not broken:
            return
        worst = self._culprits(self._run, [*self._goals.keys])
        blamed = [name for each in worst for name in each.inputs]
        ladders = [*remedies.settings(pair, broken, blamed)]
        ladders.append(remedies.crowding_pages(pair, trials.root, broken))
        trials.reserve_what_fits()
        hopeful = sorted(broken, key=lambda each: each.stage not in ("retrieval", "chunking"))
        sample = [each.case_id for each in hopeful][: trials.width]
        promising: list[tuple[int, Step]] = []
        for ladder in (each for each in ladders if each and self._can_try(each)):
            counts = []
            for step in ladder:
                counts.append(len(self._mended([step], sample)))
                if counts[-1] == len(sample):
                    break
            if most := max(counts):
                promising.append((most, ladder[counts.index(most)]))
        for _, step in sorted(promising, key=lambda each: -each[0]):
            yield self._screened([step], sample)
