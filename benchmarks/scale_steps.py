"""What `make scale` measures, on the lake in EGODATA_HOME. Each step has a process of its own, and checks its answer.

    python -m benchmarks.scale_steps STEP CAPTURES

A step imports what it needs itself, so that a command's figure has the command's own start-up and no more.
"""

import io
import json
import os
import re
import shutil
import sys
import time
from collections import Counter
from contextlib import contextmanager, redirect_stdout
from itertools import batched
from pathlib import Path

from egodata_assets.core import settings
from egodata_assets.core.runtime import collect_garbage_less_often

FIGURES, _IMPORTED_S = {}, time.time()
_REQUESTS = {"read": "GET", "chunks": "GET", "entry": "GET", "list": "LIST", "page": "LIST", "folders": "LIST"}
_REQUESTS |= {"create_from": "PUT", "create_folder": "PUT", "delete": "DELETE"}
_LAST = "the-last-one"
_PAGE = 1000  # keys that S3 lists at once


@contextmanager
def requests():
    """Counts what a local lake is asked, as S3 would be asked it. A HEAD costs what a GET does."""
    from egodata_assets.core.lake.local import LocalStore

    counts, kinds = Counter(), _REQUESTS | {"local_path": "GET"}
    originals = {name: getattr(LocalStore, name) for name in kinds}

    def counting(name):
        def method(*arguments, **options):
            result = originals[name](*arguments, **options)
            listed = result.entries if name == "page" else result
            counts[kinds[name]] += max(1, -(-len(listed) // _PAGE)) if kinds[name] == "LIST" else 1
            return result

        return method

    for name in kinds:
        setattr(LocalStore, name, counting(name))
    try:
        yield counts
    finally:
        for name, method in originals.items():
            setattr(LocalStore, name, method)


@contextmanager
def measured():
    began_s, used_s = time.perf_counter(), time.process_time()
    with requests() as counts:
        yield
    FIGURES.update(wall_s=time.perf_counter() - began_s, cpu_s=time.process_time() - used_s, requests=counts)
    # Not `ru_maxrss`, which begins at the peak of the process that started this one.
    FIGURES["peak_mb"] = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def command(*words):
    """With the interpreter's own start-up."""
    with redirect_stdout(said := io.StringIO()), measured():
        from egodata_assets.cli.main import main

        assert main(words) == 0
    FIGURES.update(wall_s=time.time() - float(os.environ.get("STARTED_S", _IMPORTED_S)), cpu_s=time.process_time())
    return said.getvalue()


@contextmanager
def dagster():
    """Gives the lasting instance, and a function that runs a job on it."""
    from egodata_assets.definitions import defs
    from egodata_assets.defs.ingest_jobs import run_here
    from egodata_assets.defs.instance import open_instance

    with open_instance() as instance:
        yield instance, lambda job, *partitions: run_here(defs.resolve_job_def(job), instance, partitions)


def as_of_last_night():
    """The search has seen all but today's captures."""
    from egodata_assets.curation import duplicate_index

    shutil.rmtree(folder := Path(settings.lake_location(), duplicate_index.FOLDER), ignore_errors=True)
    shutil.copytree(settings.home() / "searched", folder)


def generate(size):
    import polars as pl

    from benchmarks import scale_lakes as lakes
    from egodata_assets.core.lake import open_lake
    from egodata_assets.curation import duplicate_index, duplicate_vectors, duplicates

    with open_lake() as lake:
        rows = [
            (capture, key, duplicates.index_entry(prints))
            for capture, key, prints in lakes.clones(lake, size)
            if capture < lakes.name_of(size - lakes.NEW)
        ]
        vectors, index = duplicate_vectors.vector_rows(rows), duplicate_index.STORED
        duplicate_vectors.write_segments(lake, vectors)
        searched = vectors.select("id", "prints", blind=False, copies=pl.lit([], index.schema["copies"]))
        assert index.write(lake, index.revision(lake), searched.sort("prints"))
        Path(lake.store.url(duplicate_index.FOLDER)).rename(settings.home() / "searched")


def rebuild_catalog(size):
    from egodata_assets import catalog
    from egodata_assets.core.lake import open_lake

    with open_lake() as lake:
        with measured():
            catalog.update(lake)
        table = catalog.read(lake, ("id", "episodes"))
    assert (len(table), table["episodes"].sum()) == (size, 10 * size)


def rebuild_facts(size):
    from egodata_assets.core.lake import open_lake
    from egodata_assets.release.facts import table as facts

    with open_lake() as lake:
        with measured():
            facts.refresh(lake)
        assert len(facts.STORED.read(lake, facts.STORED.revision(lake), ["id"])) == size


def _planted(size):
    from benchmarks.scale_lakes import name_of, originals

    return sorted((name_of(original), name_of(copy)) for copy, original in originals(size).items())


def _search(size):
    from egodata_assets import catalog
    from egodata_assets.core.lake import open_lake
    from egodata_assets.curation.duplicate_index import copies_among

    with open_lake() as lake:
        prints = dict(catalog.read(lake, ("id", "prints")).drop_nulls().iter_rows())
        with measured():
            found = copies_among(lake, prints)
    assert [each.captures for each in found.copies] == _planted(size)


def first_search(size):
    _search(size)


def search(size):
    as_of_last_night()
    _search(size)


def _reports(size):
    with dagster() as (_, run), measured():
        events = run("refresh_reports").asset_materializations_for_node("report")
    check_reports(events, size)


def released_episodes(size):
    """Of a hundred captures, one is broken, one has no rights, and ten have an episode more."""
    from benchmarks.scale_lakes import USUAL

    return size // 100 * (98 * USUAL + 10)


def check_reports(events, size):
    told = {each.asset_key.to_user_string(): each.metadata for each in events}
    assert told["funnel"]["accepted_episodes"].value == released_episodes(size)
    assert told["coverage"]["episodes_in_near_duplicates"].value >= 5 * len(_planted(size))
    assert told["recapture_list"]["dagster/row_count"].value == size // 100


def reports(size):
    from egodata_assets.reports import stored

    shutil.rmtree(Path(settings.lake_location(), stored.FOLDER), ignore_errors=True)
    _reports(size)


def idle_reports(size):
    _reports(size)


def plan(size):
    """It leaves an approved version of the whole lake, with no exports, for the steps after it."""
    from benchmarks import scale_lakes as lakes
    from egodata_assets.core.lake import open_lake
    from egodata_assets.pipeline.run import user_programs
    from egodata_assets.release.plan import make_plan

    as_of_last_night()
    with open_lake() as lake:
        with measured():
            planned = make_plan(lake, user_programs(), "ego", "1.0.0", {}, {"lerobot": 1})
        check_plan(planned, size)
        lakes.approve_without_exports(lake, planned)


def check_plan(planned, size):
    import polars as pl

    from benchmarks import scale_lakes as lakes

    made = planned.plan
    assert len(made.episodes) == released_episodes(size)
    assert Counter(made.excluded.table["code"]) == {"repeat": size // 100, "rights": size // 100}
    assert [each.captures for each in made.copies] == _planted(size)
    assert {each.disposition for each in planned.leakage} == {"accept"}
    splits = dict(made.captures.table["id", "split"].iter_rows())
    assert all(splits[one] == splits[other] for one, other in _planted(size))
    people = {(lakes.person_of(int(capture[1:]), size), split) for capture, split in splits.items()}
    assert len(people) == len(dict(people))
    shares = dict(made.episodes.table.group_by("split").agg(pl.len() / len(made.episodes)).iter_rows())
    assert all(abs(shares[s] - share) < 0.011 for s, share in {"train": 0.8, "validation": 0.1, "test": 0.1}.items())


def status(size):
    said = command("status")
    assert f"{size + 1:,} captures: {size * 99 // 100 + 1:,} accept, {size // 100:,} repeat." in said
    assert ["ego@1.0.0", "approved", str(size * 99 // 10)] in [line.split()[:3] for line in said.splitlines()]
    assert said.count("\n") < 200


def status_as_json(size):
    reports = json.loads(command("status", "--json"))
    assert (len(reports), sum(each["episode_count"] for each in reports)) == (size + 1, 10 * size + 10)
    assert sum(each["states"]["release_approved"] for each in reports) == size * 98 // 100


def idle_night(size):
    """The schedules `nightly_retention` and `nightly`."""
    with dagster() as (_, run), measured():
        assert run("enforce_retention").success
        assert run("queue_stale_captures").success
    assert not any(Path(settings.lake_location()).glob("state/_unreported/*/*"))


def idle_run(size):
    assert command("run") == "Everything is up to date.\n"


def one_upload(size):
    """And a partition for each capture, as `egodata ui` adds them."""
    from benchmarks import scale_lakes as lakes

    lakes.upload(Path(settings.lake_location(), "inbox", _LAST), _LAST, "new", seed=9)
    with dagster() as (instance, _):
        for some in batched(map(lakes.name_of, range(size)), 10_000):
            instance.add_dynamic_partitions("captures", some)


def run_with_one_upload(size):
    reports = json.loads(command("run", "--json"))
    assert [(each["id"], len(each["episodes"])) for each in reports] == [(_LAST, 10)]


def history(size):
    from benchmarks import scale_lakes as lakes
    from benchmarks.scale_ui import add_history

    add_history(_LAST, map(lakes.name_of, range(size)))


if __name__ == "__main__":
    collect_garbage_less_often()
    globals()[sys.argv[1]](int(sys.argv[2]))
    print(json.dumps(FIGURES))
