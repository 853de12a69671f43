"""The code location that `eval-pipeline ui` serves."""

import json
import os

import dagster as dg

from eval_pipeline.dag.definitions import build_definitions
from eval_pipeline.dag.ui import SUITES_VARIABLE

defs = dg.Definitions.merge(
    build_definitions(json.loads(os.environ[SUITES_VARIABLE])),
    dg.Definitions(executor=dg.in_process_executor),
)
