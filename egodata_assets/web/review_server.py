"""The review page's server. It has no login, so it answers only its own page, on this machine."""

import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, get_args

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.operations.review import Decision
from egodata_assets.review.queue import Kind
from egodata_assets.web.review_api import ReviewApi

_PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # a clip must not outlast its rights in a browser's cache
}


def _is_our_own(request: Request) -> bool:
    """The host's name is checked too, since another site can make its own name lead to loopback."""
    host, headers = request.headers.get("host", ""), request.headers
    is_link = request.method == "GET" and request.url.path == "/" and headers.get("sec-fetch-dest") == "document"
    return (
        host.partition(":")[0] in ("127.0.0.1", "localhost")
        and headers.get("origin") in (None, f"http://{host}")
        and (is_link or headers.get("sec-fetch-site") in (None, "none", "same-origin"))
        and (request.method != "POST" or headers.get("content-type", "").startswith("application/json"))
    )


def application(session: ReviewApi, explain: Callable[[BaseException], str]) -> Starlette:
    """Return the page's web app. `explain` turns an error into the message that the page shows."""

    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            is_ours = _is_our_own(request)
            response = await answer(request) if is_ours else JSONResponse({"error": "Open the page itself."}, 403)
        except Exception as error:
            status = 400 if isinstance(error, UsageError) else 409 if isinstance(error, EgodataError) else 500
            response = JSONResponse({"error": explain(error)}, status)
        response.headers.update(_HEADERS)
        return response

    def queue(request: Request) -> Response:
        return JSONResponse(session.queue(request.query_params.get("capture") or None))

    def item(request: Request) -> Response:
        asked: Any = request.query_params
        if asked.get("kind") not in get_args(Kind.__value__):
            raise UsageError("Name an item of the queue.")
        return JSONResponse(session.item(asked["kind"], asked.get("capture", ""), asked.get("episode")))

    def video(request: Request) -> Response:
        asked = request.query_params
        return FileResponse(session.video(asked.get("capture", ""), asked.get("camera", "")), media_type="video/mp4")

    def sound(request: Request) -> Response:
        return FileResponse(session.sound(request.query_params.get("capture", "")), media_type="audio/wav")

    async def decide(request: Request) -> Response:
        try:
            decision = Decision.model_validate_json(await request.body())
        except ValidationError as error:
            raise UsageError(f"That is not a decision: {error.errors()[0]['msg']}.") from None
        return JSONResponse(await run_in_threadpool(session.decide, decision))

    routes = [Route("/queue", queue), Route("/item", item), Route("/video", video), Route("/sound", sound)]
    return Starlette(
        routes=[
            *routes,
            Route("/decide", decide, methods=["POST"]),
            Mount("/", StaticFiles(directory=_PAGE, html=True)),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
    )


def listen(port: int) -> socket.socket:
    """Listen on a port of loopback, or raise if it is taken."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError):
        raise EgodataError(f"Port {port} is not free. Stop what uses it, or give another with --port.") from None


def serve(app: Starlette, listening: socket.socket) -> None:
    """Serve an app until the process is stopped."""
    config = uvicorn.Config(app, log_level="critical", proxy_headers=False, lifespan="off", timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listening])
