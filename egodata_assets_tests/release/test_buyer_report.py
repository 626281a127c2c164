"""The page for a release's buyer: what it says, and all that must stay out of it."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from egodata_assets.capture import ledger
from egodata_assets.core.lake import open_lake, open_store
from egodata_assets.core.records.base import now
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.operations import drop
from egodata_assets.operations.edit_targets import choose
from egodata_assets.release import folder
from egodata_assets.release.delivery.buyer_report import wording
from egodata_assets.release.delivery.buyer_report.safe_text import SafeText, is_known_licence, is_technical
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform

# Each is planted in one place. None may reach the page.
SECRETS = (
    "Marisol Quenneville", "Tobiah Wrenfield", "c-4417", "Okonkwo", "zebulon", "Fjordgata", "SN77341", "Hildegard",
    "Perpetua", "Leopoldine", "Anselm", "Casimir", "ottoline", "Ingeborg", "Rosalind", "Bartholomew", "41.50", "srv",
    "Evander", "spilled", "payroll",
)  # fmt: skip


def pictures(page):
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) for data in re.findall('base64,([^"]+)', page)]


def text_of(page):
    return " ".join(re.sub(r"(?s)<style>.*</style>|<[^>]+>", " ", page).split())


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A release of three takes at 30 fps, beside three that it leaves out. Take N is stamped from 1000 N."""
    home = tmp_path_factory.mktemp("buyer")
    with open_lake(str(home / "lake")) as lake, pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(home))
        platform = Platform(lake, home)
        platform.program(
            privacy={"redact": []},
            split={
                "hold_out": ["contributor", "ingeborg_crew"],
                "shares": {"train": 0.5, "validation": 0, "test": 0.5},
            },
            creator=["Rosalind Achterberg"],
            license="Sold by Bartholomew for $41.50 an hour",
            limitations=["Evander's rig was loose."],
            export={"cameras": {"casimir_left": "head"}, "codec": "av1"},
        )

        def ingest(number, frames, task, **keys):
            video = make.video(home / f"srv/zebulon_{number}.mp4", frames, first=1000 * number)
            return platform.ingest(video, id=f"ottoline-{number}", task=task, **keys).id

        first = ingest(
            1, 60, "Fold towels", contributor="Marisol Quenneville", environment="Fjordgata 9", payroll="41.50"
        )
        ingest(2, 30, "Fold towels", contributor="c-4417", device="SN77341", outcome="success", ingeborg_crew="a")
        task = "Hand <b>it</b> to Tobiah, Perpetua or Anselm as in /srv/zebulon_1.mp4 for $41.50"
        third = ingest(3, 30, task, contributor="c-4417", ingeborg_crew="a")
        ingest(4, 30, "Hildegard's secret", contributor="Tobiah Wrenfield", allow=False)
        dropped = ingest(5, 30, "Fold towels", contributor="Okonkwo")
        platform.ingest(make.truncate(make.video(home / "srv/Hildegard.mp4", first=6000)))
        proposal = drop.propose_drops(lake, choose(lake, [dropped]))
        drop.apply_drops(lake, platform.judge_all, proposal, by="Leopoldine", why="Okonkwo spilled it")
        platform.label(first, [{"start_s": 0.5, "end_s": 1.5, "text": "Leopoldine folds"}], annotator="Perpetua")
        footage = platform.judge(third).footage
        with ledger.changing(lake, third):
            hidden = PrivacyDecision(
                action="hide", stream="head", footage=footage, by="Anselm", why="spilled", at=now()
            )
            lake.append(ledger.privacy_decisions(third), hidden)
        platform.judge(third)
        root = platform.folder(platform.build())
        yield root, (root / "report.html").read_text()


def test_the_report_has_no_name_id_path_cost_or_reason(planted):
    root, page = planted
    source = re.sub('base64,[^"]+', "", page).lower()

    assert [word for secret in SECRETS for word in secret.lower().split() if word in source] == []
    assert str(root.parent).lower() not in source
    assert re.findall("[0-9a-f]{12,}", source) == re.findall("Digest `(.+?)`", (root / "README.md").read_text())
    assert "Hand &lt;b&gt;it&lt;/b&gt; to [name], [name] or [name] as in [path] for [amount]" in page


@pytest.mark.parametrize(
    "says",
    [
        "4.0 s in 3 episodes, cut from 3 recordings",
        "Hours 0.0011 120 frames",
        "Fold towels 3.0 s",
        "People The largest share of the time is 50%. 2",
        "Places The largest share of the time is 50%. Not stated for 50%. 1",
        "Sessions Not stated",
        "Hands in view Not measured",
        "Sync Not measured",
        "Episodes with an outcome 1 of 3",
        "Episodes divided into steps 1 of 3",
        "Frames within a step 25%",
        "Faces Not looked for",
        "It lacks a right that this use needs 1 recording",
        "A person dropped it 1 episode",
        "It failed a check: complete_decoding 1 recording",
        "No reviewer has approved them. 3 of 3 episodes",
        "each format&#39;s loader not run",
    ],
)
def test_the_report_says_what_was_planted(planted, says):
    assert says in text_of(planted[1])


def test_sample_frames_are_of_released_takes_as_redacted(planted):
    shown = pictures(planted[1])

    takes = [None if picture.std() < 2 else make.read_stamp(picture) // 1000 for picture in shown]

    assert (len(shown), set(takes)) == (8, {1, 2, None})  # all of the third take is painted over


def test_the_report_needs_no_other_file_and_is_among_the_checksums(planted):
    root, page = planted
    assert not re.search(r"<script|url\(|@import|://", page)
    assert {link[:5] for link in re.findall('(?:src|href)="([^"]*)', page)} == {"data:"}
    assert "  report.html\n" in (root / "SHA256SUMS").read_text()
    assert folder.verify(open_store(str(root))).problems == []


def test_footage_that_was_not_redacted_is_not_shown_though_it_was_waived(platform, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4"))

    page = (platform.folder(platform.build()) / "report.html").read_text()

    assert pictures(page) == []
    assert "Faces Not redacted" in text_of(page)
    assert "tester" not in page


def test_erasure_leaves_no_copy_of_the_report(platform, egodata, tmp_path):
    platform.program(privacy={"redact": []})
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a")
    platform.build()
    assert list(platform.home.rglob("report.html"))

    egodata("erase", "--capture", "a", "--why", "asked", "--yes")

    assert list(platform.home.rglob("report.html")) == []


@pytest.mark.parametrize(
    "task",
    ["Pour 1/2 cup and/or stir", "Put 3 coins in the jar", "Wipe the kitchen table", "把杯子放好", "Dig up the root"],
)
def test_an_ordinary_task_is_left_as_it_is(lake, task):
    assert SafeText.of(lake, {"root", "Ana Ruiz"})(task) == task


def test_only_technical_names_and_plain_licences_are_shown():
    assert all(map(is_technical, ("observation.images.cam_high", "observation.hands.left.wrist", "camera2")))
    assert not any(map(is_technical, ("observation.images.ana_left", "cam_20240105", "камера")))
    assert all(map(is_known_licence, ("CC-BY-4.0", "apache-2.0", "MIT")))
    assert not is_known_licence("Proprietary, Ana Ruiz")


def test_each_sentence_about_a_check_is_for_a_gate_that_exists():
    assert wording._UNVERIFIED.keys() <= wording.rules().keys()
