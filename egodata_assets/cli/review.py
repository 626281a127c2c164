"""The command `review`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from egodata_assets import catalog
from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, UsageError, explain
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


def judge_again(ids: Sequence[str], out: Output) -> None:
    """Process captures after a decision on the page, and raise if that fails."""
    from egodata_assets.cli.launcher import launcher

    with launcher(out) as launch:  # for the moment only, since the sensors wait for a command that is at work
        launch.process(ids, updates_catalog=False)
    if launch.failed:
        raise EgodataError(f"The run of {ids[0]} broke, and no decision is lost. The server's output says why.")


def _chosen(lake: Lake, arguments: Namespace) -> Matches | None:
    where = key_values(arguments.where, "--where")
    return selection.select_episodes(lake, where) if where else None


def _serve(arguments: Namespace, out: Output) -> int:
    from egodata_assets.web import review_server
    from egodata_assets.web.review_api import ReviewApi

    by, role = (arguments.by or settings.user_name()).strip(), arguments.role.strip()
    if not by or not role:
        raise UsageError("A review records who made it, and in what role. Give --by NAME and --role ROLE.")

    with review_server.listen(arguments.port) as listening, open_lake() as lake, suppress(KeyboardInterrupt):
        api = ReviewApi(lake, by, role, partial(judge_again, out=out), chosen=_chosen(lake, arguments))
        out.say(f"Reviewing as {by} at http://127.0.0.1:{arguments.port}/. Ctrl-C stops it.")
        review_server.serve(review_server.application(api, explain), listening)
    return 0
