"""The command `serve`, which is each process of a deployment. docs/how-to/deploying.md says how they fit together."""

from argparse import Namespace
from importlib.util import find_spec

from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError


def serve(arguments: Namespace, out: Output) -> int:
    """Run one service of a deployment until it is stopped."""
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise EgodataError("A deployment needs Celery, Redis and Postgres. Install egodata with its `server` extra.")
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
        case "review" | "pages":
            _web_app(arguments.port, home="/review" if arguments.service == "review" else "/report")
    return 0


def _restore_partitions() -> None:
    from egodata_assets.core.lake import open_lake
    from egodata_assets.defs.instance import add_partitions, open_instance
    from egodata_assets.pipeline import selection
    from egodata_assets.release import versions

    with open_lake() as lake, open_instance() as instance:
        add_partitions(instance, selection.plain_keys_by_capture(lake), map(str, versions.names(lake)))


def _web_app(port: int, home: str) -> None:
    """Serve the app to all whom the proxy admits. Each decision is in the name that they signed in with."""
    from egodata_assets.cli.web import serve_app
    from egodata_assets.defs.queued_builds import build_on_workers
    from egodata_assets.web.server import listen
    from egodata_assets.web.site import Options

    with listen(port) as listening:
        serve_app(
            listening,
            Options(home, behind_proxy=True, dagster_url=settings.dagster_url(), build_on_workers=build_on_workers),
        )
