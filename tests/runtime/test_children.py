"""Our child processes end with their parent."""

import subprocess
import sys

from projects import alive_in_session, wait_for

DEAF = """
import multiprocessing, signal, time
from eval_pipeline.runtime import children

children.SECONDS_TO_STOP = 0.1
signal.signal(signal.SIGTERM, signal.SIG_IGN)
children.stop_with_parent()
step = multiprocessing.get_context("forkserver").Process(target=time.sleep, args=(60,))
step.start()
print("started", flush=True)
step.join()
time.sleep(60)
"""


def test_a_child_that_does_not_heed_the_signal_ends_with_its_steps():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DEAF], start_new_session=True, **pipes) as child:
        assert child.stdout.readline() == b"started\n"
        child.stdin.close()
        wait_for(lambda: not alive_in_session(child.pid), 20)
    assert child.returncode == 143
