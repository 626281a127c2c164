"""What only a large lake does, tried on a small one by lowering the size at which it starts."""

import pytest

from benchmarks.scale_steps import requests
from egodata_assets import catalog
from egodata_assets.capture.ingest import inbox, listing
from egodata_assets.cli import status
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import bookmarks
from egodata_assets.curation import duplicate_index, duplicate_vectors, duplicates
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import versions
from egodata_assets.release.facts import table as facts
from egodata_assets.reports import cache
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.report import make_report
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import contents_of
from egodata_assets_tests.release.test_copies import panning


@pytest.fixture(autouse=True)
def large(platform, monkeypatch):
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48})
    monkeypatch.setattr(duplicate_index, "MAX_DIRECT_SEARCH", 0)
    monkeypatch.setattr(facts, "FEWEST_STORED", 1)
    monkeypatch.setattr(listing, "MIN_UPLOADS_TO_CACHE", 1)
    monkeypatch.setattr(inbox, "SETTLE_S", 0)


def pan(platform, name, scene, first=0):
    video = make.video(platform.home.with_name(f"{name}.mp4"), 30 - first, draw=lambda n: panning(scene)(n + first))
    return platform.ingest(video, id=name, contributor=f"who-{name}")


def copies(platform, *among):
    prints = dict(catalog.snapshot(platform.lake)[1].select("id", "prints").iter_rows())
    search = duplicate_index.copies_among(platform.lake, {each: prints[each] for each in among or prints})
    return [each.captures for each in search.copies], search.trials


def test_a_capture_is_searched_for_once_and_a_later_copy_is_still_found(platform):
    for name, scene, first in (("a", 0, 0), ("a-copy", 0, 4), ("b", 1, 0)):
        pan(platform, name, scene, first)
    assert copies(platform)[0] == [("a", "a-copy")]
    assert copies(platform) == ([("a", "a-copy")], 0)
    assert copies(platform, "a", "b")[0] == []
    pan(platform, "b-copy", 1, 6)
    both = [("a", "a-copy"), ("b", "b-copy")]
    assert copies(platform)[0] == both
    (index,) = (platform.home / "lake" / duplicate_index.FOLDER).glob("*.parquet")
    index.chmod(0o644)
    index.write_bytes(index.read_bytes()[:-40])
    assert copies(platform)[0] == both

    platform.lake.purge(duplicate_vectors.FOLDER)
    pan(platform, "c", 0, 8)
    assert {"a", "a-copy"} & {one for one, other in copies(platform)[0] if other == "c"}


def test_a_taken_upload_is_passed_over_until_a_file_of_it_changes(platform):
    folders = [platform.home / f"lake/inbox/day/{n}" for n in range(4)]
    for number, folder in enumerate(folders[:3]):
        make.capture_folder(folder, {"id": f"k{number}"}, frames=5, first=100 * number)
    for arrival in inbox.scan_inbox(platform.lake).ready:
        inbox.take(platform.lake, arrival)
    inbox.scan_inbox(platform.lake, remember=True)
    with requests() as asked:
        assert inbox.scan_inbox(platform.lake, remember=True) == inbox.InboxScan([], {}, [])
    assert (asked["GET"], asked["PUT"]) == (1, 0)

    (folders[1] / "imu.csv").write_text("t,x\n0,1\n")
    make.capture_folder(folders[3], {"id": "k3"}, frames=5, first=900)
    for _ in range(2):
        assert [inbox.name_of(each) for each in inbox.scan_inbox(platform.lake, remember=True).ready] == [
            "day/1",
            "day/3",
        ]


def test_the_report_stands_until_a_capture_a_program_or_a_release_changes(platform):
    def kept():
        catalog.snapshot(platform.lake)
        inputs = cache.inputs_digest(platform.lake, user_programs())
        found = cache.find_cached(platform.lake, inputs)
        if not found:
            cache.store_cached(platform.lake, make_report(Funnel(platform.lake, user_programs())), inputs)
        return bool(found)

    for change in (
        lambda: pan(platform, "a", 0),
        lambda: platform.amend("a", {"task": "Pour"}),
        platform.build,
        lambda: platform.program(privacy={"redact": []}),
    ):
        change()
        assert (kept(), kept()) == (False, True)


def test_status_counts_all_and_lists_some_from_outlines(platform, egodata, monkeypatch):
    monkeypatch.setattr(status, "_ROWS_SHOWN", 2)
    for number in range(3):
        pan(platform, f"take-{number}", number)
    platform.build()
    monkeypatch.setattr(versions, "load", lambda *_: pytest.fail("a whole release was read"))
    said = egodata("status").out
    assert (sum(f"take-{n}" in said for n in range(3)), "3 captures: 3 accept" in said, "ego@1" in said) == (
        2,
        True,
        True,
    )
    assert len(egodata("status", "--json").json) == 3


def test_fsck_gc_and_erasure_know_what_a_large_lake_keeps(platform, egodata):
    for name, scene, first in (("keeps", 0, 0), ("leaves", 0, 4)):
        pan(platform, name, scene, first)
    make.capture_folder(platform.home / "lake/inbox/up", {"id": "up"}, frames=5)
    egodata("run")
    platform.build()
    inbox.scan_inbox(platform.lake, remember=True)
    bookmarks.save(platform.lake, "inbox/leaves/take.mp4")
    inputs = cache.inputs_digest(platform.lake, user_programs())
    cache.store_cached(platform.lake, make_report(Funnel(platform.lake, user_programs())), inputs)
    assert platform.lake.store.list(duplicate_index.FOLDER) and platform.lake.store.list(listing.KNOWN)

    assert egodata("fsck", "--json").json["unchecked"] == []
    found = egodata("gc", "--json").json
    assert {each["kind"] for each in found["garbage"] + found["recent"]} <= {"old snapshot"}
    egodata("erase", "--capture", "leaves", "--why", "asked", "--yes")

    assert [path for path, data in contents_of(platform.home / "lake/catalog").items() if b"leaves" in data] == []
    assert platform.lake.store.list(bookmarks.FOLDER) == []
    assert copies(platform)[0] == []
    egodata("fsck")


@pytest.mark.usefixtures("without_runs")
def test_a_search_stores_nothing_of_a_capture_that_is_erased_meanwhile(platform, egodata, monkeypatch):
    def search_and_then_an_erasure(*arguments, search=duplicates.find_new_copies):
        found = search(*arguments)
        monkeypatch.setattr(duplicates, "find_new_copies", search)
        egodata("erase", "--capture", "leaves", "--why", "asked", "--yes")
        return found

    for scene, name in enumerate(("keeps", "leaves")):
        pan(platform, name, scene)
    monkeypatch.setattr(duplicates, "find_new_copies", search_and_then_an_erasure)

    with pytest.raises(EgodataError, match="erased during the search"):
        copies(platform)

    assert [path for path, data in contents_of(platform.home / "lake/catalog").items() if b"leaves" in data] == []
    assert copies(platform)[0] == []
