"""Suites as Dagster definitions, with their schedules."""

import logging
import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import dagster as dg

from eval_pipeline.dag.assets.graph import forgetful_notice, job_name, suite_definitions
from eval_pipeline.dag.assets.options import TRIGGER_TAG
from eval_pipeline.dag.assets.steps import RunSource
from eval_pipeline.dag.backfill import backfill_definitions
from eval_pipeline.dag.decisions import decision_definitions
from eval_pipeline.dag.experiments import (
    audit_definitions,
    experiment_definitions,
    upgrade_job,
)
from eval_pipeline.dag.sensors import sensors
from eval_pipeline.dag.traffic import traffic_definitions
from eval_pipeline.errors import InputError
from eval_pipeline.files.text import shown
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.model import Suite
from eval_pipeline.suite.python_keys import StrPath
from eval_pipeline.suite.python_suites import address_of
from eval_pipeline.suite.watch import TIMES

Upstream = str | Sequence[str] | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition


def build_definitions(
    suite_paths: Suite | StrPath | Iterable[Suite | StrPath], upstream: Iterable[Upstream] = ()
) -> dg.Definitions:
    """The assets of each suite, with its jobs, sensors and schedules, to merge into your own.

    Each suite's inputs depend on `upstream`, such as the assets that write its pages or cases.
    No executor or default IO manager is set, so yours apply.
    """
    paths = [suite_paths] if isinstance(suite_paths, Suite | str | os.PathLike) else suite_paths
    one = isinstance(upstream, str | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition)
    parents = [upstream] if one else list(upstream)
    suites: dict[str, Suite] = {}
    for suite in (load_suite(address_of(path)) for path in paths):
        suite.require_importable("Dagster")
        if suite.slug in suites:
            raise InputError(
                f'{shown(suite.file)}: its assets would be under "{suite.slug}", as those of '
                f"{shown(suites[suite.slug].file)} are. Rename one of the suites."
            )
        suites[suite.slug] = suite
    if notice := forgetful_notice():
        logging.getLogger("dagster").warning(notice)
    return dg.Definitions.merge(*(_with_automation(suite, parents) for suite in suites.values()))


def _with_automation(suite: Suite, upstream: Sequence[Any]) -> dg.Definitions:
    current = partial(load_suite, suite.address, to_run=True)
    upgrades = upgrade_job(suite)
    drift = _schedule(
        suite,
        "schedule",
        name=f"{suite.slug}_drift",
        job_name=job_name(suite),
        description="Runs with no cache, to catch drift behind a model's alias or an endpoint.",
        tags={TRIGGER_TAG: "schedule", "eval_pipeline/fresh": "true"},
    )
    releases = _schedule(
        suite,
        "upgrades",
        name=f"{suite.slug}_releases",
        job=upgrades,
        description="Tries each new release of the watched packages.",
        run_config={"ops": {upgrades.nodes[0].name: {"config": {"only_new": True}}}},
    )
    watched = dg.Definitions.merge(
        suite_definitions(RunSource(suite, current), upstream), audit_definitions(suite, current)
    )
    watching = sensors(suite, current, list(watched.jobs or ()))
    return dg.Definitions.merge(
        watched,
        dg.Definitions(jobs=[upgrades], sensors=watching, schedules=[drift, releases]),
        decision_definitions(suite),
        experiment_definitions(suite),
        backfill_definitions(suite),
        traffic_definitions(suite, partial(load_suite, suite.address)),
    )


def _schedule(suite: Suite, key: str, **options: Any) -> dg.ScheduleDefinition:
    """It is on if `watch` has that key. Otherwise it is weekly, once turned on in the UI."""
    cron = getattr(suite.watch, key)
    status = dg.DefaultScheduleStatus.RUNNING if cron else dg.DefaultScheduleStatus.STOPPED
    try:
        return dg.ScheduleDefinition(
            cron_schedule=cron or TIMES["weekly"],
            execution_timezone="UTC",
            default_status=status,
            **options,
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise InputError(
            f'{shown(suite.file)}: watch.{key}: "{cron}" is not cron, such as "0 6 * * 1".'
        ) from error
