"""A release's folder: sealing it with a manifest and checksums, and verifying it with nothing else at hand."""

import hashlib
import json
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Store
from egodata_assets.core.lake.lake import checksum_of, checksums_in
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Contents, PinnedCapture
from egodata_assets.release.card import write_card

CHECKSUM_LIST = "SHA256SUMS"
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Verification:
    files: int
    problems: list[str]
    checksum_list_sha256: str


def seal(folder: Path, contents: Contents, program: Program) -> None:
    plan = contents.plan
    (folder / "README.md").write_text(write_card(plan, program, contents.leakage), encoding="utf-8")
    files = checksums_in(folder)
    manifest = {
        **plan.model_dump(
            mode="json",
            include={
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
                "labels",
            },
        ),
        "made_by": f"egodata {version('egodata')}",
        "spec": program.model_dump(mode="json"),
        "exports": contents.exports,
        "episodes": [plan.as_exported(episode).model_dump(mode="json") for episode in plan.episodes],
        "captures": [_as_exported(capture) for capture in plan.captures],
        "files": {name: checksum.model_dump() for name, checksum in files.items()},
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    files[MANIFEST] = checksum_of(folder / MANIFEST)
    (folder / CHECKSUM_LIST).write_text(
        "".join(f"{files[name].sha256}  {name}\n" for name in sorted(files)), encoding="utf-8"
    )


def _as_exported(capture: PinnedCapture) -> dict[str, object]:
    """Nothing that names a file, a person or a key in the lake."""
    shown = {"split", "group", "disposition", "repairs", "unverified", "settled", "pseudonyms", "grants"}
    privacy = capture.privacy.model_dump(mode="json", include={"status", "unverified", "models", "reviews"})
    return {
        "id": capture.public_id,
        **capture.model_dump(mode="json", include=shown),
        "privacy": privacy | {"waived": list(capture.privacy.waived)},
    }


def verify(store: Store, folder: str = "") -> Verification:
    prefix = f"{folder}/" if folder else ""
    listing = store.read(prefix + CHECKSUM_LIST)
    if listing is None:
        raise EgodataError(f"{store.url(folder)} has no {CHECKSUM_LIST}. Give the `path` that `release build` printed.")
    expected, problems = {}, []
    for number, line in enumerate(listing.decode(errors="replace").splitlines(), start=1):
        if match := re.fullmatch(r"([0-9a-f]{64})  (.+)", line):
            expected[match[2]] = match[1]
        else:
            problems.append(f"{CHECKSUM_LIST}, line {number}: not a checksum and a path")
    present = {entry.key.removeprefix(prefix): entry for entry in store.list(folder)}
    with progress.task("Verifying", sum(entry.size_bytes for entry in present.values())) as advance:
        for name, sha256 in expected.items():
            if name not in present:
                problems.append(f"{name}: missing")
                continue
            hasher = hashlib.sha256()
            for chunk in store.chunks(prefix + name):
                hasher.update(chunk)
                advance(len(chunk))
            if hasher.hexdigest() != sha256:
                problems.append(f"{name}: changed; its checksum is not the listed one")
    # An added file matters: the loader reads every Parquet file that it finds.
    added = [name for name in present if name not in (*expected, CHECKSUM_LIST) and Path(name).name != ".DS_Store"]
    problems += [f"{name}: not part of the release" for name in added]
    if not problems:
        problems += _against_the_manifest(store.read(prefix + MANIFEST), expected)
    return Verification(len(expected), problems, hashlib.sha256(listing).hexdigest())


def _against_the_manifest(data: bytes | None, expected: dict[str, str]) -> list[str]:
    try:
        listed = {name: checksum["sha256"] for name, checksum in json.loads(data or b"")["files"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        return [f"{MANIFEST}: missing, or not a release's manifest"]
    differing = (name for name in sorted({*listed, *expected} - {MANIFEST}) if listed.get(name) != expected.get(name))
    return [f"{name}: {MANIFEST} and {CHECKSUM_LIST} disagree about it" for name in differing]
