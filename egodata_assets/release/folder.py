"""Verifies a release's folder from its own checksums, without a lake."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake.store import Source

CHECKSUM_LIST = "SHA256SUMS"
BUYER_REPORT = "report.html"
MANIFEST = "manifest.json"
FINDER_FILE = ".DS_Store"  # macOS creates one in any folder that is opened


@dataclass(frozen=True)
class Verification:
    """The result of verifying a release's folder."""

    files: int
    problems: list[str]
    checksum_list_sha256: str
    failed_checks: list[str]  # of its proof, as its manifest records them

    def differences_from(self, checksum_list_sha256: str) -> list[str]:
        """Return how the folder differs from the one that was sealed with this checksum list."""
        if self.problems:
            return self.problems
        return [] if self.checksum_list_sha256 == checksum_list_sha256 else [f"{CHECKSUM_LIST} was rewritten"]


def verify(store: Source, folder: str = "") -> Verification:
    """Check that every listed file is present and unchanged, that none was added, and that the manifest agrees."""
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
    unlisted = (name for name in present if name not in expected and name != CHECKSUM_LIST)
    added = [name for name in unlisted if Path(name).name != FINDER_FILE]
    problems += [f"{name}: not part of the release" for name in added]
    failed: list[str] = []
    if not problems:
        problems, failed = _compare_with_manifest(store.read(prefix + MANIFEST), expected)
    return Verification(len(expected), problems, hashlib.sha256(listing).hexdigest(), failed)


def _compare_with_manifest(data: bytes | None, expected: dict[str, str]) -> tuple[list[str], list[str]]:
    """Return the disagreements between the manifest and the checksum list, and the manifest's failed checks."""
    try:
        manifest = json.loads(data or b"")
        listed = {name: checksum["sha256"] for name, checksum in manifest["files"].items()}
        failed = list(manifest["failed_checks"])
    except (ValueError, KeyError, TypeError, AttributeError):
        return [f"{MANIFEST}: missing, or not a release's manifest"], []
    differing = (name for name in sorted({*listed, *expected} - {MANIFEST}) if listed.get(name) != expected.get(name))
    return [f"{name}: {MANIFEST} and {CHECKSUM_LIST} disagree about it" for name in differing], failed
