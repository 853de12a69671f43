"""A command that runs the user's code does so in a child process, which this one watches.

So that code cannot choose the exit code, keep the command alive, or print among its results.
"""

import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from eval_pipeline.errors import UnfinishedError
from eval_pipeline.reports.terminal import reserve_stdout
from eval_pipeline.runtime.children import GRACE_SECONDS, end_soon

SECONDS_BETWEEN_LOOKS, SECONDS_BETWEEN_LAST_LOOKS = 0.02, 0.002
SECONDS_TO_PASS_ON = 1.0
"""A terminal interrupts both processes, and the child should not be interrupted twice."""


def supervised(command: Callable[[], int]) -> int:
    """The command's exit code. It returns in both processes, and only the parent's code counts."""
    (verdict, told), (lifeline, held) = os.pipe(), os.pipe()
    if child := os.fork():
        os.close(lifeline)
        return _watch(child, verdict)
    os.close(held)
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    results, pid = reserve_stdout(), os.getpid()
    code = command()
    with suppress(OSError):
        results.close()
    if os.getpid() == pid:  # The user's code may fork, and return here twice.
        os.write(told, bytes([code]))
    end_soon()
    return code


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGKILL)


def _watch(child: int, verdict: int) -> int:
    interrupts: list[float] = []
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: interrupts.append(time.monotonic()))
    code, deadline = None, float("inf")
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        pause = SECONDS_BETWEEN_LOOKS if code is None else SECONDS_BETWEEN_LAST_LOOKS
        if select.select([verdict], [], [], 0 if ended else pause)[0]:
            code, deadline = os.read(verdict, 1)[0], time.monotonic() + 2 * GRACE_SECONDS
        if ended:
            break
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGKILL)
        elif code is None and interrupts and time.monotonic() > interrupts[0] + SECONDS_TO_PASS_ON:
            interrupts.pop(0)
            os.kill(child, signal.SIGINT)
    if code is not None:
        return code
    if interrupts:
        raise KeyboardInterrupt
    ending = os.waitstatus_to_exitcode(status)
    how = f"signal {-ending}" if ending < 0 else f"code {ending}"
    raise UnfinishedError(
        f"The process ended with {how} before it had a result, as when your code crashes or calls "
        "os._exit, or memory runs out. `run --resume` keeps the answers that had come in."
    )
