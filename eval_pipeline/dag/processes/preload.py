"""Imported once by the process that each step of a sharded run is forked from, to spare them."""

import pandas  # noqa: F401  (Arrow imports it at the first write.)

from eval_pipeline.dag.instance import project_instance
from eval_pipeline.dag.processes.executor import job, ordered
from eval_pipeline.store.store import Store

job()
with project_instance(Store(ordered()[0].store_path)):
    pass
