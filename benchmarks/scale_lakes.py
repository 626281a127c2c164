"""Lakes of any size, cloned from four takes that really went through the inbox and the pipeline.

A clone has its own id, people, identity and pictures. It has the records that the catalog, a plan and a report
read, and no video.
"""

import hashlib
import io
import json
import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import ANNOTATIONS, Annotations
from egodata_assets.capture.fingerprints import FINGERPRINTS, FingerprintCounts, Fingerprints
from egodata_assets.capture.ingest import inbox
from egodata_assets.core import settings
from egodata_assets.core.lake import Step
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.labels import LabelBatch
from egodata_assets.core.records.release import Contents, History
from egodata_assets.core.records.release_decisions import Approval
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import View
from egodata_assets.labels.importing import Importer
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import plan_tables, versions
from egodata_assets_tests import factories as make

FPS, FRAMES, EPISODE_S = 10, 100, 0.9
PROGRAM = "extends: ego\nprivacy: {redact: []}\nexport: {width: 128, height: 96, fps: 10}\n"
LABELS = "start_s,end_s,text\n" + "".join(
    f"{n * EPISODE_S + 0.1:.1f},{n * EPISODE_S + 0.5:.1f},reach\n" for n in range(11)
)
USUAL = int(os.environ.get("SCALE_EPISODES", "10"))
EPISODES = {"plain": USUAL, "labelled": USUAL + 1, "unlicensed": USUAL, "truncated": 0}
PER_PERSON, PER_SESSION = 20, 5
NEW, COPIES = 100, 20  # the last captures of a lake came today, and the last of those are copies
_MODEL = "zzzzzz"  # stands where a clone has its number


def name_of(number):
    return f"k{number:06d}"


def kind_of(number):
    return {7: "truncated", 13: "unlicensed"}.get(number % 100, "labelled" if number % 10 == 1 else "plain")


def person_of(number, size):
    """Whoever sends a copy has sent nothing else, so that nothing but the search ties it to its original."""
    return number if number >= size - COPIES else number // PER_PERSON


@cache
def originals(size):
    """By its copy. They are spread over the lake."""
    return {size - 1 - n: (size - NEW) * n // COPIES // 10 * 10 for n in range(min(COPIES, (size - NEW) // 10))}


def pictures_of(number):
    """A camera that wanders over a scene of its own."""
    chance = np.random.default_rng(number)
    scene = chance.integers(30, 220, (12, 12)).repeat(4, 0).repeat(4, 1)
    scene = sum(np.roll(scene, shift, (0, 1)) for shift in ((0, 0), (0, 2), (2, 0), (2, 2))) // 4
    turns = chance.uniform(0.03, 0.12, (2, 1)) * np.arange(FRAMES) + chance.uniform(0, 7, (2, 1))
    down, across = (16 + 15 * np.sin(turns)).astype(int)
    return np.lib.stride_tricks.sliding_window_view(scene.astype(np.uint8), (16, 16))[down, across]


def prints_of(number, size):
    """A copy is trimmed, brightened and noisy, and every other one is mirrored."""
    if (original := originals(size).get(number)) is None:
        pictures = pictures_of(number)
    else:
        pictures = pictures_of(original)[13:, :, :: 1 if number % 2 else -1]
        pictures = (pictures + np.random.default_rng(number).normal(12, 1, pictures.shape)).astype(np.uint8)
    return Fingerprints(np.arange(len(pictures)) / FPS, pictures, np.zeros(0, np.uint64))


def upload(folder, name, person, kind="plain", seed=0):
    scene = np.random.default_rng(seed).integers(30, 220, (12, 64, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    bounds = [(round(n * EPISODE_S, 1), round((n + 1) * EPISODE_S, 1)) for n in range(EPISODES[kind] or USUAL)]
    manifest = {
        "id": name,
        "task": "Pack the backpack",
        "contributor": f"person-{person}",
        "session": f"day-{person}",
        "environment": f"room-{person}",
        "rights": [] if kind == "unlicensed" else list(map(str, Right)),
        "episodes": [{"start_s": start, "end_s": end, "outcome": "success"} for start, end in bounds],
    }
    make.capture_folder(folder, manifest, frames=FRAMES, fps=FPS, draw=lambda n: scene[:, 2 * n : 2 * n + 128].copy())
    if kind == "truncated":
        make.truncate(folder / "take.mp4")
    for path in folder.iterdir():
        os.utime(path, (0, 0))


@dataclass(frozen=True)
class Model:
    name: str
    hashes: tuple[str, ...]  # that no two captures share
    records: dict[str, str]  # by key
    prints: str | None

    @classmethod
    def processed(cls, lake, kind):
        seed = list(EPISODES).index(kind)
        name, root = f"{seed}{_MODEL}", Path(lake.store.url())
        upload(root / inbox.INBOX / name, name, _MODEL, kind, seed)
        inbox.take(lake, *inbox.scan_inbox(lake).ready)
        state = CaptureRun(lake, user_programs(), name).state
        if kind == "labelled":
            Importer(lake, user_programs(), "lead").take("labels.csv", LABELS.encode(), name)
            state = CaptureRun(lake, user_programs(), name).state
        assert len(state.episodes) == EPISODES[kind], state.reason
        folders = (ledger.revisions(name), ledger.states(name), f"decisions/captures/{name}")
        kinds = zip(folders, (Revision, CaptureState, LabelBatch), strict=True)
        records = {e.key: lake.require(e.key, kind) for folder, kind in kinds for e in lake.store.list(folder)}
        steps = {"view": View, ANNOTATIONS: Annotations, FINGERPRINTS: FingerprintCounts}
        records |= {key: lake.pinned(key, kind) for step, kind in steps.items() if (key := state.records.get(step))}
        texts, prints = {key: each.model_dump_json() for key, each in records.items()}, state.records.get(FINGERPRINTS)
        for folder in (*folders, f"{inbox.INBOX}/{name}", f"state/_changed/{name}", inbox.RECEIPTS):
            shutil.rmtree(root / folder, ignore_errors=True)
        return cls(name, tuple(filter(None, (state.identity, state.footage))), texts, prints)

    def clone_into(self, root, number, size):
        """Gives its prints, if it has any, and their key."""
        name, person = name_of(number), person_of(number, size)
        changes = {
            self.name: name,
            f'"folder":"working/{name}': f'"folder":"working/{self.name}',  # the payloads stay the model's
            f"person-{_MODEL}": f"person-{person:06d}",
            f"room-{_MODEL}": f"room-{person:06d}",
            f"day-{_MODEL}": f"day-{person:06d}-{number // PER_SESSION:06d}",
            ledger.contributor_rights(f"person-{_MODEL}"): ledger.contributor_rights(f"person-{person:06d}"),
            **{each: hashlib.sha256(f"{each}{number}".encode()).hexdigest() for each in self.hashes},
        }
        for key, text in (each for each in self.records.items() if each[0] != self.prints):
            for old, new in changes.items():
                text = text.replace(old, new)
            write(f"{root}/{key.replace(self.name, name)}", text.encode())
        if not self.prints:
            return None
        prints, data, key = prints_of(number, size), io.BytesIO(), self.prints.replace(self.name, name)
        np.savez(data, times_s=prints.times_s, runs=prints.runs, pictures=prints.pictures)
        record = json.loads(self.records[self.prints].replace(self.name, name))
        checksum = {"sha256": hashlib.sha256(data.getvalue()).hexdigest(), "size_bytes": data.tell()}
        record |= {"folder": key.rpartition("/")[0], "files": {"prints.npz": checksum}}
        write(f"{root}/{key}", json.dumps(record).encode())
        write(f"{root}/{record['folder']}/prints.npz", data.getvalue())
        return key, prints


def write(name, data):
    try:
        (path := Path(name)).write_bytes(data)
    except FileNotFoundError:
        path.parent.mkdir(parents=True)
        path.write_bytes(data)


def processed_models(lake):
    settings.programs_folder().mkdir(parents=True, exist_ok=True)
    (settings.programs_folder() / "ego.yaml").write_text(PROGRAM)
    with patch("os.fsync"):
        return {kind: Model.processed(lake, kind) for kind in EPISODES}


def clones(lake, size):
    """Fills an empty lake, and yields the id, the key and the prints of each capture that has any."""
    models = processed_models(lake)
    for number in range(size):
        if printed := models[kind_of(number)].clone_into(lake.store.url(), number, size):
            yield name_of(number), *printed


def approve_without_exports(lake, planned):
    plan = plan_tables.stored(lake, planned.plan)
    name = versions.ReleaseName(plan.program, plan.version)
    contents = Contents(plan=plan, spec={}, written={}, leakage=planned.leakage, history=History(), limitations=())
    record = lake.commit(name.record, Step("release", 1, {"plan": plan.digest}), Contents, lambda _: contents)
    versions.save_outline(lake, record)
    about = {"digest": plan.digest, "checksum_list_sha256": "", "release": record.folder, "evidence": ()}
    lake.create(name.approval, Approval(by="Robin", at=now(), **about))
