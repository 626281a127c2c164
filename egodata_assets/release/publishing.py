"""Copies an approved release to a buyer's folder or bucket, and verifies it there."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake, Store, open_store
from egodata_assets.core.machine import writing_to
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Delivery, Plan
from egodata_assets.core.records.rights import Right
from egodata_assets.release import episode_selection, folder, recall, versions, withdrawals
from egodata_assets.release.exposure import exposure
from egodata_assets.release.folder import CHECKSUM_LIST, FINDER_FILE, Verification
from egodata_assets.release.versions import ReleaseName

_DRAFT = ".egodata-partial"


def destination(written: str, profile: str | None = None) -> Store:
    if not written.strip():
        raise UsageError("Name the buyer's folder, or s3://bucket/prefix.")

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
    """A copy that was stopped is finished by the next, and has no checksum list until then."""
    if not by.strip():
        raise UsageError("A delivery records who made it. Give a name.")
    release = versions.load(lake, name)
    if release.state != "approved" or not release.approval:
        raise EgodataError(f"{name} is {release.state}, and only an approved version is published.")
    delivery = Delivery(to=target.url(), is_public=is_public, is_verified=False, by=by, at=now())
    if why := _objection(lake, programs, release.record.result.plan, delivery):
        raise EgodataError(f"{name} cannot be published: {why}")
    source, approved = release.record.folder, release.approval.checksum_list_sha256
    if changed := folder.verify(lake.store, source).changed_from(approved):
        raise EgodataError(f"{release.path} is not what was approved ({changed}). Restore it from a backup.")
    sizes = {entry.key.removeprefix(f"{source}/"): entry.size_bytes for entry in lake.store.list(source)}
    there = _already_there(lake, target, source, sizes)
    if wanted := sorted(sizes.keys() - there, key=lambda file: (file == CHECKSUM_LIST, file)):
        lake.append(name.deliveries, delivery)  # first, so that a recall knows of a copy that was never finished
        with progress.task("Publishing", sum(sizes[file] for file in wanted)) as advance:
            for file in wanted:
                _copy(lake, f"{source}/{file}", target, file)
                advance(sizes[file])
    found = folder.verify(target)
    if found.changed_from(approved):
        problems = some_of(found.problems, 20, "\n  ")
        raise EgodataError(
            f"{target.url()} does not verify. Delete these files there, and publish again.\n  {problems}"
        )
    known = (each for each in release.copies if each.to == delivery.to and each.is_verified)
    if wanted or not any(each.is_public or not is_public for each in known):
        lake.append(name.deliveries, delivery.model_copy(update={"is_verified": True, "at": now()}))
    return found


def _objection(lake: Lake, programs: Programs, plan: Plan, delivery: Delivery) -> str | None:
    """The rights and the reviews are read as they stand now."""
    withdrawals.tie_copies(lake)
    labelled = [capture.id for capture in plan.captures if capture.annotations]
    lost = recall.blocked(lake, programs, labelled, [Right.ANNOTATE])
    lost |= recall.blocked(lake, programs, plan.pinned, versions.rights_to(plan, [delivery]))
    if lost:
        listed = some_of((f"{capture}: {why}" for capture, why in lost.items()), 20, "\n  ")
        return f"rights are missing. Grant them, or build a version without these captures.\n  {listed}"
    current = [state for capture in plan.pinned if (state := ledger.current_state(lake, capture)[1])]
    return exposure(lake, plan) or next(episode_selection.objections_since(lake, None, plan, current), None)


def _already_there(lake: Lake, target: Store, source: str, sizes: dict[str, int]) -> set[str]:
    if f"{target.url()}/".startswith(f"{lake.store.url()}/"):
        raise UsageError(f"{target.url()} is inside the lake. Name the buyer's folder or bucket.")
    is_bucket = "://" in target.url()  # where an empty object may stand for a folder
    if (file := target.entry("")) and (file.size_bytes or not is_bucket):
        raise UsageError(f"{target.url()} is a file. Name a folder.")
    present = {e.key: e.size_bytes for e in target.list() if Path(e.key).name not in (_DRAFT, FINDER_FILE)}
    others = [name for name, size in present.items() if sizes.get(name) != size]
    if CHECKSUM_LIST in present and target.read(CHECKSUM_LIST) != lake.store.read(f"{source}/{CHECKSUM_LIST}"):
        others = [CHECKSUM_LIST]
    if others:
        raise EgodataError(
            f"{target.url()} holds files that are not this release's, such as {others[0]}, and nothing is "
            "overwritten. Name a folder or a prefix for this version alone."
        )
    return set(present)


def _copy(lake: Lake, key: str, target: Store, file: str) -> None:
    """A buyer's disk may have no hard links, so a folder gets a plain copy."""
    is_folder = "://" not in target.url()
    draft = Path(target.url(_DRAFT)) if is_folder else lake.scratch / _DRAFT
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
