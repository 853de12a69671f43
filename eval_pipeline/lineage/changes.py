"""What differs between two runs."""

from collections.abc import Iterator

from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.gate.rules import loosened
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Change
from eval_pipeline.store.tables import CASES, CHECKS, INPUTS


def system_changes(before: Record, after: Record) -> list[Change]:
    """Inputs that bear on every case come first, and documents last."""
    old, new = ({row.input: row for row in record[INPUTS]} for record in (before, after))
    found = []
    for was_id, id in after.renamed_since(before).items():
        del old[DOCUMENT + was_id], new[DOCUMENT + id]
        found.append(Change(DOCUMENT + id, "renamed", was_id, id))
    for name in old | new:
        was, now = old.get(name), new.get(name)
        values = (was.value if was else None), (now.value if now else None)
        if not was or not now:
            found.append(Change(name, "removed" if was else "added", *values))
        elif was.hash not in (now.hash, now.earlier_hash):
            found.append(Change(name, "edited", *values))
    return sorted(found, key=lambda change: (change.input.startswith(DOCUMENT), change.input))


def document_ids(change: Change) -> list[str]:
    """The ids that the changed document has in either run, the old one first."""
    if not change.input.startswith(DOCUMENT):
        return []
    former = [str(change.before)] if change.change == "renamed" else []
    return [*former, change.input.removeprefix(DOCUMENT)]


def evaluation_changes(before: Record, after: Record) -> list[Change]:
    """How the system is measured. These explain no movement, since only like is compared."""
    found = [*_check_changes(before, after), *_case_changes(before, after)]
    return [change._replace(scope="evaluation") for change in found]


def _check_changes(before: Record, after: Record) -> Iterator[Change]:
    old, new = ({row.check_name: row for row in record[CHECKS]} for record in (before, after))
    left_out = {*(before.run.left_out or ()), *(after.run.left_out or ())}
    for name in sorted((old | new).keys() - left_out):
        was, now, input = old.get(name), new.get(name), f"check:{name}"
        identities = (was.identity if was else None), (now.identity if now else None)
        if not was or not now:
            yield Change(input, "removed" if was else "added", *identities)
        elif was.identity != now.identity:
            yield Change(input, "edited", *identities)
        elif ways := ", ".join(loosened(was, now)):
            yield Change(input, "loosened", diff=ways)


def _case_changes(before: Record, after: Record) -> Iterator[Change]:
    """A suspended case counts as removed."""
    old, new = (
        {row.case_id: row for row in record[CASES] if not row.suspended}
        for record in (before, after)
    )
    renamed = after.renamed_since(before)
    for id in sorted(old | new):
        was, now = old.get(id), new.get(id)
        questions = (was.question if was else None), (now.question if now else None)
        if not was or not now:
            yield Change(f"case:{id}", "removed" if was else "added", *questions)
        elif not now.asks_as(was, renamed):
            yield Change(f"case:{id}", "edited", *questions)
