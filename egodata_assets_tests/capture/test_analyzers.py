import hashlib
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest

from egodata_assets.analyzers.registry import estimators
from egodata_assets.capture import clips
from egodata_assets.core.errors import BadDataError, EgodataError
from egodata_assets.core.models.registry import registered_models
from egodata_assets.gates.registry import plugin_gates
from egodata_assets.operations import rights
from egodata_assets.operations.processing import process_later
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.reports import query
from egodata_assets.sources.readers import isolation, readers, video
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import stale
from egodata_assets_tests.sources.lerobot_sets import Draft
from egodata_assets_tests.sources.test_ros import MS, jpeg_image, mcap
from egodata_assets_tests.test_docs import example

REDNESS = example("extending.md", "python", 2)
ANALYZER, GATE = "[egodata.analyzers]\nredness = redness:Redness\n", "[egodata.gates]\nred = redness:GATES\n"
READER = "[egodata.readers]\nbeats = redness:READER\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package of one module."""

    def forget():
        for cached in (estimators, registered_models, plugin_gates, readers):
            cached.cache_clear()
        sys.modules.pop("redness", None)

    def write(code, entry_points):
        (metadata := tmp_path / "site/redness-1.dist-info").mkdir(parents=True, exist_ok=True)
        (metadata / "METADATA").write_text("Name: redness\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(entry_points)
        (tmp_path / "site/redness.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path / "site")
        forget()

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    forget()


@pytest.fixture
def work(monkeypatch, decode_here):
    """Counts the frames of originals that are decoded, and the clips that are encoded."""
    counts, decode, encoder = Counter(), video._decode, clips.encoder

    def counted_decode(*arguments):
        for frame in decode(*arguments):
            counts["decoded"] += 1
            yield frame

    monkeypatch.setattr(video, "_decode", counted_decode)
    monkeypatch.setattr(clips, "encoder", lambda *arguments: counts.update(["encoded"]) or encoder(*arguments))
    return counts


def turning_red(path):
    """Frame n is 8 n levels redder than grey."""
    return make.video(path, 30, draw=lambda n: np.full((96, 128, 3), (10 + 8 * n, 10, 10), np.uint8))


def analyzed(state):
    return {name.partition(":")[2] for name in state.records if name.startswith(("analysis:", "findings:"))}


def test_a_small_video_is_decoded_twice_even_with_faces_hidden(platform, tmp_path, with_models, work):
    state = platform.ingest(make.video(tmp_path / "a.mp4", 30))

    assert analyzed(state) == {"quality:head", "fingerprint:head", "faces:head"}
    assert work == {"decoded": 60, "encoded": 1}


def test_looking_at_a_timeline_looks_for_no_model(platform, tmp_path, monkeypatch):
    capture = platform.ingest(make.video(tmp_path / "a.mp4", 8)).id
    monkeypatch.setattr("egodata_assets.capture.analysis.results.find_model", lambda name: pytest.fail(name))

    assert CaptureRun(platform.lake, user_programs(), capture).timeline.camera


def test_a_new_detector_and_a_new_analyzer_share_one_decode(platform, tmp_path, install, work, request):
    capture = platform.ingest(make.video(tmp_path / "a.mp4", 8)).id
    install(REDNESS, ANALYZER)
    platform.program(analyzers=["redness"])
    request.getfixturevalue("with_models")
    work.clear()

    assert {"faces:head", "redness:head"} <= analyzed(platform.judge(capture))
    assert work == {"decoded": 8}


def test_chapters_are_analyzed_as_one_take_in_the_decode_that_reads_them(platform, tmp_path, with_models, work):
    for number in (1, 2):
        make.video(tmp_path / f"card/GX0{number}0007.MP4", 12, first=12 * number)

    state = platform.ingest(tmp_path / "card")

    change = CaptureRun(platform.lake, user_programs(), state.id).take.camera.column("change")
    assert (np.flatnonzero(np.isnan(change)).tolist(), len(change)) == ([0, 12], 24)
    assert work == {"decoded": 48, "encoded": 1}


def test_episodes_that_share_a_video_file_decode_it_once_in_each_pass(platform, tmp_path, work):
    states = platform.ingest_all(Draft(lengths=(6, 8, 7)).write(tmp_path / "set"))

    assert [len(state.episodes) for state in states] == [1, 1, 1]
    assert work["decoded"] == 2 * 21


def test_only_what_a_gate_reads_is_measured(platform, tmp_path):
    streams = {"head": "take.mp4", "spare": {"path": "spare.mp4", "clock": "head"}}
    folder = make.capture_folder(tmp_path / "c", {"streams": streams}, frames=8)
    make.video(folder / "spare.mp4", 8, first=50)

    assert analyzed(platform.ingest(folder)) == {"quality:head", "motion:head", "fingerprint:head"}


def test_a_new_analyzer_costs_one_decode_and_no_encode(platform, lake, tmp_path, install, work):
    capture = platform.ingest(turning_red(tmp_path / "a.mp4")).id
    install(REDNESS, ANALYZER)
    assert stale(lake) == []
    work.clear()

    platform.program(analyzers=["redness"])
    assert stale(lake) == [capture]
    platform.judge(capture)
    platform.judge(capture)

    assert (work, stale(lake)) == ({"decoded": 30}, [])


def test_the_documented_analyzer_feeds_a_gate_a_feature_and_sql(platform, tmp_path, home, install, request):
    install(REDNESS, ANALYZER + GATE)
    isolation._CHILD.stop()  # it was started before the package was there
    request.addfinalizer(isolation._CHILD.stop)
    (home / "programs").mkdir(parents=True, exist_ok=True)
    (home / "programs/ego.yaml").write_text(example("extending.md", "yaml"))

    red = platform.ingest(turning_red(tmp_path / "red.mp4"), id="red")
    plain = platform.ingest(make.video(tmp_path / "plain.mp4"), id="plain")

    assert (red.disposition, "finger" in red.reason, plain.reason) == ("quarantine", True, None)
    assert [(s.origin, s.samples) for s in red.streams if s.name == "redness"] == [("estimate", 10)]
    rows = query.sql("SELECT frame, red FROM analyzer_redness WHERE capture = 'red'")
    assert rows["frame"].to_list() == list(range(0, 30, 3))
    assert rows["red"].to_numpy() * 255 == pytest.approx(8 * rows["frame"].to_numpy(), abs=4)
    view = CaptureRun(platform.lake, user_programs(), "red").view
    steps = pl.read_parquet(platform.lake.payload(view, "steps.parquet"))
    assert steps["observation.redness"].to_numpy()[:, 0] == pytest.approx(np.repeat(rows["red"], 3))
    assert view.result.features["observation.redness"].origin == "estimate"
    assert ("one_clock" in {check.name for check in plain.checks}, plain.unexported) == (False, ())


def test_an_analyzers_stream_lies_on_a_games_ticks_and_leaves_only_if_asked(platform, tmp_path, install, decode_here):
    install(REDNESS, ANALYZER)
    platform.program("game", analyzers=["redness"])

    state = platform.ingest(make.game_session(tmp_path / "s"))

    run = CaptureRun(platform.lake, user_programs(), state.id)
    stream, camera = run.timeline.streams["redness"], run.timeline.camera
    assert stream.times_ns.tolist() == camera.times_ns[stream.column("frame").astype(int)].tolist()
    assert (state.reason, "redness" in {*run.view.result.streams, *run.view.result.tables}) == (None, False)


def test_an_analyzers_stream_is_not_judged_as_a_topic_or_a_clock(platform, tmp_path, install, decode_here):
    pictures = [("/cam", n * 40 * MS, jpeg_image(n * 40 * MS, make.stamp(n))) for n in range(12)]
    bag = mcap(tmp_path / "a.mcap", pictures)
    install(REDNESS, ANALYZER)
    platform.program("teleop", analyzers=["redness"], export={"features": {"observation.red": {"stream": "redness"}}})

    state = platform.ingest(bag)

    assert {check.name for check in state.checks if check.stream == "redness"} == {"effective_rate", "longest_gap"}
    assert not any("redness" in check.message for check in state.checks if check.name == "one_clock")


def test_a_truncated_video_is_analyzed_on_a_machine_with_more_cores(
    platform, tmp_path, install, decode_here, monkeypatch
):
    cut = make.truncate(make.video(tmp_path / "a.mp4", container_options={"movflags": "faststart"}), 0.8)
    capture = platform.ingest(cut).id
    install(REDNESS, ANALYZER)
    platform.program(analyzers=["redness"])
    monkeypatch.setenv("EGODATA_CORES", "8")

    assert "redness:head" in analyzed(platform.judge(capture))


def test_a_release_rests_on_an_exported_analyzers_version_and_right(platform, lake, tmp_path, install, decode_here):
    def export(version):
        install(f"{REDNESS}\nRedness.version, Redness.right = {version}, 'annotate'\n", ANALYZER)
        platform.judge(capture)
        return platform.export(version=str(version)).result.plan.digest

    capture = platform.receive(make.video(tmp_path / "a.mp4", 8))
    platform.program(analyzers=["redness"], export={"tables": ["redness"]})
    assert export(1) != export(2)

    change = rights.decide(lake, "capture", capture, rights.make_decision("withdraw", "annotate", "Rae"), process_later)

    assert list(map(str, change.affected)) == ["ego@1", "ego@2"]


def test_an_analyzer_cannot_paint_on_the_decoders_picture(platform, tmp_path, install, decode_here):
    install(REDNESS.replace('"rgb24"', '"luma"').replace("red, green, blue =", "frame.pixels[:] = 0  #"), ANALYZER)
    platform.program(analyzers=["redness"])

    with pytest.raises(EgodataError, match="read-only"):
        platform.ingest(make.video(tmp_path / "a.mp4", 8))


def test_an_analyzer_that_raises_is_named_and_the_file_is_not_blamed(platform, tmp_path, install, decode_here):
    install(REDNESS.replace('{"red": (', '{"blue": ('), ANALYZER)
    platform.program(analyzers=["redness"])
    capture = platform.receive(make.video(tmp_path / "a.mp4", 8))

    with pytest.raises(EgodataError, match=r"analyzer `redness` failed at frame 0 .*`blue` is not among its columns"):
        platform.judge(capture)

    install(REDNESS, ANALYZER)
    assert platform.judge(capture).reason is None


def test_an_analyzer_waits_for_its_pinned_model(platform, lake, tmp_path, install, decode_here, egodata):
    weights = b"0.25"
    spec = example("extending.md", "python", 3).replace("SHA-256", hashlib.sha256(weights).hexdigest())
    with_model = """
class Tinted(Redness):
    models = (BESIDE_THE_CODE,)

    def process(self, frame):
        yield {"red": float(self.local_models["tint"].path.read_text())}
"""
    install(REDNESS + spec + with_model, ANALYZER.replace(":Redness", ":Tinted"))
    platform.program(analyzers=["redness"])

    def ran():
        return [str(check.disposition) for check in platform.judge(capture).checks if check.name == "analyzers_ran"]

    capture = platform.receive(make.video(tmp_path / "a.mp4", 8))
    (tmp_path / "site/tint.onnx").write_bytes(b"0.5")
    assert (ran(), stale(lake)) == (["unverified"], [])
    assert "not the pinned model" in egodata("models", "list", "tint", "--json", status=1).json[0]["problem"]

    (tmp_path / "site/tint.onnx").write_bytes(weights)
    assert stale(lake) == [capture]
    assert (ran(), stale(lake)) == (["accept"], [])
    assert query.table("analyzer_redness")["red"].unique().to_list() == [0.25]


def test_an_analyzer_does_not_see_a_capture_that_lacks_its_right(platform, tmp_path, install, decode_here):
    install(REDNESS + "\nRedness.right = 'annotate'\n", ANALYZER)
    platform.program(analyzers=["redness"])

    state = platform.ingest(make.video(tmp_path / "a.mp4", 8), allow=False)

    (check,) = (check for check in state.checks if check.name == "analyzers_ran")
    assert (check.disposition, "redness:head" in analyzed(state)) == ("unverified", False)


def test_a_program_that_lists_an_unknown_analyzer_is_refused(platform):
    platform.program(analyzers=["redness"])
    with pytest.raises(BadDataError, match="there is no analyzer 'redness'"):
        user_programs().get("ego")


def test_a_new_reader_makes_only_the_captures_with_its_files_stale(platform, lake, tmp_path, install):
    platform.ingest(make.video(tmp_path / "a.mp4", 8), id="plain")
    folder = make.capture_folder(tmp_path / "c", frames=8, first=50)
    (folder / "watch.beats").write_text("60\n61\n")
    platform.ingest(folder, id="with-beats")

    install(example("extending.md", "python"), READER)

    assert stale(lake) == ["with-beats"]


def test_the_documented_reader_of_video_gives_a_clip(platform, tmp_path, install, decode_here):
    install(example("extending.md", "python", 1), READER)
    rgb = np.random.default_rng(0).integers(0, 255, (8, 48, 64, 3), np.uint8)
    np.savez(tmp_path / "a.npz", time_ns=np.arange(8) * 10**9 // 30, rgb=rgb)

    state = platform.ingest(tmp_path / "a.npz")

    verdicts = {check.name: check.disposition for check in state.checks}
    assert (state.reason, len(state.episodes)) == (None, 1)
    assert (verdicts["colour"], verdicts["all_tracks_read"]) == ("accept", "accept")


@pytest.mark.parametrize(
    ("right", "wrong", "says"),
    [
        ('"time_ns"', '"t"', "reader `beats` gives the stream `pulse` a table with no column `time_ns`"),
        ('table="pulse', 'table="other', "the table other.parquet, but does not write it"),
        ("samples=len(beats)", "samples=9", "9 as its `samples`, but a table of 3 rows"),
        ("clock=", "clok=", "makes a Stream without `clock` and with the unknown field `clok`"),
        ('column("bpm")', 'column("rate")', "gate `human_pulse` of redness failed"),
    ],
)
def test_a_mistake_in_a_plugin_is_named_and_its_fix_needs_no_new_version(
    platform, tmp_path, install, decode_here, right, wrong, says
):
    code, entry_points = example("extending.md", "python"), READER + GATE
    install(code.replace(right, wrong), entry_points)
    (tmp_path / "a.beats").write_text("60\n61\n300\n")
    capture = platform.receive(tmp_path / "a.beats")

    with pytest.raises(EgodataError, match=says):
        platform.judge(capture)

    install(code.replace('float(pulse.column("bpm").max())', 'pulse.column("bpm").max().astype(int)'), entry_points)
    assert "Check the strap" in platform.judge(capture).reason
