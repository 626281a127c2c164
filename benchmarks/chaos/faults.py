"""Each fault, given a way to upload some captures. One is counted only when it has met work under way."""

import os
import time
from contextlib import suppress

from benchmarks.chaos.topology import WORKERS


def busy_worker(site):
    def busy():
        return next((each for each in WORKERS if any(site.scratch(each).glob(".egodata-work-*"))), None)

    return site.wait_for(busy, "a worker to be at work", every_s=0.01)


def kill_a_worker(run, upload):
    upload()
    run.site.kill(worker := busy_worker(run.site))
    run.site.start(worker)
    run.injected["workers killed in a run"] += 1


def _restart(run, upload, name, said):
    upload()
    busy_worker(run.site)
    run.site.kill(name)
    time.sleep(run.chance.uniform(1, 6))
    run.site.start(name)
    run.injected[said] += 1


def kill_the_daemon(run, upload):
    _restart(run, upload, "daemon", "kills of the daemon")


def restart_s3(run, upload):
    _restart(run, upload, "s3", "kills of S3")


def restart_postgres(run, upload):
    _restart(run, upload, "postgres", "crashes of Postgres")


def restart_redis(run, upload):
    _restart(run, upload, "redis", "kills of Redis")


def fill_the_disks(run, upload):
    """Full at first, and then with a little room, so that later writes of a run are the ones that fail."""
    site = run.site

    def refusals():
        return site.sql("select count(distinct run_id) from event_logs where event like '%No space left%'")[0][0]

    def leave(room_bytes):
        for worker in WORKERS:
            with (site.scratch(worker) / "filler").open("ab") as filler, suppress(OSError):
                disk = os.fstatvfs(filler.fileno())
                filler.truncate(size := filler.tell() + disk.f_bavail * disk.f_frsize - room_bytes)
                os.posix_fallocate(filler.fileno(), 0, size)

    site.wait_for(lambda: all(os.path.ismount(site.scratch(each)) for each in WORKERS), "the workers' own disks")
    at_first = refusals()
    for room_bytes in (0, 4096 * run.chance.randint(3, 8)):
        before = refusals()
        leave(room_bytes)
        if not room_bytes:
            upload()
        site.wait_for(lambda before=before: refusals() > before or not run.unjudged(), "a write to fail")
    for worker in WORKERS:
        (site.scratch(worker) / "filler").unlink(missing_ok=True)
    run.injected["runs that met a full disk"] += refusals() - at_first


def repeat_uploads(run, upload):
    """Over themselves, and under another name."""
    fresh = upload()
    for capture in (fresh[0], run.chance.choice(run.uploaded)):
        run.upload(capture)
        run.upload(capture, f"{capture}-again")
        run.injected["uploads repeated"] += 2


EACH_ONCE = (kill_a_worker, kill_the_daemon, restart_s3, restart_postgres, fill_the_disks, repeat_uploads)
MANY = (*EACH_ONCE * 3, *[kill_a_worker] * 5, restart_redis, repeat_uploads)
