"""Puts the app together, and serves it on loopback."""

import socket
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from egodata_assets.core.errors import EgodataError
from egodata_assets.web.api import (
    browse,
    builds,
    capture,
    decisions,
    edits,
    episode,
    episode_edits,
    held,
    intake,
    many_captures,
    media,
    playback,
    release_decisions,
    releases,
    report,
    review,
    rights,
    session,
)
from egodata_assets.web.guard import Guard
from egodata_assets.web.routing import json_response
from egodata_assets.web.site import Site

_STATIC = Path(__file__).with_name("static")
_MODULES = (
    browse,
    builds,
    capture,
    edits,
    episode,
    episode_edits,
    held,
    intake,
    many_captures,
    media,
    playback,
    releases,
    release_decisions,
    report,
    review,
    decisions,
    rights,
    session,
)


def application(site: Site) -> Starlette:
    """Return the web app. Every address but those of the API and the bundle gives the page, which routes itself."""

    def page(request: Request) -> Response:
        if request.url.path.startswith("/api/"):
            return json_response({"error": "This page is of another version than the server. Reload it."}, 404)
        return FileResponse(_STATIC / "index.html")

    routes = [
        *(route for module in _MODULES for route in module.router.routes),
        Mount("/assets", StaticFiles(directory=_STATIC / "assets")),
        Route("/", lambda _: RedirectResponse(site.options.home)),  # a browser keeps the part after `#`
        Route("/{path:path}", page),
    ]
    app = Starlette(routes=routes, middleware=[Middleware(Guard, options=site.options)])
    app.state.site = site
    return app


def listen(port: int) -> socket.socket:
    """Listen on a port of loopback, or raise if it is taken."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError):
        raise EgodataError(f"Port {port} is not free. Stop what uses it, or give another with --port.") from None


def server_for(site: Site) -> uvicorn.Server:
    """Return a server whose `run` takes the listening sockets, and lasts until the process is stopped."""
    config = uvicorn.Config(
        application(site),
        log_config=None,
        log_level="critical",
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)
