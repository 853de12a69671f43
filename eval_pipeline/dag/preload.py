"""Each step of a sharded run is forked from a process that imports this, and so starts warm."""

from eval_pipeline.dag.instance import project_instance
from eval_pipeline.dag.launch import job, ordered

job()
with project_instance(ordered()[1].store):
    pass
