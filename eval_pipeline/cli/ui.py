"""The command `ui`."""

from pathlib import Path
from typing import Annotated

import typer

from eval_pipeline.cli.arguments import SUITE_HELP
from eval_pipeline.dag.ui import serve
from eval_pipeline.suite.loading import load_suite


def command(
    suites: Annotated[
        list[Path] | None, typer.Option("--suite", help=f"{SUITE_HELP} May be repeated.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on.")] = 3000,
) -> None:
    serve([load_suite(file) for file in suites or [Path()]], host, port)
