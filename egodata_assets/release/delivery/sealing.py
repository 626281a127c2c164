"""Completes a release's folder after its proofs: their results, the card, the report, the manifest and checksums."""

import shutil
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from egodata_assets.core.documents import write_json
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.lake.checksums import checksum_of, checksums_in
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.release import PinnedCapture, Seal
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.release import proofs, versions
from egodata_assets.release.delivery import buyer_report, evidence
from egodata_assets.release.delivery.card import render_card
from egodata_assets.release.folder import BUYER_REPORT, CHECKSUM_LIST, MANIFEST
from egodata_assets.release.versions import SEAL, Release, ReleaseName

VERSION = 1
CARD = "README.md"
_PLAN_FIELDS = {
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
    "credits",
    "labels",
}


def seal(lake: Lake, name: ReleaseName) -> Derived[Seal]:
    """Add the proof results, card, report, manifest and checksum list to a version's folder.

    They are generated once and then copied in, so builds that race or crash still leave the same bytes.
    """
    release = versions.load(lake, name)
    if release.seal:
        return release.seal
    record = release.record
    step = Step(SEAL, VERSION, {"release": record.folder})
    sealed = lake.commit(proofs.record_key(record, SEAL), step, Seal, partial(_write_final_files, lake, release))
    for file in sorted(sealed.files, key=lambda file: file == CHECKSUM_LIST):
        lake.create(f"{record.folder}/{file}", lake.payload(sealed, file).read_bytes())
    return sealed


def _write_final_files(lake: Lake, release: Release, into: Path) -> Seal:
    contents, plan, evidence_folder = release.record.result, release.record.result.plan, into / evidence.FOLDER
    for examination in release.proof_results.values():
        for file in examination.files:
            (evidence_folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(lake.payload(examination, file), evidence_folder / file)
    write_json(evidence_folder / "release_checks.json", release.checks)
    write_json(evidence_folder / "unverified.json", _unverified(release))
    (into / CARD).write_text(render_card(release), encoding="utf-8")
    report = buyer_report.render_report(lake, release)
    (into / BUYER_REPORT).write_text(report, encoding="utf-8", errors="replace")
    files = release.record.files | checksums_in(into)
    manifest = {
        **plan.model_dump(mode="json", include=_PLAN_FIELDS),
        "made_by": f"egodata {version('egodata')}",
        "spec": contents.spec,
        "exports": contents.exports,
        "failed_checks": [check.message for check in release.failures],
        "episodes": [plan.as_exported(episode) for episode in plan.episodes],
        "captures": [_manifest_entry(capture) for capture in plan.captures],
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
        "checks": {capture.public_id: capture.unverified for capture in plan.captures if capture.unverified},
        "privacy": {
            capture.public_id: kinds
            for capture in plan.captures
            if (kinds := [*capture.privacy.unverified, *capture.privacy.waived])
        },
        "episodes_without_a_review": [
            episode.id for episode in plan.episodes if episode.review is not Verdict.APPROVED
        ],
    }


def _manifest_entry(capture: PinnedCapture) -> dict[str, object]:
    """Return a capture's entry in the manifest, which names no file, person or lake key."""
    fields = {"split", "group", "disposition", "repairs", "unverified", "settled", "pseudonyms", "grants", "provenance"}
    privacy = capture.privacy.model_dump(mode="json", include={"status", "unverified", "models", "reviews"})
    return {
        "id": capture.public_id,
        **capture.model_dump(mode="json", include=fields),
        "privacy": privacy | {"waived": list(capture.privacy.waived)},
    }
