"""What a sensor's tick costs under a backlog, on an S3 server with 20 ms added to each request. `make ticks` runs it.

python -m benchmarks.ticks [ITEMS...]
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dagster as dg

from benchmarks.chaos.network import Network
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import inbox
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Revision
from egodata_assets.defs import automation
from egodata_assets.defs.instance import open_instance
from egodata_assets.defs.resources import LakeResource
from egodata_assets_tests.servers import s3_server

LATENCY_S = 0.02


def fill(lake, objects):
    client = lake.store.client
    with ThreadPoolExecutor(8) as threads:
        list(
            threads.map(
                lambda key: client.put_object(Bucket="egodata", Key=lake.store.prefix + key, Body=objects[key]), objects
            )
        )


def waiting_uploads(lake, size):
    """Each has its manifest and no recording. The last is complete."""
    manifests = {f"inbox/{number:07d}/capture.yaml": b"task: Pack\n" for number in range(size)}
    fill(lake, manifests | {f"inbox/{size - 1:07d}/take.mp4": b"take"})
    return automation.inbox_sensor, 1


def old_uploads(lake, size):
    """Each is one file with its receipt, and `egodata run` has seen them. The last is new."""
    fill(lake, {f"inbox/{number:07d}.mp4": b"take" for number in range(size)})
    old = [Arrival(lake.store, entry.key, {Path(entry.key).name: entry}) for entry in lake.store.list("inbox")[:-1]]
    fill(lake, {f"{inbox.RECEIPTS}/{upload.fingerprint}": b"" for upload in old})
    inbox.scan_inbox(lake, remember=True)
    return automation.inbox_sensor, 1


def pending_captures(lake, size):
    ids = [f"k{number:07d}" for number in range(size)]
    revision = Revision(source="take.mp4", identity="0" * 64, files={}, by="inbox", at=now()).model_dump_json().encode()
    fill(lake, {lake.numbered(ledger.revisions(capture), 1): revision for capture in ids})
    fill(lake, {f"state/_pending/{capture}/0": b"" for capture in ids})
    return automation.pending_sensor, 4


def measure(network, instance, sensor):
    """Ticks until one asks for a run. Gives the runs, and each tick's requests, CPU time and wall time."""
    cursor, ticks = None, []
    while True:
        context = dg.build_sensor_context(instance=instance, cursor=cursor, resources={"lake": LakeResource()})
        began = network.requests, time.process_time(), time.perf_counter()
        result = sensor(context)
        ended = network.requests, time.process_time(), time.perf_counter()
        ticks.append([end - start for start, end in zip(began, ended, strict=True)])
        if requests := result if isinstance(result, list) else result.run_requests:
            return requests, ticks
        cursor = result.cursor


def main(sizes):
    with tempfile.TemporaryDirectory() as home, s3_server(Path(home)) as environment:
        os.environ.update(environment, EGODATA_HOME=home, AWS_EC2_METADATA_DISABLED="true")
        with Network(int(environment["AWS_ENDPOINT_URL"].rpartition(":")[2])) as network, open_instance() as instance:
            network.intercept = lambda _: time.sleep(LATENCY_S)
            for size in sizes:
                for case in (waiting_uploads, pending_captures, old_uploads):
                    os.environ.update(environment, EGODATA_LAKE=f"s3://egodata/{case.__name__}-{size}")
                    with open_lake() as lake:
                        sensor, expected_runs = case(lake, size)
                    os.environ["AWS_ENDPOINT_URL"] = network.url
                    runs, ticks = measure(network, instance, sensor)
                    assert len(runs) == expected_runs, runs
                    requests, cpu_s, wall_s = map(max, zip(*ticks, strict=True))
                    print(
                        f"{size:,} {case.__name__.replace('_', ' ')}: a run in tick {len(ticks)}. The dearest tick: "
                        f"{requests:,} requests, {cpu_s:.2f} CPU-s with the proxy's, {wall_s:.2f} s",
                        flush=True,
                    )


if __name__ == "__main__":
    sizes = list(map(int, sys.argv[1:])) or [1000, 10_000]
    if min(sizes) < 100:
        sys.exit("Give at least 100 items.")
    main(sizes)
