"""Finishes a release's folder with what its proofs found: the card, the manifest, and last the checksums."""

import shutil
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from egodata_assets.core.documents import write_json
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.lake.lake import checksum_of, checksums_in
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.release import PinnedCapture, Seal
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.release import proofs, versions
from egodata_assets.release.delivery import evidence
from egodata_assets.release.delivery.card import write_card
from egodata_assets.release.folder import CHECKSUM_LIST, MANIFEST
from egodata_assets.release.versions import SEAL, Release, ReleaseName

VERSION = 1
CARD = "README.md"
_OF_THE_PLAN = {
    "program",
    "version",
    "digest",
    "layout",
    "commands",
    "notes",
    "use",
    "rights",
    "purpose",
    "claim",
    "split_by",
    "mixture",
    "labels",
}


def seal(lake: Lake, name: ReleaseName) -> Derived[Seal]:
    """Its files are made once and then copied in, so that builds which race or die still leave the same bytes."""
    release = versions.load(lake, name)
    if release.seal:
        return release.seal
    record = release.record
    step = Step(SEAL, VERSION, {"release": record.folder})
    sealed = lake.commit(proofs.place_of(record, SEAL), step, Seal, partial(_write, lake, release))
    for file in sorted(sealed.files, key=lambda file: file == CHECKSUM_LIST):
        lake.create(f"{record.folder}/{file}", lake.payload(sealed, file).read_bytes())
    return sealed


def _write(lake: Lake, release: Release, into: Path) -> Seal:
    contents, plan, found = release.record.result, release.record.result.plan, into / evidence.FOLDER
    for examination in release.examinations.values():
        for file in examination.files:
            (found / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(lake.payload(examination, file), found / file)
    write_json(found / "release_checks.json", release.checks)
    write_json(found / "unverified.json", _unverified(release))
    (into / CARD).write_text(write_card(release), encoding="utf-8")
    files = release.record.files | checksums_in(into)
    manifest = {
        **plan.model_dump(mode="json", include=_OF_THE_PLAN),
        "made_by": f"egodata {version('egodata')}",
        "spec": contents.spec,
        "exports": contents.exports,
        "failed_checks": [check.message for check in release.failures],
        "episodes": [plan.as_exported(episode) for episode in plan.episodes],
        "captures": [_as_exported(capture) for capture in plan.captures],
        "files": dict(sorted(files.items())),
    }
    write_json(into / MANIFEST, manifest)
    files[MANIFEST] = checksum_of(into / MANIFEST)
    listing = "".join(f"{files[name].sha256}  {name}\n" for name in sorted(files))
    (into / CHECKSUM_LIST).write_text(listing, encoding="utf-8")
    return Seal(files=len(files))


def _unverified(release: Release) -> dict[str, Any]:
    plan = release.record.result.plan
    return {
        "release": [check.message for check in release.checks if check.disposition is Disposition.UNVERIFIED],
        "checks": {each.public_id: each.unverified for each in plan.captures if each.unverified},
        "privacy": {
            each.public_id: kinds
            for each in plan.captures
            if (kinds := [*each.privacy.unverified, *each.privacy.waived])
        },
        "episodes_without_a_review": [each.id for each in plan.episodes if each.review is not Verdict.APPROVED],
    }


def _as_exported(capture: PinnedCapture) -> dict[str, object]:
    """Nothing that names a file, a person or a key in the lake."""
    shown = {"split", "group", "disposition", "repairs", "unverified", "settled", "pseudonyms", "grants", "provenance"}
    privacy = capture.privacy.model_dump(mode="json", include={"status", "unverified", "models", "reviews"})
    return {
        "id": capture.public_id,
        **capture.model_dump(mode="json", include=shown),
        "privacy": privacy | {"waived": list(capture.privacy.waived)},
    }
