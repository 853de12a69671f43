"""Every command through the CLI, Python and Dagster, on a small project and on one ten times that.

    python benchmarks/commands.py [--pages 50] [--rounds 1] [--only run explain]

Each figure is of a new process on a new copy of the project of `depots.py`. Through Dagster, that
process loads the definitions and executes the job, as the worker of a run from the UI does.
`ui` is timed until it has loaded the project. `try-upgrade` needs a package index, so it is timed
only if `--only` names it.
"""

import argparse
import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import depots
import httpx
import psutil
from timing import OURS, Took, compile_bytecode, process, typical

from eval_pipeline.cli.main import COMMANDS

JOB = """
import json, sys
import dagster as dg
from eval_pipeline import build_definitions

name, config = sys.argv[1], json.loads(sys.argv[2])
job = build_definitions(".").resolve_job_def(name)
keys = job.partitions_def.get_partition_keys() if job.partitions_def else [None]
job.execute_in_process(
    config | {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
    dg.DagsterInstance.get(),
    partition_key=sys.argv[3] if sys.argv[3] in keys else keys[-1],
)
"""
LOADED = {"query": "{repositoriesOrError {... on RepositoryConnection {nodes {name}}}}"}
UPGRADE = "packaging==24.2"


class Row(NamedTuple):
    cli: str
    python: str = ""
    job: str = ""
    config: dict | None = None
    code: int = 0
    """The command's exit code."""
    before: Callable[[Path], object] = lambda folder: None

    @property
    def command(self) -> str:
        return self.cli.split()[0]


def flags(resource: str = "eval_pipeline", **config: object) -> dict:
    return {"resources": {resource: {"config": config}}}


def options(op: str, **config: object) -> dict:
    return {"ops": {f"depots__{op}": {"config": config}}}


def without_a_suite(folder: Path) -> None:
    process([*OURS, "relabel"], folder)
    (folder / "suite.yaml").unlink()


def drafted_and_edited(folder: Path) -> None:
    process([*OURS, "draft"], folder)
    for page in depots.some_pages(folder, 2):
        depots.edit(page, " lanes", "0 bays")


def only_on_the_remote(folder: Path) -> None:
    process([*OURS, "push"], folder)
    shutil.rmtree(folder / ".evals")


TIMEOUTS, QUERY = {"target.timeout": [20, 30]}, "SELECT avg(score) FROM scores GROUP BY case_id"
ROWS = [
    Row("--help"),
    Row("init --corpus docs --cases cases.jsonl --call app.py:answer", before=without_a_suite),
    Row("import titan.json --out imported"),
    Row("draft"),
    Row("draft --refresh", before=drafted_and_edited),
    Row("checks"),
    Row("run", "run()", "evaluate_depots", code=1),
    Row("run --case case-9", "run(cases=['case-9'])", "experiment_depots", flags(cases=["case-9"])),
    Row("compare", "compare()", code=1),
    Row("promote --no-repeat", "promote()", "promote_depots", options("promote", no_repeat=True)),
    Row("report --out report.html"),
    Row("explain", "explain()", "explain_depots", options("explain")),
    Row("explain --fix", "explain(fix=True)", "explain_depots", options("explain", fix=True)),
    Row("show latest case-9"),
    Row("ask 'Where can I park?'"),
    Row("history"),
    Row(f"sql '{QUERY}'", f"query({QUERY!r})"),
    Row("ui"),
    Row(
        "sweep --vary target.timeout=20,30",
        f"sweep(vary={TIMEOUTS})",
        "sweep_depots",
        flags("eval_pipeline_sweep", vary=TIMEOUTS),
    ),
    Row(
        f"try-upgrade {UPGRADE}",
        "",
        "try_upgrade_depots",
        options("try_upgrade", packages=[UPGRADE]),
    ),
    Row("backfill HEAD~1..HEAD --yes", "", "backfill_depots", options("commit", yes=True)),
    Row(
        "audit --faults 3 --yes",
        "audit(faults=3, yes=True)",
        "audit_depots",
        options("audit", faults=3, yes=True),
    ),
    Row("review decisions.json"),
    Row("relabel"),
    Row("traffic", "traffic()", "depots_traffic"),
    Row("calibrate labelled.jsonl"),
    Row("push"),
    Row("pull", before=only_on_the_remote),
    Row("prune --older-than 0d"),
]


def ui(folder: Path) -> Took:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    server = psutil.Popen([*OURS, "ui", f"--port={port}"], cwd=folder, stdout=quiet, stderr=quiet)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as web:
            while True:
                assert server.poll() is None and time.perf_counter() < started + 300
                with suppress(httpx.TransportError):
                    if '"name"' in web.post("/graphql", json=LOADED).text:
                        break
                time.sleep(0.1)
        cpu = sum(sum(each.cpu_times()[:4]) for each in (server, *server.children(recursive=True)))
        return Took(time.perf_counter() - started, cpu=cpu)
    finally:
        server.terminate()
        server.wait()


def ways(row: Row) -> Iterator[tuple[str, Callable[[Path], Took]]]:
    line = [*OURS, *shlex.split(row.cli)]
    yield "CLI", ui if row.cli == "ui" else partial(process, line, code=row.code)
    if row.python:
        script = f"import eval_pipeline; eval_pipeline.{row.python}"
        yield "Python", partial(process, [sys.executable, "-c", script])
    if row.job:
        job = [sys.executable, "-c", JOB, row.job, json.dumps(row.config or {}), depots.DAY]
        yield "Dagster", lambda at: process(job, at, DAGSTER_HOME=str(at / ".evals" / "dagster"))


def on_a_copy(project: Path, row: Row, way: Callable[[Path], Took]) -> Took:
    """The copy takes the project's place meanwhile, since the store knows the suite by its path."""
    kept = project.rename(project.with_suffix(".kept"))
    shutil.copytree(kept, project)
    row.before(project)
    took = way(project)
    shutil.rmtree(project)
    kept.rename(project)
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[*COMMANDS], metavar="COMMAND")
    given = parser.parse_args()
    assert {row.command for row in ROWS} >= {*COMMANDS}, "a command has no row"
    chosen = given.only or {"--help", *COMMANDS} - {"try-upgrade"}
    compile_bytecode()
    with tempfile.TemporaryDirectory() as work:
        projects = {pages: Path(work, str(pages)) for pages in (given.pages, 10 * given.pages)}
        for pages, project in projects.items():
            depots.write_project(project, pages)
        small, large = (f"{pages:,} pages" for pages in projects)
        print(f"A page has {depots.CASES_PER_PAGE} cases and {depots.TURNS_PER_PAGE} turns.\n")
        print(f"| Command | Through | {small} | {large} | Ratio | CPU | CPU, large | Ratio |")
        print("|---" * 8 + "|")
        for row in (row for row in ROWS if row.command in chosen):
            name = " ".join(re.findall(r"^\S+|--(?:case|refresh|fix)\b", row.cli))
            for through, way in ways(row):
                rounds = [
                    [on_a_copy(project, row, way) for project in projects.values()]
                    for _ in range(given.rounds)
                ]
                few, many = map(typical, zip(*rounds, strict=True))
                pairs = (few.seconds, many.seconds), (few.cpu, many.cpu)
                cells = " | ".join(f"{a:.1f} s | {b:.1f} s | {b / a:.1f}" for a, b in pairs)
                print(f"| `{name}` | {through} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
