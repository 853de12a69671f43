"""Documents that moved to another id with their text intact."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from eval_pipeline.datasets.documents import Document


def renames(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    """From old id to new, given the hashes of two corpora by id.

    Among copies of one text, only those that kept their file name can be told apart.
    """
    gone = {id: hash for id, hash in before.items() if id not in after}
    come = {id: hash for id, hash in after.items() if id not in before}
    found = _pairs(
        *(
            {id: f"{hash}/{id.rpartition('/')[2]}" for id, hash in side.items()}
            for side in (gone, come)
        )
    )
    for old, new in found.items():
        del gone[old], come[new]
    return found | _pairs(gone, come)


class _Read(Protocol):
    @property
    def hash(self) -> str: ...
    @property
    def earlier_hash(self) -> str | None: ...


def reread(before: Mapping[str, str], today: Iterable[_Read]) -> dict[str, str]:
    """The hashes by id, with today's for each file that only our reader's version has changed."""
    now = {each.earlier_hash: each.hash for each in today if each.earlier_hash}
    return {id: now.get(hash, hash) for id, hash in before.items()}


def renamed(former: Iterable[Document], today: Collection[Document]) -> dict[str, str]:
    hashes = reread({each.id: each.hash for each in former}, today)
    return renames(hashes, {each.id: each.hash for each in today})


def _pairs(gone: Mapping[str, str], come: Mapping[str, str]) -> dict[str, str]:
    """The ids that are alone on each side with their key."""
    sides: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for at, side in enumerate((gone, come)):
        for id, key in side.items():
            sides[key][at].append(id)
    return {old[0]: new[0] for old, new in sides.values() if len(old) == len(new) == 1}
