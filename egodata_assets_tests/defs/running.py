"""Runs jobs and sensors in the test's process, and reads their results."""

import os
import time

import dagster as dg

from egodata_assets.definitions import defs
from egodata_assets.defs import partitions


def tick(sensor, instance, cursor=None):
    with dg.build_sensor_context(
        instance_ref=instance.get_ref(), cursor=cursor, definitions=defs, resources=defs.resources
    ) as context:
        return sensor.evaluate_tick(context)


def execute(instance, job, capture=None, **options):
    if capture:
        instance.add_dynamic_partitions("captures", [capture])
    return defs.resolve_job_def(job).execute_in_process(instance=instance, partition_key=capture, **options)


def launch(instance, request, job="process_capture"):
    job = defs.resolve_job_def(request.job_name or job)
    return job.execute_in_process(request.run_config, instance=instance, tags=request.tags, raise_on_error=False)


def captures_of(requests):
    return [[request.partition_key] if request.partition_key else partitions.batch_of(request) for request in requests]


def materialized(result):
    return [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]


def failed_checks(result):
    return {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}


def age(folder, seconds):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - seconds,) * 2)
