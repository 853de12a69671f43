"""What using a target or a judge may cost, which decides what is done without being asked."""

from collections.abc import Sequence
from enum import IntEnum
from statistics import median

LOCAL_MS = 50
"""Code that answers sooner than this, and reports no cost, is taken to call no paid model."""


class Cost(IntEnum):
    FREE = 0
    """It is our own code, and gives the same result each time. `run` replays it unasked."""
    OWN_CODE = 1
    """It is the user's code or service, and a run shows whether it seems to call a paid model."""
    UNKNOWN = 2
    """It may cost money, and nothing says whether it does."""
    PAID = 3
    """It is a hosted model, whose calls the pipeline makes and counts."""

    @property
    def is_unseen(self) -> bool:
        """Whether it may spend money that the pipeline knows of only if a reply says so."""
        return self in (Cost.OWN_CODE, Cost.UNKNOWN)


def seems_local(milliseconds: Sequence[float]) -> bool:
    return bool(milliseconds) and median(milliseconds) < LOCAL_MS
