"""Turns typed functions into routes under `/api`."""

from collections.abc import Callable
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from egodata_assets.core.errors import UsageError
from egodata_assets.core.machine import writing_to
from egodata_assets.web.site import Site, call_by

type Handler = Callable[..., Any]

_MOST_BODY_BYTES = 32 * 2**20


class Router:
    """The routes of one module.

    A handler takes a `Call`, and then optionally a record that is read from the query of a GET or the JSON of a POST.
    It runs in a thread, and returns a `Response` or anything that pydantic can write as JSON.
    """

    def __init__(self) -> None:
        self.routes: list[Route] = []

    def get[H: Handler](self, path: str) -> Callable[[H], H]:
        """Declare a route that only reads."""
        return lambda handler: self._add(path, "GET", handler)

    def post[H: Handler](self, path: str) -> Callable[[H], H]:
        """Declare a route that may write, or that takes more than fits in an address."""
        return lambda handler: self._add(path, "POST", handler)

    def raw[H: Handler](self, path: str, method: str) -> Callable[[H], H]:
        """Declare a route whose handler takes Starlette's request itself, as one that streams must."""

        def add(handler: H) -> H:
            self.routes.append(Route(f"/api{path}", handler, methods=[method]))
            return handler

        return add

    def _add[H: Handler](self, path: str, method: str, handler: H) -> H:
        models = [hint for name, hint in get_type_hints(handler).items() if name not in ("call", "return")]

        def answer(request: Request, body: bytes) -> Response:
            arguments = [parsed(model, body or dict(request.query_params)) for model in models]
            with call_by(site_of(request), user_of(request)) as call, writing_to():
                result = handler(call, *arguments)
            return result if isinstance(result, Response) else json_response(result)

        async def endpoint(request: Request) -> Response:
            if int(request.headers.get("content-length", 0)) > _MOST_BODY_BYTES:
                raise UsageError(f"The request is over {_MOST_BODY_BYTES >> 20} MiB. Select by a filter instead.")
            return await run_in_threadpool(answer, request, await request.body())

        self.routes.append(Route(f"/api{path}", endpoint, methods=[method]))
        return handler


def parsed[M: BaseModel](model: type[M], given: bytes | dict[str, str]) -> M:
    """Read a record from JSON or from a query, or raise UsageError."""
    try:
        return model.model_validate_json(given) if isinstance(given, bytes) else model.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, fault['loc'])) or 'The request'}: {fault['msg']}.") from None


def json_response(value: object, status: int = 200) -> Response:
    """Return a value as JSON, with null for a number that is not finite."""
    return Response(to_json(value, inf_nan_mode="null"), status, media_type="application/json")


def site_of(request: Request) -> Site:
    """Return the site that a request was made to."""
    site: Site = request.app.state.site
    return site


def user_of(request: Request) -> str:
    """Return the name in which a request acts, as the guard settled it."""
    user: str = request.state.user
    return user
