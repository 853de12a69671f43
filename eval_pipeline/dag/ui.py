"""`dagster dev` on the project's persistent instance."""

import json
import os
import sys
from typing import NoReturn

from eval_pipeline.dag.instance import dagster_home, project_instance
from eval_pipeline.files.text import shown
from eval_pipeline.messages import notices
from eval_pipeline.messages.errors import InputError
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite

SUITES_VARIABLE = "EVAL_PIPELINE_SUITES"


def serve(suites: list[Suite], host: str, port: int) -> NoReturn:
    """Replace this process with Dagster's, so that signals reach it."""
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
    command = [
        sys.executable,
        "-m",
        "dagster",
        "dev",
        "--module-name",
        "eval_pipeline.dag.location",
    ]
    os.execve(sys.executable, [*command, "--host", host, "--port", str(port)], environment)
