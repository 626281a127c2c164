"""One suite for both kinds of lake."""

import hashlib
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from egodata_assets.core.errors import EgodataError, StorageError
from egodata_assets.core.lake import Step, open_lake, open_store
from egodata_assets.core.records.base import Record

STEP = Step("count", 1, {"file": "abc"}, {"by": 2})


class Note(Record):
    text: str


@pytest.fixture(params=["local", "s3"])
def location(request, tmp_path):
    return str(tmp_path / "lake") if request.param == "local" else request.getfixturevalue("bucket").url("lake")


@pytest.fixture
def lake(location):
    with open_lake(location) as opened:
        assert opened.scratch.is_dir()
        yield opened


def writes(text):
    def make(folder):
        (folder / "payload.txt").write_text(text)
        return Note(text=text)

    return make


def test_a_key_is_written_once(lake):
    assert lake.create("a/b.json", b"first")
    assert not lake.create("a/b.json", b"second")
    assert lake.store.read("a/b.json") == b"first"


def test_what_is_absent_reads_as_none(lake):
    lake.create("a/b", b"x")
    assert (lake.store.read("nothing"), lake.store.entry("nothing"), lake.store.entry("a")) == (None, None, None)
    assert lake.store.list("nothing") == []


def test_a_folder_whose_path_is_a_pattern_is_refused(tmp_path):
    with pytest.raises(EgodataError, match="as a glob pattern"), open_lake(str(tmp_path / "data[1]/lake")):
        pass


def test_listing_a_folder_leaves_out_its_namesakes_and_hidden_files_on_request(lake):
    for key in ("a/1", "a/deep/2", "a/.hidden", "a/.git/3", "ab/4"):
        lake.create(key, b"xy")
    assert [(e.key, e.size_bytes) for e in lake.store.list("a", hidden=False)] == [("a/1", 2), ("a/deep/2", 2)]
    assert len(lake.store.list("a")) == 4


def test_racing_appends_each_get_a_number_of_their_own(lake):
    lake.append("log", Note(text="0"))
    with ThreadPoolExecutor(6) as pool:
        numbers = list(pool.map(lambda n: lake.append("log", Note(text=str(n))), range(1, 13)))
    assert sorted(numbers) == list(range(2, 14))
    assert sorted(int(note.text) for note in lake.history("log", Note)) == list(range(13))


def test_a_derived_thing_records_how_it_was_made_and_is_made_once(lake):
    first = lake.derive("c", STEP, Note, writes("one"))
    again = lake.derive("c", STEP, Note, lambda folder: pytest.fail("made twice"))
    assert again == first
    assert (again.method, again.version, again.inputs, again.settings, again.status) == (
        "count",
        1,
        {"file": "abc"},
        {"by": 2},
        "complete",
    )
    assert lake.payload(again, "payload.txt").read_text() == "one"


@pytest.mark.parametrize(
    "other",
    [
        Step("count", 2, STEP.inputs, STEP.settings),
        Step("count", 1, {"file": "x"}, STEP.settings),
        Step("count", 1, STEP.inputs, {"by": 3}),
    ],
)
def test_another_version_input_or_setting_is_another_step(lake, other):
    lake.derive("c", STEP, Note, writes("one"))
    assert lake.derive("c", other, Note, writes("two")).result.text == "two"


def test_a_step_that_fails_leaves_nothing(lake):
    def fail(folder):
        writes("half")(folder)
        raise RuntimeError

    with pytest.raises(RuntimeError):
        lake.derive("c", STEP, Note, fail)
    assert lake.store.list("working") == []


def test_the_loser_of_a_race_adopts_the_winners_record(lake):
    def overtaken(folder):
        lake.derive("c", STEP, Note, writes("winner"))
        return writes("loser")(folder)

    assert lake.payload(lake.derive("c", STEP, Note, overtaken), "payload.txt").read_text() == "winner"


@pytest.mark.parametrize("size_bytes", [0, 100, 5 * 2**20 + 1])
def test_the_store_copies_a_file_whole_or_in_parts(lake, monkeypatch, size_bytes):
    monkeypatch.setattr("egodata_assets.core.lake.s3.COPY_PART_BYTES", 5 * 2**20)
    lake.create("working/a b+c", data := random.Random(0).randbytes(size_bytes))

    lake.store.copy("working/a b+c", "export/copy", size_bytes)
    lake.store.delete("working/a b+c")

    assert lake.store.read("export/copy") == data


def test_a_large_original_is_streamed_and_kept_with_its_checksum(lake, location, tmp_path, monkeypatch):
    monkeypatch.setattr("egodata_assets.core.lake.s3.PART_BYTES", 5 * 2**20)
    data = random.Random(0).randbytes(48 * 2**20)
    (tmp_path / "big").write_bytes(data)
    source = open_store(str(tmp_path))
    lake.create("warm", b"")

    tracemalloc.start()
    kept = lake.keep_original(source, source.entry("big"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (kept.sha256, kept.size_bytes) == (hashlib.sha256(data).hexdigest(), len(data))
    assert peak < len(data) / 2
    with open_lake(location) as elsewhere:
        assert elsewhere.original(kept).read_bytes() == data
    assert not lake.store.create_from(
        lake.original_key(kept.sha256), (tmp_path / "big").rename(lake.scratch / "again"), lake.scratch
    )


def test_a_file_that_changes_while_it_is_copied_is_not_kept(lake, tmp_path):
    (tmp_path / "growing").write_bytes(b"half")
    source = open_store(str(tmp_path))
    entry = source.entry("growing")
    (tmp_path / "growing").write_bytes(b"half and more")
    with pytest.raises(StorageError, match="changed while it was copied"):
        lake.keep_original(source, entry)
    assert lake.store.list("raw") == []


def test_a_payload_that_was_changed_is_refused(lake, location):
    record = lake.derive("c", STEP, Note, writes("one"))
    lake.store.delete(f"{record.folder}/payload.txt")
    lake.create(f"{record.folder}/payload.txt", b"two")
    with open_lake(location) as later, pytest.raises(StorageError, match="no longer has its checksum"):
        later.payload(record, "payload.txt")


def test_a_lake_of_a_later_format_is_refused(lake, location):
    lake.store.create("format.json", b'{"egodata_lake": 99}', lake.scratch)
    with pytest.raises(EgodataError, match="Upgrade egodata"), open_lake(location):
        pass


def test_a_missing_bucket_is_named(bucket):
    with pytest.raises(StorageError, match=r"s3://no-such-bucket.*Check the bucket's name"):
        open_store("s3://no-such-bucket/x").list()
