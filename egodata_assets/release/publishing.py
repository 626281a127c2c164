"""Copies an approved release to a buyer's folder or bucket, and verifies it there."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake, Store, open_store
from egodata_assets.core.machine import writing_to
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.release_decisions import Delivery
from egodata_assets.core.records.rights import Right
from egodata_assets.release import built_episodes, folder, recall, versions, withdrawals
from egodata_assets.release.errors import ReleaseBlockedError
from egodata_assets.release.folder import CHECKSUM_LIST, FINDER_FILE, Verification
from egodata_assets.release.late_redactions import check_no_new_redactions
from egodata_assets.release.versions import Release, ReleaseName

_PARTIAL_FILE = ".egodata-partial"


def destination(written: str, profile: str | None = None) -> Store:
    """Open the buyer's folder or bucket, with an AWS profile if one is named."""
    if not written.strip():
        raise UsageError("Name the buyer's folder, s3://bucket/prefix or hf://datasets/OWNER/NAME.")

    def client() -> Any:
        import boto3
        from botocore.exceptions import ProfileNotFound

        try:
            return boto3.Session(profile_name=profile).client("s3")
        except ProfileNotFound:
            raise EgodataError(f"There is no AWS profile {profile!r}. Add it to your AWS config.") from None

    return open_store(written, client if profile else None)


def publish(
    lake: Lake, programs: Programs, name: ReleaseName, target: Store, by: str, *, is_public: bool = False
) -> Verification:
    """Copy an approved version to the target, verify it there, and record the delivery.

    An interrupted copy has no checksum list, and the next call finishes it.
    """
    delivery = Delivery(to=target.url(), is_public=is_public, is_verified=False, by=by, at=now())
    release = publishable(lake, programs, name, delivery)
    source, approved = release.record.folder, check_intact(lake, release)
    sizes = {entry.key.removeprefix(f"{source}/"): entry.size_bytes for entry in lake.store.list(source)}
    existing = _existing_files(lake, target, source, sizes)
    if wanted := sorted(sizes.keys() - existing, key=lambda file: (file == CHECKSUM_LIST, file)):
        lake.append(name.deliveries, delivery)  # first, so that a recall knows of a copy that was never finished
        with progress.task("Publishing", sum(sizes[file] for file in wanted)) as advance:
            for file in wanted:
                _copy(lake, f"{source}/{file}", target, file)
                advance(sizes[file])
    verification = folder.verify(target)
    if verification.differences_from(approved):
        problems = some_of(verification.problems, 20, "\n  ")
        raise EgodataError(
            f"{target.url()} failed verification. Delete these files there, and publish again.\n  {problems}"
        )
    known = (copy for copy in release.copies if copy.to == delivery.to and copy.is_verified)
    if wanted or not any(copy.is_public or not is_public for copy in known):
        lake.append(name.deliveries, delivery.model_copy(update={"is_verified": True, "at": now()}))
    return verification


def publishable(lake: Lake, programs: Programs, name: ReleaseName, delivery: Delivery) -> Release:
    """Return a version if it is approved and its rights and reviews allow this delivery now, or else raise."""
    if not delivery.by.strip():
        raise UsageError("A delivery records who made it. Give a name.")
    release = versions.load(lake, name)
    if release.state != "approved" or not release.approval:
        raise EgodataError(f"{name} is {release.state}, and only an approved version is published.")
    try:
        _check_publishable(lake, programs, release.record.result.plan, delivery)
    except ReleaseBlockedError as error:
        raise EgodataError(f"{name} cannot be published: {error}") from None
    return release


def check_intact(lake: Lake, release: Release) -> str:
    """Return the approved SHA-256 of a version's checksum list. Raise if its folder has changed since."""
    assert release.approval
    approved = release.approval.checksum_list_sha256
    if differences := folder.verify(lake.store, release.record.folder).differences_from(approved):
        changed = some_of(differences, separator="; ")
        raise EgodataError(f"{release.path} is not what was approved ({changed}). Restore it from a backup.")
    return approved


def _check_publishable(lake: Lake, programs: Programs, plan: Plan, delivery: Delivery) -> None:
    """Check the version against the current rights and reviews."""
    withdrawals.propagate_restrictions(lake)
    labelled = [capture.id for capture in plan.captures if capture.annotations]
    missing = recall.missing_rights(lake, programs, labelled, [Right.ANNOTATE])
    missing |= recall.missing_rights(lake, programs, plan.pinned, versions.required_rights(plan, [delivery]))
    if missing:
        listed = some_of((f"{capture}: {why}" for capture, why in missing.items()), 20, "\n  ")
        raise ReleaseBlockedError(
            f"rights are missing. Grant them, or build a version without these captures.\n  {listed}"
        )
    current = built_episodes.current_states(lake, plan)
    check_no_new_redactions(lake, plan)
    built_episodes.check_built_episodes(lake, None, plan, current)


def _existing_files(lake: Lake, target: Store, source: str, sizes: dict[str, int]) -> set[str]:
    """Return the release's files that the target already has. Raise if it has any other."""
    if f"{target.url()}/".startswith(f"{lake.store.url()}/"):
        raise UsageError(f"{target.url()} is inside the lake. Name the buyer's folder or bucket.")
    is_bucket = "://" in target.url()  # where an empty object may stand for a folder
    if (file := target.entry("")) and (file.size_bytes or not is_bucket):
        raise UsageError(f"{target.url()} is a file. Name a folder.")
    present = {
        entry.key: entry.size_bytes
        for entry in target.list()
        if Path(entry.key).name not in (_PARTIAL_FILE, FINDER_FILE)
    }
    others = [name for name, size in present.items() if sizes.get(name) != size]
    if CHECKSUM_LIST in present and target.read(CHECKSUM_LIST) != lake.store.read(f"{source}/{CHECKSUM_LIST}"):
        others = [CHECKSUM_LIST]
    if others:
        raise EgodataError(
            f"{target.url()} contains files from outside this release, such as {others[0]}, and nothing is "
            "overwritten. Name a folder or a prefix for this version only."
        )
    return set(present)


def _copy(lake: Lake, key: str, target: Store, file: str) -> None:
    """Copy one file atomically. A buyer's disk may not support hard links, so a folder gets a plain copy."""
    is_folder = "://" not in target.url()
    draft = Path(target.url(_PARTIAL_FILE)) if is_folder else lake.scratch / _PARTIAL_FILE
    try:
        with writing_to(target.url()):
            draft.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as written:
                written.writelines(lake.store.chunks(key))
            if is_folder:
                Path(target.url(file)).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(target.url(file))
            else:
                target.create_from(file, draft, lake.scratch)
                target.uncache(file, lake.scratch)
    finally:
        with suppress(OSError):
            draft.unlink()
