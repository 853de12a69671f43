"""Which changes the record points to, and how strongly, for a movement with no replay."""

import json
import re
from collections.abc import Collection
from functools import cached_property
from itertools import islice, takewhile
from statistics import fmean

from eval_pipeline.checks.rows import values
from eval_pipeline.datasets.inputs import DEPENDENCY, DOCUMENT, FILE, SETTING, TARGET_TYPE, VARIABLE
from eval_pipeline.explain.changes import document_sides
from eval_pipeline.explain.pair import Pair
from eval_pipeline.explain.shapley import differ
from eval_pipeline.explain.stale_labels import stale_labels
from eval_pipeline.files.checkout import DOTENV
from eval_pipeline.gate.comparison import Movement
from eval_pipeline.runtime.credentials import is_secret_name
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES, CHECKS, INPUTS
from eval_pipeline.text.words import holds

SEEN, USED, POSSIBLE, UNLIKELY = 16, 4, 2, 1
"""The weight of a lead: its effect is seen in the case's record; the system is known to use it;
the system may use it; it seldom changes an answer."""
MOST_RUNS_CONSULTED, MOST_PASSES_CONSULTED = 10, 3
"""The newest runs, and the newest that passed before those."""
WITHIN_NOISE = 0.25
"""A run that passed with less than this part of a movement counts as having the old score."""

_FOLLOWS_FROM = {
    "model": f"{SETTING}llm",
    "embedding": f"{SETTING}embedding",
    "reranker": f"{SETTING}rerank",
}
_FOR_PEOPLE = re.compile(
    rf"^{FILE}(?:\.\./)*(?:(?:README|LICEN[CS]E|CHANGELOG|CONTRIBUTING)(?:\.\w+)?$|\.git)"
)
_FOR_A_BROWSER = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|ico|s?css|woff2?|ttf)$", re.IGNORECASE)


class Leads:
    def __init__(self, pair: Pair) -> None:
        self._pair = pair

    def of(self, move: Movement, among: Collection[str]) -> dict[str, int]:
        """Return the weight of each change, of those, that could have moved the score."""
        pair, id, check = self._pair, move.case_id, self._pair.checks[move.check_name]
        cleared = self._cleared(move) if among else set()
        ruled_out = cleared | self._of_other_stages(move)
        others = [name for name in self._others if name in among and name not in ruled_out]
        is_unread = pair.same_passages(id) and "pages" not in check.reads
        read = pair.changed_among(pair.cases[id].relevant) if is_unread else pair.near(id)
        near = [name for name in read if name in among and name not in cleared]
        if lost := [name for name in near if move.gain < 0 and self._took_the_answer(name, move)]:
            return dict.fromkeys(lost, SEEN)
        found = {name: self._weight(name, id) for name in others}
        # A document acts from afar by shifting a ranking, and unseen if no sources are reported.
        if not near and not (pair.reports_sources and (others or pair.same_ranking(id))):
            pages = [name for name in among if name.startswith(DOCUMENT) and name not in cleared]
            return found | dict.fromkeys(pages, UNLIKELY)
        return found | {name: SEEN if self._reached(name, id) else POSSIBLE for name in near}

    @cached_property
    def _others(self) -> list[str]:
        return [n for n in self._pair.changes if not n.startswith(DOCUMENT) and self._acts(n)]

    def _acts(self, name: str) -> bool:
        changes = self._pair.changes
        if TARGET_TYPE in changes:  # All else that differs comes with the other system.
            return name == TARGET_TYPE
        if name.startswith(DEPENDENCY) or name == "model":
            # One that is newly recorded may be as it always was.
            return changes[name].change == "edited" and _FOLLOWS_FROM.get(name) not in changes
        if name.startswith(VARIABLE):  # A `.env` that git tracks is a change of its own.
            return not self._has_dotenv_file
        if (log := changes.get(f"{SETTING}file")) and name in (
            FILE + json.loads(path) for path in (log.before, log.after) if path
        ):  # Another log is one change, not a setting and two files.
            return False
        if name in self._pair.locks:  # It acts through what is installed, which is recorded.
            return False
        opened = self._opened.get(name)
        if opened is False or (_FOR_PEOPLE.search(name) and not opened):
            return False
        return not self._pair.is_cosmetic(name) and _FOLLOWS_FROM.get(name) not in changes

    @cached_property
    def _has_dotenv_file(self) -> bool:
        files = (name.removeprefix(FILE) for name in self._pair.changes if name.startswith(FILE))
        return any(DOTENV.fullmatch(path.rpartition("/")[2]) for path in files)

    @cached_property
    def _opened(self) -> dict[str, bool | None]:
        """By input. An earlier run counts too, since `prepare` may skip what it built then."""
        pair = self._pair
        if not pair.after.record.lists_the_project:
            return {}
        sides = [row for record in (pair.whole_before, pair.after.record) for row in record[INPUTS]]
        rows = [*sides, *(row for record in self._runs_between for row in record[INPUTS])]
        return {r.input: r.opened for r in sides} | {r.input: True for r in rows if r.opened}

    def _weight(self, name: str, case_id: str) -> int:
        if name == "model":
            return SEEN if self._pair.same_passages(case_id) else POSSIBLE
        if name.startswith(VARIABLE):
            return UNLIKELY if is_secret_name(name.removeprefix(VARIABLE)) else USED
        is_only_listed = name.startswith(FILE) and self._pair.after.record.lists_the_project
        if is_only_listed and not self._opened.get(name):
            return UNLIKELY if _FOR_A_BROWSER.search(name) else POSSIBLE
        return POSSIBLE if name.startswith(DEPENDENCY) else USED

    def _of_other_stages(self, move: Movement) -> set[str]:
        """Return the engine's inputs that act only after, or only before, what was moved."""
        pair, check, found = self._pair, self._pair.checks[move.check_name], set[str]()
        if all("retrievals" in side.stages for side in (pair.before, pair.after)):
            if check.only_ranks:
                found |= pair.inputs_from("answers") | self._of_the_model
            if pair.same_ranking(move.case_id) and "candidates" not in check.reads:
                found |= pair.inputs_from("index", "candidates", "retrievals")
        return found

    @cached_property
    def _of_the_model(self) -> set[str]:
        """The engine runs the user's modules only for its model, unless retrieval has some too."""
        sides, keys = (self._pair.before, self._pair.after), ("embedding", "rerank")
        if any(".py:" in str(side.values.get(SETTING + key)) for side in sides for key in keys):
            return set()
        return {name for name in self._others if name.startswith(FILE) and name.endswith(".py")}

    def _texts(self, name: str) -> tuple[str, str]:
        """Return the old and the new text of the pages of that change."""
        pair = self._pair
        sides = zip(
            (pair.old_documents, pair.documents), document_sides(pair.changes[name]), strict=True
        )
        old, new = ("\n\n".join(side[id].text for id in ids if id in side) for side, ids in sides)
        return old, new

    def _took_the_answer(self, name: str, move: Movement) -> bool:
        """Whether the change removed a page that the case expects, or the words that it expects."""
        pair, check = self._pair, self._pair.checks[move.check_name]
        case = pair.cases[move.case_id]
        if "labels" not in check.reads:
            return False
        if pair.changes[name].change == "removed":
            return name in pair.changed_among(case.relevant)
        if check.only_ranks:
            return False
        old, new = self._texts(name)
        keys = filter(None, [*case.expected_evidence, *case.required_facts, case.expected_answer])
        is_taken = any(holds(old, key) and not holds(new, key) for key in keys)
        return is_taken or any(by == name for by, _ in stale_labels(pair, move.case_id))

    def _reached(self, name: str, case_id: str) -> bool:
        """Whether the case retrieved text that came or went with the change."""
        pair, (old, new) = self._pair, self._texts(name)
        sides = (pair.old_hits(case_id), new), (pair.after.hits(case_id), old)
        return not (old and new) or any(
            hit.text
            and name in pair.changed_among([hit.source_id or ""])
            and not holds(other, hit.text)
            for hits, other in sides
            for hit in hits
        )

    @cached_property
    def _runs_between(self) -> list[Record]:
        """The last stored runs after the older run. However many failed, some passes are kept."""
        first, last = (side.record.run for side in (self._pair.before, self._pair.after))
        records = Store(self._pair.suite.store_path).records(last.suite)
        since = takewhile(lambda each: each.run.started_at > first.started_at, records)
        own = (each for each in since if each.run.started_at < last.started_at)
        passes = (e for e in own if e.run.verdict == "pass" and not e.run.is_experiment)
        return [*islice(own, MOST_RUNS_CONSULTED), *islice(passes, MOST_PASSES_CONSULTED)]

    @cached_property
    def _witnesses(self) -> list[tuple[Record, set[str], set[str]]]:
        """The runs that had some changes already, and no others: those changes, and like cases."""
        pair, found = self._pair, []
        today = _hashes(pair.after.record)
        changed = {each for name in pair.changes for each in pair.inputs_in(name)}
        for record in self._runs_between:
            differing = {name for name, _ in _hashes(record).items() ^ today.items()}
            had = {name for name in pair.changes if differing.isdisjoint(pair.inputs_in(name))}
            if had and differing <= changed:
                alike = _definitions(record).items() & _definitions(pair.after.record).items()
                found.append((record, had, {name for name, _ in alike}))
        return found

    def _cleared(self, move: Movement) -> set[str]:
        """Return the changes with which a stored run still gave the old score, or close to it."""
        name, id, cleared = move.check_name, move.case_id, set[str]()
        old, new = self._pair.samples(move)
        for record, had, alike in self._witnesses:
            if {f"check:{name}", f"case:{id}"} <= alike:
                own = values(record.scores.get(name, {}).get(id, []))
                if own and differ(own, new):
                    part = (fmean(own) - fmean(old)) / (fmean(new) - fmean(old) or 1)
                    is_near = part < (WITHIN_NOISE if record.run.verdict == "pass" else 0)
                    cleared |= had if is_near or not differ(own, old) else set()
        return cleared


def _hashes(record: Record) -> dict[str, str]:
    return {row.input: row.hash for row in record[INPUTS]}


def _definitions(record: Record) -> dict[str, str]:
    cases = {f"case:{row.case_id}": row.question_hash + row.labels_hash for row in record[CASES]}
    return cases | {f"check:{row.check_name}": row.identity for row in record[CHECKS]}
