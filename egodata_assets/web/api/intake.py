"""Receives files from the browser, says what they or an address hold, and ingests that."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from egodata_assets.core import settings
from egodata_assets.core.errors import CannotStoreError, UsageError, explain
from egodata_assets.core.lake import Lake
from egodata_assets.core.machine import writing_to
from egodata_assets.core.records.base import Record
from egodata_assets.operations.uploads import addresses, contents, preview, staging
from egodata_assets.operations.uploads.contents import Contents
from egodata_assets.operations.uploads.ingesting import Answers, bring_in, check_answers, verdicts_of
from egodata_assets.operations.uploads.staging import SentFile, StagedUpload, Staging
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router, json_response, parsed, site_of, user_of
from egodata_assets.web.site import Call, Site

router = Router()

_WRITE_BYTES = 2**20
_MOST_LINKED = 60  # captures in one address


class Announcement(Record):
    """Files that the browser is about to send, for a new upload or for one that it has begun."""

    upload: str | None = None
    files: tuple[SentFile, ...] = ()


class Place(Record):
    """A file or a folder in an upload. Without a path, the whole upload."""

    upload: str
    path: str | None = None


class Origin(Record):
    """An upload or an address."""

    upload: str | None = None
    address: str = ""
    episodes: str = ""  # FIRST:END
    replaces_files: bool = False


class SheetQuestion(Origin):
    """One table there, with what its headings mean."""

    sheet: str
    columns: dict[str, str] = {}


class Order(Origin):
    """What to ingest, and how."""

    answers: Answers = Answers()


@router.get("/intake")
def offer(call: Call) -> dict[str, Any]:
    """Return the limits, the programs, and the person's uploads that are still open."""
    area = _staging(call.site)
    return {
        "most_files": staging.MOST_FILES,
        "room_bytes": area.room_bytes(),
        "sources": settings.ingest_sources(),
        "programs": preview.programs_on_offer(),
        "open": [
            {"id": upload.id, "files": len(upload.files), "missing": len(upload.missing)}
            for upload in area.of(call.user)
        ],
    }


@router.post("/uploads")
def announce(call: Call, asked: Announcement) -> dict[str, Any]:
    """Begin an upload or add to one. Return all its files, and those that are still to be sent."""
    known = _upload(call.site, call.user, asked.upload) if asked.upload else None
    upload = _staging(call.site).announce(known, asked.files, call.user)
    return {"id": upload.id, "files": list(upload.files.values()), "missing": upload.missing}


@router.raw("/uploads/file", "PUT")
async def receive(request: Request) -> Response:
    """Write one file to disk as it arrives."""
    place, site = parsed(Place, dict(request.query_params)), site_of(request)
    area = await run_in_threadpool(_staging, site)
    upload, size_bytes = _upload(site, user_of(request), place.upload), int(request.headers.get("content-length", -1))
    try:
        with writing_to(), area.receiving(upload, place.path or "", size_bytes) as file:
            waiting = bytearray()
            async for chunk in request.stream():
                waiting += chunk
                if len(waiting) >= _WRITE_BYTES:
                    area.get(upload.id, None)  # so that one that is given up stops at once
                    await run_in_threadpool(file.write, waiting)
                    waiting.clear()
            await run_in_threadpool(file.write, waiting)
    except CannotStoreError as error:
        return json_response({"error": explain(error)}, 507)
    return json_response({})


@router.post("/uploads/remove")
def remove(call: Call, place: Place) -> None:
    """Delete a file or a folder of an upload, or all of it."""
    area, upload = _staging(call.site), _upload(call.site, call.user, place.upload)
    if place.path is None:
        area.discard(upload, "it was cancelled")
    else:
        area.remove(upload, place.path)


@router.post("/intake/preview")
def look(call: Call, origin: Origin) -> dict[str, Any]:
    """Return what an upload or an address holds."""
    return preview.preview(_finder(call, origin)(call.lake))


@router.post("/intake/sheet")
def look_at_sheet(call: Call, asked: SheetQuestion) -> dict[str, Any]:
    """Return how a sheet is understood."""
    return preview.preview_sheet(_finder(call, asked)(call.lake), asked.sheet, asked.columns)


@router.post("/intake/ingest")
def ingest(call: Call, order: Order) -> dict[str, Any]:
    """Start the job that ingests. An upload is deleted when that has done its work, and stays if it fails."""
    find, area = _finder(call, order), _staging(call.site)
    upload = _upload(call.site, call.user, order.upload) if order.upload else None
    check_answers(call.lake, order.answers)
    if upload:
        area.seal(upload)

    def work(job: Job) -> Outcome:
        try:
            with call.site.lake.with_own_scratch() as lake, call.site.open_runner(job) as runner:
                found = find(lake)
                brought = bring_in(lake, found, order.answers, call.user, _Shortening(job, found), runner.process)
                if upload:
                    area.discard(upload, "it has been ingested")
                link = _link_to(brought.captures) if brought.captures else None
                verdicts = verdicts_of(lake, brought.captures)
                if held := verdicts["held"]:
                    job.warn(f"{held:,} of them {'is' if held == 1 else 'are'} held, as `egodata status` explains.")
                return Outcome(" ".join(brought.said), link, verdicts)
        finally:  # also if no run could be started, or the upload would stay for ever
            if upload:
                upload.touch()
                upload.is_being_ingested = False

    return call.site.jobs.start("Ingest", call.user, work).as_json()


@dataclass(frozen=True)
class _Shortening:
    """Reports files by the names that the person knows."""

    job: Job
    contents: Contents

    def warn(self, text: str) -> None:
        """Keep a warning."""
        self.job.warn(self.contents.shortened(text))

    def error(self, error: BaseException, about: str = "") -> None:
        """Keep an error."""
        self.job.errors.append(self.contents.shortened(about + explain(error)))


def _link_to(captures: list[str]) -> str:
    pairs = [("capture", capture) for capture in captures] if len(captures) <= _MOST_LINKED else [("sort", "-arrived")]
    return f"/browse?{urlencode(pairs)}"


def _finder(call: Call, origin: Origin) -> Callable[[Lake], Contents]:
    if origin.upload:
        upload = _upload(call.site, call.user, origin.upload)
        return lambda _: contents.of_upload(upload, replaces_files=origin.replaces_files)
    if not origin.address.strip():
        raise UsageError("Choose some files, or give an address.")
    address = addresses.checked(origin.address, call.lake.store.url(), is_deployed=call.site.options.behind_proxy)
    return lambda lake: contents.at_address(lake, address, origin.episodes)


def _upload(site: Site, user: str, upload_id: str) -> StagedUpload:
    """Without a sign-in a person may change their name meanwhile, and the id, which nobody can guess, is enough."""
    return _staging(site).get(upload_id, user if site.options.behind_proxy else None)


class _Opened:
    """The server's place for uploads, once somebody has needed it."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.staging: Staging | None = None


def _staging(site: Site) -> Staging:
    opened = site.shared(_Opened)
    with opened.lock:
        opened.staging = opened.staging or site.lake.until_closed(staging.staging_for(site.lake))
        return opened.staging
