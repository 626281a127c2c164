import hashlib
import io
import json
import random
import re
import tracemalloc

import polars as pl
import pyarrow.parquet as pq
import pytest

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Step
from egodata_assets.core.lake.checksums import has_own_checksum, parquet_with_checksum
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.custody import IdentityClaim
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets.maintenance.integrity.check import IntegrityCheck
from egodata_assets.maintenance.integrity.repair import repair
from egodata_assets.release import versions
from egodata_assets_tests import factories as make
from egodata_assets_tests.integrity.conftest import files_of, flip, flipped, one, small_program

# As docs/how-to/integrity.md lists them.
NEVER_MISSED = r"state/_|raw/copied/|catalog/000001|working/_reports/[^/]+/record|.*/outline.json"


def found(platform):
    return {each.key: each for each in IntegrityCheck(platform.lake).damage}


def test_a_flipped_bit_in_any_object_is_named_and_nothing_else_is(used):
    files, draw = files_of(used), random.Random(1)
    del files["format.json"]
    files = {key: path for key, path in files.items() if path.stat().st_size}
    check = IntegrityCheck(used.lake)
    assert (check.damage, check.unchecked, check.objects) == ([], [], len(files))
    assert len(files) > 100
    for key, path in files.items():
        data = path.read_bytes()
        flip(path, draw.randrange(8 * len(data)))
        assert {name: each.problem for name, each in found(used).items()} == {key: "changed"}
        path.write_bytes(data)


def test_any_missing_object_is_named(used, tmp_path):
    for key, path in files_of(used).items():
        if not re.match(NEVER_MISSED, key):
            path.rename(tmp_path / "aside")
            expected = {"catalog/": "behind"} if key.startswith("catalog/") else {key: "missing"}
            assert {name: each.problem for name, each in found(used).items()} == expected
            (tmp_path / "aside").rename(path)


def test_no_bit_of_a_record_flips_unnoticed_by_a_reader(lake, home):
    lake.create("a.json", IdentityClaim(capture="k1"))
    (path := home / "lake/a.json").chmod(0o644)
    data = path.read_bytes()
    assert (json.loads(data)["capture"], lake.read("a.json", IdentityClaim).capture) == ("k1", "k1")
    for bit in range(8 * len(data)):
        path.write_bytes(changed := flipped(data, bit))
        assert not has_own_checksum([changed])
        with pytest.raises(StorageError, match=r"a\.json is damaged"):
            lake.read("a.json", IdentityClaim)


def test_a_snapshot_with_its_checksum_is_plain_parquet_and_no_bit_of_it_flips_unnoticed(tmp_path):
    pl.DataFrame({"n": [1, 2]}).write_parquet(plain := io.BytesIO())
    (path := tmp_path / "a.parquet").write_bytes(data := parquet_with_checksum(plain.getvalue()))
    assert pq.read_table(path)["n"].to_pylist() == pl.read_parquet(path)["n"].to_list() == [1, 2]
    assert has_own_checksum(data[n : n + 7] for n in range(0, len(data), 7))
    assert not any(has_own_checksum([flipped(data, bit)]) for bit in range(8 * len(data)))


def test_a_snapshot_that_still_parses_after_a_flip_is_not_believed(used):
    path = one(used, "catalog/000002.parquet")[1]
    flip(path, 8 * path.read_bytes().index(b"Polars"))  # the name of its writer
    assert (len(pl.read_parquet(path)), catalog.numbered(used.lake, 2), len(catalog.read(used.lake))) == (3, None, 3)


def test_a_gap_in_a_log_shows_even_without_its_witness(used):
    used.lake.purge("state/k1/000002.json")
    assert list(found(used)) == ["state/k1/000002.json"]


def test_it_says_what_depends_on_each_thing(used):
    def depends(pattern):
        key, path = one(used, pattern)
        flip(path)
        result = found(used)[key].depends
        flip(path)
        return result.captures, result.episodes, result.releases

    original = hashlib.sha256((used.home / "lake/inbox/monday/take.mp4").read_bytes()).hexdigest()
    everything = ((), ("k1.000", "k2.000"), ("ego@1",))
    assert depends("working/k1/*/*/*/clip.mp4") == (("k1",), ("k1.000",), ("ego@1",))
    assert depends("decisions/captures/k1/labels/000001.json") == (("k1",), ("k1.000",), ("ego@1",))
    assert depends(f"raw/objects/*/{original}") == (("late",), ("late.000",), ())
    assert depends("decisions/contributors/*/rights/000001.json") == (("late",), ("late.000",), ())
    assert depends("state/k1/000001.json") == (("k1",), (), ())
    assert depends("export/ego/1/*/lerobot/train/meta/info.json") == everything
    assert depends("decisions/pseudonym-key.json") == everything
    assert depends("catalog/000002.parquet") == ((), (), ())


def test_the_command_fails_on_damage_and_gives_the_next_step(used, egodata):
    assert "No damage was found." in egodata("fsck").out
    key, path = one(used, "working/k1/*/*/*/clip.mp4")
    path.unlink()
    extra = one(used, "export/ego/1/*/SHA256SUMS")[1].with_name("extra.parquet")
    extra.write_text("rows")

    said, report = egodata("fsck", status=1).out, egodata("fsck", "--json", status=1).json

    assert f"missing: {key}" in said
    assert "captures k1; episodes k1.000; releases ego@1" in said
    assert (report["ok"], [each["problem"] for each in report["damage"]]) == (False, ["added", "missing"])
    assert "fsck --repair" in report["damage"][1]["next_step"]
    assert "Add --repair" in egodata("fsck", "--from", used.home, status=2).err
    assert "no folder with files" in egodata("fsck", "--repair", "--from", used.home / "x", status=1).err
    flip(used.home / "lake/format.json")
    assert "format.json" in egodata("fsck", status=1).err


@pytest.mark.parametrize("command", ["fsck", "gc"])
def test_a_folder_that_is_no_lake_is_not_called_sound(egodata, command):
    assert "There is no lake in" in egodata(command, status=1).err


def test_a_repair_makes_steps_again_and_restores_copies(used, used_home, egodata):
    digest, sources = used.export(version="2").result.plan.digest, used_home.parent / "sources"
    original = hashlib.sha256((sources / "one.mp4").read_bytes()).hexdigest()
    patterns = (
        f"raw/objects/*/{original}",
        "working/k1/*/*/*/clip.mp4",
        "working/k2/view/*/record.json",
        "export/ego/1/*/manifest.json",
        "catalog/000002.parquet",
        "working/_reports/*/record.json",
    )
    damaged = dict(one(used, each) for each in patterns)
    for path in damaged.values():
        flip(path)
    states = [key for key in files_of(used) if re.match(r"state/[^_]", key)]

    report = egodata("fsck", "--repair", "--from", sources, "--json").json

    assert (report["damage"], report["repaired"]) == ([], sorted(damaged))
    assert [key for key in files_of(used) if re.match(r"state/[^_]", key)] == states
    assert used.export(version="3").result.plan.digest == digest
    assert catalog.numbered(used.lake, used.lake.last_number("catalog"))["id"].to_list() == ["k1", "k2", "late"]


def test_a_repair_discards_a_damaged_outline(used):
    key, path = one(used, "working/_releases/ego/1/outline.json")
    flip(path)
    assert found(used)[key].remedy == "discard"

    repair(used.lake, IntegrityCheck(used.lake), used.judge_all)

    assert not found(used)
    assert versions.load_summary(used.lake, versions.ReleaseName("ego", "1")).state == "approved"


def test_ingesting_a_lost_original_again_mends_it(used, used_home):
    source = used_home.parent / "sources/one.mp4"
    key, path = one(used, f"raw/objects/*/{hashlib.sha256(source.read_bytes()).hexdigest()}")
    path.unlink()
    assert "Ingesting the same file again" in found(used)[key].next_step
    used.receive(source, id="k1")
    assert not found(used)


def test_a_repair_judges_no_capture_that_has_lost_a_decision_and_keeps_what_it_cannot_replace(used):
    decision, path = one(used, "decisions/contributors/*/rights/000001.json")
    path.unlink()
    damaged = dict(one(used, f"working/{each}/*/*/*/clip.mp4") for each in ("k1", "late"))
    for path in damaged.values():
        flip(path)
    used.program(privacy={"redact": []}, export={"width": 32, "height": 24})  # so k1's next clip is another step

    repair(used.lake, IntegrityCheck(used.lake), used.judge_all)

    assert {key: each.problem for key, each in found(used).items()} == {decision: "missing"} | dict.fromkeys(
        damaged, "changed"
    )
    assert ledger.current_state(used.lake, "late")[1].eligibility.withdrawn == ("publish",)


def test_a_repair_makes_again_what_a_program_that_draws_made(platform, tmp_path):
    small_program(platform)
    platform.program("tiny", extends="ego", draws_on="ego", export={"width": 32, "height": 24})
    platform.ingest(make.video(tmp_path / "a.mp4", 9), id="k1", task="Zip")
    (record,) = platform.export("tiny").result.plan.captures[0].clips.values()
    one(platform, record.replace("record.json", "*/clip.mp4"))[1].unlink()
    check = IntegrityCheck(platform.lake)
    assert [each.depends.releases for each in check.damage] == [("tiny@1",)]

    repair(platform.lake, check, platform.judge_all)

    assert not found(platform)


def test_an_erasure_leaves_nothing_that_looks_like_damage(used):
    run = (used.home / "lake/decisions/feedback/run/000001.json").read_bytes()
    removal.erase(used.lake, scope_of(used.lake, ["k2", "late"], None, "ask", "Ada", "a request"))
    check = IntegrityCheck(used.lake)
    assert (check.damage, check.unchecked) == ([], [])
    assert (used.home / "lake/decisions/feedback/run/000001.json").read_bytes() != run
    assert not [key for key in files_of(used) if {"k2", "late"} & {*key.split("/")}]


def test_a_large_file_is_checked_in_little_memory(lake):
    def write(folder):
        (folder / "big").write_bytes(bytes(48 * 2**20))
        return Record()

    lake.derive("k1", Step("big", 1, {}), Record, write)
    tracemalloc.start()
    check = IntegrityCheck(lake)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (check.size_bytes > 48 * 2**20, peak < 8 * 2**20) == (True, True)
