"""The server that Dagster's links lead to: contact sheets, acceptance pages and the report. It only reads."""

import os
import sys
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

from egodata_assets.core import settings
from egodata_assets.core.errors import explain


def serve_on(descriptor: int) -> None:
    """Serve the pages on a socket that is listening already."""
    import socket

    from starlette.applications import Starlette
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.requests import Request
    from starlette.responses import HTMLResponse, PlainTextResponse, Response
    from starlette.routing import Route

    from egodata_assets.core.errors import EgodataError
    from egodata_assets.core.lake import open_lake
    from egodata_assets.pipeline.run import user_programs
    from egodata_assets.release import latest, versions
    from egodata_assets.reports import pages
    from egodata_assets.reports.funnel import Funnel
    from egodata_assets.reports.report import make_report, release_report
    from egodata_assets.web.review_server import serve

    one_at_a_time = threading.Lock()  # matplotlib is not safe between threads
    # A picture must not outlast its rights in a browser's cache.
    headers = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}

    def route(path: str, page: Callable[[Funnel, str], str]) -> Route:
        def answer(request: Request) -> Response:
            try:
                with one_at_a_time, open_lake() as lake:
                    text = page(Funnel(lake, user_programs()), request.path_params.get("name", ""))
                return HTMLResponse(text.encode(errors="backslashreplace"), headers=headers)
            except Exception as error:
                return PlainTextResponse(explain(error), 404 if isinstance(error, EgodataError) else 500, headers)

        return Route(path, answer)

    def release(funnel: Funnel, written: str) -> str:
        name = latest.resolve(funnel.lake, funnel.programs, versions.ReleaseName.parse(written))
        return pages.release_page(funnel, release_report(funnel, versions.load(funnel.lake, name)))

    routes = [
        route("/", lambda funnel, _: pages.report_page(make_report(funnel), funnel)),
        route("/held", lambda funnel, _: pages.held_page(funnel)),
        route("/inbox", lambda funnel, _: pages.inbox_page(funnel)),
        route("/captures/{name}", pages.capture_page),
        route("/releases/{name}", release),
    ]
    hosts = ["127.0.0.1", "localhost", urlsplit(settings.pages_url()).hostname or ""]
    guard = Middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    serve(Starlette(routes=routes, middleware=[guard]), socket.socket(fileno=descriptor))


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    serve_on(int(sys.argv[1]))
