"""A code location whose steps run on Celery workers."""

from pathlib import Path

import dagster as dg
from dagster_celery import celery_executor

from eval_pipeline import build_definitions

redis = {"env": "REDIS_URL"}

defs = dg.Definitions.merge(
    build_definitions(Path(__file__).parent / "suite.yaml"),
    dg.Definitions(executor=celery_executor.configured({"broker": redis, "backend": redis})),
)
