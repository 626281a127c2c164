import json
from fractions import Fraction

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.base import is_name, slug
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.core.records.time import as_rate
from egodata_assets.pipeline.run import user_programs

FULL = """\
id: kitchen-0007
task: Pack the café's backpack
contributor: 007
environment: no
device: hero8-01
mount: head
firmware: 1.10
objects: [backpack, bottle]
protocol_version: 2.0
attempt: 3
stop_reason: battery
events: [{kind: remount, at_s: 4.5}]
site: Lyon
"""


def stated(text, name="capture.yaml"):
    return read_manifests({name: text if isinstance(text, bytes) else text.encode()})


def test_text_is_never_coerced_and_a_teams_own_keys_are_kept():
    found = stated(FULL)
    assert found.faults == ()
    assert (
        found.manifest.plain().items()
        >= {
            "contributor": "007",
            "environment": "no",
            "firmware": "1.10",
            "protocol_version": "2.0",
            "attempt": "3",
            "site": "Lyon",
        }.items()
    )
    assert (found.manifest.events[0].kind, found.manifest.objects) == ("remount", ("backpack", "bottle"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_manifest_saved_on_windows_reads_the_same(encoding):
    assert stated(FULL.replace("\n", "\r\n").encode(encoding)) == stated(FULL)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("task: a\ncontributer: x\n", "line 2: `contributer` is not a known key. The nearest is `contributor`"),
        ("task: a\ntask: b\n", "line 2: `task` is given twice"),
        ("task: a\nrights: [record\nid: x\n", "line 3: not valid YAML"),
        ("id: ../x\n", "line 1: `id` is '../x', which cannot be a name"),
        ("rights: [record, delivr]\n", "The nearest is `deliver`"),
        (
            "streams:\n  head:\n    path: a.mp4\n    sha265: ab\n",
            "line 4: `streams.head.sha265` is not a known key. The nearest is `sha256`",
        ),
        ("streams:\n  head: {path: ../a.mp4}\n", "outside the capture"),
        ("streams:\n  head: /a.mp4\n", "outside the capture"),
        ("episodes:\n  - {start_s: 1, end_s: 2}\n  - {start_s: 3, end_s: 2}\n", "line 3: `episodes.1` ends at 2 s"),
        ("episodes:\n  - {start_s: 0, end_s: .nan}\n", "line 2: `episodes.0.end_s`"),
        ("- a\n- b\n", "must hold keys"),
        ("a: &a [*a]\n", "not readable YAML"),
    ],
)
def test_a_fault_in_a_manifest_gets_its_line_and_cause(text, expected):
    (fault,) = stated(text).faults
    assert fault.startswith("capture.yaml")
    assert expected in fault


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["path", "start_s", "end_s", "head", "fps", "tick_hz", "kind"]), inner, max_size=3
        )
    ),
    max_leaves=8,
)


@given(
    st.dictionaries(
        st.sampled_from([*Manifest.model_fields, "video", "actions", "tick_hz", "master_clock", "x"]), _VALUES
    )
)
def test_any_manifest_is_read_or_faulted_and_what_is_read_can_be_stored(values):
    for found in (stated(yaml.safe_dump(values)), stated(json.dumps(values), "session.json")):
        assert Manifest.model_validate_json(found.manifest.model_dump_json()) == found.manifest


@given(st.binary(max_size=60), st.sampled_from(["capture.yaml", "capture.json", "session.json"]))
def test_any_bytes_give_faults_that_name_the_file(data, name):
    assert all(fault.startswith(name) for fault in stated(data, name).faults)


@given(st.text())
def test_any_file_name_gives_a_safe_id(name):
    assert is_name(f"{slug(name)}-0123abcd")


@pytest.mark.parametrize(
    ("written", "rate"),
    [
        ("30", 30),
        (30.0, 30),
        ("29.97", Fraction(30000, 1001)),
        ("23.976", Fraction(24000, 1001)),
        ("60000/1001", Fraction(60000, 1001)),
        ("12.5", Fraction(25, 2)),
    ],
)
def test_rates_are_fractions(written, rate):
    assert as_rate(written) == rate


@pytest.mark.parametrize("name", ["ego", "hands", "handheld", "teleop", "tracking", "game"])
def test_a_built_in_program_needs_two_frames_and_three_rights(name):
    program = user_programs().get(name)
    assert (program.thresholds.min_frames, program.thresholds.min_duration_s) == (2, 0)
    assert set(program.rights) == {"record", "retain", "deliver"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("task: x\nthreshholds: {}\n", "line 2: `threshholds` is not a known key. The nearest is `thresholds`"),
        (
            "thresholds:\n  min_frames: 2\n  gaps_s: 1\n",
            "line 3: `thresholds.gaps_s` is not a known key. The nearest is `gap_s`",
        ),
        (
            "streams:\n  main:\n    rate: 30\n",
            "line 3: `streams.main.rate` is not a known key. The nearest is `rate_hz`",
        ),
        (
            "required_checks:\n  - episode_bound\n",
            "line 2: there is no check 'episode_bound'. The nearest is `episode_bounds`",
        ),
        ("split:\n  hold_out: [contributer]\n", "line 2: `split.hold_out.0` is 'contributer'"),
        ("split:\n  shares: {train: 0.9}\n", "add up to 1.1"),
        ("export: {width: 641, height: 480}\n", "multiple of 2"),
    ],
)
def test_a_typo_in_a_program_gets_the_line_and_the_nearest_key(home, text, expected):
    (home / "programs").mkdir(parents=True)
    (home / "programs/mine.yaml").write_text(text)
    with pytest.raises(BadDataError) as error:
        user_programs().get("mine")
    assert "mine.yaml" in str(error.value)
    assert expected in str(error.value)
