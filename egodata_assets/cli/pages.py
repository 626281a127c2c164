"""The server that Dagster's links lead to: contact sheets, acceptance pages and the report. It only reads."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

from egodata_assets.cli.output import Output, explain
from egodata_assets.core import settings


def start_beside_this_process(out: Output) -> None:
    """It ends when this process does, however that happens, since the pipe to it then closes."""
    from egodata_assets.core.errors import EgodataError
    from egodata_assets.review.server import listen

    try:
        listening = listen(urlsplit(settings.pages_url()).port or 3002)
    except (EgodataError, ValueError):
        out.warn(
            f"{settings.pages_url()} cannot be served, so links to it will fail. Set EGODATA_PAGES_URL to a free port."
        )
        return
    lifeline, held = os.pipe()
    os.set_inheritable(held, True)  # through the `exec` of Dagster
    environment = os.environ | {"EGODATA_HOME": str(settings.home()), "EGODATA_LAKE": settings.lake_location()}
    with listening:
        command = [sys.executable, "-P", "-m", __name__, str(listening.fileno())]
        subprocess.Popen(
            command, stdin=lifeline, pass_fds=[listening.fileno()], env=environment, start_new_session=True
        )
    os.close(lifeline)
    out.say(f"The report is at {settings.pages_url()}")


def serve_on(descriptor: int) -> None:
    import socket

    from starlette.applications import Starlette
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.requests import Request
    from starlette.responses import HTMLResponse, PlainTextResponse, Response
    from starlette.routing import Route

    from egodata_assets.capture.pipeline import user_programs
    from egodata_assets.core.errors import EgodataError
    from egodata_assets.core.lake import open_lake
    from egodata_assets.release import latest, versions
    from egodata_assets.reports import pages
    from egodata_assets.reports.funnel import Funnel
    from egodata_assets.reports.report import make_report, of_release
    from egodata_assets.review.server import serve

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
        return pages.release_page(funnel, of_release(funnel, versions.load(funnel.lake, name)))

    routes = [
        route("/", lambda funnel, _: pages.report_page(make_report(funnel), funnel)),
        route("/held", lambda funnel, _: pages.held_page(funnel)),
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
