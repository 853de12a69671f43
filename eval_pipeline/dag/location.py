"""The code location that `eval-pipeline ui` serves."""

import json
import os
from pathlib import Path

import dagster as dg

from eval_pipeline.dag.definitions import build_definitions
from eval_pipeline.dag.instance import SUITES_VARIABLE
from eval_pipeline.suite.loading import load_suite

_files = json.loads(os.environ[SUITES_VARIABLE])
_sharded = any(load_suite(Path(file)).shards > 1 for file in _files)

defs = dg.Definitions.merge(
    build_definitions(_files),
    dg.Definitions(executor=dg.multiprocess_executor if _sharded else dg.in_process_executor),
)
