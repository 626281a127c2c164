"""Tiny captures whose right verdict is known, and a quiet run of them."""

import hashlib
import random

import yaml

from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.lake import open_lake
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import pseudonyms
from egodata_assets.release.build import ReleaseBuild
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make

RELEASE = ReleaseName("tiny", "1.0.0")
_VERDICTS = ("accept", "repeat", "accept", "quarantine", "repair", "reject", *["accept"] * 14)


def programs(count):
    """With which a release of so many captures has from four to eight shards."""
    export = f"{{width: 128, height: 96, episodes_per_shard: {max(count // 8, 2)}}}"
    return {"tiny.yaml": f"extends: ego\nprivacy: {{redact: []}}\nexport: {export}\n"}


def plant(folder, count, seed):
    """Gives the verdict that each must get, by its id."""
    verdicts = [_VERDICTS[n % len(_VERDICTS)] for n in range(count)]
    (chance := random.Random(seed)).shuffle(verdicts)
    planted = {f"take-{n:03d}": verdict for n, verdict in enumerate(verdicts)}
    for n, (capture, verdict) in enumerate(planted.items()):
        video = make.video(folder / capture / "head.mp4", first=256 * (n % 256))
        if verdict == "repeat":
            make.truncate(video)
        elif verdict == "repair":
            make.set_display_matrix(video, -1, 0, 0, -1)
        elif verdict == "reject":
            video.write_text(f"These are the notes of {capture}, and no video.\n")
        sha256 = hashlib.sha256(video.read_bytes() + b"x" * (verdict == "quarantine")).hexdigest()
        manifest = {"id": capture, "program": RELEASE.program, "task": "Pack", "rights": "all"}
        manifest |= {"contributor": f"person-{chance.randrange(20)}"}
        manifest |= {"streams": {"head": {"path": video.name, "sha256": sha256}}}
        (video.parent / "capture.yaml").write_text(yaml.safe_dump(manifest))
    return planted


def quiet_digest(folders, location, pseudonym_key):
    """In one process, on a local lake, with no Dagster."""
    with open_lake(str(location)) as lake:
        lake.create(pseudonyms.KEY, pseudonym_key)
        for folder in folders:
            (arrival,) = discover.find(str(folder), lake.store.url()).arrivals
            assert CaptureRun(lake, user_programs(), receive(lake, arrival, Overrides(), "quiet").id).state
        return ReleaseBuild(lake, user_programs(), RELEASE, {}, []).planned.plan.digest
