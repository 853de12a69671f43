"""Processes of ours that stop when their parent does, so that none goes on making paid calls.

The parent holds the child's standard input open, and the system closes that however it ends.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

GRACE_SECONDS = 3.0
"""The user's exit handlers, such as one that sends traces, get this long."""
SECONDS_TO_STOP = 10.0
"""A child that was told to stop gets this long to do so by itself."""


@contextmanager
def child(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Read its output to the end within the block. Leaving earlier stops it, and waits."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, encoding="utf-8", errors="replace", **options
    ) as process:
        try:
            yield process
        finally:
            process.communicate()


def stop_with_parent() -> None:
    """A child of ours calls this first. Its own standard input is then empty."""
    lifeline = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as empty:
        os.dup2(empty.fileno(), sys.stdin.fileno())

    def watch() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        # Dagster's executor turns the signal into a request, which a step may never get or heed.
        time.sleep(SECONDS_TO_STOP)
        _end(128 + signal.SIGTERM)

    threading.Thread(target=watch, name="eval-pipeline-parent", daemon=True).start()


def end_soon() -> None:
    """End a process whose work is done. Python would wait for a thread of the user's for ever."""
    timer = threading.Timer(GRACE_SECONDS, _end, [0])
    timer.daemon = True
    timer.start()


def _end(code: int) -> None:
    if pools := sys.modules.get("multiprocessing"):
        for worker in pools.active_children():
            worker.kill()
    os._exit(code)
