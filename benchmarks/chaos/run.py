"""One fault run, and all that must be true after it."""

import hashlib
import json
import os
import random
import re
from collections import Counter
from unittest import mock

from benchmarks.chaos import captures, network
from benchmarks.chaos.captures import RELEASE
from benchmarks.chaos.faults import busy_worker
from benchmarks.chaos.topology import BUCKET, WORKERS
from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import folder, pseudonyms, versions

FAULTY_REQUESTS = 0.02
_LAUNCH = """mutation ($config: RunConfigData) { launchRun(executionParams: {runConfigData: $config, selector: {
  repositoryLocationName: "egodata_assets.definitions", repositoryName: "__repository__", jobName: "build_release"
}}) { __typename ... on LaunchRunSuccess { run { id } } } }"""


class FaultRun:
    def __init__(self, site, count, seed, say=lambda _: None):
        self.site, self.chance, self.say = site, random.Random(seed), say
        self.sources = site.folder / "sources"
        self.planted = captures.plant(self.sources, count + 1, seed)
        self.latecomer, _ = self.planted.popitem()  # for when Dagster's database is gone
        self.uploaded, self.injected, self.figures = [], Counter(), {}
        self._admin, self._uploader = site.s3(), site.s3("uploader")

    def through(self, faults):
        """On a site whose code server, UI and proxy are running."""
        self.site.start("daemon", *WORKERS)
        self.site.network.share, self.site.network.planned = FAULTY_REQUESTS, [*network.FAULTS]
        self._take_in(self.chance.sample(faults, len(faults)))
        finished_shards = self._kill_workers_in_shards()
        self._build_twice_at_once()
        self.site.network.share = 0
        self._come_to_rest()
        self.injected += self.site.network.injected
        self.figures["runs"] = dict(self.site.sql("select status, count(*) from runs group by 1 order by 2 desc"))
        batches = "select count(*) from runs where pipeline_name = 'process_capture' and partition is null"
        self.figures["runs of several captures"] = self.site.sql(batches)[0][0]
        self._no_finished_shard_was_done_again(finished_shards)
        home = {"EGODATA_HOME": str(self.site.folder / "control")}
        with mock.patch.dict(os.environ, home), open_lake(f"s3://{BUCKET}/lake", lambda: self._admin) as lake:
            self._each_capture_has_the_one_right_verdict(lake)
            self._nothing_is_lost(lake)
            self._the_release_is_a_quiet_runs(lake)
            self._only_history_goes_with_the_database(lake)
        assert not self.site.network.denied, f"the pipeline's policy refused {self.site.network.denied[:5]}"
        replacing = [
            path for path in self.site.network.unconditional if not re.search("/(dagster-logs|lake/taken)/", path)
        ]
        assert not replacing, f"the bucket's policy would refuse these writes: {replacing[:5]}"

    def upload(self, capture, name=None):
        for file in self.chance.sample(sorted((self.sources / capture).iterdir()), 2):
            key = f"lake/inbox/uploader/{name or capture}/{file.name}"
            self._uploader.put_object(Bucket=BUCKET, Key=key, Body=file.read_bytes())

    def unjudged(self):
        pages = self._admin.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="lake/state/take-")
        return set(self.uploaded) - {each["Key"].split("/")[2] for page in pages for each in page.get("Contents", ())}

    def _objects(self, prefix=""):
        pages = self._admin.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"lake/{prefix}")
        found = (each for page in pages for each in page.get("Contents", ()))
        return {each["Key"]: (each["ETag"], each["LastModified"]) for each in found if not each["Key"].endswith("/")}

    def _take_in(self, faults):
        for number, fault in enumerate(faults):
            batch = [*self.planted][number :: len(faults)]

            def upload(batch=batch):
                for capture in batch:
                    self.upload(capture)
                self.uploaded += batch
                return batch

            self.say(f"{len(self.uploaded)} uploaded, {len(self.unjudged())} waiting: {fault.__name__}")
            fault(self, upload)
            self.site.wait_for(lambda batch=batch: len(self.unjudged()) <= 2 * len(batch), "verdicts", every_s=2)
        self.site.wait_for(lambda: not self.unjudged(), "the last verdicts", every_s=2)

    def _unfinished(self):
        return self.site.sql("select run_id from runs where status not in ('SUCCESS', 'FAILURE', 'CANCELED')")

    def _come_to_rest(self):
        def is_at_rest():
            return not (self._unfinished() or self._objects("state/_pending/") or self._objects("state/_changed/"))

        self.site.wait_for(is_at_rest, "every run to end, and the catalog", every_s=2)

    def _launch_a_build(self):
        """From the Launchpad, through the proxy."""
        config = {"ops": {"build_version": {"config": {"program": RELEASE.program, "version": RELEASE.version}}}}
        query = {"query": _LAUNCH, "variables": {"config": config}}
        answer = self.site.browser("robin").post(f"{self.site.url('ui')}/graphql", json=query, timeout=600).json()
        assert answer["data"]["launchRun"]["__typename"] == "LaunchRunSuccess", answer
        return answer["data"]["launchRun"]["run"]["id"]

    def _finished_shards(self):
        """The objects of each, by its folder."""
        objects = self._objects("working/_shards/")
        folders = (key.removesuffix("record.json") for key in objects if key.endswith("/record.json"))
        return {
            shard: {key: version for key, version in objects.items() if key.startswith(shard)}
            for shard in folders
            if "/orders-" not in shard
        }

    def _kill_workers_in_shards(self):
        """First one that helps a build, and then the build's own. Gives the shards that were finished by then."""
        self.say("killing workers in shards")
        site, finished = self.site, {}
        self._come_to_rest()
        build = self._launch_a_build()
        builder = busy_worker(site)
        for worker in sorted(WORKERS, key=builder.__eq__):

            def is_in_a_shard(worker=worker):
                assert (build,) in self._unfinished(), f"the build ended before {worker} could be killed in a shard"
                return worker in site.workers_in_a_shard() and self._finished_shards()

            site.wait_for(is_in_a_shard, f"{worker} to take a shard", every_s=0.2)
            site.kill(worker)
            finished = self._finished_shards() | finished
            self.injected["workers killed in a shard"] += 1
        site.start(*WORKERS)
        return finished

    def _no_finished_shard_was_done_again(self, finished):
        at_the_end = self._finished_shards()
        again = [shard for shard, objects in finished.items() if at_the_end[shard] != objects]
        assert not again, f"these shards were done again: {again}"
        assert len(at_the_end) > len(finished) > 0
        self.figures["shards"] = {"finished before a kill, and not done again": len(finished), "all": len(at_the_end)}

    def _build_twice_at_once(self):
        """A build that a fault broke is launched again, as a person would."""
        self.say("building twice at once")
        self.site.wait_for(lambda: not self._unfinished(), "both workers to be free")
        for _ in range(3):
            pair = (self._launch_a_build(), self._launch_a_build())
            self.site.wait_for(lambda pair=pair: not set(pair) & {run for (run,) in self._unfinished()}, "builds", 2)
            query = "select status, start_time, end_time from runs where run_id in %s"
            statuses, starts, ends = zip(*self.site.sql(query, pair), strict=True)
            self.injected["pairs of builds that overlapped"] += all(starts) and max(starts) < min(ends)
            if set(statuses) == {"SUCCESS"}:
                return
        raise AssertionError(f"the builds ended as {statuses}")

    def _each_capture_has_the_one_right_verdict(self, lake):
        given = {
            capture: [str(state.disposition) for state in lake.history(ledger.states(capture), CaptureState)]
            for capture in self.planted
        }
        wrong = {capture: found for capture, found in given.items() if found != [self.planted[capture]]}
        assert not wrong, f"these captures have other verdicts than the one planted: {wrong}"
        assert dict(catalog.read(lake).select("id", "disposition").iter_rows()) == self.planted
        twice = [capture for capture in self.planted if lake.last_number(ledger.revisions(capture)) != 1]
        assert not twice, f"these captures were taken in twice: {twice}"
        self.figures["verdicts"] = dict(Counter(self.planted.values()).most_common())

    def _nothing_is_lost(self, lake):
        files = [file for capture in self.planted for file in (self.sources / capture).iterdir()]
        for file in files:
            data = file.read_bytes()
            assert lake.store.read(lake.original_key(hashlib.sha256(data).hexdigest())) == data, f"{file} is lost"
        records = [entry.key for entry in lake.store.list("working") if entry.key.endswith("/record.json")]
        payloads = 0
        for record in (json.loads(lake.store.read(key)) for key in records):
            for name, checksum in record["files"].items():
                data = lake.store.read(key := f"{record['folder']}/{name}")
                assert data is not None, f"{key} is lost"
                assert hashlib.sha256(data).hexdigest() == checksum["sha256"], f"{key} is damaged"
                payloads += 1
        self.figures["intact"] = {"originals": len(files), "derived files": payloads}

    def _the_release_is_a_quiet_runs(self, lake):
        release = versions.load(lake, RELEASE)
        plan, verified = release.record.result.plan, folder.verify(lake.store, release.record.folder)
        assert not (release.failures or verified.problems), (release.failures, verified.problems)
        good = {capture for capture, verdict in self.planted.items() if verdict in ("accept", "repair")}
        assert set(plan.pinned) == good, f"the release differs in {set(plan.pinned) ^ good}"
        sources = [self.sources / capture for capture in self.planted]
        quiet = captures.quiet_digest(sources, self.site.folder / "quiet", lake.store.read(pseudonyms.KEY))
        assert plan.digest == quiet, f"the release's digest is {plan.digest}, and a quiet run's is {quiet}"
        self.figures["release"] = {"episodes": len(plan.episodes), "digest, as in the quiet run": quiet[:12]}

    def _only_history_goes_with_the_database(self, lake):
        self.say("deleting Dagster's database")

        def objects():  # an upload that was taken in may move, and the sensor replaces its list of those
            passing = "lake/(inbox|taken|state/_inbox_known)/"
            return {key: value for key, value in self._objects().items() if not re.match(passing, key)}

        site, before = self.site, objects()
        site.kill("daemon")
        site.sql("drop database dagster with (force)", database="postgres")
        site.sql("create database dagster", database="postgres")
        site.start("daemon")
        partitions = {key for (key,) in site.sql("select partition from dynamic_partitions")}
        assert partitions == {*self.planted, str(RELEASE)}
        assert not staleness.backlog(lake, user_programs()).stale
        self.upload(self.latecomer)
        self.uploaded.append(self.latecomer)
        site.wait_for(lambda: not self.unjudged(), "a verdict after the database was deleted", every_s=2)
        assert {key for (key,) in site.sql("select partition from runs")} - {None} == {self.latecomer}
        after = objects()
        changed = sorted(key for key, _ in before.items() - after.items())
        assert not changed, f"these objects were changed or removed: {changed[:5]}"
        again = [key for key in after.keys() - before.keys() if "take-" in key and self.latecomer not in key]
        assert not again, f"these were computed again: {again[:5]}"
        self.figures["objects unchanged when the database was deleted"] = len(before)
