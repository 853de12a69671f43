"""The inputs that differ between two runs."""

from eval_pipeline.store.rows import Change, Input


def changes(before: list[Input], after: list[Input]) -> list[Change]:
    """Inputs that bear on every case come first, and documents last."""
    old, new = ({row.input: row for row in rows} for rows in (before, after))
    found = []
    for name in sorted(old | new, key=lambda name: (name.startswith("document:"), name)):
        was, now = old.get(name), new.get(name)
        values = (was.value if was else None), (now.value if now else None)
        if not was or not now:
            found.append(Change(name, "removed" if was else "added", *values))
        elif was.hash != now.hash:
            found.append(Change(name, "edited", *values))
    return found
