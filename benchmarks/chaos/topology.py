"""What deploy/compose.yaml starts, as plain processes on loopback, from the same configuration files and policies."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import botocore
import psutil
import psycopg2
import requests

from benchmarks.chaos.network import Network

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
BUCKET = "your-bucket"  # as the policies name it
WORKERS = ("worker-1", "worker-2")
USERS = {"robin": "first-password", "sam": "second-password"}
ROLES = ("pipeline", "uploader", "erasure")
PATIENCE_S = 900
_WEED = ("s3", "master", "volume", "filer")
_PORTS = (*_WEED, *(f"{each}.grpc" for each in _WEED), "postgres", "redis", "code")
_UIS = ("ui", "review", "pages")
_SCRATCH = 'mount -t tmpfs -o size=256m scratch "$TMPDIR" && exec "$@"'


class MissingProgramError(Exception):
    pass


def program(name):
    folders = [*ROOT.glob(".tools/*/bin"), *Path("/usr/lib/postgresql").glob("*/bin")]
    if not (found := shutil.which(name, path=os.pathsep.join([*map(str, folders[::-1]), os.environ["PATH"]]))):
        raise MissingProgramError(f"`{name}` was not found. Run `make servers`.")
    return found


def _free_ports(names):
    """From below the range of outgoing connections, one of which could take a port while its server restarts."""
    ports, candidates = {}, iter(random.SystemRandom().sample(range(20_000, 32_000), 1000))
    for name in names:
        while name not in ports:
            with suppress(OSError), socket.create_server(("127.0.0.1", port := next(candidates))):
                ports[name] = port
    return ports


class Topology:
    def __init__(self, folder, cleanup, programs, seed):
        self.folder, self.processes = folder, {}
        self.ports = _free_ports([*_PORTS, "ui", "pages", *(f"proxy.{each}" for each in _UIS)])
        self.network = cleanup.enter_context(Network(self.ports["s3"], seed))
        self.cpu_s, self.ended_by_itself = Counter(), Counter()
        cleanup.callback(self._stop_all)
        for host in ("control", *WORKERS):
            for name in ("dagster", "programs", "tmp"):
                (folder / host / name).mkdir(parents=True)
            for name in ("dagster.yaml", "workspace.yaml"):
                shutil.copyfile(DEPLOY / name, folder / host / "dagster" / name)
            for name, text in programs.items():
                (folder / host / "programs" / name).write_text(text)

    def url(self, ui):
        return f"https://127.0.0.1:{self.ports[f'proxy.{ui}']}"

    def environment(self, host="control"):
        """As in deploy/worker.yaml."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "EGODATA_", "DAGSTER_"))}
        return inherited | {
            "EGODATA_HOME": str(self.folder / host),
            "TMPDIR": str(self.folder / host / "tmp"),
            "EGODATA_LAKE": f"s3://{BUCKET}/lake",
            "EGODATA_LOG_BUCKET": BUCKET,
            "EGODATA_POSTGRES_URL": f"postgresql+psycopg2://dagster@127.0.0.1:{self.ports['postgres']}/dagster",
            "EGODATA_REDIS_URL": f"redis://:secret@127.0.0.1:{self.ports['redis']}",
            "EGODATA_RUNS_AT_ONCE": "4",
            "EGODATA_CODE_PORT": str(self.ports["code"]),
            "EGODATA_RELEASE_MANAGERS": "robin",
            "EGODATA_UI_URL": self.url("ui"),
            "EGODATA_REVIEW_URL": self.url("review"),
            "EGODATA_PAGES_URL": self.url("pages"),
            "EGODATA_PARTITIONED_CHECKS": "0",
            "AWS_ACCESS_KEY_ID": "pipeline",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.network.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
            "POLARS_MAX_THREADS": "1",
        }

    # Clients, which meet no planted fault

    def s3(self, role="admin"):
        return boto3.Session(role, "secret", region_name="us-east-1").client(
            "s3", endpoint_url=f"http://127.0.0.1:{self.ports['s3']}"
        )

    def sql(self, query, *values, database="dagster"):
        connection = psycopg2.connect(host="127.0.0.1", port=self.ports["postgres"], user="dagster", dbname=database)
        try:
            connection.autocommit = True
            (cursor := connection.cursor()).execute(query, values or None)
            return cursor.fetchall() if cursor.description else None
        finally:
            connection.close()

    def browser(self, user=None):
        session = requests.Session()
        session.trust_env, session.auth = False, user and (user, USERS[user])
        session.verify = str(self.folder / "proxy/caddy/pki/authorities/local/root.crt")
        return session

    def scratch(self, worker):
        """Its own small disk, which is mounted for its processes alone."""
        return Path(f"/proc/{self.processes[worker].pid}/root{self.folder / worker / 'tmp'}")

    def workers_in_a_shard(self):
        """Those that hold a claim, which is a lock in Postgres."""
        query = "select client_port from pg_locks join pg_stat_activity using (pid) where locktype = 'advisory'"
        ports, found = {port for (port,) in self.sql(query)}, set()
        for worker in self.processes.keys() & WORKERS if ports else ():
            with suppress(psutil.NoSuchProcess):
                family = psutil.Process(self.processes[worker].pid).children(recursive=True)
                if ports & {connection.laddr.port for each in family for connection in each.net_connections("tcp4")}:
                    found.add(worker)
        return found

    # Processes

    def start(self, *names):
        """Returns when they answer."""
        for name in names:
            self._launch(name)
        for name in names:
            self.wait_for(lambda name=name: self._answers(name), f"{name} to start")

    def kill(self, name):
        """As a power cut does, with all that it started."""
        process = self.processes.pop(name)
        family = []
        with suppress(psutil.NoSuchProcess):
            family = [head := psutil.Process(process.pid), *head.children(recursive=True)]
        for each in family:
            with suppress(psutil.NoSuchProcess):
                self.cpu_s[name] += sum(each.cpu_times()[:4])
        if name == "postgres":  # which stops as abruptly, and gives its shared memory back
            process.send_signal(signal.SIGQUIT)
        else:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()

    def wait_for(self, condition, what, every_s=0.5):
        """Meanwhile it starts again whatever ends by itself, as Compose does."""
        deadline = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            assert time.monotonic() < deadline, f"waited {PATIENCE_S} s for {what}; the logs are in {self.folder}"
            for name in [name for name, process in self.processes.items() if process.poll() is not None]:
                self.ended_by_itself[name] += 1
                assert self.ended_by_itself[name] < 5, f"{name} keeps ending:\n{self.log(name)[-3000:]}"
                self.kill(name)
                self._launch(name)
            time.sleep(every_s)
        return result

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def _stop_all(self):
        for name in reversed([*self.processes]):
            self.kill(name)

    def _launch(self, name):
        environment = self.environment(name if name in WORKERS else "control")
        environment |= {f"EGODATA_{each.upper()}_PORT": str(self.ports[each]) for each in ("ui", "pages")}
        servers = {"s3": self._s3, "postgres": self._postgres, "redis": self._redis, "proxy": self._proxy}
        command = servers[name](environment) if name in servers else self._egodata(name)
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command, stdout=log, stderr=log, env=environment, start_new_session=True, cwd=self.folder
            )

    def _egodata(self, name):
        serve = [sys.executable, "-m", "egodata_assets.cli.main", "serve"]
        if name in WORKERS:
            apart = [program("unshare"), "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
            return [*apart, "sh", "-c", _SCRATCH, "sh", *serve, "worker", "--processes", "1", "--name", name]
        return [*serve, name, *(["--port", str(self.ports[name])] if name in self.ports else [])]

    def _s3(self, environment):
        (data := self.folder / "s3").mkdir(exist_ok=True)
        identities = [{"name": role, "policyNames": [role]} for role in ROLES] + [
            {"name": "admin", "actions": ["Admin"]}
        ]
        access = {
            "identities": [i | {"credentials": [{"accessKey": i["name"], "secretKey": "secret"}]} for i in identities],
            "policies": [{"name": r, "content": (DEPLOY / f"policies/{r}.json").read_text()} for r in ROLES],
        }
        (data / "access.json").write_text(json.dumps(access))
        del environment["AWS_ACCESS_KEY_ID"]  # or SeaweedFS makes that key an administrator's
        command = [program("weed"), "server", f"-dir={data}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-volume.max=50", "-master.volumeSizeLimitMB=256"]
        command += ["-s3", "-s3.iam=false", "-s3.port.iceberg=0", f"-s3.config={data / 'access.json'}"]
        for each in _WEED:
            command += [f"-{each}.port={self.ports[each]}", f"-{each}.port.grpc={self.ports[f'{each}.grpc']}"]
        return command

    def _postgres(self, _):
        data = self.folder / "postgres"
        # It refuses root, and a real other user could not reach into root's folders.
        not_root = [program("unshare"), "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
        if not data.exists():
            command = [program("initdb"), "--no-sync", "--auth=trust", "--username=dagster", "--encoding=UTF8", data]
            subprocess.run([*not_root, *command], check=True, stdout=subprocess.DEVNULL)
        options = ["-h", "127.0.0.1", "-p", str(self.ports["postgres"]), "-k", "", "-F"]
        return [*not_root, program("postgres"), "-D", data, *options]

    def _redis(self, _):
        options = ["--bind", "127.0.0.1", "--port", str(self.ports["redis"]), "--save", "", "--requirepass", "secret"]
        return [program("redis-server"), *options]

    def _proxy(self, environment):
        def hashed(password):
            command = [program("caddy"), "hash-password", "--bcrypt-cost", "4", "--plaintext", password]
            return subprocess.check_output(command, text=True).strip()

        environment |= {
            "EGODATA_USERS": "\n".join(f"{user} {hashed(password)}" for user, password in USERS.items()),
            "EGODATA_PROXY_BIND": "127.0.0.1",
            "XDG_DATA_HOME": str(self.folder / "proxy"),
            "XDG_CONFIG_HOME": str(self.folder / "proxy"),
        }
        return [program("caddy"), "run", "--config", DEPLOY / "Caddyfile"]

    def _answers(self, name):
        with suppress(OSError, psycopg2.Error, botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            if name == "s3":
                client = self.s3()
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket=BUCKET)
                client.put_object(Bucket=BUCKET, Key="ready", Body=b"x")
            elif name == "postgres":
                if not self.sql("select 1 from pg_database where datname = 'dagster'", database="postgres"):
                    self.sql("create database dagster", database="postgres")
            elif name == "proxy":
                self.browser().get(self.url("ui"), timeout=60)
            elif name == "daemon":
                return bool(self.sql("select 1 from daemon_heartbeats"))
            elif name in self.ports:
                socket.create_connection(("127.0.0.1", self.ports[name])).close()
            return True
        return False


@contextmanager
def topology(folder, programs=None, seed=0):
    """With its stores running. Each host gets its own copy of `programs`, as it would from the image."""
    with ExitStack() as cleanup:
        made = Topology(folder, cleanup, programs or {}, seed)
        made.start("s3", "postgres", "redis")
        yield made
