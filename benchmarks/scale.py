"""What a large lake costs to run. `make scale` runs it.

    python -m benchmarks.scale [CAPTURESxEPISODES...] [--records CAPTURES...]

A lake of tables is measured on a local disk, and then on S3 with Dagster on Postgres. A lake with every capture's
records is measured on a local disk. A million captures need about 4 GB under TMPDIR and 12 GB of memory.
"""

import argparse
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from benchmarks.ticks import DAGSTER_YAML, LATENCY_S, Latency, postgres
from egodata_assets_tests.servers import s3_server

MOST_FOR_A_FIRST_SEARCH = 1_000
# In order, as each leaves the lake ready for the next.
TABLE_STEPS = ("plan", "evidence", "next_plan", "catalog_update", "reports", "status")
RECORD_STEPS = (
    *("generate", "rebuild_catalog", "rebuild_facts", "first_search", "search", "reports", "idle_reports", "plan"),
    *("one_upload", "run_with_one_upload", "history", "status", "status_as_json", "idle_night", "idle_run"),
)


def measure(module, step, size, network=None):
    """Prints the figures of a step, unless it only prepares."""
    command, before = [sys.executable, "-m", f"benchmarks.{module}", step, str(size)], network and network.requests
    said = subprocess.check_output(command, text=True, env=os.environ | {"STARTED_S": str(time.time())})
    if figures := json.loads(said.splitlines()[-1]):
        requests = network.requests - before if network else sum(figures["requests"].values())
        line = f"{figures['wall_s']:7.2f} s {figures['cpu_s']:7.2f} CPU-s {figures['peak_mb']:6,.0f} MB"
        storing = f", and {figures['storing_s']:.1f} s to store it" if "storing_s" in figures else ""
        print(f"  {step:22}{line} {requests:9,} requests{storing}", flush=True)


def upload(folder, environment):
    """Without boto3, which would cost more than the server does."""
    address, keys = (
        environment["AWS_ENDPOINT_URL"],
        [environment[f"AWS_{k}"] for k in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")],
    )
    signer = S3SigV4Auth(Credentials(*keys), "s3", environment["AWS_DEFAULT_REGION"])

    def put(paths):
        connection = http.client.HTTPConnection(address.removeprefix("http://"))
        for path in paths:
            name, data = f"/egodata/lake/{path.relative_to(folder)}", path.read_bytes()
            signer.add_auth(request := AWSRequest("PUT", address + name, data=data))
            connection.request("PUT", name, data, dict(request.headers))
            answer = connection.getresponse()
            assert (answer.read(), answer.status) == (b"", 200), name
        connection.close()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(put, batched((path for path in folder.rglob("*") if path.is_file()), 500)))


def lake_of_tables(home, size, *, on_s3):
    for step in ("generate", *TABLE_STEPS):
        measure("scale_table_steps", step, size)
    if not on_s3:
        return
    print(f"The same on S3, with {LATENCY_S * 1000:.0f} ms added to each request", flush=True)
    (home / "s3").mkdir()
    with s3_server(home / "s3") as environment, postgres(home) as url:
        upload(home / "untouched", environment)
        (home / "on-postgres").mkdir()
        (home / "on-postgres/dagster.yaml").write_text(DAGSTER_YAML)
        with Latency(environment["AWS_ENDPOINT_URL"]) as network:
            os.environ.update(environment, AWS_ENDPOINT_URL=network.url, EGODATA_LAKE="s3://egodata/lake")
            os.environ.update(DAGSTER_HOME=str(home / "on-postgres"), EGODATA_POSTGRES_URL=url)
            for step in TABLE_STEPS:
                measure("scale_table_steps", step, size, network)


def lake_of_records(size):
    for step in (each for each in RECORD_STEPS if each != "first_search" or size <= MOST_FOR_A_FIRST_SEARCH):
        measure("scale_steps", step, size)
    subprocess.run([sys.executable, "-m", "benchmarks.scale_ui", str(size)], check=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", metavar="CAPTURESxEPISODES")
    parser.add_argument("--records", nargs="+", type=int, default=[], metavar="CAPTURES")
    parser.add_argument("--no-s3", action="store_true")
    options, environment = parser.parse_args(), dict(os.environ)
    if not (options.tables or options.records):
        options.tables, options.records = ["100000x10", "1000000x5"], [10_000]
    lakes = [(*map(int, each.split("x")), "tables") for each in options.tables]
    for size, episodes, kind in (*lakes, *((size, 10, "records") for size in options.records)):
        if not 1000 <= size <= 1_000_000 or size % 1000 or not 5 <= episodes <= 10:
            parser.error("Give whole thousands of captures up to a million, with 5 to 10 episodes each.")
        print(f"{size:,} captures with {episodes} episodes each, as {kind}", flush=True)
        with tempfile.TemporaryDirectory() as home:
            os.environ.clear()
            os.environ.update(environment, EGODATA_HOME=home, EGODATA_LAKE=f"{home}/lake", SCALE_EPISODES=str(episodes))
            os.environ.update(
                EGODATA_PARTITIONED_CHECKS="0", AWS_EC2_METADATA_DISABLED="true", OPENBLAS_NUM_THREADS="1"
            )
            lake_of_tables(Path(home), size, on_s3=not options.no_s3) if kind == "tables" else lake_of_records(size)


if __name__ == "__main__":
    main()
