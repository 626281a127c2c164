"""A real S3 server on loopback: SeaweedFS, or moto's where that is not installed."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import botocore

from egodata_assets_tests import prerequisites

ROOT = Path(__file__).parents[1]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition, seconds, what):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.3)
    return result


@contextmanager
def running(command, log, stop=signal.SIGKILL, **options):
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True, **options)
    try:
        yield process
    finally:
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def s3_server(folder):
    """Gives the environment that points boto3 at it."""
    weed = prerequisites.seaweedfs()
    services = ("s3", "master", "volume", "filer")
    ports = free_ports(2 * len(services))
    if weed:
        command = [weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += ["-s3", "-s3.port.iceberg=0", "-volume.max=500", "-master.volumeSizeLimitMB=64"]
        for service, port, grpc in zip(services, ports, ports[len(services) :], strict=False):
            command += [f"-{service}.port={port}", f"-{service}.port.grpc={grpc}"]
    elif prerequisites.IN_CI:
        prerequisites.missing("SeaweedFS", prerequisites.GET_SERVERS)
    else:
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(ports[0])]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports[0]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    client = boto3.client(
        "s3",
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        aws_access_key_id="test",
        aws_secret_access_key="test-secret",
        region_name="us-east-1",
        config=botocore.config.Config(retries={"max_attempts": 0}),
    )

    def takes_writes():
        with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            client.create_bucket(Bucket="egodata")
        with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return client.put_object(Bucket="egodata", Key="ready", Body=b"x")

    with running(command, folder / "server.log", env=os.environ | environment, cwd=folder):
        wait_for(takes_writes, 120, "the S3 server")
        yield environment
