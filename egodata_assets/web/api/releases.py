"""Answers what the Releases screens show."""

import json
import re
import shlex
from typing import Any

from starlette.responses import HTMLResponse, Response

from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.release import PinnedCapture
from egodata_assets.operations.build_preview import by_reason, split_sizes
from egodata_assets.operations.release_overview import list_versions
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import latest, recall, versions
from egodata_assets.release.delivery.sealing import CARD
from egodata_assets.release.folder import BUYER_REPORT
from egodata_assets.release.late_redactions import is_exposed
from egodata_assets.release.training import Training, training_in_folder
from egodata_assets.release.unverified import unverified_in
from egodata_assets.release.versions import LATEST, Release, ReleaseName
from egodata_assets.reports.examples import Picks, as_they_stand, pick_examples
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.report import release_report
from egodata_assets.web.api.media import cleared
from egodata_assets.web.api.release_decisions import refusal_of
from egodata_assets.web.api.report import kept
from egodata_assets.web.markdown import Node, tree_of
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
_NO_FRAME = "<p>This frame is not shown, as the version's rights or privacy have changed since it was built.</p>"


class Named(Record):
    """A version, as PROGRAM@VERSION."""

    name: str

    def load(self, call: Call) -> Release:
        """Return the version in full."""
        return versions.load(call.lake, ReleaseName.parse(self.name))


class _Contents:
    """What was worked out from each version's full record, kept while that record and its proofs are the same."""

    def __init__(self) -> None:
        self._known: dict[ReleaseName, tuple[object, dict[str, Any], Picks]] = {}

    def of(self, lake: Lake, name: ReleaseName) -> tuple[Release, dict[str, Any], Picks]:
        """Return a version's outline with today's decisions, its facts, and its examples."""
        if not (entry := lake.store.entry(name.record)) or lake.store.entry(name.erasure):
            self._known.pop(name, None)
            versions.load(lake, name)  # raises, and says which it is
        outlined = versions.load_outlined(lake, name)[0]
        inputs, known = (entry, outlined.checks), self._known.get(name)
        if not known or known[0] != inputs:
            release = versions.load(lake, name)
            known = self._known[name] = inputs, _facts(release), pick_examples(release)
        return outlined, known[1], known[2]


def _facts(release: Release) -> dict[str, Any]:
    plan, history = release.record.result.plan, release.record.result.history
    return {
        "splits": split_sizes(plan),
        "claim": plan.claim,
        "captures": len(plan.captures),
        "size_bytes": sum(file.size_bytes for file in release.record.files.values()),
        "since": history.since,
        "changes": history.changes,
        "unverified": list(unverified_in(release)),
        "left_out": by_reason(plan.excluded),
        "omissions": plan.omissions,
        "notes": plan.notes,
    }


@router.get("/releases")
def releases(call: Call) -> dict[str, Any]:
    """Return every version."""
    return {"versions": list_versions(call.lake)}


@router.get("/releases/version")
def version(call: Call, asked: Named) -> dict[str, Any]:
    """Return one version's state and history. `latest` gives the version that it names, even if that was recalled."""
    name = ReleaseName.parse(asked.name)
    if name.version == LATEST:
        current = latest.current_version(call.lake, name.program)
        name = ReleaseName(name.program, current) if current else latest.resolve(call.lake, user_programs(), name)
    if not (listed := list_versions(call.lake, name)):
        raise EgodataError(f"There is no release {name}. `egodata release list` shows those that there are.")
    return dict(listed[0]) | {"refusal": refusal_of(call)}


@router.get("/releases/contents")
def contents(call: Call, asked: Named) -> dict[str, Any]:
    """Return what a version holds and lacks, its proof, and how to use it."""
    release, facts, picks = call.site.shared(_Contents).of(call.lake, ReleaseName.parse(asked.name))
    return facts | {
        "proof": [dict(zip(("of", "verdict", "finding", "on"), row, strict=True)) for row in release.summary()],
        "examples": list(as_they_stand(call.lake, picks)),
        "path": release.path,
        "loading": _loading(release),
        "training": _training(call, release),
        "has_card": bool(release.seal),
        "has_report": bool(release.seal and BUYER_REPORT in release.seal.files),
    }


def _training(call: Call, release: Release) -> Training:
    """A deployment's users train on machines of their own, where its installation's paths mean nothing."""
    if not call.site.options.behind_proxy:
        return release.training
    training = training_in_folder(release.record.result)
    note = "Download it, install `lerobot[training]` 0.7, and run this in the folder `release`."
    return training.model_copy(update={"notes": (note, *training.notes)}) if training.command else training


def _loading(release: Release) -> dict[str, str | None]:
    is_remote = "://" in release.path
    root = json.dumps(f"{'release' if is_remote else release.path}/lerobot/train", ensure_ascii=False)
    return {
        "download": f"aws s3 sync {shlex.quote(release.path)} release" if is_remote else None,
        "python": "from lerobot.datasets.lerobot_dataset import LeRobotDataset\n\n"
        f'dataset = LeRobotDataset("local/{release.name.program}", root={root})',
    }


@router.get("/releases/acceptance")
def acceptance(call: Call, asked: Named) -> dict[str, Any]:
    """Return the answers to the acceptance questions. They read every capture of the version, so they are kept."""

    def make(funnel: Funnel, _: str) -> dict[str, Any]:
        return release_report(funnel, asked.load(call)).model_dump(include={"state", "episodes", "answers"})

    return kept(call, asked, make)


@router.get("/releases/card")
def card(call: Call, asked: Named) -> list[Node]:
    """Return the card as it was sealed."""
    return tree_of(_sealed_file(call, versions.load_outlined(call.lake, ReleaseName.parse(asked.name))[0], CARD))


@router.get("/releases/report")
def buyers_report(call: Call, asked: Named) -> Response:
    """Serve the buyer's page. Its frames are taken out unless all of the version may still be seen."""
    page = _sealed_file(call, release := asked.load(call), BUYER_REPORT)
    if not _may_be_seen(call, release):
        page = re.sub("<img [^>]*>", _NO_FRAME, page)
    return HTMLResponse(page, headers={"Content-Security-Policy": _REPORT_POLICY})


def _sealed_file(call: Call, release: Release, file: str) -> str:
    if not release.seal or file not in release.seal.files:
        raise EgodataError(f"{release.name} has no {file}: its build did not finish, or was by an earlier egodata.")
    return call.lake.payload(release.seal, file).read_text(encoding="utf-8")


def _may_be_seen(call: Call, release: Release) -> bool:
    """A capture whose verdict is still the one that was built from needs no second look."""
    plan, backlog = release.record.result.plan, call.backlog()
    rows = backlog.table.select("id", "state").iter_rows()
    current = {call.lake.numbered(ledger.states(name), number) for name, number in rows if name not in backlog.stale}
    changed = [capture for capture in plan.captures if capture.state not in current]
    return (
        release.state not in ("recalled", "rejected")
        and release.name not in recall.affected(call.lake, user_programs())
        and not recall.missing_rights(call.lake, user_programs(), (capture.id for capture in changed), plan.rights)
        and all(_is_as_private(call, capture) for capture in changed)
    )


def _is_as_private(call: Call, capture: PinnedCapture) -> bool:
    """Return whether a capture may be seen, and nothing more is hidden in it than when it was built."""
    try:
        privacy = cleared(call, capture.id).privacy
    except EgodataError:
        return False
    hides_more = any(capture.privacy.models.get(kind) != model for kind, model in privacy.models.items())
    return not (privacy.blockers or hides_more or is_exposed(call.lake, capture))
