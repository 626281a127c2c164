"""What a model that names or searches footage may see, and the image-text model that does both."""

import numpy as np
import pytest

from benchmarks.redaction import frames_of
from egodata_assets.core.models.image_text import image_text_model
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.time import to_ns
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.handoff import RefusedError
from egodata_assets.pipeline.redacted_frames import redacted_frames
from egodata_assets.pipeline.run import user_programs
from egodata_assets_tests import factories as make

pytestmark = pytest.mark.usefixtures("without_runs")


def frames_at(lake, times_s, **options):
    backlog = staleness.backlog(lake, user_programs())
    return list(redacted_frames(lake, user_programs(), backlog, "k1", map(to_ns, times_s), **options))


def test_a_model_sees_nothing_that_was_hidden_or_cut(platform, egodata, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 160, "height": 96})
    platform.ingest(make.video(tmp_path / "take.mp4", first=1000), id="k1")
    egodata("privacy", "hide", "k1", "--during", "0.2:0.3", "--why", "a letter")
    egodata("privacy", "cut", "k1", "--during", "0.5:0.7", "--why", "a name")

    plain, hidden, last = frames_at(platform.lake, [1.0, 0.1, 0.1, 0.2, 0.6, 7, -1])

    assert (make.read_stamp(plain.rgb), make.read_stamp(last.rgb), plain.rgb.shape) == (1003, 1029, (96, 128, 3))
    assert np.ptp(hidden.rgb) < 10


def test_a_model_sees_nothing_while_the_redaction_is_unverified(platform, tmp_path):
    platform.program(export={"width": 128, "height": 96})
    platform.ingest(make.video(tmp_path / "take.mp4"), id="k1")
    with pytest.raises(RefusedError, match="faces check is unverified"):
        frames_at(platform.lake, [0])


def test_a_model_sees_nothing_without_the_right_that_is_needed(platform, egodata, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    platform.ingest(make.video(tmp_path / "take.mp4"), id="k1")
    egodata("rights", "withdraw", "--capture", "k1", "vendor_access", "--why", "asked")
    assert len(frames_at(platform.lake, [0])) == 1
    with pytest.raises(RefusedError, match="vendor_access was withdrawn"):
        frames_at(platform.lake, [0], needed=[Right.VENDOR_ACCESS])


def test_siglip_matches_real_pictures_with_their_descriptions(with_models, samples):
    model = image_text_model()
    videos = ("headworn/faces.mp4", "screen/long_gaps.mkv")
    pictures = model.embed_pictures(next(iter(frames_of(samples / video))) for video in videos)
    texts = model.embed_texts(["a photo of people in a room", "a screenshot of a computer"])
    assert model.logits(pictures, texts).argmax(axis=1).tolist() == [0, 1]
    assert np.allclose(np.linalg.norm([*pictures, *texts], axis=1), 1)
