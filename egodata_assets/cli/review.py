"""The command `review`."""

from argparse import Namespace
from dataclasses import asdict

from egodata_assets import catalog
from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import UsageError
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.queue import narrowed, queue


def review(arguments: Namespace, out: Output) -> int:
    """Serve the review page, or list its queue."""
    if not arguments.list and not arguments.json:
        return _serve(arguments, out)
    with open_lake() as lake:
        table, chosen = catalog.read(lake), _chosen(lake, arguments)
        items = queue(table, user_programs())
        items = items if chosen is None else narrowed(items, table, chosen)
    if out.as_json:
        out.json([asdict(item) for item in items])
    else:
        out.table(("kind", "capture", "episode", "why"), ((i.kind, i.capture, i.episode, i.reason) for i in items))
        out.say(f"\n{len(items):,} to review.")
    return 0


def _chosen(lake: Lake, arguments: Namespace) -> Matches | None:
    where = key_values(arguments.where, "--where")
    return selection.select_episodes(lake, where) if where else None


def _serve(arguments: Namespace, out: Output) -> int:
    from egodata_assets.cli.web import serve_app
    from egodata_assets.web.server import listen
    from egodata_assets.web.site import Options

    by, role = (arguments.by or settings.user_name()).strip(), arguments.role.strip()
    if not by or not role:
        raise UsageError("A review records who made it, and in what role. Give --by NAME and --role ROLE.")
    where, user = key_values(arguments.where, "--where"), by if arguments.by else None
    with listen(arguments.port) as listening:
        with open_lake() as lake:
            _chosen(lake, arguments)  # refuses a filter that cannot be used
        out.say(f"Reviewing as {by} at http://127.0.0.1:{arguments.port}/. Ctrl-C stops it.")
        serve_app(listening, Options("/review", user, role, dagster_url=settings.dagster_url(), review_where=where))
    return 0
