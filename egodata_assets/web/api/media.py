"""Serves pictures and sound. Every request is cleared afresh, and only redacted clips are ever read."""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from threading import Lock
from typing import Literal

from av import FFmpegError
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from egodata_assets.capture import ledger
from egodata_assets.capture.privacy import viewing
from egodata_assets.core.errors import StorageError, UsageError
from egodata_assets.core.lake import Lake, StoredFile
from egodata_assets.core.records.base import Record, is_name, now
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import to_ns, to_s
from egodata_assets.core.records.timeline import View
from egodata_assets.pipeline import handoff
from egodata_assets.pipeline.staleness import Backlog
from egodata_assets.web.routing import Router, parsed, site_of, user_of
from egodata_assets.web.site import Call, call_by

router = Router()

_CHUNK_BYTES = 2**20
_MOST_RANGE_BYTES = 8 * 2**20  # a browser asks again for the rest, and is cleared again
_LONGEST_WAIT_S = 30
_THUMBNAILS_KEPT = 2000


class Media(Record):
    """A capture's sound, or one of its cameras. The default is the main one."""

    capture: str
    camera: str | None = None
    state: int | None = None  # that the page showed, so that the address changes when the clip may have
    codec: Literal["h264"] | None = None  # for a browser that cannot play AV1


class Frame(Media):
    """One frame of a camera, at a time on the capture's clock."""

    at_s: float = Field(0, ge=-(10**8), le=10**8)
    width: int = Field(320, ge=16, le=1280)


def settled_backlog(call: Call, capture: str) -> Backlog:
    """Return the backlog once any decision that is being saved on a capture is judged, so that no request fails."""
    backlog = call.backlog()
    if capture in backlog.stale and call.site.writing.acquire(timeout=_LONGEST_WAIT_S):
        try:
            backlog = call.backlog()
        finally:
            call.site.writing.release()
    return backlog


def cleared(call: Call, capture: str) -> CaptureState:
    """Return a capture's state if its pictures may be seen at this moment, or raise RefusedError."""
    if not is_name(capture) or not ledger.exists(call.lake, capture):
        raise UsageError(f"There is no capture {capture!r}.")
    state = handoff.cleared_for_viewing(call.lake, capture, settled_backlog(call, capture))
    if state.eligibility.until and state.eligibility.until <= now():
        raise handoff.RefusedError("it waits for a run after the end of a right. Run `egodata run`.")
    return state


@router.raw("/video", "GET")
def video(request: Request) -> Response:
    """Serve a camera's redacted clip of the whole take."""

    def find(lake: Lake, state: CaptureState, asked: Media) -> StoredFile:
        return viewing.stored_video(lake, state, _camera(state, asked.camera), plays_av1=asked.codec is None)

    return _serve(request, "video/mp4", find)


@router.raw("/sound", "GET")
def sound(request: Request) -> Response:
    """Serve the redacted sound of the whole take."""
    return _serve(request, "audio/wav", lambda lake, state, _: viewing.stored_sound(lake, state))


@router.get("/frame")
def frame(call: Call, asked: Frame) -> Response:
    """Serve one redacted frame as a JPEG. It is kept in memory only, so erasure has no thumbnail to find."""
    handoff.refuse_thumbnails(call.lake, state := cleared(call, asked.capture))
    camera = _camera(state, asked.camera)
    key = (state.records[camera], state.records["view"], state.privacy.cuts, asked.at_s, asked.width)
    try:
        jpeg = call.site.shared(_Thumbnails).get(
            key, lambda: viewing.frame_to_show(call.lake, state, camera, to_ns(asked.at_s), asked.width)
        )
    except (FFmpegError, FileNotFoundError):
        raise _damaged(state.id) from None
    return Response(jpeg, media_type="image/jpeg")


@router.get("/clip")
def clip(call: Call, asked: Media) -> dict[str, float]:
    """Return the time on the capture's clock at which its clips start, for a thumbnail that is to play."""
    handoff.refuse_thumbnails(call.lake, state := cleared(call, asked.capture))
    view = call.lake.pinned(state.records["view"], View)
    return {"start_s": to_s(view.result.grid.start_ns)}


class _Thumbnails:
    def __init__(self) -> None:
        self._jpegs, self._lock = OrderedDict[object, bytes](), Lock()

    def get(self, key: object, make: Callable[[], bytes]) -> bytes:
        """Return a thumbnail, dropping the one that was used longest ago if there are too many."""
        jpeg = self._jpegs.get(key) or make()
        with self._lock:
            self._jpegs[key] = jpeg
            self._jpegs.move_to_end(key)
            if len(self._jpegs) > _THUMBNAILS_KEPT:
                self._jpegs.popitem(last=False)
        return jpeg


def _damaged(capture: str) -> StorageError:
    return StorageError(f"The stored clip of {capture} is missing or damaged. `egodata fsck` says how to repair it.")


def _camera(state: CaptureState, asked: str | None) -> str:
    cameras = list(state.layout.cameras) if state.layout else []
    if not cameras or (asked and asked not in cameras):
        raise UsageError(f"{state.id} exports no {'such ' * bool(cameras)}camera.")
    return asked or cameras[0]


def _serve(
    request: Request, media_type: str, find: Callable[[Lake, CaptureState, Media], StoredFile | None]
) -> Response:
    """Stream the range that is asked for straight from the lake, so that a long take starts at once."""
    asked, site = parsed(Media, dict(request.query_params)), site_of(request)
    with call_by(site, user_of(request)) as call:
        file = find(call.lake, cleared(call, asked.capture), asked)
    if not file:
        raise UsageError(f"{asked.capture} exports no sound.")
    if not (entry := site.lake.store.entry(file.key)) or entry.size_bytes != file.size_bytes:
        raise _damaged(asked.capture)
    first, end, headers = 0, file.size_bytes, {"Accept-Ranges": "bytes"}
    if span := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", request.headers.get("range", "")):
        first = int(span[1])
        end = min(int(span[2] or end) + 1, end, first + _MOST_RANGE_BYTES)
        if first >= end:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{file.size_bytes}"})
        headers["Content-Range"] = f"bytes {first}-{end - 1}/{file.size_bytes}"

    def chunks() -> Iterator[bytes]:
        for start in range(first, end, _CHUNK_BYTES):
            yield site.lake.store.read_range(file.key, start, min(_CHUNK_BYTES, end - start))

    return StreamingResponse(chunks(), 206 if span else 200, headers | {"Content-Length": str(end - first)}, media_type)
