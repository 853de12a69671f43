"""Keeping Python's cycle collector out of work that makes millions of rows and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

SELDOM = 200_000, 100
"""The collector's thresholds. At Python's own, walking Dagster's objects takes seconds of a run."""


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """For our work in a process that is not ours, which gets its own thresholds back."""
    own = gc.get_threshold()
    if not 0 < own[0] < SELDOM[0]:
        yield
        return
    gc.set_threshold(*SELDOM)
    try:
        yield
    finally:
        gc.set_threshold(*own)


@contextmanager
def no_collection() -> Iterator[None]:
    if not gc.isenabled() or gc.get_freeze_count():  # Someone else is in charge of it.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # This pair makes every object an old one, without a walk over them.
        gc.unfreeze()
        gc.enable()
