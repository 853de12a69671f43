"""Keeping Python's cycle collector out of work that makes millions of rows and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
