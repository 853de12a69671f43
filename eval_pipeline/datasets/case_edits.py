"""Setting fields of single cases in a user's files, where the result reads back rightly."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, product
from pathlib import Path
from typing import Any, NamedTuple

from eval_pipeline.datasets.cases import LABELS, Case
from eval_pipeline.datasets.columns import Mapper, dialect_of
from eval_pipeline.datasets.entries import Source
from eval_pipeline.datasets.proposals import SEEN
from eval_pipeline.datasets.rewriting import FORMS, line_of, read_back
from eval_pipeline.datasets.source_names import Corpus
from eval_pipeline.files.editable import editable
from eval_pipeline.files.text import shown

Fields = Mapping[str, Any]
"""New values of a case's fields, as a file gives them. None removes a field."""

NEAREST = 4
"""How many occurrences of an old label are tried, from the one nearest to its case's question."""


class _Splice(NamedTuple):
    path: Path
    text: int
    start: int
    end: int
    new: str


class CaseEditor:
    """Any edit works in JSON lines. In another format, one text can take the place of another."""

    def __init__(
        self,
        source: Source,
        qrels: Path | None,
        corpus: Corpus,
        cases: Sequence[Case],
        places: Mapping[str, str],
    ) -> None:
        self._source, self._qrels, self._corpus, self._places = source, qrels, corpus, places
        self._cases = {case.id: case for case in cases}
        self._splices: list[_Splice] = []
        self._file = cache(editable)
        self._line_starts = cache(self._starts_of_lines)

    def row(self, id: str) -> dict[str, Any] | None:
        """Return the case's line as it is written, or None unless it has a line of JSON."""
        span = self._line(id)
        return span and json.loads(self._file(span.path).texts[0][span.start : span.end])

    def edit(self, edits: Mapping[str, Fields | None]) -> list[str]:
        """Make the edits, of which None drops a case. Return the ids of those that failed."""
        lines = {id: fields for id, fields in edits.items() if self._line(id)}
        if not lines or self._tried([self._relined(*each) for each in lines.items()], lines):
            edits = {id: fields for id, fields in edits.items() if id not in lines}
        return [id for id, fields in edits.items() if not self._edited(id, fields)]

    def files(self, more: Sequence[_Splice] = ()) -> dict[Path, bytes]:
        """Return the new content of each file that changes."""
        parts: dict[tuple[Path, int], list[_Splice]] = defaultdict(list)
        for splice in sorted([*self._splices, *more]):
            parts[splice.path, splice.text].append(splice)
        texts = {path: [*self._file(path).texts] for path, _ in parts}
        for (path, at), own in parts.items():
            old, ends = texts[path][at], [0, *(each.end for each in own)]
            pieces = (old[end : e.start] + e.new for end, e in zip(ends, own, strict=False))
            texts[path][at] = "".join(pieces) + old[ends[-1] :]
        return {path: self._file(path).with_texts(own) for path, own in texts.items()}

    def _edited(self, id: str, fields: Fields | None) -> bool:
        if self._line(id):
            return self._tried([self._relined(id, fields)], {id: fields})
        before = self._cases, self._splices
        if fields and all(
            any(self._tried([each], {id: {key: value}}) for each in self._swaps(id, old, new))
            for key, wanted in fields.items()
            for old, new, value in _texts_to_swap(self._cases[id], key, wanted)
        ):
            return True
        self._cases, self._splices = before
        return False

    def _tried(self, splices: list[_Splice], edits: Mapping[str, Fields | None]) -> bool:
        """Keep the splices if the files then give just the cases that the edits should make."""
        wanted = dict(self._cases)
        for id, fields in edits.items():
            if fields is None:
                del wanted[id]
            else:
                given = wanted[id].filled(Case.model_fields.keys()) | dict(fields)
                wanted[id] = Case(**{key: v for key, v in given.items() if v is not None})
        read = read_back(self._source, self._qrels, self._corpus, self.files(splices))
        if read != [*wanted.values()]:
            return False
        self._cases, self._splices = wanted, [*self._splices, *splices]
        return True

    def _starts_of_lines(self, path: Path) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._file(path).texts[0].split("\n"))]

    def _line(self, id: str) -> _Splice | None:
        if found := line_of(self._places[id], self._source.paths):
            path, number = found
            start, end = self._line_starts(path)[number : number + 2]
            return _Splice(path, 0, start, end, "")
        return None

    def _relined(self, id: str, fields: Fields | None) -> _Splice:
        span, row = self._line(id), self.row(id)
        assert span
        assert row is not None
        if fields is None:
            return span
        mapper = Mapper(dialect_of(row), self._source.columns)
        columns = {field: name for name in row for field in mapper.fields_of(name)}
        if "suspended" in fields:
            row.pop(SEEN, None)
        for field, value in fields.items():
            name = columns.get(field) or (field if "id" in row and "question" in row else None)
            name = name or self._source.columns.get(field) or field
            if value is None:
                row.pop(name, None)
            else:
                row[name] = value
        old = self._file(span.path).texts[0][span.start : span.end]
        return span._replace(new=json.dumps(row, ensure_ascii=False) + old[len(old.rstrip()) :])

    def _swaps(self, id: str, old: str | None, new: str | None) -> Iterator[_Splice]:
        """Yield the likeliest ways to put a new text in place of an old one."""
        case = self._cases[id]
        if not (old and new):
            return
        own = (p for p in self._source.paths if self._places[id].startswith(f"{shown(p)},"))
        if (path := next(own, None)) is None:  # A Python suite lists the case.
            return
        texts = self._file(path).texts
        offsets = [0, *accumulate(map(len, texts))]

        def spans(text: str) -> list[tuple[int, int, int, int]]:
            pattern = re.compile("|".join(re.escape(form(text)) for form in FORMS))
            found = ((at, m) for at, own in enumerate(texts) for m in pattern.finditer(own))
            return [(offsets[at] + m.start(), at, *m.span()) for at, m in found]

        anchor = next(iter(spans(case.question or id)), (0,))[0]
        nearest = sorted(spans(old), key=lambda each: abs(each[0] - anchor))[:NEAREST]
        quoted = (json.dumps(new, ensure_ascii=False), '"' + new.replace('"', '""') + '"')
        spellings = dict.fromkeys([*(form(new) for form in FORMS), *quoted])
        for spelling, (_, at, start, end) in product(spellings, nearest):
            yield _Splice(path, at, start, end, spelling)


def _texts_to_swap(case: Case, field: str, value: Any) -> list[tuple[str | None, str | None, Any]]:
    """Return each old text with its new one, and the field's value once that is in place."""
    old = getattr(case, field)
    if field == "expected_answer":
        return [(old, value, value)]
    if field == "expected_sources" and len(case.relevant) == len(value or ()) == 1:
        return [(next(iter(case.relevant)), next(iter(value)), value)]
    if field in LABELS and isinstance(old, list) and len(old) == len(value or ()) and old != value:
        places = (at for at in range(len(old)) if old[at] != value[at])
        return [(old[at], value[at], [*value[: at + 1], *old[at + 1 :]]) for at in places]
    return [(None, None, value)]
