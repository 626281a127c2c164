"""Admits only the app's own requests, settles in whose name each acts, and turns errors into messages."""

import os
import traceback
from urllib.parse import unquote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, UsageError, explain
from egodata_assets.web.routing import json_response
from egodata_assets.web.site import Options

SIGNED_IN_HEADER = "X-Forwarded-User"  # set by the proxy
SHOWN_NAME_HEADER = "X-Egodata-User"  # the name that the page's header shows, percent-encoded
_LONGEST_NAME = 100
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class ForbiddenError(EgodataError):
    """A request by someone who may not make it."""


class Guard:
    """The middleware in front of every route."""

    def __init__(self, app: ASGIApp, options: Options) -> None:
        self._app, self._options = app, options
        self._hosts = {"127.0.0.1", "localhost", urlsplit(settings.pages_url()).hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request."""
        request, has_begun = Request(scope), False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                # A picture must not outlast its rights in a browser's cache. The bundle's names change with it.
                is_bundle = scope["path"].startswith("/assets/") and message["status"] == 200
                headers["Cache-Control"] = "max-age=31536000, immutable" if is_bundle else "no-store"
            await send(message)

        if self._options.behind_proxy and not request.headers.get(SIGNED_IN_HEADER, "").strip():
            return await json_response({"error": "Sign in through the proxy."}, 401)(scope, receive, send_with_headers)
        try:
            if not self._is_our_own(request):
                raise ForbiddenError("Open the page itself.")
            request.state.user = self._user(request)
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if os.environ.get("EGODATA_DEBUG") and not isinstance(error, EgodataError):
                traceback.print_exc()
            if not has_begun:
                await json_response({"error": explain(error)}, _status(error))(scope, receive, send_with_headers)

    def _is_our_own(self, request: Request) -> bool:
        """The host's name is checked too, since another site can make its own name lead to loopback."""
        host, headers, reads = request.headers.get("host", ""), request.headers, request.method in ("GET", "HEAD")
        is_link = reads and headers.get("sec-fetch-dest") == "document" and not request.url.path.startswith("/api/")
        return (
            host.partition(":")[0] in self._hosts
            and headers.get("origin") in (None, f"http://{host}")
            and (is_link or headers.get("sec-fetch-site") in (None, "none", "same-origin"))
            and (reads or SHOWN_NAME_HEADER in headers)  # which no other site's form can send
        )

    def _user(self, request: Request) -> str:
        """Return the name on a request's decisions, which is never another than the page showed."""
        shown = unquote(request.headers.get(SHOWN_NAME_HEADER, "")).strip()
        signed_in = request.headers.get(SIGNED_IN_HEADER, "").encode("latin-1").decode(errors="replace").strip()
        fixed = signed_in if self._options.behind_proxy else self._options.user
        if request.method not in ("GET", "HEAD"):
            if fixed and shown != fixed:
                raise EgodataError(f"Nothing was saved: this page shows {shown}, but you are now {fixed}. Reload it.")
            if not shown or len(shown) > _LONGEST_NAME or not shown.isprintable():
                raise UsageError(f"Give your name at the top right, in at most {_LONGEST_NAME} printable characters.")
        return fixed or shown or settings.user_name()


def _status(error: Exception) -> int:
    kinds = ((ForbiddenError, 403), (UsageError, 400), (EgodataError, 409))
    return next((status for kind, status in kinds if isinstance(error, kind)), 500)
