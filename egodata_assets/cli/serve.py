"""The command `serve`, which is each process of a deployment. docs/how-to/deploying.md says how they fit together."""

from argparse import Namespace
from functools import cache, partial
from importlib.util import find_spec
from threading import Lock

from egodata_assets.cli.output import Output
from egodata_assets.core.errors import EgodataError, explain

USER_HEADER = "X-Forwarded-User"


def serve(arguments: Namespace, out: Output) -> int:
    """Run one service of a deployment until it is stopped."""
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise EgodataError("A deployment needs Celery, Redis and Postgres. Install egodata with its `server` extra.")
    if arguments.service == "pages":
        from egodata_assets.web import report_server
        from egodata_assets.web.review_server import listen

        report_server.serve_on(listen(arguments.port).detach())
        return 0
    from egodata_assets.defs import services

    services.enter_dagster_home()
    match arguments.service:
        case "code":
            services.code(arguments.port)
        case "ui":
            services.ui(arguments.port)
        case "daemon":
            _restore_partitions()
            services.daemon()
        case "worker":
            from egodata_assets.definitions import defs
            from egodata_assets.defs.workers import work

            work(defs, arguments.processes, arguments.name)
        case "review":
            _review(arguments.port, out)
    return 0


def _restore_partitions() -> None:
    from egodata_assets.core.lake import open_lake
    from egodata_assets.defs.instance import add_partitions, open_instance
    from egodata_assets.pipeline import selection
    from egodata_assets.release import versions

    with open_lake() as lake, open_instance() as instance:
        add_partitions(instance, selection.plain_keys_by_capture(lake), map(str, versions.names(lake)))


def _review(port: int, out: Output) -> None:
    """Serve the review page to all whom the proxy admits. Each decision is in the name that they signed in with."""
    from starlette.applications import Starlette
    from starlette.datastructures import Headers
    from starlette.responses import PlainTextResponse
    from starlette.routing import Mount
    from starlette.types import Receive, Scope, Send

    from egodata_assets.cli.review import judge_again
    from egodata_assets.core.lake import open_lake
    from egodata_assets.web import review_server
    from egodata_assets.web.review_api import ReviewApi

    with review_server.listen(port) as listening, open_lake() as lake:
        writing = Lock()

        @cache
        def page_of(user: str) -> Starlette:
            return review_server.application(
                ReviewApi(lake, user, "reviewer", partial(judge_again, out=out), writing), explain
            )

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            user = Headers(scope=scope).get(USER_HEADER, "").strip()
            page = page_of(user) if user else PlainTextResponse("Sign in through the proxy.", 401)
            await page(scope, receive, send)

        review_server.serve(Starlette(routes=[Mount("/", answer)]), listening)
