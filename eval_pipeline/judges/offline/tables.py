"""Where a claim takes a value from another row or column of a table than the one it names."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.evidence import Sentence, sentence_of

_TICK = re.compile(r"(?:([✅✔✓☑]|yes)|[❌✖✗✘×]|no)\W?", re.IGNORECASE)

Cell = frozenset[str]
"""The forms of its tokens."""


def from_another_cell(claim: Sentence, near: Sequence[Sentence], under: str) -> Claim | None:
    """A claim that names no row may be about the one that its heading names."""
    tables = {id(row.table): row.table for row in near if row.table}
    prose = [each for each in near if not each.table]
    for table in tables.values():
        grid = [_cells(row.text) for row in table]
        if other := next((row for row in table if _has_other_ticks(claim.text, row.text)), None):
            return Claim(claim.text, "contradicted", other.text, "the table has other ticks")
        is_named = any(row[0] and row[0] <= claim.forms for row in grid[1:])
        for said in _clauses(claim) if is_named else [claim.forms | sentence_of(under).forms]:
            if any(said <= each.forms | each.topic for each in prose):
                continue
            for row, column in _passed_over(grid, said):
                value = _texts(table[row].text)[column]
                return Claim(
                    claim.text, "contradicted", table[row].text, f'the table says "{value}"'
                )
    return None


def _has_other_ticks(claim: str, row: str) -> bool:
    """Whether a row is copied with a yes for a no. Neither is a word that the judge compares."""
    ours, theirs = _texts(claim), _texts(row)
    if len(ours) != len(theirs) or ours[0].casefold() != theirs[0].casefold():
        return False
    ticks = [
        [bool(t[1]) for cell in each if (t := _TICK.fullmatch(cell))] for each in (ours, theirs)
    ]
    return len(ticks[0]) == len(ticks[1]) and ticks[0] != ticks[1]


def _texts(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip("| ").split("|")]


@lru_cache(maxsize=4096)
def _cells(row: str) -> list[Cell]:
    """A label is named without its aside, as "Basic" names "Basic (monthly)"."""
    return [sentence_of(re.sub(r"\([^()]*\)", "", text)).forms for text in _texts(row)]


def _clauses(claim: Sentence) -> Iterator[Cell]:
    """The whole claim and, as in "Basic is $25, Pro is $10", each part between commas."""
    yield claim.forms
    if len(parts := re.split(r"[,;] ", claim.text)) > 1 and "respectively" not in claim.text:
        yield from (sentence_of(part).forms for part in parts)


def _passed_over(grid: list[list[Cell]], said: Cell) -> Iterator[tuple[int, int]]:
    """The cells whose value the claim should have given, in place of another cell's."""
    width = len(grid[0])
    rows = [at for at, row in enumerate(grid) if len(row) == width]
    given = {(r, c) for r in rows for c, cell in enumerate(grid[r]) if cell and cell <= said}
    columns = [c for c in range(1, width) if (0, c) in given]
    is_header = bool(columns) or not any(form[0].isdigit() for cell in grid[0] for form in cell)
    body = rows[is_header:]

    def named(row: int, but: int) -> int:
        return sum((row, c) in given for c in range(width) if c != but)

    for column in reversed(range(width)):
        if not (having := [r for r in body if (r, column) in given]):
            continue
        best = max(body, key=lambda r: (named(r, column), r in having))
        used = any(grid[r][column] <= cell for r in having for cell in (*grid[best], *grid[0]))
        if best not in having and grid[best][column] and not used:
            yield best, column
        elif best in having and named(best, column) and column and column not in columns:
            yield from (
                (best, c)
                for c in columns
                if (best, c) not in given and _alike(grid[best][c], grid[best][column])
            )


def _alike(first: Cell, second: Cell) -> bool:
    """Whether both hold a number, with the same unit, so that one may be taken for the other."""
    units = [{form for form in cell if not form[0].isdigit()} for cell in (first, second)]
    return units[0] == units[1] and units[0] != first and units[1] != second
