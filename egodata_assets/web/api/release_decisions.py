"""Records what people decide about a version: approve, reject, recall, make it `latest`, and publish."""

from typing import Any

from egodata_assets.core.errors import EgodataError, UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.operations import release_managers, releases
from egodata_assets.operations.processing import Runner
from egodata_assets.operations.release_overview import Action, Outlook, outlook
from egodata_assets.operations.uploads.addresses import whole_path
from egodata_assets.release import latest, versions
from egodata_assets.release.versions import Release, ReleaseName
from egodata_assets.web.guard import ForbiddenError
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()


class Question(Record):
    """A decision that a person is about to make."""

    name: str
    action: Action
    is_public: bool = False


class Decision(Record):
    """A decision on the version that the page showed."""

    name: str
    digest: str
    why: str = ""


class Approval(Decision):
    """An approval, with the kinds that may go unredacted."""

    waive: tuple[str, ...] = ()


class Publication(Decision):
    """A copy to make."""

    destination: str
    is_public: bool = False
    profile: str = ""


def refusal_of(call: Call) -> str | None:
    """Return why the user may not decide on versions, or None if they may."""
    return release_managers.refusal_for(call.user) if call.site.options.behind_proxy else None


def _shown(call: Call, decision: Decision) -> Release:
    """Return the version, if the user may decide on it and it is the one that they saw."""
    if refusal := refusal_of(call):
        raise ForbiddenError(refusal)
    release = versions.load_outlined(call.lake, ReleaseName.parse(decision.name))[0]
    if release.record.result.plan.digest != decision.digest:
        raise EgodataError(f"Nothing was saved: {release.name} has another digest than this page showed. Reload it.")
    return release


@router.post("/releases/outlook")
def what_stands_against(call: Call, asked: Question) -> Outlook:
    """Return what would refuse a decision."""
    return outlook(call.lake, ReleaseName.parse(asked.name), asked.action, call.user, is_public=asked.is_public)


@router.post("/releases/approve")
def approve(call: Call, asked: Approval) -> dict[str, Any]:
    """Queue an approval, which reads every file."""
    name = (release := _shown(call, asked)).name
    if release.approval:
        raise EgodataError(f"Nothing was saved: {release.approval.by} has already approved {name}.")

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        approval = releases.approve(lake, name, call.user, runner.process, asked.waive, asked.why.strip() or None)
        runner.show_approval(name)
        return Outcome(f"{name} is approved by {approval.by}.")

    return call.start(f"Approve {name}", work)


@router.post("/releases/reject")
def reject(call: Call, asked: Decision) -> None:
    """Turn a version down for good."""
    with call.site.writing:
        if rejection := (release := _shown(call, asked)).rejection:
            raise EgodataError(f"Nothing was saved: {rejection.by} has already rejected {release.name}.")
        releases.reject(call.lake, release.name, call.user, asked.why)


@router.post("/releases/recall")
def recall(call: Call, asked: Decision) -> None:
    """Take an approved version back."""
    with call.site.writing:
        release = _shown(call, asked)
        if releases.recall_version(call.lake, release.name, call.user, asked.why).recalls == release.recalls:
            raise EgodataError(f"Nothing was saved: {release.recalls[-1].by} has already recalled {release.name}.")


@router.post("/releases/latest")
def point_latest(call: Call, asked: Decision) -> None:
    """Point the program's `latest` at a version."""
    with call.site.writing:
        name = _shown(call, asked).name
        if latest.current_version(call.lake, name.program) == name.version:
            raise EgodataError(f"Nothing was saved: {name} is `latest` already.")
        releases.point_latest(call.lake, name.program, name.version, call.user, asked.why)


@router.post("/releases/publish")
def publish(call: Call, asked: Publication) -> dict[str, Any]:
    """Queue a copy to a folder, a bucket or the Hub."""
    name, destination = _shown(call, asked).name, asked.destination.strip()
    if not destination.startswith(("s3://", "hf://")):
        if call.site.options.behind_proxy:
            raise UsageError("A deployment does not publish to its own disk. Give an s3:// or an hf:// address.")
        destination = str(whole_path(destination))

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        options: dict[str, Any] = {"is_public": asked.is_public, "profile": asked.profile.strip() or None}
        copy = releases.publish(lake, name.program, name.version, destination, call.user, **options)
        for remark in copy.remarks:
            job.warn(remark)
        message = f"{name} is at “{copy.to}”, where all {counted(copy.verification.files, 'file')} match."
        return Outcome(message, result={"sha256": copy.verification.checksum_list_sha256, "loading": copy.loading})

    return call.start(f"Publish {name}", work)
