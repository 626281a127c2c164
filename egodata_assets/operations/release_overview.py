"""Lists versions with what people decided about them, and says beforehand what stands against a decision."""

from datetime import datetime
from typing import Literal

from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record, now
from egodata_assets.core.records.release_decisions import Delivery, Erased, Recall
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import approval, changes, latest, publishing, recall, versions
from egodata_assets.release.versions import ReleaseName

type Action = Literal["approve", "publish", "latest"]


class Event(Record):
    """One thing that was done to a version."""

    what: Literal["built", "waived", "approved", "rejected", "recalled", "latest", "published", "publishing", "erased"]
    at: datetime
    by: str | None = None
    why: str | None = None
    detail: str | None = None  # the kinds that were waived, a recall's episodes, or a copy's address
    is_public: bool = False


class Version(Record):
    """A version's state, and its history from the oldest event on."""

    name: str
    program: str
    version: str
    state: str
    is_latest: bool
    is_pilot: bool
    digest: str
    episodes: int
    events: tuple[Event, ...]
    lost_rights: int = 0  # captures
    purpose: str | None = None
    use: str | None = None
    formats: tuple[str, ...] = ()
    is_selection: bool = False
    checksum_list_sha256: str | None = None  # that was approved


def list_versions(lake: Lake, only: ReleaseName | None = None) -> list[Version]:
    """Return every version, or one, the highest of each program first. It reads outlines, and no full record."""
    affected, erased = recall.affected(lake, user_programs()), versions.erased(lake)
    names = [name for name in (*versions.names(lake), *erased) if only in (None, name)]
    pointers = {program: latest.history(lake, program) for program in {name.program for name in names}}
    listed = []
    for name in names:
        moves = pointers[name.program]
        facts, events = _erased(lake, name, erased[name]) if name in erased else _built(lake, name, affected)
        events += [Event(what="latest", at=m.at, by=m.by, why=m.why) for m in moves if m.version == name.version]
        events += [
            Event(
                what="published" if copy.is_verified else "publishing",
                detail=copy.to,
                **copy.model_dump(include={"at", "by", "is_public"}),
            )
            for copy in {delivery.to: delivery for delivery in lake.history(name.deliveries, Delivery)}.values()
        ]
        listed.append(
            Version(
                name=str(name),
                program=name.program,
                version=name.version,
                is_latest=bool(moves) and moves[-1].version == name.version,
                is_pilot=name.is_pilot,
                events=sorted(events, key=lambda event: event.at),
                **facts,
            )
        )
    listed.sort(key=lambda item: (changes.parse_version(item.version) or (), item.events[0].at), reverse=True)
    return sorted(listed, key=lambda item: item.program)


def _built(lake: Lake, name: ReleaseName, affected: recall.Affected) -> tuple[dict[str, object], list[Event]]:
    release, outline = versions.load_outlined(lake, name)
    plan, lost = release.record.result.plan, affected[name][1] if name in affected else {}
    facts = plan.model_dump(mode="json", include={"digest", "purpose", "use", "is_selection"}) | {
        "state": release.state_if_rights_lost if lost else release.state,
        "episodes": outline.episodes,
        "formats": tuple(plan.formats),
        "lost_rights": len(lost),
    }
    events = [Event(what="built", at=release.record.at), *map(_recalled, release.recalls)]
    events += [Event(what="waived", detail=kind, **dict(waiver)) for kind, waiver in plan.waivers.items()]
    if approved := release.approval:
        facts["checksum_list_sha256"], waived = approved.checksum_list_sha256, ", ".join(approved.waived) or None
        events.append(Event(what="approved", at=approved.at, by=approved.by, why=approved.why, detail=waived))
    if release.rejection:
        events.append(Event(what="rejected", **dict(release.rejection)))
    return facts, events


def _erased(lake: Lake, name: ReleaseName, erasure: Erased) -> tuple[dict[str, object], list[Event]]:
    facts = {"state": "erased", "digest": erasure.digest, "episodes": len({*erasure.episodes, *erasure.other_episodes})}
    erased = Event(what="erased", at=erasure.at, by=erasure.by, why=erasure.why)
    return facts, [*map(_recalled, lake.history(name.recalls, Recall)), erased]


def _recalled(recalled: Recall) -> Event:
    episodes = counted(len(recalled.episodes), "episode")
    return Event(what="recalled", at=recalled.at, by=recalled.by, why=recalled.why, detail=episodes)


class Outlook(Record):
    """What stands against a decision at this moment. The decision itself checks again, and reads every file too."""

    obstacle: str | None = None
    unredacted: dict[str, int] = {}  # by kind, the captures for which an approval needs a waiver


def outlook(lake: Lake, name: ReleaseName, action: Action, by: str, *, is_public: bool = False) -> Outlook:
    """Return what stands against approving a version, publishing it, or making it `latest`."""
    programs = user_programs()
    try:
        if action == "approve":
            unwaived = approval.check_approvable(lake, programs, name)
            return Outlook(unredacted={kind: len(captures) for kind, captures in unwaived.items()})
        if action == "publish":
            delivery = Delivery(to="", is_public=is_public, is_verified=False, by=by, at=now())
            publishing.publishable(lake, programs, name, delivery)
        else:
            latest.check_may_be_latest(lake, programs, name)
    except EgodataError as error:
        return Outlook(obstacle=str(error))
    return Outlook()
