"""Subtitles as people save them, and a format that another package adds."""

import pytest

from egodata_assets.sources.labels import holds_labels, read_labels
from egodata_assets.sources.labels.formats import label_formats
from egodata_assets_tests import factories as make
from egodata_assets_tests.test_docs import example

SRT = "1\n00:00:00,500 --> 00:00:01,000\n<i>put</i> <cup>\non {tray} 2\n\n2\n00:00:01,000 --> 00:00:02,250\n3\n"
VTT = """WEBVTT - take 1

NOTE by hand

first
00:00.500 --> 00:01.000 align:start
<i>put</i> &lt;cup&gt;
on {tray} 2

NOTE unsure

2
00:00:01.000 --> 00:00:02.25
3
"""


@pytest.mark.parametrize(
    "text",
    [SRT, SRT.replace("\n\n", "\n"), SRT.replace("\n", "\n\n"), SRT.replace(",", "."), SRT[2:], f"\n{SRT}", VTT],
)
def test_subtitles_read_the_same_however_they_are_laid_out(text):
    labels = read_labels("a.txt" if text[0] in "1W" else "a.srt", text.encode())
    cues = [(draft.start, draft.end, draft.fields["text"]) for draft in labels.drafts]
    assert (cues, labels.faults) == ([(0.5, 1, "put <cup> on {tray} 2"), (1, 2.25, "3")], [])


def test_a_cue_with_no_text_is_counted():
    labels = read_labels("a.vtt", VTT.replace("first", "00:00.100 --> 00:00.200\n\nfirst").encode())
    assert (len(labels.drafts), labels.faults, labels.remarks) == (2, [], ["a.vtt: passed over 1 cue with no text."])


@pytest.fixture
def audacity_format(tmp_path, monkeypatch):
    (metadata := tmp_path / "site/audacity-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: audacity\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[egodata.label_formats]\naudacity = audacity_labels:FORMAT\n")
    (tmp_path / "site/audacity_labels.py").write_text(example("extending.md", "python", 4))
    monkeypatch.syspath_prepend(tmp_path / "site")
    label_formats.cache_clear()
    yield
    label_formats.cache_clear()


def test_the_format_in_the_docs_imports_labels_and_names_a_bad_line(audacity_format, platform, tmp_path):
    platform.ingest(make.capture_folder(tmp_path / "k1", {"id": "k1", "rights": ["record", "annotate"]}))
    text = "0.100000\t0.400000\topen zip\n0.500000\n"

    imported = platform.label("k1", text, name="k1.txt")

    assert [(label.text, label.start_ns, label.method.name) for label in platform.labels("k1")] == [
        ("open zip", 100_000_000, "Audacity")
    ]
    assert imported.faults == ["k1.txt, line 2: it is not laid out as Audacity is. Export it again."]
    assert holds_labels("k1.txt", text.encode())
