"""Timing whole processes, turn about, so that a slow spell of the machine falls on every side."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import eval_pipeline

OURS = [sys.executable, "-m", "eval_pipeline"]


class Took(NamedTuple):
    seconds: float
    megabytes: float = 0
    """The peak of resident memory."""
    out: str = ""
    cpu: float = 0
    """The processor's seconds, which other work on the machine moves less than the clock's."""


def compile_bytecode(*pythons: Path) -> None:
    """Of this package, and of all that is installed for it and for each of `pythons`."""
    compileall.compile_dir(Path(eval_pipeline.__file__).parent, quiet=2)
    script = "import compileall, site; compileall.compile_dir(site.getsitepackages()[0], quiet=2)"
    for python in (sys.executable, *pythons):
        subprocess.run([python, "-W", "ignore", "-c", script], check=True)


def process(command: Sequence[object], folder: Path, code: int = 0, **variables: str) -> Took:
    started = time.perf_counter()
    with subprocess.Popen(
        [*map(str, command)], cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE
    ) as child:
        out = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    assert os.waitstatus_to_exitcode(status) == code, (command, out[-2000:])
    return Took(seconds, usage.ru_maxrss / 1024, out, usage.ru_utime + usage.ru_stime)


def call(function: Callable[[], object]) -> Took:
    started = time.perf_counter()
    function()
    return Took(time.perf_counter() - started)


def side_by_side(sides: Mapping[str, Callable[[], Took]], rounds: int) -> dict[str, Took]:
    """The median time and the highest memory of each."""
    taken: dict[str, list[Took]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            taken[name].append(side())
    found = {}
    for name, each in taken.items():
        times = [took.seconds for took in each]
        found[name] = usual = typical(each)
        more = f", {usual.cpu:.2f} CPU s" * bool(usual.cpu)
        more += f", {usual.megabytes:,.0f} MB" * bool(usual.megabytes)
        print(f"  {name}: {usual.seconds:.3f} s ({min(times):.3f} to {max(times):.3f}){more}")
    return found


def typical(taken: Sequence[Took]) -> Took:
    seconds, cpu = median(each.seconds for each in taken), median(each.cpu for each in taken)
    return Took(seconds, max(each.megabytes for each in taken), cpu=cpu)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
