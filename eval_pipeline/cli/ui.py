"""The command `ui`."""

import os
import signal
import socket
import sys
from contextlib import suppress
from json import dumps, loads
from pathlib import Path
from typing import Annotated

import psutil
import typer

from eval_pipeline import notices
from eval_pipeline.cli.arguments import SUITE_HELP, AsJson
from eval_pipeline.dag.instance import SUITES_VARIABLE, dagster_home, project_instance
from eval_pipeline.errors import InputError
from eval_pipeline.files.text import shown
from eval_pipeline.files.writing import write_atomically
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite

GRAPH = "/asset-groups"
"""Dagster's Lineage page. Its own first page is a timeline, which is empty in a new project."""


def command(
    paths: Annotated[
        list[Path] | None, typer.Option("--suite", help=f"{SUITE_HELP} May be repeated.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 3000,
    json: AsJson = False,
) -> None:
    """Replace this process with `dagster dev`, so that signals reach it."""
    suites = [load_suite(path) for path in paths or [Path()]]
    store = Store(suites[0].store_path)
    for other in suites[1:]:
        if other.store_path != store.root:
            raise InputError(
                f"{shown(other.file)}: its store is not that of {shown(suites[0].file)}, and one "
                "UI shows one store. Open it on another --port."
            )
    _require_free(host, port)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    _claim(store, url + GRAPH)
    with notices.collecting() as noticed, project_instance(store):
        sys.stderr.writelines(f"{notice}\n" for notice in noticed)
    files = dumps([str(suite.address) for suite in suites])
    environment = {**os.environ, "DAGSTER_HOME": str(dagster_home(store)), SUITES_VARIABLE: files}
    dev = [sys.executable, "-m", "dagster", "dev", "--module-name", "eval_pipeline.dag.location"]
    # In the background a shell has SIGINT ignored, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if json:
        print(dumps({"url": url, "graph_url": url + GRAPH, "pid": os.getpid()}), flush=True)
        os.dup2(2, 1)
    told = f"Once Dagster has started, open the asset graph at {url}{GRAPH}"
    print(f"\n{told}\nTo run the suite, choose Materialize all.\n", file=sys.stderr, flush=True)
    os.execve(sys.executable, [*dev, "--host", host, "--port", str(port)], environment)


def _require_free(host: str, port: int) -> None:
    """Dagster would start its daemon, and keep it, though it could not serve."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        why = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"{host}, port {port}: the UI cannot be served there ({why}). Give another --port."
        ) from None


def _claim(store: Store, address: str) -> None:
    """Two daemons on one instance would each start the sensors' runs. The exec keeps our pid."""
    store.create()
    file, own = store.root / "ui.json", psutil.Process()
    with store.lock("ui"):
        with suppress(psutil.Error, ValueError, FileNotFoundError):
            pid, created, served = loads(file.read_bytes())
            other = psutil.Process(pid)
            if other.create_time() == created and other.status() != psutil.STATUS_ZOMBIE:
                raise InputError(f"This store's UI is open already, at {served} (process {pid}).")
        write_atomically(file, dumps([own.pid, own.create_time(), address]).encode())
