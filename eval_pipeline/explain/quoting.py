"""Which of a cause's edits concerns the cases that it moved, in words."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Self

from eval_pipeline.datasets.inputs import DOCUMENT, FILE
from eval_pipeline.datasets.passages import passage_of
from eval_pipeline.datasets.text_flow import without_shared
from eval_pipeline.explain import hunks
from eval_pipeline.explain.changes import document_sides
from eval_pipeline.explain.diffs import edit_in_words, phrase, with_others
from eval_pipeline.explain.pair import Pair
from eval_pipeline.explain.versions import Point
from eval_pipeline.files.checkout import DOTENV
from eval_pipeline.phrases import Phrase
from eval_pipeline.runtime.redaction import Redactor, without_credentials
from eval_pipeline.text.words import holds, terms

MOST_CASES_READ = 50
_KEYS = (".pem", ".key", ".p12", ".netrc", ".npmrc")


def holds_keys(path: Path) -> bool:
    """Whether the file is of a kind that holds secrets, and so is never quoted."""
    return bool(DOTENV.fullmatch(path.name)) or path.name.endswith(_KEYS)


class Quoting:
    def __init__(self, pair: Pair, names: Sequence[str], case_ids: Sequence[str]) -> None:
        self._pair, self.names, self._ids = pair, names, list(dict.fromkeys(case_ids))
        pages = {id for name in names for id in document_sides(pair.changes[name])[0]}
        self.passages = {
            (id, page): passage_of(case, page, pair.old_documents[page].text)
            for id in (self._ids[:MOST_CASES_READ] if pages else ())
            for case in [pair.as_it_was(id)]
            for page in sorted(pages & pair.old_documents.keys())
            if page in case.relevant or not case.relevant
        }
        """By case, and by the page that had it in the older run."""

    def among(self, case_ids: Sequence[str]) -> Self:
        fewer, wanted = copy(self), set(case_ids)
        fewer._ids = list(case_ids)
        fewer.passages = {key: each for key, each in self.passages.items() if key[0] in wanted}
        return fewer

    def overall(self) -> str | None:
        """Of all that the cause changed between the two runs."""
        pair, project = self._pair, self._pair.project
        change = pair.changes[self.names[0]]
        if change.change in ("edited", "moved") and (texts := pair.texts(change)):
            return self._of_texts(*texts, 0) if any(texts) else None
        old, new = {}, {}
        for name in (name for name in self.names if name.startswith(FILE)):
            if pair.changes[name].change == "edited" and (
                path := project.path(project.rows[1][name])
            ):
                before, after = (project.data(name, new=each) for each in (False, True))
                if before is not None and after is not None:
                    old[path], new[path] = before, after
        return self._of_files(old, new, 0)

    def wordings_in(self, names: Iterable[str], point: Point) -> list[float] | None:
        """Return, as a score, how many of the texts of the cases' passages these pages hold."""
        with point.history.tolerating():
            texts = _texts(names, point)
            return [sum(any(holds(text, each) for text in texts) for each in self._wordings)]
        return None

    def is_touched(self, names: Sequence[str], old: Point, new: Point) -> bool:
        """Whether a passage of the cases lost its words."""
        return self.wordings_in(names, old) != self.wordings_in(names, new)

    def concerned(self, own: Collection[str], changed: list[str], *points: Point) -> list[str]:
        """Return those of a commit's inputs that are the cause's or hold a passage, or else all."""

        def has_passage(name: str) -> bool:
            return any(any(self.wordings_in([name], point) or ()) for point in points)

        found = [name for name in changed if name in own or (self.passages and has_passage(name))]
        return found or changed

    def edit(self, names: Sequence[str], old: Point, new: Point, others: int) -> str | None:
        """Quote what changed in these inputs. `others` is the number of edits beside these."""
        if "prompt" in names:
            return self._of_texts(old.value("prompt") or "", new.value("prompt") or "", others)
        if files := [name for name in names if name.startswith(FILE)]:
            return self._of_files(old.files(files), new.files(files), others)
        before, after = _texts(names, old), _texts(names, new)
        if not (before and after):
            return None
        texts = without_shared(before, after) if before[1:] or after[1:] else (before[0], after[0])
        return self._of_texts(*texts, others)

    @property
    def _wordings(self) -> list[str]:
        return [text for passage in self.passages.values() for text in passage.wordings]

    def _of_texts(self, old: str, new: str, others: int) -> str:
        if old == new:
            return Phrase("the text only moved")
        asked = (self._pair.cases[id] for id in self._ids[:MOST_CASES_READ])
        about = (f"{case.question} {case.expected_answer or ''}" for case in asked)
        topic = set() if "prompt" in self.names else set(terms(" ".join(about)))
        keys = [passage.fits[0][1].text for passage in self.passages.values() if passage.fits]
        return edit_in_words(old, new, topic, [*keys, *self._wordings], others)

    def _of_files(self, old: hunks.Files, new: hunks.Files, others: int) -> str | None:
        if not (edits := hunks.between(old, new)):
            return None
        # Of a refactoring and a changed number, the number is the likelier and the better quote.
        hunk = min(
            edits, key=lambda e: (not (e.removed and e.added), len(e.removed + (e.added or [])))
        )
        whole = (old[hunk.path] or b"") + b"\n" + (new[hunk.path] or b"")
        if b"\0" in whole or holds_keys(hunk.path):
            return None
        secrets: list[str] = []
        without_credentials(whole.decode(errors="replace"), secrets)
        sides = (b"".join(lines or ()).decode(errors="replace") for lines in hunk[2:])
        removed, added = (" ".join(Redactor(secrets).error(text).split()) for text in sides)
        if removed == added:
            return None
        is_plain = not self.names[1:] and self.names[0].endswith(hunk.path.name)
        where = "" if is_plain else Phrase("in {}, ", hunk.path.name)
        return where + with_others(phrase(removed, added), len(edits) - 1 + others)


def _texts(names: Iterable[str], point: Point) -> list[str]:
    ids = sorted(name.removeprefix(DOCUMENT) for name in names if name.startswith(DOCUMENT))
    return [page.text for page in map(point.page, ids) if page]
