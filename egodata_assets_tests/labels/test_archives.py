"""Label files in ZIPs, as CVAT writes them and as people zip them again."""

import io
import re
import zipfile

import pytest

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.errors import BadDataError
from egodata_assets.sources.labels import archives, holds_labels, read_labels

APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X"
TASK = """<task><id>{id}</id><size>{size}</size><subset>{subset}</subset><start_frame>0</start_frame>
<original_size><width>128</width><height>96</height></original_size><source>{video}</source></task>"""
TRACK = """<track id="0" label="{label}" task_id="{id}">
<box frame="{frame}" outside="0" xtl="1" ytl="1" xbr="9" ybr="9"/></track>"""


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return saved.getvalue()


def export(number, video, label, frame=3):
    task = TASK.format(id=number, size=30, subset="", video=video)
    return f"<annotations><meta>{task}</meta>{TRACK.format(id=number, label=label, frame=frame)}</annotations>"


PACKINGS = {
    "in a folder": lambda xml: zipped({"task 5/": "", "task 5/annotations.xml": xml}),
    "by macOS": lambda xml: zipped({"__MACOSX/t/._annotations.xml": APPLE_DOUBLE, "t/annotations.xml": xml}),
    "by PowerShell": lambda xml: zipped({"t\\Annotations.XML": xml}),
    "twice": lambda xml: zipped({"out/task.zip": zipped({"annotations.xml": xml})}),
    "twice, stored": lambda xml: zipped({"task.zip": zipped({"annotations.xml": xml})}, zipfile.ZIP_STORED),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_an_export_that_was_zipped_again_reads_as_its_xml(samples, packing):
    xml = (samples / "labels/cvat_video.xml").read_bytes()
    found = read_labels("a.zip", data := PACKINGS[packing](xml))
    assert (found.drafts, found.faults, len(found.drafts)) == (read_labels("a.xml", xml).drafts, [], 3)
    assert holds_labels("a.zip", data)


def test_a_zip_at_the_top_of_the_inbox_is_taken_for_labels(lake, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLE_S", 0)
    for name, pack in PACKINGS.items():
        lake.create(f"inbox/{name}.zip", pack(export(1, "a.mp4", "cup")))
    frames = {f"t/images/frame_{number:06d}.PNG": "x" for number in range(12)}
    lake.create("inbox/with frames.zip", zipped({"t/annotations.xml": export(1, "a.mp4", "cup"), **frames}))

    survey = inbox.scan_inbox(lake)

    assert (len(survey.labels), survey.ready, survey.waiting) == (len(PACKINGS) + 1, [], {})


def test_a_zip_without_labels_is_not_taken_for_them():
    data = zipped({"notes/readme.txt": "Shot on Monday.", "a.png": "x"})
    assert not holds_labels("a.zip", data)
    with pytest.raises(BadDataError, match=r"no label file.*a\.png, notes/readme\.txt"):
        read_labels("a.zip", data)


def test_each_file_of_a_zip_goes_to_its_own_capture_or_is_named(platform, take):
    take("k1", 1), take("k2", 1)
    files = {
        "a.zip": zipped({"annotations.xml": export(1, "k1.mp4", "cup"), "images/frame_000000.PNG": "x"}),
        "b/annotations.xml": export(2, "k1.mp4", "lid"),
        "c/annotations.xml": export(3, "k2.mp4", "pan"),
        "d/annotations.xml": export(4, "lost.mp4", "pot"),
        "k2/moments.csv": "start_s,text\n0.5,slip\n",
        "broken.xml": "<annotations>",
    }

    first, again = (platform.label(None, zipped(files), "week.zip") for _ in range(2))
    chosen = platform.label("k1", zipped(files), "week.zip")

    texts = [sorted(label.text for label in platform.labels(capture)) for capture in ("k1", "k2")]
    assert texts == [["cup", "lid"], ["pan", "slip"]]
    assert [[tally.added for tally in each.captures.values()] for each in (first, again)] == [[2, 2], [0, 0]]
    assert [fault.split(",")[0] for fault in first.faults] == ["week.zip/d/annotations.xml", "week.zip/broken.xml"]
    assert first.file.remarks == ["week.zip: passed over 1 file with no labels: a.zip/images/frame_000000.PNG."]
    assert list(chosen.captures) == ["k1"]


def test_a_projects_frames_count_on_through_the_tasks_of_a_subset():
    """As `ProjectData.abs_frame_id` in CVAT numbers them."""
    tasks = [(1, 30, "test", 3), (2, 20, "test", 34), (3, 20, "train", 5), (4, 20, "train", 6)]
    meta = "".join(TASK.format(id=n, size=size, subset=subset, video=f"{n}.mp4") for n, size, subset, _ in tasks)
    tracks = "".join(TRACK.format(id=n, label="cup", frame=frame) for n, _, _, frame in tasks)
    xml = f"<annotations><meta><project><id>9</id><tasks>{meta}</tasks></project></meta>{tracks}</annotations>"

    found = read_labels("a.xml", xml.encode())

    assert [(each.video, each.start.number) for each in found.drafts] == [("1.mp4", 3), ("2.mp4", 4), ("3.mp4", 5)]
    assert ["outside its task" in fault for fault in found.faults] == [True]


def test_a_zip_past_a_limit_is_refused(monkeypatch):
    nested = export(1, "a.mp4", "cup")
    for name in ("annotations.xml", *["a.zip"] * archives.MOST_LEVELS):
        nested = zipped({name: nested})
    with pytest.raises(BadDataError, match="more than 4 deep"):
        read_labels("a.zip", nested)
    monkeypatch.setattr(archives, "MOST_BYTES", 1000)
    with pytest.raises(BadDataError, match="unpacks to more than"):
        read_labels("a.zip", zipped({"a.xml": " " * 600, "b.zip": zipped({"b.xml": " " * 600})}))


def test_a_damaged_file_of_a_zip_stops_no_other():
    data = zipped({"a.xml": export(1, "a.mp4", "cup"), "b.xml": export(2, "b.mp4", "pan")}, zipfile.ZIP_STORED)
    found = read_labels("a.zip", data.replace(b"cup", b"cop"))
    assert [each.fields["text"] for each in found.drafts] == ["pan"]
    assert found.faults == ["a.zip/a.xml: it is damaged. Zip it again."]


def test_every_attribute_of_a_track_is_kept_or_named():
    xml = export(1, "a.mp4", "cup").replace(
        'task_id="1">', 'group_id="7" hue="red"><attribute name="full">yes</attribute>'
    )
    xml = xml.replace("<box", '<box z_order="2"').replace("</annotations>", '<tag label="night"/></annotations>')

    found = read_labels("a.xml", xml.encode())

    (draft,) = found.drafts
    assert draft.fields["attributes"] == {"full": "yes", "group_id": "7"}
    assert draft.outlines[0].fields["attributes"] == {"z_order": "2"}
    assert re.findall("`(.*?)`", " ".join(found.remarks)) == ["tag", "hue"]
