"""The command `ui`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from eval_pipeline.cli.arguments import SUITE_HELP
from eval_pipeline.dag.instance import SUITES_VARIABLE, dagster_home, project_instance
from eval_pipeline.files.text import shown
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite


def command(
    paths: Annotated[
        list[Path] | None, typer.Option("--suite", help=f"{SUITE_HELP} May be repeated.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 3000,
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
    with notices.collecting() as noticed, project_instance(store):
        sys.stderr.writelines(f"{notice}\n" for notice in noticed)
    files = json.dumps([str(suite.file) for suite in suites])
    environment = {**os.environ, "DAGSTER_HOME": str(dagster_home(store)), SUITES_VARIABLE: files}
    dev = [sys.executable, "-m", "dagster", "dev", "--module-name", "eval_pipeline.dag.location"]
    os.execve(sys.executable, [*dev, "--host", host, "--port", str(port)], environment)
