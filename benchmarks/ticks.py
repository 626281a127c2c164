"""What each sensor's tick costs, on S3 with 20 ms added to each request and on Postgres. `make ticks` runs it.

python -m benchmarks.ticks [CAPTURES...] [--objects N]
"""

import argparse
import multiprocessing
import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import dagster as dg
import sqlalchemy as sql

from benchmarks import tick_lakes as lakes
from benchmarks.chaos.network import Network
from benchmarks.chaos.topology import program
from egodata_assets.capture.ingest import inbox
from egodata_assets.core.lake import open_lake
from egodata_assets.definitions import defs
from egodata_assets.defs import automation, due, partitions, webhook
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets_tests.servers import free_ports, running, s3_server, wait_for

LATENCY_S = 0.02
DAGSTER_YAML = """
telemetry: {enabled: false}
storage:
  custom: {module: egodata_assets.defs.postgres, class: Storage, config: {postgres_url: {env: EGODATA_POSTGRES_URL}}}
"""


@contextmanager
def postgres(folder):
    """Gives its URL."""
    (port,), data = free_ports(1), folder / "postgres"
    not_root = [program("unshare"), "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
    create = [program("initdb"), "--no-sync", "--auth=trust", "--username=dagster", "--encoding=UTF8", data]
    subprocess.run([*not_root, *create], check=True, stdout=subprocess.DEVNULL)
    serve = [*not_root, program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
    url = f"postgresql+psycopg2://dagster@127.0.0.1:{port}/postgres"

    def answers():
        with suppress(sql.exc.OperationalError), sql.create_engine(url, poolclass=sql.NullPool).connect():
            return True

    with running(
        [*serve, "-c", "wal_level=minimal", "-c", "max_wal_senders=0"], folder / "postgres.log", signal.SIGQUIT
    ):
        wait_for(answers, 60, "Postgres")
        yield url


class Latency:
    """A proxy that delays each request. It has its own process, or it would take the sensor's turns in Python."""

    def __init__(self, s3_url):
        self._network, self._count = Network(int(s3_url.rpartition(":")[2])), multiprocessing.Value("q")
        self._network.intercept, self.url = self._delay, self._network.url
        self._process = multiprocessing.get_context("fork").Process(target=self._network.serve_forever)

    def _delay(self, _):
        with self._count.get_lock():
            self._count.value += 1
        time.sleep(LATENCY_S)

    @property
    def requests(self):
        return self._count.value

    def __enter__(self):
        self._process.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._network.server_close()


@contextmanager
def webhook_address():
    class Listener(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Bench:
    def __init__(self, network, instance, direct_url):
        self.network, self.instance, self.direct_url = network, instance, direct_url

    @contextmanager
    def filling(self, name):
        """Opens a lake without the delay. The sensors then use that lake, with it."""
        os.environ.update(EGODATA_LAKE=f"s3://egodata/{name}", AWS_ENDPOINT_URL=self.direct_url)
        with open_lake() as lake:
            lake.prepare_to_write()
            yield lake
        os.environ["AWS_ENDPOINT_URL"] = self.network.url

    def timed(self, work):
        began = self.network.requests, time.perf_counter(), time.process_time()
        return work(), (
            time.perf_counter() - began[1],
            time.process_time() - began[2],
            self.network.requests - began[0],
        )

    def tick(self, sensor, cursor):
        """As the daemon does it, up to its look for runs that have the same keys."""
        options = {"instance_ref": self.instance.get_ref(), "definitions": defs, "resources": defs.resources}
        with dg.build_sensor_context(cursor=cursor, **options) as context:
            result = sensor.evaluate_tick(context)
        for request in result.run_requests:
            assert not self.instance.get_runs(dg.RunsFilter(tags={"dagster/run_key": request.run_key}))
        return result

    def case(self, title, sensor, is_done, *, ticks=1, cursor=None):
        """Ticks at least `ticks` times, and until a result `is_done`. Gives the last cursor."""
        costs, done_at = [], None
        while len(costs) < ticks or not done_at:
            assert len(costs) < 200, f"{title}: no progress"
            result, cost = self.timed(lambda cursor=cursor: self.tick(sensor, cursor))
            costs.append(cost)
            cursor, done_at = result.cursor or cursor, done_at or (len(costs) if is_done(result) else None)
            for request in result.run_requests:
                tags = request.tags | {"dagster/run_key": request.run_key}
                job = request.job_name or sensor.job_name
                status = dg.DagsterRunStatus.STARTED
                self.instance.add_run(dg.DagsterRun(job, run_config=request.run_config, tags=tags, status=status))
        report(sensor.name, title, costs, done_at)
        with self.instance.run_storage.connect() as connection:
            connection.exec_driver_sql("delete from runs where status = 'STARTED'")
        return cursor


def report(name, title, costs, done_at=1):
    wall_s, cpu_s, requests = map(max, zip(*costs, strict=True))
    print(f"| `{name}` | {title} | {wall_s:.2f} | {cpu_s:.2f} | {requests:,} | {done_at} |", flush=True)


def is_idle(result):
    assert not result.run_requests, result
    return True


def asks_for(job):
    return lambda result: any((request.job_name or job) == job for request in result.run_requests)


def takes(name):
    def is_done(result):
        configs = (op["config"] for request in result.run_requests for op in request.run_config.get("ops", {}).values())
        return any(inbox.handle_of(name) in (config["name"], *config["more"]) for config in configs)

    return is_done


def inbox_cases(bench, size, objects):
    sensor, labels = automation.inbox_sensor, min(objects, 1000)
    with bench.filling("empty"):
        pass
    bench.case("Idle", sensor, is_idle)
    with bench.filling("waiting") as lake:
        new = lakes.waiting_uploads(lake, objects)
    bench.case("Uploads that lack their recording, and a new one behind them", sensor, takes(new), ticks=3)
    with bench.filling("old") as lake:
        new = lakes.old_uploads(lake, objects, size)
    bench.case("Uploads that were taken in before an upgrade, and a new one", sensor, takes(new), ticks=3)
    bench.case("The same, until it asks for them to be moved", sensor, asks_for("tidy_inbox"))
    with bench.filling("ready") as lake:
        lakes.ready_uploads(lake, objects // 4)
    bench.case("Complete uploads", sensor, asks_for("receive_upload"), ticks=3)
    with bench.filling("dataset") as lake:
        new = lakes.large_dataset(lake, max(objects // 3, 1001))
    bench.case("One large dataset", sensor, takes(new))
    with bench.filling(f"catalog-{size}") as lake:
        lakes.label_files(lake, labels)
    bench.case("Label files that wait for their captures", sensor, asks_for("receive_labels"), ticks=3)


def capture_cases(bench, size, objects):
    def is_full(result):
        return sum(len(partitions.batch_of(request)) for request in result.run_requests) == due.MOST_PER_TICK

    with bench.filling("empty"):
        pass
    bench.case("Idle", automation.pending_sensor, is_idle)
    with bench.filling("pending") as lake:
        lakes.marked_captures(lake, max(objects // 4, 400))
    bench.case("Pending captures", automation.pending_sensor, is_full, ticks=3)

    with bench.filling(f"catalog-{size}") as lake:
        lakes.store_catalog(lake, size)
    cursor = bench.case("After an update of the catalog", automation.catalog_sensor, is_idle)
    bench.case("Idle", automation.catalog_sensor, is_idle, cursor=cursor)
    told = bench.case(
        "Its first tick", webhook.webhook_sensor, lambda r: f" {size // 100} quarantined" in r.skip_message
    )
    bench.case("Idle", webhook.webhook_sensor, lambda result: result.skip_message == "No news.", cursor=told)
    with bench.filling(f"catalog-{size}") as lake:
        lakes.store_catalog(lake, size, all_expired=True)
    bench.case("Every capture's right has expired", automation.catalog_sensor, is_idle, cursor=cursor)
    bench.case(
        "After an update of the catalog", webhook.webhook_sensor, lambda r: r.skip_message == "No news.", cursor=told
    )
    with bench.filling(f"catalog-{size}") as lake:
        assert len(lake.markers("pending")) == min(size, due.MOST_PER_TICK)
    with open_lake() as lake:
        backlog, cost = bench.timed(lambda: staleness.backlog(lake, user_programs(), columns=("id",)))
    assert len(backlog.stale) == size
    report("nightly", "Not a tick: its run finds that every capture is stale", [cost])
    with bench.filling(f"catalog-{size}") as lake:
        lakes.put(lake, {f"state/_changed/k{number}/0": b"" for number in range(1100)})
    bench.case("Changed captures", automation.catalog_sensor, asks_for("update_catalog"))

    context = dg.build_schedule_context(bench.instance, datetime.now(UTC), repository_def=defs.get_repository_def())
    result, cost = bench.timed(lambda: automation.nightly.evaluate_tick(context))
    assert len(result.run_requests) == 1
    report("nightly", "Every capture is stale", [cost])


def release_cases(bench, objects):
    sensor, job = automation.release_sensor, "materialize_approval"
    with bench.filling("releases") as lake:
        shown = lakes.approved_versions(lake, count := min(objects // 10, 300))
    bench.case(f"{count} new approvals, each with a move of `latest`", sensor, asks_for(job))
    run = bench.instance.add_run(
        dg.DagsterRun(job, tags=dict.fromkeys(shown, "yes"), status=dg.DagsterRunStatus.SUCCESS)
    )
    bench.case("Idle", sensor, is_idle, cursor=bench.tick(sensor, None).cursor)
    bench.instance.delete_run(run.run_id)


def main(sizes, objects):
    with tempfile.TemporaryDirectory() as name:
        (home := Path(name) / "dagster").mkdir()
        (home / "dagster.yaml").write_text(DAGSTER_YAML)
        with s3_server(Path(name)) as s3, postgres(Path(name)) as url, webhook_address() as address:
            os.environ.update(s3, EGODATA_HOME=name, EGODATA_POSTGRES_URL=url, EGODATA_WEBHOOK_URL=address)
            os.environ.update(AWS_EC2_METADATA_DISABLED="true", DAGSTER_HOME=str(home))
            with Latency(s3["AWS_ENDPOINT_URL"]) as network, dg.DagsterInstance.get() as instance:
                bench = Bench(network, instance, s3["AWS_ENDPOINT_URL"])
                for size in sorted(sizes):
                    lakes.fill_history(instance, url, size)
                    print(f"\n{size:,} captures\n")
                    print("| Trigger | Backlog | Slowest tick, s | CPU-s | Requests | Ticks |")
                    capture_cases(bench, size, objects)
                    inbox_cases(bench, size, objects)
                    release_cases(bench, objects)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--objects", type=int, default=12_000, help="in a backlog. A tick lists at most 10,000.")
    arguments = parser.parse_args()
    if min(*arguments.sizes, arguments.objects) < 400:
        parser.error("Give at least 400 captures and objects.")
    main(arguments.sizes, arguments.objects)
